"""Chooses the updates that the page shows, so that any run fits in 10 MB and no fault is hidden."""

import math
from collections.abc import Iterable

import numpy as np

from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.replay.snapshots import Snapshot, Snapshots

MOST_ROWS = 8000  #: In a chart.

_MOST_FRAMES = 3000
_FRAME_BYTES = 3_200_000  # In all frames together.
_BEFORE, _AFTER = 30, 5  # Updates kept around a moment of interest.
_SAMPLES = 100  # Frames that are weighed to estimate the size of all.


def worst_of_each_stretch(badness: Floats) -> Array:
    """At most MOST_ROWS indices, spread evenly."""
    stride = max(math.ceil(len(badness) / MOST_ROWS), 1)
    padded = np.concatenate([badness, np.full(-len(badness) % stride, -np.inf)]).reshape(-1, stride)
    return np.arange(len(padded)) * stride + padded.argmax(axis=1)


def choose_frames(snapshots: Snapshots, count: int, moments: list[int]) -> dict[int, Snapshot]:
    """By row, ascending: each of the `moments` and the row before it, then their surroundings, then the rest.

    Up to half of the budget goes to the surroundings, nearest first. The rest is spread evenly.
    """
    chosen: dict[int, Snapshot] = {}
    spent = 0

    def take(rows: Iterable[int], share: float) -> None:
        nonlocal spent
        for row in rows:
            if len(chosen) >= share * _MOST_FRAMES or spent >= share * _FRAME_BYTES:
                return
            if 0 <= row < count and row not in chosen:
                chosen[row] = snapshots[row]
                spent += _size(chosen[row])

    take((0, count - 1, *(row + offset for row in moments for offset in (0, -1))), math.inf)
    offsets = sorted(range(-_BEFORE, _AFTER + 1), key=abs)
    take((row + offset for offset in offsets for row in moments), 0.5)
    usual = np.mean([_size(snapshots[row]) for row in range(0, count, count // _SAMPLES + 1)])
    room = max(min(_MOST_FRAMES - len(chosen), (_FRAME_BYTES - spent) / usual), 1)
    take(range(0, count, math.ceil(count / room)), 1.05)
    return dict(sorted(chosen.items()))


def _size(snapshot: Snapshot) -> int:
    """Bytes, as packed for the page."""
    return 24 + 4 * len(snapshot.scan) + 16 * len(snapshot.weights) + 24 * len(snapshot.sightings)
