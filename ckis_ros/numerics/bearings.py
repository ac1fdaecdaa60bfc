"""Directions, without the cost of atan2."""

import numpy as np

from ckis_ros.numerics.jit import subroutine


@subroutine
def diamond_angle(x: float, y: float) -> float:
    """The direction of a vector that is not zero, measured round the diamond |x| + |y| = 1.

    It rises with the true angle, from 0 at -π to 4 at π.
    """
    return 2 + np.copysign(1 - x / (abs(x) + abs(y)), y)
