"""Poses in space as (x, y, yaw, z, roll, pitch) in metres and radians.

The angles are about fixed axes, as in a URDF: roll about x, then pitch about y, then yaw about z. At a pitch
of ±90° roll and yaw are the same turn, so a covariance over them means little within a few degrees of it.
"""

import math

import numpy as np

from ckis_ros.geometry import rigid
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.numerics.arrays import Floats

IDENTITY: Pose = (0.0,) * 6


def to_rigid(pose: Pose) -> Rigid:
    x, y, yaw, z, roll, pitch = pose
    cr, sr = math.cos(roll / 2), math.sin(roll / 2)
    cp, sp = math.cos(pitch / 2), math.sin(pitch / 2)
    cy, sy = math.cos(yaw / 2), math.sin(yaw / 2)
    return (
        x,
        y,
        z,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    )


def from_rigid(value: Rigid) -> Pose:
    """Exact at any pitch: the angles come from their half sum and half difference (Bernardes and Viollet,
    2022)."""
    x, y, z, qx, qy, qz, qw = value
    half_sum, half_gap = math.atan2(qz + qx, qw - qy), math.atan2(qz - qx, qw + qy)
    pitch = 2 * math.atan2(math.hypot(qw + qy, qz - qx), math.hypot(qw - qy, qz + qx)) - math.pi / 2
    yaw, roll = math.remainder(half_sum + half_gap, math.tau), math.remainder(half_sum - half_gap, math.tau)
    return x, y, yaw, z, roll, pitch


def compose(a: Pose, b: Pose) -> Pose:
    """Pose `b`, given in the frame of `a`, in the frame that `a` is given in."""
    return from_rigid(rigid.multiply(to_rigid(a), to_rigid(b)))


def between(a: Pose, b: Pose) -> Pose:
    """Pose `b` in the frame of `a`."""
    return from_rigid(rigid.multiply(rigid.invert(to_rigid(a)), to_rigid(b)))


def inverse(pose: Pose) -> Pose:
    return from_rigid(rigid.invert(to_rigid(pose)))


def matrix(pose: Pose) -> Floats:
    """The homogeneous matrix (4, 4)."""
    return rigid.matrix(to_rigid(pose))


def from_matrix(value: Floats) -> Pose:
    """From a homogeneous matrix (4, 4)."""
    (xx, xy, xz, x), (yx, yy, yz, y), (zx, _, _, z), _ = value.tolist()
    yaw = math.atan2(yx, xx)
    c, s = math.cos(yaw), math.sin(yaw)
    return x, y, yaw, z, math.atan2(s * xz - c * yz, c * yy - s * xy), math.atan2(-zx, math.hypot(xx, yx))


def to_fixed_axes(pose: Pose) -> Floats:
    """(6, 6): from a small change in a pose's coordinates to moves along, and turns about, the parent's x, y
    and z. A ROS covariance is over those."""
    _, _, yaw, _, _, pitch = pose
    c, s, level = math.cos(yaw), math.sin(yaw), math.cos(pitch)
    jacobian = np.zeros((6, 6))
    jacobian[0, 0] = jacobian[1, 1] = jacobian[2, 3] = jacobian[5, 2] = 1.0
    jacobian[3:, 4] = c * level, s * level, -math.sin(pitch)
    jacobian[3:5, 5] = -s, c
    return jacobian
