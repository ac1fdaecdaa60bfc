"""A satellite fix, whose error is mostly the same as the last one's."""

import math
from collections.abc import Sequence

import numpy as np

from ckis_ros.localization.learning import SensorNoise
from ckis_ros.localization.motion import Prior
from ckis_ros.localization.sensors.base import Found, Guide
from ckis_ros.localization.sensors.error_model import ErrorModel
from ckis_ros.localization.sensors.places import BROAD, any_heading, found
from ckis_ros.localization.settings import Extra, Settings
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled

_MEMORY = 60.0  # Seconds for which multipath and the atmosphere stay much the same.

# Metres. A receiver that states no covariance may be in a street canyon, until its fixes show otherwise.
_UNSTATED, _OPEN_SKY, _SMOOTHEST = 30.0, 2.5, 0.1
_LEAPS = 0.01  # The chance that a slow error of the stated size starts afresh at one fix.
_ABSURD = 20.0  # An error's squared length, in its own standard deviations.


def receiver_extras(name: str) -> tuple[Extra, ...]:
    """The slow part of the error, in units of the fix's standard deviation."""
    return tuple(Extra(f"{name}_{axis}", 0.0, 1.0, memory=_MEMORY) for axis in ("east", "north"))


class Fix(ErrorModel):
    scales = np.ones(2)
    _wander = 1.0
    patience, witnesses = 6.0, 5

    def __init__(
        self,
        name: str,
        columns: tuple[int, ...],
        position: tuple[float, float],
        covariance: tuple[float, float, float] | None,
        antenna: tuple[float, float],
    ) -> None:
        """`position` is on the map, with a positive `covariance` xx, xy, yy; `antenna` is on the base."""
        self.input, self.columns = name, columns
        self._position, self._antenna = position, antenna
        xx, xy, yy = covariance or (_UNSTATED**2, 0.0, _UNSTATED**2)
        self._root = math.sqrt(xx), xy / math.sqrt(xx), math.sqrt(yy - xy * xy / xx)
        self.least_scale = 0.2 if covariance else _SMOOTHEST / _UNSTATED
        self.least_wander = 1.0 if covariance else (_OPEN_SKY / _UNSTATED) ** 2

    def first_noise(self) -> SensorNoise:
        return SensorNoise((0.4, 0.4))

    def tune(self, noise: SensorNoise, wander: float) -> None:
        super().tune(noise, wander)
        self._wander = max(wander, self.least_wander)
        # Some of the error outlasts any memory, so no wait averages it away.
        xx, yx, yy = self._root
        self.shared_error = (self._wander * xx * xx / 4, self._wander * (yx * yx + yy * yy) / 4, 0.0)
        self.tolerance = max(1.0, 2 * math.hypot(*self._root) * math.sqrt(max(wander, 1.0)))

    def guides(self, prior: Prior, thorough: bool) -> Sequence[Guide]:
        """Fixes contradict a pose by how far off they are in all, not by how suddenly they got there.

        Multipath makes the slow error leap, and a wrong pose can creep into it with no fix being a surprise.
        """
        guide, *others = super().guides(prior, thorough)
        verdict = guide.verdict
        assert verdict
        if sum([prior.mean.item(k) ** 2 for k in self.columns]) > _ABSURD * self._wander:
            return [guide._replace(verdict=verdict._replace(fit=0.0, support=-2.0, contradicts=True))]
        if verdict.contradicts:
            miss = self.errors(prior.mean[None])[0, 0] - prior.mean[list(self.columns)]
            doubt = prior.covariance[:2, :2].trace() / sum([part**2 for part in self._root])
            if miss @ miss < _ABSURD * (self._wander + doubt):
                guide = guide._replace(verdict=verdict._replace(contradicts=False))
                if self._wander == self.least_wander == 1.0:  # Otherwise leaps teach the error's size.
                    others += self._jolted(prior, self.columns, 2.0, _LEAPS)
        return [guide, *others]

    def errors(self, states: Floats) -> Floats:
        east, north = self.columns
        return _errors(states, east, north, *self._position, *self._antenna, *self._root)

    def search(self, settings: Settings) -> Found:
        root = np.array([[self._root[0], 0.0], self._root[1:]]) * BROAD * math.hypot(1, self.scales.max())
        base = -self._antenna[0], -self._antenna[1], 0.0
        return found(any_heading(self._position, root @ root.T), base, settings)


@compiled
def _errors(
    states: Floats,
    east: int,
    north: int,
    x: float,
    y: float,
    ahead: float,
    left: float,
    root_xx: float,
    root_yx: float,
    root_yy: float,
) -> Floats:
    errors = np.empty((len(states), 1, 2))
    for i in range(len(states)):
        c, s = math.cos(states[i, 2]), math.sin(states[i, 2])
        first = (states[i, 0] + c * ahead - s * left - x) / root_xx
        second = (states[i, 1] + s * ahead + c * left - y - root_yx * first) / root_yy
        errors[i, 0, 0], errors[i, 0, 1] = first + states[i, east], second + states[i, north]
    return errors
