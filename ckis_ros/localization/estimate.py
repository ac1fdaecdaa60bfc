"""What one update reports."""

from enum import Enum
from typing import NamedTuple

from ckis_ros.geometry.se2 import Pose
from ckis_ros.numerics.arrays import Floats


class Status(str, Enum):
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
    drivable: bool  #: Whether `posterior.pose` descends from a given pose or a clear winner, and isn't lost.
    fit: float  #: How well the leader explains the measurement, from 0 to 1; NaN if it was unusable.
    relocations: int  #: How often the localizer has moved itself by more than RELOCATION metres.


RELOCATION = 1.0
