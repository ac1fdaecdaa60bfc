"""The localizer: odometry and measurements in, a posterior and a status out."""

import math
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization import stored
from ckis_ros.localization.belief import Belief, tracked_belief
from ckis_ros.localization.calibration.lidars import Calibration
from ckis_ros.localization.estimate import Estimate
from ckis_ros.localization.evidence import adopt_posterior, dead_reckon
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.filter.mixture import join
from ckis_ros.localization.filter.splitting import other_headings
from ckis_ros.localization.filter.summary import summarise
from ckis_ros.localization.judgement import Judgement, judge
from ckis_ros.localization.learning import LearnedNoise
from ckis_ros.localization.motion.base import USUAL, Control, at_rest
from ckis_ros.localization.motion.inertial import ImuFindings
from ckis_ros.localization.motion.novelty import Novelty
from ckis_ros.localization.parts import Parts
from ckis_ros.localization.relocalization import search_if_due
from ckis_ros.localization.sensors.base import MapModel, Measurement, Unusable
from ckis_ros.localization.settings import Settings
from ckis_ros.localization.state import GivenPose, State
from ckis_ros.localization.trust.monitor import TrustMonitor
from ckis_ros.localization.trust.phase import Phase
from ckis_ros.localization.trust.policy import POLICY
from ckis_ros.localization.trust.search import Searcher
from ckis_ros.numerics.arrays import Floats

_FLOOR_CHANGE_SECONDS = 60.0  # A pose given this long before a new map may have been meant for it.
_AGREEING_FIT = 0.75  # The map agrees while its recent fit is above this.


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
        self._seed, self._parts = seed, Parts(settings, seed)
        self._searcher = Searcher(background)
        self._map: MapModel | None = None
        self._state = State(self._parts.motion.start())

    @property
    def settings(self) -> Settings:
        return self._parts.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        if settings.search_region != self.settings.search_region:
            self._searcher.cancel()
        self._parts = Parts(settings, self._seed)

    @property
    def layout(self) -> StateLayout:
        return self._parts.layout

    def update(self, stamp: float, odom: Pose | None, reading: Measurement | None, source: str) -> Estimate:
        """Fuse a reading taken at `stamp` seconds, when odometry read `odom`. Stamps must ascend.

        `odom` is None for a robot that has no odometry. With no reading, the estimate is dead-reckoned.
        """
        state, parts = self._state, self._parts
        reading = state.calibration.timed(reading, source)
        measurement = reading and reading.on_map(self._map, state.odometer.velocity)
        control = self._move(stamp, odom, measurement, source)
        if not measurement or control.fault:
            return self._do_without(control, measurement, Unusable(control.fault))
        measurement = measurement.followed(state.odometer)
        state.noise.tune(measurement)

        outcome = _Outcome()
        if belief := state.belief:
            # Predict.
            step = control._replace(guessed=True) if state.rough else control
            prediction = parts.motion.predict(belief.mixture, step, state.noise.process.scales)
            # Propose.
            log_masses = belief.standing.log_masses
            approximation = measurement.approximate(prediction.prior, log_masses, state.novelty.worth)
            if isinstance(approximation, Unusable):
                return self._do_without(control, measurement, approximation)
            # Weigh, and compress.
            weighted = parts.sampler.weigh(approximation.proposal, state.updates)
            posterior = parts.sampler.compress(weighted)
            fit = adopt_posterior(state, parts, control, prediction, measurement, approximation, posterior)
            outcome = _Outcome(fit, None, posterior.error)
        else:
            state.trust.hear(measurement, stamp)

        # Assess.
        state.calibration = state.calibration.after(measurement, source, state.odometer, state.belief)
        searched = search_if_due(state, parts, self._searcher, measurement)
        judgement = judge(state, parts, True, searched)
        if measurement.view is not None:
            mean, fit, _ = state.best_view or (None, 0.0, 0.0)
            state.odometer = parts.motion.placed(state.odometer, mean, fit)
        return self._estimate(control, measurement, outcome, judgement)

    def follow(self, stamp: float, reading: Measurement | None, source: str) -> Estimate:
        """Take only the motion from a reading: for a robot with no odometry, and no map or pose yet."""
        state = self._state
        reading = state.calibration.timed(reading, source)
        control = self._move(stamp, None, reading and reading.off_map(state.odometer.velocity), source)
        state.novelty = Novelty()  # The map has had none of these views.
        return self._do_without(control, None, Unusable(control.fault))

    def _do_without(self, control: Control, measurement: Measurement | None, unusable: Unusable) -> Estimate:
        """Finish an update whose reading says nothing of the pose."""
        state, parts = self._state, self._parts
        dead_reckon(state, parts, control)
        if state.belief and measurement and (unusable.fault or unusable.expected):
            state.trust.hear(measurement, state.odometer.stamp, faulty=bool(unusable.fault))
        judgement = judge(state, parts, False, False)
        return self._estimate(control, measurement, _Outcome(unusable=unusable), judgement)

    def _move(self, stamp: float, odom: Pose | None, measurement: Measurement | None, source: str) -> Control:
        """Follow the base, and allow for its having been carried away."""
        state, view = self._state, measurement.view if measurement else None
        only_skewed = state.odometer.unconfirmed and state.calibration.is_skewed(measurement, source)
        control, state.odometer = self._parts.motion.advance(
            state.odometer, stamp, odom, view, source, state.noise.process.scales
        )
        if only_skewed:  # That is why the scene seemed to change.
            control = control._replace(carried=-math.inf)
        state.updates += 1
        if state.odometer.unconfirmed:
            state.scene_changed = stamp
        state.trust.allow_for_being_carried(control.carried)
        if control.guessed or control.carried > POLICY.unbroken:
            self._searcher.cancel()  # What it finds could not be brought up to now.
            state.novelty, state.rough = Novelty(), state.rough or control.guessed
        if view is not None:
            state.novelty = state.novelty.after(state.odometer.pose)
            control = at_rest(control) if state.novelty.parked and not control.fault else control
        if state.given and state.given.stamp is None:
            space = self.layout.space
            held = space.compose(state.odometer.pose, space.inverse(control.steps[0].delta))
            state.given = GivenPose(state.given.belief, stamp, held)
        return control

    def _estimate(
        self, control: Control, measurement: Measurement | None, outcome: _Outcome, judgement: Judgement
    ) -> Estimate:
        state, parts, posterior, unusable = self._state, self._parts, None, outcome.unusable
        if belief := state.belief:
            posterior = summarise(
                belief.mixture,
                belief.standing.log_masses,
                np.array(state.shared_error or (0.0,) * len(parts.is_angle)),
                parts.quantile_levels,
                parts.is_angle,
                outcome.compression_error,
            )
        return Estimate(
            status=judgement.status,
            posterior=posterior,
            drivable=judgement.drivable,
            fit=outcome.fit,
            relocations=state.relocations,
            confidence=judgement.confidence,
            usable=not unusable or unusable.expected,
            measurement=measurement,
            motion=state.odometer.pose,
            velocity=state.odometer.velocity,
            fault=unusable.fault if unusable else "",
            doubt=judgement.doubt,
            last_doubt=state.last_doubt,
            map_agrees=state.agreement > _AGREEING_FIT,
            step_covariance=control.steps[0].noises[USUAL],
            velocity_covariance=state.odometer.velocity_covariance,
            scanned=state.odometer.last_scan,
        )

    # Commands

    def set_pose(self, pose: Pose, covariance: Floats, odom: Pose | None) -> None:
        """The user's pose, which held when odometry read `odom`, or holds at the next update. It wins.

        In space it may be planar, and the sensors then find the rest.
        """
        given = tracked_belief(self.layout.hypotheses(np.array([pose]), covariance[None]), np.zeros(1))
        state, belief = self._state, self._with_other_headings(given)
        self._start(belief, Phase.TRUSTED, POLICY.wrong_given_pose)
        state.trust.pinned = max(covariance[0, 0], covariance[1, 1]) <= 1.001 * POLICY.pinned_metres**2
        state.rough, state.given = not state.trust.pinned, GivenPose(belief)
        state.odometer = state.odometer.without_scene().holding_at(odom)

    def _with_other_headings(self, belief: Belief) -> Belief:
        """A radio or a receiver sees a wrong heading only as an error that grows smoothly, which would be
        learned as noise. These rivals die, or one wins, within the first metres."""
        if not self._parts.motion.calibrates:
            return belief
        others = other_headings(belief.mixture)
        log_masses = np.append(belief.standing.log_masses, np.full(others.size, POLICY.wrong_heading))
        return tracked_belief(join(belief.mixture, others), log_masses)

    def set_map(self, model: MapModel) -> None:
        """Keeps a trusted pose, and checks it against the new map."""
        state, replaced = self._state, self._map is not None
        self._map = model
        if not replaced:
            return
        given, state.noise = state.given, LearnedNoise()
        if given and given.stamp is not None and state.odometer.stamp > given.stamp + _FLOOR_CHANGE_SECONDS:
            given = None
        if given and given.failed and given.motion:  # It failed on the old map, so it was meant for this one.
            self._start(given.belief, Phase.SEARCHING, POLICY.wrong_given_pose)
            state.odometer = state.odometer.after_offset(
                self.layout.space.between(given.motion, state.odometer.pose)
            )
        elif state.belief and state.trust.phase is Phase.TRUSTED:
            track = state.belief.track()
            self._start(
                tracked_belief(track.mixture, track.standing.log_masses), Phase.TRUSTED, POLICY.wrong_new_map
            )
        else:
            self._start(None, asked_to_search=state.asked_to_search)
        state.rough = True

    def relocalize(self) -> None:
        """Forget the pose, and search."""
        if self._map and not self._map.has_room(self.settings.search_region):
            where = " inside search_region" if self.settings.search_region else ""
            raise InputError(f"cannot search for the robot: the map has no free cell{where}")
        self._start(None, asked_to_search=True)
        self._state.given = None

    def restart_clock(self) -> None:
        """Time and odometry start afresh. The robot is probably where it was, but that needs checking."""
        old = self._state
        self._state = state = State(
            self._parts.motion.start(), shared_error=old.shared_error, relocations=old.relocations
        )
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
        track = state.belief.track()
        exported = stored.export(stored.Stored(track, state.odometer.last_view()), self.layout)
        return {**exported, "timing": state.calibration.export()}

    @property
    def calibration(self) -> Calibration:
        return self._state.calibration

    @property
    def imu(self) -> ImuFindings | None:
        """What the motion has shown of the IMU, if one has been heard."""
        return self._state.odometer.imu

    def recall_timing(self, exported: dict[str, Any]) -> None:
        """Take the lidars' timing from an `export`, whatever becomes of its pose. Raises InputError."""
        self._state.calibration = self._state.calibration.recalling(exported.get("timing", {}))

    def resume(self, exported: Any, trusted: bool) -> None:
        """Carry on from `export`. Unless `trusted`, nothing is drivable until measurements confirm it."""
        restored, state, motion = stored.restore(exported, self.layout), self._state, self._parts.motion
        self.recall_timing(exported)
        if trusted:
            self._start(restored.belief, Phase.TRUSTED, POLICY.wrong_given_pose)
        else:
            self._start(self._with_other_headings(restored.belief), Phase.SEARCHING, -POLICY.certain / 2)
        state.odometer = motion.start() if trusted else motion.interrupted(restored.view)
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
        state.belief, state.trust = belief, TrustMonitor(phase, elsewhere)
        state.noise, state.novelty = LearnedNoise(sensors=state.noise.sensors), Novelty()
        state.asked_to_search, state.agreement = asked_to_search, 1.0
        state.rough, state.search, state.best_view = False, None, None
        state.odometer = self._parts.motion.placed(state.odometer, None, 0.0)
