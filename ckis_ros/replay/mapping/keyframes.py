"""The scans that a map may be updated from."""

import math
from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import Pose, wrap
from ckis_ros.localization.estimate import Status
from ckis_ros.localization.trust.monitor import CARRIED, TOO_UNSURE
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.pipeline.results import SECOND, Event, Result
from ckis_ros.replay.spool import Spool

#: A lidar's scan is kept once the base has moved this many metres or radians, or this many ns have passed.
SPACING, TURN, PERIOD = 0.25, 0.35, 2 * SECOND

MAX_SIGMA = 0.25  #: Metres. From a pose less sure than this, a wall would be drawn in the wrong place.

#: Seconds. A pose is wrong for a while before the localizer notices, so these scans before a loss are unused.
DISTRUST = 5.0

_ACCIDENTS = (CARRIED, TOO_UNSURE)  # Causes of a loss that say nothing against the poses before it.


class Keyframe(NamedTuple):
    """What is kept of a scan beside its points. Each field is a column (n,) in `Keyframes.trusted`."""

    number: Array  #: For `Keyframes.points`.
    epoch: Array
    stamp: Floats  #: Seconds.
    x: Floats  #: The base in the map.
    y: Floats
    yaw: Floats
    origin_x: Floats  #: The lidar on the base.
    origin_y: Floats


class Keyframes:
    """Evenly spaced scans taken while tracking, on disk."""

    def __init__(self) -> None:
        self._points = Spool()
        self._rows = array("d")
        self._last: dict[tuple[str, float, float], tuple[int, Pose]] = {}  # By input and lidar.
        self._since = (-1, -1.0)  # Epoch and stamp.

    def add(self, result: Result) -> None:
        """Take a result whose measurement is a Scan."""
        pose, scan = result.pose, result.measurement
        if result.status is not Status.TRACKING or pose is None or result.posterior is None:
            return
        lidar = (result.source, round(scan.origin[0], 1), round(scan.origin[1], 1))
        if last := self._last.get(lidar):
            stamp, (x, y, yaw) = last
            if (
                0 <= result.stamp_ns - stamp < PERIOD
                and math.hypot(pose[0] - x, pose[1] - y) < SPACING
                and abs(wrap(pose[2] - yaw)) < TURN
            ):
                return
        covariance = result.posterior.covariance
        if covariance.item(0, 0) + covariance.item(1, 1) <= MAX_SIGMA**2:
            self._last[lidar] = result.stamp_ns, pose
            self._rows.fromlist([len(self._points), result.epoch, result.stamp, *pose[:3], *scan.origin[:2]])
            self._points.append(np.asarray(scan.points[:2], np.float32).tobytes())

    def forget_before(self, epoch: int, stamp: float) -> None:
        """Earlier scans were placed on another map."""
        self._since = epoch, stamp

    def trusted(self, events: Iterable[Event]) -> Keyframe:
        """In order of time, without those that a loss or a relocation has put in doubt."""
        rows = np.array(self._rows).reshape(-1, len(Keyframe._fields))
        every = Keyframe(*rows.T)
        epoch, stamp = self._since
        kept = (every.epoch > epoch) | ((every.epoch == epoch) & (every.stamp > stamp))
        began, disagreed = -math.inf, False
        for event in events:
            at = event.stamp_ns / SECOND
            if event.kind in ("lost", "relocated"):
                # If the map disagreed and then disproved the pose, it may never have been right.
                disproved = disagreed and event.kind == "lost" and not event.cause.startswith(_ACCIDENTS)
                since = min(began if disproved else at, at - DISTRUST)
                kept &= (every.epoch != event.epoch) | (every.stamp >= at) | (every.stamp < since)
            if event.kind in ("found", "relocated"):
                began, disagreed = at, False
            disagreed |= event.kind == "map_mismatch"
        return Keyframe(*rows[kept].T)

    def points(self, number: int) -> Singles:
        """(2, n) in the base's frame, read-only."""
        return np.frombuffer(self._points[number], np.float32).reshape(2, -1)
