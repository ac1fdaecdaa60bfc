"""Livox's CustomMsg, whose points are read as one array. A bag needs no definition of it."""

import struct
from types import SimpleNamespace
from typing import Any

import numpy as np

from ckis_ros.pipeline.inputs.livox import POINT, LivoxAdapter
from ckis_ros.pipeline.wire.decode import DECODERS

_PACKED, _ALIGNED = 19, 20  # Bytes of a CustomPoint in ROS 1, and in CDR.
_LITTLE_ENDIAN = b"\0\1\0\0"
_DATATYPES = {"u": 6, "f": 7}  # PointField's UINT32 and FLOAT32.


def decode(data: bytes, ros1: bool) -> Any:
    """As the node decodes it. Raises one of `codec.UNDECODABLE`."""
    if not ros1 and data[:2] != _LITTLE_ENDIAN[:2]:
        raise ValueError("it is not little-endian CDR")
    return DECODERS[LivoxAdapter.message_type](_as_cdr(data) if ros1 else data)


def _as_cdr(data: bytes) -> bytes:
    """ROS 1 has a sequence number in the header, no zero after a string, and no alignment."""
    sec, nanosec, length = struct.unpack_from("<4xIII", data)
    head = struct.pack("<III", sec, nanosec, length + 1) + data[16 : 16 + length] + b"\0"
    at = 16 + length  # Of timebase, point_num, lidar_id, rsvd and the length of `points`.
    (count,) = struct.unpack_from("<I", data, at + 16)
    packed = np.frombuffer(data, np.uint8, count * _PACKED, at + 20).reshape(count, _PACKED)
    points = np.pad(packed, [(0, 0), (0, _ALIGNED - _PACKED)])
    return b"".join([_LITTLE_ENDIAN, head, bytes(-len(head) % 8), data[at : at + 20], points.tobytes()])


def as_point_cloud(message: Any) -> Any:
    """A decoded CustomMsg as a sensor_msgs/PointCloud2, which viewers can show."""
    points = message.points.astype(POINT)
    fields = [
        SimpleNamespace(name=name, offset=field[1], datatype=_DATATYPES[field[0].kind], count=1)
        for name, field in (POINT.fields or {}).items()
    ]
    return SimpleNamespace(
        __msgtype__="sensor_msgs/msg/PointCloud2",
        header=SimpleNamespace(stamp=message.header.stamp, frame_id=message.header.frame_id),
        height=1,
        width=len(points),
        fields=fields,
        is_bigendian=False,
        point_step=POINT.itemsize,
        row_step=points.nbytes,
        data=np.frombuffer(points.tobytes(), np.uint8),
        is_dense=False,
    )
