"""Tracking from a known pose, in brief. benchmarks/lidar/ runs the same scenarios at length."""

import math

import numpy as np
import pytest

from benchmarks.lidar.accuracy import FIGURES
from benchmarks.lidar.recordings import Recording, scored
from ckis_ros.geometry.se2 import between, compose, wrap
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.simulation import worlds
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.lidar_faults import Cover
from ckis_ros.simulation.motion import drive, park
from ckis_ros.simulation.odometry import Odometry
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.scenarios import lidar as scenarios
from ckis_ros.simulation.scenarios.lidar import OFFICE, WAREHOUSE, tour
from ckis_ros.simulation.trace import DEFAULTS, localize

OMNI = Parameters(robot_model_type="nav2_amcl::OmniMotionModel")


@pytest.mark.parametrize(
    ("speed", "facing", "parameters"),
    [
        (0.8, "forwards", DEFAULTS),
        (3.0, "forwards", DEFAULTS),
        (1.5, "backwards", DEFAULTS),
        (1.5, "anywhere", OMNI),
    ],
)
def test_a_lap_of_the_office(speed, facing, parameters):
    truth = drive(OFFICE.route, speed=speed, facing=facing)
    traces = [localize(Simulation(OFFICE, truth, seed=seed), parameters=parameters) for seed in range(3)]
    assert all(trace.tracking.all() for trace in traces)
    assert np.median([trace.rmse for trace in traces]) <= 0.008
    assert max(trace.yaw_rmse_deg for trace in traces) <= 0.1
    assert max(trace.particles.mean() for trace in traces) <= 50


def test_warehouse_aisles_with_the_alphas_that_everybody_leaves():
    parameters = Parameters({f"alpha{i}": 0.2 for i in range(1, 6)})
    trace = localize(tour(WAREHOUSE, 0, 60), parameters=parameters)
    assert trace.tracking.all()
    assert trace.rmse <= 0.03


def test_an_empty_hall_whose_walls_are_at_the_edge_of_range():
    trace = localize(tour(worlds.hall(), 0, 40))
    assert trace.published.all()
    assert trace.error.max() < 0.1


@pytest.mark.parametrize("name", scenarios.MOUNTS)
def test_any_mount(name):
    simulation = tour(OFFICE, 1, 30, *scenarios.MOUNTS[name], speed=1.5)
    trace = localize(simulation, parameters=Parameters(scenarios.scan_topics(simulation)))
    assert len(trace) == 300 * len(simulation.sensors)
    assert trace.tracking.all()
    assert trace.rmse <= 0.012


@pytest.mark.parametrize("name", scenarios.MAPS)
def test_any_map(name):
    trace = localize(scenarios.odd_map(name, 1, 40))
    assert trace.tracking.all()
    assert trace.rmse <= 0.012


@pytest.mark.parametrize("name", scenarios.SLOW_SCANS)
def test_motion_during_a_scan(name):
    assert localize(tour(OFFICE, 1, 30, scenarios.SLOW_SCANS[name], speed=1.5)).rmse <= 0.02


@pytest.mark.parametrize(
    "truth",
    [
        drive(OFFICE.route[[4, 5]], loop=False),
        park((12.5, 8.6, math.pi), 5),
        park((12.5, 8.6, 3.0), 12, turn_rate=-1.5),
    ],
    ids=["weaving west", "parked facing west", "spinning"],
)
def test_yaw_near_the_seam(truth):
    trace = localize(Simulation(OFFICE, truth, odometry=Odometry(jitter=0.001)))
    assert (trace.leader[:, 2] > 3).any() or (trace.leader[:, 2] < -3).any()
    assert np.abs(wrap(trace.seen[:, 2] - trace.truth[:, 2])).max() < 0.01
    assert trace.covariance[:, 2, 2].max() < 0.05**2
    spans = trace.quantiles[:, -1, 2] - trace.quantiles[:, 0, 2]
    assert 0 < spans.min() <= spans.max() < 0.2


def test_a_crowd_is_not_being_lost():
    trace = localize(tour(OFFICE, 0, 110, Lidar(crowd=0.4)))
    assert trace.tracking.all()
    assert trace.rmse <= 0.012


def test_parked_in_a_crowd_it_neither_drifts_nor_grows_sure_of_itself():
    traces = [localize(scenarios.parked(seed, 30, Lidar(crowd=0.4))) for seed in range(5)]
    assert np.median([trace.rmse for trace in traces]) <= 0.011
    for trace in traces:
        assert trace.tracking.all()
        assert trace.in_ellipse.all()
        assert trace.during(25).sigma.mean() > 0.8 * trace.during(1, 5).sigma.mean()


def test_a_dock_that_hides_most_of_the_room():
    trace = localize(scenarios.docking(0, stay=20))
    assert trace.tracking.all()
    assert trace.error.max() <= 0.02


def test_moved_furniture():
    trace = localize(scenarios.moved_furniture(0, 60))
    assert trace.tracking.all()
    assert trace.rmse <= 0.015


@pytest.mark.parametrize("seed", range(3))
def test_a_blocked_lidar_does_not_move_the_estimate(seed):
    trace = localize(scenarios.covered(seed, 12))
    assert np.hypot(*(trace.during(3).seen - trace.during(0, 3).seen[-1])[:, :2].T).max() < 0.01
    assert not trace.tracking[-1]


@pytest.mark.parametrize("seed", range(4))
def test_driving_with_the_lidar_blocked_it_follows_odometry_and_finds_no_other_place(seed):
    trace = localize(tour(OFFICE, seed, 18, Lidar(faults=(Cover(6, 8, distance=0.4),))))
    last, blind = trace.during(0, 6), trace.during(6, 14)
    reckoned = [compose(last.seen[-1], between(last.odom[-1], odom)) for odom in blind.odom]
    assert np.abs(blind.seen - reckoned)[:, :2].max() < 0.05
    assert not blind.during(9).tracking.any()
    assert trace.settles(14, within=0.2) <= 3


@pytest.mark.parametrize("degrees", [0, 3, 30, 45])
def test_along_a_bare_corridor_the_interval_grows_and_holds_the_truth(degrees):
    trace = localize(scenarios.corridor(1, math.radians(degrees), length=50))
    blind = trace[(trace.driven > 8) & (trace.driven < 34)]
    low, high = blind.quantiles[:, 0, 0], blind.quantiles[:, -1, 0]
    assert np.mean((low <= blind.truth[:, 0]) & (blind.truth[:, 0] <= high)) >= 0.88
    assert (high - low)[-1] > 2 * (high - low)[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_far_wall_of_a_long_corridor_brings_the_pose_back(seed):
    trace = localize(scenarios.corridor(seed, angle=0))
    assert trace.tracking[-1]
    assert trace.error[-1] < 0.1


@pytest.mark.parametrize("name", ["fr079", "fr101", "jarvis_complex"])
def test_real_runs(name, data):
    trace = Recording.read(data / "runs" / name).localize(seed=0)
    judged = scored(trace)
    assert trace.published.all()
    assert trace.jumps == 0
    assert 100 * judged.rmse <= FIGURES[name][0]
    assert judged.in_ellipse.mean() >= 0.88
    assert np.median(judged.sigma) <= 2 * judged.rmse
