"""The demo and the simulated robot, as users start them."""

import re
import signal
import subprocess
import sys

import pytest


@pytest.mark.parametrize("options", [["--duration", "3"], ["--duration", "2", "--3d"]], ids=["planar", "3d"])
def test_the_demo_prints_the_error_and_writes_a_report(tmp_path, options):
    command = [sys.executable, "-m", "ckis_ros.demo.live", *options, "--out", str(tmp_path)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"RMSE: ([\d.]+) cm", printed)[1]) < 3
    assert "<html" in (tmp_path / "report.html").read_text()


def test_the_simulated_robot_is_all_that_the_node_needs(robot):
    arguments = [
        "--ros-args",
        "-r",
        f"__ns:=/{robot.namespace}",
        "-r",
        "/tf:=tf",
        "-r",
        "/tf_static:=tf_static",
    ]
    simulator = subprocess.Popen([sys.executable, "-m", "ckis_ros.demo.simulated_robot", *arguments])
    try:
        robot.launch({"use_sim_time": False, "auto_relocalize": False})
        robot.wait_for(lambda: robot.status == "tracking" and len(robot.corrections()) > 10, "tracking")
    finally:
        simulator.send_signal(signal.SIGINT)
    assert simulator.wait(60) == 0
