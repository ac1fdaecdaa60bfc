"""What one update reports."""

import math
from enum import Enum
from typing import Any, NamedTuple

from ckis_ros.geometry.se2 import IDENTITY, Pose
from ckis_ros.numerics.arrays import Floats


class Status(str, Enum):
    """The word that is published. docs/status.md says what each means."""

    WAITING = "waiting"
    SEARCHING = "searching"
    AMBIGUOUS = "ambiguous"
    TRACKING = "tracking"
    LOST = "lost"


class Mode(NamedTuple):
    """One hypothesis, summarised."""

    mass: float
    pose: Pose
    covariance: Floats  #: (3, 3)


class Posterior(NamedTuple):
    """The belief about the base's pose, in the map frame. Yaw is in [-π, π) except in `quantiles`."""

    pose: Pose  #: Mean of the leading hypothesis.
    mean: Pose  #: Mean of the whole posterior.
    covariance: Floats  #: (3, 3), of the whole posterior.
    quantiles: Floats  #: (levels, 3). Yaw is unwrapped about the mean, so that each column ascends.
    particles: Floats  #: (n, 3), all that were retained.
    weights: Floats  #: (n,), summing to 1.
    modes: tuple[Mode, ...]  #: The leader first.
    compression_error: float  #: The largest MMD that KOMP left in any hypothesis.


class Estimate(NamedTuple):
    status: Status
    posterior: Posterior | None  #: None while there is no hypothesis.
    drivable: bool  #: Whether `posterior.pose` is trusted, and sure enough to drive on.
    fit: float  #: How well the leader explains the measurement, from 0 to 1; NaN if it said nothing.
    relocations: int  #: How often the localizer has taken to a place that a search found.
    confidence: float = 0.0  #: The probability that the leader's place is right.
    usable: bool = True  #: Whether the reading was that of a working sensor.
    measurement: Any = None  #: As it was used, or None.
    motion: Pose = IDENTITY  #: The base by lidar odometry and wheels, in a frame of its own that drifts.
    velocity: Pose | None = None  #: In the base's frame.
    fault: str = ""  #: What is wrong with this reading's sensor, if anything is.
    doubt: str = ""  #: Why the pose is not to be driven on, if it once was.
    last_doubt: str = ""  #: Why a trusted pose was last given up, even if another was accepted at once.
    map_agrees: bool = True  #: False where the building has changed, or isn't mapped.
    step_covariance: Floats | None = None  #: Of `motion` since the last update, in the base's frame then.
    velocity_covariance: Floats | None = None
    scanned: float = -math.inf  #: The stamp of the last scan that `motion` follows.


RELOCATION = 1.0  #: Metres. A pose that is further off than this is at another place.
