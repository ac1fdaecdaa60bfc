"""Starting points that cover a prior, so that a climb from one of them reaches each peak."""

import math

import numpy as np

from ckis_ros.localization.motion.base import GUESSED, USUAL
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import subroutine
from ckis_ros.numerics.moments import wrapped

SEED_WIDTH = 0.2  #: Metres: σ of the coarse score, and the spacing of the seeds that it ranks.
_SEED_TURN = 0.08  # Radians between seeds.
FEW_SEEDS, MANY_SEEDS = 64, 4096
_SPREAD = np.array([0.8191725134, 0.6710436067, 0.5497004779])  # Multiples of these fill a cube evenly.


@subroutine
def seeds_over(mean: Floats, roots: Floats, tails: int) -> Floats:
    """Poses (n, 4) that cover the prior out to 2.5σ, with a spare column. Each tail gets at most `tails`."""
    counts = np.empty(len(roots), np.int64)
    total = 0
    for k in range(len(roots)):
        spans = (1 + 5 * roots[k, 0, 0] / SEED_WIDTH) * (1 + 5 * roots[k, 1, 1] / SEED_WIDTH)
        wanted = spans * (1 + 5 * min(roots[k, 2, 2], 1.3) / _SEED_TURN)
        most = MANY_SEEDS if k in (USUAL, GUESSED) else tails
        counts[k] = int(min(wanted, most)) if wanted > 10 else 0
        total += counts[k]
    seeds = np.empty((total, 4))
    i = 0
    for k in range(len(roots)):
        for _ in range(counts[k]):
            for a in range(3):
                seeds[i, a] = mean[a]
            for b in range(3):
                fraction = _SPREAD[b] * i
                offset = 5 * (fraction - math.floor(fraction) - 0.5)
                for a in range(b, 3):
                    seeds[i, a] += roots[k, a, b] * offset
            seeds[i, 2] = mean[2] + wrapped(seeds[i, 2] - mean[2])
            i += 1
    return seeds


@subroutine
def seeds_along(pose: Floats, free: Floats, roots: Floats) -> Floats:
    """Seeds along the direction that a scan leaves free, out to 3σ of the widest noise."""
    c, s, root = free[0], free[1], roots[len(roots) - 1]
    reach = 3 * math.hypot(c * root[0, 0] + s * root[1, 0], s * root[1, 1])
    seeds = np.empty((int(min(4 * reach / SEED_WIDTH + 2, MANY_SEEDS)) if reach > SEED_WIDTH else 0, 4))
    for i in range(len(seeds)):
        offset = reach * (2 * i / (len(seeds) - 1) - 1)
        seeds[i, 0], seeds[i, 1], seeds[i, 2] = pose[0] + offset * c, pose[1] + offset * s, pose[2]
    return seeds


@subroutine
def within(one: Floats, other: Floats, seeds_apart: float) -> bool:
    apart = ((one[0] - other[0]) ** 2 + (one[1] - other[1]) ** 2) / SEED_WIDTH**2
    return apart + ((one[2] - other[2]) / _SEED_TURN) ** 2 < seeds_apart**2


@subroutine
def cross_out(seeds: Floats, pose: Floats, seeds_apart: float) -> None:
    for i in range(len(seeds)):
        if within(seeds[i], pose, seeds_apart):
            seeds[i, 3] = -np.inf
