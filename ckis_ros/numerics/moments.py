"""Small compiled pieces of covariance and angle arithmetic."""

import math

from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import subroutine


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
