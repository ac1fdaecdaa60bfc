"""Each update's measurement and particles, kept on disk until the report chooses which of them to show."""

import pickle
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry import se3
from ckis_ros.geometry.space import PITCH, ROLL, Z
from ckis_ros.localization.estimate import Posterior
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.pipeline.results import Sighting
from ckis_ros.replay.spool import Spool

_MOST_POINTS = 360
_MOST_PARTICLES = 400
_MOST_SIGHTINGS = 30


class Snapshot(NamedTuple):
    """One picture of the report's animation."""

    scan: Array  #: (n, 2), metres ahead of the base and to its left, as seen from above.
    particles: Floats  #: (m, 3): x, y and yaw in the map frame.
    weights: Floats  #: (m,)
    sightings: Sequence[Sighting]


class Snapshots:
    """One for each row of a Track."""

    def __init__(self) -> None:
        self._spool = Spool()

    def add(self, posterior: Posterior | None, points: Array | None, sightings: Sequence[Sighting]) -> None:
        scan = particles = weights = b""
        if points is not None:
            points = points[:: len(points) // (_MOST_POINTS + 1) + 1]
            if posterior is not None and len(pose := posterior.pose) > Z:
                points = points @ se3.matrix((0.0, 0.0, 0.0, 0.0, pose[ROLL], pose[PITCH]))[:3, :3].T
            scan = points[:, :2].T.astype(np.float32, copy=False).tobytes()
        if posterior is not None:
            stride = len(posterior.weights) // (_MOST_PARTICLES + 1) + 1
            particles, weights = (
                posterior.particles[::stride, :3].tobytes(),
                posterior.weights[::stride].tobytes(),
            )
        self._spool.append(pickle.dumps((scan, particles, weights, sightings[:_MOST_SIGHTINGS])))

    def __getitem__(self, row: int) -> Snapshot:
        scan, particles, weights, sightings = pickle.loads(self._spool[row])
        return Snapshot(
            np.frombuffer(scan, np.float32).reshape(2, -1).T,
            np.frombuffer(particles).reshape(-1, 3),
            np.frombuffer(weights),
            sightings,
        )
