"""A pose from outside, or some axes of one: a compass, a position."""

import math

import numpy as np

from ckis_ros.geometry.se2 import Pose, inverse
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.sensors.base import Candidates, SensorNoise
from ckis_ros.localization.sensors.error_model import ErrorModel
from ckis_ros.localization.sensors.places import BROAD, any_heading, cover
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled
from ckis_ros.numerics.matrices import times, whitener
from ckis_ros.numerics.moments import wrapped


class PoseFix(ErrorModel):
    """Each axis that it holds makes a chance agreement ten times rarer."""

    def __init__(
        self, name: str, pose: Pose, axes: list[int], covariance: Floats, mount: Pose, stated: bool
    ) -> None:
        """`pose` is that of `mount`, a frame on the base. It holds on k `axes`, with `covariance` (k, k)."""
        self.input, self.scales = name, np.ones(len(axes))
        self.noise_basis = "stated" if stated else "assumed"
        self.least_scale = 1.0 if stated else 0.02
        self._pose, self._axes, self._covariance, self._mount = pose, axes, covariance, mount
        self._whitener = _whitener(covariance, np.array(axes))
        self._placed = axes[:2] == [0, 1]
        self.chance_agreement = 0.1 ** len(axes)
        if not self._placed:
            self.reference_points = frozenset()

    def tune(self, noise: SensorNoise, wander: float) -> None:
        super().tune(noise, wander)
        # Another estimator's errors may well last, so a stream of them is not averaged down to nothing.
        shared = [0.0, 0.0, 0.0]
        for k, (axis, scale) in enumerate(zip(self._axes, noise.scales, strict=True)):
            shared[axis] = self._covariance.item(k, k) * scale**2 / 4
        self.shared_error = shared[0], shared[1], shared[2]
        if self._placed:
            self.tolerance = max(1.0, 4 * math.sqrt(shared[0] + shared[1]))

    def errors(self, states: Floats) -> Floats:
        (x, y, yaw), (ahead, left, turn) = self._pose, self._mount
        return _errors(states, x, y, yaw, ahead, left, turn, self._whitener)

    def search(self, layout: StateLayout, region: tuple[float, ...]) -> Candidates | None:
        if not self._placed:
            return None
        covariance = self._covariance * (BROAD * self.scales.max()) ** 2
        if len(self._axes) == 3:
            return cover([(self._pose, covariance)], inverse(self._mount), region)
        return cover(any_heading(self._pose[:2], covariance), inverse(self._mount), region)


@compiled
def _whitener(covariance: Floats, axes: Array) -> Floats:
    """(k, 3): from an error in the pose to independent standard ones."""
    pick = np.zeros((len(axes), 3))
    for k in range(len(axes)):
        pick[k, axes[k]] = 1.0
    return times(whitener(covariance), pick)


@compiled
def _errors(
    states: Floats, x: float, y: float, yaw: float, ahead: float, left: float, turn: float, white: Floats
) -> Floats:
    errors = np.empty((len(states), 1, len(white)))
    for i in range(len(states)):
        c, s = math.cos(states[i, 2]), math.sin(states[i, 2])
        dx, dy = states[i, 0] + c * ahead - s * left - x, states[i, 1] + s * ahead + c * left - y
        dt = wrapped(states[i, 2] + turn - yaw)
        for k in range(len(white)):
            errors[i, 0, k] = white[k, 0] * dx + white[k, 1] * dy + white[k, 2] * dt
    return errors
