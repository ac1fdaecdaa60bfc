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
from ckis_ros.numerics.jit import compiled, portable

IDENTITY: Pose = (0.0,) * 6
#: Where each coordinate stands among x, y, z, and the turns about x, y and z.
FIXED_AXES = (0, 1, 5, 2, 3, 4)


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


@portable
def matrix(pose: Pose | Floats) -> Floats:
    """The homogeneous matrix (4, 4)."""
    cy, sy, cr, sr = math.cos(pose[2]), math.sin(pose[2]), math.cos(pose[4]), math.sin(pose[4])
    cp, sp, value = math.cos(pose[5]), math.sin(pose[5]), np.zeros((4, 4))
    value[0, 0], value[0, 1], value[0, 2] = cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr
    value[1, 0], value[1, 1], value[1, 2] = sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr
    value[2, 0], value[2, 1], value[2, 2] = -sp, cp * sr, cp * cr
    value[0, 3], value[1, 3], value[2, 3], value[3, 3] = pose[0], pose[1], pose[3], 1.0
    return value


@portable
def from_matrix(value: Floats) -> Pose:
    """From a homogeneous matrix (4, 4)."""
    yaw = math.atan2(value[1, 0], value[0, 0])
    c, s = math.cos(yaw), math.sin(yaw)
    roll = math.atan2(s * value[0, 2] - c * value[1, 2], c * value[1, 1] - s * value[0, 1])
    pitch = math.atan2(-value[2, 0], math.hypot(value[0, 0], value[1, 0]))
    return float(value[0, 3]), float(value[1, 3]), yaw, float(value[2, 3]), roll, pitch


@compiled
def relative(frame: Floats, pose: Floats) -> Floats:
    """A matrix (4, 4) in the frame of another. Rounding errors in its rotation are taken out."""
    value = np.zeros((4, 4))
    for a in range(3):
        for b in range(4):
            for k in range(3):
                value[a, b] += frame[k, a] * (pose[k, b] - (frame[k, 3] if b == 3 else 0.0))
    return matrix(from_matrix(value))


@portable
def to_fixed_axes(pose: Pose | Floats) -> Floats:
    """(6, 6): from a small change in a pose's coordinates to moves along, and turns about, the parent's x, y
    and z. A ROS covariance is over those."""
    c, s, level, jacobian = math.cos(pose[2]), math.sin(pose[2]), math.cos(pose[5]), np.zeros((6, 6))
    jacobian[0, 0] = jacobian[1, 1] = jacobian[2, 3] = jacobian[5, 2] = 1.0
    jacobian[3, 4], jacobian[4, 4], jacobian[5, 4] = c * level, s * level, -math.sin(pose[5])
    jacobian[3, 5], jacobian[4, 5] = -s, c
    return jacobian


@portable
def from_fixed_axes(pose: Pose | Floats) -> Floats:
    """The inverse of `to_fixed_axes`, kept finite at a pitch of ±90°."""
    c, s, level, jacobian = math.cos(pose[2]), math.sin(pose[2]), math.cos(pose[5]), np.zeros((6, 6))
    level = math.copysign(max(abs(level), 1e-2), level)
    jacobian[0, 0] = jacobian[1, 1] = jacobian[3, 2] = jacobian[2, 5] = 1.0
    jacobian[4, 3], jacobian[4, 4], jacobian[5, 3], jacobian[5, 4] = c / level, s / level, -s, c
    jacobian[2, 3], jacobian[2, 4] = math.sin(pose[5]) * c / level, math.sin(pose[5]) * s / level
    return jacobian
