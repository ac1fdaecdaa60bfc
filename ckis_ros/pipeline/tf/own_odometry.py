"""The odometry frame of a robot that has no odometry: we make it, from the lidar's motion."""

import math
from collections.abc import Hashable

import numpy as np

from ckis_ros.geometry import rigid, se2
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.estimate import Estimate
from ckis_ros.localization.motion.accounts import momentum_noises
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.ordering.clock import CLOCK_JUMP
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import SECOND, OdometryOutput
from ckis_ros.pipeline.spec import ParameterValues
from ckis_ros.pipeline.tf.buffer import TransformBuffer
from ckis_ros.pipeline.tf.history import TransformHistory
from ckis_ros.pipeline.tf.odometry import Odometry

_MAX_LIDARS = 256


class OwnOdometry(Odometry):
    """Stands in for odometry when `use_odometry` is false. Stamps are nanoseconds.

    The lidars tell the time, as odometry otherwise does: other sensors wait for a scan that is no older.
    The Localizer's frame of motion starts afresh now and then. This one never jumps.
    """

    def __init__(self, parameters: ParameterValues, transforms: TransformBuffer, drops: DropLog) -> None:
        super().__init__(parameters, transforms, drops)
        #: Seconds for which the base is supposed to keep its velocity, when no scan shows its motion.
        self.timeout: float = parameters.sensor_timeout
        self._path = TransformHistory(self._frame, self._base, drops)
        self._pose, self._velocity = se2.IDENTITY, se2.IDENTITY  # At the end of `_path`.
        self._covariance: Floats = np.zeros((3, 3))
        self._origin: Pose | None = None  # Of the Localizer's frame. None until its first update in it.
        self._scanned = -math.inf  # Seconds: the last scan that showed the motion.
        self._newest: int | None = None  # The latest lidar stamp that is believed.
        self._ahead: dict[Hashable, int] = {}  # By lidar, its last stamp if that may be wild.

    def hear(self, lidar: Hashable, stamp: int) -> None:
        """Take a scan's stamp. The first, or one far ahead, is believed only if that lidar's next follows."""
        previous = self._ahead.pop(lidar, None)
        if previous is not None and previous < stamp and self._is_far_ahead(previous):
            self._newest = previous
        if self._is_far_ahead(stamp):
            if len(self._ahead) >= _MAX_LIDARS:
                self._ahead.clear()
            self._ahead[lidar] = stamp
        else:
            self._newest = max(stamp, self._newest or 0)

    def _is_far_ahead(self, stamp: int) -> bool:
        return self._newest is None or stamp > self._newest + CLOCK_JUMP

    def follow(self, stamp: int, estimate: Estimate) -> OdometryOutput | None:
        """Take the estimate at the newest stamp. Returns what to publish, unless the motion is unknown."""
        if self._origin is None or self._has_lapsed(stamp):
            # Nothing is known of the last stretch, so it is left out, and map→odom makes up for it.
            self._origin = se2.compose(self._pose, se2.inverse(estimate.motion))
        else:
            self._advance(se2.compose(self._origin, estimate.motion), estimate.step_covariance)
        self._scanned, self._velocity = (
            max(estimate.scanned, self._scanned),
            estimate.velocity or se2.IDENTITY,
        )
        interval = (stamp - self._path.stamps[-1]) / SECOND if self._path.stamps else 0.0
        self._path.add(stamp, rigid.from_planar(self._pose))
        if self._has_lapsed(stamp) or estimate.velocity_covariance is None:
            return None
        # It is the mean over the last interval. A random walk ends a third of its variance from its mean.
        _, covariance = momentum_noises(estimate.velocity_covariance, interval / 3)
        return OdometryOutput(self._covariance, self._velocity, covariance)

    def _has_lapsed(self, stamp: int) -> bool:
        return stamp / SECOND > self._scanned + self.timeout

    def _advance(self, pose: Pose, noise: Floats | None) -> None:
        """Move to `pose`, and propagate its covariance. `noise` is the step's, in the frame of its start."""
        (x, y, yaw), self._pose = self._pose, pose
        if noise is not None:
            c, s = math.cos(yaw), math.sin(yaw)
            lever = np.array([[1.0, 0.0, y - pose[1]], [0.0, 1.0, pose[0] - x], [0.0, 0.0, 1.0]])
            turn = np.array([[c, -s, 0.0], [s, c, 0.0], [0.0, 0.0, 1.0]])
            self._covariance = lever @ self._covariance @ lever.T + turn @ noise @ turn.T

    def place(self, estimate: Estimate) -> Rigid:
        """The base in the odometry frame, by an estimate."""
        return rigid.from_planar(se2.compose(self._origin, estimate.motion) if self._origin else self._pose)

    def as_motion(self, odom: Rigid) -> Rigid | None:
        """The reverse of `place`. None if the Localizer has made no update in its present frame."""
        return rigid.from_planar(se2.between(self._origin, rigid.planar(odom))) if self._origin else None

    def detach(self) -> None:
        """The Localizer's frame is about to start afresh."""
        self._origin = None

    def continue_from(self, other: "OwnOdometry") -> None:
        """Start where another pipeline's frame ended."""
        self._pose, self._covariance, self._origin = other._pose, other._covariance, None

    def restart(self, now: int) -> None:
        """Time has jumped back to `now`."""
        self._path = TransformHistory(self._frame, self._base, self._drops)
        self._newest, self._scanned, self._origin = now, -math.inf, None
        self._ahead.clear()

    def recorded_at(self, stamp: int) -> Rigid | None:
        """The base's pose at a stamp that the updates so far have covered."""
        return self._path.at(stamp)

    def link(self) -> None:
        return None

    def newest(self) -> int | None:
        return self._newest

    def at(self, stamp: int, stretch: int = 0) -> Rigid | None:
        """Beyond the last update, this is a guess at constant velocity, which the next update replaces."""
        if self._newest is None or stamp > self._newest + stretch:
            return None
        stamps = self._path.stamps
        if stamps and stamp <= stamps[-1]:
            return self._path.at(stamp) or self._path.values[0]
        if not stamps or self._has_lapsed(stamp):
            return rigid.from_planar(self._pose)
        return rigid.from_planar(se2.compose(self._pose, self.motion(0, rigid.IDENTITY, stamp - stamps[-1])))

    def motion(self, stamp: int, start: Rigid, duration: int) -> Pose:
        (vx, vy, spin), seconds = self._velocity, duration / SECOND
        return vx * seconds, vy * seconds, spin * seconds

    def lack(self, stamp: int | None) -> str:
        what = "scans to follow the robot by (use_odometry is false)"
        if stamp is None or self._newest is None:
            return what
        return f"{what}: the measurements are {(stamp - self._newest) / SECOND:.2f} s ahead of the last"
