"""The recent history of one transform."""

import math
from bisect import bisect_left
from collections import deque
from typing import NamedTuple

from ckis_ros.geometry.rigid import Rigid, interpolate
from ckis_ros.pipeline.ordering.clock import CLOCK_JUMP, JUMP_SAMPLES
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import SECOND

KEPT_SAMPLES = 2048  #: Ten seconds at 200 Hz. Up to twice as many are held between trims.
HOLD = SECOND // 4  #: How far beyond its ends a history may be stretched, when nothing better will come.

_LONG_GAP = 10 * SECOND
_TOP_SPEED = 60.0 / SECOND  # Metres a nanosecond. Anything faster is a glitch or a reset.
_LEVER = 3.0  # Metres. A turn counts as the move of a point this far away, so the top rate is 20 rad/s.


class _Sample(NamedTuple):
    """A pose that is held back until later ones show whether to believe it."""

    stamp: int
    value: Rigid


class TransformHistory:
    """A child frame's pose in its parent, over time. Stamps are nanoseconds."""

    def __init__(self, parent: str, child: str, drops: DropLog) -> None:
        self.parent, self.child = parent, child
        self.stamps: list[int] = []
        self.values: list[Rigid] = []
        self.jumps = 0  #: How often its clock has jumped back.
        self._drops = drops
        self._behind: list[_Sample] = []  # Wild, unless enough of them show that the clock has jumped.
        self._leap: _Sample | None = None  # Held until the next sample.
        self._resets: deque[range] = deque(maxlen=16)  # The stamps that each recent leap spans.

    def add(self, stamp: int, value: Rigid) -> None:
        """Take a valid sample, in any order. One wild stamp or position does no lasting harm."""
        stamps, values = self.stamps, self.values
        if stamps:
            if stamp <= stamps[-1]:
                self._add_earlier(stamp, value)
                return
            if self._behind:
                self._drop_behind()
            if self._leap:
                self._settle_leap(self._leap, stamp, value)
            if _is_leap(values[-1], value, stamp - stamps[-1]):
                self._leap = _Sample(stamp, value)
                return
            if len(stamps) >= 2 * KEPT_SAMPLES:
                del stamps[:KEPT_SAMPLES], values[:KEPT_SAMPLES]
        stamps.append(stamp)
        values.append(value)

    def _settle_leap(self, leap: _Sample, stamp: int, value: Rigid) -> None:
        """A reset stays where it leapt to, and a glitch comes back: the next sample tells which."""
        self._leap = None
        if stamp > leap.stamp and _distance(value, leap.value) < _distance(value, self.values[-1]):
            self._resets.append(range(self.stamps[-1], leap.stamp))
            self.stamps.append(leap.stamp)
            self.values.append(leap.value)
        else:
            self._drop("invalid_transform", "it leapt away and came back")

    def _add_earlier(self, stamp: int, value: Rigid) -> None:
        stamps, values = self.stamps, self.values
        if stamp >= stamps[-1] - CLOCK_JUMP:
            self._drop_behind()
            i = bisect_left(stamps, stamp)
            if stamps[i] != stamp and not _is_leap(values[i], value, stamps[i] - stamp):
                stamps.insert(i, stamp)
                values.insert(i, value)
                del stamps[: -2 * KEPT_SAMPLES], values[: -2 * KEPT_SAMPLES]
        elif len(stamps) > 1 and -CLOCK_JUMP < stamp - stamps[-2] < stamps[-1] - stamp:
            del stamps[-1], values[-1]
            self._drop("wild_stamp", "its stamp is far ahead of the others")
            self.add(stamp, value)
        else:
            if self._behind and stamp <= self._behind[-1].stamp:
                self._drop_behind()
            self._behind.append(_Sample(stamp, value))
            if len(self._behind) >= JUMP_SAMPLES:
                stamps[:], values[:] = zip(*self._behind, strict=True)
                self._behind.clear()
                self._resets.clear()
                self._leap = None
                self.jumps += 1

    def _drop_behind(self) -> None:
        for _ in self._behind:
            self._drop("wild_stamp", "its stamp is far behind the others")
        self._behind.clear()

    def _drop(self, cause: str, why: str) -> None:
        self._drops.drop(cause, f"a transform {self.parent} → {self.child}", why)

    def leapt_between(self, first: int, last: int) -> bool:
        """Whether it was reset between two stamps, so that the poses at them say nothing of motion."""
        return any(first < reset.stop and reset.start < last for reset in self._resets)

    def at(self, stamp: int, stretch: int = 0) -> Rigid | None:
        """The interpolated pose, or None. The newest sample stands for `stretch` nanoseconds more."""
        stamps = self.stamps
        if not stamps:
            return None
        if stamp >= stamps[-1]:
            return self.values[-1] if stamp - stamps[-1] <= stretch else None
        i = bisect_left(stamps, stamp)
        ahead, after = stamps[i] - stamp, self.values[i]
        if i == 0 or ahead == 0:
            return after if ahead <= HOLD else None
        gap, before = stamps[i] - stamps[i - 1], self.values[i - 1]
        if gap > _LONG_GAP and ahead > HOLD and i == len(stamps) - 1:
            return None  # The newest stamp may be wild.
        if _is_leap(before, after, gap):
            return after if 2 * ahead < gap else before
        return interpolate(before, after, 1.0 - ahead / gap)


def _is_leap(a: Rigid, b: Rigid, interval: int) -> bool:
    """The pipeline's one test of whether odometry has leapt: no robot gets from one to the other so soon."""
    return _distance(a, b) > 1.0 + _TOP_SPEED * interval


def _distance(a: Rigid, b: Rigid) -> float:
    x, y, _, ax, ay, az, aw = a
    u, v, _, bx, by, bz, bw = b
    cosine = ax * bx + ay * by + az * bz + aw * bw  # Of half the turn.
    return math.hypot(x - u, y - v) + 2 * _LEVER * math.sqrt(abs(1.0 - cosine * cosine))
