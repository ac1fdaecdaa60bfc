"""Elementary functions that vectorise. Numba's own call the C library one value at a time.

The series are Chebyshev interpolants, written out by Horner's rule.
"""

import numpy as np

from ckis_ros.numerics.jit import subroutine

_LOG2_E = 1.4426950408889634
_LN_2 = 0.6931471805599453
# Adding this leaves round(x) + 1023, the biased exponent of 2^round(x), in the low bits of a double.
_ROUNDER = 1.5 * 2.0**52 + 1023
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))


@subroutine
def exp(x: float) -> float:
    """e^x for x ≤ 700, to a few units in the last place near 0 and 1e-13 at worst. 0 below -700."""
    bits = np.float64(x * _LOG2_E + _ROUNDER).view(np.int64)
    r = x - (bits - _ROUNDER_BITS + 0.0) * _LN_2
    series = 2.5373295308220416e-08 * r + 2.7644897180728994e-07
    series = series * r + 2.7556583445152178e-06
    series = series * r + 2.4801465717933485e-05
    series = series * r + 0.0001984127040297441
    series = series * r + 0.0013888888954505553
    series = series * r + 0.008333333333193615
    series = series * r + 0.04166666666654973
    series = series * r + 0.16666666666666696
    series = series * r + 0.5000000000000003
    series = series * r + 1.0
    series = series * r + 1.0
    return 0.0 if x < -700.0 else series * np.int64(bits << 52).view(np.float64)


@subroutine
def mills_ratio(z: float) -> float:
    """The standard normal's upper tail over its density at 0 ≤ z, to a relative 1e-10."""
    t = 1.0 / (1.0 + 0.2 * z)
    series = -0.013078043858210245 * t + 0.07932620644569396
    series = series * t + -0.18706773053854703
    series = series * t + 0.22025037735390163
    series = series * t + -0.17237513343813282
    series = series * t + 0.11150221226125717
    series = series * t + 0.0029939246251766694
    series = series * t + 0.0731722366740846
    series = series * t + 0.09266966578207006
    series = series * t + 0.12497148127525895
    series = series * t + 0.15294854391210663
    series = series * t + 0.17600040259121974
    series = series * t + 0.19199999419672784
    series = series * t + 0.20000000001985704
    series = series * t + 0.19999999999998103
    return series * t
