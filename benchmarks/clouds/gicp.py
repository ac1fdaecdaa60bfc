"""small_gicp as a localizer: each scan is aligned with the map, from where constant velocity puts it."""

import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import small_gicp

from benchmarks.clouds.recordings import Recording
from ckis_ros.files.clouds import read_cloud
from ckis_ros.geometry import se3
from ckis_ros.geometry.space import position
from ckis_ros.numerics.arrays import Floats

VOXEL, REACHES = 0.5, (3.0, 0.5)  #: Metres. Points are paired within each reach in turn.


class Target(NamedTuple):
    cloud: Any
    tree: Any
    seconds: float  #: Of CPU, to read and prepare it.


class Track(NamedTuple):
    errors: Floats  #: (n,) metres.
    cpu_us: Floats  #: (n,)


@cache
def target(map_file: Path) -> Target:
    start = time.process_time()
    cloud = read_cloud(map_file)
    voxels, tree = small_gicp.preprocess_points(cloud.points + cloud.origin, VOXEL)
    return Target(voxels, tree, time.process_time() - start)


def _points(message: Any) -> Floats:
    assert (*(field.name for field in message.fields), message.point_step) == ("x", "y", "z", 12)
    return np.frombuffer(message.data, np.float32).reshape(-1, 3).astype(float)


def track(run: Recording) -> Track:
    """The recordings' lidars are mounted at the base."""
    voxels, tree, _ = target(run.map_file)
    pose, step, rows = se3.matrix(run.initial_pose), np.eye(4), []
    for number, (message, truth) in enumerate(zip(run.clouds, run.reference, strict=True)):
        start = time.process_time()
        scan, guess = small_gicp.preprocess_points(_points(message), VOXEL)[0], pose @ step
        for reach in REACHES:
            guess = small_gicp.align(voxels, scan, tree, guess, "GICP", reach).T_target_source
        seconds = time.process_time() - start
        guess = se3.matrix(se3.from_matrix(guess))  # Or rounding errors grow until it is no rotation.
        pose, step = guess, np.linalg.inv(pose) @ guess if number else step
        rows.append((np.linalg.norm(pose[:3, 3] - position(tuple(truth))), 1e6 * seconds))
    return Track(*np.transpose(rows))
