"""A planar scan against an occupancy map."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry.se2 import IDENTITY, Pose
from ckis_ros.localization.hypothesis import NEGLIGIBLE, Hypothesis, gaussian
from ckis_ros.localization.maps.distance_field import MapField
from ckis_ros.localization.motion import Prior
from ckis_ros.localization.scan_matching.align import align
from ckis_ros.localization.scan_matching.beams import sparse, thin, thin_ranges
from ckis_ros.localization.scan_matching.polish import SLACK, distinct, polish
from ckis_ros.localization.scan_matching.rays import CLOSE, classify
from ckis_ros.localization.scan_matching.score import balance, log_likelihoods
from ckis_ros.localization.scan_matching.sweep import CoarseMap, inside
from ckis_ros.localization.sensors.base import Found, Guide, Measurement, Verdict
from ckis_ros.localization.settings import Settings
from ckis_ros.numerics.arrays import Floats, Singles

_FEWEST_POINTS = 8
_SURPRISE = 0.3  # Metres. After a larger correction, the fit reported is that of the pose before it.
_MAX_PLACES = 100
_NOT_FREE = 4.0  # Nats against a place that isn't free on the map.


class Scan(NamedTuple):
    """Returns in the base's frame, thinned to the points worth matching."""

    points: Singles  #: (3, n): x, y, and a weight that each match sets afresh.
    origin: tuple[float, float]  #: Where the beams start.

    @classmethod
    def from_ranges(
        cls,
        ranges: Singles,
        angle_min: float,
        angle_increment: float,
        range_min: float,
        range_max: float,
        mount: Floats,
        sweep: Pose = IDENTITY,
    ) -> "Scan":
        """`mount` (4, 4) is base ← sensor; `sweep` is the base's motion from the first ray to the last."""
        ranges = ranges.view()
        ranges.flags.writeable = False  # One array type, one compilation.
        points = thin_ranges(ranges, angle_min, angle_increment, range_min, range_max, mount, *sweep)
        return cls(points, (mount.item(3), mount.item(7)))

    @classmethod
    def from_points(cls, points: Floats, origin: tuple[float, float]) -> "Scan":
        """Finite points (n, 2) in the base's frame, ordered by bearing."""
        return cls(thin(np.array(points, np.float64, order="C")), (float(origin[0]), float(origin[1])))


@lru_cache(maxsize=1)
def coarse_map(field: MapField, region: tuple[float, ...]) -> CoarseMap:
    return CoarseMap(field, region)


def _nats(count: int) -> float:
    """What it costs a place if none of a scan's points lie on a wall."""
    return min(50.0, count / 2)


class ScanOnMap(Measurement):
    repeats = True
    tempering = 12.0
    tolerance = 0.4
    patience = 0.45

    def __init__(self, scan: Scan, field: MapField | None) -> None:
        if field is None:
            raise InputError("a scan needs an occupancy map")
        self._field = field
        self._arrays = field.table, field.geometry, scan.points
        self._origin = scan.origin
        self.shared_error = field.error

    def log_likelihood(self, states: Floats) -> Floats:
        return log_likelihoods(*self._arrays, states)

    def guides(self, prior: Prior, thorough: bool) -> Sequence[Guide]:
        if self._arrays[2].shape[1] < _FEWEST_POINTS:
            return ()
        balance(*self._arrays[1:], prior.mean)
        peaks = align(*self._arrays, *prior[2:6])
        guides, contested = [], thorough or len(peaks) > 1
        for k, rows in enumerate(peaks[:, ::5].tolist()):
            (x, y, _), (blind_x, blind_y, _) = rows
            pose = peaks[k, 0]
            verdict = self.judge(pose, contested)
            if verdict and math.hypot(x - prior.mean.item(0), y - prior.mean.item(1)) > _SURPRISE:
                # If the lidar seemed blocked there, then what blocks it has merely been fitted to some nook.
                expected = self.judge(prior.mean[:3], thorough=False)
                verdict = expected and verdict._replace(fit=min(verdict.fit, expected.fit))
            if verdict:
                blind = peaks[k, 5, :2] if blind_x or blind_y else None
                guides.append(Guide(pose, peaks[k, 1], peaks[k, 2:5], verdict, blind))
        return guides

    def judge(self, pose: Floats, thorough: bool = True) -> Verdict | None:
        hits, pierced, short, through, far, on_map = classify(*self._arrays, *self._origin, pose, thorough)
        seen = hits + short + through
        count = self._arrays[2].shape[1]
        if seen < _FEWEST_POINTS or (far < _FEWEST_POINTS and hits < 0.9 * count):
            return None  # The lidar is blocked.
        # Each point costs a place 1 if it is short, 2 if beyond a wall, and 0.7 if it pierced one on its way
        # to another. On real maps the true pose costs up to 0.3 a point, and has over 65% hits.
        beams = _nats(count) / count
        cost = 0.7 * pierced + short + 2 * through
        evidence = -beams * (cost + count - seen)
        support = beams * (0.3 * seen - cost)
        contradicts = (hits < 0.45 * seen and through > 0.25 * seen) or hits < 0.12 * seen or not on_map
        suspicious = cost - short > 0.2 * seen or cost > 0.45 * seen
        fit = hits / (hits + through + short / 4)
        return Verdict(fit, evidence, support, suspicious, contradicts, None, through / seen)

    def search(self, settings: Settings) -> Found | None:
        table, geometry, points = self._arrays
        if np.count_nonzero(np.hypot(*(points[:2].T - self._origin).T) > CLOSE) < 2 * _FEWEST_POINTS:
            return None
        coarse = coarse_map(self._field, settings.search_region)
        poses = np.ascontiguousarray(coarse.best_poses(points, int(min(max(coarse.area, 200), 20_000))))
        for scan, from_afar in ((sparse(points, 64), True), (points, False)):
            scores = polish(table, geometry, scan, poses, from_afar)
            order = np.argsort(-scores, kind="stable")
            if settings.search_region:
                order = order[inside(poses[order], settings.search_region)]
            order = order[scores[order] > scores[order[:1]] - 0.3]
            poses = poses[order[distinct(poses[order], 3 * _MAX_PLACES)]]
        return Found(*self._rank(poses, settings), effort=coarse.area / 50_000)

    def _rank(self, poses: Floats, settings: Settings) -> tuple[list[Hypothesis], bool]:
        """The best of the poses as hypotheses, and whether none as good was left out."""
        judged: list[tuple[Verdict, Floats]] = []
        best, unrivalled = -math.inf, _nats(self._arrays[2].shape[1]) / 2
        for pose, free in zip(poses, self._field.is_free(poses), strict=True):
            quick = self.judge(pose, thorough=False)
            if quick and quick.evidence > best - unrivalled and (verdict := self.judge(pose)):
                if not free:
                    verdict = verdict._replace(
                        evidence=verdict.evidence - _NOT_FREE, support=verdict.support - 2 * _NOT_FREE
                    )
                judged.append((verdict, pose))
                best = max(best, verdict.evidence)
        judged.sort(key=lambda pair: -pair[0].evidence)
        runner_up = max(judged[1][0].evidence if len(judged) > 1 else -math.inf, best - unrivalled)
        places: list[Hypothesis] = []
        for verdict, pose in judged:
            if verdict.evidence > best - NEGLIGIBLE and not verdict.contradicts:
                # On a wrong map too some place fits fairly well, but it isn't perfect and doesn't stand out.
                lead = verdict.evidence - (best if places else runner_up)
                proof = lead + 0.6 * (verdict.support - 10.0)
                place = gaussian(pose, np.diag(SLACK**2), settings.extras)
                places.append(place._replace(log_mass=verdict.evidence, support=verdict.support, proof=proof))
        return places[:_MAX_PLACES], len(places) <= _MAX_PLACES or places[_MAX_PLACES].log_mass < best - 2
