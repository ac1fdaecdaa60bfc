"""Finding the robot with no pose or a poor one, and owning up where places look alike."""

import math

import numpy as np
import pytest

from ckis_ros.geometry.se2 import compose, inverse, transform, wrap
from ckis_ros.localization.maps.occupancy import FREE
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.figures import found_after
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.scenarios import lidar as scenarios
from ckis_ros.simulation.scenarios.lidar import OFFICE, WAREHOUSE, tour
from ckis_ros.simulation.trace import command, localize, simulated_results

ROOM = worlds.symmetric_room()


@pytest.mark.parametrize("crowd", [0, 0.3])
def test_the_office_is_found_within_a_metre_of_driving(crowd):
    traces = [localize(tour(OFFICE, seed, 5, Lidar(crowd=crowd)), given_pose=False) for seed in range(5)]
    driven = [found_after(trace) for trace in traces]
    assert max(driven) < math.inf
    assert np.median(driven) <= 1
    assert not any(trace.misleading.any() for trace in traces)


@pytest.mark.parametrize("name", ["UTM and origin yaw", "solids painted occupied"])
def test_a_search_on_an_odd_map(name):
    assert found_after(localize(scenarios.odd_map(name, 0, 3), given_pose=False)) <= 1


def test_a_parked_robot_is_found():
    assert localize(scenarios.parked(1, 4), given_pose=False).settles(0, within=0.05) <= 3


def test_a_search_on_request_withholds_tf_and_ends_where_the_robot_is():
    trace = localize(tour(OFFICE, 0, 7), command(2, Pipeline.relocalize))
    assert not trace.during(2).published[0]
    assert trace.settles(2, within=0.05) <= 3


@pytest.mark.parametrize("sigmas", [(0.5, 0.5, 0.26), (1, 1, 0.52), (0.05, 0.05, 0.02)])
@pytest.mark.parametrize("seed", range(4))
def test_a_pose_that_is_a_metre_and_30_degrees_wrong_converges(seed, sigmas):
    simulation = tour(OFFICE, seed, 5)
    wrong = compose(simulation.truth.at(0), (math.cos(2 * seed), math.sin(2 * seed), 0.52 * (-1) ** seed))
    trace = localize(simulation, messages.initial_pose(0, wrong, sigmas), given_pose=False)
    assert trace.settles(0, within=0.05) <= 3


@pytest.mark.parametrize("seed", range(3))
def test_a_very_wide_pose_converges(seed):
    simulation = tour(OFFICE, seed, 5)
    rough = compose(simulation.truth.at(0), (2, -2, 2))
    trace = localize(simulation, messages.initial_pose(0, rough, (3, 3, math.pi)), given_pose=False)
    assert trace.settles(0, within=0.05) <= 3


@pytest.mark.parametrize("seed", range(3))
def test_a_symmetric_room_stays_ambiguous_and_the_quantiles_span_both_places(seed):
    trace = localize(tour(ROOM, seed, 45), given_pose=False)
    later = trace.during(1)
    reach = np.abs(later.truth[:, :2]) - 0.05
    assert not trace.published.any()
    assert set(later.status) == {"ambiguous"}
    assert (later.quantiles[:, 0, :2] <= -reach).all()
    assert (later.quantiles[:, -1, :2] >= reach).all()


def test_identical_aisles_are_never_claimed():
    trace = localize(scenarios.identical_aisles(0, 30, distinctive=False), given_pose=False)
    assert not (trace.published | trace.tracking).any()
    assert trace.status[-1] == "ambiguous"


@pytest.mark.parametrize("seed", range(2))
def test_the_right_aisle_wins_once_something_distinctive_is_in_view(seed):
    trace = localize(scenarios.identical_aisles(seed, 30, distinctive=True), given_pose=False)
    assert not trace.published[0]
    assert not trace.misleading.any()
    assert trace.tracking[-1]
    assert trace.error[-1] < 0.05


@pytest.mark.parametrize("world", [ROOM, WAREHOUSE], ids=["room", "warehouse"])
def test_a_users_pose_ends_a_search_and_its_rivals(world):
    simulation = tour(world, 0, 10)
    trace = localize(simulation, messages.initial_pose(3, simulation.truth.at(3)), given_pose=False)
    assert trace.during(0, 3).hypotheses[-1] > 1
    assert trace.during(3).published.all()
    assert trace.during(3.5).tracking.all()
    assert trace.during(3.5).error.max() < 0.05


def test_a_users_pose_wins_over_a_tracked_one_that_fits_as_well():
    simulation = tour(ROOM, 0, 10)
    x, y, yaw = simulation.truth.at(3)
    after = localize(simulation, messages.initial_pose(3, (-x, -y, yaw + math.pi))).during(3)
    assert after.published.all()
    assert np.abs(after.seen + after.truth)[:, :2].max() < 0.05


@pytest.mark.parametrize(
    "region", [(0, -4, 6, 0), (0, -4, 6, 0, -0.5, 0.5), (-7, -5, 7, 5, -0.5, 0.5)], ids=str
)
def test_a_search_region_confines_the_particles_and_settles_a_symmetry(region):
    simulation = tour(ROOM, 0, 2)
    parameters = Parameters(search_region=list(map(float, region)))
    results = list(simulated_results(simulation, simulation.records(), parameters, given_pose=False))
    particles = results[0].posterior.particles
    grid = simulation.map
    column, row = (transform(inverse(grid.origin), particles[:, :2]) / grid.resolution).astype(int).T

    assert ((particles[:, :2] >= region[:2]) & (particles[:, :2] <= region[2:4])).all()
    assert len(region) == 4 or (np.abs(wrap(particles[:, 2])) <= 0.5).all()
    assert (grid.cells[row, column] == FREE).all()
    assert results[-1].pose[:2] == pytest.approx(simulation.truth.at(1.913)[:2], abs=0.05)
