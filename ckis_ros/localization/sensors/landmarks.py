"""Where identified landmarks were seen."""

import math

import numpy as np

from ckis_ros.geometry.se2 import IDENTITY, inverse
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.sensors.base import Candidates, SensorNoise
from ckis_ros.localization.sensors.error_model import ErrorModel
from ckis_ros.localization.sensors.places import cover, ring, shifted
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled

_UNIT, _FINEST = 0.2, 0.003  # Metres: the noise assumed at first, and the least that may be learned.
_NEAR = 4.0  # Metres, beyond which noise grows with distance.
_TRIED = 3  # A search goes round this many landmarks, in case one is misnamed.


class Sightings(ErrorModel):
    """Errors along and across the line of sight each have a noise of their own."""

    scales = np.ones(2)
    least_scale = _FINEST / _UNIT
    fault_duration = 0.2

    def __init__(self, name: str, rows: list[tuple[float, float, float, float, float, float]]) -> None:
        """Each row holds a landmark's x and y on the map, as seen on the base, and those of its sensor."""
        self.input, self.reference_points = name, frozenset([row[:2] for row in rows])
        self.least_fit = 0.05 if len(rows) == 1 else 0.4
        self.chance_agreement = 0.1 ** min(len(rows), 3)
        self._rows = np.array(rows, np.float64)

    def tune(self, noise: SensorNoise, wander: float) -> None:
        super().tune(noise, wander)
        # A detector errs in the same way for as long as it sees a landmark from the same side.
        variance = (_UNIT * max(noise.scales)) ** 2 / 2
        self.shared_error = (variance, variance, variance / _NEAR**2)
        self.tolerance = max(1.0, 4 * math.sqrt(variance))

    def errors(self, states: Floats) -> Floats:
        return _errors(states, self._rows)

    def search(self, layout: StateLayout, region: tuple[float, ...]) -> Candidates:
        places = []
        nearest_first = sorted(self._rows.tolist(), key=lambda row: math.hypot(*row[2:4]))
        for x, y, ahead, left, _, _ in nearest_first[:_TRIED]:
            distance = math.hypot(ahead, left)
            sigma = _UNIT * self.scales.max() * math.hypot(1, distance / _NEAR)
            # Each place of the ring has the landmark straight behind it.
            base = inverse((0.0, 0.0, math.atan2(-left, -ahead)))
            places += [shifted(place, base) for place in ring((x, y), distance, sigma)]
        return cover(places, IDENTITY, region)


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
