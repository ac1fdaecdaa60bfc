"""What stands about in a world. Each function draws one, as solids that stand on the origin."""

from collections.abc import Callable

import numpy as np

from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation.spatial.solids import ball, box, cylinder

Maker = Callable[[np.random.Generator], Floats]


def _block(length: float, width: float, bottom: float, top: float) -> Floats:
    return box((-length / 2, -width / 2, bottom), (length / 2, width / 2, top))


def table(rng: np.random.Generator) -> Floats:
    length, width = rng.uniform((1.0, 0.6), (1.8, 0.9))
    legs = [cylinder(0.04, 0, 0.7, x * length, y * width) for x in (-0.45, 0.45) for y in (-0.42, 0.42)]
    return np.array([_block(length, width, 0.7, 0.76), *legs])


def cabinet(rng: np.random.Generator) -> Floats:
    length, width, height = rng.uniform((0.6, 0.4, 1.0), (1.8, 0.6, 2.2))
    return np.array([_block(length, width, 0, height)])


def crate(rng: np.random.Generator) -> Floats:
    length, width, height = rng.uniform(0.35, 1.1, 3)
    return np.array([_block(length, width, 0, height)])


def barrel(rng: np.random.Generator) -> Floats:
    return np.array([cylinder(rng.uniform(0.15, 0.35), 0, rng.uniform(0.5, 1.2))])


def house(rng: np.random.Generator) -> Floats:
    """Its footing is deep enough for a slope."""
    length, width, height = rng.uniform((7, 5, 3.5), (16, 10, 9))
    return np.array([_block(length, width, -2, height)])


def car(rng: np.random.Generator) -> Floats:
    length, height = rng.uniform((3.6, 1.4), (5.0, 2.0))
    return np.array([_block(length, 1.8, -0.4, 0.9), _block(0.55 * length, 1.6, 0.9, height)])


def pole(rng: np.random.Generator) -> Floats:
    return np.array([cylinder(rng.uniform(0.06, 0.15), -0.2, rng.uniform(3, 8))])


def tree(rng: np.random.Generator) -> Floats:
    """A trunk, and a crown of several balls."""
    height = rng.uniform(3.8, 6)
    crown = [
        ball(rng.uniform(0.7, 1.3), (x, y, height + z)) for x, y, z in rng.uniform(-0.7, 0.7, (4, 3)).tolist()
    ]
    return np.array([cylinder(rng.uniform(0.12, 0.3), -0.2, height), *crown])


FURNITURE: tuple[Maker, ...] = (table, cabinet, cabinet, crate, barrel)
OUTDOORS: tuple[Maker, ...] = (car, pole, tree, tree)
