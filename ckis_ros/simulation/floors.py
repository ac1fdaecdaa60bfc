"""Random buildings, and random changes to what stands in them."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from ckis_ros.geometry.se2 import transform
from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation.geometry import Point, box, distance_to, partition, sides
from ckis_ros.simulation.warehouses import pallet_hall
from ckis_ros.simulation.world import CLEARANCE, World

DESKS, MACHINES = ((0.5, 0.4), (1.8, 0.8)), ((1.5, 1.0), (5.0, 3.0))  #: The least and greatest sizes.


def _loop(xs: Floats, ys: Floats, rng: Generator) -> Floats:
    """Corners on the lanes `xs` and `ys`: out along the lower half of `ys`, and back along the upper."""
    half = len(ys) // 2
    out = [(x, y) for span in pairwise(xs) for y in [rng.choice(ys[:half])] for x in span]
    back = [(x, y) for span in pairwise(xs[::-1]) for y in [rng.choice(ys[half:])] for x in span]
    corners = np.array(out + back)
    return corners[(corners != np.roll(corners, 1, axis=0)).any(axis=1)]


def _scatter(world: World, count: int, sizes: tuple[Point, Point], rng: Generator) -> tuple[Floats, ...]:
    """Up to `count` boxes inside the outline, clear of the route, of all that is there and of each other."""
    corner, along, _, across = world.structure[0][:4]
    centres = corner + rng.random((4 * count, 2)) @ np.array([along - corner, across - corner])
    size = rng.uniform(sizes[0], sizes[1], (len(centres), 2))
    radii = np.hypot(*size.T) / 2
    clear = distance_to(sides([world.route]), centres) > radii + CLEARANCE
    clear &= distance_to(world.segments, centres) > size[:, 1] / 2
    square = math.atan2(*(along - corner)[::-1])
    pieces: list[Floats] = []
    for i in range(len(centres)):
        if clear[i] and len(pieces) < count:
            yaw = square + rng.choice([0, math.pi / 2, rng.uniform(0, math.pi)])
            pieces.append(box(centres[i, 0], centres[i, 1], size[i, 0], size[i, 1], yaw))
            clear &= np.hypot(*(centres - centres[i]).T) > radii + radii[i]
    return tuple(pieces)


def _furnish(world: World, each: tuple[float, float], rng: Generator) -> World:
    """With one more piece for a number of square metres that is drawn from `each`."""
    count = math.ceil(np.ptp(world.structure[0], axis=0).prod() / rng.uniform(*each))
    return replace(world, furniture=world.furniture + _scatter(world, count, DESKS, rng))


def _outline(length: float, width: float) -> Floats:
    return box(length / 2, width / 2, length, width)


def _rooms(rng: Generator) -> World:
    """A grid of rooms, some merged, in which a row or column here and there is a corridor."""
    halls = [rng.random(rng.integers(3, most)) < 0.25 for most in (10, 7)]
    spans = [
        np.where(is_hall, rng.uniform(1.9, 3.0), rng.uniform(3.5, 9.0, len(is_hall))) for is_hall in halls
    ]
    edges = [np.append(0, np.cumsum(span)) for span in spans]
    lanes = [rng.uniform(edge[:-1] + 0.9, edge[1:] - 0.9) for edge in edges]
    route = _loop(lanes[0], lanes[1], rng)
    legs = sides([route])
    walls = []
    for axis, order in ((0, 1), (1, -1)):  # Walls across x, then across y.
        for at in edges[axis][1:-1]:
            other = 1 - axis
            for (low, high), lane, is_hall in zip(
                pairwise(edges[other]), lanes[other], halls[other], strict=True
            ):
                if is_hall or rng.random() < 0.15:
                    continue
                crossed = distance_to(legs, np.array([(at, lane)[::order]]))[0] < 0.01
                doors = [lane - low] if crossed or rng.random() < 0.5 else []
                walls += partition((at, low)[::order], (at, high)[::order], doors)
    return _furnish(World((_outline(edges[0][-1], edges[1][-1]), *walls), route), (7, 25), rng)


def _hall(rng: Generator) -> World:
    """One open floor with a grid of columns, and machines."""
    length, width = rng.uniform((22, 16), (75, 45))
    lanes = [np.linspace(3, size - 3, max(2, round(size / 8))) for size in (length, width)]
    world = World((_outline(length, width),), _loop(lanes[0], lanes[1], rng))
    pitch = rng.uniform(6, 12)
    columns = [
        box(x, y, 0.4, 0.4) for x in np.arange(pitch, length, pitch) for y in np.arange(pitch, width, pitch)
    ]
    machines = _scatter(world, math.ceil(length * width / rng.uniform(80, 250)), MACHINES, rng)
    structure = (*world.structure, *filter(world.has_room_for, columns), *machines)
    return _furnish(replace(world, structure=structure), (15, 60), rng)


def _racks(rng: Generator) -> World:
    """Identical aisles, which the route takes in turn, with a few things left in them and at their ends."""
    aisles, run = 2 * rng.integers(1, 6), rng.uniform(12, 40)
    depth, gap, end = rng.uniform((0.9, 2.0, 3.2), (2.4, 3.6, 7.0))
    pitch, length = depth + gap, run + 2 * end
    structure = [_outline(length, aisles * pitch + depth)]
    uprights = np.arange(end + 0.3, end + run, 2.71) if rng.random() < 0.6 else np.empty(0)
    for y in depth / 2 + pitch * np.arange(aisles + 1):
        structure += [box(length / 2, y, run, depth), *(box(x, y, 0.09, depth + 0.16) for x in uprights)]
    turns = end - 1.3, end + run + 1.3
    route = np.array([(x, depth / 2 + (i + 0.5) * pitch) for i in range(aisles) for x in turns[:: (-1) ** i]])
    return _furnish(World(tuple(structure), route), (15, 50), rng)


def _pallets(rng: Generator) -> World:
    seed, blocks, slots = rng.integers((0, 2, 12), (2**31, 5, 40)).tolist()
    return pallet_hall(seed, rng.uniform(0.3, 0.9), blocks, slots)


STYLES: dict[str, Callable[[Generator], World]] = {
    "rooms": _rooms,
    "hall": _hall,
    "racks": _racks,
    "pallets": _pallets,
}


def style_of(seed: int) -> str:
    return list(STYLES)[seed % len(STYLES)]


def random_floor(seed: int) -> World:
    """A building of 100 to 3,000 m² or so. Successive seeds take the STYLES in turn."""
    rng = np.random.default_rng([seed, 2])
    world = STYLES[style_of(seed)](rng)
    route = world.route[:: rng.choice([-1, 1])]
    return replace(world, route=route).placed((0.0, 0.0, rng.choice([0.0, rng.uniform(-0.5, 0.5)])))


def changed(world: World, seed: int, share: float) -> World:
    """Some time later. Of `share` of the furniture, two thirds has been turned and moved by 0.3 to 1 m, and a
    third is gone. As many pieces have come as have gone. The outline must be a rectangle.
    """
    rng = np.random.default_rng([seed, 3])
    kept = []
    for piece, draw in zip(world.furniture, rng.random(len(world.furniture)), strict=True):
        if draw >= share:
            kept.append(piece)
        elif draw >= share / 3:
            centre = piece.mean(axis=0)
            step = rng.uniform(0.3, 1.0) * np.exp(1j * rng.uniform(0, math.tau))
            places = [(centre[0] + way.real, centre[1] + way.imag) for way in (step, -step)]
            tries = (transform((*place, rng.normal(0, 0.2)), piece - centre) for place in places)
            kept.append(next(filter(world.has_room_for, tries), piece))
    later = replace(world, furniture=tuple(kept))
    return replace(later, furniture=(*kept, *_scatter(later, len(world.furniture) - len(kept), DESKS, rng)))
