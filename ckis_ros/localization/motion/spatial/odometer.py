"""What the motion source remembers from one update to the next. Poses are in its own frame."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry import se3
from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.motion.inertial import ImuFindings
from ckis_ros.localization.motion.spatial.accounts import Account, Mix
from ckis_ros.localization.motion.spatial.imu_check import ImuCheck
from ckis_ros.localization.motion.spatial.integration import FORCE_BIAS, GRAVITY, SPIN
from ckis_ros.localization.motion.spatial.scenery import NOTHING, Keyframe, Scenery
from ckis_ros.numerics.arrays import Floats, Singles

BY_IMU = Mix(odometry=False, imu=True)


class LastSweep(NamedTuple):
    """The accounts hold at its middle."""

    stamp: float
    middle: float  #: Seconds from the stamp.
    source: str
    pose: Floats  #: (4, 4), at the middle.
    keyframe: Keyframe  #: At the stamp.
    odom: Floats | None  #: (4, 4): what odometry read at the middle.
    accounts: dict[Mix, Account]
    followed: Mix
    in_g: bool = False  #: Of the IMU's forces.


class Odometer(NamedTuple):
    stamp: float = math.nan
    pose: Pose = se3.IDENTITY
    velocity: Pose | None = None
    velocity_covariance: Floats = np.eye(6)
    odom: Pose | None = None  #: What odometry read at the last update.
    #: From where the hypotheses hold to `pose`. None if they hold at the next update, wherever that is.
    offset: Pose | None = None
    last: LastSweep | None = None
    blind: float = 0.0  #: Seconds for which some direction has gone unmeasured.

    anchor: Floats | None = None  #: (4, 4): this frame on the map, while the map fits.
    map_fit: float = 0.0  #: The score that sweeps have lately had on the map,
    odometry_holds: bool = True  #: Whether odometry was followed when the map last judged it.
    scenery: Scenery = NOTHING
    scenery_fit: float = 0.0  #: and on the scenery; 0 if they have not been matched against it.
    #: The scenery as it was before sweeps stopped matching it. The next tells a new scene from a passing
    #: fault.
    unconfirmed: Scenery | None = None
    interrupted: bool = False  #: Whether the robot has gone unwatched since, as it does over a restart.
    check: ImuCheck = ImuCheck()

    @property
    def last_scan(self) -> float:
        return self.last.stamp if self.last else -math.inf

    @property
    def up(self) -> Floats:
        """(3,), in the base's axes: by the accelerometer if it can be relied on, or else the base's own z."""
        last = self.last
        if last and last.followed.imu and (gravity := last.accounts[BY_IMU].rates[GRAVITY:]).any():
            return np.asarray(-gravity @ se3.matrix(self.pose)[:3, :3] / np.linalg.norm(gravity))
        return np.array([0.0, 0.0, 1.0])

    @property
    def imu(self) -> ImuFindings | None:
        if not (self.last and (account := self.last.accounts.get(BY_IMU))):
            return None
        gyro_bias, force_bias = -account.rates[SPIN:FORCE_BIAS], account.rates[FORCE_BIAS:GRAVITY]
        in_use, verdict = self.last.followed.imu, self.check.verdict
        return ImuFindings(
            in_use, self.last.in_g, tuple(gyro_bias.tolist()), tuple(force_bias.tolist()), *verdict
        )

    def last_view(self) -> Singles | None:
        if not (self.last and self.scenery.keyframes):
            return None
        points = self.last.keyframe.seen_from(se3.matrix(self.pose))
        return np.vstack([points, np.zeros(points.shape[1])]).astype(np.float32)

    def without_scene(self) -> "Odometer":
        return self._replace(
            anchor=None, scenery=NOTHING, scenery_fit=0.0, unconfirmed=None, interrupted=False
        )

    def holding_at(self, odom: Pose | None) -> "Odometer":
        if odom is None:
            return self._replace(offset=None)
        if math.isnan(self.stamp):
            return self._replace(odom=odom, offset=se3.IDENTITY)
        return self._replace(offset=se3.between(odom, self.odom or self.pose))

    def after_offset(self, offset: Pose) -> "Odometer":
        return self._replace(offset=offset)
