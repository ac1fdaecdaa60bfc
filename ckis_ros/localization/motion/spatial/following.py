"""Finds where a sweep was taken, against the map or the scenery, starting from what the accounts foresee."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.localization.maps.matching import Fit, match, reach_of
from ckis_ros.localization.maps.peaks import best_peaks, coarsest_level, seeds_over, slide
from ckis_ros.localization.maps.surfels import Levels
from ckis_ros.localization.motion.spatial.accounts import Foresight, Likelihood, in_parent, precision_of
from ckis_ros.localization.motion.spatial.sweep import Sweep, deskew
from ckis_ros.numerics.arrays import Floats, Singles
from ckis_ros.numerics.rotations import gap_between

#: A match is tempered for the map's errors, which last. From one sweep to the next it is this much surer.
UNTEMPERED = 6.0

_MOST_SEEDS = 96
_UNLIKELY = 12.0  # A squared Mahalanobis distance from the foresight.
#: In units of the score: by how much another peak must win, what each squared σ from the foresight costs it,
#: and how far short of enough the nearby peaks must fall for all to be tried.
_BETTER, _SURPRISE, _EXPLORED = 0.02, 0.004, 0.05


class Reference(NamedTuple):
    """Surfels to follow the base against."""

    levels: Levels
    frame: Floats  #: (4, 4): the motion source's frame in theirs.
    usual: float  #: The score that sweeps have lately had on them, or 0.


class Found(NamedTuple):
    likelihood: Likelihood
    fit: Fit
    free: Floats | None  #: (6, 6): from a correction to its part along the free directions, if there are any.


def follow(
    reference: Reference, sweep: Sweep, foresight: Foresight, first: int = 0, start: Floats | None = None
) -> Found:
    """The peak that the levels from `first` down lead to, from the foreseen pose or from `start` (4, 4)."""
    points, mean = deskew(sweep.points, foresight.knots, sweep.half, False), reference.frame @ foresight.pose
    correction = np.zeros(12)
    if start is not None:
        correction[:6] = gap_between(mean, start)
    precision = precision_of(foresight, reference.frame) / UNTEMPERED
    found = match(reference.levels, points, mean, precision, correction, first, 0)
    twist = in_parent(found.pose, foresight.twist) + found.correction[6:]
    held = found.held[:6, :6]
    free = np.eye(6) - held.T if held.trace() < 5.5 else None
    return Found(
        Likelihood(found.pose, twist, UNTEMPERED * found.gradient, UNTEMPERED * found.information),
        found.fit,
        free,
    )


def spread(foresight: Foresight, points: Singles) -> float:
    """Metres by which the points may be misplaced."""
    variances = foresight.covariance.diagonal().tolist()
    return math.sqrt(sum(variances[:3]) + sum(variances[3:6]) * reach_of(points) ** 2)


def best_within(reference: Reference, sweep: Sweep, wide: Foresight, found: Found, enough: float) -> Found:
    """The best peak within a wide foresight, by ever dearer means, until one scores `enough`."""
    points, levels = deskew(sweep.points, wide.knots, sweep.half, False), reference.levels
    turn, centre = np.kron(np.eye(2), reference.frame[:3, :3]), reference.frame @ wide.pose
    covariance = turn @ wide.covariance[:6, :6] @ turn.T
    precision, coarsest = np.linalg.inv(covariance), coarsest_level(levels, points)

    def merit(one: Found) -> float:
        gap = gap_between(centre, one.likelihood.pose)
        surprise = gap @ precision @ gap
        if surprise > _UNLIKELY and one.fit.score < enough - _EXPLORED < 1:
            return 0.0  # Only a good match shows that the base did what nothing foretold.
        return float(one.fit.score - _SURPRISE * surprise - _BETTER * (one is not found))

    def slid(one: Found) -> Found:
        """A climb drifts along a plateau, so the slide starts level with the foresight."""
        pose, information = one.likelihood.pose.copy(), one.likelihood.information
        weakest = np.linalg.eigh(information[:3, :3])[1][:, 0]
        pose[:3, 3] += weakest * (weakest @ (centre[:3, 3] - pose[:3, 3]))
        start = slide(levels, points, pose, information, covariance)
        return follow(reference, sweep, wide, 0, pose if start is None else start)

    peaks = [found, follow(reference, sweep, wide, 1)]
    if max(peaks, key=merit).fit.score < enough and coarsest > 1:
        peaks.append(follow(reference, sweep, wide, coarsest))
    if max(peaks, key=merit).fit.score < enough:
        peaks.append(slid(max(peaks, key=lambda one: one.fit.score)))
    if max(peaks, key=merit).fit.score < enough - _EXPLORED:
        seeds = seeds_over(centre, covariance, levels[coarsest].cell, reach_of(points), _MOST_SEEDS)
        explored = [
            follow(reference, sweep, wide, 0, one) for one in best_peaks(levels, points, seeds, coarsest, 2)
        ]
        peaks += explored
        if max(peaks, key=merit).fit.score < enough:
            peaks.append(slid(max(explored, key=lambda one: one.fit.score)))
    return max(peaks, key=merit)
