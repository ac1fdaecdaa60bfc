"""Runs in three dimensions as messages, as a bag, and as a Trace."""

import json
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ckis_ros.files.clouds import read_cloud
from ckis_ros.geometry.rigid import from_planar, invert, multiply, planar
from ckis_ros.geometry.space import SPACE
from ckis_ros.localization.estimate import Status
from ckis_ros.pipeline.inputs.point_times import TIME_FIELDS, seconds_from_stamp
from ckis_ros.pipeline.results import Result, nanoseconds
from ckis_ros.simulation import messages
from ckis_ros.simulation.spatial import drivers, scenarios
from ckis_ros.simulation.spatial.imu import Imu
from ckis_ros.simulation.spatial.lidar import Lidar, NonRepeating, Spinning
from ckis_ros.simulation.spatial.run import UTM
from ckis_ros.simulation.trace import against_truth

XYZ = "x 0 7, y 4 7, z 8 7"
#: From the drivers' sources: each field's name, offset and datatype; the point step; the height and width.
LAYOUTS = {
    "velodyne": (f"{XYZ}, intensity 12 7, ring 16 4, time 18 7", 22, (900, 16)),
    "ouster": (
        f"{XYZ}, intensity 16 7, t 20 6, reflectivity 24 4, ring 26 4, ambient 28 4, range 32 6",
        48,
        (16, 900),
    ),
    "hesai": (f"{XYZ}, intensity 12 7, ring 16 4, timestamp 18 8", 26, (1, 14400)),
    "robosense": (f"{XYZ}, intensity 12 7, ring 16 4, timestamp 18 8", 26, (900, 16)),
    "livox": (f"{XYZ}, intensity 12 7, tag 16 2, line 17 2, timestamp 18 8", 26, (1, 14400)),
}


def outdoors(*lidars, **more):
    """Where some rays meet nothing."""
    return replace(scenarios.slope(0, duration=0.35), lidars=lidars, **more)


def on(topic, records):
    return [record.message for record in records if record.topic == topic]


def columns(cloud):
    kinds = {2: "u1", 4: "<u2", 6: "<u4", 7: "<f4", 8: "<f8"}
    count, data = cloud.height * cloud.width, bytes(cloud.data)
    assert len(data) == count * cloud.point_step == cloud.height * cloud.row_step
    return {
        f.name: np.ndarray(count, kinds[f.datatype], data, f.offset, cloud.point_step) for f in cloud.fields
    }


def seconds(header):
    return (nanoseconds(header.stamp) - messages.nanoseconds(0)) / 1e9


def assert_holds(sweep, points, times):
    """That the points which returned are the sweep's, at its times."""
    returned = np.abs(points).sum(axis=1) > 0
    assert 0 < np.count_nonzero(returned) == len(sweep.points) < len(points)
    distances, which = KDTree(sweep.points).query(points[returned])
    assert distances.max() == 0
    assert times[returned] == pytest.approx(sweep.stamp + sweep.times[which], abs=1e-6)


@pytest.mark.parametrize("driver", LAYOUTS)
def test_a_cloud_has_its_drivers_layout_and_every_point_at_its_time(driver):
    simulation = outdoors(Lidar(driver=driver))
    cloud, sweep = on("/points", simulation.records())[1], list(simulation.sweeps())[1]
    fields = ", ".join(f"{field.name} {field.offset} {field.datatype}" for field in cloud.fields)
    assert (fields, cloud.point_step, (cloud.height, cloud.width)) == LAYOUTS[driver]
    assert seconds(cloud.header) == pytest.approx(0.213 if driver == "velodyne" else 0.113, abs=2e-4)

    values = columns(cloud)
    (name,) = set(values) & set(TIME_FIELDS)
    first = {"velodyne": -0.1, "ouster": 0, "livox": messages.nanoseconds(0.113)}.get(
        driver, messages.EPOCH + 0.113
    )
    assert values[name].min() == pytest.approx(first, rel=1e-15, abs=2e-4)
    times = seconds_from_stamp(values[name], np.arange(14400), nanoseconds(cloud.header.stamp))
    assert_holds(sweep, np.column_stack([values[axis] for axis in "xyz"]), seconds(cloud.header) + times)


def test_a_plain_cloud_holds_the_returns_alone():
    simulation = outdoors(Lidar(driver="plain", skewed=False))
    values, sweep = columns(on("/points", simulation.records())[0]), next(simulation.sweeps())
    assert np.array_equal(np.column_stack(list(values.values())), sweep.points)
    assert not sweep.times.any()


def test_records_arrive_in_order_and_tf_may_lie_about_the_imu():
    wrong = from_planar((0.0, 0.0, 3.0))
    simulation = outdoors(Lidar(), imu=Imu(told_mount=wrong, clock_offset=-0.05))
    records = list(simulation.records(odom_topic=True))
    assert np.diff([record.time for record in records]).min() >= 0
    mounts = {link.child_frame_id: messages.placement_of(link) for link in records[0].message.transforms}
    assert mounts == {"lidar": Lidar().mount, "imu": wrong}

    honest = replace(simulation, imu=Imu())
    for message, sample in zip(on("/imu", records), honest.imu_samples(), strict=True):
        assert seconds(message.header) == pytest.approx(sample.time - 0.05)
        assert list(vars(message.angular_velocity).values()) == sample.angular_velocity.tolist()
        assert list(vars(message.linear_acceleration).values()) == sample.acceleration.tolist()


def test_tf_and_odometry_carry_what_the_wheels_count():
    simulation = replace(scenarios.tunnel(0, duration=5), lidars=())
    records, last = list(simulation.records(odom_topic=True)), list(simulation.odometry_samples())[-5]
    link, odometry = on("/tf", records)[-5].transforms[0], on("/odom", records)[-5]
    assert messages.placement_of(link) == pytest.approx(last.pose)
    assert odometry.pose.pose.position.x == pytest.approx(planar(last.pose)[0])
    assert odometry.twist.twist.linear.x == pytest.approx(1, abs=0.25)


def test_rclpy_takes_the_messages():
    pytest.importorskip("rclpy")
    from rclpy.serialization import deserialize_message, serialize_message

    from ckis_ros.demo.transmitter import Transmitter

    simulation = outdoors(Lidar(driver="ouster", pattern=Spinning(firings=60)), imu=Imu())
    sent, received = {record.topic: record for record in simulation.records(odom_topic=True)}, {}
    for topic, record in sent.items():
        message = Transmitter(None).convert(record)
        received[topic] = deserialize_message(serialize_message(message), type(message))
    assert np.array_equal(columns(received["/points"])["t"], columns(sent["/points"].message)["t"])
    assert received["/imu"].linear_acceleration.z == sent["/imu"].message.linear_acceleration.z


def test_a_saved_run_opens_as_a_recording_does(tmp_path):
    pytest.importorskip("rosbags")
    from ckis_ros.replay.bags.bag import Bag
    from ckis_ros.replay.demo import save_run

    livox = Lidar(
        "/livox/lidar", "livox", pattern=NonRepeating(firings=300), driver="livox_custom", phase=0.04
    )
    simulation = outdoors(Lidar(), livox, imu=Imu(), map_frame=UTM, map_spacing=0.5)
    save_run(tmp_path, simulation)

    with Bag(tmp_path / "bag") as bag:
        assert bag.topics["/livox/lidar"].type == drivers.LIVOX_CUSTOM
        assert {name: topic.count for name, topic in bag.topics.items()} == {
            "/tf_static": 1,
            "/tf": 12,
            "/imu": 71,
            "/points": 3,
            "/livox/lidar": 3,
        }
        *_, custom = next(bag.read(["/livox/lidar"]))
    sweep = next(sweep for sweep in simulation.sweeps() if sweep.lidar is livox)
    assert (nanoseconds(custom.header.stamp), len(custom.points)) == (messages.nanoseconds(0.04), 1200)
    table = np.column_stack([custom.points[name] for name in ("x", "y", "z", "offset_time")])
    assert_holds(sweep, table[:, :3], 0.04 + table[:, 3] / 1e9)

    cloud = read_cloud(tmp_path / "map.pcd")
    assert np.abs(cloud.origin + cloud.points - simulation.map).max() < 1e-3
    reference = np.loadtxt(tmp_path / "reference.tum")
    truth = simulation.truth.table(reference[:, 0] - messages.EPOCH)
    assert len(reference) == 6
    assert reference[:, 1:4] == pytest.approx(truth[:, :3], abs=1e-5)
    assert np.abs(np.sum(reference[:, 4:] * truth[:, 3:], axis=1)) == pytest.approx(1, abs=1e-8)
    start = json.loads((tmp_path / "info.json").read_text())["initial_pose"]
    assert start[:3] == pytest.approx(simulation.truth.at(0)[:3], abs=1e-6)
    assert start[3:] == pytest.approx(Rotation.from_quat(simulation.truth.at(0)[3:]).as_euler("xyz"))


@pytest.mark.parametrize(("height", "inside"), [(0.27, True), (0.29, False)])
def test_a_trace_in_space_counts_height_and_tilt(height, inside):
    """With σ = 0.1 m, the 95% ellipsoid reaches 0.2795 m."""
    simulation, results = scenarios.swung(0, duration=5), []
    rolled = (0.0, 0.0, 0.0, math.sin(0.01), 0.0, 0.0, math.cos(0.01))
    for time in (3.0, 4.0, 5.0):
        odom = multiply(invert(UTM), simulation.truth.at(time))
        seen = multiply(multiply(from_planar((0, 0, 0), height), simulation.truth.at(time)), rolled)
        pose, correction = SPACE.from_rigid(seen), multiply(seen, invert(odom))
        posterior = SimpleNamespace(
            pose=pose, covariance=0.01 * np.eye(6), quantiles=np.array([pose]), weights=[1], modes=[1]
        )
        results.append(
            Result(messages.nanoseconds(time), "", Status.TRACKING, posterior, 1, pose, correction, odom)
        )
    trace = against_truth(simulation, results)
    assert trace.rmse == pytest.approx(height)
    assert trace.rotation_rmse_deg == pytest.approx(math.degrees(0.02))
    assert trace.sigma == pytest.approx(0.1 * math.sqrt(3))
    assert trace.in_ellipse.tolist() == [inside] * 3
