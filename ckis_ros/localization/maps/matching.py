"""Matches points against surfels: point-to-plane ICP (Chen and Medioni, 1992), from coarse to fine.

A point at distance d from its surfel's plane scores 1 / (1 + d²/σ²), which is bounded, so clutter costs
little. The unknown is a *correction* to a pose, in the surfels' frame: a move and a rotation vector. For a
sweep whose points have times, six more follow, for the velocity and the spin during it, as in
continuous-time ICP (Dellenbach and others, 2022).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from ckis_ros.localization.maps.surfels import LEVEL_SURFACE, NORMAL, WEIGHT, Levels, Surfels, entry_at
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled, in_place, subroutine
from ckis_ros.numerics.linalg import cholesky
from ckis_ros.numerics.matrices import (
    apply,
    assign,
    identity,
    plus,
    sandwich,
    solve,
    times,
    transposed,
    whitener,
)
from ckis_ros.numerics.rotations import diagonalise, rotated, turn

WIDTH = 0.4  #: σ, in cells.
INDEPENDENT_POINTS = 280.0  #: Neighbouring points share their errors, so a scan is worth no more than these.
FEW_UPRIGHT = 30.0  #: With this many points off the floor, a scan says half of what a full one would.

#: Rows of a table of pairs. The first twelve are the derivatives of the distance by the correction.
DISTANCE, PAIR_WEIGHT, _JUDGED, ROWS = 12, 13, 14, 15

FEW_POINTS = 256  #: So many are enough until the last steps.
_SETTLED = 0.04  # Of σ. A step that moves the points by less ends a level.
_REPAIR = 0.25  # Cells that the points may move before they are paired afresh.
_STEPS, _LONGEST_STRIDE = 10, 4.0
_CLEAN, _FLAT_WORTH = 0.7, 3.0  # Surfels with this weight leak little, so theirs counts so many times more.
_FIRM = 0.015  # A direction with this share of the information is held, and with half of that is free.


class Fit(NamedTuple):
    """How well points lie on the finest surfels. Floors and ceilings fit anywhere, so they are left out."""

    score: float  #: The mean score of the other points,
    upright: float  #: and how many there are.
    scatter: float  #: Metres: a robust standard deviation of the distances.

    def score_or(self, otherwise: float) -> float:
        """A scan of bare ground has no score of its own."""
        return otherwise + self.upright / (self.upright + FEW_UPRIGHT) * (self.score - otherwise)


class Match(NamedTuple):
    pose: Floats  #: (4, 4)
    correction: Floats  #: (k,), with k = 6 or 12.
    gradient: Floats  #: (k,), of the log-likelihood there.
    information: Floats  #: (k, k). Directions that the scene leaves free have none.
    fit: Fit
    pairs: Singles  #: (ROWS, n), there.
    held: Floats  #: (6, 6) at least: a correction times this has no part along the free directions.


@compiled
def match(
    levels: Levels,
    points: Singles,
    mean: Floats,
    precision: Floats,
    start: Floats,
    first: int,
    last: int,
    hopeless: float,
) -> Match:
    """The peak of prior × likelihood, by Gauss-Newton on the levels from `first` down to `last`.

    `points` (4, n) are x, y, z and seconds, in an order that makes any first few an even sample. The prior is
    centred on the pose `mean` (4, 4), with that `precision` (k, k) of the correction. `start` is (k,). With
    `first` below `last`, all the points are used from the start. If the
    first few points score below `hopeless`, the rest are scored but not matched.
    """
    size, total, timed = len(precision), points.shape[1], False
    for i in range(min(total, 8) if size > 6 else 0):
        timed |= points[3, i] != 0
    correction, pose, rows = np.empty(size), np.empty((4, 4)), 12 if timed else 6
    for a in range(size):
        correction[a] = start[a]
    pairs, found = np.empty((ROWS, total), np.float32), np.empty(total, np.int32)
    weighted, gram = np.empty(total, np.float32), np.zeros((rows + 1, rows + 1))
    gradient, information, reach = np.zeros(size), np.zeros((size, size)), reach_of(points)
    # Every level has the finest's worth, or the prior would keep the coarse ones from drawing the pose in.
    held, gain = identity(rows + 1), 2 * min(INDEPENDENT_POINTS, total) / (WIDTH * levels[0].cell) ** 2
    free, flat = False, np.empty((7, 7))
    for stage in range(first, last - 2, -1):  # The last level comes twice: with few points, and with all.
        level, final = levels[max(stage, last)], stage < last
        count, width = total if final else min(total, FEW_POINTS), WIDTH * level.cell
        if count == total and stage == last:
            continue
        stride, before, unpaired, steps = 1.3, np.zeros(size), np.inf, _STEPS
        if final and hopeless and total > FEW_POINTS and _fit(pairs, FEW_POINTS, width).score < hopeless:
            steps = 0
        for steps_left in range(steps, -1, -1):
            if unpaired > _REPAIR * level.cell:
                correct(mean, correction, pose)
                _pair(level, points, count, pose, correction[:rows], found, pairs)
            _sum(pairs, count, width, gain / count, 0.0, weighted, gram)
            if stage <= 0 and steps_left == steps:  # On the coarse levels it does no harm to slide.
                _sum(pairs, count, width, _FLAT_WORTH * gain / count, _CLEAN, weighted, flat)
                held = _held_directions(gram, flat, points, pose)
                free = held[0, 0] + held[1, 1] + held[2, 2] + held[3, 3] + held[4, 4] + held[5, 5] < 6
            unpaired = 0.0 if unpaired > _REPAIR * level.cell else unpaired
            kept, pull = sandwich(held, gram) if free else gram, apply(precision, correction)
            assign(information[:rows, :rows], kept)
            for a in range(size):
                gradient[a] = -kept[a, rows] if a < rows else 0.0
                pull[a] = gradient[a] - pull[a]
            step = solve(plus(information, 1.0, precision), pull)
            # Reweighted steps fall short, most along weak directions. Barzilai and Borwein (1988) mend that.
            overlap = _product(step, before, reach) / (_product(before, before, reach) + 1e-30)
            stride, before = min(max(stride / max(1 - overlap, 0.1), 1.0), _LONGEST_STRIDE), step
            moved = math.sqrt(_product(step, step, reach))
            stride = min(stride, max(level.cell / (moved + 1e-30), 1.0))
            settled = stride * moved < (1 if final else 2) * _SETTLED * width
            if final and ((settled and unpaired < 3 * _SETTLED * width) or steps_left == 0):
                break
            for a in range(size):
                correction[a] += stride * step[a]
            if settled and not final:
                break
            unpaired += np.inf if settled else stride * moved  # Old pairs hold it back.
            for a in range(rows if unpaired <= _REPAIR * level.cell else 0):
                change = float32(stride * step[a])
                for i in range(count):
                    pairs[DISTANCE, i] += change * pairs[a, i]
    correct(mean, correction, pose)
    return Match(
        pose, correction, gradient, information, _fit(pairs, total, WIDTH * levels[last].cell), pairs, held
    )


@in_place
def _product(one: Floats, other: Floats, reach: float) -> float:
    """Of two corrections, in square metres."""
    total = 0.0
    for a in range(6):
        total += one[a] * other[a] * (reach**2 if a > 2 else 1.0)
    return total


@compiled
def reach_of(points: Singles) -> float:
    """A typical distance to the points, which makes turns comparable with moves."""
    total, count = 0.0, min(points.shape[1], FEW_POINTS)
    for i in range(count):
        total += math.sqrt(points[0, i] ** 2 + points[1, i] ** 2 + points[2, i] ** 2)
    return total / max(count, 1) + 0.1


@in_place
def _pair(
    level: Surfels,
    points: Singles,
    count: int,
    pose: Floats,
    correction: Floats,
    found: Array,
    pairs: Singles,
) -> None:
    """Fill in the first `count` of `pairs`. The loops are apart so that waits for memory overlap."""
    for a in range(3):  # Each point's arm from the base, for now.
        x, y, z = float32(pose[a, 0]), float32(pose[a, 1]), float32(pose[a, 2])
        for i in range(count):
            pairs[3 + a, i] = x * points[0, i] + y * points[1, i] + z * points[2, i]
    for a in range(3):  # Its place, for now.
        b, c, origin = (a + 1) % 3, (a + 2) % 3, float32(pose[a, 3])
        speed = spin_b = spin_c = float32(0)
        if len(correction) > 6:
            speed, spin_b = float32(correction[6 + a]), float32(correction[9 + b])
            spin_c = float32(correction[9 + c])
        for i in range(count):
            velocity = speed + spin_b * pairs[3 + c, i] - spin_c * pairs[3 + b, i]
            pairs[6 + a, i] = origin + pairs[3 + a, i] + points[3, i] * velocity
    for i in range(count):
        found[i] = abs(entry_at(level, pairs[6, i], pairs[7, i], pairs[8, i])) * (pairs[8, i] < level.top)
    for i in range(count):
        s, surfels = np.uint32(found[i]), level.surfels
        nx, ny, nz = surfels[s, NORMAL], surfels[s, NORMAL + 1], surfels[s, NORMAL + 2]
        dx, dy, dz = pairs[6, i] - surfels[s, 0], pairs[7, i] - surfels[s, 1], pairs[8, i] - surfels[s, 2]
        x, y, z = pairs[3, i], pairs[4, i], pairs[5, i]
        pairs[0, i], pairs[1, i], pairs[2, i] = nx, ny, nz
        pairs[3, i], pairs[4, i], pairs[5, i] = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
        pairs[DISTANCE, i], pairs[PAIR_WEIGHT, i] = nx * dx + ny * dy + nz * dz, surfels[s, WEIGHT]
        pairs[_JUDGED, i] = pairs[8, i] < level.top
    for a in range(6, len(correction)):
        for i in range(count):
            pairs[a, i] = points[3, i] * pairs[a - 6, i]


@in_place
def _sum(
    pairs: Singles, count: int, width: float, gain: float, least: float, weighted: Singles, gram: Floats
) -> None:
    """Fill in the Gauss-Newton sums: the information, bordered by minus the gradient. Only pairs with more
    weight than `least` count."""
    size, sharpness = len(gram) - 1, float32(1 / width**2)
    for a in range(size):
        for i in range(count):
            score = float32(1) / (float32(1) + sharpness * pairs[DISTANCE, i] * pairs[DISTANCE, i])
            weighted[i] = (
                pairs[PAIR_WEIGHT, i] * (pairs[PAIR_WEIGHT, i] > float32(least)) * score * score * pairs[a, i]
            )
        for b in range(a, size + 1):
            row, total = DISTANCE if b == size else b, float32(0)
            for i in range(count):
                total += weighted[i] * pairs[row, i]
            gram[a, b] = gram[b, a] = gain * total
    gram[size, size] = 0.0


@subroutine
def _held_directions(gram: Floats, flat: Floats, points: Singles, pose: Floats) -> Floats:
    """Noisy normals leak information into the directions that a tunnel or a field leaves free. This takes it
    out. A direction is judged by how far it moves the points along their normals, of how far it moves
    them."""
    form, information = _displacements(points, pose), np.empty((6, 6))
    assign(information, gram)
    white = whitener(form)
    scaled, firm = (
        sandwich(white, plus(information, 1.0, flat)),
        _FIRM * (gram[0, 0] + gram[1, 1] + gram[2, 2]),
    )
    beyond, is_firm = cholesky(plus(scaled, -firm, identity(6))), True
    for a in range(6):
        is_firm &= beyond[a, a] ** 2 > 1e-3 * firm
    keep, axes = identity(len(gram)), np.empty((6, 6))
    if is_firm:  # As it nearly always is.
        return keep
    diagonalise(scaled, axes)
    for k in range(6):
        share = min(max(2 * scaled[k, k] / (firm + 1e-30) - 1, 0.0), 1.0)
        for a in range(6):
            information[a, k] = share * axes[a, k]
    block = times(times(cholesky(form), information), times(transposed(axes), white))
    for first in range(0, len(gram) - 1, 6):
        assign(keep[first : first + 6, first : first + 6], block)
    return keep


@subroutine
def _displacements(points: Singles, pose: Floats) -> Floats:
    """(6, 6): the mean squared distance that a correction moves the points by, as a quadratic form."""
    form, count = identity(6), min(points.shape[1], 64)
    for a in range(3, 6):
        form[a, a] = 1e-4
    for i in range(count):
        arm = rotated(pose, points[0, i], points[1, i], points[2, i])
        square = arm[0] ** 2 + arm[1] ** 2 + arm[2] ** 2
        for a in range(3):
            b, c = (a + 1) % 3, (a + 2) % 3
            form[3 + b, a] += arm[c] / count
            form[3 + c, a] -= arm[b] / count
            for k in range(3):
                form[3 + a, 3 + k] += ((square if k == a else 0.0) - arm[a] * arm[k]) / count
    for a in range(3):
        for b in range(3, 6):
            form[a, b] = form[b, a]
    return form


@in_place
def _fit(pairs: Singles, used: int, width: float) -> Fit:
    sharpness, total, count, squares, weights = float32(1 / width**2), float32(0), float32(0), 0.0, 0.0
    for i in range(used):
        square = pairs[DISTANCE, i] * pairs[DISTANCE, i]
        score = float32(pairs[PAIR_WEIGHT, i] > 0) / (float32(1) + sharpness * square)
        counts = pairs[_JUDGED, i] * float32(abs(pairs[2, i]) < LEVEL_SURFACE or score < 0.5)
        total += counts * score
        count += counts
        squares += pairs[PAIR_WEIGHT, i] * score * score * square
        weights += pairs[PAIR_WEIGHT, i] * score * score
    return Fit(float(total) / max(float(count), 1.0), float(count), math.sqrt(squares / max(weights, 1e-9)))


@in_place
def correct(mean: Floats, correction: Floats, pose: Floats) -> None:
    """Fill in `pose` (4, 4)."""
    for a in range(4):
        for b in range(4):
            pose[a, b] = mean[a, b] + (correction[a] if b == 3 and a < 3 else 0.0)
    turn(pose, correction[3], correction[4], correction[5])
