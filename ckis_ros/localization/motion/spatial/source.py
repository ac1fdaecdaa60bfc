"""The motion source for a robot in space."""

import math

import numpy as np

from ckis_ros.geometry import se3
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import SPACE
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.motion.base import Control, NoiseScales, Step, with_offset
from ckis_ros.localization.motion.prediction import Predictor
from ckis_ros.localization.motion.spatial.accounts import first_account, foresee, path_through
from ckis_ros.localization.motion.spatial.continuity import LATELY, LEAST_MAP_FIT, continue_from
from ckis_ros.localization.motion.spatial.following import UNTEMPERED
from ckis_ros.localization.motion.spatial.integration import NO_IMU, SIZE, integrate
from ckis_ros.localization.motion.spatial.noise import measured_noises, reckoned_noises, velocity_of
from ckis_ros.localization.motion.spatial.odometer import LastSweep, Odometer
from ckis_ros.localization.motion.spatial.scenery import NOTHING, Keyframe
from ckis_ros.localization.motion.spatial.sources import checked, could_be, gather, odom_at_middle
from ckis_ros.localization.motion.spatial.sweep import FEWEST_POINTS, Sweep, deskew
from ckis_ros.localization.motion.spatial.tracking import Followed, Foreseen, coast
from ckis_ros.localization.trust.policy import POLICY
from ckis_ros.numerics.arrays import Floats, Singles

_LONGEST_GAP = 3.0  # Seconds. After a longer one, the accounts start again from dead reckoning.
_FALLING = 0.9  # Of the usual score. On the scenery, a sweep that scores less is a keyframe.
_IDENTITY = np.eye(4)


class SpatialOdometry:
    """A MotionSource. Between sweeps, and along any direction that one leaves free, the base follows its
    odometry or its IMU, or keeps its velocity."""

    def __init__(self, layout: StateLayout) -> None:
        self.predict, self.calibrates = Predictor(layout).predict, False

    def start(self) -> Odometer:
        return Odometer()

    def interrupted(self, view: Singles | None) -> Odometer:
        scenery = NOTHING if view is None else NOTHING.with_keyframe("", Keyframe(_IDENTITY, view))
        return Odometer(scenery=scenery, interrupted=True)

    def reckon(self, delta: Pose, seconds: float) -> Control:
        return Control((Step(delta, reckoned_noises(delta, seconds)),), seconds)

    def placed(self, odometer: Odometer, mean: Floats | None, fit: float) -> Odometer:
        # After a break, a middling fit is as likely to be that of another place.
        if mean is None or fit < max(LEAST_MAP_FIT, _FALLING * odometer.map_fit * bool(odometer.unconfirmed)):
            return odometer._replace(anchor=None)
        anchor = se3.matrix(se3.compose(tuple(mean[:6].tolist()), se3.inverse(odometer.pose)))
        usual = 0.0 if odometer.anchor is None else odometer.map_fit
        return odometer._replace(anchor=anchor, map_fit=max(fit, usual + LATELY * (fit - usual)))

    def advance(
        self,
        odometer: Odometer,
        stamp: float,
        odom: Pose | None,
        view: Sweep | None,
        source: str,
        scales: NoiseScales,
    ) -> tuple[Control, Odometer]:
        seconds = stamp - odometer.stamp if stamp > odometer.stamp else 0.0
        if view is None or view.points.shape[1] < FEWEST_POINTS:
            control, moved = _dead_reckon(odometer, stamp, seconds, odom)
        else:
            control, moved = _follow_sweep(odometer, stamp, seconds, odom, view, source)
        return with_offset(control, odometer.offset, self, SPACE), moved


def _dead_reckon(
    before: Odometer, stamp: float, seconds: float, odom: Pose | None
) -> tuple[Control, Odometer]:
    watched = stamp < before.last_scan + _LONGEST_GAP
    carried = -math.inf if watched or not seconds else math.log(POLICY.kidnappings_per_second * seconds)
    if before.interrupted and math.isnan(before.stamp):
        carried = POLICY.moved_while_off
    velocity, unseen = before.velocity, min(stamp - before.last_scan, before.blind + seconds)
    delta = se3.between(before.odom, odom) if odom and before.odom else None
    if delta and (math.isnan(before.stamp) or could_be(delta, velocity, seconds)):
        noises = reckoned_noises(delta, seconds)
        velocity = velocity if watched or not seconds else tuple([part / seconds for part in delta])
    else:
        rates = np.zeros(SIZE)
        rates[list(se3.FIXED_AXES)] = velocity or se3.IDENTITY
        delta = se3.from_matrix(integrate(_IDENTITY, rates, 0.0, np.array([seconds]), NO_IMU, False)[0][0])
        noises = reckoned_noises(delta, seconds, before.velocity_covariance, unseen)
    pose = se3.compose(before.pose, delta)
    after = before._replace(
        stamp=stamp, pose=pose, velocity=velocity, odom=odom, offset=se3.IDENTITY, blind=unseen
    )
    return Control((Step(delta, noises),), seconds, carried), after


def _follow_sweep(
    before: Odometer, stamp: float, seconds: float, odom: Pose | None, sweep: Sweep, source: str
) -> tuple[Control, Odometer]:
    foreseen = _foresee(before, stamp, seconds, odom, sweep)
    matched, odometer, carried, fault = continue_from(before, foreseen, source)
    followed = matched or coast(foreseen)
    after = _remember(odometer, stamp, odom, foreseen, followed, source)

    delta, covariance = se3.between(before.pose, after.pose), UNTEMPERED * followed.covariance[:6, :6]
    if followed.unmeasured is not None:  # Along a free direction, each step is wrong as those before were.
        covariance += (1 + 2 * before.blind / max(seconds, 0.01)) * followed.unmeasured
        after = after._replace(blind=before.blind + seconds)
    noises = measured_noises(covariance, se3.matrix(before.pose), delta, after.scenery_fit > 0)
    guessed = matched is None and before.last is not None
    return Control((Step(delta, noises),), seconds, carried, guessed, fault=fault), after


def _foresee(before: Odometer, stamp: float, seconds: float, odom: Pose | None, sweep: Sweep) -> Foreseen:
    last = before.last
    if last and stamp < last.stamp + _LONGEST_GAP:
        start, accounts = last.pose, dict(last.accounts)
        sources = gather(sweep, odom, last.stamp + last.middle - stamp, last.odom, before.velocity)
    else:
        start, accounts, old = se3.matrix(before.pose), {}, before.odom or odom
        sources = gather(sweep, odom, -seconds, se3.matrix(old) if old else None, None)
    for mix in sources.mixes():
        if mix not in accounts:
            accounts[mix] = first_account(mix, sources, start)
    foresights = {mix: foresee(accounts[mix], mix, sources, start) for mix in sources.mixes()}
    return Foreseen(sweep, sources, start, accounts, foresights, bool(before.check.verdict.fault))


def _remember(
    odometer: Odometer, stamp: float, odom: Pose | None, foreseen: Foreseen, followed: Followed, source: str
) -> Odometer:
    """Take on a sweep, and add it to the scenery if it is a keyframe."""
    sweep, sources, leader = foreseen.sweep, foreseen.sources, followed.leader
    knots, twist = path_through(leader, sources, followed.pose, followed.accounts[leader].rates)
    keyframe = Keyframe(followed.pose @ knots[-1], deskew(sweep.points, knots, sweep.half, True))
    scenery, check = odometer.scenery, odometer.check
    if scenery.has_left(source, keyframe.pose) or 0 < followed.score < _FALLING * odometer.scenery_fit:
        scenery = scenery.with_keyframe(source, keyframe)
    if followed.unmeasured is None:
        check = checked(check, sources, foreseen.start, followed.pose)
    accounts, at_middle = {**foreseen.accounts, **followed.accounts}, odom_at_middle(odom, sweep)
    last = LastSweep(
        stamp, sweep.middle, source, followed.pose, keyframe, at_middle, accounts, leader, sources.in_g
    )
    velocity, velocity_covariance = velocity_of(twist, followed.covariance)
    return odometer._replace(
        stamp=stamp,
        pose=se3.from_matrix(keyframe.pose),
        velocity=velocity,
        velocity_covariance=velocity_covariance,
        odom=odom,
        offset=se3.IDENTITY,
        last=last,
        blind=0.0,
        scenery=scenery,
        interrupted=False,
        check=check,
    )
