"""The moments that the page has a button for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ckis_ros.localization.estimate import Status
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.results import SECOND
from ckis_ros.replay.outcome import Outcome
from ckis_ros.replay.track import STATUSES
from ckis_ros.replay.verdict import by_seriousness, duration, length, moment, title

LABELS = {"errors": "reference", "recorded_localizer": "recorded localizer"}

MOST_EVENTS = 100
_MOST_EPISODES = 10
_MOST_CHARACTERS = 600


class Moment(NamedTuple):
    """A button."""

    row: int  #: Of the Track. For an event, the first update at or after it; one past the end if none is.
    title: str
    kind: str  #: An event's, a status, or the label of a trajectory.
    cause: str = ""
    details: str = ""
    is_event: bool = False  #: An event's button stops on the update before `row`.
    leads: bool = False  #: Whether this is the event in the verdict.


def moments(outcome: Outcome, seconds: Floats) -> list[Moment]:
    """The events in order of time, then the longest spells without tracking, then the largest errors."""
    return [*_events(outcome), *_episodes(outcome, seconds), *_largest_errors(outcome)]


def _events(outcome: Outcome) -> list[Moment]:
    described = outcome.summary["events"]
    order = by_seriousness(described)[:MOST_EVENTS]
    epochs, stamps = outcome.track["epoch"], outcome.track["stamp"]
    found = []
    for index in sorted(order):
        event, text = outcome.events[index], described[index]
        first, end = np.searchsorted(epochs, [event.epoch, event.epoch + 1])
        row = int(first + np.searchsorted(stamps[first:end], event.stamp_ns / SECOND))
        found.append(
            Moment(
                row,
                title(text)[:_MOST_CHARACTERS],
                event.kind[:_MOST_CHARACTERS],
                event.cause[:_MOST_CHARACTERS],
                _details(text)[:_MOST_CHARACTERS],
                is_event=True,
                leads=index == order[0],
            )
        )
    return found


def _details(event: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} {round(value, 3) + 0.0:g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in event.items()
        if name not in ("time_s", "kind", "cause") and value is not None
    )


def _episodes(outcome: Outcome, seconds: Floats) -> list[Moment]:
    statuses, shown = outcome.track["status"], outcome.seconds
    starts = np.flatnonzero(np.diff(statuses, prepend=-1))
    lengths = np.diff(seconds[starts], append=seconds[-1])
    troubled = np.flatnonzero(statuses[starts] != STATUSES.index(Status.TRACKING))
    found = []
    for index in sorted(troubled[np.argsort(-lengths[troubled], kind="stable")[:_MOST_EPISODES]]):
        row = int(starts[index])
        status = STATUSES[int(statuses[row])].value
        found.append(Moment(row, f"{status} at {moment(shown[row])} for {duration(lengths[index])}", status))
    return found


def _largest_errors(outcome: Outcome) -> list[Moment]:
    found = []
    for key, score in outcome.scores.items():
        if len(score.comparison.rows):
            distances = score.comparison.distances
            text = f"farthest from the {LABELS[key]}: {length(distances.max())}"
            found.append(Moment(int(score.comparison.rows[distances.argmax()]), text, LABELS[key]))
    return found
