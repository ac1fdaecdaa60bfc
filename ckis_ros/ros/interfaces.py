"""ROS types by name, and the QoS profiles that we use."""

import importlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ckis_ros.errors import InputError


def load(name: str) -> Any:
    """The class of a type such as "sensor_msgs/msg/LaserScan". Raises InputError if it isn't installed."""
    module, _, attribute = name.rpartition("/")
    try:
        return getattr(importlib.import_module(module.replace("/", ".")), attribute)
    except (ImportError, AttributeError, ValueError):
        raise InputError(f"the ROS type {name} is not installed") from None


def first_installed(names: Sequence[str]) -> str:
    """Of several names for one type. Raises InputError if none is installed."""
    for name in names:
        with suppress(InputError):
            load(name)
            return name
    package = names[0].partition("/")[0]
    raise InputError(
        f"the ROS type {names[0]} is not installed: source the workspace that has the package {package}"
    )


def qos(depth: int, reliable: bool = True, latched: bool = False) -> QoSProfile:
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )
