"""People who walk beside a world's route, and are in no map."""

import numpy as np

from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation.spatial.solids import CENTRE, HALF, ball, cylinder
from ckis_ros.simulation.spatial.world import PATH_SPACING, World

ASIDE = 0.6  #: Metres from the route to a person's middle.

_BODY = np.array([cylinder(0.2, 0.0, 1.5), ball(0.12, (0.0, 0.0, 1.62))])


class People:
    def __init__(self, world: World, count: int, rng: np.random.Generator) -> None:
        self._world = world
        self._starts = rng.uniform(0, world.lap, count)
        self._speeds = rng.uniform(0.5, 1.5, count) * rng.choice([-1, 1], count)
        self._sides = ASIDE * rng.choice([-1, 1], count)

    def at(self, time: float) -> Floats:
        """Their solids."""
        path = self._world.path
        index = ((self._starts + self._speeds * time) / PATH_SPACING % (len(path) - 1)).astype(int)
        left = np.cross((0, 0, 1), path[index + 1] - path[index])
        feet = path[index] + left * (self._sides / np.linalg.norm(left, axis=1))[:, None]
        bodies = np.tile(_BODY, (len(feet), 1, 1))
        bodies[:, :, CENTRE:HALF] += feet[:, None]
        return np.vstack(list(bodies))
