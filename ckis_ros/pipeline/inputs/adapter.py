"""What every kind of input provides, and what it may ask for."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from ckis_ros.geometry import rigid
from ckis_ros.geometry.se2 import Pose, wrap
from ckis_ros.geometry.space import position, space_of
from ckis_ros.localization.settings import Extra
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.results import SECOND, Sighting
from ckis_ros.pipeline.spec import ParameterValues, Spec


class Context(Protocol):
    """The robot at the stamp of the message being converted."""

    def mount(self, frame: str) -> Floats:
        """The pose (4, 4) of a frame in the base frame; do not write to it. An empty frame is the base.

        If TF doesn't have it yet, this raises, the message waits, and `convert` is called again later.
        """

    def levelled_mount(self, frame: str) -> Floats:
        """As `mount`, but in the level frame that has the base's origin and heading.

        It differs where odometry says that the base rolls or pitches. Use it for true heights and
        horizontal distances.
        """

    def has_frame(self, frame: str) -> bool:
        """Whether TF connects a frame to the base, for sensors whose mount is optional."""

    def motion(self, seconds: float) -> Pose:
        """How the base moves in so many seconds from the stamp. In a point-cloud map that has six axes."""

    def path(self) -> Callable[[float], Pose]:
        """`motion` as a function that may be kept for some seconds."""

    def imu(self, lidar_frame: str, sweep_end: float) -> Any:
        """The `ImuSamples` for a sweep that ends so many seconds after the stamp, or None."""

    def warn(self, message: str) -> None:
        """Log a warning, once for each text."""

    def drop(self, cause: str, why: str) -> None:
        """Count the message, or a part of it, as dropped, and log each `why` once."""


class Move(NamedTuple):
    """The base, by odometry, when a sensor first gave some values and when it gave them again."""

    start: Pose
    end: Pose
    on_map: bool  #: Whether these are in the map frame. Until the robot is localized they are not.

    @property
    def turn(self) -> float:
        """Radians of heading, either way."""
        return abs(wrap(self.end[2] - self.start[2]))

    @property
    def rotation(self) -> float:
        """Radians about any axis. On an occupancy map this is `turn`."""
        return rigid.angle_between(*map(space_of(self.start).to_rigid, (self.start, self.end)))

    def of(self, mount: Floats) -> "Move":
        """The same move, as a sensor with this mount (4, 4) makes it."""
        space = space_of(self.start)
        offset = (mount.item(0, 3), mount.item(1, 3), 0.0, mount.item(2, 3), 0.0, 0.0)[: space.dof]
        return Move(space.compose(self.start, offset), space.compose(self.end, offset), self.on_map)

    @property
    def distance(self) -> float:
        """Metres, in a straight line."""
        return math.dist(position(self.start), position(self.end))


class Adapter:
    """Turns one topic's messages into measurements. Subclass it, and set `message_type` and `convert`.

    The constructor raises InputError if something that the input needs is not configured.
    """

    message_type: ClassVar[str] = ""  #: Such as "sensor_msgs/msg/LaserScan".
    other_types: ClassVar[tuple[str, ...]] = ()  #: The same message, as other packages name it.
    description: ClassVar[str] = ""  #: For the parameter table.
    options: ClassVar[tuple[Spec, ...]] = ()  #: An option "frame" is the parameter `range0_frame`.
    needs_map: ClassVar[bool] = False  #: Whether its measurements need the map.
    queue_size: ClassVar[int] = 50  #: How many messages may wait for odometry or a mount.

    extras: tuple[Extra, ...] = ()  #: State dimensions that it needs. Inputs share those of the same name.
    columns: tuple[int, ...] = ()  #: The state's column for each of `extras`; set by the pipeline.
    tf_detections: Collection[str] = ()  #: Child frames on /tf that are its measurements, not mounts.
    sweep_end: float = (
        0.0  #: Seconds from the last message's stamp to its last point, which the IMU should reach.
    )
    sightings: Sequence[Sighting] = ()  #: The known points in what `convert` last returned, for display.

    def __init__(self, name: str, parameters: ParameterValues) -> None:
        self.name = name
        self.parameters = parameters  #: Replaced when parameters change.

    def option(self, name: str) -> Any:
        """The value of one of `options`. Read it once, in the constructor."""
        spec = next(spec for spec in self.options if spec.name == name)
        full_name = f"{self.name}_{name}"
        return (
            spec.check(self.parameters[full_name], full_name)
            if full_name in self.parameters
            else spec.default
        )

    def split(self, message: Any) -> Sequence[Any]:
        """The measurements that a message holds, each as the methods below take it. Usually just itself."""
        return (message,)

    def stamp(self, message: Any) -> int | None:
        """When it was measured, in nanoseconds. None skips a message that holds nothing."""
        stamp = message.header.stamp
        return stamp.sec * SECOND + stamp.nanosec

    def origin(self, message: Any) -> str:
        """Which sensor, among several on the topic, a message is from."""
        return message.header.frame_id

    def identity(self, message: Any) -> Hashable:
        """Tells apart messages that have the same stamp and origin. Otherwise the second is a duplicate."""
        return None

    def payload(self, message: Any) -> Any:
        """The measured values, without the stamp, by which a driver that has frozen is noticed.

        An array, or anything that `==` compares. With None there is no such check.
        """
        return None

    def expected_change(self, message: Any, move: Move, context: Context) -> float:
        """How much a `payload` that was repeated should have changed over a move.

        1 is the most that a working sensor might miss: by default 0.25 m, or 0.125 rad.
        """
        return move.distance / 0.25 + move.rotation / 0.125

    def warm_up(self) -> None:
        """Compile what `convert` needs. If `needs_map`, this is called while a map is being prepared."""

    def convert(self, message: Any, context: Context) -> Any:
        """The measurement for the Localizer; None if there is nothing to use. InputError if malformed."""
        raise NotImplementedError
