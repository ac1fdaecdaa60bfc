"""Where odometry went between measurements. Its errors depend on the path, not only on its end."""

from collections import deque

from ckis_ros.geometry.se2 import Pose
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.tf.odometry import Odometry

SPACING = SECOND // 2
MAX_POSES = 2400  #: Twenty minutes of driving. Anything earlier counts as one straight step.


class OdometryWaypoints:
    def __init__(self, odometry: Odometry) -> None:
        self._odometry = odometry
        self._poses: deque[tuple[int, Pose]] = deque(maxlen=MAX_POSES)
        self._looked = -1

    def extend(self) -> None:
        """Call after new odometry."""
        now = self._odometry.now()
        if abs(now - self._looked) >= SPACING and (pose := self._odometry.at(now)):
            self._looked = now
            if not self._poses or pose != self._poses[-1][1]:
                self._poses.append((now, pose))

    def take(self, after: int, before: int) -> list[tuple[int, Pose]]:
        """The stamps and poses well inside a gap. Those up to its end are forgotten."""
        inside = []
        while self._poses and self._poses[0][0] < before:
            stamp, pose = self._poses.popleft()
            if after + SPACING < stamp < before - SPACING // 2:
                inside.append((stamp, pose))
                after = stamp - SPACING
        return inside

    def clear(self) -> None:
        self._poses.clear()
