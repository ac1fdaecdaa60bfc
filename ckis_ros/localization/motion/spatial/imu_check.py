"""Sets the turns that a gyro reads beside those that the lidar shows, to find a wrong mount or clock.

The mount is the rotation that best takes the one to the other (Wahba, 1965). A clock that is off by τ adds τ
times the change of the spin to each turn.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.localization.motion.inertial import Vector
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.rotations import gap_between

_LIDAR, _GYRO, _CHANGE, _SECONDS = slice(0, 3), slice(3, 6), slice(6, 9), 9
_MEMORY = 600  # Sweeps.
_EVERY, _PATIENCE = 10, 30  # Sweeps between verdicts, and before a gyro is said to make no sense.
_SURE_RADIANS, _SURE_SECONDS = math.radians(1.0), 0.005  # A figure is given once its σ is below these,
_WRONG_RADIANS, _WRONG_SECONDS = math.radians(3.0), 0.015  # and is a fault beyond these and 3σ.
_ANY_MOUNT = 0.2  # In place of the next, for a mount that is wrong.
_UNSHOWN = 0.02  # Radians: the prior on a mount's error about an axis that the motion says nothing of.


class Verdict(NamedTuple):
    """The fields are those of ImuFindings."""

    mount_error_deg: float | None = None
    mount_axis: Vector = (0.0, 0.0, 1.0)
    time_offset_s: float | None = None
    fault: str = ""


class ImuCheck(NamedTuple):
    sums: Floats = np.zeros((10, 10))  #: Of the products of the columns above.
    steps: float = 0.0  #: How many they are worth,
    taken: int = 0  #: and how many there have been.
    verdict: Verdict = Verdict()

    def after(self, lidar: Floats, gyro: Floats, change: Floats, seconds: float) -> "ImuCheck":
        """Take in one step: its rotation vectors (3,) by each, and the change of the gyro's reading."""
        row, kept = np.concatenate([lidar, gyro, change, [seconds]]), 1 - 1 / _MEMORY
        check = ImuCheck(
            kept * self.sums + np.outer(row, row), kept * self.steps + 1, self.taken + 1, self.verdict
        )
        return check if check.taken % _EVERY else check._replace(verdict=check._judge())

    def _judge(self) -> Verdict:
        steady = self.sums[:_SECONDS, _SECONDS]  # A bias explains any steady spin, so that is taken out.
        sums = self.sums[:_SECONDS, :_SECONDS] - np.outer(steady, steady) / (
            self.sums[_SECONDS, _SECONDS] + 1e-12
        )
        turned, changed = sums[_GYRO, _GYRO].trace() + 1e-12, sums[_CHANGE, _CHANGE].trace() + 1e-12
        mount, offset, variance = np.eye(4), 0.0, 0.0
        for is_last in (False, False, False, True):
            doubt = _ANY_MOUNT if is_last and mount.trace() < 2 + 2 * math.cos(_WRONG_RADIANS) else _UNSHOWN
            cross = sums[_LIDAR, _GYRO] - offset * sums[_LIDAR, _CHANGE]
            left, _, right = np.linalg.svd(cross + variance / doubt**2 * np.eye(3))
            mount[:3, :3] = rotation = left * (1.0, 1.0, np.linalg.det(left @ right)) @ right
            offset = (sums[_GYRO, _CHANGE].trace() - (rotation * sums[_LIDAR, _CHANGE]).sum()) / changed
            miss = np.hstack([np.eye(3), -rotation, offset * rotation])
            variance = max((miss @ sums @ miss.T).trace(), 1e-12) / (3 * self.steps)

        error = gap_between(mount, np.eye(4))[3:]
        angle = math.acos(min(max((rotation.trace() - 1) / 2, -1.0), 1.0))
        if angle > 3.0:  # Near a half turn, the axis is the direction that stays.
            error = np.linalg.eigh(rotation + rotation.T)[1][:, 2]
        x, y, z = (error / (np.linalg.norm(error) + 1e-12)).tolist()
        angle_sigma, offset_sigma = 2 * math.sqrt(variance / turned), 2 * math.sqrt(variance / changed)
        faults = []
        if angle > _WRONG_RADIANS + 3 * angle_sigma:
            faults.append(
                f"Its mount is wrong: TF has it turned by {math.degrees(angle):.0f}° about the base's axis "
                f"({x:.2f}, {y:.2f}, {z:.2f})."
            )
        if abs(offset) > _WRONG_SECONDS + 3 * offset_sigma:
            side = "earlier" if offset > 0 else "later"
            faults.append(
                f"Its clock is wrong: it stamps about {1000 * abs(offset):.0f} ms {side} than the lidar."
            )
        if 3 * self.steps * variance > sums[_LIDAR, _LIDAR].trace() / 2 and variance > 0.01**2:
            if self.taken < _PATIENCE:
                return Verdict()
            return Verdict(
                fault="Its gyro doesn't follow the turns that the lidar shows: check its units and its clock."
            )
        return Verdict(
            math.degrees(angle) if angle_sigma < _SURE_RADIANS or faults else None,
            (x, y, z),
            float(offset) if offset_sigma < _SURE_SECONDS or faults else None,
            " ".join(faults),
        )
