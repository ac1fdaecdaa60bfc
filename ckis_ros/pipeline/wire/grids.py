"""An occupancy map as a message."""

import struct

from ckis_ros.geometry.rigid import from_planar
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.pipeline.wire.cdr import Writer


def occupancy_grid(stamp: int, frame: str, grid: OccupancyMap) -> bytes:
    """nav_msgs/OccupancyGrid."""
    rows, columns = grid.cells.shape
    writer = (
        Writer().header(stamp, frame).time(stamp).put(4, struct.pack("<fII", grid.resolution, columns, rows))
    )
    return writer.doubles(*from_planar(grid.origin)).rows(grid.cells.reshape(-1)).finish()
