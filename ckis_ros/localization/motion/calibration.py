"""How the extras move: odometry's steady errors, and the sensors' slow ones."""

import math

import numpy as np

from ckis_ros.localization.settings import Extra
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import subroutine
from ckis_ros.numerics.matrices import dot, identity, plus, sandwich
from ckis_ros.numerics.moments import regression

#: Odometry's steady errors. A sensor that is weaker than a lidar must be averaged over many metres, and then
#: they matter. If they are in the state, they are its last columns.
ODOMETRY = (
    # In a small arena a radio's scale can stand in for this one. With no memory, the two would drift
    # together.
    Extra("odometry_scale", 0.0, 0.02, memory=200.0),
    Extra("odometry_turn_scale", 0.0, 0.03, drift=1e-4),
    Extra("odometry_veer", 0.0, 0.015, drift=2e-5),  # Radians per metre.
    Extra("odometry_crab", 0.0, 0.02, drift=1e-4),  # Radians between the base's x axis and its wheels'.
)
ODOMETRY_COLUMNS = len(ODOMETRY)


@subroutine
def propagate_calibration(
    points: Floats,
    mean: Floats,
    covariance: Floats,
    travel: Floats,
    applies: float,
    turn: float,
    rolled: float,
    seconds: float,
    decay: Floats,
    wander: float,
    revision: float,
) -> tuple[Floats, Floats, Floats]:
    """Finish a prediction that was made with the mean of ODOMETRY; `points` and `mean` change in place.

    `applies` is 1 for a step of the wheels, and 0 for one that scans have measured.
    `decay` (d - 3, 3) holds each extra's 1 / memory, mean and variance; `wander` multiplies the sensors',
    and has just changed by the factor `revision`.
    Returns the covariance, the Jacobian (d, d) of the whole step, and the variance (d,) that decay added.
    """
    size = len(mean)
    scale, turn_scale, veer, crab = size - 4, size - 3, size - 2, size - 1
    if revision != 1.0:
        covariance = _revise(points, mean, covariance, decay, wander / revision, revision)
    jacobian, renewed = identity(size), np.zeros(size)
    jacobian[2, turn_scale], jacobian[2, veer] = turn, rolled
    for a in range(2):
        sideways = applies * (travel[0] if a else -travel[1])
        jacobian[a, scale], jacobian[a, crab] = applies * travel[a], sideways
        jacobian[a, turn_scale], jacobian[a, veer] = sideways * turn / 2, sideways * rolled / 2
    for a in range(3, size):
        jacobian[a, a] = math.exp(-seconds * decay[a - 3, 0])
        renewed[a] = decay[a - 3, 2] * (1 - jacobian[a, a] ** 2) * (wander if a < scale else 1.0)

    for j in range(len(points)):
        for a in range(3):
            for b in range(scale, size):
                points[j, a] += jacobian[a, b] * (points[j, b] - mean[b])
    covariance = sandwich(jacobian, covariance)
    for a in range(3, size):
        rest = decay[a - 3, 1]
        for j in range(len(points)):
            points[j, a] = rest + jacobian[a, a] * (points[j, a] - rest)
        mean[a] = rest + jacobian[a, a] * (mean[a] - rest)
        covariance[a, a] += renewed[a]
    jacobian[0, 2], jacobian[1, 2] = -travel[1], travel[0]
    return covariance, jacobian, renewed


@subroutine
def _revise(
    points: Floats, mean: Floats, covariance: Floats, decay: Floats, wander: float, factor: float
) -> Floats:
    """The covariance once `wander` has changed by `factor`. `points` change in place.

    The size of the sensors' slow errors was misjudged in the past too. If only their future shrank, they
    would seem to be dying away from a large start, and every wiggle in the readings would be extrapolated.
    """
    size, count, unknown = len(mean), 0, 0.0
    columns = np.empty(size, np.int64)
    for a in range(3, size - ODOMETRY_COLUMNS):
        if decay[a - 3, 0] > 0:
            columns[count] = a
            count += 1
            unknown += covariance[a, a] / (wander * decay[a - 3, 2])
    # Only the part that is still unknown is revised. A sensor's own readings remove about half of its slow
    # error's variance, so that counts as wholly unknown; less means that something else has measured it.
    factor **= min(2 * unknown / max(count, 1), 1.0)
    slopes, own = regression(covariance, columns[:count])
    offset = np.empty(count)
    for j in range(len(points)):
        for b in range(count):
            offset[b] = (math.sqrt(factor) - 1) * (points[j, columns[b]] - mean[columns[b]])
        for a in range(size):
            points[j, a] += dot(slopes[a], offset)
    return plus(covariance, factor - 1, sandwich(slopes, own))
