"""How much a scan adds to the ones before it. The same view again has the same errors again."""

import math
from collections.abc import Sequence

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.hypothesis import Hypothesis
from ckis_ros.localization.motion import Step
from ckis_ros.numerics.arrays import Floats

_NEW_VIEW = 0.3, 0.5, 1.0  # Metres, radians and seconds that each make an independent view.
_MOVED = 0.02  # Metres or radians, by odometry.
_NUDGE, _POORER = 0.1, 0.87
_CORRECTED = 0.03  # The same, by the scan.


def views(delta: Pose) -> float:
    """How many independent views of the world a lidar gets while the base moves by `delta`."""
    return math.hypot(delta[0], delta[1]) / _NEW_VIEW[0] + abs(delta[2]) / _NEW_VIEW[1]


def novelty(step: Step) -> float:
    """What a scan counts for, up to 1, when it comes `step` after the last."""
    return min(views(step.delta) + step.seconds / _NEW_VIEW[2], 1.0)


def is_news(before: Sequence[Hypothesis], delta: Pose, after: Sequence[Hypothesis]) -> bool:
    """Whether a scan, `delta` from the last that was, is worth building on.

    A parked robot's updates aren't: each starts again from the same prior, so seeing one scan many
    times is worth no more than seeing it once.
    """
    dx, dy, turn = delta
    if dx * dx + dy * dy > _MOVED**2 or abs(turn) > _MOVED or not before or before[0].guess:
        return True
    old, new = before[0], after[0]
    x, y, yaw = (new.mean - old.mean).tolist()[:3]
    corrected = x * x + y * y > _CORRECTED**2 or abs(yaw) > _CORRECTED
    return len(after) == 1 and (corrected or new.covariance.trace() < old.covariance.trace() / 2)


def nudged(before: Hypothesis, predicted: Floats, after: Hypothesis) -> Hypothesis:
    """A parked robot's prior, moved a little of the way from `predicted` to `after`, and no narrower.

    Otherwise it would keep for good the errors of the scan at which the robot stopped, such as a passer-by's.
    A much poorer view than that one doesn't move it.
    """
    if after.spread > _POORER * before.spread:
        return before
    shift = _NUDGE * (after.mean - predicted)
    return before._replace(points=before.points + shift, mean=before.mean + shift)
