"""Drivers that repeat their last values, and working sensors that only seem to."""

import copy
import math
from dataclasses import replace

import numpy as np
import pytest
from pipeline.driving import LIDAR, parked, simulate
from pipeline.test_inputs import XYZ, as_cloud

from ckis_ros.geometry.rigid import IDENTITY
from ckis_ros.geometry.space import PLANE
from ckis_ros.pipeline.channels.repeats import RepeatDetector
from ckis_ros.simulation.beacons import Detector, PoseSource, Radio, Receiver
from ckis_ros.simulation.motion import Trajectory
from ckis_ros.simulation.scenarios.sensors import anchors, landmarks, lap, outdoors, pipeline_for
from ckis_ros.simulation.trace import against_truth, feed


def hold(records, topic, renew):
    """Each sensor on a topic repeats its last message under fresh stamps, unless `renew(time)`."""
    last = {}
    for record in records:
        if record.topic == topic:
            stamped = getattr(record.message, "transforms", [record.message])
            frame, stamp = stamped[0].header.frame_id, stamped[0].header.stamp
            if frame not in last or renew(record.time):
                last[frame] = record.message
            record = record._replace(message=copy.deepcopy(last[frame]))
            for part in getattr(record.message, "transforms", [record.message]):
                part.header.stamp = stamp
        yield record


def run(simulation, records, **values):
    pipeline = pipeline_for(simulation, **values)
    pipeline.set_pose(simulation.truth.at(0))
    results = list(feed(pipeline, records))
    return against_truth(simulation, results), results, pipeline


SENSORS = {
    "scan": LIDAR,
    "cloud": LIDAR,
    "range": Radio(anchors=anchors()),
    "landmark": Detector(landmarks=landmarks()),
    "gnss": Receiver(wander=0.3),
    "pose": PoseSource(rate=5),
}


@pytest.mark.parametrize("kind", SENSORS)
def test_a_frozen_sensor_never_pulls_the_pose_and_soon_stops_tf(kind):
    sensor, values = SENSORS[kind], {}
    simulation = simulate(12) if sensor is LIDAR else outdoors(lap(12), sensor)
    records = hold(simulation.records(with_map=sensor is LIDAR), sensor.topic, lambda time: time < 4)
    if kind == "cloud":
        records = (as_cloud(r, XYZ) if r.topic == "/scan" else r for r in records)
        values = {"scan0": "", "cloud0": "points"}
    trace, results, pipeline = run(simulation, records, **values)
    assert trace.during(0, 4).published.all()
    assert all(result.measurement is None for result in results[len(trace.during(0, 4.5)) :])
    assert not trace.during(7).published.any()
    assert set(trace.during(7).status) == {pipeline.status} == {"waiting"}
    assert set(pipeline.dropped) == {"frozen"}
    assert "has frozen" in pipeline.diagnostics().message


def test_a_sensor_that_thaws_is_used_again_and_another_keeps_tf_going_meanwhile():
    simulation = simulate(10, (LIDAR, PoseSource(rate=5)))
    records = hold(simulation.records(), "/scan", lambda time: not 2 < time < 8)
    trace, results, pipeline = run(simulation, records)
    assert trace.tracking.all()
    assert trace.error.max() < 0.3
    assert pipeline.dropped["frozen"] == pytest.approx(40, abs=2)
    assert all(result.measurement for result in results[-15:])
    assert pipeline.missing() == []


def test_one_frozen_anchor_leaves_the_others_at_work():
    simulation = outdoors(lap(10), Radio(anchors=anchors()))
    records = list(simulation.records(with_map=False))
    stuck = [r.message for r in records if r.topic == "/ranges" and r.message.header.frame_id == "anchor_0"]
    for message in stuck[5:]:
        message.range = stuck[4].range
    trace, _, pipeline = run(simulation, records)
    assert trace.tracking.all()
    assert trace.during(3).error.max() < 0.4
    assert ["anchor_0" in warning for warning in pipeline.warnings] == [True]


def circle(radius=3.0, duration=8):
    times = np.arange(0, duration + 0.01, 0.02)
    angles = 0.8 * times / radius
    return Trajectory(
        times, np.array([radius * np.cos(angles), radius * np.sin(angles), angles + math.pi / 2])
    )


def blank(records):
    for record in records:
        if record.topic == "/scan" and 2 < record.time < 6:
            record.message.ranges[:] = math.inf
        yield record


def round_ranges(records):
    for record in records:
        if record.topic == "/ranges":
            record.message.range = round(record.message.range, 1)
        yield record


def repeated(topic, renew=lambda time: False):
    return lambda records: hold(records, topic, renew)


@pytest.mark.parametrize(
    ("simulation", "edit"),
    [
        pytest.param(lambda: parked(6), repeated("/scan"), id="parked"),
        pytest.param(
            lambda: outdoors(lap(8, speed=3), Receiver(rate=10, wander=0.3)),
            repeated("/fix", lambda time: time % 1 < 0.1),
            id="republished",
        ),
        pytest.param(
            lambda: outdoors(lap(8), PoseSource(rate=5, sigmas=(1e3, 1e3, 0.05))),
            repeated("/pose"),
            id="compass",
        ),
        pytest.param(
            lambda: outdoors(circle(), Radio(anchors=anchors(count=1), noise=0.0)),
            round_ranges,
            id="circling",
        ),
    ],
)
def test_a_sensor_that_has_reason_to_repeat_itself_still_tracks(simulation, edit):
    simulation = simulation()
    trace, _, pipeline = run(simulation, edit(simulation.records()))
    assert pipeline.dropped == {}
    assert trace.published.all()
    assert "waiting" not in trace.status
    assert trace.error.max() < 1.2


def test_scans_with_no_returns_are_not_frozen():
    simulation = simulate(8, (replace(LIDAR, rate=5),))
    _, _, pipeline = run(simulation, blank(simulation.records()))
    assert pipeline.dropped == {}


def test_a_large_cloud_that_differs_in_one_byte_is_new():
    detector, cloud = RepeatDetector(PLANE), np.zeros(4_000_000, np.uint8)
    changed = cloud.copy()
    changed[1] = 1
    found = [detector.remember("lidar", data, 0, IDENTITY, None) for data in (cloud, cloud.copy(), changed)]
    assert found == [True, False, True]
