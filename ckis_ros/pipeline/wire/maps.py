"""Maps as messages."""

import struct

import numpy as np

from ckis_ros.geometry.rigid import from_planar
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.wire.cdr import Writer

CLOUD_TOPIC = "map_cloud"  #: Latched: a point-cloud map, thinned for display.
CLOUD_POINTS = 300_000  #: At most.

_FLOAT32 = b"\7"


def occupancy_grid(stamp: int, frame: str, grid: OccupancyMap) -> bytes:
    """nav_msgs/OccupancyGrid."""
    rows, columns = grid.cells.shape
    writer = (
        Writer().header(stamp, frame).time(stamp).put(4, struct.pack("<fII", grid.resolution, columns, rows))
    )
    return writer.doubles(*from_planar(grid.origin)).rows(grid.cells.reshape(-1)).finish()


def point_cloud(stamp: int, frame: str, points: Floats) -> bytes:
    """sensor_msgs/PointCloud2 of `points` (n, 3), in single precision: RViz reads no other."""
    writer = Writer().header(stamp, frame).count(1).count(len(points)).count(3)
    for i, axis in enumerate("xyz"):
        writer.text(axis).count(4 * i).put(1, _FLOAT32).count(1)
    writer.put(1, b"\0").count(12).count(12 * len(points))  # is_bigendian, point_step, row_step
    return writer.rows(np.ascontiguousarray(points, "<f4").view(np.uint8).reshape(-1)).put(1, b"\1").finish()
