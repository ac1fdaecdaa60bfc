"""Answers a node's services at once, at no cost while nobody calls.

Waiting on a dozen services costs more than waiting on all the topics, and a wait is set up anew for every
message. So a thread of its own waits for calls, and wakes the node's thread, which answers them.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from rclpy.impl.implementation_singleton import rclpy_implementation as rcl
from rclpy.node import Node


class Services:
    """From the first `answer` on, only a service's callback may create or destroy services."""

    def __init__(self, node: Node) -> None:
        self._node = node
        #: Triggered when there is a call to answer.
        self.called = node.create_guard_condition(lambda: None)
        self._closed = node.create_guard_condition(lambda: None)
        self._thread = ThreadPoolExecutor(1, "services")
        self._waiting: Future[Any] | None = None

    def answer(self) -> None:
        """Answers one call, if there is one: a lifecycle transition may destroy the other services."""
        if self._waiting:
            if not self._waiting.done():
                return
            if service := self._waiting.result():
                self._serve(service)
        self._waiting = self._thread.submit(self._wait, list(self._node.services))
        self._waiting.add_done_callback(lambda _: self.called.trigger())

    def close(self) -> None:
        self._closed.trigger()
        self._thread.shutdown()

    def _wait(self, services: list[Any]) -> Any:
        """A service that has been called, or None."""
        wait_set = rcl.WaitSet(0, 1, 0, 0, len(services), 0, self._node.context.handle)
        wait_set.add_guard_condition(self._closed.handle)
        for service in services:
            wait_set.add_service(service.handle)
        wait_set.wait(-1)
        called = wait_set.get_ready_entities("service")
        return next((service for service in services if service.handle.pointer in called), None)

    def _serve(self, service: Any) -> None:
        request, header = service.handle.service_take_request(service.srv_type.Request) or (None, None)
        if header is None:
            return
        try:
            response = service.callback(request, service.srv_type.Response())
        except Exception as error:
            # rclpy's own services raise: for a transition that the state doesn't allow, or the type of a
            # parameter that doesn't exist. No caller may stop the robot.
            self._node.get_logger().warning(f"Refused a call to {service.srv_name}: {error!r}")
            response = service.srv_type.Response()
        try:
            service.send_response(response, header)
        except rcl.RCLError as error:  # The caller has gone.
            self._node.get_logger().warning(f"Could not answer a call to {service.srv_name}: {error}")
