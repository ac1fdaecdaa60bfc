"""Factorisations of small matrices, for compiled code. LAPACK's cost more to call than to run."""

import math

import numpy as np

from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled


@compiled
def cholesky(a: Floats) -> Floats:
    """The lower factor (d, d) of a symmetric positive semi-definite `a`, read from its lower triangle.

    A pivot lost to rounding is raised to 1e-12 of its diagonal entry, so the factor can always be inverted.
    """
    size = a.shape[0]
    lower = np.empty((size, size))
    for i in range(size):
        for j in range(size):
            lower[i, j] = 0.0
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if j < i:
                lower[i, j] = rest / lower[j, j]
            else:
                least = 1e-12 * abs(a[i, i]) + 1e-200
                lower[i, i] = math.sqrt(least if rest < least else rest)
    return lower
