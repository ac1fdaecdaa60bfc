"""A TF buffer."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from ckis_ros.geometry.rigid import IDENTITY, Rigid, from_fields, invert, multiply, validated
from ckis_ros.pipeline.ordering.clock import CLOCK_JUMP
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.tf.history import TransformHistory

MAX_FRAMES = 10_000
MAX_CHAINS = 256  #: Cached.
PROBATION = 64  #: A frame on /tf that no lookup has used after this many samples is ignored.


class Transform(NamedTuple):
    """One sample from /tf or /tf_static. The frames are as their message spells them."""

    parent: str
    child: str
    stamp: int  #: Nanoseconds.
    value: Rigid  #: The child's pose in the parent.


#: Factors to multiply: a fixed transform, or a moving link and whether to invert it.
Chain = list[tuple[Rigid | TransformHistory, bool]]


def flatten(message: Any) -> list[Transform]:
    """The transforms of a tf2_msgs/TFMessage."""
    transforms = []
    for item in message.transforms:
        header, placement = item.header, item.transform
        stamp = header.stamp.sec * SECOND + header.stamp.nanosec
        value = from_fields(placement.translation, placement.rotation)
        # Three times as fast as calling the class.
        transforms.append(tuple.__new__(Transform, (header.frame_id, item.child_frame_id, stamp, value)))
    return transforms


class _Edge:
    """How a frame hangs from its parent."""

    __slots__ = ("fixed", "link", "parent", "used")

    def __init__(self, parent: str, fixed: Rigid | None, link: TransformHistory | None) -> None:
        self.parent = parent
        self.fixed = fixed  #: Set while every sample has been the same.
        self.link = link  #: None for a static transform.
        self.used = False


class TransformBuffer:
    """The tree below the map frame. Stamps are nanoseconds, and a leading slash on a frame means nothing.

    A transform that is repeated on /tf and never changes counts as static, so nothing waits for it.
    Transforms from the global frame are a localizer's output, ours or a recorded one, and are left out.
    """

    def __init__(
        self,
        global_frame: str,
        odom_frame: str,
        drops: DropLog,
        detected: Collection[str] = (),
        own_odometry: bool = False,
    ) -> None:
        """Transforms on /tf to the `detected` frames are measurements, and no part of the tree.

        With `own_odometry`, transforms from the odometry frame are our output too.
        """
        #: Child frames, as their messages spell them, whose /tf traffic no lookup needs. Skip them unread.
        self.ignored: set[str] = set()
        self.version = 0  #: Rises whenever a chain may have changed.
        self._outputs = (global_frame, odom_frame) if own_odometry else (global_frame,)
        self._odom_frame = odom_frame
        self._drops, self._detected = drops, detected
        self._edges: dict[str, _Edge] = {}
        self._chains: dict[tuple[str, str], Chain | None] = {}

    def add_all(self, transforms: Iterable[Transform], static: bool = False) -> None:
        for parent, child, stamp, value in transforms:
            if static or child not in self.ignored:
                self.add(parent, child, stamp, value, static)

    def add(self, parent: str, spelling: str, stamp: int, raw: Rigid, static: bool = False) -> None:
        parent, child = parent.lstrip("/"), spelling.lstrip("/")
        if parent in self._outputs or (child in self._detected and not static):
            return
        value = validated(raw)
        if value is None or parent == child or not parent or not child:
            why = "it has no valid frames, is not finite, is absurdly far, or is not a rotation"
            self._drops.drop("invalid_transform", f"a transform {parent} → {child}", why)
            return
        edge = self._edges.get(child)
        if edge is None or edge.parent != parent or (static and (edge.link or edge.fixed != value)):
            edge = self._attach(parent, child, stamp, value, static)
        elif edge.fixed is not None and edge.fixed != value:
            edge.fixed, edge.link = None, edge.link or TransformHistory(parent, child, self._drops)
            self._changed(edge)
        if edge and edge.link:
            edge.link.add(stamp, value)
            if not edge.used and len(edge.link.stamps) >= PROBATION:
                self._ignore(edge.link, spelling)

    def _ignore(self, link: TransformHistory, spelling: str) -> None:
        if None in self._chains.values():  # It may be part of a chain that is not complete yet.
            del link.stamps[: PROBATION // 2], link.values[: PROBATION // 2]
            return
        if len(self.ignored) >= MAX_FRAMES:
            self.ignored.clear()
        self.ignored.add(spelling)
        del self._edges[link.child]

    def _attach(self, parent: str, child: str, stamp: int, value: Rigid, static: bool) -> _Edge | None:
        old = self._edges.get(child)
        if old and old.parent == self._odom_frame != parent and old.link and old.link.stamps:  # noqa: SIM102
            if static or abs(stamp - old.link.stamps[-1]) < CLOCK_JUMP:
                why = f"{child} already has the parent {old.parent}"
                self._drops.drop("second_parent", f"a transform {parent} → {child}", why)
                return None
        if child in self._ancestry(parent):
            self._drops.drop("transform_loop", f"a transform {parent} → {child}", "it would close a loop")
            return None
        if old is None and len(self._edges) >= MAX_FRAMES:
            self._edges = {name: edge for name, edge in self._edges.items() if edge.used or not edge.link}
            if len(self._edges) >= MAX_FRAMES:
                self._drops.drop("too_many_frames", "a transform", f"the limit is {MAX_FRAMES:,} frames")
                return None
        # Odometry that stands still is not static: measurements wait for it, and its silence is a fault.
        moving = not static and self._odom_frame in (parent, child)
        link = None if static else TransformHistory(parent, child, self._drops)
        edge = self._edges[child] = _Edge(parent, None if moving else value, link)
        self._changed(old)
        return edge

    def _changed(self, edge: _Edge | None) -> None:
        if (edge and edge.used) or None in self._chains.values():
            self._chains.clear()
            self.version += 1

    def parent(self, frame: str) -> str | None:
        edge = self._edges.get(frame.lstrip("/"))
        return edge.parent if edge else None

    def _ancestry(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to the root."""
        frames = [frame]
        while edge := self._edges.get(frames[-1]):
            frames.append(edge.parent)
        return frames

    def chain(self, target: str, source: str) -> Chain | None:
        """The way from `target` to `source`, with fixed stretches multiplied out. None if there is none."""
        try:
            return self._chains[target, source]
        except KeyError:
            if len(self._chains) >= MAX_CHAINS:
                self._chains.clear()
                self.version += 1
            chain = self._chains[target, source] = self._find(target.lstrip("/"), source.lstrip("/"))
            return chain

    def _find(self, target: str, source: str) -> Chain | None:
        up, down = self._ancestry(target), self._ancestry(source)
        if up[-1] != down[-1]:
            self.ignored.clear()  # One of those may be the missing piece.
            return None
        while up and down and up[-1] == down[-1]:
            del up[-1], down[-1]
        chain: Chain = []
        for frame, inverted in [(frame, True) for frame in up] + [(frame, False) for frame in down[::-1]]:
            edge = self._edges[frame]
            edge.used = True
            if edge.fixed is None:
                assert edge.link is not None
                chain.append((edge.link, inverted))
                continue
            value = invert(edge.fixed) if inverted else edge.fixed
            if chain and isinstance(previous := chain[-1][0], tuple):
                chain[-1] = (multiply(previous, value), False)
            elif value != IDENTITY:
                chain.append((value, False))
        return chain

    def is_fixed(self, target: str, source: str) -> bool:
        """Whether a lookup gives the same at any stamp, for as long as `version` stays."""
        chain = self.chain(target, source)
        return chain is not None and all(isinstance(factor, tuple) for factor, _ in chain)

    def lookup(self, target: str, source: str, stamp: int, stretch: int = 0) -> Rigid | None:
        """The pose of `source` in `target`, or None."""
        chain = self.chain(target, source)
        if chain is None:
            return None
        result = IDENTITY
        for factor, inverted in chain:
            value = factor if isinstance(factor, tuple) else factor.at(stamp, stretch)
            if value is None:
                return None
            if inverted:
                value = invert(value)
            result = value if result is IDENTITY else multiply(result, value)
        return result

    def forget_motion(self, but: TransformHistory | None = None) -> None:
        """Drop every moving history except one. What is fixed stays."""
        for edge in self._edges.values():
            if edge.link and edge.link is not but:
                edge.link.stamps.clear()
                edge.link.values.clear()

    def frames(self) -> list[str]:
        """Every frame that is known, for messages."""
        return sorted({*self._edges, *(edge.parent for edge in self._edges.values())})
