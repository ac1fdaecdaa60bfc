"""Noise levels, learned while tracking: one set of defaults must serve a toy robot and a car.

Process noise follows the gradient of the measurements' likelihood (the recursive prediction error method),
which needs only each update's prior and posterior moments, whatever the sensor.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.localization.hypothesis import Hypothesis
from ckis_ros.localization.motion import USUAL_LEVELS, Levels, Prior
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled
from ckis_ros.numerics.matrices import apply, dot, inverse, plus, sandwich, times

_LEAST_TRAVEL, _LEAST_YAW, _MOST = 0.05, 0.02, 100.0  # Of a level.
_CAUTION = (1.0, 1.0, 0.2)  # How soon each level settles. A receiver's may have far to go.
_DOUBT = 1.5  # The standard deviation of a level's logarithm, before any measurement.
_DRIFT = 0.03  # Its random walk, per √s: floors change.
_PARKED = 0.25  # How far a parked robot may lower a sensor's noise.
_LATELY = 1 / 5  # The share of a sensor's misfit that one reading decides.
_SLOWEST = 1 / 200  # The share of a sensor's noise that one reading decides, in the long run.


class ProcessNoise(NamedTuple):
    """The levels, and what is needed to improve them."""

    levels: Levels = USUAL_LEVELS
    variances: tuple[float, float, float] = (_DOUBT**2,) * 3  #: Of their logarithms.
    #: (3, d + 1, d): the derivatives of the covariance and then of the mean by each logarithm.
    slopes: Floats | None = None

    def after(
        self,
        prior: Prior,
        posterior: Hypothesis,
        seconds: float,
        worths: tuple[float, float, float],
        least_wander: float,
    ) -> "ProcessNoise":
        """Learn from one update of the leader, which counts for `worths`, from 0 to 1, towards each level."""
        assert prior.linear
        size = len(prior.mean)
        slopes, scores = _differentiate(
            np.zeros((3, size + 1, size)) if self.slopes is None else self.slopes,
            *prior.linear,
            prior.mean,
            prior.covariance,
            posterior.mean,
            posterior.covariance,
        )
        levels, variances = [], []
        limits = _LEAST_TRAVEL, _LEAST_YAW, least_wander or min(self.levels.wander, 1.0)
        for level, variance, score, least, worth, caution in zip(
            self.levels[:3], self.variances, scores.tolist(), limits, worths, _CAUTION, strict=True
        ):
            # The score's square stands for its information, so that no one surprise moves a level far.
            score = worth * score if math.isfinite(score) else 0.0
            variance = 1 / (1 / min(variance + _DRIFT**2 * seconds, _DOUBT**2) + caution * score * score)
            levels.append(min(max(level * math.exp(min(max(variance * score, -1.0), 1.0)), least), _MOST))
            variances.append(variance)
        levels.append(levels[2] / self.levels.wander)
        return ProcessNoise(Levels(*levels), (variances[0], variances[1], variances[2]), slopes)


class SensorNoise(NamedTuple):
    """A sensor's scatter, in the units of its errors. It starts pessimistic, and falls fast at first."""

    scales: tuple[float, ...]  #: A standard deviation for each component of an error.
    readings: int = 0
    misfit: float = 0.0  #: The share of the last few readings that were outliers.

    def after(self, scatter: Floats, least: float, parked: bool) -> "SensorNoise":
        """`scatter` holds each component's expected squared error, in units of its scale.

        A parked robot sees only a part of an anchor's noise: the rest depends on where it stands.
        """
        rate = max(3 / (self.readings + 8), _SLOWEST)
        if parked:
            rate, least = min(rate, 0.1), max(least, min(_PARKED, *self.scales))
        scales = [
            max(scale * math.exp(rate * min(square - 1, 4.0) / 2), least)
            for scale, square in zip(self.scales, scatter.tolist(), strict=True)
        ]
        return SensorNoise(tuple(scales), self.readings + (not parked), self.misfit)

    def after_fit(self, fit: float) -> "SensorNoise":
        return SensorNoise(self.scales, self.readings, self.misfit + _LATELY * (1 - fit - self.misfit))


@compiled
def _differentiate(
    slopes: Floats,
    jacobian: Floats,
    noise: Floats,
    sources: Floats,
    prior_mean: Floats,
    prior_covariance: Floats,
    mean: Floats,
    covariance: Floats,
) -> tuple[Floats, Floats]:
    """The new slopes, and the derivative of this measurement's log evidence by each log level."""
    size = len(mean)
    precision = inverse(plus(prior_covariance, 1.0, noise))
    kept = times(covariance, precision)  # I - KH, in a Kalman filter's terms.
    gained = plus(precision, -1.0, times(precision, kept))  # HᵀS⁻¹H
    correction = np.empty(size)
    for a in range(size):
        correction[a] = mean[a] - prior_mean[a]
    pull = apply(precision, correction)  # HᵀS⁻¹ν

    new_slopes, scores = np.empty(slopes.shape), np.empty(len(slopes))
    for k in range(len(slopes)):
        of_covariance = plus(sandwich(jacobian, slopes[k, :size]), 1.0, sources[k])
        of_mean, spread = apply(jacobian, slopes[k, size]), apply(of_covariance, pull)
        scores[k] = dot(pull, of_mean) + dot(pull, spread) / 2
        for a in range(size):
            scores[k] -= dot(gained[a], of_covariance[a]) / 2
            of_mean[a] += spread[a]
        of_mean, of_covariance = apply(kept, of_mean), sandwich(kept, of_covariance)
        for a in range(size):
            new_slopes[k, size, a] = of_mean[a]
            for b in range(size):
                new_slopes[k, a, b] = of_covariance[a, b]
    return new_slopes, scores
