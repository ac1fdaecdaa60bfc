"""Decides which cells of the given map have changed. All others stay as given, which keeps the frame."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import inverse, transform
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.pipeline.results import Event
from ckis_ros.replay.interrupts import stop_if_interrupted
from ckis_ros.replay.mapping.keyframes import Keyframes
from ckis_ros.replay.mapping.tally import MAX_RANGE, Tally, count_scan

GRAIN = 0.05  #: Metres. A finer map is judged in blocks of about this size, as poses are no better.

MIN_LOOKS = 4  #: Scans that must have seen a cell before a surface is added or removed there.
STAYS = 0.8  #: Something has appeared if this share of them found it. People who walk by fall short of it.
LEFT = 0.2  #: Something has gone if no more than this share found it.
PRIOR = 2  #: Where the given map is free, that counts as this many scans that saw through.

_TILE = 1024  # Blocks on a side that are tallied at once, which bounds the memory.
_HALO = 4  # Blocks around a tile, for the rules that look at neighbours.


class MapChanges(NamedTuple):
    """What a run saw that differs from the map. Each array holds indices into the flattened cells."""

    given: OccupancyMap
    appeared: Array  #: Now occupied.
    gone: Array  #: Occupied in the given map, and now free.
    explored: Array  #: Unknown in the given map, and now free.
    scans: int  #: How many were used.

    def updated(self) -> OccupancyMap:
        cells = self.given.cells.copy()
        cells.flat[self.explored] = cells.flat[self.gone] = FREE
        cells.flat[self.appeared] = OCCUPIED
        return OccupancyMap(cells, self.given.resolution, self.given.origin)

    def centres(self, indices: Array) -> Floats:
        """(n, 2), in the map frame."""
        rows, columns = np.divmod(indices, self.given.cells.shape[1])
        return transform(self.given.origin, (np.column_stack([columns, rows]) + 0.5) * self.given.resolution)

    def figures(self) -> dict[str, int]:
        counts = {f"{name}_cells": len(getattr(self, name)) for name in ("appeared", "gone", "explored")}
        return {"scans": self.scans, **counts}


def find_changes(grid: OccupancyMap, keyframes: Keyframes, events: Iterable[Event]) -> MapChanges:
    frames = keyframes.trusted(events)
    block = max(round(GRAIN / grid.resolution), 1)
    size = block * grid.resolution
    places = transform(inverse(grid.origin), np.column_stack([frames.x, frames.y])) / size  # Column, row.
    mounts = np.hypot(frames.origin_x, frames.origin_y)
    reach = (MAX_RANGE + mounts.max(initial=0)) / size
    extent = np.ceil(np.array(grid.cells.shape[::-1]) / block).astype(int)
    first = np.clip(places.min(axis=0, initial=math.inf) - reach, 0, extent).astype(int)
    end = np.clip(places.max(axis=0, initial=-math.inf) + reach + 1, 0, extent).astype(int)

    found: list[list[Array]] = [[np.zeros(0, np.int32)] for _ in range(3)]
    for bottom in range(first[1], end[1], _TILE):
        for left in range(first[0], end[0], _TILE):
            low = np.array([left, bottom]) - _HALO
            high = np.minimum((left + _TILE, bottom + _TILE), end) + _HALO
            near = np.flatnonzero(((places > low - reach) & (places < high + reach)).all(axis=1))
            if not len(near):
                continue
            tally = Tally.empty((high[1] - low[1], high[0] - low[0]))
            columns = (frames.number, frames.origin_x, frames.origin_y, *(places - low).T, frames.yaw)
            for number, origin_x, origin_y, x, y, yaw in np.column_stack(columns)[near].tolist():
                stop_if_interrupted()
                points, heading = keyframes.points(int(number)), yaw - grid.origin[2]
                count_scan(*tally, int(number) + 1, points, origin_x, origin_y, x, y, heading, size)
            for indices, more in zip(found, _changed_cells(grid, tally, low, block), strict=True):
                indices.append(more)
    appeared, gone, explored = map(np.concatenate, found)
    return MapChanges(grid, appeared, gone, explored, len(places))


def _changed_cells(grid: OccupancyMap, tally: Tally, low: Array, block: int) -> list[Array]:
    """Appeared, gone and explored, for a tally whose first block is at column and row `low`."""
    rows, columns = tally.looks.shape
    left, bottom = (int(value) * block for value in low)
    part = grid.cells[max(bottom, 0) : bottom + rows * block, max(left, 0) : left + columns * block]
    cells = np.full((rows * block, columns * block), UNKNOWN, np.int8)
    cells[max(-bottom, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
    occupied = cells == OCCUPIED
    mapped = [
        mask if block == 1 else mask.reshape(rows, block, columns, block).any(axis=(1, 3))
        for mask in (occupied, cells == FREE)
    ]
    appeared, gone, free = _judge(tally, *mapped)

    changes = []
    for changed, before in ((appeared, ~occupied), (gone, occupied), (free, cells == UNKNOWN)):
        changed[:_HALO] = changed[-_HALO:] = changed[:, :_HALO] = changed[:, -_HALO:] = False
        if block > 1:
            changed = changed.repeat(block, axis=0).repeat(block, axis=1)
        row, column = np.divmod(np.flatnonzero(changed & before), columns * block)
        row, column = row + bottom, column + left
        inside = (row < grid.cells.shape[0]) & (column < grid.cells.shape[1])
        changes.append((row * grid.cells.shape[1] + column)[inside].astype(np.int32))
    return changes


def _judge(tally: Tally, occupied: Array, was_free: Array) -> tuple[Array, Array, Array]:
    """Which blocks hold a new surface, which have lost theirs, and which are free."""
    seen = tally.looks >= MIN_LOOKS
    clear = tally.blocked <= LEFT
    gone = occupied & seen & clear
    # Noise spreads a wall's returns over several cells, of which only the ridge is drawn.
    ridge = (tally.hits > 0) & (tally.hits >= _neighbourhood_max(tally.hits) * np.float32(0.5))
    looks = tally.looks + np.uint8(PRIOR) * was_free
    surface = seen & (tally.blocked * tally.looks >= np.float32(STAYS) * looks) & ridge
    appeared = surface & ~_neighbourhood_max(occupied & ~gone)
    # No beam counts as passing the cells just in front of a surface.
    clear &= tally.looks >= 2
    free = (clear | (_neighbourhood_max(clear) & (tally.blocked > LEFT))) & ~surface
    return appeared, gone, free


def _neighbourhood_max(values: Array) -> Array:
    """The largest of each cell and the eight around it."""
    wide = values.copy()
    np.maximum(wide[:, 1:], values[:, :-1], out=wide[:, 1:])
    np.maximum(wide[:, :-1], values[:, 1:], out=wide[:, :-1])
    both = wide.copy()
    np.maximum(both[1:], wide[:-1], out=both[1:])
    np.maximum(both[:-1], wide[1:], out=both[:-1])
    return both
