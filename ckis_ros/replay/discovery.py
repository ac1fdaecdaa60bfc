"""Which of a bag's topics to replay."""

from collections.abc import Collection, Sequence
from typing import Any

from ckis_ros.errors import InputError
from ckis_ros.files.landmarks import read_landmarks
from ckis_ros.pipeline.channels.channel import list_inputs
from ckis_ros.pipeline.inputs.registry import KINDS
from ckis_ros.pipeline.parameters.table import TABLE
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.results import Input
from ckis_ros.replay.bags import codec
from ckis_ros.replay.bags.bag import Bag
from ckis_ros.replay.survey import has_detections


def last_part(name: str) -> str:
    return name.rpartition("/")[2]


def listing(names: Sequence[str], most: int = 15) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "") or "none"


class Discovery:
    """Fits parameters to a bag. What the user chose must be there; a default gives way to the only choice."""

    def __init__(self, bag: Bag, parameters: Parameters, typed: Collection[str], namespace: str) -> None:
        self.bag, self.parameters = bag, parameters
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
        default = (
            TABLE["scan_topic" if name == "scan0" else name].default if name in (*TABLE, "scan0") else ""
        )
        return name in self._typed or self.parameters[name].lstrip("/") != default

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
        if not self.is_chosen("scan0"):
            self._default_lidar(chosen)
        if not chosen:
            self._other_sensors()
        inputs = list_inputs(self.parameters)
        self._home = self._home or inputs[0].topic.split("/")[1:-1]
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

    def _other_sensors(self) -> None:
        """With nothing configured: the sensors that the given files call for, or else any that there is."""
        has_landmarks, has_lidar = bool(self.parameters.landmark_map), bool(self.parameters["scan0"])
        wanted = {"range": has_landmarks, "landmark": has_landmarks, "gnss": bool(self.parameters.datum)}
        found = {
            kind: self.nearby([t for t in self.bag.of_type(KINDS[kind].message_type) if not self._is_tf(t)])
            for kind in ("cloud", *wanted)
        }
        if has_landmarks and not found["landmark"]:
            names = read_landmarks(self.parameters.landmark_map)
            shared = self.named("tf", codec.TRANSFORMS)
            found["landmark"] = [topic for topic in shared if has_detections(self.bag, topic, names)]
        kinds = [kind for kind in found if found[kind] and wanted.get(kind)]
        if not has_lidar and not kinds:
            kinds = [kind for kind in found if found[kind]][:1]
        if not has_lidar and not kinds:
            topics = [f"{topic.name} ({last_part(topic.type)})" for topic in self.bag.topics.values()]
            raise InputError(
                f"the bag has no lidar (LaserScan or PointCloud2), nor another sensor to localize by."
                f" Its topics: {listing(topics)}"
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
