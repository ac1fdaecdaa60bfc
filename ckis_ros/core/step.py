"""One filter step after weighting: normalise, summarise, whiten and compress."""

import math
from typing import Any

import numpy as np

from ckis_ros.core.komp.features import moment_count
from ckis_ros.core.komp.solver import komp
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.fastmath import exp
from ckis_ros.numerics.jit import compiled
from ckis_ros.numerics.linalg import cholesky
from ckis_ros.numerics.vector_loops import AXES, LANES, zeros


@compiled
def compress_weighted(
    points: Floats, log_weights: Floats, floor: Floats, bandwidth: float, epsilon: float, max_size: int
) -> tuple[Floats, Floats, Floats, Floats, float, float, float]:
    """Compress `points` (n, d) with `log_weights` (n,), keeping their mass, mean and covariance.

    Returns the kept points (m, d) and weights (m,); the mean (d,); the covariance (d, d), with the variances
    `floor` (d,) added to its diagonal; the log of the total weight; the effective sample size; and the MMD
    between input and output. `bandwidth` is in the units that whiten that covariance.

    `epsilon` = 0 keeps every point that has weight. `max_size` outranks `epsilon`, and if it is too small to
    carry the covariance, or the mean, the kept points do not. A log weight of NaN counts as -inf. If all are
    -inf, the points count equally and the log total is -inf.
    """
    count, dimensions = points.shape
    n = (count + LANES - 1) & -LANES
    peak = -math.inf
    for i in range(count):
        if log_weights[i] > peak:
            peak = log_weights[i]
    weights = zeros(n)
    total = squares = 0.0
    for i in range(count):
        relative = log_weights[i] - peak if peak > -math.inf else 0.0
        weights[i] = exp(relative) if relative > -200.0 else 0.0
        total += weights[i]
        squares += weights[i] * weights[i]
    for i in range(count):
        weights[i] /= total

    mean, covariance = np.empty(dimensions), np.empty((dimensions, dimensions))
    white = np.empty(((dimensions + AXES - 1) & -AXES, n))
    for a in range(len(white)):
        for i in range(n):
            white[a, i] = 0.0
    for a in range(dimensions):
        centre = 0.0
        for i in range(count):
            white[a, i] = points[i, a] if weights[i] > 0.0 else 0.0
            centre += weights[i] * white[a, i]
        mean[a] = centre
        for i in range(count):
            white[a, i] = white[a, i] - centre if weights[i] > 0.0 else 0.0
        for b in range(a + 1):
            moment = 0.0
            for i in range(n):
                moment += weights[i] * white[a, i] * white[b, i]
            covariance[a, b] = covariance[b, a] = moment
        covariance[a, a] += floor[a]

    lower = cholesky(covariance)
    for a in range(dimensions):
        for b in range(a):
            factor = lower[a, b] * bandwidth
            for i in range(n):
                white[a, i] -= factor * white[b, i]
        factor = 1.0 / (lower[a, a] * bandwidth)
        for i in range(n):
            white[a, i] *= factor

    order: Any = np.int64(2)  # A plain 2 would have Numba compile the callees twice.
    while order > 0 and moment_count(dimensions, order) > max_size:
        order -= 1
    kept, error = komp(white, white, dimensions, order, np.empty((0, n)), weights, None, epsilon, max_size)

    size, mass = 0, 0.0
    for i in range(count):
        size += kept[i] > 0.0
        mass += kept[i]
    kept_points, kept_weights = np.empty((size, dimensions)), np.empty(size)
    size = 0
    for i in range(count):
        if kept[i] > 0.0:
            kept_weights[size] = kept[i] / mass
            for a in range(dimensions):
                kept_points[size, a] = points[i, a]
            size += 1
    return kept_points, kept_weights, mean, covariance, peak + math.log(total), total * total / squares, error
