"""Carries the prior unchanged through an update, in a direction that the measurement says nothing about."""

import math

import numpy as np

from ckis_ros.localization.motion import GUESSED, SHARES
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled


@compiled
def level(states: Floats, centre: Floats, direction: Floats) -> Floats:
    """Slide `states` (n, d) along the unit vector (2,) until they are level with `centre`; return how far."""
    along = np.empty(len(states))
    for i in range(len(states)):
        along[i] = (states[i, 0] - centre[0]) * direction[0] + (states[i, 1] - centre[1]) * direction[1]
        states[i, 0] -= along[i] * direction[0]
        states[i, 1] -= along[i] * direction[1]
    return along


@compiled
def spread_out(
    states: Floats, log_weights: Floats, along: Floats, direction: Floats, covariance: Floats, noises: Floats
) -> None:
    """Undo `level`, so that under the new weights the offsets have the prior's mean and variance."""
    wanted = 0.0
    for a in range(2):
        for b in range(2):
            entry = covariance[a, b]
            for k in range(GUESSED):
                entry += SHARES[k] * noises[k, a, b]
            wanted += direction[a] * entry * direction[b]
    peak = -np.inf
    for i in range(len(along)):
        peak = max(peak, log_weights[i])
    total = first = second = 0.0
    for i in range(len(along)):
        weight = math.exp(log_weights[i] - peak)
        total += weight
        first += weight * along[i]
        second += weight * along[i] ** 2
    mean = first / total
    stretch = math.sqrt(wanted / max(second / total - mean**2, 1e-3 * wanted))
    for i in range(len(along)):
        states[i, 0] += (along[i] - mean) * stretch * direction[0]
        states[i, 1] += (along[i] - mean) * stretch * direction[1]
