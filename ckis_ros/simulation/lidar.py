"""A planar lidar, however it is mounted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.numerics.arrays import Floats, Singles
from ckis_ros.simulation import messages
from ckis_ros.simulation.crowd import Crowd
from ckis_ros.simulation.geometry import cast
from ckis_ros.simulation.messages import Message, Record
from ckis_ros.simulation.motion import Trajectory
from ckis_ros.simulation.world import World


@dataclass(frozen=True)
class Cover:
    """From `at` seconds, something `distance` metres from the lidar hides the first `share` of its beams."""

    at: float
    duration: float
    share: float = 1.0
    distance: float = 0.2


@dataclass(frozen=True)
class Blackout:
    """From `at` seconds, the lidar sends nothing."""

    at: float
    duration: float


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
    scan_duration: float = 0.0  #: Seconds from the first ray, which the stamp names, to the last.
    latency: float = 0.01  #: Seconds from the last ray until the message arrives.
    range_min: float = 0.1
    range_max: float = 20.0
    noise: float = 0.015  #: Standard deviation of a range.
    no_return: float = math.inf  #: What a ray reads when it finds nothing; some drivers give 0 or NaN.
    dropout: float = 0.0  #: The share of rays that are lost at random.
    crowd: float = 0.0  #: The share of rays that people block.
    covers: tuple[Cover, ...] = ()
    blackouts: tuple[Blackout, ...] = ()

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
        directions = self.mount[:2, :2] @ np.array([np.cos(angles), np.sin(angles)])
        delays = np.linspace(0, self.scan_duration, self.beams) if self.scan_duration else 0.0
        crowd = Crowd(self.crowd, rng)
        rays = np.empty((4, self.beams))

        for time in np.arange(self.phase, truth.duration - self.scan_duration, 1 / self.rate).tolist():
            if any(gap.at <= time < gap.at + gap.duration for gap in self.blackouts):
                continue
            x, y, yaw = truth.sample(time + delays)
            cos, sin = np.cos(yaw), np.sin(yaw)
            rays[0] = x + cos * self.pose[0] - sin * self.pose[1]
            rays[1] = y + sin * self.pose[0] + cos * self.pose[1]
            rays[2] = cos * directions[0] - sin * directions[1]
            rays[3] = sin * directions[0] + cos * directions[1]
            ranges = cast(world.segments, rays, self.range_max)
            if self.crowd:
                ranges = crowd.block(time, rays, ranges)
            yield time, self._read(time, ranges, rng)

    def _read(self, time: float, ranges: Floats, rng: np.random.Generator) -> Singles:
        for cover in self.covers:
            if cover.at <= time < cover.at + cover.duration:
                ranges[: round(cover.share * self.beams)] = cover.distance
        ranges += rng.normal(0, self.noise, self.beams)
        lost = (ranges < self.range_min) | (ranges > self.range_max)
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
                header=messages.header(time, self.frame),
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
