"""How the places that a search has found get their mass from `elsewhere`."""

import math

import numpy as np

from ckis_ros.geometry.space import Z
from ckis_ros.localization.belief import Belief
from ckis_ros.localization.filter.compression import Compressed
from ckis_ros.localization.sensors.base import Approximation, Candidates, Measurement
from ckis_ros.localization.trust.masses import Standing, beyond_slack
from ckis_ros.localization.trust.monitor import TrustMonitor
from ckis_ros.localization.trust.phase import Phase
from ckis_ros.localization.trust.policy import POLICY

_SAME_METRES = 0.4  # A place this near a hypothesis is that hypothesis, found again.


def admit(
    known: Belief | None,
    trust: TrustMonitor,
    candidates: Candidates,
    approximation: Approximation,
    places: Compressed,
    measurement: Measurement,
) -> Belief:
    """The known hypotheses, and the `places` that the present measurement has made of the candidates.

    A place gets the mass of `elsewhere`, times its share of all that was searched, times its likelihood
    ratio.
    """
    prior, rows = approximation.proposal.prior, approximation.proposal.guides.rows
    is_spatial = prior.noises.shape[-1] > Z
    elsewhere = trust.elsewhere if known else 0.0
    if known and trust.covered and elsewhere < 0 and trust.phase is not Phase.TRUSTED:
        ratios = approximation.view_ratios
        if ratios is not None and candidates.omitted >= ratios.max() - POLICY.left_out:
            return known  # A few of many look-alikes add nothing to what another sensor has narrowed down.
    if known and not trust.covered and trust.phase is not Phase.TRUSTED and not known.standing.tracked.all():
        # The last search left out places as good as those that it kept, so what became of them shows nothing.
        known = known.track() if known.standing.tracked.any() else None
        elsewhere = max(elsewhere, 0.0) if known else 0.0

    if candidates.handicaps is None or approximation.view_ratios is None:
        evidence = places.log_evidence + prior.log_shares[rows]
        log_masses = elsewhere - POLICY.outside_cover + evidence - np.logaddexp.reduce(evidence)
        views = np.zeros(len(rows))
    else:
        best = approximation.view_ratios.max()
        gaps = (best - approximation.view_ratios).tolist()
        views = best - np.array([beyond_slack(gap, approximation.slack) for gap in gaps])
        odds = measurement.sharpness * (
            views - candidates.handicaps[prior.parents[rows]] - candidates.baseline
        )
        if known and trust.phase is Phase.TRUSTED:  # What isn't mapped may be built like what is.
            odds = np.minimum(odds, odds * max(trust.judged, measurement.against_blank))
        log_masses = elsewhere + odds
        if known:
            leader = measurement.sharpness * (known.standing.views.item(0) - candidates.baseline)
            log_masses = max(elsewhere, trust.prior_of_places) + odds - max(leader, trust.view, 0.0)
            if trust.phase is Phase.TRUSTED:
                log_masses -= measurement.sharpness * approximation.slack
            if trust.contested:
                log_masses = np.maximum(log_masses, POLICY.contesting_place + odds - leader)
            fresh = min(trust.unsearched / POLICY.search_metres, 1.0)
            # Searches from much the same spot see much the same, and must not be counted twice.
            counted = (1 - fresh) * trust.search_odds
            elsewhere -= max(leader - counted, 0.0)
            trust.search_odds = max(leader, counted)
            log_masses[known.are_near(places.mixture.means, _SAME_METRES, is_spatial).any(axis=1)] += (
                math.log(fresh + 1e-9)
            )
            if trust.pinned:
                log_masses[
                    known.are_near(places.mixture.means, POLICY.nearby_metres, is_spatial)[:, 0]
                ] = -math.inf
        if not known or log_masses.max() > 0:
            trust.search_odds = float(odds.max())
        trust.unsearched, trust.viewed = 0.0, True

    if known:
        belief = known.joined(places.mixture, log_masses, views)
    else:
        belief = Belief(places.mixture, Standing(log_masses, views, np.zeros(len(views), bool)))
    total = float(np.logaddexp.reduce(belief.standing.log_masses))
    trust.elsewhere = max(elsewhere - total, -POLICY.certain)
    trust.covered = bool(candidates.omitted < belief.standing.views.max() - POLICY.left_out)
    return Belief(belief.mixture, belief.standing._replace(log_masses=belief.standing.log_masses - total))
