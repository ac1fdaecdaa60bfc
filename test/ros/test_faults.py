"""A second localizer, and exceptions in the node's own code."""

import sys

from diagnostic_msgs.msg import DiagnosticStatus

from ckis_ros.simulation import messages

RIVAL = "Another node also sends map → odom"

#: Makes the node's tenth and eleventh publications fail.
BUG = """
import itertools, runpy, sys
from ckis_ros.ros.outputs import Outputs

publish, calls = Outputs.publish, itertools.count()
Outputs.publish = lambda *args: 1 / 0 if next(calls) in (10, 11) else publish(*args)
del sys.argv[1:4]
runpy.run_module("ckis_ros.ros.main", run_name="__main__")
"""


def send_correction(robot, topic="/tf"):
    """With the stamp of the node's last one, as AMCL's would have."""
    transform = messages.transform(0.0, "map", "/odom", (0.1, 0.0, 0.0))
    stamp = robot.corrections()[-1].header.stamp
    transform.header.stamp = messages.Message(sec=stamp.sec, nanosec=stamp.nanosec)
    message = messages.Message(transforms=[transform])
    robot.transmitter.send(messages.Record(0.0, topic, messages.TF_MESSAGE, message))


def test_another_localizer_is_an_error_and_our_own_transforms_are_not(robot):
    robot.localize()
    robot.drive(2)
    assert robot.diagnostics()[0].level == DiagnosticStatus.OK
    assert RIVAL not in robot.log

    for _ in range(3):
        send_correction(robot)
        robot.drive(0.1)
    entry, values = robot.diagnostics()
    assert entry.level == DiagnosticStatus.ERROR
    assert f"{RIVAL} on /tf," in entry.message
    assert "are: rig" in entry.message
    assert values["status"] == "tracking"
    assert robot.log.count(RIVAL) == 1

    robot.wait_for(lambda: robot.diagnostics()[0].level == DiagnosticStatus.OK, "the error to lapse")
    assert robot.set(tf_broadcast=False).successful
    send_correction(robot)
    robot.drive(0.3)
    assert robot.log.count(RIVAL) == 1

    assert robot.set(tf_broadcast=True).successful
    send_correction(robot, "/tf_static")
    robot.wait_for_log(f"{RIVAL} on /tf_static")


def test_an_exception_of_ours_is_an_internal_error_and_the_node_carries_on(robot, tmp_path):
    (tmp_path / "bug.py").write_text(BUG)
    robot.start({"autostart_node": True, "use_sim_time": True}, wrapper=(sys.executable, tmp_path / "bug.py"))
    robot.join()
    robot.send_map()
    robot.send_pose()
    robot.drive_until(lambda: "Internal error while handling a message" in robot.log)
    robot.drive_until_tracking()
    entry, values = robot.diagnostics()
    assert entry.level == DiagnosticStatus.ERROR
    assert "ZeroDivisionError" in entry.message
    assert values["internal_errors"] == "2"
    assert "dropped_malformed" not in values
    assert robot.log.count("Traceback") == 1
    robot.expects_traceback = True
