"""Says how the localizer is doing: on `localization_status`, on /diagnostics and in the log."""

import math
import time
from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from rclpy.qos import QoSCompatibility, qos_check_compatible
from std_msgs.msg import String

from ckis_ros.localization.estimate import Status
from ckis_ros.pipeline.reporting.status import IDLE
from ckis_ros.pipeline.results import Diagnostics, Level
from ckis_ros.pipeline.wire.status import diagnostic_array, string
from ckis_ros.ros.faults import Faults
from ckis_ros.ros.interfaces import qos

DIAGNOSTICS_PERIOD = 1.0
LOG_PERIOD, REMINDER_PERIOD = 2.0, 30.0  #: The least seconds between reports of what is missing, and repeats.

_SENSORS = {"PointCloud2": "cloud0", "CustomMsg": "livox0", "Imu": "imu_topic"}  # Each type's parameter.


class Reporter:
    def __init__(
        self, node: Node, diagnose: Callable[[], Diagnostics], faults: Faults, now: Callable[[], int]
    ) -> None:
        self._node, self._diagnose, self._faults, self._now = node, diagnose, faults, now
        self._status_publisher = node.create_publisher(String, "localization_status", qos(1, latched=True))
        self._diagnostics_publisher = node.create_publisher(DiagnosticArray, "/diagnostics", qos(10))
        self._status = IDLE
        self._status_publisher.publish(string(self._status.value))
        self._diagnosed = -math.inf
        # The first report waits a little: most of what is missing at first comes at once.
        self._logged = "", time.monotonic() - LOG_PERIOD / 2

    def update(self, status: Status, log: bool = True) -> None:
        """Reports a change at once, and otherwise now and then."""
        changed, self._status = status is not self._status, status
        if changed:
            self._status_publisher.publish(string(status.value))
        elif time.monotonic() - self._diagnosed < DIAGNOSTICS_PERIOD:
            return
        self._diagnosed = time.monotonic()
        diagnostics = self._diagnose()
        if self._diagnostics_publisher.get_subscription_count():
            name = self._node.get_fully_qualified_name()
            report = self._faults.added_to(diagnostics)  # Each has been logged already.
            self._diagnostics_publisher.publish(diagnostic_array(self._now(), name, *report))
        if log and (changed or (diagnostics.values["missing"] and self._is_due(diagnostics))):
            self._log(diagnostics)

    def _is_due(self, diagnostics: Diagnostics) -> bool:
        subject, when = self._logged
        return time.monotonic() - when >= (
            REMINDER_PERIOD if _subject(diagnostics) == subject else LOG_PERIOD
        )

    def _log(self, diagnostics: Diagnostics) -> None:
        self._logged = _subject(diagnostics), time.monotonic()
        log = self._node.get_logger()
        if diagnostics.level is Level.ERROR:
            log.error(diagnostics.message)
        else:
            log.info(diagnostics.message)
        if diagnostics.values["missing"]:
            for mismatch in self._mismatches():
                log.warning(mismatch)

    def _mismatches(self) -> list[str]:
        """Publishers that DDS will never connect to us, which otherwise look like silence."""
        found = []
        # Of two subscriptions to a topic, the later is the more lenient.
        for topic, subscription in {ours.topic_name: ours for ours in self._node.subscriptions}.items():
            wanted = subscription.msg_type.__name__
            others = self._node.get_publishers_info_by_topic(topic)
            if not others and wanted in _SENSORS:
                found += self._alternatives(topic, wanted)
            for other in others:
                verdict, reason = qos_check_compatible(other.qos_profile, subscription.qos_profile)
                if other.topic_type.rpartition("/")[2] != wanted:
                    found.append(f"{other.node_name} publishes {other.topic_type} on {topic}, not {wanted}")
                elif verdict == QoSCompatibility.ERROR:
                    found.append(f"{other.node_name} publishes {topic} with incompatible QoS. {reason}")
        return found

    def _alternatives(self, topic: str, wanted: str) -> list[str]:
        """Drivers of 3-D lidars and IMUs agree on no topic, so name those that the user may have meant."""
        ours = {one.topic_name for one in (*self._node.subscriptions, *self._node.publishers)}
        named = [
            f"{name} (for {_SENSORS[kind]})"
            for name, types in self._node.get_topic_names_and_types()
            for kind in (full.rpartition("/")[2] for full in types)
            if kind in _SENSORS and (kind == "Imu") == (wanted == "Imu") and name not in ours
        ]
        return [f"Nothing publishes {topic}, but there is {', '.join(named[:8])}"] if named else []


def _subject(diagnostics: Diagnostics) -> str:
    """What is missing, less the figures, which change all the time."""
    return "".join(filter(str.isalpha, diagnostics.values["missing"]))
