"""Which column of the state holds what."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ckis_ros.geometry.space import PoseSpace, Z
from ckis_ros.localization.filter.mixture import Mixture, gaussians
from ckis_ros.localization.settings import Extra
from ckis_ros.numerics.arrays import Floats

_ANY_HEIGHT, _ABOUT_LEVEL = 1000.0, 0.15  # Standard deviations in metres and radians.
UNPLACED = _ANY_HEIGHT / 10  #: Metres of standard deviation, from which a height is unknown.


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

    def lacks_height(self, mixture: Mixture) -> bool:
        """Whether the first hypothesis was given in the plane, and has yet to be placed in space."""
        return self.space.dof > Z and mixture.covariances.item(0, Z, Z) > UNPLACED**2

    def columns(self, block: Sequence[Extra]) -> tuple[int, ...]:
        """Where a block of extras stands, found by their names. Empty if the state lacks any of them."""
        names = self.names
        if not all(extra.name in names for extra in block):
            return ()
        return tuple(self.space.dof + names.index(extra.name) for extra in block)

    def hypotheses(self, poses: Floats, covariances: Floats) -> Mixture:
        """A Gaussian at each pose (h, dof) with its covariance (h, dof, dof), and each extra at its prior.

        Planar poses may be given in space. They are then about level, and at any height.
        """
        dof, given = self.space.dof, poses.shape[1]
        means, full = np.zeros((len(poses), self.size)), np.zeros((len(poses), self.size, self.size))
        means[:, :given], means[:, dof:] = poses, [extra.mean for extra in self.extras]
        full[:, :given, :given] = covariances
        if given < dof:
            full[:, given:dof, given:dof] = np.diag([_ANY_HEIGHT, _ABOUT_LEVEL, _ABOUT_LEVEL]) ** 2
        full[:, dof:, dof:] = np.diag([extra.sigma**2 for extra in self.extras])
        return gaussians(means, full)
