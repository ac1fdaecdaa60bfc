"""One hypothesis's step, in each pose space.

Each function moves the `points` (n, d) and the `covariance` (d, d) in place. It fills `turned` with the
step's `noises` (k, dof, dof) in the map's coordinates, and returns how far the mean moves along x and y.
"""

import math

import numpy as np

from ckis_ros.geometry import se3
from ckis_ros.geometry.se3 import FIXED_AXES
from ckis_ros.geometry.space import PITCH, ROLL, YAW, Z
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import subroutine
from ckis_ros.numerics.matrices import assign, identity, sandwich, times
from ckis_ros.numerics.moments import wrapped
from ckis_ros.numerics.rotations import rotated


@subroutine
def step_in_plane(
    points: Floats, mean: Floats, covariance: Floats, delta: Floats, noises: Floats, turned: Floats
) -> tuple[float, float]:
    for j in range(len(points)):
        c, s = math.cos(points[j, 2]), math.sin(points[j, 2])
        points[j, 0] += c * delta[0] - s * delta[1]
        points[j, 1] += s * delta[0] + c * delta[1]
        points[j, 2] += delta[2]
    c, s = math.cos(mean[2]), math.sin(mean[2])
    east, north = c * delta[0] - s * delta[1], s * delta[0] + c * delta[1]
    for a in range(len(mean)):
        covariance[0, a] -= north * covariance[2, a]
        covariance[1, a] += east * covariance[2, a]
    for a in range(len(mean)):
        covariance[a, 0] -= north * covariance[a, 2]
        covariance[a, 1] += east * covariance[a, 2]
    for k in range(len(noises)):
        turn_covariance(noises[k], c, s, turned[k])
    return east, north


@subroutine
def turn_covariance(matrix: Floats, c: float, s: float, turned: Floats) -> None:
    """Fill `turned` with a (3, 3) covariance or information, rotated by the angle of that cosine and sine."""
    xx, xy, yy, xt, yt = matrix[0, 0], matrix[0, 1], matrix[1, 1], matrix[0, 2], matrix[1, 2]
    turned[0, 0] = c * c * xx - 2 * c * s * xy + s * s * yy
    turned[1, 1] = s * s * xx + 2 * c * s * xy + c * c * yy
    turned[0, 1] = turned[1, 0] = c * s * (xx - yy) + (c * c - s * s) * xy
    turned[0, 2] = turned[2, 0] = c * xt - s * yt
    turned[1, 2] = turned[2, 1] = s * xt + c * yt
    turned[2, 2] = matrix[2, 2]


@subroutine
def step_in_space(
    points: Floats, mean: Floats, covariance: Floats, delta: Floats, noises: Floats, turned: Floats
) -> tuple[float, float]:
    """The angles follow the mean's linearly, so that no particle flips over alone at a pitch of 90°."""
    start, moved = se3.matrix(mean), np.empty(6)
    end = se3.from_matrix(times(start, se3.matrix(delta)))
    for a in range(6):
        moved[a] = end[a]
    east, north, up = rotated(start, delta[0], delta[1], delta[Z])
    lever, to_coordinates = identity(6), se3.from_fixed_axes(moved)
    lever[0, 4], lever[0, 5], lever[1, 3], lever[1, 5], lever[2, 3], lever[2, 4] = (
        up,
        -north,
        -up,
        east,
        north,
        -east,
    )
    jacobian = identity(len(mean))
    assign(jacobian[:6, :6], times(to_coordinates, times(lever, se3.to_fixed_axes(mean))))
    assign(covariance, sandwich(jacobian, covariance))

    for j in range(len(points)):
        x, y, z = rotated(se3.matrix(points[j]), delta[0], delta[1], delta[Z])
        points[j, 0], points[j, 1], points[j, Z] = points[j, 0] + x, points[j, 1] + y, points[j, Z] + z
        yaw, roll, pitch = (
            points[j, YAW] - mean[YAW],
            points[j, ROLL] - mean[ROLL],
            points[j, PITCH] - mean[PITCH],
        )
        for a in (YAW, ROLL, PITCH):
            offset = jacobian[a, YAW] * yaw + jacobian[a, ROLL] * roll + jacobian[a, PITCH] * pitch
            points[j, a] = mean[a] + wrapped(moved[a] - mean[a]) + offset

    from_base = times(to_coordinates, from_base_axes(start))
    for k in range(len(noises)):
        assign(turned[k], sandwich(from_base, noises[k]))
    return east, north


@subroutine
def from_base_axes(pose: Floats) -> Floats:
    """(6, 6): from the coordinates of a small step from a pose (4, 4) to moves and turns in its parent's
    axes."""
    jacobian = np.zeros((6, 6))
    for b in range(6):
        first = 3 * (FIXED_AXES[b] // 3)
        for a in range(3):
            jacobian[first + a, b] = pose[a, FIXED_AXES[b] - first]
    return jacobian
