"""rosbag2's sqlite3 files."""

import shutil
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

from ckis_ros.replay.bags.sqlite_pages import SalvagedSqlite
from ckis_ros.replay.bags.storage import FOREVER, Record, RecordedTopic, Storage

MAGIC = b"SQLite format 3\0"

# A damaged file can also give values of the wrong type, and errors that are not text.
_CORRUPT = (sqlite3.DatabaseError, UnicodeDecodeError, AttributeError, TypeError)


def open_sqlite(path: Path, scratch: Path) -> Storage:
    """Never writes beside `path`: a journal left by a crash is applied to a copy in `scratch`."""
    journals = [path.with_name(path.name + ending) for ending in ("-wal", "-journal")]
    journals = [journal for journal in journals if journal.is_file() and journal.stat().st_size]
    try:
        if journals:
            for file in (path, *journals):
                shutil.copyfile(file, scratch / file.name)
            path = scratch / path.name
            with closing(sqlite3.connect(path)) as database:
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        storage = SqliteStorage(path)
    except _CORRUPT:
        return SalvagedSqlite(path)
    if journals:
        storage.damage = "was not closed; it was read as far as its journal goes"
    return storage


class SqliteStorage(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._database = sqlite3.connect(path.absolute().as_uri() + "?immutable=1", uri=True)
        self._span = (FOREVER, 0)
        try:
            self._count()
        except _CORRUPT:
            self.close()
            raise

    def _count(self) -> None:
        (page_size,) = self._database.execute("PRAGMA page_size").fetchone()
        if self.size % page_size:
            raise sqlite3.DatabaseError("the last page is cut short")
        definitions = {}
        if self._database.execute("PRAGMA table_info(message_definitions)").fetchall():  # Since Iron.
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
            definitions = dict(self._database.execute(query))
        for channel, name, kind in self._database.execute("SELECT id, name, type FROM topics"):
            self.channels[channel] = RecordedTopic.named(name, kind, definitions.get(kind, ""))
        query = "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY topic_id"
        for channel, messages, start, end in self._database.execute(query):
            if channel in self.channels:
                self.channels[channel].count = messages
                self._span = (min(self._span[0], start), max(self._span[1], end))

    @property
    def span(self) -> tuple[int, int]:
        return self._span

    def records(self, topics: Collection[str], start: int, stop: int) -> Iterator[Record]:
        names = {channel: topic.name for channel, topic in self.channels.items() if topic.name in topics}
        query = (
            "SELECT timestamp, topic_id, data FROM messages WHERE timestamp >= ? AND timestamp < ?"
            f" AND topic_id IN ({','.join(map(str, names))}) ORDER BY timestamp, id"
        )
        time = start - 1
        try:
            for time, channel, data in self._database.execute(query, (start, stop)):
                yield time, names[channel], data
        except _CORRUPT:
            with closing(SalvagedSqlite(self.path)) as salvaged:
                self.damage = salvaged.damage
                yield from salvaged.records(topics, time + 1, stop)

    def close(self) -> None:
        self._database.close()
