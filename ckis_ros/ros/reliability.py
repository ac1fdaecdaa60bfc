"""Subscribes to clouds as reliably as their publishers allow.

A cloud of megabytes overflows Linux's default socket buffer, and one lost fragment loses it all, unless it is
sent again. But a reliable subscription hears nothing from a best-effort publisher, which some drivers are.
"""

import time
from collections import deque
from collections.abc import Callable

from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy
from rclpy.subscription import Subscription

from ckis_ros.ros.dispatcher import Dispatcher, Seen
from ckis_ros.ros.interfaces import qos

OVERLAP = 2.0  #: Seconds for which both subscriptions stay, while DDS connects the reliable one.


class MatchingSubscription:
    """Best-effort at first. Call `update` a few times a second."""

    def __init__(
        self, node: Node, dispatcher: Dispatcher, depth: int, subscribe: Callable[..., Subscription]
    ) -> None:
        """`subscribe` is `Dispatcher.subscribe` with all its arguments but `qos` and `seen`."""
        self._node, self._dispatcher, self._depth, self._subscribe = node, dispatcher, depth, subscribe
        self._seen: Seen = deque(maxlen=2 * depth)
        self._subscriptions: dict[bool, Subscription] = {}  # By whether it is reliable.
        self._reliable_since = 0.0
        self._keep({False})
        self._topic = self._subscriptions[False].topic_name

    def update(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        wanted = {one.qos_profile.reliability == ReliabilityPolicy.RELIABLE for one in publishers}
        if True not in self._subscriptions:
            self._reliable_since = time.monotonic()
        if not wanted or time.monotonic() < self._reliable_since + OVERLAP:
            wanted.add(False)
        self._keep(wanted)

    def destroy(self) -> None:
        self._keep(set())

    def _keep(self, wanted: set[bool]) -> None:
        for reliable in self._subscriptions.keys() - wanted:
            self._dispatcher.unsubscribe(self._subscriptions.pop(reliable))
        for reliable in wanted - self._subscriptions.keys():
            self._subscriptions[reliable] = self._subscribe(qos=qos(self._depth, reliable), seen=self._seen)
