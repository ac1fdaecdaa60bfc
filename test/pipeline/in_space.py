"""Simulated runs in a point-cloud map, for the tests of the pipeline and of the node."""

import math
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from ckis_ros.files.clouds import write_pcd
from ckis_ros.geometry import rigid
from ckis_ros.geometry.space import SPACE
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.simulation import messages
from ckis_ros.simulation.odometry import Odometry
from ckis_ros.simulation.spatial import worlds
from ckis_ros.simulation.spatial.lidar import Lidar, Spinning
from ckis_ros.simulation.spatial.motion import Pace, drive, swing
from ckis_ros.simulation.spatial.run import Simulation
from ckis_ros.simulation.spatial.world import PATH_SPACING

LIDAR = Lidar(pattern=Spinning(firings=360))
FRAME = rigid.from_planar((40.0, -30.0, 0.6), 12.0)  #: The world's, so that no height on the map is near 0.

world = cache(lambda: worlds.yard(0, size=50.0))
_folder = cache(tempfile.TemporaryDirectory)


def on_a_slope(duration=3.0, lidars=(LIDAR,), **more):
    """A wheeled robot that is tilted all the while."""
    start = PATH_SPACING * np.argmax(world().path[:, 2] > 0.5)
    motion = drive(world(), duration, Pace(1.5, start, rest=0.3))
    return Simulation(world(), motion, lidars, **{"odometry": Odometry(), "map_frame": FRAME, **more})


def swung(duration=3.0, lidars=(LIDAR,), **more):
    return Simulation(world(), swing(world(), duration, Pace(rest=0.3)), lidars, map_frame=FRAME, **more)


@cache
def map_file():
    path = Path(_folder().name) / "yard.pcd"
    write_pcd(path, on_a_slope(map_spacing=0.15).map)
    return str(path)


@cache
def _with_the_map():
    return Pipeline(Parameters(map_file=map_file()))


def make(values=None, **options):
    parameters = Parameters({"map_file": map_file(), **(values or {})})
    return Pipeline(parameters, seed=0, map_from=_with_the_map(), **options)


def true_pose(simulation, time=0.0):
    return SPACE.from_rigid(simulation.truth.at(time))


def error(simulation, stamp_ns, pose):
    """Metres and degrees between a Rigid and the truth."""
    truth = simulation.truth.at((stamp_ns - messages.nanoseconds(0)) / 1e9)
    return math.dist(pose[:3], truth[:3]), math.degrees(rigid.angle_between(pose, truth))
