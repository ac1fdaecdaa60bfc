"""Messages in, results out: the one path that both the node and replay drive."""

import logging
import secrets
from collections.abc import Iterable
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

from ckis_ros.errors import InputError
from ckis_ros.files.clouds import Cloud, is_cloud
from ckis_ros.files.landmarks import Position, read_landmarks
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import PLANE, SPACE, PoseSpace
from ckis_ros.localization.estimate import Status
from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.localization.sensors.lidar2d.model import LidarModel
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.channels.channel import Channel, list_inputs, share_extras
from ckis_ros.pipeline.channels.context import RobotContext
from ckis_ros.pipeline.ordering.clock import CLOCK_JUMP, Clock
from ckis_ros.pipeline.ordering.processor import MeasurementProcessor
from ckis_ros.pipeline.ordering.queue import MIN_WAIT, MeasurementQueue
from ckis_ros.pipeline.ordering.rewind import RewindBuffer
from ckis_ros.pipeline.parameters.values import Parameters, needs_restart
from ckis_ros.pipeline.reporting.calibration import CalibrationReport
from ckis_ros.pipeline.reporting.coasting import Coaster
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.reporting.events import EventLog
from ckis_ros.pipeline.reporting.health import Health
from ckis_ros.pipeline.reporting.imu_watch import ImuWatch
from ckis_ros.pipeline.reporting.pose_watch import PoseWatch
from ckis_ros.pipeline.reporting.sensor_watch import SensorWatch
from ckis_ros.pipeline.reporting.wheel_watch import WheelWatch
from ckis_ros.pipeline.results import (
    SECOND,
    Diagnostics,
    Event,
    Input,
    Log,
    Miscalibration,
    Result,
    nanoseconds,
)
from ckis_ros.pipeline.startup.initial_pose import GivenPose, checked_pose, pose_from_message
from ckis_ros.pipeline.startup.initializer import Initializer
from ckis_ros.pipeline.startup.maps import MapKeeper, MapSource, grid_from_message
from ckis_ros.pipeline.startup.saved import PosteriorStore
from ckis_ros.pipeline.tf.buffer import Transform, TransformBuffer, flatten
from ckis_ros.pipeline.tf.history import HOLD, TransformHistory
from ckis_ros.pipeline.tf.imu import ImuBuffer
from ckis_ros.pipeline.tf.odometry import Odometry
from ckis_ros.pipeline.tf.own_odometry import OwnOdometry
from ckis_ros.pipeline.tf.waypoints import OdometryWaypoints

if TYPE_CHECKING:
    from ckis_ros.localization.sensors.lidar3d.model import CloudModel


class Pipeline:
    """Localizes from ROS 2 messages: rclpy's, rosbags', or any objects with the same attributes.

    Call it from one thread. The `on_` methods drop and count a bad message instead of raising. A measurement
    waits for odometry at its stamp, so its result may come from a later call.

    An exception that does come out is a fault of ours. Its message is lost, and the next can be processed.
    """

    def __init__(
        self,
        parameters: Parameters,
        *,
        seed: int | None = None,
        background: Executor | None = None,
        log: Log | None = None,
        namespace: str | None = None,
        max_wait: int = MIN_WAIT,
        map_from: "Pipeline | None" = None,
    ) -> None:
        """Raises InputError. Applies `set_initial_pose` and `map_file`.

        seed: By default `random_seed`, or a fresh one if that is negative.
        background: Prepares maps, searches and saves. With None they run inline, and results repeat exactly.
        namespace: The node's. With None the saved posterior is neither read nor written.
        max_wait: How long a measurement may wait for odometry, in ns.
        map_from: A pipeline with the same `map_file`. This one shares its map, if it has or is making one.
        """
        self._drops = drops = DropLog(log or logging.getLogger("ckis_ros"))
        if seed is None:
            seed = parameters.random_seed if parameters.random_seed >= 0 else secrets.randbits(31)
        self.seed: int = seed
        #: SPACE if `map_file` is a point cloud. Every pose, covariance and velocity has its axes.
        self.space: PoseSpace = parameters.space
        #: The topics to feed to `on_measurement`.
        self.inputs: tuple[Input, ...] = list_inputs(parameters)
        #: Anchors and landmarks by name, for display.
        self.landmarks: dict[str, Position] = (
            read_landmarks(parameters.landmark_map) if parameters.landmark_map else {}
        )
        channels = [Channel(source, parameters, drops) for source in self.inputs]
        self._channels = {channel.name: channel for channel in channels}
        self._background = background
        #: The child frames on /tf that are detections for some input, and not part of the robot.
        self.tf_detections = {name for channel in channels for name in channel.adapter.tf_detections}
        self.transforms = TransformBuffer(
            parameters.global_frame_id,
            parameters.odom_frame_id,
            drops,
            self.tf_detections,
            not parameters.use_odometry,
        )
        #: The odometry frame that we make, if the robot has none.
        self.own_odometry = own = (
            None if parameters.use_odometry else OwnOdometry(parameters, self.transforms, drops)
        )
        self._odometry = odometry = own or Odometry(parameters, self.transforms, drops)
        self._clock = clock = Clock()
        self._link: TransformHistory | None = None  # Odometry's, and its count of jumps, when last seen.
        self._link_jumps = 0
        only_lidars = all(source.needs_map for source in self.inputs)
        self._waypoints = None if only_lidars or own else OdometryWaypoints(odometry)

        extras = share_extras(channels, self.space, not own)
        localizer = Localizer(parameters.settings(extras), seed, background)
        history = RewindBuffer(localizer, parameters.late_window, self._waypoints)
        store = None if namespace is None else PosteriorStore(parameters, namespace, drops)
        users = [channel.adapter for channel in channels if channel.input.needs_map]
        maps = MapKeeper(users, self.needs_map, background, drops)
        self._initializer = initializer = Initializer(localizer, history, parameters, maps, store, drops, own)
        self._events = events = EventLog(clock, drops.log)
        has_imu = parameters.imu_topic and self.space is SPACE
        self._imu = imu = ImuBuffer(parameters.imu_topic, drops) if has_imu else None
        context = RobotContext(parameters.base_frame_id, self.transforms, odometry, drops, imu)
        self._imu_watch = ImuWatch(imu, localizer, context, self.transforms, events) if imu else None
        self._pose_watch, self._wheel_watch = (
            PoseWatch(events),
            None if own else WheelWatch(events, self.space),
        )
        self._sensor_watch = watch = SensorWatch(events, parameters.sensor_timeout)
        self._processor = processor = MeasurementProcessor(
            channels, initializer, context, clock, drops, watch
        )
        self._queue = MeasurementQueue(processor, history, odometry, clock, drops, max_wait, self._imu)
        self._calibration = CalibrationReport(initializer, self.transforms, drops, self._imu_watch)
        self._coaster = Coaster(initializer, self._pose_watch)
        self._health = Health(
            channels,
            initializer,
            self._queue,
            processor,
            odometry,
            clock,
            drops,
            events,
            self._pose_watch,
            self._coaster,
            self._imu_watch,
        )

        if superseded := parameters.superseded():
            drops.log.info(
                f"These AMCL parameters are superseded and have no effect: {', '.join(superseded)}"
            )
        for warning in parameters.warnings():
            drops.warn(warning)
        if map_from and maps.share(map_from._initializer.maps):
            initializer.collect_map()
        elif parameters.map_file:
            self.set_map(parameters.map_file)
        if parameters.set_initial_pose:
            self.set_pose(parameters.initial_pose(), parameters.initial_covariance())

    # Messages

    def on_measurement(self, name: str, message: Any) -> list[Result]:
        """Take a message for the input of that name."""
        channel = self._channels[name]
        self._sensor_watch.on_arrival(channel)
        self._queue.add(channel, message)
        if self._clock.jumped_to is not None:
            self._start_epoch(self._clock.jumped_to)
            self._queue.release()
        return self._take_results()

    def is_for(self, name: str, message: Any) -> bool:
        """Whether a message holds anything for an input. Most on /tf hold no detection."""
        return bool(self._channels[name].adapter.split(message))

    def on_tf(self, message: Any, static: bool = False) -> list[Result]:
        """Take a tf2_msgs/TFMessage from /tf, or from /tf_static."""
        return self.on_transforms(flatten(message), static)

    def on_transforms(self, transforms: Iterable[Transform], static: bool = False) -> list[Result]:
        """As `on_tf`, for decoders.

        On /tf, children in `self.transforms.ignored` need not be decoded.
        """
        self.transforms.add_all(transforms, static)
        return self._on_motion()

    def on_odometry(self, message: Any) -> list[Result]:
        """Take a nav_msgs/Odometry from `odom_topic`."""
        self._odometry.add_message(message)
        return self._on_motion()

    def on_imu(self, message: Any) -> list[Result]:
        """Take a sensor_msgs/Imu from `imu_topic`. It is ignored unless `uses_imu`."""
        if self._imu:
            self._imu.add(message)
            if self._queue.awaits_imu:
                self._queue.release()
        return self._take_results()

    def stop_waiting_for_imu(self) -> list[Result]:
        """Call if `awaits_imu` lasts too long. Otherwise the lidar's next cloud ends it."""
        self._queue.stop_waiting_for_imu()
        return self._take_results()

    def on_map(self, message: Any) -> None:
        """Take a nav_msgs/OccupancyGrid. The old map serves until the new one is ready.

        It is ignored in a point-cloud map, where it is only for Nav2's costmaps.
        """
        maps, parameters = self._initializer.maps, self.parameters
        if self.space is SPACE or (parameters.first_map_only and (maps.model or maps.job)):
            return
        frame = message.header.frame_id.lstrip("/")
        if frame and frame != parameters.global_frame_id:
            self._drops.warn(f"The map is in the frame {frame}, not {parameters.global_frame_id}")
        try:
            self.set_map(grid_from_message(message))
        except InputError as error:
            maps.refuse(str(error))

    def on_initial_pose(self, message: Any) -> bool:
        """Take a geometry_msgs/PoseWithCovarianceStamped, and say whether it was valid.

        It is advanced by odometry since its stamp. A stamp that odometry doesn't cover means "now".
        """
        try:
            given = pose_from_message(message, self.parameters.global_frame_id, self.space)
        except InputError as error:
            self._drops.dropped["invalid_initial_pose"] += 1
            self._drops.log.warning(f"Dropped an initial pose: {error}")
            return False
        self._drops.log.info(_describe(given.pose, self.space))
        self._initializer.give(self._dated(given, nanoseconds(message.header.stamp)))
        self._pose_watch.on_given_pose()
        return True

    def _dated(self, given: GivenPose, stated: int) -> GivenPose:
        """With the odometry at which it held. With none, it holds at the next update."""
        stamp: int | None
        if self.own_odometry:
            stamp, odom = stated, self.own_odometry.recorded_at(stated) if stated else None
        else:
            stamp = stated if stated and self._odometry.at(stated) else self._newest_motion()
            odom = None if stamp is None else self._odometry.at(stamp, HOLD)
        return given._replace(odom=odom, stamp=stamp) if odom else given

    def flush(self, end: int | None = None) -> list[Result]:
        """At the end of a recording: settle the measurements that are still waiting.

        `end` is the stamp after which measurements were left out, if odometry was not.
        """
        self._queue.release(final=True)
        self._sensor_watch.finish(self._clock.now if end is None else min(end, self._clock.now))
        return self._take_results()

    def _on_motion(self) -> list[Result]:
        link, clock = self._odometry.link(), self._clock
        if link and (stamps := link.stamps):
            started_over = link is self._link and link.jumps != self._link_jumps
            self._link, self._link_jumps = link, link.jumps
            clock.on_motion(stamps[-1], stamps[-2] if len(stamps) > 1 else -1, started_over)
            if clock.jumped_to is not None:
                self.transforms.forget_motion(but=link)
                self._start_epoch(clock.jumped_to)
            if self._waypoints and len(stamps) > 1:
                self._waypoints.extend(stamps[-2])  # The newest may be wild.
        if self._queue.waiting:
            self._queue.release()
        return self._take_results()

    def _start_epoch(self, now: int) -> None:
        self._drops.log.warning("Time jumped back: starting afresh from the new stamps")
        self._clock.start_epoch()
        self._queue.restart(now)
        self._processor.restart()
        for part in (self._events, self._pose_watch, self._sensor_watch, self._wheel_watch, self._imu_watch):
            if part:
                part.restart()
        if self._waypoints:
            self._waypoints.clear()
        if self._imu:
            self._imu.restart(now)
        self._initializer.restart(now, self._odometry.latest())

    def _take_results(self) -> list[Result]:
        if not self._processor.results:
            return []
        results, self._processor.results = self._processor.results, []
        for result in results:
            if result.fresh:
                if self._channels[result.source].input.needs_map:
                    if self._wheel_watch:
                        self._wheel_watch.on_result(result)
                    if self._imu_watch:
                        self._imu_watch.on_cloud(result.stamp_ns)
                self._pose_watch.on_result(result)
        return results

    def _newest_motion(self) -> int | None:
        """The stamp of the newest odometry, or of the sample before if the newest may be wild."""
        newest, now = self._odometry.newest(), self._clock.now
        return now if newest is not None and 0 <= now < newest - CLOCK_JUMP else newest

    # Commands

    def set_map(self, source: MapSource) -> None:
        """Use a map, or a map file. A bad one raises InputError if inline, and is logged if not."""
        if (is_cloud(source) if isinstance(source, str) else isinstance(source, Cloud)) != (
            self.space is SPACE
        ):
            raise InputError("a point cloud and an occupancy map cannot replace each other: change map_file")
        self._initializer.maps.submit(source)
        self._initializer.collect_map()

    def set_pose(self, pose: Pose, covariance: Floats | None = None) -> None:
        """Say where the base is at the next measurement. Raises InputError.

        `pose` is x, y and yaw. In a point-cloud map z, roll and pitch may follow, and are found if they
        don't. `covariance` is over the same axes.
        """
        self._initializer.give(checked_pose(pose, covariance, self.space))
        self._pose_watch.on_given_pose()

    def pin_pose(self) -> None:
        """In place of a measurement that is skipped: a pose from `set_pose` holds now, not at the next."""
        if (stamp := self._newest_motion()) is not None and (odom := self._odometry.at(stamp, HOLD)):
            self._initializer.pin(stamp, odom)

    def relocalize(self) -> None:
        """Forget the pose and search. Raises InputError, and changes nothing, if there is nowhere to."""
        self._initializer.collect_map()
        if self._initializer.maps.lacking and not self._initializer.maps.job:
            raise InputError("cannot search for the robot: there is no map yet")
        self._initializer.relocalize()

    def set_parameters(self, parameters: Parameters) -> None:
        """Apply new values. Those that `needs_restart` keep their old ones."""
        old = self.parameters
        live = {name: value for name, value in parameters.items() if not needs_restart(name)}
        self._initializer.configure(old.updated({n: v for n, v in live.items() if v != old.get(n)}))
        self._sensor_watch.timeout = self.parameters.sensor_timeout
        for channel in self._channels.values():
            channel.adapter.parameters = self.parameters

    def tick(self, now: float) -> None:
        """Call a few times a second, with any clock's seconds: notices a finished map, and total silence."""
        self._initializer.collect_map()
        self._health.tick(now)
        self._calibration.log_new()
        self._sensor_watch.tick(now)

    def coast(self) -> Transform | None:
        """Call a few times a second: map→odom to send between sparse readings, dated ahead like any other.

        None if the last is still recent, if the pose is too unsure, or if the robot localizes by a lidar.
        """
        if any(channel.input.needs_map for channel in self._health.expected()):
            return None
        parameters, stamp = self.parameters, self._newest_motion()
        if stamp is None or not (odom := self._odometry.at(stamp, HOLD)):
            return None
        value, ahead = self._coaster.coast(stamp, odom), round(parameters.transform_tolerance * SECOND)
        return value and Transform(parameters.global_frame_id, parameters.odom_frame_id, stamp + ahead, value)

    def pause(self) -> None:
        """Measurements are to be left out for a while, so their silence will be no fault."""
        self._sensor_watch.restart()

    # Outliving this pipeline

    def export(self) -> dict[str, Any] | None:
        """The posterior as plain JSON values, or None if there is none."""
        return self._initializer.export()

    def resume(self, exported: dict[str, Any], trusted: bool = True, odom: Rigid | None = None) -> None:
        """Continue from `export`, in place of any initial pose. Raises InputError.

        If odometry has since moved away from `odom`, the measurements have to confirm it first.
        """
        self._initializer.resume(exported, trusted, odom)

    def save(self, wait: bool = False) -> None:
        """Save the posterior if it is tracking and has moved. Call at `save_pose_rate`, and on exit."""
        store, maps, last = self._initializer.store, self._initializer.maps, self._processor.last
        if store is None or self.parameters.save_pose_rate <= 0 or maps.lacking:
            return
        if not (last and last.status is Status.TRACKING and last.posterior):
            return
        if (wait or not store.is_current(maps.key, last.posterior)) and (exported := self.export()):
            store.save(maps.key, last.posterior, exported, None if wait else self._background)

    # State

    @property
    def parameters(self) -> Parameters:
        return self._initializer.parameters

    @property
    def needs_map(self) -> bool:
        """Whether an input that is not optional needs the map."""
        return any(source.needs_map and not source.optional for source in self.inputs)

    @property
    def map(self) -> OccupancyMap | None:
        """The occupancy map in use."""
        model = self._initializer.maps.model
        return model.grid if isinstance(model, LidarModel) else None

    @property
    def cloud_map(self) -> "CloudModel | None":
        """The point-cloud map in use."""
        model = self._initializer.maps.model
        return None if isinstance(model, LidarModel) else model

    @property
    def uses_imu(self) -> bool:
        """Whether to feed `imu_topic` to `on_imu`."""
        return self._imu is not None

    @property
    def awaits_imu(self) -> bool:
        """Whether a cloud is queued only for the IMU to reach the end of its sweep."""
        return self._queue.awaits_imu

    @property
    def status(self) -> Status:
        """The newest result's, or `waiting` if the inputs have since fallen silent."""
        return self._health.status()

    @property
    def awaits_transforms(self) -> bool:
        """Whether a measurement is queued for TF, odometry or the IMU."""
        return bool(self._queue.waiting)

    @property
    def updates(self) -> int:
        return self._processor.updates

    @property
    def dropped(self) -> dict[str, int]:
        """Dropped messages by cause."""
        return dict(+self._drops.dropped)

    @property
    def warnings(self) -> list[str]:
        """The warnings logged so far, each once."""
        return list(self._drops.warnings.values())

    @property
    def events(self) -> list[Event]:
        """What has gone wrong or come right again, in order of time. A clean run has none."""
        return list(self._events.events)

    @property
    def calibration(self) -> dict[str, dict[str, float | None]]:
        """What the motion has shown of each input's clock and mount, by its name, or "imu"."""
        return self._calibration.figures()

    @property
    def miscalibrations(self) -> list[Miscalibration]:
        """What in `calibration` is worth mending, and how. A well-calibrated robot has none."""
        return self._calibration.miscalibrations()

    def given_transform(self) -> Transform | None:
        """map→odom by the given pose alone, at the newest odometry, while the robot stands at that pose."""
        if self.own_odometry:
            return None  # Until the first update nothing shows whether it stands still.
        stamp, value = self._newest_motion(), self._initializer.gate.map_to_odom
        odom = None if stamp is None else self._odometry.at(stamp, HOLD)
        if stamp is None or not (value and odom and self._initializer.is_where_given(odom)):
            return None
        return Transform(self.parameters.global_frame_id, self.parameters.odom_frame_id, stamp, value)

    def drops_of(self, name: str) -> dict[str, int]:
        """How often one input's data was dropped, by the explanation of each cause."""
        drops = self._drops
        return {drops.reasons[name, cause]: count for cause, count in drops.by_input[name].items()}

    def count_drop(self, cause: str, what: str, why: str) -> None:
        """Count a message that never got here, such as one that could not be decoded."""
        self._drops.drop(cause, what, why)

    def missing(self) -> list[str]:
        """What is lacking, each in words that follow "waiting for"."""
        return self._health.missing()

    def diagnostics(self) -> Diagnostics:
        return self._calibration.added_to(self._health.diagnostics(self.seed))


def _describe(pose: Pose, space: PoseSpace) -> str:
    """A given pose, for the log."""
    text = "Setting the pose to ({:.3f}, {:.3f}, {:.3f})".format(*pose)
    if len(pose) > PLANE.dof:
        return text + ", with z {:.3f}, roll {:.3f} and pitch {:.3f}".format(*pose[PLANE.dof :])
    return text if space is PLANE else f"{text}; the first cloud will show its height and tilt"
