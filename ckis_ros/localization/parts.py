"""The parts of the filter that its settings decide. None of them holds any state."""

import numpy as np

from ckis_ros.geometry.space import PLANE
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.filter.update import Sampler
from ckis_ros.localization.motion.lidar_odometry import LidarOdometry
from ckis_ros.localization.settings import Settings


class Parts:
    """This is where the pose space and the motion source are chosen."""

    def __init__(self, settings: Settings, seed: int) -> None:
        self.settings = settings
        self.layout = StateLayout(PLANE, settings.extras)
        self.is_angle = self.layout.space.is_angle
        self.motion = LidarOdometry(settings, self.layout)
        self.sampler = Sampler(self.layout, settings.compression_budget, seed)
        self.quantile_levels = np.array(settings.quantile_levels, np.float64)
