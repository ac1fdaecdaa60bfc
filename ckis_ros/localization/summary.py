"""The retained hypotheses, summarised for publishing."""

import math
from collections.abc import Sequence

import numpy as np

from ckis_ros.core.quantiles import mixture_quantiles
from ckis_ros.geometry.se2 import wrap
from ckis_ros.localization.estimate import Mode, Posterior
from ckis_ros.localization.hypothesis import SHRINK, Hypothesis
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled
from ckis_ros.numerics.moments import wrapped


def summarise(
    hypotheses: Sequence[Hypothesis], shared_error: tuple[float, float, float], levels: Floats
) -> Posterior:
    """`shared_error` holds variances (3,) to add to every kernel."""
    masses = [math.exp(one.log_mass) for one in hypotheses]
    total = sum(masses)
    count = sum([len(one.weights) for one in hypotheses])
    centre = hypotheses[0].mean[2] if len(masses) == 1 else _circular_mean(hypotheses, masses)
    particles, weights, kernels = np.empty((count, 3)), np.empty(count), np.empty((2, 3, count))
    modes, first = [], 0
    for one, mass in zip(hypotheses, masses, strict=True):
        covariance = _lay_out(
            *one[:4], mass / total, centre, shared_error, first, particles, weights, kernels
        )
        modes.append(Mode(mass / total, one.pose, covariance))
        first += len(one.weights)
    if len(modes) == 1:
        mean, covariance = modes[0].pose, modes[0].covariance
    else:
        mean, covariance = _pool(modes, centre)
    quantiles = _quantiles(kernels, weights, levels, mean[2])
    error = max([one.error for one in hypotheses])
    return Posterior(modes[0].pose, mean, covariance, quantiles, particles, weights, tuple(modes), error)


def _circular_mean(hypotheses: Sequence[Hypothesis], masses: Sequence[float]) -> float:
    return float(np.angle(np.dot(masses, np.exp([1j * one.mean[2] for one in hypotheses]))))


def _pool(modes: Sequence[Mode], centre: float) -> tuple[tuple[float, float, float], Floats]:
    masses, offsets = np.array([mode.mass for mode in modes]), np.array([mode.pose for mode in modes])
    x, y = masses @ offsets[:, :2]
    offsets -= x, y, centre
    offsets[:, 2] = wrap(offsets[:, 2])
    covariance = np.tensordot(masses, [mode.covariance for mode in modes], 1) + offsets.T * masses @ offsets
    return (float(x), float(y), wrap(centre)), covariance


@compiled
def _lay_out(
    points: Floats,
    own_weights: Floats,
    mean: Floats,
    covariance: Floats,
    mass: float,
    centre: float,
    shared_error: tuple[float, float, float],
    first: int,
    particles: Floats,
    weights: Floats,
    kernels: Array,
) -> Floats:
    """Write one hypothesis's particles, and its kernels' centres and sigmas, from row `first` on.

    Returns the pose's covariance. Kernels' yaw is relative to `centre`.
    """
    published = np.empty((3, 3))
    for a in range(3):
        for b in range(3):
            published[a, b] = covariance[a, b]
        published[a, a] += shared_error[a]
        variance = published[a, a]
        for j in range(len(points)):
            variance -= own_weights[j] * (SHRINK * (points[j, a] - mean[a])) ** 2
        middle = wrapped(mean[2] - centre) if a == 2 else mean[a]
        for j in range(len(points)):
            kernels[0, a, first + j] = middle + SHRINK * (points[j, a] - mean[a])
            kernels[1, a, first + j] = math.sqrt(variance)
            particles[first + j, a] = wrapped(points[j, 2]) if a == 2 else points[j, a]
            weights[first + j] = mass * own_weights[j]
    return published


@compiled
def _quantiles(kernels: Array, weights: Floats, levels: Floats, yaw: float) -> Floats:
    quantiles = np.empty((len(levels), 3))
    for a in range(3):
        column = mixture_quantiles(kernels[0, a], kernels[1, a], weights, levels)
        for k in range(len(levels)):
            quantiles[k, a] = column[k] + (yaw if a == 2 else 0.0)
    return quantiles
