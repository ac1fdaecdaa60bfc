"""The parts of the filter that its settings decide. None of them holds any state."""

import numpy as np

from ckis_ros.geometry.space import PLANE
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.filter.update import Sampler
from ckis_ros.localization.motion.base import MotionSource
from ckis_ros.localization.motion.lidar_odometry import LidarOdometry
from ckis_ros.localization.settings import Settings


class Parts:
    """This is where the motion source is chosen."""

    def __init__(self, settings: Settings, seed: int) -> None:
        self.settings = settings
        self.layout = StateLayout(settings.space, settings.extras)
        self.is_angle = self.layout.space.is_angle
        self.motion = _motion_source(settings, self.layout)
        self.sampler = Sampler(self.layout, settings.compression_budget, seed)
        self.quantile_levels = np.array(settings.quantile_levels, np.float64)


def _motion_source(settings: Settings, layout: StateLayout) -> MotionSource:
    if settings.space is PLANE:
        return LidarOdometry(settings, layout)
    from ckis_ros.localization.motion.spatial.source import SpatialOdometry  # Planar robots needn't load it.

    return SpatialOdometry(layout)
