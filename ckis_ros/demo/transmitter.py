"""Publishes a simulation's records, as a robot's drivers would."""

import array
from types import SimpleNamespace
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from rclpy.node import Node
from rclpy.publisher import Publisher

from ckis_ros.pipeline.results import SECOND, nanoseconds
from ckis_ros.ros.interfaces import load, qos
from ckis_ros.simulation.messages import Record

_LATCHED = ("/map", "/tf_static")
_GLOBAL = ("/tf", "/tf_static", "/clock")  # Remapping decides whether these follow the namespace.


class Transmitter:
    def __init__(self, node: Node) -> None:
        self.shift = 0  #: Nanoseconds added to every stamp.
        self._node = node
        self._publishers: dict[str, Publisher] = {}

    def publisher(self, topic: str, type_name: str) -> Publisher:
        """Made on first use, which can be too late for DDS to deliver that first message."""
        if topic not in self._publishers:
            profile = qos(1, latched=True) if topic in _LATCHED else qos(100)
            name = topic if topic in _GLOBAL else topic.lstrip("/")
            self._publishers[topic] = self._node.create_publisher(load(type_name), name, profile)
        return self._publishers[topic]

    def convert(self, record: Record) -> Any:
        """The record's message as rclpy's type."""
        return self._fill(load(record.type)(), record.message)

    def send(self, record: Record) -> None:
        self.publisher(record.topic, record.type).publish(self.convert(record))

    def _fill(self, message: Any, source: SimpleNamespace) -> Any:
        if isinstance(message, Time):
            message.sec, message.nanosec = divmod(nanoseconds(source) + self.shift, SECOND)
            return message
        for name, kind in message.get_fields_and_field_types().items():
            value, default = getattr(source, name), getattr(message, name)
            if isinstance(value, SimpleNamespace):
                self._fill(default, value)
            elif isinstance(default, array.array):
                default.frombytes(np.asarray(value, default.typecode).tobytes())
            elif isinstance(default, list):
                item_type = load(kind.removeprefix("sequence<").removesuffix(">").replace("/", "/msg/"))
                default.extend(self._fill(item_type(), item) for item in value)
            else:
                setattr(message, name, value if isinstance(default, np.ndarray) else type(default)(value))
        return message
