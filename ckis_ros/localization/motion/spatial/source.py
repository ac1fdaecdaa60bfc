"""The motion source for a robot in space.

While the map fits, sweeps are followed against it, which is both cheaper and surer than matching sparse
sweeps with each other. Elsewhere they are followed against the scenery that recent sweeps showed.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry import se3
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import SPACE
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.maps.matching import match
from ckis_ros.localization.motion.base import Control, NoiseScales, Step, with_offset
from ckis_ros.localization.motion.prediction import Predictor
from ckis_ros.localization.motion.spatial.accounts import (
    MOMENTUM,
    Account,
    Foresight,
    Mix,
    Sources,
    after_sweep,
    first_account,
    foresee,
    path_through,
    unforetold,
)
from ckis_ros.localization.motion.spatial.following import (
    UNTEMPERED,
    Exploration,
    Found,
    Reference,
    follow,
    in_frame,
    spread,
)
from ckis_ros.localization.motion.spatial.integration import NO_IMU, SIZE, integrate
from ckis_ros.localization.motion.spatial.noise import measured_noises, reckoned_noises, velocity_of
from ckis_ros.localization.motion.spatial.odometer import LastSweep, Odometer
from ckis_ros.localization.motion.spatial.scenery import NOTHING, Keyframe, Scenery
from ckis_ros.localization.motion.spatial.sources import checked, could_be, gather, odom_at_middle
from ckis_ros.localization.motion.spatial.sweep import FEWEST_POINTS, Sweep, deskew
from ckis_ros.localization.trust.policy import POLICY
from ckis_ros.numerics.arrays import Floats, Singles
from ckis_ros.numerics.rotations import gap_between

GARBLED = "its returns match neither the map nor the sweep before"

_LONGEST_GAP = 3.0  # Seconds. After a longer one, the accounts start again from dead reckoning.
_LEAST_MAP_FIT, _LEAST_FIT = 0.55, 0.45  # Scores below which the map is not followed, and nothing is.
_SUSPECT = 0.03  # A score this far below the usual has nearby peaks tried.
_FALLING, _FALLEN = 0.9, 0.75  # Of the usual score: a sweep is a keyframe, and its match is given up.
_LATELY = 0.3  # The share of a running mean that one sweep decides.
_STILL_METRES, _STILL_RADIANS, _STILL_FIT = 0.03, 0.01, 0.6
_IDENTITY = np.eye(4)


class _Foreseen(NamedTuple):
    """What each account expects of a sweep."""

    sweep: Sweep
    sources: Sources
    start: Floats  #: (4, 4): the base at the middle of the sweep before.
    accounts: dict[Mix, Account]
    foresights: dict[Mix, Foresight]

    @property
    def leader(self) -> Mix:
        return max(self.foresights, key=lambda mix: self.accounts[mix].standing(mix))


class _Followed(NamedTuple):
    """Where a sweep was taken, and what the accounts make of that."""

    pose: Floats  #: (4, 4), at its middle.
    accounts: dict[Mix, Account]
    leader: Mix
    covariance: Floats  #: As a Foresight's.
    score: float
    unmeasured: Floats | None  #: (6, 6): the part of the pose's covariance that the sweep said nothing of.
    surprising: bool = False  #: Whether it took a motion that no account allowed for.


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

    def placed(self, odometer: Odometer, leader: Floats | None, fit: float) -> Odometer:
        if leader is None or fit < _LEAST_MAP_FIT:
            return odometer._replace(anchor=None)
        anchor = se3.matrix(se3.compose(tuple(leader[:6].tolist()), se3.inverse(odometer.pose)))
        usual = (
            fit
            if odometer.anchor is None
            else max(fit, odometer.map_fit + _LATELY * (fit - odometer.map_fit))
        )
        return odometer._replace(anchor=anchor, map_fit=usual)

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
    followed, state, carried, fault = _match(before, foreseen, source)
    if followed is None:
        leader, foresights = foreseen.leader, foreseen.foresights
        covariance = foresights[leader].covariance
        accounts = {mix: foreseen.accounts[mix].coasted(one) for mix, one in foresights.items()}
        result = _Followed(foresights[leader].pose, accounts, leader, covariance, 0.0, covariance[:6, :6])
    else:
        result, carried = followed, max(carried, POLICY.unlikely_motion if followed.surprising else -math.inf)

    knots, twist = path_through(
        result.leader, foreseen.sources, result.pose, result.accounts[result.leader].rates
    )
    at_stamp = result.pose @ knots[-1]
    keyframe = Keyframe(at_stamp, deskew(sweep.points, knots, sweep.half, True))
    scenery, falling = state.scenery, 0 < result.score < _FALLING * state.scenery_fit
    if scenery.has_left(source, at_stamp) or falling:
        scenery = scenery.with_keyframe(source, keyframe)

    pose = se3.from_matrix(at_stamp)
    held = result.unmeasured is None
    blind = 0.0 if held else before.blind + seconds
    delta, drifts = se3.between(before.pose, pose), state.scenery_fit > 0
    covariance = UNTEMPERED * result.covariance[:6, :6]
    if result.unmeasured is not None:  # Along a free direction, each step is wrong as those before were.
        covariance += 2 * before.blind / max(seconds, 0.01) * result.unmeasured
    noises = measured_noises(covariance, se3.matrix(before.pose), delta, drifts)
    last = LastSweep(
        stamp,
        sweep.middle,
        source,
        result.pose,
        keyframe,
        odom_at_middle(odom, sweep),
        {**foreseen.accounts, **result.accounts},
        result.leader,
        foreseen.sources.in_g,
    )
    velocity, velocity_covariance = velocity_of(twist, result.covariance)
    after = state._replace(
        stamp=stamp,
        pose=pose,
        velocity=velocity,
        velocity_covariance=velocity_covariance,
        odom=odom,
        offset=se3.IDENTITY,
        last=last,
        blind=blind,
        scenery=scenery,
        interrupted=False,
        check=checked(state.check, foreseen.sources, foreseen.start, result.pose)
        if followed and held
        else state.check,
    )
    guessed = followed is None and before.last is not None
    return Control((Step(delta, noises),), seconds, carried, guessed, fault=fault), after


def _foresee(before: Odometer, stamp: float, seconds: float, odom: Pose | None, sweep: Sweep) -> _Foreseen:
    last = before.last
    if last and stamp < last.stamp + _LONGEST_GAP:
        start, accounts = last.pose, dict(last.accounts)
        sources = gather(sweep, odom, last.stamp + last.middle - stamp, last.odom, before.velocity)
    else:
        start, accounts = se3.matrix(before.pose), {}
        sources = gather(
            sweep, odom, -seconds, se3.matrix(old) if (old := before.odom or odom) else None, None
        )
    for mix in sources.mixes():
        if mix not in accounts:
            accounts[mix] = first_account(mix, sources, start)
    foresights = {mix: foresee(accounts[mix], mix, sources, start) for mix in sources.mixes()}
    return _Foreseen(sweep, sources, start, accounts, foresights)


class _Matched(NamedTuple):
    followed: _Followed | None
    state: Odometer  #: With the scenery that the sweep belongs to.
    carried: float = -math.inf
    fault: str = ""


def _match(before: Odometer, foreseen: _Foreseen, source: str) -> _Matched:
    """Follow a sweep against the first that it fits: the map, the scenery, or the scene that lately broke
    in."""
    surfels, last = foreseen.sweep.map, before.last
    if before.interrupted:
        carried = -math.inf if _has_stood_still(before.scenery, foreseen.sweep) else POLICY.unproven_restart
        return _Matched(None, before._replace(scenery=NOTHING), carried)
    scenery = before.unconfirmed or before.scenery
    if surfels and before.anchor is not None:
        reference = Reference(surfels.levels, surfels.local(before.anchor), before.map_fit)
        if followed := _against(reference, foreseen, _LEAST_MAP_FIT):
            return _Matched(followed, before._replace(scenery=scenery, scenery_fit=0.0, unconfirmed=None))
    if not (last and source in scenery.keyframes):  # Another lidar's first sweep may share nothing with it.
        return _Matched(None, before)

    if not (before.scenery_fit or before.unconfirmed or last.keyframe is scenery.keyframes[last.source][-1]):
        scenery = scenery.with_keyframe(last.source, last.keyframe)
    if followed := _against(Reference(scenery.levels, _IDENTITY, before.scenery_fit), foreseen, _LEAST_FIT):
        usual = before.scenery_fit or followed.score
        usual += _LATELY * (followed.score - usual)
        return _Matched(followed, before._replace(scenery=scenery, scenery_fit=usual, unconfirmed=None))
    if not before.unconfirmed:
        return _Matched(None, before._replace(scenery=NOTHING, scenery_fit=0.0, unconfirmed=scenery))
    if followed := _against(Reference(before.scenery.levels, _IDENTITY, 0.0), foreseen, _LEAST_FIT):
        return _Matched(
            followed, before._replace(scenery_fit=followed.score, unconfirmed=None), POLICY.most_carried
        )
    return _Matched(None, before._replace(scenery=NOTHING))


def _against(reference: Reference, foreseen: _Foreseen, least: float) -> _Followed | None:
    """None if the sweep scores below `least`, or far below what is usual."""
    sweep, leader, foresights = foreseen.sweep, foreseen.leader, foreseen.foresights
    usual = reference.usual or least
    found, surprising = follow(reference, sweep, foresights[leader]), False
    doubtful = not reference.usual and spread(foresights[leader], sweep.points) > reference.levels[1].cell
    if doubtful or found.fit.score_or(usual) < max(usual - _SUSPECT, least):
        wide = unforetold(foreseen.accounts[MOMENTUM], foreseen.sources, foreseen.start)
        exploration = Exploration(reference, sweep, wide)
        best = exploration.best(found, math.inf if doubtful else max(usual - _SUSPECT, least))
        if best is not found:
            found, foresights = best, {**foresights, MOMENTUM: wide}
            surprising = exploration.is_doubtful(best, usual - _SUSPECT)
    if found.fit.score_or(usual) < max(_FALLEN * usual, least):
        return None
    followed = _learn(reference, foreseen, foresights, found, usual)
    if followed.leader != leader:  # The match was de-skewed and held by an account that has lost the lead.
        found = follow(reference, sweep, foresights[followed.leader], 0, found.likelihood.pose)
        followed = _learn(reference, foreseen, foresights, found, usual)
    return followed._replace(surprising=surprising)


def _learn(
    reference: Reference, foreseen: _Foreseen, foresights: dict[Mix, Foresight], found: Found, usual: float
) -> _Followed:
    accounts, covariances = after_sweep(
        foreseen.accounts, foresights, foreseen.sources, reference.frame, found.likelihood
    )
    leader = max(accounts, key=lambda mix: accounts[mix].standing(mix))
    pose = se3.matrix(se3.from_matrix(np.linalg.solve(reference.frame, found.likelihood.pose).astype(float)))
    covariance, unmeasured = covariances[leader], None
    if found.free is not None:
        turn = in_frame(reference.frame)
        free = turn.T @ found.free @ turn
        unmeasured = free @ covariance[:6, :6] @ free.T
    return _Followed(pose, accounts, leader, covariance, found.fit.score_or(usual), unmeasured)


def _has_stood_still(scenery: Scenery, sweep: Sweep) -> bool:
    """Whether the first sweep after an interruption is the last one before it, to the sensor's noise."""
    if not scenery.keyframes:
        return False
    found = match(scenery.levels, sweep.points, _IDENTITY, np.eye(6), np.zeros(6), 1, 0, 0.0)
    held = np.linalg.inv(found.information + np.eye(6))[:3, :3].trace() < 0.1**2
    metres, radians = np.linalg.norm(gap_between(_IDENTITY, found.pose).reshape(2, 3), axis=1)
    return bool(held and metres < _STILL_METRES and radians < _STILL_RADIANS and found.fit.score > _STILL_FIT)
