"""Simulated runs with any mix of sensors."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.pipeline.results import Result
from ckis_ros.simulation import worlds
from ckis_ros.simulation.beacons import DATUM, Detector, Points, PoseSource, Radio, Receiver
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.messages import Record
from ckis_ros.simulation.motion import Trajectory, drive
from ckis_ros.simulation.run import Sensor, Simulation
from ckis_ros.simulation.trace import Trace, against_truth, feed, new_pipeline
from ckis_ros.simulation.world import World

#: A loop with turns both ways, in a yard of 20 × 14 m.
ROUTE = np.array([(2, 2), (18, 2), (18, 7), (11, 7), (11, 12), (2, 12)], float)

_KINDS: dict[type, str] = {
    Lidar: "scan",
    Radio: "range",
    Detector: "landmark",
    Receiver: "gnss",
    PoseSource: "pose",
}


def anchors(size: float = 1.0, height: float = 0.0, count: int = 4) -> Points:
    """At the corners of the yard, scaled by `size`."""
    corners = [(0, 0), (20, 0), (20, 14), (0, 14)][:count]
    return {f"anchor_{i}": (x * size, y * size, height) for i, (x, y) in enumerate(corners)}


def landmarks(count: int = 20) -> Points:
    places = np.random.default_rng(1).uniform((0, 0, 0), (20, 14, 2), (count, 3))
    return {f"tag_{i}": (x, y, z) for i, (x, y, z) in enumerate(places.tolist())}


def lap(duration: float, speed: float = 0.8, size: float = 1.0, start: float = 0.0) -> Trajectory:
    return drive(ROUTE * size, duration, speed, start)


@cache
def _no_world() -> World:
    return worlds.symmetric_room()  # Only a lidar looks at it.


def outdoors(truth: Trajectory, *sensors: Sensor, **options: Any) -> Simulation:
    return Simulation(_no_world(), truth, sensors, **options)


def pipeline_for(simulation: Simulation, points: Points | None = None, **more: Any) -> Pipeline:
    """With an input for each sensor. The landmark map holds `points`, or else all that the sensors know."""
    values: dict[str, Any] = {"scan_topic": "", "datum": DATUM}
    numbers: Counter[str] = Counter()
    known: dict[str, tuple[float, float, float]] = {}
    for sensor in simulation.sensors:
        kind = _KINDS[type(sensor)]
        name = f"{kind}{numbers[kind]}"
        numbers[kind] += 1
        values[name] = sensor.topic
        if kind in ("range", "pose"):
            values[f"{name}_frame"] = sensor.frame
        known.update(getattr(sensor, "anchors", {}), **getattr(sensor, "landmarks", {}))
    with tempfile.TemporaryDirectory() as folder:
        if points := points or known:
            values["landmark_map"] = path = Path(folder, "points.csv")
            path.write_text("".join(f"{name},{x},{y},{z}\n" for name, (x, y, z) in points.items()))
        return new_pipeline(Parameters({**values, **more}), simulation.seed)


def results(simulation: Simulation, pipeline: Pipeline, *extra: Record) -> Iterator[Result]:
    with_map = any(isinstance(sensor, Lidar) for sensor in simulation.sensors)
    return feed(pipeline, simulation.records(*extra, with_map=with_map))


def localize(
    simulation: Simulation,
    *extra: Record,
    start: Pose | Literal["truth"] | None = "truth",
    pipeline: Pipeline | None = None,
) -> Trace:
    """`start` is a pose, "truth" or None."""
    pipeline = pipeline or pipeline_for(simulation)
    if start:
        pipeline.set_pose(simulation.truth.at(0) if start == "truth" else start)
    return against_truth(simulation, results(simulation, pipeline, *extra))
