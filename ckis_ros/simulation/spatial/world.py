"""A world of solids, a route through it, and its map."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.rigid import Rigid, from_planar
from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation import motion
from ckis_ros.simulation.spatial import solids
from ckis_ros.simulation.spatial.map_cloud import visible_surfaces
from ckis_ros.simulation.spatial.scene import Scene, follow_ground, scene_of

PATH_SPACING = 0.1  #: Metres between the points of `World.path`.
LANE = 0.8  #: Metres to each side of the route that things leave free.
EYE_HEIGHTS = (0.6, 1.7)  #: Metres above the ground from which the map is made.
TRIES = 1000  #: For a place to put a thing. A full world leaves it out.

_AROUND = np.array([(math.cos(angle), math.sin(angle), 0) for angle in np.arange(16) * math.tau / 16])


class Thing(NamedTuple):
    """Something that could be moved."""

    shape: Floats  #: Solids, in its own frame.
    pose: Rigid
    radius: float  #: Of the ground that it takes up.


@dataclass(frozen=True, eq=False)
class World:
    """Its frame has z up. `worlds.py` makes them."""

    structure: Floats  #: Solids: the ground, walls and all else that never moves.
    route: Floats  #: (n, 2): corners, as seen from above.
    spots: Floats  #: (m, 3): points spread over all the ground that a robot could reach.
    things: tuple[Thing, ...] = ()
    loop: bool = True  #: Whether the route leads back to its first corner.
    start_height: float = 0.0  #: Of the ground at the route's first corner, roughly.

    @cached_property
    def scene(self) -> Scene:
        shapes = (solids.placed(thing.shape, thing.pose) for thing in self.things)
        return scene_of(np.vstack([self.structure, *shapes]))

    @cached_property
    def path(self) -> Floats:
        """(n, 3): one lap of the route, on the ground. Point i is i × PATH_SPACING metres along."""
        x, y = self._track.T.copy()
        return np.column_stack([x, y, follow_ground(self.scene, x, y, self.start_height)])

    @property
    def lap(self) -> float:
        """The length of the route, in metres."""
        return len(self._track) * PATH_SPACING

    def map(self, spacing: float = 0.1, noise: float = 0.01, seed: int = 0) -> Floats:
        """(n, 3): the surfaces that are in view from the route or from any spot, with `noise` metres."""
        stands = np.vstack([self.path[::20], self.spots])
        eyes = np.vstack([np.add(stands, (0, 0, height)) for height in EYE_HEIGHTS])
        free = self.scene.cast(eyes, (0, 0, 1)) > 0
        return visible_surfaces(self.scene, eyes[free], spacing, noise, np.random.default_rng(seed))

    def changed(self, moved: float = 0.0, added: float = 0.0, seed: int = 0) -> "World":
        """With the share `moved` of its things put somewhere else, and the share `added` more of them."""
        rng, count = np.random.default_rng([seed, 1]), len(self.things)
        order, cut = rng.permutation(count), round(moved * count)
        newcomers = [*order[:cut], *rng.choice(count, round(added * count))]
        rest = replace(self, things=tuple(self.things[i] for i in sorted(order[cut:])))
        return rest.furnished([self.things[i].shape for i in newcomers], rng)

    def furnished(self, shapes: Iterable[Floats], rng: np.random.Generator) -> "World":
        """With things of these shapes at random places, clear of the route, the walls and each other."""
        bare, things = scene_of(self.structure), list(self.things)
        taken = np.array([(*thing.pose[:3], thing.radius) for thing in things]).reshape(-1, 4)
        for shape in shapes:
            radius = float(np.hypot(*np.abs(solids.bounds(shape)).max(axis=(0, 1))[:2]))
            for _ in range(TRIES):
                place = self.spots[rng.integers(len(self.spots))] + (*rng.uniform(-1.5, 1.5, 2), 0)
                if self._has_room(place, radius, taken, bare):
                    x, y, z = float(place[0]), float(place[1]), float(bare.ground_under(place))
                    yaw = rng.uniform(0, math.tau) if rng.random() < 0.3 else rng.integers(4) * math.pi / 2
                    things.append(Thing(shape, from_planar((x, y, float(yaw)), z), radius))
                    taken = np.append(taken, [(x, y, z, radius)], axis=0)
                    break
        return replace(self, things=tuple(things))

    @cached_property
    def _track(self) -> Floats:
        """(n, 2): the path as seen from above."""
        track = motion.drive(self.route, loop=self.loop).poses[:2, :: round(PATH_SPACING / motion.SPACING)].T
        if not self.loop:
            return track
        half = len(track) // 2  # Cutting corners took the drive past its start.
        return track[: half + np.argmin(np.hypot(*(track[half:] - track[0]).T))]

    def _has_room(self, place: Floats, radius: float, taken: Floats, bare: Scene) -> bool:
        return bool(
            np.all(np.linalg.norm(taken[:, :3] - place, axis=1) > taken[:, 3] + radius)
            and np.hypot(*(self._track - place[:2]).T).min() > radius + LANE
            and abs(bare.ground_under(place) - place[2]) < 0.39
            and bare.cast(np.add(place, (0, 0, 0.5 + 0.2 * radius)), _AROUND).min() > radius
        )


def without_patch(cloud: Floats, centre: Floats | tuple[float, ...], radius: float) -> Floats:
    """A map (n, 3) with nothing left within `radius` metres of `centre`, as seen from above."""
    return cloud[np.hypot(cloud[:, 0] - centre[0], cloud[:, 1] - centre[1]) > radius]
