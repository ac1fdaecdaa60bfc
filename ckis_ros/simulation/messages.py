"""Light stand-ins for ROS 2 messages, with every field of the real ones under its real name.

They need no ROS, and rosbags can serialize them: `typestore.serialize_cdr(record.message, record.type)`.
"""

import math
from collections.abc import Sequence
from types import SimpleNamespace as Message
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.rigid import Rigid, from_fields
from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.numerics.arrays import Floats

MAP_FRAME, ODOM_FRAME, BASE_FRAME = "map", "odom", "base_footprint"
EPOCH = 1_700_000_000  #: The stamp, in seconds, of a simulation's time zero.

TF_MESSAGE = "tf2_msgs/msg/TFMessage"


class Record(NamedTuple):
    """A message as it arrives."""

    time: float  #: Of arrival, in seconds of the simulation.
    topic: str
    type: str  #: Such as "sensor_msgs/msg/LaserScan".
    message: Message


def nanoseconds(time: float) -> int:
    """The stamp of a time in the simulation."""
    return EPOCH * 10**9 + round(time * 1e9)


def header(time: float, frame: str) -> Message:
    sec, nanosec = divmod(nanoseconds(time), 10**9)
    return Message(stamp=Message(sec=sec, nanosec=nanosec), frame_id=frame)


def delayed(original: Message, seconds: float) -> Message:
    """A header with a later stamp."""
    sec, nanosec = divmod(original.stamp.nanosec + round(seconds * 1e9), 10**9)
    return Message(stamp=Message(sec=original.stamp.sec + sec, nanosec=nanosec), frame_id=original.frame_id)


def vector(x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Message:
    return Message(x=float(x), y=float(y), z=float(z))


def quaternion(yaw: float, upside_down: bool = False) -> Message:
    cos, sin = math.cos(yaw / 2), math.sin(yaw / 2)
    return Message(x=cos, y=sin, z=0.0, w=0.0) if upside_down else Message(x=0.0, y=0.0, z=sin, w=cos)


def planar_pose(pose: Pose) -> Message:
    return Message(position=vector(pose[0], pose[1]), orientation=quaternion(pose[2]))


def transform(
    time: float, parent: str, child: str, pose: Pose, z: float = 0.0, upside_down: bool = False
) -> Message:
    """geometry_msgs/TransformStamped"""
    placement = Message(translation=vector(pose[0], pose[1], z), rotation=quaternion(pose[2], upside_down))
    return Message(header=header(time, parent), child_frame_id=child, transform=placement)


def placement_of(link: Message) -> Rigid:
    """Of a geometry_msgs/TransformStamped."""
    return from_fields(link.transform.translation, link.transform.rotation)


def placed(link: Message, placement: Rigid) -> Message:
    """A geometry_msgs/TransformStamped with the stamp and frames of `link`."""
    x, y, z, qx, qy, qz, qw = placement
    moved = Message(translation=vector(x, y, z), rotation=Message(x=qx, y=qy, z=qz, w=qw))
    return Message(header=link.header, child_frame_id=link.child_frame_id, transform=moved)


def mount(frame: str, placement: Rigid) -> Message:
    """A geometry_msgs/TransformStamped for /tf_static, of a sensor on the base."""
    return placed(Message(header=header(0.0, BASE_FRAME), child_frame_id=frame), placement)


def _with_covariance(pose: Pose, sigmas: Sequence[float]) -> Message:
    covariance: Floats = np.zeros(36)
    covariance[[0, 7, 35]] = np.square(sigmas)
    return Message(pose=planar_pose(pose), covariance=covariance)


def initial_pose(time: float, pose: Pose, sigmas: Sequence[float] = (0.5, 0.5, math.pi / 12)) -> Record:
    """A pose on /initialpose. The default `sigmas` of x, y and yaw are those of RViz's tool."""
    message = Message(header=header(time, MAP_FRAME), pose=_with_covariance(pose, sigmas))
    return Record(time, "/initialpose", "geometry_msgs/msg/PoseWithCovarianceStamped", message)


def odometry(time: float, pose: Pose, velocity: Pose) -> Record:
    twist = Message(linear=vector(velocity[0], velocity[1]), angular=vector(z=velocity[2]))
    message = Message(
        header=header(time, ODOM_FRAME),
        child_frame_id=BASE_FRAME,
        pose=_with_covariance(pose, (0, 0, 0)),
        twist=Message(twist=twist, covariance=np.zeros(36)),
    )
    return Record(time, "/odom", "nav_msgs/msg/Odometry", message)


def occupancy_grid(time: float, grid: OccupancyMap) -> Record:
    rows, columns = grid.cells.shape
    stamped = header(time, MAP_FRAME)
    info = Message(
        map_load_time=stamped.stamp,
        resolution=grid.resolution,
        width=columns,
        height=rows,
        origin=planar_pose(grid.origin),
    )
    message = Message(header=stamped, info=info, data=grid.cells.ravel())
    return Record(time, "/map", "nav_msgs/msg/OccupancyGrid", message)
