"""The recent history of one transform."""

import math
from bisect import bisect_left

from ckis_ros.geometry.rigid import Rigid, interpolate
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import SECOND

KEPT_SAMPLES = 2048  #: Ten seconds at 200 Hz. Up to twice as many are held between trims.
CLOCK_JUMP = SECOND  #: A sample further than this behind the newest is not merely out of order.
JUMP_WITNESSES = 3  #: So many such samples in a row mean that the clock has jumped back.
HOLD = SECOND // 4  #: How far beyond its ends a history may be stretched, when nothing better will come.

_LONG_GAP = 10 * SECOND
_TOP_SPEED = 60.0 / SECOND  # Metres a nanosecond. Anything faster is a glitch or a reset.


class TransformHistory:
    """A child frame's pose in its parent, over time. Stamps are nanoseconds."""

    def __init__(self, parent: str, child: str, drops: DropLog) -> None:
        self.parent, self.child = parent, child
        self.stamps: list[int] = []
        self.values: list[Rigid] = []
        self.jumps = 0  #: How often its clock has jumped back.
        self._drops = drops
        self._behind: list[tuple[int, Rigid]] = []
        self._leap: tuple[int, Rigid] | None = None

    def add(self, stamp: int, value: Rigid) -> None:
        """Take a valid sample, in any order. One wild stamp or position does no lasting harm."""
        stamps, values = self.stamps, self.values
        if stamps:
            if stamp <= stamps[-1]:
                self._add_earlier(stamp, value)
                return
            if self._behind:
                self._dismiss_witnesses()
            if self._leap:
                self._settle_leap(*self._leap, stamp, value)
            if _is_leap(values[-1], value, stamp - stamps[-1]):
                self._leap = stamp, value
                return
            if len(stamps) >= 2 * KEPT_SAMPLES:
                del stamps[:KEPT_SAMPLES], values[:KEPT_SAMPLES]
        stamps.append(stamp)
        values.append(value)

    def _settle_leap(self, leap_stamp: int, leap: Rigid, stamp: int, value: Rigid) -> None:
        """A reset stays where it leapt to, and a glitch comes back: the next sample tells which."""
        self._leap = None
        if stamp > leap_stamp and math.dist(value[:2], leap[:2]) < math.dist(value[:2], self.values[-1][:2]):
            self.stamps.append(leap_stamp)
            self.values.append(leap)
        else:
            self._drop("invalid_transform", "it leapt away and came back")

    def _add_earlier(self, stamp: int, value: Rigid) -> None:
        stamps, values = self.stamps, self.values
        if stamp >= stamps[-1] - CLOCK_JUMP:
            self._dismiss_witnesses()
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
            if self._behind and stamp <= self._behind[-1][0]:
                self._dismiss_witnesses()
            self._behind.append((stamp, value))
            if len(self._behind) >= JUMP_WITNESSES:
                stamps[:], values[:] = zip(*self._behind, strict=True)
                self._behind.clear()
                self._leap = None
                self.jumps += 1

    def _dismiss_witnesses(self) -> None:
        for _ in self._behind:
            self._drop("wild_stamp", "its stamp is far behind the others")
        self._behind.clear()

    def _drop(self, cause: str, why: str) -> None:
        self._drops.drop(cause, f"a transform {self.parent} → {self.child}", why)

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
    return math.hypot(a[0] - b[0], a[1] - b[1]) > 1.0 + _TOP_SPEED * interval
