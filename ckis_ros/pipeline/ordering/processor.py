"""From one timely message to its result: convert, update, and ask the gate. Stamps are nanoseconds."""

from collections.abc import Hashable
from time import thread_time_ns
from typing import Any, NamedTuple

from ckis_ros.errors import InputError
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.space import space_of
from ckis_ros.pipeline.channels.channel import Channel
from ckis_ros.pipeline.channels.context import MissingMountError, RobotContext
from ckis_ros.pipeline.channels.repeats import Reading
from ckis_ros.pipeline.ordering.clock import Clock
from ckis_ros.pipeline.ordering.rewind import Update
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.reporting.sensor_watch import SensorWatch
from ckis_ros.pipeline.reporting.status import Hold, Inputs, published_status
from ckis_ros.pipeline.results import SECOND, OdometryOutput, Result
from ckis_ros.pipeline.startup.initializer import Initializer, Lack


class Entry(NamedTuple):
    """A message on its way to an update. Entries sort by stamp, and then by arrival."""

    stamp: int
    arrival: int
    channel: Channel
    source: str  #: The input and the sensor on it.
    identity: Hashable
    message: Any


class MeasurementProcessor:
    """Turns messages into updates of the Localizer, and those into results."""

    def __init__(
        self,
        channels: list[Channel],
        initializer: Initializer,
        context: RobotContext,
        clock: Clock,
        drops: DropLog,
        watch: SensorWatch,
    ) -> None:
        self.results: list[Result] = []  #: Those that the Pipeline has yet to return.
        self.last: Result | None = None  #: The newest result.
        self.updates = 0
        self.usable = 0  #: Updates whose measurement showed that its sensor works.
        self._channels, self._initializer, self._context = channels, initializer, context
        self._history, self._gate = initializer.history, initializer.gate
        self.watch = watch
        self._own_odometry = initializer.own_odometry
        self._clock, self._drops = clock, drops
        self._first_update: int | None = None

    def process(self, entry: Entry, odom: Rigid, stretch: int, began: int) -> bool:
        """Fuse or drop a message. False if it has to wait for its mount. `began` is a thread CPU time."""
        stamp, channel, history, gate = entry.stamp, entry.channel, self._history, self._gate
        own = self._own_odometry
        self.watch.on_message(channel, stamp)
        lack = self._initializer.prepare(stamp, odom, channel.input.needs_map)
        if lack and not (own and channel.input.needs_map):
            channel.lack = ""
            self._count(lack, channel)
            self.skip(entry, odom)
            return True
        self._context.move_to(channel.name, stamp, odom, stretch)
        try:
            measurement = channel.adapter.convert(entry.message, self._context)
            reading = Reading.NEW if _is_blank(measurement) else self._compare(entry, odom)
            channel.lack = ""
        except MissingMountError as error:
            channel.lack = str(error)
            return False
        except Exception as error:
            if not (isinstance(error, InputError) or channel.is_custom):
                raise
            channel.reject(error)
            measurement, reading = None, Reading.NEW
        if reading is Reading.FROZEN:
            channel.mark_frozen(entry.source)
            self.watch.on_frozen(channel, channel.repeats.unchanged_since(entry.identity), stamp)
            self.skip(entry, odom)
            return True
        if reading is Reading.OUTDATED:
            measurement = None

        fresh, on_error = stamp > history.newest, channel.reject if channel.is_custom else None
        wheels = None if own else odom
        estimate = history.fuse(
            Update(stamp, entry.identity, wheels, measurement, entry.source, on_error, bool(lack))
        )
        is_newest, own_output = stamp == history.newest, None
        if own:
            own_output = own.follow(stamp, estimate) if is_newest else None
            odom = own.place(estimate)
            self._initializer.note_update(stamp, odom)
        if lack:
            self._count(lack, channel)
            if fresh:
                self._wait(entry, odom, own_output)
            return True
        self.updates += 1
        if self._first_update is None:
            self._first_update = stamp

        if measurement is not None:
            self.watch.on_reading(channel, stamp, estimate.usable, estimate.fault)
        inputs = Inputs.ALIVE
        if estimate.fault:
            channel.lack = f"usable messages on {channel.label}: {estimate.fault}"
        told_something = estimate.usable and (estimate.posterior is not None or not _is_blank(measurement))
        if reading is Reading.OUTDATED or (told_something and not channel.lack):
            self.usable += 1
            channel.mark_alive(entry.source, stamp, self._clock.now, reading)
        elif not self.is_fed(stamp):
            inputs = Inputs.UNUSABLE
        output = gate.submit(stamp, odom, estimate) if is_newest else gate.review(odom, estimate)
        result = Result(
            stamp,
            channel.name,
            published_status(estimate.status, inputs, output.hold),
            estimate.posterior,
            estimate.fit,
            output.pose,
            output.map_to_odom,
            odom,
            estimate.measurement,
            fresh,
            self._clock.epoch,
            (thread_time_ns() - began) / 1000,
            space_of(estimate.motion).to_rigid(estimate.motion),
            () if measurement is None else channel.adapter.sightings,
            estimate.confidence,
            own_output,
            estimate.last_doubt if output.hold is Hold.RELOCATION else estimate.doubt,
            estimate.map_agrees,
            output.ends_gap,
        )
        self.results.append(result)
        if is_newest:
            self.last = result
        return True

    def _count(self, lack: Lack, channel: Channel) -> None:
        self._drops.count(lack.cause, f"the localizer was waiting for {lack.words}", channel.name)

    def _compare(self, entry: Entry, odom: Rigid) -> Reading:
        """Set a message's values beside the last from its sensor."""
        channel, message = entry.channel, entry.message
        adapter, repeats = channel.adapter, channel.repeats
        if repeats.remember(
            entry.identity, adapter.payload(message), entry.stamp, odom, self._gate.map_to_odom
        ):
            return Reading.NEW
        limit = channel.normal_silence(self._initializer.parameters.sensor_timeout)
        if self._own_odometry and channel.input.needs_map:
            return repeats.judge_unaided(entry.identity, entry.stamp, odom, round(limit * SECOND))
        return repeats.judge_repeat(
            entry.identity,
            entry.stamp,
            odom,
            lambda move: adapter.expected_change(message, move, self._context),
            round(limit * SECOND),
        )

    def skip(self, entry: Entry, odom: Rigid | None) -> None:
        """Record a stamp at which no update was possible, unless other inputs are keeping the record."""
        channel, now = entry.channel, self._clock.now
        if self.is_fed(now, but=channel) or (self.last and entry.stamp <= self.last.stamp_ns):
            return
        if channel.input.optional and self._initializer.lacks_map(True):
            return
        if channel.has_other_sensor(entry.source, now, self._initializer.parameters.sensor_timeout):
            return
        self._wait(entry, odom)

    def _wait(self, entry: Entry, odom: Rigid | None, own_output: OdometryOutput | None = None) -> None:
        """Record the status `waiting`."""
        self._gate.skip()
        status, epoch = published_status(None), self._clock.epoch
        self.last = Result(
            entry.stamp, entry.channel.name, status, odom=odom, epoch=epoch, own_odometry=own_output
        )
        self.results.append(self.last)

    def is_fed(self, now: int, but: Channel | None = None) -> bool:
        """Whether any input has given a usable measurement recently, or the first update is recent."""
        timeout, since = self._initializer.parameters.sensor_timeout, None if but else self._first_update
        return any(channel.is_alive(now, timeout, since) for channel in self._channels if channel is not but)

    def restart(self) -> None:
        """Forget every stamp."""
        self.last = self._first_update = None
        for channel in self._channels:
            channel.restart()


def _is_blank(measurement: Any) -> bool:
    return measurement is None or bool(measurement.is_blank)
