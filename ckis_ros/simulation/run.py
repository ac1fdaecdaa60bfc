"""A world, a robot and its sensors, as plain arrays or as a stream of messages."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ckis_ros.geometry.rigid import Rigid, multiply
from ckis_ros.geometry.se2 import Pose, between
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.numerics.arrays import Singles
from ckis_ros.simulation import messages
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.messages import BASE_FRAME, ODOM_FRAME, TF_MESSAGE, Message, Record
from ckis_ros.simulation.motion import Trajectory
from ckis_ros.simulation.odometry import Odometry
from ckis_ros.simulation.stream_faults import StreamEdit
from ckis_ros.simulation.world import World


class Sensor(Protocol):
    @property
    def topic(self) -> str: ...

    @property
    def frame(self) -> str: ...

    def static_transforms(self) -> list[Message]:
        """Where it is mounted, for /tf_static."""

    def records(self, world: World, truth: Trajectory, rng: np.random.Generator) -> Iterator[Record]:
        """What it publishes, in order of arrival."""


class SimulatedScan(NamedTuple):
    """One scan."""

    time: float  #: Of the first ray, in seconds of the simulation.
    truth: Pose
    odom: Pose
    ranges: Singles
    motion: Pose  #: The base's motion from the first ray to the last, by odometry.
    lidar: Lidar


@dataclass(frozen=True, eq=False)
class Simulation:
    """Scans are made as they are asked for, and are the same every time for one seed.

    world = worlds.office()
    simulation = Simulation(world, drive(world.route, duration=60), seed=1)
    """

    world: World
    truth: Trajectory
    sensors: tuple[Sensor, ...] = (Lidar(),)
    odometry: Odometry = field(default_factory=Odometry)
    seed: int = 0
    given_map: OccupancyMap | None = None  #: In place of the world's own: an old, wrong or rotated one.
    edits: tuple[StreamEdit, ...] = ()  #: From `stream_faults`. They change `records`, and not `steps`.

    @cached_property
    def map(self) -> OccupancyMap:
        return self.given_map or self.world.map(seed=self.seed)

    @cached_property
    def odom(self) -> Trajectory:
        return self.odometry.measure(self.truth, self._rng(0))

    def steps(self) -> Iterator[SimulatedScan]:
        """Every lidar's scans, in order of time."""
        streams = [
            self._steps(i, lidar) for i, lidar in enumerate(self.sensors, 1) if isinstance(lidar, Lidar)
        ]
        return heapq.merge(*streams, key=lambda step: step.time)

    def records(self, *extra: Record, with_map: bool = True, odom_topic: bool = False) -> Iterator[Record]:
        """/tf_static, /map, /tf and the sensors' topics, with any `extra` records, in order of arrival."""
        mounts = [mount for sensor in self.sensors for mount in sensor.static_transforms()]
        moving = mounts if self.truth.pitch and self.truth.pitch.told_by == "mount" else []
        latched = [] if moving else [Record(0.0, "/tf_static", TF_MESSAGE, Message(transforms=mounts))]
        if with_map:
            latched.append(messages.occupancy_grid(0.0, self.map))
        streams: list[Iterable[Record]] = [
            latched,
            self._odometry_records(odom_topic, moving),
            sorted(extra, key=lambda record: record.time),
            *(
                sensor.records(self.world, self.truth, self._rng(i))
                for i, sensor in enumerate(self.sensors, 1)
            ),
        ]
        merged: Iterator[Record] = iter(heapq.merge(*streams, key=lambda record: record.time))
        for edit in self.edits:
            merged = edit(merged)
        return merged

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream + 1])

    def _steps(self, stream: int, lidar: Lidar) -> Iterator[SimulatedScan]:
        for time, ranges in lidar.scans(self.world, self.truth, self._rng(stream)):
            odom = self.odom.at(time)
            motion = between(odom, self.odom.at(time + lidar.scan_duration) if lidar.scan_duration else odom)
            yield SimulatedScan(time, self.truth.at(time), odom, ranges, motion, lidar)

    def _odometry_records(self, odom_topic: bool, moving_mounts: list[Message]) -> Iterator[Record]:
        rate = self.odometry.rate
        previous = self.odom.at(0)
        for time, (x, y, yaw) in zip(self.odom.times.tolist(), self.odom.poses.T.tolist(), strict=True):
            transform = messages.transform(time, ODOM_FRAME, BASE_FRAME, (x, y, yaw))
            links = [transform]
            if self.truth.pitch:
                links = _pitched(transform, moving_mounts, time, self.truth.pitch.rotation(time))
            yield Record(time, "/tf", TF_MESSAGE, Message(transforms=links))
            if odom_topic:
                forward, left, turn = between(previous, (x, y, yaw))
                yield messages.odometry(time, (x, y, yaw), (forward * rate, left * rate, turn * rate))
                previous = x, y, yaw


def _pitched(odometry: Message, mounts: list[Message], time: float, tilt: Rigid) -> list[Message]:
    """What /tf carries when the body is tilted. The `mounts` show it, or odometry if there are none."""
    if not mounts:
        return [messages.placed(odometry, multiply(messages.placement_of(odometry), tilt))]
    links = [messages.placed(mount, multiply(tilt, messages.placement_of(mount))) for mount in mounts]
    for link in links:
        link.header = messages.header(time, BASE_FRAME)
    return [odometry, *links]
