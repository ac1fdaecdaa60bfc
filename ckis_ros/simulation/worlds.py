"""Floor plans. No length is a multiple of a cell, so walls fall anywhere between cell centres."""

import math
from dataclasses import replace

import numpy as np

from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation.geometry import Point, box, distance_to, partition, pillar, sides
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.world import World

AISLE_PITCH = 3.637  #: Metres from one warehouse aisle to the next.
RACK_LENGTH = 24.37
DOCKED: Point = (8.2, 0.62)  #: Where a robot stands in the dock, facing -y.


def _points(*points: Point) -> Floats:
    return np.array(points, dtype=float)


def _furnished(world: World, count: int, seed: int) -> World:
    """With desks and cabinets, clear of the route, the walls and each other. One in three stands askew."""
    rng = np.random.default_rng(seed)
    outline = world.structure[0]
    pieces: list[Floats] = []
    while len(pieces) < count:
        centre = rng.uniform(outline.min(axis=0), outline.max(axis=0))
        length, width = rng.uniform(0.5, 1.7), rng.uniform(0.4, 0.8)
        yaw = rng.choice([0, math.pi / 2, rng.uniform(0, math.pi)])
        piece = box(centre[0], centre[1], length, width, yaw)
        gap = distance_to(sides([*world.structure, *pieces]), centre[None])[0]
        if gap > math.hypot(length, width) / 2 and world.has_room_for(piece):
            pieces.append(piece)
    return replace(world, furniture=tuple(pieces))


def office(seed: int = 0) -> World:
    """30 × 18 m: furnished rooms off a corridor, with an 85 m route. `seed` chooses the furniture."""
    structure = (
        _points((0, 0), (27.83, 0), (30.213, 5.47), (30.213, 17.936), (2.37, 17.936), (0, 14.62)),
        *partition((0, 7.431), (21.362, 7.431), doors=(3.1, 9.2, 13.4, 18.3)),
        *partition((0, 9.814), (30.213, 9.814), doors=(4.9, 11.9, 17.2, 25.7)),
        *partition((6.283, 0), (6.283, 7.431), doors=(3.4,)),
        *partition((11.519, 0), (11.519, 7.431)),
        *partition((15.12, 0), (16.27, 7.431)),
        *partition((21.362, 0), (21.362, 7.431), doors=(3.1,)),
        *partition((8.137, 9.814), (8.137, 17.936), doors=(4.3,)),
        *partition((14.771, 9.814), (14.771, 17.936)),
        *partition((21.09, 9.814), (22.31, 17.936), doors=(4.13,)),
        pillar(23.9, 6.1, 0.21),
        pillar(27.6, 12.3, 0.21),
    )
    route = _points(
        *[(12.5, 8.3), (18.3, 8.3), (18.3, 3.1), (25.7, 3.1), (25.7, 13.9), (17.2, 13.9), (17.2, 8.9)],
        *[(11.9, 8.9), (11.9, 14.1), (4.9, 14.1), (4.9, 8.6), (3.1, 8.6), (3.1, 3.4), (9.2, 3.4), (9.2, 8.3)],
    )
    return _furnished(World(structure, route), 45, seed)


def warehouse(aisles: int = 6, distinctive: bool = False, uprights: bool = False) -> World:
    """An even number of identical aisles along x. The route starts halfway down the third.

    The building looks the same turned half round, unless `distinctive` stands one machine in the cross
    aisle that the route reaches first. Rack faces are flat, or have `uprights` every 2.7 m.
    """
    depth, cross_aisle = 1.213, 3.29
    half = RACK_LENGTH / 2
    structure = [
        box(0, aisles * AISLE_PITCH / 2, RACK_LENGTH + 2 * cross_aisle, aisles * AISLE_PITCH + depth)
    ]
    for y in np.arange(aisles + 1) * AISLE_PITCH:
        structure.append(box(0, y, RACK_LENGTH, depth))
        if uprights:
            structure += [box(x, y, 0.09, depth + 0.16) for x in np.linspace(-half, half, 10)[1:-1]]
    if distinctive:
        structure.append(box(half + cross_aisle - 0.45, 4 * AISLE_PITCH, 1.9, 0.83, math.pi / 2))

    turn = half + 1.3
    corners = [
        (side * turn * (-1) ** aisle, (aisle + 0.5) * AISLE_PITCH)
        for aisle in range(aisles)
        for side in (-1, 1)
    ]
    route = _points((0, 2.5 * AISLE_PITCH), *corners[5:], *corners[:5])
    return World(tuple(structure), route)


def corridor(length: float = 120.0, angle: float = 0.0) -> World:
    """Two bare walls at `angle` to the grid. The route runs from near one end to the other and back."""
    route = _points((3, -0.4), (length - 2, -0.4), (length - 2, 0.4), (2, 0.4), (2, -0.4))
    return World((box(length / 2, 0, length, 2.327),), route).placed((0, 0, angle))


def symmetric_room() -> World:
    """12 × 8 m, in which (x, y, yaw) looks exactly like (-x, -y, yaw + π)."""
    half = (box(4.9, 3.1, 1.23, 0.61), pillar(0.9, -0.6, 0.23), box(-1.7, 3.4, 0.83, 0.52, 0.4))
    route = _points((2, -2), (3.7, -2), (3.7, 2), (-3.7, 2), (-3.7, -2))
    return World((box(0, 0, 12.13, 8.27), *half, *(-piece for piece in half)), route)


def dock() -> World:
    """A furnished room, and against its wall an unmapped dock that hides 80% of the view from `DOCKED`.

    The route's first two corners are the way in.
    """
    x, y = DOCKED
    half_width = 0.42
    mouth = y - Lidar.pose[0] + half_width / math.tan(0.2 * math.pi)
    cheeks = [box(x + side * (half_width + 0.03), mouth / 2, 0.06, mouth) for side in (-1, 1)]
    room = World(
        structure=(
            _points((0, 0), (13.37, 0), (13.37, 7.1), (11.2, 9.213), (0, 9.213)),
            *partition((4.31, 9.213), (4.31, 6.2)),
            pillar(6.9, 7.3, 0.21),
        ),
        route=_points((x, 5.5), DOCKED, (x + 0.01, 3)),
        unmapped=(box(x, 0.11, 2 * half_width, 0.22), *cheeks),
    )
    return _furnished(room, 14, seed=0)


def hall(length: float = 41.37, width: float = 26.71) -> World:
    """Four walls and nothing else."""
    return World(
        (box(length / 2, width / 2, length, width),), box(length / 2, width / 2, length / 2, width / 2)
    )


def factory(length: float = 100.0, width: float = 60.0, seed: int = 0) -> World:
    """Any size from 30 m up: a machine in each 10 m square, no two alike, and a route between them."""
    rng = np.random.default_rng(seed)
    machines = [
        box(*rng.uniform((x - 1, y - 1, 1.5, 1.5, 0), (x + 1, y + 1, 4.5, 4.5, math.pi)))
        for x in np.arange(5, length - 4, 10)
        for y in np.arange(5, width - 4, 10)
    ]
    right, top = 10 * (length // 10 - 1), 10 * (width // 10 - 1)
    route = _points((10, 10), (right, 10), (right, top), (10, top))
    return World((box(length / 2, width / 2, length + 0.013, width + 0.029), *machines), route)


def passage(length: float = 60.0) -> World:
    """A bare corridor with a room at each end. The route runs from one room to the other and back."""
    half = [(0, 3.13), (5.21, 3.13), (5.21, 1.07), (5.21 + length, 1.07), (5.21 + length, 3.71)]
    half.append((10.63 + length, 3.71))
    outline = _points(*half, *((x, -y) for x, y in reversed(half)))
    return World((outline,), _points((2, -0.2), (length + 8, -0.2), (length + 8, 0.4), (2, 0.4)))


def atrium() -> World:
    """36 × 20 m: halls 4 to 6 m wide round two blocks, with little to see nearby. The route is an 8."""
    structure = (
        box(18.11, 9.93, 36.22, 19.86),
        box(10.4, 9.7, 9.13, 8.37),
        box(25.3, 10.3, 10.71, 9.19),
        *(box(x, 0.2, 0.63, 0.4) for x in (4.3, 12.9, 22.1, 31.7)),
        *(box(x, 19.66, 0.63, 0.4) for x in (7.7, 16.2, 27.4)),
        box(0.4, 12.2, 0.8, 2.3),
        box(35.7, 6.9, 1.04, 1.7),
    )
    route = _points(
        (3.6, 3.4), (17.1, 3.4), (17.1, 17.1), (33, 17.1), (33, 3.6), (18, 3.6), (18, 16.2), (3.6, 16.2)
    )
    return World(structure, route)
