"""A planar lidar, however it is mounted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ckis_ros.geometry.rigid import matrix
from ckis_ros.geometry.se2 import Pose
from ckis_ros.numerics.arrays import Floats, Singles
from ckis_ros.simulation import messages
from ckis_ros.simulation.crowd import Crowd
from ckis_ros.simulation.geometry import box, cast, sides
from ckis_ros.simulation.lidar_faults import Blackout, Blindness, Cover, Escort, Freeze, Garble, Spell
from ckis_ros.simulation.messages import Message, Record
from ckis_ros.simulation.motion import Pitch, Trajectory
from ckis_ros.simulation.world import World


@dataclass(frozen=True)
class Lidar:
    topic: str = "/scan"
    frame: str = "laser"
    pose: Pose = (0.12, 0.0, 0.0)  #: On the base.
    height: float = 0.2
    upside_down: bool = False
    clockwise: bool = False  #: Whether `angle_increment` is negative.
    beams: int = 720
    field_of_view: float = math.tau
    rate: float = 10.0  #: Hz
    phase: float = 0.013  #: Seconds to the first scan, which keeps scans out of step with odometry.
    scan_duration: float = 0.0  #: Seconds from the first ray to the last.
    reversed_sweep: bool = False  #: Whether the last beam listed is cast first. `time_increment` doesn't say.
    stamp_at_end: bool = False  #: Whether the stamp names the last ray cast, and not the first.
    latency: float = 0.01  #: Seconds from the last ray until the message arrives.
    range_min: float = 0.1
    range_max: float = 20.0
    noise: float = 0.015  #: Standard deviation of a range.
    no_return: float = math.inf  #: What a ray reads when it finds nothing; some drivers give 0 or NaN.
    #: In place of `no_return`: `range_max` plus noise, as simulators give it, and perhaps clipped to that.
    saturation: Literal["noisy", "clipped"] | None = None
    dropout: float = 0.0  #: The share of rays that are lost at random.
    crowd: float = 0.0  #: The share of rays that people block.
    faults: tuple[Spell, ...] = ()

    @property
    def angle_min(self) -> float:
        return self.field_of_view / 2 * (1 if self.clockwise else -1)

    @property
    def angle_increment(self) -> float:
        return -2 * self.angle_min / self.beams

    @cached_property
    def mount(self) -> Floats:
        """(4, 4): base ← sensor."""
        x, y, yaw = self.pose
        cos, sin, up = math.cos(yaw), math.sin(yaw), -1.0 if self.upside_down else 1.0
        return np.array(
            [[cos, -sin * up, 0, x], [sin, cos * up, 0, y], [0, 0, up, self.height], [0, 0, 0, 1]]
        )

    def scans(
        self, world: World, truth: Trajectory, rng: np.random.Generator
    ) -> Iterator[tuple[float, Singles]]:
        """The time of each scan's first ray, and its ranges (beams,)."""
        angles = self.angle_min + self.angle_increment * np.arange(self.beams)
        directions = self.mount[:3, :2] @ np.array([np.cos(angles), np.sin(angles)])
        delays = np.linspace(0, self.scan_duration, self.beams)[:: -1 if self.reversed_sweep else 1]
        crowd = Crowd(self.crowd, rng)
        last = None

        for time in np.arange(self.phase, truth.duration - self.scan_duration, 1 / self.rate).tolist():
            faults = [fault for fault in self.faults if fault.holds(time)]
            if any(isinstance(fault, Blackout) for fault in faults):
                continue
            if last is None or not any(isinstance(fault, Freeze) for fault in faults):
                base = truth.sample(time + delays if self.scan_duration else time)
                ranges = self._look(world, time, base, directions, truth.pitch, faults, crowd)
                last = self._read(ranges, faults, rng)
            yield time, last

    def _look(
        self,
        world: World,
        time: float,
        base: Floats,
        aims: Floats,
        pitch: Pitch | None,
        faults: list[Spell],
        crowd: Crowd,
    ) -> Floats:
        """The exact ranges along `aims` (3, beams), which are unit vectors on the level base."""
        origin = self.mount[:3, 3]
        if pitch:
            tilt = matrix(pitch.rotation(time))[:3, :3]
            origin, aims = tilt @ origin, tilt @ aims
            aims = aims / np.hypot(aims[0], aims[1])  # Rays are cast as seen from above.
        rays = _rays(base, origin, aims)
        ranges = cast(world.segments, rays, self.range_max)
        for fault in faults:
            if isinstance(fault, Escort):
                x, y, yaw = fault.pose
                outline = sides([box(x, y, fault.length, fault.width, yaw)])
                ranges = np.minimum(ranges, cast(outline, _rays(np.zeros(3), origin, aims), self.range_max))
        if self.crowd:
            ranges = crowd.block(time, rays, ranges)
        if pitch:
            to_floor = origin[2] / np.maximum(-aims[2], 1e-12)
            ranges = np.minimum(ranges, to_floor) * np.hypot(1, aims[2])
        return ranges

    def _read(self, ranges: Floats, faults: list[Spell], rng: np.random.Generator) -> Singles:
        for fault in faults:
            if isinstance(fault, Cover):
                ranges[: round(fault.share * self.beams)] = fault.distance
            elif isinstance(fault, Garble):
                ranges = rng.uniform(self.range_min, self.range_max, self.beams)
            elif isinstance(fault, Blindness):
                ranges[:] = math.inf
        if self.saturation:
            ranges = np.minimum(ranges, self.range_max)
        ranges += rng.normal(0, self.noise, self.beams)
        if self.saturation == "clipped":
            ranges = np.minimum(ranges, self.range_max)
        lost = (ranges < self.range_min) | (ranges > (math.inf if self.saturation else self.range_max))
        if self.dropout:
            lost |= rng.random(self.beams) < self.dropout
        ranges[lost] = self.no_return
        return ranges.astype(np.float32)

    def static_transforms(self) -> list[Message]:
        return [
            messages.transform(0, messages.BASE_FRAME, self.frame, self.pose, self.height, self.upside_down)
        ]

    def records(self, world: World, truth: Trajectory, rng: np.random.Generator) -> Iterator[Record]:
        for time, ranges in self.scans(world, truth, rng):
            scan = Message(
                header=messages.header(time + self.scan_duration * self.stamp_at_end, self.frame),
                angle_min=self.angle_min,
                angle_max=self.angle_min + self.angle_increment * (self.beams - 1),
                angle_increment=self.angle_increment,
                time_increment=self.scan_duration / (self.beams - 1),
                scan_time=1 / self.rate,
                range_min=self.range_min,
                range_max=self.range_max,
                ranges=ranges,
                intensities=np.empty(0, np.float32),
            )
            yield Record(
                time + self.scan_duration + self.latency, self.topic, "sensor_msgs/msg/LaserScan", scan
            )


def _rays(base: Floats, origin: Floats, aims: Floats) -> Floats:
    """(4, beams), as `cast` takes them. `base` is (3,) or (3, beams), and the other two are on the base."""
    x, y, yaw = base
    cos, sin = np.cos(yaw), np.sin(yaw)
    rays = np.empty((4, aims.shape[1]))
    rays[0] = x + cos * origin[0] - sin * origin[1]
    rays[1] = y + sin * origin[0] + cos * origin[1]
    rays[2] = cos * aims[0] - sin * aims[1]
    rays[3] = sin * aims[0] + cos * aims[1]
    return rays
