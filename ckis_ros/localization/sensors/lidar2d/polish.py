"""From coarse poses all over a map to the few distinct places that a scan fits."""

import math

import numpy as np

from ckis_ros.localization.sensors.lidar2d.align import POSE, ROWS, climb
from ckis_ros.localization.sensors.lidar2d.score import beams_in, hit_width
from ckis_ros.localization.sensors.lidar2d.seeds import SEED_WIDTH
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled

#: How far a coarse pose may be from its peak: standard deviations of x, y and yaw.
SLACK = np.array([0.3, 0.3, 0.1])


@compiled
def polish(table: Array, geometry: Floats, points: Singles, poses: Floats, coarse: bool) -> Floats:
    """Move each of `poses` (n, 3) to its peak, from afar if `coarse`. Returns the mean scores (n,) there."""
    beams, width = beams_in(points), hit_width(geometry)
    priors, peak, scores = np.zeros((1, 4, 3)), np.empty((ROWS, 3)), np.empty(len(poses))
    for a in range(3):
        priors[0, a, a] = SLACK[a] ** -2
    for i in range(len(poses)):
        for a in range(3):
            peak[POSE, a] = poses[i, a]
        if coarse:
            climb(table, geometry, points, beams, False, SEED_WIDTH, poses[i], priors, peak)
        scores[i] = climb(
            table, geometry, points, beams, False, 2 * width if coarse else width, poses[i], priors, peak
        )
        for a in range(3):
            poses[i, a] = peak[POSE, a]
    return scores


@compiled
def distinct(poses: Floats, limit: int) -> Array:
    """The rows of `poses` (n, 3), up to `limit`, that lie well apart from every row kept before them."""
    rows = np.empty(limit, np.int64)
    count = 0
    for i in range(len(poses)):
        apart = count < limit
        for k in range(count):
            if not apart:
                break
            dx, dy = poses[i, 0] - poses[rows[k], 0], poses[i, 1] - poses[rows[k], 1]
            apart = dx * dx + dy * dy > 0.5**2 or math.cos(poses[i, 2] - poses[rows[k], 2]) < 0.98
        if apart:
            rows[count] = i
            count += 1
    return rows[:count]
