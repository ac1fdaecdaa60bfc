"""What the motion source needs of a 3-D lidar's reading, and how its points are de-skewed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.maps.surfels import SurfelMap
from ckis_ros.localization.motion.inertial import ImuSamples
from ckis_ros.numerics.arrays import Floats, Singles
from ckis_ros.numerics.jit import compiled

FEWEST_POINTS = 30
KNOTS = 9  #: The base's path during a sweep is taken to be straight between so many poses.


class Sweep(NamedTuple):
    points: Singles  #: (4, n): x, y and z in the base's frame at the time, and seconds from `middle`.
    middle: float  #: Seconds from the stamp to halfway through,
    half: float  #: and from there to either end. Both are 0 if the points have no times.
    path: Callable[[float], Pose] | None  #: The base by odometry, so many seconds after the stamp.
    imu: ImuSamples | None
    map: SurfelMap | None = None


@compiled
def deskew(points: Singles, knots: Floats, half: float, to_stamp: bool) -> Singles:
    """Sweep.points in the base's frame at the middle of the sweep, or at its stamp.

    `knots` (KNOTS + 1, 4, 4) are the base's poses at even times through it and then at its stamp.
    """
    if not half and not to_stamp:
        return points
    moves, frame = np.zeros((KNOTS, 3, 4), np.float32), knots[KNOTS if to_stamp else KNOTS // 2]
    for k in range(KNOTS):
        for a in range(3):
            for b in range(4):
                for c in range(3):
                    moves[k, a, b] += frame[c, a] * (knots[k, c, b] - (frame[c, 3] if b == 3 else 0.0))
    placed, per_second = (
        np.empty(points.shape, np.float32),
        float32((KNOTS - 1) / (2 * half) if half else 0.0),
    )
    for i in range(points.shape[1]):
        phase = points[3, i] * per_second + float32((KNOTS - 1) / 2)
        k = max(min(int(phase), KNOTS - 2), 0)
        share, x, y, z = phase - float32(k), points[0, i], points[1, i], points[2, i]
        for a in range(3):
            before = moves[k, a, 0] * x + moves[k, a, 1] * y + moves[k, a, 2] * z + moves[k, a, 3]
            after = (
                moves[k + 1, a, 0] * x + moves[k + 1, a, 1] * y + moves[k + 1, a, 2] * z + moves[k + 1, a, 3]
            )
            placed[a, i] = before + share * (after - before)
        placed[3, i] = points[3, i]
    return placed
