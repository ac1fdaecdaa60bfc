"""The status between results, what is missing, and the diagnostics."""

import math

from ckis_ros.localization.estimate import Status
from ckis_ros.pipeline.channels.channel import Channel
from ckis_ros.pipeline.ordering.queue import MeasurementQueue
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import Diagnostics, Level
from ckis_ros.pipeline.startup.initializer import Initializer
from ckis_ros.pipeline.tf.odometry import Odometry

_SUMMARIES = {
    Status.TRACKING: (Level.OK, "Tracking"),
    Status.AMBIGUOUS: (Level.WARN, "Ambiguous: several poses explain the measurements"),
    Status.SEARCHING: (Level.WARN, "Searching for the robot's pose"),
    Status.LOST: (Level.ERROR, "Lost: the measurements contradict the pose"),
    Status.WAITING: (Level.WARN, "Waiting"),
}


class Health:
    def __init__(
        self,
        channels: list[Channel],
        belief: Initializer,
        fusion: MeasurementQueue,
        odometry: Odometry,
        drops: DropLog,
    ) -> None:
        self._channels, self._belief, self._fusion = channels, belief, fusion
        self._odometry, self._drops = odometry, drops
        self._progress = (-1, 0.0)  # The count of usable measurements, and the tick that first saw it.
        self._stalled_at = -1  # That count, if ticks have seen it stand still for too long.

    def tick(self, now: float) -> None:
        usable, since = self._progress
        if usable != self._fusion.usable or now < since:
            self._progress = (self._fusion.usable, now)
            return
        timeout = self._belief.parameters.sensor_timeout
        if now - since > timeout and all(now - since > c.patience(timeout) for c in self._channels):
            self._stalled_at = usable

    def _now(self) -> int:
        return max(self._odometry.now(), self._belief.timeline.newest)

    def _is_stalled(self) -> bool:
        return self._stalled_at == self._fusion.usable

    def status(self) -> Status:
        status = self._belief.status
        if status is Status.LOST and not self._is_stalled():
            return status
        return Status.WAITING if self._is_stalled() or not self._fusion.is_fed(self._now()) else status

    def missing(self) -> list[str]:
        belief, parameters = self._belief, self._belief.parameters
        expected = [
            channel
            for channel in self._channels
            if not channel.input.optional or (channel.heard and belief.maps.field)
        ]
        missing = []
        if any(belief.lacks_map(channel.input.needs_map) for channel in expected):
            if belief.maps.job:
                missing.append("the map to be prepared")
            elif belief.maps.problem:
                missing.append(f"a usable map ({belief.maps.problem})")
            else:
                missing.append(f"a map on {parameters.map_topic}")
        now = self._now()
        if self._odometry.newest() is None and self._odometry.at(0) is None:
            missing.append(self._odometry.lack(None))
        for channel in expected:
            if not channel.heard:
                missing.append(f"messages on {channel.label}")
            elif self._is_stalled() or not channel.is_alive(now, parameters.sensor_timeout):
                lack = self._fusion.lack(channel)
                if lack not in ("a map", "an initial pose") and (
                    lack or channel.used or self._fusion.updates
                ):
                    missing.append(lack or f"usable messages on {channel.label}, which is silent or blind")
        last = self._fusion.last
        unplaced = not belief.told and not parameters.auto_relocalize and not (last and last.posterior)
        if belief.lacks_pose() or unplaced:
            missing.append("an initial pose")
        return list(dict.fromkeys(missing))

    def diagnostics(self, seed: int) -> Diagnostics:
        status, missing, last = self.status(), self.missing(), self._fusion.last
        level, message = _SUMMARIES[status]
        if status is not Status.WAITING and self._belief.gate.holding:
            message = "Relocating: letting the last transform expire, so that the robot stops first"
        if missing:
            level = max(level, Level.WARN)
            message += (" for " if status is Status.WAITING else "; waiting for ") + "; ".join(missing)
        values = {"status": status.value, "missing": "; ".join(missing)}
        posterior = last and last.posterior
        values["fit"] = f"{last.fit if last else math.nan:.3f}"
        values["particles"] = str(len(posterior.weights) if posterior else 0)
        values["hypotheses"] = str(len(posterior.modes) if posterior else 0)
        values["compression_error"] = f"{posterior.compression_error if posterior else math.nan:.4f}"
        values["update_cpu_us"] = f"{last.cpu_us if last else math.nan:.0f}"
        values["updates"], values["seed"] = str(self._fusion.updates), str(seed)
        dropped = +self._drops.dropped
        values["dropped"] = str(sum(dropped.values()))
        values.update((f"dropped_{cause}", str(count)) for cause, count in sorted(dropped.items()))
        return Diagnostics(level, message, values)
