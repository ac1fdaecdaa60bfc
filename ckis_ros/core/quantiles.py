"""Quantiles of a one-dimensional Gaussian mixture."""

import math

import numpy as np

from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.fastmath import exp, mills_ratio
from ckis_ros.numerics.jit import compiled

_PEAK = 1.0 / math.sqrt(2.0 * math.pi)


@compiled
def mixture_quantiles(centres: Floats, sigmas: Floats, weights: Floats, levels: Floats) -> Floats:
    """Quantiles (k,) at `levels` (k,), each in (0, 1), of the mixture whose other arguments are (m,).

    The weights need not sum to 1, and a sigma may be 0. Halley's method runs inside a bracket, which is
    halved wherever the method would stray, as it does between far-apart modes.
    """
    count = len(centres)
    total = mean = variance = 0.0
    for i in range(count):
        total += weights[i]
        mean += weights[i] * (centres[i] - centres[0])
    mean = centres[0] + mean / total
    for i in range(count):
        variance += weights[i] * ((centres[i] - mean) * (centres[i] - mean) + sigmas[i] * sigmas[i])
    spread = math.sqrt(variance / total)

    padded = (count + 7) & -8  # Whole vectors.
    table = np.empty((3, padded))
    for i in range(padded):
        table[0, i] = centres[i] - mean if i < count else 0.0
        table[1, i] = 1.0 / (sigmas[i] + 1e-15 * spread + 1e-100) if i < count else 1.0
        table[2, i] = weights[i] / total if i < count else 0.0

    quantiles = np.empty(len(levels))
    for k in range(len(levels)):
        level = levels[k]
        odds = math.sqrt(level / (1.0 - level))
        low, high = -1.001 * spread / odds, 1.001 * spread * odds  # Cantelli's inequality.
        root = math.sqrt(-2.0 * math.log(level if level < 0.5 else 1.0 - level))
        normal = root - (2.30753 + 0.27061 * root) / (1.0 + root * (0.99229 + 0.04481 * root))
        x = spread * (-normal if level < 0.5 else normal)
        last_step = high - low
        for _ in range(200):
            excess, density, slope, sharpness = -level, 0.0, 0.0, 0.0
            for i in range(padded):
                z = (x - table[0, i]) * table[1, i]
                height = _PEAK * table[2, i] * exp(-0.5 * z * z)
                tail = height * mills_ratio(abs(z))
                excess += table[2, i] - tail if z > 0.0 else tail
                density += height * table[1, i]
                slope -= height * table[1, i] * table[1, i] * z
                sharpness += height * table[1, i] * table[1, i] * table[1, i] * (1.0 + z * z)
            if excess < 0.0:
                low = x
            else:
                high = x
            step = excess / (density - 0.5 * excess * slope / density)
            if low <= x - step <= high and abs(step) < 0.7 * last_step:
                x -= step
                last_step = abs(step)
                if step * step * sharpness < 1e-5 * density:  # The next step would be this one cubed.
                    break
            else:
                x = 0.5 * (low + high)
                last_step = high - low
                if last_step <= 1e-15 * spread:
                    break
        quantiles[k] = mean + x
    return quantiles
