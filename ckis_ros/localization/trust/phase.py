"""The state machine, and the one place where the localizer's status is decided."""

from enum import Enum
from typing import NamedTuple

from ckis_ros.localization.estimate import Status
from ckis_ros.localization.trust.policy import POLICY


class Phase(Enum):
    SEARCHING = "searching"  #: No pose has been trusted yet, or the user has disowned it.
    TRUSTED = "trusted"
    LOST = "lost"  #: A trusted pose was given up, or a search found no place that fits.


class Assessment(NamedTuple):
    """Where the belief stands after an update."""

    elsewhere: float  #: The probability that no hypothesis is right.
    explained: bool  #: Whether the leader explains the measurements, even if others do too.
    leader: float  #: The probability of the leader's place.
    track: float  #: The probability of all that descends from a given, saved or accepted pose.
    narrow: bool  #: Whether the leader's place is as sure as the finest sensor allows.
    too_unsure: bool  #: Whether it is wider than `max_position_sigma` allows.
    eligible: bool  #: Whether it may be accepted: it is on the track, or a search left no rival out.


def next_phase(phase: Phase, now: Assessment | None, searched: bool) -> Phase:
    """`now` is None while there is no hypothesis. `searched` says whether a search has just been taken in."""
    if now is None:
        return Phase.LOST if searched else phase
    if phase is Phase.TRUSTED:
        return phase if now.track >= POLICY.reject else Phase.LOST
    if now.leader >= POLICY.accept and now.narrow and now.eligible and not now.too_unsure:
        return Phase.TRUSTED
    return Phase.LOST if searched and not now.explained else phase


def status(phase: Phase, now: Assessment | None, may_search: bool, sensors_failed: bool) -> Status:
    """`now` is None while there is no hypothesis."""
    if sensors_failed or (now is None and not may_search):
        return Status.WAITING
    if now and phase is Phase.TRUSTED:
        if now.too_unsure:
            return Status.LOST
        return Status.TRACKING if now.narrow and now.leader >= POLICY.sure else Status.AMBIGUOUS
    if now and now.explained and (may_search or now.eligible):
        return Status.AMBIGUOUS
    return Status.LOST if phase is Phase.LOST else Status.SEARCHING
