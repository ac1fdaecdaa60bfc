"""The recent samples of an IMU. Stamps are nanoseconds."""

from array import array
from bisect import bisect_left, bisect_right
from typing import Any

import numpy as np

from ckis_ros.localization.motion.inertial import ImuSamples
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.ordering.clock import CLOCK_JUMP, JUMP_SAMPLES
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import IMU, SECOND, nanoseconds

KEPT_SAMPLES = 8192  #: Eight seconds at 1 kHz. Up to twice as many are held between trims.
BEFORE, AFTER = SECOND, SECOND // 10  #: How far before its stamp, and after its sweep, a cloud's samples go.

_PROMPT = 3 * SECOND // 100  # An IMU that is further than this from a sweep's start is not worth waiting for.
_NEAR_ENOUGH = SECOND // 200  # To a sweep's end.
_TOP_RATE, _TOP_FORCE = 200.0, 5000.0  # rad/s and m/s², summed over the axes: beyond any IMU's range.

_Sample = tuple[int, tuple[float, ...]]  # A stamp, then three rates and three forces.


class ImuBuffer:
    """Keeps valid samples in order of time. One wild stamp does no harm, and a clock may start over."""

    def __init__(self, topic: str, drops: DropLog) -> None:
        self.label = f"{IMU} ({topic})"
        self.frame = ""
        self.accepted = 0  #: Samples so far.
        self.problem = ""  #: Why the last message was invalid, if it was.
        self._drops = drops
        self._stamps, self._values = array("q"), array("d")  # Six values to a stamp.
        self._strays: list[_Sample] = []  # Wild, unless enough of them show that the clock has jumped.

    @property
    def newest(self) -> int | None:
        return self._stamps[-1] if self._stamps else None

    def add(self, message: Any) -> None:
        """Take a sensor_msgs/Imu. A covariance that starts with -1 marks a part that the IMU lacks."""
        rate, force = message.angular_velocity, message.linear_acceleration
        a, b, c = rate.x, rate.y, rate.z
        x, y, z = (
            (0.0,) * 3 if message.linear_acceleration_covariance[0] == -1 else (force.x, force.y, force.z)
        )
        if message.angular_velocity_covariance[0] == -1:
            self.problem = "it has no angular velocity"
        elif not (abs(a) + abs(b) + abs(c) < _TOP_RATE and abs(x) + abs(y) + abs(z) < _TOP_FORCE):
            self.problem = "its angular velocity or acceleration is not finite, or is absurdly large"
        else:
            self.problem = ""
            self._place(nanoseconds(message.header.stamp), (a, b, c, x, y, z), message.header.frame_id)
            return
        self._drop("invalid_imu", self.problem)

    def _place(self, stamp: int, values: tuple[float, ...], frame: str) -> None:
        stamps = self._stamps
        if not stamps:
            self.frame = frame
        elif frame != self.frame or abs(stamp - stamps[-1]) > CLOCK_JUMP:
            self._hold((stamp, values), frame)
            return
        if self._strays:
            self._drop_strays()
        at = len(stamps) if not stamps or stamp > stamps[-1] else bisect_left(stamps, stamp)
        if at < len(stamps) and stamps[at] == stamp:
            self._drop("duplicate", "it repeats an earlier message's stamp")
            return
        stamps.insert(at, stamp)
        self._values[6 * at : 6 * at] = array("d", values)
        self.accepted += 1
        if len(stamps) >= 2 * KEPT_SAMPLES:
            del stamps[:KEPT_SAMPLES], self._values[: 6 * KEPT_SAMPLES]

    def _hold(self, sample: _Sample, frame: str) -> None:
        stamp, strays = sample[0], self._strays
        if abs(stamp - self._stamps[-1]) <= CLOCK_JUMP:
            self._drop("second_imu", f"it is from {frame!r:.80}, and only {self.frame!r:.80} is used")
            return
        if strays and not 0 < stamp - strays[-1][0] <= CLOCK_JUMP:
            self._drop_strays()
        strays.append(sample)
        if len(strays) >= JUMP_SAMPLES:
            self._strays = []
            self._clear()
            for stray in strays:
                self._place(*stray, frame)

    def _drop_strays(self) -> None:
        for _ in self._strays:
            self._drop("wild_stamp", "its stamp is far from the others")
        self._strays.clear()

    def _drop(self, cause: str, why: str) -> None:
        self._drops.drop(cause, f"a message on {self.label}", why, IMU)

    def _clear(self) -> None:
        del self._stamps[:], self._values[:]

    def restart(self, now: int) -> None:
        """Time has jumped back to `now`. The IMU's own stamps may have shown that already."""
        if self._stamps and self._stamps[-1] > now + CLOCK_JUMP:
            self._clear()

    def is_coming(self, stamp: int, sweep_end: float) -> bool:
        """Whether it has kept up with a sweep so far, and has yet to reach its end, seconds from `stamp`."""
        start, end = stamp + min(0, int(sweep_end * SECOND)), stamp + int(sweep_end * SECOND)
        return bool(self._stamps) and start - _PROMPT <= self._stamps[-1] < end - _NEAR_ENOUGH

    def _span(self, stamp: int, sweep_end: float) -> slice:
        end = stamp + int(sweep_end * SECOND) + AFTER
        return slice(bisect_left(self._stamps, stamp - BEFORE), bisect_right(self._stamps, end))

    def has_samples(self, stamp: int) -> bool:
        """Whether a cloud with this stamp would get any."""
        span = self._span(stamp, 0.0)
        return span.stop > span.start

    def samples(self, stamp: int, sweep_end: float, mount: Floats) -> ImuSamples | None:
        """Those around a sweep, in the base's axes. `mount` (4, 4) is the IMU's pose on the base."""
        span = self._span(stamp, sweep_end)
        if span.stop <= span.start:
            return None
        times = (np.frombuffer(self._stamps[span], np.int64) - stamp) / SECOND
        values = np.frombuffer(self._values[6 * span.start : 6 * span.stop]).reshape(-1, 6)
        turn = mount[:3, :3].T
        return ImuSamples(times, values[:, :3] @ turn, values[:, 3:] @ turn, mount[:3, 3].copy())
