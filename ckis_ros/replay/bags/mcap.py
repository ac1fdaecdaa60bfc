"""MCAP files, as rosbag2 writes them."""

import struct
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from ckis_ros.errors import InputError
from ckis_ros.replay.bags.storage import CHUNK_BYTES, GARBAGE, Chunk, Entry, RecordedTopic, Storage
from ckis_ros.replay.bags.unpacking import MIB, read_record, unpack, unpack_start

MAGIC = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _MESSAGE_INDEX, _CHUNK_INDEX = range(3, 9)
_STATISTICS, _DATA_END = 11, 15
_RECORD = struct.Struct("<BQ")  # Opcode, size.
_MESSAGE_HEAD = struct.Struct("<H4xQ8x")  # Channel, record time.
_CHUNK_HEAD = struct.Struct("<16xQII")  # Plain size, checksum, length of the compression's name.
_FOOTER = struct.Struct("<9xQ12x8s")  # Where the summary starts, magic.
_LARGE_CHUNK = (
    2 * MIB
)  # Unpacked. Recorders aim for under 1 MiB, so such a chunk ends in a cloud or an image.


def _sized(block: bytes, position: int) -> tuple[bytes, int]:
    """A string or a map, and the position after it."""
    end = position + 4 + struct.unpack_from("<I", block, position)[0]
    return block[position + 4 : end], end


class McapStorage(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file = path.open("rb")
        self._types: dict[int, tuple[str, str]] = {}  # Name and definition, by schema.
        try:
            self._file.seek(-_FOOTER.size, 2)
            summary, magic = _FOOTER.unpack(self._file.read())
            if magic != MAGIC:
                raise EOFError
            if summary and self._read_summary(summary):
                return
        except GARBAGE:
            self.damage = "was cut short or has no valid index; it was read as far as it goes"
        self.channels, self.chunks = {}, []
        try:
            self._rebuild_index()
        except InputError:
            self.close()
            raise

    def _read_summary(self, position: int) -> bool:
        """Whether the summary, all of whose parts are optional, covers the file."""
        counts: dict[int, int] = {}
        self._file.seek(position)
        while self._file.tell() < self.size - _FOOTER.size:
            opcode, size = _RECORD.unpack(self._file.read(_RECORD.size))
            body = read_record(self._file, size)
            if opcode == _CHUNK_INDEX:
                start, end, offset, length = struct.unpack_from("<4Q", body)
                channels = {channel for channel, _ in struct.iter_unpack("<HQ", _sized(body, 32)[0])}
                self.chunks.append(Chunk(offset, length, start, end, channels))
            elif opcode == _STATISTICS:
                counts = dict(struct.iter_unpack("<HQ", _sized(body, 42)[0]))
            else:
                self._define(opcode, body)
        for channel, topic in self.channels.items():
            topic.count = counts.get(channel, 0)
        indexed = {channel for chunk in self.chunks for channel in chunk.channels}
        used = {channel for channel, messages in counts.items() if messages}
        return bool(used) and used <= indexed and used <= self.channels.keys() and bool(self._types)

    def _rebuild_index(self) -> None:
        """Walk the file, taking each stretch of about CHUNK_BYTES as a chunk."""
        start = position = len(MAGIC)
        opcode = None
        while opcode not in (0, _DATA_END):
            self._file.seek(position)
            head = self._file.read(_RECORD.size)
            opcode, size = _RECORD.unpack(head) if len(head) == _RECORD.size else (0, 0)
            position = min(position + _RECORD.size + size, self.size)
            if opcode in (0, _CHUNK, _DATA_END) or position - start > CHUNK_BYTES:
                chunk, start = Chunk(start, position - start), position
                self.index(chunk, self.entries(chunk, None))

    def _define(self, opcode: int, body: bytes) -> None:
        if opcode == _SCHEMA:
            name, position = _sized(body, 2)
            definition = _sized(body, _sized(body, position)[1])[0].decode(errors="replace")
            self._types[struct.unpack_from("<H", body)[0]] = name.decode(), definition
        elif opcode == _CHANNEL:
            channel, schema = struct.unpack_from("<HH", body)
            name, position = _sized(body, 4)
            encoding = _sized(body, position)[0].decode()
            self.ros1 = self.ros1 or encoding == "ros1"
            kind = self._types.get(schema, ("unknown", "")) if encoding in ("cdr", "ros1") else (encoding, "")
            self.channels.setdefault(channel, RecordedTopic.named(name.decode(), *kind))

    def entries(self, chunk: Chunk, wanted: Collection[int] | None) -> Iterator[Entry]:
        """With `wanted` None: every message without its data, learning the channels on the way."""
        if wanted and not chunk.channels.issubset(wanted) and (start := self._wanted_start(chunk, wanted)):
            return self._walk(BytesIO(start), 0, len(start), wanted)
        return self._walk(self._file, chunk.offset, chunk.offset + chunk.size, wanted)

    def _wanted_start(self, chunk: Chunk, wanted: Collection[int]) -> bytes | None:
        """A large compressed chunk as far as its last wanted message, if that leaves most of it packed.

        That makes it cheap to look through the TF of a bag of large clouds.
        """
        with suppress(*GARBAGE):  # Reading the whole chunk will tell what is wrong with it.
            self._file.seek(chunk.offset)
            opcode, packed_size = _RECORD.unpack(self._file.read(_RECORD.size))
            size, _, name_length = _CHUNK_HEAD.unpack(self._file.read(_CHUNK_HEAD.size))
            if opcode != _CHUNK or _RECORD.size + packed_size != chunk.size or size < _LARGE_CHUNK:
                return None
            compression, start = self._file.read(min(name_length, 64)).decode(), self._file.seek(8, 1)
            offsets = self._message_offsets(chunk)
            last = max(max(offsets[channel]) for channel in chunk.channels.intersection(wanted))
            end = min(offset for each in offsets.values() for offset in each if offset > last)
            if compression and end < size / 2:
                self._file.seek(start)
                return unpack_start(compression, self._file, end)
        return None

    def _message_offsets(self, chunk: Chunk) -> dict[int, list[int]]:
        """Where each channel's messages are in a chunk, by the indexes that follow it."""
        offsets: dict[int, list[int]] = {}
        self._file.seek(chunk.offset + chunk.size)
        while (head := _RECORD.unpack(self._file.read(_RECORD.size)))[0] == _MESSAGE_INDEX:
            body = read_record(self._file, head[1])
            entries = struct.iter_unpack("<8xQ", _sized(body, 2)[0])
            offsets[struct.unpack_from("<H", body)[0]] = [offset for (offset,) in entries]
        return offsets

    def _walk(
        self, stream: BinaryIO, position: int, end: int, wanted: Collection[int] | None
    ) -> Iterator[Entry]:
        while position < end:
            stream.seek(position)
            opcode, size = _RECORD.unpack(stream.read(_RECORD.size))
            position += _RECORD.size + size
            if opcode == _CHUNK and stream is self._file:
                yield from self._walk_chunk(min(position, end), wanted)
            elif position > end or not opcode:
                raise EOFError
            elif opcode == _MESSAGE:
                channel, time = _MESSAGE_HEAD.unpack(stream.read(_MESSAGE_HEAD.size))
                if wanted is None or channel in wanted:
                    yield time, channel, read_record(stream, size - _MESSAGE_HEAD.size) if wanted else b""
            elif opcode in (_SCHEMA, _CHANNEL) and wanted is None:
                self._define(opcode, read_record(stream, size))

    def _walk_chunk(self, end: int, wanted: Collection[int] | None) -> Iterator[Entry]:
        size, checksum, name_length = _CHUNK_HEAD.unpack(self._file.read(_CHUNK_HEAD.size))
        compression = self._file.read(min(name_length, 64)).decode()
        start = self._file.seek(8, 1)
        if not compression:  # Walked in place, so that the data of other topics is never read.
            yield from self._walk(self._file, start, end, wanted)
            return
        plain = unpack(compression, read_record(self._file, end - start), size)
        if checksum and len(plain) == size and zlib.crc32(plain) != checksum:
            raise ValueError("wrong checksum")
        yield from self._walk(BytesIO(plain), 0, len(plain), wanted)
        if len(plain) < size:
            raise EOFError

    def close(self) -> None:
        self._file.close()
