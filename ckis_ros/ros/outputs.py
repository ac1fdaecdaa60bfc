"""Publishes results."""

import math
import time

from rclpy.node import Node
from rclpy.publisher import Publisher

from ckis_ros.errors import InputError
from ckis_ros.localization.estimate import Status
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.pipeline.reporting.status import IDLE
from ckis_ros.pipeline.results import Result
from ckis_ros.pipeline.tf.buffer import Transform
from ckis_ros.pipeline.wire.decode import flat_transforms
from ckis_ros.pipeline.wire.poses import transform
from ckis_ros.pipeline.wire.topics import MARKERS, TF, Topic, topics_of
from ckis_ros.ros.faults import Faults
from ckis_ros.ros.interfaces import load, qos

MARKER_PERIOD = 0.08  #: The least seconds between markers. RViz gains nothing from a faster sensor's rate.
REDRAW_PERIOD = 1.0


class Outputs:
    def __init__(self, node: Node, faults: Faults) -> None:
        self._node, self._faults = node, faults
        self._topics: tuple[Topic, ...] = ()
        self._publishers: dict[str, Publisher] = {}  # By the topic's name.
        self._last = Result(0, "", IDLE)
        self._drawn = -math.inf
        self._given: Transform | None = None  # The last that `publish_given_pose` sent.

    def advertise(self, pipeline: Pipeline) -> None:
        """Have a publisher for each of a pipeline's topics, and for no other."""
        topics = topics_of(pipeline)
        for name in self._publishers.keys() - {topic.name for topic in topics}:
            self._node.destroy_publisher(self._publishers.pop(name))
        for topic in topics:
            if topic.name in self._publishers:
                continue
            try:
                message_type = load(topic.message_type)
            except InputError as error:
                self._node.get_logger().warning(f"Not publishing {topic.name}: {error}")
                continue
            profile = qos(topic.depth, topic.reliable, topic.latched)
            self._publishers[topic.name] = self._node.create_publisher(message_type, topic.name, profile)
        self._topics = tuple(topic for topic in topics if topic.name in self._publishers)

    def publish(self, result: Result, pipeline: Pipeline) -> None:
        self._last = result
        for topic in self._topics:
            if topic is MARKERS:
                self._draw(result, pipeline, MARKER_PERIOD)
            elif (topic.latched or self._publishers[topic.name].get_subscription_count()) and (
                data := topic.encode(result, pipeline)
            ):
                self._send(topic, data)

    def publish_given_pose(self, pipeline: Pipeline) -> None:
        """Sends map→odom before there is any result, so that Nav2's costmaps can start.

        No sensor has checked the pose, so the transform is not dated ahead, and stops once the robot moves.
        """
        given = pipeline.given_transform()
        if given and given != self._given:
            self._given = given
            self.publish_transform(given, pipeline)

    def publish_transform(self, link: Transform, pipeline: Pipeline) -> None:
        if pipeline.parameters.tf_broadcast and TF in self._topics:
            self._send(TF, transform(link.stamp, link.parent, link.child, link.value))

    def _send(self, topic: Topic, data: bytes) -> None:
        self._publishers[topic.name].publish(data)
        if topic.name == TF.name:
            self._faults.note_sent(flat_transforms(data))

    def redraw(self, pipeline: Pipeline) -> None:
        """While no results come, keeps the status and the landmarks on show."""
        if pipeline.status is Status.WAITING:
            self._draw(self._last._replace(status=pipeline.status, stamp_ns=0), pipeline, REDRAW_PERIOD)

    def _draw(self, result: Result, pipeline: Pipeline, period: float) -> None:
        publisher, now = self._publishers.get(MARKERS.name), time.monotonic()
        if publisher and now - self._drawn >= period and publisher.get_subscription_count():
            self._drawn = now
            publisher.publish(MARKERS.encode(result, pipeline))

    def destroy(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)
