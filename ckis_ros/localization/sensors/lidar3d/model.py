"""A 3-D scan against a point-cloud map."""

import math
from functools import partial

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import Z
from ckis_ros.localization.filter.layout import UNPLACED, StateLayout
from ckis_ros.localization.filter.mixture import Prior
from ckis_ros.localization.filter.proposal import Guides
from ckis_ros.localization.filter.update import Proposal
from ckis_ros.localization.maps.cloud import Cloud
from ckis_ros.localization.maps.matching import reach_of
from ckis_ros.localization.maps.surfels import SurfelMap, build_levels, choose_cell, footprint_of
from ckis_ros.localization.motion.spatial.odometer import Odometer
from ckis_ros.localization.motion.spatial.sweep import FEWEST_POINTS
from ckis_ros.localization.sensors.base import Approximation, Candidates, Measurement, SensorNoise, Unusable
from ckis_ros.localization.sensors.lidar3d.align import Peak, log_likelihoods
from ckis_ros.localization.sensors.lidar3d.evidence import ratio_of
from ckis_ros.localization.sensors.lidar3d.finder import (
    INDIFFERENCE,
    MAX_PLACES,
    PLACE_COVARIANCE,
    WEAKEST,
    PeakFinder,
    is_covered,
    is_firm,
    region_of,
)
from ckis_ros.localization.sensors.lidar3d.scan import PointScan
from ckis_ros.localization.sensors.lidar3d.search import OWN_Z, FloorPlan
from ckis_ros.localization.sensors.places import chance_level
from ckis_ros.localization.trust.masses import beyond_slack
from ckis_ros.localization.trust.policy import POLICY
from ckis_ros.numerics.arrays import Floats

_FEWEST_SURFELS, _WIDEST_CELL = 20, 2.0
_NEW_ENOUGH = 0.1  # A view that is less new than this teaches nothing.
_CHECKUP = 16  # Scans between checks that the pose is on the near face of each wall.
_SEARCH_SHARPNESS, _SEARCH_PENALTY = 1.6, 2.0
_GOOD_RATIO = 10.0  # That of a right pose on a real map.
_CHANGED_SLACK = 3.0  # Nats. Where nothing fits well, what has moved favours some wrong place by chance.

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
        self._model, self.origin = model, np.array(scan.origin, np.float64)
        self.view, self.tolerance = scan.view._replace(map=model.surfels), max(self.tolerance, 2 * model.cell)
        self._finder = PeakFinder(model.surfels, model.floors, scan.view.points, self.origin, OWN_Z)
        self._is_blank = scan.view.points.shape[1] < FEWEST_POINTS
        self._noise = self.first_noise()
        self._skew_variances = np.zeros(6)  # Of the pose at the stamp, given that at the sweep's middle.

    @property
    def points(self) -> Floats:
        """(3, n), in the base's frame at the stamp."""
        return self._finder.points[:3].astype(np.float64)

    def followed(self, odometer: Odometer) -> "CloudOnMap":
        if odometer.last and not self._is_blank:
            self._finder = self._finder._replace(points=odometer.last.keyframe.points, up=odometer.up)
            self._skew_variances = odometer.velocity_covariance.diagonal() * self.view.middle**2
        return self

    def first_noise(self) -> SensorNoise:
        return SensorNoise((1.0, 1.0))

    def tune(self, noise: SensorNoise, wander: float) -> None:
        self._noise, (scatter, misfit) = noise, noise.scales
        position = (_MAP_ERROR * scatter * _SCATTER * self._model.cell) ** 2 + _WARP**2
        angle = position / reach_of(self._finder.points) ** 2
        x, y, yaw, z, roll, pitch = self._skew_variances.tolist()
        position += max(x, y, z)
        self.shared_error = position, position, angle + yaw, position, angle + roll, angle + pitch
        self.best_ratio = max(ratio_of(1 - _MISFIT * misfit**2, 0.0) - INDIFFERENCE, _GOOD_RATIO)

    def approximate(self, prior: Prior, log_masses: Floats, novelty: float) -> Approximation | Unusable:
        if self._is_blank:
            return Unusable()
        finder, least_judged = self._finder, 0.0
        if prior.mixture.covariances.item(0, Z, Z) > UNPLACED**2:
            if floored := finder.on_floors(prior):
                prior = floored
            else:  # The scan must not pick a height by chance. A search may still find the robot.
                novelty, least_judged = 0.0, float(self._model.has_room(region_of(prior)))
        rows, peaks = finder.near(prior, novelty)
        if self._noise.readings % _CHECKUP == 2 and len(peaks) == 1 and _teaches(peaks[0], novelty):
            prior, peaks[0] = finder.on_near_face(prior, peaks[0], novelty)

        ratios = _ratios(peaks, has_leader=log_masses.item(0) > -math.inf)
        best = max(ratios)
        slack = INDIFFERENCE + _CHANGED_SLACK * (1 - min(max(best, 0.0) / _GOOD_RATIO, 1.0)) ** 2
        heights = [-novelty * beyond_slack(best - ratio, slack) for ratio in ratios]
        centres = np.array([peak.centre for peak in peaks])
        gradients, informations = [peak.gradient for peak in peaks], [peak.information for peak in peaks]
        guides = Guides(np.array(rows), centres, np.array(gradients), np.array(informations), 0 * centres)
        return Approximation(
            Proposal(prior, guides, partial(self._log_likelihoods, peaks, heights)),
            np.array([peak.fit.score_or(0.7) for peak in peaks]),
            np.array(ratios),
            slack=slack,
            scatters=np.array([self._scatter(peak, novelty) for peak in peaks]),
            judged=max(peaks[0].evidence.judged, least_judged),
            exhaustive=is_covered(prior),
        )

    def _log_likelihoods(self, peaks: list[Peak], heights: list[float], states: Floats) -> Floats:
        """Each peak has an equal run of the states."""
        runs, cell = states.reshape(len(peaks), -1, states.shape[1]), self._model.cell
        parts = zip(peaks, runs, heights, strict=True)
        return np.concatenate([log_likelihoods(peak, cell, run) + height for peak, run, height in parts])

    def _scatter(self, peak: Peak, novelty: float) -> tuple[float, float]:
        if not _teaches(peak, novelty):
            return math.nan, math.nan
        scatter, misfit = self._noise.scales
        expected = scatter * _SCATTER * self._model.cell
        return (peak.fit.scatter / expected) ** 2, (1 - peak.fit.score) / (_MISFIT * misfit**2)

    def search(self, layout: StateLayout, region: tuple[float, ...]) -> Candidates | None:
        if self._is_blank:
            return None
        peaks = self._finder.within(region)[:MAX_PLACES]
        ratios, omitted = np.array([peak.evidence.ratio for peak in peaks]), -math.inf
        if peaks and not is_firm(peaks[0]):
            omitted = ratios.item(0)
        elif len(peaks) > MAX_PLACES // 2:
            omitted = ratios.item(-1)
        kept = [peak.centre for peak in peaks if peak.evidence.ratio > max(ratios[0] - WEAKEST, 0.0)]
        return Candidates(
            poses=np.reshape(kept, (-1, 6)),
            covariances=np.tile(PLACE_COVARIANCE, (len(kept), 1, 1)),
            handicaps=np.zeros(len(kept)),
            baseline=_SEARCH_PENALTY + chance_level(ratios),
            omitted=omitted,
            effort=self._model.floors.effort(region),
        )


def _teaches(peak: Peak, novelty: float) -> bool:
    return novelty > _NEW_ENOUGH and peak.evidence.ratio >= POLICY.explained


def _ratios(peaks: list[Peak], has_leader: bool) -> list[float]:
    """Where the map is blank at the leader, that place may well be built like the one that a rival is at. So
    rivals get credit only for the share of a scan that the map can judge at the leader."""
    judged = peaks[0].evidence.judged if has_leader else 1.0
    shares = [min((judged + 1e-9) / (peak.evidence.judged + 1e-9), 1.0) for peak in peaks]
    return [
        min(peak.evidence.ratio, share * peak.evidence.ratio)
        for peak, share in zip(peaks, shares, strict=True)
    ]
