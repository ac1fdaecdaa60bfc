"""What went wrong, when and why: the list that the node logs and a replay reports. Stamps are nanoseconds."""

from bisect import insort
from collections.abc import Hashable
from typing import NamedTuple

from ckis_ros.pipeline.ordering.clock import Clock
from ckis_ros.pipeline.results import SECOND, Event, Log

MAX_EVENTS = 10_000  #: Older ones are forgotten, so that a node can run for months.
QUIET = 5 * SECOND  #: A fault that returns within this long is the same episode.


class _Episode(NamedTuple):
    """A fault that may last."""

    event: Event
    seen: int  #: The last stamp at which it held.
    quiet: int


class EventLog:
    """Keeps the events in order of time, logs each, and makes one event of a fault however long it lasts."""

    def __init__(self, clock: Clock, log: Log) -> None:
        self.events: list[Event] = []
        self.count = 0  #: With those that have been forgotten.
        self._clock, self._log = clock, log
        self._episodes: dict[Hashable, _Episode] = {}

    def add(self, stamp: int, kind: str, cause: str, **details: float | str) -> Event:
        event = Event(stamp, self._clock.epoch, kind, cause, details)
        insort(self.events, event, key=lambda other: (other.epoch, other.stamp_ns))
        del self.events[:-MAX_EVENTS]
        self.count += 1
        if kind == "found":
            self._log.info(describe(event))
        else:
            self._log.warning(describe(event))
        return event

    def add_fault(
        self, kind: str, cause: str, since: int, now: int, source: str = "", quiet: int = QUIET
    ) -> None:
        """A fault, of the input `source` if that is given, has held from `since` to `now`."""
        episode = self._episodes.get((kind, source))
        if episode and since <= episode.seen + quiet:
            event = episode.event
        else:
            event = self.add(since, kind, cause, **({"input": source} if source else {}))
        self._episodes[kind, source] = _Episode(event, now, quiet)

    def recent_faults(self, now: int) -> list[Event]:
        """Those that hold at `now`, or did a moment ago. The earliest comes first."""
        return sorted((one.event for one in self._episodes.values() if now <= one.seen + QUIET), key=_stamp)

    def restart(self) -> None:
        """The clock has jumped back."""
        self._episodes.clear()


def _stamp(event: Event) -> int:
    return event.stamp_ns


def describe(event: Event) -> str:
    """As the log and the diagnostics have it."""
    details = [f"{name} {value:.2f}" for name, value in event.details.items() if not isinstance(value, str)]
    figures = f" ({', '.join(details)})" if details else ""
    return f"Event {event.kind} at {event.stamp_ns / SECOND:.3f}{figures}: {event.cause}"
