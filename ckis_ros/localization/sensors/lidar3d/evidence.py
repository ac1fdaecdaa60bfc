"""What a scan says for or against a pose: log p(scan | here) - log p(scan | elsewhere).

Floors and ceilings fit anywhere, and say nothing. Of the other points, most lie on the map where a place is
as it was mapped. Where it has changed fewer do, but few beams pass through its walls. The ratio is a mixture
of those two cases. Where the map holds nothing at all, it has nothing to say.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.localization.maps.matching import FEW_UPRIGHT, Fit
from ckis_ros.localization.maps.surfels import FLAT, LEVELS, NORMAL, WEIGHT, SurfelMap, Surfels, entry_at
from ckis_ros.numerics.arrays import Floats, Singles
from ckis_ros.numerics.jit import compiled, in_place, portable
from ckis_ros.numerics.rotations import rotated

#: For each case: nats for each unit of the score, and the score that says nothing.
_AS_MAPPED, _CHANGED = (55.0, 0.58), (14.0, 0.3)
_PIERCING = 12.0  # Nats against a changed place, if every beam passes through a wall.
_PLAIN = 0.75  # With this score a place is as mapped, and beams needn't be traced.
_LEAST_MAPPED = 0.2
_SAMPLE, _BEAMS = 256, 48


class Evidence(NamedTuple):
    ratio: float
    judged: float  #: The share of a full scan on which the map has anything to say.
    score: float  #: Of the points on which it has, or less if they are few.


@portable
def ratio_of(score: float, piercing: float) -> float:
    as_mapped = _AS_MAPPED[0] * (score - _AS_MAPPED[1])
    changed = _CHANGED[0] * (score - _CHANGED[1]) - _PIERCING * piercing
    return max(as_mapped, changed) + math.log1p(math.exp(-abs(as_mapped - changed)))


@compiled
def weigh_scan(surfels: SurfelMap, points: Singles, origin: Floats, pose: Floats, fit: Fit) -> Evidence:
    """For `points` (4, n) that have that `fit` from a pose (4, 4), seen by a lidar at `origin` on the
    base."""
    sample, beams = min(points.shape[1], _SAMPLE), min(points.shape[1], _BEAMS) * (fit.score < _PLAIN)
    start, end, levels, blank, piercing = np.empty(3), np.empty(3), surfels.levels, 0, 0
    _place(pose, origin[0], origin[1], origin[2], start)
    for i in range(sample):
        _place(pose, points[0, i], points[1, i], points[2, i], end)
        piercing += i < beams and _pierces(levels[0], start, end)
        if end[2] < levels[0].top and entry_at(levels[0], end[0], end[1], end[2]) == 0:
            covered = entry_at(surfels.footprint, end[0], end[1], 0.0) > 0
            blank += not (covered and entry_at(levels[LEVELS - 1], end[0], end[1], end[2]) != 0)
    # Shares of the upright points. A beam that ends where the map is blank may have pierced a wall on its
    # way.
    upright, pierced = max(fit.upright, 1.0) / points.shape[1], piercing / max(beams, 1)
    mapped = min(
        max(1 - blank / sample / upright, fit.score, 1e-3) + (pierced / upright if blank else 0.0), 1.0
    )
    judged = mapped * mapped * fit.upright / (mapped * fit.upright + FEW_UPRIGHT)
    return Evidence(
        judged * ratio_of(fit.score / mapped, pierced), judged, fit.score / max(mapped, _LEAST_MAPPED)
    )


@in_place
def _place(pose: Floats, x: float, y: float, z: float, place: Floats) -> None:
    x, y, z = rotated(pose, x, y, z)
    place[0], place[1], place[2] = pose[0, 3] + x, pose[1, 3] + y, pose[2, 3] + z


@in_place
def _pierces(level: Surfels, start: Floats, end: Floats) -> bool:
    """Whether a beam crosses a solid surfel, and ends well behind it."""
    dx, dy, dz = end[0] - start[0], end[1] - start[1], end[2] - start[2]
    steps = int(math.sqrt(dx * dx + dy * dy + dz * dz) / level.cell)
    for step in range(2, min(steps - 2, 400)):
        share = step / steps
        s = entry_at(level, start[0] + share * dx, start[1] + share * dy, start[2] + share * dz)
        if s > 0 and level.surfels[s, WEIGHT] > FLAT:
            before = after = 0.0
            for a in range(3):
                before += level.surfels[s, NORMAL + a] * (start[a] - level.surfels[s, a])
                after += level.surfels[s, NORMAL + a] * (end[a] - level.surfels[s, a])
            if before * after < 0 and abs(after) > 2 * level.cell:
                return True
    return False
