"""The node in a point-cloud map."""

import time
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from pipeline.in_space import LIDAR, error, map_file, on_a_slope, true_pose
from rclpy.qos import ReliabilityPolicy
from ros.robot import office, seconds

from ckis_ros.geometry import rigid
from ckis_ros.pipeline.results import nanoseconds
from ckis_ros.ros.interfaces import load, qos
from ckis_ros.simulation import messages
from ckis_ros.simulation.spatial.imu import Imu


def play(robot, records, until, without=()):
    """Sends each cloud once the last has been answered."""
    for record in records:
        if record.topic not in without:
            robot.transmitter.send(record)
        if record.topic == "/points":
            stamp = nanoseconds(record.message.header.stamp)
            robot.set_clock(record.time)
            robot.spin_until(
                time.monotonic() + (2.0 if robot.status == "tracking" else 0.1),
                lambda stamp=stamp: (
                    (last := robot.last("amcl_pose")) and nanoseconds(last.header.stamp) == stamp
                ),
            )
            if record.time >= until:
                return stamp


def reliabilities(robot):
    subscriptions = robot.node.get_subscriptions_info_by_topic(f"/{robot.namespace}/points")
    return [one.qos_profile.reliability for one in subscriptions]


def test_a_lidar_and_an_imu_alone_give_full_poses(new_robot):
    simulation = on_a_slope(6, (replace(LIDAR, driver="ouster"),), odometry=None, imu=Imu())
    robot = new_robot(listen=("map_cloud", "odom", "particle_cloud", "posterior_markers", "pose_quantiles"))
    robot.launch({"map_file": map_file(), "use_odometry": False, "imu_topic": "imu"})
    robot.transmitter.send(messages.occupancy_grid(0.0, office().map))  # As Nav2's map server would.
    records = simulation.records()
    robot.transmitter.send(next(records))
    robot.connect("/points", "/imu", "/initialpose")
    robot.wait_for_log("Ready to localize")
    robot.wait_for(lambda: robot.heard["map_cloud"], "the thinned map")
    shown = np.frombuffer(robot.last("map_cloud").data, np.float32).reshape(-1, 3)
    assert len(shown) > 10_000
    assert np.linalg.norm(shown - simulation.truth.at(0)[:3], axis=1).min() < 0.5

    robot.transmitter.send(messages.initial_pose(0, true_pose(simulation)[:3]))
    robot.wait_for_log("the first cloud will show its height and tilt")
    play(robot, records, 2.5)
    values = robot.diagnostics()[1]
    assert (robot.status, values["dropped"], values["imu_acceleration_in_g"]) == ("tracking", "0", "0")
    poses = robot.messages("amcl_pose")
    assert len(poses) >= 18
    for message in poses:
        pose = rigid.from_fields(message.pose.pose.position, message.pose.pose.orientation)
        assert np.less(error(simulation, nanoseconds(message.header.stamp), pose), (0.1, 1)).all()
        assert np.linalg.eigvalsh(message.pose.covariance.reshape(6, 6))[0] > 0
    link, odom = robot.corrections()[-1].transform, robot.last("odom").pose.pose
    by_tf = rigid.multiply(
        rigid.from_fields(link.translation, link.rotation), rigid.from_fields(odom.position, odom.orientation)
    )
    assert by_tf[:3] == pytest.approx(pose[:3])
    assert rigid.angle_between(by_tf, pose) < 1e-6
    low, _, high = (one.position.z for one in robot.last("pose_quantiles").poses)
    assert low < pose[2] < high < low + 0.5
    assert robot.last("particle_cloud").particles[0].pose.position.z == pytest.approx(pose[2], abs=0.3)
    assert robot.last("posterior_markers").markers[0].pose.position.z == pytest.approx(pose[2], abs=0.3)

    # The IMU dies half way through a sweep, and no later cloud comes to end the wait for it.
    stamp = play(robot, (r for r in records if r.topic != "/imu" or r.time < 2.87), 2.9)
    assert nanoseconds(robot.last("amcl_pose").header.stamp) == stamp

    # A new session keeps the map, and takes clouds reliably where they are sent so.
    assert robot.set(imu_topic="").successful
    robot.wait_for(lambda: reliabilities(robot) == [ReliabilityPolicy.RELIABLE], "a reliable subscription")
    play(robot, records, 5.5, without=["/imu"])
    assert robot.status == "tracking"
    assert seconds(robot.last("amcl_pose")) > 5.3
    assert "Using a map of" in robot.log
    assert "cells of 0.05 m" not in robot.log


def test_what_is_wrong_with_the_set_up_is_named(robot, tmp_path):
    (tmp_path / "damaged.pcd").write_text("# .PCD v0.7\nnonsense\n")
    robot.launch({"autostart_node": False, "map_file": tmp_path / "absent.pcd"})
    assert not robot.change("configure")
    assert "cannot read map" in robot.log
    if not find_spec("livox_ros_driver2"):
        assert robot.set(map_file=str(tmp_path / "damaged.pcd"), livox0="livox/lidar").successful
        assert not robot.change("configure")
        assert "source the workspace that has the package livox_ros_driver2" in robot.log

    cloud = load("sensor_msgs/msg/PointCloud2")
    robot.node.create_publisher(cloud, "ouster/points", qos(5, reliable=False))
    assert robot.set(map_file=str(tmp_path / "damaged.pcd"), livox0="").successful
    assert robot.change("configure", "activate")
    robot.wait_for_log("Dropped a map: map")
    robot.wait_for_log(f"/points, but there is /{robot.namespace}/ouster/points (for cloud0)")
    assert "a usable map (map" in robot.diagnostics()[0].message
