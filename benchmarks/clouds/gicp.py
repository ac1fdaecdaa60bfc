"""small_gicp as a localizer: each scan is aligned with the map, from where constant velocity puts it."""

import math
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
MAP_VOXEL, NEIGHBOURS, ITERATIONS = 0.25, 20, 50
LOST = 2.0  #: Metres. It has no way to recover, so beyond this it is put back on the reference.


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
    voxels, tree = small_gicp.preprocess_points(cloud.points + cloud.origin, MAP_VOXEL, NEIGHBOURS)
    return Target(voxels, tree, time.process_time() - start)


def _points(message: Any) -> Floats:
    assert (*(field.name for field in message.fields), message.point_step) == ("x", "y", "z", 12)
    return np.frombuffer(message.data, np.float32).reshape(-1, 3).astype(float)


def track(run: Recording) -> Track:
    """The recordings' lidars are mounted at the base."""
    voxels, tree, _ = target(run.map_file)
    pose, velocity, rows = run.initial_pose, np.zeros(6), []
    reference = [tuple(row) for row in run.reference.tolist()]
    for number, elapsed in enumerate(np.diff(run.times, prepend=0).tolist()):
        start = time.process_time()
        scan = small_gicp.preprocess_points(_points(run.clouds[number]), VOXEL, NEIGHBOURS)[0]
        guess = se3.matrix(pose) @ se3.matrix(elapsed * velocity)
        for reach in REACHES:
            result = small_gicp.align(voxels, scan, tree, guess, "GICP", reach, max_iterations=ITERATIONS)
            guess = result.T_target_source
        seconds = time.process_time() - start
        before, pose = pose, se3.from_matrix(guess)
        error = math.dist(position(pose), position(reference[number]))
        if error > LOST:
            before, pose = reference[number - 1], reference[number]
        if number:
            velocity = np.array(se3.between(before, pose)) / elapsed
        rows.append((error, 1e6 * seconds))
    return Track(*np.transpose(rows))
