"""Holds each measurement until the robot's pose at its stamp is known. Stamps are nanoseconds."""

from bisect import insort
from collections import deque
from collections.abc import Iterable
from itertools import count
from time import thread_time_ns
from typing import Any

from ckis_ros.errors import InputError
from ckis_ros.pipeline.channels.channel import Channel
from ckis_ros.pipeline.ordering.clock import CLOCK_JUMP, Clock
from ckis_ros.pipeline.ordering.processor import Entry, MeasurementProcessor
from ckis_ros.pipeline.ordering.rewind import MAX_STEPS, RewindBuffer
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.tf.history import HOLD
from ckis_ros.pipeline.tf.imu import ImuBuffer
from ckis_ros.pipeline.tf.odometry import Odometry

#: A full queue still takes messages that span less than this, for fast sensors and shared topics.
MIN_WAIT = 9 * SECOND // 10

_DUPLICATE = "it repeats an earlier message's stamp and frame"


class MeasurementQueue:
    """Passes measurements to the processor once odometry and TF cover them, and drops the untimely.

    A cloud also waits for an IMU that is keeping up to reach the end of its sweep, but only until the lidar's
    next cloud or `stop_waiting_for_imu`.

    If the processor raises, the message in hand is gone and the rest still wait.
    """

    def __init__(
        self,
        processor: MeasurementProcessor,
        history: RewindBuffer,
        odometry: Odometry,
        clock: Clock,
        drops: DropLog,
        max_wait: int,
        imu: ImuBuffer | None = None,
    ) -> None:
        self.waiting: list[Entry] = []  #: By stamp.
        self._processor, self._history, self._odometry = processor, history, odometry
        self._clock, self._drops, self._max_wait = clock, drops, max_wait
        self._too_old: deque[Entry] = deque(maxlen=50)  # Dropped, unless the clock proves to have jumped.
        self._arrivals = count()
        self.awaits_imu = False  #: Whether a cloud in `waiting` lacks only the IMU's samples.
        self._imu = imu
        self._impatient = -1  # Arrivals before this wait for no IMU.

    def add(self, channel: Channel, message: Any) -> None:
        """Take a message as its topic has it."""
        began, adapter = thread_time_ns(), channel.adapter
        entries = []
        try:
            for part in adapter.split(message):
                channel.heard = True
                if (stamp := adapter.stamp(part)) is not None:
                    source = f"{channel.name}:{adapter.origin(part)}"
                    identity = source, adapter.identity(part)
                    if channel.input.needs_map:
                        self._odometry.hear(source, stamp)
                    entries.append(Entry(stamp, next(self._arrivals), channel, source, identity, part))
        except Exception as error:
            if not (isinstance(error, InputError) or channel.is_custom):
                raise
            channel.heard = True
            channel.reject(error)
        for entry in entries:
            if self.waiting or (self._imu and self._imu_is_coming(entry, ())):
                self._enqueue(entry)
            elif not self._try(entry, 0, began):
                self.waiting.append(entry)
            began = thread_time_ns() if entry is not entries[-1] else 0

    def _enqueue(self, entry: Entry) -> None:
        channel = entry.channel
        if any(other.stamp == entry.stamp and other.identity == entry.identity for other in self.waiting):
            channel.drop("duplicate", _DUPLICATE)
            return
        insort(self.waiting, entry)
        self.release()
        size = channel.adapter.queue_size
        own = [other for other in self.waiting if other.channel is channel]
        while len(own) > size:
            oldest = min(own, key=lambda other: other.arrival)
            has_room = len(own) <= 4 * size * self._max_wait // MIN_WAIT
            if 0 <= entry.stamp - oldest.stamp < self._max_wait and has_room:
                break
            own.remove(oldest)
            self.waiting.remove(oldest)
            self._give_up(oldest)

    def release(self, final: bool = False) -> None:
        """Process the waiting messages that can be. If `final`, nothing more will come."""
        newest, self.awaits_imu = self._odometry.newest(), False
        if not final and newest is not None and self.waiting and self.waiting[0].stamp > newest:
            return
        unseen, self.waiting = deque(self.waiting), []
        passed: dict[Channel, int] = {}  # The latest arrival that went through.
        try:
            while unseen and (final or newest is None or unseen[0].stamp <= newest):
                if self._imu and not final and self._imu_is_coming(unseen[0], unseen):
                    self.awaits_imu = True
                    break
                entry = unseen.popleft()
                if self._try(entry, HOLD if final else 0, thread_time_ns()):
                    passed[entry.channel] = max(entry.arrival, passed.get(entry.channel, -1))
                elif final or self._odometry.has_passed(entry.stamp):
                    self._give_up(entry)
                else:
                    self.waiting.append(entry)
        finally:
            self.waiting += unseen
        if unseen and passed and newest is not None:
            for entry in unseen:
                if entry.stamp > newest + CLOCK_JUMP and entry.arrival < passed.get(entry.channel, -1):
                    self.waiting.remove(entry)
                    entry.channel.drop("wild_stamp", "its stamp is far ahead of the others")

    def _imu_is_coming(self, entry: Entry, others: Iterable[Entry]) -> bool:
        channel = entry.channel
        return bool(
            self._imu
            and channel.input.needs_map
            and entry.arrival > self._impatient
            and self._imu.is_coming(entry.stamp, channel.adapter.sweep_end)
            and not any(
                other.identity == entry.identity and other.arrival > entry.arrival for other in others
            )
        )

    def stop_waiting_for_imu(self) -> None:
        self._impatient = next(self._arrivals)
        self.release()

    def _try(self, entry: Entry, stretch: int, began: int) -> bool:
        """Process or drop a message. False if it has to wait."""
        stamp, history = entry.stamp, self._history
        if history.is_too_old(stamp):
            self._drop_too_old(entry)
            return True
        if stamp <= history.newest and history.has(stamp, entry.identity):
            entry.channel.drop("duplicate", _DUPLICATE)
            return True
        odom = self._odometry.at(stamp, stretch)
        if odom is None:
            return False
        if self._too_old and stamp >= history.newest:
            self._too_old.clear()
        self._clock.on_measurement(entry.channel.name, stamp)
        return self._processor.process(entry, odom, stretch, began)

    def _drop_too_old(self, entry: Entry) -> None:
        channel, history = entry.channel, self._history
        if history.precedes_command(entry.stamp):
            why = "it was measured before a new pose, map, search or setting took effect"
            self._drops.drop("too_old", f"an earlier message on {channel.label}", why, channel.name)
        else:
            age, window = (history.newest - entry.stamp) / SECOND, history.window / SECOND
            limit = f"late_window is {window:g} s" if age > window else f"only {MAX_STEPS} updates are redone"
            channel.lack = f"timely messages on {channel.label}, whose last was {age:.2f} s late"
            channel.drop("too_old", f"it is {age:.2f} s late, and {limit}")
        self._too_old.append(entry)
        self._clock.on_too_old(channel.name, entry.stamp)

    def _give_up(self, entry: Entry) -> None:
        channel, odom = entry.channel, self._odometry.at(entry.stamp)
        if odom is None:
            channel.lack = self._odometry.lack(entry.stamp)
            if channel.adapter.parameters.use_odometry:
                self._processor.watch.on_no_odometry(channel, entry.stamp, self._odometry.newest())
        channel.drop("no_transform" if odom else "no_odometry", f"it waited in vain for {channel.lack}")
        self._processor.skip(entry, odom)

    def lack(self, channel: Channel) -> str:
        """What an input is waiting for, if that is known."""
        stamp = next((entry.stamp for entry in self.waiting if entry.channel is channel), None)
        if stamp is not None and self._odometry.at(stamp) is None:
            return self._odometry.lack(stamp)
        return channel.lack

    def restart(self, now: int) -> None:
        """Time has jumped back to `now`: take back what only seemed too old, and drop what is now ahead."""
        early = [entry for entry in self._too_old if abs(entry.stamp - now) < 10 * CLOCK_JUMP]
        kept = [entry for entry in self.waiting if entry.stamp < now + CLOCK_JUMP]
        for entry in early:
            self._drops.take_back("too_old", entry.channel.name)
        self._drops.dropped["clock_jump"] += len(self.waiting) - len(kept)
        self._too_old.clear()
        self.waiting = sorted(early + kept)
