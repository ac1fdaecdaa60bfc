"""Ways to go along a world's route: on wheels, carried steadily, or swung in the hand."""

import math
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation import motion as planar
from ckis_ros.simulation.spatial.scene import follow_ground
from ckis_ros.simulation.spatial.trajectory import Trajectory
from ckis_ros.simulation.spatial.world import PATH_SPACING, World

RATE = 50  #: Samples a second that the spline goes through.
WHEELBASE = 0.5  #: Metres between the wheels, both along and across.
GETTING_UP = 2.0  #: Seconds from rest to full speed, and back.
HAND_HEIGHT = 1.2  #: Metres from the ground to a carried base.
STEP_RATE = 1.8  #: A walker's steps a second.


class Pace(NamedTuple):
    """How a run goes from start to end."""

    speed: float = 1.0  #: m/s on the straight.
    start: float = 0.0  #: Metres along the route.
    rest: float | None = 1.0  #: Seconds of standing still at first. None starts at speed.
    stop: bool = False  #: Whether it comes to rest at the end, as it should before a kidnapping.


STEADY = Pace()


def drive(world: World, duration: float, pace: Pace = STEADY) -> Trajectory:
    """On wheels, with the base on the ground and tilted as that is."""
    times, progress, _ = _clock(duration, pace)
    return Trajectory.through(times, _on_ground(world, progress, pace, smoothing=0.12))


def carry(world: World, duration: float, pace: Pace = STEADY, seed: int = 0) -> Trajectory:
    """Held level by a walker, whose gait moves it by 2 cm and about a degree."""
    times, poses, _ = _walk(world, duration, pace, np.random.default_rng([seed, 2]))
    return Trajectory.through(times, poses)


def swing(world: World, duration: float, pace: Pace = STEADY, seed: int = 0, peak: float = 3.0) -> Trajectory:
    """Carried, and swung about all three axes so that its fastest turn is at `peak` rad/s."""
    rng = np.random.default_rng([seed, 2])
    times, poses, effort = _walk(world, duration, pace, rng)
    hertz, phases = rng.uniform(0.4, 0.9, (2, 1, 6)), rng.uniform(0, math.tau, (2, 1, 6))
    waves = np.sin(math.tau * hertz * times[:, None] + phases).mean(axis=0)
    swings = effort[:, None] * waves * (0.1, 0.1, 0.1, 0.45, 0.45, 0.6)
    for _ in range(6):  # The route's own turns add to the swing, so its size is found by iteration.
        turning = Trajectory.through(times, poses + swings).rates(times).angular_velocity
        fastest = np.linalg.norm(turning, axis=1).max()
        swings[:, 3:] *= np.clip(peak / max(fastest, 1e-9), 0.5, 1.1)
    return Trajectory.through(times, poses + swings)


def _clock(duration: float, pace: Pace) -> tuple[Floats, Floats, Floats]:
    """The times of the samples, the seconds' worth of full speed gone by each, and the share of it then."""

    def eased(seconds: Floats) -> Floats:
        share = np.clip(seconds / GETTING_UP, 0, 1)
        return share**3 * (10 - 15 * share + 6 * share**2)

    times = np.linspace(0, duration, max(6, round(duration * RATE) + 1))
    effort = np.ones_like(times) if pace.rest is None else eased(times - pace.rest)
    if pace.stop:
        effort *= eased(duration - times)
    return times, CubicSpline(times, effort).antiderivative()(times), effort


def _on_ground(world: World, progress: Floats, pace: Pace, smoothing: float) -> Floats:
    """(n, 6): poses on the ground after each `progress` at speed, smoothed over `smoothing`. Seconds."""
    # The planar drive starts from rest, so it gets a run-up that is then left out.
    lead = pace.speed / planar.ACCELERATION + 2
    run_up = pace.speed * lead - pace.speed**2 / (2 * planar.ACCELERATION)
    start = (pace.start - run_up) % world.lap if world.loop else max(0.0, pace.start - run_up)
    times = np.arange(0, lead + progress[-1] + 2, 1 / RATE)
    x, y, yaw = planar.drive(world.route, times[-1], pace.speed, start, loop=world.loop).sample(times)
    z = follow_ground(world.scene, x, y, world.path[min(round(start / PATH_SPACING), len(world.path) - 1), 2])

    def rise(heading: Floats) -> Floats:
        reach = WHEELBASE / 2 * np.column_stack([np.cos(heading), np.sin(heading), np.zeros_like(z)])
        ahead, behind = world.scene.ground_under(np.column_stack([x, y, z]) + np.array([reach, -reach]))
        return (ahead - behind) / WHEELBASE

    pitch = -np.arctan(rise(yaw))
    roll = np.arctan(rise(yaw + math.pi / 2) * np.cos(pitch))
    poses = gaussian_filter1d(np.array([x, y, z, roll, pitch, yaw]), smoothing * RATE, truncate=6)
    return CubicSpline(times, poses.T)(lead + progress)


def _walk(
    world: World, duration: float, pace: Pace, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """As `_clock`, but with the poses (n, 6) of a carried base in the middle."""
    times, progress, effort = _clock(duration, pace)
    poses = _on_ground(world, progress, pace, smoothing=0.25)
    poses[:, 2] += HAND_HEIGHT
    poses[:, 3:5] = 0
    # The body bobs and nods at each step, and sways at each second one.
    hertz = STEP_RATE * np.array([0.5, 0.5, 1, 0.5, 1, 0.5])
    gait = np.sin(math.tau * hertz * times[:, None] + rng.uniform(0, math.tau, 6))
    return times, poses + effort[:, None] * gait * (0.01, 0.01, 0.02, 0.02, 0.012, 0.02), effort
