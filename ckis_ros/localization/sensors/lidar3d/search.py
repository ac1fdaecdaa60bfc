"""Finds every pose at which one scan fits the map.

The ground in the scan gives the height, roll and pitch. The base is stood on each floor of the map and turned
through every heading, and a few upright points are looked up. The best of those poses are matched properly.
"""

import math
from functools import cache, cached_property

import numpy as np

from ckis_ros.geometry.se2 import wrap
from ckis_ros.localization.maps.matching import reach_of
from ckis_ros.localization.maps.peaks import best_peaks, with_slides
from ckis_ros.localization.maps.surfels import (
    LEVEL_SURFACE,
    NORMAL,
    SurfelMap,
    build_levels,
)
from ckis_ros.localization.sensors.lidar3d.ground import STEEPEST, Stance, find_floors, find_ground, frame_on
from ckis_ros.localization.sensors.lidar3d.occupancy import Occupancy, index_in, occupancy_of
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled

HEADINGS = 72
_POINTS = 96
_KEEPING_UP = 0.85  # A floor is given up once its best heading falls behind this share of the best.
_FEWEST = 8
_FARTHEST = 25.0  # Cells. Further points would slip between two headings.
_HOPELESS = 0.6  # Of the best score.
_MOST_FLOORS = 200_000  # A map with more is searched at the coarsest level.
OWN_Z = np.array([0.0, 0.0, 1.0])
_GROUND, _CEILING = 0.03, 0.1  # The shares of a scan that must lie on them.
_LIDAR_HEIGHTS = (0.5, 1.5)  # Metres.
#: Poses are matched if they score this share of the best, but no fewer and no more than so many.
_NEARLY_BEST, _FEWEST_STARTS, _MOST_STARTS = 0.9, 100, 4000
_MOST_STARTS_UPSIDE_DOWN = 400  # Few bases are, and every scan under a roof is tried so.


class FloorPlan:
    """The map's floors, at the two coarser levels. They are found by the first search, on its thread."""

    def __init__(self, surfels: SurfelMap) -> None:
        self._surfels, self._occupancy = surfels, cache(lambda level: occupancy_of(surfels.levels[level]))

    @cached_property
    def _floors(self) -> dict[int, Floats]:
        return {level: find_floors(self._surfels.levels, level) for level in (1, 2)}

    def within(self, level: int, region: tuple[float, ...]) -> Floats:
        """As `find_floors` gives them."""
        floors = self._floors[level]
        if not region:
            return floors
        places, margin = floors[:, :2] + self._surfels.origin[:2], self._surfels.levels[level].cell / 2
        return floors[((places + margin >= region[:2]) & (places - margin <= region[2:4])).all(axis=1)]

    def effort(self, region: tuple[float, ...]) -> float:
        """Roughly the seconds of CPU that a search takes."""
        return 0.03 + len(self.within(self._level(0.0, region), region)) / 300_000

    def _level(self, reach: float, region: tuple[float, ...]) -> int:
        """The level to search, for a scan of that mean range."""
        roomy = reach > _FARTHEST * self._surfels.levels[1].cell
        return 2 if roomy or len(self.within(1, region)) > _MOST_FLOORS else 1

    def search(
        self, points: Singles, origin: Floats, up: Floats, region: tuple[float, ...], most: int
    ) -> Floats:
        """The best poses (m, 4, 4) in the surfels' frame: by the ground that the scan shows or, if it
        shows none, by `up` and each of the usual heights of a lidar."""
        levels, level = self._surfels.levels, self._level(reach_of(points), region)
        floors, headings = self.within(level, region), np.arange(HEADINGS) * math.tau / HEADINGS
        if len(region) > 4 and region[5] - region[4] < math.tau:
            half = (region[5] - region[4]) % math.tau / 2
            headings = headings[np.abs(wrap(headings - region[4] - half)) <= half + math.pi / HEADINGS]
        stances = []
        # An accelerometer may have the wrong sign or mount, which only motion can show.
        for way in (up, OWN_Z) if up[2] < STEEPEST else (up,):
            ground = find_ground(points, origin, way, levels[0].cell / 3, _GROUND)
            stances += (
                [ground] if ground else [Stance(way, high - float(way @ origin)) for high in _LIDAR_HEIGHTS]
            )
        tries = [(stance, _MOST_STARTS) for stance in stances]
        if ceiling := find_ground(points, origin, -up, levels[0].cell / 3, _CEILING):
            tries.append((ceiling, _MOST_STARTS_UPSIDE_DOWN))
        found = [np.empty((0, 4, 4))]
        for stance, count in tries:
            upright = upright_points(points, stance, levels[level].cell)
            starts = stand_and_turn(self._occupancy(level), floors, headings, upright, stance)[:count]
            if len(starts):
                peaks, levelled = best_peaks(levels, points, starts, level, most), stance.levelled()
                stood = _stood_again(peaks @ np.linalg.inv(levelled), floors, levels[level].cell) @ levelled
                peaks = best_peaks(levels, points, np.concatenate([peaks, stood]), 0, most)
                found.append(with_slides(levels, points, peaks))
        return np.concatenate(found)


def upright_points(points: Singles, stance: Stance, cell: float) -> Singles:
    """A point (3, n) for each cell that is neither floor nor ceiling, in the `levelled` frame, in no
    order."""
    pose = stance.levelled()
    levelled = np.ascontiguousarray((pose[:3, :3] @ points[:3] + pose[:3, 3:]).T, np.float32)
    surfels = build_levels(levelled, cell)[0].surfels[1:]
    surfels = surfels[(surfels[:, 2] > cell / 2) & (np.abs(surfels[:, NORMAL + 2]) < LEVEL_SURFACE)]
    surfels = np.random.default_rng(0).permutation(surfels)
    beyond = np.maximum(np.hypot(surfels[:, 0], surfels[:, 1]), _FARTHEST * cell)
    return np.ascontiguousarray(surfels[np.argsort(beyond, kind="stable")[:_POINTS], :3].T)


def stand_and_turn(
    grid: Occupancy, floors: Floats, headings: Floats, upright: Singles, stance: Stance
) -> Floats:
    """The poses (m, 4, 4) on those `floors` (n, 6) and `headings` that are worth matching, the best first."""
    if upright.shape[1] < _FEWEST or not len(floors):
        return np.empty((0, 4, 4))
    levelled = stance.levelled()
    turns = headings - math.atan2(levelled[1, 0], levelled[0, 0])
    scores = _score(grid, floors, turns, upright).ravel()
    best = np.flatnonzero(scores > _HOPELESS * scores.max())
    best = best[np.argsort(255 - scores[best], kind="stable")[:_MOST_STARTS]]
    best = best[(scores[best] >= _NEARLY_BEST * scores.max()) | (np.arange(len(best)) < _FEWEST_STARTS)]
    return _poses(floors[best // len(turns)], turns[best % len(turns)]) @ levelled


def _stood_again(frames: Floats, floors: Floats, cell: float) -> Floats:
    """Frames (m, 4, 4) put back on the nearest of `floors`, or the upper of two.

    A coarse cell holds both faces of a slab, so a match on it sinks or tilts into the floor.
    """
    feet = frames[:, :3, 3]
    places = floors[:, :3] - cell / 2 * OWN_Z
    under = floors[((places**2).sum(axis=1) - 2 * feet @ places.T).argmin(axis=1)]
    under[:, :3] = feet - ((feet - under[:, :3]) * under[:, 3:]).sum(axis=1, keepdims=True) * under[:, 3:]
    return _poses(under, np.arctan2(frames[:, 1, 0], frames[:, 0, 0]))


@compiled
def _score(grid: Occupancy, floors: Floats, turns: Floats, points: Singles) -> Array:
    """(floors, turns): the sum of the grid's values at the points."""
    count, headings = points.shape[1], len(turns)
    scores, turned = np.zeros((len(floors), headings), np.uint8), np.empty((count, 2, headings), np.float32)
    for t in range(headings):
        c, s = math.cos(turns[t]), math.sin(turns[t])
        for i in range(count):
            turned[i, 0, t], turned[i, 1, t] = (
                c * points[0, i] - s * points[1, i],
                s * points[0, i] + c * points[1, i],
            )
    best, frame, indices = count, np.empty((3, 4), np.float32), np.empty(headings, np.uint32)
    for f in range(len(floors)):
        rotation, totals = frame_on(floors[f, 3:]), scores[f]
        for a in range(3):
            for b in range(4):
                frame[a, b] = (rotation[a, b] if b < 3 else floors[f, a]) / grid.cell
        xu, xv, yu, yv, zu, zv = frame[0, 0], frame[0, 1], frame[1, 0], frame[1, 1], frame[2, 0], frame[2, 1]
        for i in range(count):
            x, y = frame[0, 2] * points[2, i] + frame[0, 3], frame[1, 2] * points[2, i] + frame[1, 3]
            z, highest = frame[2, 2] * points[2, i] + frame[2, 3], 0
            for t in range(headings):
                u, v = turned[i, 0, t], turned[i, 1, t]
                indices[t] = index_in(grid, x + xu * u + xv * v, y + yu * u + yv * v, z + zu * u + zv * v)
            for t in range(headings):
                totals[t] += grid.values[indices[t]]
                highest = max(highest, totals[t])
            if highest < _KEEPING_UP * best * (i + 1) / count - math.sqrt(i + 1):
                for t in range(headings):
                    totals[t] = 0
                break
            best = max(best, highest)
    return scores


@compiled
def _poses(floors: Floats, turns: Floats) -> Floats:
    poses = np.zeros((len(floors), 4, 4))
    for m in range(len(floors)):
        frame, c, s = frame_on(floors[m, 3:]), math.cos(turns[m]), math.sin(turns[m])
        for a in range(3):
            poses[m, a, 0], poses[m, a, 1] = (
                c * frame[a, 0] + s * frame[a, 1],
                c * frame[a, 1] - s * frame[a, 0],
            )
            poses[m, a, 2], poses[m, a, 3] = frame[a, 2], floors[m, a]
        poses[m, 3, 3] = 1.0
    return poses
