"""map→odom between the readings of sensors that are sparse by nature."""

import math
from dataclasses import replace

from pipeline.driving import LIDAR, feed, simulate

from ckis_ros.geometry import rigid, se2
from ckis_ros.localization.estimate import Status
from ckis_ros.simulation import messages
from ckis_ros.simulation.beacons import Detector
from ckis_ros.simulation.lidar_faults import Blackout
from ckis_ros.simulation.scenarios.sensors import landmarks, lap, outdoors, pipeline_for


def tags(*outages, duration=20, **more):
    return outdoors(lap(duration), Detector(landmarks=landmarks(), outages=outages, **more))


def play(simulation, coast_from=0.0, **values):
    """As the node does. Gives the pipeline, its results, and each coasted map→odom by its time."""
    pipeline, results, sent, ticked = pipeline_for(simulation, **values), [], {}, coast_from
    pipeline.set_pose(simulation.truth.at(0))
    for record in simulation.records(with_map=pipeline.needs_map or "scan_topic" in values):
        results += feed(pipeline, [record], flush=False)
        if record.time >= ticked + 0.2:
            ticked = record.time
            pipeline.tick(ticked)
            if link := pipeline.coast():
                sent[(link.stamp - messages.nanoseconds(0)) / 1e9 - 1.0] = link.value
    return pipeline, results, sent


def test_the_transform_never_expires_and_stays_near_the_truth():
    simulation = tags((5, 15))
    pipeline, _, sent = play(simulation)
    assert 5 < min(sent) < 5.7
    assert 14.7 < max(sent) < 15.1
    assert len(sent) > 40
    for time, value in sent.items():
        pose = se2.compose(rigid.planar(value), simulation.odom.at(time))
        assert math.dist(pose[:2], simulation.truth.at(time)[:2]) < 0.5
    assert not pipeline.events


def test_it_changes_no_result_even_of_a_late_reading():
    simulation = tags((5, 9), delay=1.5, duration=14)
    (_, plain, _), (_, coasted, sent) = (play(simulation, start) for start in (math.inf, 2.0))
    assert sent
    assert [(r.pose, r.fresh) for r in plain] == [(r.pose, r.fresh) for r in coasted]


def test_a_given_pose_is_sent_before_the_first_tag():
    assert min(play(tags((0, 5), duration=6))[2]) < 0.3


def test_it_ends_when_the_pose_is_too_unsure():
    pipeline, _, sent = play(tags((5, 60), duration=60), max_position_sigma=0.5)
    assert 7 < max(sent) < 55
    assert pipeline.status is Status.LOST
    (event,) = pipeline.events
    assert "max_position_sigma" in event.cause


def test_a_lidar_that_falls_silent_still_stops_the_robot():
    sensors = replace(LIDAR, faults=(Blackout(2, 9),)), Detector(landmarks=landmarks(), outages=((2, 9),))
    assert not play(simulate(6, sensors), scan_topic="scan")[2]
