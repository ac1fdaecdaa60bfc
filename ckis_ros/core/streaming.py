"""Compressed kernelized importance sampling: a stream of weighted samples in bounded memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ckis_ros.core.checks import (
    Integrand,
    as_batch,
    as_budget,
    as_count,
    as_integrands,
    evaluate_all,
    normalise,
)
from ckis_ros.core.compression import DEFAULT_EPSILON
from ckis_ros.core.kernels import GaussianKernel, as_kernel
from ckis_ros.core.komp.blocks import BLOCK, Cloud, choose_order
from ckis_ros.core.marginals import Digest, digests, mix
from ckis_ros.core.particles import Particles
from ckis_ros.errors import InputError
from ckis_ros.numerics.arrays import Floats

#: A constant, or a function of the number of samples so far.
Budget = float | Callable[[int], float]

_HISTORY = 64


class Sampler:
    """What the two samplers have in common: the count, the budget and the record of model order."""

    def __init__(self, epsilon: Budget) -> None:
        self.epsilon = epsilon if callable(epsilon) else as_budget(epsilon)
        #: Samples so far, including those of weight zero.
        self.count = 0
        #: Pairs of (samples so far, particles in the dictionary), at most 64, evenly spread in log count.
        self.history: list[tuple[int, int]] = []
        self._dimensions: int | None = None

    def _budget(self) -> float:
        return as_budget(self.epsilon(self.count) if callable(self.epsilon) else self.epsilon)

    def _record(self, order: int) -> None:
        history = self.history
        history.append((self.count, order))
        if len(history) > _HISTORY:
            del history[min(range(1, _HISTORY), key=lambda i: history[i + 1][0] / history[i - 1][0])]

    def _no_posterior(self) -> InputError:
        cause = f"all {self.count} samples have zero weight" if self.count else "there are no samples yet"
        return InputError(f"there is no posterior: {cause}")


@dataclass(frozen=True)
class _Summary:
    """Some of the stream: normalised particles, their integrands' values, and what they stand for."""

    points: Floats
    weights: Floats
    values: Floats
    log_mass: float
    #: Σ w² of the normalised samples, before any compression.
    squares: float
    marginals: list[Digest]
    error: float
    kernel: GaussianKernel

    def joined(self, other: "_Summary") -> "_Summary":
        shares, log_mass = normalise(np.array([self.log_mass, other.log_mass]))
        return _Summary(
            np.vstack([self.points, other.points]),
            np.concatenate([shares[0] * self.weights, shares[1] * other.weights]),
            np.vstack([self.values, other.values]),
            log_mass,
            float(shares**2 @ [self.squares, other.squares]),
            mix(self.marginals, other.marginals, shares),
            float(shares @ [self.error, other.error]),
            self.kernel,
        )

    def widened(self, kernel: GaussianKernel) -> "_Summary":
        """Under a wider kernel, an MMD grows by at most the root of the ratio of the kernels' volumes."""
        dimensions = self.points.shape[1]
        ratio = np.prod(kernel.volumes(dimensions) / self.kernel.volumes(dimensions))
        return replace(self, kernel=kernel, error=self.error * math.sqrt(ratio))


class CKIS(Sampler):
    """Self-normalised importance sampling that keeps a small dictionary in place of the samples.

    Args:
        kernel: measures the error. By default its bandwidth is chosen from the first 1,024 or more samples.
        epsilon: the MMD allowed between `posterior` and the uncompressed estimate, over the whole stream:
            0.01 if there is no `max_size`. It may be a function of the number of samples so far.
        max_size, integrands, moments: as for `compress`.

    The dictionary spends half of the budget. The rest is left for merging shards, and for a last pruning
    when `posterior` is read. Reading changes nothing. A sampler pickles if its functions do.
    """

    def __init__(
        self,
        kernel: GaussianKernel | None = None,
        epsilon: Budget | None = None,
        max_size: int | None = None,
        *,
        integrands: Integrand | Sequence[Integrand] = (),
        moments: int | None = None,
    ) -> None:
        super().__init__((0.0 if max_size else DEFAULT_EPSILON) if epsilon is None else epsilon)
        self.kernel = as_kernel(kernel)
        self.max_size = None if max_size is None else as_count(max_size, "max_size")
        self.integrands = as_integrands(integrands)
        self.moments = moments
        self._dictionary: _Summary | None = None
        self._buffer: list[tuple[Floats, Floats, Floats]] = []
        self._buffered = 0
        self._view: Particles | None = None

    def update(self, points: ArrayLike, log_weights: ArrayLike | None = None) -> None:
        """Add samples (n, d) with log weights (n,): log target - log proposal. A bad batch adds nothing."""
        batch, logs = as_batch(points, log_weights, self._dimensions)
        count, live = len(logs), logs > -np.inf
        if not live.all():
            batch, logs = batch[live], logs[live]
        if len(logs):
            values = evaluate_all(self.integrands, batch)
            if self._dimensions is None:
                self._settle(batch.shape[1], values.shape[1])
            self._buffer.append((batch, logs, values))
            self._buffered += len(logs)
            self._view = None
        self.count += count
        self._absorb_if_full()

    def merge(self, other: "CKIS") -> "CKIS":
        """Add the samples of a shard with the same kernel, integrands and target. Returns this sampler."""
        self._check_mergeable(other)
        theirs, ours, buffer, count = other._dictionary, self._dictionary, list(other._buffer), other.count
        if self._dimensions is None and (theirs or buffer):
            values = theirs.values if theirs else buffer[0][2]
            self._settle(other._dimensions or 0, values.shape[1])
        self.count += count
        if ours and theirs:
            if self.kernel.bandwidth is None:  # Each chose its own.
                wider = np.maximum(ours.kernel.bandwidth, theirs.kernel.bandwidth)
                kernel = GaussianKernel(wider, self.kernel.period)
                ours, theirs = ours.widened(kernel), theirs.widened(kernel)
            lighter, heavier = sorted([ours, theirs], key=lambda summary: summary.log_mass)
            both = heavier.joined(lighter)
            # Spending in proportion to the newcomer leaves room for any number of further merges.
            room = max(self._budget() - both.error, 0.1 * self._budget())
            budget = room * math.exp(lighter.log_mass - both.log_mass) / 2
            self._keep(both, min(budget, self._headroom(both)), len(heavier.weights))
        else:
            self._dictionary = ours or theirs
        self._buffer += buffer
        self._buffered += sum(len(logs) for _, logs, _ in buffer)
        self._view = None
        self._absorb_if_full()
        return self

    @property
    def posterior(self) -> Particles:
        """The compressed estimate of the target."""
        if self._view is None:
            everything = self._everything()
            kept = self._reduced(everything, self._headroom(everything), self.max_size, 0)
            marginals = kept.marginals if len(kept.weights) < self.count else None
            self._view = Particles(
                kept.points, kept.weights, kept.kernel, kept.error, self._order, marginals=marginals
            )
        return self._view

    @property
    def error_bound(self) -> float:
        """A bound on the MMD between `posterior` and the uncompressed estimate."""
        return self.posterior.error if self._dimensions else 0.0

    @property
    def model_order(self) -> int:
        """The number of particles in `posterior`."""
        return len(self.posterior) if self._dimensions else 0

    @property
    def log_evidence(self) -> float:
        """The log of the mean weight, before compression: an estimate of the normalising constant."""
        if not self.count:
            raise self._no_posterior()
        return self._everything().log_mass - math.log(self.count) if self._dimensions else -math.inf

    @property
    def effective_size(self) -> float:
        """Kish's effective number of samples, (Σw)² / Σw², before compression."""
        return 1 / self._everything().squares if self._dimensions else 0.0

    def _settle(self, dimensions: int, integrands: int) -> None:
        """Fix the shape of the stream, refusing settings that can't suit it."""
        if self.kernel.bandwidth is not None:
            self.kernel.bandwidths(dimensions)
        self._order = choose_order(self.moments, self.kernel.periods(dimensions), integrands, self.max_size)
        self._dimensions = dimensions

    def _check_mergeable(self, other: "CKIS") -> None:
        if not isinstance(other, CKIS):
            raise InputError(f"can only merge another CKIS, not {type(other).__name__}")
        dimensions = other._dimensions
        if dimensions is None:
            return
        if self._dimensions not in (None, dimensions):
            raise InputError(f"cannot merge {dimensions}-D samples into {self._dimensions}-D ones")
        shapes = [
            (k.bandwidth is None or k.bandwidths(dimensions).tolist(), k.periods(dimensions).tolist())
            for k in (self.kernel, other.kernel)
        ]
        if shapes[0] != shapes[1]:
            raise InputError(f"cannot merge samplers with different kernels: {self.kernel}, {other.kernel}")
        # Functions lose their identity in a pickle, so compare what they give.
        theirs = other._everything()
        values = evaluate_all(self.integrands, theirs.points)
        if values.shape != theirs.values.shape or not np.allclose(values, theirs.values, 1e-6, 1e-12):
            raise InputError("cannot merge samplers with different integrands")
        order = choose_order(self.moments, self.kernel.periods(dimensions), values.shape[1], self.max_size)
        if other._order < order:
            raise InputError(f"cannot merge a shard that kept moments of order {other._order}, not {order}")

    def _everything(self) -> _Summary:
        """The dictionary and the buffered samples, with no further compression."""
        if not self._buffer:
            if self._dictionary is None:
                raise self._no_posterior()
            return self._dictionary
        points, logs, values = (np.concatenate(parts) for parts in zip(*self._buffer, strict=True))
        self._buffer = [(points, logs, values)]
        weights, log_mass = normalise(logs)
        kernel = self._dictionary.kernel if self._dictionary else self.kernel.fitted(points, weights)
        live = weights > 0
        points, weights, values = points[live], weights[live], values[live]
        marginals = digests(points, weights)
        fresh = _Summary(points, weights, values, log_mass, float(weights @ weights), marginals, 0.0, kernel)
        return self._dictionary.joined(fresh) if self._dictionary else fresh

    def _headroom(self, summary: _Summary) -> float:
        """What is left of the budget, or a part of it where `max_size` or a schedule has overrun it."""
        epsilon = self._budget()
        return (epsilon - summary.error) * (1 - 1e-12) if summary.error < epsilon else epsilon / 4

    def _absorb_if_full(self) -> None:
        held = len(self._dictionary.weights) if self._dictionary else 0
        if self._buffered < max(BLOCK, 8 * held):  # A larger block is less noisy, so easier to match.
            return
        everything, half = self._everything(), self._budget() / 2
        share = -math.expm1(self._dictionary.log_mass - everything.log_mass) if self._dictionary else 1.0
        budget = max(half - everything.error, half * max(share, 1e-9) / 2)
        self._keep(everything, min(budget, self._headroom(everything)), held)
        self._buffer, self._buffered = [], 0

    def _keep(self, summary: _Summary, budget: float, warm: int) -> None:
        self._dictionary = self._reduced(summary, budget, self.max_size and 2 * self.max_size, warm)
        self._record(len(self._dictionary.weights))

    def _reduced(self, summary: _Summary, budget: float, max_size: int | None, warm: int) -> _Summary:
        cloud = Cloud(summary.points, summary.weights, summary.values, summary.kernel, self._order, max_size)
        kept = cloud.reduce(budget, max_size, warm)
        points, values, error = (
            summary.points[kept.rows],
            summary.values[kept.rows],
            summary.error + kept.error,
        )
        return replace(summary, points=points, weights=kept.weights, values=values, error=error)
