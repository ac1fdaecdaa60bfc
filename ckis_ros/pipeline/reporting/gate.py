"""Decides which poses a robot may drive on."""

import math

from ckis_ros.geometry.se2 import Pose, compose, wrap
from ckis_ros.localization.estimate import Estimate, Status
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.results import SECOND

#: Nanoseconds that consumers go on using an expired transform: the default tolerance of Nav2's costmaps.
CONSUMER_TOLERANCE = 3 * SECOND // 10


def map_to_odom(pose: Pose, odom: Pose) -> Pose:
    """The odometry frame in the map, given the base in each."""
    yaw = wrap(pose[2] - odom[2])
    c, s = math.cos(yaw), math.sin(yaw)
    return pose[0] - c * odom[0] + s * odom[1], pose[1] - s * odom[0] - c * odom[1], yaw


class PublishGate:
    """Withholds the pose while lost, and before a relocation until the last transform has expired."""

    def __init__(self, parameters: Parameters) -> None:
        self.configure(parameters)
        self.holding = False  #: Whether a relocation is waiting for the last transform to expire.
        self._relocations = 0  # As of the last pose let through.
        self._seen = 0  # As of the last estimate.
        self._expiry = -1
        self._correction: Pose | None = None

    def configure(self, parameters: Parameters) -> None:
        self._lifetime = round(parameters.transform_tolerance * SECOND) + CONSUMER_TOLERANCE
        self._when_lost = parameters.publish_when_lost

    def judge(self, stamp: int, odom: Pose, estimate: Estimate) -> tuple[Status, Pose | None, Pose | None]:
        """The status, and the pose and map→odom if they may be published."""
        status, posterior = estimate.status, estimate.posterior
        self.holding, self._seen = False, estimate.relocations
        if posterior is None:
            return status, None, None
        if estimate.drivable:
            if estimate.relocations != self._relocations:
                if stamp <= self._expiry:
                    self.holding = True
                    return self._held_status(), None, None
                self._relocations = estimate.relocations
            pose = posterior.pose
            correction = self._correction = map_to_odom(pose, odom)
        elif self._when_lost and self._correction:
            # Dead reckoning from the last good pose: the leader may now be a search's unconfirmed guess.
            correction = self._correction
            pose = compose(correction, odom)
        else:
            return status, None, None
        if stamp + self._lifetime > self._expiry:
            self._expiry = stamp + self._lifetime
        return status, pose, correction

    def review(self, odom: Pose, estimate: Estimate) -> tuple[Status, Pose | None, Pose | None]:
        """As `judge`, for a stamp in the past: nothing is sent for it, so nothing changes."""
        if not (estimate.drivable and estimate.posterior):
            return estimate.status, None, None
        if estimate.relocations > self._relocations:
            return self._held_status(), None, None
        pose = estimate.posterior.pose
        return estimate.status, pose, map_to_odom(pose, odom)

    def _held_status(self) -> Status:
        """A robot that is still driving on a transform now known to be wrong is lost."""
        return Status.LOST if self._correction else Status.SEARCHING

    def accept(self, pose: Pose, odom: Pose | None) -> None:
        """The user has given a pose, which takes effect at once."""
        self._relocations, self.holding = self._seen, False
        self._correction = odom and map_to_odom(pose, odom)

    def forget(self) -> None:
        """The user has disowned the pose. Whatever a search finds is a relocation."""
        self._relocations, self._correction = -1, None

    def restart(self) -> None:
        self._expiry = -1
