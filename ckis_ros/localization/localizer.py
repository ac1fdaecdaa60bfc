"""The localizer: odometry and measurements in, a posterior and a status out."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry.se2 import Pose, compose
from ckis_ros.localization import stored
from ckis_ros.localization.contest import Stakes, contest
from ckis_ros.localization.estimate import RELOCATION, Estimate, Status
from ckis_ros.localization.hypothesis import PROVEN, Hypothesis, gaussian, is_rival, settle
from ckis_ros.localization.maps.distance_field import MapField
from ckis_ros.localization.motion import Step
from ckis_ros.localization.novelty import is_news, novelty, nudged
from ckis_ros.localization.odometry import Reading
from ckis_ros.localization.searcher import Searcher, admit
from ckis_ros.localization.sensors.base import Measurement, Silence, Verdict
from ckis_ros.localization.sensors.lidar import Scan, ScanOnMap, coarse_map
from ckis_ros.localization.sensors.places import within
from ckis_ros.localization.settings import Settings
from ckis_ros.localization.splitting import other_headings
from ckis_ros.localization.state import State
from ckis_ros.localization.summary import summarise
from ckis_ros.localization.tuning import Tuning
from ckis_ros.localization.update import Occasion, Outcome, Updater
from ckis_ros.localization.watchdog import Watchdog
from ckis_ros.numerics.arrays import Floats

_FLOOR_CHANGE_SECONDS = 60.0  # A pose given this long before a new map may have been meant for it.
_REMEMBERED = PROVEN + 6  # The proof that a remembered pose starts with: it may fit a little poorly.
_MOST_PARTS = 125  # Splitting stops at this many hypotheses,
_WORTH_SPLITTING = -7.0  # and leaves those with a lower log mass whole.


class Localizer:
    """Not thread-safe. With a `background` executor searches run on it; without, inline and repeatably."""

    def __init__(self, settings: Settings, seed: int, background: Executor | None = None) -> None:
        self._seed = seed
        self.settings = settings
        self._searcher = Searcher(background)
        self._field: MapField | None = None
        self._state = State()

    @property
    def settings(self) -> Settings:
        return self._settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._settings = settings
        self._updater = Updater(settings, self._seed)
        self._levels = np.array(settings.quantile_levels, np.float64)

    def update(
        self, stamp: float, odom: Pose, measurement: Measurement | Scan | None, source: str
    ) -> Estimate:
        """Fuse a measurement taken at `stamp` seconds, when odometry read `odom`. Stamps must ascend.

        Without one, the estimate follows odometry alone.
        """
        state, watchdog = self._state, self._state.watchdog
        if isinstance(measurement, Scan):
            measurement = ScanOnMap(measurement, self._field)
        measurement = measurement or Silence()
        before, was_trusted, scanned = state.hypotheses, watchdog.trusted, measurement.repeats
        now, steps, unscanned = state.advance(stamp, odom, scanned)
        if len(steps) > 1:  # Odometry has leapt, so what a search finds could not be brought up to now.
            self._searcher.cancel()

        hypotheses, leader = self._weigh(steps, unscanned, measurement)
        verdict = leader.verdict if leader else None
        if verdict:
            state.observe(measurement, verdict, now, source)
        hypotheses, verdict = self._search(hypotheses, measurement, verdict, now)
        if not watchdog.trusted and watchdog.crown(hypotheses, verdict, self._may_search(), stamp):
            hypotheses = [one for one in hypotheses if not is_rival(one, hypotheses[0])]
            state.asked_to_search = False

        steady = was_trusted == watchdog.trusted
        if not (scanned and steady and len(steps) == 1) or is_news(before, unscanned.delta, hypotheses):
            state.hypotheses, state.anchor, state.unscanned = hypotheses, now, None if scanned else unscanned
            if leader and leader.prior.linear and steady:
                state.tuning = state.tuning.after_update(
                    measurement, leader, steps[0].seconds, now, was_trusted
                )
        elif leader and len(before) == 1 and state.hypotheses is before:
            state.hypotheses = [nudged(before[0], leader.prior.mean, leader.hypothesis)]
        if watchdog.trusted and (not was_trusted or _has_jumped(before[0], steps, hypotheses[0])):
            state.relocations += 1
        return self._estimate(hypotheses, verdict)

    def set_pose(self, pose: Pose, covariance: Floats, odom: Pose | None) -> None:
        """The user's pose, which held when odometry read `odom`, or holds at the next update. It wins."""
        given = gaussian(pose, covariance, self._settings.extras)._replace(guess=True)
        self._start([given, *other_headings(given)], Watchdog(trusted=True))
        state = self._state
        state.anchor = Reading(state.reading.stamp if state.reading else -math.inf, odom) if odom else None
        state.given = given, state.anchor

    def set_map(self, field: MapField) -> None:
        """Keeps a trusted pose, and checks it against the new map."""
        state, replaced = self._state, self._field is not None
        self._field = field
        if not replaced:
            return
        given, stamp = state.given, state.reading.stamp if state.reading else -math.inf
        if given and given[1] and stamp > given[1].stamp + _FLOOR_CHANGE_SECONDS:
            given = None
        if state.watchdog.trusted and not (given and state.watchdog.was_lost):
            self._start([one._replace(guess=True) for one in state.hypotheses], Watchdog(trusted=True))
        elif given:  # It failed on the old map, so it was meant for this one.
            self._remember([given[0]], trusted=False)
            state.anchor = given[1]
        else:
            self._start([], Watchdog(), state.asked_to_search)

    def relocalize(self) -> None:
        """Forget the pose, and search."""
        if self._field and not coarse_map(self._field, self._settings.search_region).area:
            where = " inside search_region" if self._settings.search_region else ""
            raise InputError(f"cannot search for the robot: the map has no free cell{where}")
        self._start([], Watchdog(), asked_to_search=True)
        self._state.given = None

    def restart_clock(self) -> None:
        """Time and odometry start afresh. The robot is probably where it was, but that needs checking."""
        old = self._state
        unused = old.given is not None and bool(old.hypotheses) and old.hypotheses[0] is old.given[0]
        self._state = State(shared_error=old.shared_error, relocations=old.relocations)
        if old.watchdog.trusted:
            self._remember(old.hypotheses, trusted=unused)
        else:
            self._start([], Watchdog(), old.asked_to_search)

    def export(self) -> dict[str, Any] | None:
        """The posterior as plain JSON values, if it is trusted."""
        state = self._state
        return stored.export(state.hypotheses, self._settings.extras) if state.watchdog.trusted else None

    def resume(self, exported: Any, trusted: bool) -> None:
        """Carry on from `export`. Unless `trusted`, nothing is drivable until measurements confirm it."""
        self._remember(stored.restore(exported, self._settings.extras), trusted)
        self._state.anchor = self._state.given = None

    def snapshot(self) -> State:
        return self._state.copy()

    def rewind(self, snapshot: State) -> None:
        search = self._searcher.collected
        self._state = snapshot.copy()
        if search and search is not snapshot.search:
            self._searcher.put_back(search)

    def _remember(self, hypotheses: Sequence[Hypothesis], trusted: bool) -> None:
        guesses = [one._replace(guess=True, support=0.0, proof=_REMEMBERED) for one in hypotheses]
        self._start(guesses, Watchdog(trusted=True) if trusted else Watchdog.for_remembered_pose())

    def _start(
        self, hypotheses: Sequence[Hypothesis], watchdog: Watchdog, asked_to_search: bool = False
    ) -> None:
        self._searcher.cancel()
        state = self._state
        state.hypotheses, state.watchdog, state.asked_to_search = hypotheses, watchdog, asked_to_search
        state.tuning = Tuning(sensors=state.tuning.sensors)

    def _may_search(self) -> bool:
        return self._settings.auto_relocalize or self._state.asked_to_search

    def _weigh(
        self, steps: Sequence[Step], unscanned: Step, measurement: Measurement
    ) -> tuple[Sequence[Hypothesis], Outcome | None]:
        """Update every hypothesis and its mass. Returns them settled, and what became of the leader."""
        state, parents, on_trial = self._state, self._state.hypotheses, not self._state.watchdog.trusted
        contested, scanned = on_trial or len(parents) > 1, measurement.repeats
        occasion = Occasion(measurement, state.turn, contested, state.tuning.apply(measurement))
        proves = on_trial and state.watchdog.accepts_proof(measurement)
        if not parents:
            return (), None
        faint = sum([one.guess and one.log_mass <= _WORTH_SPLITTING for one in parents[1:]])
        room = _MOST_PARTS // (len(parents) - faint)
        families = [
            self._updater.absorb(one, steps, occasion, room if one.log_mass > _WORTH_SPLITTING else 1)
            for one in parents
        ]
        if contested or len(families[0]) > 1:
            return contest(parents, families, Stakes(scanned, novelty(unscanned) if scanned else 1.0, proves))
        sole = families[0][0]
        return [sole.hypothesis.unrivalled()], sole

    def _search(
        self,
        hypotheses: Sequence[Hypothesis],
        measurement: Measurement,
        verdict: Verdict | None,
        now: Reading,
    ) -> tuple[Sequence[Hypothesis], Verdict | None]:
        """Start a search if one is due, and take in the places that a finished one found."""
        state, watchdog, searcher = self._state, self._state.watchdog, self._searcher
        if (
            watchdog.wants_search(now.stamp, hypotheses, measurement, verdict)
            and not searcher.busy
            and (self._may_search() or (measurement.repeats and hypotheses))  # Then only as a check.
        ):
            searcher.start(measurement, self._settings, now, hypotheses[0] if hypotheses else None)
        last, region = state.search, self._settings.search_region
        if region and last and not last.scanned and watchdog.covered and not watchdog.trusted:
            # Its places were broad, and later readings may have drawn some out of the region.
            hypotheses = within(hypotheses, region, math.dist(last.reading.pose[:2], now.pose[:2]))
        search = searcher.collect()
        if search is None:
            return hypotheses, verdict
        state.search = search
        shift = (watchdog.review if search.scanned else watchdog.review_cover)(search, now.stamp)
        if shift is None:
            return hypotheses, verdict
        places = search.places_at(now, self._updater, Occasion(measurement, state.turn), shift)
        if search.scanned:
            worth = watchdog.worth_of_search(search.reading.pose)
            hypotheses = admit(hypotheses, places, worth, self._may_search())
        else:
            hypotheses = settle([*hypotheses, *places])
        state.hypotheses, state.anchor = hypotheses, now
        return hypotheses, measurement.judge(hypotheses[0].mean)

    def _estimate(self, hypotheses: Sequence[Hypothesis], verdict: Verdict | None) -> Estimate:
        watchdog = self._state.watchdog
        status = watchdog.status(hypotheses)
        if not hypotheses and not self._may_search():
            status = Status.WAITING
        posterior = summarise(hypotheses, self._state.shared_error, self._levels) if hypotheses else None
        return Estimate(
            status, posterior, watchdog.trusted, verdict.fit if verdict else math.nan, self._state.relocations
        )


def _has_jumped(before: Hypothesis, steps: Sequence[Step], after: Hypothesis) -> bool:
    """Whether the leader is further from where odometry leads than a correction explains."""
    start, end = before.mean.tolist(), after.mean.tolist()[:2]
    if math.dist(start[:2], end) + math.hypot(*steps[0].delta[:2]) < RELOCATION:
        return False
    gap = min([math.dist(compose(start, step.delta)[:2], end) for step in steps])
    return gap > RELOCATION and gap > 3 * after.spread
