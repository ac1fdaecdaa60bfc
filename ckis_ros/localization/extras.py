"""The state beyond the pose: how it moves, and how it follows an update.

Given the pose, the extras are linear and Gaussian. So the dictionary is compressed in three dimensions
however many there are, and an extra that a measurement doesn't read gets no sampling noise from it.
"""

import math

import numpy as np

from ckis_ros.localization.settings import Extra
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.matrices import apply, dot, identity, inverse, plus, sandwich, times
from ckis_ros.numerics.moments import add_scatter

#: Odometry's steady errors. A sensor that is weaker than a lidar must be averaged over many metres, and then
#: they matter. If they are in the state, they are its last columns.
ODOMETRY = (
    # In a small arena a radio's scale can stand in for this one, and with no memory they drift together.
    Extra("odometry_scale", 0.0, 0.02, memory=200.0),
    Extra("odometry_turn_scale", 0.0, 0.03, drift=1e-4),
    Extra("odometry_veer", 0.0, 0.015, drift=2e-5),  # Radians per metre.
    Extra("odometry_crab", 0.0, 0.02, drift=1e-4),  # Radians between the base's x axis and its wheels'.
)
_ODOMETRY_COLUMNS = len(ODOMETRY)


@compiled
def couple(
    points: Floats,
    mean: Floats,
    covariance: Floats,
    travel: Floats,
    turn: float,
    rolled: float,
    seconds: float,
    fading: Floats,
    wander: float,
    revision: float,
) -> tuple[Floats, Floats, Floats]:
    """Finish a prediction that was made with the mean of ODOMETRY; `points` and `mean` change in place.

    `fading` (d - 3, 3) holds each extra's 1 / memory, mean and variance; `wander` multiplies the sensors',
    and has just changed by the factor `revision`.
    Returns the covariance, the Jacobian (d, d) of the whole step, and the variance (d,) that fading added.
    """
    size = len(mean)
    scale, turn_scale, veer, crab = size - 4, size - 3, size - 2, size - 1
    if revision != 1.0:
        covariance = _revise(points, mean, covariance, fading, wander / revision, revision)
    jacobian, renewed = identity(size), np.zeros(size)
    jacobian[2, turn_scale], jacobian[2, veer] = turn, rolled
    for a in range(2):
        sideways = travel[0] if a else -travel[1]
        jacobian[a, scale], jacobian[a, crab] = travel[a], sideways
        jacobian[a, turn_scale], jacobian[a, veer] = sideways * turn / 2, sideways * rolled / 2
    for a in range(3, size):
        jacobian[a, a] = math.exp(-seconds * fading[a - 3, 0])
        renewed[a] = fading[a - 3, 2] * (1 - jacobian[a, a] ** 2) * (wander if a < scale else 1.0)

    for j in range(len(points)):
        for a in range(3):
            for b in range(scale, size):
                points[j, a] += jacobian[a, b] * (points[j, b] - mean[b])
    covariance = sandwich(jacobian, covariance)
    for a in range(3, size):
        rest = fading[a - 3, 1]
        for j in range(len(points)):
            points[j, a] = rest + jacobian[a, a] * (points[j, a] - rest)
        mean[a] = rest + jacobian[a, a] * (mean[a] - rest)
        covariance[a, a] += renewed[a]
    jacobian[0, 2], jacobian[1, 2] = -travel[1], travel[0]
    return covariance, jacobian, renewed


@subroutine
def _revise(
    points: Floats, mean: Floats, covariance: Floats, fading: Floats, wander: float, factor: float
) -> Floats:
    """The covariance once `wander` has changed by `factor`. `points` change in place.

    The size of the sensors' slow errors was misjudged in the past too. If only their future shrank, they
    would seem to be dying away from a large start, and every wiggle in the readings would be extrapolated.
    """
    size, count, unknown = len(mean), 0, 0.0
    columns = np.empty(size, np.int64)
    for a in range(3, size - _ODOMETRY_COLUMNS):
        if fading[a - 3, 0] > 0:
            columns[count] = a
            count += 1
            unknown += covariance[a, a] / (wander * fading[a - 3, 2])
    # What a given pose or another sensor has shown of them stands. Their own readings show about half.
    factor **= min(2 * unknown / max(count, 1), 1.0)
    slopes, own = _regression(covariance, columns[:count])
    offset = np.empty(count)
    for j in range(len(points)):
        for b in range(count):
            offset[b] = (math.sqrt(factor) - 1) * (points[j, columns[b]] - mean[columns[b]])
        for a in range(size):
            points[j, a] += dot(slopes[a], offset)
    return plus(covariance, factor - 1, sandwich(slopes, own))


@compiled
def carry(states: Floats, log_weights: Floats, read: Array, poses: Floats) -> tuple[Floats, Floats, Floats]:
    """The points (m, d), mean and covariance of the dictionary that keeps `poses` (m, 3) of `states` (n, d).

    `read` lists the columns that the weights depend on, the pose's first. The others follow by regression.
    """
    count, size = states.shape
    weights, equal, seen = np.empty(count), np.empty(count), np.empty((count, len(read)))
    peak, total = -np.inf, 0.0
    for i in range(count):
        if log_weights[i] > peak:
            peak = log_weights[i]
    for i in range(count):
        weights[i] = math.exp(log_weights[i] - peak) if log_weights[i] > -np.inf else 0.0
        total += weights[i]
        for a in range(len(read)):
            seen[i, a] = states[i, read[a]]
    for i in range(count):
        weights[i], equal[i] = weights[i] / total, 1 / count
    mean, covariance = _moments(states, equal)
    shift, seen_covariance = _moments(seen, weights)
    slopes, drawn_covariance = _regression(covariance, read)
    for a in range(len(read)):
        shift[a] -= mean[read[a]]
    shift = apply(slopes, shift)
    for a in range(size):
        mean[a] += shift[a]
    # Never quite all of the variance goes, even if one sample has all the weight.
    covariance = plus(covariance, 1 - 1e-6, sandwich(slopes, plus(seen_covariance, -1.0, drawn_covariance)))

    slopes, _ = _regression(covariance, read[:3])
    points = np.empty((len(poses), size))
    for j in range(len(poses)):
        for a in range(size):
            points[j, a] = mean[a]
            for b in range(3):
                points[j, a] += slopes[a, b] * (poses[j, b] - mean[b])
    return points, mean, covariance


@subroutine
def _moments(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    size = points.shape[1]
    mean, covariance = np.zeros(size), np.zeros((size, size))
    for i in range(len(points)):
        for a in range(size):
            mean[a] += weights[i] * points[i, a]
    add_scatter(covariance, points, weights, mean, 1.0)
    return mean, covariance


@subroutine
def _regression(covariance: Floats, columns: Array) -> tuple[Floats, Floats]:
    """The slopes (d, k) of every dimension on k columns, and those columns' own covariance."""
    cross, own = np.empty((len(covariance), len(columns))), np.empty((len(columns), len(columns)))
    for b in range(len(columns)):
        for a in range(len(covariance)):
            cross[a, b] = covariance[a, columns[b]]
        for a in range(len(columns)):
            own[a, b] = covariance[columns[a], columns[b]]
    return times(cross, inverse(own)), own
