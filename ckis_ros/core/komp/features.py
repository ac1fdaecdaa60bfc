"""The features whose expectations compression keeps: mass, moments and integrands."""

import math

import numpy as np

from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.vector_loops import add_rows, dot_row, zeros


@compiled
def moment_count(dimensions: int, order: int) -> int:
    """How many monomials have degree `order` (0, 1 or 2) or less: the particles needed to keep them all."""
    return 1 + (dimensions if order > 0 else 0) + (dimensions * (dimensions + 1) // 2 if order > 1 else 0)


@subroutine
def orthonormal_features(
    centred: Floats, dimensions: int, order: int, integrands: Floats, weights: Floats, out: Floats
) -> int:
    """Fill rows of `out` with a basis of the features, orthonormal under `weights` (n,). Returns how many.

    The features are the monomials up to `order` in the first `dimensions` rows of `centred`, and the rows of
    `integrands`. One that depends on those before it is left out: keeping them keeps it.
    """
    n = len(weights)
    moments = moment_count(dimensions, order)
    feature, weighted, factors = np.empty(n), np.empty(n), zeros(moments + len(integrands))
    count = first = second = 0
    for index in range(moments + len(integrands)):
        if index == 0:
            for i in range(n):
                feature[i] = 1.0
        elif index >= moments or index <= dimensions:
            source, row = (integrands, index - moments) if index >= moments else (centred, index - 1)
            for i in range(n):
                feature[i] = source[row, i]
        else:
            for i in range(n):
                feature[i] = centred[first, i] * centred[second, i]
            first, second = (first, second + 1) if second < first else (first + 1, 0)

        original = before = norm = 0.0
        for attempt in range(4):  # Gram-Schmidt, repeated if most of the feature cancelled.
            norm = 0.0
            for i in range(n):
                weighted[i] = weights[i] * feature[i]
                norm += weighted[i] * feature[i]
            if attempt == 0:
                original = norm
            elif norm > 1e-3 * before or attempt == 3:
                break
            before = norm
            for k in range(count):
                factors[k] = -dot_row(out, k, weighted, n)
            add_rows(out, count, factors, n, feature)
        if norm > 1e-20 * original + 1e-280:
            scale = 1.0 / math.sqrt(norm)
            for i in range(n):
                out[count, i] = scale * feature[i]
            count += 1
    return count
