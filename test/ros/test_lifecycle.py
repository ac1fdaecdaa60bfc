"""Transitions, the bond, signals and restarts."""

import fcntl
import math
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest
from bond.msg import Status
from ros.robot import office, planar, seconds

from ckis_ros.geometry.se2 import compose
from ckis_ros.ros import compiler
from ckis_ros.simulation import worlds
from ckis_ros.simulation.motion import park
from ckis_ros.simulation.run import Simulation

HOLD_KERNELS = """\
import os, sys, time

def hold(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".nbc"):
        while not os.path.exists(os.path.join(os.path.dirname(__file__), "go")):
            time.sleep(0.05)

sys.addaudithook(hold)
"""


def start_pose(robot):
    x, y, yaw = robot.simulation.truth.at(0)
    return {"set_initial_pose": True, "initial_pose.x": x, "initial_pose.y": y, "initial_pose.yaw": yaw}


def test_it_publishes_only_while_active(robot):
    robot.launch({"autostart_node": False})
    assert robot.state() == "unconfigured"
    assert "lifecycle manager" in robot.diagnostics()[0].message
    assert not robot.change("activate")  # rclpy alone would crash.
    assert robot.change("configure")
    robot.connect("/tf", "/scan", "/initialpose")
    robot.send_map()
    robot.send_pose()
    robot.drive(1.5)
    assert (robot.status, robot.heard["amcl_pose"], robot.corrections()) == ("waiting", [], [])

    assert robot.change("activate")
    robot.drive_until_tracking()
    assert robot.error(robot.messages("amcl_pose")[0]) < 0.05  # The pose was kept, and moved with the robot.

    assert robot.change("deactivate")
    robot.wait_for(lambda: robot.status == "waiting", "the status")
    paused = robot.time
    robot.drive(1.5)
    assert seconds(robot.last("amcl_pose")) <= paused
    assert robot.change("activate")
    robot.drive_until_tracking()

    assert robot.change("deactivate", "cleanup", "unconfigured_shutdown")
    assert robot.state() == "finalized"
    robot.wait_for(lambda: not robot.node.count_publishers("amcl_pose"), "the publishers to go")
    assert robot.stop() == 0


def test_a_reset_keeps_the_pose_and_its_spread_unless_told_not_to(robot):
    robot.localize({**start_pose(robot), "auto_relocalize": False, "save_pose_rate": 0})
    robot.drive(5)
    before, count = robot.last("amcl_pose"), len(robot.heard["amcl_pose"])
    assert robot.change("deactivate", "cleanup", "configure", "activate")
    robot.drive_until_tracking()
    after = robot.messages("amcl_pose")[count + 1]
    assert robot.error(after) < 0.1
    # The map's own error is learned afresh, from that of a map made by SLAM.
    assert before.pose.covariance[0] / 2 < after.pose.covariance[0] < before.pose.covariance[0] + 0.03**2

    assert robot.set(always_reset_initial_pose=True, set_initial_pose=False).successful
    assert robot.change("deactivate", "cleanup", "configure", "activate")
    reset = robot.time
    robot.drive_until(lambda: robot.diagnostics()[1]["missing"] == "an initial pose")
    robot.drive(0.5)
    assert robot.status == "waiting"
    assert seconds(robot.last("amcl_pose")) <= reset
    robot.send_pose()
    robot.drive_until_tracking()


def test_a_robot_that_moved_during_a_reset_does_not_publish_its_old_pose(robot):
    robot.localize({"save_pose_rate": 0})
    assert robot.change("deactivate", "cleanup")
    count = len(robot.messages("amcl_pose"))
    robot.skip(8)
    assert robot.change("configure", "activate")
    robot.drive_until_tracking()
    assert max(map(robot.error, robot.messages("amcl_pose", count))) < 0.1


def test_the_start_pose_follows_odometry_while_the_kernels_are_not_ready(robot, tmp_path):
    # The node's Python imports this first. It holds the loading of kernels back until a file appears.
    (tmp_path / "sitecustomize.py").write_text(HOLD_KERNELS)
    path = os.pathsep.join([str(tmp_path), *map(os.path.abspath, sys.path)])
    robot.launch({**start_pose(robot), "pose0": "fix"}, environment={"PYTHONPATH": path})
    robot.connect("/tf", "/scan")
    robot.send_map(wait=False)
    robot.drive_until(lambda: "not compiled yet" in robot.log)
    robot.drive(4)
    (tmp_path / "go").touch()
    robot.wait_for_log("Using a map")
    robot.drive_until_tracking()
    assert max(map(robot.error, robot.messages("amcl_pose"))) < 0.2


def test_while_compiling_the_given_pose_is_sent_until_the_robot_moves(new_robot, tmp_path):
    world = worlds.office()
    parked = new_robot(Simulation(world, park(office().truth.at(0), 60)))
    moving = new_robot()
    with open(compiler.__file__, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # As if another robot were compiling, and slowly.
        for robot in (parked, moving):
            robot.launch(start_pose(robot), environment={"NUMBA_CACHE_DIR": str(tmp_path)})
            robot.connect("/tf", "/scan")
            robot.wait_for_log("to be compiled")

        parked.drive_until(lambda: len(parked.corrections()) >= 3)
        last = parked.corrections()[-1]
        correction = planar(last.transform.translation, last.transform.rotation)
        pose = compose(correction, parked.simulation.odom.at(parked.time))
        assert pose == pytest.approx(office().truth.at(0), abs=1e-3)
        assert seconds(last) <= parked.time + 1e-6
        assert (parked.status, parked.heard["amcl_pose"]) == ("waiting", [])
        assert "Another node" not in parked.log

        moving.drive(3)
        start, truth = office().truth.at(0), office().truth
        assert math.dist(truth.at(moving.time)[:2], start[:2]) > 0.5
        assert moving.corrections()
        assert all(math.dist(truth.at(seconds(one))[:2], start[:2]) < 0.4 for one in moving.corrections())
        for robot in (parked, moving):
            robot.stop()


def test_a_request_made_during_the_slow_imports_is_answered(robot, tmp_path):
    """After a respawn, Nav2's lifecycle manager hangs unless the services are back soon."""
    hold = HOLD_KERNELS.replace('"open"', '"import"').replace('".nbc"', '"numba"')
    (tmp_path / "sitecustomize.py").write_text(hold)
    path = os.pathsep.join([str(tmp_path), *map(os.path.abspath, sys.path)])
    robot.launch({"autostart_node": False}, environment={"PYTHONPATH": path})
    robot.wait_for(lambda: robot.node.count_publishers("amcl/transition_event"), "the node")
    threading.Timer(1.5, (tmp_path / "go").touch).start()
    assert not robot.change("deactivate")
    assert robot.change("configure", "activate")


def test_the_bond_forms_breaks_and_outlasts_a_large_map(new_robot):
    robot = new_robot(listen=["bond"])
    manager = robot.node.create_publisher(Status, "bond", 5)

    def ours(since=0):
        return [beat for beat in robot.messages("bond", since) if beat.instance_id != "manager"]

    robot.launch({"autostart_node": False})
    assert robot.change("configure")
    robot.spin_until(time.monotonic() + 0.5)
    assert not ours()
    assert robot.change("activate")
    robot.wait_for(ours, "a heartbeat")
    first = ours()[0]
    assert (first.id, first.active, first.heartbeat_timeout) == ("amcl", True, 4.0)

    robot.send_map(worlds.factory(300, 150).map())
    count = len(robot.heard["bond"])
    robot.wait_for(lambda: ours(count), "another heartbeat")
    assert np.diff([seconds(beat) for beat in ours()]).max() < 3  # The manager gives up at 4 s.

    assert robot.change("deactivate")
    robot.wait_for(lambda: not ours()[-1].active, "the farewell")
    assert robot.change("activate")
    robot.wait_for(lambda: ours()[-1].active, "a new bond")
    assert ours()[-1].instance_id != first.instance_id

    for active in (True, False):
        manager.publish(Status(id="amcl", instance_id="manager", active=active))
    robot.wait_for(lambda: not ours()[-1].active, "the manager's farewell to be answered")


def test_the_pose_survives_a_crash_but_a_damaged_file_is_not_used(robot, ros_home):
    def saved():
        return list(ros_home.glob(f"ckis_ros/posterior-{robot.namespace}-*.json"))

    def restart():
        robot.launch({"auto_relocalize": False})
        robot.join()
        robot.wait_for_log("Using a map")

    robot.localize()
    robot.drive(3)
    count = len(robot.heard["amcl_pose"])
    parked = time.time()
    robot.wait_for(lambda: saved() and time.time() > parked + 2.5, "the posterior to be saved")
    robot.stop(signal.SIGKILL)
    restart()
    robot.drive_until_tracking()
    assert max(robot.error(pose) for pose in robot.messages("amcl_pose", count)) < 0.1

    assert robot.stop(signal.SIGTERM) == 0
    (file,) = saved()
    file.write_bytes(file.read_bytes()[:200])
    stopped = robot.time
    restart()
    robot.drive_until(lambda: "is damaged" in robot.log)
    robot.drive(0.5)
    assert str(file) in robot.log
    assert seconds(robot.last("amcl_pose")) <= stopped


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_repeated_signals_exit_cleanly_while_compiling(robot, tmp_path, signal_number):
    robot.launch(environment={"NUMBA_CACHE_DIR": str(tmp_path)})
    assert robot.state() == "active"  # It answers meanwhile.
    robot.wait_for(lambda: "compiled" in robot.diagnostics()[0].message, "the diagnostics to say why")
    while robot.process.poll() is None:
        robot.process.send_signal(signal_number)
        time.sleep(0.005)
    assert robot.process.returncode == 0
