"""The order in which a lidar casts its beams: de-skew a scan each way, and see which fits the map best."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.sensors.lidar2d.model import ScanOnMap

#: As the message says; all at once, as in a simulator or a cloud that is de-skewed already; and in reverse.
DIRECTIONS = (1, 0, -1)

_LEVER = 3.0  # Metres. A turn counts as the move of a point this far away.
_VISIBLE = 0.03  # Metres that the base must move during a sweep, for the order to show.
_EASY_TURN = 0.05  # Radians from which a scan finds its peak unaided.
_IN_PLACE = 0.45  # With a lower mean score than this, the pose may be wrong.
#: Nats that one scan gives for a gap in mean score. They rise slowly after the first two, since scans in a
#: row share their errors; but a gross skew is decisive at once, before it can cost the pose.
_GAPS, _NATS = (0.0, 0.04, 0.2, 1.0), (0.0, 2.0, 4.0, 6.0)
_DECISIVE, _CERTAIN = 4.0, 12.0  # Nats. No more is kept, so that a changed driver is noticed.
_PAUSE_PER_TRIAL, _LONGEST_PAUSE = 0.01, 15.0  # Seconds.


class SweepDirection(NamedTuple):
    """The evidence so far."""

    leader: int | None = None  #: The last of DIRECTIONS that stood clear of the others.
    against: tuple[float, ...] = (0.0, 0.0, 0.0)  #: Nats against each of them.
    trials: int = 0
    due: float = -math.inf  #: The stamp from which the next scan is tried.

    @classmethod
    def presumed(cls, direction: int) -> "SweepDirection":
        """For a direction that has not been seen in this run."""
        return cls(direction, tuple(_DECISIVE * (other != direction) for other in DIRECTIONS))

    def after(self, scan: ScanOnMap, pose: Pose, stamp: float) -> "SweepDirection":
        """Try a scan that was taken near `pose`."""
        first, last = scan.scan.ends(1, scan.velocity)
        if math.dist(first[:2], last[:2]) + _LEVER * abs(last[2] - first[2]) < _VISIBLE:
            return self._replace(due=stamp + min(_PAUSE_PER_TRIAL * self.trials, 0.5))
        # A badly skewed scan matches the map with one part of its sweep, so the heading may be either end's.
        (x, y, yaw), half = pose, (last[2] - first[2]) / 2
        poses = [pose, (x, y, yaw - half), (x, y, yaw + half)] if abs(half) > _EASY_TURN else [pose]
        at_once = scan.scan.ends(0, scan.velocity)
        scores = np.array([scan.best_score(ends, poses) for ends in ((first, last), at_once, (last, first))])
        against = np.array(self.against)
        if scores.max() > _IN_PLACE:
            against += np.interp(scores.max() - scores, _GAPS, _NATS)
            against = np.minimum(against - against.min(), _CERTAIN)
        margin = np.sort(against)[1]
        leader = DIRECTIONS[int(against.argmin())] if margin >= _DECISIVE else self.leader
        pause = _LONGEST_PAUSE if margin >= _CERTAIN else min(_PAUSE_PER_TRIAL * self.trials, _LONGEST_PAUSE)
        return SweepDirection(leader, tuple(against.tolist()), self.trials + 1, stamp + pause)
