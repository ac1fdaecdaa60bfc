"""A scan's coarse score at every position and heading on a map: correlative scan matching (Olson, 2009).

At one heading the scan's points are fixed offsets into a coarse image, so a row of positions is scored by
adding a few dozen shifted rows of bytes. Only the best of each 45° are kept, which bounds the memory.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy import uint16, uint64

from ckis_ros.geometry.se2 import transform
from ckis_ros.localization.maps.distance_field import BORDER, METRES_PER_LEVEL, MapField
from ckis_ros.localization.maps.occupancy import FREE
from ckis_ros.localization.sensors.lidar2d.beams import sparse
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled, subroutine

_PITCH = 0.2  # Metres between positions, roughly.
_MARGIN = 3  # Positions beyond free space: furniture moves, so robots stand on cells that weren't free.
_TILE, _STRIP = 64, 512  # Positions are scored in whole tiles, and up to a strip of them at once.
_POINTS = 64
_SECTOR = math.pi / 4


class CoarseMap:
    """Every few entries of a MapField's table: how near a wall each is, and whether to search there."""

    def __init__(self, field: MapField, region: Sequence[float]) -> None:
        self._field = field
        self._step = step = max(round(_PITCH / field.grid.resolution), 1)
        self.pitch = step * field.grid.resolution
        distances = np.arange(256) * field.geometry[METRES_PER_LEVEL]
        scores = (255 / (1 + (distances / (1.1 * self.pitch)) ** 3)).astype(np.uint8)
        self._nearness = scores[field.table[::step, ::step] & 255]
        self._searched = np.zeros(self._nearness.shape, bool)
        border = int(field.geometry[BORDER])
        for offset in range(step):  # A diagonal of each block meets any free space that a robot fits in.
            free = field.cells[offset::step, offset::step] == FREE
            first = (border + offset + step // 2) // step
            self._searched[first : first + free.shape[0], first : first + free.shape[1]] |= free
        for _ in range(_MARGIN):
            for view in (self._searched, self._searched.T):
                view[1:] |= view[:-1]
                view[:-1] |= view[1:]
        if region:
            rows, columns = np.nonzero(self._searched)
            self._searched[rows, columns] = inside(self._positions(rows, columns), region, self.pitch)
        self._headings = tuple(region[4:]) or (-math.pi, math.pi)
        self.area = int(np.count_nonzero(self._searched)) * self.pitch**2  #: m²

    def _positions(self, rows: Array, columns: Array) -> Floats:
        grid = self._field.grid
        cells = np.column_stack([columns, rows]) * self._step + 0.5 - self._field.geometry[BORDER]
        return transform(grid.origin, cells * grid.resolution)

    def best_poses(self, points: Singles, count: int) -> Floats:
        """Up to `count` poses (n, 3) that score higher than their neighbours, the best first."""
        few = sparse(points, _POINTS)[:2].astype(np.float64) / self.pitch
        ranges = np.hypot(*few)
        reach = min(int(ranges.max()) + 1, max(self._nearness.shape))
        nearness = np.pad(self._nearness, ((reach, reach), (reach, reach + _TILE)))
        first, span = self._headings[0], (self._headings[1] - self._headings[0]) % math.tau
        span = span or (math.tau if self._headings[1] != first else 0.0)
        turn = min(max(1.25 / float(np.quantile(ranges, 0.75)), 0.015), 0.07)
        sectors = max(math.ceil(span / _SECTOR), 1)
        headings = np.linspace(first, first + span, sectors * math.ceil(_SECTOR / turn), endpoint=False)
        best = np.empty((0, 4))
        for yaws in headings.reshape(sectors, -1):
            turned = np.exp(1j * (yaws[:, None] - self._field.grid.origin[2])) * (few[0] + 1j * few[1])
            columns, rows = (
                np.clip(np.rint(part), -reach, reach) + reach for part in (turned.real, turned.imag)
            )
            offsets = (rows * nearness.shape[1] + columns).astype(np.uint64)
            peaks = _peaks(nearness.ravel(), nearness.shape[1], self._searched, offsets)
            if len(peaks) > count:
                peaks = peaks[np.argpartition(-peaks[:, 3], count)[:count]]
            found = np.column_stack(
                [self._positions(peaks[:, 0], peaks[:, 1]), yaws[peaks[:, 2]], peaks[:, 3]]
            )
            best = np.concatenate([best, found])
        return best[np.argsort(-best[:, 3], kind="stable")[:count], :3]


def inside(poses: Floats, region: Sequence[float], slack: float = 0.0) -> Array:
    """Which poses (n, 3) or positions (n, 2) lie in a search region: (n,) bool."""
    within = (
        (poses[:, :2] >= np.subtract(region[:2], slack)) & (poses[:, :2] <= np.add(region[2:4], slack))
    ).all(1)
    if poses.shape[1] > 2 and len(region) > 4 and region[5] - region[4] < math.tau:
        within &= (poses[:, 2] - region[4]) % math.tau <= (region[5] - region[4]) % math.tau
    return np.asarray(within)


@compiled
def _peaks(nearness: Array, stride: int, searched: Array, offsets: Array) -> Array:
    """Rows of (row, column, heading, score) where the best score over `offsets` (headings, points) peaks."""
    height, width = searched.shape
    # Score and heading share a word, so that one maximum keeps both.
    best = np.zeros((height + 2, width + _TILE + 2), np.int32)
    sums = np.empty(_STRIP, uint16)
    for row in range(height):
        column = 0
        while column < width:
            if not searched[row, column]:
                column += 1
                continue
            length = min(_STRIP, width - column)
            while not searched[row, column + length - 1]:
                length -= 1
            length += -length % _TILE
            for heading in range(len(offsets)):
                _add_rows(nearness, uint64(row * stride + column), offsets, heading, length, sums)
                for i in range(length):
                    at = uint64(column + 1) + uint64(i)
                    word = np.int32(sums[uint64(i)] << 8 | heading)
                    best[row + 1, at] = max(best[row + 1, at], word)
            column += length
        for column in range(width + _TILE):
            if column >= width or not searched[row, column]:
                best[row + 1, column + 1] = 0

    peaks = np.empty((((height + 1) // 2) * ((width + 1) // 2), 4), np.int32)
    count = 0
    for row in range(height):
        for column in range(width):
            word = best[row + 1, column + 1]
            highest = word > 0
            for k in range(9):
                if not highest:
                    break
                other = best[row + k // 3, column + k % 3]
                highest = word > other if k < 4 else word >= other
            if highest:
                peaks[count, 0], peaks[count, 1], peaks[count, 2], peaks[count, 3] = (
                    row,
                    column,
                    word & 255,
                    word >> 8,
                )
                count += 1
    return peaks[:count]


@subroutine
def _add_rows(
    nearness: Array, corner: uint64, offsets: Array, heading: int, length: int, sums: Array
) -> None:
    """Set `sums` to the scores of `length` positions from `corner` on. Four rows a pass are twice as fast."""
    for i in range(uint64(length)):
        sums[i] = 0
    odd = offsets.shape[1] % 4
    for j in range(odd):
        a = corner + offsets[heading, j]
        for i in range(uint64(length)):
            sums[i] += nearness[a + i]
    for j in range(odd, offsets.shape[1], 4):
        a, b = corner + offsets[heading, j], corner + offsets[heading, j + 1]
        c, d = corner + offsets[heading, j + 2], corner + offsets[heading, j + 3]
        for i in range(uint64(length)):
            sums[i] += nearness[a + i] + nearness[b + i] + nearness[c + i] + nearness[d + i]
