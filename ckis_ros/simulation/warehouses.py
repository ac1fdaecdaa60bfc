"""Halls whose pallets come and go."""

import math
from dataclasses import replace

import numpy as np

from ckis_ros.simulation.geometry import box
from ckis_ros.simulation.world import World

PALLET = (0.83, 1.21)  #: Metres along a row, and across it.
SLOT_PITCH = 1.127  #: Metres from one slot to the next.
BLOCK_PITCH = 7.31  #: Metres from one double row to the next.


def pallet_hall(seed: int = 0, fill: float = 0.75, blocks: int = 3, slots: int = 29) -> World:
    """Double rows of slots along x, with columns between each pair. The route circles the middle one.

    `seed` chooses the share `fill` of the slots that hold a pallet, and nothing else. So another seed is the
    same hall restocked, and a `fill` of 0 is the same hall empty.
    """
    xs, ys = 7.43 + SLOT_PITCH * np.arange(slots), 6.62 + BLOCK_PITCH * np.arange(blocks)
    length, width = xs[-1] + 8.29, ys[-1] + 6.47
    structure = (
        box(length / 2, width / 2, length, width),
        box(1.71, width - 1.3, 3.42, 2.6),
        box(length - 2.6, 1.06, 5.2, 2.12),
        *(box(x + SLOT_PITCH / 2, y, 0.31, 0.31) for x in xs[::7] for y in ys),
    )
    places = np.array([(x, y + side) for y in ys for side in (-1.09, 1.09) for x in xs])
    filled = places[np.random.default_rng(seed).random(len(places)) < fill]
    route = box((xs[0] + xs[-1]) / 2, ys[blocks // 2], xs[-1] - xs[0] + 6, BLOCK_PITCH)
    return World(structure, route, tuple(box(x, y, *PALLET) for x, y in filled))


def put_back(world: World, seed: int, share: float = 0.8, sigma: float = 0.2) -> World:
    """With `share` of the pallets off their slots, by a standard deviation of `sigma` metres on each axis."""
    rng = np.random.default_rng([seed, 1])
    count = len(world.furniture)
    shifts = rng.normal(0, sigma, (count, 2)) * (rng.random((count, 1)) < share)
    return replace(world, furniture=tuple(map(np.add, world.furniture, shifts)))


def open_hall(seed: int = 0, pallets: int = 3) -> World:
    """41 × 31 m. The route runs down the middle and back, and for 24 m each way is over 8 m from all that is
    mapped. Beside that stretch stand a few pallets that the map lacks.
    """
    rng = np.random.default_rng(seed)
    length, width = 41.23, 30.71
    cabinets = [(0.45, 11.7, 0.9, 1.3), (0.35, 19.2, 0.7, 1.9), (length - 0.5, 13.1, 1.0, 2.1)]
    xs = np.linspace(13, length - 13, pallets) + rng.uniform(-2, 2, pallets)
    ys = width / 2 + rng.choice([-1, 1], pallets) * rng.uniform(2.6, 4.2, pallets)
    return World(
        structure=(box(length / 2, width / 2, length, width), *(box(*cabinet) for cabinet in cabinets)),
        route=box(length / 2, width / 2, length - 10, 2.0),
        unmapped=tuple(box(x, y, *PALLET, rng.uniform(0, math.pi)) for x, y in zip(xs, ys, strict=True)),
    )
