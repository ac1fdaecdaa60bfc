"""Planar poses as (x, y, yaw) in metres and radians."""

import math
from typing import TypeVar

import numpy as np

from ckis_ros.numerics.arrays import Floats

#: x, y and yaw. In space z, roll and pitch follow: see `se3`.
Pose = tuple[float, ...]

Angle = TypeVar("Angle", float, Floats)

IDENTITY: Pose = (0.0, 0.0, 0.0)


def wrap(angle: Angle) -> Angle:
    """The same direction, in [-π, π)."""
    return (angle + math.pi) % math.tau - math.pi


def compose(a: Pose, b: Pose) -> Pose:
    """Pose `b`, given in the frame of `a`, in the frame that `a` is given in."""
    c, s = math.cos(a[2]), math.sin(a[2])
    return a[0] + c * b[0] - s * b[1], a[1] + s * b[0] + c * b[1], wrap(a[2] + b[2])


def between(a: Pose, b: Pose) -> Pose:
    """Pose `b` in the frame of `a`."""
    c, s = math.cos(a[2]), math.sin(a[2])
    dx, dy = b[0] - a[0], b[1] - a[1]
    return c * dx + s * dy, c * dy - s * dx, wrap(b[2] - a[2])


def inverse(pose: Pose) -> Pose:
    return between(pose, IDENTITY)


def transform(pose: Pose, points: Floats) -> Floats:
    """Points (n, 2), given in the frame of `pose`, in the frame that `pose` is given in."""
    c, s = math.cos(pose[2]), math.sin(pose[2])
    return points @ np.array([[c, s], [-s, c]]) + pose[:2]
