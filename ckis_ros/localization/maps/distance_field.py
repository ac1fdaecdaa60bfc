"""The distance from anywhere on a map to the nearest wall."""

import math

import numpy as np
from numpy import float32, int32, uint8, uint16, uint32, uint64

from ckis_ros.geometry.se2 import inverse, transform
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, OccupancyMap
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled, subroutine

FARTHEST = 255  #: Distances are stored in a byte, as levels, and saturate here.
_LEVEL = 0.004  # Metres, roughly: a cell is a whole number of levels.

# Entries of MapField.geometry.
X, Y, YAW, CELLS_PER_METRE, METRES_PER_LEVEL, BORDER = range(6)


class MapField:
    """A map, prepared for scoring scans.

    Each entry of `table` packs the distances at four neighbouring cell centres, so that one load
    gives an interpolated distance and its gradient. It has a border, in which distances saturate.
    """

    def __init__(self, grid: OccupancyMap) -> None:
        self.grid = grid
        # One array type, so that kernels compile once wherever the map came from.
        self.cells = np.ascontiguousarray(grid.cells, np.int8).view()
        self.cells.flags.writeable = False
        levels_per_cell = max(round(grid.resolution / _LEVEL), 2) if grid.resolution < 0.05 else 12
        border = FARTHEST // levels_per_cell + 2
        self.geometry = np.array(
            [*grid.origin, 1 / grid.resolution, grid.resolution / levels_per_cell, border]
        )
        self.table = _distance_table(_walls(self.cells, border), border - 1, levels_per_cell)

    def is_free(self, poses: Floats) -> Array:
        """Which positions (n, 2 or more) in the map frame are on free cells: (n,) bool."""
        at = np.floor(transform(inverse(self.grid.origin), poses[:, :2]) / self.grid.resolution)[:, ::-1]
        on_map = np.asarray(((at >= 0) & (at < self.cells.shape)).all(axis=1))
        rows, columns = np.where(on_map[:, None], at, 0).astype(np.int64).T
        return on_map & (self.cells[rows, columns] == FREE)


def _walls(cells: Array, border: int) -> Array:
    """Occupied cells, less the inside of solids, which no beam can reach.

    A band of three or four cells with unknown space behind it is kept whole: it is one surface, blurred.
    """
    occupied = np.pad(cells == OCCUPIED, border)
    unknown = np.pad((cells != OCCUPIED) & (cells != FREE), border)
    inside = _over_3x3(np.logical_and, occupied)
    thick = _over_3x3(np.logical_or, _over_3x3(np.logical_and, inside))
    blurred = _over_3x3(np.logical_or, _over_3x3(np.logical_or, unknown))
    return occupied ^ (inside & (thick | ~blurred))


def _over_3x3(combine: np.ufunc, mask: Array) -> Array:
    rows = combine(combine(mask[:-2], mask[2:]), mask[1:-1])
    return np.pad(combine(combine(rows[:, :-2], rows[:, 2:]), rows[:, 1:-1]), 1)


@compiled
def _distance_table(walls: Array, reach: int, levels_per_cell: int) -> Array:
    """An exact distance transform out to `reach` cells. SciPy's needs ten times the time and memory."""
    height, width = walls.shape
    vertical = np.empty((height, width), uint8)
    for row in range(height):
        for column in range(width):
            above = min(vertical[row - 1, column] + 1, reach) if row else reach
            vertical[row, column] = 0 if walls[row, column] else above
    for row in range(height - 2, -1, -1):
        for column in range(width):
            vertical[row, column] = min(vertical[row, column], vertical[row + 1, column] + 1)

    table = np.empty((height, width), uint32)
    squares = np.empty(width + 2 * reach + 1, uint16)
    nearest = np.empty(width + 1, uint16)
    levels = np.empty(width + 1, uint32)
    for column in range(len(squares)):
        squares[column] = reach * reach
    for row in range(height - 1, -1, -1):
        for column in range(width):
            squares[uint64(column + reach)] = vertical[row, column] * vertical[row, column]
        for column in range(width + 1):
            nearest[column] = reach * reach
        for shift in range(2 * reach + 1):
            across = uint16((shift - reach) * (shift - reach))
            for column in range(width + 1):
                nearest[column] = min(nearest[column], uint16(squares[uint64(column + shift)] + across))
        for column in range(width + 1):
            level = math.sqrt(float32(nearest[column])) * float32(levels_per_cell) + float32(0.5)
            levels[column] = int32(min(level, float32(FARTHEST)))
        for column in range(width):
            upper = table[row + 1, column] & 0xFFFF if row + 1 < height else 0xFFFF
            table[row, column] = levels[column] | levels[column + 1] << 8 | upper << 16
    return table


@subroutine
def place(geometry: Floats, x: float, y: float, yaw: float) -> tuple[float32, float32, float32, float32]:
    """A map pose as (u, v, c, s): its point (x, y) is at column u + c·x - s·y and row v + s·x + c·y."""
    scale, shift = geometry[CELLS_PER_METRE], geometry[BORDER] - 0.5
    c, s = math.cos(geometry[YAW]) * scale, math.sin(geometry[YAW]) * scale
    dx, dy, turn = x - geometry[X], y - geometry[Y], yaw - geometry[YAW]
    u, v = c * dx + s * dy + shift, c * dy - s * dx + shift
    return float32(u), float32(v), float32(math.cos(turn) * scale), float32(math.sin(turn) * scale)


@subroutine
def look_up(table: Array, u: float32, v: float32) -> tuple[float32, float32, float32]:
    """The distance in levels at table column u and row v, and its derivatives by u and v."""
    u = min(u, float32(table.shape[1] - 1)) if u > float32(0) else float32(0)  # NaN becomes 0 too.
    v = min(v, float32(table.shape[0] - 1)) if v > float32(0) else float32(0)
    column, row = int32(u), int32(v)
    packed = table[uint32(row), uint32(column)]
    lower_left, lower_right = float32(int32(packed & 255)), float32(int32(packed >> 8 & 255))
    upper_left, upper_right = float32(int32(packed >> 16 & 255)), float32(int32(packed >> 24 & 255))
    right, up = u - float32(column), v - float32(row)
    lower_slope, upper_slope = lower_right - lower_left, upper_right - upper_left
    lower, upper = lower_left + right * lower_slope, upper_left + right * upper_slope
    return lower + up * (upper - lower), lower_slope + up * (upper_slope - lower_slope), upper - lower
