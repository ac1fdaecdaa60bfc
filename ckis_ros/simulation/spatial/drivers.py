"""A sweep as each maker's ROS 2 driver publishes it: its fields, its order and its idea of time."""

from typing import Literal, NamedTuple

import numpy as np

from ckis_ros.numerics.arrays import Array
from ckis_ros.simulation import messages
from ckis_ros.simulation.messages import Message, Record
from ckis_ros.simulation.spatial.lidar import Driver, Sweep

CLOUD = "sensor_msgs/msg/PointCloud2"
LIVOX_CUSTOM = "livox_ros_driver2/msg/CustomMsg"
#: Of the types that are not standard, for a bag to carry.
DEFINITIONS = {
    "livox_ros_driver2/msg/CustomPoint": (
        "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\nuint8 reflectivity\nuint8 tag\nuint8 line"
    ),
    LIVOX_CUSTOM: (
        "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd\n"
        "CustomPoint[] points"
    ),
}
INTENSITY = 100  #: Of every return.

_DATATYPES = {"u1": 2, "u2": 4, "u4": 6, "f4": 7, "f8": 8}  # PointField's numbers.


class Layout(NamedTuple):
    """Every driver but "plain" keeps a place for each ray, whether it returned or not."""

    point: np.dtype
    time_field: str
    rows: Literal["one", "firings", "rings"]  #: What each row of the cloud holds.
    no_return: float  #: x, y and z of a ray that met nothing.
    time_unit: float = 1.0  #: Seconds.
    absolute: bool = False  #: Whether times count from 1970, and not from the stamp.
    stamp_at_end: bool = False
    top_ring_first: bool = False


_XYZ = [("x", "<f4"), ("y", "<f4"), ("z", "<f4")]
_XYZI = [*_XYZ, ("intensity", "<f4")]
_XYZIRT = np.dtype([*_XYZI, ("ring", "<u2"), ("timestamp", "<f8")])
_OUSTER = np.dtype(
    {
        "names": ["x", "y", "z", "intensity", "t", "reflectivity", "ring", "ambient", "range"],
        "formats": ["<f4", "<f4", "<f4", "<f4", "<u4", "<u2", "<u2", "<u2", "<u4"],
        "offsets": [0, 4, 8, 16, 20, 24, 26, 28, 32],
        "itemsize": 48,
    }
)
_VELODYNE = np.dtype([*_XYZI, ("ring", "<u2"), ("time", "<f4")])
_LIVOX = np.dtype([*_XYZI, ("tag", "u1"), ("line", "u1"), ("timestamp", "<f8")])
_LIVOX_POINT = np.dtype(
    [("offset_time", "<u4"), *_XYZ, ("reflectivity", "u1"), ("tag", "u1"), ("line", "u1")]
)

#: With each driver's default settings, except that RoboSense's is built for its point type XYZIRT.
LAYOUTS: dict[Driver, Layout] = {
    "velodyne": Layout(_VELODYNE, "time", "firings", np.nan, stamp_at_end=True),
    "ouster": Layout(_OUSTER, "t", "rings", np.nan, time_unit=1e-9, top_ring_first=True),
    "hesai": Layout(_XYZIRT, "timestamp", "one", 0.0, absolute=True, top_ring_first=True),
    "robosense": Layout(_XYZIRT, "timestamp", "firings", np.nan, absolute=True),
    "livox": Layout(_LIVOX, "timestamp", "one", 0.0, time_unit=1e-9, absolute=True),
    "livox_custom": Layout(_LIVOX_POINT, "offset_time", "one", 0.0, time_unit=1e-9),
}


def record_of(sweep: Sweep) -> Record:
    """The message of the sweep's lidar."""
    lidar = sweep.lidar
    if lidar.driver == "plain":
        stamp, points = sweep.stamp, sweep.points.view(_XYZ).reshape(1, -1)
    else:
        layout = LAYOUTS[lidar.driver]
        stamp = sweep.stamp + float(lidar.firing_times[-1]) * layout.stamp_at_end
        points = _points(sweep, layout, stamp)
    header, arrival = messages.header(stamp, lidar.frame), sweep.time + lidar.latency
    if lidar.driver == "livox_custom":
        return Record(
            arrival, lidar.topic, LIVOX_CUSTOM, _custom(header, messages.nanoseconds(stamp), points)
        )
    return Record(arrival, lidar.topic, CLOUD, _cloud(header, points))


def _points(sweep: Sweep, layout: Layout, stamp: float) -> Array:
    """(height, width) of `layout.point`."""
    pattern, names = sweep.lidar.pattern, layout.point.names or ()
    firing, ring = np.divmod(sweep.rays, pattern.rings)
    if layout.top_ring_first:
        ring = pattern.rings - 1 - ring
    by_ring = layout.rows == "rings"
    shape = (pattern.rings, pattern.firings) if by_ring else (pattern.firings, pattern.rings)
    points = np.zeros(shape, layout.point)
    grid = points.T if by_ring else points
    for axis, values in zip("xyz", sweep.points.T, strict=True):
        grid[axis] = layout.no_return
        grid[axis][firing, ring] = values
    grid["intensity" if "intensity" in names else "reflectivity"][firing, ring] = INTENSITY
    grid["ring" if "ring" in names else "line"] = np.arange(pattern.rings)
    if "range" in names:
        grid["range"][firing, ring] = np.round(1000 * np.linalg.norm(sweep.points, axis=1))
    first = sweep.stamp + messages.EPOCH if layout.absolute else sweep.stamp - stamp
    times = (first + sweep.lidar.firing_times[:, None]) / layout.time_unit
    grid[layout.time_field] = times if layout.time_unit == 1 else np.round(times)
    return points.reshape(1, -1) if layout.rows == "one" else points


def _cloud(header: Message, points: Array) -> Message:
    height, width = points.shape
    return Message(
        header=header,
        height=height,
        width=width,
        fields=[
            Message(name=name, offset=field[1], datatype=_DATATYPES[field[0].str[1:]], count=1)
            for name, field in (points.dtype.fields or {}).items()
        ],
        is_bigendian=False,
        point_step=points.itemsize,
        row_step=width * points.itemsize,
        data=points.ravel().view(np.uint8),
        is_dense=not np.isnan(points["x"]).any(),
    )


def _custom(header: Message, timebase: int, points: Array) -> Message:
    listed = [
        Message(offset_time=time, x=x, y=y, z=z, reflectivity=reflectivity, tag=tag, line=line)
        for time, x, y, z, reflectivity, tag, line in points.ravel().tolist()
    ]
    reserved = np.zeros(3, np.uint8)
    return Message(
        header=header, timebase=timebase, point_num=len(listed), lidar_id=0, rsvd=reserved, points=listed
    )
