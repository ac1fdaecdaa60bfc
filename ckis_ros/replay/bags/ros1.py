"""ROS 1 bags, format 2.0."""

import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from ckis_ros.errors import InputError
from ckis_ros.replay.bags.storage import GARBAGE, Chunk, Entry, RecordedTopic, Storage
from ckis_ros.replay.bags.unpacking import MAX_RECORD_BYTES, read_record, unpack

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CONNECTION = b"\x02", b"\x05", b"\x07"
_LENGTH = struct.Struct("<I")
_PAIR = struct.Struct("<II")

Fields = dict[bytes, bytes]


def _fields(block: bytes) -> Fields:
    fields, position = {}, 0
    while position < len(block):
        end = position + 4 + _LENGTH.unpack_from(block, position)[0]
        name, value = block[position + 4 : end].split(b"=", 1)
        fields[name], position = value, end
    return fields


def _header(stream: BinaryIO) -> tuple[Fields, int]:
    """The next record's fields, and the size of the data that follows them."""
    (size,) = _LENGTH.unpack(stream.read(4))
    if size > 2**20:
        raise ValueError("not a record")
    return _fields(stream.read(size)), _LENGTH.unpack(stream.read(4))[0]


def _number(value: bytes) -> int:
    return int.from_bytes(value, "little")


def _time(value: bytes) -> int:
    seconds, nanoseconds = _PAIR.unpack(value)
    return seconds * 10**9 + nanoseconds


class Ros1Storage(Storage):
    ros1 = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file = path.open("rb")
        try:
            self._open()
        except InputError:
            self.close()
            raise

    def _open(self) -> None:
        bag: Fields = {}
        with suppress(*GARBAGE):
            self._file.seek(len(MAGIC))
            bag, _ = _header(self._file)
            return self._read_index(bag)
        if bag.get(b"encryptor"):
            raise InputError("it is encrypted; decrypt it with `rosbag decrypt`")
        self.channels, self.chunks = {}, []
        self.damage = "was cut short or has no valid index; it was read as far as it goes"
        self._rebuild_index()

    def _read_index(self, bag: Fields) -> None:
        if bag.get(b"encryptor") or not _number(bag[b"index_pos"]):
            raise EOFError
        self._file.seek(_number(bag[b"index_pos"]))
        for _ in range(_number(bag[b"conn_count"])):
            fields, size = _header(self._file)
            self._connect(fields, read_record(self._file, size))
        for _ in range(_number(bag[b"chunk_count"])):
            fields, _ = _header(self._file)
            counts = dict(_PAIR.unpack(self._file.read(8)) for _ in range(_number(fields[b"count"])))
            for channel, messages in counts.items():
                self.channels[channel].count += messages
            start, end = _time(fields[b"start_time"]), _time(fields[b"end_time"])
            self.chunks.append(Chunk(_number(fields[b"chunk_pos"]), 0, start, end, set(counts)))

    def _rebuild_index(self) -> None:
        position = len(MAGIC)
        while position < self.size:
            self._file.seek(position)
            try:
                fields, size = _header(self._file)
                is_chunk = fields[b"op"] == _CHUNK
            except GARBAGE:
                return
            chunk, position = Chunk(position), self._file.tell() + size
            if is_chunk:
                self.index(chunk, self.entries(chunk, None))
                if not size:
                    return

    def _connect(self, fields: Fields, data: bytes) -> None:
        about = _fields(data)
        definition = about.get(b"message_definition", b"").decode(errors="replace")
        topic = RecordedTopic.named(fields[b"topic"].decode(), about[b"type"].decode(), definition)
        self.channels.setdefault(_number(fields[b"conn"]), topic)

    def entries(self, chunk: Chunk, wanted: Collection[int] | None) -> Iterator[Entry]:
        """With `wanted` None: every message without its data, learning the connections on the way."""
        stream: BinaryIO = self._file
        stream.seek(chunk.offset)
        fields, size = _header(stream)
        # The chunk that was being written has size 0, and runs to the end of the file.
        position, end = stream.tell(), min(stream.tell() + size if size else self.size, self.size)
        if fields[b"compression"] != b"none":
            packed = stream.read(min(end - position, MAX_RECORD_BYTES))
            plain = unpack(fields[b"compression"].decode(), packed, _number(fields[b"size"]) or None)
            stream, position, end = BytesIO(plain), 0, len(plain)
        while position < end:
            stream.seek(position)
            fields, size = _header(stream)
            position = stream.tell() + size
            if position > end:
                raise EOFError
            if fields[b"op"] == _MESSAGE:
                channel = _number(fields[b"conn"])
                if wanted is None or channel in wanted:
                    yield _time(fields[b"time"]), channel, read_record(stream, size) if wanted else b""
            elif fields[b"op"] == _CONNECTION and wanted is None:
                self._connect(fields, read_record(stream, size))

    def close(self) -> None:
        self._file.close()
