"""Fits the lidar's two likelihood ratios, and writes them to ckis_ros/localization/fitted.py.

One says how much likelier a scan's counts are at the right pose than at a wrong one. The other says how much
likelier a change between two scans is after a kidnapping than without. Both are fitted by maximum likelihood,
on random floors with seeds below 1000 and on the recordings in CKIS_DATA. It measures nothing, so it has no
page.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from benchmarks.lidar.recordings import NAMES, recording
from ckis_ros.geometry import rigid
from ckis_ros.geometry.se2 import Pose, transform, wrap
from ckis_ros.geometry.space import PLANE
from ckis_ros.localization import fitted
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.maps.occupancy import FREE, OccupancyMap
from ckis_ros.localization.motion import continuity
from ckis_ros.localization.motion.base import NoiseScales
from ckis_ros.localization.motion.lidar_odometry import LidarOdometry
from ckis_ros.localization.motion.odometer import Odometer
from ckis_ros.localization.sensors.lidar2d.model import NOT_FREE, LidarModel, ScanOnMap
from ckis_ros.localization.sensors.lidar2d.rays import FULL_SCAN, JUDGED
from ckis_ros.localization.sensors.places import chance_level
from ckis_ros.localization.settings import Settings
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.simulation import floors
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.old_maps import OLD_MAPS
from ckis_ros.simulation.scenarios.lidar import tour
from ckis_ros.simulation.trace import against_truth, simulated_results
from ckis_ros.simulation.warehouses import pallet_hall, put_back

FLOORS, SEARCHES_A_FLOOR, SEARCHES_A_RECORDING = 96, 6, 40
PLACES = 40  #: Of each search, those that fit best.
REGIMES = 4
LIDARS = (
    Lidar(beams=360),
    Lidar(beams=360, range_max=12.0, crowd=0.3),
    Lidar(beams=540, field_of_view=1.5 * math.pi, noise=0.025),
    Lidar(beams=180, field_of_view=math.pi),
    Lidar(beams=360, range_max=5.5),
    Lidar(beams=360, range_max=8.0, crowd=0.6),
    Lidar(beams=160, field_of_view=1.0, range_max=4.0),
)


class Drive(NamedTuple):
    """A run, with a row for each scan."""

    grid: OccupancyMap
    scans: list[ScanOnMap]
    times: Floats
    odom: list[Pose]
    truth: Floats  #: NaN where it is unknown.
    old_maps: list[OccupancyMap]  #: Of the same building, before its furniture was changed.
    searches: int


def drives() -> Iterator[Drive]:
    for name in NAMES:
        run = recording(name)
        results, trace = list(run.results(0)), run.localize(0)
        yield _drive(run.map, results, trace, [run.map], SEARCHES_A_RECORDING)
    for seed in range(FLOORS):
        world = floors.random_floor(seed)
        if floors.style_of(seed) == "pallets":
            world = pallet_hall(seed, 0.7)
            earlier = pallet_hall(seed + 500, 0.7), put_back(world, seed), pallet_hall(fill=0)
        else:
            earlier = floors.changed(world, seed, 0.4), floors.changed(world, seed, 0.9)
        simulation = tour(world, seed, 30, LIDARS[seed % len(LIDARS)], speed=1.0 + seed % 3 / 2)
        results = list(simulated_results(simulation, simulation.records()))
        old_maps = [earlier[seed // 4 % len(earlier)].map(seed=seed)]
        yield _drive(simulation.map, results, against_truth(simulation, results), old_maps, SEARCHES_A_FLOOR)


def _drive(grid, results, trace, old_maps, searches) -> Drive:
    rows = [row for row, result in enumerate(results) if result.measurement is not None]
    scans, odom = (
        [results[row].measurement for row in rows],
        [rigid.planar(results[row].odom) for row in rows],
    )
    return Drive(grid, scans, trace.time[rows], odom, trace.truth[rows], old_maps, searches)


# Right pose, or wrong?


class Trial(NamedTuple):
    """One scan on one map. Shares are those of `classify`'s classes."""

    places: Floats  #: (PLACES, JUDGED): a search's best matches.
    handicaps: Floats  #: (PLACES,): nats against each, infinite for padding.
    right: Array  #: (PLACES,) bool
    true: Floats | None  #: (JUDGED,): at the true pose, if the map is this building's.
    wrong: Floats  #: (n, JUDGED): at random poses in free space.


def trials(drive: Drive, other: OccupancyMap, rng: np.random.Generator) -> Iterator[Trial]:
    """On the true map, on out-of-date ones, and on an `other` building's."""
    known = np.flatnonzero(np.isfinite(drive.truth[:, 0]))
    edits = [edit for name, edit in OLD_MAPS.items() if name != "unmapped"]
    if drive.searches == SEARCHES_A_FLOOR:
        edits = [edits[rng.integers(len(edits))]]
    old = [edit(drive.grid, drive.truth[known, :2], int(rng.integers(100, 999)), False) for edit in edits]
    for grid in (drive.grid, *drive.old_maps, *old, other):
        model, cells = LidarModel(grid), np.argwhere(grid.cells == FREE)[:, ::-1]
        for row in rng.choice(known, drive.searches):
            scan, truth = model.observe(drive.scans[row].scan, None), drive.truth[row]
            if (poses := scan.best_matches(())) is None or not len(poses := poses[:PLACES]):
                continue
            right = (np.hypot(*(poses - truth)[:, :2].T) < 0.5) & (abs(wrap(poses[:, 2] - truth[2])) < 0.2)
            anywhere = transform(grid.origin, rng.choice(cells, 4) * grid.resolution)
            wrong = np.column_stack([anywhere, rng.uniform(-math.pi, math.pi, 4)])
            padding = PLACES - len(poses)
            yield Trial(
                np.pad(_shares(scan, poses), ((0, padding), (0, 0))),
                np.append(NOT_FREE * ~model.field.is_free(poses), np.full(padding, np.inf)),
                np.pad(right & (grid is not other), (0, padding)),
                None if grid is other else _shares(scan, truth[None].copy())[0],
                _shares(scan, wrong),
            )


def _shares(scan: ScanOnMap, poses: Floats) -> Floats:
    return scan.classify(poses)[:, :JUDGED] / max(scan.points.shape[1], FULL_SCAN)


def fit_places(data: list[Trial]) -> tuple[Floats, Floats]:
    """The regimes' log shares and weights.

    The ratio must both tell a true pose from a random one, and pick the true place from a search's, or none.
    """
    places, handicaps, right = (np.array([getattr(one, name) for one in data]) for name in Trial._fields[:3])
    right = np.column_stack([right, ~right.any(axis=1)])
    true = np.array([one.true for one in data if one.true is not None])
    wrong = np.concatenate([one.wrong for one in data])

    def unpack(x):
        return x[:REGIMES] - logsumexp(x[:REGIMES]), x[REGIMES:-1].reshape(REGIMES, JUDGED), x[-1]

    def loss(x):
        log_shares, weights, penalty = unpack(x)
        total, gradient = 2e-6 * (weights**2).sum(), np.zeros_like(x)
        gradient[REGIMES:-1] = 4e-6 * weights.ravel()
        for shares in (places, true, wrong):
            terms = log_shares + shares @ weights.T
            ratios = logsumexp(terms, axis=-1)
            if shares is places:
                odds = np.column_stack([ratios - penalty - handicaps, np.zeros(len(ratios))])
                chosen = np.where(right, odds, -np.inf)
                total += np.mean(logsumexp(odds, axis=1) - logsumexp(chosen, axis=1))
                slopes = (softmax(odds, axis=1) - softmax(chosen, axis=1))[:, :-1] / len(odds)
                gradient[-1] -= slopes.sum()
            else:
                sign = 1.0 if shares is wrong else -1.0
                total += np.logaddexp(0, sign * ratios).mean()
                slopes = sign * expit(sign * ratios) / len(ratios)
            by_regime = (slopes[..., None] * np.exp(terms - ratios[..., None])).reshape(-1, REGIMES)
            gradient[:REGIMES] += by_regime.sum(axis=0) - by_regime.sum() * np.exp(log_shares)
            gradient[REGIMES:-1] += (by_regime.T @ shares.reshape(-1, JUDGED)).ravel()
        return total, gradient

    start = np.outer(np.linspace(1, 0.1, REGIMES), (25, 10, -10, -20, -30, -50))
    # No point that misses the map is evidence for a pose, and none that is on a wall is evidence against.
    limits = [(0, None), (None, None), *[(None, 0)] * (JUDGED - 2)] * REGIMES
    bounds = [*[(-8, 8)] * REGIMES, *limits, (0, None)]
    result = minimize(
        loss, np.r_[np.zeros(REGIMES), start.ravel(), 8], jac=True, method="L-BFGS-B", bounds=bounds
    )
    return unpack(result.x)[:2]


def fit_search(data: list[Trial], log_shares: Floats, weights: Floats) -> Floats:
    """The sharpness, penalty and chance slope that turn a search's ratios into the odds of its places."""
    places, handicaps, right = (np.array([getattr(one, name) for one in data]) for name in Trial._fields[:3])
    right = np.column_stack([right, ~right.any(axis=1)])
    ratios = logsumexp(log_shares + places @ weights.T, axis=-1) - handicaps
    chance = np.array([chance_level(np.sort(row)[::-1]) for row in ratios])[:, None]

    def loss(x):
        odds = np.column_stack([x[0] * (ratios - x[1] - x[2] * chance), np.zeros(len(ratios))])
        return np.mean(logsumexp(odds, axis=1) - logsumexp(np.where(right, odds, -np.inf), axis=1))

    return minimize(loss, [1.0, 3.0, 0.5], method="Nelder-Mead").x


# The same scene, or carried away?

LOOK_ALIKE = 0.85  #: A kidnapping after which this share of the scan still matches can't be seen in it.
_MATCHED = 4  # The feature that holds that share.


def scene_changes(drive: Drive, wheels: bool, rng: np.random.Generator) -> tuple[list, list]:
    """The features of each scan after its predecessor, and of others from elsewhere in the run."""
    source, odometer = LidarOdometry(Settings(), StateLayout(PLANE)), Odometer()
    places = np.array(drive.odom)[:, :2]
    same, carried = [], []

    def features(odometer, row, scan_row, into):
        def record(values):
            into.append(values)
            return -20.0

        odom = drive.odom[row] if wheels else None
        with patch.object(continuity, "log_ratio", record):
            return source.advance(
                odometer, drive.times[row], odom, drive.scans[scan_row].view, "", NoiseScales()
            )[1]

    for row in range(len(drive.scans)):
        other = int(rng.integers(len(drive.scans)))
        if row % 20 == 19 and math.dist(places[row], places[other]) > 3:
            features(odometer, row, other, carried)
        odometer = features(odometer, row, row, same)
    return same, [values for values in carried if values[_MATCHED] < LOOK_ALIKE * values[0]]


def fit_continuity(same: Floats, carried: Floats) -> Floats:
    """Logistic regression, weighted towards the odds at which it has to decide."""
    prior = -5.0

    def loss(weights):
        low, high = same @ weights + prior, carried @ weights + prior
        total = np.logaddexp(0, low).mean() * math.exp(-prior) + np.logaddexp(0, -high).mean()
        gradient = expit(low) @ same / len(same) * math.exp(-prior) - expit(-high) @ carried / len(carried)
        return total + 1e-5 * weights @ weights, gradient + 2e-5 * weights

    bounds = [(None, None), *[(0, None)] * (same.shape[1] - 1)]
    bounds[_MATCHED] = (None, 0)
    return minimize(loss, np.zeros(same.shape[1]), jac=True, method="L-BFGS-B", bounds=bounds).x


def collect() -> tuple[list[Trial], Floats, Floats]:
    rng, data, same, carried = np.random.default_rng(0), [], [], []
    other = recording(NAMES[-2]).map
    for index, drive in enumerate(drives()):
        data += trials(drive, other, rng)
        other = drive.grid  # Successive floors differ in style.
        sparse = np.median(np.diff(drive.times)) > 1  # Keyframes can't be followed without wheels.
        for wheels in (True,) if sparse or index % 2 else (True, False):
            new_same, new_carried = scene_changes(drive, wheels, rng)
            same += new_same
            carried += new_carried
    return data, np.array(same, float), np.array(carried, float)


def write(data: list[Trial], same: Floats, carried: Floats) -> None:
    log_shares, weights = fit_places(data)

    def row(values):
        return "(" + ", ".join(f"{value + 0.0:.2f}" for value in values) + ")"

    rows = "".join(f"    {row(regime)},\n" for regime in weights)
    Path(fitted.__file__).write_text(f'''\
"""Numbers that were fitted to data. Written by `python -m benchmarks.lidar.fit_trust`."""

#: For `motion.continuity`, from {len(same):,} pairs of successive scans and {len(carried):,} kidnappings.
CONTINUITY_WEIGHTS = {row(fit_continuity(same, carried))}

#: For `sensors.lidar2d.rays`, from {len(data):,} searches: each regime's log share, and its nats for a
#: scan whose points are all in one class.
REGIME_LOG_SHARES = {row(log_shares)}
REGIME_WEIGHTS = (
{rows})

#: A place that a search finds has log odds of sharpness x (ratio - penalty - slope x chance level).
SEARCH_SHARPNESS, SEARCH_PENALTY, CHANCE_SLOPE = {row(fit_search(data, log_shares, weights))[1:-1]}
''')


if __name__ == "__main__":
    write(*collect())
