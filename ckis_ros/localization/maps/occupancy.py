"""An occupancy map."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ckis_ros.geometry.se2 import Pose

FREE, OCCUPIED, UNKNOWN = 0, 100, -1


@dataclass(frozen=True, eq=False)
class OccupancyMap:
    """As nav_msgs/OccupancyGrid: cell [row, column] is centred at (column + ½, row + ½)·resolution."""

    cells: NDArray[np.int8]  #: (rows, columns); any value but FREE and OCCUPIED counts as unknown.
    resolution: float  #: Metres a cell.
    origin: Pose  #: The outer corner of cell [0, 0], in the map frame.
