"""The motion source for a planar robot: its scans against each other, fused with its wheels if it has any."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import IDENTITY, Pose, between, compose
from ckis_ros.geometry.space import PLANE
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.motion import continuity
from ckis_ros.localization.motion.accounts import (
    fused_noises,
    likely_starts,
    momentum_noises,
    unlikely_starts,
    velocity_after,
)
from ckis_ros.localization.motion.base import Control, NoiseScales, Step, with_offset
from ckis_ros.localization.motion.local_map import EMPTY, Surfaces, with_scan
from ckis_ros.localization.motion.odometer import (
    FALLEN,
    Odometer,
    SceneBreak,
    interrupted,
    remember,
    start_afresh,
)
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

_WHILE_SCANNING = 1.0  # Seconds for which a scan vouches for the steps after it.
#: A match that starts from momentum inherits the last one's error, so it is worth only this share of its own.
_BY_MOMENTUM = 0.05
_REPEATED, _ROUGH_STEP = 0.55, np.diag([0.1, 0.1, 0.05]) ** 2
_KNOWN_VELOCITY = 1e-4 * np.eye(3)
_STILL_METRES, _STILL_RADIANS, _STILL_MATCHED = 0.03, 0.01, 0.8


class _Followed(NamedTuple):
    match: Match
    carried: float  #: The log odds that the robot was carried away since the last scan.
    continues: bool  #: Whether the match is to be taken for its motion.


class LidarOdometry:
    """A MotionSource. Between scans, and along any direction that a scan leaves free, the base follows its
    wheels, or keeps its velocity if it has none."""

    def __init__(self, settings: Settings, layout: StateLayout) -> None:
        self._rates = noise_rates(settings)
        predictor = Predictor(layout)
        self.predict, self.calibrates = predictor.predict, predictor.calibrates

    def start(self) -> Odometer:
        return Odometer()

    def interrupted(self, view: Singles | None) -> Odometer:
        return interrupted(view)

    def placed(self, odometer: Odometer, mean: Floats | None, fit: float) -> Odometer:
        """In the plane the motion owes nothing to the map."""
        return odometer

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
        return with_offset(control, offset, self, PLANE), moved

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
            return control._replace(carried=carried), start_afresh(reckoned, view, source)
        if reckoned.scanned is None:
            return control, start_afresh(reckoned, view, source)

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
            return _unmatched(control), start_afresh(reckoned, view, source)._replace(unconfirmed=unconfirmed)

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
        return control, remember(reckoned, match, view, source, velocity, covariance)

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
        fallen = continuity.share_matched(change, match.matched) < FALLEN * last.matched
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
        recognised = continuity.share_matched(change, match.matched) >= FALLEN * last.matched > 0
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
