"""Where a point on the base is on the map, in either pose space."""

import math

from ckis_ros.geometry.space import PITCH, ROLL, YAW, Z
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import in_place

#: x and y in the level frame under a planar base; x, y and z on a base in space. A tuple's length is part of
#: its type, so only one space's branch is compiled.
Point = tuple[float, ...]


@in_place
def on_map(states: Floats, i: int, point: Point) -> tuple[float, float, float]:
    """For the base at row `i` of the states. In the plane, z is 0."""
    ahead, left, z = point[0], point[1], 0.0
    if len(point) == 3:
        c, s = math.cos(states[i, ROLL]), math.sin(states[i, ROLL])
        left, up = c * left - s * point[2], s * left + c * point[2]
        c, s = math.cos(states[i, PITCH]), math.sin(states[i, PITCH])
        ahead, z = c * ahead + s * up, states[i, Z] - s * ahead + c * up
    c, s = math.cos(states[i, YAW]), math.sin(states[i, YAW])
    return states[i, 0] + c * ahead - s * left, states[i, 1] + s * ahead + c * left, z
