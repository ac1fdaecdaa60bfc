"""A satellite fix, whose error is mostly the same as the last one's."""

import math

import numpy as np

from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.filter.mixture import Prior
from ckis_ros.localization.sensors.base import Candidates, SensorNoise
from ckis_ros.localization.sensors.error_model import Alternative, ErrorModel
from ckis_ros.localization.sensors.mounted import Point, on_map
from ckis_ros.localization.sensors.places import BROAD, any_heading, cover
from ckis_ros.localization.sensors.sigma_points import Matched
from ckis_ros.localization.settings import Extra
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled

_MEMORY = 60.0  # Seconds for which multipath and the atmosphere stay much the same.

# Metres. A receiver that states no covariance may be in a street canyon, until its fixes show otherwise.
_UNSTATED, _OPEN_SKY, _SMOOTHEST = 30.0, 2.5, 0.1
_APPROXIMATED = 1.5  # Metres. One that states less from its dilution of precision alone must show it too.
_LEAPS = 0.01  # The chance that a slow error of the stated size starts afresh at one fix.
_ABSURD = 20.0  # An error's squared length, in its own standard deviations.


def receiver_extras(name: str) -> tuple[Extra, ...]:
    """The slow part of the error, in units of the fix's standard deviation."""
    return tuple(Extra(f"{name}_{axis}", 0.0, 1.0, memory=_MEMORY) for axis in ("east", "north"))


class Fix(ErrorModel):
    """It says nothing of the height: a map's z = 0 is seldom at a known altitude, and receivers differ by
    tens of metres over what an altitude is measured from."""

    scales = np.ones(2)
    _wander = 1.0
    fault_duration, chance_agreement = 0.6, 0.1

    def __init__(
        self,
        name: str,
        columns: tuple[int, ...],
        position: tuple[float, float],
        covariance: tuple[float, float, float] | None,
        antenna: Point,
        approximated: bool = False,
    ) -> None:
        """`position` is on the map, with a positive `covariance` xx, xy, yy; `antenna` is on the base.

        A covariance that was only `approximated`, from the dilution of precision, is a first guess.
        """
        self.input, self.columns = name, columns
        self._position, self._antenna = position, antenna
        xx, xy, yy = covariance or (_UNSTATED**2, 0.0, _UNSTATED**2)
        doubt = max(_APPROXIMATED**2 / max(xx, yy), 1.0) if covariance and approximated else 1.0
        xx, xy, yy = doubt * xx, doubt * xy, doubt * yy
        self._root = math.sqrt(xx), xy / math.sqrt(xx), math.sqrt(yy - xy * xy / xx)
        self.noise_basis = "assumed" if not covariance else "approximated" if doubt > 1 else "stated"
        self.least_scale = 0.2 / math.sqrt(doubt) if covariance else _SMOOTHEST / _UNSTATED
        self.least_wander = 1 / doubt if covariance else (_OPEN_SKY / _UNSTATED) ** 2

    def first_noise(self) -> SensorNoise:
        return SensorNoise((0.4, 0.4))

    def tune(self, noise: SensorNoise, wander: float) -> None:
        super().tune(noise, wander)
        self._wander = max(wander, self.least_wander)
        # Some of the error outlasts any memory, so no wait averages it away.
        xx, yx, yy = self._root
        unmeasured = (0.0,) * (4 if len(self._antenna) == 3 else 1)
        self.shared_error = (self._wander * xx * xx / 4, self._wander * (yx * yx + yy * yy) / 4, *unmeasured)
        self.tolerance = max(1.0, 2 * math.hypot(*self._root) * math.sqrt(max(wander, 1.0)))

    def alternatives(self, prior: Prior, matched: Matched) -> list[Alternative]:
        """Multipath makes the slow error leap."""
        found = super().alternatives(prior, matched)
        if (
            self._wander == self.least_wander == 1.0
        ):  # Otherwise its size is being learned, and leaps teach it.
            rows = np.flatnonzero((matched.fits < self.least_fit) & self._is_plausible(prior))
            found.append(self.after_leap(prior, rows, self.columns, 2.0, _LEAPS))
        return found

    def agreements(self, prior: Prior, matched: Matched) -> Floats:
        """Fixes contradict a pose by how far off they are in all, not by how suddenly they got there.

        A wrong pose can creep into the slow error with no fix being a surprise.
        """
        absurd = (prior.mixture.means[:, self.columns] ** 2).sum(axis=1) > _ABSURD * self._wander
        matched.fits[absurd] = matched.gradients[absurd] = matched.informations[absurd] = 0.0
        if matched.fits.min() > 0.5:
            return matched.fits
        return np.maximum(matched.fits, self._is_plausible(prior) & ~absurd)

    def _is_plausible(self, prior: Prior) -> Array:
        """For each row, whether the fix is within the receiver's whole error, slow part and all."""
        means, covariances = prior.mixture.means, prior.mixture.covariances
        misses = self.errors(means)[:, 0] - means[:, self.columns]
        doubts = (covariances[:, 0, 0] + covariances[:, 1, 1]) / sum([part**2 for part in self._root])
        return np.asarray((misses**2).sum(axis=1) < _ABSURD * (self._wander + doubts))

    def errors(self, states: Floats) -> Floats:
        east, north = self.columns
        return _errors(states, east, north, *self._position, self._antenna, *self._root)

    def search(self, layout: StateLayout, region: tuple[float, ...]) -> Candidates | None:
        if len(self._antenna) == 3:  # Every heading on every floor is for the lidar's search to try.
            return None
        root = np.array([[self._root[0], 0.0], self._root[1:]]) * BROAD * math.hypot(1, self.scales.max())
        base = -self._antenna[0], -self._antenna[1], 0.0
        return cover(any_heading(self._position, root @ root.T), base, region)


@compiled
def _errors(
    states: Floats,
    east: int,
    north: int,
    x: float,
    y: float,
    antenna: Point,
    root_xx: float,
    root_yx: float,
    root_yy: float,
) -> Floats:
    errors = np.empty((len(states), 1, 2))
    for i in range(len(states)):
        at = on_map(states, i, antenna)
        first = (at[0] - x) / root_xx
        second = (at[1] - y - root_yx * first) / root_yy
        errors[i, 0, 0], errors[i, 0, 1] = first + states[i, east], second + states[i, north]
    return errors
