"""The filter's last few calls, kept so that a hard measurement can be met by running them again."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ckis_ros.core.filtering.genealogy import diversity
from ckis_ros.core.filtering.model import Call, Model
from ckis_ros.core.filtering.noise import GivenNoise
from ckis_ros.core.filtering.samples import Samples
from ckis_ros.core.filtering.tempering import Paths, Tempered, temper
from ckis_ros.errors import InputError
from ckis_ros.numerics.arrays import Floats

#: The most calls of `predict` and `update` that are run again.
_MEMORY = 64
#: The most random numbers on a path. The sampler fits their covariance.
_MAX_WIDTH = 200
#: A replay must be worth this many independent states, given how few starting ones may suit it.
_LEAST_DIVERSITY = 50
#: An unbiased estimate of the evidence is this many nats too high less than 1% of the time (Markov).
_IMPROBABLE = 5.0


@dataclass(frozen=True)
class Prediction:
    """A call of `predict`. From the belief before it, `seed` should give the states `witness` again."""

    call: Call
    seed: int
    witness: Floats
    #: The belief before. Only a few steps keep theirs: the older, the fewer.
    before: Samples | None


@dataclass(frozen=True)
class Update:
    """A call of `update`, with the log-likelihood of a few states and of the measurement."""

    call: Call
    states: Floats
    logs: Floats
    log_likelihood: float


def witness(states: Floats) -> Floats:
    return states[:: len(states) // 16 + 1].copy()


class History:
    """Replays recent steps with a tempered sampler, going further back until enough of the past is free."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._steps: list[Prediction | Update] = []
        self._predictions = 0
        self._reaches_initial = model.initial is not None
        #: Whether `transition` has been caught giving two results for one input.
        self.is_erratic = False

    def add(self, step: Prediction | Update) -> None:
        steps = self._steps
        steps.append(step)
        if len(steps) > _MEMORY:
            del steps[0]
            self._reaches_initial = False
        if isinstance(step, Prediction):
            self._predictions += 1
            recent = [(i, old) for i, old in enumerate(steps) if isinstance(old, Prediction)]
            for age, (i, old) in enumerate(reversed(recent)):
                number = self._predictions - 1 - age  # A multiple of 2^k is kept for 2^(k+1) steps.
                if old.before is not None and number and age >= 2 * (number & -number):
                    steps[i] = replace(old, before=None)

    def replay(self, update: Update, rng: np.random.Generator) -> Tempered | None:
        """The posterior, with `update`'s log-likelihood as its evidence. None if no replay is sound."""
        steps, tried = [*self._steps, update], 0
        for first in reversed(range(len(steps))):
            step, window = steps[first], steps[first:]
            from_initial = first == 0 and self._reaches_initial
            before = step.before if isinstance(step, Prediction) else None
            if not self._repeats(step, is_latest=not tried):
                return None
            if from_initial or (before is not None and len(window) >= 3 * tried):
                tried = len(window)
                with suppress(InputError):  # So far into its tail, a model may overflow.
                    if found := self._sample(None if from_initial else before, window, rng):
                        return found
        return None

    def _repeats(self, step: Prediction | Update, is_latest: bool) -> bool:
        """Whether a call gives what it gave. It may not, if it reads a variable that has since changed."""
        if isinstance(step, Update):
            return np.allclose(self._model.weigh(step.states, step.call), step.logs, rtol=1e-6)
        if self.is_erratic or step.before is None:
            return not self.is_erratic
        again = self._model.predict(step.before, step.call, step.seed).after
        repeats = np.array_equal(witness(again.states), step.witness)
        self.is_erratic = is_latest and not repeats
        return repeats

    def _sample(self, start: Samples | None, window: list[Any], rng: np.random.Generator) -> Tempered | None:
        """Two independent runs through `window`, from `start` or the initial distribution, if they agree."""
        model = self._model
        if start is not None:
            start = start.ordered(model.geometry)
            edges, families = np.cumsum(start.weights)[:-1], start.families

        def are_varied(paths: Paths) -> bool:
            rows = np.searchsorted(edges, paths.starts)
            ends = replace(Samples.equal(paths.states), families=rows if families is None else families[rows])
            return diversity(ends, model.geometry).states >= _LEAST_DIVERSITY

        def follow(starts: Floats, noise: GivenNoise) -> tuple[Floats, Floats]:
            count = len(starts)
            states = (
                model.start(count, noise) if start is None else start.states[np.searchsorted(edges, starts)]
            )
            logs = np.zeros(count)
            for step in window:
                if isinstance(step, Prediction):
                    states = model.move(states, noise, step.call)
                    continue
                logs += model.weigh(states, step.call)
                ruled_out = logs == -np.inf
                if ruled_out.all():
                    break
                if ruled_out.any():  # The model is never asked to move these.
                    states[ruled_out] = states[np.argmax(logs)]
            return states, logs

        def run(starts: Floats, scores: Floats) -> Paths:
            states, logs = follow(starts, GivenNoise(int(rng.integers(2**63)), scores))
            return Paths(starts.copy(), scores.copy(), states, logs)

        count = max(model.samples // 20, 300)
        probe = GivenNoise(0, rng.standard_normal((count, 2 * _MAX_WIDTH)))
        follow(rng.random(count), probe)
        if probe.used > _MAX_WIDTH:
            return None
        runs = []
        for _ in range(2):
            found = temper(run, probe.used, count, None if start is None else are_varied, rng)
            if found is None:
                return None
            runs.append(found)
        earlier = sum(step.log_likelihood for step in window[:-1] if isinstance(step, Update))
        log_likelihood = np.logaddexp(runs[0].log_evidence, runs[1].log_evidence) - np.log(2) - earlier
        if not _agree(runs[0], runs[1], model) or log_likelihood < window[-1].log_likelihood - _IMPROBABLE:
            return None
        return Tempered(np.vstack([found.states for found in runs]), float(log_likelihood), runs[0].stages)


def _agree(first: Tempered, second: Tempered, model: Model) -> bool:
    """Whether their means are within half a standard deviation, and their evidence within its noise."""
    geometry, both = model.geometry, Samples.equal(np.vstack([first.states, second.states]))
    offsets = geometry.offsets(both.states, geometry.mean(both.states, both.weights))
    ours, theirs = np.split(offsets, [len(first.states)])
    means_agree = np.all(abs(ours.mean(axis=0) - theirs.mean(axis=0)) <= 0.5 * offsets.std(axis=0) + 1e-300)
    return bool(means_agree and abs(first.log_evidence - second.log_evidence) < 1 + 0.04 * first.stages)
