"""Cases in which evidence must be weighed with care, through the Localizer itself."""

import math
from concurrent.futures import Executor, Future

import numpy as np
import pytest

from ckis_ros.geometry.se2 import IDENTITY, compose, wrap
from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, OccupancyMap
from ckis_ros.localization.motion.calibration import ODOMETRY
from ckis_ros.localization.sensors.base import Measurement
from ckis_ros.localization.sensors.gnss import Fix, receiver_extras
from ckis_ros.localization.sensors.lidar2d.model import LidarModel
from ckis_ros.localization.sensors.lidar2d.scan import Scan
from ckis_ros.localization.sensors.pose import PoseFix
from ckis_ros.localization.settings import Settings
from ckis_ros.localization.trust.monitor import TrustMonitor, View
from ckis_ros.localization.trust.phase import Phase
from ckis_ros.localization.trust.policy import POLICY
from ckis_ros.simulation import worlds
from ckis_ros.simulation.motion import drive

SURE = np.diag([0.01, 0.01, 0.005])
OFFICE = worlds.office()
GRID, ROUTE = OFFICE.map(), drive(OFFICE.route, 120)
MODEL = LidarModel(GRID)


class Slow(Executor):
    """Finishes each job after so many ticks."""

    def __init__(self, ticks):
        self.ticks, self.jobs = ticks, []

    def submit(self, job):
        self.jobs.append([self.ticks, job, Future()])
        return self.jobs[-1][2]

    def tick(self):
        for entry in self.jobs:
            entry[0] -= 1
            if entry[0] == 0 and not entry[2].cancelled():
                entry[2].set_result(entry[1]())


class Position(Measurement):
    def __init__(self, position):
        self.position = position

    def log_likelihood(self, states):
        return -3 * np.log1p(((states[:, :2] - self.position) ** 2).sum(axis=1) / 0.04)


def on_route(time):
    return tuple(map(float, ROUTE.at(time)))


def scan(pose, grid=GRID, first=-math.pi, span=math.tau, beams=180):
    bearings, steps = first + span * np.arange(beams) / beams, np.arange(0.1, 8, 0.02)
    ends = np.exp(1j * (pose[2] + bearings))[:, None] * steps + complex(*pose[:2]) - complex(*grid.origin[:2])
    rows, columns = (ends.imag // grid.resolution).astype(int), (ends.real // grid.resolution).astype(int)
    hit = (
        grid.cells[rows.clip(0, grid.cells.shape[0] - 1), columns.clip(0, grid.cells.shape[1] - 1)]
        == OCCUPIED
    )
    ranges = np.where(hit.any(axis=1), steps[hit.argmax(axis=1)] + 0.015, np.inf).astype(np.float32)
    return Scan.from_ranges(ranges, first, span / beams, 0.1, 8.0, np.eye(4))


def localizer_at(pose, background=None, model=MODEL, **settings):
    localizer = Localizer(Settings(**settings), 0, background)
    localizer.set_map(model)
    if pose:
        localizer.set_pose(pose, SURE, None)
    return localizer


def test_a_position_fix_never_confirms_a_heading_that_the_lidar_contradicts():
    found = 0
    for time in range(2, 120, 10):
        background, pose = Slow(6), on_route(time)
        localizer = localizer_at(pose, background, extras=ODOMETRY)
        views = scan(pose), scan(turned := compose(pose, (0, 0, 1.57)))
        for tick in range(45):
            localizer.update(tick / 10, IDENTITY, views[tick >= 10], "scan")
            fix = PoseFix("fix", pose, [0, 1], 0.04 * np.eye(2), IDENTITY, True)
            estimate = localizer.update(tick / 10 + 0.05, IDENTITY, fix, "fix")
            background.tick()
        assert not estimate.drivable or abs(wrap(estimate.posterior.pose[2] - turned[2])) < 0.1
        found += estimate.drivable
    assert found >= 10


def test_a_field_of_posts_is_a_new_scene_and_no_garbled_lidar():
    cells = np.pad(np.full((400, 800), FREE, np.int8), 2, constant_values=OCCUPIED)
    cells[:, 200:203] = cells[100:140, 50:90] = cells[250:253, :120] = OCCUPIED
    for row, column in np.random.default_rng(1).integers((5, 210), (395, 795), (350, 2)):
        cells[row : row + 2, column : column + 2] = OCCUPIED
    grid, room, field = OccupancyMap(cells, 0.05, IDENTITY), (5.0, 9.0, 0.0), (25.0, 10.0, 0.3)
    localizer, views = (
        localizer_at(room, model=LidarModel(grid)),
        [scan(one, grid, beams=360) for one in (room, field)],
    )
    estimates = [localizer.update(tick / 10, IDENTITY, views[tick >= 10], "scan") for tick in range(25)]
    assert estimates[-1].drivable
    assert all(math.dist(one.posterior.pose[:2], field[:2]) < 0.1 for one in estimates[15:] if one.drivable)


@pytest.mark.parametrize("start", [5, 55])
def test_a_search_succeeds_after_one_of_two_lidars_has_dropped_out(start):
    background = Slow(3)
    localizer = localizer_at(on_route(start), background)
    for tick in range(95):
        time = start + tick / 5
        pose = on_route(min(time, start + 15))
        if tick == 76:
            localizer.relocalize()
        if not 5 < tick < 55:
            localizer.update(time, pose, scan(pose, first=-1.5, span=3, beams=100), "front")
        estimate = localizer.update(time + 0.01, pose, scan(pose, first=1.6, span=3, beams=100), "rear")
        background.tick()
    assert math.dist(estimate.posterior.pose[:2], pose[:2]) < 0.1


def test_a_search_that_is_under_way_ends_with_its_region():
    background, pose = Slow(3), on_route(30)
    localizer, view = localizer_at(None, background), scan(pose)
    localizer.update(0.0, IDENTITY, view, "scan")
    localizer.settings = Settings(search_region=(pose[0] - 9, pose[1] - 9, pose[0] - 4, pose[1] + 9))
    for tick in range(1, 6):
        background.tick()
        estimate = localizer.update(tick / 10, IDENTITY, view, "scan")
        assert not estimate.posterior or math.dist(estimate.posterior.pose[:2], pose[:2]) > 1


def test_a_search_that_fails_raises_once():
    background = Slow(1)
    localizer, view = localizer_at(None, background), scan(on_route(30))
    localizer.update(0.0, IDENTITY, view, "scan")
    snapshot = localizer.snapshot()
    background.jobs.pop()[2].set_exception(MemoryError())
    with pytest.raises(MemoryError):
        localizer.update(0.1, IDENTITY, view, "scan")
    localizer.rewind(snapshot)
    for tick in range(2, 6):
        estimate = localizer.update(tick / 10, IDENTITY, view, "scan")
        background.tick()
    assert estimate.status == "tracking"


def test_relocalizing_can_be_turned_off_during_a_search():
    background = Slow(1)
    localizer, view = localizer_at(None, background), scan(on_route(30))
    localizer.update(0.0, IDENTITY, view, "scan")
    localizer.settings = Settings(auto_relocalize=False)
    background.tick()
    assert not any(localizer.update(tick / 10, IDENTITY, view, "scan").drivable for tick in range(1, 5))


def test_a_scan_is_never_changed():
    localizer, view = localizer_at(None), scan(on_route(30))
    before = view.points.copy()
    localizer.update(0.0, IDENTITY, view, "scan")
    np.testing.assert_array_equal(view.points, before)


def test_a_small_max_position_sigma_holds_with_a_lidar():
    localizer = localizer_at(pose := on_route(5), max_position_sigma=0.1)
    localizer.update(0.0, IDENTITY, scan(pose), "scan")
    estimates = [localizer.update(tick / 10, (tick / 5, 0.0, 0.0), None, "scan") for tick in range(1, 20)]
    assert estimates[0].drivable
    assert all(one.drivable == (one.posterior.covariance[:2, :2].trace() <= 0.1**2) for one in estimates)
    assert estimates[-1].status == "lost"


def test_a_sensor_that_cannot_search_wins_its_pose_back_after_outliers():
    localizer = localizer_at(IDENTITY)
    places = [(0.0, 0.0)] * 10 + [(30.0, 0.0)] * 50 + [(0.0, 0.0)] * 50
    statuses = [
        localizer.update(k / 10, IDENTITY, Position(one), "own").status for k, one in enumerate(places)
    ]
    assert (statuses[59], statuses[-1]) == ("lost", "tracking")


@pytest.mark.parametrize(("approximated", "low", "high"), [(True, 0.5, 3.0), (False, 0.0, 0.1)])
def test_a_covariance_from_dilution_of_precision_is_not_taken_at_its_word(approximated, low, high):
    localizer = Localizer(Settings(extras=(*receiver_extras("gnss"), *ODOMETRY)), 0)
    localizer.set_pose(IDENTITY, np.diag([4.0, 4.0, 0.01]), None)
    for tick in range(5):
        fix = Fix("gnss", (3, 4), (0.0, 0.0), (4e-4, 0.0, 4e-4), (0.0, 0.0), approximated)
        estimate = localizer.update(tick / 10, IDENTITY, fix, "gnss")
    assert low < math.sqrt(estimate.posterior.covariance[0, 0]) < high


@pytest.mark.parametrize(("judged", "searches"), [(1.0, True), (0.0, False)])
def test_a_proven_track_is_not_set_against_other_places_where_the_map_is_blank(judged, searches):
    trust = TrustMonitor(Phase.TRUSTED, -POLICY.certain, verified=True)
    trust.weigh_view(View(ratio=0.0, weight=1.0, judged=judged, on_track=True, narrowing=0.0))
    assert trust.wants_search(MODEL.observe(scan(on_route(5)), None), 0.0, 0.0) == searches


@pytest.mark.parametrize("odom", [IDENTITY, None], ids=["wheels", "no wheels"])
def test_a_parked_robot_grows_no_less_sure(odom):
    rng, localizer = np.random.default_rng(0), localizer_at(pose := on_route(30))
    views = [scan(tuple(pose + rng.normal(0, (0.002, 0.002, 0.001)))) for _ in range(10)]
    estimates = [localizer.update(tick / 10, odom, views[tick % 10], "scan") for tick in range(3000)]
    spreads = [estimates[tick].posterior.covariance.trace() for tick in (100, -1)]
    assert spreads[1] == pytest.approx(spreads[0], rel=0.05)
