"""How much a view adds to those before it. The same view again has the same errors again."""

import math
from typing import NamedTuple

from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import space_of

_NEW_VIEW = 0.25  # Metres after which a scan's errors against the map are new.
_METRES_A_RADIAN = 0.5
_JITTER = 0.02  # Metres. A parked robot's pose wanders less.
_SPENT = 0.3  # The share of the credit that one scan uses.
_FULL = 1 / _SPENT
_SPENT_OUT = 1e-3


class Novelty(NamedTuple):
    """Moving earns credit, in independent views, and each scan spends a share of it.

    So a parked robot's first few scans settle its pose, and any number more make it no surer.
    """

    credit: float = _FULL
    counted: Pose | None = None  #: Where it last earned any.
    metres: float = 0.0  #: What it moved then, if that was at the latest view.

    @property
    def worth(self) -> float:
        """What the latest view counts for, up to 1."""
        return _SPENT * self.credit

    @property
    def parked(self) -> bool:
        """Whether the robot has stood still for some twenty views."""
        return self.worth < _SPENT_OUT

    def after(self, pose: Pose) -> "Novelty":
        """For a view from `pose`, in any frame that doesn't jump."""
        if self.counted is None:
            return Novelty(self.credit, pose)
        x, y, yaw, *others = space_of(pose).between(self.counted, pose)
        metres = math.hypot(x, y, *others[:1]) + _METRES_A_RADIAN * math.hypot(yaw, *others[1:])
        credit = self.credit * (1 - _SPENT)
        if metres < _JITTER:
            return Novelty(credit, self.counted)
        return Novelty(min(credit + metres / _NEW_VIEW, _FULL), pose, metres)
