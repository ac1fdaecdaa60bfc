"""Kernel orthogonal matching pursuit with non-negative weights and exact features.

Particles are added greedily until the error is within budget, then pruned while it stays so. A particle
whose weight would turn negative leaves, as in Lawson and Hanson's non-negative least squares. The running
error only steers: what is reported is recomputed from the weights returned.
"""

import math
from typing import Any

import numpy as np

from ckis_ros.core.active_set import (
    best_addition,
    cheapest_removal,
    drop_row,
    fit,
    step_to_boundary,
    sweep,
    sweep_row,
)
from ckis_ros.core.features import moment_count, orthonormal_features
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled
from ckis_ros.numerics.vector_loops import LANES, add_kernel, add_rows, dot_row, zeros

#: How much more an error in a standardised feature counts than the same error in the kernel embedding.
_STIFFNESS = 1e3
#: The error in the standardised features below which they count as kept.
_FEATURE_TOLERANCE = 1e-9
#: A particle this near the active span, relative to its own squared norm, is lost in rounding.
_PIVOT_FLOOR = 2e-14
_ROUNDS = 6


@compiled
def komp(
    coordinates: Floats,
    centred: Floats,
    dimensions: int,
    order: int,
    integrands: Floats,
    weights: Floats,
    warm: int,
    epsilon: float,
    max_size: int,
) -> tuple[Floats, float]:
    """New weights (n,), mostly zero, and their MMD from `weights` (n,), which sum to 1.

    Tables are laid out as vector_loops.py says; padding has weight 0. The kernel is the unit Gaussian on
    `coordinates`. Expectations are kept of the monomials up to `order` in the first `dimensions` rows of
    `centred`, and of the rows of `integrands`; `max_size` must be at least their number. The first `warm`
    particles are an earlier result, to start from. `max_size` outranks `epsilon`.
    """
    n = len(weights)
    present = 0
    for i in range(n):
        present += weights[i] > 0.0
    if epsilon <= 0.0 and present <= max_size:
        return weights, 0.0

    # Growing past max_size and pruning back finds a better set than stopping there.
    capacity = present if present < max_size + max_size // 4 + 2 else max_size + max_size // 4 + 2
    columns = n + ((capacity + LANES) & -LANES)
    table = np.empty((moment_count(dimensions, order) + len(integrands) + capacity, columns))
    features = orthonormal_features(centred, dimensions, order, integrands, weights, table)
    residual, pivots, row = zeros(columns), zeros(columns), zeros(columns)
    factors, feasible, targets = zeros(len(table)), zeros(capacity), zeros(features)
    embedding, gap, kept, scratch = zeros(n), zeros(n), zeros(n), zeros(n)
    active = np.empty(capacity, np.int64)

    for k in range(features):
        for i in range(n):
            table[k, i] *= _STIFFNESS
            pivots[i] += table[k, i] * table[k, i]
        for i in range(columns - n):
            table[k, n + i] = 0.0
        targets[k] = dot_row(table, k, weights, n)
    for i in range(n):  # A particle that adds nothing to any feature must not be given weight.
        negligible = weights[i] * pivots[i] < 1e-14 * _STIFFNESS**2
        pivots[i] = -math.inf if negligible else (pivots[i] + 1.0) * (1.0 - _PIVOT_FLOOR)

    # The input's embedding K @ weights, from the lower triangle of K in strips.
    for strip in range(n // LANES):
        for i in range(strip * LANES, (strip + 1) * LANES):
            mirrored = add_kernel(coordinates, i, weights[i], (strip + 1) * LANES, embedding, row, scratch)
            embedding[i] += mirrored
        for i in range(strip * LANES, (strip + 1) * LANES):
            row[i] = weights[i]

    size: Any = np.int64(0)  # A plain 0 would have Numba compile every callee twice.
    seeded = 0
    goal = epsilon * epsilon
    error = missed = 0.0
    for attempt in range(-1 if warm > 0 else 0, _ROUNDS + 1):
        seeding = attempt < 0  # This round only activates the earlier result.
        if not seeding:  # Measure the present weights afresh; stop, or fit what is left.
            for i in range(n):
                gap[i], kept[i] = embedding[i], 0.0
            for slot in range(size):
                kept[active[slot]] = feasible[slot]
                add_kernel(coordinates, active[slot], -feasible[slot], n, gap, row, scratch)
            error = missed = 0.0
            for i in range(n):
                error += (weights[i] - kept[i]) * gap[i]
                residual[i] = gap[i]
            for k in range(features):
                factors[k] = targets[k] - dot_row(table, k, kept, n)
                missed += factors[k] * factors[k]
            matched = missed <= (_FEATURE_TOLERANCE * _STIFFNESS) ** 2
            if matched and size <= max_size and (error <= epsilon * epsilon or size == max_size):
                break
            if attempt == _ROUNDS:
                break
            goal *= 0.999 if attempt < 2 else 0.8
            if attempt > 0:
                capacity = capacity if capacity < max_size else max_size
                if not matched and goal > error + 1e-6 * missed:
                    goal = error + 1e-6 * missed
            add_rows(table, features, factors, n, residual)
            error += missed - fit(table, features, active, size, n, factors, residual)

        growing, refused = True, -1.0
        steps = 12 * capacity + 50
        while True:
            steps -= 1
            width = n + ((size + LANES) & -LANES)
            entering = leaving = -1
            optional = False
            if seeding:
                if seeded == warm or size == capacity:
                    break
                entering = seeded
                seeded += 1
            else:
                leaving = step_to_boundary(feasible, residual, n, size)
                if leaving < 0 and growing:
                    if error > goal and size < capacity and steps > 0:
                        entering = best_addition(residual, pivots, n)
                    growing = entering >= 0
                if leaving < 0 and not growing:
                    leaving, cost = cheapest_removal(residual, pivots, n, size, refused)
                    optional = leaving >= 0
                    if size <= max_size and (error + cost > goal or size == 1):
                        break
                    if (
                        leaving < 0
                    ):  # Too many, and each removal makes a weight negative: let that one go too.
                        leaving, cost = cheapest_removal(residual, pivots, n, size, -1.0)
                        if leaving < 0:
                            break
                    refused = cost

            for i in range(width):
                row[i] = 0.0
            if entering >= 0:
                if not pivots[entering] > 0.0:
                    continue
                add_kernel(coordinates, entering, 1.0, n, row, gap, scratch)
                row[n + size] = -1.0
                sweep_row(table, features, size, entering, width, factors, row)
                if row[entering] > 0.5 * pivots[entering]:
                    error -= sweep(row, entering, width, residual, pivots)
                    for i in range(columns):
                        table[features + size, i] = row[i] if i < width else 0.0
                    active[size], feasible[size] = entering, 0.0
                    if seeding:
                        residual[n + size] = feasible[size] = weights[entering]
                    size += 1
                pivots[entering] = -math.inf
            else:
                column, last = n + leaving, n + size - 1
                sweep_row(table, features, size, column, width, factors, row)
                if optional:
                    step = residual[column] / row[column]
                    negative = 0
                    for slot in range(size):
                        negative += slot != leaving and residual[n + slot] <= step * row[n + slot]
                    if negative > 0:
                        continue
                pivots[active[leaving]] = 0.0
                error -= sweep(row, column, width, residual, pivots)
                drop_row(table, features, size, column, width, row)
                size -= 1
                for k in range(features, features + size):
                    table[k, column], table[k, last] = table[k, last], 0.0
                residual[column], pivots[column] = residual[last], pivots[last]
                residual[last] = pivots[last] = 0.0
                active[leaving], feasible[leaving] = active[size], feasible[size]
                refused = -1.0

        # The penalty leaves the features slightly off. Fitting that remainder alone removes it.
        for _ in range(0 if seeding else 3):
            for i in range(columns):
                row[i] = 0.0
            for slot in range(size):
                row[active[slot]] = feasible[slot]
            missed = 0.0
            for k in range(features):
                factors[k] = targets[k] - dot_row(table, k, row, n)
                missed += factors[k] * factors[k]
            if missed < (1e-12 * _STIFFNESS) ** 2:
                break
            for slot in range(size):
                row[active[slot]] = 0.0
            add_rows(table, features, factors, n, row)
            fit(table, features, active, size, n, factors, row)
            for slot in range(size):
                if feasible[slot] + row[n + slot] > 0.0:
                    residual[n + slot] = feasible[slot] = feasible[slot] + row[n + slot]

    if present <= max_size and not (matched and error <= epsilon * epsilon):
        return weights, 0.0
    return kept, math.sqrt(abs(error))
