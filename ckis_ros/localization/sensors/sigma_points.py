"""Compiled parts of `ErrorModel`: a heavy-tailed likelihood, and the Gaussian that follows it.

This is a sigma-point assumed-density filter: the errors are linearised by central differences (Ito and Xiong,
2000), and the posterior's moments are matched as in probabilistic data association (Bar-Shalom and Tse,
1975).

Errors (n, g, c) are those of n states, in g groups of c components. A group, such as one landmark, is right
or is an outlier as a whole. If right, it is normal with standard deviations `scales` (c,); if not, Cauchy.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.linalg import cholesky
from ckis_ros.numerics.matrices import (
    apply,
    assign,
    dot,
    identity,
    inverse,
    plus,
    sandwich,
    times,
    transposed,
    whitener,
)
from ckis_ros.numerics.moments import major_axis

OUTLIERS = 0.04  #: Their share,
OUTLIER_WIDTH = 4.0  #: and their scale in standard deviations.
_REACH = math.sqrt(3)  # Of the probes, in standard deviations: it matches a normal's fourth moment.


class SigmaPoints(NamedTuple):
    """For r Gaussians, of which a sensor reads k columns."""

    states: Floats  #: (r·(2k + 1), d)
    axes: Floats  #: (r, k, d): the standard deviations that they lie along.
    to_axes: Floats  #: (r, k, d): from an offset to those axes' units.


class Matched(NamedTuple):
    """For each of r Gaussians, the quadratic about its mean that gives the posterior's moments."""

    gradients: Floats  #: (r, d)
    informations: Floats  #: (r, d, d)
    log_evidence: Floats  #: (r,)
    fits: Floats  #: (r,): the expected share of the groups that are right.
    scatters: Floats  #: (r, c): each component's expected squared error, in units of its scale.
    bends: Floats  #: (r,): the largest variance that curvature adds, in units of the sensor's.
    bent_axes: Floats  #: (r, d): the axis that curves most.


@compiled
def sigma_points(means: Floats, covariances: Floats, noises: Floats, read: Array) -> SigmaPoints:
    """About each Gaussian with its pose noise (r, dof, dof) added."""
    (rows, size), each = means.shape, 2 * len(read) + 1
    states = np.empty((rows * each, size))
    axes, to_axes = np.empty((rows, len(read), size)), np.empty((rows, len(read), size))
    for row in range(rows):
        own_states, own_axes, own_to_axes = _sigma_points(means[row], covariances[row], noises[row], read)
        assign(states[row * each : (row + 1) * each], own_states)
        assign(axes[row], own_axes)
        assign(to_axes[row], own_to_axes)
    return SigmaPoints(states, axes, to_axes)


@compiled
def match_moments(points: SigmaPoints, errors: Floats, scales: Floats, least_fit: float) -> Matched:
    """From the errors at the sigma points. A reading that fits less than `least_fit` doesn't pull at all."""
    rows, count, size = points.axes.shape
    matched = Matched(
        np.zeros((rows, size)),
        np.zeros((rows, size, size)),
        np.empty(rows),
        np.empty(rows),
        np.empty((rows, len(scales))),
        np.empty(rows),
        np.empty((rows, size)),
    )
    for row in range(rows):
        own = errors[row * (2 * count + 1) : (row + 1) * (2 * count + 1)]
        gradient, information, scatter, log_evidence, fit, bend, axis = _match_moments(
            own, scales, points.to_axes[row]
        )
        matched.log_evidence[row], matched.fits[row], matched.bends[row] = log_evidence, fit, bend
        for c in range(len(scales)):
            matched.scatters[row, c] = scatter[c]
        for a in range(size):
            matched.bent_axes[row, a] = points.axes[row, axis, a]
            matched.gradients[row, a] = gradient[a] if fit >= least_fit else 0.0
        if fit >= least_fit:
            assign(matched.informations[row], information)
    return matched


@compiled
def log_likelihoods(errors: Floats, scales: Floats) -> Floats:
    count, groups, size = errors.shape
    totals = np.zeros(count)
    tail = OUTLIERS / OUTLIER_WIDTH**size
    for i in range(count):
        product = 1.0
        for g in range(groups):
            square = 0.0
            for c in range(size):
                square += (errors[i, g, c] / scales[c]) ** 2
            product *= (1 - OUTLIERS) * math.exp(-square / 2) + tail * _cauchy(
                square / OUTLIER_WIDTH**2, size
            )
            if product < 1e-100 or g == groups - 1:
                totals[i] += math.log(product)
                product = 1.0
    return totals


@subroutine
def _cauchy(square: float, size: int) -> float:
    root = 1 / math.sqrt(1 + square)
    density = root
    for _ in range(size):
        density *= root
    return density


@subroutine
def _sigma_points(
    mean: Floats, covariance: Floats, noise: Floats, read: Array
) -> tuple[Floats, Floats, Floats]:
    """States (2k + 1, d) about a Gaussian with pose `noise` (dof, dof) added, spanning the k columns `read`.

    Also returns the axes (k, d) that they lie on, and the map (k, d) from an offset to those axes' units.
    """
    total = plus(covariance, 1.0, noise)
    pick = np.zeros((len(read), len(mean)))
    for a in range(len(read)):
        pick[a, read[a]] = 1.0
    angle = major_axis(total)  # So that nothing depends on how the map is turned.
    pick[0, 0] = pick[1, 1] = math.cos(angle)
    pick[0, 1], pick[1, 0] = math.sin(angle), -math.sin(angle)
    to_axes = times(whitener(sandwich(pick, total)), pick)
    axes = times(to_axes, total)
    states = np.empty((2 * len(read) + 1, len(mean)))
    for b in range(len(mean)):
        states[0, b] = mean[b]
        for a in range(len(read)):
            states[2 * a + 1, b] = mean[b] + _REACH * axes[a, b]
            states[2 * a + 2, b] = mean[b] - _REACH * axes[a, b]
    return states, axes, to_axes


@subroutine
def _match_moments(
    errors: Floats, scales: Floats, to_axes: Floats
) -> tuple[Floats, Floats, Floats, float, float, float, int]:
    """Match the posterior's moments one group at a time, from the errors at the sigma points.

    Returns the gradient (d,) and information (d, d) of the Gaussian factor that does so; each component's
    expected squared error (c,) in units of its scale; the log evidence; the expected share of groups that are
    right; the largest variance that curvature adds, in units of the sensor's; and the axis that curves most.
    """
    _, groups, size = errors.shape
    count = len(to_axes)
    mean, covariance = np.zeros(count), identity(count)
    slopes, offsets = np.empty((groups, size, count)), np.empty((groups, size))
    chances, bends = np.empty(groups), np.zeros(count)
    log_evidence = right = most_bent = 0.0
    for g in range(groups):
        noise, innovation = identity(size), np.empty(size)
        for c in range(size):
            middle = offsets[g, c] = errors[0, g, c] / scales[c]
            for a in range(count):
                ahead, behind = errors[2 * a + 1, g, c] / scales[c], errors[2 * a + 2, g, c] / scales[c]
                slopes[g, c, a] = (ahead - behind) / (2 * _REACH)
                curvature = (ahead + behind - 2 * middle) / _REACH**2
                offsets[g, c] += curvature / 2
                noise[c, c] += curvature**2 / 2
                bends[a] += curvature**2
            most_bent = max(most_bent, noise[c, c] - 1)
            innovation[c] = -offsets[g, c] - dot(slopes[g, c], mean)

        expected = plus(sandwich(slopes[g], covariance), 1.0, noise)
        white, wide = whitener(expected), whitener(plus(expected, OUTLIER_WIDTH**2 - 1, identity(size)))
        surprise, wide_surprise = apply(white, innovation), apply(wide, innovation)
        square = dot(surprise, surprise)
        inlier = (1 - OUTLIERS) * math.exp(-square / 2)
        outlier = OUTLIERS * _cauchy(dot(wide_surprise, wide_surprise), size)
        for c in range(size):
            inlier, outlier = inlier * white[c, c], outlier * wide[c, c]
        chance = chances[g] = inlier / (inlier + outlier)
        log_evidence += math.log(inlier + outlier)
        right += chance

        gain = transposed(times(times(white, slopes[g]), covariance))
        step = apply(gain, surprise)
        for a in range(count):
            mean[a] += chance * step[a]
        # Doubt whether it was an outlier leaves some of the variance.
        narrowing = chance * max(1 - (1 - chance) * square / size, 0.5)
        covariance = plus(covariance, -narrowing, times(gain, transposed(gain)))

    scatter, root = np.ones(size), transposed(cholesky(covariance))
    for g in range(groups):
        for c in range(size):
            spread = apply(root, slopes[g, c])
            square = (offsets[g, c] + dot(slopes[g, c], mean)) ** 2 + dot(spread, spread)
            # Where the prior is far wider than the sensor's noise, an error says nothing of that noise.
            worth = chances[g] / (1 + most_bent + dot(spread, spread) ** 2)
            scatter[c] += worth * (square - 1) / groups
    precision, from_axes = inverse(covariance), transposed(to_axes)
    gradient = apply(from_axes, apply(precision, mean))
    information = sandwich(from_axes, plus(precision, -1.0, identity(count)))
    axis = 0
    for a in range(count):
        if bends[a] > bends[axis]:
            axis = a
    return gradient, information, scatter, log_evidence, right / groups, most_bent, axis
