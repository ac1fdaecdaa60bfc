"""The poses at which prior × scan likelihood peaks."""

import math

import numpy as np

from ckis_ros.localization.motion import FAULTY, SHARES, USUAL
from ckis_ros.localization.scan_matching.beams import sparse
from ckis_ros.localization.scan_matching.corridor import blind_direction
from ckis_ros.localization.scan_matching.score import beams_in, hit_width, linearise, score
from ckis_ros.localization.scan_matching.seeds import (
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

_SEED_POINTS = 48
_MAX_PEAKS = 8
_WEAKEST_PEAK = 6.0  # Nats below the best.
_GOOD_SCORE = 0.5
_FINE_SCORE = 0.8  # No pose scores enough above this to pay for a failure of odometry.
_CURVATURE = 0.7  # Gauss-Newton overstates the curvature of a bounded score.


@compiled
def align(
    table: Array,
    geometry: Floats,
    points: Singles,
    mean: Floats,
    covariance: Floats,
    noises: Floats,
    travel: Floats,
) -> Floats:
    """Peaks (k, 6, 3), the best first. Rows: pose; gradient; three of information; the blind direction
    and the log posterior.

    Arguments are a MapField's, a Scan's and a Prior's.
    """
    roots, priors = _gaussians(covariance, noises)
    beams, width = beams_in(points), hit_width(geometry)
    spread = math.sqrt(covariance[0, 0] + covariance[1, 1])
    peaks = np.empty((_MAX_PEAKS + 1, 6, 3))
    for a in range(3):
        peaks[0, 0, a] = mean[a]
    tracked = climb(table, geometry, points, beams, width, mean, priors[:FAULTY], peaks[0]) / beams + 1
    _free_blind_direction(table, geometry, points, mean, spread, peaks[0])
    peaks[0, 5, 2] = beams * (tracked - 1) + _log_prior(priors, mean, peaks[0, 0])

    # Odometry may have erred by more than one climb can recover: climb from the best seeds too.
    sliding = tracked > _GOOD_SCORE and (peaks[0, 5, 0] != 0 or peaks[0, 5, 1] != 0)
    tails = 0 if tracked > _FINE_SCORE else FEW_SEEDS if tracked > _GOOD_SCORE else MANY_SEEDS
    seeds = seeds_along(peaks[0], roots) if sliding else seeds_over(mean, roots, travel, tails)
    few = sparse(points, points.shape[1] if sliding else _SEED_POINTS)
    for i in range(len(seeds)):
        coarse = score(table, geometry, few, seeds[i, 0], seeds[i, 1], seeds[i, 2], SEED_WIDTH)
        seeds[i, 3] = beams * coarse + _log_prior(priors, mean, seeds[i]) / 4
    x, y, yaw = peaks[0, 0, 0], peaks[0, 0, 1], peaks[0, 0, 2]
    bar = (
        beams * score(table, geometry, few, x, y, yaw, SEED_WIDTH) + _log_prior(priors, mean, peaks[0, 0]) / 4
    )
    bar += 0.5 if sliding else -3.0  # Along a bare corridor, every seed is as good.
    cross_out(seeds, peaks[0, 0], 0.5)
    count = 1
    for _ in range(2 if len(seeds) <= 256 else 3 * _MAX_PEAKS):
        best = 0
        for i in range(len(seeds)):
            if seeds[i, 3] > seeds[best, 3]:
                best = i
        if seeds[best, 3] < bar:
            break
        peak = peaks[count]
        for a in range(3):
            peak[0, a] = seeds[best, a]
        cross_out(seeds, peak[0], 1.0)
        widest = priors[len(priors) - 1 :]
        climb(table, geometry, few, beams, SEED_WIDTH, mean, widest, peak)
        climb(table, geometry, points, beams, 2 * width, mean, widest, peak)
        value = climb(table, geometry, points, beams, width, mean, priors, peak)
        _free_blind_direction(table, geometry, points, mean, spread, peak)
        peak[5, 2] = value + _log_prior(priors, mean, peak[0])
        cross_out(seeds, peak[0], 1.0)
        # Clutter can always be made to touch some wall. Only a good match says that odometry has failed.
        if value / beams + 1 > _GOOD_SCORE or _likeliest(priors, mean, peak[0])[0] == USUAL:
            count = _rank(peaks, count)
    for k in range(count):
        for a in range(3):
            for b in range(3):
                peaks[k, 2 + a, b] *= _CURVATURE
    return peaks[:count]


@subroutine
def _gaussians(covariance: Floats, noises: Floats) -> tuple[Floats, Floats]:
    """The prior as a Gaussian for each kind of noise: Cholesky factors (k, 3, 3), and (k, 4, 3) with the
    precision in three rows and the log of the peak density in the fourth."""
    roots, priors = np.empty((len(noises), 3, 3)), np.empty((len(noises), 4, 3))
    for k in range(len(noises)):
        for a in range(3):
            for b in range(3):
                roots[k, a, b] = covariance[a, b] + noises[k, a, b]
        determinant = invert(roots[k], priors[k])
        priors[k, 3, 0] = math.log(SHARES[k] / math.sqrt(determinant))
        lower = cholesky(roots[k])
        for a in range(3):
            for b in range(3):
                roots[k, a, b] = lower[a, b]
    return roots, priors


@subroutine
def invert(matrix: Floats, inverse: Floats) -> float:
    """Fill in the inverse of a symmetric 3 × 3 matrix, and return its determinant."""
    xx, xy, xt, yy, yt, tt = (
        matrix[0, 0],
        matrix[0, 1],
        matrix[0, 2],
        matrix[1, 1],
        matrix[1, 2],
        matrix[2, 2],
    )
    determinant = xx * (yy * tt - yt * yt) + xy * (xt * yt - xy * tt) + xt * (xy * yt - xt * yy)
    inverse[0, 0] = (yy * tt - yt * yt) / determinant
    inverse[1, 1] = (xx * tt - xt * xt) / determinant
    inverse[2, 2] = (xx * yy - xy * xy) / determinant
    inverse[0, 1] = inverse[1, 0] = (xt * yt - xy * tt) / determinant
    inverse[0, 2] = inverse[2, 0] = (xy * yt - xt * yy) / determinant
    inverse[1, 2] = inverse[2, 1] = (xy * xt - xx * yt) / determinant
    return determinant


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
    width: float,
    mean: Floats,
    priors: Floats,
    peak: Floats,
) -> float:
    """Gauss-Newton from the pose in `peak`, which is filled in. Returns the log-likelihood."""
    pose, gradient, information = peak[0], peak[1], peak[2:5]
    work = np.empty((7, 3))
    total, inverse, slope = work[:3], work[3:6], work[6]
    value = 0.0
    for steps_left in range(7, -1, -1):
        value = linearise(table, geometry, points, pose, width, beams, gradient, information)
        k = _likeliest(priors, mean, pose)[0]
        for a in range(3):
            slope[a] = gradient[a]
            for b in range(3):
                slope[a] -= priors[k, a, b] * (pose[b] - mean[b])
                total[a, b] = information[a, b] + priors[k, a, b]
        invert(total, inverse)
        gain = 0.0
        for a in range(3):
            for b in range(3):
                gain += slope[a] * inverse[a, b] * slope[b]
        if gain < 0.02 or steps_left == 0:
            break
        for a in range(3):
            for b in range(3):
                pose[a] += 1.3 * inverse[a, b] * slope[b]  # Reweighted steps fall short.
    return value


@subroutine
def _free_blind_direction(
    table: Array, geometry: Floats, points: Singles, mean: Floats, spread: float, peak: Floats
) -> None:
    """Take out of a peak the direction that the scan says nothing about."""
    pose, information = peak[0], peak[2:5]
    c, s = blind_direction(table, geometry, points, pose, spread)
    peak[5, 0], peak[5, 1] = c, s
    slid = c * (pose[0] - mean[0]) + s * (pose[1] - mean[1])
    pose[0] -= slid * c
    pose[1] -= slid * s
    for a in range(1, 5):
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
        if peaks[k, 5, 2] > peaks[k - 1, 5, 2]:
            _swap(peaks, k, k - 1)
    kept = 1
    for k in range(1, count + 1):
        keep = kept < _MAX_PEAKS and peaks[k, 5, 2] > peaks[0, 5, 2] - _WEAKEST_PEAK
        for other in range(kept):
            keep = keep and not within(peaks[k, 0], peaks[other, 0], 1.5)
        if keep:
            _swap(peaks, k, kept)
            kept += 1
    return kept


@subroutine
def _swap(peaks: Floats, k: int, other: int) -> None:
    for row in range(6):
        for a in range(3):
            peaks[k, row, a], peaks[other, row, a] = peaks[other, row, a], peaks[k, row, a]
