"""tf2_msgs/TFMessage, as tag detectors publish: from the sensor's frame to each landmark's."""

from collections.abc import Hashable
from typing import Any

from ckis_ros.errors import InputError
from ckis_ros.geometry.se2 import compose
from ckis_ros.localization.sensors.landmarks import Sightings
from ckis_ros.pipeline.inputs.adapter import Context
from ckis_ros.pipeline.inputs.known_points import KnownPointsAdapter
from ckis_ros.pipeline.results import SECOND, nanoseconds

MAX_DETECTIONS = 1000
MAX_DISTANCE = 1e4  #: Metres.


class LandmarkAdapter(KnownPointsAdapter):
    message_type = "tf2_msgs/msg/TFMessage"
    description = "Detections; each `child_frame_id` names a landmark in `landmark_map`."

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
        mounts = {frame: context.levelled_mount(frame).tolist() for frame in frames}
        rows = []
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
            (a, b, c, x), (d, e, f, y), _, _ = mounts[seen.header.frame_id]
            ahead, left = x + a * at.x + b * at.y + c * at.z, y + d * at.x + e * at.y + f * at.z
            if earlier := nanoseconds(seen.header.stamp) - stamp:
                ahead, left, _ = compose(context.motion(earlier / SECOND), (ahead, left, 0.0))
            rows.append((landmark[0], landmark[1], ahead, left, x, y))
        return Sightings(self.name, rows) if rows else None
