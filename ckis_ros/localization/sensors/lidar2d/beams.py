"""From raw returns to the few points that are worth matching."""

import math

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.motion.local_map import Surfaces
from ckis_ros.numerics.arrays import Floats, Singles
from ckis_ros.numerics.jit import compiled, subroutine

MAX_POINTS = 192
SPACING = 0.05  #: Metres. Returns closer together see the same cells, and share their errors.
BLOCKED = 0.25  #: Metres. A nearer return is the robot itself, or something lying on the lidar.

_RIDING = 0.6  # Metres. Anything nearer may be a cover or a load, and says nothing of how the robot moves.
_FLOOR, _LEAST_DESCENT = (
    0.2,
    0.05,
)  # A beam has met the floor at this share of its height, and this many m down.
_STRAIGHT = 0.035  # Metres by which a point may stand off the chord between its neighbours.


@compiled
def thin_ranges(
    ranges: Singles, angle_min: float, increment: float, range_min: float, range_max: float, mount: Floats
) -> tuple[Singles, int]:
    """The valid returns as `thin` gives them; and how many beams were stopped at once, or by the floor.

    `mount` (4, 4) is the lidar's pose in a level frame under the base.
    """
    points = np.empty((len(ranges), 3))
    c, s, step_c, step_s = math.cos(angle_min), math.sin(angle_min), math.cos(increment), math.sin(increment)
    lowest = min(_FLOOR * mount[2, 3], mount[2, 3] - _LEAST_DESCENT) - mount[2, 3]
    nearest, share, count, stopped = max(range_min, BLOCKED), 1 / max(len(ranges) - 1, 1), 0, 0
    for i in range(len(ranges)):
        if nearest < ranges[i] < range_max and ranges[i] * (mount[2, 0] * c + mount[2, 1] * s) > lowest:
            points[count, 0] = mount[0, 3] + ranges[i] * (mount[0, 0] * c + mount[0, 1] * s)
            points[count, 1] = mount[1, 3] + ranges[i] * (mount[1, 0] * c + mount[1, 1] * s)
            points[count, 2] = i * share
            count += 1
        else:
            stopped += 0 < ranges[i] < range_max or ranges[i] == -np.inf
        c, s = c * step_c - s * step_s, s * step_c + c * step_s
    return thin(points[:count]), stopped


@compiled
def thin(points: Floats) -> Singles:
    """Points (n, 3) in order of bearing, as at most MAX_POINTS columns (3, m). Each is x, y and its phase:
    how far through the scan it was measured, from 0 to 1.

    Neighbours are averaged, so each stretch of wall counts by its length, and a leg beside the lidar
    counts as little as one across the room.
    """
    centroids = np.empty((len(points), 3))
    count = start = 0
    sum_x = sum_y = sum_phase = 0.0
    for i in range(len(points)):
        sum_x += points[i, 0]
        sum_y += points[i, 1]
        sum_phase += points[i, 2]
        after = min(i + 1, len(points) - 1)
        gap = (points[after, 0] - points[start, 0]) ** 2 + (points[after, 1] - points[start, 1]) ** 2
        if after == i or gap > SPACING**2:
            centroids[count, 0], centroids[count, 1] = sum_x / (i + 1 - start), sum_y / (i + 1 - start)
            centroids[count, 2] = sum_phase / (i + 1 - start)
            count, start, sum_x, sum_y, sum_phase = count + 1, i + 1, 0.0, 0.0, 0.0
    kept = np.empty((3, min(count, MAX_POINTS)), np.float32)
    stride = count / MAX_POINTS if count > MAX_POINTS else 1.0
    for j in range(kept.shape[1]):
        i = int((j + 0.5) * stride)
        kept[0, j], kept[1, j], kept[2, j] = centroids[i, 0], centroids[i, 1], centroids[i, 2]
    return kept


@compiled
def deskew(points: Singles, first: Pose, last: Pose, origin: tuple[float, float]) -> tuple[Singles, Surfaces]:
    """Thinned points as (3, n) of x, y and a weight of 1, about the base at the stamp; and their surfaces.

    `first` and `last` are the base's poses, relative to that, at the phases 0 and 1.
    """
    moved = np.empty(points.shape, np.float32)
    for j in range(points.shape[1]):
        phase = points[2, j]
        half = (first[2] + phase * (last[2] - first[2])) / 2
        tangent = half + half**3 / 3  # Good to a milliradian for a turn of a radian, and it vectorises.
        c, s = (1 - tangent**2) / (1 + tangent**2), 2 * tangent / (1 + tangent**2)
        moved[0, j] = c * points[0, j] - s * points[1, j] + first[0] + phase * (last[0] - first[0])
        moved[1, j] = s * points[0, j] + c * points[1, j] + first[1] + phase * (last[1] - first[1])
        moved[2, j] = 1.0
    return moved, _surfaces(moved, origin)


@subroutine
def _surfaces(points: Singles, origin: tuple[float, float]) -> Surfaces:
    count = points.shape[1]
    far = 0
    for j in range(count):
        far += (points[0, j] - origin[0]) ** 2 + (points[1, j] - origin[1]) ** 2 > _RIDING**2
    kept, k, smooth = np.empty((4, far), np.float32), 0, 0
    for j in range(count):
        square = (points[0, j] - origin[0]) ** 2 + (points[1, j] - origin[1]) ** 2
        if square > _RIDING**2 and k < far:
            longest = 0.5 + 0.25 * math.sqrt(square)
            nx, ny = _normal(points, j - 2, j, j + 2, 0.6)
            for shift in (0, 1, -1):  # At the end of a wall, its neighbours are all on one side.
                if nx == 0 and ny == 0:
                    nx, ny = _normal(points, j + shift - 1, j + shift, j + shift + 1, longest)
            kept[0, k], kept[1, k], kept[2, k], kept[3, k] = points[0, j], points[1, j], nx, ny
            smooth += nx != 0 or ny != 0
            k += 1
    return Surfaces(kept, origin, smooth / max(far, 1))


@subroutine
def _normal(points: Singles, before: int, middle: int, after: int, longest: float) -> tuple[float, float]:
    """That of three points in a line, or zeros."""
    if before < 0 or after >= points.shape[1]:
        return 0.0, 0.0
    dx, dy = points[0, after] - points[0, before], points[1, after] - points[1, before]
    mx, my = points[0, middle] - points[0, before], points[1, middle] - points[1, before]
    square = dx * dx + dy * dy
    between = 0.15 * square < mx * dx + my * dy < 0.85 * square
    if not (between and square < longest**2 and (mx * dy - my * dx) ** 2 < _STRAIGHT**2 * square):
        return 0.0, 0.0
    length = math.sqrt(square)
    return -dy / length, dx / length


@compiled
def sparse(points: Singles, count: int) -> Singles:
    """At most `count` of the columns (3, n), evenly spread and weighted."""
    kept = np.empty((3, min(count, points.shape[1])), np.float32)
    for j in range(kept.shape[1]):
        i = int((j + 0.5) * points.shape[1] / kept.shape[1])
        kept[0, j], kept[1, j], kept[2, j] = points[0, i], points[1, i], 1.0
    return kept
