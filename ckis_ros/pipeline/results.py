"""What a Pipeline takes and gives."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.estimate import Posterior, Status
from ckis_ros.numerics.arrays import Floats

SECOND = 1_000_000_000  #: Stamps are whole nanoseconds, which doubles cannot hold.
IMU = "imu"  #: The name of `imu_topic` among the inputs: in calibration, events and drops.


def nanoseconds(stamp: Any) -> int:
    """A builtin_interfaces/Time as one number."""
    return stamp.sec * SECOND + stamp.nanosec


class Input(NamedTuple):
    """A topic of measurements."""

    name: str  #: Its parameter, such as "scan0": what `Pipeline.on_measurement` takes.
    kind: str  #: "scan", "cloud", "range" and so on.
    topic: str  #: As configured, so perhaps relative.
    message_type: str  #: Such as "sensor_msgs/msg/LaserScan".
    needs_map: bool
    optional: (
        bool  #: The default `scan` beside inputs of other kinds: used if it is there, not missed if not.
    )


class Sighting(NamedTuple):
    """A range to an anchor, or a detection of a landmark, for display."""

    name: str
    place: tuple[float, float]  #: Where `landmark_map` has it.
    distance: float  #: Metres in the plane, as measured.
    seen: tuple[float, float] | None = None  #: Where it was detected, in the base frame. None for a range.


class OdometryOutput(NamedTuple):
    """What a nav_msgs/Odometry holds besides the pose. All are in the order of a pose's axes."""

    pose_covariance: Floats  #: The drift since the odometry frame began, along and about that frame's axes.
    velocity: Pose  #: In the base's frame.
    velocity_covariance: Floats


class Result(NamedTuple):
    """The outcome of one measurement, from that measurement and earlier ones only."""

    stamp_ns: int
    source: str  #: The input's name.
    status: Status
    posterior: Posterior | None = None  #: None while there is no hypothesis, or no update could be made.
    fit: float = math.nan  #: From 0 to 1; NaN if the measurement was unusable.
    #: For `amcl_pose` and trajectory.tum. None while withheld; if set, so is `posterior`.
    pose: Pose | None = None
    map_to_odom: Rigid | None = None  #: Set when `pose` is. Send it at the stamp plus `transform_tolerance`.
    odom: Rigid | None = None  #: The base in the odometry frame at the stamp.
    measurement: Any = None  #: As the Localizer got it.
    #: Whether the stamp is later than every earlier result's. The node publishes only these. The others, at
    #: most `late_window` behind, are for records: sort by (epoch, stamp), and keep the last of equal stamps.
    fresh: bool = True
    epoch: int = 0  #: How often the clock has jumped back.
    cpu_us: float = 0.0  #: Thread CPU from the decoded message to this result; 0 if no update was made.
    #: The base by lidar odometry fused with the wheels, in a frame of its own that drifts. None without one.
    motion: Rigid | None = None
    sightings: Sequence[Sighting] = ()  #: The anchors or landmarks in `measurement`.
    confidence: float = 0.0  #: The probability that the leading hypothesis's place is right.
    #: Set if `use_odometry` is false and the lidar shows the motion. Then `odom` is ours to publish.
    own_odometry: OdometryOutput | None = None
    doubt: str = ""  #: Why the Localizer has given up the pose, if it has.
    map_agrees: bool = True  #: False where the building has changed, or isn't mapped.
    #: Whether the last map→odom had expired. Send this one at the stamp too, or TF would blend the two.
    ends_gap: bool = False

    @property
    def stamp(self) -> float:
        """In seconds."""
        return self.stamp_ns / SECOND


class Event(NamedTuple):
    """Something that went wrong, or came right again."""

    stamp_ns: int
    epoch: int  #: As a Result's.
    #: "lost", "found", "relocated", "odometry_fault", "sensor_fault" or "map_mismatch". More may be added.
    kind: str
    cause: str  #: A sentence.
    details: dict[str, float | str]  #: Names end in their unit, as the `distance_m` of "relocated" does.


class Miscalibration(NamedTuple):
    """Something in the robot's set-up that its motion has shown to be wrong, and that the user must mend."""

    input: str  #: As `Pipeline.calibration` names it.
    kind: str  #: "mount", "clock" or "scale".
    problem: str  #: A sentence.
    remedy: str


class Level(IntEnum):
    """As diagnostic_msgs/DiagnosticStatus."""

    OK = 0
    WARN = 1
    ERROR = 2


class Diagnostics(NamedTuple):
    """The content of a diagnostic_msgs/DiagnosticStatus."""

    level: Level
    message: str
    values: dict[str, str]


class Log(Protocol):
    """Where messages for the user go. Satisfied by the standard library's loggers and by rclpy's."""

    def info(self, message: str, /) -> Any: ...
    def warning(self, message: str, /) -> Any: ...
    def error(self, message: str, /) -> Any: ...
