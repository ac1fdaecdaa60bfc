"""A 3-D scan against a point-cloud map."""

import math
from functools import partial

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry import se3
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import Z
from ckis_ros.localization.filter.layout import UNPLACED, StateLayout
from ckis_ros.localization.filter.mixture import Prior, gaussians
from ckis_ros.localization.filter.proposal import Guides
from ckis_ros.localization.filter.update import Proposal
from ckis_ros.localization.maps.cloud import Cloud
from ckis_ros.localization.maps.matching import reach_of
from ckis_ros.localization.maps.peaks import best_peaks, coarsest_level, seeds_over, slide, with_slides
from ckis_ros.localization.maps.surfels import SurfelMap, build_levels, choose_cell, footprint_of
from ckis_ros.localization.motion.base import GUESSED, USUAL
from ckis_ros.localization.motion.spatial.odometer import Odometer
from ckis_ros.localization.motion.spatial.sweep import FEWEST_POINTS
from ckis_ros.localization.sensors.base import Approximation, Candidates, Measurement, SensorNoise, Unusable
from ckis_ros.localization.sensors.lidar3d.align import Peak, climb, log_likelihoods
from ckis_ros.localization.sensors.lidar3d.evidence import ratio_of
from ckis_ros.localization.sensors.lidar3d.scan import PointScan
from ckis_ros.localization.sensors.lidar3d.search import FloorPlan
from ckis_ros.localization.sensors.places import chance_level
from ckis_ros.localization.trust.masses import beyond_slack
from ckis_ros.localization.trust.policy import POLICY
from ckis_ros.numerics.arrays import Floats

_FEWEST_SURFELS, _WIDEST_CELL = 20, 2.0
_MAX_PLACES, _MAX_PEAKS = 24, 4
_WEAKEST = 6.0  # Nats below the best, for a place or a peak.
_MOST_SEEDS, _EXPLORED_ROWS = 96, 2
_FIRM = 0.02  # See `_firmness`.
_BEYOND = 25.0  # A squared Mahalanobis distance.
_WIDEST_AREA = 2.0  # See `_area_of`. The seeds cover no more.
_ONE_CLIMB = 0.6  # Cells of spread that one climb can cross.
_NEW_ENOUGH = 0.1  # A view that is less new than this teaches nothing.
_CHECKUP = 16  # Scans.
_CROWD, _CROWD_POINTS = 6, 700  # With more hypotheses than the first, each is matched by so many points.
_SEARCH_SHARPNESS, _SEARCH_PENALTY = 1.6, 2.0
#: Identical places fall on the cells differently, and what has moved favours some wrong place by chance.
_INDIFFERENCE, _CHANGED_SLACK, _GOOD_RATIO = 1.5, 3.0, 10.0
_SLACK = np.diag([0.1, 0.1, 0.02, 0.1, 0.02, 0.02]) ** 2  # Of a place that a search has found.

#: What is learned, as scales on these: how far points scatter about the map, in cells, and their misfit.
_SCATTER, _MISFIT = 0.15, 0.25
_MAP_ERROR = 0.6  # The map's own error on each axis, as a share of that scatter,
_WARP = 0.012  # and the metres of it that no scatter shows.


class CloudModel:
    """A point cloud, prepared for matching scans against and for searching. It is a MapModel."""

    def __init__(self, cloud: Cloud) -> None:
        """Raises InputError."""
        self.size, self.cell = len(cloud.points), choose_cell(cloud.points)
        levels = build_levels(cloud.points, self.cell)
        top = float(np.quantile(levels[0].surfels[1:, 2], 0.9999))
        levels = tuple([level._replace(top=top + self.cell / 2) for level in levels])
        self.surfels = SurfelMap(levels, footprint_of(levels[1]), np.array(cloud.origin, np.float64))
        if len(self.surfels.levels[0].surfels) <= _FEWEST_SURFELS or self.cell > _WIDEST_CELL:
            raise InputError(f"the map's {self.size:,} points are too few, or too far apart, to localize in")
        self.floors = FloorPlan(self.surfels)

    def observe(self, reading: PointScan, velocity: Pose | None) -> "CloudOnMap":
        if not isinstance(reading, PointScan):
            raise InputError("a planar scan can't be matched against a point-cloud map")
        return CloudOnMap(self, reading)

    def has_room(self, region: tuple[float, ...]) -> bool:
        return bool(len(self.floors.within(1, region)))

    def thinned(self, count: int) -> Floats:
        """At most so many points (m, 3), spread evenly over the map."""
        surfels = self.surfels.levels[0].surfels[1:]
        if len(surfels) > 8 * count:
            surfels = self.surfels.levels[1].surfels[1:]
        chosen = np.sort(np.random.default_rng(0).permutation(len(surfels))[:count])
        return np.asarray(surfels[chosen, :3] + self.surfels.origin)


class CloudOnMap(Measurement):
    """A scan and the map that it is matched against. The motion source de-skews it."""

    kind = "lidar"
    tolerance, searches_map = 0.4, True
    best_ratio, sharpness = _GOOD_RATIO, _SEARCH_SHARPNESS
    least_scale, usual_fit, against_blank = 0.1, 0.85, 0.3

    def __init__(self, model: CloudModel, scan: PointScan) -> None:
        self._model, self._surfels, self.origin = model, model.surfels, np.array(scan.origin, np.float64)
        self.view = scan.view._replace(map=model.surfels)
        self._points, self._up = scan.view.points, np.array([0.0, 0.0, 1.0])
        self._skew_variances = np.zeros(6)
        self.tolerance = max(self.tolerance, 2 * model.cell)

    @property
    def points(self) -> Floats:
        """(3, n), in the base's frame at the stamp."""
        return self._points[:3].astype(np.float64)

    def followed(self, odometer: Odometer) -> "CloudOnMap":
        if odometer.last and odometer.last.stamp == odometer.stamp and self._points.shape[1] >= FEWEST_POINTS:
            self._points, self._up = odometer.last.keyframe.points, odometer.up
            self._skew_variances = odometer.velocity_covariance.diagonal() * self.view.middle**2
        return self

    def first_noise(self) -> SensorNoise:
        return SensorNoise((1.0, 1.0))

    def tune(self, noise: SensorNoise, wander: float) -> None:
        self._is_checkup = noise.readings % _CHECKUP == 2
        self._scales = scatter, misfit = noise.scales
        position = (_MAP_ERROR * scatter * _SCATTER * self._model.cell) ** 2 + _WARP**2
        angle, (x, y, yaw, z, roll, pitch) = (
            position / reach_of(self._points) ** 2,
            self._skew_variances.tolist(),
        )
        position += max(x, y, z)
        self.shared_error = position, position, angle + yaw, position, angle + roll, angle + pitch
        self.best_ratio = max(ratio_of(1 - _MISFIT * misfit**2, 0.0) - _INDIFFERENCE, _GOOD_RATIO)

    def approximate(self, prior: Prior, log_masses: Floats, novelty: float) -> Approximation | Unusable:
        if self._points.shape[1] < FEWEST_POINTS:
            return Unusable()
        is_mapped = False
        if prior.mixture.covariances.item(0, Z, Z) > UNPLACED**2:
            floored = self._on_floors(prior)
            is_mapped = not floored and self._model.has_room(_region_of(prior))
            # With no floor that fits, the scan must not pick a height by chance. A search may find the robot.
            prior, novelty = (floored, novelty) if floored else (prior, 0.0)
        rows, peaks = self._peaks(prior, novelty)
        if self._is_checkup and len(peaks) == 1 and novelty > _NEW_ENOUGH:
            prior, peaks[0] = self._on_near_face(prior, peaks[0], novelty)
        ratios = np.array([peak.evidence.ratio for peak in peaks])
        if len(peaks) > 1 and log_masses.item(0) > -math.inf:
            # Where the map is blank at the leader, the place may well be built like the one that a rival is
            # at.
            judged = np.array([peak.evidence.judged for peak in peaks])
            ratios = np.minimum(ratios, ratios * np.minimum(judged[0] / (judged + 1e-9), 1.0))
        best, first = max(ratios.tolist()), peaks[0]
        slack = _INDIFFERENCE + _CHANGED_SLACK * (1 - min(max(best, 0.0) / _GOOD_RATIO, 1.0)) ** 2
        heights = [-novelty * beyond_slack(best - ratio, slack) for ratio in ratios.tolist()]
        centres, gradients, informations = (np.array([peak[field] for peak in peaks]) for field in range(3))
        guides = Guides(np.array(rows), centres, gradients, informations, np.zeros(centres.shape))
        proposal = Proposal(prior, guides, partial(self._log_likelihoods, peaks, heights))
        scatters = np.array([self._scatter(peak, novelty) for peak in peaks])
        fits = np.array([peak.fit.score_or(0.7) for peak in peaks])
        return Approximation(
            proposal,
            fits,
            ratios,
            slack=slack,
            scatters=scatters,
            judged=1.0 if is_mapped else first.evidence.judged,
            exhaustive=_area_of(prior) < _WIDEST_AREA,
        )

    def _log_likelihoods(self, peaks: list[Peak], heights: list[float], states: Floats) -> Floats:
        each, cell = len(states) // len(peaks), self._model.cell
        return np.concatenate(
            [
                log_likelihoods(peak, cell, states[q * each : (q + 1) * each]) + height
                for q, (peak, height) in enumerate(zip(peaks, heights, strict=True))
            ]
        )

    def _scatter(self, peak: Peak, novelty: float) -> tuple[float, float]:
        if novelty < _NEW_ENOUGH or peak.evidence.ratio < POLICY.explained:
            return math.nan, math.nan
        scatter, misfit = self._scales
        return (peak.fit.scatter / (scatter * _SCATTER * self._model.cell)) ** 2, (
            1 - peak.fit.score
        ) / _MISFIT / misfit**2

    def _peaks(self, prior: Prior, novelty: float) -> tuple[list[int], list[Peak]]:
        """With the row of the prior that each is for."""
        rows, peaks, count = [], [], prior.mixture.size
        points = self._points if count <= _CROWD else np.ascontiguousarray(self._points[:, :_CROWD_POINTS])
        for row in range(count):
            mean, own = prior.mixture.means[row, :6], prior.mixture.covariances[row, :6, :6]
            usual = own + prior.noises[row, USUAL]
            found = [climb(self._surfels, points, self.origin, mean, usual, mean, novelty)]
            guessed = len(prior.noise_shares) > GUESSED
            if (
                row < _EXPLORED_ROWS
                and novelty > 0
                and (guessed or usual.trace() > (_ONE_CLIMB * self._model.cell) ** 2)
            ):
                wide = own + prior.noises[row, -1 if guessed else USUAL]
                for start in self._starts(mean, wide):
                    peak = climb(self._surfels, points, self.origin, mean, wide, start, novelty)
                    if _is_another(peak, found, mean, usual):
                        found.append(peak)
                best = max([peak.evidence.ratio for peak in found])
                found = [peak for peak in found if peak.evidence.ratio > best - _WEAKEST]
            rows += [row] * len(found)
            peaks += found
        return rows, peaks

    def _on_near_face(self, prior: Prior, peak: Peak, novelty: float) -> tuple[Prior, Peak]:
        """A pose that has settled on the far face of a thin wall or floor would stay there for good."""
        if peak.evidence.ratio < POLICY.explained:
            return prior, peak
        surfels, thickness = self._surfels, (0.8 * self._model.cell) ** 2 * np.eye(6)
        pose, fixed = surfels.local(se3.matrix(peak.centre)), se3.from_fixed_axes(peak.centre)
        slid = slide(surfels.levels, self._points, pose, fixed.T @ peak.information @ fixed, thickness)
        if slid is None:
            return prior, peak
        wider = prior._replace(noises=prior.noises + 9 * _SLACK)
        mean, covariance = prior.mixture.means[0, :6], wider.total_covariances()[0, :6, :6].copy()
        other = climb(
            surfels, self._points, self.origin, mean, covariance, np.array(surfels.coordinates(slid)), novelty
        )
        return (
            (wider, other)
            if other.evidence.ratio > peak.evidence.ratio + 2 * _INDIFFERENCE
            else (prior, peak)
        )

    def _starts(self, mean: Floats, covariance: Floats) -> list[Floats]:
        """The best poses anywhere within a prior that is too wide for one climb."""
        levels, fixed = self._surfels.levels, se3.to_fixed_axes(mean)
        centre, reach = self._surfels.local(se3.matrix(mean)), reach_of(self._points)
        first, spread = coarsest_level(levels, self._points), fixed @ covariance @ fixed.T
        seeds = seeds_over(centre, spread, levels[first].cell, reach, _MOST_SEEDS)
        peaks = with_slides(levels, self._points, best_peaks(levels, self._points, seeds, first, _MAX_PEAKS))
        return [np.array(self._surfels.coordinates(peak)) for peak in peaks]

    def _on_floors(self, prior: Prior) -> Prior | None:
        """For a pose that was given in the plane: a row for each floor there that the scan could be from."""
        storeys: list[Floats] = []
        for peak in self._best_matches(_region_of(prior)):
            if peak.evidence.ratio > POLICY.look_alike and all(
                abs(peak.centre[Z] - other[Z]) > 1.0 for other in storeys
            ):
                storeys.append(peak.centre)
        if not storeys:
            return None
        rows = prior.select(np.zeros(len(storeys), np.int64))
        means, covariances = rows.mixture.means, rows.mixture.covariances
        means[:, Z:6], covariances[:, Z:6], covariances[:, :, Z:6] = np.array(storeys)[:, Z:], 0.0, 0.0
        covariances[:, Z:6, Z:6] = _SLACK[Z:, Z:]
        found = rows._replace(mixture=gaussians(means, covariances))
        return found.followed_by(prior.select(np.arange(1, prior.mixture.size)))

    def _best_matches(self, region: tuple[float, ...], weakest: float = _WEAKEST) -> list[Peak]:
        """The places within a region that fit, the best first."""
        poses = self._model.floors.search(self._points, self.origin, self._up, region, _MAX_PLACES)
        starts = [np.array(self._surfels.coordinates(pose)) for pose in poses]
        peaks = [
            climb(self._surfels, self._points, self.origin, one, 25 * _SLACK, one, 1.0) for one in starts
        ]
        peaks.sort(key=lambda peak: -peak.evidence.ratio)
        kept: list[Peak] = []
        for peak in peaks:
            if peak.evidence.ratio > peaks[0].evidence.ratio - weakest and _is_apart(peak, kept):
                kept.append(peak)
        return kept

    def search(self, layout: StateLayout, region: tuple[float, ...]) -> Candidates | None:
        if self._points.shape[1] < FEWEST_POINTS:
            return None
        peaks = self._best_matches(region, math.inf)
        ratios = np.array([peak.evidence.ratio for peak in peaks])
        baseline = _SEARCH_PENALTY + chance_level(ratios)
        kept = [peak.centre for peak in peaks if peak.evidence.ratio > max(ratios[0] - _WEAKEST, 0.0)][
            :_MAX_PLACES
        ]
        covariances, effort = np.tile(_SLACK, (len(kept), 1, 1)), self._model.floors.effort(region)
        omitted = ratios[:_MAX_PLACES].item(-1) if len(ratios) > _MAX_PLACES // 2 else -math.inf
        if (
            peaks and _firmness(peaks[0]) < _FIRM
        ):  # It would fit as well further along, and along any such wall.
            omitted = ratios.item(0)
        return Candidates(
            np.reshape(kept, (-1, 6)), covariances, np.zeros(len(kept)), baseline, omitted, effort
        )


def _area_of(prior: Prior) -> float:
    """The product of the first row's standard deviations along its level axes."""
    (xx, xy), (_, yy) = (prior.mixture.covariances[0, :2, :2] + prior.noises[0, USUAL, :2, :2]).tolist()
    return math.sqrt(max(xx * yy - xy * xy, 0.0))


def _region_of(prior: Prior) -> tuple[float, ...]:
    """A search region that holds the first row."""
    x, y, yaw = prior.mixture.means[0, :3].tolist()
    dx, dy, turn = np.maximum(
        3 * np.sqrt(prior.total_covariances()[0].diagonal()[:3]), (1.0, 1.0, 0.3)
    ).tolist()
    return x - dx, y - dy, x + dx, y + dy, yaw - turn, yaw + turn


def _firmness(peak: Peak) -> float:
    """The share of its information about the position that is in the weakest level direction."""
    information = peak.information[:2, :2]
    return float(np.linalg.eigvalsh(information)[0] / (information.trace() + 1e-12))


def _is_apart(peak: Peak, others: list[Peak]) -> bool:
    """Whether it is at another place than all of them, or faces another way."""
    for other in others:
        x, y, yaw, z, _, _ = (peak.centre - other.centre).tolist()
        if math.hypot(x, y, z) < 0.5 and math.cos(yaw) > math.cos(0.15):
            return False
    return True


def _is_another(peak: Peak, found: list[Peak], mean: Floats, covariance: Floats) -> bool:
    """Clutter can always be made to touch some wall, so a peak that the prior doesn't lead to must fit well.
    One that is beyond the prior's usual noise must be firmly held too."""
    best, ratio, offset = max([one.evidence.ratio for one in found]), peak.evidence.ratio, peak.centre - mean
    if offset @ np.linalg.solve(covariance, offset) > _BEYOND and (
        ratio < POLICY.explained or _firmness(peak) < _FIRM
    ):
        return False
    rival = ratio > best - _INDIFFERENCE and _is_apart(peak, found)
    return ratio > POLICY.placed_by_eye and (ratio > best + _INDIFFERENCE or rival)
