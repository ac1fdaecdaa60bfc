"""Notices odometry that freezes, slips or leaps, by setting it beside the motion that the scans show."""

import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

from ckis_ros.geometry.se2 import Pose, between
from ckis_ros.geometry.space import PLANE, PoseSpace, space_of
from ckis_ros.pipeline.reporting.events import EventLog
from ckis_ros.pipeline.results import SECOND, Result

_PERIOD = SECOND // 4  # Between comparisons.
_LONGEST = 5 * SECOND  # They are made over the last so long,
_FARTHEST = 2.0  # or the last so many metres, with a radian counting as one.
#: Working odometry is off by less than so many metres, plus this share of the way.
_TOLERANCE, _SHARE = 0.4, 0.3
_LEAP = 5.0  # m/s, beyond the scans' speed.


class _Sample(NamedTuple):
    stamp: int
    wheels: Pose
    scans: Pose


class _Stretch(NamedTuple):
    """From one sample to another. Lengths are in metres, with a radian counting as one."""

    wheels: float
    scans: float
    gap: float  #: Between where the two end.
    opposed: bool  #: Whether they drive in opposite directions.


def _length(delta: Pose) -> float:
    return math.hypot(*delta)


def _step(start: Pose, end: Pose) -> Pose:
    """In the plane of the base at the start. Wheels know no other, so a ramp is no fault of theirs."""
    return space_of(start).between(start, end)[: PLANE.dof]


def _stretch(first: _Sample, last: _Sample) -> _Stretch:
    wheels, scans = _step(first.wheels, last.wheels), _step(first.scans, last.scans)
    opposed = math.hypot(wheels[0] + scans[0], wheels[1] + scans[1]) < math.hypot(*scans[:2]) / 2
    return _Stretch(_length(wheels), _length(scans), _length(between(wheels, scans)), opposed)


class WheelWatch:
    """Raises `odometry_fault`. Where no scan shows the motion, the Localizer's own follows the wheels."""

    def __init__(self, events: EventLog, space: PoseSpace) -> None:
        self._events, self._space = events, space
        self._samples: deque[_Sample] = deque()

    def restart(self) -> None:
        self._samples.clear()

    def on_result(self, result: Result) -> None:
        """Take a fresh result of a lidar."""
        samples, stamp = self._samples, result.stamp_ns
        if not (result.odom and result.motion) or (samples and stamp < samples[-1].stamp + _PERIOD):
            return
        now = _Sample(stamp, self._space.from_rigid(result.odom), self._space.from_rigid(result.motion))
        if not any(now.scans):  # Its frame has started afresh.
            samples.clear()
        samples.append(now)
        while len(samples) > 2 and (
            stamp > samples[0].stamp + _LONGEST or _length(_step(samples[1].scans, now.scans)) > _FARTHEST
        ):
            samples.popleft()
        whole = _stretch(samples[0], now)
        if whole.gap > _TOLERANCE + _SHARE * whole.scans:
            self._report(now)
            samples.clear()
            samples.append(now)

    def _report(self, now: _Sample) -> None:
        """The fault dates from the first step that is nearly as bad as the worst."""
        steps = {first: _stretch(first, last) for first, last in pairwise(self._samples)}
        worst = max(step.gap for step in steps.values())
        onset = next(first for first, step in steps.items() if step.gap > worst / 3)
        last, fault = self._samples[-2], _stretch(onset, now)
        if steps[last].wheels > steps[last].scans + _LEAP * _PERIOD / SECOND:
            cause = "Odometry leapt, as when it is reset or catches up, and the robot did not."
        elif steps[last].wheels < 0.02 * steps[last].scans:
            cause = "Odometry has frozen: it stands still while the scans show that the robot moves."
        elif steps[last].opposed:
            cause = "Odometry has the direction wrong: the scans show the robot driving the other way."
        else:
            cause = (
                f"Odometry and the scans disagree by {fault.gap:.1f} m on how the robot moved: "
                "the wheels slip, odometry stalls, or TF has the lidar in the wrong place."
            )
        self._events.add_fault("odometry_fault", cause, onset.stamp, now.stamp)
