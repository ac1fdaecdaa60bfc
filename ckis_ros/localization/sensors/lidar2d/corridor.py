"""Finds the direction, if there is one, in which a scan can slide along the walls unchanged.

The cells of a slanted wall form steps, which seem to fix the pose along it. They don't, and a filter
that believed them would be sure of a position that drifts.
"""

import math

from numpy import float32

from ckis_ros.localization.maps.distance_field import METRES_PER_LEVEL, look_up, place
from ckis_ros.localization.sensors.lidar2d.score import hit_width
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import subroutine

_CHORD = 4  # Points.
_PARALLEL = 0.6  # How well the walls in view must agree on a direction, from 0 to 1.
_FEWEST_HOLDING = 2  # Points, each way. Twice as many if the prior is wide: a chance match then costs more.
_WIDE = 0.3  # Metres.


@subroutine
def free_direction(
    table: Array, geometry: Floats, points: Singles, pose: Floats, spread: float
) -> tuple[float, float]:
    """A unit vector in the map frame, or (0, 0). `spread` is the prior's, in metres."""
    u, v, c, s = place(geometry, pose[0], pose[1], pose[2])
    near = float32(0.75 * hit_width(geometry) / geometry[METRES_PER_LEVEL])

    # The walls' direction, from chords between points that lie along a wall.
    total = cosine = sine = float32(0)
    for i in range(points.shape[1] - _CHORD):
        x, y = points[0, i], points[1, i]
        dx, dy = points[0, i + _CHORD] - x, points[1, i + _CHORD] - y
        on_wall = True
        for share in (float32(0), float32(0.5), float32(1)):
            px, py = x + share * dx, y + share * dy
            on_wall &= bool(look_up(table, u + c * px - s * py, v + s * px + c * py)[0] < near)
        weight = float32(on_wall) / max(dx * dx + dy * dy, float32(1))
        total += weight * (dx * dx + dy * dy)
        cosine += weight * (dx * dx - dy * dy)
        sine += weight * float32(2) * dx * dy
    if math.hypot(cosine, sine) <= _PARALLEL * total:
        return 0.0, 0.0
    angle = pose[2] + math.atan2(sine, cosine) / 2
    along_x, along_y = math.cos(angle), math.sin(angle)

    # Points that lie on a wall, but would leave it if the scan slid. The end of a wall holds it only one way.
    slide = 3 * hit_width(geometry)
    slid_u, slid_v, _, _ = place(geometry, pose[0] + slide * along_x, pose[1] + slide * along_y, pose[2])
    du, dv = slid_u - u, slid_v - v
    ahead = behind = 0
    for i in range(points.shape[1]):
        pu, pv = u + c * points[0, i] - s * points[1, i], v + s * points[0, i] + c * points[1, i]
        here = look_up(table, pu, pv)[0]
        ahead += int((here < near) & (look_up(table, pu + du, pv + dv)[0] > here + near))
        behind += int((here < near) & (look_up(table, pu - du, pv - dv)[0] > here + near))
    held = min(ahead, behind) >= _FEWEST_HOLDING * (2 if spread > _WIDE else 1)
    return (0.0, 0.0) if held else (along_x, along_y)
