"""Trajectories to compare with: from a file, from a pose topic, or from a recorded localizer's TF."""

from array import array
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.files.tum import read_tum
from ckis_ros.geometry import rigid
from ckis_ros.geometry.space import PoseSpace
from ckis_ros.pipeline.results import SECOND, nanoseconds
from ckis_ros.replay.bags import codec
from ckis_ros.replay.bags.bag import Bag
from ckis_ros.replay.discovery import listing
from ckis_ros.replay.outcome import ReferencePoses
from ckis_ros.replay.scoring import interpolate, table
from ckis_ros.replay.survey import frame_name
from ckis_ros.replay.track import Track
from ckis_ros.replay.wiring import Wiring

POSE_TYPES = (
    codec.POSE_WITH_COVARIANCE,
    codec.ODOMETRY,
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/TransformStamped",
)


def _find(name: str, bag: Bag, tf_topics: list[str], space: PoseSpace) -> ReferencePoses | str:
    """The poses of a TUM file, or the name of a topic."""
    topic, topics = "/" + name.lstrip("/"), bag.of_type(*POSE_TYPES)
    if Path(name).expanduser().is_file():
        stamps, poses = read_tum(name, space)
        return ReferencePoses(name, np.column_stack([stamps, poses]))
    if topic in (*topics, *tf_topics):
        return topic
    problem = f"holds {bag.topics[topic].type}" if topic in bag.topics else "is neither a file nor in the bag"
    raise InputError(f"the reference {name} {problem}. The bag's pose topics: {listing(topics)}")


def _fixed_in(world: str, static: list[Any]) -> dict[str, rigid.Rigid]:
    """The pose in `world` of each frame that these static TransformStamped connect to it."""
    links: dict[str, dict[str, rigid.Rigid]] = defaultdict(dict)
    for stamped in static:
        parent, child = frame_name(stamped.header.frame_id), frame_name(stamped.child_frame_id)
        if value := rigid.validated(
            rigid.from_fields(stamped.transform.translation, stamped.transform.rotation)
        ):
            links[parent][child], links[child][parent] = value, rigid.invert(value)
    placed, unvisited = {world: rigid.IDENTITY}, [world]
    while unvisited:
        frame = unvisited.pop()
        for neighbour in links[frame].keys() - placed.keys():
            placed[neighbour] = rigid.multiply(placed[frame], links[frame][neighbour])
            unvisited.append(neighbour)
    return placed


class PoseLog:
    """Collects stamped poses of any of POSE_TYPES. Invalid ones are skipped."""

    def __init__(self, placed: Mapping[str, rigid.Rigid], space: PoseSpace) -> None:
        """`placed` holds the frames whose pose in the map is known."""
        self.unplaced: set[str] = set()  #: Other frames that poses came in, which were taken to be the map's.
        self._placed, self._space = placed, space
        self._values = array("d")

    def add(self, message: Any) -> None:
        if hasattr(message, "transform"):
            raw = rigid.from_fields(message.transform.translation, message.transform.rotation)
        else:
            pose = getattr(message.pose, "pose", message.pose)
            raw = rigid.from_fields(pose.position, pose.orientation)
        if value := rigid.validated(raw):
            if (frame := frame_name(message.header.frame_id)) in self._placed:
                value = rigid.multiply(self._placed[frame], value)
            elif frame:
                self.unplaced.add(frame)
            self._values.fromlist(
                [nanoseconds(message.header.stamp) / SECOND, *self._space.from_rigid(value)]
            )

    def trajectory(self, source: str) -> ReferencePoses | None:
        poses = np.array(self._values).reshape(-1, 1 + self._space.dof)
        return ReferencePoses(source, poses[np.argsort(poses[:, 0], kind="stable")]) if len(poses) else None


def _corrected(corrections: ReferencePoses, track: Track) -> ReferencePoses | None:
    """The base at each update, as a TF listener saw it through a recorded map → odom."""
    stamps, odometry = track["stamp"], track.poses("odom")
    known = np.isfinite(odometry[:, 0])
    if len(corrections.poses) > 1:  # A single one is static.
        known &= (stamps >= corrections.poses[0, 0]) & (stamps <= corrections.poses[-1, 0])
    offsets = interpolate(corrections.poses, stamps[known])
    poses = table(map(track.space.compose, offsets, odometry[known]), track.space.dof)
    return ReferencePoses(corrections.source, np.column_stack([stamps[known], poses])) if len(poses) else None


class References:
    """Gathers, as a bag is played, the reference that was asked for and the recorded localizer."""

    def __init__(self, name: str | None, bag: Bag, wiring: Wiring) -> None:
        tf_topics, parameters = wiring.tf + wiring.tf_static, wiring.parameters
        space = parameters.space
        found = _find(name, bag, tf_topics, space) if name else None
        self._file = found if isinstance(found, ReferencePoses) else None
        self._is_tf = isinstance(found, str) and found in tf_topics
        #: Whose messages to add to `poses`, if any.
        self.topic = found if isinstance(found, str) and not self._is_tf else None
        placed = _fixed_in(parameters.global_frame_id, wiring.static)
        self.poses = PoseLog(placed, space)
        self.warnings: list[str] = []
        self._world, self._odom = parameters.global_frame_id, parameters.odom_frame_id
        self._recorded = {frame: PoseLog(placed, space) for frame in (self._odom, parameters.base_frame_id)}

    def takes(self, child: str, stamped: Any) -> bool:
        """Keep a TransformStamped if it is another localizer's output, and say whether it is."""
        if child not in self._recorded or frame_name(stamped.header.frame_id) != self._world:
            return False
        self._recorded[child].add(stamped)
        return True

    def trajectories(self, track: Track) -> tuple[ReferencePoses | None, ReferencePoses | None]:
        """The reference, and the recorded localizer unless that is the reference."""
        odom, base = (log.trajectory(f"the bag's {self._world} → {to}") for to, log in self._recorded.items())
        recorded = _corrected(odom, track) if odom else base
        if self._is_tf:
            if recorded is None:
                self.warnings.append(f"Nothing was scored: this stretch has no {self._world} → {self._odom}.")
            return recorded, None
        if self.topic is None:
            return self._file, recorded
        if (reference := self.poses.trajectory(self.topic)) is None:
            self.warnings.append(f"Nothing was scored: this stretch has no pose on {self.topic}.")
        if frames := ", ".join(sorted(self.poses.unplaced)):
            self.warnings.append(f"The reference is in the frame {frames}, which was taken to be the map's.")
        return reference, recorded
