"""A dense grid of where the map has anything, which a search can look up millions of points in."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from ckis_ros.localization.maps.surfels import Surfels
from ckis_ros.numerics.arrays import Array, Singles
from ckis_ros.numerics.jit import compiled, in_place

_MOST_BITS = 26  # 64 MB. A larger map wraps round onto itself, which only lets more poses through.
_MARGIN = 8  # Cells.


class Occupancy(NamedTuple):
    cell: float
    shifts: tuple[int, int]  #: Of x and y in an index,
    masks: tuple[int, int, int]  #: and the bits that x, y and z have.
    values: Array  #: uint8: 2 for a cell that holds some of the map, and 1 for one beside such a cell.


def occupancy_of(level: Surfels) -> Occupancy:
    low, high = np.quantile(level.surfels[1:, :3], (0.001, 0.999), axis=0)
    bits = np.ceil(np.log2((high - low) / level.cell + 2 * _MARGIN)).astype(int)
    while bits.sum() > _MOST_BITS:
        bits[bits.argmax()] -= 1
    x, y, z = bits.tolist()
    grid = Occupancy(
        level.cell, (y + z, z), (2**x - 1, 2**y - 1, 2**z - 1), np.zeros(2 ** (x + y + z), np.uint8)
    )
    _fill(grid, level.surfels)
    return grid


@in_place
def index_in(grid: Occupancy, x: float32, y: float32, z: float32) -> np.uint32:
    """For a point in cells."""
    i, j = int32(np.floor(x)) & int32(grid.masks[0]), int32(np.floor(y)) & int32(grid.masks[1])
    return np.uint32(i << grid.shifts[0] | j << grid.shifts[1] | int32(np.floor(z)) & grid.masks[2])


@compiled
def _fill(grid: Occupancy, surfels: Singles) -> None:
    for s in range(1, len(surfels)):
        x, y, z = surfels[s, 0] / grid.cell, surfels[s, 1] / grid.cell, surfels[s, 2] / grid.cell
        for other in range(27):
            i, j, k = other // 9 - 1, other // 3 % 3 - 1, other % 3 - 1
            index = index_in(grid, float32(x + i), float32(y + j), float32(z + k))
            grid.values[index] = max(grid.values[index], 2 if other == 13 else 1)
