"""Unpacks LZF, piece by piece.

The stream is a series of tokens. A first byte below 32 is followed by that many literal bytes and one more.
Any other token repeats earlier output: 3 bits of length (7 means that a byte of length follows), and 13 of
distance.
"""

from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from ckis_ros.errors import InputError
from ckis_ros.numerics.jit import compiled

MAX_RATIO = 88  #: A token of 3 bytes gives at most 264.

_LONGEST_REPEAT = 264
_WINDOW = 1 << 13  # The furthest that a token reaches back.
_BLOCK = 1 << 20


class Stream:
    """The unpacked form of `length` bytes of a file, from `start`. Several streams may share one file."""

    def __init__(self, file: BinaryIO, start: int, length: int) -> None:
        self._file, self._position, self._end = file, start, start + length
        self._output = np.empty(_WINDOW + _BLOCK, np.uint8)
        self._taken = self._filled = 0

    def read(self, size: int) -> bytes:
        pieces = []
        while size:
            pieces.append(self._take(size).tobytes())
            size -= len(pieces[-1])
        return b"".join(pieces)

    def skip(self, size: int) -> None:
        while size:
            size -= len(self._take(size))

    def _take(self, most: int) -> NDArray[np.uint8]:
        if self._taken == self._filled:
            self._refill()
        piece = self._output[self._taken : min(self._taken + most, self._filled)]
        self._taken += len(piece)
        return piece

    def _refill(self) -> None:
        kept = min(self._filled, _WINDOW)
        self._output[:kept] = self._output[self._filled - kept : self._filled]
        self._file.seek(self._position)
        packed = np.frombuffer(self._file.read(min(_BLOCK, self._end - self._position)), np.uint8)
        used, self._filled = _unpack(packed, self._output, kept)
        if not used:
            raise InputError("its compressed data is damaged")
        self._position += used
        self._taken = kept


def warm_up() -> None:
    _unpack(np.frombuffer(b"\0\0", np.uint8), np.empty(_WINDOW, np.uint8), 0)


@compiled
def _unpack(packed: NDArray[np.uint8], output: NDArray[np.uint8], filled: int) -> tuple[int, int]:
    """Append to `output[:filled]` until it is full, or a token is incomplete or invalid.

    Returns the number of bytes used, and the new `filled`.
    """
    used = 0
    while used + 1 < len(packed) and filled + _LONGEST_REPEAT <= len(output):
        control = np.int64(packed[used])
        if control < 32:
            length = control + 1
            if used + 1 + length > len(packed):
                break
            for i in range(length):  # Unsigned indices spare the test for negative ones.
                output[np.uint64(filled + i)] = packed[np.uint64(used + 1 + i)]
            used += int(1 + length)
        else:
            length, last = (control >> 5) + 2, used + 1
            if length == 9:
                length += packed[last]
                last += 1
            if last >= len(packed):
                break
            source = filled - ((control & 31) << 8) - packed[last] - 1
            if source < 0:
                break
            for i in range(length):
                output[np.uint64(filled + i)] = output[np.uint64(source + i)]
            used = last + 1
        filled += int(length)
    return used, filled
