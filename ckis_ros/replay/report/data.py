"""The numbers and the map that the page draws, thinned so that any run fits in 10 MB."""

import base64
import math
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from ckis_ros.geometry.se2 import transform
from ckis_ros.localization.estimate import RELOCATION, Status
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, OccupancyMap
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.replay.outcome import Outcome, Score
from ckis_ros.replay.track import STATUSES, Track, quantile_columns

LABELS = {"errors": "reference", "recorded_localizer": "recorded localizer"}

_MOST_ROWS = 8000
_MOST_LEVELS = 7
_MOST_LANDMARKS = 5000
_MOST_PIXELS = 4096  # On a side.
_MOST_IMAGE_BYTES = 1_200_000
_PALETTE = (227, 231, 236, 255, 255, 255, 40, 48, 60)  # Unknown, free, occupied.
_AS_IS = ("status", "published", "fit", "yaw", "cov_xx", "cov_xy", "cov_yy")
_SIZES = ("particles", "hypotheses", "compression_error")


def _packed(values: Any, dtype: str = "<f4") -> str:
    return base64.b64encode(np.ascontiguousarray(values, dtype).tobytes()).decode()


def _worst_of_each_stretch(badness: Floats) -> Array:
    """At most _MOST_ROWS indices, spread evenly, so that thinning hides no fault."""
    stride = max(math.ceil(len(badness) / _MOST_ROWS), 1)
    padded = np.concatenate([badness, np.full(-len(badness) % stride, -np.inf)]).reshape(-1, stride)
    return np.arange(len(padded)) * stride + padded.argmax(axis=1)


def page_data(outcome: Outcome) -> dict[str, Any]:
    """Positions are given from `origin`, so that float32 holds them in a UTM-sized frame too."""
    track, seconds = outcome.track, outcome.seconds
    low, high = _bounds(outcome)
    origin = np.round((low + high) / 2)
    trouble = 2.0 * ~track.has_status(Status.TRACKING) + track.has_status(Status.LOST)
    framed = [frame.row for frame in track.frames]
    rows = np.union1d(_worst_of_each_stretch(trouble - np.nan_to_num(track["fit"], nan=1.0)), framed)
    # The page needs time to ascend, which it doesn't if the recording's clock jumped back.
    seconds = seconds[0] + np.cumsum(np.diff(seconds, prepend=seconds[0]).clip(0))
    picks = np.unique(np.linspace(0, len(track.levels) - 1, min(len(track.levels), _MOST_LEVELS)).round())
    levels = [sorted(track.levels)[int(pick)] for pick in picks]
    spread = np.sqrt(track["cov_xx"] + track["cov_yy"])
    landmarks = list(outcome.landmarks.items())[:_MOST_LANDMARKS]
    return {
        "origin": origin.tolist(),
        "bounds": [*(low - origin), *(high - origin)],
        "statuses": [status.value for status in STATUSES],
        "levels": levels,
        "typical_spread": float(np.nanmedian(spread)) if np.isfinite(spread).any() else None,
        "map": outcome.grid and _map(outcome.grid, origin),
        "landmarks": [[name[:40], place[0] - origin[0], place[1] - origin[1]] for name, place in landmarks],
        "rows": {"t": _packed(seconds[rows]), **_rows(track, rows, origin, levels)},
        "frames": _frames(track, rows),
        "comparisons": [
            {"label": LABELS[key], **_comparison(score, seconds, origin)}
            for key, score in outcome.scores.items()
        ],
    }


def _bounds(outcome: Outcome) -> tuple[Floats, Floats]:
    """Corners (2,) of the first view: the paths, the landmarks, and the map if it isn't far larger."""
    path = outcome.track.columns("x", "y")
    path = path[outcome.published] if len(outcome.published) else path[np.isfinite(path[:, 0])]
    points = np.vstack([path, *(place[:2] for place in outcome.landmarks.values())])
    for rows, errors, _ in (score.comparison for score in outcome.scores.values()):
        reach = np.ptp(points, axis=0).max() if len(rows) else 0  # One in another frame would dwarf the run.
        points = np.vstack(
            [points, outcome.track.columns("x", "y")[rows] - errors[:, :2].clip(-reach, reach)]
        )
    if (grid := outcome.grid) is not None:
        known = (grid.cells == OCCUPIED) | (grid.cells == FREE)
        rows, columns = (np.flatnonzero(known.any(axis=axis) | ~known.any()) for axis in (1, 0))
        box = [(x, y) for x in (columns[0], columns[-1] + 1) for y in (rows[0], rows[-1] + 1)]
        corners = transform(grid.origin, np.array(box) * grid.resolution)
        if len(outcome.published):
            margin = max(np.ptp(path, axis=0).max() / 2, 10.0)
            corners = corners.clip(path.min(axis=0) - margin, path.max(axis=0) + margin)
        points = np.vstack([points, corners])
    points = points if len(points) else np.array([[-5.0, -5.0], [5.0, 5.0]])
    return points.min(axis=0) - 0.5, points.max(axis=0) + 0.5


def _rows(track: Track, rows: Array, origin: Floats, levels: list[float]) -> dict[str, str]:
    columns = {name: track[name][rows] for name in (*_AS_IS, *_SIZES)}
    columns["x"], columns["y"] = track["x"][rows] - origin[0], track["y"][rows] - origin[1]
    driven = np.hypot(*np.diff(track.columns("odom_x", "odom_y")[rows], axis=0, prepend=np.nan).T)
    moved = np.hypot(np.diff(columns["x"], prepend=np.nan), np.diff(columns["y"], prepend=np.nan))
    columns["jumped"] = moved > RELOCATION + 2 * np.nan_to_num(driven)
    for index, name in enumerate(quantile_columns(levels)):
        axis = name.split("_")[0]
        offsets = track[name][rows] - track[axis][rows]
        if axis == "yaw":  # The quantiles are unwrapped about the whole posterior's mean.
            middle = track[quantile_columns(levels)[-1 - len(levels) // 2]][rows] - track[axis][rows]
            offsets -= 2 * np.pi * np.round(middle / (2 * np.pi))
        columns[f"{axis}_q{index % len(levels)}"] = offsets
    return {name: _packed(values) for name, values in columns.items()}


def _frames(track: Track, rows: Array) -> dict[str, str]:
    framed, scans, clouds = zip(*track.frames, strict=True)
    return {
        "row": _packed(np.searchsorted(rows, framed), "<i4"),
        "scan_end": _packed(np.cumsum([len(scan) for scan in scans]), "<i4"),
        "cloud_end": _packed(np.cumsum([len(cloud) for cloud in clouds]), "<i4"),
        "scans": _packed(np.concatenate(scans), "<i2"),
        "clouds": _packed(np.concatenate(clouds)),
    }


def _comparison(score: Score, seconds: Floats, origin: Floats) -> dict[str, Any]:
    poses, (rows, errors, _) = score.trajectory.poses, score.comparison
    path = poses[:: len(poses) // _MOST_ROWS + 1, 1:3] - origin
    kept = _worst_of_each_stretch(np.hypot(errors[:, 0], errors[:, 1]))
    kept = kept[np.argsort(rows[kept], kind="stable")]
    columns = dict(zip(("x", "y", "yaw"), errors[kept].T, strict=True), t=seconds[rows[kept]])
    return {
        "path": {"x": _packed(path[:, 0]), "y": _packed(path[:, 1])},
        "errors": {name: _packed(values) for name, values in columns.items()},
    }


def _map(grid: OccupancyMap, origin: Floats) -> dict[str, Any]:
    """A PNG whose first row is the map's first. Halving it keeps every wall."""
    shades = (grid.cells == FREE).view(np.uint8)
    shades[grid.cells == OCCUPIED] = 2
    resolution = grid.resolution
    while max(shades.shape) > _MOST_PIXELS or len(png := _png(shades)) > _MOST_IMAGE_BYTES:
        even = np.pad(shades, [(0, size % 2) for size in shades.shape])
        even = np.maximum(even[::2], even[1::2])
        shades, resolution = np.maximum(even[:, ::2], even[:, 1::2]), 2 * resolution
    x, y, yaw = grid.origin
    image = "data:image/png;base64," + base64.b64encode(png).decode()
    return {"image": image, "resolution": resolution, "origin": [x - origin[0], y - origin[1], yaw]}


def _png(shades: Array) -> bytes:
    image, file = Image.fromarray(shades), BytesIO()
    image.putpalette(_PALETTE)
    image.save(file, "PNG")
    return file.getvalue()
