import pytest
from replay.commands import building, office, replay

from ckis_ros.replay.demo import save_run


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A folder with a short simulated bag/, map.yaml and reference.tum."""
    folder = tmp_path_factory.mktemp("runs") / "office"
    save_run(folder, office())
    return folder


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """As `run`, with a 3-D lidar, an IMU, map.pcd and info.json."""
    folder = tmp_path_factory.mktemp("runs") / "building"
    save_run(folder, building())
    return folder


@pytest.fixture(scope="session")
def options(run):
    return (
        "--map",
        run / "map.yaml",
        "--initial-pose",
        *office().truth.at(0),
        "--reference",
        run / "reference.tum",
    )


@pytest.fixture(scope="session")
def baseline(run, options, tmp_path_factory):
    """The results of `run`. Every other way of saving the same drive must give the same."""
    out = tmp_path_factory.mktemp("baseline")
    replay(run / "bag", out, *options)
    return out
