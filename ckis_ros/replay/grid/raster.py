"""Draws floor and obstacles into a grid."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ckis_ros.errors import InputError
from ckis_ros.files.maps import MAX_CELLS
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap

_RESOLUTIONS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 1.0, 2.0, 5.0, 10.0)
_MARGIN = 2  # Cells.
_GAP_SPACINGS = 2  # Half the side of the largest gap in the floor that is closed.

Positions = NDArray[np.float32]  #: (n, 2) x and y in metres.


def draw(
    floor: Positions,
    obstacles: Positions,
    origin: NDArray[np.float64],
    resolution: float | None,
    spacing: float,
    floor_spacing: float,
) -> OccupancyMap:
    """Positions count from `origin`. The default resolution suits the spacing and the size limit.

    Raises InputError.
    """
    both = [xy for xy in (floor, obstacles) if len(xy)]
    low = origin[:2] + [min(xy[:, axis].min() for xy in both) for axis in range(2)]
    high = origin[:2] + [max(xy[:, axis].max() for xy in both) for axis in range(2)]
    resolution = _choose_resolution(high - low, resolution, spacing)
    corner = np.round((np.floor(low / resolution) - _MARGIN) * resolution, 6)
    columns, rows = ((high - corner) / resolution).astype(int) + 1 + _MARGIN

    def marked(xy: Positions) -> NDArray[np.bool_]:
        mask = np.zeros((rows, columns), bool)
        column, row = (
            ((xy[:, i] + float(origin[i] - corner[i])) / resolution).astype(np.int32) for i in (0, 1)
        )
        mask[row, column] = True
        return mask

    # A point stands for a piece of surface as wide as the spacing, or a fine grid would have dotted walls.
    occupied = ndimage.maximum_filter(marked(obstacles), 2 * int(spacing / resolution / 2) + 1)
    occupied |= _closed(occupied, 2 * round(spacing / resolution) + 1)
    # The gaps to close lie between floor points, and between them and a wall.
    side = 2 * int(np.ceil(_GAP_SPACINGS * floor_spacing / resolution)) + 1
    free = marked(floor)
    free |= _closed(free | occupied, side) & ndimage.maximum_filter(free, side)
    cells = np.full((rows, columns), UNKNOWN, np.int8)
    cells[free] = FREE
    cells[occupied] = OCCUPIED
    return OccupancyMap(cells, resolution, (float(corner[0]), float(corner[1]), 0.0))


def _closed(mask: NDArray[np.bool_], side: int) -> NDArray[np.bool_]:
    """Morphological closing: fills the gaps that a square of this many cells does not fit into."""
    return ndimage.minimum_filter(ndimage.maximum_filter(mask, side), side, mode="constant")


def _choose_resolution(extent: NDArray[np.float64], wanted: float | None, spacing: float) -> float:
    def fits(resolution: float) -> bool:
        return bool(np.prod(extent / resolution + 2 * _MARGIN + 2) <= MAX_CELLS)

    fitting = [resolution for resolution in _RESOLUTIONS if fits(resolution)]
    if wanted is None:
        return next((resolution for resolution in fitting if resolution >= spacing / 2), fitting[-1])
    if not fits(wanted):
        raise InputError(
            f"it spans {extent[0]:,.0f} × {extent[1]:,.0f} m, which at --resolution {wanted:g} is over the"
            f" limit of {MAX_CELLS:,} cells: use --resolution {fitting[0]:g}, or crop the cloud"
        )
    return wanted
