"""Params files, live changes, and what a bad start looks like."""

import os
import subprocess
import sys

import pytest
from rcl_interfaces.srv import GetParameters, GetParameterTypes
from ros.robot import seconds

AS_TYPED = """\
/**/amcl:
  ros__parameters:
    alpha1: 1
    base_frame_id: "/base_footprint"
    laser_max_range: 100
    max_particles: 2000
    z_hit: 0.95
    quantile_levels: [0.1, 0.9]
    search_region: [-100, -100, 100, 100]
    datum: []
    tranform_tolerance: 0.5
    initial_pose: {x: 0, y: 0.0}
controller_server:
  ros__parameters:
    controller_frequency: 20.0
"""


def test_a_params_file_as_people_write_it_and_live_changes(new_robot, tmp_path):
    robot = new_robot(listen=["pose_quantiles"])
    (tmp_path / "params.yaml").write_text(AS_TYPED)
    robot.localize(arguments=["--params-file", str(tmp_path / "params.yaml")])
    (superseded,) = [line for line in robot.log.splitlines() if "superseded" in line]
    assert superseded.endswith("max_particles, z_hit")
    assert "did you mean transform_tolerance" in robot.log
    assert len(robot.last("pose_quantiles").poses) == 2

    for name, value, reason in [
        ("alpha1", -1.0, "alpha1 must be"),
        ("quantile_levels", [0.5, 1.5], "quantile_levels must be"),
        ("alpha", 0.1, "unknown parameter"),
        ("scan_topic", "no spaces", "valid topic name"),
        ("map_file", "absent.yaml", "absent.yaml"),
    ]:
        result = robot.set(**{name: value})
        assert not result.successful
        assert reason in result.reason
    robot.call("amcl/get_parameter_types", GetParameterTypes, names=["alpha"])  # rclpy alone would crash.
    assert robot.call("amcl/get_parameters", GetParameters, names=["alpha1"]).values[0].double_value == 1.0

    assert robot.set(quantile_levels=[0.1, 0.2, 0.5, 0.9], tf_broadcast=False, alpha1=0).successful
    changed = robot.time
    robot.drive_until_tracking()
    assert len(robot.last("pose_quantiles").poses) == 4
    assert seconds(robot.corrections()[-1]) <= changed + 1.0

    assert robot.set(scan_topic="other").successful
    robot.drive_until(lambda: "scan0 (other)" in robot.diagnostics()[1]["missing"])
    assert robot.set(scan_topic="scan", auto_relocalize=False).successful
    robot.drive_until_tracking()


@pytest.mark.parametrize(
    "name", ["nav2/nav2_params.yaml", "turtlebot3/burger.yaml", "neobotix/navigation.yaml"]
)
def test_real_params_files_load(robot, data, name, tmp_path):
    lines = (data / "wild" / "params" / name).read_text().splitlines()
    namespaced = [f"{robot.namespace}:", *(f"  {line}" for line in lines)]  # As Nav2's launch files do.
    (tmp_path / "params.yaml").write_text("\n".join(namespaced))
    robot.launch(arguments=["--params-file", str(tmp_path / "params.yaml")])
    robot.wait_for_log("superseded")
    robot.wait_for_log("Ready to localize")


@pytest.mark.parametrize(
    ("parameters", "arguments", "cause"),
    [
        ({"compression_budget": "lots"}, [], "compression_budget must be a number"),
        ({"use_sim_time": "yes please"}, [], "use_sim_time"),
        ({"map_file": "/absent/map.yaml"}, [], "/absent/map.yaml"),
        ({}, ["--params-file", "/absent/params.yaml"], "/absent/params.yaml"),
        ({}, ["--frobnicate"], "--frobnicate"),
    ],
)
def test_a_bad_start_names_the_cause_and_exits(robot, parameters, arguments, cause):
    robot.launch(parameters, arguments)
    assert robot.process.wait(120) == 1
    assert cause in robot.log


def test_a_bad_map_file_fails_the_transition_until_it_is_put_right(robot):
    robot.launch({"autostart_node": False, "map_file": "/absent/map.yaml"})
    assert not robot.change("configure")
    assert robot.state() == "unconfigured"
    assert robot.set(map_file="").successful
    assert robot.change("configure", "activate")


def test_it_runs_without_nav2(robot, tmp_path):
    for package in ("nav2_msgs", "bond"):
        (tmp_path / f"{package}.py").write_text("raise ImportError('not installed')")
    robot.localize(environment={"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])})
    assert all(
        words in robot.log for words in ("Not publishing particle_cloud", "set_initial_pose", "bond_timeout")
    )


def test_it_imports_no_plotting_bag_or_sweep_library():
    program = "import sys, ckis_ros.ros.server; print(*sys.modules)"
    imported = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not {"matplotlib", "rosbags", "dask", "ckis_ros.replay", "ckis_ros.simulation"} & set(
        imported.split()
    )
