"""Feeds the Localizer in order of time, whatever the order of arrival."""

from collections import deque
from collections.abc import Hashable
from typing import Any

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.estimate import Estimate
from ckis_ros.localization.localizer import Localizer
from ckis_ros.pipeline.results import SECOND

MAX_STEPS = 256  #: Bounds memory, and the work that one late measurement can cause.


class RewindBuffer:
    """Keeps a snapshot from before each recent update, and redoes the updates after a late measurement."""

    def __init__(self, localizer: Localizer, window: float) -> None:
        self.window = round(window * SECOND)  #: Nanoseconds, like all stamps here.
        self.newest = -1  #: The stamp of the latest update.
        self.estimate: Estimate | None = None  #: At `newest`.
        self._localizer = localizer
        self._floor = -1  # Nothing earlier can be fused: its snapshot is gone.
        # Stamp, identity, snapshot, odometry, measurement and source, by ascending stamp.
        self._steps: deque[tuple[int, Hashable, Any, Pose, Any, str]] = deque()

    def is_too_old(self, stamp: int) -> bool:
        return stamp < self._floor or stamp < self.newest - self.window

    def has(self, stamp: int, identity: Hashable) -> bool:
        """Whether this measurement has been fused already."""
        for step in reversed(self._steps):
            if step[0] < stamp:
                break
            if step[0] == stamp and step[1] == identity:
                return True
        return False

    def fuse(self, stamp: int, identity: Hashable, odom: Pose, measurement: Any, source: str) -> Estimate:
        """The estimate at `stamp`, which must not be too old. If the update raises, nothing has changed."""
        steps = self._steps
        if stamp >= self.newest:
            estimate = self._update(stamp, identity, odom, measurement, source)
        else:
            later = []
            while steps and steps[-1][0] > stamp:
                later.append(steps.pop())
            self._localizer.rewind(later[-1][2])
            try:
                estimate = self._update(stamp, identity, odom, measurement, source)
            finally:
                for step in reversed(later):
                    self._update(step[0], step[1], *step[3:])
        while steps[0][0] < self.newest - self.window or len(steps) > MAX_STEPS:
            self._floor = max(self._floor, steps.popleft()[0])
        return estimate

    def _update(self, stamp: int, identity: Hashable, odom: Pose, measurement: Any, source: str) -> Estimate:
        before = self._localizer.snapshot()
        try:
            self.estimate = self._localizer.update(stamp / SECOND, odom, measurement, source)
        except Exception:
            self._localizer.rewind(before)
            raise
        self._steps.append((stamp, identity, before, odom, measurement, source))
        self.newest = stamp
        return self.estimate

    def seal(self) -> None:
        """Forbid rewinding past now: the belief was changed from outside, and a rewind would undo that."""
        self._floor = self.newest

    def restart(self) -> None:
        self._steps.clear()
        self.newest = self._floor = -1
        self._localizer.restart_clock()
