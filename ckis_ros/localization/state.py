"""All that passes from one update to the next."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ckis_ros.geometry.se2 import IDENTITY, Pose, compose
from ckis_ros.localization.hypothesis import Hypothesis
from ckis_ros.localization.motion import Step
from ckis_ros.localization.odometry import Reading, steps_to
from ckis_ros.localization.searcher import Search
from ckis_ros.localization.sensors.base import Measurement, Verdict, kind_of
from ckis_ros.localization.tuning import Tuning
from ckis_ros.localization.watchdog import Watchdog

_SOURCE_MEMORY = 10.0  # Seconds for which a silent anchor still counts among the sources of its kind.


@dataclass
class State:
    """Fields are replaced, never changed in place, so that a copy is cheap. The watchdog is copied too."""

    hypotheses: Sequence[Hypothesis] = ()
    #: When and where, by odometry, the hypotheses hold. None: at the next update.
    anchor: Reading | None = None
    #: From the last scan that was built on to the anchor, if other measurements came since.
    unscanned: Step | None = None
    #: The latest odometry.
    reading: Reading | None = None
    #: The user's last pose, and its anchor.
    given: tuple[Hypothesis, Reading | None] | None = None
    #: Each source's latest stamp, and its kind.
    heard: Mapping[str, tuple[float, str]] = field(default_factory=dict)
    #: The last search that was taken in.
    search: Search | None = None
    asked_to_search: bool = False
    watchdog: Watchdog = field(default_factory=Watchdog)
    tuning: Tuning = field(default_factory=Tuning)
    shared_error: tuple[float, float, float] = (0.0, 0.0, 0.0)
    turn: int = 0
    relocations: int = 0

    def copy(self) -> "State":
        twin = State(*vars(self).values())
        twin.watchdog = Watchdog(*vars(self.watchdog).values())
        return twin

    def advance(self, stamp: float, odom: Pose, scanned: bool) -> tuple[Reading, list[Step], Step]:
        """Take in odometry. Returns it; how the base may have moved since the anchor, the likeliest first;
        and the step since the last scan that was built on."""
        last, anchor = self.reading or Reading(stamp, odom), self.anchor
        steps, self.reading = steps_to(last, anchor.pose if anchor else last.pose, stamp, odom)
        self.turn += 1
        if anchor is None:
            self.anchor = anchor = self.reading
            steps = [Step(IDENTITY, 0.0)]
        if len(steps) > 1:  # Odometry from before a leap says nothing of what is after it.
            self.given = None
        elif self.given and (self.given[1] is None or self.given[1].stamp == -math.inf):
            self.given = self.given[0], Reading(stamp, anchor.pose)

        seconds = stamp - anchor.stamp
        if not scanned and math.isfinite(seconds):  # Noise since the anchor, not since an unused scan.
            steps = [step._replace(seconds=max(seconds, 0.0)) for step in steps]
        if earlier := self.unscanned:
            return (
                self.reading,
                steps,
                Step(compose(earlier.delta, steps[0].delta), earlier.seconds + seconds),
            )
        return self.reading, steps, Step(steps[0].delta, seconds)

    def observe(self, measurement: Measurement, verdict: Verdict, now: Reading, source: str) -> None:
        """Tell the watchdog what was said of the leader, and learn the sensor's noise from it."""
        kind, stamp = kind_of(measurement), now.stamp
        seconds = stamp - self.heard[source][0] if source in self.heard else 0.0
        self.heard = {**self.heard, source: (stamp, kind)}
        if not measurement.repeats:  # Anchors share one patience, however many they are.
            since = stamp - _SOURCE_MEMORY
            seconds /= sum([other == kind and when > since for when, other in self.heard.values()])
        failed = self.watchdog.observe(measurement, verdict, stamp, seconds)
        self.shared_error = self.watchdog.shared_error() or self.shared_error
        if failed:  # Perhaps it is the noise that has changed.
            self.tuning = Tuning()
            self.tuning.apply(measurement)
        else:
            self.tuning = self.tuning.after_verdict(measurement, verdict, now)
