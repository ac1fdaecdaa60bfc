"""Keeps map→odom alive between the readings of sensors that are sparse by nature. Stamps are nanoseconds."""

from ckis_ros.geometry.rigid import Rigid
from ckis_ros.pipeline.reporting.pose_watch import PoseWatch
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.startup.initializer import Initializer


class Coaster:
    """Dead-reckons beyond the newest measurement, for as long as the Localizer would drive on that."""

    def __init__(self, initializer: Initializer, watch: PoseWatch) -> None:
        self._initializer, self._watch = initializer, watch

    @property
    def has_given_up(self) -> bool:
        """Whether the pose was lost since the newest measurement."""
        history = self._initializer.history
        return bool(
            history.coasted and history.coasted.doubt and not (history.estimate and history.estimate.doubt)
        )

    def coast(self, stamp: int, odom: Rigid) -> Rigid | None:
        """map→odom at a stamp of odometry, if the last is half spent and the gate lets another through."""
        initializer, history = self._initializer, self._initializer.history
        half_spent = history.newest + round(initializer.parameters.transform_tolerance * SECOND / 2)
        if stamp <= max(half_spent, history.coasted_to) or initializer.prepare(stamp, odom, False):
            return None
        estimate = history.coast(stamp, odom)
        if self.has_given_up:
            self._watch.on_lost(stamp, estimate.doubt)
        return initializer.gate.submit(stamp, odom, estimate).map_to_odom if estimate.posterior else None
