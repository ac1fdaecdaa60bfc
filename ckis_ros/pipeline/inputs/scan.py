"""sensor_msgs/LaserScan."""

import math
from typing import Any

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry.se2 import IDENTITY
from ckis_ros.localization.sensors.lidar import Scan
from ckis_ros.pipeline.inputs.adapter import Adapter, Context

MAX_BEAMS = 100_000
MAX_SWEEP = 0.5  #: Seconds. A longer sweep means that `time_increment` holds something else.


class ScanAdapter(Adapter):
    """The input `scanN`."""

    message_type = "sensor_msgs/msg/LaserScan"
    description = "A planar lidar. Several may share a topic."
    needs_map = True
    queue_size = 10

    def payload(self, message: Any) -> Any:
        return np.asarray(message.ranges, np.float32)

    def convert(self, message: Any, context: Context) -> Scan:
        ranges = np.asarray(message.ranges, np.float32)
        start, step = float(message.angle_min), float(message.angle_increment)
        near, far = float(message.range_min), float(message.range_max)
        if len(ranges) > MAX_BEAMS:
            raise InputError(f"it has {len(ranges):,} beams, over the limit of {MAX_BEAMS:,}")
        if not math.isfinite(start + step) or (step == 0.0 and len(ranges) > 1):
            raise InputError(f"its angle_min is {start:g} and its angle_increment {step:g}")
        if not (far > 0.0 and far > near):
            raise InputError(f"its range_min is {near:g} and its range_max {far:g}")
        mount = context.mount(message.header.frame_id)
        parameters = self.parameters
        if parameters.laser_min_range > near:
            near = parameters.laser_min_range
        if 0.0 < parameters.laser_max_range < far:
            far = parameters.laser_max_range
        duration = message.time_increment * (len(ranges) - 1)
        sweep = context.motion(duration) if 1e-3 < abs(duration) <= MAX_SWEEP else IDENTITY
        return Scan.from_ranges(ranges, start, step, near, far, mount, sweep)
