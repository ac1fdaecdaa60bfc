"""The odds that the robot is at none of the hypotheses.

Beside its hypotheses, the posterior has a component `elsewhere`, with a mass and no particles. Mass leaks to
it when the robot may have been carried away, each reading moves mass between it and the hypotheses by a
likelihood ratio, and a search turns some of it into new hypotheses.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ckis_ros.localization.sensors.base import Measurement, kind_of
from ckis_ros.localization.trust.phase import Phase
from ckis_ros.localization.trust.policy import POLICY
from ckis_ros.localization.trust.sensors import SensorRecord, weigh_agreement

CARRIED = "The scene changed all at once, as it does when the robot is carried away"
MAP_CONTRADICTS = "The scans went on contradicting the map"
BETTER_PLACE = "Another place on the map fits the scans far better"
TOO_UNSURE = "The position is less sure than max_position_sigma"
NOTHING_FITS = "No place on the map fits the measurements"

_NEW_RECORD = SensorRecord()


class View(NamedTuple):
    """What a sensor that looks at the map makes of the leader."""

    ratio: float  #: log p(view | here) - log p(view | elsewhere)
    weight: float  #: The share of a new view that it is, besides being the present one.
    judged: float  #: The share of it on which the map has anything to say.
    on_track: bool
    narrowing: float  #: Nats that prove nothing, since the view itself picked the pose from a wide prior.


@dataclass
class TrustMonitor:
    """Its fields are replaced, never changed in place, so that a copy is cheap."""

    phase: Phase = Phase.SEARCHING
    elsewhere: float = 0.0  #: Log odds, against all the hypotheses together.
    view: float = 0.0  #: The nats by which the present view has lowered them.
    viewed: bool = False  #: Whether there has been a view.
    judged: float = 1.0  #: The share of it on which the map had anything to say.
    verified: bool = False  #: Whether the map has ever explained one.
    sensors: Mapping[str, SensorRecord] = field(default_factory=dict)  #: Those at work, by kind.
    covered: bool = False  #: Whether the last search left no place out.
    pinned: bool = False  #: Whether the track starts at a very sure pose, and has had no break since.
    unsearched: float = math.inf  #: Metres driven since the last search of the map,
    search_odds: float = 0.0  #: and the log odds that searches from there have given the leader.
    pause: float = POLICY.shortest_pause
    next_search: float = -math.inf
    doubt: str = ""  #: What began to speak against the pose.

    def allow_for_being_carried(self, log_odds: float) -> None:
        if log_odds > POLICY.unbroken:
            self.pinned, self.unsearched, self.doubt = False, math.inf, CARRIED
            self.pause, self.next_search = POLICY.shortest_pause, -math.inf
        # Only the likeliest moment counts. A sum over all of them would wear down a robot that stays parked.
        self.elsewhere = max(self.elsewhere, log_odds - self.view)

    def hear(self, measurement: Measurement, stamp: float, faulty: bool = False) -> None:
        """Note that a sensor is at work, or is sending readings that show a fault."""
        kind = kind_of(measurement)
        record = self.sensors.get(kind, _NEW_RECORD)
        sensors = {name: one for name, one in self.sensors.items() if one.until > stamp}
        sensors[kind] = record.failed(stamp) if faulty else record.heard(measurement, stamp)
        self.sensors = sensors

    def weigh_view(self, view: View) -> None:
        worth = self.view_worth(view.ratio, view.on_track)
        lasting = max(worth, -POLICY.changed_room)
        self.verified |= view.ratio >= POLICY.explained
        if not self.verified:
            # A pose that was placed by eye and then aligned fits some walls of any map.
            beyond_chance = view.ratio - POLICY.placed_by_eye * view.judged
            lasting = min(lasting, max(beyond_chance, -POLICY.unproven_view))
        picking = min(view.narrowing, max(view.ratio, 0.0))
        self._shift(self.view - worth - view.weight * lasting + picking, MAP_CONTRADICTS)
        self.view, self.viewed, self.judged = worth, True, view.judged
        self.unsearched += view.weight * POLICY.view_metres
        if self.phase is Phase.TRUSTED and view.ratio >= POLICY.explained:
            self.pause = POLICY.shortest_pause

    def view_worth(self, ratio: float, on_track: bool) -> float:
        """A place that was picked for fitting goes on fitting for a while, right or not. So until it is
        trusted, views can only speak against it, and it takes a search to speak for it."""
        return min(ratio, POLICY.look_alike if on_track and self.phase is not Phase.LOST else 0.0)

    def weigh_reading(self, measurement: Measurement, stamp: float, agreement: float) -> None:
        """Take in an independent reading, and note that its sensor is at work."""
        kind = kind_of(measurement)
        update = weigh_agreement(self.sensors.get(kind, _NEW_RECORD), measurement, stamp, agreement)
        self.hear(measurement, stamp)
        record, against = self.sensors[kind], -update.log_ratio
        if record.tolerance > self.tolerance:
            against = min(against, POLICY.broken_sensor - record.objection)
        if not self.confirms(measurement):
            against = max(against, -record.objection)
        objection = max(record.objection + against, 0.0)
        self.sensors = {**self.sensors, kind: record._replace(fault=update.fault, objection=objection)}
        self._shift(against, f"The readings of {measurement.input or kind} went on contradicting the pose")

    def confirms(self, measurement: Measurement) -> bool:
        """Whether this sensor's agreeing shows a pose to be right, or only withdraws its objection."""
        record = self.sensors.get(kind_of(measurement), _NEW_RECORD)
        placed = measurement.reference_points is None or len(record.reference_points) > 1
        # It may see only the position, while a finer sensor's view contradicts the heading.
        overruled = self.view < 0 and measurement.tolerance > self.tolerance
        return placed and self.is_fine(measurement) and not overruled

    def is_fine(self, measurement: Measurement) -> bool:
        return measurement.tolerance <= max(POLICY.confirming_metres, self.tolerance)

    @property
    def tolerance(self) -> float:
        """That of the finest sensor at work."""
        return min([one.tolerance for one in self.sensors.values()], default=math.inf)

    @property
    def prior_of_places(self) -> float:
        """The log odds of all that a search could find, before the present view.

        A kidnapping between places that look alike breaks no scene, and views go on agreeing with the old
        pose for a while. So a search from a new spot has some chance, unless the map is blank here.
        """
        fresh = self.unsearched >= POLICY.search_metres and self.judged > 0.5
        unseen = POLICY.unseen_kidnapping if fresh else -math.inf
        return max(self.elsewhere + max(self.view, 0.0), unseen)

    @property
    def contested(self) -> bool:
        """Whether a coarse sensor goes on contradicting a pose that a finer one supports. Either it is
        broken, or the robot is at a place that looks the same to the finer one."""
        return any(one.objection > POLICY.broken_sensor - 1 for one in self.sensors.values())

    def have_sensors_failed(self, stamp: float) -> bool:
        """Whether every sensor that is heard has been at fault for too long to drive on."""
        since = max([one.faulty_since for one in self.sensors.values()], default=math.inf)
        return stamp > since + POLICY.fault_timeout

    def wants_search(self, measurement: Measurement, stamp: float, leader_view: float) -> bool:
        """Whether a search is due, and the best that it could find would rival the hypotheses."""
        if stamp < self.next_search:
            return False
        if not measurement.searches_map:
            return self.phase is not Phase.TRUSTED and self.elsewhere >= 0 and self.is_fine(measurement)
        lead = measurement.sharpness * (measurement.best_ratio - max(leader_view, 0.0))
        best_odds = self.prior_of_places + lead
        return self.phase is not Phase.TRUSTED or best_odds > POLICY.worth_a_search or self.contested

    def schedule_search(self, stamp: float, effort: float) -> None:
        """After a search that took about `effort` seconds."""
        trusted = self.phase is Phase.TRUSTED
        self.next_search = stamp + max(self.pause, (20 if trusted else 4) * effort)
        self.pause = min(2 * self.pause, POLICY.longest_trusted_pause if trusted else POLICY.longest_pause)

    def _shift(self, nats: float, cause: str) -> None:
        self.elsewhere = min(max(self.elsewhere + nats, -POLICY.certain), POLICY.certain)
        if self.elsewhere < POLICY.unbroken and self.phase is Phase.TRUSTED:
            self.doubt = ""
        elif nats > 0 and not self.doubt:
            self.doubt = cause
