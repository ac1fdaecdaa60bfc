"""The noises (3, 6, 6) of a step in space, over a pose's coordinates in the frame of its start."""

import math

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.se3 import FIXED_AXES
from ckis_ros.localization.motion.base import FAULTY, ROUGH, USUAL
from ckis_ros.localization.motion.steps import from_base_axes
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled
from ckis_ros.numerics.matrices import sandwich, transposed

#: Variances for each metre, radian and second. Most odometry knows nothing of slopes.
_RECKONED = np.square(
    [
        [0.04, 0.03, 0.02, 0.05, 0.04, 0.04],
        [0.015, 0.015, 0.04, 0.01, 0.02, 0.02],
        [0.002, 0.002, 0.002, 0.002, 0.002, 0.002],
    ]
)
_WALK = np.square([0.35, 0.25, 0.5, 0.15, 0.15, 0.15])  # Of the velocity, for each second.
_DRIFT = np.square([0.015, 0.015, 0.003, 0.015, 0.003, 0.003])  # Of lidar odometry, for each metre.


def reckoned_noises(
    delta: Pose, seconds: float, velocity_covariance: Floats | None = None, unseen: float = 0.0
) -> Floats:
    """By odometry; or at a velocity with that covariance, which has gone `unseen` for so many seconds."""
    x, y, yaw, z, roll, pitch = delta
    variances = np.array([math.hypot(x, y, z), math.hypot(yaw, roll, pitch), seconds]) @ _RECKONED + 1e-10
    if velocity_covariance is not None:  # It stays wrong from step to step.
        variances += (2 * velocity_covariance.diagonal() + _WALK * unseen) * unseen * seconds
    return _with_tails(np.diag(variances))


@compiled
def measured_noises(covariance: Floats, start: Floats, delta: Pose, drifts: bool) -> Floats:
    """From the `covariance` (6, 6) of a correction, in the frame in which the step has that `start` (4,
    4)."""
    noise = sandwich(transposed(from_base_axes(start)), covariance)
    distance = math.sqrt(delta[0] ** 2 + delta[1] ** 2 + delta[3] ** 2)
    for a in range(6):
        noise[a, a] += _DRIFT[a] * distance * drifts
    return _with_tails(noise)


@compiled
def _with_tails(usual: Floats) -> Floats:
    noises = np.empty((3, 6, 6))
    for a in range(6):
        for b in range(6):
            noises[USUAL, a, b] = usual[a, b]
            noises[ROUGH, a, b], noises[FAULTY, a, b] = 9 * usual[a, b], 100 * usual[a, b]
    return noises


@compiled
def velocity_of(twist: Floats, covariance: Floats) -> tuple[Pose, Floats]:
    """An Odometer's velocity and its covariance, from a Foresight's `twist` and `covariance`."""
    own = np.empty((6, 6))
    for a in range(6):
        for b in range(6):
            own[a, b] = covariance[6 + FIXED_AXES[a], 6 + FIXED_AXES[b]]
    return (twist[0], twist[1], twist[5], twist[2], twist[3], twist[4]), own
