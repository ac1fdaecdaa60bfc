"""From a message's bytes to its fields: by our own decoders where they apply, and otherwise by rclpy's."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.serialization import deserialize_message

from ckis_ros.pipeline.tf.buffer import Transform, flatten
from ckis_ros.pipeline.wire.cdr import PREAMBLE
from ckis_ros.pipeline.wire.decode import DECODERS, flat_transforms
from ckis_ros.ros.interfaces import load

#: What the decoders raise for bytes that are not a message of their type.
UNDECODABLE = (struct.error, ValueError, OverflowError, RuntimeError, MemoryError)

_LITTLE_ENDIAN = PREAMBLE[:2]


def decoder(type_name: str) -> Callable[[bytes], Any]:
    deserialize = partial(deserialize_message, message_type=load(type_name))
    ours = DECODERS.get(type_name, deserialize)
    return lambda data: ours(data) if data.startswith(_LITTLE_ENDIAN) else deserialize(data)


def decode_transforms(data: bytes) -> list[Transform]:
    """A tf2_msgs/TFMessage, as `Pipeline.on_transforms` takes it."""
    if data.startswith(_LITTLE_ENDIAN):
        return flat_transforms(data)
    return flatten(deserialize_message(data, load("tf2_msgs/msg/TFMessage")))
