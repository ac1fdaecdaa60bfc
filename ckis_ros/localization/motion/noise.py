"""Process noise, learned while tracking: one set of defaults must serve a toy robot and a car.

It follows the gradient of the measurements' likelihood: the recursive prediction error method (Ljung and
Söderström, 1983). That needs only each update's prior and posterior moments, whatever the sensor.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.localization.filter.mixture import Mixture, Prior
from ckis_ros.localization.motion.base import FAULTY, NOISE_SHARES, ROUGH, USUAL, Linearised, NoiseScales
from ckis_ros.localization.motion.calibration import ODOMETRY_COLUMNS
from ckis_ros.localization.motion.wheels import ROUGHNESS
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.matrices import apply, dot, inverse, plus, sandwich, times

_LEAST_TRAVEL, _LEAST_YAW, _MOST = 0.05, 0.02, 100.0  # Of a scale.
_CAUTION = (1.0, 1.0, 0.2)  # How soon each scale settles. A receiver's may have far to go.
_DOUBT = 1.5  # The standard deviation of a scale's logarithm, before any measurement.
_DRIFT = 0.03  # Its random walk, per √s: floors change.


class ProcessNoise(NamedTuple):
    """The scales, and what is needed to improve them."""

    scales: NoiseScales = NoiseScales()
    variances: tuple[float, float, float] = (_DOUBT**2,) * 3  #: Of their logarithms.
    #: (3, d + 1, d): the derivatives of the covariance and then of the mean by each logarithm.
    slopes: Floats | None = None

    def after(
        self,
        prior: Prior,
        linear: Linearised,
        posterior: Mixture,
        row: int,
        seconds: float,
        worths: tuple[float, float, float],
        least_wander: float,
    ) -> "ProcessNoise":
        """Learn from the prior's first row becoming `row`. It counts for `worths`, 0 to 1, by scale."""
        size = posterior.means.shape[1]
        slopes, scores = _differentiate(
            np.zeros((3, size + 1, size)) if self.slopes is None else self.slopes,
            linear,
            prior.noises[0],
            prior.mixture.means[0],
            prior.mixture.covariances[0],
            posterior.means[row],
            posterior.covariances[row],
        )
        scales, variances = [], []
        limits = _LEAST_TRAVEL, _LEAST_YAW, least_wander or min(self.scales.wander, 1.0)
        for scale, variance, score, least, worth, caution in zip(
            (self.scales.travel, self.scales.yaw, self.scales.wander),
            self.variances,
            scores.tolist(),
            limits,
            worths,
            _CAUTION,
            strict=True,
        ):
            # The score's square stands for its information, so that no one surprise moves a scale far.
            score = worth * score if math.isfinite(score) else 0.0
            variance = 1 / (1 / min(variance + _DRIFT**2 * seconds, _DOUBT**2) + caution * score * score)
            scales.append(min(max(scale * math.exp(min(max(variance * score, -1.0), 1.0)), least), _MOST))
            variances.append(variance)
        scales.append(scales[2] / self.scales.wander)
        return ProcessNoise(NoiseScales(*scales), (variances[0], variances[1], variances[2]), slopes)


@subroutine
def _sources(noises: Floats, renewed: Floats) -> tuple[Floats, Floats]:
    """A step's mean noise (3, 3), and the covariance (3, d, d) that each learned scale answers for."""
    total, sources = np.zeros((3, 3)), np.zeros((3, len(renewed), len(renewed)))
    usual, share = (
        noises[USUAL],
        NOISE_SHARES[USUAL] + ROUGHNESS * (NOISE_SHARES[ROUGH] + NOISE_SHARES[FAULTY]),
    )
    for a in range(3):
        for b in range(3):
            for k in range(len(NOISE_SHARES)):
                total[a, b] += NOISE_SHARES[k] * noises[k, a, b]
            sources[1, a, b] = share * usual[a, 2] * usual[b, 2] / usual[2, 2]
            sources[0, a, b] = share * usual[a, b] - sources[1, a, b]
    for a in range(len(renewed) - ODOMETRY_COLUMNS):
        sources[2, a, a] = renewed[a]
    return total, sources


@compiled
def _differentiate(
    slopes: Floats,
    linear: Linearised,
    noises: Floats,
    prior_mean: Floats,
    prior_covariance: Floats,
    mean: Floats,
    covariance: Floats,
) -> tuple[Floats, Floats]:
    """The new slopes, and the derivative of this measurement's log evidence by each log scale."""
    size, jacobian = len(mean), linear.jacobian
    noise, sources = _sources(noises, linear.renewed)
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
