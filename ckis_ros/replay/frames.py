"""Which of a bag's frames are the map, the odometry and the base, and where odometry comes from."""

from collections.abc import Collection, Mapping, Sequence

from ckis_ros.errors import InputError
from ckis_ros.geometry.space import SPACE
from ckis_ros.replay.bags import codec
from ckis_ros.replay.discovery import Discovery, last_part, listing
from ckis_ros.replay.survey import FrameTree, first_message, frame_name

USUAL_BASES = ("base_footprint", "base_link")


class NoOdometryError(InputError):
    """The bag has none, so far as it has been read."""


class FrameFinder:
    def __init__(
        self, discovery: Discovery, tree: FrameTree, sensors: Mapping[str, str], mounted: Collection[str]
    ) -> None:
        """`sensors` has the frame of each topic that needs a mount. --mount has given the `mounted`."""
        self._discovery, self._tree = discovery, tree
        self._parameters = discovery.parameters
        self._sensors = {topic: frame for topic, frame in sensors.items() if frame and frame not in mounted}
        self._first = next(iter(sensors.values()), "")
        self._odometry = {  # Odometry frame and base frame, by topic.
            topic: (frame_name(first[1].header.frame_id), frame_name(first[1].child_frame_id))
            for topic in discovery.bag.of_type(codec.ODOMETRY)
            if (first := first_message(discovery.bag, topic))
        }

    def find(self, map_frame: str, has_lidar: bool) -> dict[str, str]:
        """The frame parameters and `odom_topic`. `map_frame` is that of the bag's map, or empty."""
        tree, parameters = self._tree, self._discovery.parameters
        anchor = self._anchor()
        ancestors = tree.chain(anchor)[1:]
        maps = [map_frame] if map_frame else [frame for frame in ancestors if last_part(frame) == "map"]
        is_set = self._discovery.is_chosen("global_frame_id") or maps in ([], [parameters.odom_frame_id])
        world = parameters.global_frame_id if is_set else maps[0]
        ancestors = ancestors[: ancestors.index(world)] if world in ancestors else ancestors

        if not parameters.use_odometry:
            odom = (
                self._named([parameters.odom_frame_id], ancestors, "odom_frame_id")
                or parameters.odom_frame_id
            )
            return self._with_base(anchor, world, odom)

        odom = None if parameters.odom_topic else self._odom_frame(anchor, ancestors)
        if odom is not None and (
            self._topic_is_better(odom, anchor) or (has_lidar and self._is_stand_in(odom, anchor))
        ):
            odom = None
        topic, child = "", ""
        if odom is None:
            topic = self._odom_topic(world)
            odom, child = self._odometry[topic]
            if not odom or odom == world or self._discovery.is_chosen("odom_frame_id"):
                odom = parameters.odom_frame_id
        return self._with_base(anchor, world, odom, topic, child)

    def _with_base(
        self, anchor: str, world: str, odom: str, topic: str = "", child: str = ""
    ) -> dict[str, str]:
        base = self._base_frame(anchor, odom, world, child)
        lidar = self._lone_lidar()
        if lidar not in ("", world, odom) and not self._tree.connected(base, lidar):
            base = lidar
        for sensor, frame in self._sensors.items():
            if not self._tree.connected(base, frame):
                could_do_without = self._discovery.space is SPACE and self._discovery.parameters.use_odometry
                raise InputError(
                    f"the bag has no transform from {base} to {frame}, the frame of {sensor}; was /tf_static"
                    f" recorded? Give it with --mount {frame} X Y Z ROLL PITCH YAW"
                    + ", or leave the odometry out with -p use_odometry:=false"
                    * could_do_without
                )
        return {"global_frame_id": world, "odom_frame_id": odom, "base_frame_id": base, "odom_topic": topic}

    def _lone_lidar(self) -> str:
        """The first lidar's frame if it may serve as the base: in space, if nothing else refers to a base."""
        discovery = self._discovery
        is_free = not (discovery.parameters.use_odometry or discovery.is_chosen("base_frame_id"))
        return (
            self._first
            if discovery.space is SPACE and is_free and self._first in self._sensors.values()
            else ""
        )

    def _anchor(self) -> str:
        """A frame that is surely on the robot: a sensor's if TF has it, or else the likeliest base."""
        frames = self._tree.frames
        hung = [frame for frame in self._sensors.values() if frame in self._tree.parents]
        bases = [
            self._parameters.base_frame_id,
            *USUAL_BASES,
            *(base for _, base in self._odometry.values()),
        ]
        leaves = [frame for frame in frames if frame in self._tree.moving]
        return hung[0] if hung else self._named(bases, frames, "base_frame_id") or next(iter(leaves), "")

    def _named(self, names: Sequence[str], frames: Sequence[str], parameter: str) -> str | None:
        """The frame that has the first of these names, with or without a robot's prefix."""
        for name in filter(None, names):
            matches = [name] if name in frames else [f for f in frames if f.endswith("/" + name)]
            if len(matches) > 1:
                raise InputError(f"several frames fit: {listing(matches)}. Choose with -p {parameter}:=FRAME")
            if matches:
                return matches[0]
        return None

    def _not_found(self, parameter: str) -> InputError:
        return InputError(
            f"the frame {self._parameters[parameter]} (parameter {parameter}) is not in the robot's TF tree."
            f" The bag's frames: {listing(self._tree.frames, 30)}"
        )

    def _odom_frame(self, anchor: str, ancestors: Sequence[str]) -> str | None:
        """None if TF holds no odometry."""
        configured, tree = self._parameters.odom_frame_id, self._tree
        if tree.parents.get(configured) in (
            anchor,
            *ancestors,
        ):  # An inverted tree: odom hangs from the base.
            return configured
        if found := self._named([configured], ancestors, "odom_frame_id"):
            return found
        if self._discovery.is_chosen("odom_frame_id"):
            if any(configured == frame for frame, _ in self._odometry.values()):
                return None
            raise self._not_found("odom_frame_id")
        likely = [frame for frame, _ in self._odometry.values()] + [f for f in ancestors if "odom" in f]
        moving = [
            up for down, up in zip([anchor, *ancestors], ancestors, strict=False) if down in tree.moving
        ]
        return self._named(likely + moving[-1:], ancestors, "odom_frame_id")

    def _topic_is_better(self, odom: str, anchor: str) -> bool:
        """Whether a topic has odometry, while TF has a static stand-in or, say, motion capture."""
        frames = {frame for frame, _ in self._odometry.values()}
        if odom in frames:
            return self._is_stand_in(odom, anchor)
        is_guess = "odom" not in odom and not self._discovery.is_chosen("odom_frame_id")
        return is_guess and any("odom" in frame for frame in frames)

    def _is_stand_in(self, odom: str, frame: str) -> bool:
        """Whether only static transforms lead from the odometry frame down to a frame."""
        chain = self._tree.chain(frame)
        return odom in chain[1:] and all(map(self._tree.is_fixed, chain[: chain.index(odom)]))

    def _odom_topic(self, world: str) -> str:
        discovery, configured = self._discovery, self._parameters.odom_topic
        topics = discovery.named(configured or "odom", codec.ODOMETRY)
        if configured and not topics:
            raise InputError(discovery.absent("odom_topic", codec.ODOMETRY))
        topics = topics or discovery.nearby([t for t, (frame, _) in self._odometry.items() if frame != world])
        if not (topics := [topic for topic in topics if topic in self._odometry]):
            raise NoOdometryError(
                f"the bag has no odometry: no nav_msgs/Odometry topic, and no moving transform"
                f" {self._parameters.odom_frame_id} → {self._parameters.base_frame_id} on /tf."
                f" Its frames: {listing(self._tree.frames, 30)}"
            )
        return discovery.only(topics, "Odometry", "-p odom_topic:=TOPIC")

    def _base_frame(self, anchor: str, odom: str, world: str, child: str) -> str:
        """`child` is the frame of the odometry topic, if one is used."""
        tree, configured = self._tree, self._parameters.base_frame_id
        chain = tree.chain(anchor or child or configured)
        top = odom if odom in chain else [frame for frame in chain if frame != world][-1]
        frames = [f for f in tree.frames if top in tree.chain(f) and f not in (odom, world)]
        frames += [child] if child and not frames else []
        if not self._discovery.is_chosen("base_frame_id"):
            below = chain[: chain.index(odom)][-1:] if odom in chain else []
            found = self._named([configured, *USUAL_BASES, child, *below], frames, "base_frame_id")
            return found or child or configured
        if found := self._named([configured], frames, "base_frame_id"):
            return found
        if not frames or configured == child:
            return configured
        raise self._not_found("base_frame_id")
