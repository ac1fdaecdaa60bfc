"""Notices sensors that freeze, lidars that fail or fall silent, and odometry that does. Stamps are in ns."""

from dataclasses import dataclass

from ckis_ros.pipeline.channels.channel import Channel
from ckis_ros.pipeline.reporting.events import EventLog
from ckis_ros.pipeline.results import SECOND

_FAULTY_READINGS = 3  # In a row, for an event.
_COVERED = "it has too few returns to use, as when something covers it"


@dataclass(slots=True)
class _Record:
    """One input's recent past."""

    stamp: int  #: Of its newest message.
    unusable_since: int = 0
    unusable: int = 0  #: Messages in a row.
    ticked: float | None = None  #: The first tick after its newest message arrived.


class SensorWatch:
    """Raises `sensor_fault`, and `odometry_fault` for silence.

    Silence is a fault only in a lidar, and only once it has been heard. Other sensors come and go by nature.
    """

    def __init__(self, events: EventLog, timeout: float) -> None:
        self.timeout = timeout  #: `sensor_timeout`.
        self._events = events
        self._records: dict[Channel, _Record] = {}

    def restart(self) -> None:
        """Forget every stamp."""
        self._records.clear()

    def on_arrival(self, channel: Channel) -> None:
        if record := self._records.get(channel):
            record.ticked = None

    def on_message(self, channel: Channel, stamp: int) -> None:
        """Take the stamp of a message that odometry covers."""
        if (record := self._records.get(channel)) is None:
            self._records[channel] = _Record(stamp)
        elif stamp > record.stamp:
            self._check_silence(channel, record, stamp)
            record.stamp = stamp

    def on_reading(self, channel: Channel, stamp: int, usable: bool, fault: str) -> None:
        """Take the Localizer's word on a message."""
        record = self._records[channel]
        if usable or not (fault or channel.input.needs_map):
            record.unusable = 0
            return
        if not record.unusable:
            record.unusable_since = stamp
        record.unusable += 1
        if record.unusable >= _FAULTY_READINGS and (
            fault or self._is_long(channel, stamp - record.unusable_since)
        ):
            self._fault(channel, f"is at fault: {fault or _COVERED}", record.unusable_since, stamp)

    def on_frozen(self, channel: Channel, since: int, stamp: int) -> None:
        self._fault(channel, "has frozen: it repeats the same values under fresh stamps", since, stamp)

    def on_no_odometry(self, channel: Channel, stamp: int, newest: int | None) -> None:
        """A message waited in vain for odometry, whose `newest` sample is from then."""
        if (record := self._records.get(channel)) is None or newest is None:
            return
        if self._is_long(channel, stamp - newest) and not self._is_long(channel, stamp - record.stamp):
            cause = "Odometry fell silent, and measurements cannot be used without it."
            self._events.add_fault("odometry_fault", cause, newest, stamp)
        if not self._is_long(channel, stamp - record.stamp):  # Or it is wild.
            record.stamp = max(stamp, record.stamp)

    def tick(self, now: float) -> None:
        """Take any clock's seconds."""
        for channel, record in self._records.items():
            if record.ticked is None or now < record.ticked:
                record.ticked = now
            self._check_silence(channel, record, record.stamp + round((now - record.ticked) * SECOND))

    def finish(self, end: int) -> None:
        """Take the stamp at which a recording ends."""
        for channel, record in self._records.items():
            self._check_silence(channel, record, end)

    def _check_silence(self, channel: Channel, record: _Record, now: int) -> None:
        if not (channel.input.needs_map and self._is_long(channel, now - record.stamp)):
            return
        # Scans that are always far apart were thinned, perhaps to those at which the robot had moved.
        if channel.normal_silence(self.timeout) <= self.timeout:
            self._fault(channel, "fell silent", record.stamp, now)

    def _is_long(self, channel: Channel, duration: int) -> bool:
        return duration > self.timeout * SECOND and duration > channel.normal_silence(self.timeout) * SECOND

    def _fault(self, channel: Channel, what: str, since: int, now: int) -> None:
        self._events.add_fault(
            "sensor_fault", f"The sensor {channel.label} {what}.", since, now, channel.name
        )
