"""Sensors that read a few numbers which the state predicts: ranges, landmarks, fixes."""

import math
from collections.abc import Sequence

import numpy as np

from ckis_ros.localization.learning import SensorNoise
from ckis_ros.localization.motion import SHARES, Prior
from ckis_ros.localization.sensors.base import Guide, Measurement, Verdict, columns_read
from ckis_ros.localization.sensors.linearise import follow, log_likelihoods, probe
from ckis_ros.localization.splitting import WIDEST_YAW
from ckis_ros.numerics.arrays import Floats

_WORTH_A_TRY = 1.0  # Nats by which a slip may be less likely than an outlier, and get a hypothesis.
_TOO_CURVED = 0.5  # The variance that curvature adds to an error, in units of the sensor's.


class ErrorModel(Measurement):
    """Subclasses give `errors`. Tails, guides, verdicts and the size of the noise follow from them.

    The guides match the posterior's moments in closed form, so importance weights would add only noise.
    """

    #: Standard deviations (c,) of the errors: a pessimistic guess, which learning replaces.
    scales: Floats

    #: With a smaller share of its groups right, a reading contradicts the pose.
    least_fit = 0.05

    #: The support, in nats, that one fitting reading gives.
    worth = 1.0

    def errors(self, states: Floats) -> Floats:
        """(n, groups, c): prediction less reading. Each group is an outlier, or not, as a whole."""
        raise NotImplementedError

    def first_noise(self) -> SensorNoise:
        return SensorNoise((1.0,) * len(self.scales))

    def tune(self, noise: SensorNoise, wander: float) -> None:
        self.scales = np.array(noise.scales)

    def log_likelihood(self, states: Floats) -> Floats:
        return log_likelihoods(self.errors(states), self.scales)

    def guides(self, prior: Prior, thorough: bool) -> Sequence[Guide]:
        guide = self._guide(
            prior.mean, prior.covariance, prior.linear[1] if prior.linear else prior.noises[0]
        )
        assert guide.verdict
        # Either it is an outlier, or the wheels slipped, or the pose was a guess.
        if guide.verdict.fit < 0.5:
            last = len(prior.noises) - 1
            wider = self._guide(prior.mean, prior.covariance, prior.noises[last])
            assert wider.verdict
            evidence = wider.verdict.evidence + math.log(SHARES[last])
            if evidence > guide.verdict.evidence - _WORTH_A_TRY and not wider.verdict.contradicts:
                verdict = wider.verdict._replace(evidence=evidence, support=0.0, scatter=None)
                both = [
                    guide._replace(verdict=guide.verdict._replace(scatter=None)),
                    wider._replace(verdict=verdict, split=None),  # Its axis is longer than the prior is wide.
                ]
                return both[::-1] if evidence > guide.verdict.evidence else both
        return [guide]

    def _jolted(
        self, prior: Prior, columns: tuple[int, ...], variances: Floats | float, share: float
    ) -> list[Guide]:
        """The guide for when those columns have leapt, with chance `share`; none if that is no help."""
        jolt = np.zeros_like(prior.covariance)
        jolt[columns, columns] = variances
        guide = self._guide(prior.mean, prior.covariance + jolt, prior.noises[0])
        assert guide.verdict
        if guide.verdict.fit < 0.5:
            return []
        evidence = guide.verdict.evidence + math.log(share)
        verdict = guide.verdict._replace(evidence=evidence, support=0.0, scatter=None)
        return [guide._replace(verdict=verdict, jolt=jolt, split=None)]

    def _guide(self, mean: Floats, covariance: Floats, noise: Floats) -> Guide:
        states, axes, to_axes = probe(mean, covariance, noise, columns_read(self.columns))
        gradient, information, scatter, evidence, fit, bend, axis = follow(
            self.errors(states), self.scales, to_axes
        )
        contradicts = fit < self.least_fit
        slack = min(math.log1p(bend), 0.7)
        support = self.worth * fit - 2 * (1 - fit)
        verdict = Verdict(fit, evidence, support, contradicts=contradicts, scatter=scatter, slack=slack)
        split = None
        if covariance.item(2, 2) > WIDEST_YAW**2:
            split = covariance[2] / math.sqrt(covariance[2, 2])
        elif bend > _TOO_CURVED and not contradicts:
            split = axes[axis]
        return Guide(mean, gradient, information, verdict, final=True, split=split)
