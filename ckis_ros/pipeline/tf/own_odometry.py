"""The odometry frame of a robot that has no odometry: we make it, from the lidar's motion."""

import math
from collections.abc import Hashable

import numpy as np

from ckis_ros.geometry import rigid
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import PLANE, SPACE, position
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

# Errors are in the order of a pose's axes: along x and y, about z, along z, and about x and y.
_IDENTITY = np.eye(6)
_LEVER = np.ravel_multi_index(([0, 0, 1, 1, 3, 3], [2, 5, 2, 4, 4, 5]), (6, 6))
_AXIS = np.array([0, 1, 2, 2, 0, 1])
#: Where a matrix (4, 4) holds each entry of the (6, 6) that rotates such errors. Its entry 12 is 0.
_TURN = np.where(SPACE.is_angle[:, None] == SPACE.is_angle, 4 * _AXIS[:, None] + _AXIS, 12)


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
        self._pose, self._velocity = self._space.identity, self._space.identity  # At the end of `_path`.
        self._covariance: Floats = np.zeros((self._space.dof, self._space.dof))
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
        space = self._space
        if self._origin is None or self._has_lapsed(stamp):
            # Nothing is known of the last stretch, so it is left out, and map→odom makes up for it.
            self._origin = space.compose(self._pose, space.inverse(estimate.motion))
        else:
            self._advance(space.compose(self._origin, estimate.motion), estimate.step_covariance)
        self._scanned, self._velocity = (
            max(estimate.scanned, self._scanned),
            estimate.velocity or space.identity,
        )
        interval = (stamp - self._path.stamps[-1]) / SECOND if self._path.stamps else 0.0
        self._path.add(stamp, space.to_rigid(self._pose))
        if self._has_lapsed(stamp) or estimate.velocity_covariance is None:
            return None
        covariance = estimate.velocity_covariance
        if space is PLANE:
            # There it is the last interval's mean. A random walk ends a third of its variance from its mean.
            _, covariance = momentum_noises(covariance, interval / 3)
        return OdometryOutput(self._covariance, self._velocity, covariance)

    def _has_lapsed(self, stamp: int) -> bool:
        return stamp / SECOND > self._scanned + self.timeout

    def _advance(self, pose: Pose, noise: Floats | None) -> None:
        """Move to `pose`, and propagate its covariance. `noise` is the step's, in the frame of its start."""
        start, self._pose = self._pose, pose
        if noise is not None:
            dof, (x, y, z), (u, v, w) = len(pose), position(start), position(pose)
            lever = _IDENTITY.copy()  # A turn at the start moves the end.
            lever.put(_LEVER, (y - v, w - z, u - x, z - w, v - y, x - u))
            turn = rigid.matrix(self._space.to_rigid(start)).take(_TURN[:dof, :dof])
            lever = lever[:dof, :dof]
            self._covariance = lever @ self._covariance @ lever.T + turn @ noise @ turn.T

    def place(self, estimate: Estimate) -> Rigid:
        """The base in the odometry frame, by an estimate."""
        space = self._space
        return space.to_rigid(space.compose(self._origin, estimate.motion) if self._origin else self._pose)

    def as_motion(self, odom: Rigid) -> Rigid | None:
        """The reverse of `place`. None if the Localizer has made no update in its present frame."""
        space = self._space
        return space.to_rigid(space.between(self._origin, space.from_rigid(odom))) if self._origin else None

    def detach(self) -> None:
        """The Localizer's frame is about to start afresh."""
        self._origin = None

    def continue_from(self, other: "OwnOdometry") -> None:
        """Start where another pipeline's frame ended, whichever its space."""
        self._pose, self._origin = self._space.from_rigid(other._space.to_rigid(other._pose)), None
        shared = min(self._space.dof, other._space.dof)
        self._covariance[:shared, :shared] = other._covariance[:shared, :shared]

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
        stamps, space = self._path.stamps, self._space
        if stamps and stamp <= stamps[-1]:
            return self._path.at(stamp) or self._path.values[0]
        if not stamps or self._has_lapsed(stamp):
            return space.to_rigid(self._pose)
        return space.to_rigid(space.compose(self._pose, self.motion(0, rigid.IDENTITY, stamp - stamps[-1])))

    def motion(self, stamp: int, start: Rigid, duration: int) -> Pose:
        seconds = duration / SECOND
        return tuple([speed * seconds for speed in self._velocity])

    def lack(self, stamp: int | None) -> str:
        what = "scans to follow the robot by (use_odometry is false)"
        if stamp is None or self._newest is None:
            return what
        return f"{what}: the measurements are {(stamp - self._newest) / SECOND:.2f} s ahead of the last"
