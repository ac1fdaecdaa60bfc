"""Kidnappings on real data, made by joining two moments of one run."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from benchmarks.lidar.recordings import Recording, with_carried_truth
from ckis_ros.geometry import rigid
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.results import SECOND, nanoseconds
from ckis_ros.replay.scoring import MATCH_SECONDS
from ckis_ros.simulation import messages
from ckis_ros.simulation.messages import Message, Record
from ckis_ros.simulation.trace import Trace

BEFORE, AFTER = 15.0, 8.0  #: Seconds of each part, at least.
PAUSE = 0.2  #: Seconds from the last scan of one part to the first of the next.
APART = 3.0  #: Metres, at least.


def _stamped(record: Record) -> Message:
    return record.message.transforms[0] if record.topic == "/tf" else record.message


def _part(run: Recording, start: float, stop: float) -> list[Record]:
    """The records whose stamps lie between two times of the reference."""
    low, high = (run.zero_ns + round(time * SECOND) for time in (start - MATCH_SECONDS, stop + MATCH_SECONDS))
    return [record for record in run.records if low <= nanoseconds(_stamped(record).header.stamp) <= high]


def _continued(first: list[Record], second: list[Record], delay: float) -> Iterator[Record]:
    """`second`, later by `delay` seconds, with odometry that goes on from where it stood after `first`."""
    end, start = (
        next(messages.placement_of(_stamped(record)) for record in records if record.topic == "/tf")
        for records in (reversed(first), second)
    )
    offset = rigid.multiply(end, rigid.invert(start))
    for record in second:
        message = copy(_stamped(record))
        message.header = messages.delayed(message.header, delay)
        if record.topic == "/tf":
            link = messages.placed(message, rigid.multiply(offset, messages.placement_of(message)))
            message = Message(transforms=[link])
        yield record._replace(time=record.time + delay, message=message)


def spliced(run: Recording, seed: int, old_map: str | None, parameters: Parameters) -> tuple[Trace, float]:
    """A random kidnapping, and the second at which it happens. Each part starts at a reference pose."""
    times, poses = run.reference_times, run.reference
    rng = np.random.default_rng(seed)
    while True:
        start, arrival = rng.choice(np.flatnonzero(times < times[-1] - BEFORE), 2)
        leaving = np.searchsorted(times, times[start] + BEFORE)
        if math.dist(poses[leaving, :2], poses[arrival, :2]) > APART:
            break
    at = times[leaving] + PAUSE / 2
    delay = times[leaving] + PAUSE - times[arrival]
    first = _part(run, times[start], times[leaving])
    second = _continued(first, _part(run, times[arrival], times[arrival] + AFTER), delay)
    rows = np.r_[start : leaving + 1, arrival : np.searchsorted(times, times[arrival] + AFTER)]
    joined = replace(
        run,
        initial_pose=tuple(poses[start]),
        records=[*first, *second],
        reference=poses[rows],
        reference_times=times[rows] + delay * (np.arange(len(rows)) > leaving - start),
    )
    trace = (joined.on_old_map(old_map, seed) if old_map else joined).localize(seed, parameters)
    parts = trace.during(-math.inf, at), trace.during(at)
    return replace(trace, truth=np.vstack([with_carried_truth(part).truth for part in parts])), at
