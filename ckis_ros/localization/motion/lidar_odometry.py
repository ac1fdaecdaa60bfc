"""The motion source for a planar robot: its scans against each other, fused with its wheels if it has any."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import IDENTITY, Pose, between, compose, transform
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.motion import continuity
from ckis_ros.localization.motion.accounts import (
    fused_noises,
    likely_starts,
    momentum_noises,
    unlikely_starts,
    velocity_after,
)
from ckis_ros.localization.motion.base import Control, NoiseScales, Step
from ckis_ros.localization.motion.local_map import EMPTY, LocalMap, Surfaces, with_scan
from ckis_ros.localization.motion.prediction import Predictor
from ckis_ros.localization.motion.registration import Match, Starts, register
from ckis_ros.localization.motion.wheels import (
    LEAP_IS_REAL,
    SCALE_ERROR,
    WheelReading,
    noise_rates,
    read_wheels,
    wheel_noises,
)
from ckis_ros.localization.settings import Settings
from ckis_ros.localization.trust.policy import POLICY
from ckis_ros.numerics.arrays import Floats, Singles

FEWEST_POINTS = 8
GARBLED = "its returns are scattered, and match no earlier scan"

_KEYFRAME_METRES, _KEYFRAME_RADIANS, _KEYFRAME_SECONDS = 0.25, 0.2, 0.5
_LATELY = 0.2  # The share of a running mean that one scan decides.
_FALLEN = 0.75  # Of the usual share matched. Below it, unlikely motions are tried too.
_WHILE_SCANNING = 1.0  # Seconds for which a scan vouches for the steps after it.
#: A match that starts from momentum inherits the last one's error, so it is worth only this share of its own.
_BY_MOMENTUM = 0.05
_REPEATED, _ROUGH_STEP = 0.55, np.diag([0.1, 0.1, 0.05]) ** 2
_KNOWN_VELOCITY = 1e-4 * np.eye(3)
_STILL_METRES, _STILL_RADIANS, _STILL_MATCHED = 0.03, 0.01, 0.8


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


class _Followed(NamedTuple):
    match: Match
    carried: float  #: The log odds that the robot was carried away since the last scan.
    continues: bool  #: Whether the match is to be taken for its motion.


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
        """For a pose from outside. Whatever became of the robot before it no longer matters."""
        return self._replace(local_map=EMPTY, scans={}, scanned=None, unconfirmed=None, interrupted=False)

    def holding_at(self, odom: Pose | None) -> "Odometer":
        """For hypotheses that held when odometry read `odom`, or that hold at the next update."""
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


class LidarOdometry:
    """A MotionSource. Between scans, and along any direction that a scan leaves free, the base follows its
    wheels, or keeps its velocity if it has none."""

    def __init__(self, settings: Settings, layout: StateLayout) -> None:
        self._rates = noise_rates(settings)
        self.predictor = Predictor(layout)
        self.predict = self.predictor.predict

    def reckon(self, delta: Pose, seconds: float) -> Control:
        noises = wheel_noises(delta, seconds, self._rates, NoiseScales())
        return Control((Step(delta, noises),), seconds, scale_error=SCALE_ERROR)

    def advance(
        self,
        odometer: Odometer,
        stamp: float,
        odom: Pose | None,
        view: Surfaces | None,
        source: str,
        scales: NoiseScales,
    ) -> tuple[Control, Odometer]:
        offset = odometer.offset
        control, moved = self._dead_reckon(odometer, stamp, odom, scales)
        if view is not None and view.points.shape[1] >= FEWEST_POINTS:
            control, moved = self._follow_scan(odometer, moved, control, view, source)
        if offset is None:
            control = control._replace(steps=self.reckon(IDENTITY, 0.0).steps, seconds=0.0)
        elif offset != IDENTITY:
            noises = self.reckon(offset, 0.0).steps[0].noises
            steps = [
                Step(compose(offset, one.delta), one.noises + noises, one.log_share) for one in control.steps
            ]
            control = control._replace(steps=tuple(steps))
        return control, moved

    def _dead_reckon(
        self, odometer: Odometer, stamp: float, odom: Pose | None, scales: NoiseScales
    ) -> tuple[Control, Odometer]:
        seconds = stamp - odometer.stamp if stamp > odometer.stamp else 0.0
        scanning = odometer.scanned is not None and stamp - odometer.scanned.stamp < _WHILE_SCANNING
        carried = -math.inf if scanning or not seconds else math.log(POLICY.kidnappings_per_second * seconds)
        if odometer.interrupted and math.isnan(odometer.stamp):
            carried = POLICY.moved_while_off
        velocity, covariance, wheels = odometer.velocity, odometer.velocity_covariance, odometer.wheels
        if odom is None:
            vx, vy, spin = velocity or IDENTITY
            delta = compose((0.0, 0.0, spin * seconds / 2), (vx * seconds, vy * seconds, spin * seconds / 2))
            noises, covariance = momentum_noises(covariance, seconds)
            control = Control((Step(delta, noises),), seconds, carried)
        else:
            if wheels is None or math.isnan(wheels.stamp):
                wheels, delta, leap = (
                    WheelReading(stamp, odom),
                    between(wheels.pose, odom) if wheels else IDENTITY,
                    None,
                )
            else:
                motion = read_wheels(wheels, stamp, odom)
                wheels, delta, leap = motion.reading, motion.delta, motion.leap
            steps: tuple[Step, ...] = (Step(delta, wheel_noises(delta, seconds, self._rates, scales)),)
            if leap:
                steps += (Step(leap, wheel_noises(leap, seconds, self._rates, scales), LEAP_IS_REAL),)
            control = Control(steps, seconds, carried, bool(leap), not scanning, SCALE_ERROR)
            velocity = velocity if scanning else wheels.velocity
        return control, Odometer(
            stamp,
            compose(odometer.pose, delta),
            velocity,
            covariance,
            wheels,
            IDENTITY,
            odometer.local_map,
            odometer.travel,
            odometer.scans,
            odometer.scanned,
            odometer.unconfirmed,
            odometer.interrupted,
            odometer.rejected,
        )

    def _follow_scan(
        self, before: Odometer, reckoned: Odometer, control: Control, view: Surfaces, source: str
    ) -> tuple[Control, Odometer]:
        """Correct a dead-reckoned step by the scan, and remember the scan."""
        if reckoned.interrupted:
            carried = -math.inf if self._has_stood_still(reckoned, view) else POLICY.unproven_restart
            return control._replace(carried=carried), _start_afresh(reckoned, view, source)
        if reckoned.scanned is None:
            return control, _start_afresh(reckoned, view, source)

        match, carried, continues = self._match(reckoned, control, view, source)
        if unconfirmed := reckoned.unconfirmed:
            returned = reckoned._replace(local_map=unconfirmed.local_map, scans=unconfirmed.scans)
            old = self._match(returned, control, view, source)
            if old.continues:  # The old scene is back.
                if source not in reckoned.scans:  # Another lidar saw the change, and must start afresh.
                    scans = {name: one for name, one in returned.scans.items() if name not in reckoned.scans}
                    returned = returned._replace(scans=scans)
                reckoned, (match, carried, continues) = returned, old
            elif continues:
                carried = unconfirmed.carried

        last = reckoned.scans.get(source)
        scattered = last and view.smooth < 0.3 * last.smooth and match.matched < last.matched / 2
        if scattered and not self._repeats(reckoned, view):
            rejected = with_scan(EMPTY, view.points, reckoned.pose, 0.0)
            return control._replace(fault=GARBLED), reckoned._replace(rejected=rejected)
        if not continues:
            unconfirmed = unconfirmed or SceneBreak(carried, reckoned.local_map, reckoned.scans)
            return _unmatched(control), _start_afresh(reckoned, view, source)._replace(
                unconfirmed=unconfirmed
            )

        assert reckoned.scanned
        seconds = reckoned.stamp - reckoned.scanned.stamp
        moved = between(reckoned.scanned.pose, match.pose)
        delta, step = between(before.pose, match.pose), control.steps[0]
        noises = step.noises
        if reckoned.wheels and (match.start > 0 or control.guessed):  # The wheels were wrong.
            noises = noises + momentum_noises(before.velocity_covariance, seconds)[0]
        by_wheels = reckoned.wheels and match.start == 0
        information = match.information if by_wheels else _BY_MOMENTUM * match.information
        noises, unmeasured = fused_noises(noises, information, delta, seconds)
        velocity, covariance = velocity_after(
            reckoned.velocity or IDENTITY, reckoned.velocity_covariance, moved, match.information, seconds
        )
        carried, scale_error = min(carried, POLICY.most_carried), control.scale_error * unmeasured
        control = Control((Step(delta, noises),), control.seconds, carried, scale_error=scale_error)
        if reckoned.wheels:
            covariance = _KNOWN_VELOCITY
        return control, _remember(reckoned, match, view, source, velocity, covariance)

    def _match(self, reckoned: Odometer, control: Control, view: Surfaces, source: str) -> _Followed:
        assert reckoned.scanned
        origin, seconds = reckoned.scanned.pose, reckoned.stamp - reckoned.scanned.stamp
        rolled = between(origin, reckoned.pose)
        starts, steady = likely_starts(
            origin,
            rolled,
            reckoned.wheels is not None,
            reckoned.velocity or IDENTITY,
            reckoned.velocity_covariance,
            seconds,
            self._rates,
        )
        match, surprising = register(reckoned.local_map, view.points, starts, steady), False
        last = reckoned.scans.get(source)
        if last is None:  # Another lidar's first scan may share nothing with the map.
            return _Followed(match, -math.inf, True)
        change = continuity.compare_scenes(last.surfaces, view, between(last.pose, match.pose))
        fallen = continuity.share_matched(change, match.matched) < _FALLEN * last.matched
        if fallen or not last.matched or control.guessed:
            leap = between(
                origin, compose(reckoned.pose, between(control.steps[0].delta, control.steps[-1].delta))
            )
            wider = register(reckoned.local_map, view.points, unlikely_starts(starts, leap, seconds), False)
            plain = register(reckoned.local_map, view.points, starts, False) if steady else match
            if wider.log_evidence > plain.log_evidence:
                match, surprising = wider._replace(start=len(starts.deltas)), True
            elif plain.start > 0:
                match = plain
            change = continuity.compare_scenes(last.surfaces, view, between(last.pose, match.pose))
        surprising |= steady and match.start > 0
        ratio = continuity.log_ratio(continuity.features(change, match.matched, last.matched, surprising))
        prior = math.log(POLICY.kidnappings_per_second * max(reckoned.stamp - last.stamp, 0.01))
        if ratio < 0:
            return _Followed(match, -math.inf, True)
        recognised = continuity.share_matched(change, match.matched) >= _FALLEN * last.matched > 0
        return _Followed(match, prior + ratio, prior + ratio < (0.0 if recognised else POLICY.unbroken))

    def _repeats(self, reckoned: Odometer, view: Surfaces) -> bool:
        """Whether scattered returns are those of the scan before. A field of posts repeats, and noise
        doesn't."""
        if reckoned.rejected is None:
            return False
        starts = Starts(reckoned.pose, np.zeros((1, 3)), _ROUGH_STEP[None], np.zeros(1))
        return register(reckoned.rejected, view.points, starts, False).matched > _REPEATED

    def _has_stood_still(self, reckoned: Odometer, view: Surfaces) -> bool:
        """Whether the first scan after an interruption is the last one before it, to the sensor's noise."""
        starts = unlikely_starts(
            likely_starts(IDENTITY, IDENTITY, False, IDENTITY, _KNOWN_VELOCITY, 0.1, self._rates)[0],
            IDENTITY,
            0.1,
        )
        match = register(reckoned.local_map, view.points, starts, False)
        held = np.linalg.eigvalsh(np.linalg.inv(match.information + 1e-6 * np.eye(3))[:2, :2])[-1] < 0.1**2
        x, y, yaw = match.pose
        still = math.hypot(x, y) < _STILL_METRES and abs(yaw) < _STILL_RADIANS
        return bool(held and still and match.matched > _STILL_MATCHED)


def _unmatched(control: Control) -> Control:
    """Where scans can't follow the motion, something is amiss, and odometry is doubted too."""
    steps = tuple([step._replace(noises=step.noises * 12.0) for step in control.steps])
    return control._replace(steps=steps, guessed=True)


def _start_afresh(odometer: Odometer, view: Surfaces, source: str) -> Odometer:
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


def _remember(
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
        or (match.matched < _FALLEN and stamp - keyframe_stamp > _KEYFRAME_SECONDS)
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
