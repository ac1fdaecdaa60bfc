"""All that has been learned about noise, and which updates to learn from."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.filter.mixture import Mixture, Prior
from ckis_ros.localization.motion.base import Linearised
from ckis_ros.localization.motion.noise import ProcessNoise
from ckis_ros.localization.sensors.base import Measurement, SensorNoise, kind_of
from ckis_ros.numerics.arrays import Floats

_CREEPING = 0.03  # m/s and rad/s. Any slower is parked.
_PARKED_FLOOR = 0.25  # How far a parked robot may lower a sensor's noise.
_LATELY = 1 / 5  # The share of a sensor's misfit that one reading decides.
_SLOWEST = 1 / 200  # The share of a sensor's noise that one reading decides, in the long run.

_Key = tuple[str, int, str]


class LearnedNoise(NamedTuple):
    """Never changed in place, so that a snapshot can share it."""

    process: ProcessNoise = ProcessNoise()
    sensors: Mapping[_Key, SensorNoise] = {}

    def tune(self, measurement: Measurement) -> None:
        if first := measurement.first_noise():
            measurement.tune(self.sensors.get(_key(measurement, first), first), self.process.scales.wander)

    def after_reading(
        self, measurement: Measurement, fit: float, scatter: Floats, velocity: Pose | None
    ) -> "LearnedNoise":
        """Learn a sensor's noise from what it said of the leader. It starts high, and falls fast at first."""
        if (first := measurement.first_noise()) is None:
            return self
        key = _key(measurement, first)
        noise = self.sensors.get(key, first)
        scales, readings, squares = noise.scales, noise.readings, scatter.tolist()
        if not math.isnan(squares[0]):
            rate, least = max(3 / (readings + 8), _SLOWEST), measurement.least_scale
            if measurement.reference_points and _is_parked(velocity):
                # It sees only a part of an anchor's noise: the rest depends on where it stands.
                rate, least = min(rate, 0.1), max(least, min(_PARKED_FLOOR, *scales))
            else:
                readings += 1
            pairs = zip(scales, squares, strict=True)
            scales = tuple(
                [max(scale * math.exp(rate * min(square - 1, 4.0) / 2), least) for scale, square in pairs]
            )
        noise = SensorNoise(scales, readings, noise.misfit + _LATELY * (1 - fit - noise.misfit))
        return LearnedNoise(self.process, {**self.sensors, key: noise})

    def after_step(
        self,
        measurement: Measurement | None,
        prior: Prior,
        linear: Linearised,
        posterior: Mixture,
        row: int,
        seconds: float,
        velocity: Pose | None,
    ) -> "LearnedNoise":
        """Learn process noise from the first hypothesis becoming `row`.

        Odometry's noise is learned only if there is a `velocity`, and it isn't that of a parked robot.
        """
        odometry = float(not _is_parked(velocity))
        least = measurement.least_wander if measurement else 0.0
        worths = odometry, odometry, float(least > 0)
        if measurement and least:  # A slow error that is large and steady is no sign of a good receiver.
            size = np.mean(posterior.means[row, list(measurement.columns)] ** 2).item()
            least = max(least, min(size, self.process.scales.wander))
        return LearnedNoise(
            self.process.after(prior, linear, posterior, row, seconds, worths, least), self.sensors
        )

    def after_jump(self) -> "LearnedNoise":
        """For an update that was nothing like linear."""
        scales = self.process.scales._replace(revision=1.0)
        return LearnedNoise(self.process._replace(scales=scales, slopes=None), self.sensors)


def _is_parked(velocity: Pose | None) -> bool:
    return not velocity or math.hypot(*velocity) < _CREEPING


def _key(measurement: Measurement, first: SensorNoise) -> _Key:
    """A sensor that changes its axes, or starts to state its noise, is learned afresh."""
    return measurement.input or kind_of(measurement), len(first.scales), measurement.noise_basis
