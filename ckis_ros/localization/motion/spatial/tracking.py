"""Follows one sweep against one set of surfels, and lets the accounts learn from it."""

import math
from typing import NamedTuple

from ckis_ros.geometry import se3
from ckis_ros.localization.maps.matching import reach_of
from ckis_ros.localization.maps.peaks import coarsest_level
from ckis_ros.localization.motion.spatial.accounts import (
    MOMENTUM,
    Account,
    Foresight,
    Mix,
    Sources,
    after_sweep,
    unforetold,
)
from ckis_ros.localization.motion.spatial.following import (
    Exploration,
    Found,
    Reference,
    follow,
    in_frame,
    spread,
)
from ckis_ros.localization.motion.spatial.sweep import Sweep
from ckis_ros.numerics.arrays import Floats

_SUSPECT = 0.03  # A score this far below the usual has other peaks tried.
_ASTRAY = 2.0  # Coarse cells by which points may be misplaced, from which the match starts on those.
_ADRIFT_METRES, _ADRIFT_SHARE = 2.0, 0.25  # The second is of the mean range.
_UNSURE = 0.35  # Of that. From there, a match that is worse than usual is doubted.
_FALLEN = 0.75  # Of the usual score. Below it, the match is given up.


class Foreseen(NamedTuple):
    """What each account expects of a sweep."""

    sweep: Sweep
    sources: Sources
    start: Floats  #: (4, 4): the base at the middle of the sweep before.
    accounts: dict[Mix, Account]
    foresights: dict[Mix, Foresight]
    imu_is_wrong: bool

    def is_adrift(self, share: float = 1.0) -> bool:
        """Whether the base may be further from where it is foreseen than any exploration covers, as after a
        gap in the sweeps; or further than some `share` of that."""
        variance = self.foresights[self.leader(self.accounts)].covariance[:3, :3].trace() / share**2
        return bool(
            variance > _ADRIFT_METRES**2 and variance > (_ADRIFT_SHARE * reach_of(self.sweep.points)) ** 2
        )

    def leader(self, accounts: dict[Mix, Account]) -> Mix:
        """The account to follow."""
        eligible = [mix for mix in self.foresights if not (mix.imu and self.imu_is_wrong)]
        return max(eligible, key=lambda mix: accounts[mix].standing(mix))


class Followed(NamedTuple):
    """Where a sweep was taken, and what the accounts make of that."""

    pose: Floats  #: (4, 4), at its middle.
    accounts: dict[Mix, Account]
    leader: Mix
    covariance: Floats  #: As a Foresight's.
    score: float  #: 0 if it matched nothing.
    unmeasured: Floats | None  #: (6, 6): the part of the pose's covariance that the sweep said nothing of.
    doubtful: bool = False  #: Whether it may well be of a place that only looks like the right one.


def coast(foreseen: Foreseen) -> Followed:
    """For a sweep that matches nothing."""
    leader = foreseen.leader(foreseen.accounts)
    pose, covariance = foreseen.foresights[leader].pose, foreseen.foresights[leader].covariance
    accounts = {mix: foreseen.accounts[mix].coasted(one) for mix, one in foreseen.foresights.items()}
    return Followed(pose, accounts, leader, covariance, 0.0, covariance[:6, :6])


def track(reference: Reference, foreseen: Foreseen, least: float) -> Followed | None:
    """None if the sweep scores below `least`, or far below what is usual."""
    sweep, leader, foresights = foreseen.sweep, foreseen.leader(foreseen.accounts), foreseen.foresights
    astray, coarsest = (
        spread(foresights[leader], sweep.points),
        coarsest_level(reference.levels, sweep.points),
    )
    first = coarsest if astray > _ASTRAY * reference.levels[coarsest].cell else 0
    found, usual, doubtful = (
        follow(reference, sweep, foresights[leader], first),
        reference.usual or least,
        False,
    )
    enough = max(usual - _SUSPECT, least)
    unguided = not reference.usual and astray > reference.levels[1].cell
    if unguided or found.fit.score_or(usual) < enough:
        wide = unforetold(foreseen.accounts[MOMENTUM], foreseen.sources, foreseen.start)
        exploration = Exploration(reference, sweep, wide)
        if (best := exploration.best(found, math.inf if unguided else enough)) is not found:
            found, foresights = best, {**foresights, MOMENTUM: wide}
            doubtful = exploration.is_doubtful(best, enough)
    if found.fit.score_or(usual) < max(_FALLEN * usual, least):
        return None
    doubtful = doubtful or (found.fit.score_or(usual) < enough - _SUSPECT and foreseen.is_adrift(_UNSURE))
    followed = _learn(reference, foreseen, foresights, found, usual)
    if followed.leader != leader:  # The match was de-skewed and held by an account that has lost the lead.
        found = follow(reference, sweep, foresights[followed.leader], 0, found.likelihood.pose)
        followed = _learn(reference, foreseen, foresights, found, usual)
    return followed._replace(doubtful=True) if doubtful else followed


def _learn(
    reference: Reference, foreseen: Foreseen, foresights: dict[Mix, Foresight], found: Found, usual: float
) -> Followed:
    frame, seen = reference.frame, found.likelihood
    accounts, covariances = after_sweep(foreseen.accounts, foresights, foreseen.sources, frame, seen)
    leader = foreseen.leader(accounts)
    covariance, unmeasured = covariances[leader], None
    if found.free is not None:
        free = in_frame(frame).T @ found.free @ in_frame(frame)
        unmeasured = free @ covariance[:6, :6] @ free.T
    return Followed(
        se3.relative(frame, seen.pose), accounts, leader, covariance, found.fit.score_or(usual), unmeasured
    )
