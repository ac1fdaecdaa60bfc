"""The accounts of a step that a scan chooses between, and what is left unknown once it has."""

import math

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.motion.base import FAULTY, ROUGH, USUAL, NoiseScales
from ckis_ros.localization.motion.registration import Starts
from ckis_ros.localization.motion.wheels import wheel_noises
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.matrices import invert_3x3

#: Velocity is a random walk, with these variances a second along x, along y and in yaw.
_ACCELERATION = np.array([0.35**2, 0.25**2, 0.8**2])
_ABRUPT = 9.0  # The factor on those variances when the robot brakes hard or swerves.
#: Real wheels are rougher from scan to scan than over a metre, since stamps jitter. Factors on their
#: variances.
_WHEEL_ROUGHNESS = np.array([3.0, 12.0, 12.0])
_NUDGE = np.array([0.002**2, 0.002**2, 0.001**2])  # Variances of a motion that no wheel feels.
_ROLLING = np.array([0.015**2, 0.01**2, 0.012**2])  # More, once they turn at all: slow ones are the roughest.
_SCAN_NOISE = np.array([0.01**2, 0.01**2, 0.004**2])  # Of one scan's pose.

#: Log chances that momentum is right and the wheels are not: when the wheels change speed smoothly, and when
#: they do so abruptly, as in a stall. And of each motion that neither foretold.
_SMOOTH_SLIP, _ABRUPT_SLIP, _UNFORETOLD = -7.0, -1.0, -7.0
_STEADY_METRES, _STEADY_RADIANS = 0.03, 0.04
_HEADINGS = np.array([0.0, 0.15, -0.15, 0.3, -0.3, 0.5, -0.5])
_WIDE_HEADINGS = np.array([0.7, -0.7, 0.9, -0.9, 1.1, -1.1])

#: Lidar odometry's drift, and the map's warp: variances of x, y and yaw for each metre, and for each radian.
_DRIFT = np.array([[0.015**2, 0.015**2, 0.005**2], [0.01**2, 0.01**2, 0.005**2]])
#: A match's information is tempered against moving things. Its real information is this many times more.
_UNTEMPERED = 3.0
_KEYFRAME = 0.25  # Metres. Scans within it are matched to the same surfels, so their errors don't add up.


@compiled
def likely_starts(
    origin: Pose,
    reckoned: Pose,
    has_wheels: bool,
    velocity: Pose,
    velocity_covariance: Floats,
    seconds: float,
    rates: Floats,
) -> tuple[Starts, bool]:
    """Dead reckoning's account and then momentum's; and whether there are wheels that agree with momentum."""
    deltas, covariances, log_shares = np.empty((2, 3)), np.empty((2, 3, 3)), np.zeros(2)
    half = velocity[2] * seconds / 2
    deltas[1, 0] = (math.cos(half) * velocity[0] - math.sin(half) * velocity[1]) * seconds
    deltas[1, 1] = (math.sin(half) * velocity[0] + math.cos(half) * velocity[1]) * seconds
    deltas[1, 2] = 2 * half
    deltas[0, 0], deltas[0, 1], deltas[0, 2] = reckoned
    wheels = wheel_noises(reckoned, seconds, rates, NoiseScales(1.0, 1.0, 1.0, 1.0))[USUAL]
    rolling = min((math.hypot(reckoned[0], reckoned[1]) + abs(reckoned[2])) / 0.01, 1.0) ** 2
    for a in range(3):
        for b in range(3):
            covariances[0, a, b] = covariances[1, a, b] = velocity_covariance[a, b] * seconds**2
            if has_wheels:
                covariances[0, a, b] = wheels[a, b] * math.sqrt(_WHEEL_ROUGHNESS[a] * _WHEEL_ROUGHNESS[b])
        walk = _ACCELERATION[a] * seconds**3 / 3
        covariances[0, a, a] += _NUDGE[a] + rolling * _ROLLING[a] if has_wheels else walk + _SCAN_NOISE[a]
        covariances[1, a, a] += _ABRUPT * walk + 4 * _SCAN_NOISE[a]
    gap = math.hypot(deltas[0, 0] - deltas[1, 0], deltas[0, 1] - deltas[1, 1])
    steady = has_wheels and gap < _STEADY_METRES and abs(deltas[0, 2] - deltas[1, 2]) < _STEADY_RADIANS
    log_shares[1] = _SMOOTH_SLIP if steady else _ABRUPT_SLIP
    return Starts(origin, deltas, covariances, log_shares), steady


def unlikely_starts(likely: Starts, leap: Pose, seconds: float) -> Starts:
    """For when the likely ones fail: the robot stood still, went backwards, leapt, or turned unawares."""
    reckoned, momentum = likely.deltas
    headings = np.concatenate([_HEADINGS, _WIDE_HEADINGS]) if seconds > 0.5 else _HEADINGS
    centre = reckoned if seconds > 0.5 else momentum
    turned = centre + np.outer(headings, (0.0, 0.0, 1.0))
    deltas = np.vstack([np.zeros(3), reckoned * (-1, -1, 1), reckoned, leap, turned])
    reach = max(0.2, min(math.hypot(*centre[:2]), 1.0))
    covariances = np.tile(np.diag([reach**2, reach**2, 0.2**2]), (len(deltas), 1, 1))
    return Starts(likely.origin, deltas, covariances, np.full(len(deltas), _UNFORETOLD))


@compiled
def momentum_noises(velocity_covariance: Floats, seconds: float) -> tuple[Floats, Floats]:
    """The noises (3, 3, 3) of a step at constant velocity, and the velocity's covariance after it.

    An unmeasured velocity stays wrong from step to step, so the position's variance grows as time cubed.
    """
    noises, after = np.zeros((3, 3, 3)), np.empty((3, 3))
    for a in range(3):
        for b in range(3):
            after[a, b] = velocity_covariance[a, b] + (_ACCELERATION[a] * seconds if a == b else 0.0)
    for a in range(3):
        for b in range(3):
            for k in range(3):
                noises[USUAL, a, b] += after[a, k] * after[b, k] / _ACCELERATION[k] * seconds
        noises[USUAL, a, a] += 1e-10
        for b in range(3):
            noises[ROUGH, a, b] = noises[FAULTY, a, b] = _ABRUPT * noises[USUAL, a, b]
    return noises, after


@compiled
def velocity_after(
    velocity: Pose, covariance: Floats, moved: Pose, information: Floats, seconds: float
) -> tuple[Pose, Floats]:
    """The velocity and its covariance, once a scan with that information has shown how the base `moved`."""
    gain = seconds / (seconds**2 + 0.03**2)  # Two lidars' scans may be too close in time to show it.
    c, s = math.cos(moved[2] / 2), math.sin(moved[2] / 2)
    forward, left = c * moved[0] + s * moved[1], c * moved[1] - s * moved[0]
    after = (
        velocity[0] + gain * (forward - velocity[0] * seconds),
        velocity[1] + gain * (left - velocity[1] * seconds),
        velocity[2] + gain * (moved[2] - velocity[2] * seconds),
    )
    return after, _fuse(covariance, information, seconds**2)


@compiled
def fused_noises(noises: Floats, information: Floats, delta: Pose, seconds: float) -> tuple[Floats, float]:
    """What remains of a step's noises after a match, and the share of its length that went unmeasured."""
    distance, turn = math.hypot(delta[0], delta[1]), abs(delta[2])
    trust = _UNTEMPERED / min(max(distance + turn, 1e-4) / _KEYFRAME, 1.0)
    fused = np.empty(noises.shape)
    for k in range(len(noises)):
        remaining = _fuse(noises[k], information, trust)
        for a in range(3):
            for b in range(3):
                fused[k, a, b] = remaining[a, b]
            fused[k, a, a] += (_DRIFT[0, a] * distance + _DRIFT[1, a] * turn) * (1.0 if k == USUAL else 4.0)
    held = 0.0
    for a in range(2):
        for b in range(2):
            held += delta[a] * information[a, b] * delta[b]
    return fused, 1 / (1 + held / (distance**2 + 1e-12) * 0.1**2)


@subroutine
def _fuse(covariance: Floats, information: Floats, factor: float) -> Floats:
    """(covariance⁻¹ + factor · information)⁻¹"""
    fused = np.empty((3, 3))
    invert_3x3(covariance, fused)
    for a in range(3):
        for b in range(3):
            fused[a, b] += factor * information[a, b]
    invert_3x3(fused, fused)
    return fused
