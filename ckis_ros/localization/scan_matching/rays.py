"""Why points miss the map: clutter ends beams early, but only a wrong pose sends them through walls."""

import math

from numpy import float32

from ckis_ros.localization.maps.distance_field import CELLS_PER_METRE, METRES_PER_LEVEL, look_up, place
from ckis_ros.localization.scan_matching.score import hit_width
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled, subroutine

CLOSE = 1.0  #: Metres. A miss this near the lidar is a dock, a load or a leg, and says nothing of the place.
_QUICK_RAYS = 8
_ASIDE = 1.5  # Cells.


@compiled
def classify(
    table: Array,
    geometry: Floats,
    points: Singles,
    origin_x: float,
    origin_y: float,
    pose: Floats,
    thorough: bool,
) -> tuple[float, float, float, float, int, bool]:
    """Count the points on a wall, those of them whose beams pierced another, and the misses short of and
    beyond a wall; then all that aren't CLOSE; and say whether the pose is on the map or its border.

    Unless `thorough`, only a sample of the misses is traced, and none of the hits.
    """
    u, v, c, s = place(geometry, pose[0], pose[1], pose[2])
    start_u = u + c * float32(origin_x) - s * float32(origin_y)
    start_v = v + s * float32(origin_x) + c * float32(origin_y)
    near = float32(1.6 * hit_width(geometry) / geometry[METRES_PER_LEVEL])
    close = float32((CLOSE * geometry[CELLS_PER_METRE]) ** 2)
    cells_per_level = float32(geometry[METRES_PER_LEVEL] * geometry[CELLS_PER_METRE])
    hits = far = 0
    for i in range(points.shape[1]):
        end_u, end_v = u + c * points[0, i] - s * points[1, i], v + s * points[0, i] + c * points[1, i]
        hits += int(look_up(table, end_u, end_v)[0] < near)
        far += int((end_u - start_u) ** 2 + (end_v - start_v) ** 2 > close)
    stride = 1 if thorough else 1 + max(points.shape[1] - hits - 1, 0) // _QUICK_RAYS
    misses = traced = pierced = short = through = 0
    for i in range(points.shape[1]):
        end_u, end_v = u + c * points[0, i] - s * points[1, i], v + s * points[0, i] + c * points[1, i]
        if look_up(table, end_u, end_v)[0] < near:
            if thorough:
                pierced += _passes_through(table, start_u, start_v, end_u, end_v, cells_per_level, near)
            continue
        misses += 1
        if (misses - 1) % stride == stride // 2:
            traced += 1
            if _passes_through(table, start_u, start_v, end_u, end_v, cells_per_level, near):
                through += 1
            elif (end_u - start_u) ** 2 + (end_v - start_v) ** 2 > close:
                short += 1
    each = misses / max(traced, 1)
    on_map = bool(0 <= u < table.shape[1] and 0 <= v < table.shape[0])
    return float(hits), float(pierced), short * each, through * each, far, on_map


@subroutine
def _passes_through(
    table: Array,
    u: float32,
    v: float32,
    end_u: float32,
    end_v: float32,
    cells_per_level: float32,
    clear: float32,
) -> bool:
    """Whether a beam enters a wall and then gets `clear` levels from any.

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
            return False
        solid = True
        for aside in (float32(_ASIDE), float32(-_ASIDE)):
            side_u, side_v = u - aside * dv, v + aside * du
            met = _next_wall(table, side_u, side_v, du, dv, entry + entry - gone, gone, cells_per_level)
            solid = solid and bool(met < gone)
        if solid:
            return True
    return False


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
