"""Odometry readings become steps, and leaps that no robot could make are questioned."""

import math
from typing import NamedTuple

from ckis_ros.geometry.se2 import IDENTITY, Pose, between, compose
from ckis_ros.localization.motion import Step

_ACCELERATION = 6.0  # m/s² and rad/s².
_SLACK = 0.5  # Metres and radians: stamps jitter.
_TOP_SPEED = 50.0  # m/s, allowed until a speed has been seen.
_LEAP_IS_REAL = math.log(1e-3)


class Reading(NamedTuple):
    stamp: float
    pose: Pose  #: The base in the odometry frame.
    velocity: Pose | None = None  #: In the base's frame, since the reading before.


def steps_to(last: Reading, anchor: Pose, stamp: float, pose: Pose) -> tuple[list[Step], Reading]:
    """How the base may have moved since odometry read `anchor`, the likeliest first; and the new reading.

    After a leap, as when odometry resets, the robot most likely just kept its speed. But odometry that
    froze and caught up leaps too, so both readings go to the sensors.
    """
    seconds = max(stamp - last.stamp, 0.0)
    dx, dy, turn = between(last.pose, pose)
    vx, vy, spin = last.velocity or IDENTITY
    expected = vx * seconds, vy * seconds, spin * seconds
    allowed = _SLACK + _ACCELERATION * seconds**2 / 2 + (0.0 if last.velocity else _TOP_SPEED * seconds)
    measured = Step(between(anchor, pose), seconds)
    # A base that was turning is no longer going the way that it was.
    swerve = math.hypot(expected[0], expected[1]) * (1 + min(abs(expected[2]), 1.0))
    miss = math.hypot(dx - expected[0], dy - expected[1])
    if miss > allowed + swerve or abs(turn) > allowed + abs(expected[2]):
        coasted = Step(between(anchor, compose(last.pose, expected)), seconds, suspect=True)
        return [coasted, measured._replace(log_share=_LEAP_IS_REAL)], Reading(stamp, pose, last.velocity)
    velocity = (dx / seconds, dy / seconds, turn / seconds) if seconds > 1e-3 else last.velocity
    return [measured], Reading(stamp, pose, velocity)
