"""What the filter needs to know about poses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ckis_ros.geometry import rigid, se2
from ckis_ros.numerics.arrays import Array

#: Every space's coordinates start with x, y and yaw, so that a sensor written for the plane works in any.
YAW = 2


@dataclass(frozen=True, eq=False)
class PoseSpace:
    """Coordinates for poses. Nearby poses add and subtract as vectors, once their angles are wrapped."""

    axes: tuple[str, ...]
    is_angle: Array  #: (dof,) bool
    from_rigid: Callable[[rigid.Rigid], Any]  #: The coordinates of a 3-D pose, less what the space lacks.
    compose: Callable[[Any, Any], Any]  #: A pose, followed by a move in its own frame.
    inverse: Callable[[Any], Any]
    between: Callable[[Any, Any], Any]  #: The move from one pose to another.

    @property
    def dof(self) -> int:
        return len(self.axes)


PLANE = PoseSpace(
    ("x", "y", "yaw"), np.array([False, False, True]), rigid.planar, se2.compose, se2.inverse, se2.between
)
