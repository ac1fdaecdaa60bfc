"""Finds the peaks of one scan's fit: near a prior, on the floors under a planar pose, or anywhere."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry import se3
from ckis_ros.geometry.space import Z
from ckis_ros.localization.filter.mixture import Prior, gaussians
from ckis_ros.localization.maps.matching import reach_of
from ckis_ros.localization.maps.peaks import best_peaks, coarsest_level, seeds_over, slide, with_slides
from ckis_ros.localization.maps.surfels import SurfelMap
from ckis_ros.localization.motion.base import GUESSED, USUAL
from ckis_ros.localization.sensors.lidar3d.align import Peak, climb
from ckis_ros.localization.sensors.lidar3d.search import FloorPlan
from ckis_ros.localization.trust.policy import POLICY
from ckis_ros.numerics.arrays import Floats, Singles

MAX_PLACES = 24
WEAKEST = 6.0  #: Nats below the best, for a place or a peak.
INDIFFERENCE = 1.5  #: Nats. Identical places fall on the cells differently.
PLACE_COVARIANCE = np.diag([0.1, 0.1, 0.02, 0.1, 0.02, 0.02]) ** 2  #: Of one that a search has found.

_MOST_SEEDS, _MOST_PEAKS, _EXPLORED_ROWS = 96, 4, 2
_ONE_CLIMB = 0.6  # Cells of spread that one climb can cross,
_WIDEST_AREA = 2.0  # and the product of the level standard deviations, in m², that the seeds can cover.
_FIRM = 0.02  # The share of the level information that the weakest direction of a firm peak has.
_BEYOND = 25.0  # A squared Mahalanobis distance.
_CROWD, _CROWD_POINTS = 6, 700  # With more hypotheses than the first, each is matched by so many points.
_STOREY = 1.0  # Metres between floors, at the least.


class PeakFinder(NamedTuple):
    surfels: SurfelMap
    floors: FloorPlan
    points: Singles  #: (4, n), de-skewed.
    origin: Floats  #: (3,): the lidar's place on the base,
    up: Floats  #: (3,) and which way is up there.

    def near(self, prior: Prior, novelty: float) -> tuple[list[int], list[Peak]]:
        """At least one peak for each row of the prior; and the row that each is for."""
        rows, peaks, count = [], [], prior.mixture.size
        finder = self if count <= _CROWD else self._replace(points=self.points[:, :_CROWD_POINTS].copy())
        guessed, narrow = len(prior.noise_shares) > GUESSED, (_ONE_CLIMB * self.surfels.levels[0].cell) ** 2
        for row in range(count):
            mean, own = prior.mixture.means[row, :6], prior.mixture.covariances[row, :6, :6]
            usual = own + prior.noises[row, USUAL]
            found = [finder._climb(mean, usual, mean, novelty)]
            if row < _EXPLORED_ROWS and novelty > 0 and (guessed or usual.trace() > narrow):
                wide = own + prior.noises[row, GUESSED] if guessed else usual
                for start in self._starts(mean, wide):
                    if _is_another(peak := finder._climb(mean, wide, start, novelty), found, mean, usual):
                        found.append(peak)
                best = max([peak.evidence.ratio for peak in found])
                found = [peak for peak in found if peak.evidence.ratio > best - WEAKEST]
            rows += [row] * len(found)
            peaks += found
        return rows, peaks

    def on_near_face(self, prior: Prior, peak: Peak, novelty: float) -> tuple[Prior, Peak]:
        """A pose that has settled on the far face of a thin wall or floor would stay there for good.

        This gives the peak on the near face, and a prior wide enough to reach it; or else what it was given.
        """
        surfels, fixed = self.surfels, se3.from_fixed_axes(peak.centre)
        pose, information = surfels.local(se3.matrix(peak.centre)), fixed.T @ peak.information @ fixed
        slid = slide(
            surfels.levels, self.points, pose, information, (0.8 * surfels.levels[0].cell) ** 2 * np.eye(6)
        )
        if slid is None:
            return prior, peak
        wider = prior._replace(noises=prior.noises + 9 * PLACE_COVARIANCE)
        mean, covariance = prior.mixture.means[0, :6], wider.total_covariances()[0, :6, :6].copy()
        other = self._climb(mean, covariance, np.array(surfels.coordinates(slid)), novelty)
        is_better = other.evidence.ratio > peak.evidence.ratio + 2 * INDIFFERENCE
        return (wider, other) if is_better else (prior, peak)

    def on_floors(self, prior: Prior) -> Prior | None:
        """For a first row that was given in the plane: a row for each floor there that the scan may be
        from."""
        peaks, storeys = self.within(region_of(prior)), list[Floats]()
        for peak in peaks:
            fits = peak.evidence.ratio > max(peaks[0].evidence.ratio - WEAKEST, POLICY.look_alike)
            if fits and all(abs(peak.centre[Z] - other[Z]) > _STOREY for other in storeys):
                storeys.append(peak.centre)
        if not storeys:
            return None
        rows = prior.select(np.zeros(len(storeys), np.int64))
        means, covariances = rows.mixture.means, rows.mixture.covariances
        means[:, Z:6], covariances[:, Z:6], covariances[:, :, Z:6] = np.array(storeys)[:, Z:], 0.0, 0.0
        covariances[:, Z:6, Z:6] = PLACE_COVARIANCE[Z:, Z:]
        found = rows._replace(mixture=gaussians(means, covariances))
        return found.followed_by(prior.select(np.arange(1, prior.mixture.size)))

    def within(self, region: tuple[float, ...]) -> list[Peak]:
        """The distinct places in a search region that fit best, in order."""
        poses = self.floors.search(self.points, self.origin, self.up, region, MAX_PLACES)
        starts = [np.array(self.surfels.coordinates(pose)) for pose in poses]
        peaks, kept = (
            [self._climb(start, 25 * PLACE_COVARIANCE, start, 1.0) for start in starts],
            list[Peak](),
        )
        for peak in sorted(peaks, key=lambda peak: -peak.evidence.ratio):
            if _is_apart(peak, kept):
                kept.append(peak)
        return kept

    def _climb(self, mean: Floats, covariance: Floats, start: Floats, novelty: float) -> Peak:
        return climb(self.surfels, self.points, self.origin, mean, covariance, start, novelty)

    def _starts(self, mean: Floats, covariance: Floats) -> list[Floats]:
        """The best poses anywhere within a prior that is too wide for one climb."""
        levels, points, fixed = self.surfels.levels, self.points, se3.to_fixed_axes(mean)
        centre, first = self.surfels.local(se3.matrix(mean)), coarsest_level(levels, points)
        seeds = seeds_over(
            centre, fixed @ covariance @ fixed.T, levels[first].cell, reach_of(points), _MOST_SEEDS
        )
        peaks = with_slides(levels, points, best_peaks(levels, points, seeds, first, _MOST_PEAKS))
        return [np.array(self.surfels.coordinates(peak)) for peak in peaks]


def is_covered(prior: Prior) -> bool:
    """Whether `PeakFinder.near` can find all the peaks of its first row."""
    (xx, xy), (_, yy) = (prior.mixture.covariances[0, :2, :2] + prior.noises[0, USUAL, :2, :2]).tolist()
    return bool(xx * yy - xy * xy < _WIDEST_AREA**2)


def region_of(prior: Prior) -> tuple[float, ...]:
    """A search region that holds the first row."""
    x, y, yaw = prior.mixture.means[0, :3].tolist()
    sigmas = np.sqrt(prior.total_covariances()[0].diagonal()[:3])
    dx, dy, turn = np.maximum(3 * sigmas, (1.0, 1.0, 0.3)).tolist()
    return x - dx, y - dy, x + dx, y + dy, yaw - turn, yaw + turn


def is_firm(peak: Peak) -> bool:
    """A scan of one wall is not. It would fit as well further along, and along any such wall."""
    information = peak.information[:2, :2]
    return bool(np.linalg.eigvalsh(information)[0] > _FIRM * information.trace())


def _is_apart(peak: Peak, others: list[Peak]) -> bool:
    """Whether it is at another place than all of them, or faces another way."""
    for other in others:
        x, y, yaw, z, roll, _ = (peak.centre - other.centre).tolist()
        if math.hypot(x, y, z) < 0.5 and min(math.cos(yaw), math.cos(roll)) > math.cos(0.15):
            return False
    return True


def _is_another(peak: Peak, found: list[Peak], mean: Floats, covariance: Floats) -> bool:
    """Clutter can always be made to touch some wall, so a peak that the prior doesn't lead to must fit well.
    One that is beyond the prior's usual noise must be firm too."""
    best, ratio, offset = max([one.evidence.ratio for one in found]), peak.evidence.ratio, peak.centre - mean
    is_beyond = offset @ np.linalg.solve(covariance, offset) > _BEYOND
    if is_beyond and not (ratio >= POLICY.explained and is_firm(peak)):
        return False
    is_rival = ratio > best - INDIFFERENCE and _is_apart(peak, found)
    return ratio > POLICY.placed_by_eye and (ratio > best + INDIFFERENCE or is_rival)
