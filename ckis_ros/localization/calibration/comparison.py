"""Picks the stretches over which a lidar is compared with the wheels, and keeps what they have shown."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import Pose, compose, wrap
from ckis_ros.localization.calibration.hand_eye import (
    MAX_OFFSET,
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

_UNKNOWN_OFFSET = 0.1  # Seconds. An estimate with a wider standard deviation is no better than none.
_KEPT = 256  # Stretches.
_SHORTEST, _LONGEST = 0.4, 2.0  # Seconds that a stretch lasts: at first, and once all of them are known.
_REST = 240.0  # Seconds without stretches after each fit to all of them, which spares the CPU.
_LONGEST_TURN = 1.0  # Radians.
_LEAST_MOTION = 0.05  # Metres plus radians.
_STALE = 10.0  # Seconds, after which odometry may have forgotten a moment.
_HALF_SPAN = 0.1  # Seconds. A velocity is taken from this long before a moment to this long after.
_HOLDING_POINTS = 6.0  # On surfaces that face a direction, for a scan to fix the position along it.
_SAME_MOUNT = 0.01  # Metres and radians, seen from above. On some robots the mount sways with the body.


class Findings(NamedTuple):
    """The figures of a Fit, each None until the motion has shown it."""

    offset: Estimated | None = None
    yaw: Estimated | None = None
    ahead: Estimated | None = None
    scale: Estimated | None = None
    turn_scale: Estimated | None = None


#: The standard deviation at which each counts as shown, and the least that is ever claimed.
_SHOWN = {"offset": 0.02, "yaw": math.radians(0.4), "ahead": 0.02, "scale": 0.01, "turn_scale": 0.01}
_LEAST = {"offset": 0.004, "yaw": math.radians(0.25), "ahead": 0.004, "scale": 0.003, "turn_scale": 0.005}


class _Sighted(NamedTuple):
    """A Waypoint that waits until odometry has passed it, so that the order of arrival doesn't matter."""

    stamp: float
    odom: Pose  #: At the stamp.
    path: Path
    middle: float  #: Seconds from the stamp to halfway through the sweep.
    lidar: Pose
    offset: Estimated
    unapplied: float
    holds: tuple[bool, bool]

    @property
    def passed(self) -> float:
        """The stamp from which it may be used."""
        return self.stamp + max(self.middle + _HALF_SPAN, _SHORTEST)

    def waypoint(self) -> Waypoint:
        move, turn = chord(self.path(self.middle - _HALF_SPAN), self.path(self.middle + _HALF_SPAN))
        velocity = move.real / (2 * _HALF_SPAN), move.imag / (2 * _HALF_SPAN), turn / (2 * _HALF_SPAN)
        wheels = compose(self.odom, self.path(self.middle)) if self.middle else self.odom
        return Waypoint(self.lidar, wheels, velocity, self.offset, self.unapplied, self.holds)


class Comparison(NamedTuple):
    """One lidar against the wheels."""

    findings: Findings = Findings()
    fit: Fit | None = None  #: The latest, however unsure.
    mount: Floats | None = None  #: (4, 4), as TF gave it.
    stretches: tuple[Floats, ...] = ()
    unfitted: int = 0  #: How many of them came after `fit`.
    start: Waypoint | None = None  #: Of the next stretch,
    end: _Sighted | None = None  #: and its end.
    due: float = -math.inf  #: The stamp at which `after` next wants a scan.
    rests_until: float = -math.inf

    @property
    def offset(self) -> Estimated | None:
        """The best estimate of the seconds to add to the stamps, however unsure."""
        best = self.findings.offset or (self.fit.offset if self.fit else None)
        return best and Estimated(min(max(best.value, -MAX_OFFSET), MAX_OFFSET), best.sigma)

    def is_due(self, stamp: float, pose: Pose) -> bool:
        """Whether `after` wants a scan at this pose of lidar odometry."""
        if stamp >= self.due or not (end := self.end):
            return stamp >= self.due
        return abs(wrap(pose[2] - end.lidar[2])) > _LONGEST_TURN and stamp >= end.passed

    def after(self, scan: ScanOnMap, stamp: float, pose: Pose, odom: Pose) -> "Comparison":
        """Take a scan at which lidar odometry read `pose`, and the wheels `odom`."""
        new = self._on_mount(scan.scan.mount)
        if stamp < new.rests_until or not (sighted := _sight(scan, stamp, pose, odom, new.offset)):
            return new._replace(due=stamp + _LONGEST)
        due = max(stamp + _LONGEST * (len(new.stretches) / _KEPT) ** 2, sighted.passed)
        new = new._with_stretch(stamp)._replace(end=sighted, due=due)
        if new.unfitted <= len(new.stretches) // 8:
            return new
        fitted = fit(new.stretches, new.fit)
        new = new._replace(findings=_updated(new.findings, fitted), fit=fitted, unfitted=0)
        if len(new.stretches) == _KEPT and all(new.findings):
            return new._replace(start=None, end=None, rests_until=stamp + _REST)
        return new

    def restarted(self) -> "Comparison":
        """For when time starts afresh."""
        return self._replace(start=None, end=None, due=-math.inf, rests_until=-math.inf)

    def _with_stretch(self, stamp: float) -> "Comparison":
        """With the stretch from `start` to `end`, if the base moved. The next starts there."""
        start, sighted = self.start, self.end
        if not sighted or stamp - sighted.stamp > _STALE:
            return self._replace(start=None)
        if start and _motion(start.lidar, sighted.lidar) < _LEAST_MOTION:
            return self
        end = sighted.waypoint()
        if not start or _motion(start.wheels, end.wheels) == 0:
            return self._replace(start=end)
        stretches = (*self.stretches[1 - _KEPT :], equations(start, end))
        return self._replace(stretches=stretches, unfitted=self.unfitted + 1, start=end)

    def _on_mount(self, mount: Floats | None) -> "Comparison":
        """Forget what was found of another mount."""
        if mount is self.mount or mount is None:
            return self
        if self.mount is None:
            return self._replace(mount=mount)
        if np.abs(mount - self.mount)[:2, (0, 1, 3)].max() < _SAME_MOUNT:
            return self
        return self._replace(
            findings=self.findings._replace(yaw=None, ahead=None),
            mount=mount,
            stretches=tuple(map(only_turn, self.stretches)),
            rests_until=-math.inf,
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
    if offset is None or offset.sigma > _UNKNOWN_OFFSET:
        offset = Estimated(reading.offset, _UNKNOWN_OFFSET)
    middle, unapplied = reading.sweep.middle + offset.value, offset.value - reading.offset
    return _Sighted(stamp, odom, reading.path, middle, lidar, offset, unapplied, holds)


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
