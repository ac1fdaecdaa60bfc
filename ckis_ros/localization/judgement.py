"""Steps the state machine, and does what giving a pose up or accepting one entails."""

import math
from typing import NamedTuple

from ckis_ros.localization.estimate import Status
from ckis_ros.localization.learning import LearnedNoise
from ckis_ros.localization.parts import Parts
from ckis_ros.localization.state import State
from ckis_ros.localization.trust import monitor
from ckis_ros.localization.trust.phase import Assessment, Phase, next_phase, status
from ckis_ros.localization.trust.policy import POLICY
from ckis_ros.localization.trust.sensors import shared_error

_BLAME_SECONDS = 3.0  # A loss this soon after the scene changed wholly is put down to that.


class Judgement(NamedTuple):
    """The fields are those of an Estimate."""

    status: Status
    drivable: bool
    confidence: float
    doubt: str


def judge(state: State, parts: Parts, measured: bool, searched: bool) -> Judgement:
    """After an update. It `measured` something if its reading was usable, and may have `searched`."""
    trust = state.trust
    state.shared_error = shared_error(trust.sensors, len(parts.is_angle)) or state.shared_error
    now = _assess(state, parts)
    if now and trust.phase is Phase.TRUSTED and next_phase(trust.phase, now, searched) is Phase.LOST:
        _give_up(state, parts, now)
        now = _assess(state, parts)
    if trust.phase is not Phase.TRUSTED and measured:
        trust.phase = next_phase(trust.phase, now, searched)
        if trust.phase is Phase.TRUSTED:
            _accept(state, parts)
            now = _assess(state, parts)

    failed = trust.have_sensors_failed(state.odometer.stamp)
    word, trusted = (
        status(trust.phase, now, state.may_search(parts.settings), failed),
        trust.phase is Phase.TRUSTED,
    )
    if trusted and state.belief and parts.layout.lacks_height(state.belief.mixture):
        return Judgement(Status.SEARCHING, False, 0.0, "")
    doubt = ""
    if word is Status.LOST or trust.phase is Phase.LOST:
        doubt = monitor.TOO_UNSURE if trusted else trust.doubt or monitor.NOTHING_FITS
    drivable = trusted and word in (Status.TRACKING, Status.AMBIGUOUS)
    return Judgement(word, drivable, now.leader if now else 0.0, doubt)


def _assess(state: State, parts: Parts) -> Assessment | None:
    shared = state.shared_error[0] + state.shared_error[1] if state.shared_error else 0.0
    settings = parts.settings
    return state.belief and state.belief.assess(
        state.trust, parts.is_angle, state.may_search(settings), settings.max_position_sigma, shared
    )


def _give_up(state: State, parts: Parts, now: Assessment) -> None:
    trust = state.trust
    trust.phase, trust.pinned = Phase.LOST, False
    trust.pause, trust.next_search = POLICY.shortest_pause, -math.inf
    if state.odometer.stamp < state.scene_changed + _BLAME_SECONDS:
        trust.doubt = monitor.CARRIED
    elif now.elsewhere < 0.5 and trust.doubt != monitor.CARRIED:
        trust.doubt = monitor.BETTER_PLACE
    state.last_doubt = trust.doubt
    trust.covered = trust.covered and now.elsewhere < 0.5
    state.noise = LearnedNoise()  # Perhaps it is the noise that has changed.
    state.given = state.given and state.given._replace(failed=True)
    state.belief = state.belief and state.belief.settled(trust, parts.is_angle)


def _accept(state: State, parts: Parts) -> None:
    assert state.belief
    trust = state.trust
    state.relocations += not state.belief.standing.tracked.item(0)
    state.belief, state.asked_to_search = state.belief.accepted(parts.is_angle), False
    trust.view, trust.doubt = trust.view_worth(state.belief.standing.views.item(0), True), ""
    trust.pause, trust.verified, state.agreement = POLICY.shortest_pause, True, 1.0
