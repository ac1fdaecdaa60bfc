"""A radio's distance to an anchor."""

import math

import numpy as np

from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.filter.mixture import Prior
from ckis_ros.localization.sensors.base import Candidates, SensorNoise
from ckis_ros.localization.sensors.error_model import Alternative, ErrorModel
from ckis_ros.localization.sensors.mounted import Point, on_map
from ckis_ros.localization.sensors.places import any_heading, cover, ring
from ckis_ros.localization.sensors.sigma_points import Matched
from ckis_ros.localization.settings import Extra
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled

_SCALE, _BIAS = 0.05, 0.2  # Standard deviations, before any measurement.
_UNSTATED, _FINEST = 0.5, 0.01  # Metres: the noise assumed at first, and the least that may be learned.

# With that share of recent outliers, the robot may have slipped unnoticed: by this much, with this chance.
_ASTRAY, _SLIP, _SLIP_SHARE = 0.45, np.square([0.5, 0.5, 0.05]), 0.002


def radio_extras(name: str) -> tuple[Extra, Extra]:
    """A radio reads scale × distance + bias."""
    return Extra(f"{name}_scale", 1.0, _SCALE, drift=1e-5), Extra(f"{name}_bias", 0.0, _BIAS, drift=1e-4)


class Range(ErrorModel):
    scales = np.ones(1)
    kind = "range"  # Anchors outvote one that is blocked, even if each has a topic of its own.
    chance_agreement = 0.25  # A wrong pose is often on some anchor's ring.
    _astray = False

    def __init__(
        self,
        name: str,
        columns: tuple[int, ...],
        anchor: tuple[float, float, float | None],
        tag: Point,
        distance: float,
        sigma: float | None,
    ) -> None:
        """`anchor` is on the map and `tag` on the base. All are in metres.

        In the plane, the anchor's z is measured from the tag. With no z, it is level with the tag.
        """
        x, y, z = anchor
        self.reads_height = len(tag) == 3 and z is not None
        self.input, self.columns, self.reference_points = name, columns, frozenset([(x, y)])
        self._anchor, self._tag, self._distance = (x, y, z or 0.0), tag, distance
        self._unit = sigma or _UNSTATED
        self.noise_basis = "stated" if sigma else "assumed"
        self.least_scale = 1.0 if sigma else _FINEST / _UNSTATED

    def tune(self, noise: SensorNoise, wander: float) -> None:
        super().tune(noise, wander)
        self._astray = noise.misfit > _ASTRAY
        sigma = self._unit * noise.scales[0]
        self.tolerance = max(1.0, 3 * sigma)
        shared = (0.3 * sigma) ** 2  # Reflections depend on the place.
        self.shared_error = shared, shared, 0.0
        if len(self._tag) == 3:
            self.shared_error += shared * self.reads_height, 0.0, 0.0

    def alternatives(self, prior: Prior, matched: Matched) -> list[Alternative]:
        """Wheels that spin for a while make every anchor an outlier, though no one step was a surprise."""
        found = super().alternatives(prior, matched)
        if self._astray:
            rows = np.setdiff1d(np.flatnonzero(matched.fits < 0.5), found[0].rows)
            found.append(self.after_leap(prior, rows, (0, 1, 2), _SLIP, _SLIP_SHARE))
        return found

    def errors(self, states: Floats) -> Floats:
        scale, bias = self.columns
        return _errors(
            states, scale, bias, *self._anchor, self._tag, self.reads_height, self._distance, self._unit
        )

    def search(self, layout: StateLayout, region: tuple[float, ...]) -> Candidates | None:
        if len(self._tag) == 3:  # A sphere, or a ring on every floor, has too many places.
            return None
        sigma = math.hypot(self._unit * self.scales[0], _BIAS, _SCALE * self._distance)
        height = self._anchor[2]
        radius = math.sqrt(max(self._distance**2 - height**2, 0.0))
        sigma *= max(1.0, self._distance / math.sqrt(radius**2 + 2 * sigma * self._distance + 1e-9))
        tags = [
            place
            for pose, covariance in ring(self._anchor[:2], radius, sigma)
            for place in any_heading(pose[:2], covariance[:2, :2])
        ]
        return cover(tags, (-self._tag[0], -self._tag[1], 0.0), region)


@compiled
def _errors(
    states: Floats,
    scale: int,
    bias: int,
    x: float,
    y: float,
    z: float,
    tag: Point,
    reads_height: bool,
    distance: float,
    unit: float,
) -> Floats:
    errors = np.empty((len(states), 1, 1))
    for i in range(len(states)):
        at = on_map(states, i, tag)
        dx, dy, dz = at[0] - x, at[1] - y, (at[2] if reads_height else 0.0) - z
        predicted = states[i, scale] * math.sqrt(dx * dx + dy * dy + dz * dz) + states[i, bias]
        errors[i, 0, 0] = (predicted - distance) / unit
    return errors
