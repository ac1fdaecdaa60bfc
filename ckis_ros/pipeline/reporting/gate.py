"""Decides which poses a robot may drive on."""

import math
from typing import NamedTuple

from ckis_ros.geometry import rigid
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.se2 import Pose, wrap
from ckis_ros.geometry.space import PLANE, PoseSpace, Z, space_of
from ckis_ros.localization.estimate import Estimate, Status
from ckis_ros.pipeline.reporting.status import Hold
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.spec import ParameterValues

#: Nanoseconds that consumers go on using an expired transform: the default tolerance of Nav2's costmaps.
CONSUMER_TOLERANCE = 3 * SECOND // 10
KNOWN_HEIGHT = 1.0  #: Metres. With this standard deviation, a planar pose has been given its floor.


def map_to_odom(pose: Pose, odom: Rigid) -> Rigid:
    """The odometry frame in the map, given the base in each.

    For a planar pose it cancels odometry's height, so the base stays on the floor. It is level, so the base
    keeps the roll and pitch that odometry gives it. AMCL cancels those too, which lifts a pitched lidar's
    returns from the floor to the lidar's own height, where a costmap marks them as obstacles.
    """
    if (space := space_of(pose)) is not PLANE:
        return rigid.multiply(space.to_rigid(pose), rigid.invert(odom))
    x, y, heading = rigid.planar(odom)
    yaw = wrap(pose[2] - heading)
    c, s = math.cos(yaw), math.sin(yaw)
    return rigid.from_planar((pose[0] - c * x + s * y, pose[1] - s * x - c * y, yaw), 0.0 - odom[2])


class Output(NamedTuple):
    """What the gate lets through for one estimate."""

    pose: Pose | None = None
    map_to_odom: Rigid | None = None
    hold: Hold = Hold.NONE
    ends_gap: bool = False  #: Whether the last map→odom had expired.


class PublishGate:
    """Withholds the pose while lost, and before a relocation until the last transform has expired."""

    def __init__(self, parameters: ParameterValues) -> None:
        self.configure(parameters)
        self._space: PoseSpace = parameters.space
        self.estimated: Status | None = None  #: The Localizer's status at the newest stamp, if it has one.
        self.hold = Hold.NONE
        self.map_to_odom: Rigid | None = None  #: The last that a robot could drive on.
        self._relocations = 0  # As of the last pose let through.
        self._seen = 0  # As of the last estimate.
        self._expiry = -1
        self.lacks_height = False  #: Whether a planar pose was given in space, and has yet to find its floor.

    def configure(self, parameters: ParameterValues) -> None:
        self._lifetime = round(parameters.transform_tolerance * SECOND) + CONSUMER_TOLERANCE
        self._when_lost = parameters.publish_when_lost

    def submit(self, stamp: int, odom: Rigid, estimate: Estimate) -> Output:
        """Take the estimate at the newest stamp. What this returns is taken to be sent."""
        posterior = estimate.posterior
        self.estimated, self.hold, self._seen = estimate.status, Hold.NONE, estimate.relocations
        if posterior is None:
            return Output()
        if self.lacks_height:
            self.lacks_height = posterior.modes[0].covariance.item(Z, Z) > KNOWN_HEIGHT**2
            if self.lacks_height and (estimate.drivable or math.isnan(estimate.fit)):
                self.hold = Hold.SEARCH
                return Output(hold=self.hold)
        if estimate.drivable:
            if estimate.relocations != self._relocations:
                if stamp <= self._expiry:
                    self.hold = self._cause_of_hold()
                    return Output(hold=self.hold)
                self._relocations = estimate.relocations
            pose = posterior.pose
            self.map_to_odom = map_to_odom(pose, odom)
        elif self._when_lost and self.map_to_odom:
            # Dead reckoning from the last good pose: the leader may now be a search's unconfirmed guess.
            pose = self._space.from_rigid(rigid.multiply(self.map_to_odom, odom))
            if self._space is PLANE:
                self.map_to_odom = (*self.map_to_odom[:2], 0.0 - odom[2], *self.map_to_odom[3:])
        else:
            return Output()
        ends_gap = 0 <= self._expiry < stamp
        if stamp + self._lifetime > self._expiry:
            self._expiry = stamp + self._lifetime
        return Output(pose, self.map_to_odom, Hold.NONE, ends_gap)

    def review(self, odom: Rigid, estimate: Estimate) -> Output:
        """As `submit`, for a stamp in the past: nothing is sent for it, so nothing changes."""
        if not (estimate.drivable and estimate.posterior):
            return Output()
        if self.lacks_height:
            return Output(hold=Hold.SEARCH)
        if estimate.relocations > self._relocations:
            return Output(hold=self._cause_of_hold())
        pose = estimate.posterior.pose
        return Output(pose, map_to_odom(pose, odom))

    def _cause_of_hold(self) -> Hold:
        return Hold.RELOCATION if self.map_to_odom else Hold.SEARCH

    def skip(self) -> None:
        """No update could be made at the newest stamp."""
        self.estimated = None

    def accept(self, pose: Pose, odom: Rigid | None) -> None:
        """The user has given a pose, which takes effect at once. One that lacks its height places nothing."""
        self._relocations, self.hold = self._seen, Hold.NONE
        self.lacks_height = space_of(pose) is not self._space
        self.map_to_odom = map_to_odom(pose, odom) if odom and not self.lacks_height else None

    def forget(self) -> None:
        """The user has disowned the pose. Whatever a search finds is a relocation."""
        self._relocations, self.map_to_odom, self.hold = -1, None, Hold.SEARCH

    def restart(self) -> None:
        """Forget every stamp."""
        self._expiry, self.estimated = -1, None
