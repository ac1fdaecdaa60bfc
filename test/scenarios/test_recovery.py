"""Noticing that the pose is wrong, and getting it back without endangering the robot."""

import math
from dataclasses import replace

import numpy as np
import pytest

from ckis_ros.geometry.se2 import compose
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.geometry import box
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.lidar_faults import Cover
from ckis_ros.simulation.motion import drive, park
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.scenarios import lidar as scenarios
from ckis_ros.simulation.scenarios.lidar import FAULT_AT, FAULTS, OFFICE, WAREHOUSE, WRONG_MAPS, on_map, tour
from ckis_ros.simulation.trace import localize


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", FAULTS)
def test_back_within_20_cm_in_3_s(fault, seed):
    scenario, over = FAULTS[fault]
    assert localize(scenario(seed, after=5)).settles(over, within=0.2) <= 3


@pytest.mark.parametrize(
    ("seed", "lidar"),
    [(13, Lidar()), (1, Lidar(field_of_view=math.pi, beams=180))],
    ids=["all round", "half view"],
)
def test_a_kidnapping_to_a_place_that_partly_fits_is_noticed(seed, lidar):
    trace = localize(replace(scenarios.kidnapping(seed, after=2), sensors=(lidar,)))
    assert trace.leaves_tracking(FAULT_AT) <= 1


def test_a_kidnapping_to_a_place_that_looks_the_same_is_mended_once_the_true_place_stands_out():
    trace = localize(replace(scenarios.kidnapping(13, after=16), sensors=(Lidar(range_max=5.5),)))
    assert trace.tracking[-1]
    assert trace.error[-1] < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_only_a_kidnapping_is_lost_and_clutter_is_not(seed):
    kidnapped = localize(scenarios.kidnapping(seed, after=3), parameters=Parameters(auto_relocalize=False))
    crowded = localize(tour(OFFICE, seed, FAULT_AT + 3, Lidar(crowd=0.3)))
    assert kidnapped.leaves_tracking(FAULT_AT) <= 1
    assert kidnapped.status[-1] == "lost"
    assert not kidnapped.published[kidnapped.status == "lost"].any()
    assert crowded.tracking.all()


@pytest.mark.parametrize("tolerance", [0.2, 1.0, 2.0])
def test_tf_expires_before_the_pose_is_moved(tolerance):
    trace = localize(scenarios.kidnapping(1), parameters=Parameters(transform_tolerance=tolerance))
    sent = trace[trace.published]
    (move,) = np.flatnonzero(np.hypot(*np.diff(sent.seen[:, :2], axis=0).T) > 1)
    assert sent.time[move + 1] - sent.time[move] > tolerance
    assert sent.error[move + 1 :].max() < 0.2


def test_publish_when_lost_keeps_tf_coming_and_still_says_lost():
    parameters = Parameters(publish_when_lost=True, auto_relocalize=False)
    trace = localize(scenarios.kidnapping(0, after=3), parameters=parameters)
    assert trace.published.all()
    assert trace.status[-1] == "lost"


def test_ten_thousand_updates_and_a_kidnapping_under_amcls_recovery_settings():
    parameters = Parameters(
        laser_model_type="likelihood_field_prob", recovery_alpha_fast=0.1, recovery_alpha_slow=0.001
    )
    truth = drive(OFFICE.route, 500).then(drive(OFFICE.route, 500, start=10))
    assert math.dist(truth.at(499.9)[:2], truth.at(500.1)[:2]) > 3
    trace = localize(Simulation(OFFICE, truth), parameters=parameters)
    settled = trace[(trace.time < 500) | (trace.time > 503)]
    assert len(trace) == 10_000
    assert trace.settles(500, within=0.2) <= 3
    assert np.isfinite(settled.covariance).all()
    assert settled.tracking.all()
    assert settled.particles.max() <= 200


@pytest.mark.parametrize("direction", np.arange(4) * math.pi / 2 + 0.5)
def test_a_pose_that_is_a_metre_off_is_mended_or_shows_in_the_fit(direction):
    simulation = tour(OFFICE, 0, 4)
    wrong = compose(simulation.truth.at(3), (math.cos(direction), math.sin(direction), 0))
    trace = localize(simulation, messages.initial_pose(3, wrong, sigmas=(0.02, 0.02, 0.01)))
    third = trace.during(3)[2:3]
    assert third.error[0] < 0.05 or third.fit[0] < 0.7 * trace.during(0, 3).fit.min()


def test_a_kidnapping_shows_in_the_first_scan_after_it():
    trace = localize(scenarios.kidnapping(0, after=1))
    assert trace.during(FAULT_AT).fit[0] < 0.7 * trace.during(0, FAULT_AT).fit.min()


@pytest.mark.parametrize(("seed", "given_pose"), [(0, True), (2, True), (0, False)])
@pytest.mark.parametrize("name", WRONG_MAPS)
def test_the_wrong_map_is_lost_within_ten_metres(name, seed, given_pose):
    trace = localize(on_map(tour(OFFICE, seed, 16), WRONG_MAPS[name]), given_pose=given_pose)
    assert not trace.published[trace.driven >= (10 if given_pose else 0)].any()
    assert trace.status[-1] == "lost"


def test_a_robot_that_drives_off_its_map_drives_on_until_it_is_too_unsure():
    world = worlds.factory(100, 30)
    grid = world.map()
    west_end = replace(grid, cells=grid.cells[:, :600].copy())
    simulation = Simulation(
        world, drive(world.route, 35, speed=2), (Lidar(range_max=12),), given_map=west_end
    )
    trace = localize(simulation, parameters=Parameters(max_position_sigma=0.4))
    assert trace.published[trace.truth[:, 0] < 45].all()
    assert trace.error[trace.published].max() < 0.4
    assert trace.sigma[trace.published].max() <= 0.4
    assert trace.status[-1] == "lost"


def test_a_pose_far_outside_the_map_is_never_driven_on_and_the_robot_is_found():
    simulation = tour(OFFICE, 0, 6)
    trace = localize(simulation, messages.initial_pose(0, (500, -300, 0)), given_pose=False)
    assert not trace.misleading.any()
    assert trace.settles(0, within=0.2) <= 3


def test_a_robot_carried_while_its_lidar_was_covered_is_found():
    truth = park((12.5, 8.3, 0), 4).then(park((25.7, 12, 1), 8))
    trace = localize(Simulation(OFFICE, truth, (Lidar(faults=(Cover(2, 5),)),)))
    assert trace.settles(7, within=0.2) <= 3


def test_a_row_of_unmapped_pallets_neither_pulls_it_aside_nor_sends_it_to_another_aisle():
    world = replace(WAREHOUSE, unmapped=(box(4, 2.5 * worlds.AISLE_PITCH + 0.85, 7, 0.7),))
    trace = localize(tour(world, 0, 20))
    assert trace.published.all()
    assert trace.error.max() < 0.1
