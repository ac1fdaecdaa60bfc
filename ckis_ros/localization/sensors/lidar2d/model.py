"""A planar scan against an occupancy map."""

import math
from functools import partial

import numpy as np

from ckis_ros.geometry.se2 import Pose, transform
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.filter.mixture import Prior
from ckis_ros.localization.filter.update import Proposal
from ckis_ros.localization.fitted import CHANCE_SLOPE, SEARCH_PENALTY, SEARCH_SHARPNESS
from ckis_ros.localization.maps.distance_field import MapField
from ckis_ros.localization.maps.occupancy import FREE, OccupancyMap
from ckis_ros.localization.motion.lidar_odometry import FEWEST_POINTS
from ckis_ros.localization.sensors.base import Approximation, Candidates, Measurement, SensorNoise, Unusable
from ckis_ros.localization.sensors.lidar2d import map_error
from ckis_ros.localization.sensors.lidar2d.align import align
from ckis_ros.localization.sensors.lidar2d.beams import MAX_POINTS, deskew, sparse
from ckis_ros.localization.sensors.lidar2d.coarse_search import CoarseMap, inside
from ckis_ros.localization.sensors.lidar2d.polish import SLACK, distinct, polish
from ckis_ros.localization.sensors.lidar2d.rays import (
    CLOSE,
    FULL_SCAN,
    JUDGED,
    NEAR,
    ON,
    TOO_CLOSE,
    UNJUDGED,
    classify,
    judge,
    share_in_reach,
)
from ckis_ros.localization.sensors.lidar2d.scan import Scan
from ckis_ros.localization.sensors.lidar2d.score import log_likelihoods
from ckis_ros.localization.sensors.places import chance_level
from ckis_ros.numerics.arrays import Floats

BLIND = "it sees nothing, though the map puts walls within its range"

_MAX_PLACES = 100
NOT_FREE = 4.0  #: Nats against a place that isn't free on the map.
_WEAKEST_PLACE = 8.0  # Nats below the best.
_QUICK_RAYS, _ALL_RAYS = 12, 2 * MAX_POINTS
_NEW_ENOUGH = 0.1  # A view that is less new than this teaches nothing about the map.
_SURELY_SEEN = 8.0  # Metres. Real lidars miss dark or glancing walls well within their stated range.
#: Identical aisles fall on a map's cells differently. The small, steady difference in how well a scan fits
#: them would otherwise add up to certainty.
_INDIFFERENCE = 1.0
_CHANGED_SLACK = 3.0  # More where nothing fits well: what has moved favours some wrong place by chance.
_BEST_RATIO = float(judge.py_func(np.eye(JUDGED + 2)[:1] * FULL_SCAN)[1][0])  # type: ignore[attr-defined]


class LidarModel:
    """An occupancy map, prepared for matching scans against and for searching. It is a MapModel."""

    def __init__(self, grid: OccupancyMap) -> None:
        self.grid, self.field = grid, MapField(grid)
        self._coarse: tuple[tuple[float, ...], CoarseMap] | None = None

    def observe(self, reading: Scan, velocity: Pose | None) -> "ScanOnMap":
        return ScanOnMap(self, reading, velocity)

    def has_room(self, region: tuple[float, ...]) -> bool:
        if not region:
            return bool((self.grid.cells == FREE).any())
        step = max(round(0.2 / self.grid.resolution), 1)
        cells = np.argwhere(self.grid.cells[::step, ::step] == FREE)[:, ::-1] * step
        return bool(
            inside(transform(self.grid.origin, cells.astype(float) * self.grid.resolution), region, 0.2).any()
        )

    def coarse_map(self, region: tuple[float, ...]) -> CoarseMap:
        """It is made by the first search that needs it, on that search's thread."""
        if (known := self._coarse) is None or known[0] != region:
            known = self._coarse = region, CoarseMap(self.field, region)
        return known[1]


class ScanOnMap(Measurement):
    """A de-skewed scan, and the map that it is matched against."""

    kind = "lidar"
    tolerance, searches_map = 0.4, True
    best_ratio, sharpness = _BEST_RATIO, SEARCH_SHARPNESS
    least_scale, _scale = map_error.EXACT, 1.0

    def __init__(self, model: LidarModel, scan: Scan, velocity: Pose | None) -> None:
        self._model, self._field, self.scan, self.origin = model, model.field, scan, scan.origin
        self.velocity, self.ends = velocity, scan.ends(scan.timing.direction, velocity)
        self.points, self.view = deskew(scan.points, *self.ends, scan.origin)  #: `points` is (3, n).

    def first_noise(self) -> SensorNoise:
        return map_error.FIRST

    def tune(self, noise: SensorNoise, wander: float) -> None:
        self._scale = noise.scales[0]
        self.shared_error = map_error.variances(self._model.grid.resolution, self._scale)

    def best_score(self, ends: tuple[Pose, Pose], poses: list[Pose]) -> float:
        """The highest mean score near any of the poses, with the scan de-skewed by other `Scan.ends`."""
        points = deskew(self.scan.points, *ends, self.origin)[0]
        return float(polish(self._field.table, self._field.geometry, points, np.array(poses), True).max())

    def approximate(self, prior: Prior, log_masses: Floats, novelty: float) -> Approximation | Unusable:
        field = self._field
        if self.points.shape[1] < FEWEST_POINTS:
            return self._why_empty(prior.mixture.means[0])
        if self.view.points.shape[1] < FEWEST_POINTS:  # Something covers the lidar.
            return Unusable()
        aligned = align(field.table, field.geometry, self.points, prior, novelty)
        poses = aligned.guides.centres
        counts = self.classify(poses, _QUICK_RAYS if len(poses) == 1 else _ALL_RAYS)
        fits, ratios = judge(counts)
        first, total = counts[0].tolist(), self.points.shape[1]
        judged = (total - first[UNJUDGED] - first[TOO_CLOSE]) / max(total, FULL_SCAN)
        blur = map_error.scatter(first[ON], first[NEAR], self._scale) if novelty > _NEW_ENOUGH else math.nan
        scatters = np.array([[blur]] * len(poses))
        log_likelihood = partial(log_likelihoods, field.table, field.geometry, aligned.points, novelty)
        proposal = Proposal(prior, aligned.guides, log_likelihood)
        slack = _INDIFFERENCE + _CHANGED_SLACK * (1 - max(*ratios.tolist(), 0.0) / _BEST_RATIO) ** 2
        return Approximation(proposal, fits, ratios, slack=slack, scatters=scatters, judged=judged)

    def classify(self, poses: Floats, rays: int = _ALL_RAYS) -> Floats:
        field = self._field
        return classify(
            field.table, field.geometry, field.cells, self.points, self.origin, self.scan.reach, poses, rays
        )

    def _why_empty(self, pose: Floats) -> Unusable:
        scan, field = self.scan, self._field
        if scan.obstructed:
            return Unusable()
        bearings, reach = np.linspace(*scan.field_of_view, 24), min(0.8 * scan.reach, _SURELY_SEEN)
        if share_in_reach(field.table, field.geometry, pose, scan.origin, bearings, reach) > 0.25:
            return Unusable(fault=BLIND)
        return Unusable(expected=True)

    def best_matches(self, region: tuple[float, ...]) -> Floats | None:
        """The distinct poses (n, 3) at which most points lie on walls. None for too poor a scan."""
        field, points = self._field, self.points
        if np.count_nonzero(np.hypot(*(points[:2].T - self.origin).T) > CLOSE) < 2 * FEWEST_POINTS:
            return None
        coarse = self._model.coarse_map(region)
        poses = np.ascontiguousarray(coarse.best_poses(points, int(min(max(coarse.area, 200), 20_000))))
        for scan, from_afar in ((sparse(points, 64), True), (points, False)):
            scores = polish(field.table, field.geometry, scan, poses, from_afar)
            order = np.argsort(-scores, kind="stable")
            if region:
                order = order[inside(poses[order], region)]
            order = order[scores[order] > scores[order[:1]] - 0.3]
            poses = poses[order[distinct(poses[order], 3 * _MAX_PLACES)]]
        return poses

    def search(self, layout: StateLayout, region: tuple[float, ...]) -> Candidates | None:
        if (poses := self.best_matches(region)) is None:
            return None
        handicaps = NOT_FREE * ~self._field.is_free(poses)
        ratios = judge(self.classify(poses, 4 * _QUICK_RAYS))[1] - handicaps
        order = np.argsort(-ratios, kind="stable")
        baseline = SEARCH_PENALTY + CHANCE_SLOPE * chance_level(ratios[order])
        order = order[ratios[order] > np.maximum(ratios[order[:1]] - _WEAKEST_PLACE, 0.0)]
        omitted = ratios.item(order[_MAX_PLACES]) if len(order) > _MAX_PLACES else -math.inf
        order = order[:_MAX_PLACES]
        covariances = np.tile(np.diag(SLACK**2), (len(order), 1, 1))
        effort = self._model.coarse_map(region).area / 50_000
        return Candidates(poses[order], covariances, handicaps[order], baseline, omitted, effort)
