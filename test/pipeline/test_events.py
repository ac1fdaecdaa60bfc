"""What the pipeline says went wrong."""

import math

import pytest

from ckis_ros.simulation import messages
from ckis_ros.simulation.scenarios import lidar as scenarios
from ckis_ros.simulation.trace import DEFAULTS, feed, new_pipeline


def events_of(simulation, *extra, given_pose=True):
    pipeline = new_pipeline(DEFAULTS, simulation.seed)
    if given_pose:
        pipeline.set_pose(simulation.truth.at(0))
    list(feed(pipeline, simulation.records(*extra)))
    return pipeline.events


@pytest.mark.parametrize("given_pose", [True, False])
def test_a_clean_run_has_no_event(given_pose):
    assert events_of(scenarios.tour(scenarios.OFFICE, 0, 8), given_pose=given_pose) == []


def test_a_kidnapping_is_a_loss_and_a_relocation_of_the_right_size():
    simulation = scenarios.kidnapping(0, after=5)
    events = {event.kind: event for event in events_of(simulation)}
    assert 0 <= events["lost"].stamp_ns - messages.nanoseconds(scenarios.FAULT_AT) < 2e9
    assert events["lost"].stamp_ns < events["relocated"].stamp_ns <= events["found"].stamp_ns
    before, after = (simulation.truth.at(scenarios.FAULT_AT + offset)[:2] for offset in (-0.1, 0.1))
    assert events["relocated"].details["distance_m"] == pytest.approx(math.dist(before, after), abs=3)


def test_a_leap_of_odometry_alone_is_no_relocation():
    assert "relocated" not in [event.kind for event in events_of(scenarios.odometry_reset(1, after=5))]
