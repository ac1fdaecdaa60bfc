"""The ground under the robot as one scan shows it, and the floors on the map that it could be."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.localization.maps.surfels import FLAT, LEVEL_SURFACE, NORMAL, WEIGHT, Levels, Surfels, entry_at
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled
from ckis_ros.numerics.matrices import dot

_TRIALS, _POINTS = 1500, 400
STEEPEST = math.cos(0.6)  #: Of the ground's normal against what is taken to be up.
_FLOOR_WEIGHT = 1.0  # Of the level surfels in a cell that is a floor.


class Stance(NamedTuple):
    """How the base stands on the ground."""

    up: Floats  #: (3,): the ground's normal, in the base's frame.
    height: float  #: Of the base's origin.

    def levelled(self) -> Floats:
        """(4, 4): the base in a frame that lies on the ground under it."""
        pose = np.eye(4)
        pose[:3, :3], pose[2, 3] = frame_on(self.up).T, self.height
        return pose


@compiled
def frame_on(normal: Floats) -> Floats:
    """The least rotation (3, 3) that takes z to a unit vector."""
    x, y, z, frame = normal[0], normal[1], normal[2], np.zeros((3, 3))
    if z < -0.9999:
        frame[0, 0], frame[1, 1], frame[2, 2] = 1.0, -1.0, -1.0
        return frame
    frame[0, 0], frame[0, 1], frame[0, 2] = 1 - x * x / (1 + z), -x * y / (1 + z), x
    frame[1, 0], frame[1, 1], frame[1, 2] = -x * y / (1 + z), 1 - y * y / (1 + z), y
    frame[2, 0], frame[2, 1], frame[2, 2] = -x, -y, z
    return frame


def find_ground(
    points: Singles, origin: Floats, up: Floats, tolerance: float, support: float
) -> Stance | None:
    """The plane below the lidar that has most points on it and fewest under it, by RANSAC. It must hold the
    share `support` of all the points."""
    below = points[:3, up @ points[:3] < up @ origin][:, :_POINTS].T.astype(np.float64, order="C")
    if len(below) < 10:
        return None
    triples = np.random.default_rng(0).integers(len(below), size=(_TRIALS, 3))
    normal, offset = _best_plane(below, triples, origin, up, tolerance)
    on = points[:3, np.abs(normal @ points[:3] - offset) < tolerance].T
    if not normal.any() or len(on) < max(support * points.shape[1], 10):
        return None
    fitted = np.linalg.eigh(np.cov(on.T))[1][:, 0]
    normal = fitted * np.sign(fitted @ normal) if abs(fitted @ normal) > 0.95 else normal
    return Stance(np.ascontiguousarray(normal), -float(on.mean(axis=0) @ normal))


@compiled
def _best_plane(
    points: Floats, triples: Array, origin: Floats, up: Floats, tolerance: float
) -> tuple[Floats, float]:
    best, normal, best_offset, most = np.zeros(3), np.empty(3), 0.0, 0
    for trial in range(len(triples)):
        p, q, r = points[triples[trial, 0]], points[triples[trial, 1]], points[triples[trial, 2]]
        for a in range(3):
            b, c = (a + 1) % 3, (a + 2) % 3
            normal[a] = (q[b] - p[b]) * (r[c] - p[c]) - (q[c] - p[c]) * (r[b] - p[b])
        length = math.copysign(math.sqrt(dot(normal, normal)) + 1e-12, dot(normal, up))
        for a in range(3):
            normal[a] /= length
        offset, support = dot(normal, p), 0
        if dot(normal, up) < STEEPEST or dot(normal, origin) - offset < 2 * tolerance:
            continue
        for i in range(len(points)):
            height = normal[0] * points[i, 0] + normal[1] * points[i, 1] + normal[2] * points[i, 2] - offset
            support += int(abs(height) < tolerance) - 3 * int(height < -3 * tolerance)
        if support > most:
            best[0], best[1], best[2], best_offset, most = normal[0], normal[1], normal[2], offset, support
    return best, best_offset


def find_floors(levels: Levels, level: int) -> Floats:
    """(n, 6): a point and an upward normal for each cell of that level that holds a floor or a ceiling.

    They are means over the finest surfels, so that the floor of a narrow corridor is one too.
    """
    own, coarse = _sum_floors(levels[0], levels[level]), _sum_floors(levels[0], levels[-1])
    own = own[own[:, 6] >= _FLOOR_WEIGHT]
    places = own[:, :3] / own[:, 6:]
    normals = own[:, 3:6] + coarse[_cells_of(levels[-1], places), 3:6]
    return np.hstack([places, normals / np.linalg.norm(normals, axis=1, keepdims=True)])


@compiled
def _sum_floors(fine: Surfels, coarse: Surfels) -> Floats:
    """For each coarse surfel, the weighted sums of its level surfels' centroids and normals, and of the
    weights."""
    sums, surfels = np.zeros((len(coarse.surfels), 7)), fine.surfels
    cells, tops = np.zeros(len(surfels), np.int64), np.empty(len(sums))
    for t in range(len(tops)):
        tops[t] = -np.inf
    for s in range(1, len(surfels)):
        if abs(surfels[s, NORMAL + 2]) > LEVEL_SURFACE:
            t = cells[s] = abs(entry_at(coarse, surfels[s, 0], surfels[s, 1], surfels[s, 2]))
            tops[t] = max(tops[t], surfels[s, 2] if surfels[s, WEIGHT] > FLAT else -np.inf)
    for s in range(1, len(surfels)):
        t, weight = cells[s], surfels[s, WEIGHT] ** 2
        if t and surfels[s, 2] > tops[t] - 0.4 * coarse.cell:  # Not the ceiling under a floor.
            for a in range(3):
                sums[t, a] += weight * surfels[s, a]
                sums[t, 3 + a] += math.copysign(weight, surfels[s, NORMAL + 2]) * surfels[s, NORMAL + a]
            sums[t, 6] += weight
    return sums


@compiled
def _cells_of(level: Surfels, places: Floats) -> Array:
    cells = np.empty(len(places), np.int64)
    for p in range(len(places)):
        cells[p] = abs(entry_at(level, places[p, 0], places[p, 1], places[p, 2]))
    return cells
