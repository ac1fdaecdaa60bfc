"""The map as an image: an occupancy grid as it is, and a point cloud as a floor plan."""

import base64
import math
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, OccupancyMap
from ckis_ros.numerics.arrays import Array, Floats

#: Shades. Of several in one pixel the last is shown, so that shrinking an image keeps every wall.
UNSEEN, OPEN, FAINT, LOW, WALL = range(5)
_OPACITY = bytes((33, 0, 60, 140, 255))  # By shade. The page inks them in its own colour.

_MOST_PIXELS = 4096  # On a side.
_MOST_IMAGE_BYTES = 1_200_000
_PATH_SAMPLES = 500
_BAND = 2.0  # Metres above the floor, up to which things are drawn dark.
_BAND_SLOPE = 0.05  # The band widens by this for each metre from the path, since the ground may slope.
_WALL_HEIGHT = 0.6  # Metres of upright surface in the band.


class Picture(NamedTuple):
    """Laid out as an OccupancyMap is."""

    shades: Array  #: (rows, columns) uint8.
    resolution: float
    origin: Pose


def of_grid(grid: OccupancyMap) -> Picture:
    shades = (grid.cells == FREE).view(np.uint8)
    shades[grid.cells == OCCUPIED] = WALL
    return Picture(shades, grid.resolution, grid.origin)


def of_cloud(points: Floats, cell: float, path: Floats) -> Picture:
    """Draws what is upright, so floors, ramps and ceilings hide nothing. Other storeys' walls are faint.

    points: (n, 3), about one to each occupied cube of side `cell`.
    path: (m, 3), where the robot went. It may be empty.
    """
    low, high = np.quantile(points[:: len(points) // 100_000 + 1], [0.001, 0.999], axis=0)
    margin = (high - low) / 2 + 5.0  # Beyond it are strays, which would leave few pixels for the rest.
    points = points[np.all((points >= low - margin) & (points <= high + margin), axis=1)]
    cell *= math.ceil((np.ptp(points[:, :2], axis=0).max() / cell + 2) / _MOST_PIXELS)
    corner = points.min(axis=0)
    column, row, layer = ((points - corner) / cell).astype(np.int64).T
    shape, layers = (row.max() + 1, column.max() + 1), layer.max() + 2
    voxels, first = np.unique((row * shape[1] + column) * layers + layer, return_index=True)

    # A level surface fills at most two voxels of a column. An upright one has some between two others.
    upright = 1 + np.flatnonzero(voxels[2:] - voxels[:-2] == 2)
    pixels = voxels[upright] // layers
    in_band = _near_the_floor(points[first[upright]], points, cell, path)
    walled, counts = np.unique(pixels[in_band], return_counts=True)
    shades = np.zeros(shape, np.uint8)
    shades[row, column] = OPEN
    shades.flat[pixels] = FAINT
    shades.flat[walled] = np.where(counts * cell >= _WALL_HEIGHT, WALL, LOW)
    return Picture(shades, cell, (float(corner[0]), float(corner[1]), 0.0))


def _near_the_floor(upright: Floats, points: Floats, cell: float, path: Floats) -> Array:
    """Which of the `upright` points are in the band above the floor under the nearest part of the path."""
    from scipy.spatial import cKDTree

    if not len(path):
        return np.ones(len(upright), bool)
    path = path[:: len(path) // _PATH_SAMPLES + 1]
    tree = cKDTree(path[:, :2])
    distances, nearest = tree.query(points[:, :2], distance_upper_bound=max(2 * cell, 0.5))
    is_close = np.isfinite(distances)
    depths = path[nearest[is_close], 2] - points[is_close, 2]
    clearances = np.full(len(path), np.inf)  # Of the base above the floor.
    np.minimum.at(clearances, nearest[is_close][depths > -cell], depths[depths > -cell])
    clearance = np.median(clearances[np.isfinite(clearances)]) if np.isfinite(clearances).any() else 0.0

    distances, nearest = tree.query(upright[:, :2])
    heights, slack = upright[:, 2] - path[nearest, 2] + clearance, _BAND_SLOPE * distances
    return (heights >= cell / 2 - slack) & (heights <= max(_BAND, 3 * cell) + slack)


def for_page(picture: Picture, origin: Floats) -> dict[str, Any]:
    """A PNG whose first row is the map's first, halved until it is small enough, and its place."""
    shades, resolution, (x, y, yaw) = picture
    while max(shades.shape) > _MOST_PIXELS or len(png := _png(shades)) > _MOST_IMAGE_BYTES:
        even = np.pad(shades, [(0, size % 2) for size in shades.shape])
        even = np.maximum(even[::2], even[1::2])
        shades, resolution = np.maximum(even[:, ::2], even[:, 1::2]), 2 * resolution
    return {
        "image": "data:image/png;base64," + base64.b64encode(png).decode(),
        "resolution": resolution,
        "cell": picture.resolution,
        "origin": [x - origin[0], y - origin[1], yaw],
    }


def _png(shades: Array) -> bytes:
    image, file = Image.fromarray(shades), BytesIO()
    image.putpalette(bytes(3 * len(_OPACITY)))
    image.save(file, "PNG", transparency=_OPACITY)
    return file.getvalue()
