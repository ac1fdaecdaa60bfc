"""Runs that try what the localizer believes: old maps, wrong maps, wrong poses and restarts."""

import json
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ckis_ros.geometry.se2 import Pose, compose
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.simulation import worlds
from ckis_ros.simulation.motion import drive, park
from ckis_ros.simulation.old_maps import OLD_MAPS
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.scenarios.lidar import entry
from ckis_ros.simulation.trace import DEFAULTS, Trace, against_truth, feed, new_pipeline
from ckis_ros.simulation.world import World


def on_old_map(simulation: Simulation, kind: str, spare_start: bool = True) -> Simulation:
    """With its map put out of date by one of OLD_MAPS."""
    old = OLD_MAPS[kind](simulation.map, simulation.truth.poses[:2].T, simulation.seed, spare_start)
    return replace(simulation, given_map=old)


def on_wrong_map(simulation: Simulation, other: World) -> Simulation:
    """With a map of `other`, shifted so that the robot starts in its free space."""
    x, y, _ = np.subtract(simulation.truth.at(0), drive(other.route, 1, start=entry(simulation.seed)).at(0))
    return replace(simulation, given_map=other.placed((x, y, 0.0)).map(seed=simulation.seed))


def far_away(simulation: Simulation) -> Pose:
    """A random pose on the route, at least 3 m from the start."""
    lap = drive(simulation.world.route).poses.T
    far = lap[np.linalg.norm(lap[:, :2] - simulation.truth.at(0)[:2], axis=1) > 3]
    x, y, yaw = np.random.default_rng(simulation.seed).choice(far).tolist()
    return x, y, yaw


WRONG_POSES: dict[str, Callable[[Simulation], Pose]] = {
    "far away": far_away,
    "2 m ahead": lambda simulation: compose(simulation.truth.at(0), (2.0, 0.0, 0.0)),
    "turned half round": lambda simulation: compose(simulation.truth.at(0), (0.0, 0.0, math.pi)),
}


def restarted(seed: int, aisles: int, nudge: float, parameters: Parameters = DEFAULTS) -> Trace:
    """The 5 s after a robot that was switched off among identical aisles starts again from what it saved.

    Meanwhile it was carried so many `aisles` over, and set down `nudge` metres from the matching spot, in a
    random direction and turned by a tenth as many radians.
    """
    rng = np.random.default_rng(seed)
    world = worlds.warehouse(uprights=bool(seed % 2))
    before = Simulation(world, drive(world.route, 4, start=rng.uniform(-8, 3)).then_park(1), seed=seed)
    pipeline = new_pipeline(parameters, seed)
    pipeline.set_pose(before.truth.at(0))
    list(feed(pipeline, before.records()))
    saved = json.loads(json.dumps(pipeline.export()))

    x, y, yaw = before.truth.at(before.truth.duration)
    way = rng.uniform(0, math.tau)
    offset = nudge * math.cos(way), nudge * math.sin(way), rng.choice([-0.1, 0.1]) * nudge
    pose = compose((x, y + aisles * worlds.AISLE_PITCH, yaw), offset)
    after = Simulation(world, park(pose, 5), seed=seed + 2**20)  # With fresh noise.
    pipeline = new_pipeline(parameters, seed)
    pipeline.set_map(before.map)
    if saved:
        pipeline.resume(saved, trusted=False)
    return against_truth(after, feed(pipeline, after.records(with_map=False)), parameters)
