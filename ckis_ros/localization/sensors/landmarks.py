"""Where identified landmarks were seen."""

import math

import numpy as np

from ckis_ros.geometry import se3
from ckis_ros.geometry.se2 import IDENTITY, Pose, inverse
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.sensors.base import Candidates, SensorNoise
from ckis_ros.localization.sensors.error_model import ErrorModel
from ckis_ros.localization.sensors.places import BROAD, TILT, cover, ring, shifted
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.matrices import assign
from ckis_ros.numerics.rotations import rotated

_UNIT, _FINEST = 0.2, 0.003  # Metres: the noise assumed at first, and the least that may be learned.
_NEAR = 4.0  # Metres, beyond which noise grows with distance.
_TRIED = 3  # A search goes round this many landmarks, in case one is misnamed.
_PLANAR = 6  # The length of a row in the plane.


class Sightings(ErrorModel):
    """Errors along and across the line of sight each have a noise of their own.

    In space there are two across it, if every landmark has a height. Otherwise all errors are horizontal.
    """

    scales = np.ones(2)
    least_scale = _FINEST / _UNIT
    fault_duration = 0.2

    def __init__(self, name: str, rows: list[tuple[float, ...]]) -> None:
        """Each row holds a landmark's x and y on the map, as seen on the base, and those of its sensor.

        In space, the z of all three follow. The landmark's may be NaN.
        """
        self.input, self.reference_points = name, frozenset([(row[0], row[1]) for row in rows])
        self.least_fit = 0.05 if len(rows) == 1 else 0.4
        self.chance_agreement = 0.1 ** min(len(rows), 3)
        self._rows = np.array(rows, np.float64)
        self._identity = IDENTITY
        if len(rows[0]) > _PLANAR:
            self._identity = se3.IDENTITY
            self.reads_height = not any(math.isnan(row[_PLANAR]) for row in rows)
            self.scales = np.ones(2 + self.reads_height)

    def tune(self, noise: SensorNoise, wander: float) -> None:
        super().tune(noise, wander)
        # A detector errs in the same way for as long as it sees a landmark from the same side.
        variance = (_UNIT * max(noise.scales)) ** 2 / 2
        self.shared_error = (variance, variance, variance / _NEAR**2)
        if self._identity is not IDENTITY:
            shared = variance * self.reads_height
            self.shared_error += shared, shared / _NEAR**2, shared / _NEAR**2
        self.tolerance = max(1.0, 4 * math.sqrt(variance))

    def errors(self, states: Floats) -> Floats:
        return _errors(states, self._rows, len(self.scales), self._identity)

    def height(self) -> tuple[float, float]:
        _, _, ahead, left, _, _, z, up, _ = self._rows.T
        middle = np.argsort(z - up)[len(z) // 2]  # One may be misnamed.
        return z[middle] - up[middle], math.hypot(BROAD * _UNIT, TILT * ahead[middle], TILT * left[middle])

    def search(self, layout: StateLayout, region: tuple[float, ...]) -> Candidates | None:
        if self._identity is not IDENTITY and not self.reads_height and len(self.reference_points or ()) < 2:
            return None  # A ring on every floor has too many places.
        places = []
        nearest_first = sorted(self._rows.tolist(), key=lambda row: math.hypot(*row[2:4]))
        for x, y, ahead, left, *_ in nearest_first[:_TRIED]:
            distance = math.hypot(ahead, left)
            sigma = _UNIT * self.scales.max() * math.hypot(1, distance / _NEAR)
            # Each place of the ring has the landmark straight behind it.
            base = inverse((0.0, 0.0, math.atan2(-left, -ahead)))
            places += [shifted(place, base) for place in ring((x, y), distance, sigma)]
        return cover(places, IDENTITY, region)


@compiled
def _errors(states: Floats, rows: Floats, size: int, identity: Pose) -> Floats:
    """The length of `identity` is part of its type, so only one space's branch is compiled."""
    errors = np.empty((len(states), len(rows), size))
    if len(identity) > 3:
        _errors_in_space(states, rows, errors)
        return errors
    sights = np.empty((len(rows), 2))
    for g in range(len(rows)):
        dx, dy = rows[g, 2] - rows[g, 4], rows[g, 3] - rows[g, 5]
        bearing, unit = math.atan2(dy, dx), _UNIT * math.sqrt(1 + (dx * dx + dy * dy) / _NEAR**2)
        sights[g, 0], sights[g, 1] = math.cos(bearing) / unit, math.sin(bearing) / unit
    for i in range(len(states)):
        c, s = math.cos(states[i, 2]), math.sin(states[i, 2])
        for g in range(len(rows)):
            dx, dy = rows[g, 0] - states[i, 0], rows[g, 1] - states[i, 1]
            ahead, left = c * dx + s * dy - rows[g, 2], c * dy - s * dx - rows[g, 3]
            errors[i, g, 0] = ahead * sights[g, 0] + left * sights[g, 1]
            errors[i, g, 1] = left * sights[g, 0] - ahead * sights[g, 1]
    return errors


@subroutine
def _errors_in_space(states: Floats, rows: Floats, errors: Floats) -> None:
    """With two components to an error, each landmark is taken to be as high as it was seen."""
    size = errors.shape[2]
    sights, units = np.empty((len(rows), 4, 4)), np.empty(len(rows))  # Frames whose x is the line of sight.
    for g in range(len(rows)):
        dx, dy, dz = rows[g, 2] - rows[g, 4], rows[g, 3] - rows[g, 5], rows[g, 7] - rows[g, 8]
        pitch = -math.atan2(dz, math.hypot(dx, dy)) if size == 3 else 0.0
        assign(sights[g], se3.matrix((0.0, 0.0, math.atan2(dy, dx), 0.0, 0.0, pitch)))
        units[g] = _UNIT * math.sqrt(1 + (dx * dx + dy * dy + dz * dz) / _NEAR**2)
    for i in range(len(states)):
        pose = se3.matrix(states[i])
        for g in range(len(rows)):
            x, y, z = rotated(pose, rows[g, 2], rows[g, 3], rows[g, 7])
            x, y, z = rows[g, 0] - pose[0, 3] - x, rows[g, 1] - pose[1, 3] - y, rows[g, 6] - pose[2, 3] - z
            ahead, left, up = rotated(pose.T, x, y, z if size == 3 else 0.0)
            miss = rotated(sights[g].T, ahead, left, up)
            for c in range(size):
                errors[i, g, c] = miss[c] / units[g]
