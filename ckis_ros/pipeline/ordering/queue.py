"""From a message to its result: waiting for odometry, converting, updating, judging."""

import math
from bisect import insort
from collections import deque
from collections.abc import Hashable
from itertools import count
from time import thread_time_ns
from typing import Any, NamedTuple

from ckis_ros.errors import InputError
from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.estimate import Status
from ckis_ros.localization.sensors.lidar import Scan
from ckis_ros.pipeline.channels.channel import Channel
from ckis_ros.pipeline.channels.context import MissingMountError, RobotContext
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import SECOND, Result
from ckis_ros.pipeline.startup.initializer import Initializer
from ckis_ros.pipeline.tf.buffer import TransformBuffer
from ckis_ros.pipeline.tf.history import CLOCK_JUMP, HOLD, JUMP_WITNESSES
from ckis_ros.pipeline.tf.odometry import Odometry
from ckis_ros.pipeline.tf.waypoints import OdometryWaypoints

#: A full queue still takes messages that span less than this, for fast sensors and shared topics.
MIN_WAIT = 9 * SECOND // 10


class _Entry(NamedTuple):
    stamp: int
    arrival: int
    channel: Channel
    source: str  #: The input and the sensor on it.
    identity: Hashable
    message: Any


class MeasurementQueue:
    """Stamps are nanoseconds. Odometry's stamps tell the time: nothing is fused ahead of them."""

    def __init__(
        self,
        channels: list[Channel],
        belief: Initializer,
        tf: TransformBuffer,
        odometry: Odometry,
        drops: DropLog,
        patience: int,
    ) -> None:
        self._patience = patience
        self.last: Result | None = None  #: The newest fresh result.
        self.epoch = 0
        self.updates = 0
        self.usable = 0  #: Updates whose measurement told something.
        self._channels, self._belief, self._drops = channels, belief, drops
        self._transforms, self._odometry, self._timeline = tf, odometry, belief.timeline
        self._context = RobotContext(belief.parameters.base_frame_id, tf, odometry, drops)
        self.queue: list[_Entry] = []  #: By stamp.
        self._behind: deque[_Entry] = deque(maxlen=50)  # Too old, unless the clock proves to have jumped.
        self._arrivals = count()
        self._started: int | None = None
        self._jumps = (odometry.clock(), 0)
        self._trail = (
            None if all(channel.input.needs_map for channel in channels) else OdometryWaypoints(odometry)
        )

    def add(self, channel: Channel, message: Any) -> list[Result]:
        began = thread_time_ns()
        channel.heard, adapter = True, channel.adapter
        try:
            if (stamp := adapter.stamp(message)) is None:
                return []
            source = f"{channel.name}:{adapter.origin(message)}"
            identity = source, adapter.identity(message)
        except Exception as error:  # Adapters may be the user's code.
            self._malformed(channel, error)
            return []
        entry = _Entry(stamp, next(self._arrivals), channel, source, identity, message)
        results: list[Result] = []
        if not self.queue and self._process(entry, 0, began, results):
            return results or self._check_static_clock()
        if any(other.stamp == stamp and other.identity == identity for other in self.queue):
            self._drop("duplicate", channel, "it repeats an earlier message's stamp and frame")
            return results
        insort(self.queue, entry)
        channel.waiting += 1
        results += self.release()
        while channel.waiting > channel.adapter.queue_size:
            oldest = min((e for e in self.queue if e.channel is channel), key=lambda e: e.arrival)
            room = 4 * channel.adapter.queue_size * self._patience // MIN_WAIT
            if 0 <= stamp - oldest.stamp < self._patience and channel.waiting <= room:
                break
            self.queue.remove(oldest)
            self._give_up(oldest, results)
        return results

    def on_motion(self) -> list[Result]:
        """Call after new transforms or odometry."""
        link = self._odometry.clock()
        if link and link.stamps:
            jumped = link is self._jumps[0] and link.jumps != self._jumps[1]
            self._jumps = (link, link.jumps)
            if self.last and link.stamps[-1] < self._present() - (0 if jumped else CLOCK_JUMP):
                self._transforms.forget_motion(but=link)
                self._clock_jumped(link.stamps[-1])
            if self._trail:
                self._trail.extend()
        return self.release() if self.queue else []

    def _present(self) -> int:
        """The latest stamp for which there was odometry."""
        return self.last.stamp_ns if self.last and self.last.odom else self._timeline.newest

    def release(self, final: bool = False) -> list[Result]:
        """Process the waiting messages that can be. If `final`, nothing more will come."""
        results: list[Result] = []
        newest = self._odometry.newest()
        queue, self.queue = self.queue, []
        for entry in queue:
            if newest is not None and entry.stamp > newest and not final:
                self.queue.append(entry)
            elif self._process(entry, HOLD if final else 0, thread_time_ns(), results):
                entry.channel.waiting -= 1
            elif final or self._odometry.has_passed(entry.stamp):
                self._give_up(entry, results)
            else:
                self.queue.append(entry)
        if self.queue and results and newest is not None:
            self._drop_overtaken(queue, newest)
        return results

    def _drop_overtaken(self, queue: list[_Entry], newest: int) -> None:
        """A message far ahead of odometry, whose successors on the same topic have gone through, is wild."""
        for entry in [entry for entry in self.queue if entry.stamp > newest + CLOCK_JUMP]:
            if any(
                e.channel is entry.channel and e.arrival > entry.arrival and e.stamp <= newest for e in queue
            ):
                self.queue.remove(entry)
                entry.channel.waiting -= 1
                self._drop("wild_stamp", entry.channel, "its stamp is far ahead of the others")

    def _process(self, entry: _Entry, stretch: int, began: int, results: list[Result]) -> bool:
        """Fuse or drop a message. False if it has to wait."""
        stamp, _, channel, source, identity, message = entry
        timeline, belief = self._timeline, self._belief
        if stamp <= timeline.newest and self._is_stale(entry):
            return True
        odom = self._odometry.at(stamp, stretch)
        if odom is None:
            return False
        if lack := belief.prepare(stamp, odom, channel.input.needs_map):
            channel.lack = lack
            cause = "no_map" if belief.lacks_map(channel.input.needs_map) else "no_pose"
            self._drops.count(cause, f"the localizer was waiting for {lack}", channel.name)
            self._skip(entry, odom, results)
            return True
        context = self._context
        context.stamp, context.odom, context.stretch = stamp, odom, stretch
        context.source = channel.name
        fresh = stamp > timeline.newest
        if self._trail and fresh and (since := belief.holds_at()) >= 0:
            for passed, there in self._trail.take(since, stamp):
                timeline.fuse(passed, None, there, None, "")
        try:
            measurement = channel.adapter.convert(message, context)
            estimate = timeline.fuse(stamp, identity, odom, measurement, source)
            channel.lack = ""
        except MissingMountError as error:
            channel.lack = str(error)
            return False
        except Exception as error:  # One message, or one user's sensor model, must not stop the robot.
            self._malformed(channel, error)
            measurement, estimate = None, timeline.fuse(stamp, identity, odom, None, source)

        self.updates += 1
        if self._started is None:
            self._started = stamp
        is_newest = stamp == timeline.newest
        gate = belief.gate
        status, pose, correction = (
            gate.judge(stamp, odom, estimate) if is_newest else gate.review(odom, estimate)
        )
        is_blank = measurement is None or (isinstance(measurement, Scan) and not measurement.points.size)
        if not is_blank and (estimate.posterior is None or not math.isnan(estimate.fit)):
            self.usable += 1
            channel.mark_used(stamp, self._odometry.now())
        elif status is not Status.LOST and not self.is_fed(stamp):
            status = Status.WAITING
        result = Result(
            stamp, channel.name, status, estimate.posterior, estimate.fit, pose, correction, odom,
            measurement, fresh, self.epoch, (thread_time_ns() - began) / 1000,
        )  # fmt: skip
        results.append(result)
        if is_newest:
            self.last, belief.status = result, status
            if self._behind:
                self._behind.clear()
        return True

    def _is_stale(self, entry: _Entry) -> bool:
        if self._timeline.is_too_old(entry.stamp):
            age = (self._timeline.newest - entry.stamp) / SECOND
            window = self._belief.parameters.late_window
            entry.channel.lack = f"timely messages on {entry.channel.label}, whose last was {age:.2f} s late"
            self._drop("too_old", entry.channel, f"it is {age:.2f} s late, and late_window is {window:g} s")
            self._behind.append(entry)
            return True
        if self._timeline.has(entry.stamp, entry.identity):
            self._drop("duplicate", entry.channel, "it repeats an earlier message's stamp and frame")
            return True
        return False

    def _give_up(self, entry: _Entry, results: list[Result]) -> None:
        channel = entry.channel
        channel.waiting -= 1
        odom = self._odometry.at(entry.stamp)
        if odom is None:
            channel.lack = self._odometry.lack(entry.stamp)
        self._drop(
            "no_transform" if odom else "no_odometry", channel, f"it waited in vain for {channel.lack}"
        )
        self._skip(entry, odom, results)

    def _skip(self, entry: _Entry, odom: Pose | None, results: list[Result]) -> None:
        """Record a stamp at which no update was possible, unless other inputs are keeping the record."""
        now = self._odometry.now()
        if self.is_fed(now, but=entry.channel) or (self.last and entry.stamp <= self.last.stamp_ns):
            return
        if entry.channel.input.optional and self._belief.lacks_map(True):
            return
        self.last = Result(
            entry.stamp, entry.channel.name, Status.WAITING, None, math.nan, None, None, odom, None, True,
            self.epoch, 0.0,
        )  # fmt: skip
        self._belief.status = Status.WAITING
        results.append(self.last)

    def _drop(self, cause: str, channel: Channel, why: str) -> None:
        self._drops.drop(cause, f"a message on {channel.label}", why, channel.name)

    def _malformed(self, channel: Channel, error: Exception) -> None:
        why = str(error) if isinstance(error, InputError) else repr(error)
        channel.lack = f"usable messages on {channel.label}: {why}"
        self._drop("malformed" if isinstance(error, InputError) else "error", channel, why)

    def is_fed(self, now: int, but: Channel | None = None) -> bool:
        """Whether any input has given a usable measurement recently, or the first update is recent."""
        timeout, since = self._belief.parameters.sensor_timeout, None if but else self._started
        return any(channel.is_alive(now, timeout, since) for channel in self._channels if channel is not but)

    def lack(self, channel: Channel) -> str:
        """What an input is waiting for, if that is known."""
        stamp = next((entry.stamp for entry in self.queue if entry.channel is channel), None)
        if stamp is not None and self._odometry.at(stamp) is None:
            return self._odometry.lack(stamp)
        return channel.lack

    def _check_static_clock(self) -> list[Result]:
        """With static odometry, only the measurements themselves can show that the clock has jumped."""
        if len(self._behind) < JUMP_WITNESSES or self._odometry.clock():
            return []
        self._clock_jumped(self._behind[-1].stamp)
        return self.release()

    def _clock_jumped(self, now: int) -> None:
        self._drops.log.warning("Time jumped back: starting afresh from the new stamps")
        early = [entry for entry in self._behind if abs(entry.stamp - now) < 10 * CLOCK_JUMP]
        self._drops.dropped["too_old"] -= len(early)
        kept = early + [entry for entry in self.queue if entry.stamp < now + CLOCK_JUMP]
        self._drops.dropped["clock_jump"] += len(self.queue) + len(early) - len(kept)
        self.restart()
        self.epoch += 1
        self._belief.loop_back(now, self._odometry.latest())
        self.queue = sorted(kept)
        for entry in kept:
            entry.channel.waiting += 1

    def restart(self) -> None:
        """Forget every stamp."""
        self.queue.clear()
        self._behind.clear()
        if self._trail:
            self._trail.clear()
        self.last = self._started = None
        for channel in self._channels:
            channel.waiting, channel.used, channel.lack = 0, None, ""
        self._belief.restart()
