"""The lidar's likelihood, and Gauss-Newton steps on it.

A point at distance d from the nearest wall scores 1 / (1 + d²/σ²), which is bounded, so clutter costs little.
The log-likelihood is a convex function of the mean score. Where nearly all points lie on walls, the place is
as mapped and each of them counts. Where few do, those few may be things that have moved, and count for
little.
"""

import numpy as np
from numpy import float32

from ckis_ros.localization.maps.distance_field import CELLS_PER_METRE, METRES_PER_LEVEL, look_up, place
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled, subroutine

INDEPENDENT_BEAMS = 100.0  #: Neighbouring points share their errors, so a scan is worth no more than these.
_LINEAR, _STEEP, _POWER = 0.02, 0.36, 8  # Each beam's log-likelihood is a polynomial in the mean score.
_SHARED_POINTS = 12  # On one line of the map, this many count half each.


@compiled
def hit_width(geometry: Floats) -> float:
    """σ in metres."""
    return max(0.08, 1 / geometry[CELLS_PER_METRE])


@subroutine
def beams_in(points: Singles) -> float:
    return min(INDEPENDENT_BEAMS, points.shape[1] * 1.0)


@subroutine
def log_likelihood(mean_score: float) -> float:
    """For each independent beam."""
    return _LINEAR * (mean_score - 1) + _STEEP * (mean_score**_POWER - 1)


@subroutine
def slope(mean_score: float) -> float:
    """The derivative of `log_likelihood`."""
    return _LINEAR + _POWER * _STEEP * mean_score ** (_POWER - 1)


@subroutine
def score(
    table: Array, geometry: Floats, points: Singles, x: float, y: float, yaw: float, width: float
) -> float:
    """The mean score of points (3, n) from a pose."""
    u, v, c, s = place(geometry, x, y, yaw)
    sharpness = float32((geometry[METRES_PER_LEVEL] / width) ** 2)
    total = float32(0)
    for i in range(points.shape[1]):
        px, py = points[0, i], points[1, i]
        distance = look_up(table, u + c * px - s * py, v + s * px + c * py)[0]
        total += points[2, i] / (float32(1) + sharpness * distance * distance)
    return total / points.shape[1]


@subroutine
def balanced(geometry: Floats, points: Singles, pose: Floats) -> Singles:
    """The points, weighted with a mean of 1 by how few others share their row or column of the map.

    A wall along the grid is off by the same part of a cell from end to end, however many beams see it.
    """
    u, v, c, s = place(geometry, pose[0], pose[1], pose[2])
    count = points.shape[1]
    lines, tallies = np.empty((2, count), np.uint8), np.zeros((2, 256), np.uint8)
    for i in range(count):  # Lines far apart share a tally.
        lines[0, i] = np.int32(u + c * points[0, i] - s * points[1, i]) & 255
        lines[1, i] = np.int32(v + s * points[0, i] + c * points[1, i]) & 255
    for i in range(count):
        tallies[0, lines[0, i]] += 1
        tallies[1, lines[1, i]] += 1
    total, weighted = float32(0), np.empty(points.shape, np.float32)
    for i in range(count):
        most = 0
        for a in range(2):
            line = lines[a, i]
            most = max(most, tallies[a, (line - 1) & 255] + tallies[a, line] + tallies[a, (line + 1) & 255])
        weighted[0, i], weighted[1, i] = points[0, i], points[1, i]
        weighted[2, i] = float32(1) / float32(_SHARED_POINTS + most)
        total += weighted[2, i]
    for i in range(count):
        weighted[2, i] *= float32(count) / total
    return weighted


@compiled
def log_likelihoods(
    table: Array, geometry: Floats, points: Singles, novelty: float, states: Floats
) -> Floats:
    values = np.empty(len(states))
    beams, width = novelty * beams_in(points), hit_width(geometry)
    for i in range(len(states)):
        values[i] = beams * log_likelihood(
            score(table, geometry, points, states[i, 0], states[i, 1], states[i, 2], width)
        )
    return values


@subroutine
def linearise(
    table: Array,
    geometry: Floats,
    points: Singles,
    pose: Floats,
    width: float,
    gradient: Floats,
    information: Floats,
) -> float:
    """Return the mean score at `pose`; fill in its gradient (3,) and Gauss-Newton information (3, 3)."""
    u, v, c, s = place(geometry, pose[0], pose[1], pose[2])
    sharpness = float32((geometry[METRES_PER_LEVEL] / width) ** 2)
    total = gu = gv = gt = uu = uv = ut = vv = vt = tt = float32(0)
    for i in range(points.shape[1]):
        arm_u, arm_v = c * points[0, i] - s * points[1, i], s * points[0, i] + c * points[1, i]
        distance, du, dv = look_up(table, u + arm_u, v + arm_v)
        dt = dv * arm_u - du * arm_v
        value = float32(1) / (float32(1) + sharpness * distance * distance)
        weight = points[2, i] * value * value
        total += points[2, i] * value
        gu -= weight * distance * du
        gv -= weight * distance * dv
        gt -= weight * distance * dt
        uu += weight * du * du
        uv += weight * du * dv
        ut += weight * du * dt
        vv += weight * dv * dv
        vt += weight * dv * dt
        tt += weight * dt * dt

    # From table axes to the map's: x moves u by a and v by -b; y moves u by b and v by a.
    _, _, a, b = place(geometry, pose[0], pose[1], 0.0)
    b = -b
    gain = 2.0 * sharpness / points.shape[1]
    gradient[0], gradient[1], gradient[2] = gain * (a * gu - b * gv), gain * (b * gu + a * gv), gain * gt
    information[0, 0] = gain * (a * a * uu - 2 * a * b * uv + b * b * vv)
    information[1, 1] = gain * (b * b * uu + 2 * a * b * uv + a * a * vv)
    information[2, 2] = gain * tt
    information[0, 1] = information[1, 0] = gain * (a * b * (uu - vv) + (a * a - b * b) * uv)
    information[0, 2] = information[2, 0] = gain * (a * ut - b * vt)
    information[1, 2] = information[2, 1] = gain * (b * ut + a * vt)
    return total / points.shape[1]
