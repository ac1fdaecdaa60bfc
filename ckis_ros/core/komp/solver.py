"""Kernel orthogonal matching pursuit (KOMP): the compression step of CKIS.

Algorithm 1 of Koppel, Bedi, Sadler and Elvira, "A Projection Operator to Balance Consistency and Complexity
in Importance Sampling", ends each step with KOMP(β̃, D̃, ε): given the kernel embedding β̃ = Σ g(n) κ(x(n), ·)
of a dictionary D̃, find a smaller dictionary and new weights whose embedding is within ε of it.

The pursuit is Vincent and Bengio's kernel matching pursuit with pre-fitting (2002): each particle is judged
by the error that is left once all weights are fitted again. Two things are added. Weights stay positive, as
in Lawson and Hanson's non-negative least squares (1974), and the expectations of some features are kept.
"""

import math
from typing import Any

import numpy as np

from ckis_ros.core.komp.active_set import (
    STIFFNESS,
    ActiveSet,
    add,
    best_addition,
    cheapest_removal,
    correct_features,
    empty_set,
    feature_error,
    kernel_error,
    prepare_removal,
    refit,
    removal_keeps_weights_positive,
    remove,
    step_to_boundary,
)
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, in_place

#: The error in the standardised features below which they count as kept.
_FEATURE_TOLERANCE = 1e-9
#: One round nearly always suffices. More are needed where rounding has misled the running error.
_ROUNDS = 6


@compiled
def komp(
    coordinates: Floats,
    centred: Floats,
    dimensions: int,
    order: int,
    integrands: Floats,
    weights: Floats,
    warm: int | None,
    epsilon: float,
    max_size: int,
) -> tuple[Floats, float]:
    """New weights (n,), mostly zero, and their MMD from `weights` (n,), which sum to 1.

    Tables are laid out as vector_loops.py says; padding has weight 0. The kernel is the unit Gaussian on
    `coordinates`. Expectations are kept of the monomials up to `order` in the first `dimensions` rows of
    `centred`, and of the rows of `integrands`; `max_size` must be at least their number. The first `warm`
    particles are an earlier result, to start from; with None, that step is not even compiled. `max_size`
    outranks `epsilon`.
    """
    present = 0
    for i in range(len(weights)):
        present += weights[i] > 0.0
    if epsilon <= 0.0 and present <= max_size:
        return weights, 0.0

    # Growing past max_size and pruning back finds a better set than stopping there.
    capacity = present if present < max_size + max_size // 4 + 2 else max_size + max_size // 4 + 2
    dictionary = empty_set(coordinates, centred, dimensions, order, integrands, weights, capacity)
    size: Any = np.int64(0)  # A plain 0 would have Numba compile every callee twice.
    if warm is not None:
        size = _start_from(dictionary, size, warm, capacity)

    budget = goal = epsilon * epsilon  # All errors here are squared.
    for attempt in range(_ROUNDS + 1):
        # Measure the error from the weights themselves. The running error below only steers.
        error = kernel_error(dictionary, size)
        missed = feature_error(dictionary)
        features_kept = missed <= (_FEATURE_TOLERANCE * STIFFNESS) ** 2
        done = features_kept and size <= max_size and (error <= budget or size == max_size)
        if done or attempt == _ROUNDS:
            break

        goal *= 0.999 if attempt < 2 else 0.8
        if attempt > 0:  # The last round fell short: don't overshoot again, and aim low enough to add more.
            capacity = capacity if capacity < max_size else max_size
            if not features_kept and goal > error + 1e-6 * missed:
                goal = error + 1e-6 * missed

        error += missed - refit(dictionary, size)
        size, error = _grow(dictionary, size, error, goal, capacity)
        size = _prune(dictionary, size, error, goal, max_size)
        correct_features(dictionary, size)

    if present <= max_size and not (features_kept and error <= budget):
        return weights, 0.0
    return dictionary.kept, math.sqrt(abs(error))


@in_place
def _start_from(dictionary: ActiveSet, size: int, warm: int, capacity: int) -> int:
    """Activate the first `warm` particles with the weights that they have. Returns the size."""
    for particle in range(warm):
        if size < capacity and dictionary.pivots[particle] > 0.0 and add(dictionary, size, particle) >= 0.0:
            weight = dictionary.weights[particle]
            dictionary.residual[len(dictionary.weights) + size] = dictionary.feasible[size] = weight
            size += 1
    return size


@in_place
def _grow(dictionary: ActiveSet, size: int, error: float, goal: float, capacity: int) -> tuple[int, float]:
    """Add the particle that lowers the error most, until it meets `goal`. Returns the size and the error."""
    n = len(dictionary.weights)
    steps = 12 * capacity + 50  # Rounding could otherwise have a particle enter and leave for ever.
    while True:
        steps -= 1
        negative = step_to_boundary(dictionary.feasible, dictionary.residual, n, size)
        if negative >= 0:
            prepare_removal(dictionary, size, negative)
            error += remove(dictionary, size, negative)
            size -= 1
            continue
        if not (error > goal and size < capacity and steps > 0):
            return size, error
        best = best_addition(dictionary.residual, dictionary.pivots, n)
        if best < 0:
            return size, error
        gain = add(dictionary, size, best)
        if gain >= 0.0:
            size, error = size + 1, error - gain


@in_place
def _prune(dictionary: ActiveSet, size: int, error: float, goal: float, max_size: int) -> int:
    """Remove the cheapest particle while `goal` holds or there are too many. Returns the size."""
    n, residual, pivots = len(dictionary.weights), dictionary.residual, dictionary.pivots
    refused = -1.0  # Removals that cost this or less would make another weight negative.
    while True:
        slot = step_to_boundary(dictionary.feasible, residual, n, size)
        may_refuse = False
        if slot < 0:
            slot, cost = cheapest_removal(residual, pivots, n, size, refused)
            if size <= max_size and (error + cost > goal or size == 1):
                return size
            may_refuse, refused = slot >= 0, cost
            if slot < 0:  # There are too many and all were refused. The cheapest goes, and others with it.
                slot, cost = cheapest_removal(residual, pivots, n, size, -1.0)
                if slot < 0:
                    return size
        prepare_removal(dictionary, size, slot)
        if not may_refuse or removal_keeps_weights_positive(dictionary.row, residual, n, size, slot):
            error += remove(dictionary, size, slot)
            size, refused = size - 1, -1.0
