"""A textbook particle filter in plain NumPy, for comparison: odometry proposes, a likelihood field weighs."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from ckis_ros.geometry.se2 import Pose, between, compose
from ckis_ros.localization.maps.occupancy import OCCUPIED, OccupancyMap
from ckis_ros.numerics.arrays import Floats

PARTICLES, BEAMS = 2000, 60
SIGMA, OUTLIERS = 0.05, 0.05  #: Of a beam's end: metres, and the floor under its likelihood.
NOISE, LEAST_NOISE = 0.2, 0.002  #: Standard deviations: a share of each step, and metres or radians.


class Bootstrap:
    def __init__(self, grid: OccupancyMap, pose: Pose, seed: int) -> None:
        self._grid, self._rng = grid, np.random.default_rng(seed)
        distance = distance_transform_edt(grid.cells != OCCUPIED) * grid.resolution
        self._field = np.log(np.exp(-0.5 * (distance / SIGMA) ** 2) + OUTLIERS).astype(np.float32)
        start = np.array(between(grid.origin, pose), np.float32)[:, None]
        self._particles = start + 0.1 * self._normals()  # (3, n), in the grid's frame.

    def update(self, step: Pose, points: Floats) -> Pose:
        """Move by `step`, weigh by `points` (2, n) in the base's frame, resample, and return the mean."""
        x, y, yaw = self._particles
        spread = NOISE * (abs(step[0]) + abs(step[1]) + abs(step[2])) + LEAST_NOISE
        forward, left, turn = np.array(step, np.float32)[:, None] + np.float32(spread) * self._normals()
        cos, sin = np.cos(yaw), np.sin(yaw)
        x += cos * forward - sin * left
        y += sin * forward + cos * left
        yaw += turn

        scale = np.float32(1 / self._grid.resolution)
        ahead, aside = scale * points[:, np.linspace(0, points.shape[1] - 1, BEAMS).astype(int), None]
        cos, sin = np.cos(yaw), np.sin(yaw)
        rows = (scale * y + sin * ahead + cos * aside).astype(np.int32)
        columns = (scale * x + cos * ahead - sin * aside).astype(np.int32)
        scores = self._field.take(rows * self._field.shape[1] + columns, mode="clip").sum(axis=0)
        weights = np.exp(scores - scores.max(), dtype=float)
        weights /= weights.sum()

        mean = self._particles @ weights
        marks = (np.arange(PARTICLES) + self._rng.random()) / PARTICLES
        self._particles = self._particles.take(np.searchsorted(np.cumsum(weights), marks), 1, mode="clip")
        return compose(self._grid.origin, tuple(mean))

    def _normals(self) -> np.ndarray:
        return self._rng.standard_normal((3, PARTICLES), np.float32)
