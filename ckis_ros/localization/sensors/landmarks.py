"""Where identified landmarks were seen."""

import math

import numpy as np

from ckis_ros.geometry.se2 import inverse
from ckis_ros.localization.learning import SensorNoise
from ckis_ros.localization.sensors.base import Found
from ckis_ros.localization.sensors.error_model import ErrorModel
from ckis_ros.localization.sensors.places import found, ring
from ckis_ros.localization.settings import Settings
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled

_UNIT, _FINEST = 0.2, 0.003  # Metres: the noise assumed at first, and the least that may be learned.
_NEAR = 4.0  # Metres, beyond which noise grows with distance.
_TRIED = 3  # A search goes round this many landmarks, in case one is misnamed.


class Sightings(ErrorModel):
    """Errors along and across the line of sight each have a noise of their own."""

    scales = np.ones(2)
    least_scale = _FINEST / _UNIT
    patience, witnesses = 1.5, 5

    def __init__(self, name: str, rows: list[tuple[float, float, float, float, float, float]]) -> None:
        """Each row holds a landmark's x and y on the map, as seen on the base, and those of its sensor."""
        self.input, self.pivots = name, frozenset([row[:2] for row in rows])
        self.least_fit = 0.05 if len(rows) == 1 else 0.4
        self.worth = min(len(rows), 3)
        self._rows = np.array(rows, np.float64)

    def tune(self, noise: SensorNoise, wander: float) -> None:
        super().tune(noise, wander)
        # A detector errs in the same way for as long as it sees a landmark from the same side.
        variance = (_UNIT * max(noise.scales)) ** 2 / 2
        self.shared_error = (variance, variance, variance / _NEAR**2)
        self.tolerance = max(1.0, 4 * math.sqrt(variance))

    def errors(self, states: Floats) -> Floats:
        return _errors(states, self._rows)

    def search(self, settings: Settings) -> Found:
        hypotheses = []
        for x, y, ahead, left, _, _ in sorted(self._rows.tolist(), key=lambda row: math.hypot(*row[2:4]))[
            :_TRIED
        ]:
            distance = math.hypot(ahead, left)
            sigma = _UNIT * self.scales.max() * math.hypot(1, distance / _NEAR)
            # Each place of the ring has the landmark straight behind it.
            base = inverse((0.0, 0.0, math.atan2(-left, -ahead)))
            hypotheses += found(ring((x, y), distance, sigma), base, settings).hypotheses
        return Found(hypotheses, complete=True)


@compiled
def _errors(states: Floats, rows: Floats) -> Floats:
    sights = np.empty((len(rows), 2))
    for g in range(len(rows)):
        dx, dy = rows[g, 2] - rows[g, 4], rows[g, 3] - rows[g, 5]
        bearing, unit = math.atan2(dy, dx), _UNIT * math.sqrt(1 + (dx * dx + dy * dy) / _NEAR**2)
        sights[g, 0], sights[g, 1] = math.cos(bearing) / unit, math.sin(bearing) / unit
    errors = np.empty((len(states), len(rows), 2))
    for i in range(len(states)):
        c, s = math.cos(states[i, 2]), math.sin(states[i, 2])
        for g in range(len(rows)):
            dx, dy = rows[g, 0] - states[i, 0], rows[g, 1] - states[i, 1]
            ahead, left = c * dx + s * dy - rows[g, 2], c * dy - s * dx - rows[g, 3]
            errors[i, g, 0] = ahead * sights[g, 0] + left * sights[g, 1]
            errors[i, g, 1] = left * sights[g, 0] - ahead * sights[g, 1]
    return errors
