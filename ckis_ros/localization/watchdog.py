"""Whether the leading hypothesis can be driven on, and when to search."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ckis_ros.geometry.se2 import Pose, between
from ckis_ros.localization.doubt import PROMISING, Doubt
from ckis_ros.localization.estimate import Status
from ckis_ros.localization.hypothesis import PROVEN, Hypothesis, is_rival, rival_mass
from ckis_ros.localization.novelty import views
from ckis_ros.localization.searcher import Search
from ckis_ros.localization.sensors.base import Measurement, Verdict, kind_of

_STRIKES = 3  # Searches in a row that find a much better place, before the robot is lost.
_WINNING_ODDS = 1e4  # Of the leader against all its rivals.
_RIVALLED = 0.05  # Mass elsewhere, relative to the leader's, that makes a trusted pose ambiguous.
_WELL_SUPPORTED = 15.0
_YAW_TOLERANCE = 0.3  # A standard deviation. With a wider one the robot isn't `tracking`.
_GONE = 3.0  # Seconds of silence after which a sensor has no say, unless it is always that slow.
_FORGIVEN = 0.7  # What agreement takes back of a contradiction: a mirror image suits half of the anchors.
_DISPUTED = 0.25  # Another sensor's trouble at which a search is asked whether the lidar is right.
_STANDS_OUT = 6.0  # Proof from one search that it is,
_VOUCHED = 60.0  # which then holds for this many seconds.
_SHORT_REIGN = 30.0  # Seconds. If a search's winner fails sooner, the next needs more proof.
_FINE = 2.0  # Metres of tolerance. A coarser sensor can't vouch for the place that a lidar has matched.

# Nats by which a place that a search finds starts behind the leader: when nothing speaks for the leader,
# when it is where the robot was last, and when an earlier search would have had to miss the place.
_NO_HANDICAP, _LAST_SEEN, _MISSED = 0.0, 3.0, 11.0

# Seconds between searches. The pause doubles while they get nowhere.
_SHORTEST_PAUSE, _LONGEST_PAUSE, _LONGEST_TRUSTED_PAUSE = 0.15, 1.5, 10.0


class Witness(NamedTuple):
    """What one kind of sensor has lately said of the leader."""

    trouble: float = 0.0  #: Contradiction less agreement. At 1 the robot is lost.
    tolerance: float = math.inf
    shared_error: tuple[float, float, float] | None = None
    scans: bool = False
    until: float = -math.inf  #: The stamp at which it counts as gone.


_NEW_WITNESS = Witness()


@dataclass
class Watchdog:
    trusted: bool = False  #: The leader descends from a given pose or a clear winner.
    lost: bool = False  #: A trusted pose failed, or a search found nothing good, and there is no winner yet.
    was_lost: bool = False
    covered: bool = False  #: A search has left no place out, and the hypotheses haven't all failed since.
    scanned: bool = False  #: That search was a lidar's.
    handicap: float = _NO_HANDICAP
    witnesses: Mapping[str, Witness] = field(default_factory=dict)  #: By kind. Replaced, never changed.
    pivots: frozenset[tuple[float, float]] = frozenset()  #: Measured from so far; two are enough.
    strikes: int = 0
    vouched_until: float = -math.inf  #: A search has shown that no other place suits the lidar.
    crowned_at: float = -math.inf
    false_winners: int = 0
    doubt: Doubt = field(default_factory=Doubt)
    tolerance: float = math.inf  #: The finest witness's.
    pause: float = _SHORTEST_PAUSE
    last_search: float = -math.inf
    last_cover: float = -math.inf  #: The last search by another sensor than a lidar.
    searched_from: Pose | None = None  #: By odometry.
    repeat_worth: float = 1.0  #: What another search from there would count for.

    @classmethod
    def for_remembered_pose(cls) -> "Watchdog":
        """Not to be driven on until measurements agree, but ahead of any place that is merely as good."""
        return cls(handicap=_MISSED)

    def observe(self, measurement: Measurement, verdict: Verdict, stamp: float, seconds: float) -> bool:
        """Take in what a measurement, which speaks for `seconds`, said of the leader. True if it fails."""
        kind, scans = kind_of(measurement), measurement.repeats
        witnesses = dict(self.witnesses)
        trouble = witnesses.pop(kind, _NEW_WITNESS).trouble
        tolerance = measurement.tolerance
        if witnesses:
            witnesses = {name: one for name, one in witnesses.items() if one.until > stamp}
            tolerance = min([tolerance, *(one.tolerance for one in witnesses.values())])
        share = min(seconds / measurement.patience, 1 / (measurement.witnesses - 0.5))
        if scans:
            self.doubt = self.doubt.after(verdict, seconds)
            if self.doubt.falls == 2 and self.trusted:  # Something has just happened.
                self.pause, self.vouched_until = _SHORTEST_PAUSE, -math.inf
        if verdict.contradicts:
            overruled = not scans and stamp < self.vouched_until and self.has_lidar
            if not scans and self.trusted and trouble < _DISPUTED <= trouble + share and not overruled:
                self.pause = _SHORTEST_PAUSE
            trouble = 0.0 if overruled else min(trouble + share, 1.0)
        elif trouble:
            trouble = max(trouble - (share if scans else _FORGIVEN * share), 0.0)
        until = stamp + max(_GONE, 3 * seconds)
        witnesses[kind] = Witness(trouble, measurement.tolerance, measurement.shared_error, scans, until)
        self.witnesses, self.tolerance = witnesses, tolerance
        if verdict.contradicts and trouble == 1.0:
            self._give_up(stamp)
            return True
        return False

    def accepts_proof(self, measurement: Measurement) -> bool:
        """Whether fitting this measurement shows a pose to be right. A scan proves only by searching."""
        if measurement.repeats or (self.has_lidar and measurement.tolerance > _FINE):
            return False
        if measurement.pivots and len(self.pivots) < 2:
            self.pivots |= measurement.pivots
        return measurement.pivots is None or (bool(measurement.pivots) and len(self.pivots) > 1)

    @property
    def has_lidar(self) -> bool:
        return any(one.scans for one in self.witnesses.values())

    def shared_error(self) -> tuple[float, float, float] | None:
        """Variances of x, y and yaw that no sensor at work can average away."""
        errors = [one.shared_error for one in self.witnesses.values() if one.shared_error]
        if len(errors) < 2:
            return errors[0] if errors else None
        x, y, yaw = (min(filter(None, axis), default=0.0) for axis in zip(*errors, strict=True))
        return x, y, yaw

    def _give_up(self, stamp: float) -> None:
        if self.trusted:
            self.false_winners = (
                min(self.false_winners + 1, 2) if stamp < self.crowned_at + _SHORT_REIGN else 0
            )
            self.pause, self.last_search, self.searched_from = _SHORTEST_PAUSE, -math.inf, None
        self.handicap = _LAST_SEEN if self.trusted else min(self.handicap, _LAST_SEEN)
        self.trusted, self.lost, self.was_lost, self.covered = False, True, True, False
        self.scanned, self.pivots, self.vouched_until = False, frozenset(), -math.inf

    def wants_search(
        self,
        stamp: float,
        hypotheses: Sequence[Hypothesis],
        measurement: Measurement,
        verdict: Verdict | None,
    ) -> bool:
        if self.trusted:
            wanted = verdict is not None and (
                verdict.suspicious
                or (measurement.repeats and (self.doubt.shocked or self._is_disputed(_DISPUTED)))
            )
        elif not measurement.repeats:  # One search covers everything, and later readings do the rest.
            return not (hypotheses and self.covered) and stamp >= self.last_cover + measurement.patience
        elif not hypotheses or not self.scanned:
            wanted = True
        else:  # Either nothing fits, or the leader has only to show that no other place does.
            wanted = verdict is not None and (verdict.support < 0 or self._is_ahead(hypotheses))
        return wanted and stamp >= self.last_search + self.pause

    def review_cover(self, search: Search, stamp: float) -> float | None:
        """As `review`, for places that cover all that one reading allows and have yet to be told apart."""
        self.last_cover = stamp
        if self.trusted:
            return None
        if not search.found.hypotheses:
            self.lost = True
            return None
        self.covered = self.covered or search.found.complete
        self.witnesses = {
            kind: one if one.scans else one._replace(trouble=0.0) for kind, one in self.witnesses.items()
        }
        return -self.handicap

    def review(self, search: Search, stamp: float) -> float | None:
        """Returns what to add to the log masses of the places found, or None if they are to be ignored."""
        found, leader = search.found, search.verdict
        best = found.hypotheses[0] if found.hypotheses else None
        promising = best is not None and best.proof > PROMISING
        self.last_search = stamp
        self.pause = min(2 * self.pause, _LONGEST_TRUSTED_PAUSE if self.trusted else _LONGEST_PAUSE)
        if self.trusted:
            if not self.doubt.is_confirmed_by(search):
                self.doubt = self.doubt.dispelled()
                if best and search.leader and best.proof > _STANDS_OUT and not is_rival(best, search.leader):
                    self.vouched_until = stamp + _VOUCHED
                self.strikes, self.pause = 0, max(self.pause, 20 * found.effort)
                return None
            self.strikes, self.pause = self.strikes + 1, _SHORTEST_PAUSE
            if self.strikes < _STRIKES:
                return None
            self._give_up(stamp)
        self.lost = self.lost or best is None or (best.support < 0 and not promising)
        if best is None:
            return None
        if promising and found.complete and self.repeat_worth > 0.1:
            self.pause = _SHORTEST_PAUSE
        if leader is None or leader.support < 0:
            self.handicap = min(self.handicap, _LAST_SEEN)
        shift = -self.handicap - (leader.evidence if leader else best.log_mass)
        if self.handicap == _MISSED:  # It holds for all of them together.
            shift -= math.log(len(found.hypotheses))
        self.covered, self.scanned = self.covered or found.complete, self.scanned or found.complete
        self.handicap = max(self.handicap, _MISSED if found.complete else _NO_HANDICAP)
        return shift

    def worth_of_search(self, odom: Pose) -> float:
        """What a search from here counts for, up to 1. All those from one spot count for 2."""
        moved = views(between(self.searched_from, odom)) if self.searched_from else 1.0
        if moved >= 1:
            self.searched_from, self.repeat_worth = odom, 1.0
        else:
            self.repeat_worth /= 2
        return self.repeat_worth

    def crown(
        self, hypotheses: Sequence[Hypothesis], verdict: Verdict | None, may_search: bool, stamp: float
    ) -> bool:
        """Trust the leader, if it has clearly won."""
        if not hypotheses or verdict is None or verdict.contradicts or not self._is_ahead(hypotheses):
            return False
        if len(self.witnesses) > 1 and any(one.trouble for one in self.witnesses.values()):
            return False
        leader, searching = hypotheses[0], may_search or self.has_lidar  # A lidar searches as a check.
        needed = PROVEN * (1 + self.false_winners * self.has_lidar)
        if not (self.covered and leader.proof >= needed if searching else leader.support >= _WELL_SUPPORTED):
            return False
        self.trusted, self.lost, self.strikes, self.doubt = True, False, 0, Doubt()
        self.crowned_at = stamp
        self.witnesses = {kind: one._replace(trouble=0.0) for kind, one in self.witnesses.items()}
        return True

    def status(self, hypotheses: Sequence[Hypothesis]) -> Status:
        if self.trusted:
            rivalled = len(hypotheses) > 1 and rival_mass(hypotheses) > _RIVALLED
            sure = self._is_narrow(hypotheses[0]) and not rivalled and not self._is_disputed(0.5)
            return Status.TRACKING if sure else Status.AMBIGUOUS
        if (
            hypotheses
            and hypotheses[0].support > _WELL_SUPPORTED * self.lost
            and not self._is_ahead(hypotheses)
        ):
            return Status.AMBIGUOUS
        return Status.LOST if self.lost else Status.SEARCHING

    def _is_disputed(self, trouble: float) -> bool:
        """Whether a sensor other than a lidar has this much trouble."""
        return any(one.trouble >= trouble and not one.scans for one in self.witnesses.values())

    def _is_ahead(self, hypotheses: Sequence[Hypothesis]) -> bool:
        return self._is_narrow(hypotheses[0]) and rival_mass(hypotheses) <= 1 / _WINNING_ODDS

    def _is_narrow(self, leader: Hypothesis) -> bool:
        return leader.spread <= self.tolerance and leader.covariance.item(2, 2) <= _YAW_TOLERANCE**2
