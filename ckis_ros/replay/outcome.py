"""All that is known of a finished run, and its summary."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ckis_ros.localization.estimate import Status
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.pipeline.results import SECOND, Event, Miscalibration
from ckis_ros.replay.mapping.changes import MapChanges
from ckis_ros.replay.scoring import Comparison, compare, positions, statistics
from ckis_ros.replay.track import STATUSES, Track
from ckis_ros.replay.verdict import DroppedInput, verdict

SUMMARY_VERSION = 1


class ReferencePoses(NamedTuple):
    """Poses to compare a run with."""

    source: str  #: A file or a topic.
    poses: Floats  #: (n, 1 + dof): stamp in seconds, and the pose in the map frame, in the track's space.


class CloudSample(NamedTuple):
    """A point-cloud map, thinned for the report."""

    points: Floats  #: (n, 3) in the map frame.
    cell: float  #: Metres. Nearly every cube of this side that a surface crosses holds a point.


class Score(NamedTuple):
    trajectory: ReferencePoses
    comparison: Comparison  #: Its rows are the Track's.
    figures: dict[str, Any]


@dataclass
class Outcome:
    """Fill it in before reading `scores` or `summary`. The track needs at least one update."""

    title: str
    track: Track
    seed: int = 0
    time_zero: float | None = None  #: The stamp that the report calls 0 s; by default the first.
    grid: OccupancyMap | None = None
    cloud: CloudSample | None = None  #: The map, in space.
    landmarks: Mapping[str, Sequence[Any]] = field(default_factory=dict)  #: x and y come first.
    reference: ReferencePoses | None = None
    recorded: ReferencePoses | None = None  #: By the localizer that ran while the bag was recorded.
    dropped: Mapping[str, int] = field(default_factory=dict)  #: Messages, by cause.
    dropped_inputs: Sequence[DroppedInput] = ()
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  #: Choices made for the user.
    inputs: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    events: Sequence[Event] = ()
    calibration: Mapping[str, Mapping[str, float | None]] = field(default_factory=dict)  #: By input.
    miscalibrations: Sequence[Miscalibration] = ()
    changes: MapChanges | None = None  #: To `grid`.
    pose_given: bool = False  #: Whether the user or the bag gave an initial pose.
    has_odometry: bool = True  #: False if the track's odometry is the lidar's own.

    @cached_property
    def _zero(self) -> float:
        return float(self.track["stamp"][0]) if self.time_zero is None else self.time_zero

    @property
    def seconds(self) -> Floats:
        """Each update's time from `time_zero`."""
        return self.track["stamp"] - self._zero

    @property
    def published(self) -> Array:
        """The rows that make up the trajectory."""
        return np.flatnonzero(self.track["published"])

    @cached_property
    def scores(self) -> dict[str, Score]:
        """Against the reference as `errors`, and against the `recorded_localizer`, where they exist."""
        others = {"errors": self.reference, "recorded_localizer": self.recorded}
        return {key: self._score(other) for key, other in others.items() if other is not None}

    def _score(self, other: ReferencePoses) -> Score:
        rows = self.published
        comparison = compare(
            np.column_stack([self.track["stamp"], self.track.poses("sent")])[rows], other.poses
        )
        comparison = comparison._replace(rows=rows[comparison.rows])
        figures: dict[str, Any] = {"reference": other.source, "poses": 0}
        if len(comparison.rows):
            figures |= statistics(comparison, self.track.position_covariances()[comparison.rows])
        return Score(other, comparison, figures)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        track, seconds = self.track, self.seconds
        tracking, lost = track.has_status(Status.TRACKING), track.has_status(Status.LOST)
        # A loss follows tracking, and lasts until the robot is tracked again.
        settled = np.flatnonzero(tracking | lost)
        losses = settled[np.diff(lost[settled].astype(int), prepend=1) > 0]
        moves = np.diff(positions(track.poses("odom")), axis=0)
        figures = {
            "degrees_of_freedom": track.space.dof,
            "updates": len(track),
            "published_poses": len(self.published),
            "duration_s": float(seconds.max() - seconds.min()),
            "distance_m": float(np.nansum(np.hypot.reduce(moves, axis=1))),
            "status_share": {status.value: float(track.has_status(status).mean()) for status in STATUSES},
            "first_status": STATUSES[int(track["status"][0])].value,
            "final_status": STATUSES[int(track["status"][-1])].value,
            "first_update_s": float(seconds[0]),
            "first_tracking_s": float(seconds[tracking][0]) if tracking.any() else None,
            "last_tracking_s": float(seconds[tracking][-1]) if tracking.any() else None,
            "times_lost": len(losses),
            "median_fit": _median(track["fit"]),
            "median_tracking_fit": _median(track["fit"][tracking]),
            "mean_particles": float(track["particles"].mean()),
            "update_cpu_us_median": _median(track["cpu_us"]),
            "seed": self.seed,
            "dropped": dict(sorted(self.dropped.items())),
            **{key: score.figures for key, score in self.scores.items()},
            "events": [self._described(event) for event in self.events],
            "calibration": {name: _as_json(values) for name, values in self.calibration.items()},
            **({"map_changes": self.changes.figures()} if self.changes else {}),
        }
        return {
            "version": SUMMARY_VERSION,
            **verdict(figures, self.dropped_inputs, self.pose_given, self.miscalibrations)._asdict(),
            **figures,
            "warnings": self.warnings + self._overlap_warnings(),
            "notes": self.notes,
            "inputs": self.inputs,
            "parameters": self.parameters,
        }

    def _described(self, event: Event) -> dict[str, Any]:
        fixed = {"time_s": event.stamp_ns / SECOND - self._zero, "kind": event.kind, "cause": event.cause}
        return fixed | {name: value for name, value in _as_json(event.details).items() if name not in fixed}

    def _overlap_warnings(self) -> list[str]:
        if self.reference is None or not len(self.published) or self.scores["errors"].figures["poses"]:
            return []
        theirs, ours = self.reference.poses[:, 0], self.track["stamp"][self.published]
        return [
            f"Nothing was scored: the reference's stamps ({theirs.min():.3f} to {theirs.max():.3f})"
            f" match none of the trajectory's ({ours.min():.3f} to {ours.max():.3f})."
        ]


def _as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has no NaN or infinity, and knows none of NumPy's types."""
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in plain.items()
    }


def _median(values: Floats) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else None
