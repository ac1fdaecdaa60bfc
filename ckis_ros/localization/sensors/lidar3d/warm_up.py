"""Compile what localizing in a point cloud needs, or load it from the cache, before a robot waits on it."""

import numpy as np

from ckis_ros.geometry.se3 import IDENTITY
from ckis_ros.geometry.space import SPACE
from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.maps.cloud import Cloud
from ckis_ros.localization.motion.inertial import ImuSamples
from ckis_ros.localization.sensors.lidar3d.model import CloudModel
from ckis_ros.localization.sensors.lidar3d.scan import PointScan, thin_cloud
from ckis_ros.localization.settings import Settings


def _in_a_box() -> tuple[Localizer, PointScan]:
    """A localizer with a room's map, and a scan from the room's middle."""
    beams = np.random.default_rng(0).normal(size=(6000, 3))
    points = (beams / np.abs(beams / (2.0, 3.0, 1.0)).max(axis=1, keepdims=True)).astype(np.float32)
    localizer = Localizer(Settings(space=SPACE), seed=0)
    localizer.set_map(CloudModel(Cloud(points, np.zeros(3))))
    points.flags.writeable = False
    x, y, z = points.T
    imu = ImuSamples(np.linspace(-1, 1, 41), np.zeros((41, 3)), np.zeros((41, 3)), np.zeros(3))
    return localizer, PointScan(thin_cloud(x, y, z, np.eye(4), 0.0, 100.0)[0], (0.0, 0.0, 0.0), imu=imu)


def warm_up_tracking() -> None:
    """All that tracking from a given pose needs."""
    localizer, scan = _in_a_box()
    localizer.set_pose(IDENTITY, 0.04 * np.eye(6), None)
    for tick, reading in enumerate((scan, scan, None, scan)):
        localizer.update(tick / 10, None, reading, "cloud")


def warm_up_search() -> None:
    """Find the floor under a planar pose; search a whole map, and follow what was found."""
    localizer, scan = _in_a_box()
    localizer.set_pose(IDENTITY[:3], 0.04 * np.eye(3), None)
    localizer.update(-0.1, None, scan, "cloud")
    localizer.relocalize()
    for tick in range(2):
        localizer.update(tick / 10, None, scan, "cloud")
