"""All that passes from one update to the next."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.belief import Belief
from ckis_ros.localization.calibration.lidars import Calibration
from ckis_ros.localization.filter.mixture import Mixture
from ckis_ros.localization.learning import LearnedNoise
from ckis_ros.localization.motion.base import Odometer
from ckis_ros.localization.motion.novelty import Novelty
from ckis_ros.localization.settings import Settings
from ckis_ros.localization.trust.monitor import TrustMonitor
from ckis_ros.localization.trust.search import Search
from ckis_ros.numerics.arrays import Floats


class GivenPose(NamedTuple):
    """The user's last pose, kept in case it was meant for a map that is still to come."""

    belief: Belief
    stamp: float | None = None  #: Of the first update after it,
    motion: Pose | None = None  #: and the motion source's pose at which it held.
    failed: bool = False  #: Whether the robot has been lost since.


class BestView(NamedTuple):
    """The hypothesis that the latest view suits best. It need not be the leader yet."""

    mean: Floats
    fit: float
    ratio: float

    @classmethod
    def among(cls, posterior: Mixture, fits: Floats, ratios: Floats) -> "BestView":
        row = int(ratios.argmax()) if len(ratios) > 1 else 0
        return cls(posterior.means[row], fits.item(row), ratios.item(row))


@dataclass
class State:
    """Fields are replaced, never changed in place, so a copy is cheap. The trust monitor is copied too."""

    odometer: Odometer
    belief: Belief | None = None
    trust: TrustMonitor = field(default_factory=TrustMonitor)
    novelty: Novelty = field(default_factory=Novelty)
    noise: LearnedNoise = field(default_factory=LearnedNoise)
    calibration: Calibration = field(default_factory=Calibration)
    #: Whether the hypotheses may be further off than they claim: nothing has been measured since a guess.
    rough: bool = False
    given: GivenPose | None = None
    search: Search | None = None  #: The last that was taken in.
    asked_to_search: bool = False
    shared_error: tuple[float, ...] | None = None
    best_view: BestView | None = None
    agreement: float = 1.0  #: How well the map has fitted over the last few metres.
    scene_changed: float = -math.inf  #: When a scan last failed to continue the one before.
    updates: int = 0
    relocations: int = 0
    last_doubt: str = ""  #: Why a trusted pose was last given up.

    def may_search(self, settings: Settings) -> bool:
        return settings.auto_relocalize or self.asked_to_search

    def copy(self) -> "State":
        twin = State(**vars(self))
        twin.trust = TrustMonitor(**vars(self.trust))
        return twin
