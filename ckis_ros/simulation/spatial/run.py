"""A world, a moving base and its sensors, as plain arrays or as a stream of messages."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid

from ckis_ros.geometry.rigid import IDENTITY, Rigid, from_planar, matrix
from ckis_ros.geometry.se2 import between
from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation import messages
from ckis_ros.simulation import motion as planar
from ckis_ros.simulation.messages import BASE_FRAME, ODOM_FRAME, TF_MESSAGE, Message, Record
from ckis_ros.simulation.odometry import Odometry
from ckis_ros.simulation.spatial import drivers
from ckis_ros.simulation.spatial.imu import Imu, ImuSample
from ckis_ros.simulation.spatial.lidar import Lidar, Sweep
from ckis_ros.simulation.spatial.people import People
from ckis_ros.simulation.spatial.trajectory import Trajectory
from ckis_ros.simulation.spatial.world import World, without_patch
from ckis_ros.simulation.stream_faults import StreamEdit

#: For `Simulation.map_frame`: a map whose SLAM started 10° off level, and one in UTM coordinates.
TILTED: Rigid = (3.0, -2.0, 1.0, 0.06, -0.06, 0.28, (1 - 2 * 0.06**2 - 0.28**2) ** 0.5)
UTM: Rigid = from_planar((691_234.5, 5_334_567.8, 0.7), 512.3)

_ODOMETRY, _IMU, _PEOPLE, _FIRST_LIDAR = range(4)  # Each has random numbers of its own.


class OdometrySample(NamedTuple):
    time: float
    pose: Rigid  #: The base's, in the odom frame. Wheels know nothing of z, roll or pitch, so those are zero.


class Patch(NamedTuple):
    """A disc in the world's frame, as seen from above."""

    x: float
    y: float
    radius: float


@dataclass(frozen=True, eq=False)
class Simulation:
    """Sweeps are made as they are asked for, and are the same every time for one seed.

    world = worlds.building(seed=1)
    simulation = Simulation(world, swing(world, duration=30), imu=Imu(), seed=1)
    """

    world: World
    motion: Trajectory  #: Of the base, in the world's frame. `truth` is the same in the map's.
    lidars: tuple[Lidar, ...] = (Lidar(),)
    imu: Imu | None = None
    odometry: Odometry | None = None
    people: int = 0  #: How many walk along the route.
    seed: int = 0
    mapped_world: World | None = None  #: The world as it was when it was mapped, if it has changed since.
    unmapped: Patch | None = None  #: What the map leaves out.
    map_spacing: float = 0.1  #: Metres.
    map_frame: Rigid = IDENTITY  #: The world's pose in the map's frame.
    edits: tuple[StreamEdit, ...] = ()  #: From `stream_faults`. They change `records`, and not `steps`.

    @cached_property
    def truth(self) -> Trajectory:
        """Of the base, in the map's frame."""
        return replace(self.motion, frame=self.map_frame)

    @cached_property
    def map(self) -> Floats:
        """(n, 3), in the map's frame."""
        cloud = (self.mapped_world or self.world).map(self.map_spacing, seed=self.seed)
        if self.unmapped:
            cloud = without_patch(cloud, self.unmapped[:2], self.unmapped.radius)
        if self.map_frame != IDENTITY:
            cloud = cloud @ matrix(self.map_frame)[:3, :3].T
            cloud += self.map_frame[:3]
        return cloud

    @cached_property
    def odom(self) -> planar.Trajectory | None:
        """What the wheels count, if there are any."""
        return self.odometry.measure(_rolled(self.motion), self._rng(_ODOMETRY)) if self.odometry else None

    def steps(self) -> Iterator[Sweep | ImuSample | OdometrySample]:
        """All the readings, in order of their `time`. So a sweep follows the samples taken during it."""
        streams: list[Iterator[Sweep | ImuSample | OdometrySample]]
        streams = [self.imu_samples(), self.odometry_samples(), self.sweeps()]
        return heapq.merge(*streams, key=lambda step: step.time)

    def sweeps(self) -> Iterator[Sweep]:
        """Every lidar's, in order of time."""
        return heapq.merge(*map(self._sweeps_of, range(len(self.lidars))), key=lambda sweep: sweep.time)

    def imu_samples(self) -> Iterator[ImuSample]:
        return self.imu.samples(self.motion, self._rng(_IMU)) if self.imu else iter(())

    def odometry_samples(self) -> Iterator[OdometrySample]:
        if self.odom:
            for time, (x, y, yaw) in zip(self.odom.times.tolist(), self.odom.poses.T.tolist(), strict=True):
                yield OdometrySample(time, from_planar((x, y, yaw)))

    def records(self, *extra: Record, odom_topic: bool = False) -> Iterator[Record]:
        """/tf_static, /tf and the sensors' topics, with any `extra` records, in order of arrival."""
        mounts = [messages.mount(lidar.frame, lidar.mount) for lidar in self.lidars]
        if self.imu:
            mounts.append(messages.mount(self.imu.frame, self.imu.told_mount or self.imu.mount))
        streams: list[Iterable[Record]] = [
            [Record(0.0, "/tf_static", TF_MESSAGE, Message(transforms=mounts))],
            self._odometry_records(odom_topic),
            sorted(extra, key=lambda record: record.time),
            map(self.imu.record_of, self.imu_samples()) if self.imu else (),
            *(map(drivers.record_of, self._sweeps_of(index)) for index in range(len(self.lidars))),
        ]
        merged: Iterator[Record] = iter(heapq.merge(*streams, key=lambda record: record.time))
        for edit in self.edits:
            merged = edit(merged)
        return merged

    def _odometry_records(self, odom_topic: bool) -> Iterator[Record]:
        if not (self.odom and self.odometry):
            return
        rate = self.odometry.rate
        for time in self.odom.times.tolist():
            pose = self.odom.at(time)
            link = messages.transform(time, ODOM_FRAME, BASE_FRAME, pose)
            yield Record(time, "/tf", TF_MESSAGE, Message(transforms=[link]))
            if odom_topic:
                step = between(self.odom.at(time - 1 / rate), pose)
                yield messages.odometry(time, pose, tuple(rate * part for part in step))

    def _sweeps_of(self, index: int) -> Iterator[Sweep]:
        people = People(self.world, self.people, self._rng(_PEOPLE)) if self.people else None
        return self.lidars[index].sweeps(
            self.world.scene, self.motion, self._rng(_FIRST_LIDAR + index), people
        )

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, 0, stream + 1])


def _rolled(motion: Trajectory) -> planar.Trajectory:
    """The same speeds and turns on level ground, which is what perfect wheels would count."""
    times = np.linspace(0, motion.duration, 2 + int(motion.duration * 200))
    rates = motion.rates(times)
    yaw = cumulative_trapezoid(rates.angular_velocity[:, 2], times, initial=0)
    velocity = (rates.velocity[:, 0] + 1j * rates.velocity[:, 1]) * np.exp(1j * yaw)
    position = cumulative_trapezoid(velocity, times, initial=0)
    return planar.Trajectory(times, np.array([position.real, position.imag, yaw]))
