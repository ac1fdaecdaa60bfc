"""What the formats share: a header of text, and points as binary records or lines, read in chunks.

Errors here name the cause, and `read_cloud` adds the file.
"""

import codecs
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckis_ros.errors import InputError

MAX_POINTS = 200_000_000
MAX_HEADER_BYTES = 1 << 20
MAX_RECORD_BYTES = 1 << 16  #: Of one point with all its fields.
CHUNK_POINTS = 1 << 16

_CHUNK_BYTES = 1 << 24
_SHORTEST_LINE = len("0 0 0")

Chunk = NDArray[np.float64]  #: (3, m): x, y and z in the map frame, in metres.


class Points(NamedTuple):
    """A file's points, yet to be read."""

    total: int  #: Checked against the limit and the file's size, so that it is safe to allocate.
    chunks: Iterator[Chunk]


class Field(NamedTuple):
    """One named value, or array of values, of each point."""

    name: str
    dtype: np.dtype
    length: int = 1

    @property
    def size(self) -> int:
        return self.dtype.itemsize * self.length


def header_lines(file: BinaryIO) -> Iterator[list[str]]:
    """The words of each line that has any. The file is left at the start of the next line."""
    while line := file.readline(max(0, MAX_HEADER_BYTES - file.tell())):
        if words := line.removeprefix(codecs.BOM_UTF8).decode("latin-1").split():
            yield words


def whole_number(word: str, what: str) -> int:
    if not (word.isascii() and word.isdigit() and len(word) < 20):
        raise InputError(f"its header is damaged: {what} must be a whole number, not {word!r:.40}")
    return int(word)


def bytes_left(file: BinaryIO) -> int:
    return max(0, os.fstat(file.fileno()).st_size - file.tell())


def check_total(total: int) -> None:
    if total == 0:
        raise InputError("it has no points")
    if total > MAX_POINTS:
        raise InputError(f"it has {total:,} points, over the limit of {MAX_POINTS:,}: thin or crop it")


def truncated(total: int, found: str) -> InputError:
    return InputError(f"it is cut short: its header promises {total:,} points, and it holds {found}")


def find_xyz(fields: Sequence[Field]) -> list[int]:
    """The indices of x, y and z among the fields."""
    names = [field.name.lower() for field in fields]
    if missing := [axis for axis in "xyz" if axis not in names]:
        raise InputError(f"its points lack {', '.join(missing)}; their fields are: {' '.join(names):.200}")
    indices = [names.index(axis) for axis in "xyz"]
    if any(fields[index].length != 1 for index in indices):
        raise InputError("its x, y and z must be one number each")
    return indices


def record_type(fields: Sequence[Field]) -> np.dtype:
    """The type of a packed record of these fields, in which only x, y and z have names."""
    indices = find_xyz(fields)
    size = sum(field.size for field in fields)
    if size > MAX_RECORD_BYTES:
        raise InputError(f"each of its points takes {size:,} bytes, over the limit of {MAX_RECORD_BYTES:,}")
    return np.dtype(
        {
            "names": ["x", "y", "z"],
            "formats": [fields[index].dtype for index in indices],
            "offsets": [sum(field.size for field in fields[:index]) for index in indices],
            "itemsize": size,
        }
    )


def binary_records(file: BinaryIO, total: int, record: np.dtype) -> Iterator[NDArray[np.void]]:
    """The next `total` records, in chunks. The file's length is checked at once."""
    check_total(total)
    if (held := bytes_left(file) // record.itemsize) < total:
        raise truncated(total, f"{held:,}")
    step = min(CHUNK_POINTS, _CHUNK_BYTES // record.itemsize)

    def chunks() -> Iterator[NDArray[np.void]]:
        for start in range(0, total, step):
            records = np.empty(min(step, total - start), record)
            if file.readinto(records.view(np.uint8)) < records.nbytes:  # type: ignore[attr-defined]
                raise InputError("it was cut short while it was being read")
            yield records

    return chunks()


def as_chunk(columns: Sequence[NDArray]) -> Chunk:
    with np.errstate(invalid="ignore"):  # Converting a signalling NaN would warn.
        return np.array(columns, np.float64)


def binary_points(file: BinaryIO, total: int, fields: Sequence[Field]) -> Points:
    chunks = binary_records(file, total, record_type(fields))
    return Points(total, (as_chunk([records[axis] for axis in "xyz"]) for records in chunks))


def data_lines(file: BinaryIO) -> Iterator[bytes]:
    """The lines that are neither blank nor comments."""
    return (line for line in map(bytes.strip, file) if line and line[0] != 35)  # 35 is "#".


def text_points(file: BinaryIO, total: int, fields: Sequence[Field]) -> Points:
    """The next `total` lines, of one point each."""
    check_total(total)
    if total * _SHORTEST_LINE > bytes_left(file):
        raise truncated(total, f"only {bytes_left(file):,} bytes of them")
    columns = [sum(field.length for field in fields[:index]) for index in find_xyz(fields)]
    width = sum(field.length for field in fields)

    def chunks() -> Iterator[Chunk]:
        for start in range(0, total, CHUNK_POINTS):
            wanted = min(CHUNK_POINTS, total - start)
            lines = list(islice(data_lines(file), wanted))
            if len(lines) < wanted:
                raise truncated(total, f"{start + len(lines):,}")
            if len(lines[-1].split()) < width:
                raise _bad_line(start + wanted, lines[-1], f"has fewer than the header's {width} values")
            yield _parse(lines, columns, start)

    return Points(total, chunks())


def _parse(lines: list[bytes], columns: list[int], before: int) -> Chunk:
    """`before` counts the points before these lines. A bad line is found by bisection."""
    try:
        return np.loadtxt(lines, usecols=columns, ndmin=2, encoding="latin-1").T
    except (ValueError, IndexError):
        if len(lines) == 1:
            raise _bad_line(before + 1, lines[0], "must be numbers like 1.5, with spaces between") from None
    half = len(lines) // 2
    return np.hstack([_parse(lines[:half], columns, before), _parse(lines[half:], columns, before + half)])


def _bad_line(point: int, line: bytes, fault: str) -> InputError:
    return InputError(f"the line of point {point:,} {fault}: {line[:60].decode('latin-1')!r}")
