"""Simulated records saved in each bag format, by rosbags' writers."""

import struct
from functools import cache

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ckis_ros.replay.bags.codec import typestore_with
from ckis_ros.simulation.messages import nanoseconds
from ckis_ros.simulation.spatial.drivers import DEFINITIONS

ROS2_FORMATS = {
    "sqlite3": ("SQLITE3", "NONE"),
    "sqlite3-file-zstd": ("SQLITE3", "FILE"),
    "sqlite3-message-zstd": ("SQLITE3", "MESSAGE"),
    "mcap": ("MCAP", "NONE"),
    "mcap-chunk-zstd": ("MCAP", "STORAGE"),
    "mcap-file-zstd": ("MCAP", "FILE"),
}
FORMATS = (*ROS2_FORMATS, "mcap-unchunked", "ros1", "ros1-bz2", "ros1-lz4")

#: Livox's types, as its ROS 2 driver and its first ROS 1 driver name them.
_LIVOX = DEFINITIONS | {name.replace("driver2", "driver"): text for name, text in DEFINITIONS.items()}


@cache
def typestore():
    return typestore_with(_LIVOX)


def save(path, records, kind="mcap", late=0.0):
    """Returns the bag's path. Record times are `late` seconds after the records' own."""
    records = [(nanoseconds(r.time + late), r.topic, r.type, _serialized(r)) for r in records]
    if kind.startswith("ros1"):
        return _save_ros1(path.with_suffix(".bag"), records, kind[5:].upper())
    plugin, mode = ROS2_FORMATS[kind.removesuffix("-unchunked")]
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[plugin])
    writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for time, topic, message_type, data in records:
            if topic not in connections:  # With no definition, as Humble's recorder leaves it.
                connections[topic] = writer.add_connection(topic, message_type, msgdef="", rihs01="RIHS01_")
            writer.write(connections[topic], time, data)
    if kind.endswith("unchunked"):
        _unchunk(storage_file(path))
    return path


def storage_file(bag):
    return bag if bag.is_file() else next(file for file in bag.iterdir() if file.name != "metadata.yaml")


def _serialized(record):
    if isinstance(record.message, bytes):
        return record.message
    return bytes(typestore().serialize_cdr(record.message, record.type))


def _save_ros1(path, records, compression):
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(
        get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
    )
    for name, text in _LIVOX.items():
        store.register(get_types_from_msg(text, name))
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = 50_000
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    with writer:
        connections = {}
        for time, topic, message_type, data in records:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message_type, typestore=store)
            writer.write(connections[topic], time, typestore().cdr_to_ros1(data, message_type))
    return path


def _unchunk(path):
    """Rewrite an MCAP file as rosbag2's `fastwrite` preset has it: loose records and no index."""
    data, position = path.read_bytes(), 8
    loose = bytearray(data[:8])
    while data[position] != 15:
        end = position + 9 + struct.unpack_from("<Q", data, position + 1)[0]
        loose += {1: data[position:end], 6: data[position + 49 : end]}.get(data[position], b"")
        position = end
    path.write_bytes(loose + struct.pack("<BQIBQ20x", 15, 4, 0, 2, 20) + data[:8])
