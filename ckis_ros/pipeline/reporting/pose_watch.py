"""Events of the pose: lost, found, relocated, and a map that no longer agrees."""

import math
from typing import NamedTuple

from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import position, position_sigma, space_of
from ckis_ros.localization.estimate import RELOCATION, Status
from ckis_ros.localization.trust.monitor import BETTER_PLACE, CARRIED, TOO_UNSURE
from ckis_ros.pipeline.reporting.events import EventLog
from ckis_ros.pipeline.results import SECOND, Event, Result

#: A correction within this many standard deviations of the last pose is the filter's ordinary work.
_SIGMAS = 4.0
_PROVEN = 10.0  # Metres driven from a given pose. A wrong one, or a wrong map, has shown by then.
_SAME_AREA = 60 * SECOND  # A map that disagrees again within this long does so in the same episode.

_OLD_MAP = (
    "The scans no longer agree with the map, though they follow on from each other: "
    "the building has changed here, is not mapped, or is hidden by a crowd."
)
_FAULTS = {"sensor_fault": "a sensor fault", "odometry_fault": "an odometry fault"}


class _Sent(NamedTuple):
    """The last pose that was published."""

    pose: Pose
    motion: Rigid
    sigma: float  #: Metres, of its own hypothesis.


class PoseWatch:
    """Derives events from the results. A first search is no event."""

    def __init__(self, events: EventLog) -> None:
        self._events = events
        self.lost: Event | None = None  #: A loss that still lasts.
        self._sent: _Sent | None = None
        self._given = False  # Whether the user has given a pose since the last that was published.
        self._unproven = 0.0  # Metres that a given pose has still to drive where the map agrees.

    def on_given_pose(self) -> None:
        self._given, self._unproven = True, _PROVEN

    def restart(self) -> None:
        """The clock has jumped back, so the motion no longer leads on from the last pose."""
        self._sent = None

    def on_result(self, result: Result) -> None:
        """Take a fresh result."""
        events, stamp = self._events, result.stamp_ns
        # A pose that was given up is lost, even if a search at once finds places that make it `ambiguous`.
        if result.status is Status.LOST or (result.doubt and result.status is Status.AMBIGUOUS):
            self.on_lost(stamp, result.doubt or BETTER_PLACE)
            return
        if result.pose and result.motion and result.posterior:
            self._check_for_jump(stamp, result.pose, result.motion)
            covariance = result.posterior.modes[0].covariance
            sigma = position_sigma(covariance)
            last = self._sent
            self._sent, self._given = _Sent(result.pose, result.motion, sigma), False
            if not result.map_agrees:
                events.add_fault("map_mismatch", _OLD_MAP, stamp, stamp, quiet=_SAME_AREA)
            elif last and self._unproven > 0:
                self._unproven -= math.dist(last.motion[:3], result.motion[:3])
        if result.status is Status.TRACKING and self.lost:
            lost, self.lost = self.lost, None
            details = {"lost_s": (stamp - lost.stamp_ns) / SECOND} if lost.epoch == result.epoch else {}
            events.add(stamp, "found", f"The measurements of {result.source} fit one pose again.", **details)

    def on_lost(self, stamp: int, doubt: str) -> None:
        """`doubt` is as an Estimate's."""
        if self.lost:
            return
        cause = f"{doubt}."
        if self._unproven > 0 and doubt not in (CARRIED, TOO_UNSURE):
            cause += " Perhaps the given pose was wrong, or the map is not of this place."
        self._unproven = 0.0
        self.lost = self._events.add(stamp, "lost", self._with_fault(cause, stamp))

    def _with_fault(self, cause: str, stamp: int) -> str:
        """And the fault that came just before, if one did."""
        for fault in self._events.recent_faults(stamp):
            if fault.kind in _FAULTS:
                ago = (stamp - fault.stamp_ns) / SECOND
                return f"{cause} That was {ago:.1f} s after {_FAULTS[fault.kind]}. {fault.cause}"
        return cause

    def _check_for_jump(self, stamp: int, pose: Pose, motion: Rigid) -> None:
        """A pose that stays put, or moves as the robot was seen to, has not jumped."""
        if (sent := self._sent) is None:
            return
        limit = max(RELOCATION, _SIGMAS * sent.sigma)
        if math.dist(position(pose), position(sent.pose)) <= limit:
            return
        space = space_of(pose)
        expected = space.compose(
            sent.pose, space.between(space.from_rigid(sent.motion), space.from_rigid(motion))
        )
        if (distance := math.dist(position(pose), position(expected))) <= limit:
            return
        cause = self._with_fault(f"{BETTER_PLACE}.", stamp)
        if self._given:
            cause = "A new pose was given."
        elif self.lost and stamp > self.lost.stamp_ns:
            cause = f"It was lost {(stamp - self.lost.stamp_ns) / SECOND:.1f} s before. {self.lost.cause}"
        self._events.add(stamp, "relocated", cause, distance_m=distance)
