"""Gathers a file's chunks into a Cloud, in one pass and one array."""

import numpy as np
from numpy.typing import NDArray

from ckis_ros.errors import InputError
from ckis_ros.files.clouds.records import Chunk, Points
from ckis_ros.localization.maps.cloud import Cloud

_FARTHEST = 1e9  # Metres. Nothing on Earth is further out: some writers mark a missing point with FLT_MAX.
_SAMPLE_STEP = 61  # A prime, so that the sample does not follow one ring of a lidar.


def gather(source: Points) -> Cloud:
    """The origin is known only at the end, so each chunk is first stored relative to its own middle."""
    points = np.empty((source.total, 3), np.float32)
    parts, samples, filled = [], [], 0
    for chunk in source.chunks:
        valid = (np.abs(chunk) < _FARTHEST).all(axis=0)
        if not valid.any():
            continue
        if not valid.all():
            chunk = chunk[:, valid]
        samples.append(chunk[:, ::_SAMPLE_STEP].copy() if chunk.shape[1] > 1000 else chunk)
        part, middle = points[filled : filled + chunk.shape[1]], _middle(samples[-1])
        for axis in range(3):
            part[:, axis] = chunk[axis] - middle[axis]
        parts.append((part, middle))
        filled += len(part)
    if not filled:
        raise InputError(f"none of its {source.total:,} points has finite coordinates")
    origin = _middle(np.hstack(samples))
    for part, middle in parts:
        for axis in range(3):
            part[:, axis] += np.float32(middle[axis] - origin[axis])
    return Cloud(points[:filled], origin)


def _middle(sample: Chunk) -> NDArray[np.float64]:
    """The median in whole metres. It ignores (0, 0, 0), which many drivers write for a ray with no return."""
    real = sample.any(axis=0)
    return np.round(np.median(sample[:, real], axis=1)) + 0.0 if real.any() else np.zeros(3)
