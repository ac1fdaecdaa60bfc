"""Running `ckis` in this process, and reading what it wrote."""

import csv
import json
from functools import cache

import numpy as np
from click.testing import CliRunner

from ckis_ros.cli import main
from ckis_ros.geometry import rigid
from ckis_ros.simulation import worlds
from ckis_ros.simulation.motion import drive
from ckis_ros.simulation.odometry import Odometry
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.spatial import motion, run
from ckis_ros.simulation.spatial import worlds as spatial_worlds
from ckis_ros.simulation.spatial.imu import Imu
from ckis_ros.simulation.spatial.lidar import Lidar, Spinning

SECONDS = 6
LIDAR = Lidar(pattern=Spinning(firings=180))


@cache
def office():
    world = worlds.office()
    return Simulation(world, drive(world.route, duration=SECONDS), seed=1)


@cache
def building():
    """In a map that is both tilted and in UTM, so that no coordinate of a pose is small."""
    world = spatial_worlds.building()
    path = motion.drive(world, 2.0, motion.Pace(rest=0.3))
    frame = rigid.multiply(run.UTM, run.TILTED)
    return run.Simulation(world, path, (LIDAR,), Imu(), Odometry(), map_spacing=0.15, map_frame=frame)


def ckis(*arguments):
    """Exit code and output. An exception that a user would see as a traceback fails the test."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.output


def replay(bag, out, *options):
    code, output = ckis("replay", bag, "--out", out, *options)
    assert code == 0, output
    return json.loads((out / "summary.json").read_text())


def refusal(bag, out, *options):
    before = contents(out)
    code, output = ckis("replay", bag, "--out", out, *options)
    assert code != 0
    assert contents(out) == before
    return output


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files} if folder.exists() else None


def trajectory(out):
    return np.loadtxt(out / "trajectory.tum", ndmin=2)


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))
