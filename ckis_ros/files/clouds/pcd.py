"""PCL's Point Cloud Data format. As in PCL, VIEWPOINT does not move the points."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from ckis_ros.errors import InputError
from ckis_ros.files.clouds import records
from ckis_ros.files.clouds.records import CHUNK_POINTS, Chunk, Field, Points, whole_number

_KEYS = ("VERSION", "FIELDS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS", "DATA")
_TYPES = ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
_PADDING = "_"
_SINGLE_PRECISION_REACH = 16_384  # Metres. Beyond it, float32 values are 2 mm apart.


def read(file: BinaryIO) -> Points:
    header = _header(file)
    fields, total = _fields(header), _total(header)
    encoding = " ".join(header["DATA"][:1]).lower()
    if encoding == "ascii":
        return Points(total, _to_the_end(file, records.text_points(file, total, fields)))
    if encoding == "binary":
        return records.binary_points(file, total, fields)
    if encoding == "binary_compressed":
        return _compressed_points(file, total, fields)
    raise InputError(
        f"its header is damaged: DATA is {encoding!r:.40}, not ascii, binary or binary_compressed"
    )


def write(path: Path, points: ArrayLike) -> None:
    values = np.asarray(points)
    if values.ndim != 2 or values.shape[1] != 3:
        raise InputError(f"points must have the shape (n, 3), not {values.shape}")
    size = 8 if (np.abs(values) >= _SINGLE_PRECISION_REACH).any() else 4
    with path.open("wb") as file:
        file.write(
            "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS x y z\n"
            f"SIZE {size} {size} {size}\nTYPE F F F\nCOUNT 1 1 1\nWIDTH {len(values)}\nHEIGHT 1\n"
            f"VIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(values)}\nDATA binary\n".encode()
        )
        np.ascontiguousarray(values, f"<f{size}").tofile(file)


def _header(file: BinaryIO) -> dict[str, list[str]]:
    header = {}
    for key, *values in records.header_lines(file):
        if key.upper() in _KEYS:
            header[key.upper()] = " ".join(values).partition("#")[0].split()
        if "DATA" in header:
            return header
    raise InputError("its header is cut short: it has no DATA line" if header else "it is not a PCD file")


def _fields(header: dict[str, list[str]]) -> list[Field]:
    if not (names := header.get("FIELDS")):
        raise InputError("its header is damaged: it names no FIELDS")
    columns = {"SIZE": "4", "TYPE": "F", "COUNT": "1"}  # With the values that PCL assumes.
    given = {key: header.get(key, [default] * len(names)) for key, default in columns.items()}
    for key, values in given.items():
        if len(values) != len(names):
            raise InputError(f"its header is damaged: {len(names)} FIELDS, but {len(values)} values of {key}")
    fields = []
    for name, size, kind, length in zip(names, *given.values(), strict=True):
        if (code := kind.lower() + size) not in _TYPES:
            raise InputError(f"its header is damaged: {name:.40} has TYPE {kind:.9} and SIZE {size:.9}")
        fields.append(Field(name, np.dtype("<" + code), whole_number(length, "COUNT")))
    return fields


def _total(header: dict[str, list[str]]) -> int:
    """POINTS decides, as some writers leave WIDTH and HEIGHT at 0."""
    if "POINTS" in header:
        return whole_number(" ".join(header["POINTS"]), "POINTS")
    if "WIDTH" not in header:
        raise InputError("its header is damaged: it has neither POINTS nor WIDTH")
    width, height = (whole_number(" ".join(header.get(key, ["1"])), key) for key in ("WIDTH", "HEIGHT"))
    return width * height


def _to_the_end(file: BinaryIO, points: Points) -> Iterator[Chunk]:
    """Refuses lines past the header's count, which would be a part of the map left out unnoticed."""
    yield from points.chunks
    if any(len(line.split()) >= 3 for line in records.data_lines(file)):
        raise InputError(f"it has more lines than the {points.total:,} points of its header: correct POINTS")


def _compressed_points(file: BinaryIO, total: int, fields: list[Field]) -> Points:
    """Two sizes precede an LZF stream that holds every x, then every y, and so on through the fields."""
    from ckis_ros.files.clouds import lzf

    records.check_total(total)
    if len(sizes := file.read(8)) < 8:
        raise records.truncated(total, "none")
    packed, unpacked = struct.unpack("<II", sizes)
    if packed > records.bytes_left(file):
        raise records.truncated(total, f"{records.bytes_left(file):,} of their {packed:,} bytes")
    if unpacked != total * sum(field.size for field in fields):
        fields = [field for field in fields if field.name != _PADDING]  # PCL stores none.
    if unpacked != total * sum(field.size for field in fields) or unpacked > packed * lzf.MAX_RATIO:
        raise InputError(f"it is damaged: the size of its compressed data does not fit {total:,} points")
    indices = records.find_xyz(fields)
    types = [fields[index].dtype for index in indices]

    def chunks() -> Iterator[Chunk]:
        # One stream to each axis unpacks some bytes twice, but never holds more than a chunk.
        streams = [lzf.Stream(file, file.tell(), packed) for _ in indices]
        for stream, index in zip(streams, indices, strict=True):
            stream.skip(total * sum(field.size for field in fields[:index]))
        for start in range(0, total, CHUNK_POINTS):
            count = min(CHUNK_POINTS, total - start)
            yield records.as_chunk(
                [
                    np.frombuffer(stream.read(count * dtype.itemsize), dtype)
                    for stream, dtype in zip(streams, types, strict=True)
                ]
            )

    return Points(total, chunks())
