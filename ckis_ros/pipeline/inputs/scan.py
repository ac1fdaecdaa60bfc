"""sensor_msgs/LaserScan."""

import math
from typing import Any

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.localization.sensors.lidar2d.scan import AT_ONCE, Scan, Sweep
from ckis_ros.pipeline.inputs.adapter import Adapter, Context

MAX_BEAMS = 100_000
#: Seconds. A shorter scan is as good as instant, and a longer one means that its times hold something else.
MIN_DURATION, MAX_DURATION = 0.001, 0.5

#: A beam with no return may read `range_max` plus noise, as in Gazebo. So the last of the range is left out:
#: this share of it, and at most this many metres.
_LAST_SHARE, _LAST_METRES = 0.05, 0.25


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
        frame = message.header.frame_id
        levelled, mount = context.levelled_mount(frame), context.mount(frame)
        parameters = self.parameters
        near, far = max(near, parameters.laser_min_range), far - min(_LAST_SHARE * far, _LAST_METRES)
        if 0.0 < parameters.laser_max_range < far:
            far = parameters.laser_max_range
        duration = message.time_increment * (len(ranges) - 1)
        sweep = Sweep(0.0, duration) if MIN_DURATION < abs(duration) <= MAX_DURATION else AT_ONCE
        path = context.path() if parameters.use_odometry else None
        return Scan.from_ranges(ranges, start, step, near, far, levelled, sweep, path, mount)
