"""Decides what a sweep is followed against, and whether the robot may have been carried away.

While the map fits, that is the map: it is both cheaper and surer than matching sparse sweeps with each other.
Elsewhere it is the scenery that recent sweeps showed. A sweep that matches neither is a break. If the next
matches that one, the scene is a new one; if it matches the old scene, the break was a passing fault.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.localization.maps.matching import match
from ckis_ros.localization.motion.spatial.following import Reference
from ckis_ros.localization.motion.spatial.odometer import Odometer
from ckis_ros.localization.motion.spatial.scenery import NOTHING, Scenery
from ckis_ros.localization.motion.spatial.sweep import Sweep
from ckis_ros.localization.motion.spatial.tracking import Followed, Foreseen, track
from ckis_ros.localization.trust.policy import POLICY
from ckis_ros.numerics.rotations import gap_between

GARBLED = "its returns are scattered, and match neither the map nor any earlier sweep"

LEAST_MAP_FIT, _LEAST_FIT = 0.55, 0.45  #: Scores below which the map is not followed, and nothing is.
LATELY = 0.2  #: The share of a running mean that one sweep decides.
_LIKE_THE_MAP = 0.95  # A sweep scores about this share on its own scenery of what it did on the map.
_DISPUTED_METRES, _DISPUTED_SHARE = 0.02, 0.3
_AS_EVER = 0.96
_SCATTERED = 0.3  # Of the share of flat surfels that the scene had.
_STILL_METRES, _STILL_RADIANS, _STILL_FIT = 0.03, 0.01, 0.6
_IDENTITY = np.eye(4)


class Continued(NamedTuple):
    followed: Followed | None  #: None if the sweep matched nothing.
    odometer: Odometer  #: As before, but with the scenery that the sweep belongs to.
    carried: float = -math.inf  #: As a Control's.
    fault: str = ""


def continue_from(before: Odometer, foreseen: Foreseen, source: str) -> Continued:
    if before.interrupted:
        carried = -math.inf if _has_stood_still(before.scenery, foreseen.sweep) else POLICY.unproven_restart
        return Continued(None, before._replace(scenery=NOTHING), carried)
    if not (before.last and foreseen.is_adrift()):
        return _against_known(before, foreseen, source, 0.0)
    # Whatever peak is found may be one of many. It must fit as well as ever, and a search must check it.
    continued = _against_known(before, foreseen, source, _AS_EVER)
    if continued.followed:
        return continued._replace(carried=POLICY.most_carried)
    afresh = before._replace(anchor=None, scenery=NOTHING, scenery_fit=0.0, unconfirmed=None)
    return Continued(None, afresh, POLICY.unproven_restart)


def _against_known(before: Odometer, foreseen: Foreseen, source: str, strictness: float) -> Continued:
    """A match needs at least the share `strictness` of the usual score."""
    surfels, last, scenery = foreseen.sweep.map, before.last, before.unconfirmed or before.scenery
    if surfels and before.anchor is not None:
        reference = Reference(surfels.levels, surfels.local(before.anchor), before.map_fit)
        if followed := track(reference, foreseen, max(LEAST_MAP_FIT, strictness * before.map_fit)):
            return _continued(
                followed, before._replace(odometry_holds=followed.leader.odometry), scenery, 0.0
            )
    if not (last and source in scenery.keyframes):  # Another lidar's first sweep may share nothing with it.
        return Continued(None, before)

    if not (before.scenery_fit or before.unconfirmed or scenery.ends_with(last.source, last.keyframe)):
        scenery = scenery.with_keyframe(last.source, last.keyframe)
    expected = before.scenery_fit or _LIKE_THE_MAP * before.map_fit
    if followed := track(
        Reference(scenery.levels, _IDENTITY, expected), foreseen, max(_LEAST_FIT, strictness * expected)
    ):
        usual = before.scenery_fit or followed.score
        followed = _disputed(followed, foreseen) if before.odometry_holds else followed
        return _continued(followed, before, scenery, usual + LATELY * (followed.score - usual))
    if not before.unconfirmed:
        return Continued(None, before._replace(scenery=NOTHING, scenery_fit=0.0, unconfirmed=scenery))
    if before.scenery.flatness < _SCATTERED * scenery.flatness:
        return Continued(None, before._replace(scenery=NOTHING), fault=GARBLED)
    if followed := track(Reference(before.scenery.levels, _IDENTITY, 0.0), foreseen, _LEAST_FIT):
        return _continued(followed, before, before.scenery, followed.score)._replace(
            carried=POLICY.most_carried
        )
    return Continued(None, before._replace(scenery=NOTHING))


def _disputed(followed: Followed, foreseen: Foreseen) -> Followed:
    """Where odometry and the scenery disagree, the wheels slip or the scenery is a convoy that keeps pace.
    Only the map can tell which, so the step is left unmeasured by that much."""
    odometry, seconds = foreseen.sources.odometry, foreseen.sources.middle - foreseen.sources.start
    if odometry is None:
        return followed
    rolled, gap = foreseen.start[:3, :3] @ odometry[0, :3] * seconds, np.zeros(6)
    gap[:3] = followed.pose[:3, 3] - foreseen.start[:3, 3] - rolled
    if np.linalg.norm(gap) < _DISPUTED_METRES + _DISPUTED_SHARE * np.linalg.norm(rolled):
        return followed
    return followed._replace(
        unmeasured=np.outer(gap, gap) + (0.0 if followed.unmeasured is None else followed.unmeasured)
    )


def _continued(followed: Followed, before: Odometer, scenery: Scenery, scenery_fit: float) -> Continued:
    carried = POLICY.unlikely_motion if followed.doubtful else -math.inf
    return Continued(
        followed, before._replace(scenery=scenery, scenery_fit=scenery_fit, unconfirmed=None), carried
    )


def _has_stood_still(scenery: Scenery, sweep: Sweep) -> bool:
    """Whether the first sweep after an interruption is the last one before it, to the sensor's noise."""
    if not scenery.keyframes:
        return False
    found = match(scenery.levels, sweep.points, _IDENTITY, np.eye(6), np.zeros(6), 1, 0, 0.0)
    held = np.linalg.inv(found.information + np.eye(6))[:3, :3].trace() < 0.1**2
    metres, radians = np.linalg.norm(gap_between(_IDENTITY, found.pose).reshape(2, 3), axis=1)
    return bool(held and metres < _STILL_METRES and radians < _STILL_RADIANS and found.fit.score > _STILL_FIT)
