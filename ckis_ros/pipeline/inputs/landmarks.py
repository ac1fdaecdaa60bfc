"""tf2_msgs/TFMessage, as tag detectors publish: from the sensor's frame to each landmark's."""

import math
from collections.abc import Hashable, Sequence
from types import SimpleNamespace
from typing import Any

from ckis_ros.errors import InputError
from ckis_ros.geometry.space import position, space_of
from ckis_ros.localization.sensors.landmarks import Sightings
from ckis_ros.pipeline.inputs.adapter import Context
from ckis_ros.pipeline.inputs.known_points import KnownPointsAdapter
from ckis_ros.pipeline.results import SECOND, Sighting, nanoseconds
from ckis_ros.pipeline.spec import ParameterValues

MAX_DETECTIONS = 1000
MAX_DISTANCE = 1e4  #: Metres.


def is_tf_topic(topic: str) -> bool:
    """Whether a topic is a /tf, with or without a namespace."""
    return topic.rpartition("/")[2] == "tf"


class LandmarkAdapter(KnownPointsAdapter):
    """The input `landmarkN`. On a topic called tf, it takes only the transforms that are detections."""

    message_type = "tf2_msgs/msg/TFMessage"
    description = "Detections; each `child_frame_id` names a landmark in `landmark_map`."

    def __init__(self, name: str, parameters: ParameterValues) -> None:
        super().__init__(name, parameters)
        self._on_tf = is_tf_topic(parameters[name])
        # A transform from one of these says where a landmark is, and not that it was seen.
        self._world_frames = {parameters.global_frame_id, parameters.odom_frame_id}
        if self._on_tf:
            self.tf_detections = set(self._points) - self._world_frames - {parameters.base_frame_id}

    def split(self, message: Any) -> Sequence[Any]:
        if not self._on_tf:
            return (message,)
        detections = [
            seen
            for seen in message.transforms
            if seen.child_frame_id.lstrip("/") in self.tf_detections
            and seen.header.frame_id.lstrip("/") not in self._world_frames
        ]
        return (SimpleNamespace(transforms=detections),) if detections else ()

    def payload(self, message: Any) -> Any:
        return [(at.x, at.y, at.z) for at in (seen.transform.translation for seen in message.transforms)]

    def stamp(self, message: Any) -> int | None:
        return max([nanoseconds(seen.header.stamp) for seen in message.transforms], default=None)

    def origin(self, message: Any) -> str:
        return message.transforms[0].header.frame_id if message.transforms else ""

    def identity(self, message: Any) -> Hashable:
        """Some detectors send each landmark of one image in a message of its own."""
        return self.origin(message), *[seen.child_frame_id for seen in message.transforms]

    def convert(self, message: Any, context: Context) -> Sightings | None:
        if len(message.transforms) > MAX_DETECTIONS:
            raise InputError(
                f"it has {len(message.transforms):,} detections, over the limit of {MAX_DETECTIONS:,}"
            )
        stamp = self.stamp(message) or 0
        frames = {seen.header.frame_id for seen in message.transforms}
        mounts = {frame: self.mount(frame, context).tolist() for frame in frames}
        rows, sightings = [], []
        for seen in message.transforms:
            landmark = self.look_up("landmark", seen.child_frame_id, context)
            if landmark is None:
                continue
            at = seen.transform.translation
            if not 0.0 < abs(at.x) + abs(at.y) + abs(at.z) < MAX_DISTANCE:
                context.drop(
                    "bad_detection", f"Ignoring detections on {self.name} that are zero or not finite"
                )
                continue
            (a, b, c, x), (d, e, f, y), (g, h, i, z), _ = mounts[seen.header.frame_id]
            ahead, left = x + a * at.x + b * at.y + c * at.z, y + d * at.x + e * at.y + f * at.z
            up = z + g * at.x + h * at.y + i * at.z
            if earlier := nanoseconds(seen.header.stamp) - stamp:
                space = space_of(motion := context.motion(earlier / SECOND))
                ahead, left, up = position(
                    space.compose(motion, (ahead, left, 0.0, up, 0.0, 0.0)[: space.dof])
                )
            row: tuple[float, ...] = landmark[0], landmark[1], ahead, left, x, y
            if self.in_space:
                row += math.nan if landmark[2] is None else landmark[2], up, z
            rows.append(row)
            sightings.append(
                Sighting(seen.child_frame_id, landmark[:2], math.hypot(ahead, left), (ahead, left))
            )
        self.sightings = sightings
        return Sightings(self.name, rows) if rows else None
