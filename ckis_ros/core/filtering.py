"""A particle filter for a user's own model, compressed after each update."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from ckis_ros.core.checks import as_budget, as_count, as_log_weights, as_points, normalise
from ckis_ros.core.distributions import draw, is_distribution
from ckis_ros.core.kernels import GaussianKernel, kernel_sums
from ckis_ros.core.komp.blocks import Cloud, Subset, choose_order, join
from ckis_ros.core.komp.features import moment_count
from ckis_ros.core.marginals import digests
from ckis_ros.core.particles import Particles
from ckis_ros.core.smoothing import local_metric, spread, systematic, whitened
from ckis_ros.core.tempering import MAX_STAGES, bearable_power, gaussian_update, is_at_edge, looks_gaussian
from ckis_ros.errors import InputError
from ckis_ros.numerics.arrays import Floats

#: Particles held between the stages of one update.
_STAGE_SIZE = 400
#: Each stage adds sampling error, which shows after this many.
_MANY_STAGES = 5
#: Stages cannot help a likelihood that is zero for all but so few samples.
_FEW = 20
#: The share of the mass, lowest density first, that gets particles of its own.
_OUTSKIRTS = 0.02
_NEGLIGIBLE = 1e-20


class ParticleFilter:
    """A filter with FilterPy's habits: `predict()`, `update(z)`, `.x` and `.P`.

    Between steps it holds only `posterior`, at most `max_size` particles. A step spreads those into about
    `samples` points, moves and weights them, and compresses them again.

    Args:
        initial: the state before the first step: a scipy.stats distribution, a list of them for independent
            axes, or points (n, d) drawn from it.
        transition: `transition(points, rng, ...)` moves states (n, d) one step, noise included.
        log_likelihood: `log_likelihood(points, z, ...)` is log p(z | state), (n,).
        max_size: by default 100, or more where the covariance needs it (above 10 dimensions).
        epsilon: the MMD allowed at each compression, under kernels that are fitted to that posterior.
        period: for each axis, its period, or None if it doesn't wrap.
    """

    def __init__(
        self,
        initial: Any,
        transition: Callable[..., ArrayLike],
        log_likelihood: Callable[..., ArrayLike],
        *,
        samples: int = 10_000,
        max_size: int | None = None,
        epsilon: float = 0.003,
        period: float | Sequence[float | None] | None = None,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        if not (callable(transition) and callable(log_likelihood)):
            raise InputError("transition and log_likelihood must be functions")
        self._transition, self._log_likelihood = transition, log_likelihood
        self.samples, self.epsilon = as_count(samples, "samples", 2), as_budget(epsilon)
        self._geometry, self._rng = GaussianKernel(None, period), np.random.default_rng(seed)
        if is_distribution(initial):
            points = draw(initial, self.samples, self._rng, "initial")
        else:
            points = as_points(initial, name="initial")
        if len(points) == 0:
            raise InputError("initial has no points")
        dimensions = points.shape[1]
        roomy = max(100, min(3 * (dimensions + 1) * (dimensions + 2) // 4, 750))
        self.max_size = roomy if max_size is None else as_count(max_size, "max_size")
        self._order = choose_order(None, self._geometry.periods(dimensions), 0, self.max_size)

        #: log p(z | earlier measurements) of the last update, and its sum over all updates.
        self.log_likelihood = self.log_evidence = 0.0
        #: The effective number of samples in the last update.
        self.effective_size = float(len(points))
        self._posterior: Particles | None = None
        points = np.tile(points, (-(-self.samples // len(points)), 1))
        # States and their weights, from a prediction until the next update.
        self._cloud: tuple[Floats, Floats] | None = points, np.full(len(points), 1 / len(points))

    @property
    def posterior(self) -> Particles:
        """The belief now: after `predict`, the prediction. Its `error` is under the kernels of `epsilon`."""
        if self._posterior is None:
            self._posterior = self._compress(*self._states(), self.max_size)
        return self._posterior

    @property
    def x(self) -> Floats:
        """The mean (d,)."""
        return self.posterior.mean

    @property
    def P(self) -> Floats:
        """The covariance (d, d)."""
        return self.posterior.covariance

    def predict(self, *args: Any, **kwargs: Any) -> None:
        """Move one step. Arguments, such as a control or a time, are passed on to `transition`."""
        states, weights = self._states()
        result = self._transition(states.copy(), self._rng, *args, **kwargs)
        if result is None:
            raise InputError("transition must return the moved points")
        moved = as_points(result, states.shape[1], "the result of transition")
        if len(moved) != len(states):
            raise InputError(f"transition must return shape {states.shape}, not {moved.shape}")
        self._cloud, self._posterior = (moved, weights), None

    def update(self, z: Any, *args: Any, **kwargs: Any) -> None:
        """Take in a measurement; None is no measurement. Further arguments go to `log_likelihood`.

        If this raises, the belief is as it was.
        """
        if z is None:
            return

        def likelihood(states: Floats) -> Floats:
            result = self._log_likelihood(states.copy(), z, *args, **kwargs)
            if result is None:
                raise InputError("log_likelihood must return a value for each point")
            return as_log_weights(result, len(states), "the result of log_likelihood")

        states, prior = predicted = self._states()
        remaining, log_likelihood = 1.0, 0.0
        for stage in range(MAX_STAGES):
            logs = likelihood(states)
            if logs.max() == -np.inf:
                raise InputError("the measurement is impossible: log_likelihood is -inf for every sample")
            power = bearable_power(logs, prior, remaining) if stage < MAX_STAGES - 1 else remaining
            weights, log_total = normalise(power * logs + np.log(prior))
            log_likelihood += log_total
            if power == remaining:
                break
            states, prior = self._spread(self._compress(states, weights, max(self.max_size, _STAGE_SIZE)))
            remaining -= power
        if stage > 0 and (better := self._redone(*predicted, states, weights, likelihood, stage)):
            states, weights, log_likelihood = better
        effective_size = float(1 / (weights @ weights))
        if effective_size < min(_FEW, self.samples / 10):
            message = f"only about {effective_size:.0f} samples explain the measurement: raise `samples`"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._cloud, self._posterior = None, self._compress(states, weights, self.max_size)
        self.effective_size = effective_size
        self.log_likelihood = float(log_likelihood)
        self.log_evidence += self.log_likelihood

    def _states(self) -> tuple[Floats, Floats]:
        return self._cloud or self._spread(self.posterior)

    def _spread(self, particles: Particles) -> tuple[Floats, Floats]:
        return spread(particles.points, particles.weights, self._geometry, self.samples, self._rng)

    def _compress(self, points: Floats, weights: Floats, max_size: int) -> Particles:
        points, weights = points[weights > _NEGLIGIBLE], weights[weights > _NEGLIGIBLE]
        offsets = self._geometry.offsets(points, self._geometry.mean(points, weights))
        values = self._geometry.harmonics(points) if self._order else points[:, :0]
        kept = self._select(offsets, weights, values, max_size)
        kernel = self._geometry.fitted(points[kept.rows], kept.weights)
        marginals = digests(points, weights)
        return Particles(points[kept.rows], kept.weights, kernel, kept.error, self._order, None, marginals)

    def _select(self, offsets: Floats, weights: Floats, values: Floats, max_size: int) -> Subset:
        """Compress the bulk, and apart from it the outskirts, which a later measurement may favour."""
        mass = weights.sum()
        weights = weights / mass
        white = whitened(offsets - weights @ offsets, weights)
        # The kernel takes the shape of the modes, and about the spacing at which max_size points cover them.
        typical = np.unique(white[systematic(weights, 2 * min(max_size, 250) + 20, 0.5) > 0], axis=0)
        transform, reach, modes = local_metric(typical)
        bandwidth = 1.5 * np.median(reach) if len(typical) > 1 else 1.0
        mapped, bulk, parts = white @ transform, np.arange(len(weights)), []
        least = int(1.3 * (moment_count(white.shape[1], self._order) + values.shape[1])) + 4

        if max_size // 3 >= least:
            wide = 2 * bandwidth
            order = np.argsort(kernel_sums(typical @ transform / wide, np.ones(len(typical)), mapped / wide))
            outer, bulk = np.split(order, [np.searchsorted(np.cumsum(weights[order]), _OUTSKIRTS)])
            if len(outer):
                kept = self._select(offsets[outer], weights[outer], values[outer], max_size // 3)
                parts.append(Subset(outer[kept.rows], mass * kept.weights, mass * kept.error))
                max_size -= len(kept)

        # Each mode keeps its own moments. Together, they would trade their widths for their masses.
        modes = modes[: max_size // least]
        labels = cdist(mapped[bulk], modes).argmin(axis=1) if len(modes) else np.zeros(len(bulk))
        groups = [bulk[labels == label] for label in np.unique(labels)]
        spare = max_size - least * len(groups)
        for rows in groups:
            share = weights[rows].sum()
            size = least + int(spare * share / weights[bulk].sum()) if len(groups) > 1 else max_size
            kernel = GaussianKernel(bandwidth)
            cloud = Cloud(mapped[rows], weights[rows] / share, values[rows], kernel, self._order, size)
            kept = cloud.reduce(self.epsilon, size)
            parts.append(Subset(rows[kept.rows], mass * share * kept.weights, mass * share * kept.error))
        return join(parts)

    def _redone(
        self,
        predicted: Floats,
        prior: Floats,
        updated: Floats,
        weights: Floats,
        likelihood: Callable[[Floats], Floats],
        stages: int,
    ) -> tuple[Floats, Floats, float] | None:
        """The update again, if it asked too much of the samples and a Gaussian can stand in for them."""
        mean = self._geometry.mean(predicted, prior)
        offsets = self._geometry.offsets(np.vstack([predicted, updated]), mean)
        before, after = np.split(whitened(offsets, np.pad(prior, (0, len(updated)))), [len(prior)])
        offsets, at_edge = offsets[: len(prior)], is_at_edge(before, prior, after, weights)
        views = np.column_stack([offsets, before, before @ (weights @ after)])
        if (at_edge or stages >= _MANY_STAGES) and looks_gaussian(views, prior):
            root = (before.T * prior) @ offsets
            least_moved = 0.0 if at_edge else 0.25  # Within reach, stages keep separate modes better.
            result = gaussian_update(
                lambda u: likelihood(mean + u @ root), self.samples, len(root), self._rng, least_moved
            )
            if result:
                return mean + result[0] @ root, *result[1:]
        if at_edge:
            message = "the measurement is at the edge of the prediction or beyond: the belief may fall short"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return None
