"""Products and inverses of small matrices, for compiled code. BLAS costs more to call than these to run."""

import numpy as np

from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import subroutine
from ckis_ros.numerics.linalg import cholesky


@subroutine
def times(a: Floats, b: Floats) -> Floats:
    """a @ b. Quick where `a` is mostly zeros."""
    product = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            factor = a[i, k]
            if factor != 0.0:
                for j in range(b.shape[1]):
                    product[i, j] += factor * b[k, j]
    return product


@subroutine
def transposed(a: Floats) -> Floats:
    flipped = np.empty((a.shape[1], a.shape[0]))
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            flipped[j, i] = a[i, j]
    return flipped


@subroutine
def sandwich(a: Floats, symmetric: Floats) -> Floats:
    """a @ symmetric @ a.T"""
    return times(a, transposed(times(a, symmetric)))


@subroutine
def apply(a: Floats, vector: Floats) -> Floats:
    """a @ vector"""
    product = np.zeros(a.shape[0])
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            product[i] += a[i, j] * vector[j]
    return product


@subroutine
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@subroutine
def plus(a: Floats, factor: float, b: Floats) -> Floats:
    """a + factor * b, where `b` may be only the leading block."""
    total = np.empty(a.shape)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            total[i, j] = a[i, j] + (factor * b[i, j] if i < b.shape[0] and j < b.shape[1] else 0.0)
    return total


@subroutine
def identity(size: int) -> Floats:
    matrix = np.zeros((size, size))
    for i in range(size):
        matrix[i, i] = 1.0
    return matrix


@subroutine
def whitener(covariance: Floats) -> Floats:
    """The inverse of the lower Cholesky factor."""
    lower = cholesky(covariance)
    result = identity(len(lower))
    for i in range(len(lower)):
        for j in range(i + 1):
            for k in range(j, i):
                result[i, j] -= lower[i, k] * result[k, j]
            result[i, j] /= lower[i, i]
    return result


@subroutine
def inverse(covariance: Floats) -> Floats:
    white = whitener(covariance)
    return times(transposed(white), white)
