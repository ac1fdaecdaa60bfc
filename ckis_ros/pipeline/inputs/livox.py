"""The CustomMsg of Livox's drivers."""

from collections.abc import Hashable
from operator import attrgetter
from typing import Any

import numpy as np

from ckis_ros.numerics.arrays import Array
from ckis_ros.pipeline.inputs.cloud import CloudAdapter, check_size, no_points, read_only

#: The fields of a CustomPoint that we read. They are its first 16 bytes.
POINT = np.dtype([("offset_time", "<u4"), ("x", "<f4"), ("y", "<f4"), ("z", "<f4")])

_FIELDS = attrgetter("offset_time", "x", "y", "z")


class LivoxAdapter(CloudAdapter):
    """The input `livoxN`. A message's `points` are a list of CustomPoint, or an array of POINT."""

    message_type = "livox_ros_driver2/msg/CustomMsg"
    other_types = ("livox_ros_driver/msg/CustomMsg", "livox_interfaces/msg/CustomMsg")
    description = "As `cloudN`, for a Livox lidar's own format. The node needs the driver's package sourced."

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._listed: Any = None  # The last list of points,
        self._array: Array = np.empty(0, POINT)  # and its values.

    def identity(self, message: Any) -> Hashable:
        return message.lidar_id  # The driver gives all its lidars one frame, and by default one topic.

    def payload(self, message: Any) -> Any:
        return self._points(message)["x"]

    def _coordinates(self, message: Any) -> list[Array]:
        points = self._points(message)
        return read_only(points[axis] for axis in "xyz") if len(points) > 1 else no_points()

    def _time_fields(self, message: Any) -> list[tuple[str, Array]]:
        return [("offset_time", self._points(message)["offset_time"])]

    def _points(self, message: Any) -> Array:
        points = message.points
        check_size(len(points))
        if isinstance(points, np.ndarray):
            return points
        if points is not self._listed:
            self._listed, self._array = points, np.array(list(map(_FIELDS, points)), POINT)
        return self._array
