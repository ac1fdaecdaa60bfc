"""The height of one storey's floor, everywhere near where it was seen."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ckis_ros.replay.grid.sampling import Points
from ckis_ros.replay.grid.surfaces import MAX_SLOPE, Surfaces

_REACH = 10.0  # Metres from the nearest patch of floor, within which its height is taken to hold.
_ROUNDS = 4  # Of joining surfaces across gaps.
_GAP_SLOPE, _GAP_RISE = 0.05, 0.15  # What a floor may rise unseen: for each metre, and at most.
_TERRACE_AREA, _TERRACE_RISE = 25.0, 1.5  # A surface this large is floor, though a few steps up or down.
_EDGE = 1.5 * MAX_SLOPE  # In tiles. A larger difference between four adjacent tiles is no slope.
_CHUNK = 1 << 20

Singles = NDArray[np.float32]


class Floor(NamedTuple):
    """A height map."""

    tile: float  #: Metres.
    corner: NDArray[np.float64]  #: (2,) x and y of the outer corner of tile [0, 0].
    heights: Singles  #: (rows, columns) z at each tile's centre; NaN far from any floor.
    spacing: float  #: Metres between its points, where they are fairly sparse.

    def heights_of(self, points: Points) -> tuple[Singles, Singles]:
        """Each point's height above the floor, or NaN, and the height of any edge of the floor beside it.

        At an edge, such as the side of a ramp, heights count from the lower floor.
        """
        heights, edges = np.empty((2, len(points)), np.float32)
        last = np.array(self.heights.shape[::-1]) - 2
        for start in range(0, len(points), _CHUNK):
            part = slice(start, start + _CHUNK)
            position = (points[part, :2] - self.corner) / self.tile - 0.5
            index = np.clip(np.floor(position), 0, last).astype(np.intp)
            (column, row), (u, v) = index.T, (position - index).T
            around = np.array([self.heights[row + i, column + j] for i in (0, 1) for j in (0, 1)])
            bilinear = (around[0] * (1 - u) + around[1] * u) * (1 - v)
            bilinear += (around[2] * (1 - u) + around[3] * u) * v
            lowest, span = around.min(axis=0), np.ptp(around, axis=0)
            is_edge = span > _EDGE * self.tile
            heights[part] = points[part, 2] - np.where(is_edge, lowest, bilinear)
            edges[part] = np.where(is_edge, span, 0)
        return heights, edges


def find_floor(surfaces: Surfaces, label: int) -> Floor:
    """The floor that consists of this surface, and of those that continue it beyond walls and gaps."""
    tile, tiles, labels = surfaces.tile, surfaces.tiles, surfaces.labels
    sizes = np.bincount(labels)
    heights = np.full(surfaces.shape, np.nan, np.float32)
    joined = labels == label
    spacing = tile / np.sqrt(np.quantile(surfaces.counts[joined], 0.25))
    for _ in range(_ROUNDS):
        patches = np.flatnonzero(joined)
        patches = patches[np.argsort(sizes[labels[patches]], kind="stable")]
        heights.flat[tiles[patches]] = surfaces.heights[patches]  # The largest surface's is written last.
        gaps, nearest = _nearest(heights, tile)
        gap = gaps.flat[tiles]
        rise = np.abs(surfaces.heights - nearest.flat[tiles])
        is_apart = np.bincount(labels, gap == 0) < sizes / 2
        allowed = np.where(
            sizes[labels] * tile**2 >= _TERRACE_AREA,
            _TERRACE_RISE,
            MAX_SLOPE * tile + np.minimum(_GAP_SLOPE * (gap - tile), _GAP_RISE),
        )
        continues = np.bincount(labels, (gap > 0) & (rise <= allowed)) > 0
        joined = (is_apart & continues)[labels] & (gap > 0)
        if not joined.any():
            break
    margin = int(_REACH / tile) + 2
    gaps, nearest = _nearest(np.pad(heights, margin, constant_values=np.nan), tile)
    smooth = ndimage.median_filter(nearest, 3)  # It keeps slopes and edges, and removes single wrong patches.
    smooth[gaps > _REACH] = np.nan
    return Floor(tile, surfaces.corner - margin * tile, smooth, float(spacing))


def _nearest(heights: Singles, tile: float) -> tuple[NDArray[np.float64], Singles]:
    """For each tile, the distance in metres to the nearest one that has a height, and that height."""
    gaps, (rows, columns) = ndimage.distance_transform_edt(np.isnan(heights), tile, return_indices=True)
    return gaps, heights[rows, columns]
