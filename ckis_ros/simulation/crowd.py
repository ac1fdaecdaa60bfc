"""People who get in a lidar's way."""

import math

import numpy as np

from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation.geometry import shade

RADIUS = 0.18  #: Metres.
NEAREST, FARTHEST = 0.55, 4.0  #: Metres from the lidar to a person's centre.
STANDING = 0.4  #: The share of newcomers who stand still. They are the ones most easily taken for walls.
TOLERANCE = 0.03  #: How far the blocked share may stray before somebody comes or goes.
MOST_ARRIVALS = 60  #: In one scan; a tight spot may have no room for more.


class Crowd:
    """Discs that stand or walk straight, and come and go so as to block `share` of the beams."""

    def __init__(self, share: float, rng: np.random.Generator) -> None:
        self._share, self._rng = share, rng
        self._people = np.empty((0, 4))  # x, y and velocity; the longest present first.
        self._time = 0.0

    def block(self, time: float, rays: Floats, ranges: Floats) -> Floats:
        """Move on to `time`, and cut short the `ranges` that were cast along `rays` (4, beams)."""
        self._people[:, :2] += self._people[:, 2:] * (time - self._time)
        self._time = time
        away = np.hypot(*(self._people[:, :2] - rays[:2, 0]).T)
        self._people = self._people[(away >= NEAREST) & (away <= FARTHEST)]

        shaded, share = self._look(rays, ranges)
        while share > self._share + TOLERANCE:
            self._people = self._people[1:]
            shaded, share = self._look(rays, ranges)
        for _ in range(MOST_ARRIVALS):
            if share >= self._share - TOLERANCE / 2:
                break
            self._admit(rays, shaded)
            shaded, share = self._look(rays, ranges)
        return shaded

    def _look(self, rays: Floats, ranges: Floats) -> tuple[Floats, float]:
        shaded = shade(ranges, rays, np.ascontiguousarray(self._people[:, :2]), RADIUS)
        return shaded, np.count_nonzero(shaded < ranges) / len(ranges)

    def _admit(self, rays: Floats, ranges: Floats) -> None:
        """Put somebody on a random beam, if it has room."""
        beam = self._rng.integers(len(ranges))
        room = min(ranges[beam] - RADIUS, FARTHEST)
        if room > NEAREST:
            x, y = rays[:2, beam] + rays[2:, beam] * self._rng.uniform(NEAREST, room)
            speed = 0.0 if self._rng.random() < STANDING else self._rng.uniform(0.3, 1.4)
            heading = self._rng.uniform(0, math.tau)
            person = x, y, speed * math.cos(heading), speed * math.sin(heading)
            self._people = np.vstack([self._people, person])
