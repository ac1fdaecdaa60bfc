"""The numbers and the map that the page draws, thinned so that any run fits in 10 MB."""

import base64
from typing import Any

import numpy as np

from ckis_ros.geometry.se2 import transform, wrap
from ckis_ros.geometry.space import PLANE, SPACE, Z
from ckis_ros.localization.estimate import RELOCATION, Status
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.replay.mapping.changes import MapChanges
from ckis_ros.replay.outcome import Outcome, Score
from ckis_ros.replay.report import pictures
from ckis_ros.replay.report.moments import LABELS, Moment, moments
from ckis_ros.replay.report.thinning import MOST_ROWS, choose_frames, worst_of_each_stretch
from ckis_ros.replay.scoring import CHI2_95_3D, positions
from ckis_ros.replay.snapshots import Snapshot
from ckis_ros.replay.track import STATUSES, Track, quantile_columns

_MOST_LEVELS = 7
_MOST_LANDMARKS = 5000
_MOST_CHANGED_CELLS = 20_000  # Of each kind.
_RATE_SECONDS = 0.2  # Speeds are taken over at least this long, or they would be mostly noise.
_UNSEEN = (np.nan, np.nan)
_AS_IS = ("status", "published", "fit", "yaw", "cov_xx", "cov_xy", "cov_yy")
_SIZES = ("particles", "hypotheses", "compression_error")


def _packed(values: Any, dtype: str = "<f4") -> str:
    return base64.b64encode(np.ascontiguousarray(values, dtype).tobytes()).decode()


def page_data(outcome: Outcome) -> dict[str, Any]:
    """Positions are given from `origin`, so that float32 holds them in a UTM-sized frame too."""
    track, seconds = outcome.track, outcome.seconds
    picture = _picture(outcome)
    low, high = _bounds(outcome, picture)
    origin = np.round((low + high) / 2)
    trouble = 2.0 * ~track.has_status(Status.TRACKING) + track.has_status(Status.LOST)
    # The page needs time to ascend, which it doesn't if the recording's clock jumped back.
    seconds = seconds[0] + np.cumsum(np.diff(seconds, prepend=seconds[0]).clip(0))
    buttons = moments(outcome, seconds)
    assert track.snapshots is not None, "the run was not made for a report"
    frames = choose_frames(track.snapshots, len(track), [button.row for button in buttons])
    framed = np.array(list(frames))
    rows = np.union1d(worst_of_each_stretch(trouble - np.nan_to_num(track["fit"], nan=1.0)), framed)
    silent, jumped = _silences(seconds), _jumps(track)
    picks = np.unique(np.linspace(0, len(track.levels) - 1, min(len(track.levels), _MOST_LEVELS)).round())
    levels = [sorted(track.levels)[int(pick)] for pick in picks]
    landmarks = list(outcome.landmarks.items())[:_MOST_LANDMARKS]
    return {
        "origin": origin.tolist(),
        "bounds": [*(low - origin), *(high - origin)],
        "statuses": [status.value for status in STATUSES],
        "levels": levels,
        "updates": len(track),
        "map": picture and pictures.for_page(picture, origin),
        "landmarks": [[name[:40], place[0] - origin[0], place[1] - origin[1]] for name, place in landmarks],
        "changes": outcome.changes and _changes(outcome.changes, origin),
        "rows": {
            "t": _packed(seconds[rows]),
            "gap": _packed(_any_between(silent, rows)),
            "jumped": _packed(_any_between(jumped, rows)),
            **_rows(track, rows, origin, levels),
        },
        "frames": {"row": _packed(np.searchsorted(rows, framed), "<i4"), **_frames(frames, track, origin)},
        "moments": [_button(button, framed, seconds) for button in buttons],
        "motion": _motion(track, seconds, silent, outcome.has_odometry),
        "comparisons": [
            {
                "label": LABELS[key],
                **_comparison(score, seconds, origin, silent | jumped | (track["published"] == 0)),
                "at_frames": _errors_at(score, framed),
            }
            for key, score in outcome.scores.items()
        ],
    }


def _picture(outcome: Outcome) -> pictures.Picture | None:
    if outcome.cloud is None:
        return pictures.of_grid(outcome.grid) if outcome.grid else None
    path = positions(outcome.track.poses())[outcome.published]
    return pictures.of_cloud(outcome.cloud.points, outcome.cloud.cell, path)


def _button(button: Moment, framed: Array, seconds: Floats) -> dict[str, Any]:
    """`frame` is where the player stops."""
    stop = max(button.row - button.is_event, 0)
    fields = button._asdict() | {"is_before": stop < button.row, "frame": int(np.searchsorted(framed, stop))}
    return fields | {"t": float(seconds[min(button.row, len(seconds) - 1)])}


def _silences(seconds: Floats) -> Array:
    """Which of the ascending times follow an unusually long pause."""
    pauses = np.diff(seconds, prepend=seconds[0])
    return pauses > max(1.0, 10 * float(np.percentile(pauses, 75)))


def _jumps(track: Track) -> Array:
    """Which rows are farther from the one before than odometry explains."""
    driven, moved = (
        np.hypot(*np.diff(track.columns(*names), axis=0, prepend=np.nan).T)
        for names in (("odom_x", "odom_y"), ("x", "y"))
    )
    return moved > RELOCATION + 2 * np.nan_to_num(driven)


def _any_between(flags: Array, kept: Array) -> Array:
    """For each of the ascending `kept` indices, whether a flag is set there or since the one before."""
    counts = np.cumsum(flags)[kept]
    return np.diff(counts, prepend=counts[:1]) > 0


def _bounds(outcome: Outcome, picture: pictures.Picture | None) -> tuple[Floats, Floats]:
    """Corners (2,) of the first view: the paths, the landmarks, and the map if it isn't far larger."""
    path = outcome.track.columns("x", "y")
    path = path[outcome.published] if len(outcome.published) else path[np.isfinite(path[:, 0])]
    points = np.vstack([path, *(place[:2] for place in outcome.landmarks.values())])
    for score in outcome.scores.values():
        rows, errors = score.comparison.rows, score.comparison.errors
        reach = np.ptp(points, axis=0).max() if len(rows) else 0  # One in another frame would dwarf the run.
        points = np.vstack(
            [points, outcome.track.columns("x", "y")[rows] - errors[:, :2].clip(-reach, reach)]
        )
    if picture is not None:
        known = picture.shades != pictures.UNSEEN
        rows, columns = (np.flatnonzero(known.any(axis=axis) | ~known.any()) for axis in (1, 0))
        box = [(x, y) for x in (columns[0], columns[-1] + 1) for y in (rows[0], rows[-1] + 1)]
        corners = transform(picture.origin, np.array(box) * picture.resolution)
        if len(outcome.published):
            margin = max(np.ptp(path, axis=0).max() / 2, 10.0)
            corners = corners.clip(path.min(axis=0) - margin, path.max(axis=0) + margin)
        points = np.vstack([points, corners])
    points = points if len(points) else np.array([[-5.0, -5.0], [5.0, 5.0]])
    return points.min(axis=0) - 0.5, points.max(axis=0) + 0.5


def _rows(track: Track, rows: Array, origin: Floats, levels: list[float]) -> dict[str, str]:
    columns = {name: track[name][rows] for name in (*_AS_IS, *_SIZES, *track.space.axes[Z:])}
    columns["x"], columns["y"] = track["x"][rows] - origin[0], track["y"][rows] - origin[1]
    if track.space is SPACE:  # The longest semi-axis of the 95% ellipsoid.
        variances = np.linalg.eigvalsh(np.nan_to_num(track.position_covariances()[rows]))[:, -1]
        columns["reach"] = np.where(np.isnan(columns["x"]), np.nan, np.sqrt(CHI2_95_3D * variances))
    for axis, is_angle in zip(track.space.axes, track.space.is_angle, strict=True):
        offsets = np.array(
            [track[name][rows] - track[axis][rows] for name in quantile_columns(levels, [axis])]
        )
        if is_angle and levels:  # The quantiles are unwrapped about the whole posterior's mean.
            offsets -= 2 * np.pi * np.round(offsets[-1 - len(levels) // 2] / (2 * np.pi))
        columns |= {f"{axis}_q{index}": values for index, values in enumerate(offsets)}
    return {name: _packed(values) for name, values in columns.items()}


def _frames(frames: dict[int, Snapshot], track: Track, origin: Floats) -> dict[str, Any]:
    """Each kind of item as one array, with the index at which each frame's items end."""
    shown = list(frames.values())
    scans = np.rint(100 * np.concatenate([frame.scan for frame in shown])).clip(-32767, 32767)
    sizes = [len(frame.weights) for frame in shown]
    clouds = np.column_stack(
        [np.concatenate([frame.particles for frame in shown]), np.concatenate([f.weights for f in shown])]
    )
    clouds[:, :2] -= track.columns("x", "y")[list(frames)].repeat(sizes, axis=0)
    names: dict[str, int] = {}
    sightings = [
        (
            names.setdefault(one.name[:40], len(names)),
            *(one.place - origin),
            one.distance,
            *(one.seen or _UNSEEN),
        )
        for frame in shown
        for one in frame.sightings
    ]
    return {
        "scan_end": _packed(np.cumsum([len(frame.scan) for frame in shown]), "<i4"),
        "cloud_end": _packed(np.cumsum(sizes), "<i4"),
        "sighting_end": _packed(np.cumsum([len(frame.sightings) for frame in shown]), "<i4"),
        "scans": _packed(scans, "<i2"),
        "clouds": _packed(clouds),
        "sightings": _packed(sightings),
        "names": list(names),
    }


def _motion(track: Track, seconds: Floats, silent: Array, has_odometry: bool) -> dict[str, Any]:
    """Speed and turn rate by odometry, and by the lidar; or by the published pose if the lidar gave none."""
    has_lidar = bool(np.isfinite(track["motion_x"]).any())
    wheels, other = (_rates(track, name, seconds) for name in ("odom", "motion" if has_lidar else "sent"))
    kept = worst_of_each_stretch(np.nansum(np.abs(wheels - np.nan_to_num(other)), axis=1))
    columns = {
        "t": seconds[kept],
        "gap": _any_between(silent, kept),
        **dict(zip(("wheel_speed", "wheel_turn"), wheels[kept].T, strict=True)),
        **dict(zip(("other_speed", "other_turn"), other[kept].T, strict=True)),
    }
    return {
        "has_wheels": has_odometry,
        "other": "lidar" if has_lidar else "published pose",
        "columns": {name: _packed(values) for name, values in columns.items()},
    }


def _rates(track: Track, prefix: str, seconds: Floats) -> Floats:
    """(n, 2): metres a second, negative backwards, and radians a second, over the moment before each row."""
    x, y, yaw = (track[f"{prefix}_{axis}"] for axis in ("x", "y", "yaw"))
    before = (np.searchsorted(seconds, seconds - 0.99 * _RATE_SECONDS, "right") - 1).clip(0)
    elapsed = seconds - seconds[before]
    elapsed[elapsed < _RATE_SECONDS / 2] = np.nan
    dx, dy = x - x[before], y - y[before]
    distance = np.copysign(np.hypot(dx, dy), dx * np.cos(yaw) + dy * np.sin(yaw))
    return np.column_stack([distance, wrap(yaw - yaw[before])]) / elapsed[:, None]


def _comparison(score: Score, seconds: Floats, origin: Floats, broken: Array) -> dict[str, Any]:
    """No line may join two errors across a row that is `broken`, or across a hole in the reference."""
    poses, comparison = score.trajectory.poses, score.comparison
    path = poses[:: len(poses) // MOST_ROWS + 1, 1:3] - origin
    order = np.argsort(comparison.rows, kind="stable")
    rows, errors = comparison.rows[order], comparison.errors[order]
    kept = worst_of_each_stretch(comparison.distances[order])
    gaps = _any_between(broken, rows) | _silences(seconds[rows]) if len(rows) else rows
    columns = dict(zip(SPACE.axes, errors[kept].T, strict=False))
    if errors.shape[1] > PLANE.dof:
        columns["turn"] = comparison.turns[order][kept]
    columns |= {"t": seconds[rows[kept]], "gap": _any_between(gaps, kept)}
    return {
        "path": {"x": _packed(path[:, 0]), "y": _packed(path[:, 1])},
        "errors": {name: _packed(values) for name, values in columns.items()},
    }


def _errors_at(score: Score, framed: Array) -> dict[str, str]:
    """Each frame's error, which is the largest if it was scored twice, and NaN if it wasn't."""
    rows, errors = score.comparison.rows, score.comparison.errors
    pairs = np.flatnonzero(np.isin(rows, framed))
    pairs = pairs[np.argsort(score.comparison.distances[pairs], kind="stable")]
    offsets = positions(errors[pairs])
    found = np.full((len(framed), offsets.shape[1]), np.nan)
    found[np.searchsorted(framed, rows[pairs])] = offsets
    return {axis: _packed(values) for axis, values in zip("xyz", found.T, strict=False)}


def _changes(changes: MapChanges, origin: Floats) -> dict[str, str]:
    """The centres of the cells, as x and y in turn."""
    kinds = {"appeared": changes.appeared, "gone": changes.gone}
    return {
        name: _packed(changes.centres(cells[:: len(cells) // _MOST_CHANGED_CELLS + 1]) - origin)
        for name, cells in kinds.items()
    }
