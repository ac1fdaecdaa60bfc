"""The status between results, what is missing, and the diagnostics."""

import math

from ckis_ros.localization.estimate import Status
from ckis_ros.pipeline.channels.channel import Channel
from ckis_ros.pipeline.ordering.clock import Clock
from ckis_ros.pipeline.ordering.processor import MeasurementProcessor
from ckis_ros.pipeline.ordering.queue import MeasurementQueue
from ckis_ros.pipeline.reporting.coasting import Coaster
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.reporting.events import EventLog, describe
from ckis_ros.pipeline.reporting.imu_watch import ImuWatch
from ckis_ros.pipeline.reporting.pose_watch import PoseWatch
from ckis_ros.pipeline.reporting.status import Hold, Inputs, published_status
from ckis_ros.pipeline.results import Diagnostics, Level
from ckis_ros.pipeline.startup.initializer import Initializer
from ckis_ros.pipeline.tf.odometry import Odometry

_SHOWN_EVENTS = 10
_SUMMARIES = {
    Status.TRACKING: (Level.OK, "Tracking"),
    Status.AMBIGUOUS: (Level.WARN, "Ambiguous: several poses explain the measurements"),
    Status.SEARCHING: (Level.WARN, "Searching for the robot's pose"),
    Status.LOST: (Level.ERROR, "Lost: the measurements contradict the pose"),
    Status.WAITING: (Level.WARN, "Waiting"),
}


class Health:
    """Answers, at any moment, how the pipeline is doing and what it is waiting for."""

    def __init__(
        self,
        channels: list[Channel],
        initializer: Initializer,
        queue: MeasurementQueue,
        processor: MeasurementProcessor,
        odometry: Odometry,
        clock: Clock,
        drops: DropLog,
        events: EventLog,
        watch: PoseWatch,
        coaster: Coaster,
        imu: ImuWatch | None,
    ) -> None:
        self._channels, self._initializer, self._queue = channels, initializer, queue
        self._processor, self._odometry, self._clock, self._drops = processor, odometry, clock, drops
        self._events, self._watch, self._coaster, self._imu = events, watch, coaster, imu
        self._usable = -1  # The count of usable measurements,
        self._usable_since = 0.0  # and the tick that first saw it.
        self._stalled_at = -1  # That count, if ticks have seen it stand still for too long.

    def tick(self, now: float) -> None:
        if self._usable != self._processor.usable or now < self._usable_since:
            self._usable, self._usable_since = self._processor.usable, now
            return
        timeout, silence = self._initializer.parameters.sensor_timeout, now - self._usable_since
        if silence > timeout and all(silence > channel.normal_silence(timeout) for channel in self._channels):
            self._stalled_at = self._usable

    def _is_stalled(self) -> bool:
        return self._stalled_at == self._processor.usable

    def status(self) -> Status:
        if self._is_stalled():
            inputs = Inputs.UNUSABLE if self._coaster.has_given_up else Inputs.STALLED
        else:
            inputs = Inputs.ALIVE if self._processor.is_fed(self._clock.now) else Inputs.UNUSABLE
        gate = self._initializer.gate
        return published_status(gate.estimated, inputs, gate.hold)

    def expected(self) -> list[Channel]:
        """The inputs that would be missed."""
        has_map = self._initializer.maps.model is not None
        return [one for one in self._channels if not one.input.optional or (one.heard and has_map)]

    def missing(self) -> list[str]:
        initializer, parameters, expected = self._initializer, self._initializer.parameters, self.expected()
        missing = []
        if any(initializer.lacks_map(channel.input.needs_map) for channel in expected):
            if initializer.maps.job:
                missing.append("the map to be prepared")
            elif initializer.maps.problem:
                missing.append(f"a usable map ({initializer.maps.problem})")
            else:
                missing.append(f"a map on {parameters.map_topic}")
        now = self._clock.now
        if self._odometry.newest() is None and self._odometry.at(0) is None:
            missing.append(self._odometry.lack(None))
        for channel in expected:
            if not channel.heard:
                missing.append(f"messages on {channel.label}")
            elif self._is_stalled() or not channel.is_alive(now, parameters.sensor_timeout):
                if lack := self._queue.lack(channel):
                    missing.append(lack)
                elif (channel.used or self._processor.updates) and not (
                    initializer.lacks_map(channel.input.needs_map)
                    or initializer.lacks_pose()
                    or initializer.gate.lacks_height
                ):
                    missing.append(f"usable messages on {channel.label}, which is silent or blind")
        if initializer.gate.lacks_height and self._processor.updates:
            missing.append("a scan that fits a floor at the given pose")
        last = self._processor.last
        unplaced = not initializer.told and not parameters.auto_relocalize and not (last and last.posterior)
        if initializer.lacks_pose() or unplaced:
            missing.append("an initial pose")
        return list(dict.fromkeys(missing + (self._imu.missing() if self._imu else [])))

    def diagnostics(self, seed: int) -> Diagnostics:
        status, missing, last = self.status(), self.missing(), self._processor.last
        level, message = _SUMMARIES[status]
        if status is not Status.WAITING and self._initializer.gate.hold is Hold.RELOCATION:
            message = "Relocating: letting the last transform expire, so that the robot stops first"
        elif status is Status.LOST and (lost := self._watch.lost):
            message = f"Lost: {lost.cause[0].lower()}{lost.cause[1:].rstrip('.')}"
        if missing:
            level = max(level, Level.WARN)
            message += (" for " if status is Status.WAITING else "; waiting for ") + "; ".join(missing)
        for fault in self._events.recent_faults(self._clock.now):
            if (cause := fault.cause.rstrip(".")) not in message:
                level, message = max(level, Level.WARN), f"{message}. {cause}"
        values = {"status": status.value, "missing": "; ".join(missing)}
        posterior = last and last.posterior
        values["fit"] = f"{last.fit if last else math.nan:.3f}"
        values["confidence"] = f"{last.confidence if last else 0.0:.3f}"
        values["particles"] = str(len(posterior.weights) if posterior else 0)
        values["hypotheses"] = str(len(posterior.modes) if posterior else 0)
        values["compression_error"] = f"{posterior.compression_error if posterior else math.nan:.4f}"
        values["update_cpu_us"] = f"{last.cpu_us if last else math.nan:.0f}"
        values["updates"], values["seed"] = str(self._processor.updates), str(seed)
        dropped = +self._drops.dropped
        values["dropped"] = str(sum(dropped.values()))
        values.update((f"dropped_{cause}", str(count)) for cause, count in sorted(dropped.items()))
        values["events"] = str(self._events.count)
        latest = enumerate(reversed(self._events.events[-_SHOWN_EVENTS:]), 1)
        values.update((f"event_{number}", describe(event)) for number, event in latest)
        return Diagnostics(level, message, values)
