"""The poses at which prior × scan likelihood peaks, by Gauss-Newton on the map's distance field."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.localization.filter.mixture import Prior
from ckis_ros.localization.filter.proposal import Guides
from ckis_ros.localization.motion.base import FAULTY, USUAL
from ckis_ros.localization.sensors.lidar2d.beams import sparse
from ckis_ros.localization.sensors.lidar2d.corridor import free_direction
from ckis_ros.localization.sensors.lidar2d.score import (
    balanced,
    beams_in,
    hit_width,
    linearise,
    log_likelihood,
    score,
    slope,
)
from ckis_ros.localization.sensors.lidar2d.seeds import (
    FEW_SEEDS,
    MANY_SEEDS,
    SEED_WIDTH,
    cross_out,
    seeds_along,
    seeds_over,
    within,
)
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.linalg import cholesky
from ckis_ros.numerics.matrices import invert_3x3

_SEED_POINTS = 48
_MAX_PEAKS = 8
_WEAKEST_PEAK = 6.0  # Nats below the best.
_GOOD_SCORE = 0.5
_FINE_SCORE = 0.8  # No pose scores enough above this to pay for a failure of odometry.
_CURVATURE = 0.7  # Gauss-Newton overstates the curvature of a bounded score.
_LEAST_NOVELTY = 0.05  # A scan that is worth less can't favour another peak.

#: A peak is a table of three columns. Its rows: the pose, the log-likelihood's gradient, three of its
#: information, the direction that it leaves free, and the log posterior.
POSE, _GRADIENT, _INFORMATION, _FREE, _VALUE, ROWS = 0, 1, 2, 5, 6, 7


class Aligned(NamedTuple):
    guides: Guides
    points: Singles  #: The scan's, with the weights that the guides suppose.


@compiled
def align(table: Array, geometry: Floats, points: Singles, prior: Prior, novelty: float) -> Aligned:
    """A guide at each peak, for each row of the prior. `table` and `geometry` are a MapField's."""
    points = balanced(geometry, points, prior.mixture.means[0])
    room = len(prior.parents) * _MAX_PEAKS
    peaks, rows, count = np.empty((room + 1, ROWS, 3)), np.empty(room, np.int64), 0
    for row in range(len(prior.parents)):
        for _ in range(_find_peaks(table, geometry, points, prior, row, novelty, peaks[count:])):
            rows[count] = row
            count += 1
    vectors, informations = np.empty((3, count, 3)), np.empty((count, 3, 3))
    for q in range(count):
        for a in range(3):
            vectors[0, q, a], vectors[1, q, a] = peaks[q, POSE, a], peaks[q, _GRADIENT, a]
            vectors[2, q, a] = peaks[q, _FREE, a]
            for b in range(3):
                informations[q, a, b] = _CURVATURE * peaks[q, _INFORMATION + a, b]
    return Aligned(Guides(rows[:count], vectors[0], vectors[1], informations, vectors[2]), points)


@subroutine
def _find_peaks(
    table: Array, geometry: Floats, points: Singles, prior: Prior, row: int, novelty: float, peaks: Floats
) -> int:
    """Fill in the first of `peaks`, the best first, and return how many."""
    mean, covariance = prior.mixture.means[row], prior.mixture.covariances[row]
    roots, priors = _gaussians(covariance, prior.noises[row], prior.noise_shares)
    beams, width = beams_in(points), hit_width(geometry)
    worth, spread, first = novelty * beams, math.sqrt(covariance[0, 0] + covariance[1, 1]), peaks[0]
    for a in range(3):
        first[POSE, a] = mean[a]
    tracked = climb(table, geometry, points, worth, True, width, mean, priors[:FAULTY], first)
    _leave_free(table, geometry, points, mean, spread, first)
    first[_VALUE, 0] = worth * log_likelihood(tracked) + _log_prior(priors, mean, first[POSE])

    # The prior may be wider than one climb can cross: climb from the best seeds too.
    sliding = tracked > _GOOD_SCORE and (first[_FREE, 0] != 0 or first[_FREE, 1] != 0)
    tails = 0 if tracked > _FINE_SCORE else FEW_SEEDS if tracked > _GOOD_SCORE else MANY_SEEDS
    seeds = seeds_along(first[POSE], first[_FREE], roots) if sliding else seeds_over(mean, roots, tails)
    if len(seeds) == 0 or novelty < _LEAST_NOVELTY:
        return 1
    few = sparse(points, points.shape[1] if sliding else _SEED_POINTS)
    for i in range(len(seeds)):
        coarse = score(table, geometry, few, seeds[i, 0], seeds[i, 1], seeds[i, 2], SEED_WIDTH)
        seeds[i, 3] = beams * coarse + _log_prior(priors, mean, seeds[i]) / 4
    bar = beams * score(table, geometry, few, first[POSE, 0], first[POSE, 1], first[POSE, 2], SEED_WIDTH)
    bar += _log_prior(priors, mean, first[POSE]) / 4
    bar += 0.5 if sliding else -3.0  # Along a bare corridor, every seed is as good.
    cross_out(seeds, first[POSE], 0.5)
    count = 1
    for _ in range(2 if len(seeds) <= 256 else 3 * _MAX_PEAKS):
        best = 0
        for i in range(len(seeds)):
            if seeds[i, 3] > seeds[best, 3]:
                best = i
        if seeds[best, 3] < bar:
            break
        peak, widest = peaks[count], priors[len(priors) - 1 :]
        for a in range(3):
            peak[POSE, a] = seeds[best, a]
        cross_out(seeds, peak[POSE], 1.0)
        climb(table, geometry, few, beams, False, SEED_WIDTH, mean, widest, peak)
        climb(table, geometry, points, beams, False, 2 * width, mean, widest, peak)
        found = climb(table, geometry, points, worth, True, width, mean, priors, peak)
        _leave_free(table, geometry, points, mean, spread, peak)
        peak[_VALUE, 0] = worth * log_likelihood(found) + _log_prior(priors, mean, peak[POSE])
        cross_out(seeds, peak[POSE], 1.0)
        # Clutter can always be made to touch some wall. Only a good match says that odometry has failed.
        if found > _GOOD_SCORE or _likeliest(priors, mean, peak[POSE])[0] == USUAL:
            count = _rank(peaks, count)
    return count


@subroutine
def _gaussians(covariance: Floats, noises: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The prior as a Gaussian for each kind of noise: Cholesky factors (k, 3, 3), and (k, 4, 3) with the
    precision in three rows and the log of the peak density in the fourth."""
    roots, priors = np.empty((len(noises), 3, 3)), np.empty((len(noises), 4, 3))
    for k in range(len(noises)):
        for a in range(3):
            for b in range(3):
                roots[k, a, b] = covariance[a, b] + noises[k, a, b]
        determinant = invert_3x3(roots[k], priors[k])
        priors[k, 3, 0] = math.log(shares[k] / math.sqrt(determinant))
        lower = cholesky(roots[k])
        for a in range(3):
            for b in range(3):
                roots[k, a, b] = lower[a, b]
    return roots, priors


@subroutine
def _likeliest(priors: Floats, mean: Floats, pose: Floats) -> tuple[int, float]:
    """The Gaussian that is densest at a pose, and its log density there."""
    x, y, t = pose[0] - mean[0], pose[1] - mean[1], pose[2] - mean[2]
    best, highest = 0, -np.inf
    for k in range(len(priors)):
        square = priors[k, 0, 0] * x * x + priors[k, 1, 1] * y * y + priors[k, 2, 2] * t * t
        value = (
            priors[k, 3, 0]
            - square / 2
            - priors[k, 0, 1] * x * y
            - (priors[k, 0, 2] * x + priors[k, 1, 2] * y) * t
        )
        if value > highest:
            best, highest = k, value
    return best, highest


@subroutine
def _log_prior(priors: Floats, mean: Floats, pose: Floats) -> float:
    return _likeliest(priors, mean, pose)[1]


@subroutine
def climb(
    table: Array,
    geometry: Floats,
    points: Singles,
    beams: float,
    convex: bool,
    width: float,
    mean: Floats,
    priors: Floats,
    peak: Floats,
) -> float:
    """Gauss-Newton from the pose in `peak`, which is filled in. Returns the mean score there.

    Unless `convex`, the log-likelihood is taken to be the mean score itself, which draws from further away.
    """
    pose, gradient, information = peak[POSE], peak[_GRADIENT], peak[_INFORMATION:_FREE]
    work = np.empty((4, 3))
    total, pull = work[:3], work[3]
    value = 0.0
    for steps_left in range(7, -1, -1):
        value = linearise(table, geometry, points, pose, width, gradient, information)
        factor, k = beams * (slope(value) if convex else 1.0), _likeliest(priors, mean, pose)[0]
        for a in range(3):
            pull[a] = gradient[a] = factor * gradient[a]
            for b in range(3):
                information[a, b] *= factor
                pull[a] -= priors[k, a, b] * (pose[b] - mean[b])
                total[a, b] = information[a, b] + priors[k, a, b]
        invert_3x3(total, total)
        gain = 0.0
        for a in range(3):
            for b in range(3):
                gain += pull[a] * total[a, b] * pull[b]
        if gain < 0.02 or steps_left == 0:
            break
        for a in range(3):
            for b in range(3):
                pose[a] += 1.3 * total[a, b] * pull[b]  # Reweighted steps fall short.
    return value


@subroutine
def _leave_free(
    table: Array, geometry: Floats, points: Singles, mean: Floats, spread: float, peak: Floats
) -> None:
    """Take out of a peak the direction that the scan says nothing about."""
    pose, information = peak[POSE], peak[_INFORMATION:_FREE]
    c, s = free_direction(table, geometry, points, pose, spread)
    peak[_FREE, 0], peak[_FREE, 1], peak[_FREE, 2] = c, s, 0.0
    slid = c * (pose[0] - mean[0]) + s * (pose[1] - mean[1])
    pose[0] -= slid * c
    pose[1] -= slid * s
    for a in range(_GRADIENT, _FREE):
        along = c * peak[a, 0] + s * peak[a, 1]
        peak[a, 0] -= along * c
        peak[a, 1] -= along * s
    for a in range(3):
        along = c * information[0, a] + s * information[1, a]
        information[0, a] -= along * c
        information[1, a] -= along * s


@subroutine
def _rank(peaks: Floats, count: int) -> int:
    """Sort peak number `count` in among the others, drop repeats and the weak; return how many remain."""
    for k in range(count, 0, -1):
        if peaks[k, _VALUE, 0] > peaks[k - 1, _VALUE, 0]:
            _swap(peaks, k, k - 1)
    kept = 1
    for k in range(1, count + 1):
        keep = kept < _MAX_PEAKS and peaks[k, _VALUE, 0] > peaks[0, _VALUE, 0] - _WEAKEST_PEAK
        for other in range(kept):
            keep = keep and not within(peaks[k, POSE], peaks[other, POSE], 1.5)
        if keep:
            _swap(peaks, k, kept)
            kept += 1
    return kept


@subroutine
def _swap(peaks: Floats, k: int, other: int) -> None:
    for row in range(ROWS):
        for a in range(3):
            peaks[k, row, a], peaks[other, row, a] = peaks[other, row, a], peaks[k, row, a]
