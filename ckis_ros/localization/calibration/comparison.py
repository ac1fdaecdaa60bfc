"""Picks the stretches over which a lidar is compared with the wheels, and keeps what they have shown."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import Pose, compose, wrap
from ckis_ros.localization.calibration.hand_eye import (
    Estimated,
    Fit,
    Waypoint,
    chord,
    equations,
    fit,
    only_turn,
)
from ckis_ros.localization.sensors.lidar2d.model import ScanOnMap
from ckis_ros.localization.sensors.lidar2d.scan import Path
from ckis_ros.numerics.arrays import Floats

_MAX_OFFSET = 0.5  # Seconds.
_KEPT = 256  # Stretches.
_SHORTEST, _LONGEST = 0.4, 3.0  # Seconds that a stretch lasts: at first, and once all of them are known.
_LONGEST_TURN = 1.0  # Radians.
_LEAST_MOTION = 0.05  # Metres plus radians.
_STALE = 10.0  # Seconds, after which odometry may have forgotten a moment.
_HALF_SPAN = 0.1  # Seconds. A velocity is taken from this long before a moment to this long after.
_HOLDING_POINTS = 6.0  # On surfaces that face a direction, for a scan to fix the position along it.
_SAME_MOUNT = 0.002  # Metres and radians.


class Findings(NamedTuple):
    """The figures of a Fit, each None until the motion has shown it."""

    offset: Estimated | None = None
    yaw: Estimated | None = None
    ahead: Estimated | None = None
    scale: Estimated | None = None
    turn_scale: Estimated | None = None


#: The standard deviation at which each counts as shown, and the least that is ever claimed.
_SHOWN = {"offset": 0.015, "yaw": math.radians(0.4), "ahead": 0.02, "scale": 0.01, "turn_scale": 0.01}
_LEAST = {"offset": 0.004, "yaw": math.radians(0.25), "ahead": 0.004, "scale": 0.003, "turn_scale": 0.005}


class _Sighted(NamedTuple):
    """A Waypoint that waits until odometry has passed it, so that the order of arrival doesn't matter."""

    stamp: float
    odom: Pose  #: At the stamp.
    path: Path
    middle: float  #: Seconds from the stamp to halfway through the sweep.
    lidar: Pose
    offset: float
    holds: tuple[bool, bool]

    def waypoint(self) -> Waypoint:
        move, turn = chord(self.path(self.middle - _HALF_SPAN), self.path(self.middle + _HALF_SPAN))
        velocity = move.real / (2 * _HALF_SPAN), move.imag / (2 * _HALF_SPAN), turn / (2 * _HALF_SPAN)
        wheels = compose(self.odom, self.path(self.middle)) if self.middle else self.odom
        return Waypoint(self.lidar, wheels, velocity, self.offset, self.holds)


class Comparison(NamedTuple):
    """One lidar against the wheels."""

    findings: Findings = Findings()
    fit: Fit | None = None  #: The latest, however unsure.
    mount: Floats | None = None  #: (4, 4), as TF gave it.
    stretches: tuple[Floats, ...] = ()
    unfitted: int = 0  #: How many of them came after `fit`.
    start: Waypoint | None = None  #: Of the next stretch,
    end: _Sighted | None = None  #: and its end.

    @property
    def offset(self) -> Estimated | None:
        """The best estimate of the seconds to add to the stamps, however unsure."""
        best = self.findings.offset or (self.fit.offset if self.fit else None)
        return best and Estimated(min(max(best.value, -_MAX_OFFSET), _MAX_OFFSET), best.sigma)

    def is_due(self, stamp: float, pose: Pose) -> bool:
        """Whether a scan at this pose of lidar odometry should end a stretch."""
        if (end := self.end) is None:
            return True
        seconds = stamp - end.stamp
        if seconds < _SHORTEST or seconds < end.middle + _HALF_SPAN:
            return False
        longest = _LONGEST * (len(self.stretches) / _KEPT) ** 2
        return seconds >= longest or abs(wrap(pose[2] - end.lidar[2])) > _LONGEST_TURN

    def after(self, scan: ScanOnMap, stamp: float, pose: Pose, odom: Pose) -> "Comparison":
        """Take a scan at which lidar odometry read `pose`, and the wheels `odom`."""
        new = self._on_mount(scan.scan.mount)
        sighted, stretches, start = _sight(scan, stamp, pose, odom, new.offset), new.stretches, None
        if new.end and stamp - new.end.stamp < _STALE:
            if new.start and _motion(new.start.lidar, new.end.lidar) < _LEAST_MOTION:
                return new._replace(end=sighted)
            start = new.end.waypoint()
            if new.start and _motion(new.start.wheels, start.wheels) > 0:
                stretches = (*stretches[1 - _KEPT :], equations(new.start, start))
        unfitted = new.unfitted + (stretches is not new.stretches)
        if unfitted <= len(stretches) // 8:
            return Comparison(new.findings, new.fit, new.mount, stretches, unfitted, start, sighted)
        fitted = fit(stretches, new.fit)
        return Comparison(_updated(new.findings, fitted), fitted, new.mount, stretches, 0, start, sighted)

    def _on_mount(self, mount: Floats | None) -> "Comparison":
        """Forget what was found of another mount."""
        if mount is self.mount or mount is None:
            return self
        if self.mount is None or np.abs(mount - self.mount)[:2].max() < _SAME_MOUNT:
            return self if self.mount is not None else self._replace(mount=mount)
        return self._replace(
            findings=self.findings._replace(yaw=None, ahead=None),
            mount=mount,
            stretches=tuple(map(only_turn, self.stretches)),
        )


def _sight(
    scan: ScanOnMap, stamp: float, pose: Pose, odom: Pose, offset: Estimated | None
) -> _Sighted | None:
    """The wheels are read at the best `offset` so far, where the equations are most nearly linear."""
    reading, normals = scan.scan, scan.view.points[2:]
    if reading.path is None:
        return None
    (xx, xy), (_, yy) = (normals @ normals.T).tolist()
    holds = xx - xy**2 / (yy + 1e-9) > _HOLDING_POINTS, yy > _HOLDING_POINTS
    x, y, yaw = ((first + last) / 2 for first, last in zip(*scan.ends, strict=True))
    lidar = compose(pose, (x, y, yaw))
    seconds = offset.value if offset else reading.offset
    return _Sighted(stamp, odom, reading.path, reading.sweep.middle + seconds, lidar, seconds, holds)


def _motion(start: Pose, end: Pose) -> float:
    return math.hypot(end[0] - start[0], end[1] - start[1]) + abs(wrap(end[2] - start[2]))


def _updated(findings: Findings, fitted: Fit) -> Findings:
    """A finding stands through motion that doesn't show it, unless that contradicts it."""
    updated: dict[str, Estimated | None] = {}
    for name, old in findings._asdict().items():
        value, sigma = getattr(fitted, name)
        if sigma < _SHOWN[name]:
            updated[name] = Estimated(value, math.hypot(sigma, _LEAST[name]))
        elif old and abs(value - old.value) < 3 * math.hypot(sigma, old.sigma):
            updated[name] = old
    return Findings(**updated)
