"""One update of one hypothesis: predict, propose, weigh, compress."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ckis_ros.core.step import compress_weighted
from ckis_ros.geometry.se2 import IDENTITY
from ckis_ros.localization.blind import level, spread_out
from ckis_ros.localization.extras import carry
from ckis_ros.localization.hypothesis import SHRINK, Hypothesis
from ckis_ros.localization.motion import USUAL_LEVELS, Levels, MotionModel, Prior, Step
from ckis_ros.localization.proposal import draw, normal_tables
from ckis_ros.localization.sensors.base import Guide, Measurement, Verdict, columns_read
from ckis_ros.localization.settings import Settings
from ckis_ros.localization.splitting import PARTS, WIDEST_YAW, split
from ckis_ros.numerics.arrays import Floats

BANDWIDTH = 1.0  #: Of KOMP's kernel, in standard deviations of the hypothesis.
_COARSE = 0.08
_FLOOR = np.full(3, 1e-14)


class Outcome(NamedTuple):
    """A hypothesis after a measurement, and what that said of it: None if nothing."""

    hypothesis: Hypothesis
    verdict: Verdict | None
    prior: Prior


class Occasion(NamedTuple):
    """What all the hypotheses share in one update."""

    measurement: Measurement
    turn: int = 0  #: Picks the quasi-random numbers.
    thorough: bool = False  #: Whether verdicts must be good enough to compare places by.
    levels: Levels = USUAL_LEVELS


class Updater:
    def __init__(self, settings: Settings, seed: int) -> None:
        size = 3 + len(settings.extras)
        self._motion = MotionModel(settings)
        self._budget = float(settings.compression_budget)
        # Samples follow the guide closely, so few suffice unless the budget asks for finer detail.
        self._samples = 32 if size == 3 and self._budget >= _COARSE else max(64, 4 * size)
        self._normals = normal_tables(seed, self._samples // 2, size)

    def absorb(
        self, hypothesis: Hypothesis, steps: Sequence[Step], occasion: Occasion, room: int = 1
    ) -> list[Outcome]:
        """What becomes of a hypothesis, the likeliest first. Each `log_mass` holds only the log evidence.

        It may split into about `room` parts. A measurement that says nothing, or that the place can't
        explain, doesn't pull on it.
        """
        measurement = occasion.measurement
        outcomes, unexplained = [], []
        for step in steps:
            prior = self._motion.predict(hypothesis, step, measurement.tempering, occasion.levels)
            guides = measurement.guides(prior, occasion.thorough)
            unexplained.append((prior, guides[0].verdict if guides else None))
            for guide in guides:
                if guide.split is not None and room >= PARTS:
                    outcomes += self._absorb_in_parts(hypothesis, prior, step, guide.split, occasion, room)
                elif not (guide.verdict and guide.verdict.contradicts):
                    child = self._weigh_and_compress(hypothesis, prior, guide, occasion, step.log_share)
                    if math.isfinite(child.log_mass):
                        outcomes.append(Outcome(child, guide.verdict, prior))
                elif guide.final:  # The reading is an outlier.
                    child = _coast(hypothesis, prior, step, guide.verdict.evidence + step.log_share)
                    outcomes.append(Outcome(child, guide.verdict, prior))
        if not outcomes:
            prior, verdict = unexplained[0]
            return [Outcome(_coast(hypothesis, prior, steps[0], 0.0), verdict, prior)]
        return sorted(outcomes, key=lambda one: -one.hypothesis.log_mass) if outcomes[1:] else outcomes

    def _weigh_and_compress(
        self, parent: Hypothesis, prior: Prior, guide: Guide, occasion: Occasion, log_share: float
    ) -> Hypothesis:
        measurement = occasion.measurement
        if guide.jolt is not None:
            prior = prior._replace(covariance=prior.covariance + guide.jolt)
        states, log_weights = _importance_sample(
            prior, guide, measurement, self._normals[occasion.turn % len(self._normals)]
        )
        poses = states if states.shape[1] == 3 else states[:, :3].copy()
        points, weights, mean, covariance, log_mass, _, error = compress_weighted(
            poses, log_weights, _FLOOR, BANDWIDTH, self._budget, self._samples
        )
        if poses is not states:
            points, mean, covariance = carry(states, log_weights, columns_read(measurement.columns), points)
        if guide.verdict and (guide.final or measurement.repeats):
            log_mass += guide.verdict.evidence
        return Hypothesis(
            points,
            weights,
            mean,
            covariance,
            log_mass + log_share,
            parent.support,
            parent.proof,
            False,
            error,
        )

    def _absorb_in_parts(
        self, hypothesis: Hypothesis, prior: Prior, step: Step, axis: Floats, occasion: Occasion, room: int
    ) -> list[Outcome]:
        parts = split(_coast(hypothesis, prior, step, 0.0)._replace(guess=False), axis)
        return [
            Outcome(child._replace(log_mass=child.log_mass + part.log_mass + step.log_share), verdict, prior)
            for part in parts
            for child, verdict, _ in self.absorb(part, [Step(IDENTITY, 0.0)], occasion, room // len(parts))
        ]


def _importance_sample(
    prior: Prior, guide: Guide, measurement: Measurement, normals: Floats
) -> tuple[Floats, Floats]:
    """States (n, d), and log(likelihood × prior / proposal / n) at each."""
    shrink = SHRINK
    if guide.final:
        # A weak sensor builds on thousands of updates, in which a dictionary's chance skew would add up.
        # Its real skew comes from doubt about the heading, so it is smoothed unless there is some.
        shrink *= min(prior.covariance.item(2, 2) / WIDEST_YAW**2, 1.0)
    states, log_weights = draw(*prior[:5], *guide[:3], normals, shrink)
    if guide.final:
        log_weights[:] = -math.log(len(states))
    elif guide.blind is None:
        log_weights += measurement.log_likelihood(states)
    else:
        along = level(states, guide.centre, guide.blind)
        log_weights += measurement.log_likelihood(states)
        spread_out(states, log_weights, along, guide.blind, prior.covariance, prior.noises)
    return states, log_weights


def _coast(hypothesis: Hypothesis, prior: Prior, step: Step, log_mass: float) -> Hypothesis:
    """Dead reckoning."""
    return hypothesis._replace(
        points=prior.points,
        mean=prior.mean,
        covariance=prior.total_covariance(),
        log_mass=log_mass,
        guess=hypothesis.guess or step.suspect,
    )
