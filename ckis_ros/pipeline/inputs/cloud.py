"""sensor_msgs/PointCloud2: whole in a point-cloud map, and flattened into a scan on an occupancy map."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry.space import PLANE
from ckis_ros.localization.motion.lidar_odometry import FEWEST_POINTS
from ckis_ros.localization.sensors.base import Measurement
from ckis_ros.localization.sensors.lidar2d.scan import Path, Scan
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.bearings import diamond_angle
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.pipeline.inputs.adapter import Adapter, Context
from ckis_ros.pipeline.inputs.point_times import TIME_FIELDS, seconds_from_stamp
from ckis_ros.pipeline.results import nanoseconds
from ckis_ros.pipeline.spec import ParameterValues, Spec

MAX_POINTS = 5_000_000
BEARINGS = 720

_FIELD_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}

# atan2 would take most of the time. _EDGES holds the `diamond_angle` at which each bearing ends, and _FIRST
# the bearing at each of finer steps.
_STEPS = 512
_ANGLES = (np.arange(BEARINGS) + 0.5) * 2 * np.pi / BEARINGS - np.pi
_U, _V = np.cos(_ANGLES), np.sin(_ANGLES)
_EDGES = np.append(2 + np.copysign(1 - _U / (abs(_U) + abs(_V)), _V), np.inf)
_FIRST = np.searchsorted(_EDGES, np.arange(4 * _STEPS + 1) / _STEPS).astype(np.uint16)


class CloudAdapter(Adapter):
    """The input `cloudN`."""

    message_type = "sensor_msgs/msg/PointCloud2"
    description = (
        "A 3-D lidar or depth camera. On an occupancy map, only the nearest return on each bearing is used, "
        "within a height band."
    )
    options = (
        Spec("min_height", 0.1, "The bottom of the band, in metres above the base frame."),
        Spec("max_height", 1.5, "The top of the band."),
    )
    needs_map = True
    queue_size = 10

    def __init__(self, name: str, parameters: ParameterValues) -> None:
        super().__init__(name, parameters)
        self._low, self._high = self.option("min_height"), self.option("max_height")
        if self._low >= self._high:
            raise InputError(f"parameter {name}_min_height must be below {name}_max_height")

    def warm_up(self) -> None:
        x, y, z = read_only(np.ones((2, 3), np.float32).T)
        if self.parameters.space is PLANE:
            Scan.from_points(nearest_returns(x, y, z, np.eye(4), 0.0, 2.0, 0.0, 2.0)[0], (0.0, 0.0))
        else:
            from ckis_ros.localization.sensors.lidar3d.scan import thin_cloud

            thin_cloud(x, y, z, np.eye(4), 0.0, 2.0)

    def payload(self, message: Any) -> Any:
        return np.frombuffer(message.data, np.uint8)

    def convert(self, message: Any, context: Context) -> Measurement:
        parameters = self.parameters
        near, far = max(parameters.laser_min_range, 0.01), parameters.laser_max_range
        path = context.path() if parameters.use_odometry else None
        convert = self._flattened if parameters.space is PLANE else self._whole
        return convert(message, context, near, far if far > 0 else 1e4, path)

    def _flattened(self, message: Any, context: Context, near: float, far: float, path: Path | None) -> Scan:
        frame = message.header.frame_id
        levelled, mount = context.levelled_mount(frame), context.mount(frame)
        x, y, z = self._coordinates(message)
        points, chosen = nearest_returns(x, y, z, levelled, self._low, self._high, near, far)
        # A cloud that holds the floor, or anything else outside the band, is from a sensor that works.
        working = len(points) < FEWEST_POINTS and 4 * int(np.count_nonzero(np.abs(x) > 0)) > len(x)
        times = self._times(message, chosen, context)
        origin = levelled[0, 3], levelled[1, 3]
        return Scan.from_points(points, origin, obstructed=working, times=times, path=path, mount=mount)

    def _whole(
        self, message: Any, context: Context, near: float, far: float, path: Path | None
    ) -> Measurement:
        from ckis_ros.localization.sensors.lidar3d.scan import PointScan, thin_cloud

        frame = message.header.frame_id
        mount = context.mount(frame)
        x, y, z = self._coordinates(message)
        points, chosen = thin_cloud(x, y, z, mount, near, far)
        times = self._times(message, chosen, context)
        self.sweep_end = 0.0 if times is None else float(times.max())
        origin = mount.item(0, 3), mount.item(1, 3), mount.item(2, 3)
        return PointScan(points, origin, times, path, context.imu(frame, self.sweep_end))

    def _times(self, message: Any, chosen: Array, context: Context) -> Floats | None:
        """Seconds from the stamp to each of the chosen points, if the cloud tells."""
        for name, values in self._time_fields(message) if len(chosen) >= FEWEST_POINTS else ():
            try:
                return seconds_from_stamp(values, chosen, nanoseconds(message.header.stamp))
            except InputError as error:
                context.warn(f"A cloud on {self.name} is not de-skewed: its values of {name} {error}")
        return None

    def _time_fields(self, message: Any) -> Iterable[tuple[str, Array]]:
        """The name and values of each field that may tell when the points were measured."""
        fields = (field for field in message.fields if field.name in TIME_FIELDS)
        return ((field.name, _view(message, field)) for field in fields if field.datatype in _FIELD_TYPES)

    def _coordinates(self, message: Any) -> list[Array]:
        """x, y and z as float32 (n,), whatever the fields' order, type, padding and byte order."""
        rows, columns, step = message.height, message.width, message.point_step
        check_size(rows * columns)
        if rows * columns < 2:
            return no_points()
        fields = {field.name: field for field in message.fields}
        if not all(axis in fields and fields[axis].datatype in _FIELD_TYPES for axis in "xyz"):
            raise InputError(f"it needs numeric fields x, y and z, and has {', '.join(fields) or 'none'}")
        views = [_view(message, fields[axis]) for axis in "xyz"]
        if message.row_step > columns * step or any(view.dtype != np.float32 for view in views):
            views = list(np.moveaxis(np.dstack([view.astype(np.float32) for view in views]), -1, 0))
        return read_only(view.reshape(-1) for view in views)


def check_size(points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(f"it has {points:,} points, over the limit of {MAX_POINTS:,}")


def no_points() -> list[Array]:
    """The coordinates for a cloud that has too few points to use, or to be a strided array."""
    return read_only(np.full((2, 3), np.nan, np.float32).T)


def _view(message: Any, field: Any) -> Array:
    """A numeric field's values (height, width), in place."""
    rows, columns, step = message.height, message.width, message.point_step
    row_step = max(message.row_step, columns * step)
    kind = np.dtype((">" if message.is_bigendian else "<") + _FIELD_TYPES[field.datatype])
    if field.offset + kind.itemsize > step or (rows - 1) * row_step + columns * step > len(message.data):
        raise InputError("its data is shorter than its fields, width and height say")
    return np.ndarray((rows, columns), kind, message.data, field.offset, (row_step, step))


def read_only(arrays: Iterable[Array]) -> list[Array]:
    """Strided and read-only, as views of a message are: one array type, one compilation."""
    views = list(arrays)
    for view in views:
        view.flags.writeable = False
    return views


@compiled
def nearest_returns(
    x: Array, y: Array, z: Array, mount: Floats, low: float, high: float, near: float, far: float
) -> tuple[Floats, Array]:
    """The nearest point (m, 2) on each bearing from the sensor, in the base frame, counter-clockwise; and
    their indices (m,)."""
    best = np.full(BEARINGS, far * far)
    points, chosen = np.empty((BEARINGS, 2)), np.empty(BEARINGS, np.int64)
    for i in range(len(x)):
        height = mount[2, 0] * x[i] + mount[2, 1] * y[i] + mount[2, 2] * z[i] + mount[2, 3]
        if not low <= height <= high:
            continue
        u = mount[0, 0] * x[i] + mount[0, 1] * y[i] + mount[0, 2] * z[i]
        v = mount[1, 0] * x[i] + mount[1, 1] * y[i] + mount[1, 2] * z[i]
        square = u * u + v * v
        if not near * near < square < far * far:
            continue
        bearing = _bearing(u, v)
        if square < best[bearing]:
            best[bearing], chosen[bearing] = square, i
            points[bearing, 0], points[bearing, 1] = u + mount[0, 3], v + mount[1, 3]
    count = 0
    for bearing in range(BEARINGS):
        if best[bearing] < far * far:
            points[count, 0], points[count, 1] = points[bearing, 0], points[bearing, 1]
            chosen[count] = chosen[bearing]
            count += 1
    return points[:count], chosen[:count]


@subroutine
def _bearing(u: float, v: float) -> int:
    """The nearest of BEARINGS directions, counted from -π, to a vector that is finite and not zero."""
    around = diamond_angle(u, v)
    bearing = int(_FIRST[int(around * _STEPS)])
    bearing += int(around >= _EDGES[bearing])
    return bearing if bearing < BEARINGS else 0
