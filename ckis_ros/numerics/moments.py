"""Small compiled pieces of covariance and angle arithmetic."""

import math

import numpy as np

from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import subroutine
from ckis_ros.numerics.linalg import cholesky
from ckis_ros.numerics.matrices import inverse, times


@subroutine
def add_scatter(total: Floats, points: Floats, weights: Floats, centre: Floats, factor: float) -> None:
    """Add to `total` (d, d) `factor` times the weighted scatter of `points` (n, d) about `centre`."""
    for a in range(len(total)):
        for b in range(a + 1):
            scatter = 0.0
            for j in range(len(weights)):
                scatter += weights[j] * (points[j, a] - centre[a]) * (points[j, b] - centre[b])
            total[a, b] += factor * scatter
            total[b, a] = total[a, b]


@subroutine
def major_axis(matrix: Floats) -> float:
    """The direction, as an angle, in which the leading 2 × 2 block of a symmetric matrix is largest."""
    return math.atan2(2 * matrix[0, 1], matrix[0, 0] - matrix[1, 1]) / 2


@subroutine
def wrapped(angle: float) -> float:
    """`se2.wrap`, for compiled code."""
    return (angle + math.pi) % math.tau - math.pi


@subroutine
def weighted_moments(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean (d,) and covariance (d, d) of `points` (n, d), whose weights sum to 1."""
    size = points.shape[1]
    mean, covariance = np.zeros(size), np.zeros((size, size))
    for i in range(len(points)):
        for a in range(size):
            mean[a] += weights[i] * points[i, a]
    add_scatter(covariance, points, weights, mean, 1.0)
    return mean, covariance


@subroutine
def impose_moments(points: Floats, weights: Floats, mean: Floats, covariance: Floats) -> None:
    """Move `points` (n, d) by an affine map, so that they have this mean and covariance.

    The map is triangular, and `covariance` may be a leading block: the other columns then stay. Their shape,
    such as a bend, is kept. There must be more points than columns to move.
    """
    size = len(covariance)
    own_mean, own_covariance = np.zeros(size), np.zeros((size, size))
    for i in range(len(points)):
        for a in range(size):
            own_mean[a] += weights[i] * points[i, a]
    add_scatter(own_covariance, points, weights, own_mean, 1.0)
    wanted, own = cholesky(covariance), cholesky(own_covariance)
    for a in range(size):  # Whiten in place, a column at a time.
        for i in range(len(points)):
            white = points[i, a] - own_mean[a]
            for b in range(a):
                white -= own[a, b] * points[i, b]
            points[i, a] = white / own[a, a]
    for a in range(size - 1, -1, -1):
        for i in range(len(points)):
            value = mean[a]
            for b in range(a + 1):
                value += wanted[a, b] * points[i, b]
            points[i, a] = value


@subroutine
def regression(covariance: Floats, columns: Array) -> tuple[Floats, Floats]:
    """The slopes (d, k) of every dimension on k columns, and those columns' own covariance."""
    cross, own = np.empty((len(covariance), len(columns))), np.empty((len(columns), len(columns)))
    for b in range(len(columns)):
        for a in range(len(covariance)):
            cross[a, b] = covariance[a, columns[b]]
        for a in range(len(columns)):
            own[a, b] = covariance[columns[a], columns[b]]
    return times(cross, inverse(own)), own
