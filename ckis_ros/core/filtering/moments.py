"""Gives a thinned sample the moments of the whole by a small correction to its weights."""

from functools import cache

import numpy as np

from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled

#: Above this many dimensions, products of different axes are too many, and only squares are used.
MAX_CROSSED = 10


def _gram(rows: Array, weights: Array) -> Floats:
    """(rows * weights) @ rows.T. BLAS is slow at it where the rows are few."""
    if len(rows) > 16:
        return ((rows * weights) @ rows.T).astype(float)
    return _small_gram(np.ascontiguousarray(rows), weights)


@compiled
def _small_gram(rows: Array, weights: Array) -> Floats:
    gram = np.zeros((len(rows), len(rows)))
    for start in range(0, len(weights), 1024):
        shares = weights[start : start + 1024]
        for a in range(len(rows)):
            for b in range(a + 1):
                first, second = rows[a, start : start + 1024], rows[b, start : start + 1024]
                total = shares[0] - shares[0]  # Zero, in the precision of the input.
                for i in range(len(shares)):
                    total += shares[i] * first[i] * second[i]
                gram[a, b] = gram[b, a] = gram[a, b] + total
    return gram


@cache
def pairs(axes: int, crossed: bool) -> tuple[Array, ...]:
    """The two axes of each product."""
    return np.triu_indices(axes) if crossed else np.diag_indices(axes)


def quadratic_terms(points: Array, crossed: bool) -> Array:
    """(k, n): 1, then each axis of `points` (d, n), then the product of each of their `pairs`."""
    first, second = pairs(len(points), crossed)
    terms = np.empty((1 + len(points) + len(first), points.shape[1]), points.dtype)
    terms[0], terms[1 : 1 + len(points)] = 1, points
    for row, a, b in zip(terms[1 + len(points) :], first, second, strict=True):
        np.multiply(points[a], points[b], out=row)
    return terms


def quadratic_sums(points: Array, weights: Array, crossed: bool) -> Array:
    """quadratic_terms(points) @ weights, without forming the terms."""
    products = _gram(points, weights)
    return np.concatenate([[weights.sum()], points @ weights, products[pairs(len(points), crossed)]])


def calibration(terms: Array, weights: Array, freedom: Array, sums: Array, ridge: float) -> Array:
    """Factors (n,) near 1 such that terms @ (factors * weights) = sums, apart from the effect of `ridge`.

    This is Deville and Särndal's linear calibration (1992). Each factor departs from 1 in proportion to
    `freedom` (n,), which is 0 for a state that was certain to be kept.
    """
    gram = _gram(terms, weights * freedom)
    gram[np.diag_indices(len(gram))] += ridge * (gram.diagonal() + weights.sum())
    multipliers = np.linalg.solve(gram, sums - terms @ weights)
    return 1 + freedom * (multipliers.astype(terms.dtype) @ terms)
