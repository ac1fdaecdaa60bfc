"""Waits for messages, and runs their callbacks on one thread.

rclpy's SingleThreadedExecutor rebuilds its wait set in Python for every message, which alone takes
more CPU than the filter, and Humble has no EventsExecutor. This loop makes the same rcl calls as the
former, but keeps its wait set, and lets a busy topic such as /tf queue up until a scan needs it.
"""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any

from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation as rcl
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription

OVERLOAD = 0.05  #: Seconds spent on one batch, after which a measurement gives way to a newer one.

Seen = deque[tuple[int, bytes]]  #: Of recent messages: when each was sent, and how it begins.


def take(subscription: Subscription) -> list[tuple[Any, dict[str, Any]]]:
    """The queued messages, each with rcl's information on it. A flood gives one queue's worth."""
    take_one = partial(subscription.handle.take_message, subscription.msg_type, subscription.raw)
    return list(islice(iter(take_one, None), subscription.qos_profile.depth))


@dataclass(eq=False)
class _Inlet:
    subscription: Subscription
    pointer: int  #: How the wait set names it.
    lazy: bool
    on_skip: Callable[[], None] | None
    seen: Seen | None


class Dispatcher:
    def __init__(self, node: Node, wake: GuardCondition | None = None) -> None:
        """A wait also ends when `wake` is triggered."""
        self._node = node
        self._wakers = [wake.handle] if wake else []
        self._inlets: list[_Inlet] = []
        self._wait_sets: dict[int, Any] = {}

    def subscribe(
        self,
        message_type: type,
        topic: str,
        callback: Callable[[Any], None],
        qos: QoSProfile,
        *,
        lazy: bool = False,
        on_skip: Callable[[], None] | None = None,
        seen: Seen | None = None,
    ) -> Subscription:
        """`callback` gets bytes. A `lazy` topic wakes nobody; one with `on_skip` may be skipped.

        Subscriptions that share `seen` pass a message on once between them.
        """
        subscription = self._node.create_subscription(message_type, topic, callback, qos, raw=True)
        self._inlets.append(_Inlet(subscription, subscription.handle.pointer, lazy, on_skip, seen))
        return subscription

    def unsubscribe(self, subscription: Subscription) -> None:
        self._inlets = [inlet for inlet in self._inlets if inlet.subscription is not subscription]
        self._node.destroy_subscription(subscription)

    def now(self) -> int:
        """The node's clock in nanoseconds. /clock is read only here, so its rate doesn't matter."""
        for subscription in self._node.subscriptions:
            if subscription.msg_type.__name__ == "Clock":
                for message, _ in take(subscription):
                    subscription.callback(message)
        return int(self._node.get_clock().now().nanoseconds)

    def spin_once(self, timeout: float, eager: bool) -> None:
        """Waits at most `timeout` seconds, then handles all that is queued. If `eager`, no topic is lazy."""
        watched = [inlet.subscription.handle for inlet in self._inlets if eager or not inlet.lazy]
        wait_set = self._wait_set(len(watched))
        for handle in watched:
            wait_set.add_subscription(handle)
        for handle in self._wakers:
            wait_set.add_guard_condition(handle)
        wait_set.wait(max(0, int(timeout * 1e9)))
        self._deliver(wait_set.get_ready_entities("subscription"))

    def _wait_set(self, size: int) -> Any:
        """An empty one with room for so many subscriptions."""
        if size not in self._wait_sets:
            self._wait_sets[size] = rcl.WaitSet(size, 1, 0, 0, 0, 0, self._node.context.handle)
        self._wait_sets[size].clear_entities()
        return self._wait_sets[size]

    def _deliver(self, ready: list[int]) -> None:
        """In order of arrival, whatever the topic."""
        batch = []
        for inlet in self._inlets:
            if (inlet.lazy or inlet.pointer in ready) and (taken := take(inlet.subscription)):
                newest, callback = taken[-1][0], inlet.subscription.callback
                for data, info in taken:
                    if inlet.seen is not None:
                        if (identity := (info["source_timestamp"], data[:256])) in inlet.seen:
                            continue
                        inlet.seen.append(identity)
                    batch.append(
                        (info["received_timestamp"], callback, data, data is not newest and inlet.on_skip)
                    )
        batch.sort(key=itemgetter(0))
        deadline = time.monotonic() + OVERLOAD
        for _, callback, data, on_skip in batch:
            if on_skip and time.monotonic() > deadline:
                on_skip()
            else:
                callback(data)
