"""Where the robot really is."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.se2 import Pose, wrap
from ckis_ros.numerics.arrays import Floats

ACCELERATION = 1.0  #: m/s²
CORNER = 0.6  #: Metres before a corner at which the robot starts to turn.
SPACING = 0.01  #: Metres between the samples of a path.
WEAVE, WEAVE_LENGTH = 0.04, 5.3  #: A path follower never holds its line exactly.
RAMP = 0.3  #: Seconds that the body takes to tip.
INSTANT = 1e-6  #: Seconds that a kidnapping takes.

Facing = Literal["forwards", "backwards", "anywhere"]


@dataclass(frozen=True)
class Pitch:
    """From `at` seconds the body tips forwards about the base's origin, as under a load or on the brakes."""

    at: float
    duration: float
    angle: float = 0.1  #: Radians, reached and left over RAMP seconds.
    #: Which transform shows it: odom→base, or each sensor's mount, which is then sent on /tf.
    told_by: Literal["odometry", "mount"] = "odometry"

    def rotation(self, time: float) -> Rigid:
        share = max(0.0, min(RAMP, time - self.at, self.at + self.duration - time)) / RAMP
        return 0.0, 0.0, 0.0, 0.0, math.sin(share * self.angle / 2), 0.0, math.cos(share * self.angle / 2)


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Poses joined by straight lines."""

    times: Floats  #: (n,), seconds, ascending.
    poses: Floats  #: (3, n): x, y and unwrapped yaw.
    jumps: tuple[int, ...] = ()  #: The wheels feel nothing between each of these samples and the next.
    pitch: Pitch | None = None  #: Set it last: the methods that join and cut trajectories leave it out.

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    def sample(self, times: Floats | float) -> Floats:
        """(3, n), or (3,) for one time: x, y and unwrapped yaw."""
        return np.array([np.interp(times, self.times, axis) for axis in self.poses])

    def at(self, time: float) -> Pose:
        x, y, yaw = self.sample(time).tolist()
        return x, y, wrap(yaw)

    def then(self, other: "Trajectory") -> "Trajectory":
        """This, then `other`. If that starts somewhere else, the robot has been kidnapped."""
        count = len(self.times)
        turns = round((self.poses[2, -1] - other.poses[2, 0]) / math.tau)
        return Trajectory(
            np.concatenate([self.times, other.times + self.duration + INSTANT]),
            np.hstack([self.poses, other.poses + np.array([[0], [0], [turns * math.tau]])]),
            (*self.jumps, count - 1, *(count + jump for jump in other.jumps)),
        )

    def until(self, time: float) -> "Trajectory":
        times = np.append(self.times[self.times < time], time)
        return Trajectory(times, self.sample(times), tuple(j for j in self.jumps if j < len(times) - 1))

    def halted(self, at: float, duration: float) -> "Trajectory":
        """With a dead stop of `duration` seconds, at the first sample from `at` seconds."""
        i = int(np.searchsorted(self.times, at))
        return Trajectory(
            np.concatenate([self.times[: i + 1], self.times[i:] + duration]),
            np.hstack([self.poses[:, : i + 1], self.poses[:, i:]]),
            tuple(jump + (jump >= i) for jump in self.jumps),
        )

    def then_park(self, duration: float) -> "Trajectory":
        return self.then(park(self.at(self.duration), duration))


def park(pose: Pose, duration: float, turn_rate: float = 0.0) -> Trajectory:
    """Stand still, or spin on the spot at `turn_rate` rad/s."""
    times = np.linspace(0, duration, 2 + int(duration * 50))
    return Trajectory(times, np.array(pose)[:, None] + np.outer((0, 0, turn_rate), times))


def drive(
    route: Floats,
    duration: float | None = None,
    speed: float = 0.8,
    start: float = 0.0,
    facing: Facing = "forwards",
    loop: bool = True,
) -> Trajectory:
    """Follow the corners `route` (n, 2) from rest at up to `speed` m/s, slowing for turns.

    A `loop` is entered `start` metres along, and driven for `duration` seconds or else for one lap.
    Otherwise the robot stops at the last corner. Facing "anywhere" takes an omnidirectional base.
    """
    lap = float(_distances(np.vstack([route, route[:1]]))[-1])
    if loop:
        start %= lap
        length = lap if duration is None else duration * speed + speed**2 / ACCELERATION + 1
        route = np.tile(route, (math.ceil((start + length) / lap) + 2, 1))
    path = _rounded(route - route[0])
    along = _distances(path)
    distances = np.arange(start, start + length if loop else along[-1], SPACING)
    x, y = (np.interp(distances, along, axis) for axis in path.T)

    heading = _heading(x, y)
    weave = (
        WEAVE * np.sin(math.tau * distances / WEAVE_LENGTH) * np.minimum(1, (along[-1] - distances) / 2) ** 2
    )
    x, y = x - weave * np.sin(heading), y + weave * np.cos(heading)
    heading = _heading(x, y)
    times = _schedule(_distances(np.column_stack([x, y])), heading, speed)

    yaw = {
        "forwards": heading,
        "backwards": heading + math.pi,
        "anywhere": heading[0] + 1 + 0.1 * times + np.sin(0.4 * times),
    }[facing]
    whole = Trajectory(times, np.array([x + route[0, 0], y + route[0, 1], yaw]))
    return whole if duration is None else whole.until(duration)


def _distances(path: Floats) -> Floats:
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1)))


def _heading(x: Floats, y: Floats) -> Floats:
    return np.unwrap(np.arctan2(np.gradient(y), np.gradient(x)))


def _rounded(corners: Floats) -> Floats:
    """The same path with a parabola across each corner."""
    share = np.linspace(0, 1, 200)[:, None]
    pieces = [corners[:1]]
    for before, corner, after in zip(corners, corners[1:], corners[2:], strict=False):
        back, ahead = math.dist(before, corner), math.dist(corner, after)
        cut = min(CORNER, 0.49 * back, 0.49 * ahead)
        entry, leaving = (before - corner) * cut / back, (after - corner) * cut / ahead
        pieces.append(corner + (1 - share) ** 2 * entry + share**2 * leaving)
    return np.vstack([*pieces, corners[-1:]])


def _schedule(distances: Floats, heading: Floats, speed: float) -> Floats:
    """When each sample of a path is reached, within the limits on speed, turn rate and acceleration."""
    turn_rate = max(1.0, speed)  # rad/s: fast robots also turn fast.
    curvature = np.abs(np.gradient(heading, distances))
    squared = (turn_rate / np.maximum(curvature, turn_rate / speed)) ** 2
    squared[[0, -1]] = 0
    gain = 2 * ACCELERATION * distances
    speeding_up = np.minimum.accumulate(squared - gain) + gain
    slowing_down = np.minimum.accumulate((squared + gain)[::-1])[::-1] - gain
    speeds = np.sqrt(np.maximum(0, np.minimum(speeding_up, slowing_down)))
    return np.append(0, np.cumsum(2 * np.diff(distances) / (speeds[1:] + speeds[:-1])))
