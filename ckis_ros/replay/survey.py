"""A look at the opening of a bag, to learn its frames before anything is replayed."""

from collections.abc import Collection, Generator
from contextlib import closing
from typing import Any

from ckis_ros.replay.bags.bag import Bag
from ckis_ros.replay.bags.storage import FOREVER

#: Seconds of TF, from the first measurement on, in which the robot's frames are expected to appear.
SURVEY_SECONDS = 10


def frame_name(frame_id: str) -> str:
    """tf2 has no leading slashes, which ROS 1 allowed."""
    return frame_id.lstrip("/")


def first_message(bag: Bag, topic: str, start: int = 0, stop: int = FOREVER) -> tuple[int, Any] | None:
    """Record time and message."""
    with closing(bag.read([topic], start, stop)) as messages:
        return next(((time, message) for time, _, message in messages), None)


def detections(
    bag: Bag, topic: str, names: Collection[str], start: int = 0, stop: int = FOREVER
) -> Generator[tuple[int, Any], None, None]:
    """Record times and messages of a /tf, cut down to the transforms from a sensor to a named landmark."""
    with closing(bag.read([topic], start, stop)) as messages:
        for time, _, message in messages:
            message.transforms = [
                stamped
                for stamped in message.transforms
                if frame_name(stamped.child_frame_id) in names
                and stamped.header.frame_id.rpartition("/")[2] not in ("map", "odom")
            ]
            if message.transforms:
                yield time, message


def has_detections(bag: Bag, topic: str, names: Collection[str]) -> bool:
    """Whether a landmark moves in its parent. One that never does is being displayed, and not detected."""
    places: dict[str, Any] = {}
    with closing(detections(bag, topic, names)) as found:
        return any(
            places.setdefault(seen.child_frame_id, seen.transform.translation) != seen.transform.translation
            for _, message in found
            for seen in message.transforms
        )


class FrameTree:
    """Which frame hangs from which, as first recorded."""

    def __init__(self) -> None:
        self.parents: dict[str, str] = {}
        self.moving: set[str] = set()  #: Frames whose position in their parent was seen to change.
        self.static: dict[str, Any] = {}  #: The first static TransformStamped of each frame.
        self.rivals: set[tuple[str, str]] = set()  #: Parent and child of links that lost to another parent.
        self._first: dict[str, tuple[int, Any]] = {}  # Record time and TransformStamped, on /tf.
        self._changing: set[str] = set()

    def read_static(self, bag: Bag, topics: Collection[str], start: int) -> None:
        """Learn the static transforms that hold at `start`, or else are recorded first after it."""
        for time, _, message in bag.read(topics):
            for stamped in message.transforms:
                child = frame_name(stamped.child_frame_id)
                if time < start or child not in self.static:
                    self.static[child] = stamped
                    self.parents[child] = frame_name(stamped.header.frame_id)

    def read_moving(self, bag: Bag, topics: Collection[str], start: int, stop: int) -> None:
        for time, _, message in bag.read(topics, start, stop):
            for stamped in message.transforms:
                child = frame_name(stamped.child_frame_id)
                parent = frame_name(stamped.header.frame_id)
                if not self._adopts(parent, child):
                    continue
                first = self._first.setdefault(child, (time, stamped))[1].transform
                if first != stamped.transform:
                    self._changing.add(child)
                    if first.translation != stamped.transform.translation:
                        self.moving.add(child)

    def _adopts(self, parent: str, child: str) -> bool:
        """Whether a link holds. Of two parents the first wins, unless only the second is odometry."""
        known = self.parents.setdefault(child, parent)
        if known == parent:
            return True
        if "odom" in known or "odom" not in parent:
            self.rivals.add((parent, child))
            return False
        self.rivals.add((known, child))
        self.parents[child] = parent
        self.static.pop(child, None)
        self._first.pop(child, None)
        return True

    def rare_mounts(self, base: str, sensors: Collection[str], start: int, stop: int) -> dict[str, Any]:
        """Unchanging transforms from the base down to the sensors that /tf lacks from `start` to `stop`."""
        chains = (self.chain(sensor) for sensor in sensors)
        frames = {frame for chain in chains if base in chain for frame in chain[: chain.index(base)]}
        return {
            child: stamped
            for child, (time, stamped) in self._first.items()
            if child in frames and child not in self._changing and not start <= time <= stop
        }

    def is_fixed(self, frame: str) -> bool:
        """Whether only /tf_static places a frame in its parent."""
        return frame in self.static and frame not in self._first

    @property
    def frames(self) -> list[str]:
        return sorted({*self.parents, *self.parents.values()})

    def chain(self, frame: str) -> list[str]:
        """A frame and its ancestors, up to the root."""
        chain = [frame]
        while (parent := self.parents.get(chain[-1])) is not None and parent not in chain:
            chain.append(parent)
        return chain

    def connected(self, a: str, b: str) -> bool:
        return self.chain(a)[-1] == self.chain(b)[-1]
