"""A floor plan in exact geometry, and the occupancy map that a robot would be given of it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from ckis_ros.geometry.se2 import Pose, transform
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation.geometry import distance_to, sides

CLEARANCE = 0.55  #: Metres that furniture leaves free on each side of the route.
MARGIN = 1.0  #: Metres of unknown space around a map.


@dataclass(frozen=True, eq=False)
class World:
    """Polygons in the map frame."""

    structure: tuple[Floats, ...]  #: The outline first, then the walls and all else that never moves.
    route: Floats  #: (n, 2): the corners of a closed loop that a robot can drive.
    furniture: tuple[Floats, ...] = ()
    unmapped: tuple[Floats, ...] = ()  #: Seen by the lidar, but missing from the map.

    @cached_property
    def segments(self) -> Floats:
        """(n, 4): all that a lidar can hit."""
        return sides(self.structure + self.furniture + self.unmapped)

    def placed(self, pose: Pose) -> "World":
        """The same world, with its origin at `pose`: turned against the grid, or far out as in UTM."""

        def move(polygons: tuple[Floats, ...]) -> tuple[Floats, ...]:
            return tuple(transform(pose, polygon) for polygon in polygons)

        route = transform(pose, self.route)
        return World(move(self.structure), route, move(self.furniture), move(self.unmapped))

    def has_room_for(self, piece: Floats) -> bool:
        """Whether a convex piece of furniture would leave the route clear."""
        centre = piece.mean(axis=0)
        radius = np.linalg.norm(piece - centre, axis=1).max()
        return bool(distance_to(sides([self.route]), centre[None])[0] > radius + CLEARANCE)

    def rearranged(self, share: float = 0.5, distance: float = 0.5, seed: int = 0) -> "World":
        """With about `share` of the furniture turned, and pushed by up to `distance` metres each way."""
        rng = np.random.default_rng(seed)
        furniture = []
        for piece in self.furniture:
            centre = piece.mean(axis=0)
            x, y = centre + rng.uniform(-distance, distance, 2)
            moved = transform((x, y, rng.normal(0, 0.3)), piece - centre)
            furniture.append(moved if rng.random() < share and self.has_room_for(moved) else piece)
        return replace(self, furniture=tuple(furniture))

    def map(
        self, resolution: float = 0.05, yaw: float = 0.0, seed: int = 0, filled: bool = False
    ) -> OccupancyMap:
        """Cells that a visible surface crosses are occupied, and those that a robot can't reach are unknown.

        The grid is turned by `yaw`, and `seed` shifts it by a fraction of a cell, so that no wall is
        favoured by lying on cell centres. `filled` paints the unknown cells occupied, as in a drawn plan.
        """
        ends = transform((0, 0, -yaw), sides(self.structure + self.furniture).reshape(-1, 2))
        corner = ends.min(axis=0) - MARGIN - np.random.default_rng(seed).uniform(0, resolution, 2)
        ends = (ends - corner) / resolution
        columns, rows = np.ceil(ends.max(axis=0) + MARGIN / resolution).astype(int)

        surface = np.zeros((rows, columns), bool)
        for start, end in ends.reshape(-1, 2, 2):
            column, row = np.linspace(start, end, 2 + int(4 * math.dist(start, end))).astype(int).T
            surface[row, column] = True
        regions, _ = ndimage.label(~surface)
        column, row = ((transform((0, 0, -yaw), self.route[:1])[0] - corner) / resolution).astype(int)
        free = regions == regions[row, column]

        cells = np.full((rows, columns), OCCUPIED if filled else UNKNOWN, np.int8)
        cells[surface & ndimage.maximum_filter(free, 3)] = OCCUPIED
        cells[free] = FREE
        x, y = transform((0, 0, yaw), corner[None])[0]
        return OccupancyMap(cells, resolution, (float(x), float(y), yaw))
