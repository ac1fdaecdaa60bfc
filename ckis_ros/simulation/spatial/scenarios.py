"""Seeded runs in three dimensions. The seed draws the world, the start and all the noise.

Each is a Simulation, so `dataclasses.replace` gives it other sensors, people or another map frame.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ckis_ros.simulation.odometry import Odometry
from ckis_ros.simulation.spatial import worlds
from ckis_ros.simulation.spatial.imu import Imu
from ckis_ros.simulation.spatial.lidar import Lidar
from ckis_ros.simulation.spatial.motion import Pace, carry, drive, swing
from ckis_ros.simulation.spatial.run import Patch, Simulation
from ckis_ros.simulation.spatial.world import PATH_SPACING, World

HAND_HELD = Lidar(mount=(0.04, 0.0, 0.15, 0.0, 0.0, 0.0, 1.0))
KIDNAPPED_AT = 10.0  #: Seconds.


def _entry(world: World, seed: int) -> float:
    """Metres along the route."""
    return np.random.default_rng([seed, 3]).uniform(0, world.lap)


def _above(world: World, height: float) -> float:
    """Metres along the route at which it first rises above `height`."""
    return float(np.argmax(world.path[:, 2] > height)) * PATH_SPACING


def _wheeled(world: World, duration: float, pace: Pace, seed: int) -> Simulation:
    return Simulation(world, drive(world, duration, pace), odometry=Odometry(), seed=seed)


def steady(seed: int, duration: float = 30.0) -> Simulation:
    """A lidar alone, carried through a building."""
    world = worlds.building(seed)
    motion = carry(world, duration, Pace(1.2, _entry(world, seed)), seed)
    return Simulation(world, motion, (HAND_HELD,), seed=seed)


def swung(seed: int, duration: float = 30.0) -> Simulation:
    """A lidar and an IMU, swung at up to 3 rad/s."""
    world = worlds.building(seed)
    motion = swing(world, duration, Pace(1.0, _entry(world, seed)), seed)
    return Simulation(world, motion, (HAND_HELD,), Imu(), seed=seed)


def ramp(seed: int, duration: float = 45.0) -> Simulation:
    """A wheeled robot leaves the lower of two floors, climbs the ramp and enters the upper."""
    world = worlds.two_floors(seed)
    return _wheeled(world, duration, Pace(1.0, _above(world, 0.01) - 9), seed)


def kidnapped(seed: int, duration: float = 25.0, at: float = KIDNAPPED_AT) -> Simulation:
    """A wheeled robot stops, and at `at` seconds drives off from the other side of the building."""
    world = worlds.building(seed)
    start = _entry(world, seed)
    before = drive(world, at, Pace(start=start, stop=True))
    after = drive(world, duration - at, Pace(start=start + at + world.lap / 2, rest=0.0))
    return Simulation(world, before.then(after), odometry=Odometry(), seed=seed)


def two_floors(seed: int, duration: float = 15.0, differing: float = 0.3) -> Simulation:
    """A wheeled robot far from the ramp, upstairs if the seed is odd. To be started with no pose."""
    world = worlds.two_floors(seed, differing)
    first = _above(world, worlds.STOREY - 0.01) + 20 if seed % 2 else 5
    return _wheeled(
        world, duration, Pace(start=first + np.random.default_rng([seed, 3]).uniform(0, 50)), seed
    )


def changed(seed: int, duration: float = 30.0, moved: float = 0.6, added: float = 0.3) -> Simulation:
    """A wheeled robot among people, in a building whose furniture has changed since it was mapped."""
    mapped = worlds.building(seed)
    run = _wheeled(mapped.changed(moved, added, seed), duration, Pace(start=_entry(mapped, seed)), seed)
    return replace(run, mapped_world=mapped, people=8)


def unmapped(seed: int, duration: float = 40.0, radius: float = 6.0) -> Simulation:
    """Half way through its run, a wheeled robot is in the middle of a patch that the map leaves out."""
    world = worlds.building(seed)
    run = _wheeled(world, duration, Pace(start=_entry(world, seed)), seed)
    x, y = run.motion.at(duration / 2)[:2]
    return replace(run, unmapped=Patch(x, y, radius))


def tunnel(seed: int, duration: float = 30.0) -> Simulation:
    """A wheeled robot where the map says nothing of one direction."""
    world = worlds.tunnel()
    return _wheeled(world, duration, Pace(start=5 + _entry(world, seed) / 2), seed)


def field(seed: int, duration: float = 30.0) -> Simulation:
    """A wheeled robot where the map says nothing of x, y and yaw."""
    world = worlds.field()
    return _wheeled(world, duration, Pace(start=_entry(world, seed)), seed)


def slope(seed: int, duration: float = 30.0) -> Simulation:
    """A wheeled robot that starts on the steep half of a yard."""
    world = worlds.yard(seed)
    start = _above(world, 0.5) + np.random.default_rng([seed, 3]).uniform(0, 60)
    return _wheeled(world, duration, Pace(1.5, start), seed)


SCENARIOS: dict[str, Callable[..., Simulation]] = {
    scenario.__name__: scenario
    for scenario in (steady, swung, ramp, kidnapped, two_floors, changed, unmapped, tunnel, field, slope)
}
