"""Messages that hold poses. Stamps are in nanoseconds."""

import numpy as np

from ckis_ros.geometry import se3
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.se3 import FIXED_AXES
from ckis_ros.geometry.space import PITCH, PLANE, ROLL, SPACE, YAW, Z, space_of
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.results import OdometryOutput
from ckis_ros.pipeline.wire.cdr import Writer

_UNMEASURED = 1e6  # The customary variance of an axis that odometry says nothing about.
#: By degrees of freedom: where a ROS covariance has each entry of ours.
_CELLS = {
    dof: [6 * a + b for a in FIXED_AXES[:dof] for b in FIXED_AXES[:dof]] for dof in (PLANE.dof, SPACE.dof)
}


def _spatial_rows(poses: Floats, columns: int) -> Floats:
    """Each row starts with a geometry_msgs/Pose."""
    rows = np.zeros((len(poses), columns))
    rows[:, :2] = poses[:, :2]
    half = poses[:, YAW] * 0.5
    if poses.shape[1] == PLANE.dof:
        rows[:, 5], rows[:, 6] = np.sin(half), np.cos(half)
        return rows
    # A quaternion is two complex numbers, x + iy and w + iz, and yaw turns both by half its angle.
    roll, pitch, turn = poses[:, ROLL] * 0.5, poses[:, PITCH] * 0.5, np.exp(1j * half)
    cr, sr, cp, sp = np.cos(roll), np.sin(roll), np.cos(pitch), np.sin(pitch)
    xy, wz = turn * (sr * cp + 1j * cr * sp), turn * (cr * cp - 1j * sr * sp)
    rows[:, 2:7] = np.column_stack([poses[:, Z], xy.real, xy.imag, wz.imag, wz.real])
    return rows


def _spatial_covariance(covariance: Floats, others: float = 0.0) -> list[float]:
    """6 × 6 by rows, from the order of a pose's axes. `others` is the variance of the axes that it lacks."""
    cells = [0.0] * 36
    cells[14] = cells[21] = cells[28] = others
    for cell, value in zip(_CELLS[len(covariance)], covariance.ravel().tolist(), strict=True):
        cells[cell] = value
    return cells


def pose_with_covariance(stamp: int, frame: str, pose: Pose, covariance: Floats) -> bytes:
    """geometry_msgs/PoseWithCovarianceStamped; `covariance` is over the pose's coordinates."""
    space = space_of(pose)
    if space is PLANE:
        cells = _spatial_covariance(covariance)
    else:
        jacobian = se3.to_fixed_axes(pose)
        cells = (jacobian @ covariance @ jacobian.T).ravel().tolist()
    return Writer().header(stamp, frame).doubles(*space.to_rigid(pose), *cells).finish()


def odometry(stamp: int, parent: str, child: str, pose: Rigid, output: OdometryOutput) -> bytes:
    """nav_msgs/Odometry."""
    twist = [0.0] * 6
    for axis, speed in zip(FIXED_AXES, output.velocity, strict=False):
        twist[axis] = speed
    writer = Writer().header(stamp, parent).text(child)
    writer.doubles(*pose, *_spatial_covariance(output.pose_covariance, _UNMEASURED))
    writer.doubles(*twist, *_spatial_covariance(output.velocity_covariance, _UNMEASURED))
    return writer.finish()


def pose_array(stamp: int, frame: str, poses: Floats) -> bytes:
    """geometry_msgs/PoseArray of `poses` (n, dof)."""
    return Writer().header(stamp, frame).rows(_spatial_rows(poses, 7)).finish()


def particle_cloud(stamp: int, frame: str, poses: Floats, weights: Floats) -> bytes:
    """nav2_msgs/ParticleCloud of `poses` (n, dof) and `weights` (n,)."""
    rows = _spatial_rows(poses, 8)
    rows[:, 7] = weights
    return Writer().header(stamp, frame).rows(rows).finish()


def transform(stamp: int, parent: str, child: str, value: Rigid, earlier: int | None = None) -> bytes:
    """tf2_msgs/TFMessage with one transform, which is given at an `earlier` stamp too if there is one."""
    writer = Writer().count(1 if earlier is None else 2)
    for one in (stamp,) if earlier is None else (earlier, stamp):
        writer.header(one, parent).text(child).doubles(*value)
    return writer.finish()
