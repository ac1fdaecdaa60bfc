"""The level surfaces of a cloud, as a multi-level surface map.

The plane is cut into square tiles. A patch is a thin, wide layer of points in one tile, and a tile may hold
several, one above another. Region growing joins the patches of adjacent tiles into surfaces.
"""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckis_ros.errors import InputError
from ckis_ros.numerics.jit import compiled
from ckis_ros.replay.grid.sampling import Points

MAX_TILES = 40_000_000  #: In the rectangle around all patches. That is 10 km² of the smallest tiles.
MAX_SLOPE = 0.36  #: Of a surface against the mean one: 20°.

_SMALLEST_TILE = 0.5  # Metres.
_TILE_SPACINGS = 4  # So that a patch has about 16 points.
_THICKNESS = 0.3  # Of a patch, in tiles.
_FEWEST_POINTS = 4
_LEAST_SPREAD = 0.12  # Standard deviation across a patch's narrow direction, in tiles. A full one has 0.29.

Indices = NDArray[np.int64]


class Surfaces(NamedTuple):
    """Patches, each with the surface that it is part of. They are sorted by tile, and then by height."""

    tile: float  #: Metres.
    corner: NDArray[np.float64]  #: (2,) x and y of the outer corner of tile 0.
    shape: tuple[int, int]  #: Rows, along y, and columns of tiles.
    tiles: Indices  #: Of each patch: row × columns + column.
    heights: NDArray[np.float64]  #: Of each patch: its median z.
    counts: Indices  #: Of each patch: its points.
    labels: Indices  #: Of each patch: its surface, numbered from 0.


def find_surfaces(points: Points, spacing: float) -> Surfaces:
    """`points` have had their mean gradient taken out. Raises InputError."""
    tile = max(_SMALLEST_TILE, _TILE_SPACINGS * spacing)
    keys = np.floor(points[:, 1] / np.float32(tile)).astype(np.int64) << 32
    keys += np.floor(points[:, 0] / np.float32(tile)).astype(np.int64) + (1 << 31)
    order = np.argsort(keys)
    keys.sort()
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True])
    keys = keys[starts[:-1]]
    most = len(points) // _FEWEST_POINTS
    groups, heights, counts = np.empty(most, np.int64), np.empty(most), np.empty(most, np.int64)
    found = _find_patches(points, order, starts, tile, groups, heights, counts)
    if not found:
        raise InputError("no floor was found in it")
    rows, columns = np.divmod(keys[groups[:found]], 1 << 32)
    corner = np.array([columns.min() - (1 << 31), rows.min()]) * tile
    rows, columns = rows - rows.min(), columns - columns.min()
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    if shape[0] * shape[1] > MAX_TILES:
        raise InputError(
            f"its surfaces span {shape[1] * tile:,.0f} × {shape[0] * tile:,.0f} m, over the limit of"
            f" {MAX_TILES * tile**2 / 1e6:.0f} km² for points this dense: crop it"
        )
    tiles, heights, counts = rows * shape[1] + columns, heights[:found].copy(), counts[:found].copy()
    first = np.searchsorted(tiles, np.arange(shape[0] * shape[1] + 1))
    labels = _grow(tiles, heights, first, shape[1], np.argsort(heights), MAX_SLOPE * tile)
    return Surfaces(tile, corner, shape, tiles, heights, counts, labels)


@compiled
def _find_patches(
    points: Points,
    order: Indices,
    starts: Indices,
    tile: float,
    groups: Indices,
    heights: NDArray[np.float64],
    counts: Indices,
) -> int:
    """Fill the last three arrays, and return the number of patches.

    Group g is `order[starts[g] : starts[g + 1]]`, the points of one tile. A patch is the fullest layer of its
    neighbourhood in height. Unlike a layer of a wall or a bush, it has far fewer points just above it.
    """
    thickness, found = _THICKNESS * tile, 0
    for group in range(len(starts) - 1):
        members = order[starts[group] : starts[group + 1]]
        size = len(members)
        z = np.empty(size, np.float32)
        for i in range(size):
            z[i] = points[members[i], 2]
        upward = np.argsort(z)
        z = z[upward]
        in_layer, end = np.empty(size, np.int64), 0  # The points from z[i] to z[i] + thickness.
        for i in range(size):
            while end < size and z[end] <= z[i] + thickness:
                end += 1
            in_layer[i] = end - i
        i = 0
        while i < size:
            count, best = in_layer[i], i
            for other in range(i + 1, i + count):
                if in_layer[other] > in_layer[best]:
                    best = other
            if best != i or count < _FEWEST_POINTS:
                i = max(best, i + 1)
                continue
            height, above = z[i + count // 2], 0
            for other in range(i + count, size):
                if z[other] > height + 2 * thickness:
                    break
                above += z[other] > height + thickness
            sx = sy = sxx = sxy = syy = 0.0
            for other in range(i, i + count):
                x = np.float64(points[members[upward[other]], 0] - points[members[0], 0])
                y = np.float64(points[members[upward[other]], 1] - points[members[0], 1])
                sx, sy, sxx, sxy, syy = sx + x, sy + y, sxx + x * x, sxy + x * y, syy + y * y
            sxx, sxy, syy = sxx - sx * sx / count, sxy - sx * sy / count, syy - sy * sy / count
            narrow = ((sxx + syy) / 2 - np.sqrt(((sxx - syy) / 2) ** 2 + sxy**2)) / count
            if 2 * above <= count and narrow >= (_LEAST_SPREAD * tile) ** 2:
                groups[found], heights[found], counts[found] = group, height, count
                found += 1
            i += count
    return found


@compiled
def _grow(
    tiles: Indices, heights: NDArray[np.float64], first: Indices, columns: int, seeds: Indices, step: float
) -> Indices:
    """Each patch's surface. Tile t has the patches from `first[t]` to `first[t + 1]`.

    This is Prim's algorithm, which takes the smallest step first, with one patch to a tile in each surface.
    A storey is thus complete before a ramp is climbed, and the ramp ends where it comes back over the storey.
    """
    labels, taken_by = np.full(len(tiles), -1), np.full(len(first) - 1, -1)
    label = 0
    for seed in seeds:
        if labels[seed] >= 0:
            continue
        frontier = [(0.0, seed)]
        while len(frontier) > 0:
            patch = heapq.heappop(frontier)[1]
            tile = tiles[patch]
            if taken_by[tile] == label:
                continue
            labels[patch] = taken_by[tile] = label
            for offset in (-1, 1, -columns, columns):
                beside = tile + offset
                wraps = abs(beside % columns - tile % columns) > 1
                if wraps or not 0 <= beside < len(taken_by) or taken_by[beside] == label:
                    continue
                for other in range(first[beside], first[beside + 1]):
                    rise = abs(heights[other] - heights[patch])
                    if labels[other] < 0 and rise <= step:
                        heapq.heappush(frontier, (rise, other))
        label += 1
    return labels
