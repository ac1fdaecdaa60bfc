"""Several kinds of sensor at once."""

from dataclasses import replace

import numpy as np
import pytest

from ckis_ros.geometry.se2 import compose
from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.beacons import Detector, PoseSource, Radio, Receiver
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.lidar_faults import Blackout
from ckis_ros.simulation.motion import drive
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.scenarios.sensors import anchors, landmarks, lap, localize, outdoors

OFFICE, ROOM = worlds.office(), worlds.symmetric_room()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "helper",
    [
        PoseSource(rate=10, sigmas=(0.3, 0.3, 0.2), outages=((0, 4), (4.1, 99))),
        PoseSource(sigmas=(1e3, 1e3, 0.1), outages=((0, 4),)),
        Radio(anchors={"a": (5.0, 3.0, 0.0)}, rate=5, outages=((0, 4),)),
    ],
    ids=["one pose fix", "a compass", "one anchor"],
)
def test_a_symmetric_room_is_settled(helper, seed):
    truth = drive(ROOM.route, duration=10, start=7 * seed)
    trace = localize(Simulation(ROOM, truth, (Lidar(), helper), seed=seed), start=None)
    assert not trace.during(0, 4).published.any()
    assert trace.settles(4, within=0.1) < 4
    assert not trace.misleading.any()


def test_a_pose_fix_overrules_the_wrong_half_of_a_symmetric_room():
    simulation = Simulation(ROOM, drive(ROOM.route, duration=12), (Lidar(), PoseSource()))
    x, y, yaw = simulation.truth.at(0)
    centre = ROOM.route.mean(axis=0)
    trace = localize(simulation, start=(2 * centre[0] - x, 2 * centre[1] - y, yaw + 3.1416))
    assert trace.settles(0, within=0.1) < 8


@pytest.mark.parametrize("seed", range(3))
def test_a_coarse_gnss_does_not_crown_a_wrong_match(seed):
    truth = drive(OFFICE.route, duration=8, start=11 * seed)
    trace = localize(Simulation(OFFICE, truth, (Receiver(wander=4, rate=10), Lidar()), seed=seed), start=None)
    assert trace.settles(0, within=0.1) < 5
    assert not trace.misleading.any()


def test_a_happy_gnss_does_not_mask_a_contradicted_lidar():
    truth = drive(OFFICE.route, duration=4).then(drive(OFFICE.route, duration=8, start=22))
    alone = localize(Simulation(OFFICE, truth, (Lidar(),)))
    both = localize(Simulation(OFFICE, truth, (Lidar(), Receiver(wander=30, rate=20))))
    assert both.leaves_tracking(4) <= min(alone.leaves_tracking(4) + 0.3, 1.5)
    assert both.settles(4, within=0.1) < 6


def test_weak_sensors_do_not_spoil_a_lidar_and_take_over_when_it_dies():
    lidar = Lidar(faults=(Blackout(15, 15),))
    sensors = lidar, Radio(anchors=anchors(), scale=1.05), Receiver()
    trace = localize(Simulation(OFFICE, drive(OFFICE.route, duration=30), sensors))
    assert trace.tracking.all()
    assert trace.during(1, 15).rmse < 0.02
    assert trace.during(15).rmse < 0.1
    assert trace.in_ellipse.mean() >= 0.85


def test_all_four_together_outlive_each_other():
    sensors = Radio(anchors=anchors()), Detector(landmarks=landmarks()), PoseSource(), Receiver()
    dying = [replace(sensor, outages=((10 * (i + 1), 99),)) for i, sensor in enumerate(sensors)]
    trace = localize(outdoors(lap(40), *dying), start=None)
    assert trace.during(5).tracking.all()
    assert trace.during(5, 20).rmse < 0.03
    assert trace.during(5).in_ellipse.mean() >= 0.85


def test_a_lidar_that_no_other_place_suits_overrules_a_faulty_sensor():
    truth = drive(OFFICE.route, duration=20)
    simulation = Simulation(OFFICE, truth, (Lidar(), PoseSource(outages=((5, 99),))))
    wrong = [
        messages.initial_pose(time, compose(truth.at(time), (8, 0, 0)), (0.1, 0.1, 0.05))._replace(
            topic="/pose"
        )
        for time in np.arange(5, 20, 0.5)
    ]
    trace = localize(simulation, *wrong)
    assert trace.tracking.all()
    assert trace.during(5).error.max() < 0.05
