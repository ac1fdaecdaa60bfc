"""Notices a driver that repeats its last values under fresh stamps. Stamps are nanoseconds."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from ckis_ros.geometry import rigid
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.space import PoseSpace
from ckis_ros.numerics.arrays import Array
from ckis_ros.pipeline.inputs.adapter import Move
from ckis_ros.pipeline.results import SECOND

NEGLIGIBLE = 0.05  #: An `Adapter.expected_change` so small that the old values are as good as new.
MAX_SENSORS = 4096  #: On one topic.
_SMALL = 1 << 15  # Bytes of an array that cost next to nothing to copy, as a scan's do.
_SAMPLE = 256  # Items of a larger one that are compared first.
_AT_REST = 0.02  # Metres, and radians.
_NOISY = SECOND  # Values that go on changing for this long at rest are noisy.


class Reading(Enum):
    """How a message's values stand to the last from its sensor."""

    NEW = auto()
    STILL_TRUE = auto()  #: The same, as they should be: the robot is parked, say.
    OUTDATED = auto()  #: The same after a move, as from a slow or coarse sensor. They would pull the pose.
    FROZEN = auto()  #: The same for too long and too far.


class _LargeArray:
    """Compares arrays bit for bit, and reads all of one only if a sample of it is unchanged."""

    __slots__ = ("_array", "_sample")

    def __init__(self, array: Array) -> None:
        self._array = array = array.ravel()
        self._sample = array[:: array.size // _SAMPLE | 1].tobytes()

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _LargeArray)
            and self._sample == other._sample
            and np.array_equal(self._array.view(np.uint8), other._array.view(np.uint8))
        )


class _Rest(NamedTuple):
    """Where the robot has stood, and since when."""

    stamp: int
    odom: Rigid


@dataclass(slots=True)
class _Values:
    """One sensor's latest values, and the robot when they first came."""

    payload: Any
    stamp: int
    odom: Rigid
    map_to_odom: Rigid | None
    rest: _Rest
    exact: bool = False  #: Whether the sensor has shown that it has no noise, as in some simulators.
    outdated_since: int | None = None
    frozen: bool = False  #: It stays so until the values change.


class RepeatDetector:
    """Remembers the latest values of each sensor on one topic, and judges a repeat by odometry."""

    def __init__(self, space: PoseSpace) -> None:
        self._space = space
        self._latest: dict[Hashable, _Values] = {}

    def remember(
        self, sensor: Hashable, payload: Any, stamp: int, odom: Rigid, map_to_odom: Rigid | None
    ) -> bool:
        """Take a message's `Adapter.payload`. Returns whether it is new; if not, call `judge_repeat`."""
        if payload is None:
            return True
        if isinstance(payload, np.ndarray):
            payload = payload.tobytes() if payload.nbytes <= _SMALL else _LargeArray(payload)
        latest = self._latest.get(sensor)
        if latest and latest.payload == payload:
            return False
        if latest is None and len(self._latest) >= MAX_SENSORS:
            del self._latest[next(iter(self._latest))]
        if latest is None or stamp >= latest.stamp:
            rest = latest.rest if latest and _is_near(latest.rest.odom, odom) else _Rest(stamp, odom)
            exact = bool(latest and latest.exact)
            self._latest[sensor] = _Values(payload, stamp, odom, map_to_odom, rest, exact)
        return True

    def judge_repeat(
        self, sensor: Hashable, stamp: int, odom: Rigid, expected_change: Callable[[Move], float], limit: int
    ) -> Reading:
        """Take a repeat. Its sensor is frozen once it has been outdated for `limit`, by a clear margin."""
        first = self._latest[sensor]
        if first.frozen:
            return Reading.FROZEN
        # The map→odom of that time, so that a repeat can't pull the pose by which it is judged.
        frame = first.map_to_odom or rigid.IDENTITY
        start, end = (self._space.from_rigid(rigid.multiply(frame, pose)) for pose in (first.odom, odom))
        change = expected_change(Move(start, end, on_map=first.map_to_odom is not None))
        if change <= NEGLIGIBLE:
            first.outdated_since = None
            return Reading.STILL_TRUE
        if first.outdated_since is None:
            first.outdated_since = stamp
        first.frozen = change > 1.0 and stamp - first.outdated_since > limit
        return Reading.FROZEN if first.frozen else Reading.OUTDATED

    def judge_unaided(self, sensor: Hashable, stamp: int, odom: Rigid, limit: int) -> Reading:
        """As `judge_repeat`, for a lidar that supplies the motion itself. `odom` is by momentum.

        Only a lidar without noise repeats itself, and it shows that by doing so as soon as the robot rests.
        """
        first = self._latest[sensor]
        if first.outdated_since is None:
            first.exact |= (
                _is_near(first.odom, odom, _AT_REST / 10) and first.stamp - first.rest.stamp < _NOISY
            )
        return self.judge_repeat(sensor, stamp, odom, lambda _: 0.0 if first.exact else math.inf, limit)

    def unchanged_since(self, sensor: Hashable) -> int:
        """When a sensor's latest values first came."""
        return self._latest[sensor].stamp

    def clear(self) -> None:
        self._latest.clear()


def _is_near(a: Rigid, b: Rigid, tolerance: float = _AT_REST) -> bool:
    return math.hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2], rigid.angle_between(a, b)) < tolerance
