"""Least squares over a changing subset of particles, by rank-one updates.

The matrix is A = K + FᵀF: the kernel plus a stiff penalty on the features. With n (padded) particles, of
which `size` are active, every vector has a column for each particle and then a slot for each active one:

                 column of a particle                      slot of an active particle
    table        the rows of F, then rows R that are       minus the coefficients that make R from
                 orthonormal under A and span the set      the active rows of A
    residual     its correlation with what is unfitted     its least-squares weight
    pivots       its squared distance from the span        minus its diagonal entry in the inverse of A

So adding a particle and removing one are the same sweep along one new `row`, and either changes the squared
error by residual² / pivot.
"""

import math
from typing import Any

import numpy as np

from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import subroutine
from ckis_ros.numerics.vector_loops import add_rows

_INDEX_BITS = 2**28 - 1


@subroutine
def sweep_row(
    table: Floats, features: int, size: int, column: int, width: int, factors: Floats, row: Floats
) -> None:
    """Turn `row` from a row of K (for a particle) or zero (for a slot) into the direction to sweep along."""
    for k in range(features + size):
        factors[k] = table[k, column] if k < features else -table[k, column]
    add_rows(table, features + size, factors, width, row)


@subroutine
def sweep(row: Floats, column: int, width: int, residual: Floats, pivots: Floats) -> float:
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


@subroutine
def drop_row(table: Floats, features: int, size: int, column: int, width: int, row: Floats) -> None:
    """Reflect R so that its last row is the swept `row` of slot `column`; the others then span the rest."""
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


@subroutine
def fit(
    table: Floats, features: int, active: Array, size: int, n: int, factors: Floats, residual: Floats
) -> float:
    """Move what the active set explains of `residual` into its weights. Returns the fall in squared error."""
    gain = 0.0
    for k in range(features):
        factors[k] = 0.0
    for k in range(features, features + size):
        total = 0.0
        for slot in range(size):
            total += table[k, n + slot] * residual[active[slot]]
        factors[k] = total
        gain += total * total
    add_rows(table, features + size, factors, n + size, residual)
    return gain


@subroutine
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


@subroutine
def cheapest_removal(residual: Floats, pivots: Floats, n: int, size: int, above: float) -> tuple[int, float]:
    """The slot whose removal adds least to the squared error, though more than `above`, or -1; its cost."""
    best, best_cost = -1, math.inf
    for slot in range(size):
        cost = residual[n + slot] * residual[n + slot] / abs(pivots[n + slot])
        if above < cost < best_cost:
            best, best_cost = slot, cost
    return best, best_cost


@subroutine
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
