"""Evens out a cloud's density, and measures its spacing and its tilt from a sample."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from ckis_ros.errors import InputError

Points = NDArray[np.float32]  #: (n, 3) metres.

_REACH = 1 << 20  # Voxels from the origin. Three indices then fit in 63 bits.
_COLUMN = 4.0  # Metres. A sample consists of whole columns this wide, so that it keeps the cloud's density.
_NEIGHBOURS = 20
_QUERIES = 20_000
_STEEPEST = np.cos(np.radians(40))


class Survey(NamedTuple):
    spacing: float  #: Metres between the points of a level surface: the side of the square that each covers.
    gradient: NDArray[np.float64]  #: (2,) dz/dx and dz/dy of the mean level surface.


def thin(points: Points, voxel: float) -> Points:
    """One point of each voxel. Points over a million voxels from the origin are left out."""
    keys, is_near = np.zeros(len(points), np.int64), np.ones(len(points), bool)
    for values in points.T:
        index = np.floor(values / np.float32(voxel))
        is_near &= np.abs(index) < _REACH
        keys *= 2 * _REACH
        keys += index.astype(np.int64)
    order = np.argsort(keys)
    keys.sort()
    is_kept = is_near[order]
    is_kept[1:] &= keys[1:] != keys[:-1]
    del keys
    return points[order[is_kept]]


def sample_columns(points: Points, about: int) -> NDArray[np.bool_]:
    """Marks the points of randomly chosen columns: about this many, or all."""
    if len(points) <= about:
        return np.ones(len(points), bool)
    x, y = (np.floor(points[:, axis] / _COLUMN).astype(np.int32) % 1024 for axis in range(2))
    rank = np.random.default_rng(0).integers(0, 1 << 16, (1024, 1024), np.uint16)[x, y]
    return rank <= np.quantile(rank[:: len(points) // about], about / len(points))


def survey(points: Points) -> Survey:
    """From the normals and the neighbours of a sample of the points. Raises InputError."""
    if len(points) < 5 * _NEIGHBOURS:
        raise InputError("it has too few points to find a floor in")
    sample = points[sample_columns(points, 500_000)].astype(np.float64)
    queries = sample[np.random.default_rng(0).integers(len(sample), size=_QUERIES)]
    distances, indices = cKDTree(sample, balanced_tree=False).query(queries, _NEIGHBOURS + 1)
    offsets = sample[indices] - sample[indices].mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)
    normals = axes[:, :, 0] * np.sign(axes[:, 2:, 0])
    is_flat = variances[:, 0] < 0.25 * variances[:, 1]
    up = np.array([0.0, 0.0, 1.0])
    for _ in range(4):  # Mean shift: a cone about z alone would cut off one side of a tilted floor's normals.
        is_level = is_flat & (normals @ up > _STEEPEST)
        if not is_level.any():
            raise InputError("no floor was found in it: z must point up, to within 30°")
        up = normals[is_level].sum(axis=0)
        up /= np.linalg.norm(up)
    spacing = np.median(distances[is_level, -1]) * np.sqrt(np.pi / _NEIGHBOURS)
    return Survey(float(spacing), -up[:2] / up[2])
