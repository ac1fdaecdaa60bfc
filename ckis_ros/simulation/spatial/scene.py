"""Ray casting among solids, by walking a uniform grid (Amanatides and Woo, 1987)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled, in_place
from ckis_ros.simulation.spatial.solids import AXES, CENTRE, HALF, Vector, axes_of, bounds, first_hit

MIN_CELL = 1.5  #: Metres.
MOST_CELLS = 200_000
STEP = 0.4  #: Metres. The ground is looked for from this far above where it is expected.


class Scene(NamedTuple):
    """Solids, and a grid that lists those which may reach into each cell. `scene_of` makes one."""

    solids: Floats
    corner: Vector  #: The grid's lowest.
    cell: float  #: Metres.
    shape: tuple[int, int, int]
    starts: Array  #: Cell c, counted in C order, lists `members[starts[c] : starts[c + 1]]`.
    members: Array

    def cast(self, origins: ArrayLike, directions: ArrayLike, reach: float = math.inf) -> Floats:
        """Metres to the first surface along each ray: infinity beyond `reach`, and zero from inside a solid.

        The origins and unit directions are (..., 3), and broadcast against each other.
        """
        starts, aims = np.broadcast_arrays(np.asarray(origins, float), np.asarray(directions, float))
        ranges = cast_bundles(self, starts.reshape(-1, 3).copy(), aims.reshape(-1, 1, 3).copy(), reach)
        return ranges.reshape(starts.shape[:-1])

    def ground_under(self, points: Floats) -> Floats:
        """The height of the surface under each of `points` (..., 3), or at most STEP above it."""
        return points[..., 2] + STEP - self.cast(np.add(points, (0, 0, STEP)), (0, 0, -1))


def scene_of(solids: Floats) -> Scene:
    lows, highs = bounds(solids)
    corner = lows.min(axis=0) - 0.01
    size = highs.max(axis=0) + 0.01 - corner
    cell = max(MIN_CELL, float(np.prod(size) / MOST_CELLS) ** (1 / 3))
    shape = (size // cell).astype(int) + 1
    firsts, lasts = ((lows - corner) // cell).astype(int), ((highs - corner) // cell).astype(int)
    reached = []
    for solid, axes, first, last in zip(solids, axes_of(solids), firsts, lasts, strict=True):
        cells = np.indices(last - first + 1).reshape(3, -1).T + first
        offsets = (corner + (cells + 0.5) * cell - solid[CENTRE:HALF]) @ axes.T
        touches = np.abs(offsets) <= solid[HALF:AXES] + np.abs(axes).sum(axis=1) * cell / 2 + 1e-9
        reached.append(np.ravel_multi_index(tuple(cells[touches.all(axis=1)].T), shape))
    cells = np.concatenate(reached)
    members = np.repeat(np.arange(len(solids)), list(map(len, reached)))[np.argsort(cells, kind="stable")]
    starts = np.append(0, np.cumsum(np.bincount(cells, minlength=np.prod(shape))))
    return Scene(solids, tuple(corner.tolist()), cell, tuple(shape.tolist()), starts, members)


@in_place
def _first_crossing(start: float, direction: float, cell: float) -> tuple[int, int, float, float]:
    """Along one axis: the ray's cell, its step in cells, and metres to the next border and between two."""
    index = math.floor(start / cell)
    if direction == 0.0:
        return index, 0, math.inf, math.inf
    step = 1 if direction > 0.0 else -1
    return index, step, ((index + (step > 0)) * cell - start) / direction, cell / abs(direction)


@in_place
def trace_ray(scene: Scene, origin: Vector, direction: Vector, reach: float) -> float:
    """One ray of `Scene.cast`."""
    i, di, next_x, each_x = _first_crossing(origin[0] - scene.corner[0], direction[0], scene.cell)
    j, dj, next_y, each_y = _first_crossing(origin[1] - scene.corner[1], direction[1], scene.cell)
    k, dk, next_z, each_z = _first_crossing(origin[2] - scene.corner[2], direction[2], scene.cell)
    ni, nj, nk = scene.shape
    nearest, tested, tested_before = math.inf, -1, -1  # A floor or a wall is in cell after cell.
    while True:
        if 0 <= i < ni and 0 <= j < nj and 0 <= k < nk:
            cell = (i * nj + j) * nk + k
            for entry in range(scene.starts[cell], scene.starts[cell + 1]):
                solid = scene.members[entry]
                if solid != tested and solid != tested_before:
                    nearest = min(nearest, first_hit(scene.solids, solid, origin, direction))
                    tested, tested_before = solid, tested
        elif _has_left(i, di, ni) or _has_left(j, dj, nj) or _has_left(k, dk, nk):
            break
        leaves = min(next_x, next_y, next_z)
        if leaves >= min(nearest, reach):
            break
        if leaves == next_x:
            i, next_x = i + di, next_x + each_x
        elif leaves == next_y:
            j, next_y = j + dj, next_y + each_y
        else:
            k, next_z = k + dk, next_z + each_z
    return nearest if nearest <= reach else math.inf


@in_place
def _has_left(index: int, step: int, count: int) -> bool:
    return (index < 0 and step <= 0) or (index >= count and step >= 0)


@compiled
def cast_bundles(scene: Scene, origins: Floats, directions: Floats, reach: float) -> Floats:
    """(n, k): as `Scene.cast`, for `directions` (n, k, 3) from each of `origins` (n, 3)."""
    ranges = np.empty(directions.shape[:2])
    for i in range(len(origins)):
        origin = origins[i, 0], origins[i, 1], origins[i, 2]
        for j in range(directions.shape[1]):
            direction = directions[i, j, 0], directions[i, j, 1], directions[i, j, 2]
            ranges[i, j] = trace_ray(scene, origin, direction, reach)
    return ranges


@compiled
def follow_ground(scene: Scene, x: Floats, y: Floats, height: float) -> Floats:
    """The ground's height along a path of short steps that starts near `height`, on whichever floor."""
    heights = np.empty(len(x))
    for i in range(len(x)):
        height += STEP - trace_ray(scene, (x[i], y[i], height + STEP), (0.0, 0.0, -1.0), math.inf)
        heights[i] = height
        if not math.isfinite(height):
            heights[i:] = math.nan
            break
    return heights


@compiled
def shade(ranges: Floats, origins: Floats, directions: Floats, solids: Floats) -> None:
    """Cut short the `ranges` from `cast_bundles` where they meet one of a few further `solids`."""
    for solid in range(len(solids)):
        size = solids[solid, HALF] ** 2 + solids[solid, HALF + 1] ** 2 + solids[solid, HALF + 2] ** 2
        for i in range(len(origins)):
            origin = origins[i, 0], origins[i, 1], origins[i, 2]
            x, y = solids[solid, CENTRE] - origin[0], solids[solid, CENTRE + 1] - origin[1]
            z = solids[solid, CENTRE + 2] - origin[2]
            for j in range(directions.shape[1]):
                u, v, w = directions[i, j, 0], directions[i, j, 1], directions[i, j, 2]
                if x * x + y * y + z * z - (x * u + y * v + z * w) ** 2 <= size:
                    ranges[i, j] = min(ranges[i, j], first_hit(solids, solid, origin, (u, v, w)))
