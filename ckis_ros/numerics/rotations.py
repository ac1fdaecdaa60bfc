"""Rotations in space and symmetric eigenproblems, for compiled code."""

import math

import numpy as np

from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, in_place


@in_place
def turn(rotation: Floats, x: float, y: float, z: float) -> None:
    """Turn the leading 3 × 3 block of a matrix, in place, by a rotation vector in its parent's frame."""
    angle = math.sqrt(x * x + y * y + z * z) + 1e-30
    x, y, z, sine, versine = x / angle, y / angle, z / angle, math.sin(angle), 1 - math.cos(angle)
    for column in range(3):  # Rodrigues' formula.
        u, v, w = rotation[0, column], rotation[1, column], rotation[2, column]
        a, b, c = y * w - z * v, z * u - x * w, x * v - y * u
        rotation[0, column] = u + sine * a + versine * (y * c - z * b)
        rotation[1, column] = v + sine * b + versine * (z * a - x * c)
        rotation[2, column] = w + sine * c + versine * (x * b - y * a)


@in_place
def rotated(rotation: Floats, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        rotation[0, 0] * x + rotation[0, 1] * y + rotation[0, 2] * z,
        rotation[1, 0] * x + rotation[1, 1] * y + rotation[1, 2] * z,
        rotation[2, 0] * x + rotation[2, 1] * y + rotation[2, 2] * z,
    )


@compiled
def gap_between(start: Floats, end: Floats) -> Floats:
    """(6,): the move and the rotation vector from one pose (4, 4) to another, in their parent's frame."""
    gap, trace = np.zeros(6), 0.0
    for a in range(3):
        gap[a] = end[a, 3] - start[a, 3]
        b, c = (a + 1) % 3, (a + 2) % 3
        for k in range(3):
            gap[3 + a] += (end[c, k] * start[b, k] - end[b, k] * start[c, k]) / 2
            trace += end[a, k] * start[a, k]
    sine = math.sqrt(gap[3] ** 2 + gap[4] ** 2 + gap[5] ** 2) + 1e-30
    for a in range(3, 6):
        gap[a] *= math.atan2(sine, (trace - 1) / 2) / sine
    return gap


@in_place
def diagonalise(matrix: Floats, axes: Floats) -> None:
    """Leave the eigenvalues of a small symmetric matrix on its diagonal, and its eigenvectors in the columns
    of `axes`. This is Jacobi's method."""
    size, scale = len(matrix), 0.0
    for a in range(size):
        scale += abs(matrix[a, a])
        for b in range(size):
            axes[a, b] = 1.0 if a == b else 0.0
    for _ in range(12):
        done = True
        for p in range(size):
            for q in range(p):
                if abs(matrix[p, q]) <= 1e-7 * scale:
                    continue
                done, slant = False, (matrix[q, q] - matrix[p, p]) / (2 * matrix[p, q])
                tangent = math.copysign(1.0, slant) / (abs(slant) + math.sqrt(slant * slant + 1))
                c = 1 / math.sqrt(tangent * tangent + 1)
                s = tangent * c
                for k in range(size):
                    u, v = matrix[k, p], matrix[k, q]
                    matrix[k, p], matrix[k, q] = c * u - s * v, s * u + c * v
                    u, v = axes[k, p], axes[k, q]
                    axes[k, p], axes[k, q] = c * u - s * v, s * u + c * v
                for k in range(size):
                    u, v = matrix[p, k], matrix[q, k]
                    matrix[p, k], matrix[q, k] = c * u - s * v, s * u + c * v
        if done:
            break
