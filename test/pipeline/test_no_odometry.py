"""With `use_odometry: false` the lidar supplies the motion, and the odometry frame is ours."""

from dataclasses import replace

import numpy as np
import pytest
from pipeline.driving import (
    LIDAR,
    by_arrival,
    errors,
    feed,
    make,
    office,
    office_map,
    on,
    parked,
    restamped,
    simulate,
    time_of,
    with_start,
)

from ckis_ros.errors import InputError
from ckis_ros.geometry import rigid, se2
from ckis_ros.localization.estimate import Status
from ckis_ros.simulation import messages
from ckis_ros.simulation.beacons import PoseSource
from ckis_ros.simulation.lidar_faults import Blackout, Blindness, Freeze, Garble
from ckis_ros.simulation.motion import drive, park
from ckis_ros.simulation.scenarios import lidar as scenarios
from ckis_ros.simulation.stream_faults import late_scan, no_odometry


def wheelless(**values):
    return make({"use_odometry": False, **values})


def records_of(simulation, **options):
    return list(no_odometry(with_start(simulation, **options)))


def split(records, time):
    return [r for r in records if r.time < time], [r for r in records if r.time >= time]


def published(results):
    return [result for result in results if result.fresh and result.own_odometry]


def step_errors(simulation, results):
    """Metres by which each step of the published odometry differs from the true one."""
    sent = published(results)
    odom = [rigid.planar(result.odom) for result in sent]
    truth = [simulation.truth.at(time_of(result)) for result in sent]
    steps = [np.array(list(map(se2.between, path, path[1:]))) for path in (odom, truth)]
    return np.linalg.norm(steps[0][:, :2] - steps[1][:, :2], axis=1)


def test_it_tracks_and_the_two_transforms_lead_to_the_pose():
    simulation, pipeline = simulate(), wheelless()
    results = feed(pipeline, records_of(simulation))
    assert len(published(results)) == len(errors(simulation, results)) == 60
    assert errors(simulation, results).max() < 0.03
    assert step_errors(simulation, results).max() < 0.02
    for result in results:
        assert rigid.planar(rigid.multiply(result.map_to_odom, result.odom)) == pytest.approx(result.pose)
    assert not pipeline.dropped
    assert not pipeline.events


def test_odometry_on_tf_is_ignored():
    simulation = simulate(2)
    plain, heard = (
        feed(wheelless(), records) for records in (records_of(simulation), with_start(simulation))
    )
    assert [(r.pose, r.odom) for r in plain] == [(r.pose, r.odom) for r in heard]


def test_a_lidar_is_required():
    with pytest.raises(InputError, match=r"use_odometry is false.*lidar"):
        wheelless(scan_topic="", pose0="pose")


def test_the_covariances_hold_the_truth():
    """Squared Mahalanobis distances, whose mean would be 3 if the covariances were exact."""
    velocities, drifts = [], []
    for seed in range(5):
        simulation = scenarios.tour(scenarios.OFFICE, seed, 8, LIDAR)
        truth, results = simulation.truth.at, published(feed(wheelless(), records_of(simulation)))
        for result in results:
            time, output = time_of(result), result.own_odometry
            error = np.divide(se2.between(truth(time - 0.01), truth(time + 0.01)), 0.02) - output.velocity
            velocities.append(error @ np.linalg.solve(output.velocity_covariance, error))
        error = np.subtract(se2.between(truth(time_of(results[0])), truth(time)), rigid.planar(result.odom))
        drifts.append(error @ np.linalg.solve(output.pose_covariance, error))
    assert 0.2 < np.mean(velocities) < 3
    assert np.mean(np.array(velocities) < 7.81) > 0.93
    assert max(drifts) < 7.81
    assert np.sqrt(output.pose_covariance.diagonal()).max() < 0.2


@pytest.mark.parametrize(
    "command",
    [
        lambda pipeline: pipeline.set_pose((3.0, 4.0, 1.0)),
        lambda pipeline: pipeline.relocalize(),
        lambda pipeline: pipeline.set_map(scenarios.WAREHOUSE.map()),
        lambda pipeline: pipeline.resume(pipeline.export(), trusted=False),
    ],
    ids=["a wrong pose", "a search", "a wrong map", "a saved posterior"],
)
def test_no_command_makes_odometry_jump_or_pause(command):
    simulation, pipeline = simulate(), wheelless()
    before, after = split(records_of(simulation), 3)
    results = feed(pipeline, before, flush=False)
    command(pipeline)
    results += feed(pipeline, after)
    assert len(published(results)) == 60
    assert step_errors(simulation, results).max() < 0.1  # One step of 8 cm may go unmeasured.


def test_odometry_runs_before_there_is_a_map_and_carries_the_given_pose():
    simulation, pipeline = simulate(), wheelless()
    before, after = split(records_of(simulation, with_map=False), 4)
    early = feed(pipeline, before, flush=False)
    assert {result.status for result in early} == {Status.WAITING}
    pipeline.set_map(office_map())
    results = early + feed(pipeline, after)
    assert len(published(results)) == 60
    assert step_errors(simulation, results).max() < 0.02
    assert len(errors(simulation, results)) == 20
    assert errors(simulation, results).max() < 0.03


def test_odometry_runs_while_a_pose_is_awaited_which_is_then_advanced_from_its_stamp():
    simulation, pipeline = simulate(), wheelless(always_reset_initial_pose=True)
    click = messages.initial_pose(2.0, simulation.truth.at(2.0), (0.03, 0.03, 0.01))._replace(time=4.0)
    results = feed(pipeline, no_odometry(simulation.records(click)))
    assert len(published(results)) == 60
    assert len(errors(simulation, results)) == 20
    assert errors(simulation, results).max() < 0.03


def test_odometry_is_smooth_and_published_through_a_kidnapping():
    simulation = scenarios.kidnapping(0, after=4)
    results = feed(wheelless(), records_of(simulation))
    assert Status.LOST in {result.status for result in results}
    assert published(results) == results
    assert np.linalg.norm(np.diff([result.odom[:2] for result in results], axis=0), axis=1).max() < 0.2
    assert errors(simulation, results[-1:])[0] < 0.05


def test_late_scans_and_a_second_lidar_leave_odometry_smooth():
    rear = replace(LIDAR, topic="/rear", frame="rear", phase=0.06, latency=0.13)
    simulation = simulate(sensors=(LIDAR, rear))
    results = feed(wheelless(scan1="rear"), late_scan(records_of(simulation), at=3, delay=0.5))
    assert sum(not result.fresh for result in results) > 50
    assert step_errors(simulation, results).max() < 0.03
    assert errors(simulation, results).max() < 0.03


def test_other_sensors_wait_for_the_lidar():
    source = PoseSource()
    simulation, pipeline = (
        simulate(sensors=(replace(LIDAR, latency=0.08), source)),
        wheelless(pose0=source.topic),
    )
    results = feed(pipeline, records_of(simulation))
    assert {result.source for result in results} == {"scan0", "pose0"}
    assert results == sorted(results, key=lambda result: result.stamp_ns)
    assert step_errors(simulation, results).max() < 0.03


@pytest.mark.parametrize("which", [0, 30])
@pytest.mark.parametrize("lead", [5, 1e6])
def test_a_stamp_from_the_future_is_dropped(which, lead):
    simulation, pipeline = simulate(), wheelless()
    records = records_of(simulation)
    scan = on("/scan", records)[which]
    results = feed(pipeline, [restamped(r, r.time + lead) if r is scan else r for r in records])
    assert pipeline.dropped == {"wild_stamp": 1}
    assert len(errors(simulation, results)) == 59
    assert errors(simulation, results).max() < 0.03


def test_a_recording_that_loops_starts_afresh_and_odometry_carries_on():
    simulation, pipeline = simulate(4), wheelless()
    records = by_arrival(records_of(simulation))
    results = feed(pipeline, records + on("/scan", records))
    assert results[-1].epoch == 1
    assert errors(simulation, results[-1:])[0] < 0.03
    assert np.linalg.norm(np.diff([r.odom[:2] for r in published(results)], axis=0), axis=1).max() < 0.2


@pytest.mark.parametrize("fault", [Blackout, Blindness, Freeze, Garble])
def test_odometry_stops_with_its_lidar_and_resumes_where_it_stopped(fault):
    truth = drive(office().route, duration=3).then_park(14)
    simulation = simulate(sensors=(replace(LIDAR, faults=(fault(2.0, 10.0),)),), truth=truth)
    results = feed(wheelless(), records_of(simulation))
    assert not [result for result in published(results) if 4.1 < time_of(result) < 12]
    assert not [result for result in results if result.pose and 6.2 < time_of(result) < 12]
    assert np.linalg.norm(np.diff([r.odom[:2] for r in published(results)], axis=0), axis=1).max() < 0.2
    assert published(results)[-1] is results[-1]


def test_a_lidar_that_freezes_while_parked_is_noticed():
    pipeline = wheelless()
    simulation = replace(parked(8), sensors=(replace(LIDAR, faults=(Freeze(3.0, 10.0),)),))
    assert feed(pipeline, records_of(simulation))[-1].status is Status.WAITING
    assert "frozen" in pipeline.dropped


def test_a_simulated_lidar_without_noise_may_repeat_itself():
    moving = drive(office().route, duration=3)
    simulation = simulate(
        sensors=(replace(LIDAR, noise=0.0),), truth=park(moving.at(0), 1).then(moving).then_park(5)
    )
    results = feed(wheelless(), records_of(simulation))
    assert {result.status for result in results} == {Status.TRACKING}
    assert published(results) == results
