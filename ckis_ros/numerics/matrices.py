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


@subroutine
def solve(symmetric: Floats, vector: Floats) -> Floats:
    """inverse(symmetric) @ vector"""
    lower, result = cholesky(symmetric), np.empty(len(vector))
    for i in range(len(vector)):
        result[i] = (vector[i] - dot(lower[i, :i], result[:i])) / lower[i, i]
    for i in range(len(vector) - 1, -1, -1):
        result[i] /= lower[i, i]
        for k in range(i):
            result[k] -= lower[i, k] * result[i]
    return result


@subroutine
def invert_3x3(matrix: Floats, inverse: Floats) -> float:
    """Fill in the inverse of a symmetric 3 × 3 matrix, and return its determinant."""
    xx, xy, xt = matrix[0, 0], matrix[0, 1], matrix[0, 2]
    yy, yt, tt = matrix[1, 1], matrix[1, 2], matrix[2, 2]
    determinant = xx * (yy * tt - yt * yt) + xy * (xt * yt - xy * tt) + xt * (xy * yt - xt * yy)
    inverse[0, 0] = (yy * tt - yt * yt) / determinant
    inverse[1, 1] = (xx * tt - xt * xt) / determinant
    inverse[2, 2] = (xx * yy - xy * xy) / determinant
    inverse[0, 1] = inverse[1, 0] = (xt * yt - xy * tt) / determinant
    inverse[0, 2] = inverse[2, 0] = (xy * yt - xt * yy) / determinant
    inverse[1, 2] = inverse[2, 1] = (xy * xt - xx * yt) / determinant
    return determinant


@subroutine
def assign(target: Floats, source: Floats) -> None:
    """Copy into `target` as much of a matrix as it holds. Numba's slice assignment compiles slowly."""
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] = source[i, j]
