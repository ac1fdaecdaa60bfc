"""Simulated runs with lidars.

A seed chooses the noise, the odometry's errors, where on its route the robot starts, and how the map's grid
falls on the walls.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.simulation import worlds
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.lidar_faults import Blackout, Cover
from ckis_ros.simulation.motion import Facing, drive, park
from ckis_ros.simulation.odometry import Odometry, Slip
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.world import World

OFFICE = worlds.office()
WAREHOUSE = worlds.warehouse()
UTM = (691_234.56, 5_334_567.89, 0.0)
FAULT_AT = 6.0  #: Seconds.


def entry(seed: int) -> float:
    """Metres along a route. Successive seeds spread evenly over it."""
    return 33.1 * seed


def tour(
    world: World, seed: int, duration: float, *lidars: Lidar, speed: float = 0.8, facing: Facing = "forwards"
) -> Simulation:
    truth = drive(world.route, duration, speed, entry(seed), facing)
    return Simulation(world, truth, lidars or (Lidar(),), seed=seed)


def on_map(simulation: Simulation, world: World | None = None, **options: Any) -> Simulation:
    """With a map of another `world`, or one drawn with other `options`."""
    return replace(simulation, given_map=(world or simulation.world).map(seed=simulation.seed, **options))


# Faults. Each strikes at FAULT_AT, and is followed by `after` seconds of ordinary driving.


def kidnapping(seed: int, after: float = 8.0, world: World = OFFICE) -> Simulation:
    """To a random place on the route, at least 3 m away."""
    first = drive(world.route, FAULT_AT, start=entry(seed))
    rng = np.random.default_rng(seed)
    while True:
        second = drive(world.route, after, start=rng.uniform(0, 1000))
        if math.dist(first.at(FAULT_AT)[:2], second.at(0)[:2]) > 3:
            return Simulation(world, first.then(second), seed=seed)


def odometry_reset(seed: int, after: float = 8.0, world: World = OFFICE) -> Simulation:
    return replace(tour(world, seed, FAULT_AT + after), odometry=Odometry(resets=(FAULT_AT,)))


def slip(seed: int, after: float = 8.0, world: World = OFFICE) -> Simulation:
    """The wheels count a metre too much, within one scan on even seeds and over half a second on odd ones."""
    duration = 0.5 if seed % 2 else 0.05
    odometry = Odometry(slips=(Slip(FAULT_AT - duration, 1.0, duration),))
    return replace(tour(world, seed, FAULT_AT + after), odometry=odometry)


def blackout(seed: int, after: float = 8.0, world: World = OFFICE) -> Simulation:
    return tour(world, seed, FAULT_AT + 8 + after, Lidar(faults=(Blackout(FAULT_AT, 8.0),)))


#: Each fault, and the second at which it is over.
FAULTS = {
    "kidnapping": (kidnapping, FAULT_AT),
    "odometry reset": (odometry_reset, FAULT_AT),
    "1 m slip": (slip, FAULT_AT),
    "8 s blackout": (blackout, FAULT_AT + 8),
}

#: Maps that cover the office, but are not of it.
WRONG_MAPS = {
    "map of the warehouse": WAREHOUSE.placed((15, 0, 0)),
    "map of a factory": worlds.factory(40, 30),
    "map of a hall": worlds.hall(),
}


# Clutter


def parked(seed: int, duration: float, *lidars: Lidar) -> Simulation:
    """In the office, with odometry that jitters by 1 mm and 1 mrad."""
    pose = drive(OFFICE.route, 1, start=entry(seed)).at(0)
    return Simulation(OFFICE, park(pose, duration), lidars or (Lidar(),), Odometry(jitter=0.001), seed)


def covered(seed: int, duration: float, share: float = 1.0) -> Simulation:
    """Parked, with something 20 cm from the lidar from the third second on."""
    return parked(seed, duration, Lidar(faults=(Cover(3.0, math.inf, share),)))


def docking(seed: int, stay: float) -> Simulation:
    world = worlds.dock()
    return Simulation(world, drive(world.route[:2], speed=0.25, loop=False).then_park(stay), seed=seed)


def moved_furniture(seed: int, duration: float) -> Simulation:
    return on_map(tour(OFFICE.rearranged(seed=seed), seed, duration), OFFICE)


# Places that hide the pose


def corridor(seed: int, angle: float, length: float = 80.0) -> Simulation:
    """End to end with an 8 m lidar, which sees only the two bare walls for most of the way."""
    world = worlds.corridor(length, angle)
    return Simulation(
        world, drive(world.route[:2], speed=1.0, loop=False), (Lidar(range_max=8.0),), seed=seed
    )


def identical_aisles(seed: int, duration: float, distinctive: bool) -> Simulation:
    """From up to 6 m either side of the middle of an aisle. The machine, if any, is seen at its end."""
    world = worlds.warehouse(distinctive=distinctive)
    start = np.random.default_rng(seed).uniform(-6, 6)
    return Simulation(world, drive(world.route, duration, start=start), seed=seed)


# Robots and maps as they really come

_FRONT = Lidar(pose=(0.35, 0.2, math.pi / 4), field_of_view=math.pi, beams=360)
_REAR = replace(_FRONT, topic="/scan_rear", frame="laser_rear", pose=(-0.35, -0.2, -2.36), phase=0.058)

MOUNTS = {
    "upright": (Lidar(),),
    "off centre and turned": (Lidar(pose=(0.3, -0.15, 0.6)),),
    "upside down": (Lidar(pose=(0.2, 0.1, 0.4), upside_down=True),),
    "backwards, 270°": (Lidar(pose=(-0.25, 0, math.pi), field_of_view=1.5 * math.pi),),
    "clockwise": (Lidar(clockwise=True),),
    "upside down and clockwise": (Lidar(pose=(0.2, 0.1, 0.4), upside_down=True, clockwise=True),),
    "zeros as no-return": (Lidar(no_return=0.0, range_min=0.0, range_max=8.0, dropout=0.1),),
    "NaN as no-return": (Lidar(no_return=math.nan, range_max=8.0, dropout=0.1),),
    "two 180° lidars": (_FRONT, _REAR),
}

#: Where the office stands in the map frame, and how its map is drawn.
MAPS: dict[str, tuple[Pose, dict[str, Any]]] = {
    "origin yaw 1 rad": ((3.0, -2.0, 1.0), {"yaw": 1.0}),
    "walls askew to the grid": ((0.0, 0.0, 0.0), {"yaw": -0.4}),
    "UTM coordinates": (UTM, {}),
    "UTM and origin yaw": ((*UTM[:2], -2.5), {"yaw": -2.5}),
    "solids painted occupied": ((0.0, 0.0, 0.0), {"filled": True}),
    "2 cm cells": ((0.0, 0.0, 0.0), {"resolution": 0.02}),
}

SLOW_SCANS = {
    "75 ms scan at 1.5 m/s": Lidar(scan_duration=0.075),
    "the same, upside down": Lidar(scan_duration=0.075, upside_down=True),
    "the same, clockwise": Lidar(scan_duration=0.075, clockwise=True),
}


def odd_map(name: str, seed: int, duration: float) -> Simulation:
    origin, options = MAPS[name]
    return on_map(tour(OFFICE.placed(origin), seed, duration), **options)


def scan_topics(simulation: Simulation) -> dict[str, str]:
    """The parameters that subscribe to each of its lidars."""
    return {f"scan{i}": lidar.topic for i, lidar in enumerate(simulation.sensors) if isinstance(lidar, Lidar)}
