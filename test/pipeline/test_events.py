"""What the pipeline says went wrong."""

import logging
import math
from dataclasses import replace
from functools import partial

import pytest
from pipeline.driving import LIDAR, feed, make, simulate, with_start

from ckis_ros.localization.estimate import Status
from ckis_ros.pipeline.results import Level
from ckis_ros.simulation import messages
from ckis_ros.simulation.lidar_faults import Blackout, Blindness, Cover, Freeze, Garble
from ckis_ros.simulation.scenarios import lidar as scenarios
from ckis_ros.simulation.stream_faults import bad_mount, late_odometry, stalls


def run(simulation, values=None, given_pose=True):
    pipeline = make(values)
    if given_pose:
        pipeline.set_pose(simulation.truth.at(0))
    feed(pipeline, simulation.records())
    return pipeline


def seconds(event):
    return (event.stamp_ns - messages.nanoseconds(0)) / 1e9


@pytest.mark.parametrize("given_pose", [True, False])
def test_a_clean_run_has_no_event(given_pose):
    assert run(scenarios.tour(scenarios.OFFICE, 0, 8), given_pose=given_pose).events == []


@pytest.mark.parametrize("edit", [late_odometry, bad_mount])
def test_a_rough_calibration_is_no_fault(edit):
    assert run(replace(scenarios.tour(scenarios.OFFICE, 1, 15, LIDAR), edits=(edit,))).events == []


def test_a_kidnapping_is_a_loss_and_a_relocation_of_the_right_size(caplog):
    caplog.set_level(logging.INFO)
    simulation = scenarios.kidnapping(0, after=5)
    pipeline = run(simulation)
    lost, relocated, found = pipeline.events
    assert (lost.kind, relocated.kind, found.kind) == ("lost", "relocated", "found")
    assert 0 <= seconds(lost) - scenarios.FAULT_AT < 1
    assert "carried away" in lost.cause
    before, after = (simulation.truth.at(scenarios.FAULT_AT + offset)[:2] for offset in (-0.1, 0.1))
    assert relocated.details["distance_m"] == pytest.approx(math.dist(before, after), abs=3)

    values = pipeline.diagnostics().values
    listed = [values[f"event_{number}"] for number in (3, 2, 1)]
    assert listed == [text for text in caplog.messages if text.startswith("Event")]
    assert all(event.cause in text for event, text in zip(pipeline.events, listed, strict=True))


@pytest.mark.parametrize(
    ("simulation", "words"),
    [
        (scenarios.odometry_reset(1, after=4), "leapt"),
        (scenarios.slip(1, after=4), "slip"),
        (replace(simulate(10), edits=(partial(stalls, period=11.0, duration=5.0),)), "frozen"),
    ],
    ids=["reset", "slip", "frozen"],
)
def test_a_fault_of_odometry_is_one_event_and_nothing_else(simulation, words):
    (event,) = run(simulation).events
    assert event.kind == "odometry_fault"
    assert words in event.cause
    assert seconds(event) == pytest.approx(scenarios.FAULT_AT - 0.25, abs=0.6)


def test_odometry_that_falls_silent_is_not_blamed_on_the_lidar():
    pipeline = make()
    feed(pipeline, [r for r in with_start(simulate(10)) if r.topic != "/tf" or not 3 < r.time < 8])
    assert [(event.kind, round(seconds(event))) for event in pipeline.events] == [("odometry_fault", 3)]


@pytest.mark.parametrize("duration", [3.0, math.inf])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Blackout, "silent"),
        (Blindness, "sees nothing"),
        (Cover, "covers"),
        (Freeze, "frozen"),
        (Garble, "scattered"),
    ],
)
def test_a_fault_of_the_lidar_is_one_event_from_when_it_began(fault, words, duration):
    pipeline = run(simulate(7, (replace(LIDAR, faults=(fault(2.0, duration),)),)))
    (event,) = pipeline.events
    assert (event.kind, event.details) == ("sensor_fault", {"input": "scan0"})
    assert words in event.cause
    assert seconds(event) == pytest.approx(2.0, abs=0.15)
    assert words in pipeline.diagnostics().message


def test_faults_far_apart_are_two_events_and_the_warning_lapses():
    pipeline = run(simulate(15, (replace(LIDAR, faults=(Garble(1, 0.5), Garble(2, 0.5), Garble(9, 0.5))),)))
    assert [round(seconds(event)) for event in pipeline.events] == [1, 9]
    assert pipeline.diagnostics().level is Level.OK


@pytest.mark.parametrize("paused", [False, True])
def test_ticks_notice_total_silence_unless_measurements_were_paused(paused):
    pipeline = run(simulate(1))
    if paused:
        pipeline.pause()
    for now in range(10):
        pipeline.tick(now)
    assert [event.kind for event in pipeline.events] == ["sensor_fault"] * (not paused)


def test_where_the_map_no_longer_agrees_the_diagnostics_warn_and_the_robot_drives_on():
    simulation, pipeline = simulate(12), make()
    cells = simulation.map.cells.copy()
    records = with_start(simulation)
    feed(pipeline, [record for record in records if record.time < 3], flush=False)
    assert pipeline.diagnostics().level is Level.OK
    cells[:, : cells.shape[1] * 9 // 10] = -1
    pipeline.set_map(replace(simulation.map, cells=cells))
    results = feed(pipeline, [record for record in records if record.time >= 3])
    assert all(result.pose and result.status is not Status.LOST for result in results)
    assert [event.kind for event in pipeline.events] == ["map_mismatch"]
    level, message, _ = pipeline.diagnostics()
    assert level is Level.WARN
    assert "no longer agree with the map" in message
