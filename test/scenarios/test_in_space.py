"""Whole runs in a point-cloud map, through the Pipeline."""

import json
from dataclasses import replace

import numpy as np
import pytest

from ckis_ros.geometry import rigid, se3
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.simulation.messages import Message
from ckis_ros.simulation.spatial import scenarios, worlds
from ckis_ros.simulation.spatial.imu import Imu
from ckis_ros.simulation.spatial.lidar import Lidar, NonRepeating
from ckis_ros.simulation.spatial.motion import Pace, drive
from ckis_ros.simulation.spatial.run import TILTED, UTM, Patch, Simulation
from ckis_ros.simulation.trace import command, localize, localize_from, pipeline_for, true_pose

SEEDS = range(3)


def assert_drives_on(trace, metres=0.03, degrees=0.3):
    assert trace.published.all()
    assert trace.rmse < metres
    assert trace.rotation_rmse_deg < degrees
    assert trace.in_ellipse.mean() > 0.88


@pytest.mark.parametrize("seed", SEEDS)
def test_a_lidar_alone_is_followed_while_carried(seed):
    assert_drives_on(localize(scenarios.steady(seed, duration=12)))


@pytest.mark.parametrize(("seed", "in_g"), [(0, False), (1, True)])
def test_an_imu_follows_a_swing_and_its_biases_are_learned(seed, in_g):
    simulation = replace(scenarios.swung(seed, duration=12), imu=Imu(in_g=in_g))
    pipeline = pipeline_for(simulation)
    assert_drives_on(localize(simulation, pipeline=pipeline), 0.01, 0.1)
    *_, last = simulation.imu_samples()
    to_base, found = rigid.matrix(simulation.imu.mount)[:3, :3], pipeline.calibration["imu"]
    assert (found["in_use"], found["acceleration_in_g"]) == (1, in_g)
    assert [found[f"gyro_bias_{a}_rad_s"] for a in "xyz"] == pytest.approx(to_base @ last.gyro_bias, abs=2e-3)
    forces = [found[f"acceleration_bias_{a}_m_s2"] for a in "xyz"]
    assert forces == pytest.approx(to_base @ last.accelerometer_bias, abs=0.06)
    assert not pipeline.miscalibrations


def test_a_wrong_imu_is_named_and_does_no_harm():
    right = scenarios.swung(0, duration=12)
    unaided = pipeline_for(alone := replace(right, imu=None))
    without = localize(alone, pipeline=unaided)
    turned = [rigid.multiply(se3.to_rigid((0, 0, 0, 0, roll, 0)), right.imu.mount) for roll in (0.15, np.pi)]
    for kind, figure, size, imu in [
        ("mount", "mount_error_deg", np.degrees(0.15), Imu(told_mount=turned[0])),
        ("mount", "mount_error_deg", 180, Imu(told_mount=turned[1])),
        ("clock", "time_offset_s", -0.03, Imu(clock_offset=0.03)),
    ]:
        pipeline = pipeline_for(wrong := replace(right, imu=imu), map_from=unaided)
        assert_drives_on(
            localize(wrong, pipeline=pipeline), 1.25 * without.rmse, 1.25 * without.rotation_rmse_deg
        )
        assert [one.kind for one in pipeline.miscalibrations] == [kind]
        assert pipeline.calibration["imu"][figure] == pytest.approx(size, rel=0.15)


def test_planar_wheels_climb_a_ramp_with_two_lidars():
    rear = Lidar(
        "/rear", "rear", se3.to_rigid((-0.3, 0, 3.0, 0.5, 0, 0.3)), NonRepeating(), "livox", phase=0.06
    )
    simulation = replace(scenarios.ramp(0, duration=20), lidars=(Lidar(), rear))
    pipeline = pipeline_for(simulation)
    trace = localize(simulation, pipeline=pipeline)
    assert_drives_on(trace)
    assert np.ptp(trace.truth[:, 3]) > 1
    assert not pipeline.events


@pytest.mark.parametrize("frame", [TILTED, UTM], ids=["tilted", "UTM"])
def test_a_rough_planar_pose_is_enough_on_a_slope(frame):
    simulation = replace(scenarios.slope(0, duration=4), map_frame=frame)
    x, y, yaw, *_ = true_pose(simulation)
    assert_drives_on(
        localize_from(simulation, (x + 0.5, y - 0.4, yaw + 0.2), covariance=np.diag([0.25, 0.25, 0.07]))
    )


def test_a_run_may_start_at_speed():
    world = worlds.yard(0)
    trace = localize(Simulation(world, drive(world, 4, Pace(6.0, rest=None))))
    assert not trace.confidently_wrong.any()
    assert_drives_on(trace.during(0.5), 0.05, 0.5)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_kidnapping_is_noticed_and_mended(seed):
    trace = localize(scenarios.kidnapped(seed, duration=10, at=4))
    assert trace.leaves_tracking(4) < 0.5
    assert trace.settles(4, within=0.1) < 5
    assert not trace.during(4.5).misleading.any()


@pytest.mark.parametrize("differing", [0.0, 1.0])
def test_the_right_floor_is_chosen_or_none(differing):
    traces = [localize_from(scenarios.two_floors(seed, 8, differing), None) for seed in range(2)]
    for trace in traces:
        assert (trace.error[trace.published] < 0.1).all()
        assert trace.status[-1] == ("tracking" if differing else "ambiguous")


@pytest.mark.parametrize("scenario", [scenarios.changed, scenarios.unmapped])
def test_it_drives_on_without_wheels_where_the_map_fails(scenario):
    assert_drives_on(localize(replace(scenario(0, duration=24), odometry=None)), 0.1, 1.0)


def test_in_a_tunnel_the_spread_grows_along_it_alone():
    trace = localize(scenarios.tunnel(0, duration=15))
    assert trace.published.all()
    assert trace.in_ellipse.all()
    along, across, up = np.sqrt(trace.covariance[-1].diagonal()[[0, 1, 3]])
    assert along > 0.3
    assert max(across, up) < 0.05


def spoiled(change):
    """A stream edit that changes the points (n, 3) of the sweeps from 3 s to 4.3 s in place."""

    def edit(records):
        rng = np.random.default_rng(0)
        for record in records:
            if record.topic == "/points" and 3 < record.time < 4.3:
                cloud, data = record.message, bytearray(record.message.data)
                change(
                    np.ndarray((cloud.width * cloud.height, 3), np.float32, data, 0, (cloud.point_step, 4)),
                    rng,
                )
                record = record._replace(message=Message(**{**vars(cloud), "data": bytes(data)}))
            yield record

    return edit


def test_garbled_sweeps_are_the_lidars_fault_and_cost_no_transform():
    def garble(points, rng):
        points *= rng.uniform(0.2, 3.0, (len(points), 1))

    simulation = replace(scenarios.kidnapped(0, duration=8, at=7.5), edits=(spoiled(garble),))
    pipeline = pipeline_for(simulation)
    trace = localize(simulation, pipeline=pipeline).during(0, 7.4)
    assert trace.published.all()
    assert trace.error.max() < 0.3
    assert trace.error[-1] < 0.03
    assert "sensor_fault" in [event.kind for event in pipeline.events]


def test_a_covered_lidar_leaves_the_pose_to_the_wheels():
    def cover(points, rng):
        points *= 0.4 / np.linalg.norm(points, axis=1, keepdims=True)

    trace = localize(replace(scenarios.kidnapped(1, duration=8, at=7.5), edits=(spoiled(cover),))).during(
        0, 7.4
    )
    assert trace.error.max() < 0.15


@pytest.mark.parametrize("seed", SEEDS)
def test_no_wrong_pose_follows_a_long_gap_in_the_sweeps(seed):
    def drop(records):
        return (record for record in records if not 3 < record.time < 10)

    trace = localize(replace(scenarios.steady(seed, duration=13), edits=(drop,)))
    assert not trace.confidently_wrong.any()
    assert trace.settles(10, within=0.1) < 2


@pytest.mark.parametrize("seed", SEEDS)
def test_a_start_where_the_map_is_blank_is_not_traded_for_a_look_alike(seed):
    simulation = scenarios.unmapped(seed, duration=10)
    trace = localize(replace(simulation, unmapped=Patch(*true_pose(simulation)[:2], 9.0)))
    assert trace.published.all()
    assert not (trace.misleading | trace.confidently_wrong).any()


def test_a_lidar_that_looks_up_is_found_in_a_map_with_no_ceiling():
    simulation = replace(
        scenarios.steady(0, duration=5), lidars=(replace(scenarios.HAND_HELD, pattern=NonRepeating()),)
    )
    vars(simulation)["map"] = simulation.map[simulation.map[:, 2] < 2.2]
    trace = localize_from(simulation, true_pose(simulation)[:3])
    assert trace.published[-1]
    assert trace.error[trace.published].max() < 0.4


def test_a_wrong_given_pose_is_found_out():
    simulation = scenarios.steady(0, duration=5)
    x, y, *others = true_pose(scenarios.steady(0, duration=12), 11.0)
    trace = localize_from(simulation, (x, y, *others))
    assert trace.settles(0, within=0.1) < 3


def test_a_planar_pose_with_no_floor_under_it_is_named():
    simulation = scenarios.steady(0, duration=3)
    pipeline = pipeline_for(simulation, Parameters({"auto_relocalize": False}))
    assert not localize_from(simulation, (500.0, 500.0, 0.0), pipeline=pipeline).published.any()
    assert "fits a floor at the given pose" in pipeline.diagnostics().message


def test_a_saved_pose_picks_the_floor_if_the_robot_stood_still():
    simulation = scenarios.two_floors(1, duration=0.9, differing=0.0)
    before = pipeline_for(simulation)
    localize(simulation, pipeline=before)
    saved = json.loads(json.dumps(before.export()))
    resume = command(0.0, lambda pipeline: pipeline.resume(saved, trusted=False))
    trace = localize(simulation, resume, given_pose=False, pipeline=pipeline_for(simulation, map_from=before))
    assert trace.status[-1] == "tracking"
    assert trace.error[-1] < 0.05
