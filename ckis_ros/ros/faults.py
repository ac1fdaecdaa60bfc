"""Errors that only the node can see: exceptions in its own code, and a second localizer."""

import time
import traceback
from collections.abc import Iterable

from rclpy.node import Node

from ckis_ros.pipeline.results import Diagnostics, Level
from ckis_ros.pipeline.tf.buffer import Transform

#: Seconds that each stays in the diagnostics after it was last seen.
INTERNAL_ERROR_HOLD, RIVAL_HOLD = 30.0, 5.0

#: How many of our own transforms to recognise when they come back: twice what the /tf queue holds.
REMEMBERED = 1000


class Faults:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._errors: dict[str, tuple[str, float]] = {}  # By kind: the message, and when it lapses.
        self._logged: set[tuple[str, int | None]] = set()  # Where each logged exception was raised.
        self._internal_errors = 0
        self._sent: dict[Transform, None] = {}  # Oldest first.

    def added_to(self, diagnostics: Diagnostics) -> Diagnostics:
        values = diagnostics.values | {"internal_errors": str(self._internal_errors)}
        errors = [message for message, until in self._errors.values() if time.monotonic() < until]
        level = Level.ERROR if errors else diagnostics.level
        return Diagnostics(level, ". ".join([*errors, diagnostics.message]), values)

    def internal_error(self, error: Exception, doing: str) -> None:
        """Count an exception, and log it if it is the first from its line. `doing` follows "while"."""
        self._internal_errors += 1
        message = f"Internal error while {doing}: {error!r:.200}"
        self._errors["internal"] = message, time.monotonic() + INTERNAL_ERROR_HOLD
        origin = traceback.extract_tb(error.__traceback__)[-1]
        if (origin.filename, origin.lineno) not in self._logged:
            self._logged.add((origin.filename, origin.lineno))
            self._node.get_logger().error(f"{message}\n{''.join(traceback.format_exception(error))}")

    def note_sent(self, transforms: Iterable[Transform]) -> None:
        """Remember our own transforms. Their stamps don't identify them: AMCL gives its own the same."""
        for transform in transforms:
            self._sent[transform] = None
            if len(self._sent) > REMEMBERED:
                del self._sent[next(iter(self._sent))]

    def check_sender(self, transform: Transform, static: bool) -> None:
        """Take a transform that only we should send, and report it unless we did."""
        if transform in self._sent:
            return
        kind, now = "/tf_static" if static else "/tf", time.monotonic()
        message, until = self._errors.get(kind, ("", now))
        if until <= now:
            message = self._describe_rival(transform, kind)
            self._node.get_logger().error(message)
        # A static transform is sent once, and stays in every listener's buffer.
        self._errors[kind] = message, float("inf") if static else now + RIVAL_HOLD

    def _describe_rival(self, transform: Transform, topic: str) -> str:
        parent, child = transform.parent, transform.child
        frames = f"{parent.lstrip('/')} → {child.lstrip('/')}"
        publishers = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topic))
        names = [publisher.node_name for publisher in publishers]
        if topic == "/tf" and self._node.get_name() in names:
            names.remove(self._node.get_name())  # Only once: AMCL has the same name.
        remedy = (
            "Stop the other localizer (AMCL, SLAM or a static transform), or set tf_broadcast: false on one"
        )
        if child.lstrip("/") != self._node.get_parameter("odom_frame_id").value.lstrip("/"):
            remedy = "Stop that source of odometry, or set use_odometry: true"
        return (
            f"Another node also sends {frames} on {topic}, so the robot's pose will jump. "
            f"{remedy}. "
            f"The other publishers of {topic} are: {', '.join(sorted(set(names))) or 'unknown'}"
        )
