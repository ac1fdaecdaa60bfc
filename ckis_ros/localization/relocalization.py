"""When to search for the robot, and how what was found is brought up to the present."""

import math

import numpy as np

from ckis_ros.localization.admission import admit
from ckis_ros.localization.parts import Parts
from ckis_ros.localization.sensors.base import Approximation, Measurement
from ckis_ros.localization.state import BestView, State
from ckis_ros.localization.trust.phase import Phase
from ckis_ros.localization.trust.search import Search, Searcher


def search_if_due(state: State, parts: Parts, searcher: Searcher, measurement: Measurement) -> bool:
    """Start a search if one is due. Returns whether a finished one was taken in."""
    belief, trust, odometer, region = state.belief, state.trust, state.odometer, parts.settings.search_region
    if belief:
        due = trust.wants_search(measurement, odometer.stamp, belief.standing.views.item(0))
    else:
        due = odometer.stamp >= trust.next_search and trust.is_fine(measurement)
    # Without leave to relocalize, a search of the map still serves to check a pose.
    if (
        due
        and not searcher.busy
        and (state.may_search(parts.settings) or (belief and measurement.searches_map))
    ):
        searcher.start(measurement, parts.layout, region, odometer.stamp, odometer.pose)
    last = state.search
    if region and belief and last and last.candidates.handicaps is None and trust.phase is not Phase.TRUSTED:
        # Its places were broad, and later readings may have drawn some out of the region.
        state.belief = belief.within(region, math.dist(last.motion[:2], odometer.pose[:2]))
    if not searcher.busy or (searcher.in_background and not measurement.searches_map):
        return False
    try:
        if search := searcher.collect():
            _take_in(state, parts, search, measurement)
    except Exception:
        searcher.cancel()  # Or a rewind would bring it back, to fail again.
        raise
    return search is not None


def _take_in(state: State, parts: Parts, search: Search, measurement: Measurement) -> None:
    """Move the places that a search found as the robot has moved since, and weigh them by `measurement`."""
    candidates, odometer, trust = search.candidates, state.odometer, state.trust
    state.search = search
    trust.schedule_search(odometer.stamp, candidates.effort)
    if not len(candidates.poses):
        return
    control = parts.motion.reckon(
        parts.layout.space.between(search.motion, odometer.pose), max(odometer.stamp - search.stamp, 0.0)
    )
    places = parts.layout.hypotheses(candidates.poses, candidates.covariances)
    prior = parts.motion.predict(places, control, state.noise.process.scales).prior
    approximation = measurement.approximate(prior, np.full(places.size, -np.inf), 1.0)
    if not isinstance(approximation, Approximation):
        return
    posterior = parts.sampler.compress(parts.sampler.weigh(approximation.proposal, state.updates))
    belief = admit(state.belief, trust, candidates, approximation, posterior, measurement)
    state.belief = belief.settled(trust, parts.is_angle)
    if approximation.view_ratios is not None:
        standing, found = (
            state.belief.standing,
            BestView.among(posterior.mixture, approximation.fits, approximation.view_ratios),
        )
        if state.best_view is None or found.ratio > state.best_view.ratio:
            state.best_view = found
        trust.view = trust.view_worth(standing.views.item(0), standing.tracked.item(0))
