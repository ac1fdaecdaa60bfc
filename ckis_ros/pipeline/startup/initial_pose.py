"""Poses that the user gives."""

import math
from typing import Any, NamedTuple

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry import rigid
from ckis_ros.geometry.se2 import Pose, wrap
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.inputs.pose import DEFAULT_VARIANCES


class GivenPose(NamedTuple):
    """Where the user says that the base is on the map."""

    pose: Pose
    covariance: Floats  #: (3, 3)
    #: What odometry read when it held. None: it holds at the next measurement.
    odom: rigid.Rigid | None = None
    stamp: int | None = None  #: When that was, in nanoseconds.


def checked_pose(pose: Pose, covariance: Floats | None) -> GivenPose:
    """With a symmetric, positive covariance. Raises InputError."""
    x, y, yaw = map(float, pose)
    if not (abs(x) + abs(y) < rigid.MAX_DISTANCE and math.isfinite(yaw)):
        raise InputError(f"the initial pose ({x:g}, {y:g}, {yaw:g}) is not finite, or is absurdly far")
    matrix = np.zeros((3, 3)) if covariance is None else np.array(covariance, float)
    if not (np.abs(matrix) < 1e100).all():
        raise InputError("the initial pose's covariance is not finite")
    matrix = (matrix + matrix.T) / 2
    matrix += np.diag(np.where(matrix.diagonal() == 0, DEFAULT_VARIANCES, 0.0))
    if np.linalg.eigvalsh(matrix)[0] < -1e-6 * max(1.0, np.abs(matrix).max()):
        raise InputError("the initial pose's covariance is not positive semi-definite")
    matrix += np.diag(np.where(matrix.diagonal() < 0, DEFAULT_VARIANCES, 0.0))  # Rounding errors.
    return GivenPose((x, y, wrap(yaw)), matrix)


def pose_from_message(message: Any, global_frame: str) -> GivenPose:
    """From a geometry_msgs/PoseWithCovarianceStamped. Raises InputError."""
    frame = message.header.frame_id.lstrip("/")
    if frame != global_frame:
        raise InputError(f"the initial pose is in the frame {frame!r}, not the global frame {global_frame!r}")
    pose = message.pose.pose
    value = rigid.validated(rigid.from_fields(pose.position, pose.orientation))
    if value is None:
        raise InputError("the initial pose is not finite, is absurdly far, or has no unit quaternion")
    covariance = np.asarray(message.pose.covariance, float).reshape(6, 6)
    return checked_pose(rigid.planar(value), covariance[np.ix_((0, 1, 5), (0, 1, 5))])
