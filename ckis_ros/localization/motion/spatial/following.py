"""Finds where a sweep was taken, against the map or the scenery, starting from what the accounts foresee."""

import math
from functools import partial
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
UNTEMPERED = 9.0

_MOST_SEEDS = 96
_HOPELESS, _USUAL = 0.75, 0.75  # A share of the usual score, and that score on a real map.
_UNLIKELY = 14.0  # A squared Mahalanobis distance from the foresight.
#: In units of the score: by how much another peak must win, what each squared σ from the foresight costs it,
#: and how far short of enough the nearby peaks must fall for all to be tried.
_BETTER, _SURPRISE, _NEARLY = 0.02, 0.004, 0.05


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
    found = match(
        reference.levels, points, mean, precision, correction, first, 0, _HOPELESS * reference.usual
    )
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


class Exploration:
    """Looks for a better peak than the nearest, anywhere within a wide foresight."""

    def __init__(self, reference: Reference, sweep: Sweep, wide: Foresight) -> None:
        self._follow, self._levels = partial(follow, reference, sweep, wide), reference.levels
        self._points = deskew(sweep.points, wide.knots, sweep.half, False)
        self._coarsest = coarsest_level(self._levels, self._points)
        self._centre, turn = reference.frame @ wide.pose, in_frame(reference.frame)
        self._covariance = turn @ wide.covariance[:6, :6] @ turn.T
        self._precision = np.linalg.inv(self._covariance)

    def _surprise(self, found: Found) -> float:
        """Its squared Mahalanobis distance from the foresight."""
        gap = gap_between(self._centre, found.likelihood.pose)
        return float(gap @ self._precision @ gap)

    def is_doubtful(self, found: Found, enough: float) -> bool:
        """Whether it may well be a place that only looks like the right one."""
        gap = gap_between(self._centre, found.likelihood.pose)[:3]
        surprise = float(gap @ np.linalg.solve(self._covariance[:3, :3], gap))
        return surprise > (_UNLIKELY if found.fit.score > enough else _UNLIKELY / 2)

    def best(self, nearest: Found, enough: float) -> Found:
        """By ever dearer means, until a peak scores `enough`, or nearly that after the cheap ones."""
        peaks, best, merit = (
            [nearest],
            nearest,
            nearest.fit.score - _SURPRISE * self._surprise(nearest) + _BETTER,
        )
        for attempt, short in (
            (self._from_afar, 0.0),
            (self._slid, 0.0),
            (self._turned, _NEARLY),
            (self._slid, _NEARLY),
            (self._anywhere, _NEARLY),
            (self._slid, _NEARLY),
        ):
            if best.fit.score >= enough - short:
                break
            highest = max(peaks, key=lambda one: one.fit.score)
            if attempt == self._slid and highest.fit.score < _HOPELESS * min(enough, _USUAL):
                continue  # It is on no plateau.
            peaks.append(found := attempt(highest))
            surprise = self._surprise(found)
            # Only a good match shows that the base did what nothing foretold.
            if found.fit.score - _SURPRISE * surprise > merit and (
                surprise < _UNLIKELY or found.fit.score > enough
            ):
                best, merit = found, found.fit.score - _SURPRISE * surprise
        return best

    def _from_afar(self, best: Found) -> Found:
        return self._follow(self._coarsest)

    def _slid(self, best: Found) -> Found:
        """A climb drifts along a plateau, so the slide starts level with the foresight."""
        pose, information = best.likelihood.pose.copy(), best.likelihood.information
        weakest = np.linalg.eigh(information[:3, :3])[1][:, 0]
        pose[:3, 3] += weakest * (weakest @ (self._centre[:3, 3] - pose[:3, 3]))
        start = slide(self._levels, self._points, pose, information, self._covariance)
        if start is None and np.abs(pose - best.likelihood.pose).max() < self._levels[0].cell / 2:
            return best
        return self._follow(0, pose if start is None else start)

    def _turned(self, best: Found) -> Found:
        """A base can change its spin far sooner than its speed."""
        variances, axes = np.linalg.eigh(self._covariance[3:, 3:])
        fans = [
            variance * np.outer(*[np.append(np.zeros(3), axis)] * 2)
            for variance, axis in zip(variances, axes.T, strict=True)
        ]
        return self._best_seed([self._seeds(fan, 0.6, _MOST_SEEDS // 6) for fan in fans])

    def _anywhere(self, best: Found) -> Found:
        return self._best_seed([self._seeds(self._covariance, 1.0, _MOST_SEEDS)])

    def _seeds(self, covariance: Floats, cells: float, most: int) -> Floats:
        spacing = cells * self._levels[self._coarsest].cell
        return seeds_over(self._centre, covariance, spacing, reach_of(self._points), most)

    def _best_seed(self, seeds: list[Floats]) -> Found:
        return self._follow(
            0, best_peaks(self._levels, self._points, np.concatenate(seeds), self._coarsest, 2)[0]
        )


def in_frame(frame: Floats) -> Floats:
    """(6, 6): turns a correction as a pose (4, 4) turns vectors."""
    turn = np.zeros((6, 6))
    turn[:3, :3] = turn[3:, 3:] = frame[:3, :3]
    return turn
