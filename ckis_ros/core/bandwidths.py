"""Lets a stream change its kernel, and still bound the error of what it compressed under the old one.

The samples are gone by then. So each compression is also measured under a ladder of wider kernels, and a
bound under any new kernel is worked out from the nearest rungs.
"""

import math
from dataclasses import dataclass

import numpy as np

from ckis_ros.core.kernels import GaussianKernel
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.fastmath import exp
from ckis_ros.numerics.jit import compiled

#: Rungs that one pass over the pairs of points can measure. Each one more doubles its rounding error.
_PASS = 12
#: The bandwidths of the ladder, as multiples of the present one: from 1 to about 10¹².
RUNGS: Floats = np.power(math.sqrt(2), np.arange(7 * _PASS))
#: The norm of the embedding's derivative of each order from 1, over that order's factorial.
_TAYLOR = (1.0, math.sqrt(3) / 2, math.sqrt(15) / 6)
#: No two distributions are further apart than this.
_FURTHEST = math.sqrt(2)


def ladder_norms(coordinates: Floats, change: Floats, order: int) -> Floats:
    """A bound on the MMD that a `change` (n,) of weights makes on each rung.

    `coordinates` (d, n) are in bandwidths, and the change keeps their moments up to `order`. Taylor's theorem
    bounds the rungs that are much wider than the points' spread, and the others are measured.
    """
    sizes = abs(change)
    radii = np.linalg.norm(coordinates - (coordinates @ sizes / sizes.sum())[:, None], axis=0)
    norms = _TAYLOR[order] * (sizes @ radii ** (order + 1)) / RUNGS ** (order + 1)
    for first in range(0, len(RUNGS), _PASS):
        if norms[first] > 1e-4:
            norms[first : first + _PASS] = _measured(coordinates / RUNGS[first], change)
    return norms


@compiled
def _measured(coordinates: Floats, weights: Floats) -> Floats:
    """sqrt(weights @ K @ weights) on the first _PASS rungs."""
    count, rungs = len(weights), _PASS
    totals, values = np.zeros(rungs), np.empty(count)
    for j in range(count):
        values[:j] = 0.0
        for axis in range(len(coordinates)):
            centre = coordinates[axis, j]
            for i in range(j):
                values[i] += (coordinates[axis, i] - centre) ** 2
        for i in range(j):
            values[i] = exp(values[i] * (-0.5 / 2.0 ** (rungs - 1)))
        for rung in range(rungs - 1, -1, -1):  # Each kernel is the square of the next wider one.
            total = 0.0
            for i in range(j):
                total += weights[i] * values[i]
                values[i] = values[i] * values[i] if values[i] > 1e-100 else 0.0
            totals[rung] += weights[j] * (2.0 * total + weights[j])
    return np.sqrt(np.abs(totals))


@dataclass(frozen=True)
class ErrorBounds:
    """Bounds on the MMD between some particles and the samples that they stand for."""

    #: Under each of the RUNGS. The first is under the present kernel.
    ladder: Floats
    #: The share of the mass that has been compressed at all.
    compressed: float

    @staticmethod
    def exact() -> "ErrorBounds":
        return ErrorBounds(np.zeros(len(RUNGS)), 0.0)

    def mixed(self, other: "ErrorBounds", shares: Floats) -> "ErrorBounds":
        ladder = shares[0] * self.ladder + shares[1] * other.ladder
        return ErrorBounds(ladder, float(shares @ [self.compressed, other.compressed]))

    def under(self, new: GaussianKernel, old: GaussianKernel) -> "ErrorBounds":
        """The bounds under the kernel `new`, given that these are under `old`. Both have a bandwidth (d,)."""
        # Under a kernel that is wider on every axis, an MMD grows by at most the root of the volumes' ratio.
        new_logs, old_logs = (
            np.log(k.volumes(len(k.bandwidth), RUNGS[:, None])).sum(axis=1) for k in (new, old)
        )
        growth = np.exp(np.minimum((new_logs[:, None] - old_logs) / 2, 100.0))
        is_wider = np.min(new.bandwidth / old.bandwidth) * RUNGS[:, None] >= RUNGS * (1 - 1e-12)
        carried = np.where(is_wider, self.ladder * growth, np.inf).min(axis=1)
        return ErrorBounds(np.minimum(carried, _FURTHEST * self.compressed), self.compressed)
