"""The vector loops under KOMP. Tables hold a quantity in each row and a particle in each column.

Widths are padded to a multiple of LANES, so that no loop ends with a scalar remainder.
"""

import numpy as np

from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.fastmath import exp
from ckis_ros.numerics.jit import in_place, subroutine

LANES = 8
#: Coordinate tables have a multiple of this many rows, the spare ones zero.
AXES = 4


@in_place
def add_rows(table: Floats, count: int, factors: Floats, width: int, out: Floats) -> None:
    """out += factors[:count] @ table[:count], over the first `width` columns."""
    for block in range(count >> 2):
        k = 4 * block
        a, b, c, d = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        for i in range(width):
            out[i] += a * table[k, i] + b * table[k + 1, i] + c * table[k + 2, i] + d * table[k + 3, i]
    for k in range(count & -4, count):
        a = factors[k]
        for i in range(width):
            out[i] += a * table[k, i]


@in_place
def dot_row(table: Floats, row: int, vector: Floats, width: int) -> float:
    """table[row] @ vector, over the first `width` columns."""
    total = 0.0
    for i in range(width):
        total += table[row, i] * vector[i]
    return total


@in_place
def add_kernel(
    coordinates: Floats, centre: int, factor: float, width: int, out: Floats, probe: Floats, scratch: Floats
) -> float:
    """With k the unit Gaussian kernel about column `centre`: out += factor * k, and return k @ probe.

    Covers the first `width` columns. `scratch` must be zero, and is left so.
    """
    for group in range(1, coordinates.shape[0] // AXES):
        k = AXES * group
        a, b = coordinates[k, centre], coordinates[k + 1, centre]
        c, d = coordinates[k + 2, centre], coordinates[k + 3, centre]
        for i in range(width):
            p, q = coordinates[k, i] - a, coordinates[k + 1, i] - b
            r, s = coordinates[k + 2, i] - c, coordinates[k + 3, i] - d
            scratch[i] += p * p + q * q + r * r + s * s
    a, b = coordinates[0, centre], coordinates[1, centre]
    c, d = coordinates[2, centre], coordinates[3, centre]
    total = 0.0
    for i in range(width):
        p, q = coordinates[0, i] - a, coordinates[1, i] - b
        r, s = coordinates[2, i] - c, coordinates[3, i] - d
        exponent = -0.5 * (scratch[i] + p * p + q * q + r * r + s * s)
        value = exp(exponent) if exponent > -80.0 else 0.0  # Products of tinier values go subnormal: slow.
        scratch[i] = 0.0
        out[i] += factor * value
        total += probe[i] * value
    return total


@subroutine
def zeros(size: int) -> Floats:
    """np.zeros(size), which compiles slowly."""
    out = np.empty(size)
    for i in range(size):
        out[i] = 0.0
    return out
