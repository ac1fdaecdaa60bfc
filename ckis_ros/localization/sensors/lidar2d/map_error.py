"""How far off the map is, judged by how blurred its walls look.

Every scan shares that error, so no number of them averages it away. On an exact map, it is only where a wall
falls within its cells, and nearly no point that is close to a wall misses it by more than a cell. A map from
SLAM has doubled and bent walls, and a few in a hundred do.
"""

import math

from ckis_ros.localization.sensors.base import SensorNoise

_SLAM_CELLS, _SLAM_RADIANS = 0.54, 0.008  # Standard deviations on a map from SLAM.
_FINEST_CELL = 0.05  # Metres. A finer grid doesn't make SLAM more accurate.
_SLAM_BLUR = 0.005  # The share of near misses from which a map is taken to be one.

#: The error is learned as a scale on that of a map from SLAM. It starts there, as if 150 scans had shown it.
FIRST = SensorNoise((1.0,), readings=150)
EXACT = 0.42  #: The scale for an exact map.


def variances(resolution: float, scale: float) -> tuple[float, float, float]:
    """Of x, y and yaw."""
    scale = min(scale, 1.0)
    position = (scale * _SLAM_CELLS * max(resolution, _FINEST_CELL)) ** 2
    return position, position, (scale * _SLAM_RADIANS) ** 2


def scatter(on: float, near: float, scale: float) -> float:
    """The squared error that a scan with so many points on and near walls suggests, in units of `scale`."""
    return near / (on + near) / _SLAM_BLUR / scale**2 if on else math.nan
