"""What recent sweeps showed, in the motion source's own frame."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry import se3
from ckis_ros.localization.maps.matching import reach_of
from ckis_ros.localization.maps.surfels import FINEST_CELL, FLAT, WEIGHT, Levels, build_levels
from ckis_ros.numerics.arrays import Floats, Singles
from ckis_ros.numerics.rotations import gap_between

_KEYFRAMES = 10
_CELLS = 18.0  # So many span the mean range.
_KEYFRAME_CELLS, _KEYFRAME_RADIANS = 2.0, 0.35


class Keyframe(NamedTuple):
    pose: Floats  #: (4, 4)
    points: Singles  #: As Sweep.points, de-skewed about `pose`.

    def seen_from(self, origin: Floats) -> Floats:
        """Its points (3, n) in a frame with that pose (4, 4)."""
        relative = se3.relative(origin, self.pose)
        return np.asarray(relative[:3, :3] @ self.points[:3] + relative[:3, 3:])


class Scenery:
    """The last few keyframes of each lidar. It is never changed, and makes surfels only if they are asked
    for."""

    def __init__(self, keyframes: dict[str, tuple[Keyframe, ...]], cell: float = FINEST_CELL) -> None:
        self.keyframes, self._cell = keyframes, cell

    def with_keyframe(self, source: str, keyframe: Keyframe) -> "Scenery":
        own = (*self.keyframes.get(source, ())[1 - _KEYFRAMES :], keyframe)
        return Scenery({**self.keyframes, source: own}, max(reach_of(keyframe.points) / _CELLS, FINEST_CELL))

    def ends_with(self, source: str, keyframe: Keyframe) -> bool:
        return source in self.keyframes and self.keyframes[source][-1] is keyframe

    def has_left(self, source: str, pose: Floats) -> bool:
        """Whether a pose is far enough from that lidar's last keyframe to be the next."""
        if source not in self.keyframes:
            return True
        x, y, z, a, b, c = gap_between(self.keyframes[source][-1].pose, pose).tolist()
        moved = (x * x + y * y + z * z) / (_KEYFRAME_CELLS * self._cell) ** 2
        return bool(moved + (a * a + b * b + c * c) / _KEYFRAME_RADIANS**2 > 1)

    @cached_property
    def levels(self) -> Levels:
        points = np.hstack([one.seen_from(np.eye(4)) for own in self.keyframes.values() for one in own])
        return build_levels(np.ascontiguousarray(points.T, np.float32), self._cell)

    @property
    def flatness(self) -> float:
        """The share of its surfels that are flat."""
        return float(np.mean(self.levels[0].surfels[:, WEIGHT] > FLAT))


NOTHING = Scenery({})
