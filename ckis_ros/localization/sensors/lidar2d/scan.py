"""One reading of a planar lidar."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry.se2 import IDENTITY, Pose
from ckis_ros.localization.sensors.base import MapModel, Measurement
from ckis_ros.localization.sensors.lidar2d.beams import deskew, thin, thin_ranges
from ckis_ros.numerics.arrays import Floats, Singles

#: The base's pose by odometry so many seconds after a stamp, relative to its pose at the stamp.
Path = Callable[[float], Pose]


class Sweep(NamedTuple):
    """When a message says that its points were measured."""

    start: float = 0.0  #: Seconds from the stamp to the phase 0,
    duration: float = 0.0  #: and from there to the phase 1.
    timed: bool = False  #: Whether each point had a time. A LaserScan only implies them, and often wrongly.

    @property
    def middle(self) -> float:
        """Seconds from the stamp to halfway through."""
        return self.start + self.duration / 2


class Timing(NamedTuple):
    """How a lidar's real sweep differs from what its messages say."""

    direction: int = 1  #: 1 if it is as they say, -1 if it is reversed, and 0 to take all points at once.
    lateness: float = 0.0  #: The share of the sweep by which stamps are late: 1 if they name its end.
    offset: float = 0.0  #: Seconds to add to the stamps besides, to match odometry.


AT_ONCE = Sweep()


class Scan(Measurement):
    """Returns in the base's frame, thinned to the points worth matching. It is never changed."""

    timing = Timing()

    def __init__(
        self,
        points: Singles,
        origin: tuple[float, float],
        reach: float,
        field_of_view: tuple[float, float] = (-math.pi, math.pi),
        obstructed: bool = False,
        sweep: Sweep = AT_ONCE,
        path: Path | None = None,
        mount: Floats | None = None,
    ) -> None:
        self.points = points  #: (3, n): x, y, and the phase: how far through `sweep` each was measured.
        self.is_blank = not points.size
        self.origin = origin  #: Where the beams start.
        self.reach = reach  #: Metres.
        self.field_of_view = field_of_view  #: The bearings of the first and last beams, on the base.
        self.obstructed = obstructed  #: Whether many beams were stopped by something not worth matching.
        self.sweep = sweep
        self.path = path  #: None if there is no odometry.
        self.mount = mount  #: (4, 4): the lidar's pose on the base, as TF has it.

    @classmethod
    def from_ranges(
        cls,
        ranges: Singles,
        angle_min: float,
        angle_increment: float,
        range_min: float,
        range_max: float,
        levelled: Floats,
        sweep: Sweep = AT_ONCE,
        path: Path | None = None,
        mount: Floats | None = None,
    ) -> "Scan":
        """`levelled` (4, 4) is the lidar's pose in a level frame under the base."""
        ranges = ranges.view()
        ranges.flags.writeable = False  # One array type, one compilation.
        points, stopped = thin_ranges(ranges, angle_min, angle_increment, range_min, range_max, levelled)
        (xx, xy, _, x), (yx, yy, _, y), _, _ = levelled.tolist()
        ahead, sense = math.atan2(yx, xx), math.copysign(1.0, xx * yy - xy * yx)
        first = ahead + sense * angle_min
        field_of_view = first, first + sense * angle_increment * len(ranges)
        obstructed = 4 * stopped > len(ranges)
        return cls(points, (x, y), min(range_max, 100.0), field_of_view, obstructed, sweep, path, mount)

    @classmethod
    def from_points(
        cls,
        points: Floats,
        origin: tuple[float, float],
        reach: float = 30.0,
        obstructed: bool = False,
        times: Floats | None = None,
        path: Path | None = None,
        mount: Floats | None = None,
    ) -> "Scan":
        """Finite points (n, 2) in the base's frame, ordered by bearing, and their seconds from the stamp."""
        sweep, phases = Sweep(timed=True), np.zeros(len(points))
        if times is not None and len(times):
            sweep = Sweep(float(times.min()), float(np.ptp(times)), True)
            phases = (times - sweep.start) / (sweep.duration or 1.0)
        thinned, origin = thin(np.column_stack([points, phases])), (float(origin[0]), float(origin[1]))
        return cls(thinned, origin, reach, obstructed=obstructed, sweep=sweep, path=path, mount=mount)

    def with_timing(self, timing: Timing) -> "Scan":
        twin = Scan.__new__(Scan)
        twin.__dict__ = {**self.__dict__, "timing": timing}
        return twin

    @property
    def offset(self) -> float:
        """Seconds by which every point was measured later than the message says, on odometry's clock."""
        return self.timing.offset - self.timing.lateness * self.sweep.duration

    def ends(self, direction: int, velocity: Pose | None) -> tuple[Pose, Pose]:
        """The base's poses at the phases 0 and 1, relative to the stamp, if the sweep goes in `direction`.

        Without odometry, the base is taken to keep its `velocity`.
        """
        if not self.sweep.duration:
            return IDENTITY, IDENTITY
        middle, half = self.sweep.middle + self.offset, direction * self.sweep.duration / 2
        first = self._pose(middle - half, velocity)
        return first, self._pose(middle + half, velocity) if half else first

    def _pose(self, seconds: float, velocity: Pose | None) -> Pose:
        if abs(seconds) < 1e-6:
            return IDENTITY
        if self.path:
            return self.path(seconds)
        vx, vy, spin = velocity or IDENTITY
        return vx * seconds, vy * seconds, spin * seconds

    def off_map(self, velocity: Pose | None) -> Measurement:
        seen = Measurement()
        _, seen.view = deskew(self.points, *self.ends(self.timing.direction, velocity), self.origin)
        return seen

    def on_map(self, model: MapModel | None, velocity: Pose | None) -> Measurement:
        if model is None:
            raise InputError("a scan needs an occupancy map")
        return model.observe(self, velocity)
