import importlib.util
import itertools

import pytest

HAS_ROS = importlib.util.find_spec("rclpy") is not None

_numbers = itertools.count(1)


def pytest_pycollect_makemodule():
    if not HAS_ROS:
        pytest.skip("needs ROS 2: source it, or use `make test`")


@pytest.fixture(scope="module")
def ros_home(tmp_path_factory):
    """ROS 2 on loopback, with this folder as ROS_HOME."""
    from ckis_ros.demo.rig import loopback_ros

    home = tmp_path_factory.mktemp("ros_home")
    with loopback_ros(home):
        yield home


@pytest.fixture
def new_robot(ros_home):
    """Makes robots, each in a namespace of its own, and ends their nodes afterwards."""
    from contextlib import ExitStack

    from ros.robot import Robot

    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Robot(f"robot{next(_numbers)}", *args, **options))


@pytest.fixture
def robot(new_robot):
    """In the office, with its node not yet started."""
    return new_robot()
