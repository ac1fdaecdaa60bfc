"""sensor_msgs/Range, from a radio."""

import math
from typing import Any

from ckis_ros.geometry.space import position
from ckis_ros.localization.sensors.ranging import Range, radio_extras
from ckis_ros.pipeline.inputs.adapter import Context, Move
from ckis_ros.pipeline.inputs.known_points import KnownPointsAdapter
from ckis_ros.pipeline.results import Sighting
from ckis_ros.pipeline.spec import ParameterValues, Spec

MAX_RANGE = 1e5  #: Metres.


class RangeAdapter(KnownPointsAdapter):
    """The input `rangeN`."""

    message_type = "sensor_msgs/msg/Range"
    description = "Radio ranges; `header.frame_id` names the anchor in `landmark_map`."
    options = (Spec("frame", "", "The tag's frame. Empty for the base."),)

    def __init__(self, name: str, parameters: ParameterValues) -> None:
        super().__init__(name, parameters)
        self.extras = radio_extras(name)
        self._frame = self.option("frame")

    def payload(self, message: Any) -> Any:
        return message.range

    def expected_change(self, message: Any, move: Move, context: Context) -> float:
        """Circling an anchor changes nothing. A radio may round its ranges, or hold one, within 0.5 m."""
        mount = self.mount(self._frame, context)
        tag, anchor = move.of(mount), self.look_up("anchor", message.header.frame_id, context)
        if anchor is None or not move.on_map:
            return tag.distance / 0.5
        x, y, z = anchor
        lift = 0.0 if self.in_space else mount.item(2, 3)
        before, after = (
            math.hypot(at[0] - x, at[1] - y, 0.0 if z is None else at[2] + lift - z)
            for at in map(position, (tag.start, tag.end))
        )
        return abs(after - before) / 0.5

    def convert(self, message: Any, context: Context) -> Range | None:
        anchor = self.look_up("anchor", message.header.frame_id, context)
        if anchor is None:
            return None
        distance, near, far = float(message.range), message.min_range, message.max_range
        # Radios report a failed exchange as 0, and many leave the limits unset.
        if not 0.0 < distance < MAX_RANGE or distance < near or distance > far > max(near, 0.0):
            context.drop(
                "out_of_range", f"Ignoring ranges on {self.name} that are zero or outside their limits"
            )
            return None
        mount = self.mount(self._frame, context)
        x, y, z = anchor
        height = 0.0  # Above the tag. In space, only the state knows it.
        if z is not None and not self.in_space:
            z = height = z - mount.item(2, 3)
        variance = getattr(message, "variance", 0.0)  # Humble's message has none.
        sigma = max(math.sqrt(variance), 1e-3) if 0.0 < variance < MAX_RANGE**2 else None
        level = math.sqrt(max(distance**2 - height**2, 0.0))
        self.sightings = (Sighting(message.header.frame_id, (x, y), level),)
        return Range(self.name, self.columns, (x, y, z), self.lever(mount), distance, sigma)
