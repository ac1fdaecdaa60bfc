"""A simulated run, saved as a user's recording would be."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np

from ckis_ros.files.documents import write_atomically
from ckis_ros.files.maps import write_map
from ckis_ros.files.tum import write_tum
from ckis_ros.replay.bags.codec import typestore
from ckis_ros.replay.bags.writer import BagWriter
from ckis_ros.replay.folder import check_folder, is_vacant, staged
from ckis_ros.replay.job import Job
from ckis_ros.replay.outputs import FILES
from ckis_ros.simulation import worlds
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.messages import EPOCH, Record, nanoseconds
from ckis_ros.simulation.motion import drive
from ckis_ros.simulation.run import Simulation

INPUT_FOLDER = "demo_input"
INPUTS = ("map.pgm", "map.yaml", "reference.tum", "bag/bag.mcap", "bag/metadata.yaml")


def default_folder(overwrite: bool) -> Path:
    folders = (Path("ckis_demo" + f"_{number}" * (number > 1)) for number in count(1))
    return next(folder for folder in folders if overwrite or (not folder.is_file() and is_vacant(folder)))


@contextmanager
def recorded_demo(out: Path, seed: int, overwrite: bool) -> Iterator[Job]:
    """Simulate a drive through a busy office into a folder in `out`, and yield the job that replays it.

    If the replay fails or is interrupted, an earlier demo gets its own recording back.
    """
    check_folder(out, [*FILES, *(f"{INPUT_FOLDER}/{name}" for name in INPUTS)], overwrite)
    world = worlds.office()
    simulation = Simulation(world, drive(world.route, duration=90), (Lidar(crowd=0.15),), seed=seed)
    folder, start = out / INPUT_FOLDER, simulation.truth.at(0)
    earlier = {name: (folder / name).read_bytes() for name in INPUTS if (folder / name).is_file()}
    try:
        with staged(folder, INPUTS) as staging:
            save_run(staging, simulation)
        yield Job(
            folder / "bag",
            folder / "map.yaml",
            initial_pose=start,
            reference=str(folder / "reference.tum"),
            seed=seed,
        )
    except BaseException:
        for name, content in earlier.items():
            write_atomically(folder / name, content)
        raise


def save_run(folder: Path, simulation: Simulation, records: Iterable[Record] | None = None) -> None:
    """Write bag/, map.yaml and reference.tum. The bag holds `records`: by default all but the map."""
    folder.mkdir(parents=True, exist_ok=True)
    write_map(folder / "map.yaml", simulation.map)
    times = set()
    with BagWriter(folder / "bag") as bag:
        for record in simulation.records(with_map=False) if records is None else records:
            data = typestore().serialize_cdr(record.message, record.type)
            bag.write(
                record.topic,
                record.type,
                nanoseconds(record.time),
                data,
                record.topic in ("/tf_static", "/map"),
            )
            first = (
                record.message.transforms[:1] if hasattr(record.message, "transforms") else [record.message]
            )
            if first and record.topic not in ("/tf", "/tf_static", "/map", "/odom"):
                times.add(first[0].header.stamp.sec - EPOCH + first[0].header.stamp.nanosec / 1e9)
    poses = np.array([simulation.truth.at(time) for time in sorted(times)])
    write_tum(folder / "reference.tum", EPOCH + np.array(sorted(times)), poses)
