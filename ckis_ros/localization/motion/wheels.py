"""Wheel odometry: its noise, and leaps that no robot could make."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import IDENTITY, Pose, between
from ckis_ros.localization.motion.base import FAULTY, ROUGH, USUAL, NoiseScales
from ckis_ros.localization.motion.prediction import SMALL_WHEELS
from ckis_ros.localization.settings import Settings
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, subroutine

SCALE_ERROR = 0.03  #: Wheel radii are off by this much, the same way all day.
ROUGHNESS = 4.0**2  #: The rough noise's variance, relative to the usual.
LEAP_IS_REAL = math.log(1e-3)  #: The log chance that the robot did move as far as a leap says.

_USUAL_ALPHA = 0.2
_JOLT = 0.03**2  # Variance in m² and rad² of a fault, beyond what grows with the step.
_ACCELERATION = 6.0  # m/s² and rad/s².
_SLACK = 0.5  # Metres and radians: stamps jitter.
_TOP_SPEED = 50.0  # m/s, allowed until a speed has been seen.


class WheelReading(NamedTuple):
    stamp: float
    pose: Pose  #: The base in the odometry frame.
    velocity: Pose | None = None  #: In the base's frame, since the reading before.


class WheelMotion(NamedTuple):
    """From one reading to the next."""

    reading: WheelReading
    delta: Pose  #: The likeliest motion.
    #: What the wheels said, if that was a leap and `delta` supposes that the robot kept its speed. Odometry
    #: leaps when it is reset, but also when it has frozen and catches up.
    leap: Pose | None = None


def leap_allowance(seconds: float, speed_known: bool) -> float:
    """Metres or radians by which a real step may differ from keeping the same speed."""
    return _SLACK + _ACCELERATION * seconds**2 / 2 + (0.0 if speed_known else _TOP_SPEED * seconds)


def read_wheels(last: WheelReading, stamp: float, pose: Pose) -> WheelMotion:
    seconds = max(stamp - last.stamp, 0.0)
    dx, dy, turn = delta = between(last.pose, pose)
    vx, vy, spin = last.velocity or IDENTITY
    expected = vx * seconds, vy * seconds, spin * seconds
    allowed = leap_allowance(seconds, bool(last.velocity))
    # A base that was turning is no longer going the way that it was.
    swerve = math.hypot(expected[0], expected[1]) * (1 + min(abs(expected[2]), 1.0))
    miss = math.hypot(dx - expected[0], dy - expected[1])
    if miss > allowed + swerve or abs(turn) > allowed + abs(expected[2]):
        return WheelMotion(WheelReading(stamp, pose, last.velocity), expected, delta)
    velocity = (dx / seconds, dy / seconds, turn / seconds) if seconds > 1e-3 else last.velocity
    return WheelMotion(WheelReading(stamp, pose, velocity), delta)


def noise_rates(settings: Settings) -> Floats:
    """(3, 3): variances along the way, across it and of yaw; for each metre, radian and second.

    They grow with distance, and not with its square as AMCL's do, so the sensors' rate doesn't change them.
    """
    a1, a2, a3, a4, a5 = (alpha / _USUAL_ALPHA for alpha in settings.alphas)
    return np.array(
        [
            [a3 * 0.035**2, a4 * 0.014**2, 0.002**2],
            [a5 * 0.035**2 if settings.omnidirectional else 0.018**2, a4 * 0.014**2, 0.002**2],
            [a2 * 0.02**2, a1 * 0.035**2, 0.0015**2],
        ]
    )


@compiled
def wheel_noises(delta: Pose, seconds: float, rates: Floats, scales: NoiseScales) -> Floats:
    """(3, 3, 3): a step's usual, rough and faulty noise."""
    distance, turn = math.hypot(delta[0], delta[1]), abs(delta[2])
    # Some sensors never see the heading, so it must not fade while the wheels stand still.
    moving = min((distance + turn) / 0.1, 1.0)
    yaw_scale = scales.yaw * (SMALL_WHEELS / max(distance / max(seconds, 1e-3), SMALL_WHEELS)) ** 2
    along = scales.travel * (rates[0, 0] * distance + rates[0, 1] * turn + rates[0, 2] * seconds + 1e-10)
    across = scales.travel * (rates[1, 0] * distance + rates[1, 1] * turn + rates[1, 2] * seconds + 1e-10)
    yaw = rates[2, 0] * distance + rates[2, 1] * turn + rates[2, 2] * seconds * (moving > 0) + 1e-10
    yaw *= yaw_scale
    noises = np.empty((3, 3, 3))
    _fill_noise(noises[USUAL], delta, along, across, yaw)
    along, across, yaw = along * ROUGHNESS, across * ROUGHNESS, yaw * ROUGHNESS
    _fill_noise(noises[ROUGH], delta, along, across, yaw)
    # Wide enough for wheels that spin on the spot, or report the wrong direction.
    jolt = _JOLT * min(5 * seconds, 1.0)
    yaw += (0.5 * turn) ** 2 + _JOLT * moving * yaw_scale
    _fill_noise(noises[FAULTY], delta, along + distance**2 + jolt, across + jolt, yaw)
    return noises


@subroutine
def _fill_noise(noise: Floats, delta: Pose, along: float, across: float, yaw: float) -> None:
    """From variances about the direction of travel. A yaw error acts from halfway."""
    distance = math.hypot(delta[0], delta[1])
    c, s = (delta[0] / distance, delta[1] / distance) if distance > 0 else (1.0, 0.0)
    lever = distance / 2
    across += yaw * lever**2
    noise[0, 0] = along * c * c + across * s * s
    noise[1, 1] = along * s * s + across * c * c
    noise[2, 2] = yaw
    noise[0, 1] = noise[1, 0] = (along - across) * c * s
    noise[0, 2] = noise[2, 0] = -yaw * lever * s
    noise[1, 2] = noise[2, 1] = yaw * lever * c
