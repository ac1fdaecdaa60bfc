"""From raw returns to the few points that are worth matching."""

import math

import numpy as np

from ckis_ros.numerics.arrays import Floats, Singles
from ckis_ros.numerics.jit import compiled

MAX_POINTS = 192
SPACING = 0.05  #: Metres. Returns closer together see the same cells, and share their errors.
BLOCKED = 0.25  #: Metres. A nearer return is the robot itself, or something lying on the lidar.


@compiled
def thin_ranges(
    ranges: Singles,
    angle_min: float,
    increment: float,
    range_min: float,
    range_max: float,
    mount: Floats,
    dx: float,
    dy: float,
    turn: float,
) -> Singles:
    """Valid returns, thinned, about the base at the first ray. It moves by (dx, dy, turn) until the last."""
    points = np.empty((len(ranges), 2))
    last = max(len(ranges) - 1, 1)
    c, s, step_c, step_s = math.cos(angle_min), math.sin(angle_min), math.cos(increment), math.sin(increment)
    base_c, base_s, turn_c, turn_s = 1.0, 0.0, math.cos(turn / last), math.sin(turn / last)
    nearest, count = max(range_min, BLOCKED), 0
    for i in range(len(ranges)):
        if nearest < ranges[i] < range_max:
            x = mount[0, 3] + ranges[i] * (mount[0, 0] * c + mount[0, 1] * s)
            y = mount[1, 3] + ranges[i] * (mount[1, 0] * c + mount[1, 1] * s)
            points[count, 0] = base_c * x - base_s * y + dx / last * i
            points[count, 1] = base_s * x + base_c * y + dy / last * i
            count += 1
        c, s = c * step_c - s * step_s, s * step_c + c * step_s
        base_c, base_s = base_c * turn_c - base_s * turn_s, base_s * turn_c + base_c * turn_s
    return thin(points[:count])


@compiled
def thin(points: Floats) -> Singles:
    """Points (n, 2), in the order of the sweep, as at most MAX_POINTS columns (3, m) of x, y and weight.

    Neighbours are averaged, so each stretch of wall counts by its length, and a leg beside the lidar
    counts as little as one across the room.
    """
    centroids = np.empty((len(points), 2))
    count = start = 0
    sum_x = sum_y = 0.0
    for i in range(len(points)):
        sum_x += points[i, 0]
        sum_y += points[i, 1]
        after = min(i + 1, len(points) - 1)
        gap = (points[after, 0] - points[start, 0]) ** 2 + (points[after, 1] - points[start, 1]) ** 2
        if after == i or gap > SPACING**2:
            centroids[count, 0], centroids[count, 1] = sum_x / (i + 1 - start), sum_y / (i + 1 - start)
            count, start, sum_x, sum_y = count + 1, i + 1, 0.0, 0.0
    kept = np.empty((3, min(count, MAX_POINTS)), np.float32)
    stride = count / MAX_POINTS if count > MAX_POINTS else 1.0
    for j in range(kept.shape[1]):
        i = int((j + 0.5) * stride)
        kept[0, j], kept[1, j], kept[2, j] = centroids[i, 0], centroids[i, 1], 1.0
    return kept


@compiled
def sparse(points: Singles, count: int) -> Singles:
    """At most `count` of the columns (3, n), evenly spread and weighted."""
    kept = np.empty((3, min(count, points.shape[1])), np.float32)
    for j in range(kept.shape[1]):
        i = int((j + 0.5) * points.shape[1] / kept.shape[1])
        kept[0, j], kept[1, j], kept[2, j] = points[0, i], points[1, i], 1.0
    return kept
