"""Messages that hold planar poses. Stamps are in nanoseconds."""

import numpy as np

from ckis_ros.geometry.rigid import Rigid, from_planar
from ckis_ros.geometry.se2 import Pose
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.results import OdometryOutput
from ckis_ros.pipeline.wire.cdr import Writer

_UNMEASURED = 1e6  # The customary variance of an axis that odometry says nothing about.


def _spatial_rows(poses: Floats, columns: int) -> Floats:
    rows = np.zeros((len(poses), columns))
    rows[:, :2] = poses[:, :2]
    half = poses[:, 2] * 0.5
    rows[:, 5] = np.sin(half)
    rows[:, 6] = np.cos(half)
    return rows


def _spatial_covariance(covariance: Floats, others: float = 0.0) -> list[float]:
    """6 × 6 by rows, from (3, 3) over x, y and yaw. `others` is the variance of z, roll and pitch."""
    cells = [0.0] * 36
    cells[14] = cells[21] = cells[28] = others
    for row, values in zip((0, 6, 30), covariance.tolist(), strict=True):
        cells[row], cells[row + 1], cells[row + 5] = values
    return cells


def pose_with_covariance(stamp: int, frame: str, pose: Pose, covariance: Floats) -> bytes:
    """geometry_msgs/PoseWithCovarianceStamped; `covariance` is (3, 3), over x, y and yaw."""
    return (
        Writer().header(stamp, frame).doubles(*from_planar(pose), *_spatial_covariance(covariance)).finish()
    )


def odometry(stamp: int, parent: str, child: str, pose: Rigid, output: OdometryOutput) -> bytes:
    """nav_msgs/Odometry."""
    vx, vy, spin = output.velocity
    writer = Writer().header(stamp, parent).text(child)
    writer.doubles(*pose, *_spatial_covariance(output.pose_covariance, _UNMEASURED))
    writer.doubles(vx, vy, 0.0, 0.0, 0.0, spin, *_spatial_covariance(output.velocity_covariance, _UNMEASURED))
    return writer.finish()


def pose_array(stamp: int, frame: str, poses: Floats) -> bytes:
    """geometry_msgs/PoseArray of `poses` (n, 3)."""
    return Writer().header(stamp, frame).rows(_spatial_rows(poses, 7)).finish()


def particle_cloud(stamp: int, frame: str, poses: Floats, weights: Floats) -> bytes:
    """nav2_msgs/ParticleCloud of `poses` (n, 3) and `weights` (n,)."""
    rows = _spatial_rows(poses, 8)
    rows[:, 7] = weights
    return Writer().header(stamp, frame).rows(rows).finish()


def transform(stamp: int, parent: str, child: str, value: Rigid) -> bytes:
    """tf2_msgs/TFMessage with one transform."""
    return Writer().count(1).header(stamp, parent).text(child).doubles(*value).finish()
