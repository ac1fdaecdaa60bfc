import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

# What `pythonpath` in pyproject.toml does, for Humble's pytest 6.
sys.path += [str(Path(__file__).parent), str(Path(__file__).parent.parent)]

# rosdep does not install rosbags, so `colcon test` may run without it. Tests elsewhere that need it, or
# another library that only pip has, say so with `pytest.importorskip`. `make test` has them all.
collect_ignore = [] if find_spec("rosbags") else ["replay"]


def pytest_report_header():
    return ["leaving out test/replay, which needs rosbags: pip install '.[test]'"] if collect_ignore else []


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    if "CKIS_DATA" not in os.environ:
        pytest.skip("needs real recordings: set CKIS_DATA")
    pytest.importorskip("rosbags")
    folder = Path(os.environ["CKIS_DATA"])
    assert folder.is_dir(), f"CKIS_DATA names a missing folder: {folder}"
    return folder


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """A shared folder with a short simulated run: my_bag, map.yaml, reference.tum and params.yaml."""
    pytest.importorskip("rosbags")
    from ckis_ros.replay.demo import save_run
    from ckis_ros.simulation import worlds
    from ckis_ros.simulation.motion import drive
    from ckis_ros.simulation.run import Simulation

    folder = tmp_path_factory.mktemp("recording")
    world = worlds.office()
    save_run(folder, Simulation(world, drive(world.route, duration=8)))
    (folder / "bag").rename(folder / "my_bag")
    (folder / "params.yaml").write_text("amcl:\n  ros__parameters:\n    base_frame_id: base_footprint\n")
    return folder
