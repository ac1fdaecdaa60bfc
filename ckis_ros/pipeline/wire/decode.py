"""Decoders for the inputs that arrive most often.

Each gives an object with the attributes of the ROS message, less those that we never read, in a
fraction of rclpy's time. They read little-endian CDR only, which is what begins with `PREAMBLE[:2]`.
"""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ckis_ros.numerics.arrays import Array, Singles
from ckis_ros.pipeline.inputs.livox import POINT, LivoxAdapter
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.tf.buffer import Transform as FlatTransform


class Time(NamedTuple):
    """Stands in for builtin_interfaces/Time."""

    sec: int
    nanosec: int


class Header(NamedTuple):
    """Stands in for std_msgs/Header."""

    stamp: Time
    frame_id: str


class Vector3(NamedTuple):
    """Stands in for geometry_msgs/Vector3."""

    x: float
    y: float
    z: float


class Quaternion(NamedTuple):
    """Stands in for geometry_msgs/Quaternion."""

    x: float
    y: float
    z: float
    w: float


class Transform(NamedTuple):
    """Stands in for geometry_msgs/Transform."""

    translation: Vector3
    rotation: Quaternion


class TransformStamped(NamedTuple):
    """Stands in for geometry_msgs/TransformStamped."""

    header: Header
    child_frame_id: str
    transform: Transform


class TFMessage(NamedTuple):
    """Stands in for tf2_msgs/TFMessage."""

    transforms: list[TransformStamped]


class Pose(NamedTuple):
    """Stands in for geometry_msgs/Pose."""

    position: Vector3
    orientation: Quaternion


class PoseWithCovariance(NamedTuple):
    """Stands in for geometry_msgs/PoseWithCovariance."""

    pose: Pose


class Odometry(NamedTuple):
    """Stands in for nav_msgs/Odometry."""

    header: Header
    child_frame_id: str
    pose: PoseWithCovariance


class LaserScan(NamedTuple):
    """Stands in for sensor_msgs/LaserScan."""

    header: Header
    angle_min: float
    angle_max: float
    angle_increment: float
    time_increment: float
    scan_time: float
    range_min: float
    range_max: float
    ranges: Singles  #: A read-only view of the bytes.


class PointField(NamedTuple):
    """Stands in for sensor_msgs/PointField."""

    name: str
    offset: int
    datatype: int


class PointCloud2(NamedTuple):
    """Stands in for sensor_msgs/PointCloud2."""

    header: Header
    height: int
    width: int
    fields: list[PointField]
    is_bigendian: bool
    point_step: int
    row_step: int
    data: Array  #: A read-only view of the bytes.


class CustomMsg(NamedTuple):
    """Stands in for livox_ros_driver2/CustomMsg."""

    header: Header
    lidar_id: int
    points: Array  #: Of `livox.POINT`: a read-only view of the bytes.


class Imu(NamedTuple):
    """Stands in for sensor_msgs/Imu. Of each covariance it has only the first entry."""

    header: Header
    angular_velocity: Vector3
    angular_velocity_covariance: tuple[float]
    linear_acceleration: Vector3
    linear_acceleration_covariance: tuple[float]


MAX_CLOUD_FIELDS = 10_000
_LIVOX_POINT_BYTES = 20  # 19, and one to align the next.

_three_counts = struct.Struct("<3I").unpack_from
_field = struct.Struct("<IB3x4x").unpack_from
_cloud_layout = struct.Struct("<?3x3I").unpack_from
_livox_fields = struct.Struct("<8x4xB3xI").unpack_from
_imu_fields = struct.Struct("<104x4d64x4d64x").unpack_from
_count = struct.Struct("<I").unpack_from
_stamp_and_count = struct.Struct("<iII").unpack_from
_scan_fields = struct.Struct("<7fI").unpack_from
_seven_doubles = struct.Struct("<7d").unpack_from
_new = tuple.__new__  # Twice as fast as calling a NamedTuple.


def _header(stamp: int, frame: str) -> Header:
    return _new(Header, (_new(Time, divmod(stamp, SECOND)), frame))


def _stamp_and_frame(data: bytes, at: int) -> tuple[int, str, int]:
    """Of the header at offset `at`; and the next offset at which a 32-bit value can start."""
    sec, nanosec, length = _stamp_and_count(data, at)
    end = at + 12 + length
    return sec * SECOND + nanosec, data[at + 12 : end - 1].decode(), (end + 3) & ~3


def _aligned_for_doubles(at: int) -> int:
    return ((at + 3) & ~7) + 4


def _placement(data: bytes, at: int) -> tuple[FlatTransform, int]:
    """A header, a child frame and a pose, as transforms and odometry both start; and the next offset."""
    stamp, parent, at = _stamp_and_frame(data, at)
    end = at + 4 + _count(data, at)[0]
    start = _aligned_for_doubles(end)
    child = data[at + 4 : end - 1].decode()
    return _new(FlatTransform, (parent, child, stamp, _seven_doubles(data, start))), start + 56


def _pose(values: tuple[float, ...]) -> tuple[Vector3, Quaternion]:
    return _new(Vector3, values[:3]), _new(Quaternion, values[3:])


def flat_transforms(data: bytes) -> list[FlatTransform]:
    """A tf2_msgs/TFMessage as `Pipeline.on_transforms` takes it."""
    transforms, at = [], 8
    for _ in range(_count(data, 4)[0]):
        transform, at = _placement(data, at)
        transforms.append(transform)
    return transforms


def tf_message(data: bytes) -> TFMessage:
    return as_message(flat_transforms(data))


def as_message(transforms: list[FlatTransform]) -> TFMessage:
    return TFMessage(
        [
            TransformStamped(_header(one.stamp, one.parent), one.child, _new(Transform, _pose(one.value)))
            for one in transforms
        ]
    )


def odometry(data: bytes) -> Odometry:
    placed, _ = _placement(data, 4)
    pose = PoseWithCovariance(_new(Pose, _pose(placed.value)))
    return Odometry(_header(placed.stamp, placed.parent), placed.child, pose)


def laser_scan(data: bytes) -> LaserScan:
    stamp, frame, at = _stamp_and_frame(data, 4)
    *fields, beams = _scan_fields(data, at)
    return _new(LaserScan, (_header(stamp, frame), *fields, np.frombuffer(data, np.float32, beams, at + 32)))


def point_cloud(data: bytes) -> PointCloud2:
    stamp, frame, at = _stamp_and_frame(data, 4)
    height, width, count = _three_counts(data, at)
    if count > MAX_CLOUD_FIELDS:
        raise ValueError(f"{count:,} fields, over the limit of {MAX_CLOUD_FIELDS:,}")
    fields, at = [], at + 12
    for _ in range(count):
        end = at + 4 + _count(data, at)[0]
        name, at = data[at + 4 : end - 1].decode(), (end + 3) & ~3
        fields.append(_new(PointField, (name, *_field(data, at))))
        at += 12
    is_bigendian, point_step, row_step, size = _cloud_layout(data, at)
    points = np.frombuffer(data, np.uint8, size, at + 16)
    return PointCloud2(
        _header(stamp, frame), height, width, fields, is_bigendian, point_step, row_step, points
    )


def livox_cloud(data: bytes) -> CustomMsg:
    stamp, frame, at = _stamp_and_frame(data, 4)
    at = _aligned_for_doubles(at)
    lidar_id, count = _livox_fields(data, at)
    points: Array = np.ndarray((count,), POINT, data, at + 20, (_LIVOX_POINT_BYTES,))
    return CustomMsg(_header(stamp, frame), lidar_id, points)


def imu(data: bytes) -> Imu:
    stamp, frame, at = _stamp_and_frame(data, 4)
    values = _imu_fields(data, _aligned_for_doubles(at))
    rate, force = _new(Vector3, values[:3]), _new(Vector3, values[4:7])
    return _new(Imu, (_header(stamp, frame), rate, values[3:4], force, values[7:]))


DECODERS: dict[str, Callable[[bytes], Any]] = {
    "sensor_msgs/msg/LaserScan": laser_scan,
    "tf2_msgs/msg/TFMessage": tf_message,
    "nav_msgs/msg/Odometry": odometry,
    "sensor_msgs/msg/PointCloud2": point_cloud,
    "sensor_msgs/msg/Imu": imu,
    **dict.fromkeys((LivoxAdapter.message_type, *LivoxAdapter.other_types), livox_cloud),
}
