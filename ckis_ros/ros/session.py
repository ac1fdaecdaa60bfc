"""One pipeline, with the subscriptions and services that feed it."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_srvs.srv import Empty

from ckis_ros.errors import InputError
from ckis_ros.files.maps import read_map
from ckis_ros.geometry.space import PLANE, SPACE
from ckis_ros.pipeline.channels.channel import list_inputs
from ckis_ros.pipeline.inputs.registry import KINDS
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.pipeline.results import Input, Result
from ckis_ros.pipeline.startup.maps import check_cloud_file
from ckis_ros.pipeline.tf.buffer import Transform
from ckis_ros.pipeline.wire.decode import as_message
from ckis_ros.pipeline.wire.maps import CLOUD_POINTS, CLOUD_TOPIC, occupancy_grid, point_cloud
from ckis_ros.ros.background import Background
from ckis_ros.ros.decoding import UNDECODABLE, decode_transforms, decoder
from ckis_ros.ros.dispatcher import Dispatcher, Seen
from ckis_ros.ros.faults import Faults
from ckis_ros.ros.interfaces import first_installed, load, qos
from ckis_ros.ros.reliability import MatchingSubscription

MAP, TF = "nav_msgs/msg/OccupancyGrid", "tf2_msgs/msg/TFMessage"
POSE, ODOMETRY = "geometry_msgs/msg/PoseWithCovarianceStamped", "nav_msgs/msg/Odometry"
CLOUD, IMU = "sensor_msgs/msg/PointCloud2", "sensor_msgs/msg/Imu"

#: TF, odometry and the IMU queue up until a measurement comes, or the node's next tick: enough for 2 kHz.
MOTION_DEPTH = 500
#: Scans and clouds are large and soon stale; other measurements come in bursts.
BULKY_DEPTH, SMALL_DEPTH = 10, 50

IMU_PATIENCE = 0.02  #: Seconds that a cloud may wait for the IMU to reach the end of its sweep.

#: Without /clock, seconds count from here: after any ROS time, so that no silence spans a switch to it.
_NO_CLOCK = 2.0**32


class Session:
    """Follows odometry, maps and initial poses once connected, and measurements only while `active`.

    A lidar that stands in for odometry is followed all the time too. Nothing is published unless `active`.
    """

    def __init__(
        self,
        node: Node,
        dispatcher: Dispatcher,
        background: Background,
        faults: Faults,
        parameters: Parameters,
        on_result: Callable[[Result], None],
        previous: "Session | None" = None,
    ) -> None:
        """Raises InputError, and leaves no trace on the node: that takes `connect`.

        `previous` has the same `map_file`. If that is a cloud, it is not read and prepared again.
        """
        self.active = False
        self.map_file: str = parameters.map_file
        self._node, self._dispatcher, self._background = node, dispatcher, background
        self._faults, self._on_result = faults, on_result
        self._log = node.get_logger()
        inputs = list_inputs(parameters)
        self._types = {
            source.name: first_installed((source.message_type, *KINDS[source.kind].other_types))
            for source in inputs
        }
        for source in inputs:
            self._check_topic(source.name, source.topic)
        self._check_topic("map_topic", parameters.map_topic)
        self._check_topic("initial_pose_topic", parameters.initial_pose_topic)
        for name in ("odom_topic", "imu_topic"):
            if parameters[name]:
                self._check_topic(name, parameters[name])
        # A grid is read here, so that a bad file fails the transition. A cloud takes too long for that.
        self._grid = None
        if parameters.space is SPACE:
            check_cloud_file(self.map_file)
        elif self.map_file:
            self._grid = read_map(self.map_file, self._log.warning)
        self._needed = background.load_for(inputs, parameters.space)
        self.pipeline: Pipeline = Pipeline(
            parameters.updated({"map_file": ""}) if self._grid else parameters,
            background=background,
            log=self._log,
            namespace=node.get_namespace(),
            map_from=previous.pipeline if previous and parameters.space is SPACE else None,
        )
        # Then no update is made until a map has been prepared, which waits for the compiled code.
        self._map_waits = parameters.use_odometry and all(source.needs_map for source in inputs)
        links = [(parameters.global_frame_id, parameters.odom_frame_id)]
        if not parameters.use_odometry:
            links.append((parameters.odom_frame_id, parameters.base_frame_id))
        # The parent and child of each transform that we send, in every spelling.
        self._sent_links = {
            (a + parent, b + child) for parent, child in links for a in ("", "/") for b in ("", "/")
        }
        tf = node.resolve_topic_name("/tf")
        self._on_tf = [
            source
            for source in self.pipeline.inputs
            if source.kind == "landmark" and node.resolve_topic_name(source.topic) == tf
        ]
        self._was_given_a_pose = False  # While inactive. One in the parameters holds at activation.
        self._undo: list[Callable[[], Any]] = []
        self._saved = time.monotonic()
        self._clouds: list[MatchingSubscription] = []
        self._shows_cloud = False
        self._imu_deadline: float | None = None

    def _check_topic(self, parameter: str, topic: str) -> None:
        try:
            expand_topic_name(topic, self._node.get_name(), self._node.get_namespace())
            self._node.resolve_topic_name(topic)
        except (InvalidTopicNameException, ValueError, RuntimeError):
            raise InputError(f"parameter {parameter} must be a valid topic name, not {topic!r:.80}") from None

    def connect(self) -> None:
        pipeline, parameters = self.pipeline, self.pipeline.parameters
        on_static = partial(self._on_transforms, static=True)
        self._subscribe(TF, "/tf_static", on_static, qos(100, latched=True), decode_transforms)
        # /tf is read when a measurement needs it, unless it brings measurements itself.
        on_tf = self._on_detections if self._on_tf else self._on_transforms
        self._subscribe(TF, "/tf", on_tf, qos(MOTION_DEPTH), decode_transforms, lazy=not self._on_tf)
        if parameters.odom_topic:
            profile = qos(MOTION_DEPTH, reliable=False)
            self._subscribe(ODOMETRY, parameters.odom_topic, pipeline.on_odometry, profile, lazy=True)
        if pipeline.uses_imu:
            self._subscribe(IMU, parameters.imu_topic, pipeline.on_imu, qos(MOTION_DEPTH, False), lazy=True)
        if self._grid:
            self._background.load_for(pipeline.inputs, PLANE, has_map=True)
            pipeline.set_map(self._grid)
            data = occupancy_grid(self._dispatcher.now(), parameters.global_frame_id, self._grid)
            self._latch(MAP, parameters.map_topic, data)
        elif pipeline.space is PLANE:
            self._subscribe(MAP, parameters.map_topic, self._on_map, qos(1, latched=True))
        # A reliable subscription loses no click over Wi-Fi, but AMCL also hears best-effort publishers.
        seen: Seen = deque(maxlen=20)
        self._subscribe(POSE, parameters.initial_pose_topic, self._on_initial_pose, qos(10), seen=seen)
        self._subscribe(
            POSE, parameters.initial_pose_topic, self._on_initial_pose, qos(10, False), lazy=True, seen=seen
        )
        for source in (source for source in pipeline.inputs if source not in self._on_tf):
            self._subscribe_to_input(source)

        self._serve(Empty, "reinitialize_global_localization", lambda _: pipeline.relocalize())
        self._serve(Empty, "request_nomotion_update", lambda _: None)  # Every measurement is an update.
        try:
            service_type = load("nav2_msgs/srv/SetInitialPose")
        except InputError as error:
            self._log.warning(f"Not offering set_initial_pose: {error}")
        else:
            self._serve(service_type, "set_initial_pose", lambda request: self._on_initial_pose(request.pose))

    def _subscribe_to_input(self, source: Input) -> None:
        type_name, topic = self._types[source.name], source.topic
        receive = self._receiver(topic, decoder(type_name), partial(self._on_measurement, source))
        skip = partial(
            self.pipeline.count_drop, "overload", f"a message on {topic}", "a newer one is waiting"
        )
        subscribe = partial(self._dispatcher.subscribe, load(type_name), topic, receive, on_skip=skip)
        if source.needs_map and self.pipeline.space is SPACE:
            self._clouds.append(MatchingSubscription(self._node, self._dispatcher, BULKY_DEPTH, subscribe))
            self._undo.append(self._clouds[-1].destroy)
        else:
            subscription = subscribe(qos(BULKY_DEPTH if source.needs_map else SMALL_DEPTH, reliable=False))
            self._undo.append(partial(self._dispatcher.unsubscribe, subscription))

    def _latch(self, type_name: str, topic: str, data: bytes) -> None:
        publisher = self._node.create_publisher(load(type_name), topic, qos(1, latched=True))
        publisher.publish(data)
        self._undo.append(partial(self._node.destroy_publisher, publisher))

    def disconnect(self) -> None:
        self.active = False
        while self._undo:
            self._undo.pop()()

    def tick(self) -> None:
        """Call a few times a second."""
        now = time.monotonic()
        simulated = self._node.get_clock().ros_time_is_active and self._dispatcher.now() * 1e-9
        for subscription in self._clouds:
            subscription.update()
        try:
            self.pipeline.tick(simulated or _NO_CLOCK + now)
            if not self._shows_cloud and (model := self.pipeline.cloud_map):
                self._shows_cloud, frame = True, self.pipeline.parameters.global_frame_id
                data = point_cloud(self._dispatcher.now(), frame, model.thinned(CLOUD_POINTS))
                self._latch(CLOUD, CLOUD_TOPIC, data)
            if self.active and (now - self._saved) * self.pipeline.parameters.save_pose_rate >= 1:
                self._saved = now
                self.pipeline.save()
        except Exception as error:
            self._faults.internal_error(error, "preparing a map or saving the pose")

    def limit_wait_for_imu(self, timeout: float) -> float:
        """Call before each wait for messages. Returns its `timeout`, shortened if a cloud awaits the IMU."""
        if not self.pipeline.awaits_imu:
            self._imu_deadline = None
            return timeout
        now = time.monotonic()
        if self._imu_deadline is None:
            self._imu_deadline = now + IMU_PATIENCE
        if now < self._imu_deadline:
            return min(timeout, self._imu_deadline - now)
        self._imu_deadline = None
        try:
            self._pass_on(self.pipeline.stop_waiting_for_imu())
        except Exception as error:
            self._faults.internal_error(error, "handling a cloud without the IMU's last samples")
        return timeout

    def _pass_on(self, results: Iterable[Result] | None) -> None:
        for result in results or ():
            if result.fresh and self.active:
                self._on_result(result)

    def coast(self) -> Transform | None:
        """As `Pipeline.coast`."""
        try:
            return None if self.is_loading else self.pipeline.coast()
        except Exception as error:
            self._faults.internal_error(error, "following odometry between measurements")
            return None

    @property
    def is_loading(self) -> bool:
        """Whether code that the first update needs is still being compiled, or loaded from the cache."""
        return not self._background.has_loaded(*self._needed)

    def _on_transforms(self, transforms: list[Transform], static: bool = False) -> list[Result]:
        for transform in transforms:
            if (transform.parent, transform.child) in self._sent_links:
                if self.pipeline.parameters.tf_broadcast and (self.active or static):
                    self._faults.check_sender(transform, static)
                if len(transforms) == 1:
                    return []  # Nearly always our own, which the pipeline has no use for.
        return self.pipeline.on_transforms(transforms, static)

    def _on_detections(self, transforms: list[Transform]) -> Iterator[Result]:
        """As `_on_transforms`, where tag detections share /tf."""
        yield from self._on_transforms(transforms)
        names = self.pipeline.tf_detections
        if seen := [transform for transform in transforms if transform.child.lstrip("/") in names]:
            message = as_message(seen)
            for source in self._on_tf:
                if self.pipeline.is_for(source.name, message):
                    yield from self._on_measurement(source, message) or ()

    def _on_map(self, message: Any) -> None:
        self._background.load_for(self.pipeline.inputs, PLANE, has_map=True)
        self.pipeline.on_map(message)

    def _on_measurement(self, source: Input, message: Any) -> list[Result] | None:
        if not (self.active or self.pipeline.own_odometry):
            if self._was_given_a_pose:  # It held when it came, though odometry may not have begun by then.
                self.pipeline.pin_pose()
            return None
        if self._map_waits or not self.is_loading:
            return self.pipeline.on_measurement(source.name, message)
        self.pipeline.pin_pose()
        self.pipeline.count_drop("starting", f"a message on {source.topic}", "the filter is not compiled yet")
        return None

    def _on_initial_pose(self, message: Any) -> None:
        if self.pipeline.on_initial_pose(message) and not self.active:
            self._was_given_a_pose = True
            self._log.info("The pose takes effect once the node is active")

    def _subscribe(
        self,
        type_name: str,
        topic: str,
        handle: Callable[[Any], Iterable[Result] | None],
        profile: QoSProfile,
        decode: Callable[[bytes], Any] | None = None,
        **options: Any,
    ) -> None:
        """`handle` takes what `decode` makes of the bytes: by default, the message."""
        receive = self._receiver(topic, decode or decoder(type_name), handle)
        subscription = self._dispatcher.subscribe(load(type_name), topic, receive, profile, **options)
        self._undo.append(partial(self._dispatcher.unsubscribe, subscription))

    def _receiver(
        self, topic: str, decode: Callable[[bytes], Any], handle: Callable[[Any], Iterable[Result] | None]
    ) -> Callable[[bytes], None]:
        what = f"a message on {topic}"

        def receive(data: bytes) -> None:
            try:
                try:
                    message = decode(data)
                except UNDECODABLE as error:
                    self.pipeline.count_drop("malformed", what, f"it cannot be decoded ({error!r})")
                    return
                self._pass_on(handle(message))
            except Exception as error:  # One message must not stop the robot.
                self._faults.internal_error(error, f"handling {what}")

        return receive

    def _serve(self, service_type: Any, name: str, handle: Callable[[Any], None]) -> None:
        def answer(request: Any, response: Any) -> Any:
            try:
                handle(request)
            except InputError as error:  # These services have no field for an error.
                self._log.error(f"{name}: {error}")
            except Exception as error:
                self._faults.internal_error(error, f"answering {name}")
            return response

        self._undo.append(
            partial(self._node.destroy_service, self._node.create_service(service_type, name, answer))
        )
