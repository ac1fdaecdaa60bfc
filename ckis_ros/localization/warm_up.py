"""Compile the kernels, or load them from the cache, before a robot waits on them."""

import numpy as np

from ckis_ros.geometry.se2 import IDENTITY
from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, OccupancyMap
from ckis_ros.localization.motion.calibration import ODOMETRY
from ckis_ros.localization.sensors.gnss import Fix, receiver_extras
from ckis_ros.localization.sensors.landmarks import Sightings
from ckis_ros.localization.sensors.lidar2d.model import LidarModel
from ckis_ros.localization.sensors.lidar2d.scan import Scan
from ckis_ros.localization.sensors.pose import PoseFix
from ckis_ros.localization.sensors.ranging import Range, radio_extras
from ckis_ros.localization.settings import Settings


def _in_a_square_room() -> tuple[Localizer, Scan]:
    """A localizer with the room's map, and a scan from the room's middle."""
    cells = np.pad(np.full((79, 79), FREE, np.int8), 1, constant_values=OCCUPIED)
    angles = np.arange(90) * np.pi / 45
    ranges = (2 / np.maximum(abs(np.cos(angles)), abs(np.sin(angles)))).astype(np.float32)
    localizer = Localizer(Settings(), seed=0)
    localizer.set_map(LidarModel(OccupancyMap(cells, 0.05, (-2.025, -2.025, 0.0))))
    return localizer, Scan.from_ranges(ranges, 0.0, np.pi / 45, 0.0, 10.0, np.eye(4))


def warm_up_tracking() -> None:
    """All that a lidar needs to track from a given pose: in a room, along a bare wall, and seeing nothing."""
    localizer, scan = _in_a_square_room()
    wall = Scan.from_points(np.column_stack([np.linspace(-1, 1, 30), np.full(30, 2.0)]), (0.0, 0.0))
    nothing = Scan.from_points(np.empty((0, 2)), (0.0, 0.0))
    localizer.set_pose(IDENTITY, np.zeros((3, 3)), None)
    for tick, reading in enumerate((scan, scan, wall, nothing)):
        localizer.update(tick / 10, IDENTITY, reading, "scan")
    localizer.update(0.4, None, scan, "scan")
    localizer.update(0.5, (5.0, 0.0, 0.0), None, "scan")  # A leap, which makes a second hypothesis.
    localizer.update(0.6, None, scan, "scan").measurement.best_score((IDENTITY, IDENTITY), [IDENTITY])


def warm_up_search() -> None:
    """Search a whole map with a scan."""
    localizer, scan = _in_a_square_room()
    localizer.relocalize()
    localizer.update(0.0, IDENTITY, scan, "scan")


def warm_up_others() -> None:
    """Take one reading from each sensor that isn't a lidar."""
    localizer = Localizer(Settings(extras=(*radio_extras("r"), *receiver_extras("g"), *ODOMETRY)), seed=0)
    localizer.set_pose(IDENTITY, np.eye(3) * 1e-4, None)
    for reading in (
        Range("r", (3, 4), (5.0, 0.0, 0.0), (0.0, 0.0), 5.0, None),
        Fix("g", (5, 6), (0.0, 0.0), None, (0.0, 0.0)),
        Sightings("l", [(1.0, 0.0, 1.0, 0.0, 0.0, 0.0)]),
        PoseFix("p", IDENTITY, [0, 1, 2], np.eye(3), IDENTITY, True),
    ):
        localizer.update(0.0, IDENTITY, reading, reading.input)
    localizer.update(0.1, IDENTITY, None, "")
