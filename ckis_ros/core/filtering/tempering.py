"""A tempered SMC sampler (Del Moral, Doucet and Jasra, 2006) over the random numbers behind a prediction.

A path is a starting state and the standard normal scores that drive the model from there. Its prior density
is known, so Metropolis moves can follow a measurement any distance into the tail, and every state that they
try is one that the model itself has made.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ckis_ros.core.checks import normalise
from ckis_ros.core.filtering.samples import systematic_rows
from ckis_ros.numerics.arrays import Array, Floats

_MAX_STAGES = 200
_MAX_SWEEPS = 12
#: Moves have failed to mix if they leave this share of the paths where they were.
_STUCK = 0.3
#: The share of the paths that each stage leaves effective.
_STAGE_SHARE = 0.4
#: Fewer possible paths than this say too little about where the others should go.
_FEW = 20
#: This share of the first paths has one score drawn uniformly within ± this reach.
_EXPLORERS, _REACH = 0.3, 6.0


@dataclass
class Paths:
    """For each path: where it starts, its scores (n, k), its last state (n, d) and its log-likelihood."""

    #: In [0, 1): a place in the cumulative weights of the starting states.
    starts: Floats
    scores: Floats
    states: Floats
    logs: Floats

    def take(self, rows: Array) -> "Paths":
        return Paths(self.starts[rows], self.scores[rows], self.states[rows], self.logs[rows])

    def accept(self, proposed: "Paths", log_ratio: Floats, rng: np.random.Generator) -> Array:
        """The Metropolis rule. Returns which paths were replaced."""
        moved = log_ratio > -rng.exponential(size=len(log_ratio))
        self.starts[moved], self.scores[moved] = proposed.starts[moved], proposed.scores[moved]
        self.states[moved], self.logs[moved] = proposed.states[moved], proposed.logs[moved]
        return moved


@dataclass(frozen=True)
class Tempered:
    """Equally weighted states from the posterior, and the log evidence."""

    states: Floats
    log_evidence: float
    stages: int


def power_leaving(share: float, logs: Floats, most: float) -> float:
    """About the highest power of likelihoods, up to `most`, that leaves `share` of them effective."""
    logs = logs[logs > -np.inf] - logs.max()
    power = min(most, 1e3 / (1e-300 - np.partition(logs, len(logs) * 3 // 4)[len(logs) * 3 // 4]))
    while (ratios := np.exp(power * logs)).sum() ** 2 < share * len(logs) * (ratios @ ratios):
        power *= 0.7
    return power


def _exploring_scores(count: int, width: int, rng: np.random.Generator) -> Floats:
    """Scores in which the model's rare events, such as jumps, are common enough to be noticed."""
    scores = rng.standard_normal((count, width))
    if width:
        rows = np.flatnonzero(rng.random(count) < _EXPLORERS)
        scores[rows, rng.integers(width, size=len(rows))] = rng.uniform(-_REACH, _REACH, len(rows))
    return scores


def _log_exploration(scores: Floats) -> Floats:
    """The log density (n,) of `_exploring_scores` over the prior's, held level past the reach."""
    if not scores.size:
        return np.zeros(len(scores))
    ratios = np.exp(np.minimum(scores**2, _REACH**2) / 2) * np.sqrt(2 * np.pi) / (2 * _REACH)
    return np.log(1 - _EXPLORERS + _EXPLORERS * ratios.mean(axis=1))


def temper(
    follow: Callable[[Floats, Floats], Paths],
    width: int,
    count: int,
    are_varied: Callable[[Paths], bool] | None,
    rng: np.random.Generator,
) -> Tempered | None:
    """Sample the posterior with `count` paths of `width` scores, given to `follow(starts, scores)`.

    `are_varied(paths)` says whether enough starting states are left; None if paths have no use for one.
    Returns None if they are not, or if the moves fail to mix.
    """

    def run(starts: Floats, scores: Floats) -> Paths:
        paths = follow(starts, scores)
        paths.logs -= _log_exploration(scores)  # So tempering takes it away as it brings the likelihood in.
        return paths

    first = count * (8 if width <= 8 else 2)  # A short path is cheap, and a rare event is a recent one.
    paths = run(rng.random(first), _exploring_scores(first, width, rng))
    if np.count_nonzero(paths.logs > -np.inf) < _FEW:
        return None
    remaining, log_evidence, moves = 1.0, 0.0, _Moves(run, are_varied is not None, rng)
    for stage in range(1, _MAX_STAGES + 1):
        power = power_leaving(_STAGE_SHARE, paths.logs, remaining)
        weights, log_total = normalise(power * paths.logs)
        log_evidence += log_total - np.log(len(weights))
        remaining -= power
        paths = paths.take(systematic_rows(weights * count, rng.random()))
        if not moves.mix(paths, 1 - remaining) or (are_varied and not are_varied(paths)):
            return None
        if remaining == 0:
            earlier = paths.states.copy()
            moves.mix(paths, 1.0)
            return Tempered(np.vstack([earlier, paths.states]), log_evidence, stage)
    return None


class _Moves:
    """Metropolis moves. Scores take Crank-Nicolson steps that leave a Gaussian fitted to them unchanged."""

    def __init__(
        self, run: Callable[[Floats, Floats], Paths], has_starts: bool, rng: np.random.Generator
    ) -> None:
        self._run, self._has_starts, self._rng = run, has_starts, rng
        self._step = 1.0  # 1 draws afresh from the Gaussian.

    def mix(self, paths: Paths, power: float) -> bool:
        """Move `paths` under the likelihood to this `power`. Returns whether most of them have moved."""
        rng, (count, width) = self._rng, paths.scores.shape
        mean = paths.scores.mean(axis=0)
        variances, axes = np.linalg.eigh((paths.scores - mean).T @ (paths.scores - mean) / count)
        # A variance that chance could explain, by the Marchenko-Pastur law, is the prior's.
        by_chance = abs(np.sqrt(abs(variances)) - 1) < 2 * np.sqrt(width / count)
        # The others are widened. Proposals that are too narrow would leave the paths narrower at each stage.
        widening = 1 + 0.5 / np.sqrt(np.count_nonzero(~by_chance) or 1)
        scales = np.where(by_chance, 1.0, widening * np.sqrt(np.maximum(variances, 1e-24)))

        stayed, travelled = np.ones(count, bool), 0.0
        for sweep in range(_MAX_SWEEPS):
            old = (paths.scores - mean) @ (axes / scales)
            new = np.sqrt(1 - self._step**2) * old + self._step * rng.standard_normal(old.shape)
            proposed = self._run(paths.starts, mean + new @ (axes * scales).T)
            prior = (paths.scores**2 - proposed.scores**2 + new**2 - old**2).sum(axis=1) / 2
            prior += _log_exploration(proposed.scores) - _log_exploration(paths.scores)
            moved = paths.accept(proposed, power * (proposed.logs - paths.logs) + prior, rng)
            stayed &= ~moved
            travelled += moved.mean() * self._step**2
            self._step = min(self._step * np.exp(3 * (moved.mean() - 0.3)), 1.0)
            if self._has_starts and sweep < 2:  # Steps of every length along the Hilbert curve.
                steps = rng.standard_normal(count) * 10 ** rng.uniform(-3.5, 0, count)
                proposed = self._run((paths.starts + steps) % 1, paths.scores)
                paths.accept(proposed, power * (proposed.logs - paths.logs), rng)
            if travelled > 1.2 and stayed.mean() < _STUCK:
                break
        return bool(stayed.mean() < _STUCK)
