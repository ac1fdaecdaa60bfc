"""Maps that are out of date, made from a true one. The scans and the reference of a real run then still hold.

The floor is cut into squares, of which a share changes, each as a whole.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from ckis_ros.geometry.se2 import inverse, transform
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from ckis_ros.numerics.arrays import Array, Floats

SQUARE = 3.0  #: Metres along the side of a square.
SPARED = (
    5.0  #: Metres from the start within which squares stay as mapped, so that a given pose can be checked.
)
NEAREST, FARTHEST = 0.3, 1.0  #: Metres by which things have moved.
PALLET = (1.2, 0.8)  #: Metres.
PALLETS_PER_SQUARE = 2


class MapEdit(Protocol):
    def __call__(self, grid: OccupancyMap, path: Floats, seed: int, spare_start: bool = True) -> OccupancyMap:
        """A changed copy of `grid`, for a robot that drives along `path` (n, 2)."""


def _in_cells(grid: OccupancyMap, points: Floats) -> Floats:
    """(n, 2): the row and column of each point, with fractions."""
    return transform(inverse(grid.origin), points)[:, ::-1] / grid.resolution


def _changed_squares(
    grid: OccupancyMap, path: Floats, rng: np.random.Generator, spare_start: bool, share: float
) -> tuple[Array, int]:
    """Whether each square changes, by row and column; and the cells along the side of one."""
    side = max(1, round(SQUARE / grid.resolution))
    changes = rng.random([math.ceil(cells / side) for cells in grid.cells.shape]) < share
    if spare_start:
        centres = (np.moveaxis(np.indices(changes.shape), 0, -1) + 0.5) * side
        changes &= np.linalg.norm(centres - _in_cells(grid, path[:1]), axis=-1) * grid.resolution > SPARED
    return changes, side


def moved(
    grid: OccupancyMap, path: Floats, seed: int, spare_start: bool = True, *, share: float
) -> OccupancyMap:
    """All that is in a square was mapped NEAREST to FARTHEST from where it stands, walls included."""
    rng = np.random.default_rng(seed)
    changes, side = _changed_squares(grid, path, rng, spare_start, share)
    shifts = rng.uniform(NEAREST, FARTHEST, changes.shape) * np.exp(1j * math.tau * rng.random(changes.shape))
    rows, columns = np.nonzero(grid.cells == OCCUPIED)
    chosen = changes[rows // side, columns // side]
    rows, columns = rows[chosen], columns[chosen]
    shift = np.round(shifts[rows // side, columns // side] / grid.resolution)
    cells = grid.cells.copy()
    cells[rows, columns] = FREE
    targets = rows + shift.imag.astype(int), columns + shift.real.astype(int)
    cells.flat[np.ravel_multi_index(targets, cells.shape, mode="clip")] = OCCUPIED
    return replace(grid, cells=cells)


def added(
    grid: OccupancyMap, path: Floats, seed: int, spare_start: bool = True, *, share: float
) -> OccupancyMap:
    """All that is in a square has come since the map was made."""
    changes, side = _changed_squares(grid, path, np.random.default_rng(seed), spare_start, share)
    rows, columns = np.nonzero(grid.cells == OCCUPIED)
    cells = grid.cells.copy()
    cells[rows, columns] = np.where(changes[rows // side, columns // side], FREE, OCCUPIED)
    return replace(grid, cells=cells)


def gone(
    grid: OccupancyMap, path: Floats, seed: int, spare_start: bool = True, *, share: float
) -> OccupancyMap:
    """The map shows pallets in a square that have since left, so beams and the robot pass through them."""
    rng = np.random.default_rng(seed)
    changes, side = _changed_squares(grid, path, rng, spare_start, share)
    squares = np.repeat(np.argwhere(changes), PALLETS_PER_SQUARE, axis=0)
    corners = squares * side + rng.integers(side, size=squares.shape)
    sizes = rng.permuted(np.tile(PALLET, (len(corners), 1)), axis=1) / grid.resolution
    cells = grid.cells.copy()
    for (top, left), (bottom, right) in zip(corners, corners + sizes.round().astype(int), strict=True):
        if (grid.cells[top:bottom, left:right] == FREE).any():
            cells[top:bottom, left:right] = OCCUPIED
            cells[top + 1 : bottom - 1, left + 1 : right - 1] = UNKNOWN
    return replace(grid, cells=cells)


def unmapped(
    grid: OccupancyMap, path: Floats, seed: int, spare_start: bool = True, *, radius: float
) -> OccupancyMap:
    """A disc was never mapped. It is centred on the path: at random in the 3% that is farthest from the
    start, or else on the start itself.
    """
    away = np.linalg.norm(path - path[0], axis=1)
    index = np.random.default_rng(seed).choice(np.flatnonzero(away >= np.quantile(away, 0.97)))
    row, column = _in_cells(grid, path[[index if spare_start else 0]])[0]
    rows, columns = np.ogrid[: grid.cells.shape[0], : grid.cells.shape[1]]
    cells = grid.cells.copy()
    cells[np.hypot(rows + 0.5 - row, columns + 0.5 - column) * grid.resolution < radius] = UNKNOWN
    return replace(grid, cells=cells)


OLD_MAPS: dict[str, MapEdit] = {
    "moved30": partial(moved, share=0.3),
    "moved60": partial(moved, share=0.6),
    "added70": partial(added, share=0.7),
    "gone50": partial(gone, share=0.5),
    "unmapped": partial(unmapped, radius=12.0),
}
