"""Buildings, a yard, a tunnel and a field. One seed gives one world."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ckis_ros.geometry.rigid import from_planar, multiply
from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation.spatial import things
from ckis_ros.simulation.spatial.solids import box, placed, ramp
from ckis_ros.simulation.spatial.world import World

LENGTH, WIDTH = 32.0, 20.0  #: Of a building, in metres.
CEILING, SLAB = 3.0, 0.3
STOREY = CEILING + SLAB  #: Metres from one floor to the next.
WALL = 0.1  #: Half its thickness.
DOOR_WIDTH, DOOR_HEIGHT = 1.8, 2.3
CORRIDOR = 2.6  #: Its width.
ROOM = 5.0  #: The depth of the rooms along the outer walls.
RAMP_WIDTH, LANDING = 3.0, 5.0

_WEST, _EAST = CORRIDOR / 2, LENGTH - CORRIDOR / 2  # The middle lines of the corridors.
_SOUTH, _NORTH = ROOM + CORRIDOR / 2, WIDTH - ROOM - CORRIDOR / 2
#: Halves of a lap of the corridors. Each goes through some rooms on the way.
_EASTWARDS = [(_WEST, _SOUTH), (7, _SOUTH), (7, 2.5), (16, 2.5), (16, _SOUTH), (_EAST, _SOUTH)]
_WESTWARDS = [(_EAST, _NORTH), (23, _NORTH), (23, 17.5), (12, 17.5), (12, _NORTH), (_WEST, _NORTH)]


def building(seed: int = 0) -> World:
    """One furnished floor: a ring of corridors, with rooms outside and inside it."""
    return _floor(np.array([*_EASTWARDS, *_WESTWARDS]), np.random.default_rng(seed))


def two_floors(seed: int = 0, differing: float = 0.3) -> World:
    """Two floors with the same walls, joined by a ramp of 15% in a hall along the south side.

    The share `differing` of the furniture stands elsewhere upstairs. With zero, only the view into the hall
    tells the floors apart. The route goes round below, up, round above, and down.
    """
    foot, head = (_WEST, -RAMP_WIDTH / 2), (_EAST, -RAMP_WIDTH / 2)
    route = np.array([*_EASTWARDS, *_WESTWARDS, foot, head, *_WESTWARDS, *_EASTWARDS, head, foot])
    lower = _floor(route, np.random.default_rng(seed))
    upper, lift = lower.changed(moved=differing, seed=seed), from_planar((0, 0, 0), STOREY)
    south, top = -RAMP_WIDTH - WALL, STOREY + CEILING
    hall = [
        box((-WALL, south, -SLAB), (LENGTH + WALL, -WALL, 0)),
        box((-WALL, south, top), (LENGTH + WALL, -WALL, top + SLAB)),
        box((-WALL, south, 0), (LENGTH + WALL, south + 2 * WALL, top)),
        *(box((x - WALL, south, 0), (x + WALL, -WALL, top)) for x in (0, LENGTH)),
        ramp((LANDING, foot[1], 0), (LENGTH - LANDING, foot[1], STOREY), RAMP_WIDTH),
        box((LENGTH - LANDING, south, CEILING), (LENGTH, -WALL, STOREY)),
        *(box((x, south, 0), (x + 0.4, south + 0.5, top)) for x in (6.0, 10.5, 17.0, 20.5, 26.0)),
    ]
    return World(
        np.vstack([lower.structure, placed(upper.structure[1:], lift), hall]),  # One slab lies between them.
        route,
        np.vstack([lower.spots, np.add(upper.spots, lift[:3])]),
        (*lower.things, *(thing._replace(pose=multiply(lift, thing.pose)) for thing in upper.things)),
    )


def yard(seed: int = 0, size: float = 80.0, slope: float = 0.14) -> World:
    """Houses, cars, poles and trees on a square of `size` metres.

    The ground rises eastwards: by `slope` in the eastern half, and by a quarter of that in the western.
    """
    rng, half = np.random.default_rng(seed), size / 2

    def height(x: Floats) -> Floats:
        return slope * np.maximum(x, x / 4)

    ground = [ramp((0, 0, 0), (x, 0, float(height(np.array(x)))), size, 1.0) for x in (-half, half)]
    route = half * np.array(
        [(-0.5, -0.45), (0.1, -0.55), (0.55, -0.3), (0.5, 0.5), (-0.1, 0.3), (-0.55, 0.45)]
    )
    spots = _spread((2 - half, 2 - half), (half - 2, half - 2), 4.0)
    spots[:, 2] = height(spots[:, 0])
    world = World(np.array(ground), route, spots, start_height=float(height(route[0, 0])))
    houses = world.furnished([things.house(rng) for _ in range(round(size**2 / 700))], rng).things
    world = replace(world, structure=np.vstack([*ground, *(placed(h.shape, h.pose) for h in houses)]))
    return world.furnished(_drawn(things.OUTDOORS, round(size**2 / 90), rng), rng)


def tunnel(length: float = 400.0, width: float = 4.0, height: float = 3.0) -> World:
    """Bare, straight and open at both ends, so that nothing tells how far along x the robot is."""
    x, y = length / 2, width / 2
    lining = [
        *(box((-x, -y, z), (x, y, z + SLAB)) for z in (-SLAB, height)),
        *(box((-x, side, -SLAB), (x, side + SLAB, height + SLAB)) for side in (-y - SLAB, y)),
    ]
    route = np.array([(-x / 2, 0.3), (x / 2, 0.3)])
    return World(np.array(lining), route, _spread((-x, -y), (x, y), width), loop=False)


def field(size: float = 160.0) -> World:
    """Bare level ground, which tells nothing of x, y or yaw."""
    half = size / 2
    route = half / 8 * np.array([(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0)])
    ground = box((-half, -half, -1), (half, half, 0))
    return World(np.array([ground]), route, _spread((-half, -half), (half, half), 10.0))


def _floor(route: Floats, rng: np.random.Generator) -> World:
    """Its first solid is the slab under it. Walls have a door wherever `route` crosses them."""
    parts = [box((-WALL, -WALL, z), (LENGTH + WALL, WIDTH + WALL, z + SLAB)) for z in (-SLAB, CEILING)]
    for y in (0, WIDTH):
        parts += _wall(0, y, 0, LENGTH, route)
    for x in (0, LENGTH):
        parts += _wall(1, x, 0, WIDTH, route)
    inner = ROOM + CORRIDOR
    for west, east, south, north, fronts in (
        (0, LENGTH, 0, ROOM, [ROOM]),
        (0, LENGTH, WIDTH - ROOM, WIDTH, [WIDTH - ROOM]),
        (CORRIDOR, LENGTH - CORRIDOR, inner, WIDTH - inner, [inner, WIDTH - inner]),
    ):
        edges = list(_partitions(west, east, route, rng))
        for x in edges:
            parts += _wall(1, x, south, north, route) if 0 < x < LENGTH else []
        for left, right in pairwise(edges):
            entrance = rng.choice(fronts)
            for y in fronts:
                door = rng.uniform(left + 1.2, right - 1.2) if y == entrance else None
                parts += _wall(0, y, left, right, route, door)
    bare = World(np.array(parts), route, _spread((0, 0), (LENGTH, WIDTH), 2.0))
    return bare.furnished(_drawn(things.FURNITURE, 70, rng), rng)


def _partitions(west: float, east: float, route: Floats, rng: np.random.Generator) -> Iterator[float]:
    """The x of the walls between a row of rooms, with both ends. None runs along the route."""
    x = west
    while x < east - 3:
        yield x
        x += rng.uniform(3.5, 7.5)
        while np.abs(route[:, 0] - x).min() < 1.2:
            x += 0.3
    yield east


def _wall(
    axis: int, at: float, start: float, end: float, route: Floats, door: float | None = None
) -> list[Floats]:
    """A wall along x (`axis` 0) or y, with doors where the route crosses it, or else one at `door`."""

    def piece(begin: float, stop: float, bottom: float) -> Floats:
        if axis == 0:
            return box((begin, at - WALL, bottom), (stop, at + WALL, CEILING))
        return box((at - WALL, begin, bottom), (at + WALL, stop, CEILING))

    sides = route[:, 1 - axis] - at
    crossings = route[sides * np.roll(sides, -1) < 0, axis]
    doors = sorted({along for along in crossings.tolist() if start < along < end}) or [door] * bool(door)
    edges = [start - WALL, *(d + side * DOOR_WIDTH / 2 for d in doors if d for side in (-1, 1)), end + WALL]
    return [piece(begin, stop, DOOR_HEIGHT * (i % 2)) for i, (begin, stop) in enumerate(pairwise(edges))]


def _spread(low: tuple[float, float], high: tuple[float, float], spacing: float) -> Floats:
    """(n, 3): the middles of squares that cover a rectangle at height zero."""
    x, y = np.meshgrid(*(np.arange(a + spacing / 2, b, spacing) for a, b in zip(low, high, strict=True)))
    return np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)])


def _drawn(makers: Sequence[things.Maker], count: int, rng: np.random.Generator) -> list[Floats]:
    return [makers[i](rng) for i in rng.integers(len(makers), size=count)]
