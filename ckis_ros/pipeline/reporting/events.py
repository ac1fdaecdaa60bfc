"""What went wrong, when and why: the list that the node logs and a replay reports."""

import math
from collections import deque
from typing import NamedTuple

from ckis_ros.geometry import rigid
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.estimate import RELOCATION, Status
from ckis_ros.pipeline.results import SECOND, Event, Result

MAX_EVENTS = 10_000  #: Older ones are forgotten, so that a node can run for months.

#: A correction within this many standard deviations of the last pose is the filter's ordinary work.
_SIGMAS = 4.0

_BETTER_PLACE = "Another place fits the measurements better: the robot was moved, or the last pose was wrong."


class _Sent(NamedTuple):
    """The last pose that was published."""

    pose: Pose
    map_to_odom: Rigid
    sigma: float  #: Metres, of its own hypothesis.


class EventLog:
    """Derives events from the results. A clean run has none: a first search is no event."""

    def __init__(self) -> None:
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)  #: In order of time.
        self._lost: Result | None = None  # The first of a loss that still lasts.
        self._sent: _Sent | None = None
        self._given = False  # Whether the user has given a pose since the last that was published.
        self._ever_given = False
        self._unconfirmed = True  # Whether nothing has been tracked since the start, or since a given pose.

    def add(self, result: Result, kind: str, cause: str, **details: float | str) -> None:
        self.events.append(Event(result.stamp_ns, result.epoch, kind, cause, details))

    def on_given_pose(self) -> None:
        self._given = self._ever_given = self._unconfirmed = True

    def on_restart(self) -> None:
        """The clock has jumped back, so odometry no longer leads on from the last pose."""
        self._sent = None

    def on_result(self, result: Result) -> None:
        if not result.fresh:
            return
        if result.status is Status.LOST and self._lost is None:
            self._lost = result
            self.add(result, "lost", self._why_lost(result.source))
        if result.pose and result.map_to_odom and result.posterior and result.status is not Status.LOST:
            self._check_for_jump(result, result.pose)
            covariance = result.posterior.modes[0].covariance
            sigma = math.sqrt(covariance.item(0, 0) + covariance.item(1, 1))
            self._sent, self._given = _Sent(result.pose, result.map_to_odom, sigma), False
        if result.status is not Status.TRACKING:
            return
        self._unconfirmed = False
        if self._lost is not None:
            lost, self._lost = self._lost, None
            details = (
                {"lost_s": (result.stamp_ns - lost.stamp_ns) / SECOND} if lost.epoch == result.epoch else {}
            )
            self.add(result, "found", f"The measurements of {result.source} fit one pose again.", **details)

    def _why_lost(self, source: str) -> str:
        if not self._unconfirmed:
            return f"The measurements of {source} no longer fit the pose."
        if self._ever_given:
            return f"The measurements of {source} do not fit the given pose."
        return f"No place that was tried fits the measurements of {source}."

    def _check_for_jump(self, result: Result, pose: Pose) -> None:
        """A pose that stays put while odometry leaps has not jumped."""
        sent = self._sent
        if sent is None or result.odom is None:
            return
        limit = max(RELOCATION, _SIGMAS * sent.sigma)
        if math.dist(pose[:2], sent.pose[:2]) <= limit:
            return
        distance = math.dist(pose[:2], rigid.multiply(sent.map_to_odom, result.odom)[:2])
        if distance > limit:
            cause = "A new pose was given." if self._given else _BETTER_PLACE
            self.add(result, "relocated", cause, distance_m=distance)
