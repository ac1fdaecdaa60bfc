"""What the storage formats share: topics, chunks, and merging chunks into time order."""

import heapq
import struct
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ckis_ros.errors import InputError
from ckis_ros.pipeline.inputs.livox import LivoxAdapter
from ckis_ros.replay.bags.unpacking import MIB, TooLargeError, WrongSizeError, zstd

FOREVER = 2**63 - 1

#: Bytes of loose records that are read as one chunk.
CHUNK_BYTES = MIB

#: Of the messages that are held to be put in order, because their chunks overlap in time.
MAX_HELD_BYTES = 512 * MIB
_ENTRY_BYTES = 200  # What holding a message costs, besides its data.

#: What parsing garbage can raise. bz2 raises OSError, and lz4 RuntimeError.
GARBAGE = (
    struct.error,
    ValueError,
    LookupError,
    OverflowError,
    OSError,
    EOFError,
    RuntimeError,
    zstd.ZstdError,
)

Record = tuple[int, str, bytes]  #: Record time in ns, topic, serialized message.
Entry = tuple[int, int, bytes]  #: Record time in ns, channel, serialized message.


@dataclass
class RecordedTopic:
    """A topic as a bag lists it."""

    name: str  #: With a leading slash.
    type: str  #: As ROS 2 spells it: sensor_msgs/msg/LaserScan.
    count: int = 0
    definition: str = ""  #: The type's .msg text, if the bag holds it.

    @classmethod
    def named(cls, name: str, message_type: str, definition: str = "") -> "RecordedTopic":
        package, kind = message_type.split("/")[0], message_type.split("/")[-1]
        if kind == "tfMessage":  # tf's own type, with the same fields.
            package, kind = "tf2_msgs", "TFMessage"
        if f"{package}/msg/{kind}" in LivoxAdapter.other_types:
            package = LivoxAdapter.message_type.partition("/")[0]
        return cls("/" + "/".join(filter(None, name.split("/"))), f"{package}/msg/{kind}", 0, definition)


@dataclass
class Chunk:
    """A stretch of a file that is read in one go."""

    offset: int
    size: int = 0  #: Bytes, where the format doesn't say so at `offset`.
    start: int = FOREVER  #: Earliest record time, ns.
    end: int = 0
    channels: set[int] = field(default_factory=set)


class Storage:
    """One file of a bag."""

    ros1 = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self.channels: dict[int, RecordedTopic] = {}
        self.chunks: list[Chunk] = []
        self.damage = ""  #: What is wrong with the file, to follow its name in a sentence.

    @property
    def span(self) -> tuple[int, int]:
        """First and last record time, ns."""
        filled = [chunk for chunk in self.chunks if chunk.channels]
        return min((c.start for c in filled), default=FOREVER), max((c.end for c in filled), default=0)

    def entries(self, chunk: Chunk, wanted: Collection[int]) -> Iterator[Entry]:
        """A chunk's messages on the wanted channels, in file order."""
        raise NotImplementedError

    def records(self, topics: Collection[str], start: int, stop: int) -> Iterator[Record]:
        """Messages recorded in [start, stop), in time order. Only overlapping chunks are held together."""
        names = {channel: topic.name for channel, topic in self.channels.items() if topic.name in topics}
        needed = (c for c in self.chunks if c.end >= start and c.start < stop and c.channels & names.keys())
        waiting: list[tuple[int, int, str, bytes]] = []
        order, held = count(), 0
        for chunk in sorted(needed, key=lambda chunk: chunk.start):
            while waiting and waiting[0][0] <= chunk.start:
                time, _, name, data = heapq.heappop(waiting)
                held -= len(data) + _ENTRY_BYTES
                yield time, name, data
            for time, channel, data in self.intact(self.entries(chunk, names)):
                if start <= time < stop:
                    heapq.heappush(waiting, (time, next(order), names[channel], data))
                    if (held := held + len(data) + _ENTRY_BYTES) > MAX_HELD_BYTES:
                        raise TooLargeError(
                            "its messages are so far out of order that sorting them takes over the limit of"
                            f" {MAX_HELD_BYTES // MIB} MiB"
                        )
        for time, _, name, data in sorted(waiting):
            yield time, name, data

    def intact(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """The entries up to the first garbage, which is noted as damage."""
        try:
            yield from entries
        except InputError:
            raise
        except WrongSizeError as error:
            self.damage = f"is damaged: {error}, and its messages are missing"
        except GARBAGE:
            self.damage = self.damage or "is damaged: the messages in its unreadable parts are missing"

    def index(self, chunk: Chunk, entries: Iterable[Entry]) -> None:
        """Add a chunk that the file's own index doesn't cover, by going through its messages."""
        for time, channel, _ in self.intact(entries):
            if channel in self.channels:
                self.channels[channel].count += 1
                chunk.start, chunk.end = min(chunk.start, time), max(chunk.end, time)
                chunk.channels.add(channel)
        self.chunks.append(chunk)

    def close(self) -> None:
        """Release the file."""
