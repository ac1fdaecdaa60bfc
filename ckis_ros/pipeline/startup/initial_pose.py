"""Poses that the user gives."""

import math
from typing import Any, NamedTuple

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry import rigid, se3
from ckis_ros.geometry.se2 import Pose, wrap
from ckis_ros.geometry.se3 import FIXED_AXES
from ckis_ros.geometry.space import PLANE, YAW, PoseSpace, position
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.inputs.pose import DEFAULT_VARIANCES

_VARIANCES = np.array([*DEFAULT_VARIANCES[:3], 0.25**2, 0.1**2, 0.1**2])  # For the axes that state none.
_UNKNOWN = 999.0, 3.0, 3.0  # Variances of z, roll and pitch from which they say nothing.


class GivenPose(NamedTuple):
    """Where the user says that the base is on the map."""

    pose: Pose  #: In a point-cloud map too it may be planar. Its height and tilt are then to be found.
    covariance: Floats  #: Over the axes of `pose`.
    #: What odometry read when it held. None: it holds at the next measurement.
    odom: rigid.Rigid | None = None
    stamp: int | None = None  #: When that was, in nanoseconds.


def checked_pose(pose: Pose, covariance: Floats | None, space: PoseSpace) -> GivenPose:
    """With a symmetric, positive covariance. Raises InputError."""
    pose, dof = tuple(map(float, pose)), len(pose)
    if dof not in (PLANE.dof, space.dof):
        more = (
            "z, roll and pitch need a point-cloud map" if space is PLANE else "z, roll and pitch may follow"
        )
        raise InputError(f"the initial pose has {dof} values: it takes x, y and yaw, and {more}")
    if not (sum(map(abs, position(pose))) < rigid.MAX_DISTANCE and all(map(math.isfinite, pose))):
        values = ", ".join(f"{value:g}" for value in pose)
        raise InputError(f"the initial pose ({values}) is not finite, or is absurdly far")
    matrix = np.zeros((dof, dof)) if covariance is None else np.array(covariance, float)
    if matrix.shape != (dof, dof):
        raise InputError(f"the initial pose has {dof} values, so its covariance must be {dof} × {dof}")
    if not (np.abs(matrix) < 1e100).all():
        raise InputError("the initial pose's covariance is not finite")
    matrix = (matrix + matrix.T) / 2
    matrix += np.diag(np.where(matrix.diagonal() == 0, _VARIANCES[:dof], 0.0))
    if np.linalg.eigvalsh(matrix)[0] < -1e-6 * max(1.0, np.abs(matrix).max()):
        raise InputError("the initial pose's covariance is not positive semi-definite")
    matrix += np.diag(np.where(matrix.diagonal() < 0, _VARIANCES[:dof], 0.0))  # Rounding errors.
    if dof == PLANE.dof:
        return GivenPose((pose[0], pose[1], wrap(pose[YAW])), matrix)
    return GivenPose(space.from_rigid(space.to_rigid(pose)), matrix)


def pose_from_message(message: Any, global_frame: str, space: PoseSpace) -> GivenPose:
    """From a geometry_msgs/PoseWithCovarianceStamped. Raises InputError.

    It is planar unless it states variances for z, roll and pitch, which RViz's 2D Pose Estimate does not.
    """
    frame = message.header.frame_id.lstrip("/")
    if frame != global_frame:
        raise InputError(f"the initial pose is in the frame {frame!r}, not the global frame {global_frame!r}")
    pose = message.pose.pose
    value = rigid.validated(rigid.from_fields(pose.position, pose.orientation))
    if value is None:
        raise InputError("the initial pose is not finite, is absurdly far, or has no unit quaternion")
    covariance = np.asarray(message.pose.covariance, float).reshape(6, 6)[np.ix_(FIXED_AXES, FIXED_AXES)]
    stated = covariance.diagonal()[PLANE.dof :]
    if space is PLANE or not ((stated > 0) & (stated < _UNKNOWN)).all():
        return checked_pose(rigid.planar(value), covariance[: PLANE.dof, : PLANE.dof], space)
    given = checked_pose(space.from_rigid(value), covariance, space)
    to_coordinates = np.linalg.pinv(se3.to_fixed_axes(given.pose)[list(FIXED_AXES)], 1e-3)
    return given._replace(covariance=to_coordinates @ given.covariance @ to_coordinates.T)
