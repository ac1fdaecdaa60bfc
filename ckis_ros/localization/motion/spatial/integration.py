"""Dead reckoning in space, with an IMU's samples pre-integrated (Lupton and Sukkarieh, 2012) if it has
any."""

import math

import numpy as np

from ckis_ros.localization.motion.inertial import ImuSamples
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, in_place
from ckis_ros.numerics.matrices import assign
from ckis_ros.numerics.rotations import gap_between, rotated, turn

#: Where each vector starts in `rates`. The first three are in the base's axes, and gravity is in the poses'.
VELOCITY, SPIN, FORCE_BIAS, GRAVITY, SIZE = 0, 3, 6, 9, 12

NO_IMU = ImuSamples(np.zeros(1), np.zeros((1, 3)), np.zeros((1, 3)), np.zeros(3))

_MOST_STEPS = 400


@compiled
def integrate(
    pose: Floats, rates: Floats, start: float, times: Floats, imu: ImuSamples, accelerates: bool
) -> tuple[Floats, Floats]:
    """The base's poses (k, 4, 4) at `times` (k,), and the rates at the last, from those at the time `start`.

    It spins by SPIN plus the gyro's reading. Its VELOCITY is steady, unless it `accelerates` as the IMU
    reads; that is then the velocity of the IMU.
    """
    poses, now, after, read = np.empty((len(times), 4, 4)), np.empty((4, 4)), np.empty(SIZE), np.empty(6)
    assign(now, pose)
    for a in range(SIZE):
        after[a] = rates[a]
    lever = imu.lever if accelerates else np.zeros(3)
    _shift(now, lever, 1.0)
    vx, vy, vz = rotated(now, rates[0], rates[1], rates[2])
    for k in range(len(times)):
        steps = min(int(abs(times[k] - start) / (0.005 if len(imu.times) > 1 else 0.05)) + 1, _MOST_STEPS)
        seconds = (times[k] - start) / steps
        for _ in range(steps):  # The midpoint rule.
            _read(imu, start + seconds / 2, read)
            x, y, z = rotated(now, read[0] + rates[3], read[1] + rates[4], read[2] + rates[5])
            turn(now, x * seconds / 2, y * seconds / 2, z * seconds / 2)
            ax = ay = az = 0.0
            if accelerates:
                ax, ay, az = rotated(now, read[3] - rates[6], read[4] - rates[7], read[5] - rates[8])
                ax, ay, az = (ax + rates[9]) * seconds, (ay + rates[10]) * seconds, (az + rates[11]) * seconds
            else:
                vx, vy, vz = rotated(now, rates[0], rates[1], rates[2])
            now[0, 3] += (vx + ax / 2) * seconds
            now[1, 3] += (vy + ay / 2) * seconds
            now[2, 3] += (vz + az / 2) * seconds
            vx, vy, vz, start = vx + ax, vy + ay, vz + az, start + seconds
            turn(now, x * seconds / 2, y * seconds / 2, z * seconds / 2)
        assign(poses[k], now)
        _shift(poses[k], lever, -1.0)
    for a in range(3 if accelerates else 0):
        after[a] = now[0, a] * vx + now[1, a] * vy + now[2, a] * vz
    return poses, after


@in_place
def _shift(pose: Floats, lever: Floats, sign: float) -> None:
    x, y, z = rotated(pose, lever[0], lever[1], lever[2])
    pose[0, 3], pose[1, 3], pose[2, 3] = pose[0, 3] + sign * x, pose[1, 3] + sign * y, pose[2, 3] + sign * z


@in_place
def _read(imu: ImuSamples, time: float, read: Floats) -> None:
    """Fill in the rates and forces at a time. The first and last samples hold beyond the ends."""
    low, high = 0, len(imu.times) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if imu.times[middle] <= time else (low, middle)
    gap = imu.times[high] - imu.times[low]
    share = min(max((time - imu.times[low]) / gap, 0.0), 1.0) if gap > 0 else 0.0
    for a in range(3):
        read[a] = imu.rates[low, a] + share * (imu.rates[high, a] - imu.rates[low, a])
        read[3 + a] = imu.forces[low, a] + share * (imu.forces[high, a] - imu.forces[low, a])


@compiled
def steady_rates(start: Floats, end: Floats, seconds: float) -> Floats:
    """The velocity and spin (6,), in the base's axes, that lead from one pose to another."""
    gap, halfway, rates = gap_between(start, end), np.empty((4, 4)), np.empty(6)
    assign(halfway, start)
    turn(halfway, gap[3] / 2, gap[4] / 2, gap[5] / 2)
    half = math.sqrt(gap[3] ** 2 + gap[4] ** 2 + gap[5] ** 2) / 2 + 1e-9
    for a in range(6):
        first = 3 * (a // 3)
        along = halfway[0, a % 3] * gap[first] + halfway[1, a % 3] * gap[first + 1]
        rates[a] = (along + halfway[2, a % 3] * gap[first + 2]) / seconds
        rates[a] *= half / math.sin(half) if a < 3 else 1.0  # An arc is longer than its chord.
    return rates
