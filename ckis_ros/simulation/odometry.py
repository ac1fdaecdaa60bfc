"""Where the robot's wheels say that it is."""

from dataclasses import dataclass

import numpy as np

from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation.motion import Trajectory


@dataclass(frozen=True)
class Slip:
    """From `at` seconds, the wheels count `distance` metres forwards that the robot doesn't travel."""

    at: float
    distance: float = 1.0
    duration: float = 0.5


@dataclass(frozen=True)
class Odometry:
    """Each run draws its systematic errors from these ranges, with either sign."""

    rate: float = 30.0  #: Hz
    scale_error: tuple[float, float] = (0.02, 0.04)  #: Share of each distance, and of each turn.
    yaw_drift: tuple[float, float] = (0.005, 0.015)  #: rad/m, as from wheels of unequal size.
    noise: float = 0.01  #: Random walk, in m/√m and in rad/√(m + rad).
    jitter: float = 0.0  #: White noise on every sample, moving or not, in m and in rad.
    creep: float = 0.0  #: rad/s, moving or not, as from a gyro's bias.
    slips: tuple[Slip, ...] = ()
    resets: tuple[float, ...] = ()  #: Seconds at which the count restarts from zero.

    def measure(self, truth: Trajectory, rng: np.random.Generator) -> Trajectory:
        """The published samples, in the odom frame. Between them it is interpolated, as TF does."""
        forward, left, turn = _steps(truth)
        distance = np.hypot(forward, left)
        scale, turn_scale = 1 + rng.choice([-1, 1], 2) * rng.uniform(*self.scale_error, 2)
        drift = rng.choice([-1, 1]) * rng.uniform(*self.yaw_drift)
        along, across, about = rng.normal(0, self.noise, (3, len(turn)))

        forward = scale * forward + along * np.sqrt(np.abs(forward))
        left = scale * left + across * np.sqrt(np.abs(left))
        turn = turn_scale * turn + drift * distance + about * np.sqrt(distance + np.abs(turn))
        turn += self.creep * np.diff(truth.times)
        for slip in self.slips:
            forward += np.diff(np.interp(truth.times, (slip.at, slip.at + slip.duration), (0, slip.distance)))

        midway = np.cumsum(turn) - turn / 2
        moves = np.vstack([_turned(forward, left, midway), turn])
        counted = Trajectory(truth.times, np.hstack([np.zeros((3, 1)), np.cumsum(moves, axis=1)]))

        times = np.arange(int(truth.duration * self.rate) + 2) / self.rate
        poses = counted.sample(times)
        for reset in sorted(self.resets):
            later = poses[:, np.searchsorted(times, reset) :]
            zero = later[:, :1].copy()
            later -= zero
            later[:2] = _turned(later[0], later[1], -zero[2])
        poses += rng.normal(0, self.jitter, poses.shape)
        poses[2] = np.unwrap(poses[2])
        return Trajectory(times, poses)


def _turned(x: Floats, y: Floats, angle: Floats) -> Floats:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([cos * x - sin * y, sin * x + cos * y])


def _steps(truth: Trajectory) -> Floats:
    """(3, n - 1): what the wheels roll between samples, as forward, left and turn."""
    dx, dy, turn = np.diff(truth.poses)
    steps = np.vstack([_turned(dx, dy, -(truth.poses[2, :-1] + turn / 2)), turn])
    steps[:, list(truth.jumps)] = 0
    return steps
