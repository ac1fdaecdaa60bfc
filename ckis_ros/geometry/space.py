"""What the filter needs to know about poses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ckis_ros.geometry import rigid, se2, se3
from ckis_ros.geometry.se2 import Pose
from ckis_ros.numerics.arrays import Array

#: Every space's coordinates start with x, y and yaw, so that a sensor written for the plane works in any.
YAW = 2
Z, ROLL, PITCH = 3, 4, 5  #: In space, these follow.


@dataclass(frozen=True, eq=False)
class PoseSpace:
    """Coordinates for poses. Nearby poses add and subtract as vectors, once their angles are wrapped.

    A velocity has the same axes, along and about those of the base.
    """

    axes: tuple[str, ...]
    is_angle: Array  #: (dof,) bool
    from_rigid: Callable[[rigid.Rigid], Pose]  #: The coordinates of a 3-D pose, less what the space lacks.
    to_rigid: Callable[[Pose], rigid.Rigid]
    compose: Callable[[Pose, Pose], Pose]  #: A pose, followed by a move in its own frame.
    inverse: Callable[[Pose], Pose]
    between: Callable[[Pose, Pose], Pose]  #: The move from one pose to another.

    @property
    def dof(self) -> int:
        return len(self.axes)

    @property
    def identity(self) -> Pose:
        return (0.0,) * len(self.axes)

    def __reduce__(self) -> str:
        """Spaces are told apart by identity, so a copy, or a pickle for another process, is the same one."""
        return "PLANE" if self is PLANE else "SPACE"


PLANE = PoseSpace(
    ("x", "y", "yaw"),
    np.array([False, False, True]),
    rigid.planar,
    rigid.from_planar,
    se2.compose,
    se2.inverse,
    se2.between,
)
SPACE = PoseSpace(
    ("x", "y", "yaw", "z", "roll", "pitch"),
    np.array([False, False, True, False, True, True]),
    se3.from_rigid,
    se3.to_rigid,
    se3.compose,
    se3.inverse,
    se3.between,
)


def space_of(pose: Pose) -> PoseSpace:
    return PLANE if len(pose) == 3 else SPACE


def position(pose: Pose) -> tuple[float, float, float]:
    """x, y and z, which is 0 in the plane."""
    return pose[0], pose[1], pose[Z] if len(pose) > Z else 0.0


def position_sigma(covariance: Array) -> float:
    """Metres: the root mean square error of the position, from a pose's covariance."""
    height = covariance.item(Z, Z) if len(covariance) > Z else 0.0
    return float((covariance.item(0, 0) + covariance.item(1, 1) + height) ** 0.5)
