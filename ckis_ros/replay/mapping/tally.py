"""Counts, for each cell, how often a scan ended there and how often one saw through it.

This is the counting model of occupancy mapping, with one change. A beam that grazes a wall crosses the wall's
own cells, so a beam clears a cell only if no return of its scan is beside that cell, and only as far as the
beams on both sides of it reach. A fixed surface is then almost never seen through, and whatever was is gone.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.numerics.arrays import Array, Singles
from ckis_ros.numerics.jit import compiled

MEMORY = 40  #: Scans that saw a cell. Older ones fade, so that a long run ends with the newer state.
MAX_RANGE = 20.0  #: Metres. Beyond this, an error of a quarter of a degree misplaces a return by two cells.


class Tally(NamedTuple):
    """Arrays (rows, columns) over a part of the map."""

    looks: Array  #: uint8: scans that had a return in or beside the cell, or saw through it; up to MEMORY.
    blocked: Singles  #: The share of those that had a return.
    hits: Array  #: uint16: returns in the cell itself.
    last: Array  #: int32: the last scan that was counted, from 1.

    @classmethod
    def empty(cls, shape: tuple[int, int]) -> "Tally":
        return cls(*(np.zeros(shape, kind) for kind in (np.uint8, np.float32, np.uint16, np.int32)))


@compiled
def count_scan(
    looks: Array,
    blocked: Singles,
    hits: Array,
    last: Array,
    number: int,
    points: Singles,
    origin_x: float,
    origin_y: float,
    x: float,
    y: float,
    yaw: float,
    resolution: float,
) -> None:
    """Add to a Tally's arrays. The points (2, n) and origin are metres on the base; x and y are in cells."""
    rows, columns = looks.shape
    count = points.shape[1]
    c, s = math.cos(yaw) / resolution, math.sin(yaw) / resolution
    start_x, start_y = x + c * origin_x - s * origin_y, y + s * origin_x + c * origin_y
    beams = np.empty((count, 3))  # From the lidar, in cells: x, y and length.
    for i in range(count):
        end_x, end_y = x + c * points[0, i] - s * points[1, i], y + s * points[0, i] + c * points[1, i]
        length = math.hypot(end_x - start_x, end_y - start_y)
        beams[i, 0], beams[i, 1], beams[i, 2] = end_x - start_x, end_y - start_y, length
        if length * resolution < MAX_RANGE and 1 <= end_x < columns - 1 and 1 <= end_y < rows - 1:
            row, column = int(end_y), int(end_x)
            hits[row, column] = min(hits[row, column] + 1, 65535)
            for near_row in range(row - 1, row + 2):
                for near_column in range(column - 1, column + 2):
                    if last[near_row, near_column] != number:
                        last[near_row, near_column] = number
                        seen = looks[near_row, near_column] = min(looks[near_row, near_column] + 1, MEMORY)
                        blocked[near_row, near_column] += (1 - blocked[near_row, near_column]) / seen

    kept = 1 - 1 / np.arange(1, MEMORY + 2).astype(np.float32)
    for i in range(count):
        dx, dy, length = beams[i, 0], beams[i, 1], beams[i, 2]
        longer = max(abs(dx), abs(dy))
        if not 1 < longer < 1e9:
            continue
        clear = min(length, beams[max(i - 1, 0), 2], beams[min(i + 1, count - 1), 2], MAX_RANGE / resolution)
        for step in range(int(clear * longer / length)):
            at_x, at_y = start_x + step * (dx / longer), start_y + step * (dy / longer)
            if 0 <= at_x < columns and 0 <= at_y < rows:
                row, column = int(at_y), int(at_x)
                if last[row, column] != number:
                    last[row, column] = number
                    seen = looks[row, column] = min(looks[row, column] + 1, MEMORY)
                    blocked[row, column] *= kept[seen - 1]


def warm_up() -> None:
    points = np.frombuffer(bytes(8), np.float32).reshape(2, 1)
    count_scan(*Tally.empty((3, 3)), 1, points, 0.0, 0.0, 0.0, 0.0, 0.0, 0.05)
