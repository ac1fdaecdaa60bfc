"""Which column of the state holds what."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ckis_ros.geometry.space import PoseSpace
from ckis_ros.localization.filter.mixture import Mixture, gaussians
from ckis_ros.localization.settings import Extra
from ckis_ros.numerics.arrays import Floats


@dataclass(frozen=True)
class StateLayout:
    """A state is a pose, followed by the extras that sensors and the motion source have asked for."""

    space: PoseSpace
    extras: tuple[Extra, ...] = ()

    @property
    def size(self) -> int:
        return self.space.dof + len(self.extras)

    @property
    def names(self) -> list[str]:
        """Of the extras."""
        return [extra.name for extra in self.extras]

    def columns(self, block: Sequence[Extra]) -> tuple[int, ...]:
        """Where a block of extras stands, found by their names. Empty if the state lacks any of them."""
        names = self.names
        if not all(extra.name in names for extra in block):
            return ()
        return tuple(self.space.dof + names.index(extra.name) for extra in block)

    def hypotheses(self, poses: Floats, covariances: Floats) -> Mixture:
        """A Gaussian at each pose (h, dof) with its covariance (h, dof, dof), and each extra at its prior."""
        dof = self.space.dof
        means, full = np.empty((len(poses), self.size)), np.zeros((len(poses), self.size, self.size))
        means[:, :dof], means[:, dof:] = poses, [extra.mean for extra in self.extras]
        full[:, :dof, :dof] = covariances
        full[:, dof:, dof:] = np.diag([extra.sigma**2 for extra in self.extras])
        return gaussians(means, full)
