"""How many independent states a belief is worth, given that relatives are alike.

Weights alone miss this: where process noise is small, thousands of states may be near copies of a few.
The sampling variance of the mean is estimated from sums over families, as by Chan and Lai (2013).
"""

from typing import NamedTuple

import numpy as np

from ckis_ros.core.filtering.samples import Samples
from ckis_ros.core.kernels import GaussianKernel

#: The differences between so few families say nothing of the variance, and between so many, enough.
_FEW_FAMILIES, _ENOUGH_FAMILIES = 3, 10
#: Families are forgotten once states count this many times more than they would as exact copies.
_FORGOTTEN = 3.0


class Diversity(NamedTuple):
    #: Kish's effective number of families.
    families: float
    #: The number of independent states whose mean would be as precise, on the worst axis.
    states: float

    @property
    def at_least(self) -> float:
        """`states`, unless the families are so few that it may be high by chance."""
        return min(self.states, self.families) if self.families < _ENOUGH_FAMILIES else self.states

    @property
    def has_outgrown_families(self) -> bool:
        return self.states > _FORGOTTEN * self.families


def diversity(belief: Samples, geometry: GaussianKernel) -> Diversity:
    weights = belief.weights
    if belief.families is None:
        return Diversity(*[float(1 / (weights @ weights))] * 2)
    masses = np.bincount(belief.families, weights)
    families = float(1 / (masses @ masses))
    if families < _FEW_FAMILIES:
        return Diversity(families, families)
    worst = 1 / len(belief)
    for column in geometry.offsets(belief.states, geometry.mean(belief.states, weights)).T:
        weighted = weights * column
        sums, variance = np.bincount(belief.families, weighted), weighted @ column
        worst = max(worst, sums @ sums / variance) if variance > 0 else worst
    return Diversity(families, float((1 - 1 / families) / worst))  # The mean took one degree of freedom.
