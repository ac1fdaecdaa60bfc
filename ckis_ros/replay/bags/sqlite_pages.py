"""Rows from the pages of a sqlite3 bag that SQLite refuses.

In a file that was cut short, the table's tree points to missing pages, so a query may reach none of the
rows that survive. `PRAGMA writable_schema` helps only if the tree last gained a level before the cut, and
the shell's `.recover` fails in Debian 12's and conda-forge's builds. The leaves are self-contained: see
https://www.sqlite.org/fileformat.html.
"""

import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ckis_ros.replay.bags.storage import CHUNK_BYTES, GARBAGE, Chunk, Entry, RecordedTopic, Storage
from ckis_ros.replay.bags.unpacking import MAX_RECORD_BYTES

_TABLE_LEAF = 13
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0)


def _varint(block: bytes, position: int) -> tuple[int, int]:
    value = 0
    while block[position] & 0x80:
        value, position = value << 7 | block[position] & 0x7F, position + 1
    return value << 7 | block[position], position + 1


def _columns(payload: bytes) -> list[Any]:
    """A row's values: None, int, str or bytes."""
    header_size, position = _varint(payload, 0)
    values: list[Any] = []
    start = header_size
    while position < header_size:
        kind, position = _varint(payload, position)
        end = start + (_INTEGER_BYTES[kind] if kind < 12 else (kind - 12) // 2)
        raw, start = payload[start:end], end
        if kind >= 12:
            values.append(raw.decode(errors="replace") if kind % 2 else raw)
        elif kind:
            values.append(kind - 8 if kind >= 8 else int.from_bytes(raw, "big", signed=True))
        else:
            values.append(None)
    return values


class SalvagedSqlite(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.damage = "was cut short or is damaged; it was read as far as it goes"
        self._file = path.open("rb")
        stated = int.from_bytes(self._file.read(18)[16:], "big")
        self._page_size = 2**16 if stated < 512 else stated
        chunks = [Chunk(offset, CHUNK_BYTES) for offset in range(0, self.size, CHUNK_BYTES)]
        for chunk in chunks:
            for row, values in self._rows(chunk):
                if values[3:4] == ["cdr"] and isinstance(values[1], str) and isinstance(values[2], str):
                    self.channels[row] = RecordedTopic.named(values[1], values[2])
        for chunk in chunks:
            self.index(chunk, self.entries(chunk, self.channels))

    def _page(self, offset: int) -> bytes:
        self._file.seek(offset)
        page = self._file.read(self._page_size)
        if len(page) < self._page_size:
            raise EOFError
        return page

    def _rows(self, chunk: Chunk) -> Iterator[tuple[int, list[Any]]]:
        """Row id and values of each whole row, of any table."""
        end = min(chunk.offset + chunk.size, self.size - self._page_size + 1)
        for offset in range(chunk.offset, end, self._page_size):
            page = self._page(offset)
            if page[0] == _TABLE_LEAF:
                with suppress(*GARBAGE):
                    for cell in struct.unpack_from(f">{int.from_bytes(page[3:5], 'big')}H", page, 8):
                        yield self._row(page, cell)

    def _row(self, page: bytes, position: int) -> tuple[int, list[Any]]:
        size, position = _varint(page, position)
        row, position = _varint(page, position)
        most, least = self._page_size - 35, (self._page_size - 12) * 32 // 255 - 23
        local = size if size <= most else least + (size - least) % (self._page_size - 4)
        local = local if local <= most else least
        if size > min(self.size, MAX_RECORD_BYTES):
            raise EOFError
        payload = bytearray(page[position : position + local])
        link = page[position + local : position + local + 4]
        while len(payload) < size:  # The rest is in a chain of overflow pages.
            overflow = self._page((int.from_bytes(link, "big") - 1) * self._page_size)
            link = overflow[:4]
            payload += overflow[4:]
        return row, _columns(bytes(payload))

    def entries(self, chunk: Chunk, wanted: Collection[int]) -> Iterator[Entry]:
        for _, values in self._rows(chunk):
            if list(map(type, values[1:])) == [int, int, bytes] and values[1] in wanted:
                yield values[2], values[1], values[3]

    def close(self) -> None:
        self._file.close()
