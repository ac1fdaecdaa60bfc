"""What the Localizer promises its caller: rewinding, resuming, and searching in the background."""

import json
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from ckis_ros.errors import InputError
from ckis_ros.files.saved import read_posterior
from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.sensors.lidar2d.model import LidarModel
from ckis_ros.localization.sensors.lidar2d.scan import Scan
from ckis_ros.localization.settings import Extra, Settings
from ckis_ros.simulation import worlds
from ckis_ros.simulation.motion import drive
from ckis_ros.simulation.run import Simulation


class Run:
    def __init__(self, world, start=0.0):
        simulation = Simulation(world, drive(world.route, duration=4, start=start))
        self.model, self.steps = LidarModel(simulation.map), list(simulation.steps())

    def localizer(self, background=None, posed=False, **settings):
        localizer = Localizer(Settings(**settings), 0, background)
        localizer.set_map(self.model)
        if posed:
            localizer.set_pose(self.steps[0].truth, np.zeros((3, 3)), None)
        return localizer

    def feed(self, localizer, first=0, last=None):
        estimates = []
        for step in self.steps[first:last]:
            lidar = step.lidar
            scan = Scan.from_ranges(
                step.ranges, lidar.angle_min, lidar.angle_increment, 0.1, 20.0, lidar.mount
            )
            estimates.append(localizer.update(step.time, step.odom, scan, "scan"))
        return estimates

    def error(self, estimate, index=-1):
        return math.dist(estimate.posterior.pose[:2], self.steps[index].truth[:2])


@pytest.fixture(scope="module")
def office():
    return Run(worlds.office())


def saved(run):
    localizer = run.localizer(posed=True)
    run.feed(localizer, 0, 5)
    return json.loads(json.dumps(localizer.export()))


def test_rewinding_and_replaying_gives_the_same_posterior(office):
    localizer = office.localizer(posed=True)
    office.feed(localizer, 0, 10)
    snapshot = localizer.snapshot()
    first = office.feed(localizer, 10)[-1]
    localizer.rewind(snapshot)
    np.testing.assert_array_equal(
        office.feed(localizer, 10)[-1].posterior.particles, first.posterior.particles
    )


def test_a_resumed_pose_is_kept_among_identical_aisles_if_the_robot_stood_still():
    warehouse = Run(worlds.warehouse())
    localizer = warehouse.localizer()
    localizer.resume(saved(warehouse), trusted=False)
    last = warehouse.feed(localizer, 4)[-1]
    assert last.status == "tracking"
    assert warehouse.error(last) < 0.05


def test_a_posterior_saved_by_the_first_release_resumes(office):
    localizer = office.localizer()
    stored = read_posterior(Path(__file__).with_name("saved_by_a26e571.json"), "", "office")
    localizer.resume(stored, trusted=True)
    again = localizer.export()
    for name in ("points", "weights", "mean", "covariance"):
        np.testing.assert_allclose(again["hypotheses"][0][name], stored["hypotheses"][0][name], atol=1e-12)
    localizer.resume(stored, trusted=False)
    last = office.feed(localizer, 4)[-1]
    assert last.status == "tracking"
    assert office.error(last) < 0.03


def test_a_resumed_pose_is_never_driven_on_if_the_robot_was_moved(office):
    moved = Run(worlds.office(), start=30)
    localizer = moved.localizer()
    localizer.resume(saved(office), trusted=False)
    estimates = moved.feed(localizer)
    assert estimates[-1].drivable
    assert all(moved.error(one, index) < 0.05 for index, one in enumerate(estimates) if one.drivable)


def test_a_pose_resumes_after_the_sensors_have_changed(office):
    localizer = office.localizer(extras=(Extra("bias", 0.0, 0.1),))
    localizer.resume(saved(office), trusted=True)
    assert office.error(office.feed(localizer, 4)[-1]) < 0.03


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("points", [[0.0, 0.0]]),
        ("mean", [0.0, math.nan, 0.0]),
        ("covariance", (-np.eye(3)).tolist()),
        ("weights", "x"),
    ],
)
def test_a_malformed_posterior_is_refused(office, name, value):
    exported = saved(office)
    exported["hypotheses"][0][name] = value
    with pytest.raises(InputError, match="saved posterior is malformed"):
        office.localizer().resume(exported, trusted=False)


@pytest.mark.parametrize("overruled", [False, True])
def test_a_slow_search_holds_up_no_update_and_yields_to_a_given_pose(office, overruled):
    gate = threading.Event()
    with ThreadPoolExecutor(1) as background:
        background.submit(gate.wait, 60)
        localizer = office.localizer(background)
        assert {one.status for one in office.feed(localizer, 0, 20)} == {"searching"}
        if overruled:
            localizer.set_pose(office.steps[20].truth, np.zeros((3, 3)), None)
        gate.set()
        background.submit(int).result()
        estimate = office.feed(localizer, 20, 21)[0]
    assert office.error(estimate, 20) < 0.05
    assert estimate.status == "tracking"
    assert estimate.relocations == (0 if overruled else 1)
