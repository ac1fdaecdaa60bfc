"""What a step of the filter does to the masses, and what it teaches about noise."""

import math

import numpy as np

from ckis_ros.localization.belief import Belief
from ckis_ros.localization.filter.compression import Compressed
from ckis_ros.localization.filter.merging import narrowing
from ckis_ros.localization.filter.mixture import Mixture
from ckis_ros.localization.motion.base import Control, Prediction
from ckis_ros.localization.parts import Parts
from ckis_ros.localization.sensors.base import Approximation, Measurement
from ckis_ros.localization.state import BestView, State
from ckis_ros.localization.trust.masses import Standing, reweight
from ckis_ros.localization.trust.monitor import View
from ckis_ros.localization.trust.phase import Phase
from ckis_ros.localization.trust.policy import POLICY

_AGREEMENT_METRES = 2.0  # The distance over which the map's fit is averaged.
_NO_RATIOS = np.empty(0)


def adopt_posterior(
    state: State,
    parts: Parts,
    control: Control,
    prediction: Prediction,
    measurement: Measurement,
    approximation: Approximation,
    posterior: Compressed,
) -> float:
    """Move mass between the hypotheses, and between them and `elsewhere`. Returns the leader's fit."""
    assert state.belief
    trust, stamp, ratios = state.trust, state.odometer.stamp, approximation.view_ratios
    prior, rows = approximation.proposal.prior, approximation.proposal.guides.rows
    weight = min(state.novelty.metres / POLICY.view_metres, 1.0)
    new = reweight(
        state.belief.standing,
        prior.parents[rows],
        posterior.log_evidence + prior.log_shares[rows],
        _NO_RATIOS if ratios is None else ratios,
        approximation.fits if approximation.agreements is None else approximation.agreements,
        approximation.slack,
        (1 + max(state.novelty.worth, weight)) / 2,
        weight,
    )
    leader, fit = new.leader, approximation.fits.item(new.leader)
    if ratios is None:
        trust.weigh_reading(measurement, stamp, new.agreement)
    else:
        trust.hear(measurement, stamp)
        narrowed = narrowing(prior, rows.item(leader), posterior.mixture, leader, parts.is_angle)
        view, tracked = new.standing.views.item(leader), new.standing.tracked.item(leader)
        trust.weigh_view(View(view, weight, approximation.judged, tracked, narrowed))
        if not approximation.exhaustive and narrowed > 1:  # It picked one of many places, and saw few.
            trust.allow_for_being_carried(narrowed + max(trust.view, 0.0))
        state.best_view = BestView.among(posterior.mixture, approximation.fits, ratios)
        agreement = min(fit / measurement.usual_fit, 1.0)
        state.agreement += (
            min(state.novelty.worth / 4, 1.0) / _AGREEMENT_METRES * (agreement - state.agreement)
        )

    linear = rows.item(leader) == 0 and prior.log_shares.item(0) == 0
    if approximation.scatters is not None:
        scatter = approximation.scatters[leader]
        state.noise = state.noise.after_reading(measurement, fit, scatter, state.odometer.velocity)
        linear = linear and not math.isnan(scatter.item(0))
    if prediction.linear and linear:
        _learn(state, control, measurement, Prediction(prior, prediction.linear), posterior.mixture, leader)
    elif prediction.linear:
        state.noise = state.noise.after_jump()
    state.belief = Belief(posterior.mixture, new.standing).settled(trust, parts.is_angle)
    state.rough = False
    return fit


def dead_reckon(state: State, parts: Parts, control: Control) -> None:
    """Move the hypotheses by a step that no measurement follows."""
    if not state.belief:
        return
    control, standing = control._replace(guessed=False), state.belief.standing
    prediction = parts.motion.predict(state.belief.mixture, control, state.noise.process.scales)
    prior = prediction.prior
    moved = parts.sampler.coast(prior, state.updates).mixture
    if prediction.linear:
        _learn(state, control, None, prediction, moved, 0)
    state.belief = Belief(moved, standing)
    if len(control.steps) > 1:
        shares = standing.select(prior.parents)
        log_masses = shares.log_masses + prior.log_shares
        standing = Standing(log_masses - np.logaddexp.reduce(log_masses), shares.views, shares.tracked)
        state.belief = Belief(moved, standing).settled(state.trust, parts.is_angle)


def _learn(
    state: State,
    control: Control,
    measurement: Measurement | None,
    prediction: Prediction,
    posterior: Mixture,
    row: int,
) -> None:
    """Learn process noise from an update that was nearly linear, and made the leader hypothesis `row`."""
    prior, linear = prediction
    assert linear
    # Until a pose is trusted, a surprise is more likely the hypothesis's fault than the wheels'.
    teaches = control.by_wheels and state.trust.phase is Phase.TRUSTED
    velocity = state.odometer.velocity if teaches else None
    state.noise = state.noise.after_step(
        measurement, prior, linear, posterior, row, control.seconds, velocity
    )
