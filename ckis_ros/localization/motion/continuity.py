"""Whether a scan shows the same scene as the one before, or the robot has been carried away.

Something that comes close hides the scene, and something that leaves reveals it. Only a change of place does
much of both at once. A logistic regression turns that into odds.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.fitted import CONTINUITY_WEIGHTS
from ckis_ros.localization.motion.local_map import Surfaces
from ckis_ros.numerics.bearings import diamond_angle
from ckis_ros.numerics.jit import compiled

_SECTORS = 96
_CHANGED = 0.3  # Metres of range.
_NEARBY = 2.2  # Metres. What comes this close may be a person, a vehicle or a door.
_FEW_POINTS = 12  # With this many to compare, a scan says half of what a full one would.


class SceneChange(NamedTuple):
    """A scan against the one before it, over the bearings on which both have returns."""

    compared: int  #: Points.
    closer: float  #: The share of them that are closer than anything was there,
    farther: float  #: and the share that are farther.
    hidden: float  #: The share of the whole scan that is on something new and nearby. It isn't compared.


@compiled
def compare_scenes(last: Surfaces, now: Surfaces, delta: Pose) -> SceneChange:
    """`delta` is the base's motion between them."""
    spans = np.empty((_SECTORS, 2))
    for k in range(_SECTORS):
        spans[k, 0], spans[k, 1] = np.inf, 0.0
    for j in range(last.points.shape[1]):
        x, y = last.points[0, j] - last.origin[0], last.points[1, j] - last.origin[1]
        sector, distance = int(diamond_angle(x, y) * (_SECTORS / 4)), math.sqrt(x * x + y * y)
        for k in range(sector - 1, sector + 2):
            at = (k + _SECTORS) % _SECTORS
            spans[at, 0], spans[at, 1] = min(spans[at, 0], distance), max(spans[at, 1], distance)
    c, s = math.cos(delta[2]), math.sin(delta[2])
    compared = closer = farther = hidden = 0
    for j in range(now.points.shape[1]):
        x = delta[0] + c * now.points[0, j] - s * now.points[1, j] - last.origin[0]
        y = delta[1] + s * now.points[0, j] + c * now.points[1, j] - last.origin[1]
        distance = math.sqrt(x * x + y * y)
        at = int(diamond_angle(x, y) * (_SECTORS / 4)) % _SECTORS if distance > 0 else 0
        if distance < min(spans[at, 0] - _CHANGED, _NEARBY):
            hidden += 1
        elif spans[at, 1] > 0:
            compared += 1
            closer += distance < spans[at, 0] - _CHANGED
            farther += distance > spans[at, 1] + _CHANGED
    total = max(compared, 1)
    return SceneChange(compared, closer / total, farther / total, hidden / now.points.shape[1])


def share_matched(change: SceneChange, matched: float) -> float:
    """Of the part of the scan that isn't hidden."""
    return min(matched / max(1 - change.hidden, 0.05), 1.0)


def features(change: SceneChange, matched: float, usual: float, surprising: bool) -> tuple[float, ...]:
    """What the odds are computed from.

    `matched` is the share of the scan on remembered surfaces, `usual` is what that has lately been, and
    `surprising` says whether the match needed a motion that neither the wheels nor momentum foretold.
    """
    sure = change.compared / (change.compared + _FEW_POINTS)
    closer, farther = math.sqrt(change.closer), math.sqrt(change.farther)
    matched = share_matched(change, matched)
    fall = max(1 - matched / max(usual, 0.2), 0.0)
    return (
        sure,
        sure * closer,
        sure * farther,
        sure * closer * farther,
        sure * matched,
        sure * fall,
        sure * surprising,
    )


def log_ratio(values: tuple[float, ...]) -> float:
    """log p(features | carried away) - log p(features | same scene)"""
    return sum(map(float.__mul__, CONTINUITY_WEIGHTS, map(float, values)))
