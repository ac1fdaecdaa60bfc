"""ROS messages to and from bytes. For standard types, a bag needs no definitions of its own."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ckis_ros.errors import InputError
from ckis_ros.pipeline.inputs.livox import LivoxAdapter
from ckis_ros.replay.bags import livox
from ckis_ros.replay.bags.storage import GARBAGE, RecordedTopic
from ckis_ros.replay.bags.unpacking import MIB, TooLargeError, check_size

TRANSFORMS = "tf2_msgs/msg/TFMessage"
ODOMETRY = "nav_msgs/msg/Odometry"
GRID = "nav_msgs/msg/OccupancyGrid"
SCAN = "sensor_msgs/msg/LaserScan"
CLOUD = "sensor_msgs/msg/PointCloud2"
LIVOX = LivoxAdapter.message_type
IMU = "sensor_msgs/msg/Imu"
RANGE = "sensor_msgs/msg/Range"
POSE_WITH_COVARIANCE = "geometry_msgs/msg/PoseWithCovarianceStamped"

#: Of a message's lists of strings or of other messages, which take some 20 times as much once decoded.
#: The limit on TF's frames comes to about 2 MiB.
MAX_LIST_BYTES = 8 * MIB
MAX_CLOUD_FIELDS = 10_000
MAX_FIXED_LIST = 1000  #: Items of such a list whose length is in a definition: each gets its own code.

#: What decoding a damaged message can raise.
UNDECODABLE = (SerdeError, AssertionError, *GARBAGE)


@cache
def typestore() -> Typestore:
    return get_typestore(Stores.ROS2_JAZZY)


def typestore_with(definitions: Mapping[str, str]) -> Typestore:
    """The standard types, and these others: by name, the text of a .msg file."""
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, definition in definitions.items():
        store.register(get_types_from_msg(definition, name))
    return store


def typestore_for(topic: RecordedTopic) -> Typestore:
    """One that knows the topic's type: as standard, or else from the bag's own definition."""
    if topic.type in typestore().types or topic.type == LIVOX:
        return typestore()
    store = get_typestore(Stores.ROS2_JAZZY)
    try:
        types = get_types_from_msg(topic.definition, topic.type) if topic.definition else {}
        if any(kind == Nodetype.ARRAY and length > MAX_FIXED_LIST for kind, length in _lists(types.values())):
            raise InputError(
                f"{topic.type}, the type of {topic.name}, has a fixed list over the limit of"
                f" {MAX_FIXED_LIST:,} strings or messages"
            )
        store.register({name: fields for name, fields in types.items() if name not in store.types})
        store.get_msgdef(topic.type)
    except (TypesysError, KeyError, RecursionError):
        raise InputError(
            f"the bag has no usable definition of {topic.type}, the type of {topic.name}"
        ) from None
    return store


def decode(store: Typestore, data: bytes, message_type: str, ros1: bool) -> Any:
    """A message with the fields of ROS 2 Jazzy, whichever ROS recorded it.

    Raises TooLargeError, or else one of UNDECODABLE.
    """
    if message_type == LIVOX:
        return livox.decode(data, ros1)
    if message_type == RANGE and (ros1 or _lacks_variance(data)):
        data += bytes(4)
    if ros1:
        data = bytes(store.ros1_to_cdr(data, message_type))
    if data[:2] not in (b"\0\0", b"\0\1"):
        raise SerdeError("it is not plain CDR")
    if len(data) > MAX_LIST_BYTES:
        _check_large(store, data, message_type)
    # Not Typestore.deserialize_cdr, which refuses the padding that some middlewares leave at the end.
    definition = store.get_msgdef(message_type)
    deserialize = definition.deserialize_cdr_le if data[1] else definition.deserialize_cdr_be
    return deserialize(memoryview(data)[4:] if message_type == CLOUD else data[4:], 0, definition.cls, store)[
        0
    ]


def _check_large(store: Typestore, data: bytes, message_type: str) -> None:
    """Only arrays of numbers may make a message large."""
    check_size(len(data), "a message")
    if message_type == CLOUD:  # Its height, its width and the list of its fields follow the header.
        if _uint32(data, _aligned(_header_end(data)) + 8) > MAX_CLOUD_FIELDS:
            raise TooLargeError(f"it has a point cloud over the limit of {MAX_CLOUD_FIELDS:,} fields")
    elif _holds_lists(store, message_type):
        raise TooLargeError(
            f"it has a {message_type} of {len(data):,} bytes, over the limit of {MAX_LIST_BYTES // MIB} MiB"
        )


def _lists(definitions: Iterable[Any]) -> Iterator[tuple[Nodetype, int]]:
    """The kind and stated length of each list of strings or messages in rosbags' type definitions."""
    for _, fields in definitions:
        for _, (kind, details) in fields:
            if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE):
                (item_kind, item), length = details
                if item_kind == Nodetype.NAME or item[0] == "string":
                    yield kind, length


def _holds_lists(store: Typestore, message_type: str) -> bool:
    definition = store.fielddefs[message_type]
    parts = (str(part) for _, (kind, part) in definition[1] if kind == Nodetype.NAME)
    return any(_lists([definition])) or any(_holds_lists(store, part) for part in parts)


def _uint32(data: bytes, position: int) -> int:
    return int.from_bytes(data[position : position + 4], "little" if data[1] else "big")


def _aligned(position: int) -> int:
    return (position + 3) // 4 * 4


def _header_end(data: bytes) -> int:
    """The position after the frame_id of a stamped message."""
    return 16 + _uint32(data, 12)


def _lacks_variance(data: bytes) -> bool:
    """Whether a Range is from Humble or before, which end after a byte and four floats."""
    return len(data) < _aligned(_header_end(data) + 1) + 20
