"""Finds where a sweep was taken, against the map or the scenery, starting from what the accounts foresee."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ckis_ros.localization.maps.matching import Fit, best_peaks, corrected, match, reach_of, seeds_over
from ckis_ros.localization.maps.surfels import LEVELS, Levels
from ckis_ros.localization.motion.spatial.accounts import Foresight, Likelihood, in_parent, precision_of
from ckis_ros.localization.motion.spatial.sweep import Sweep, deskew
from ckis_ros.numerics.arrays import Floats, Singles
from ckis_ros.numerics.rotations import gap_between

#: A match is tempered for the map's errors, which last. From one sweep to the next it is this much surer.
UNTEMPERED = 6.0

_MOST_SEEDS, _MOST_SLIDES = 96, 8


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


def other_peaks(reference: Reference, sweep: Sweep, wide: Foresight, found: Found) -> Iterator[list[Found]]:
    """Ever dearer ways to look for a better peak than the one found, within a wide foresight."""
    yield [follow(reference, sweep, wide, LEVELS - 1)]
    yield _slide(reference, sweep, wide, found)
    yield [_explore(reference, sweep, wide)]


def _slide(reference: Reference, sweep: Sweep, foresight: Foresight, found: Found) -> list[Found]:
    """A better peak, if there is one, along the direction that holds a match least, as far as a wide
    foresight allows. Rows of trees or shelves fit nearly as well anywhere along them, and no climb crosses
    that."""
    levels, weakest = reference.levels, np.linalg.eigh(found.likelihood.information[:3, :3])[1][:, 0]
    along = reference.frame[:3, :3].T @ weakest
    steps = min(
        int(2.5 * math.sqrt(along @ foresight.covariance[:3, :3] @ along) / levels[0].cell), _MOST_SLIDES
    )
    if not steps:
        return []
    offsets = np.outer(np.arange(-steps, steps + 1) * levels[0].cell, np.concatenate([weakest, np.zeros(3)]))
    points = deskew(sweep.points, foresight.knots, sweep.half, False)
    best = best_peaks(levels, points, corrected(found.likelihood.pose, offsets), 0, 1)[0]
    if np.abs(best - found.likelihood.pose).max() < levels[0].cell / 2:
        return []
    return [follow(reference, sweep, foresight, 0, best)]


def _explore(reference: Reference, sweep: Sweep, foresight: Foresight) -> Found:
    """The best peak anywhere within a wide foresight."""
    points, levels = deskew(sweep.points, foresight.knots, sweep.half, False), reference.levels
    turn = np.kron(np.eye(2), reference.frame[:3, :3])
    covariance = turn @ foresight.covariance[:6, :6] @ turn.T
    seeds = seeds_over(
        reference.frame @ foresight.pose, covariance, levels[-1].cell, reach_of(points), _MOST_SEEDS
    )
    peaks = best_peaks(levels, points, seeds, LEVELS - 1, 2)
    return max(
        [follow(reference, sweep, foresight, 0, peak) for peak in peaks], key=lambda one: one.fit.score
    )
