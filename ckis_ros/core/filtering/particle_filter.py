"""A particle filter for a user's own model."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ckis_ros.core.checks import as_budget, as_count, as_points, normalise
from ckis_ros.core.distributions import draw, is_distribution
from ckis_ros.core.filtering.genealogy import diversity
from ckis_ros.core.filtering.history import History, Prediction, Update, witness
from ckis_ros.core.filtering.model import Call, Model, moves_per_sample
from ckis_ros.core.filtering.noise import EvenNoise
from ckis_ros.core.filtering.regularisation import progressive_correction, refreshed
from ckis_ros.core.filtering.samples import Samples
from ckis_ros.core.filtering.screening import screen
from ckis_ros.core.filtering.summary import summarise
from ckis_ros.core.filtering.support import FEW_POINTS, Support
from ckis_ros.core.filtering.tempering import Tempered
from ckis_ros.core.kernels import GaussianKernel
from ckis_ros.core.particles import Particles
from ckis_ros.errors import InputError
from ckis_ros.numerics.arrays import Floats

#: A belief that is worth fewer independent states than this is made again. Half as many are not believed.
_DEGENERATE = 20
#: With few samples, small numbers are to be expected, and the limit is this share of them, or at least 3.
_DEGENERATE_SHARE, _COLLAPSED = 1 / 500, 3
#: That doesn't excuse a measurement that the best state explains this many nats better than 99% of them do.
_STEEP = 12.0


class ParticleFilter:
    """A filter with FilterPy's habits: `predict()`, `update(z)`, `.x` and `.P`.

    `predict` moves several copies of each state. `update` compresses those to the `samples` that matter most
    to the measurement, and weighs them. `posterior` compresses the belief to at most `max_size` particles.

    Args:
        initial: the state before the first step: a scipy.stats distribution, a list of them for independent
            axes, or points (n, d) drawn from it.
        transition: `transition(points, rng, ...)` moves states (n, d) one step, with noise from `rng`.
        log_likelihood: `log_likelihood(points, z, ...)` is log p(z | state), (n,).
        samples: how many states an ordinary update passes to `log_likelihood`.
        max_size, epsilon: the most particles in `posterior`, and the MMD at which fewer will do.
        period: for each axis, its period, or None if it doesn't wrap.

    After a hard measurement both functions are called again with the arguments of recent steps.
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
        self.samples, self.epsilon = as_count(samples, "samples", 2), as_budget(epsilon)
        self._geometry, self._rng = GaussianKernel(None, period), np.random.default_rng(seed)
        if is_distribution(initial):
            count = self.samples * moves_per_sample(draw(initial, 2, self._rng, "initial").shape[1])
            states = draw(initial, count, EvenNoise(self._new_seed(), count), "initial")
        else:
            initial, states = None, as_points(initial, name="initial")
        if len(states) == 0:
            raise InputError("initial has no points")
        self._geometry.periods(states.shape[1])  # Refuses a period with the wrong number of axes.
        self.max_size = max(100, 3 * states.shape[1]) if max_size is None else as_count(max_size, "max_size")

        #: log p(z | earlier measurements) of the last update, and its sum over all updates.
        self.log_likelihood = self.log_evidence = 0.0
        #: The effective number of samples in the last update.
        self.effective_size = float(len(states))
        self._model = Model(initial, transition, log_likelihood, self._geometry, self.samples)
        self._history = History(self._model)
        self._belief, self._support = Samples.equal(states), Support.of_initial(states)
        if initial is None and len(states) >= FEW_POINTS:  # Copies of these will be no new draws.
            self._belief = self._belief.as_founders()
        elif initial is None:
            self._belief = Samples.equal(np.tile(states, (self.samples // len(states) + 1, 1)))
        self._posterior: Particles | None = None

    @property
    def posterior(self) -> Particles:
        """The belief now, compressed: after `predict`, the prediction. Reading it changes nothing."""
        if self._posterior is None:
            self._posterior = summarise(self._belief, self._geometry, self.epsilon, self.max_size)
        return self._posterior

    @property
    def x(self) -> Floats:
        """The mean (d,)."""
        return self._geometry.mean(self._belief.states, self._belief.weights)

    @property
    def P(self) -> Floats:
        """The covariance (d, d)."""
        return Particles(self._belief.states, self._belief.weights, self._geometry).covariance

    def predict(self, *args: Any, **kwargs: Any) -> None:
        """Move one step. Arguments, such as a control or a time, are passed on to `transition`."""
        call, seed = Call(args, kwargs), self._new_seed()
        motion = self._model.predict(self._belief, call, seed)
        self._history.add(Prediction(call.kept(), seed, witness(motion.after.states), self._belief))
        self._belief, self._support, self._posterior = motion.after, self._support.after(motion), None

    def update(self, z: Any, *args: Any, **kwargs: Any) -> None:
        """Take in a measurement; None is no measurement. Further arguments go to `log_likelihood`.

        If this raises, the belief is as it was.
        """
        if z is None:
            return
        call = Call((z, *args), kwargs)
        likelihood = partial(self._model.weigh, call=call)

        screened = screen(self._belief, likelihood, self.samples, self._geometry, self._rng)
        chosen = screened.samples
        logs = likelihood(chosen.states)
        if logs.max() == -np.inf:
            raise InputError("the measurement is impossible: log_likelihood is -inf for every sample")
        weights, log_total = normalise(logs + np.log(chosen.weights))
        belief = chosen.reweighted(weights)
        update = Update(call.kept(), witness(chosen.states), witness(logs), screened.log_mass + log_total)

        effective_size, worth = 1 / float(belief.weights @ belief.weights), diversity(belief, self._geometry)
        is_steep = chosen.weights[logs > logs.max() - _STEEP].sum() < 0.01
        limit = _DEGENERATE if is_steep else min(_DEGENERATE, _DEGENERATE_SHARE * self.samples)
        if worth.at_least < max(limit, min(_COLLAPSED, self.samples / 10)):
            if rescued := self._rescue(update):
                belief = Samples.equal(rescued.states)
                update = replace(update, log_likelihood=rescued.log_evidence)
                effective_size = len(np.unique(rescued.states, axis=0))
            else:
                _check_usable(worth.states, limit / 2)
            belief = belief.as_founders()
        elif worth.has_outgrown_families:
            belief = belief.as_founders()

        self._belief, self._posterior = refreshed(belief, self._support, self._geometry, self._rng), None
        self._history.add(update)
        self.effective_size, self.log_likelihood = float(effective_size), update.log_likelihood
        self.log_evidence += self.log_likelihood

    def _new_seed(self) -> int:
        return int(self._rng.integers(2**63))

    def _rescue(self, update: Update) -> Tempered | None:
        """A better posterior where few states explain a measurement, if one can be found."""
        was_erratic = self._history.is_erratic
        if replayed := self._history.replay(update, self._rng):
            return replayed
        if self._history.is_erratic and not was_erratic:
            message = (
                "transition was called again for a hard measurement, and gave another result. It should "
                "draw only from `rng`, and take the time as an argument: any step counter is now one ahead"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        likelihood = partial(self._model.weigh, call=update.call)
        return progressive_correction(
            self._belief, likelihood, self.samples, self._support, self._geometry, self._rng
        )


def _check_usable(worth: float, least: float) -> None:
    """Refuse a belief that is worth fewer than `least` states, and warn of one that has collapsed."""
    if worth < least:
        raise InputError(
            "the measurement lies further into the prediction's tail than the filter can follow. Skip it if "
            "it is an outlier; otherwise use more `samples`, more noise or heavier tails"
        )
    if worth < _COLLAPSED:
        message = f"only about {worth:.0f} samples explain the measurement: raise `samples`"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
