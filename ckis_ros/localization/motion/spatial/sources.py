"""Gathers what odometry and the IMU say of the motion up to a sweep, and leaves out what can't be used."""

import math

import numpy as np

from ckis_ros.geometry import se3
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import ROLL, YAW, position
from ckis_ros.localization.motion.inertial import ImuSamples
from ckis_ros.localization.motion.spatial.accounts import G, Sources
from ckis_ros.localization.motion.spatial.imu_check import ImuCheck
from ckis_ros.localization.motion.spatial.integration import SIZE, integrate, steady_rates
from ckis_ros.localization.motion.spatial.sweep import Sweep
from ckis_ros.localization.motion.wheels import leap_allowance
from ckis_ros.numerics.arrays import Floats

_SHORTEST = 1e-3  # Seconds. Two lidars' sweeps may have the same middle.
_LONGEST_SILENCE = 0.11  # Seconds without a sample that an IMU may leave. It may be late by one sweep.
_ABOUT_GRAVITY = 0.6, 1.8  # The mean force, in g.
_IDENTITY = np.eye(4)


def odom_at_middle(odom: Pose | None, sweep: Sweep) -> Floats | None:
    if odom is None:
        return None
    return se3.matrix(se3.compose(odom, sweep.path(sweep.middle)) if sweep.path and sweep.middle else odom)


def could_be(delta: Pose, velocity: Pose | None, seconds: float) -> bool:
    """Whether a robot could make that step. Odometry leaps when it is reset."""
    allowance, kept = leap_allowance(seconds, velocity is not None), velocity or se3.IDENTITY
    moves = math.hypot(*position(delta)) - math.hypot(*position(kept)) * seconds
    turns = math.hypot(delta[YAW], *delta[ROLL:]) - math.hypot(kept[YAW], *kept[ROLL:]) * seconds
    return max(moves, turns) < allowance


def gather(
    sweep: Sweep, odom: Pose | None, start: float, old: Floats | None, velocity: Pose | None
) -> Sources:
    """`start` is in seconds from the stamp. Odometry then read `old` (4, 4), and the base had that
    `velocity`."""
    start = start if abs(sweep.middle - start) > _SHORTEST else sweep.middle - _SHORTEST
    seconds, odometry, new = sweep.middle - start, None, odom_at_middle(odom, sweep)
    if old is not None and new is not None:
        step = within = steady_rates(old, new, seconds)
        if sweep.path and sweep.half:
            first, last = (se3.matrix(sweep.path(sweep.middle + side * sweep.half)) for side in (-1, 1))
            within = steady_rates(first, last, 2 * sweep.half)
        spans = (step, abs(seconds)), (within, 2 * sweep.half)
        if all(could_be(tuple(rates[list(se3.FIXED_AXES)] * span), velocity, span) for rates, span in spans):
            odometry = np.array([step, within])

    imu = sweep.imu
    if imu is None or not _covers(imu, min(start, sweep.middle - sweep.half), sweep.middle + sweep.half):
        return Sources(start, sweep.middle, sweep.half, odometry, None, False, False)
    force = math.sqrt(np.vdot(imu.forces, imu.forces) / len(imu.forces))
    low, high = _ABOUT_GRAVITY
    if in_g := low < force < high:
        imu = imu._replace(forces=G * imu.forces)
    return Sources(start, sweep.middle, sweep.half, odometry, imu, in_g or low < force / G < high, in_g)


def _covers(imu: ImuSamples, start: float, end: float) -> bool:
    inside = imu.times[(imu.times > start) & (imu.times < end)]
    near = len(imu.times) > 1 and imu.times[0] < end and imu.times[-1] > start - _LONGEST_SILENCE
    return bool(near and np.diff(inside, prepend=start, append=end).max() < _LONGEST_SILENCE)


def checked(check: ImuCheck, sources: Sources, start: Floats, end: Floats) -> ImuCheck:
    """With the step that the lidar showed, from one pose (4, 4) to another."""
    imu, ends = sources.imu, np.array([sources.start, sources.middle])
    if imu is None or imu.times[-1] < sources.middle:
        return check
    turned = integrate(_IDENTITY, np.zeros(SIZE), sources.start, ends[1:], imu, False)[0][0]
    before, after = imu.rates[np.searchsorted(imu.times, ends).clip(max=len(imu.times) - 1)]
    lidar, gyro = steady_rates(start, end, 1.0)[3:], steady_rates(_IDENTITY, turned, 1.0)[3:]
    return check.after(lidar, gyro, after - before, sources.middle - sources.start)
