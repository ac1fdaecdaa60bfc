"""Simulated runs, each with one thing that can be made larger."""

import heapq
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.replay.commands import joints
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.beacons import Detector, Points, Radio
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.messages import Message, Record
from ckis_ros.simulation.motion import Trajectory, drive
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.scenarios.lidar import OFFICE, tour
from ckis_ros.simulation.world import World


@dataclass(frozen=True)
class Workload:
    simulation: Simulation
    parameters: Mapping[str, Any] = field(default_factory=dict)
    known_points: Points = field(default_factory=dict)
    extra: tuple[Record, ...] = ()
    given_pose: bool = True

    @property
    def needs_map(self) -> bool:
        return not self.known_points

    def records(self) -> Iterator[Record]:
        """All but the map."""
        return heapq.merge(
            self.simulation.records(with_map=False), self.extra, key=lambda record: record.time
        )

    def values(self, folder: Path) -> dict[str, Any]:
        """Its parameters. A landmark map that they name is written to `folder`."""
        if not self.known_points:
            return dict(self.parameters)
        path = folder / "points.csv"
        path.write_text("".join(f"{name},{x},{y},{z}\n" for name, (x, y, z) in self.known_points.items()))
        return {**self.parameters, "landmark_map": str(path)}


@dataclass(frozen=True)
class SpinningLidar(Lidar):
    """A 3-D lidar among upright walls: every ring sees the planar scan, at its own height."""

    rings: int = 1

    def records(self, world: World, truth: Trajectory, rng: np.random.Generator) -> Iterator[Record]:
        bearings = self.angle_min + self.angle_increment * np.arange(self.beams)
        names = ("x", "y", "z", "intensity")
        fields = [Message(name=name, offset=4 * i, datatype=7, count=1) for i, name in enumerate(names)]
        for time, ranges in self.scans(world, truth, rng):
            points = np.zeros((self.rings, self.beams, 4), np.float32)
            points[..., 0], points[..., 1] = ranges * np.cos(bearings), ranges * np.sin(bearings)
            points[..., 2] = np.linspace(-self.height, 2.0, self.rings)[:, None]
            cloud = Message(
                header=messages.header(time, self.frame),
                height=self.rings,
                width=self.beams,
                fields=fields,
                is_bigendian=False,
                point_step=16,
                row_step=16 * self.beams,
                data=points.view(np.uint8).ravel(),
                is_dense=False,
            )
            yield Record(time + self.latency, self.topic, "sensor_msgs/msg/PointCloud2", cloud)


def beams(count: int, seconds: float) -> Workload:
    return Workload(tour(OFFICE, 0, seconds, Lidar(beams=count)))


def cloud(points: int, seconds: float) -> Workload:
    lidar = SpinningLidar(topic="/points", beams=2000, rings=points // 2000, rate=2.0, no_return=math.nan)
    return Workload(tour(OFFICE, 0, seconds, lidar), {"scan_topic": "", "cloud0": "points"})


def frames(count: int, seconds: float) -> Workload:
    return Workload(tour(OFFICE, 0, seconds), extra=tuple(joints(seconds, count)))


def factory(area: int) -> World:
    """Three times as long as it is wide."""
    width = math.sqrt(area / 3)
    return worlds.factory(3 * width, width)


@cache
def factory_map(area: int) -> OccupancyMap:
    return factory(area).map()


def large_map(area: int, seconds: float) -> Workload:
    return Workload(replace(tour(factory(area), 0, seconds), given_map=factory_map(area)), given_pose=False)


def wrong_map(area: int, seconds: float) -> Workload:
    return Workload(replace(tour(OFFICE, 0, seconds), given_map=factory_map(area)), given_pose=False)


def aisles(count: int, seconds: float) -> Workload:
    return Workload(tour(worlds.warehouse(count), 0, seconds), given_pose=False)


def corridor(length: int, seconds: float) -> Workload:
    world = worlds.corridor(length)
    truth = drive(world.route, seconds, start=length / 2 - 5)
    return Workload(Simulation(world, truth, (Lidar(range_max=8.0),)), given_pose=False)


def _scattered(count: int) -> Points:
    places = np.random.default_rng(0).uniform((0, 0, 0), (30, 18, 2), (count, 3)).tolist()
    return {f"point_{i}": (x, y, z) for i, (x, y, z) in enumerate(places)}


def anchors(count: int, seconds: float) -> Workload:
    radio = Radio(anchors=_scattered(count), rate=2.0 * count)
    parameters = {"scan_topic": "", "range0": "ranges", "range0_frame": radio.frame}
    return Workload(replace(tour(OFFICE, 0, seconds), sensors=(radio,)), parameters, radio.anchors)


def landmarks(count: int, seconds: float) -> Workload:
    detector = Detector(landmarks=_scattered(count), reach=math.inf)
    parameters = {"scan_topic": "", "landmark0": "detections"}
    return Workload(replace(tour(OFFICE, 0, seconds), sensors=(detector,)), parameters, detector.landmarks)


class Axis(NamedTuple):
    name: str
    make: Callable[[int, float], Workload]  #: From a size, and the seconds to run for.
    usual: int


AXES = (
    Axis("Beams in a scan", beams, 720),
    Axis("Points in a cloud, at 2 Hz", cloud, 100_000),
    Axis("Moving TF frames, at 20 Hz", frames, 20),
    Axis("Area of the map (m²)", large_map, 12_000),
    Axis("Area of a wrong map (m²)", wrong_map, 3_000),
    Axis("Identical aisles", aisles, 6),
    Axis("Length of a bare corridor (m)", corridor, 30),
    Axis("Anchors, each at 2 Hz", anchors, 8),
    Axis("Landmarks in view", landmarks, 30),
)
