"""A simulated run, saved as a user's recording would be."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from rosbags.typesys.store import Typestore

from ckis_ros.files.clouds import write_pcd
from ckis_ros.files.documents import write_atomically
from ckis_ros.files.maps import write_map
from ckis_ros.files.tum import write_tum
from ckis_ros.geometry import se3
from ckis_ros.replay.bags import codec
from ckis_ros.replay.bags.writer import BagWriter
from ckis_ros.replay.folder import check_folder, is_vacant, staged
from ckis_ros.replay.job import Job
from ckis_ros.replay.outputs import FILES
from ckis_ros.simulation import worlds
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.messages import EPOCH, Record, nanoseconds
from ckis_ros.simulation.motion import drive
from ckis_ros.simulation.run import Simulation

if TYPE_CHECKING:
    from ckis_ros.simulation.spatial.run import Simulation as SpatialSimulation

INPUT_FOLDER = "demo_input"
_GRID, _CLOUD = ("map.pgm", "map.yaml"), ("map.pcd",)
_RECORDING = ("reference.tum", "bag/bag.mcap", "bag/metadata.yaml")
INPUTS = (*_GRID, *_CLOUD, *_RECORDING)


def default_folder(overwrite: bool) -> Path:
    folders = (Path("ckis_demo" + f"_{number}" * (number > 1)) for number in count(1))
    return next(folder for folder in folders if overwrite or (not folder.is_file() and is_vacant(folder)))


def up_a_ramp(seed: int, duration: float = 45.0) -> "SpatialSimulation":
    """A wheeled robot with a 16-ring lidar and an IMU drives among people from one floor to the next."""
    from ckis_ros.simulation.spatial import imu, lidar, scenarios

    lidars = (lidar.Lidar(pattern=lidar.Spinning(firings=360)),)  # A degree apart, to keep the bag small.
    return replace(scenarios.ramp(seed, duration), lidars=lidars, imu=imu.Imu(), people=8)


def _start(simulation: "SpatialSimulation") -> tuple[float, float, float, float, float, float]:
    """As --initial-pose-3d takes it."""
    x, y, yaw, z, roll, pitch = se3.from_rigid(simulation.truth.at(0))
    return x, y, z, roll, pitch, yaw


@contextmanager
def recorded_demo(out: Path, seed: int, overwrite: bool, in_space: bool = False) -> Iterator[Job]:
    """Simulate a drive into a folder in `out`, and yield the job that replays it.

    If the replay fails or is interrupted, an earlier demo gets its own recording back.
    """
    check_folder(out, [*FILES, *(f"{INPUT_FOLDER}/{name}" for name in INPUTS)], overwrite)
    folder = out / INPUT_FOLDER
    map_files, other_map = (_CLOUD, _GRID) if in_space else (_GRID, _CLOUD)
    job = Job(folder / "bag", folder / map_files[-1], reference=str(folder / "reference.tum"), seed=seed)
    simulation: Simulation | SpatialSimulation
    if in_space:
        simulation = up_a_ramp(seed)
        job = replace(job, initial_pose_3d=_start(simulation))
    else:
        world = worlds.office()
        simulation = Simulation(world, drive(world.route, duration=90), (Lidar(crowd=0.15),), seed=seed)
        job = replace(job, initial_pose=simulation.truth.at(0))
    earlier = {name: (folder / name).read_bytes() for name in INPUTS if (folder / name).is_file()}
    try:
        with staged(folder, (*map_files, *_RECORDING), other_map) as staging:
            save_run(staging, simulation)
        yield job
    except BaseException:
        for name, content in earlier.items():
            write_atomically(folder / name, content)
        raise


def save_run(
    folder: Path, simulation: "Simulation | SpatialSimulation", records: Iterable[Record] | None = None
) -> None:
    """Write bag/, reference.tum, and map.yaml; or in space map.pcd, and the start in info.json.

    The bag holds `records`: by default all but a map.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(simulation, Simulation):
        write_map(folder / "map.yaml", simulation.map)
        records = simulation.records(with_map=False) if records is None else records
        times = _save_bag(folder / "bag", records, codec.typestore())
        poses = [simulation.truth.at(time) for time in times]
    else:
        from ckis_ros.simulation.spatial.drivers import DEFINITIONS

        write_pcd(folder / "map.pcd", simulation.map)
        (folder / "info.json").write_text(json.dumps({"initial_pose": _start(simulation)}) + "\n")
        records = simulation.records() if records is None else records
        times = _save_bag(folder / "bag", records, codec.typestore_with(DEFINITIONS))
        poses = [se3.from_rigid(simulation.truth.at(time)) for time in times]
    write_tum(folder / "reference.tum", EPOCH + np.array(times), np.array(poses))


def _save_bag(path: Path, records: Iterable[Record], store: Typestore) -> list[float]:
    """Returns the stamps of the measurements, ascending, in seconds of the simulation."""
    times = set()
    with BagWriter(path) as bag:
        for time, topic, message_type, message in records:
            data = store.serialize_cdr(message, message_type)
            bag.write(topic, message_type, nanoseconds(time), data, topic in ("/tf_static", "/map"), store)
            first = message.transforms[:1] if hasattr(message, "transforms") else [message]
            if first and topic not in ("/tf", "/tf_static", "/map", "/odom") and message_type != codec.IMU:
                times.add(first[0].header.stamp.sec - EPOCH + first[0].header.stamp.nanosec / 1e9)
    return sorted(times)
