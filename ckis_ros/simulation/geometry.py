"""Polygons, and exact ray casting against their sides. A polygon is an (n, 2) array of corners, in metres."""

import math
from collections.abc import Iterable

import numpy as np

from ckis_ros.geometry.se2 import transform
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled

Point = tuple[float, float]


def box(x: float, y: float, length: float, width: float, yaw: float = 0.0) -> Floats:
    """A rectangle centred on (x, y), with its length along `yaw`."""
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (length / 2, width / 2)
    return transform((x, y, yaw), corners)


def pillar(x: float, y: float, radius: float) -> Floats:
    angles = np.linspace(0, math.tau, 10, endpoint=False)
    return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])


def partition(
    start: Point, end: Point, doors: Iterable[float] = (), thickness: float = 0.117, door_width: float = 1.13
) -> list[Floats]:
    """The pieces of a wall that has a doorway centred at each of `doors`, in metres from its start."""
    yaw = math.atan2(end[1] - start[1], end[0] - start[0])
    jambs = [door + side * door_width / 2 for door in doors for side in (-1, 1)]
    pieces = np.reshape([0, *jambs, math.dist(start, end)], (-1, 2))
    return [transform((*start, yaw), box((a + b) / 2, 0, b - a, thickness)) for a, b in pieces]


def sides(polygons: Iterable[Floats]) -> Floats:
    """(n, 4): x and y of one end of each side, then of the other."""
    return np.vstack([np.hstack([corners, np.roll(corners, -1, axis=0)]) for corners in polygons])


def distance_to(segments: Floats, points: Floats) -> Floats:
    """(m,): from each of `points` (m, 2) to the nearest of `segments` (n, 4)."""
    along = segments[:, 2:] - segments[:, :2]
    offset = points[:, None] - segments[:, :2]
    share = np.clip((offset * along).sum(axis=2) / (along * along).sum(axis=1), 0, 1)
    return np.linalg.norm(offset - share[..., None] * along, axis=2).min(axis=1)


@compiled
def cast(segments: Floats, rays: Floats, reach: float) -> Floats:
    """How far each ray goes before it meets one of `segments` (n, 4); infinity if that is beyond `reach`.

    `rays` is (4, beams): the x and y of each origin, then of each unit direction.
    """
    beams = rays.shape[1]
    ranges = np.empty(beams)
    spread = 0.0
    for i in range(beams):
        ranges[i] = np.inf
        spread = max(spread, abs(rays[0, i] - rays[0, 0]) + abs(rays[1, i] - rays[1, 0]))
    for j in range(len(segments)):
        x, y = segments[j, 0], segments[j, 1]
        along_x, along_y = segments[j, 2] - x, segments[j, 3] - y
        to_middle = math.hypot(x + along_x / 2 - rays[0, 0], y + along_y / 2 - rays[1, 0])
        if to_middle > reach + spread + (abs(along_x) + abs(along_y)) / 2:
            continue
        for i in range(beams):
            dx, dy = x - rays[0, i], y - rays[1, i]
            scale = 1 / (rays[2, i] * along_y - rays[3, i] * along_x)
            distance = (dx * along_y - dy * along_x) * scale
            share = (dx * rays[3, i] - dy * rays[2, i]) * scale
            # The margin stops a ray that is aimed at a corner from slipping between its two sides.
            hit = (abs(share - 0.5) <= 0.5 + 1e-9) & (distance > 0) & (distance <= reach)
            ranges[i] = distance if hit & (distance < ranges[i]) else ranges[i]
    return ranges


@compiled
def shade(ranges: Floats, rays: Floats, centres: Floats, radius: float) -> Floats:
    """`ranges` along `rays`, cut short by discs at `centres` (n, 2)."""
    shaded = ranges.copy()
    for j in range(len(centres)):
        for i in range(len(ranges)):
            dx, dy = centres[j, 0] - rays[0, i], centres[j, 1] - rays[1, i]
            aside = dx * rays[3, i] - dy * rays[2, i]
            if abs(aside) < radius:
                distance = dx * rays[2, i] + dy * rays[3, i] - math.sqrt(radius * radius - aside * aside)
                if 0 < distance < shaded[i]:
                    shaded[i] = distance
    return shaded
