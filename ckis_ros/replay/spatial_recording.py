"""A simulated run in three dimensions, saved as a user's recording would be."""

import json
from collections.abc import Iterable
from pathlib import Path

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ckis_ros.files.clouds import write_pcd
from ckis_ros.files.tum import tum_line
from ckis_ros.geometry import se3
from ckis_ros.pipeline import results
from ckis_ros.replay.bags.writer import BagWriter
from ckis_ros.simulation.messages import Record, nanoseconds
from ckis_ros.simulation.spatial.drivers import DEFINITIONS
from ckis_ros.simulation.spatial.run import Simulation


def save_run(folder: Path, simulation: Simulation, records: Iterable[Record] | None = None) -> None:
    """Write bag/, map.pcd, reference.tum and info.json. The bag holds `records`: by default all.

    The reference has the base's pose at the stamp of each cloud. `initial_pose` in info.json is its pose at
    time zero, as x, y, z, roll, pitch and yaw.
    """
    folder.mkdir(parents=True, exist_ok=True)
    write_pcd(folder / "map.pcd", simulation.map)
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, definition in DEFINITIONS.items():
        store.register(get_types_from_msg(definition, name))
    lidars, stamps = {lidar.topic for lidar in simulation.lidars}, set()
    with BagWriter(folder / "bag") as bag:
        for time, topic, kind, message in simulation.records() if records is None else records:
            data = store.serialize_cdr(message, kind)
            bag.write(topic, kind, nanoseconds(time), data, latched=topic == "/tf_static", store=store)
            if topic in lidars:
                stamps.add(results.nanoseconds(message.header.stamp))
    with (folder / "reference.tum").open("w") as file:
        for stamp in sorted(stamps):
            file.write(tum_line(stamp, se3.from_rigid(simulation.truth.at((stamp - nanoseconds(0)) / 1e9))))
    x, y, yaw, z, roll, pitch = se3.from_rigid(simulation.truth.at(0))
    info = {"initial_pose": [x, y, z, roll, pitch, yaw], "scan_count": len(stamps)}
    (folder / "info.json").write_text(json.dumps(info, indent=2) + "\n")
