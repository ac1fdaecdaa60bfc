"""One reading of a planar lidar."""

import math

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry.se2 import IDENTITY, Pose
from ckis_ros.localization.sensors.base import MapModel, Measurement
from ckis_ros.localization.sensors.lidar2d.beams import deskew, thin, thin_ranges
from ckis_ros.numerics.arrays import Floats, Singles


class Scan(Measurement):
    """Returns in the base's frame, thinned to the points worth matching. It is never changed."""

    def __init__(
        self,
        points: Singles,
        origin: tuple[float, float],
        reach: float,
        field_of_view: tuple[float, float] = (-math.pi, math.pi),
        obstructed: bool = False,
        duration: float = 0.0,
        motion: Pose | None = IDENTITY,
    ) -> None:
        self.points = points  #: (3, n): x, y, and how far through `duration` each was measured.
        self.origin = origin  #: Where the beams start.
        self.reach = reach  #: Metres.
        self.field_of_view = field_of_view  #: The bearings of the first and last beams, on the base.
        self.obstructed = (
            obstructed  #: Whether many beams were stopped by something that isn't worth matching.
        )
        self.duration = duration  #: Seconds from the first beam to the last.
        self.motion = motion  #: The base's, meanwhile. None if there is no odometry to say.

    @classmethod
    def from_ranges(
        cls,
        ranges: Singles,
        angle_min: float,
        angle_increment: float,
        range_min: float,
        range_max: float,
        mount: Floats,
        duration: float = 0.0,
        motion: Pose | None = IDENTITY,
    ) -> "Scan":
        """`mount` (4, 4) is the lidar's pose in a level frame under the base."""
        ranges = ranges.view()
        ranges.flags.writeable = False  # One array type, one compilation.
        points, stopped = thin_ranges(ranges, angle_min, angle_increment, range_min, range_max, mount)
        (xx, xy, _, x), (yx, yy, _, y), _, _ = mount.tolist()
        ahead, sense = math.atan2(yx, xx), math.copysign(1.0, xx * yy - xy * yx)
        first = ahead + sense * angle_min
        field_of_view = first, first + sense * angle_increment * len(ranges)
        return cls(
            points, (x, y), min(range_max, 100.0), field_of_view, 4 * stopped > len(ranges), duration, motion
        )

    @classmethod
    def from_points(
        cls, points: Floats, origin: tuple[float, float], reach: float = 30.0, obstructed: bool = False
    ) -> "Scan":
        """Finite points (n, 2) in the base's frame, ordered by bearing."""
        thinned = thin(np.column_stack([points, np.zeros(len(points))]))
        return cls(thinned, (float(origin[0]), float(origin[1])), reach, obstructed=obstructed)

    def off_map(self, velocity: Pose | None) -> Measurement:
        (vx, vy, spin), seen = velocity or IDENTITY, Measurement()
        motion = vx * self.duration, vy * self.duration, spin * self.duration
        _, seen.view = deskew(self.points, IDENTITY, motion, self.origin)
        return seen

    def on_map(self, model: MapModel | None, velocity: Pose | None) -> Measurement:
        if model is None:
            raise InputError("a scan needs an occupancy map")
        return model.observe(self, velocity)
