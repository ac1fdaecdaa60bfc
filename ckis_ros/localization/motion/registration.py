"""Matches a scan against the local map: point-to-line ICP (Censi, 2008), with a prior on the motion.

Each point scores 1 / (1 + d²/σ²) at distance d from its surfel's line. The score is bounded, so a part of
the view that moves is worth only its share, and can't overrule wheels that the rest agrees with.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.motion.local_map import LocalMap, nearest
from ckis_ros.localization.motion.steps import turn_covariance
from ckis_ros.numerics.arrays import Floats, Singles
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.matrices import assign, invert_3x3
from ckis_ros.numerics.moments import major_axis

MATCHED = 0.1  #: Metres from a surfel's line, within which a point is taken to lie on it.

_POINTS = 192
_WORTH = 80.0  # Nats that a whole scan is worth, and at most one for each point.
_FINE, _COARSE = 0.06, 0.18  # σ in metres.
_UNCONFIRMED = 0.04  # The weight of a surfel that may be moving.
_BARE = 0.4  # The weight of a pair in which neither has a normal.
_MOSTLY_PARALLEL = 0.7  # How well the normals must agree, from 0 to 1, for the scene to be a corridor.
_PARALLEL = 0.35  # The sine of the angle by which noise may turn a normal.
_NORMAL_VARIANCE = 0.002  # Radians², of a normal's direction.
_REPAIR = 0.04  # Metres that points may move before they are paired afresh.

# Rows of a table of pairs: the point in the base's frame, the normal and place of its surfel,
# its weight if the surfel is confirmed, and its weight if not.
_X, _Y, _NORMAL_X, _NORMAL_Y, _SURFEL_X, _SURFEL_Y, _FIRM, _LOOSE = range(8)


class Starts(NamedTuple):
    """m accounts of the motion from `origin`, the likeliest first. Each is a Gaussian prior and a start."""

    origin: Pose  #: In the local map's frame.
    deltas: Floats  #: (m, 3)
    covariances: Floats  #: (m, 3, 3), in the frame of `origin`.
    log_shares: Floats  #: (m,)


class Match(NamedTuple):
    pose: Pose  #: In the local map's frame.
    information: Floats  #: (3, 3): the scan's own, in the frame of Starts.origin. Free directions have none.
    start: int  #: The account that won.
    log_evidence: float  #: For comparing matches of one scan.
    matched: float  #: The share of the points that lie on a remembered surface.


@compiled
def register(local: LocalMap, points: Singles, starts: Starts, wary: bool) -> Match:
    """The best of the poses that the starts lead to.

    If `wary`, there is reason to believe the first start, and only confirmed surfels give information.
    """
    c, s = math.cos(starts.origin[2]), math.sin(starts.origin[2])
    used = min(points.shape[1], _POINTS)
    worth = min(_WORTH / used, 1.0)
    pairs, matrices, vectors = np.empty((8, 2 * _POINTS)), np.empty((4, 3, 3)), np.zeros((5, 3))
    precision, information, best_information, scratch = matrices[0], matrices[1], matrices[2], matrices[3]
    mean, pose, paired_at, best_pose, gradient = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    count, loose, best, best_value, best_matched = -1, 1.0, 0, -np.inf, 0.0
    for m in range(len(starts.deltas)):
        mean[0] = pose[0] = starts.origin[0] + c * starts.deltas[m, 0] - s * starts.deltas[m, 1]
        mean[1] = pose[1] = starts.origin[1] + s * starts.deltas[m, 0] + c * starts.deltas[m, 1]
        mean[2] = pose[2] = starts.origin[2] + starts.deltas[m, 2]
        turn_covariance(starts.covariances[m], c, s, scratch)
        log_volume = math.log(invert_3x3(scratch, precision))

        # Gauss-Newton, first with a wide score and then with a narrow one.
        width, value, matched = _COARSE, 0.0, 0.0
        for steps_left in range(15, -1, -1):
            if count < 0 or _moved(pose, paired_at) > (_REPAIR if width == _FINE else 3 * _REPAIR):
                count, firm = _pair(local, points, used, pose, pairs)
                loose = _UNCONFIRMED if wary else max(1 - 1.5 * firm, _UNCONFIRMED)
                paired_at[0], paired_at[1], paired_at[2] = pose[0], pose[1], pose[2]
            value, matched = _linearise(pairs, count, worth, loose, width, pose, gradient, information)
            if steps_left == 0:
                break
            gain = _step(mean, precision, gradient, information, pose, scratch)
            if width == _FINE and gain < 0.02:
                break
            width = _FINE if gain < 0.2 or steps_left < 6 else width

        for a in range(3):  # Laplace's approximation of the evidence.
            for b in range(3):
                value -= (pose[a] - mean[a]) * precision[a, b] * (pose[b] - mean[b]) / 2
                precision[a, b] += information[a, b]
        value += starts.log_shares[m] - (log_volume + math.log(invert_3x3(precision, scratch))) / 2
        if value > best_value:
            best, best_value, best_matched = m, value, min(matched / used, 1.0)
            best_pose[0], best_pose[1], best_pose[2] = pose[0], pose[1], pose[2]
            if wary and m == 0:
                _linearise(pairs, count, worth, 0.0, _FINE, pose, gradient, information)
            assign(best_information, information)
    own = np.empty((3, 3))
    _discount_noise(best_information)
    turn_covariance(best_information, c, -s, own)
    return Match((best_pose[0], best_pose[1], best_pose[2]), own, best, best_value, best_matched)


@subroutine
def _discount_noise(information: Floats) -> None:
    """Noisy normals leak information from the direction that is held best into the other. Take that out."""
    xx, xy, yy = information[0, 0], information[0, 1], information[1, 1]
    middle, radius = (xx + yy) / 2, math.sqrt((xx - yy) ** 2 / 4 + xy * xy)
    leaked = _NORMAL_VARIANCE * (middle + radius) / max(middle - radius, 1e-9)
    cut, angle = 1 - math.sqrt(max(1 - leaked, 0.0)), major_axis(information)
    c, s = -math.sin(angle), math.cos(angle)
    for a in range(3):
        along = cut * (c * information[a, 0] + s * information[a, 1])
        information[a, 0] -= along * c
        information[a, 1] -= along * s
    for a in range(3):
        along = cut * (c * information[0, a] + s * information[1, a])
        information[0, a] -= along * c
        information[1, a] -= along * s


@subroutine
def _moved(pose: Floats, other: Floats) -> float:
    """Roughly how far a point 3 m away moves."""
    return abs(pose[0] - other[0]) + abs(pose[1] - other[1]) + 3 * abs(pose[2] - other[2])


@subroutine
def _pair(local: LocalMap, points: Singles, used: int, pose: Floats, pairs: Floats) -> tuple[int, float]:
    """Fill in `pairs` for an even sample of the points. Returns their number, and the share confirmed."""
    c, s, count, firm = math.cos(pose[2]), math.sin(pose[2]), 0, 0
    stride = points.shape[1] / used
    for k in range(used):
        j = int(k * stride)
        px, py = points[0, j], points[1, j]
        i = nearest(local, pose[0] + c * px - s * py, pose[1] + s * px + c * py)
        if i < 0:
            continue
        nx, ny = local.surfels[i, 2], local.surfels[i, 3]
        own_x, own_y = c * points[2, j] - s * points[3, j], s * points[2, j] + c * points[3, j]
        if nx == 0 and ny == 0:
            nx, ny = own_x, own_y
        elif (own_x != 0 or own_y != 0) and abs(nx * own_x + ny * own_y) < 0.7:
            continue  # The other face of a corner.
        bare = nx == 0 and ny == 0
        for axis in range(2 if bare else 1):  # Two lines at right angles hold a point.
            if bare:
                nx, ny = 1.0 - axis, 1.0 * axis
            pairs[_X, count], pairs[_Y, count], pairs[_NORMAL_X, count], pairs[_NORMAL_Y, count] = (
                px,
                py,
                nx,
                ny,
            )
            pairs[_SURFEL_X, count], pairs[_SURFEL_Y, count] = local.surfels[i, 0], local.surfels[i, 1]
            weight = _BARE if bare else 1.0
            pairs[_FIRM, count] = weight * local.confirmed[i]
            pairs[_LOOSE, count] = weight - pairs[_FIRM, count]
            firm += local.confirmed[i]
            count += 1
    _straighten(pairs, count)
    return count, firm / max(count, 1)


@subroutine
def _linearise(
    pairs: Floats,
    count: int,
    worth: float,
    loose: float,
    width: float,
    pose: Floats,
    gradient: Floats,
    information: Floats,
) -> tuple[float, float]:
    """Fill in the score's gradient and Gauss-Newton information. Returns it, and how many points matched."""
    c, s, x, y, sharpness = math.cos(pose[2]), math.sin(pose[2]), pose[0], pose[1], 1 / width**2
    total = matched = gx = gy = gt = xx = xy = xt = yy = yt = tt = 0.0
    for k in range(count):
        arm_x, arm_y = c * pairs[_X, k] - s * pairs[_Y, k], s * pairs[_X, k] + c * pairs[_Y, k]
        nx, ny = pairs[_NORMAL_X, k], pairs[_NORMAL_Y, k]
        distance = nx * (x + arm_x - pairs[_SURFEL_X, k]) + ny * (y + arm_y - pairs[_SURFEL_Y, k])
        nt = ny * arm_x - nx * arm_y
        score = 1 / (1 + sharpness * distance * distance)
        counted = score * (pairs[_FIRM, k] + loose * pairs[_LOOSE, k])
        weight = counted * score
        total += counted
        matched += (abs(distance) < MATCHED) * (pairs[_FIRM, k] + pairs[_LOOSE, k])
        gx -= weight * distance * nx
        gy -= weight * distance * ny
        gt -= weight * distance * nt
        xx += weight * nx * nx
        xy += weight * nx * ny
        xt += weight * nx * nt
        yy += weight * ny * ny
        yt += weight * ny * nt
        tt += weight * nt * nt
    gain = 2 * sharpness * worth
    gradient[0], gradient[1], gradient[2] = gain * gx, gain * gy, gain * gt
    information[0, 0], information[1, 1], information[2, 2] = gain * xx, gain * yy, gain * tt + 1e-9
    information[0, 1] = information[1, 0] = gain * xy
    information[0, 2] = information[2, 0] = gain * xt
    information[1, 2] = information[2, 1] = gain * yt
    return worth * total, matched


@subroutine
def _straighten(pairs: Floats, count: int) -> None:
    """Where nearly all lines run one way, as in a corridor, make those lines exactly parallel.

    The noise in their normals would otherwise seem to hold the robot along them. A door frame still does.
    """
    cosine = sine = 0.0  # Of twice a normal's angle, so that opposite normals agree.
    for k in range(count):
        cosine += pairs[_NORMAL_X, k] ** 2 - pairs[_NORMAL_Y, k] ** 2
        sine += 2 * pairs[_NORMAL_X, k] * pairs[_NORMAL_Y, k]
    if cosine**2 + sine**2 < (_MOSTLY_PARALLEL * count) ** 2:
        return
    angle = math.atan2(sine, cosine) / 2
    nx, ny = math.cos(angle), math.sin(angle)
    for k in range(count):
        if abs(pairs[_NORMAL_X, k] * ny - pairs[_NORMAL_Y, k] * nx) < _PARALLEL:
            pairs[_NORMAL_X, k], pairs[_NORMAL_Y, k] = nx, ny


@subroutine
def _step(
    mean: Floats, precision: Floats, gradient: Floats, information: Floats, pose: Floats, scratch: Floats
) -> float:
    """Move `pose` towards the peak of prior × score, and return twice the log density that should gain."""
    for a in range(3):
        for b in range(3):
            gradient[a] -= precision[a, b] * (pose[b] - mean[b])
            scratch[a, b] = information[a, b] + precision[a, b]
    invert_3x3(scratch, scratch)
    gain = 0.0
    for a in range(3):
        for b in range(3):
            gain += gradient[a] * scratch[a, b] * gradient[b]
            pose[a] += scratch[a, b] * gradient[b]
    return gain
