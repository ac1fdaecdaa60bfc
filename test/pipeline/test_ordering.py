"""Order of time: waiting, late and wild messages, clock jumps, start-up."""

import copy
import itertools
import math

import numpy as np
import pytest
from pipeline.driving import (
    LIDAR,
    by_arrival,
    errors,
    feed,
    make,
    on,
    restamped,
    rmse,
    simulate,
    time_of,
    with_start,
)

from ckis_ros.geometry.rigid import planar
from ckis_ros.geometry.se2 import compose
from ckis_ros.simulation import messages
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.odometry import Odometry


@pytest.fixture(scope="module")
def run():
    simulation = simulate()
    records = with_start(simulation)
    return simulation, records, feed(make(), records)


def poses(results):
    return [result.pose for result in results]


def test_every_scan_gives_a_pose_and_the_transform_that_leads_to_it(run):
    simulation, records, results = run
    stamps = [messages.nanoseconds(step.time) for step in simulation.steps()]
    assert [result.stamp_ns for result in results] == stamps
    assert all(result.fresh and result.status == "tracking" and result.cpu_us > 0 for result in results)
    assert rmse(simulation, results) < 0.02
    for result in results:
        assert compose(planar(result.map_to_odom), planar(result.odom)) == pytest.approx(result.pose)
        assert result.odom[:2] == pytest.approx(simulation.odom.at(time_of(result))[:2])
    assert poses(feed(make(), records)) == poses(results)


def test_odometry_that_arrives_late_changes_nothing(run):
    _, records, results = run
    pipeline = make()
    delayed = [r._replace(time=r.time + 0.6) if r.topic == "/tf" and r.time else r for r in records]
    assert poses(feed(pipeline, by_arrival(delayed))) == poses(results)
    assert pipeline.dropped == {}


def test_odometry_from_a_topic_equals_odometry_from_tf(run):
    simulation, _, results = run
    records = [record for record in with_start(simulation, odom_topic=True) if record.topic != "/tf"]
    found = feed(make({"odom_topic": "odom"}), records)
    np.testing.assert_allclose(poses(found), poses(results), atol=2e-3)


def test_a_late_scan_leaves_the_same_belief_as_a_punctual_one(run):
    _, records, results = run
    late = {id(record) for record in on("/scan", records)[10:50:3]}
    found = feed(make(), by_arrival(r._replace(time=r.time + 0.35) if id(r) in late else r for r in records))
    assert sum(not result.fresh for result in found) == len(late)
    assert sorted(result.stamp_ns for result in found) == [result.stamp_ns for result in results]
    expected = {result.stamp_ns: result.pose for result in results}
    assert all(result.pose == expected[result.stamp_ns] for result in found if not result.fresh)
    assert found[-1].pose == results[-1].pose


def test_too_old_and_duplicate_scans_are_counted_and_change_nothing(run):
    _, records, results = run
    scans = on("/scan", records)
    extra = [scans[5]._replace(time=3.0), scans[20], scans[30]._replace(time=scans[30].time + 0.25)]
    pipeline = make()
    assert poses(feed(pipeline, by_arrival(records + extra))) == poses(results)
    assert pipeline.dropped == {"too_old": 1, "duplicate": 2}


@pytest.mark.parametrize("topic", ["/scan", "/tf"])
@pytest.mark.parametrize("stamp", [-messages.EPOCH, -30, 30, 1e8])
@pytest.mark.parametrize("index", [1, 30])
def test_one_wild_stamp_neither_wedges_nor_resets(run, topic, stamp, index):
    simulation, records, results = run
    pipeline = make()
    found = feed(pipeline, by_arrival([*records, restamped(on(topic, records)[index], stamp)]))
    assert [(r.stamp_ns, r.status, r.epoch) for r in found] == [(r.stamp_ns, r.status, 0) for r in results]
    assert rmse(simulation, found) < 0.02
    assert sum(pipeline.dropped.values()) == 1
    assert not pipeline.awaits_transforms


@pytest.mark.parametrize("garbage", [1e256, math.nan, math.inf, 5e4])
def test_garbage_odometry_is_rejected(run, garbage):
    simulation, records, results = run
    records = copy.deepcopy(records)
    on("/tf", records)[60].message.transforms[0].transform.translation.x = garbage
    pipeline = make()
    found = feed(pipeline, records)
    assert pipeline.dropped == {"invalid_transform": 1}
    assert len(errors(simulation, found)) == len(results)
    assert max(abs(result.odom[0]) for result in found) < 10
    assert rmse(simulation, found) < 0.02


@pytest.mark.parametrize("at", [3.02, 8.0, 8.02])
def test_an_odometry_reset_is_not_garbage(at):
    simulation = simulate(12, odometry=Odometry(resets=(at,)))
    pipeline = make()
    results = feed(pipeline, with_start(simulation))
    assert pipeline.dropped == {}
    assert results[-1].status == "tracking"
    assert errors(simulation, results).max() < 0.2


@pytest.mark.parametrize("auto_relocalize", [True, False])
def test_a_looped_recording_tracks_again(run, auto_relocalize):
    _, records, results = run
    pipeline = make({"auto_relocalize": auto_relocalize})
    feed(pipeline, records, flush=False)
    second = feed(pipeline, [record for record in records if record.topic != "/initialpose"])
    second = [result for result in second if result.epoch == 1]
    assert [(r.stamp_ns, r.status) for r in second] == [(r.stamp_ns, r.status) for r in results]
    np.testing.assert_allclose(poses(second), poses(results), atol=0.01)
    assert pipeline.dropped == {}


def test_a_clock_set_back_under_a_driving_robot_keeps_the_pose():
    simulation = simulate(10)
    records = [
        restamped(r, r.time - 100 - (LIDAR.latency if r.topic == "/scan" else 0)) if r.time > 5 else r
        for r in with_start(simulation)
    ]
    after = [result for result in feed(make(), records) if result.epoch == 1]
    after = [result._replace(stamp_ns=result.stamp_ns + 100 * 10**9) for result in after]
    assert len(errors(simulation, after)) > 25
    assert errors(simulation, after).max() < 0.1


def test_without_odometry_the_queue_stays_short_and_every_stamp_has_a_row(run):
    _, records, results = run
    pipeline = make()
    early = feed(pipeline, [record for record in records if record.topic != "/tf"], flush=False)
    assert len(early) == len(results) - 10
    rows = early + pipeline.flush()
    assert [row.stamp_ns for row in rows] == [result.stamp_ns for result in results]
    assert all(row.status == "waiting" and row.pose is None for row in rows)
    assert pipeline.dropped == {"no_odometry": len(results)}


def test_odometry_that_starts_late_still_leaves_a_row_for_every_stamp(run):
    _, records, results = run
    found = feed(make(), [record for record in records if record.topic != "/tf" or record.time > 2])
    assert [row.stamp_ns for row in found] == [result.stamp_ns for result in results]
    assert all(row.pose for row in found if time_of(row) > 4.5)


@pytest.mark.parametrize(
    "order", list(itertools.permutations(["/initialpose", "/map", "/scan"])), ids=" ".join
)
def test_any_start_up_order_localizes(run, order):
    simulation, records, _ = run
    firsts = [on(topic, records)[0] for topic in order]
    early = on("/tf_static", records) + on("/tf", records)[:2]
    rest = [record for record in records if not any(record is other for other in firsts + early)]
    results = feed(make({"auto_relocalize": False}), early + firsts + rest)
    assert len(errors(simulation, results)) >= len(results) - 1
    assert rmse(simulation, results) < 0.02


def test_a_pose_is_carried_by_odometry_while_the_map_is_late(run):
    simulation, records, _ = run
    pipeline = make({"auto_relocalize": False})
    pipeline.set_pose(simulation.truth.at(0))
    records = [r._replace(time=4.0) if r.topic == "/map" else r for r in records if r.topic != "/initialpose"]
    results = feed(pipeline, by_arrival(records))
    assert [bool(result.pose) for result in results] == [time_of(result) > 4 for result in results]
    assert errors(simulation, results).max() < 0.05


@pytest.mark.parametrize(("held_at", "stamp"), [(1.0, 1.0), (4.0, -messages.EPOCH), (4.0, 1e8), (4.0, -500)])
def test_an_initial_pose_is_advanced_from_its_stamp(run, held_at, stamp):
    simulation = run[0]
    given = messages.initial_pose(stamp, simulation.truth.at(held_at), (0.05, 0.05, 0.02))._replace(time=4.0)
    results = feed(make({"auto_relocalize": False}), simulation.records(given))
    assert len(errors(simulation, results)) == 20
    assert errors(simulation, results).max() < 0.05


def test_a_scan_every_three_seconds_tracks():
    simulation = simulate(20, (Lidar(beams=360, rate=1 / 3),), speed=0.3)
    pipeline = make()
    results, statuses = [], set()
    for record in with_start(simulation):
        results += feed(pipeline, [record], flush=False)
        pipeline.tick(record.time)
        if record.time > 3.1:
            statuses.add(pipeline.status)
    assert {result.status for result in results} == statuses == {"tracking"}
    assert rmse(simulation, results) < 0.03


@pytest.mark.parametrize("seed", [*range(6), 24, 62])
def test_a_bad_network_costs_only_what_it_lost(run, seed):
    """Messages are delayed, lost, repeated and now and then stamped wildly."""
    simulation, records, _ = run
    rng, delivered = np.random.default_rng(seed), []
    for record in records:
        if record.time < 0.1:
            delivered.append(record)
            continue
        for _ in range(rng.choice(3, p=(0.1, 0.8, 0.1))):
            delivered.append(record._replace(time=record.time + rng.uniform(0, 0.4)))
        if rng.random() < 0.02:
            delivered.append(restamped(record, rng.choice([-1, 1]) * 10 ** rng.uniform(1.2, 8)))
    pipeline = make()
    results = feed(pipeline, by_arrival(delivered))
    sent = {
        r.message.header.stamp.sec * 10**9 + r.message.header.stamp.nanosec for r in on("/scan", delivered)
    }
    sane = sorted(stamp for stamp in sent if 0 <= stamp - messages.nanoseconds(0) < 7e9)
    assert sorted(result.stamp_ns for result in results) == sane
    assert {(result.status, result.epoch) for result in results} == {("tracking", 0)}
    assert (np.diff([result.stamp_ns for result in results if result.fresh]) > 0).all()
    assert errors(simulation, results).max() < 0.05
