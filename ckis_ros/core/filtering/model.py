"""A user's state-space model: its functions, called with copies and with their results checked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ckis_ros.core.checks import as_log_weights, as_points
from ckis_ros.core.distributions import draw
from ckis_ros.core.filtering.noise import EvenNoise
from ckis_ros.core.filtering.samples import Samples
from ckis_ros.core.kernels import GaussianKernel
from ckis_ros.errors import InputError
from ckis_ros.numerics.arrays import Floats


def moves_per_sample(dimensions: int) -> int:
    """The states in a prediction for each that the update will weigh. Even noise gains less on many axes."""
    return 4 if dimensions <= 4 else 6


@dataclass(frozen=True)
class Call:
    """The arguments that a user passed on to one of their functions."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def kept(self) -> "Call":
        """With copies of lists and small arrays, which the caller may be about to fill again."""

        def copy(value: Any) -> Any:
            is_small = isinstance(value, np.ndarray) and value.size <= 10_000
            return value.copy() if is_small or isinstance(value, list | dict) else value

        return Call(tuple(map(copy, self.args)), {name: copy(value) for name, value in self.kwargs.items()})


@dataclass(frozen=True)
class Motion:
    """The same rows before and after a transition."""

    before: Samples
    after: Samples


@dataclass(frozen=True)
class Model:
    #: A distribution, or None if the user gave points.
    initial: Any
    transition: Callable[..., ArrayLike]
    log_likelihood: Callable[..., ArrayLike]
    geometry: GaussianKernel
    #: The calls of the likelihood that an update may make.
    samples: int

    def start(self, count: int, rng: np.random.Generator) -> Floats:
        return draw(self.initial, count, rng, "initial")

    def move(self, states: Floats, rng: np.random.Generator, call: Call) -> Floats:
        result = self.transition(states.copy(), rng, *call.args, **call.kwargs)
        if result is None:
            raise InputError("transition must return the moved points")
        moved = as_points(result, states.shape[1], "the result of transition")
        if len(moved) != len(states):
            raise InputError(f"transition must return shape {states.shape}, not {moved.shape}")
        return moved

    def weigh(self, states: Floats, call: Call) -> Floats:
        result = self.log_likelihood(states.copy(), *call.args, **call.kwargs)
        if result is None:
            raise InputError("log_likelihood must return a value for each point")
        return as_log_weights(result, len(states), "the result of log_likelihood")

    def predict(self, belief: Samples, call: Call, seed: int) -> Motion:
        """Copy each state a few times, and move the copies with evenly spread noise."""
        count = self.samples * moves_per_sample(belief.states.shape[1])
        parents = belief.ordered(self.geometry)
        if len(parents) != count:
            parents = parents.copied(count, np.random.default_rng([seed, 0]).random())
        if parents.families is None:
            parents = parents.as_founders()
        moved = self.move(parents.states, EvenNoise(seed, len(parents)), call)
        return Motion(parents, Samples(moved, parents.weights, families=parents.families))
