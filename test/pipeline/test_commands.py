"""Commands crossed with late messages, and faults of our own."""

import math
from dataclasses import replace

import numpy as np
import pytest
from pipeline.driving import (
    LIDAR,
    by_arrival,
    errors,
    feed,
    make,
    office_map,
    on,
    parked,
    simulate,
    with_start,
)

from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.pipeline.inputs.scan import ScanAdapter
from ckis_ros.pipeline.results import nanoseconds
from ckis_ros.simulation import messages
from ckis_ros.simulation.beacons import PoseSource
from ckis_ros.simulation.messages import Record

DURATION = 4


def draw_command(rng, time, simulation, exported):
    """A function of the pipeline, and the stamp from which the command holds, if it has one."""
    near = tuple(np.add(simulation.truth.at(time), rng.normal(0, 0.1, 3)))
    stamped = messages.initial_pose(time - 0.05, near).message
    grid = office_map()
    moved = OccupancyMap(
        grid.cells, grid.resolution, (grid.origin[0] + rng.uniform(0.01, 0.05), *grid.origin[1:])
    )
    commands = [
        (lambda pipeline: pipeline.on_initial_pose(stamped), nanoseconds(stamped.header.stamp)),
        (lambda pipeline: pipeline.set_pose(near), 0),
        (lambda pipeline: pipeline.relocalize(), 0),
        (lambda pipeline: pipeline.resume(exported, trusted=time < DURATION / 2), 0),
        (lambda pipeline: pipeline.set_map(moved), 0),
    ]
    return commands[rng.integers(len(commands))]


@pytest.mark.parametrize("seed", range(12))
def test_after_any_commands_the_posterior_is_the_in_order_one_less_what_was_dropped(seed):
    rng = np.random.default_rng(seed)
    slow = PoseSource(rate=rng.choice([0.9, 7.0]))  # Sparse fixes leave gaps, which waypoints fill.
    sensors = [(LIDAR,), (replace(LIDAR, rate=5), slow), (replace(LIDAR, rate=0.7), slow)][seed % 3]
    values = {"pose0": "pose", "late_window": 1.5} if seed % 3 else {}
    simulation = simulate(DURATION, sensors)
    records = with_start(simulation)
    measured = [record for record in records if record.topic in ("/scan", "/pose")]
    opening = [record for record in records if record.topic not in ("/scan", "/pose")]  # And odometry.
    first = make(values)
    feed(first, [record for record in records if record.time < 1])

    delayed = [r._replace(time=r.time + rng.choice([0, rng.uniform(0, 1.3)])) for r in measured]
    for time in rng.uniform(0.3, DURATION - 0.5, 3):
        delayed.append(Record(time, "command", "", draw_command(rng, time, simulation, first.export())))
    shuffled = make(values)
    feed(shuffled, opening)
    used, newest, ordered = 0, 0, []
    for record in by_arrival(delayed):
        if record.topic == "command":
            command, holds_from = record.message
            command(shuffled)
            newest = max(newest, holds_from)
            ordered.append((newest, len(ordered), record))
        elif feed(shuffled, [record], flush=False):
            stamp = nanoseconds(record.message.header.stamp)
            used, newest = used + 1, max(newest, stamp)
            ordered.append((stamp, len(ordered), record))
    assert sum(shuffled.dropped.values()) == len(measured) - used

    in_order = make(values)
    feed(in_order, opening)
    for _, _, record in sorted(ordered, key=lambda item: item[:2]):
        if record.topic == "command":
            record.message[0](in_order)
        else:
            feed(in_order, [record], flush=False)
    assert in_order.dropped == {}
    closing = messages.initial_pose(DURATION, simulation.truth.at(DURATION))._replace(topic="/pose")
    if not values:
        closing = on("/scan", with_start(simulate(DURATION)))[-1]
        closing.message.header = messages.header(DURATION, closing.message.header.frame_id)
    (ours,), (theirs,) = feed(shuffled, [closing]), feed(in_order, [closing])
    assert (ours.status, ours.posterior is None) == (theirs.status, theirs.posterior is None)
    if ours.posterior:
        assert np.array_equal(ours.posterior.particles, theirs.posterior.particles)
        assert np.array_equal(ours.posterior.covariance, theirs.posterior.covariance)


def test_a_late_scan_does_not_undo_a_given_pose_and_the_warning_says_why():
    simulation = simulate(5)
    wrong = messages.initial_pose(0, np.add(simulation.truth.at(0), (5, 0, 0)))
    records = list(simulation.records(wrong, messages.initial_pose(3.05, simulation.truth.at(3.05))))
    late = on("/scan", records)[28]
    pipeline = make({"auto_relocalize": False})
    results = feed(pipeline, by_arrival(r._replace(time=r.time + 0.5) if r is late else r for r in records))
    assert all(result.pose for result in results[-18:])
    assert errors(simulation, results[-18:]).max() < 0.1
    assert set(pipeline.dropped) == {"too_old"}
    assert ["before a new pose" in warning for warning in pipeline.warnings] == [True]


@pytest.mark.parametrize(("owner", "method"), [(Localizer, "update"), (ScanAdapter, "convert")])
@pytest.mark.parametrize("delayed", ["nothing", "/scan", "/tf"])
def test_an_exception_of_ours_propagates_and_costs_only_its_message(monkeypatch, owner, method, delayed):
    records = with_start(simulate(3))
    doomed = on("/scan", records)[15]
    expected = feed(make(), [record for record in records if record is not doomed])
    if delayed == "/scan":  # So that it strikes during a rewind.
        records = [r._replace(time=r.time + 0.35) if r is doomed else r for r in records]
    elif delayed == "/tf":  # So that it strikes amid a batch of waiting scans.
        records = [r for r in records if r.topic != "/tf" or not 1.25 < r.time < 1.85]
        expected = feed(make(), [record for record in records if record is not doomed])
    original, stamp = getattr(owner, method), nanoseconds(doomed.message.header.stamp)

    def faulty(self, first, *others):
        result = original(self, first, *others)
        if first is doomed.message or first == stamp / 1e9:
            raise ZeroDivisionError
        return result

    monkeypatch.setattr(owner, method, faulty)
    pipeline, results, raised = make(), [], 0
    for record in by_arrival(records):
        try:
            results += feed(pipeline, [record], flush=False)
        except ZeroDivisionError:
            raised += 1
    assert (raised, pipeline.dropped) == (1, {})
    assert [result.pose for result in results + pipeline.flush()] == [result.pose for result in expected]


def test_with_static_odometry_the_measurements_show_a_clock_jump():
    records = [record for record in with_start(parked(3)) if record.topic != "/tf"]
    on("/tf_static", records)[0].message.transforms.append(
        messages.transform(0, "odom", "base_footprint", (0, 0, math.pi / 2))
    )
    pipeline = make()
    first = feed(pipeline, records)
    second = feed(pipeline, on("/scan", records))
    assert [(r.stamp_ns, r.epoch) for r in second] == [(r.stamp_ns, 1) for r in first]
    assert pipeline.dropped == {}
