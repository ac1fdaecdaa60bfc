"""The surfaces that recent scans showed, in lidar odometry's own frame.

A surfel is a point with a normal. One that is seen again after the robot has moved on is *confirmed*: it
stood still meanwhile, which a person walking by, or a forklift that keeps pace with the robot, does not.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled, subroutine

_CELL, _CELLS = 0.5, 64  # Metres, and cells along each side of a hash table that wraps round.
_SPACING = 0.09  # Metres between surfels, at the least.
_SAME_SURFACE = 0.05  # Metres along the normal.
_GHOST = (
    0.2  # Metres. A parallel surface this near to a known one is more likely that one, seen from a poor pose.
)
_CONFIRMING_TRAVEL = 0.2  # Metres.
_MEMORY = 10.0  # Metres of travel for which a confirmed surfel outlives its last sighting,
_UNCONFIRMED_MEMORY = 6  # and keyframes for which any other does.
_MOST_SURFELS = 4000


class Surfaces(NamedTuple):
    """What one scan shows of the surroundings, in the base's frame."""

    points: Singles  #: (4, n): x, y and a unit normal, which is zero for a point that is on no line.
    origin: tuple[float, float]  #: Where the beams start.
    smooth: float  #: The share of the points that have a normal.


class LocalMap(NamedTuple):
    """n surfels. It is never changed: adding a scan makes a new one."""

    surfels: Floats  #: (n, 4), as Surfaces.points.
    confirmed: Array  #: (n,) bool
    travels: Floats  #: (n,): the distance driven at its last sighting if it is confirmed, or else its first.
    missed: Array  #: (n,): keyframes since its last sighting.
    heads: Array  #: Each cell's first surfel, or -1,
    links: Array  #: (n,) and each surfel's next in its cell.


EMPTY = LocalMap(
    np.empty((0, 4)),
    np.empty(0, bool),
    np.empty(0),
    np.empty(0, np.int64),
    np.full(_CELLS * _CELLS, -1, np.int16),
    np.empty(0, np.int16),
)


@subroutine
def nearest(local: LocalMap, x: float, y: float) -> int:
    """The nearest surfel in the four cells round a point, or -1. It is exact within a quarter of a metre."""
    column, row = math.floor(x / _CELL - 0.5), math.floor(y / _CELL - 0.5)
    best, least = -1, _CELL**2
    for corner in range(4):
        i = int(
            local.heads[
                ((row + (corner >> 1)) & (_CELLS - 1)) * _CELLS + ((column + (corner & 1)) & (_CELLS - 1))
            ]
        )
        while i >= 0:
            at = np.uint64(i)
            square = (local.surfels[at, 0] - x) ** 2 + (local.surfels[at, 1] - y) ** 2
            best, least = (i, square) if square < least else (best, least)
            i = int(local.links[at])
    return best


@compiled
def with_scan(local: LocalMap, points: Singles, pose: Pose, travel: float) -> LocalMap:
    """With the Surfaces.points seen from `pose`, after `travel` metres of driving.

    Old surfels keep their places, so seeing the same walls again adds no drift.
    """
    old = len(local.surfels)
    room = old + points.shape[1]
    surfels, confirmed = np.empty((room, 4)), np.empty(room, np.bool_)
    travels, missed = np.empty(room), np.empty(room, np.int64)
    for i in range(old):
        for a in range(4):
            surfels[i, a] = local.surfels[i, a]
        confirmed[i], travels[i], missed[i] = local.confirmed[i], local.travels[i], local.missed[i] + 1

    c, s, count = math.cos(pose[2]), math.sin(pose[2]), old
    for j in range(points.shape[1]):
        x, y = pose[0] + c * points[0, j] - s * points[1, j], pose[1] + s * points[0, j] + c * points[1, j]
        nx, ny = c * points[2, j] - s * points[3, j], s * points[2, j] + c * points[3, j]
        i = nearest(local, x, y)
        if i >= 0:
            dx, dy = x - surfels[i, 0], y - surfels[i, 1]
            bare = surfels[i, 2] == 0 and surfels[i, 3] == 0
            off = math.sqrt(dx * dx + dy * dy) if bare else abs(dx * surfels[i, 2] + dy * surfels[i, 3])
            if dx * dx + dy * dy < _SPACING**2 and off < _SAME_SURFACE:
                confirmed[i] |= travel - travels[i] >= _CONFIRMING_TRAVEL
                travels[i], missed[i] = travel if confirmed[i] else travels[i], 0
                if bare:
                    surfels[i, 2], surfels[i, 3] = nx, ny
                continue
            beside = off < _GHOST and dx * dx + dy * dy - off * off < _SPACING**2
            parallel = abs(nx * surfels[i, 2] + ny * surfels[i, 3]) > 0.8
            if beside and parallel and confirmed[i] and missed[i] < _UNCONFIRMED_MEMORY:
                continue
        if count == old or (x - surfels[count - 1, 0]) ** 2 + (y - surfels[count - 1, 1]) ** 2 > _SPACING**2:
            surfels[count, 0], surfels[count, 1], surfels[count, 2], surfels[count, 3] = x, y, nx, ny
            confirmed[count], travels[count], missed[count] = False, travel, 0
            count += 1

    heads, links, kept = np.empty(_CELLS * _CELLS, np.int16), np.empty(count, np.int16), 0
    for cell in range(len(heads)):
        heads[cell] = -1
    for i in range(count):
        alive = travel - travels[i] < _MEMORY if confirmed[i] else missed[i] < _UNCONFIRMED_MEMORY
        if alive and (missed[i] == 0 or count - i <= _MOST_SURFELS):
            for a in range(4):
                surfels[kept, a] = surfels[i, a]
            confirmed[kept], travels[kept], missed[kept] = confirmed[i], travels[i], missed[i]
            column, row = math.floor(surfels[i, 0] / _CELL), math.floor(surfels[i, 1] / _CELL)
            cell = (row & (_CELLS - 1)) * _CELLS + (column & (_CELLS - 1))
            links[kept], heads[cell] = heads[cell], kept
            kept += 1
    return LocalMap(surfels[:kept], confirmed[:kept], travels[:kept], missed[:kept], heads, links[:kept])
