"""The localizer: odometry and measurements in, a posterior and a status out."""

import math
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry.se2 import Pose, between, compose, inverse
from ckis_ros.geometry.space import PLANE
from ckis_ros.localization import stored
from ckis_ros.localization.admission import admit
from ckis_ros.localization.belief import Belief, tracked_belief
from ckis_ros.localization.calibration.lidars import Calibration
from ckis_ros.localization.estimate import Estimate, Status
from ckis_ros.localization.filter.compression import Compressed
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.filter.merging import narrowing
from ckis_ros.localization.filter.mixture import Prior, join
from ckis_ros.localization.filter.splitting import other_headings
from ckis_ros.localization.filter.summary import summarise
from ckis_ros.localization.filter.update import Sampler
from ckis_ros.localization.learning import LearnedNoise
from ckis_ros.localization.motion.base import USUAL, Control
from ckis_ros.localization.motion.lidar_odometry import LidarOdometry, Odometer, interrupted
from ckis_ros.localization.motion.novelty import Novelty
from ckis_ros.localization.sensors.base import Approximation, MapModel, Measurement, Unusable
from ckis_ros.localization.settings import Settings
from ckis_ros.localization.state import GivenPose, State
from ckis_ros.localization.trust import monitor
from ckis_ros.localization.trust.masses import Standing, reweight
from ckis_ros.localization.trust.monitor import TrustMonitor, View
from ckis_ros.localization.trust.phase import Assessment, Phase, next_phase, status
from ckis_ros.localization.trust.policy import POLICY
from ckis_ros.localization.trust.search import Search, Searcher
from ckis_ros.localization.trust.sensors import shared_error
from ckis_ros.numerics.arrays import Floats

_FLOOR_CHANGE_SECONDS = 60.0  # A pose given this long before a new map may have been meant for it.
_AGREEMENT_METRES, _AGREEING_FIT = (
    2.0,
    0.75,
)  # The map agrees while the fit over so many metres is above this.
_BLAME_SECONDS = 3.0  # A loss this soon after the scene changed wholly is put down to that.
_NO_RATIOS = np.empty(0)
_NOTHING = Unusable()


class _Outcome(NamedTuple):
    """What became of a reading."""

    fit: float = math.nan
    unusable: Unusable | None = None
    compression_error: float = 0.0


class Localizer:
    """A particle filter over the robot's pose, and the judgement of whether its answer can be driven on.

    Call it from one thread. With a `background` executor searches run on it; without, inline and repeatably.
    """

    def __init__(self, settings: Settings, seed: int, background: Executor | None = None) -> None:
        self._seed = seed
        self.settings = settings
        self._searcher = Searcher(background)
        self._map: MapModel | None = None
        self._state = State()

    @property
    def settings(self) -> Settings:
        return self._settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._settings, self.layout = settings, StateLayout(PLANE, settings.extras)
        self._motion = LidarOdometry(settings, self.layout)
        self._sampler = Sampler(self.layout, settings.compression_budget, self._seed)
        self._levels, self._is_angle = (
            np.array(settings.quantile_levels, np.float64),
            self.layout.space.is_angle,
        )

    def update(self, stamp: float, odom: Pose | None, reading: Measurement | None, source: str) -> Estimate:
        """Fuse a reading taken at `stamp` seconds, when odometry read `odom`. Stamps must ascend.

        `odom` is None for a robot that has no odometry. With no reading, the estimate is dead-reckoned.
        """
        state = self._state
        reading = state.calibration.timed(reading, source)
        measurement = reading and reading.on_map(self._map, state.odometer.velocity)
        control = self._move(stamp, odom, measurement, source)
        outcome = _Outcome(unusable=Unusable(control.fault) if control.fault or not measurement else None)
        if state.belief:
            outcome = self._filter(state.belief, control, stamp, measurement, outcome.unusable)
        elif measurement and not outcome.unusable:
            state.noise.tune(measurement)
            state.trust.hear(measurement, stamp)
        if not outcome.unusable:
            state.calibration = state.calibration.after(measurement, source, state.odometer, state.belief)
        searched = bool(measurement and not outcome.unusable) and self._search(stamp, measurement)
        return self._assess(stamp, control, measurement, outcome, searched)

    def follow(self, stamp: float, reading: Measurement | None, source: str) -> Estimate:
        """Take only the motion from a reading: for a robot with no odometry, and no map or pose yet."""
        state = self._state
        reading = state.calibration.timed(reading, source)
        control = self._move(stamp, None, reading and reading.off_map(state.odometer.velocity), source)
        state.novelty = Novelty()  # The map has had none of these views.
        if state.belief:
            self._dead_reckon(state.belief, control)
        return self._assess(stamp, control, None, _Outcome(unusable=Unusable(control.fault)), False)

    def _filter(
        self,
        belief: Belief,
        control: Control,
        stamp: float,
        measurement: Measurement | None,
        unusable: Unusable | None,
    ) -> _Outcome:
        """One step of the filter, for all hypotheses at once."""
        state, scales = self._state, self._state.noise.process.scales
        if measurement and not unusable:
            state.noise.tune(measurement)
            prior = self._motion.predict(
                belief.mixture, control._replace(guessed=True) if state.rough else control, scales
            )
            approximation = measurement.approximate(prior, belief.standing.log_masses, state.novelty.worth)
            if isinstance(approximation, Approximation):
                posterior = self._sampler.update(
                    approximation.proposal, state.updates
                )  # Propose, weigh, compress.
                fit = self._reweight(belief, control, stamp, measurement, approximation, posterior)
                state.rough = False
                return _Outcome(fit, None, posterior.error)
            unusable = approximation
        assert unusable
        self._dead_reckon(belief, control)
        if measurement and (unusable.fault or unusable.expected):
            state.trust.hear(measurement, stamp, faulty=bool(unusable.fault))
        return _Outcome(unusable=unusable)

    def _move(self, stamp: float, odom: Pose | None, measurement: Measurement | None, source: str) -> Control:
        """Follow the base, and allow for its having been carried away."""
        state, view = self._state, measurement.view if measurement else None
        control, state.odometer = self._motion.advance(
            state.odometer, stamp, odom, view, source, state.noise.process.scales
        )
        state.updates += 1
        if state.odometer.unconfirmed:
            state.scene_changed = stamp
        state.trust.allow_for_being_carried(control.carried)
        if control.guessed or control.carried > POLICY.unbroken:
            self._searcher.cancel()  # What it finds could not be brought up to now.
            state.novelty, state.rough = Novelty(), state.rough or control.guessed
        if view is not None:
            state.novelty = state.novelty.after(state.odometer.pose)
        if state.given and state.given.stamp is None:
            held = compose(state.odometer.pose, inverse(control.steps[0].delta))
            state.given = GivenPose(state.given.belief, stamp, held)
        return control

    def _dead_reckon(self, belief: Belief, control: Control) -> None:
        state, control = self._state, control._replace(guessed=False)
        prior = self._motion.predict(belief.mixture, control, state.noise.process.scales)
        posterior = self._sampler.coast(prior, state.updates)
        self._learn(belief, control, None, prior, posterior, 0)
        standing = belief.standing
        if len(control.steps) > 1:
            log_masses = standing.log_masses[prior.parents] + prior.log_shares
            standing = Standing(log_masses, standing.views[prior.parents], standing.tracked[prior.parents])
        state.belief = Belief(posterior.mixture, standing)
        if len(control.steps) > 1:
            state.belief = state.belief.select(np.arange(len(log_masses))).settled(
                state.trust, self._is_angle
            )

    def _reweight(
        self,
        belief: Belief,
        control: Control,
        stamp: float,
        measurement: Measurement,
        approximation: Approximation,
        posterior: Compressed,
    ) -> float:
        """Move mass between the hypotheses, and between them and `elsewhere`. Returns the leader's fit."""
        state, trust = self._state, self._state.trust
        prior, rows, ratios = (
            approximation.proposal.prior,
            approximation.proposal.guides.rows,
            approximation.view_ratios,
        )
        weight = min(state.novelty.metres / POLICY.view_metres, 1.0)
        new = reweight(
            belief.standing,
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
            narrowed = narrowing(prior, rows.item(leader), posterior.mixture, leader, self._is_angle)
            view, tracked = new.standing.views.item(leader), new.standing.tracked.item(leader)
            trust.weigh_view(View(view, weight, approximation.judged, tracked, narrowed))
            state.agreement += min(state.novelty.worth / 4, 1.0) / _AGREEMENT_METRES * (fit - state.agreement)

        linear = rows.item(leader) == 0 and prior.log_shares.item(0) == 0
        if approximation.scatters is not None:
            scatter = approximation.scatters[leader]
            state.noise = state.noise.after_reading(measurement, fit, scatter, state.odometer.velocity)
            linear = linear and not math.isnan(scatter.item(0))
        self._learn(belief, control, measurement, prior, posterior, leader if linear else None)
        state.belief = Belief(posterior.mixture, new.standing).settled(trust, self._is_angle)
        return fit

    def _learn(
        self,
        belief: Belief,
        control: Control,
        measurement: Measurement | None,
        prior: Prior,
        posterior: Compressed,
        row: int | None,
    ) -> None:
        """Learn process noise, if the leader became hypothesis `row` by an update that was nearly linear."""
        state, predictor = self._state, self._motion.predictor
        if not predictor.calibrates:
            return
        if row is None:
            state.noise = state.noise.after_jump()
            return
        linear = predictor.linearise(belief.mixture, control, state.noise.process.scales)
        # Until a pose is trusted, a surprise is more likely the hypothesis's fault than the wheels'.
        velocity = (
            state.odometer.velocity if control.by_wheels and state.trust.phase is Phase.TRUSTED else None
        )
        state.noise = state.noise.after_step(
            measurement, prior, linear, posterior.mixture, row, control.seconds, velocity
        )

    def _search(self, stamp: float, measurement: Any) -> bool:
        """Start a search if one is due. Returns whether a finished one was taken in."""
        state, trust, searcher, region = (
            self._state,
            self._state.trust,
            self._searcher,
            self._settings.search_region,
        )
        belief = state.belief
        if belief:
            due = trust.wants_search(measurement, stamp, belief.standing.views.item(0))
        else:
            due = stamp >= trust.next_search and trust.is_fine(measurement)
        # Without leave to relocalize, a search of the map still serves to check a pose.
        if due and not searcher.busy and (self._may_search() or (belief and measurement.sharpness)):
            searcher.start(measurement, self.layout, region, stamp, state.odometer.pose)
        last = state.search
        if (
            region
            and belief
            and last
            and last.candidates.handicaps is None
            and trust.phase is not Phase.TRUSTED
        ):
            # Its places were broad, and later readings may have drawn some out of the region.
            state.belief = belief.within(region, math.dist(last.motion[:2], state.odometer.pose[:2]))
        if not searcher.busy or (searcher.in_background and not measurement.sharpness):
            return False
        try:
            if search := searcher.collect():
                self._take_in(search, stamp, measurement)
        except Exception:
            searcher.cancel()  # Or a rewind would bring it back, to fail again.
            raise
        return search is not None

    def _take_in(self, search: Search, stamp: float, measurement: Measurement) -> None:
        """Bring the places that a search found up to now, and set them beside the hypotheses."""
        state, candidates = self._state, search.candidates
        state.search = search
        state.trust.schedule_search(stamp, candidates.effort)
        if not len(candidates.poses):
            return
        control = self._motion.reckon(
            between(search.motion, state.odometer.pose), max(stamp - search.stamp, 0.0)
        )
        places = self.layout.hypotheses(candidates.poses, candidates.covariances)
        prior = self._motion.predict(places, control, state.noise.process.scales)
        approximation = measurement.approximate(prior, np.full(places.size, -np.inf), 1.0)
        if isinstance(approximation, Approximation):
            posterior = self._sampler.update(approximation.proposal, state.updates)
            belief = admit(state.belief, state.trust, candidates, approximation, posterior, measurement)
            state.belief = belief.settled(state.trust, self._is_angle)
            if approximation.view_ratios is not None:
                standing = state.belief.standing
                state.trust.view = state.trust.view_worth(standing.views.item(0), standing.tracked.item(0))

    def _assess(
        self,
        stamp: float,
        control: Control,
        measurement: Measurement | None,
        outcome: _Outcome,
        searched: bool,
    ) -> Estimate:
        """Step the state machine, and summarise."""
        state, trust = self._state, self._state.trust
        state.shared_error = shared_error(trust.sensors) or state.shared_error
        now = self._assessment()
        if now and trust.phase is Phase.TRUSTED and next_phase(trust.phase, now, searched) is Phase.LOST:
            self._give_up(now)
            now = self._assessment()
        if trust.phase is not Phase.TRUSTED and not outcome.unusable:
            trust.phase = (
                next_phase(trust.phase, now, searched) if now else Phase.LOST if searched else trust.phase
            )
            if trust.phase is Phase.TRUSTED:
                self._accept()
                now = self._assessment()
        word = status(trust.phase, now, self._may_search(), trust.have_sensors_failed(stamp))

        posterior, unusable = None, outcome.unusable
        if state.belief:
            shared = np.array(state.shared_error or (0.0,) * len(self._is_angle))
            mixture, log_masses = state.belief.mixture, state.belief.standing.log_masses
            posterior = summarise(
                mixture, log_masses, shared, self._levels, self._is_angle, outcome.compression_error
            )
        doubt = ""
        if word is Status.LOST or trust.phase is Phase.LOST:
            doubt = (
                monitor.TOO_UNSURE if trust.phase is Phase.TRUSTED else trust.doubt or monitor.NOTHING_FITS
            )
        return Estimate(
            status=word,
            posterior=posterior,
            drivable=trust.phase is Phase.TRUSTED and word in (Status.TRACKING, Status.AMBIGUOUS),
            fit=outcome.fit,
            relocations=state.relocations,
            confidence=now.leader if now else 0.0,
            usable=not unusable or unusable.expected,
            measurement=measurement,
            motion=state.odometer.pose,
            velocity=state.odometer.velocity,
            fault=unusable.fault if unusable else "",
            doubt=doubt,
            last_doubt=state.last_doubt,
            map_agrees=state.agreement > _AGREEING_FIT,
            step_covariance=control.steps[0].noises[USUAL],
            velocity_covariance=state.odometer.velocity_covariance,
            scanned=state.odometer.scanned.stamp if state.odometer.scanned else -math.inf,
        )

    def _assessment(self) -> Assessment | None:
        state = self._state
        shared = state.shared_error[0] + state.shared_error[1] if state.shared_error else 0.0
        widest = self._settings.max_position_sigma
        return state.belief and state.belief.assess(
            state.trust, self._is_angle, self._may_search(), widest, shared
        )

    def _give_up(self, now: Assessment) -> None:
        state, trust = self._state, self._state.trust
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
        state.belief = state.belief and state.belief.settled(trust, self._is_angle)

    def _accept(self) -> None:
        state, trust = self._state, self._state.trust
        assert state.belief
        state.relocations += not state.belief.standing.tracked.item(0)
        state.belief, state.asked_to_search = state.belief.accepted(self._is_angle), False
        trust.view, trust.doubt = trust.view_worth(state.belief.standing.views.item(0), True), ""
        trust.pause, trust.verified, state.agreement = POLICY.shortest_pause, True, 1.0

    def _may_search(self) -> bool:
        return self._settings.auto_relocalize or self._state.asked_to_search

    # Commands

    def set_pose(self, pose: Pose, covariance: Floats, odom: Pose | None) -> None:
        """The user's pose, which held when odometry read `odom`, or holds at the next update. It wins."""
        given = self.layout.hypotheses(np.array([pose]), covariance[None])
        log_masses = np.zeros(1)
        if self._motion.predictor.calibrates:
            # A radio or a receiver sees a wrong heading only as an error that grows smoothly, which would be
            # learned as noise. These rivals die, or one wins, within the first metres.
            given = join(given, other_headings(given))
            log_masses = np.append(0.0, np.full(given.size - 1, POLICY.wrong_heading))
        state, belief = self._state, tracked_belief(given, log_masses)
        self._start(belief, Phase.TRUSTED, POLICY.wrong_given_pose)
        state.trust.pinned = max(covariance[0, 0], covariance[1, 1]) <= 1.001 * POLICY.pinned_metres**2
        state.rough, state.given = not state.trust.pinned, GivenPose(belief)
        state.odometer = state.odometer.without_scene().holding_at(odom)

    def set_map(self, model: MapModel) -> None:
        """Keeps a trusted pose, and checks it against the new map."""
        state, replaced = self._state, self._map is not None
        self._map = model
        if not replaced:
            return
        given = state.given
        if given and given.stamp is not None and state.odometer.stamp > given.stamp + _FLOOR_CHANGE_SECONDS:
            given = None
        if given and given.failed and given.motion:  # It failed on the old map, so it was meant for this one.
            self._start(given.belief, Phase.SEARCHING, POLICY.wrong_given_pose)
            state.odometer = state.odometer._replace(offset=between(given.motion, state.odometer.pose))
        elif state.belief and state.trust.phase is Phase.TRUSTED:
            track = state.belief.select(np.flatnonzero(state.belief.standing.tracked))
            self._start(
                tracked_belief(track.mixture, track.standing.log_masses), Phase.TRUSTED, POLICY.wrong_new_map
            )
        else:
            self._start(None, asked_to_search=state.asked_to_search)
        state.rough = True

    def relocalize(self) -> None:
        """Forget the pose, and search."""
        if self._map and not self._map.has_room(self._settings.search_region):
            where = " inside search_region" if self._settings.search_region else ""
            raise InputError(f"cannot search for the robot: the map has no free cell{where}")
        self._start(None, asked_to_search=True)
        self._state.given = None

    def restart_clock(self) -> None:
        """Time and odometry start afresh. The robot is probably where it was, but that needs checking."""
        old = self._state
        self._state = state = State(shared_error=old.shared_error, relocations=old.relocations)
        state.calibration = old.calibration.restarted()
        if old.belief and old.given and old.given.stamp is None:  # It has yet to be used.
            self._start(old.belief, Phase.TRUSTED, POLICY.wrong_given_pose)
            state.rough = old.rough
        elif exported := self._export(old):
            self.resume(exported, trusted=False)
        else:
            self._start(None, asked_to_search=old.asked_to_search)

    def export(self) -> dict[str, Any] | None:
        """The posterior as plain JSON values, if it is trusted."""
        return self._export(self._state)

    def _export(self, state: State) -> dict[str, Any] | None:
        if not state.belief or state.trust.phase is not Phase.TRUSTED:
            return None
        track = state.belief.select(np.flatnonzero(state.belief.standing.tracked))
        exported = stored.export(stored.Stored(track, state.odometer.last_view()), self.layout)
        return {**exported, "timing": state.calibration.export()}

    @property
    def calibration(self) -> Calibration:
        return self._state.calibration

    def recall_timing(self, exported: dict[str, Any]) -> None:
        """Take the lidars' timing from an `export`, whatever becomes of its pose. Raises InputError."""
        self._state.calibration = self._state.calibration.recalling(exported.get("timing", {}))

    def resume(self, exported: Any, trusted: bool) -> None:
        """Carry on from `export`. Unless `trusted`, nothing is drivable until measurements confirm it."""
        restored, state = stored.restore(exported, self.layout), self._state
        self.recall_timing(exported)
        if trusted:
            self._start(restored.belief, Phase.TRUSTED, POLICY.wrong_given_pose)
        else:
            self._start(restored.belief, Phase.SEARCHING, -POLICY.certain / 2)
        state.odometer = Odometer() if trusted else interrupted(restored.view)
        state.rough, state.given = True, None

    def snapshot(self) -> State:
        return self._state.copy()

    def rewind(self, snapshot: State) -> None:
        search = self._searcher.collected
        self._state = snapshot.copy()
        if search and search is not snapshot.search:
            self._searcher.put_back(search)

    def _start(
        self,
        belief: Belief | None,
        phase: Phase = Phase.SEARCHING,
        elsewhere: float = 0.0,
        asked_to_search: bool = False,
    ) -> None:
        self._searcher.cancel()
        state = self._state
        state.belief, state.trust, state.asked_to_search = (
            belief,
            TrustMonitor(phase, elsewhere),
            asked_to_search,
        )
        state.noise, state.novelty, state.agreement = (
            LearnedNoise(sensors=state.noise.sensors),
            Novelty(),
            1.0,
        )
        state.rough, state.search = False, None
