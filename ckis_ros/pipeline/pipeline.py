"""Messages in, results out: the one path that both the node and replay drive."""

import logging
import secrets
from collections.abc import Iterable
from concurrent.futures import Executor
from typing import Any

from ckis_ros.errors import InputError
from ckis_ros.files.landmarks import Position, read_landmarks
from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.estimate import Status
from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.channels.channel import Channel, list_inputs, share_extras
from ckis_ros.pipeline.ordering.queue import MIN_WAIT, MeasurementQueue
from ckis_ros.pipeline.parameters.values import Parameters, needs_restart
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.reporting.health import Health
from ckis_ros.pipeline.results import Diagnostics, Input, Log, Result, nanoseconds
from ckis_ros.pipeline.startup.initial_pose import checked_pose, pose_from_message
from ckis_ros.pipeline.startup.initializer import Initializer
from ckis_ros.pipeline.startup.maps import MapKeeper, grid_from_message
from ckis_ros.pipeline.startup.saved import PosteriorStore
from ckis_ros.pipeline.tf.buffer import Transform, TransformBuffer
from ckis_ros.pipeline.tf.odometry import Odometry


class Pipeline:
    """Localizes from ROS 2 messages: rclpy's, rosbags', or any objects with the same attributes.

    Call it from one thread. The `on_` methods drop and count a bad message instead of raising. A measurement
    waits for odometry at its stamp, so its result may come from a later call.
    """

    def __init__(
        self,
        parameters: Parameters,
        *,
        seed: int | None = None,
        background: Executor | None = None,
        log: Log | None = None,
        namespace: str | None = None,
        patience: int = MIN_WAIT,
    ) -> None:
        """Raises InputError. Applies `set_initial_pose` and `map_file`.

        seed: By default `random_seed`, or a fresh one if that is negative.
        background: Prepares maps, searches and saves. With None they run inline, and results repeat exactly.
        namespace: The node's. With None the saved posterior is neither read nor written.
        patience: How long a measurement may wait for odometry, in ns.
        """
        self._drops = drops = DropLog(log or logging.getLogger("ckis_ros"))
        if seed is None:
            seed = parameters.random_seed if parameters.random_seed >= 0 else secrets.randbits(31)
        self.seed: int = seed
        #: The topics to feed to `on_measurement`.
        self.inputs: tuple[Input, ...] = list_inputs(parameters)
        #: Anchors and landmarks by name, for display.
        self.landmarks: dict[str, Position] = (
            read_landmarks(parameters.landmark_map) if parameters.landmark_map else {}
        )
        channels = [Channel(source, parameters) for source in self.inputs]
        self._channels = {channel.name: channel for channel in channels}
        self._background = background
        self.transforms = TransformBuffer(parameters.global_frame_id, parameters.odom_frame_id, drops)
        self._odometry = Odometry(parameters, self.transforms, drops)
        localizer = Localizer(parameters.settings(share_extras(channels)), seed, background)
        store = None if namespace is None else PosteriorStore(parameters, namespace, drops)
        users = [channel.adapter for channel in channels if channel.input.needs_map]
        maps = MapKeeper(users, self.needs_map, background, drops)
        self._belief = Initializer(localizer, parameters, maps, store, drops)
        self._fusion = MeasurementQueue(
            channels, self._belief, self.transforms, self._odometry, drops, patience
        )
        self._health = Health(channels, self._belief, self._fusion, self._odometry, drops)
        self._saved_at = 0

        if superseded := parameters.superseded():
            drops.log.info(
                f"These AMCL parameters are superseded and have no effect: {', '.join(superseded)}"
            )
        for warning in parameters.warnings():
            drops.warn(warning)
        if parameters.map_file:
            self.set_map(parameters.map_file)
        if parameters.set_initial_pose:
            x, y, yaw = (parameters[f"initial_pose.{axis}"] for axis in ("x", "y", "yaw"))
            self.set_pose((x, y, yaw))

    # Messages

    def on_measurement(self, name: str, message: Any) -> list[Result]:
        """Take a message for the input of that name."""
        return self._fusion.add(self._channels[name], message)

    def on_tf(self, message: Any, static: bool = False) -> list[Result]:
        """Take a tf2_msgs/TFMessage from /tf, or from /tf_static."""
        self.transforms.add_message(message, static)
        return self._fusion.on_motion()

    def on_transforms(self, transforms: Iterable[Transform], static: bool = False) -> list[Result]:
        """As `on_tf`, for decoders: each is (parent, child, stamp_ns, (x, y, z, qx, qy, qz, qw)).

        On /tf, children in `self.transforms.ignored` need not be decoded.
        """
        self.transforms.add_all(transforms, static)
        return self._fusion.on_motion()

    def on_odometry(self, message: Any) -> list[Result]:
        """Take a nav_msgs/Odometry from `odom_topic`."""
        self._odometry.add_message(message)
        return self._fusion.on_motion()

    def on_map(self, message: Any) -> None:
        """Take a nav_msgs/OccupancyGrid. The old map serves until the new one is ready."""
        maps, parameters = self._belief.maps, self.parameters
        if parameters.first_map_only and (maps.field or maps.job):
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
            given = pose_from_message(message, self.parameters.global_frame_id)
        except InputError as error:
            self._drops.dropped["invalid_initial_pose"] += 1
            self._drops.log.warning(f"Dropped an initial pose: {error}")
            return False
        stamp = nanoseconds(message.header.stamp)
        if stamp and (odom := self._odometry.at(stamp)):
            given = given._replace(odom=odom, stamp=stamp)
        else:
            given = given._replace(odom=self._odometry.latest(), stamp=self._odometry.newest())
        self._drops.log.info("Setting the pose to ({:.3f}, {:.3f}, {:.3f})".format(*given.pose))
        self._belief.give(given)
        return True

    def flush(self) -> list[Result]:
        """At the end of a recording: settle the measurements that are still waiting."""
        return self._fusion.release(final=True)

    # Commands

    def set_map(self, source: OccupancyMap | str) -> None:
        """Use a map, or a map YAML. A bad one raises InputError if inline, and is logged if not."""
        self._belief.maps.submit(source)
        self._belief.collect_map()

    def set_pose(self, pose: Pose, covariance: Floats | None = None) -> None:
        """Say where the base is at the next measurement. `covariance` is (3, 3). Raises InputError."""
        self._belief.give(checked_pose(pose, covariance))

    def pin_pose(self) -> None:
        """In place of a measurement that is skipped: a pose from `set_pose` holds now, not at the next."""
        if (stamp := self._odometry.newest()) is not None and (odom := self._odometry.latest()):
            self._belief.pin(stamp, odom)

    def relocalize(self) -> None:
        """Forget the pose and search. Raises InputError, and changes nothing, if there is nowhere to."""
        self._belief.collect_map()
        if self._belief.maps.lacking and not self._belief.maps.job:
            raise InputError("cannot search for the robot: there is no map yet")
        self._belief.relocalize()

    def set_parameters(self, parameters: Parameters) -> None:
        """Apply new values. Those that `needs_restart` keep their old ones."""
        old = self.parameters
        live = {name: value for name, value in parameters.items() if not needs_restart(name)}
        self._belief.configure(old.updated({n: v for n, v in live.items() if v != old.get(n)}))
        for channel in self._channels.values():
            channel.adapter.parameters = self.parameters

    def tick(self, now: float) -> None:
        """Call a few times a second, with any clock's seconds: notices a finished map, and total silence."""
        self._belief.collect_map()
        self._health.tick(now)

    # Outliving this pipeline

    def export(self) -> dict[str, Any] | None:
        """The belief as plain JSON values, or None if there is none."""
        return self._belief.localizer.export()

    def resume(self, exported: dict[str, Any], trusted: bool = True, odom: Pose | None = None) -> None:
        """Continue from `export`, in place of any initial pose. Raises InputError.

        If odometry has since moved away from `odom`, the measurements have to confirm it first.
        """
        self._belief.resume(exported, trusted, odom)

    def save(self, wait: bool = False) -> None:
        """Save the posterior if it is tracking and has changed. Call at `save_pose_rate`, and on exit."""
        belief = self._belief
        if belief.store is None or self.parameters.save_pose_rate <= 0:
            return
        if belief.status is not Status.TRACKING or belief.maps.lacking:
            return
        if (wait or self._saved_at != self._fusion.updates) and (exported := self.export()):
            self._saved_at = self._fusion.updates
            belief.store.save(belief.maps.key, exported, None if wait else self._background)

    # State

    @property
    def parameters(self) -> Parameters:
        return self._belief.parameters

    @property
    def needs_map(self) -> bool:
        """Whether an input that is not optional needs the occupancy map."""
        return any(source.needs_map and not source.optional for source in self.inputs)

    @property
    def map(self) -> OccupancyMap | None:
        """The map in use."""
        field = self._belief.maps.field
        return field.grid if field else None

    @property
    def status(self) -> Status:
        """The newest result's, or `waiting` if the inputs have since fallen silent."""
        return self._health.status()

    @property
    def awaits_transforms(self) -> bool:
        """Whether a measurement is queued for TF or odometry."""
        return bool(self._fusion.queue)

    @property
    def updates(self) -> int:
        return self._fusion.updates

    @property
    def dropped(self) -> dict[str, int]:
        """Dropped messages by cause."""
        return dict(+self._drops.dropped)

    @property
    def warnings(self) -> list[str]:
        """The warnings logged so far, each once."""
        return list(self._drops.warnings.values())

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
        return self._health.diagnostics(self.seed)
