"""The ASPRS's LAS format, versions 1.0 to 1.4. Every point format starts with x, y and z as integers."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.files.clouds import records
from ckis_ros.files.clouds.las_units import metres_per_unit
from ckis_ros.files.clouds.records import Chunk, Points

_HEADER_BYTES, _HEADER_BYTES_1_4 = 227, 375
_SHORTEST_RECORD = 20
_COMPRESSED = 0b1100_0000  # Bits of the point format that LASzip sets.
#: The user, number and length in the header of a variable-length record.
_RECORD, _EXTENDED_RECORD = struct.Struct("<2x16sHH32x"), struct.Struct("<2x16sHQ32x")
_MOST_RECORDS = 1000


def read(file: BinaryIO) -> Points:
    header = file.read(_HEADER_BYTES_1_4)
    if not header.startswith(b"LASF"):
        raise InputError("it is not a LAS file")
    version = tuple(header[24:26])
    header_bytes = _HEADER_BYTES_1_4 if version >= (1, 4) else _HEADER_BYTES
    if len(header) < header_bytes:
        raise InputError("its header is cut short")
    if version[0] != 1:
        raise InputError(f"it is LAS {version[0]}.{version[1]}, and only 1.0 to 1.4 can be read")
    header_size, start, described, point_format, record_bytes, total = struct.unpack_from(
        "<HIIBHI", header, 94
    )
    if point_format & _COMPRESSED:
        raise InputError("it is compressed: name it .laz, and unpack it with `laszip -i map.laz -o map.las`")
    if version >= (1, 4):
        total = struct.unpack_from("<Q", header, 247)[0] or total
    scale, offset = np.frombuffer(header, "<f8", 6, 131).reshape(2, 3, 1)
    if start < header_bytes or record_bytes < _SHORTEST_RECORD:
        raise InputError("its header is damaged: the place or the size of its points is impossible")
    if not (np.all(np.abs([scale, offset]) < 1e12) and scale.all()):
        raise InputError("its header is damaged: a scale or an offset is impossible")
    projection = _projection(file, header_size, described, _RECORD)
    if version >= (1, 4):
        extended_start, extended = struct.unpack_from("<QI", header, 235)
        projection |= _projection(file, extended_start, extended, _EXTENDED_RECORD)
    units = metres_per_unit(projection)
    scale, offset = scale * units, offset * units
    file.seek(start)
    record = np.dtype({"names": ["xyz"], "formats": [("<i4", 3)], "itemsize": record_bytes})
    stored = records.binary_records(file, total, record)

    def chunks() -> Iterator[Chunk]:
        for chunk in stored:
            yield chunk["xyz"].T.astype(np.float64, order="C") * scale + offset

    return Points(total, chunks())


def _projection(file: BinaryIO, start: int, count: int, layout: struct.Struct) -> dict[int, bytes]:
    """Of `count` variable-length records from `start`, those on the coordinate system, by their number."""
    found, end = {}, file.seek(0, os.SEEK_END)
    for _ in range(min(count, _MOST_RECORDS)):
        if start + layout.size > end:
            break
        file.seek(start)
        user, number, length = layout.unpack(file.read(layout.size))
        if user.startswith(b"LASF_Projection"):
            found[number] = file.read(min(length, records.MAX_HEADER_BYTES))
        start += layout.size + length
    return found
