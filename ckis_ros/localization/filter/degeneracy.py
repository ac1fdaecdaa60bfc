"""Carries the prior unchanged through an update, in a direction that the measurement says nothing about.

A map's cells make a bare wall look slightly rough. Left alone, that roughness would weigh the samples along
the wall, and over many updates the filter would grow sure of a position that nothing has shown.
"""

import math

import numpy as np

from ckis_ros.localization.filter.mixture import Prior
from ckis_ros.localization.filter.proposal import Guides
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.matrices import dot


@compiled
def project_out(states: Floats, guides: Guides) -> Floats:
    """The states (q·n, d) at which to evaluate the likelihood: each is level with its guide's centre along
    the guide's free direction."""
    levelled, count = np.empty(states.shape), len(states) // len(guides.rows)
    for q in range(len(guides.rows)):
        free = guides.free[q]
        for i in range(q * count, (q + 1) * count):
            along = _along(states[i], guides.centres[q], free)
            for a in range(states.shape[1]):
                levelled[i, a] = states[i, a] - (along * free[a] if a < len(free) else 0.0)
    return levelled


@subroutine
def restore(states: Floats, log_weights: Floats, prior: Prior, guides: Guides, q: int) -> None:
    """Move guide q's samples along its free direction, so that under their weights they have the prior's
    mean and variance in it."""
    free, centre, row = guides.free[q], guides.centres[q], guides.rows[q]
    if dot(free, free) == 0.0:
        return
    wanted = 0.0
    for a in range(len(free)):
        for b in range(len(free)):
            entry = prior.mixture.covariances[row, a, b]
            for k in range(len(prior.noise_shares)):
                entry += prior.noise_shares[k] * prior.noises[row, k, a, b]
            wanted += free[a] * entry * free[b]
    peak = -np.inf
    for i in range(len(states)):
        peak = max(peak, log_weights[i])
    total = first = second = 0.0
    for i in range(len(states)):
        weight, along = math.exp(log_weights[i] - peak), _along(states[i], centre, free)
        total += weight
        first += weight * along
        second += weight * along**2
    mean = first / total
    stretch = math.sqrt(wanted / max(second / total - mean**2, 1e-3 * wanted))
    for i in range(len(states)):
        along = _along(states[i], centre, free)
        for a in range(len(free)):
            states[i, a] += ((along - mean) * stretch - along) * free[a]


@subroutine
def _along(state: Floats, centre: Floats, direction: Floats) -> float:
    total = 0.0
    for a in range(len(direction)):
        total += (state[a] - centre[a]) * direction[a]
    return total
