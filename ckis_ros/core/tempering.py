"""Measurements that leave few samples effective: applied in stages, and followed past the last samples."""

from collections.abc import Callable

import numpy as np

from ckis_ros.core.checks import normalise
from ckis_ros.core.marginals import quantiles
from ckis_ros.core.smoothing import systematic
from ckis_ros.numerics.arrays import Floats

MAX_STAGES = 50

#: A measurement that would leave less than this share of the samples effective is applied in stages.
_DEGENERATE = 0.1
_STAGE_SHARE = 0.3
#: A posterior is at the edge if this much of it lies past this quantile of the prediction.
_EDGE_SHARE, _EDGE_QUANTILE = 0.1, 0.999
#: The most skewness and excess kurtosis of a prediction that counts as Gaussian.
_SKEWNESS, _KURTOSIS = 0.2, 0.45
#: How much of its place a sample keeps in each Metropolis move. The last ones suit narrow, separate modes.
_PERSISTENCE = (0.0, 0.0, 0.7, 0.95, 0.995)


def bearable_power(logs: Floats, weights: Floats, most: float) -> float:
    """The power of the likelihood to apply now: `most`, unless that would leave too few samples."""
    possible = logs > -np.inf
    logs, weights = logs[possible], weights[possible] / weights[possible].sum()

    def effective_share(power: float) -> float:
        ratios = np.exp(power * (logs - logs.max()))
        return float((weights @ ratios) ** 2 / (weights @ ratios**2))

    power = most
    if effective_share(power) < _DEGENERATE:
        while effective_share(power) < _STAGE_SHARE:
            power /= 2
    return power


def is_at_edge(predicted: Floats, prior: Floats, updated: Floats, weights: Floats) -> bool:
    """Whether a posterior reaches past a prediction's samples. Both are (n, d), whitened by the latter."""
    direction = weights @ updated
    edge = quantiles(predicted @ direction, prior, np.array(_EDGE_QUANTILE))
    return bool(weights @ (updated @ direction > edge) > _EDGE_SHARE)


def looks_gaussian(offsets: Floats, weights: Floats) -> bool:
    """Whether each column of `offsets` (n, k) from the mean does, apart from those that are constant."""
    spreads = np.sqrt(weights @ offsets**2)
    scores = offsets[:, spreads > 0] / spreads[spreads > 0]
    skewness, kurtosis = weights @ scores**3, weights @ scores**4 - 3
    return bool(np.all((abs(skewness) < _SKEWNESS) & (abs(kurtosis) < _KURTOSIS)))


def gaussian_update(
    log_likelihood: Callable[[Floats], Floats],
    count: int,
    dimensions: int,
    rng: np.random.Generator,
    least_moved: float,
) -> tuple[Floats, Floats, float] | None:
    """A standard normal prior times a likelihood: points (count, d), their weights, and the log evidence.

    Since this prior's density is known, Metropolis moves between the stages can go any distance into its
    tail. None if the stages run out, if no sample is possible, or if a move shifts less than `least_moved` of
    the samples, as it does when the posterior is far from Gaussian.
    """
    points, equal = rng.standard_normal((count, dimensions)), np.full(count, 1 / count)
    logs, applied, log_evidence = log_likelihood(points), 0.0, 0.0
    for _ in range(MAX_STAGES if logs.max() > -np.inf else 0):
        power = bearable_power(logs, equal, 1 - applied)
        weights, log_total = normalise(power * logs + np.log(equal))
        log_evidence += log_total
        if power == 1 - applied:
            return points, weights, log_evidence
        applied += power
        mean = weights @ points
        variances, axes = np.linalg.eigh(((points - mean).T * weights) @ (points - mean))
        scales = np.sqrt(np.maximum(variances, 1e-24))
        rows = np.repeat(np.arange(count), systematic(weights, count, rng.random()))
        points, logs = points[rows], logs[rows]
        for kept in _PERSISTENCE:  # Each proposal leaves the Gaussian fitted to the samples unchanged.
            old = (points - mean) @ axes / scales
            new = kept * old + np.sqrt(1 - kept**2) * rng.standard_normal(old.shape)
            proposed = mean + (new * scales) @ axes.T
            proposed_logs = log_likelihood(proposed)
            gain = applied * (proposed_logs - logs) + (points**2 - proposed**2 + new**2 - old**2).sum(1) / 2
            moved = gain > -rng.exponential(size=count)
            if moved.mean() < least_moved:
                return None
            points[moved], logs[moved] = proposed[moved], proposed_logs[moved]
    return None
