"""Looks for the peaks of a match's score beyond the nearest one. Poses are (4, 4), in the surfels' frame."""

import math

import numpy as np

from ckis_ros.localization.maps.matching import FEW_POINTS, correct, match, reach_of
from ckis_ros.localization.maps.surfels import LEVELS, Levels
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled
from ckis_ros.numerics.matrices import assign, identity

_SAME_METRES, _SAME_TURN = 0.3, 1 + 2 * math.cos(0.12)  # The second is the trace of a rotation.
_SPREAD = 1.1127756842787053 ** -np.arange(1.0, 7.0)
_FEWEST_CELLS = 3.2  # A level is of use to a scan whose mean range spans so many of its cells.
_FAR_BEHIND, _RUNNERS_UP = 0.25, 11  # A gap in the score, and how many peaks are kept whatever theirs.
_MOST_SLIDES = 8, 2, 2  # Cells, each way.


def coarsest_level(levels: Levels, points: Singles) -> int:
    return LEVELS - 1 if reach_of(points) > _FEWEST_CELLS * levels[-1].cell else 1


def slide(
    levels: Levels, points: Singles, pose: Floats, information: Floats, covariance: Floats
) -> Floats | None:
    """A better peak along an axis of a match's `information`, within 2.5σ of `covariance`; or None.

    Rows of trees or shelves fit nearly as well anywhere along the weakest axis. Along the others, a match may
    have settled on the far face of a wall or a floor, which the coarse levels don't tell from the near one.
    """
    cell, offsets = levels[0].cell, [np.zeros(6)]
    for axis, most in zip(np.linalg.eigh(information[:3, :3])[1].T, _MOST_SLIDES, strict=True):
        steps = min(int(2.5 * math.sqrt(axis @ covariance[:3, :3] @ axis) / cell), most)
        offsets += [np.append(step * cell * axis, np.zeros(3)) for step in range(-steps, steps + 1) if step]
    if len(offsets) == 1:
        return None
    best = best_peaks(levels, points, corrected(pose, np.array(offsets)), 0, 1)[0]
    return best if np.abs(best - pose).max() > cell / 2 else None


def with_slides(levels: Levels, points: Singles, peaks: Floats) -> Floats:
    """The peaks (m, 4, 4), best first, less any that are far behind; and the better ones that they slide
    to."""
    few, found, best = np.ascontiguousarray(points[:, :FEW_POINTS]), [], 0.0
    for rank, peak in enumerate(peaks):
        matched = match(levels, few, peak, np.eye(6), np.zeros(6), 0, 0, 0.0)
        best = max(best, matched.fit.score)
        if (close := matched.fit.score > best - _FAR_BEHIND) or rank < _RUNNERS_UP:
            found.append(peak)
        if close and (slid := slide(levels, few, peak, matched.information, np.eye(6))) is not None:
            found.append(slid)
    return np.reshape(found, (-1, 4, 4))


@compiled
def polish(levels: Levels, points: Singles, poses: Floats, level: int) -> Floats:
    """Move each of `poses` (m, 4, 4) to the nearest peak on one level, and return their scores (m,)."""
    scores, damping = np.empty(len(poses)), identity(6)
    for m in range(len(poses)):
        found = match(levels, points, poses[m], damping, np.zeros(6), level, level, 0.0)
        assign(poses[m], found.pose)
        scores[m] = found.fit.score
    return scores


@compiled
def distinct(poses: Floats, metres: float, most: int) -> Array:
    """The indices of the first poses (m, 4, 4) that are neither that near to an earlier one, nor turned as it
    is."""
    kept, count = np.empty(min(most, len(poses)), np.int64), 0
    for m in range(len(poses)):
        fresh = count < most
        for k in range(count if fresh else 0):
            apart = alike = 0.0
            for a in range(3):
                apart += (poses[m, a, 3] - poses[kept[k], a, 3]) ** 2
                for b in range(3):
                    alike += poses[m, a, b] * poses[kept[k], a, b]
            if apart < metres**2 and alike > _SAME_TURN:
                fresh = False
                break
        if fresh:
            kept[count] = m
            count += 1
    return kept[:count]


def best_peaks(levels: Levels, points: Singles, poses: Floats, first: int, most: int) -> Floats:
    """The `most` best distinct poses (m, 4, 4) that `poses` lead to, the best first.

    Each level, from `first` down, takes twice the points and passes on the better part of the poses.
    """
    for level in range(first, -1, -1):
        few = np.ascontiguousarray(points[:, : FEW_POINTS >> level])
        poses = poses[np.argsort(-polish(levels, few, poses, level), kind="stable")]
        passed = max(most << level, len(poses) // 6) if level else most
        poses = poses[distinct(poses, max(levels[level].cell / 2, _SAME_METRES), passed)]
    return poses


def seeds_over(mean: Floats, covariance: Floats, cell: float, reach: float, most: int) -> Floats:
    """Poses (m, 4, 4) that cover a Gaussian correction (6, 6) of a pose out to 2.5σ, about a cell apart."""
    scales = np.array([1.0, 1.0, 1.0, reach, reach, reach]) / cell
    variances, axes = np.linalg.eigh(covariance * np.outer(scales, scales))
    sigmas = np.sqrt(np.maximum(variances[::-1], 0.0))
    count = int(min(np.prod(np.maximum(2.5 * sigmas, 1.0)), most))
    # Multiples of Roberts's (2018) numbers fill a cube evenly. Stretching it leaves the most near the middle.
    cube = (np.outer(np.arange(count), _SPREAD) + 0.5) % 1 * 2 - 1
    return corrected(mean, (cube + 1.5 * cube**3) * sigmas @ axes[:, ::-1].T / scales)


@compiled
def corrected(mean: Floats, corrections: Floats) -> Floats:
    """(m, 4, 4), for corrections (m, 6)."""
    poses = np.empty((len(corrections), 4, 4))
    for m in range(len(poses)):
        correct(mean, corrections[m], poses[m])
    return poses
