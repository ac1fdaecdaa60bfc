"""Scrambled Sobol' points: each is uniform, and any run of them covers the cube more evenly than chance."""

import math
from functools import cache

import numpy as np
from scipy.stats import qmc

from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled, subroutine

#: Later axes are no more even than independent draws.
AXES = 64
_BLOCK_BITS = 8
_BLOCK = 1 << _BLOCK_BITS
_TAIL = 0.02425


@cache
def _basis(bits: int) -> Array:
    """(AXES, bits): points 1, 2, 4 and so on, in 32 bits. Point i is the XOR of those that sum to i."""
    engine, points = qmc.Sobol(AXES, scramble=False), []
    for bit in range(bits):
        engine.fast_forward(2**bit - engine.num_generated)
        points.append(engine.random(1)[0])
    return np.ascontiguousarray((np.transpose(points) * 2.0**32).astype(np.uint32))


def sobol(count: int, first: int, axes: int, normal: bool, seeds: Array) -> Floats:
    """(count, axes), from axis `first` on: uniform or standard normal. `seeds` (axes, 33) are random bits."""
    basis = _basis(max(count.bit_length(), _BLOCK_BITS))[first : first + axes]
    out = np.empty((count, axes))
    _fill(basis, seeds, normal, out)
    return out


@compiled
def _fill(basis: Array, seeds: Array, normal: bool, out: Floats) -> None:
    count, axes = out.shape
    scrambled, within = np.empty_like(basis), np.empty((axes, _BLOCK), np.uint32)
    for axis in range(axes):
        for bit in range(basis.shape[1]):  # Matoušek's scramble: each digit flips some of those below it.
            word = 0
            for digit in range(32):
                if (basis[axis, bit] >> digit) & 1:
                    word ^= (1 << digit) | (seeds[axis, digit] & ((1 << digit) - 1))
            scrambled[axis, bit] = word
        within[axis, 0] = seeds[axis, 32]  # The digital shift, which makes each point uniform.
        for bit in range(_BLOCK_BITS):
            for i in range(1 << bit):
                within[axis, (1 << bit) + i] = within[axis, i] ^ scrambled[axis, bit]

    uniform, values = np.empty(_BLOCK), np.empty(_BLOCK)
    for start in range(0, count, _BLOCK):
        for axis in range(axes):
            word = 0
            for bit in range(_BLOCK_BITS, basis.shape[1]):
                word ^= scrambled[axis, bit] * ((start >> bit) & 1)
            for i in range(_BLOCK):
                uniform[i] = ((within[axis, i] ^ word) + 0.5) * 2.0**-32
                values[i] = _central_quantile(uniform[i]) if normal else uniform[i]
            for i in range(min(_BLOCK, count - start)):
                in_tail = normal and abs(uniform[i] - 0.5) > 0.5 - _TAIL
                out[start + i, axis] = _tail_quantile(uniform[i]) if in_tail else values[i]


@subroutine
def _central_quantile(u: float) -> float:
    """The standard normal's quantile, by Acklam's rational functions: good to a relative 1.2e-9."""
    q = u - 0.5
    r = q * q
    top = (-39.69683028665376 * r + 220.9460984245205) * r - 275.9285104469687
    top = ((top * r + 138.3577518672690) * r - 30.66479806614716) * r + 2.506628277459239
    bottom = (-54.47609879822406 * r + 161.5858368580409) * r - 155.6989798598866
    bottom = ((bottom * r + 66.80131188771972) * r - 13.28068155288572) * r + 1.0
    return q * top / bottom


@subroutine
def _tail_quantile(u: float) -> float:
    q = math.sqrt(-2.0 * math.log(0.5 - abs(u - 0.5)))
    top = (-0.007784894002430293 * q - 0.3223964580411365) * q - 2.400758277161838
    top = ((top * q - 2.549732539343734) * q + 4.374664141464968) * q + 2.938163982698783
    bottom = (0.007784695709041462 * q + 0.3224671290700398) * q + 2.445134137142996
    bottom = (bottom * q + 3.754408661907416) * q + 1.0
    return math.copysign(top / bottom, u - 0.5)
