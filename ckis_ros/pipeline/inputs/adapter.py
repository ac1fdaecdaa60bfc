"""What every kind of input provides, and what it may ask for."""

from collections.abc import Hashable
from typing import Any, ClassVar, Protocol

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.settings import Extra
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.results import SECOND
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
        """How the base moves in so many seconds from the stamp."""

    def warn(self, message: str) -> None:
        """Log a warning, once for each text."""

    def drop(self, cause: str, why: str) -> None:
        """Count the message, or a part of it, as dropped, and log each `why` once."""


class Adapter:
    """Turns one topic's messages into measurements. Subclass it, and set `message_type` and `convert`.

    The constructor raises InputError if something that the input needs is not configured.
    """

    message_type: ClassVar[str] = ""  #: Such as "sensor_msgs/msg/LaserScan".
    description: ClassVar[str] = ""  #: For the parameter table.
    options: ClassVar[tuple[Spec, ...]] = ()  #: An option "frame" is the parameter `range0_frame`.
    needs_map: ClassVar[bool] = False  #: Whether its measurements need the occupancy map.
    queue_size: ClassVar[int] = 50  #: How many messages may wait for odometry or a mount.

    extras: tuple[Extra, ...] = ()  #: State dimensions that it needs. Inputs share those of the same name.
    columns: tuple[int, ...] = ()  #: The state's column for each of `extras`; set by the pipeline.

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

        An array, which is not copied, or anything that `==` compares. With None there is no such check.
        """
        return None

    def warm_up(self) -> None:
        """Compile what `convert` needs. If `needs_map`, this is called while a map is being prepared."""

    def convert(self, message: Any, context: Context) -> Any:
        """The measurement for the Localizer; None if there is nothing to use. InputError if malformed."""
        raise NotImplementedError
