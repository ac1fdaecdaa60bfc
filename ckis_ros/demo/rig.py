"""The real node in its own process, and a simulated robot: for the demo, tests and benchmarks."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import rclpy
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions

from ckis_ros.demo.transmitter import Transmitter
from ckis_ros.pipeline.wire.topics import TOPICS
from ckis_ros.ros.dispatcher import Dispatcher
from ckis_ros.ros.interfaces import load, qos
from ckis_ros.ros.loopback import loopback_environment
from ckis_ros.simulation import messages
from ckis_ros.simulation.messages import Record

PATIENCE = 180.0  #: Seconds: enough for a busy machine to compile the kernels.

_OUTPUTS = {
    **{topic.name: (topic.message_type, qos(100, topic.reliable, topic.latched)) for topic in TOPICS},
    "odom": ("nav_msgs/msg/Odometry", qos(100)),
    "localization_status": ("std_msgs/msg/String", qos(100, latched=True)),
    "/diagnostics": ("diagnostic_msgs/msg/DiagnosticArray", qos(100)),
    "bond": ("bond/msg/Status", qos(100)),
    "map": ("nav_msgs/msg/OccupancyGrid", qos(1, latched=True)),
    "map_cloud": ("sensor_msgs/msg/PointCloud2", qos(1, latched=True)),
}
_INPUTS = {
    "/tf": messages.TF_MESSAGE,
    "/scan": "sensor_msgs/msg/LaserScan",
    "/points": "sensor_msgs/msg/PointCloud2",
    "/imu": "sensor_msgs/msg/Imu",
    "/odom": "nav_msgs/msg/Odometry",
    "/initialpose": "geometry_msgs/msg/PoseWithCovarianceStamped",
}
_RELATIVE_TF = ("-r", "/tf:=tf", "-r", "/tf_static:=tf_static", "-r", "/clock:=clock")


@contextmanager
def loopback_ros(home: Path) -> Iterator[None]:
    """Initializes rclpy, with this process and its children on loopback and `home` as ROS_HOME."""
    before, environment = dict(os.environ), loopback_environment(home)
    os.environ.clear()
    os.environ.update(environment)
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        yield
    finally:
        rclpy.shutdown()
        os.environ.clear()
        os.environ.update(before)


def clock_record(seconds: float) -> Record:
    """A time of the simulation, on /clock."""
    return Record(
        seconds,
        "/clock",
        "rosgraph_msgs/msg/Clock",
        SimpleNamespace(clock=messages.header(seconds, "").stamp),
    )


class Rig:
    """One robot's namespace. Use it as a context manager, inside `loopback_ros`."""

    def __init__(self, namespace: str, listen: Iterable[str] = ()) -> None:
        self.namespace = namespace
        self.node = rclpy.create_node("rig", namespace=namespace, cli_args=["--ros-args", *_RELATIVE_TF])
        self.transmitter = Transmitter(self.node)
        #: By topic, each message's time.monotonic() of arrival, and its bytes.
        self.heard: dict[str, list[tuple[float, bytes]]] = defaultdict(list)
        self._dispatcher = Dispatcher(self.node)
        self._process: subprocess.Popen[bytes] | None = None
        self._log = Path(os.environ["ROS_HOME"]) / f"{namespace}.log"
        for topic in listen:
            self.listen(topic)

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *_: object) -> None:
        if self._process and self._process.poll() is None:
            self._process.terminate()
            try:
                self._process.wait(5)
            except subprocess.TimeoutExpired:
                self.stop(signal.SIGKILL)
        self.node.destroy_node()

    # The localizer

    def start(
        self,
        parameters: Mapping[str, Any],
        arguments: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        wrapper: Sequence[str] = (),
    ) -> None:
        """Starts the node with these ROS `arguments` too, through the command `wrapper` if there is one."""
        command = [
            *wrapper,
            sys.executable,
            "-m",
            "ckis_ros.ros.main",
            "--ros-args",
            "-r",
            f"__ns:=/{self.namespace}",
        ]
        command += [*_RELATIVE_TF, *arguments]
        for name, value in parameters.items():
            command += ["-p", f"{name}:={json.dumps(value, default=str)}"]
        variables = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            **(environment or {}),
        }
        self._log.parent.mkdir(parents=True, exist_ok=True)
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command, stdout=log, stderr=log, env=variables, cwd=self._log.parent
            )

    @property
    def process(self) -> "subprocess.Popen[bytes]":
        assert self._process, "call start first"
        return self._process

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def stop(self, signal_number: int = signal.SIGINT) -> int:
        """The exit code."""
        self.process.send_signal(signal_number)
        return self.process.wait(PATIENCE)

    # Its outputs

    def listen(self, topic: str) -> None:
        type_name, profile = _OUTPUTS[topic]
        self._dispatcher.subscribe(
            load(type_name), topic, lambda data: self.heard[topic].append((time.monotonic(), data)), profile
        )

    def messages(self, topic: str, since: int = 0) -> list[Any]:
        message_type = load(_OUTPUTS[topic][0])
        return [deserialize_message(data, message_type) for _, data in self.heard[topic][since:]]

    def last(self, topic: str) -> Any:
        """None if there was none."""
        return next(iter(self.messages(topic, -1)), None)

    def spin_until(self, deadline: float, condition: Callable[[], Any] = bool) -> bool:
        """Listens until the condition holds, which gives True, or time.monotonic() reaches the deadline."""
        while True:
            self._dispatcher.spin_once(min(deadline - time.monotonic(), 0.05), eager=True)
            if condition():
                return True
            if time.monotonic() >= deadline:
                return False

    def wait_for(self, condition: Callable[[], Any], what: str) -> None:
        """Raises RuntimeError, with the node's log, if the node exits or takes far too long."""
        self.spin_until(time.monotonic() + PATIENCE, lambda: condition() or self.process.poll() is not None)
        if not condition():
            raise RuntimeError(f"Waited in vain for {what}. The node's log:\n{self.log}")

    def wait_for_log(self, text: str) -> None:
        self.wait_for(lambda: text in self.log, f"{text!r} in the log")

    # Its inputs

    def connect(self, *topics: str) -> None:
        """Waits until DDS has joined the node to these topics of the simulated robot."""
        for topic in topics:
            self._connect(topic)
        self.wait_for(lambda: self.node.count_publishers("amcl_pose"), "the node's publishers")

    def _connect(self, topic: str) -> None:
        publisher = self.transmitter.publisher(topic, _INPUTS[topic])
        ours = sum(subscription.topic == topic for subscription in self.node.subscriptions)
        self.wait_for(lambda: publisher.get_subscription_count() > ours, f"the node to subscribe to {topic}")

    def play(self, records: Iterable[Record]) -> None:
        """Publishes in real time."""
        start = None
        for record in records:
            start = start or time.monotonic() - record.time
            self.spin_until(start + record.time)
            self.transmitter.send(record)
