"""The bag of --write-bag: the node's outputs, with the map, the measurements and TF."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ckis_ros.localization.estimate import Status
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.pipeline.results import SECOND, Result
from ckis_ros.pipeline.wire import poses, status
from ckis_ros.pipeline.wire.maps import CLOUD_POINTS, CLOUD_TOPIC, occupancy_grid, point_cloud
from ckis_ros.pipeline.wire.topics import topics_of
from ckis_ros.replay.bags import codec, livox
from ckis_ros.replay.bags.writer import BagWriter
from ckis_ros.replay.run import Observer, Run
from ckis_ros.replay.survey import frame_name

FILES = ("bag/bag.mcap", "bag/metadata.yaml")

_MARK = "ckis_replay_output"
_NAV2_TYPES = {
    "nav2_msgs/msg/Particle": "geometry_msgs/Pose pose\nfloat64 weight",
    "nav2_msgs/msg/ParticleCloud": "std_msgs/Header header\nnav2_msgs/Particle[] particles",
}


def is_output_bag(path: Path) -> bool:
    metadata = path / "metadata.yaml"
    return metadata.is_file() and _MARK.encode() in metadata.read_bytes()


class OutputBag(Observer):
    """Record times follow the header stamps, even if the input's don't, so `--clock` agrees with TF."""

    def __init__(self, path: Path, run: Run) -> None:
        self._writer = BagWriter(path, {_MARK: "1"})
        self._run, self._pipeline = run, run.pipeline
        self._store = codec.typestore_with(_NAV2_TYPES)
        self._input_stores = {
            source.topic: codec.typestore_for(run.bag.topics[source.topic]) for source in run.pipeline.inputs
        }
        self._lag = run.wiring.lag  # Of the input's record times behind its stamps.
        self._time = 0
        self._static: dict[str, Any] = {}
        self._grid: OccupancyMap | None = None
        self._has_cloud = False
        self._status: Status | None = None
        self._diagnosed = 0

    def __enter__(self) -> "OutputBag":
        self._writer.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._writer.__exit__(*error)

    def _write(self, topic: str, message_type: str, data: Any, latched: bool = False) -> None:
        self._time = max(self._time, self._run.now - self._lag)
        store = self._input_stores.get(topic, self._store)
        self._writer.write("/" + topic.lstrip("/"), message_type, self._time, data, latched, store)

    def on_input(self, topic: str, message: Any) -> None:
        if topic in self._run.bag.of_type(codec.LIVOX):
            message = livox.as_point_cloud(message)
        message_type = getattr(message, "__msgtype__", codec.TRANSFORMS)
        if getattr(message, "transforms", None) == []:
            return
        for stamped in getattr(message, "transforms", [message]):
            if hasattr(stamped, "header"):
                stamped.header.frame_id = frame_name(stamped.header.frame_id)
            if hasattr(stamped, "child_frame_id"):
                stamped.child_frame_id = frame_name(stamped.child_frame_id)
        if topic == "/tf_static":  # A late subscriber gets only the last message, so each holds them all.
            self._static.update((stamped.child_frame_id, stamped) for stamped in message.transforms)
            message = SimpleNamespace(transforms=list(self._static.values()))
        data = self._input_stores.get(topic, self._store).serialize_cdr(message, message_type)
        self._write(topic, message_type, data, latched=topic == "/tf_static")

    def on_result(self, result: Result) -> None:
        if not result.fresh:
            return
        pipeline, parameters, stamp = self._pipeline, self._pipeline.parameters, result.stamp_ns
        if result.epoch == 0:
            self._lag = self._run.now - stamp
        if pipeline.map is not self._grid and pipeline.map is not None:
            self._grid = pipeline.map
            self._write(
                "/map", codec.GRID, occupancy_grid(stamp, parameters.global_frame_id, self._grid), True
            )
        if not self._has_cloud and (model := pipeline.cloud_map):
            self._has_cloud = True
            cloud = point_cloud(stamp, parameters.global_frame_id, model.thinned(CLOUD_POINTS))
            self._write(CLOUD_TOPIC, codec.CLOUD, cloud, latched=True)
        if result.odom is not None and parameters.use_odometry and not self._run.wiring.odometry_in_tf:
            odometry = poses.transform(stamp, parameters.odom_frame_id, parameters.base_frame_id, result.odom)
            self._write("/tf", codec.TRANSFORMS, odometry)
        for topic in topics_of(pipeline):
            if data := topic.encode(result, pipeline):
                self._write(topic.name, topic.message_type, data, topic.latched)
        changed, self._status = result.status is not self._status, result.status
        if changed:
            self._write(
                "localization_status", "std_msgs/msg/String", status.string(result.status.value), True
            )
        if changed or self._time >= self._diagnosed + SECOND:
            self._diagnosed = self._time
            level, text, values = pipeline.diagnostics()
            values.pop("update_cpu_us", None)  # The one thing that the seed doesn't decide.
            diagnostics = status.diagnostic_array(stamp, "/amcl", level, text, values)
            self._write("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray", diagnostics)
