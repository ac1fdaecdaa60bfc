"""With `use_odometry: false` the node gives Nav2 its odometry too."""

import math

import numpy as np
from ros.robot import planar, pose_of, seconds

from ckis_ros.geometry.se2 import between, compose


def drive(robot, duration):
    """Sends scans alone, and keeps in step with the odometry that answers them."""
    end = robot.time + duration
    while robot.time < end:
        robot.drive(0.1, without=("/tf",))


def links(robot, parent):
    sent = (transform for message in robot.messages("/tf") for transform in message.transforms)
    return {seconds(t): t for t in sent if t.header.frame_id == parent}


def test_odometry_is_continuous_from_before_the_map_and_over_the_lifecycle(new_robot):
    robot = new_robot(listen=("odom",))
    robot.launch({"use_odometry": False})
    robot.join()
    drive(robot, 1.5)
    robot.wait_for(lambda: robot.last("odom"), "odometry without a map")
    assert robot.status == "waiting"
    robot.send_map()
    robot.send_pose()
    robot.drive_until(lambda: robot.status == "tracking", without=("/tf",))
    drive(robot, 2)

    assert robot.change("deactivate")
    paused = robot.time
    drive(robot, 1)
    assert seconds(robot.last("odom")) <= paused
    assert robot.change("activate")
    drive(robot, 1)
    assert robot.change("deactivate", "cleanup", "configure", "activate")
    robot.connect("/scan")
    drive(robot, 1)
    robot.drive_until(lambda: robot.status == "tracking", without=("/tf",))
    drive(robot, 1)
    assert robot.error() < 0.05

    truth, odometry = robot.simulation.truth.at, robot.messages("odom")
    first, last = odometry[0], odometry[-1]
    assert (last.header.frame_id, last.child_frame_id) == ("odom", "base_footprint")
    travel = between(truth(seconds(first)), truth(seconds(last)))
    assert math.hypot(*travel[:2]) > 3
    assert math.dist(between(pose_of(first), pose_of(last))[:2], travel[:2]) < 0.4  # Less the reset's scans.
    speed = between(truth(seconds(last) - 0.1), truth(seconds(last)))[0] / 0.1
    assert abs(last.twist.twist.linear.x - speed) < 0.1
    for covariance in (last.pose.covariance, last.twist.covariance):
        assert 0 < np.reshape(covariance, (6, 6)).diagonal()[[0, 1, 5]].max() < 0.5

    pose = robot.messages("amcl_pose")[-2]
    stamp = seconds(pose)
    correction = min(links(robot, "map").items(), key=lambda item: abs(item[0] - stamp - 1))[1].transform
    base = links(robot, "odom")[stamp].transform
    by_tf = compose(*(planar(link.translation, link.rotation) for link in (correction, base)))
    assert math.dist(by_tf[:2], pose_of(pose)[:2]) < 1e-6
    assert "Another node" not in robot.log

    robot.drive(1)  # Now with the wheels' transform too.
    robot.wait_for_log("Another node also sends odom → base_footprint")
    assert robot.error() < 0.05


def test_without_a_lidar_it_refuses_to_configure(robot):
    robot.launch({"use_odometry": False, "scan_topic": "", "pose0": "pose", "autostart_node": False})
    assert not robot.change("configure")
    assert "a lidar has to supply the motion" in robot.log
