"""One reading of a 3-D lidar."""

import math
from collections.abc import Callable

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.motion.inertial import ImuSamples
from ckis_ros.localization.motion.spatial.sweep import Sweep
from ckis_ros.localization.sensors.base import MapModel, Measurement
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled, subroutine

MAX_POINTS = 2000  #: Matching more would cost time, and gain little.
_CANDIDATES = 2 * MAX_POINTS
_TRIES = 4 * _CANDIDATES  # Most of a cloud may be beams with no return.
_NEAREST = 0.3  # Metres. Nearer returns are of the robot, or of whoever carries the lidar.
_COVERED, _SAMPLE = 0.7, 32  # A lidar that sees no further, in metres, is covered. So many points tell.
_VOXELS = 40.0  # So many span the mean range.
_SLOTS = 1 << 15


class PointScan(Measurement):
    """Returns in the base's frame, as `thin_cloud` leaves them. It is never changed."""

    def __init__(
        self,
        points: Singles,
        origin: tuple[float, float, float],
        times: Floats | None = None,
        path: Callable[[float], Pose] | None = None,
        imu: ImuSamples | None = None,
    ) -> None:
        """`origin` is the lidar's place on the base, and `times` (n,) are seconds from the stamp.

        `path` gives the base by odometry so many seconds after the stamp, relative to its pose at the stamp.
        """
        self.points, self.origin, self.is_blank = points, origin, not points.size
        timed, middle, half = np.zeros((4, points.shape[1]), np.float32), 0.0, 0.0
        timed[:3] = points
        if times is not None and len(times):
            first, last = float(times.min()), float(times.max())
            middle, half = (first + last) / 2, (last - first) / 2
            timed[3] = times - middle
        if points.size and np.abs(points[:, :_SAMPLE].T - origin).max(axis=1).mean() < _COVERED:
            timed = timed[:, :0].copy()
        self.view = Sweep(timed, middle, half, path, imu)

    def on_map(self, model: MapModel | None, velocity: Pose | None) -> Measurement:
        if model is None:
            raise InputError("a cloud needs a point-cloud map")
        return model.observe(self, velocity)


@compiled
def thin_cloud(x: Array, y: Array, z: Array, mount: Floats, near: float, far: float) -> tuple[Singles, Array]:
    """At most MAX_POINTS (3, m) in the base's frame, spread evenly over what was seen; and their indices.

    Any first few of them are an even sample too.
    """
    total, near = len(x), max(near, _NEAREST)
    seen, chosen = np.empty((3, _CANDIDATES), np.float32), np.empty(_CANDIDATES, np.int64)
    count, index, stride, ranges = 0, 0, _golden_stride(total), 0.0
    for _ in range(min(total, _TRIES)):
        square = x[index] ** 2 + y[index] ** 2 + z[index] ** 2
        if near * near < square < far * far:
            seen[0, count], seen[1, count], seen[2, count], chosen[count] = (
                x[index],
                y[index],
                z[index],
                index,
            )
            ranges += math.sqrt(square)
            count += 1
            if count == _CANDIDATES:
                break
        index += stride - (total if index + stride >= total else 0)

    per_metre, taken, kept = _VOXELS * count / (ranges + 1e-9), np.zeros(_SLOTS, np.bool_), 0
    for i in range(count):
        slot = math.floor(seen[0, i] * per_metre) * 73856093 ^ math.floor(seen[1, i] * per_metre) * 19349663
        slot = (slot ^ math.floor(seen[2, i] * per_metre) * 83492791) >> 3 & (_SLOTS - 1)
        seen[0, kept], seen[1, kept], seen[2, kept], chosen[kept] = (
            seen[0, i],
            seen[1, i],
            seen[2, i],
            chosen[i],
        )
        kept += not taken[slot] or count <= MAX_POINTS
        taken[slot] = True

    points, indices = (
        np.empty((3, min(kept, MAX_POINTS)), np.float32),
        np.empty(min(kept, MAX_POINTS), np.int64),
    )
    index, stride = 0, _golden_stride(kept)
    for i in range(len(indices)):
        for a in range(3):
            turned = (
                mount[a, 0] * seen[0, index] + mount[a, 1] * seen[1, index] + mount[a, 2] * seen[2, index]
            )
            points[a, i] = turned + mount[a, 3]
        indices[i] = chosen[index]
        index += stride - (kept if index + stride >= kept else 0)
    return points, indices


@subroutine
def _golden_stride(total: int) -> int:
    """Steps of this size, modulo `total`, reach every index once, and spread evenly from the start."""
    stride = int(0.381966 * total)
    while math.gcd(stride, total) > 1:
        stride += 1
    return stride
