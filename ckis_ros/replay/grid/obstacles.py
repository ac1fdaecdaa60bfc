"""Which points are obstacles, and where each stands on the floor."""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from ckis_ros.replay.grid.sampling import Points, sample_columns

_SMALL_CLUSTER = 8  # Points.
_RADIUS_SPACINGS, _SMALLEST_RADIUS = 2.5, 0.2
_CHUNK = 1 << 18
_CLEAR_GAIN = 0.9  # A lean must shrink the obstacles' footprint to this share, or it is noise.


def find_strays(
    points: Points, heights: NDArray[np.float32], band: tuple[float, float], spacing: float
) -> NDArray[np.bool_]:
    """Marks dust, rain, mixed returns and glimpses of the mapping robot among points above the floor.

    By Euclidean clustering, they are lone points and pairs, and small clusters that neither stand on the
    floor nor hang into the band of heights from above it.
    """
    radius = max(_SMALLEST_RADIUS, _RADIUS_SPACINGS * spacing)
    tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
    crowd = len(points)  # One node stands for every point that has too many neighbours for a small cluster.
    is_crowded = np.zeros(crowd + 1, bool)
    pairs = [np.empty((2, 0), np.int32)]
    for start in range(0, len(points), _CHUNK):
        _, near = tree.query(points[start : start + _CHUNK], _SMALL_CLUSTER + 1, distance_upper_bound=radius)
        is_found = near < len(points)
        is_crowded[start : start + len(near)] = is_found[:, -1]
        rows, columns = np.nonzero(is_found & ~is_found[:, -1:])
        pairs.append(np.array([start + rows, near[rows, columns]], np.int32))
    one, other = np.hstack(pairs)
    other[is_crowded[other]] = crowd
    graph = coo_matrix((np.ones(len(one), bool), (one, other)), shape=(crowd + 1, crowd + 1))
    labels = connected_components(graph, directed=False)[1]
    labels[is_crowded] = labels[crowd]
    labels, crowd_label = labels[:crowd], labels[crowd]
    sizes = np.bincount(labels)
    reach = max(_SMALLEST_RADIUS / 2, spacing)
    is_held = np.bincount(labels, (heights < band[0] + reach) | (heights > band[1])) > 0
    is_stray = (sizes <= 2) | ((sizes <= _SMALL_CLUSTER) & ~is_held)
    return is_stray[labels] & (labels != crowd_label)


def find_lean(
    points: Points, heights: NDArray[np.float32], floor_lean: NDArray[np.float64], cell: float
) -> NDArray[np.float64]:
    """How far upright things lean in x and y (2,), for each metre of height above the floor.

    In a tilted map they follow the floor's normal, which has `floor_lean`, and on a hillside they follow z.
    The one along which the obstacles cast the smaller shadow is taken, and refined by a pattern search.
    """
    sample = sample_columns(points, 200_000)
    xy, heights = points[sample, :2], heights[sample, None]
    turn = np.array([[0.8, -0.6], [0.6, 0.8]]) / cell  # Walls along the cells' borders would bias the count.

    def footprint(lean: NDArray[np.float64]) -> int:
        cells = np.floor((xy - heights * lean) @ turn).astype(np.int64)
        return int(np.count_nonzero(np.diff(np.sort((cells[:, 0] << 32) + cells[:, 1])))) + 1

    best = min(np.zeros(2), floor_lean, key=footprint)
    for step in (0.06, 0.03):
        moved = min((best + step * np.array(move) for move in product((0, -1, 1), repeat=2)), key=footprint)
        if footprint(moved) < _CLEAR_GAIN * footprint(best):
            best = moved
    return best
