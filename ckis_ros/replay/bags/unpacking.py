"""Every decompression of a bag, and the limits on what a bag may ask to have in memory."""

import bz2
import sys
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame

from ckis_ros.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MIB = 2**20
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

#: Of one message or one chunk, unpacked. The largest map has 150 million cells of a byte each, and the
#: largest cloud 5 million points of up to 48 bytes.
MAX_RECORD_BYTES = 256 * MIB

#: A compressed file may unpack to MAX_RECORD_BYTES, or to this many times its own size.
MAX_FILE_RATIO = 1000

_DECOMPRESSORS: dict[str, Any] = {
    "bz2": bz2.BZ2Decompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "zstd": zstd.ZstdDecompressor,
}


class TooLargeError(InputError):
    """A bag is over a limit. The message follows the file's name and a colon."""


class WrongSizeError(ValueError):
    """A chunk holds more than it declares, so it is damaged."""


def check_size(size: int, what: str) -> None:
    if size > MAX_RECORD_BYTES:
        raise TooLargeError(
            f"it has {what} of {size:,} bytes, over the limit of {MAX_RECORD_BYTES // MIB} MiB"
        )


def read_record(stream: BinaryIO, size: int) -> bytes:
    """The next `size` bytes, a number that the file declares."""
    check_size(size, "a record")
    return stream.read(max(size, 0))


def unpack(compression: str, packed: bytes, declared: int | None = None) -> bytes:
    """A chunk or a message, or as much of it as survives. It never grows far past its `declared` size."""
    if compression not in _DECOMPRESSORS:
        raise InputError(f"chunk compression {compression!r} is not supported")
    check_size(declared or 0, "a chunk")
    limit = MAX_RECORD_BYTES if declared is None else declared
    decompressor, plain = _DECOMPRESSORS[compression](), BytesIO()
    while not decompressor.eof and (block := decompressor.decompress(packed, max_length=MIB)):
        plain.write(block)
        packed = b""  # The decompressor keeps what it has not used.
        if plain.tell() <= limit:
            continue
        if declared is None:
            raise TooLargeError(f"it has a record that unpacks to over the limit of {limit // MIB} MiB")
        raise WrongSizeError(f"a chunk unpacks to more than the {declared:,} bytes that it declares")
    return plain.getvalue()


def unpack_start(compression: str, stream: BinaryIO, size: int) -> bytes:
    """The first `size` bytes of what is packed in a stream. Raises LookupError or EOFError if it can't."""
    check_size(size, "a chunk")
    decompressor, plain = _DECOMPRESSORS[compression](), BytesIO()
    while (lacking := size - plain.tell()) > 0:
        packed = stream.read(MIB // 16) if decompressor.needs_input else b""
        if decompressor.eof or (decompressor.needs_input and not packed):
            raise EOFError
        plain.write(decompressor.decompress(packed, max_length=lacking))
    return plain.getvalue()


def unpack_file(path: Path, target: Path) -> Path:
    """Write a .zstd file's content to `target`, or as much of it as survives."""
    limit = max(MAX_RECORD_BYTES, MAX_FILE_RATIO * path.stat().st_size)
    try:
        with zstd.open(path) as packed, target.open("wb") as plain:
            while block := packed.read1(MIB):
                if plain.tell() + len(block) > limit:
                    target.unlink()
                    raise TooLargeError(
                        f"it unpacks to over the limit of {MAX_FILE_RATIO:,} times its size;"
                        " if that is right, unpack it first with `zstd -d`"
                    )
                plain.write(block)
    except (EOFError, zstd.ZstdError):
        pass  # The reader of the unpacked file finds that it was cut short, and says so.
    return target
