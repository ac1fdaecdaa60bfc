"""Where odometry went between measurements. Its errors depend on the path, not only on its end."""

from collections import deque
from typing import NamedTuple

from ckis_ros.geometry.rigid import Rigid
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.tf.odometry import Odometry

SPACING = SECOND // 2
MAX_POSES = 2400  #: Twenty minutes of driving. Anything earlier counts as one straight step.


class Waypoint(NamedTuple):
    """What odometry read at a stamp."""

    stamp: int
    odom: Rigid


class OdometryWaypoints:
    """A sparse record of the path, which reaches further back than the TF buffer does."""

    def __init__(self, odometry: Odometry) -> None:
        self._odometry = odometry
        self._waypoints: deque[Waypoint] = deque(maxlen=MAX_POSES)
        self._looked = -1

    def extend(self, now: int) -> None:
        """Call after new odometry."""
        if abs(now - self._looked) >= SPACING and (odom := self._odometry.at(now)):
            self._looked = now
            if not self._waypoints or odom != self._waypoints[-1].odom:
                self._waypoints.append(Waypoint(now, odom))

    def between(self, after: int, before: int) -> list[Waypoint]:
        """Those well inside a gap, in order."""
        first, last = after + SPACING, before - SPACING // 2
        inside: list[Waypoint] = []
        for waypoint in reversed(self._waypoints) if first < last else ():
            if waypoint.stamp <= first:
                break
            if waypoint.stamp < last:
                inside.append(waypoint)
                last = waypoint.stamp
        return inside[::-1]

    def clear(self) -> None:
        self._waypoints.clear()
