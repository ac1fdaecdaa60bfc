"""A recording of any format, as one stream of decoded messages."""

import heapq
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ckis_ros.errors import InputError
from ckis_ros.replay.bags.codec import UNDECODABLE, decode, typestore_for
from ckis_ros.replay.bags.files import open_storage, storage_files
from ckis_ros.replay.bags.storage import FOREVER, RecordedTopic, Storage
from ckis_ros.replay.bags.unpacking import ZSTD_MAGIC, TooLargeError, unpack

Message = tuple[int, str, Any]  #: Record time in ns, topic, message.

_BATCH_BYTES = 100_000


class Bag:
    """A ROS 1 bag, a rosbag2 folder or a bare storage file. Use it in a `with` statement."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files, self._problems = storage_files(path)
        self.undecodable: Counter[str] = Counter()  #: Messages skipped, by topic.
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="ckis-bag-")))
            opened = filter(None, (self._open(file, scratch) for file in self.files))
            self._storages = [stack.enter_context(closing(storage)) for storage in opened]
            self._storages.sort(key=lambda storage: storage.span)
            self.topics = self._merge_topics()  #: By name; only those with messages.
            if not self.topics:
                raise InputError(" ".join([f"the bag {path} holds no messages.", *self.damage]))
            self._stack = stack.pop_all()
        self.start = self._storages[0].span[0]  #: First record time, ns.
        self.end = max(storage.span[1] for storage in self._storages)

    def _open(self, file: Path, scratch: Path) -> Storage | None:
        try:
            return open_storage(file, scratch)
        except (InputError, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            if len(self.files) == 1 or isinstance(error, TooLargeError):
                raise InputError(f"cannot read the bag {file}: {cause}") from None
            self._problems.append(f"{file.name} was left out: {cause}.")
            return None

    def _merge_topics(self) -> dict[str, RecordedTopic]:
        topics: dict[str, RecordedTopic] = {}
        for storage in self._storages:
            for topic in storage.channels.values():
                if topic.count:
                    topics.setdefault(topic.name, replace(topic, count=0)).count += topic.count
        return dict(sorted(topics.items()))

    @property
    def damage(self) -> list[str]:
        """What has been found wrong with the files so far, in sentences."""
        return self._problems + [f"{s.path.name} {s.damage}." for s in self._storages if s.damage]

    def of_type(self, *types: str) -> list[str]:
        return [topic.name for topic in self.topics.values() if topic.type in types]

    def read(
        self, topics: Collection[str], start: int = 0, stop: int = FOREVER
    ) -> Generator[Message, None, None]:
        """Messages recorded in [start, stop) ns, in record order."""
        stores = {name: typestore_for(self.topics[name]) for name in topics}
        if not stores:
            return
        groups: list[list[Storage]] = []  # Files that overlap in time are read together.
        for storage in self._storages:
            if not groups or storage.span[0] >= max(other.span[1] for other in groups[-1]):
                groups.append([])
            groups[-1].append(storage)
        for group in groups:
            yield from heapq.merge(*(self._decoded(s, stores, start, stop) for s in group), key=itemgetter(0))

    def _decoded(self, storage: Storage, stores: dict[str, Any], start: int, stop: int) -> Iterator[Message]:
        # Decoding many at once is faster than taking turns with the filter, which evicts the CPU's caches.
        batch: list[Message] = []
        size = 0
        try:
            for time, name, data in storage.records(stores, start, stop):
                try:
                    if not storage.ros1 and data.startswith(ZSTD_MAGIC):  # rosbag2 compressed each message.
                        data = unpack("zstd", data)
                    batch.append(
                        (time, name, decode(stores[name], data, self.topics[name].type, storage.ros1))
                    )
                except TooLargeError:
                    raise
                except UNDECODABLE:
                    self.undecodable[name] += 1
                if (size := size + len(data)) > _BATCH_BYTES:
                    yield from batch
                    batch, size = [], 0
        except InputError as error:
            raise InputError(f"cannot read {storage.path.name} in the bag {self.path}: {error}") from None
        yield from batch

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._stack.close()
        if isinstance(error, InputError) and any(storage.damage for storage in self._storages):
            # What seems to be missing from the bag may have been in its damaged part.
            raise InputError(" ".join([str(error).rstrip(".") + ".", *self.damage])) from None
