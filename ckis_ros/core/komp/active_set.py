"""Least squares over a changing subset of particles, by rank-one updates.

The matrix is A = K + FᵀF: the kernel plus a stiff penalty on the features. With n (padded) particles, of
which `size` are active, every vector has a column for each particle and then a slot for each active one:

                 column of a particle                      slot of an active particle
    table        the rows of F, then rows R that are       minus the coefficients that make R from
                 orthonormal under A and span the set      the active rows of A
    residual     its correlation with what is unfitted     its least-squares weight
    pivots       its squared distance from the span        minus its diagonal entry in the inverse of A

So adding a particle and removing one are the same operation along one new `row`, and either changes the
squared error by residual² / pivot. This is the sweep operator of stepwise regression (Goodnight, 1979), with
the swept matrix held as a partial Cholesky factor.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ckis_ros.core.komp.features import moment_count, orthonormal_features
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import in_place, subroutine
from ckis_ros.numerics.vector_loops import LANES, add_kernel, add_rows, dot_row, zeros

#: How much more an error in a standardised feature counts than the same error in the kernel embedding.
STIFFNESS = 1e3
#: A particle this near the active span, relative to its own squared norm, is lost in rounding.
_PIVOT_FLOOR = 2e-14
_INDEX_BITS = 2**28 - 1


class ActiveSet(NamedTuple):
    """The input, and the least-squares fit to it by the active particles. Callers count those as `size`."""

    coordinates: Floats
    weights: Floats
    #: The input's embedding at each particle, K @ weights, and its expectation of each feature.
    embedding: Floats
    targets: Floats
    #: As the module's docstring says. A pivot of -inf marks a particle that may not enter.
    table: Floats
    residual: Floats
    pivots: Floats
    #: For each slot, its particle and its last positive weight.
    members: Array
    feasible: Floats
    #: (n,): the weight of each particle, as of the last `kernel_error`.
    kept: Floats
    #: Working space: a row of the table, a factor for each of its rows, and that of `add_kernel`.
    row: Floats
    factors: Floats
    scratch: Floats


@subroutine
def empty_set(
    coordinates: Floats,
    centred: Floats,
    dimensions: int,
    order: int,
    integrands: Floats,
    weights: Floats,
    capacity: int,
) -> ActiveSet:
    """A set with room for `capacity` particles. The other arguments are those of `komp`."""
    n = len(weights)
    columns = n + ((capacity + LANES) & -LANES)
    table = np.empty((moment_count(dimensions, order) + len(integrands) + capacity, columns))
    features = orthonormal_features(centred, dimensions, order, integrands, weights, table)
    pivots, row, targets = zeros(columns), zeros(columns), zeros(features)
    embedding, scratch = zeros(n), zeros(n)

    for k in range(features):
        for i in range(n):
            table[k, i] *= STIFFNESS
            pivots[i] += table[k, i] * table[k, i]
        for i in range(columns - n):
            table[k, n + i] = 0.0
        targets[k] = dot_row(table, k, weights, n)
    for i in range(n):  # A particle that adds nothing to any feature must not be given weight.
        negligible = weights[i] * pivots[i] < 1e-14 * STIFFNESS**2
        pivots[i] = -math.inf if negligible else (pivots[i] + 1.0) * (1.0 - _PIVOT_FLOOR)

    for strip in range(n // LANES):  # K is symmetric, so its lower triangle gives both halves of the product.
        for i in range(strip * LANES, (strip + 1) * LANES):
            mirrored = add_kernel(coordinates, i, weights[i], (strip + 1) * LANES, embedding, row, scratch)
            embedding[i] += mirrored
        for i in range(strip * LANES, (strip + 1) * LANES):
            row[i] = weights[i]

    return ActiveSet(
        coordinates=coordinates,
        weights=weights,
        embedding=embedding,
        targets=targets,
        table=table,
        residual=zeros(columns),
        pivots=pivots,
        members=np.empty(capacity, np.int64),
        feasible=zeros(capacity),
        kept=zeros(n),
        row=row,
        factors=zeros(len(table)),
        scratch=scratch,
    )


@in_place
def kernel_error(active: ActiveSet, size: int) -> float:
    """The squared MMD of the present weights, computed afresh. Sets `kept`, and `residual` for `refit`."""
    n, residual, kept = len(active.weights), active.residual, active.kept
    for i in range(n):
        residual[i], kept[i] = active.embedding[i], 0.0
    for slot in range(size):
        particle, weight = active.members[slot], active.feasible[slot]
        kept[particle] = weight
        add_kernel(active.coordinates, particle, -weight, n, residual, active.row, active.scratch)
    error = 0.0
    for i in range(n):
        error += (active.weights[i] - kept[i]) * residual[i]
    return error


@in_place
def feature_error(active: ActiveSet) -> float:
    """The penalty on the features under the weights `kept`. Leaves each one's shortfall in `factors`."""
    missed = 0.0
    for k in range(len(active.targets)):
        shortfall = active.targets[k] - dot_row(active.table, k, active.kept, len(active.kept))
        active.factors[k] = shortfall
        missed += shortfall * shortfall
    return missed


@in_place
def refit(active: ActiveSet, size: int) -> float:
    """Fit the weights to what `kernel_error` and `feature_error` found. Returns the fall in squared error."""
    n, features = len(active.weights), len(active.targets)
    return _fit(active.table, features, active.members, size, n, active.factors, active.residual)


@in_place
def correct_features(active: ActiveSet, size: int) -> None:
    """A penalty leaves the features slightly off. Fit that remainder alone: iterative refinement."""
    n, features, row, feasible = len(active.weights), len(active.targets), active.row, active.feasible
    for _ in range(3):
        for i in range(n):
            active.kept[i] = 0.0
        for slot in range(size):
            active.kept[active.members[slot]] = feasible[slot]
        if feature_error(active) < (1e-12 * STIFFNESS) ** 2:
            break
        for i in range(len(row)):
            row[i] = 0.0
        _fit(active.table, features, active.members, size, n, active.factors, row)
        for slot in range(size):
            if feasible[slot] + row[n + slot] > 0.0:
                active.residual[n + slot] = feasible[slot] = feasible[slot] + row[n + slot]


@in_place
def _project(
    table: Floats, features: int, size: int, column: int, width: int, factors: Floats, row: Floats
) -> None:
    """Turn `row` from a row of K (for a particle) or zero (for a slot) into the direction to sweep along."""
    for k in range(features + size):
        factors[k] = table[k, column] if k < features else -table[k, column]
    add_rows(table, features + size, factors, width, row)


@in_place
def prepare_removal(active: ActiveSet, size: int, slot: int) -> None:
    """Set `row` to the direction along which `slot` would leave."""
    n, row = len(active.weights), active.row
    width = n + ((size + LANES) & -LANES)
    for i in range(width):
        row[i] = 0.0
    _project(active.table, len(active.targets), size, n + slot, width, active.factors, row)


@in_place
def add(active: ActiveSet, size: int, particle: int) -> float:
    """Put `particle` in slot `size`. Returns the fall in squared error, or -1 if the set already spans it."""
    n, features, row = len(active.weights), len(active.targets), active.row
    width = n + ((size + LANES) & -LANES)
    for i in range(width):
        row[i] = 0.0
    add_kernel(active.coordinates, particle, 1.0, n, row, active.kept, active.scratch)
    row[n + size] = -1.0
    _project(active.table, features, size, particle, width, active.factors, row)
    gain = -1.0
    if row[particle] > 0.5 * active.pivots[particle]:  # Or the running pivot was mostly rounding error.
        gain = _sweep(row, particle, width, active.residual, active.pivots)
        for i in range(len(row)):
            active.table[features + size, i] = row[i] if i < width else 0.0
        active.members[size], active.feasible[size] = particle, 0.0
    active.pivots[particle] = -math.inf
    return gain


@in_place
def removal_keeps_weights_positive(row: Floats, residual: Floats, n: int, size: int, leaving: int) -> bool:
    """Whether the other weights stay positive if slot `leaving`, prepared as `row`, is removed."""
    step = residual[n + leaving] / row[n + leaving]
    negative = 0
    for slot in range(size):
        negative += slot != leaving and residual[n + slot] <= step * row[n + slot]
    return negative == 0


@in_place
def remove(active: ActiveSet, size: int, slot: int) -> float:
    """Empty `slot`, once prepared, and move the last into it. Returns the rise in squared error."""
    n, features = len(active.weights), len(active.targets)
    table, residual, pivots = active.table, active.residual, active.pivots
    width, column, last = n + ((size + LANES) & -LANES), n + slot, n + size - 1
    pivots[active.members[slot]] = 0.0
    rise = -_sweep(active.row, column, width, residual, pivots)
    _drop_row(table, features, size, column, width, active.row)
    for k in range(features, features + size - 1):
        table[k, column], table[k, last] = table[k, last], 0.0
    residual[column], pivots[column] = residual[last], pivots[last]
    residual[last] = pivots[last] = 0.0
    active.members[slot], active.feasible[slot] = active.members[size - 1], active.feasible[size - 1]
    return rise


@in_place
def _sweep(row: Floats, column: int, width: int, residual: Floats, pivots: Floats) -> float:
    """Zero `residual[column]` along `row`, which is normalised. Returns the fall in the squared error."""
    pivot = row[column]
    scale = 1.0 / math.sqrt(abs(pivot))
    step = residual[column] / pivot
    gain = step * residual[column]
    inverse = 1.0 / pivot
    for i in range(width):
        value = row[i]
        residual[i] -= step * value
        pivots[i] -= inverse * value * value
        row[i] = scale * value
    return gain


@in_place
def _drop_row(table: Floats, features: int, size: int, column: int, width: int, row: Floats) -> None:
    """A Householder reflection that makes `row` the last row of R. The others then span the remaining set."""
    last = features + size - 1
    scale = 1.0 / row[column]
    cosine = table[last, column] * scale
    sign = 1.0 if cosine >= 0.0 else -1.0
    scale /= 1.0 + abs(cosine)
    for i in range(width):
        row[i] += sign * table[last, i]
    for k in range(features, last):
        factor = table[k, column] * scale
        for i in range(width):
            table[k, i] -= factor * row[i]


@in_place
def _fit(
    table: Floats, features: int, members: Array, size: int, n: int, factors: Floats, residual: Floats
) -> float:
    """Add the features' shortfalls `factors` to `residual`, and move what the set explains into its weights.

    Returns the fall in squared error.
    """
    add_rows(table, features, factors, n, residual)
    gain = 0.0
    for k in range(features):
        factors[k] = 0.0
    for k in range(features, features + size):
        total = 0.0
        for slot in range(size):
            total += table[k, n + slot] * residual[members[slot]]
        factors[k] = total
        gain += total * total
    add_rows(table, features + size, factors, n + size, residual)
    return gain


@in_place
def best_addition(residual: Floats, pivots: Floats, n: int) -> int:
    """The particle that would lower the error most with a positive weight, or -1."""
    # Positive doubles sort as their bits do. With the index in the low bits, argmax vectorises as a max.
    best = 0
    for i in range(n):
        gain = residual[i] * abs(residual[i]) / pivots[i]
        key: Any = (np.float64(gain).view(np.int64) & ~_INDEX_BITS) | i
        key = key if (pivots[i] > 0.0) & (gain > 1e-26) else 0
        best = key if key > best else best
    return best & _INDEX_BITS if best > 0 else -1


@in_place
def cheapest_removal(residual: Floats, pivots: Floats, n: int, size: int, above: float) -> tuple[int, float]:
    """The slot whose removal adds least to the squared error, though more than `above`, or -1; its cost."""
    best, best_cost = -1, math.inf
    for slot in range(size):
        cost = residual[n + slot] * residual[n + slot] / abs(pivots[n + slot])
        if above < cost < best_cost:
            best, best_cost = slot, cost
    return best, best_cost


@in_place
def step_to_boundary(feasible: Floats, residual: Floats, n: int, size: int) -> int:
    """Move `feasible` towards the least-squares weights. Returns the slot that reaches 0 first, or -1."""
    blocking, reach = -1, 1.0
    for slot in range(size):
        if residual[n + slot] <= 0.0:
            fraction = feasible[slot] / (feasible[slot] - residual[n + slot]) if feasible[slot] > 0.0 else 0.0
            if fraction <= reach:
                blocking, reach = slot, fraction
    for slot in range(size):
        feasible[slot] = (1.0 - reach) * feasible[slot] + reach * residual[n + slot]
    return blocking
