"""How a scan's points lie on the map. Clutter ends beams early, but can't send them through walls."""

import math

import numpy as np
from numpy import float32

from ckis_ros.localization.fitted import REGIME_LOG_SHARES, REGIME_WEIGHTS
from ckis_ros.localization.maps.distance_field import (
    BORDER,
    CELLS_PER_METRE,
    METRES_PER_LEVEL,
    look_up,
    place,
)
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED
from ckis_ros.localization.sensors.lidar2d.score import hit_width
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled, subroutine

#: What becomes of a point. It is on a wall; near one; on or near one after piercing another; in front of a
#: wall that it hides; just or far beyond a wall; where the map can't judge it; or too close to the lidar to
#: count.
ON, NEAR, PIERCED, HIDING, JUST_BEYOND, FAR_BEYOND, UNJUDGED, TOO_CLOSE = range(8)
JUDGED = UNJUDGED  #: The number of classes that are evidence.
FULL_SCAN = 80  #: Points. A scan with fewer is less evidence.

CLOSE = 1.0  #: Metres. A miss this near the lidar is a dock, a load or a leg, and says nothing of the place.
_JUST = 1.2  # Metres. Furniture is moved by less.
_ASIDE = 1.5  # Cells.
_LOG_SHARES, _WEIGHTS = np.array(REGIME_LOG_SHARES), np.array(REGIME_WEIGHTS)


@compiled
def classify(
    table: Array,
    geometry: Floats,
    cells: Array,
    points: Singles,
    origin: tuple[float, float],
    reach: float,
    poses: Floats,
    rays: int,
) -> Floats:
    """How many points (q, 8) fall in each class, from each pose. About `rays` of the misses are traced, and
    half as many of the others; the rest are taken to be like them."""
    counts, missed = np.zeros((len(poses), TOO_CLOSE + 1)), np.empty(points.shape[1], np.bool_)
    ends = np.empty((2, points.shape[1]), np.float32)
    near = float32(1.6 * hit_width(geometry) / geometry[METRES_PER_LEVEL])
    scale, border = geometry[CELLS_PER_METRE], geometry[BORDER] - 0.5
    per_level = float32(geometry[METRES_PER_LEVEL] * scale)
    for q in range(len(poses)):
        u, v, c, s = place(geometry, poses[q, 0], poses[q, 1], poses[q, 2])
        start_u = u + c * float32(origin[0]) - s * float32(origin[1])
        start_v = v + s * float32(origin[0]) + c * float32(origin[1])
        on = misses = 0
        for i in range(points.shape[1]):
            ends[0, i], ends[1, i] = (
                u + c * points[0, i] - s * points[1, i],
                v + s * points[0, i] + c * points[1, i],
            )
            distance = look_up(table, ends[0, i], ends[1, i])[0]
            missed[i] = distance >= near
            misses += missed[i]
            on += int(distance < near / 2)
        hits = points.shape[1] - misses
        miss_stride, hit_stride = 1 + max(misses - 1, 0) // rays, 1 + max(2 * hits - 1, 0) // rays
        next_miss, next_hit, traced_misses, traced_hits = miss_stride // 2, hit_stride // 2, 0, 0
        for i in range(points.shape[1]):
            next_miss, next_hit = next_miss - missed[i], next_hit - (not missed[i])
            if next_miss >= 0 and next_hit >= 0:
                continue
            end_u, end_v = ends[0, i], ends[1, i]
            beyond = _wall_passed(table, start_u, start_v, end_u, end_v, per_level, near)
            if not missed[i]:
                next_hit, traced_hits = next_hit + hit_stride, traced_hits + 1
                counts[q, PIERCED] += beyond > 0
                continue
            next_miss, traced_misses = next_miss + miss_stride, traced_misses + 1
            length = float32(math.sqrt((end_u - start_u) ** 2 + (end_v - start_v) ** 2))
            du, dv, far = (end_u - start_u) / length, (end_v - start_v) / length, float32(reach * scale)
            if beyond > 0:
                counts[q, JUST_BEYOND if beyond < _JUST * scale else FAR_BEYOND] += 1
            elif length < CLOSE * scale:
                counts[q, TOO_CLOSE] += 1
            elif not _is_mapped(cells, end_u - border, end_v - border):
                counts[q, UNJUDGED] += 1
            else:
                hidden = _next_wall(table, start_u, start_v, du, dv, length, far, per_level) < far
                counts[q, HIDING if hidden else UNJUDGED] += 1
        pierced = counts[q, PIERCED] / max(traced_hits, 1)
        counts[q, ON], counts[q, NEAR], counts[q, PIERCED] = (
            on * (1 - pierced),
            (hits - on) * (1 - pierced),
            hits * pierced,
        )
        for kind in range(HIDING, TOO_CLOSE + 1):
            counts[q, kind] *= misses / max(traced_misses, 1)
    return counts


@compiled
def judge(counts: Floats) -> tuple[Floats, Floats]:
    """From `classify`'s counts: each pose's fit, and its log-likelihood ratio against a wrong pose.

    A right pose may be where the building is as mapped, or where it has changed a little or a lot. Each such
    regime weighs the classes in its own way, and the ratio is their mixture. So a perfect fit says much, and
    a poor one little either way.
    """
    fits, ratios = np.empty(len(counts)), np.empty(len(counts))
    for q in range(len(counts)):
        points = total = 0.0
        for kind in range(counts.shape[1]):
            points += counts[q, kind]
        for k in range(len(_LOG_SHARES)):
            value = _LOG_SHARES[k]
            for kind in range(JUDGED):
                value += _WEIGHTS[k, kind] * counts[q, kind] / max(points, FULL_SCAN)
            total += math.exp(value)
        ratios[q] = math.log(total)
        hits, short = (
            counts[q, ON] + counts[q, NEAR] + counts[q, PIERCED],
            counts[q, HIDING] + counts[q, UNJUDGED],
        )
        fits[q] = hits / max(hits + counts[q, JUST_BEYOND] + counts[q, FAR_BEYOND] + short / 4, 1e-9)
    return fits, ratios


@compiled
def share_in_reach(
    table: Array, geometry: Floats, pose: Floats, origin: tuple[float, float], bearings: Floats, reach: float
) -> float:
    """The share of the beams, at those bearings on the base, that the map ends within `reach` metres."""
    u, v, c, s = place(geometry, pose[0], pose[1], pose[2])
    u, v = (
        u + c * float32(origin[0]) - s * float32(origin[1]),
        v + s * float32(origin[0]) + c * float32(origin[1]),
    )
    scale = geometry[CELLS_PER_METRE]
    far, per_level, ended = float32(reach * scale), float32(geometry[METRES_PER_LEVEL] * scale), 0
    for bearing in bearings:
        x, y = math.cos(bearing) / scale, math.sin(bearing) / scale
        du, dv = float32(c * x - s * y), float32(s * x + c * y)
        ended += int(_next_wall(table, u, v, du, dv, float32(0), far, per_level) < far)
    return ended / len(bearings)


@subroutine
def _is_mapped(cells: Array, column: float, row: float) -> bool:
    if not (0 <= row < cells.shape[0] and 0 <= column < cells.shape[1]):
        return False
    cell = cells[int(row), int(column)]
    return bool(cell == FREE or cell == OCCUPIED)  # noqa: SIM109


@subroutine
def _wall_passed(
    table: Array,
    u: float32,
    v: float32,
    end_u: float32,
    end_v: float32,
    cells_per_level: float32,
    clear: float32,
) -> float32:
    """How many cells a beam goes on after entering a wall, if it then gets `clear` levels from any; else 0.

    Clipping a corner or a chair leg doesn't count: beams on both sides of it must meet that wall too.
    """
    length = float32(math.sqrt((end_u - u) ** 2 + (end_v - v) ** 2))
    du, dv = (end_u - u) / length, (end_v - v) / length
    gone = float32(2) * clear * cells_per_level  # The map may show the robot itself.
    while gone < length:
        gone = entry = _next_wall(table, u, v, du, dv, gone, length, cells_per_level)
        while gone < length and look_up(table, u + gone * du, v + gone * dv)[0] < clear:
            gone += float32(1)
        if not gone < length and not (entry < length and look_up(table, end_u, end_v)[0] >= clear):
            return float32(0)
        solid = True
        for aside in (float32(_ASIDE), float32(-_ASIDE)):
            side_u, side_v = u - aside * dv, v + aside * du
            met = _next_wall(table, side_u, side_v, du, dv, entry + entry - gone, gone, cells_per_level)
            solid = solid and bool(met < gone)
        if solid:
            return length - entry
    return float32(0)


@subroutine
def _next_wall(
    table: Array,
    u: float32,
    v: float32,
    du: float32,
    dv: float32,
    gone: float32,
    length: float32,
    cells_per_level: float32,
) -> float32:
    """How many cells along a ray it next enters a wall, or at least `length`. Open space takes long steps."""
    while gone < length:
        cells = look_up(table, u + gone * du, v + gone * dv)[0] * cells_per_level
        if cells < float32(0.55):
            break
        gone += max(cells - float32(0.2), float32(0.7))
    return gone
