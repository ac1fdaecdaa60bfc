"""Little-endian CDR. Each value is aligned to its own size, counted from the end of the preamble."""

import struct

from ckis_ros.numerics.arrays import Array
from ckis_ros.pipeline.results import SECOND

PREAMBLE = b"\x00\x01\x00\x00"

_COUNT = struct.Struct("<I")
_TIME = struct.Struct("<iI")


class Writer:
    """Builds one message. Every method but `finish` returns the writer."""

    __slots__ = ("_data",)

    def __init__(self) -> None:
        self._data = bytearray(PREAMBLE)

    def put(self, alignment: int, packed: bytes) -> "Writer":
        """Packed values, of which the first is `alignment` bytes wide and none needs padding."""
        self._data += bytes((4 - len(self._data)) % alignment) + packed
        return self

    def count(self, value: int) -> "Writer":
        """A uint32, such as the length that leads a sequence."""
        return self.put(4, _COUNT.pack(value))

    def text(self, value: str) -> "Writer":
        encoded = value.encode(errors="replace")
        return self.put(4, _COUNT.pack(len(encoded) + 1) + encoded + b"\0")

    def time(self, stamp: int) -> "Writer":
        """builtin_interfaces/Time, from nanoseconds."""
        return self.put(4, _TIME.pack(*divmod(stamp, SECOND)))

    def header(self, stamp: int, frame: str) -> "Writer":
        return self.time(stamp).text(frame)

    def doubles(self, *values: float) -> "Writer":
        return self.put(8, struct.pack(f"<{len(values)}d", *values))

    def rows(self, values: Array) -> "Writer":
        """A sequence of structs (n, k) whose k fields all have the array's type."""
        self.count(len(values))
        return self.put(values.itemsize, values.tobytes()) if len(values) else self

    def finish(self) -> bytes:
        return bytes(self._data)
