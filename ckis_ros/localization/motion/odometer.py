"""What lidar odometry remembers from one scan to the next."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import IDENTITY, Pose, between, transform
from ckis_ros.localization.motion.local_map import EMPTY, LocalMap, Surfaces, with_scan
from ckis_ros.localization.motion.registration import Match
from ckis_ros.localization.motion.wheels import (
    WheelReading,
)
from ckis_ros.numerics.arrays import Floats, Singles

_KEYFRAME_METRES, _KEYFRAME_RADIANS, _KEYFRAME_SECONDS = 0.25, 0.2, 0.5
_LATELY = 0.2  # The share of a running mean that one scan decides.
FALLEN = 0.75  #: Of the usual share matched. Below it, unlikely motions are tried too.


class LastScan(NamedTuple):
    """One lidar's last usable scan."""

    stamp: float
    pose: Pose
    surfaces: Surfaces
    keyframe: Pose  #: Where it last added to the local map,
    keyframe_stamp: float  #: and when.
    matched: float = 0.0  #: Running means of the share of its points on remembered surfaces,
    smooth: float = 0.0  #: and of the share that has normals.


class SceneBreak(NamedTuple):
    """The scene seems to have changed wholly. The next scan tells a new scene from a passing fault."""

    carried: float  #: The log odds that the robot was carried away.
    local_map: LocalMap  #: As it was before,
    scans: Mapping[str, LastScan]  #: and likewise.


class Odometer(NamedTuple):
    """Poses are in lidar odometry's frame, which starts at the first update."""

    stamp: float = math.nan  #: Of the last update.
    pose: Pose = IDENTITY
    velocity: Pose | None = None
    velocity_covariance: Floats = np.diag([1.0, 1.0, 1.0])
    wheels: WheelReading | None = None
    #: From where the hypotheses hold to `pose`. None if they hold at the next update, wherever that is.
    offset: Pose | None = None

    local_map: LocalMap = EMPTY
    travel: float = 0.0  #: Metres driven, as of the last keyframe.
    scans: Mapping[str, LastScan] = {}
    scanned: LastScan | None = None  #: The latest of them.
    unconfirmed: SceneBreak | None = None
    #: Whether the robot has gone unwatched since the last scan, as it does over a restart.
    interrupted: bool = False
    rejected: LocalMap | None = None  #: The last scan, if it was taken to be garbled.

    @property
    def last_scan(self) -> float:
        return self.scanned.stamp if self.scanned else -math.inf

    @property
    def imu(self) -> None:
        """In the plane none is used."""

    def after_offset(self, offset: Pose) -> "Odometer":
        return self._replace(offset=offset)

    def last_view(self) -> Singles | None:
        """What the lidars saw last, as Surfaces.points about the present pose."""
        if not self.scans:
            return self.scanned and self.scanned.surfaces.points
        views = []
        for last in self.scans.values():
            x, y, yaw = between(self.pose, last.pose)
            points = last.surfaces.points.astype(np.float64)
            views.append(
                np.hstack([transform((x, y, yaw), points[:2].T), transform((0, 0, yaw), points[2:].T)])
            )
        return np.ascontiguousarray(np.vstack(views).T, np.float32)

    def without_scene(self) -> "Odometer":
        return self._replace(local_map=EMPTY, scans={}, scanned=None, unconfirmed=None, interrupted=False)

    def holding_at(self, odom: Pose | None) -> "Odometer":
        if odom is None:
            return self._replace(offset=None)
        if math.isnan(self.stamp):
            return self._replace(wheels=WheelReading(math.nan, odom), offset=IDENTITY)
        return self._replace(offset=between(odom, self.wheels.pose if self.wheels else self.pose))


def interrupted(view: Singles | None) -> Odometer:
    """An odometer for after a restart, from the `last_view` before it."""
    if view is None:
        return Odometer(interrupted=True)
    last = LastScan(-math.inf, IDENTITY, Surfaces(view, (0.0, 0.0), 1.0), IDENTITY, -math.inf)
    return Odometer(local_map=with_scan(EMPTY, view, IDENTITY, 0.0), scanned=last, interrupted=True)


def start_afresh(odometer: Odometer, view: Surfaces, source: str) -> Odometer:
    """Forget the scene, and remember this scan."""
    pose, stamp = odometer.pose, odometer.stamp
    last = LastScan(stamp, pose, view, pose, stamp, 0.0, view.smooth)
    return odometer._replace(
        local_map=with_scan(EMPTY, view.points, pose, odometer.travel),
        scans={source: last},
        scanned=last,
        interrupted=False,
        rejected=None,
    )


def remember(
    odometer: Odometer, match: Match, view: Surfaces, source: str, velocity: Pose, covariance: Floats
) -> Odometer:
    """Take on a matched scan, and add it to the local map if it is a keyframe."""
    pose, stamp, local_map, travel = match.pose, odometer.stamp, odometer.local_map, odometer.travel
    last = odometer.scans.get(source) or LastScan(stamp, pose, view, pose, -math.inf, 0.0, view.smooth)
    keyframe, keyframe_stamp = last.keyframe, last.keyframe_stamp
    distance = math.hypot(pose[0] - keyframe[0], pose[1] - keyframe[1])
    turn = abs(math.remainder(pose[2] - keyframe[2], math.tau))
    if (
        distance > _KEYFRAME_METRES
        or turn > _KEYFRAME_RADIANS
        or (match.matched < FALLEN and stamp - keyframe_stamp > _KEYFRAME_SECONDS)
        or keyframe_stamp == -math.inf
    ):
        travel += max(distance, turn * _KEYFRAME_METRES / _KEYFRAME_RADIANS) / max(len(odometer.scans), 1)
        local_map, keyframe, keyframe_stamp = with_scan(local_map, view.points, pose, travel), pose, stamp
    matched = last.matched + _LATELY * (match.matched - last.matched) if last.matched else match.matched
    smooth = last.smooth + _LATELY * (view.smooth - last.smooth)
    last = LastScan(stamp, pose, view, keyframe, keyframe_stamp, matched, smooth)
    scans = {**odometer.scans, source: last}
    return Odometer(
        stamp, pose, velocity, covariance, odometer.wheels, IDENTITY, local_map, travel, scans, last
    )
