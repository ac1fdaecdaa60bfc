"""Runs the launch_testing cases in cases/, each in a process of its own, on loopback."""

import os
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import pytest
from ament_index_python import get_packages_with_prefixes

from ckis_ros.ros.loopback import loopback_environment

# Not `launch`, since our own launch/ folder imports under that name. Nor is it imported here: that
# would stop loggers from propagating in every other test.
if not find_spec("launch_ros"):
    pytest.skip(
        "needs launch_ros, which the ROS 2 wheels lack: source a ROS 2 install", allow_module_level=True
    )

ROOT = Path(__file__).resolve().parents[2]
CASES = Path(__file__).parent / "cases"
NAV2 = ("nav2_map_server", "nav2_lifecycle_manager")


def needs(*packages):
    missing = sorted(set(packages) - set(get_packages_with_prefixes()))
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


@pytest.fixture
def run(tmp_path):
    """Runs a command where `ros2` finds this package: colcon's install or, failing that, pip's."""
    environment = loopback_environment(tmp_path / "ros_home")
    scripts = Path(sysconfig.get_path("scripts"))
    if (scripts / "ckis_localizer").exists():
        index = tmp_path / "prefix/share/ament_index/resource_index/packages"
        index.mkdir(parents=True)
        (index / "ckis_ros").touch()
        (tmp_path / "prefix/lib").mkdir()
        (tmp_path / "prefix/lib/ckis_ros").symlink_to(scripts)
        environment["AMENT_PREFIX_PATH"] = f"{tmp_path / 'prefix'}:{environment['AMENT_PREFIX_PATH']}"
    environment["PYTHONPATH"] = os.pathsep.join([str(CASES), str(ROOT), environment.get("PYTHONPATH", "")])

    def run(*command):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 600}
        return subprocess.run([str(word) for word in command], cwd=tmp_path, env=environment, **options)

    return run


@pytest.fixture
def launch_test(run):
    def check(case, **arguments):
        words = [f"{name}:={value}" for name, value in arguments.items()]
        main = "import sys; from launch_testing.launch_test import main; sys.exit(main())"
        result = run(sys.executable, "-c", main, CASES / f"{case}_case.py", *words)
        assert result.returncode == 0, result.stdout

    return check


@pytest.mark.parametrize("standalone", ["true", pytest.param("false", marks=needs(*NAV2))])
def test_localization(launch_test, tmp_path, standalone):
    from ckis_ros.files.maps import write_map
    from ckis_ros.simulation import worlds

    write_map(tmp_path / "site map.yaml", worlds.office().map())
    launch_test("localization", map="site map.yaml", standalone=standalone)


def test_demo(launch_test, tmp_path):
    launch_test("demo")
    assert [path.name for path in (tmp_path / "ros_home").iterdir()] == ["log"]


@needs("ros2bag")
def test_replay(launch_test, tmp_path):
    pytest.importorskip("rosbags")
    from ckis_ros.replay.demo import save_run
    from ckis_ros.simulation import messages, worlds
    from ckis_ros.simulation.motion import drive
    from ckis_ros.simulation.run import Simulation

    def by_another_localizer(time):
        transform = messages.transform(time, "map", "odom", (1000.0, 0.0, 0.0))
        return messages.Record(time, "/tf", messages.TF_MESSAGE, messages.Message(transforms=[transform]))

    world = worlds.office()
    simulation = Simulation(world, drive(world.route, duration=10))
    recorded = [by_another_localizer(step / 10) for step in range(100)]
    save_run(tmp_path, simulation, simulation.records(*recorded, with_map=False))
    launch_test("replay")
    assert [path.name for path in (tmp_path / "ros_home").iterdir()] == ["log"]


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("map:=nowhere.yaml", "map:=nowhere.yaml does not exist"),
        ("params_file:=nowhere.yaml", "params_file:=nowhere.yaml does not exist"),
        ("use_sim_time:=maybe", "use_sim_time should be true or false"),
    ],
)
def test_a_bad_argument_is_named(run, argument, cause):
    result = run("ros2", "launch", ROOT / "launch" / "localization.launch.py", argument)
    assert result.returncode != 0
    assert cause in result.stdout
    assert "Traceback" not in result.stdout
