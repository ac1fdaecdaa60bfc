"""A point cloud as surfels, which are small pieces of plane, at three scales.

Each cell that holds points has a surfel: their centroid, and the plane through the centroids of the 27 cells
around it. Each empty cell that touches one borrows the nearest, so a query is a single look-up.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry import se3
from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.maps.voxels import (
    cell_of,
    corner_of,
    count_cells,
    first_cell,
    index_of,
    occupy,
)
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled, in_place
from ckis_ros.numerics.rotations import diagonalise

#: A surfel's columns: its centroid, its unit normal, how far that plane can be relied on, from 0 to 1, and
#: how many points it stands for. Surfel 0 stands for none, and has no weight.
CENTROID, NORMAL, WEIGHT, POINTS = 0, 3, 6, 7

LEVELS, RATIO = 3, 3.0  #: Each level's cells are this many times as wide as the last's.
LEVEL_SURFACE = 0.85  #: A floor or a ceiling has a normal with at least this z. It allows a slope of 30°.

FINEST_CELL = 0.1  #: Metres. Smaller ones would fit planes to a lidar's noise.
_POINTS_A_CELL = 2.5
_SAMPLE, _COLUMN = 200_000, 4.0  # The cell is chosen on about so many points, in whole columns this wide.
_FEWEST_NEIGHBOURS = 5
_CLOSE = 1.5  # Cells.
_ROUGHEST = 0.15  # A surfel's weight is a half where its thickness is this share of its width.
#: The weight of a rough surfel where all are rough, as foliage is. Among flat ones it is far less: there it
#: is an edge or a stray, whose chance normal would seem to hold a direction that is free.
_ROUGH_WEIGHT, _EDGES = 0.4, 0.2  # The second is the share of a bare building that is rough.
FLAT = 0.5  #: The weight from which a surfel is a wall or a floor, and not foliage.


class Surfels(NamedTuple):
    """One level."""

    cell: float  #: Metres.
    table: Array  #: See `voxels`.
    cells: Array  #: By `voxels.index_of`: a cell's own surfel, or minus one that it borrows, or 0.
    surfels: Singles  #: (n + 1, 8)
    top: float = math.inf  #: Above this the map says nothing: many have their ceilings cut off.


Levels = tuple[Surfels, ...]  #: The finest first.


class SurfelMap(NamedTuple):
    """Surfels have single precision, so their frame is the map's moved to an `origin` (3,) among them."""

    levels: Levels
    footprint: Surfels  #: The map flattened to z = 0. It has no planes.
    origin: Floats

    def local(self, pose: Floats) -> Floats:
        """A pose (4, 4) on the map, in the surfels' frame."""
        moved = pose.copy()
        moved[:3, 3] -= self.origin
        return moved

    def coordinates(self, pose: Floats) -> Pose:
        """On the map, of a pose (4, 4) in the surfels' frame."""
        moved = pose.copy()
        moved[:3, 3] += self.origin
        return se3.from_matrix(moved)


@in_place
def entry_at(level: Surfels, x: float, y: float, z: float) -> int:
    """What `cells` holds for a point."""
    per_metre = 1 / level.cell
    index = index_of(level.table, cell_of(x, per_metre), cell_of(y, per_metre), cell_of(z, per_metre))
    return level.cells[np.uint64(index)]


def choose_cell(points: Singles) -> float:
    """The smallest cell that holds a few of these points (n, 3) on average. A tight cluster counts as one."""
    if (share := len(points) // _SAMPLE) > 1:
        sample = points[_in_some_columns(points, share)]
        points = sample if len(sample) > _SAMPLE // 20 else points
    cell = FINEST_CELL
    while cell < 10 and (crowding := _cells(points, cell / RATIO) / _cells(points, cell)) < _POINTS_A_CELL:
        cell *= max((_POINTS_A_CELL / crowding) ** 0.4, 1.05)
    return cell


def _cells(points: Singles, cell: float) -> int:
    return count_cells(occupy(points, cell)[2])


@compiled
def _in_some_columns(points: Singles, share: int) -> Array:
    chosen = np.empty(len(points), np.bool_)
    for p in range(len(points)):
        column = math.floor(points[p, 0] / _COLUMN) * 73856093 ^ math.floor(points[p, 1] / _COLUMN) * 19349663
        chosen[p] = (column >> 4) % share == 0
    return chosen


def build_levels(points: Singles, cell: float) -> Levels:
    """From points (n, 3), with that finest cell."""
    gathered = []
    for _ in range(LEVELS):
        level, keys = _centroids(points, cell)
        gathered.append((level, keys))
        points, cell = np.ascontiguousarray(level.surfels[1:, :3]), cell * RATIO
    coarser = gathered[-1][0]
    for level, keys in reversed(gathered):
        _fit_planes(level, keys, coarser)
        coarser = level
    for level, _ in gathered:
        weights = level.surfels[1:, WEIGHT]
        weights += _ROUGH_WEIGHT * max(float(np.mean(weights < FLAT)) - _EDGES, 0.003) * (1 - weights)
    return tuple(level for level, _ in gathered)


def footprint_of(level: Surfels) -> Surfels:
    return _centroids(level.surfels[1:, :3] * np.array([1, 1, 0], np.float32), level.cell)[0]


def _centroids(points: Singles, cell: float) -> tuple[Surfels, Array]:
    """A level that has yet to get its planes, and its bricks' keys."""
    table, keys, bits = occupy(points, cell)
    cells, surfels = np.zeros(64 * len(keys), np.int32), np.zeros((count_cells(bits) + 1, 8), np.float32)
    level = Surfels(cell, table, cells, surfels)
    _gather(level, keys, bits, points)
    return level, keys


@compiled
def _gather(level: Surfels, keys: Array, bits: Array, points: Singles) -> None:
    """Number the cells that hold points, and find their centroids."""
    count, surfels = 0, level.surfels
    for brick in range(len(keys)):
        for within in range(64):
            if bits[brick] >> within & 1:
                count += 1
                level.cells[brick << 6 | within] = count
    for p in range(len(points)):
        s = entry_at(level, points[p, 0], points[p, 1], points[p, 2])
        surfels[s, POINTS] += 1
        for a in range(3):
            surfels[s, a] += (points[p, a] - surfels[s, a]) / surfels[s, POINTS]
    for a in range(8):
        surfels[0, a] = 0.0


@compiled
def _fit_planes(level: Surfels, keys: Array, coarser: Surfels) -> None:
    """Give each surfel its plane, and each empty cell its nearest surfel."""
    around, near, spare = np.empty((6, 6, 6), np.int32), np.empty((27, 3)), np.empty((27, 3))
    scatter, axes, surfels = np.empty((3, 3)), np.empty((3, 3)), level.surfels
    gaps, nearest = np.empty((4, 4, 4)), np.empty((4, 4, 4), np.int32)
    for brick in range(1, len(keys)):
        i, j, k = first_cell(keys[brick])
        _copy_around(level, i, j, k, around)
        for within in range(64):
            gaps[within >> 4, within >> 2 & 3, within & 3] = np.inf
            nearest[within >> 4, within >> 2 & 3, within & 3] = 0
        for a in range(6):
            for b in range(6):
                for c in range(6):
                    s = around[a, b, c]
                    if s <= 0:
                        continue
                    x = (surfels[s, 0] - corner_of(i, level.cell)) / level.cell - 0.5
                    y = (surfels[s, 1] - corner_of(j, level.cell)) / level.cell - 0.5
                    z = (surfels[s, 2] - corner_of(k, level.cell)) / level.cell - 0.5
                    for u in range(max(a - 2, 0), min(a + 1, 4)):
                        for v in range(max(b - 2, 0), min(b + 1, 4)):
                            for w in range(max(c - 2, 0), min(c + 1, 4)):
                                gap = (x - u) ** 2 + (y - v) ** 2 + (z - w) ** 2
                                nearest[u, v, w] = s if gap < gaps[u, v, w] else nearest[u, v, w]
                                gaps[u, v, w] = min(gap, gaps[u, v, w])
        for within in range(64):
            a, b, c = within >> 4, within >> 2 & 3, within & 3
            s = around[a + 1, b + 1, c + 1]
            if s <= 0:
                level.cells[brick << 6 | within] = -nearest[a, b, c]
                continue
            count = 0
            for other in range(27):
                t = around[a + other // 9, b + other // 3 % 3, c + other % 3]
                if t > 0:
                    for axis in range(3):
                        near[count, axis] = surfels[t, axis] - surfels[s, axis]
                    count += 1
            _fit_plane(near, count, scatter, axes, surfels, s)
            if surfels[s, WEIGHT] < FLAT and coarser.cell > level.cell:
                t = abs(entry_at(coarser, surfels[s, 0], surfels[s, 1], surfels[s, 2]))
                if count < _FEWEST_NEIGHBOURS:  # The map is sparse here.
                    for column in range(NORMAL, POINTS):
                        surfels[s, column] = coarser.surfels[t, column]
                else:
                    _fit_own_face(
                        near, count, level.cell, spare, scatter, axes, surfels, s, coarser.surfels[t]
                    )


@in_place
def _fit_own_face(
    near: Floats,
    count: int,
    cell: float,
    spare: Floats,
    scatter: Floats,
    axes: Floats,
    surfels: Singles,
    s: int,
    coarse: Singles,
) -> None:
    """A thin wall or floor has two faces. Refit a surfel to its own, if its neighbours fall clearly on or off
    it. The nearest neighbours suggest that face, and so does the coarser level."""
    close = 0
    for p in range(count):
        if near[p, 0] ** 2 + near[p, 1] ** 2 + near[p, 2] ** 2 < (_CLOSE * cell) ** 2:
            spare[close, 0], spare[close, 1], spare[close, 2] = near[p, 0], near[p, 1], near[p, 2]
            close += 1
    _fit_plane(spare, close, scatter, axes, surfels, 0)
    kept = _on_face(near, count, surfels[0], cell, spare)
    if kept <= _FEWEST_NEIGHBOURS:
        kept = _on_face(near, count, coarse, cell, spare)
    if kept > _FEWEST_NEIGHBOURS:
        _fit_plane(spare, kept, scatter, axes, surfels, s)
    for column in range(NORMAL, POINTS):
        surfels[0, column] = 0.0


@in_place
def _on_face(near: Floats, count: int, face: Singles, cell: float, on: Floats) -> int:
    """Fill `on` with the neighbours on a plane with that surfel's normal, and count them; 0 if any is
    unclear."""
    kept = 0
    for p in range(count):
        off = abs(near[p, 0] * face[NORMAL] + near[p, 1] * face[NORMAL + 1] + near[p, 2] * face[NORMAL + 2])
        if off < 0.25 * cell:
            on[kept, 0], on[kept, 1], on[kept, 2] = near[p, 0], near[p, 1], near[p, 2]
            kept += 1
        elif off < 0.45 * cell:
            return 0
    return kept


@in_place
def _copy_around(level: Surfels, i: int, j: int, k: int, around: Array) -> None:
    """Fill `around` with the brick that starts at a cell, and one more cell on every side."""
    for other in range(27):
        p, q, r = other // 9 - 1, other // 3 % 3 - 1, other % 3 - 1
        first = index_of(level.table, i + 4 * p, j + 4 * q, k + 4 * r)
        for a in range(max(4 * p, -1), min(4 * p + 4, 5)):
            for b in range(max(4 * q, -1), min(4 * q + 4, 5)):
                for c in range(max(4 * r, -1), min(4 * r + 4, 5)):
                    around[a + 1, b + 1, c + 1] = level.cells[first | (a & 3) << 4 | (b & 3) << 2 | (c & 3)]


@in_place
def _fit_plane(near: Floats, count: int, scatter: Floats, axes: Floats, surfels: Singles, s: int) -> None:
    for a in range(3):
        for b in range(a + 1):
            first = second = product = 0.0
            for p in range(count):
                first, second = first + near[p, a], second + near[p, b]
                product += near[p, a] * near[p, b]
            scatter[a, b] = scatter[b, a] = product - first * second / count
    diagonalise(scatter, axes)
    thinnest = 0
    for a in range(1, 3):
        thinnest = a if scatter[a, a] < scatter[thinnest, thinnest] else thinnest
    p, q = (thinnest + 1) % 3, (thinnest + 2) % 3
    least = 1e-3 * (scatter[p, p] + scatter[q, q]) / 2 + 1e-6  # Or a line of points might pass for a plane.
    roughness = (abs(scatter[thinnest, thinnest]) + least) / (min(scatter[p, p], scatter[q, q]) + 1e-6)
    for a in range(3):
        surfels[s, NORMAL + a] = axes[a, thinnest]
    surfels[s, WEIGHT] = (count >= _FEWEST_NEIGHBOURS) / (1 + abs(roughness) / _ROUGHEST**2)
