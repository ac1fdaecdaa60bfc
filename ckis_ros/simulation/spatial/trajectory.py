"""Where the base really is, and how it moves, at any time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.spatial.transform import Rotation

from ckis_ros.geometry.rigid import IDENTITY, Rigid, matrix
from ckis_ros.numerics.arrays import Floats


class Poses(NamedTuple):
    positions: Floats  #: (n, 3)
    rotations: Floats  #: (n, 3, 3)

    def of(self, mount: Rigid) -> "Poses":
        """Those of something that is fixed at `mount` in the moving frame."""
        return Poses(self.positions + self.rotations @ mount[:3], self.rotations @ matrix(mount)[:3, :3])


class Rates(NamedTuple):
    """Each is (n, 3), along the axes of the base."""

    velocity: Floats
    acceleration: Floats  #: Of its origin, as seen from the ground. Gravity is not in it.
    angular_velocity: Floats
    angular_acceleration: Floats


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Smooth legs, with a kidnapping from each to the next. `motion.py` makes them."""

    legs: tuple[BSpline, ...]  #: From the leg's own time to x, y, z, roll, pitch and yaw in the world.
    starts: tuple[float, ...]  #: Of each leg, in seconds.
    duration: float
    frame: Rigid = IDENTITY  #: The world's pose in the frame that poses are given in.

    @classmethod
    def through(cls, times: Floats, poses: Floats) -> "Trajectory":
        """A quintic spline through `poses` (n, 6), whose angles are about fixed axes and unwrapped."""
        return cls((make_interp_spline(times, poses, k=5),), (0.0,), float(times[-1]))

    def then(self, other: "Trajectory") -> "Trajectory":
        """This, and then `other` after a jump that `rates` doesn't show."""
        starts = (*self.starts, *(self.duration + start for start in other.starts))
        return replace(
            self, legs=self.legs + other.legs, starts=starts, duration=self.duration + other.duration
        )

    def at(self, time: float) -> Rigid:
        x, y, z, qx, qy, qz, qw = self.table(np.array([time]))[0].tolist()
        return x, y, z, qx, qy, qz, qw

    def table(self, times: Floats) -> Floats:
        """(n, 7), with a Rigid in each row."""
        positions, rotations = self.sample(times)
        return np.hstack([positions, Rotation.from_matrix(rotations).as_quat()])

    def sample(self, times: Floats) -> Poses:
        values = self._evaluate(times, 0)
        positions, rotations = values[:, :3], _matrices(values[:, 3:])
        if self.frame == IDENTITY:
            return Poses(positions, rotations)
        turn = matrix(self.frame)[:3, :3]
        return Poses(positions @ turn.T + self.frame[:3], turn @ rotations)

    def rates(self, times: Floats) -> Rates:
        """The exact derivatives of `sample`."""
        value, first, second = (self._evaluate(times, order) for order in range(3))
        rotations = _matrices(value[:, 3:])
        roll, pitch = value[:, 3], value[:, 4]
        # The axes of roll, pitch and yaw, as the base sees them. Each is turned by the angles before it.
        about_x = np.array([1.0, 0.0, 0.0])
        about_y = np.column_stack([np.zeros_like(roll), np.cos(roll), -np.sin(roll)])
        about_z = np.column_stack(
            [-np.sin(pitch), np.sin(roll) * np.cos(pitch), np.cos(roll) * np.cos(pitch)]
        )
        rolling, pitching, yawing = first[:, 3:4] * about_x, first[:, 4:5] * about_y, first[:, 5:] * about_z
        direct = second[:, 3:4] * about_x + second[:, 4:5] * about_y + second[:, 5:] * about_z
        return Rates(
            np.einsum("nji,nj->ni", rotations, first[:, :3]),
            np.einsum("nji,nj->ni", rotations, second[:, :3]),
            rolling + pitching + yawing,
            direct + np.cross(pitching, rolling) + np.cross(yawing, rolling + pitching),
        )

    def _evaluate(self, times: Floats, derivative: int) -> Floats:
        times = np.clip(times, 0, self.duration)
        values, legs = np.empty((len(times), 6)), np.searchsorted(self.starts, times, side="right") - 1
        for leg in np.unique(legs):
            values[legs == leg] = self.legs[leg](times[legs == leg] - self.starts[leg], derivative)
        return values


def _matrices(angles: Floats) -> Floats:
    """(n, 3, 3) from roll, pitch and yaw (n, 3). SciPy's `from_euler` would double the cost of a sweep."""
    (cr, cp, cy), (sr, sp, sy) = np.cos(angles.T), np.sin(angles.T)
    rows = [
        [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
        [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
        [-sp, cp * sr, cp * cr],
    ]
    return np.ascontiguousarray(np.transpose(rows, (2, 0, 1)))
