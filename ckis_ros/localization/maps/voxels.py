"""A sparse grid of cubic cells: bricks of 4 × 4 × 4 cells, found through a hash table."""

import math

import numpy as np

from ckis_ros.numerics.arrays import Array, Singles
from ckis_ros.numerics.jit import compiled, in_place

#: A row of the hash table: a brick's key, or 0 for a free row; and the brick's number.
KEY, BRICK = 0, 1

_MIDDLE, _FIELD = 1 << 21, (1 << 20) - 1  # Cells count from here, and bricks have 20 bits on each axis.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing. Only unsigned products may overflow.


@in_place
def cell_of(coordinate: float, per_metre: float) -> int:
    return math.floor(coordinate * per_metre) + _MIDDLE


@in_place
def corner_of(cell: int, size: float) -> float:
    return (cell - _MIDDLE) * size


@in_place
def key_of(i: int, j: int, k: int) -> int:
    """Of the brick that holds a cell."""
    return 1 << 60 | (i >> 2 & _FIELD) << 40 | (j >> 2 & _FIELD) << 20 | (k >> 2 & _FIELD)


@in_place
def first_cell(key: int) -> tuple[int, int, int]:
    return (key >> 40 & _FIELD) << 2, (key >> 20 & _FIELD) << 2, (key & _FIELD) << 2


@in_place
def within_brick(i: int, j: int, k: int) -> int:
    return (i & 3) << 4 | (j & 3) << 2 | (k & 3)


@in_place
def row_of(table: Array, key: int) -> int:
    """The row that holds a key, or the free one that would."""
    row = int(np.int64(np.uint64(key ^ key >> 29) * _GOLDEN >> np.uint64(36))) & (len(table) - 1)
    while table[np.uint64(row), KEY] != key and table[np.uint64(row), KEY] != 0:
        row = (row + 1) & (len(table) - 1)
    return row


@in_place
def index_of(table: Array, i: int, j: int, k: int) -> int:
    """A cell's place in an array with 64 entries for each brick. Brick 0 stands for all that are missing."""
    return table[np.uint64(row_of(table, key_of(i, j, k))), BRICK] << 6 | within_brick(i, j, k)


def occupy(points: Singles, cell: float) -> tuple[Array, Array, Array]:
    """The hash table for points (n, 3), with a brick for every cell that holds one or touches one that does.

    Also returns each brick's key, and a bit for each of its cells that holds a point.
    """
    rows = 1 << max(min(len(points), 1 << 20).bit_length(), 8)
    while True:
        table, keys, bits = np.zeros((rows, 2), np.int64), *np.zeros((2, rows // 2), np.int64)
        if count := _fill(points, 1 / cell, table, keys, bits):
            break
        rows *= 4
    keys, bits = keys[:count].copy(), bits[:count].copy()
    return _table_of(keys, np.zeros((2 << count.bit_length(), 2), np.int64)), keys, bits


@compiled
def _fill(points: Singles, per_metre: float, table: Array, keys: Array, bits: Array) -> int:
    """Returns the number of bricks, or 0 if there is no room for them."""
    count = 1
    for p in range(len(points)):
        i, j = cell_of(points[p, 0], per_metre), cell_of(points[p, 1], per_metre)
        k, brick = cell_of(points[p, 2], per_metre), 0
        bit = 1 << within_brick(i, j, k)
        if bits[index_of(table, i, j, k) >> 6] & bit:
            continue
        if count + 8 > len(keys):
            return 0
        # A cell touches another brick on each axis along which it is first or last in its own.
        step_i, step_j, step_k = (i & 2) - 1, (j & 2) - 1, (k & 2) - 1
        for corner in range(7, -1, -1):
            key = key_of(
                i + (corner >> 2) * step_i, j + (corner >> 1 & 1) * step_j, k + (corner & 1) * step_k
            )
            row = row_of(table, key)
            if table[row, KEY] == 0:
                table[row, KEY], table[row, BRICK], keys[count] = key, count, key
                count += 1
            brick = table[row, BRICK]
        bits[brick] |= bit
    return count


@compiled
def _table_of(keys: Array, table: Array) -> Array:
    for brick in range(1, len(keys)):
        row = row_of(table, keys[brick])
        table[row, KEY], table[row, BRICK] = keys[brick], brick
    return table


def count_cells(bits: Array) -> int:
    return int(np.count_nonzero(np.unpackbits(bits.view(np.uint8))))
