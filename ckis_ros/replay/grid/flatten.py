"""From a point cloud to an occupancy grid: find the floor, and draw what stands on it."""

from typing import NamedTuple

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.localization.maps.cloud import Cloud
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.replay.grid.floor import find_floor
from ckis_ros.replay.grid.obstacles import find_lean, find_strays
from ckis_ros.replay.grid.raster import draw
from ckis_ros.replay.grid.sampling import survey, thin
from ckis_ros.replay.grid.storeys import Storey, choose_storey, find_storeys, large_surfaces
from ckis_ros.replay.grid.surfaces import find_surfaces

_VOXEL = 0.05  # Metres.
_MIN_HEIGHTS = 0.15, 0.4  # The default of `min_height` for the smoothest and the roughest floors.
_OVERHEAD = 0.5  # Metres above the band, in which points show that those below them are no strays.
_ROUGHNESS_SIGMAS = 4
_UPPER_QUARTILE = 1.15  # Of the absolute value of a standard Gaussian.


class Options(NamedTuple):
    """In metres. None leaves the choice to the cloud."""

    resolution: float | None = None
    min_height: float | None = None  #: Of obstacles, above the local floor.
    max_height: float = 1.5
    floor_height: float | None = None  #: The z of the storey to draw, in the map frame.


class Flattened(NamedTuple):
    grid: OccupancyMap
    min_height: float  #: As given or chosen.
    storey: Storey  #: The one drawn.
    storeys: list[Storey]  #: All that there seem to be, the lowest first.


def flatten(cloud: Cloud, options: Options) -> Flattened:
    """Raises InputError."""
    points = thin(cloud.points, _VOXEL)
    spacing, gradient = survey(points)
    points[:, 2] -= points[:, :2] @ gradient.astype(np.float32)  # A shear levels the floor and keeps x and y.

    surfaces = find_surfaces(points, spacing)
    rows, columns = np.divmod(surfaces.tiles, surfaces.shape[1])
    centres = surfaces.corner + (np.column_stack([columns, rows]) + 0.5) * surfaces.tile
    large = large_surfaces(surfaces, surfaces.heights + centres @ gradient + cloud.origin[2])
    storeys = find_storeys(surfaces, large)
    storey = choose_storey(storeys, large, options.floor_height)
    floor = find_floor(surfaces, storey.label)

    heights, edges = floor.heights_of(points)
    floor_lean = -gradient / np.sqrt(1 + gradient @ gradient)
    for lengths in (heights, edges):
        lengths /= np.sqrt(1 + gradient @ gradient)  # Along the floor's normal.
    min_height = options.min_height or _above_roughness(heights, options.max_height)
    is_floor = np.abs(heights) < min_height
    if not is_floor.any():
        raise InputError(f"no point is within --min-height {min_height:g} of its floor: raise that")
    band = min_height, options.max_height
    is_obstacle = (heights >= min_height) & (heights <= options.max_height + _OVERHEAD)
    is_obstacle[is_obstacle] = ~find_strays(points[is_obstacle], heights[is_obstacle], band, spacing)
    is_obstacle &= heights <= options.max_height
    on_edge = (edges > min_height) & (heights > -min_height) & (heights < edges + min_height)

    obstacles, heights = points[is_obstacle], heights[is_obstacle]
    lean = find_lean(obstacles, heights, floor_lean, spacing).astype(np.float32)
    feet = np.vstack([obstacles[:, :2] - heights[:, None] * lean, points[on_edge, :2]])
    grid = draw(points[is_floor, :2], feet, cloud.origin, options.resolution, spacing, floor.spacing)
    return Flattened(grid, min_height, storey, storeys)


def _above_roughness(heights: np.ndarray, max_height: float) -> float:
    """The height from which a point is no longer explained by noise, grass or a blurred map.

    It is judged from the points just under the floor, as none of those belongs to an obstacle.
    """
    low, high = _MIN_HEIGHTS
    depths = -heights[(heights <= 0) & (heights > -high)]
    sigma = float(np.quantile(depths, 0.75)) / _UPPER_QUARTILE if len(depths) else 0.0
    return min(round(max(low, _ROUGHNESS_SIGMAS * sigma), 2), high, max_height / 2)
