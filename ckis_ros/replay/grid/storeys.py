"""Tells floors from ceilings and roofs, by how the large surfaces are stacked."""

from typing import NamedTuple

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.replay.grid.surfaces import Surfaces

_LARGE = 0.1  # Of the largest surface's area.
_MOST_SURFACES = 100
_HEADROOM = 1.8  # Metres.
_THICKEST_SLAB = 1.2
_SAME_LEVEL = 1.0  # Surfaces side by side that differ by less are one storey.


class Storey(NamedTuple):
    label: int  #: Its largest surface.
    height: float  #: That surface's median z in the map frame.
    area: float  #: Square metres.


def large_surfaces(surfaces: Surfaces, map_heights: np.ndarray) -> list[Storey]:
    """The largest first. `map_heights` holds each patch's z in the map frame."""
    sizes = np.bincount(surfaces.labels)
    return [
        Storey(int(label), float(np.median(map_heights[surfaces.labels == label])), size * surfaces.tile**2)
        for label in np.argsort(-sizes, kind="stable")[:_MOST_SURFACES]
        if (size := int(sizes[label])) >= _LARGE * sizes.max()
    ]


def find_storeys(surfaces: Surfaces, large: list[Storey]) -> list[Storey]:
    """Those of the large surfaces that seem to be floors, the lowest first.

    A cloud does not say from which side a surface was seen. A floor has headroom. An upper floor also has the
    ceiling of the storey beneath just under it, or else is about as large as that storey and has a roof.
    """
    patches = {one: np.flatnonzero(surfaces.labels == one.label) for one in large}
    level = {one: np.median(surfaces.heights[patches[one]]) for one in large}

    def rise(one: Storey, other: Storey) -> float:
        """How far `other` is above `one`. NaN unless they overlap by a third of the smaller."""
        mine, theirs = patches[one], patches[other]
        _, i, j = np.intersect1d(surfaces.tiles[mine], surfaces.tiles[theirs], True, return_indices=True)
        if 3 * len(i) < min(len(mine), len(theirs)):
            return np.nan
        return float(np.median(surfaces.heights[theirs[j]] - surfaces.heights[mine[i]]))

    floors: list[Storey] = []
    for one in sorted(large, key=level.__getitem__):
        rises = {other: rise(one, other) for other in large if other != one}
        if any(0 < rises[other] < _HEADROOM and other.area > 0.7 * one.area for other in rises):
            continue
        if beneath := [floor for floor in floors if rises[floor] < 0]:
            on_slab = any(-_THICKEST_SLAB < rises[other] < 0 and 2 * other.area > one.area for other in rises)
            roofed = any(value > _HEADROOM for value in rises.values()) and 2 * one.area > beneath[-1].area
            if rises[beneath[-1]] > -_HEADROOM or not (on_slab or roofed):
                continue
        floors.append(one)

    storeys: list[Storey] = []
    for one in sorted(floors, key=lambda floor: -floor.area):
        if all(abs(level[one] - level[other]) > _SAME_LEVEL for other in storeys):
            storeys.append(one)
    return sorted(storeys, key=level.__getitem__) or large[:1]


def choose_storey(storeys: list[Storey], large: list[Storey], height: float | None) -> Storey:
    """The storey nearest to `height`, or else any large surface there. Raises InputError.

    By default it is the lowest storey with at least half the area of the largest.
    """
    if height is None:
        return next(one for one in storeys if 2 * one.area >= max(other.area for other in storeys))
    for candidates in (storeys, large):
        nearest = min(candidates, key=lambda one: abs(one.height - height))
        if abs(nearest.height - height) <= _SAME_LEVEL:
            return nearest
    found = ", ".join(f"{one.height:.1f}" for one in storeys)
    raise InputError(f"it has no floor within {_SAME_LEVEL:g} m of --floor-height {height:g}; try {found}")
