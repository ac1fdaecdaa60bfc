"""Which of a bag's topics to replay."""

from collections.abc import Collection, Sequence
from typing import Any

from ckis_ros.errors import InputError
from ckis_ros.files.landmarks import read_landmarks
from ckis_ros.geometry.space import SPACE
from ckis_ros.pipeline.channels.channel import list_inputs
from ckis_ros.pipeline.inputs.registry import KINDS
from ckis_ros.pipeline.parameters.table import TABLE
from ckis_ros.pipeline.parameters.values import DEFAULT_CLOUD_TOPIC, Parameters
from ckis_ros.pipeline.results import Input
from ckis_ros.replay.bags import codec
from ckis_ros.replay.bags.bag import Bag
from ckis_ros.replay.survey import first_message, frame_name, has_detections

#: A cloud in one of these frames is some program's output. FAST-LIO calls its world `camera_init`.
_WORLD_FRAMES = ("map", "odom", "world", "camera_init")


def last_part(name: str) -> str:
    return name.rpartition("/")[2]


def listing(names: Sequence[str], most: int = 15) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "") or "none"


class Discovery:
    """Fits parameters to a bag. What the user chose must be there; a default gives way to the only choice."""

    def __init__(self, bag: Bag, parameters: Parameters, typed: Collection[str], namespace: str) -> None:
        self.bag, self.parameters = bag, parameters
        self.space = parameters.space
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._typed = typed
        self._home = [part for part in namespace.split("/") if part]  # Where the robot's topics are.
        spaces = sorted({topic.split("/")[1] for topic in bag.topics if topic.count("/") > 1})
        at_root = any(
            topic.count("/") == 1 for topic in bag.of_type(*(k.message_type for k in KINDS.values()))
        )
        if self._home and self._home[0] not in spaces and not at_root:
            raise InputError(f"the bag has nothing in the namespace {namespace}. It has: {listing(spaces)}")

    def is_chosen(self, name: str) -> bool:
        """False for a default, even one that a params file spells out."""
        default = TABLE[name].default if name in TABLE else ""
        if name == "scan0":
            default = TABLE["scan_topic"].default
        elif name == "cloud0" and self.space is SPACE:
            default = DEFAULT_CLOUD_TOPIC
        return name in self._typed or self.parameters.get(name, default).lstrip("/") != default

    def set(self, name: str, value: Any) -> None:
        self.parameters = self.parameters.updated({name: value})

    def nearby(self, topics: Sequence[str]) -> list[str]:
        """Those that share the most of the robot's namespace. One at the root beats another robot's."""

        def closeness(topic: str) -> tuple[int, bool]:
            space = topic.split("/")[1:-1]
            shared = next((i for i, part in enumerate(space) if [part] != self._home[i : i + 1]), len(space))
            return shared, bool(self._home) and shared == len(space)

        best = max(map(closeness, topics), default=None)
        return [topic for topic in topics if closeness(topic) == best]

    def named(self, name: str, message_type: str) -> list[str]:
        """The topics of a type that a configured name can mean: just one, if it resolves as ROS would."""
        topics = self.bag.of_type(message_type)
        resolved = name if name.startswith("/") else "/".join(["", *self._home, name])
        if resolved in topics:
            return [resolved]
        return self.nearby([topic for topic in topics if topic.endswith("/" + name.lstrip("/"))])

    def only(self, topics: Sequence[str], what: str, option: str) -> str:
        if len(topics) > 1:
            raise InputError(
                f"the bag has several {what} topics: {listing(topics)}. Choose one with {option}"
            )
        return topics[0]

    def absent(self, name: str, message_type: str) -> str:
        """Says that a parameter's topic isn't in the bag."""
        topic = self.parameters[name]
        found = self.bag.topics.get("/" + topic.lstrip("/"))
        problem = f"holds {found.type}" if found else "has no messages in the bag"
        candidates = listing(self.bag.of_type(message_type))
        name = "scan_topic" if name == "scan0" else name
        return (
            f"{topic} (parameter {name}) {problem}. The bag's {last_part(message_type)} topics: {candidates}"
        )

    def inputs(self) -> tuple[Input, ...]:
        """Settle every measurement topic."""
        chosen = [s for s in list_inputs(self.parameters) if self.is_chosen(s.name)]
        missing = []
        for source in chosen:
            topics = self.named(source.topic, source.message_type)
            if not topics:
                missing.append(self.absent(source.name, source.message_type))
                if source.name in self._typed or len(missing) == len(chosen):
                    raise InputError(missing[-1])
            self.set(source.name, self.only(topics, source.kind, "--namespace NAME") if topics else "")
        self.warnings += [f"Left out: {problem}." for problem in missing]
        if self.space is SPACE:
            self._default_cloud(chosen)
        elif not self.is_chosen("scan0"):
            self._default_lidar(chosen)
        if not chosen:
            self._other_sensors()
        inputs = list_inputs(self.parameters)
        self._home = self._home or inputs[0].topic.split("/")[1:-1]
        if self.space is SPACE:
            self._imu()
        return inputs

    def _default_lidar(self, chosen: Sequence[Input]) -> None:
        """With other sensors configured, a lidar is taken only where it has a map."""
        scans = [
            t for t in self.bag.of_type(codec.SCAN) if t not in {self.parameters[s.name] for s in chosen}
        ]
        topics = [topic for topic in self.named("scan", codec.SCAN) if topic in scans]
        if not any(source.needs_map for source in chosen):
            topics = topics or self.nearby(scans)
        has_map = self.parameters.map_file or self.bag.of_type(codec.GRID)
        if not has_map and (chosen or self.parameters.get("datum") or self.parameters.get("landmark_map")):
            topics = []
        how = "-p scan_topic:=TOPIC, and add another with -p scan1:=TOPIC"
        topic = self.only(topics, "LaserScan", how) if topics else ""
        self.set("scan0", topic)
        if topic and (others := [other for other in scans if other != topic]):
            self.notes.append(f"Used {topic} and not {listing(others)}. Choose a lidar with {how}.")

    def _default_cloud(self, chosen: Sequence[Input]) -> None:
        """The lidar for a point-cloud map, unless one is configured."""
        if scans := self.nearby(self.bag.of_type(codec.SCAN)):
            self.notes.append(f"Left out {listing(scans)}: a LaserScan is not used in a point-cloud map.")
        if any(source.needs_map and self.parameters[source.name] for source in chosen):
            if not self.is_chosen("cloud0") and self.parameters.get("cloud0"):  # The default, spelled out.
                self.set("cloud0", next(iter(self.named(DEFAULT_CLOUD_TOPIC, codec.CLOUD)), ""))
            return
        if not (clouds := self.bag.of_type(codec.CLOUD, codec.LIVOX)):
            raise InputError(
                "a point-cloud map needs a 3-D lidar, and the bag has no PointCloud2 or Livox CustomMsg."
                f" Its topics: {self._topics()}"
                + ". For a LaserScan, first make a grid from the map with `ckis grid`"
                * bool(scans)
            )
        sensed = list(filter(self._is_sensed, clouds)) or clouds
        topics = self.nearby(sensed)
        if self.parameters.get("cloud0"):
            topics = self.named(DEFAULT_CLOUD_TOPIC, codec.CLOUD) or topics
        kinds = {
            topic: "livox" if self.bag.topics[topic].type == codec.LIVOX else "cloud" for topic in clouds
        }
        options = " or ".join(f"-p {kind}0:=TOPIC" for kind in sorted(set(kinds.values())))
        how = f"{options}, and add another lidar with {options.replace('0', '1')}"
        topic = self.only(topics, "point cloud", how)
        self.set("cloud0", "")
        self.set(f"{kinds[topic]}0", topic)
        if others := [other for other in clouds if other != topic]:
            self.notes.append(f"Used {topic} and not {listing(others)}. Choose with {how}.")

    def _is_sensed(self, topic: str) -> bool:
        """Whether a cloud may come from a sensor, unlike a map or a registered scan."""
        first = first_message(self.bag, topic)
        frame = frame_name(first[1].header.frame_id) if first else ""
        return last_part(frame) not in _WORLD_FRAMES and frame != self.parameters.global_frame_id

    def _imu(self) -> None:
        """Settle `imu_topic`. An IMU in the lidar's namespace beats others."""
        if not self.parameters.imu_topic and "imu_topic" in self._typed:
            return
        every, how = self.bag.of_type(codec.IMU), "-p imu_topic:=TOPIC, or use none with -p imu_topic:=''"
        if self.parameters.imu_topic:
            if not (topics := self.named(self.parameters.imu_topic, codec.IMU)):
                if "imu_topic" in self._typed:
                    raise InputError(self.absent("imu_topic", codec.IMU))
                self.warnings.append(f"Left out: {self.absent('imu_topic', codec.IMU)}.")
        elif len(topics := self.nearby(every)) == 1 < len(every):
            others = [other for other in every if other not in topics]
            self.notes.append(f"Used the IMU {topics[0]} and not {listing(others)}. Choose with {how}.")
        self.set("imu_topic", self.only(topics, "Imu", how) if topics else "")

    def _topics(self) -> str:
        return listing([f"{topic.name} ({last_part(topic.type)})" for topic in self.bag.topics.values()])

    def _other_sensors(self) -> None:
        """With nothing configured: the sensors that the given files call for, or else any that there is."""
        has_landmarks, has_lidar = bool(self.parameters.landmark_map), bool(self.parameters.input_topics())
        wanted = {"range": has_landmarks, "landmark": has_landmarks, "gnss": bool(self.parameters.datum)}
        found = {
            kind: self.nearby([t for t in self.bag.of_type(KINDS[kind].message_type) if not self._is_tf(t)])
            for kind in ("cloud", "livox", *wanted)
        }
        if has_landmarks and not found["landmark"]:
            names = read_landmarks(self.parameters.landmark_map)
            shared = self.named("tf", codec.TRANSFORMS)
            found["landmark"] = [topic for topic in shared if has_detections(self.bag, topic, names)]
        kinds = [kind for kind in found if found[kind] and wanted.get(kind)]
        if not has_lidar and not kinds:
            kinds = [kind for kind in found if found[kind]][:1]
        if not has_lidar and not kinds:
            raise InputError(
                f"the bag has no lidar (LaserScan or PointCloud2), nor another sensor to localize by."
                f" Its topics: {self._topics()}"
            )
        for kind in kinds:
            self.set(f"{kind}0", self.only(found[kind], kind, f"-p {kind}0:=TOPIC"))

    @staticmethod
    def _is_tf(topic: str) -> bool:
        return last_part(topic) in ("tf", "tf_static", "tf_old")

    def own_topic(self, name: str, message_type: str) -> list[str]:
        """The robot's /tf, /tf_static or /initialpose, if the bag has it."""
        topics = self.named(name, message_type)
        return [self.only(topics, name, "--namespace NAME")] if topics else []

    def map_topic(self) -> str | None:
        """Where the map is in the bag, unless a file gives it."""
        if self.parameters.map_file:
            return None
        topics = self.named(self.parameters.map_topic, codec.GRID)
        if not topics and self.is_chosen("map_topic"):
            raise InputError(self.absent("map_topic", codec.GRID))
        grids = self.bag.of_type(codec.GRID)
        topics = topics or self.nearby([t for t in grids if "costmap" not in t and "mask" not in t])
        return self.only(topics, "map", "-p map_topic:=TOPIC, or pass --map") if topics else None
