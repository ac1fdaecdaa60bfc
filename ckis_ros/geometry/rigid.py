"""Rigid transforms in 3-D as tuples of floats, which at this size are ten times cheaper than arrays."""

import math
from typing import Any

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.numerics.arrays import Floats

#: x, y, z, qx, qy, qz, qw: a child frame's pose in its parent.
Rigid = tuple[float, float, float, float, float, float, float]

IDENTITY: Rigid = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
MAX_DISTANCE = 1e8  #: Metres. UTM and Earth-centred coordinates stay below 2e7.


def from_fields(position: Any, rotation: Any) -> Rigid:
    """From a message's Point or Vector3, and its Quaternion."""
    return position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w


def validated(rigid: Rigid) -> Rigid | None:
    """With its quaternion normalised; None if it is not finite, absurdly far, or far from a rotation."""
    x, y, z, qx, qy, qz, qw = rigid
    square = qx * qx + qy * qy + qz * qz + qw * qw
    if not (0.9 < square < 1.1 and abs(x) + abs(y) + abs(z) < MAX_DISTANCE):
        return None
    if abs(square - 1.0) < 1e-12:
        return rigid
    scale = square**-0.5
    return x, y, z, qx * scale, qy * scale, qz * scale, qw * scale


def multiply(a: Rigid, b: Rigid) -> Rigid:
    """`b`, given in the frame of `a`, in the frame that `a` is given in."""
    x, y, z, ax, ay, az, aw = a
    u, v, w, bx, by, bz, bw = b
    tx, ty, tz = 2.0 * (ay * w - az * v), 2.0 * (az * u - ax * w), 2.0 * (ax * v - ay * u)
    return (
        x + u + aw * tx + ay * tz - az * ty,
        y + v + aw * ty + az * tx - ax * tz,
        z + w + aw * tz + ax * ty - ay * tx,
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
        aw * bw - ax * bx - ay * by - az * bz,
    )


def invert(rigid: Rigid) -> Rigid:
    x, y, z, qx, qy, qz, qw = rigid
    return multiply((0.0, 0.0, 0.0, -qx, -qy, -qz, qw), (-x, -y, -z, 0.0, 0.0, 0.0, 1.0))


def interpolate(a: Rigid, b: Rigid, share: float) -> Rigid:
    """A straight line and the shorter turn, `share` of the way from `a` to `b`."""
    x, y, z, ax, ay, az, aw = a
    u, v, w, bx, by, bz, bw = b
    cosine = ax * bx + ay * by + az * bz + aw * bw
    if abs(cosine) > 1.0 - 1e-12:
        p, q = 1.0 - share, share
    else:
        angle = math.acos(abs(cosine))
        sine = math.sin(angle)
        p, q = math.sin(angle - share * angle) / sine, math.sin(share * angle) / sine
    if cosine < 0.0:
        q = -q
    return (
        x + share * (u - x),
        y + share * (v - y),
        z + share * (w - z),
        p * ax + q * bx,
        p * ay + q * by,
        p * az + q * bz,
        p * aw + q * bw,
    )


def angle_between(a: Rigid, b: Rigid) -> float:
    """Radians, from 0 to π: the turn from one attitude to the other."""
    return 2.0 * math.acos(min(abs(a[3] * b[3] + a[4] * b[4] + a[5] * b[5] + a[6] * b[6]), 1.0))


def planar(rigid: Rigid) -> Pose:
    """As seen from above."""
    x, y, _, qx, qy, qz, qw = rigid
    return x, y, math.atan2(2.0 * (qw * qz + qx * qy), qw * qw + qx * qx - qy * qy - qz * qz)


def from_planar(pose: Pose, z: float = 0.0) -> Rigid:
    """Level, at the height `z`."""
    x, y, yaw = pose
    return x, y, z, 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2)


def tilt(rigid: Rigid) -> Rigid:
    """Its roll and pitch alone: its pose in the level frame that has its origin and heading."""
    _, _, _, qx, qy, qz, qw = rigid
    if abs(qx) + abs(qy) < 1e-9:
        return IDENTITY
    _, _, yaw = planar(rigid)
    return multiply(from_planar((0.0, 0.0, -yaw)), (0.0, 0.0, 0.0, qx, qy, qz, qw))


def matrix(rigid: Rigid) -> Floats:
    """The homogeneous matrix (4, 4)."""
    x, y, z, a, b, c, w = rigid
    return np.array(
        [
            [1 - 2 * (b * b + c * c), 2 * (a * b - c * w), 2 * (a * c + b * w), x],
            [2 * (a * b + c * w), 1 - 2 * (a * a + c * c), 2 * (b * c - a * w), y],
            [2 * (a * c - b * w), 2 * (b * c + a * w), 1 - 2 * (a * a + b * b), z],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )
