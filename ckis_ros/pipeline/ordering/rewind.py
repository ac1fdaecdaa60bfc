"""Feeds the Localizer in order of time, whatever the order of arrival. Stamps are nanoseconds."""

from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.estimate import Estimate
from ckis_ros.localization.localizer import Localizer
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.tf.waypoints import OdometryWaypoints

MAX_STEPS = 256  #: Bounds memory, and the work that one late measurement can cause.


class Update(NamedTuple):
    """One measurement, ready for the Localizer."""

    stamp: int
    identity: Hashable  #: The same for a duplicate.
    odom: Rigid | None  #: None for a robot that has no odometry.
    measurement: Any  #: None to follow odometry alone.
    source: str
    #: For a user's sensor model: takes the exception if it raises, and the update goes on without it.
    on_error: Callable[[Exception], None] | None = None
    only_motion: bool = False  #: Whether to follow the base and no more, as there is no map or pose yet.


class _Step(NamedTuple):
    """An update that has been made, and the way back to before it."""

    update: Update
    snapshot: Any  #: The Localizer's state before it,
    previous: int  #: which held at this stamp.


class RewindBuffer:
    """Keeps a snapshot from before each recent update, and redoes the updates after a late measurement.

    Odometry is 3-D up to here. This class alone hands it to the Localizer, and in the plane flattens it.
    """

    def __init__(self, localizer: Localizer, window: float, waypoints: OdometryWaypoints | None) -> None:
        """`window` is in seconds. With `waypoints`, the Localizer follows them through long gaps."""
        self.window = round(window * SECOND)
        self.newest = -1  #: The stamp of the latest update.
        self.estimate: Estimate | None = None  #: At `newest`.
        self.coasted: Estimate | None = (
            None  #: The last that `coast` gave, if no update or command has followed it,
        )
        self.coasted_to = -1  #: and its stamp.
        self._coasting: Any = None  # The Localizer's state then.
        self._localizer, self._waypoints = localizer, waypoints
        self._flatten = localizer.layout.space.from_rigid
        self._sealed = -1  # Anything earlier precedes a command.
        self._forgotten = -1  # Anything earlier has no snapshot to go back to.
        self._steps: deque[_Step] = deque()  # By ascending stamp.

    def is_too_old(self, stamp: int) -> bool:
        return stamp < self._sealed or stamp < self._forgotten or stamp < self.newest - self.window

    def precedes_command(self, stamp: int) -> bool:
        """Whether a stamp is too old only because of `seal`."""
        return max(self._forgotten, self.newest - self.window) <= stamp < self._sealed

    def has(self, stamp: int, identity: Hashable) -> bool:
        """Whether this measurement has been fused already."""
        for step in reversed(self._steps):
            if step.update.stamp < stamp:
                break
            if step.update.stamp == stamp and step.update.identity == identity:
                return True
        return False

    def fuse(self, update: Update) -> Estimate:
        """The estimate at its stamp, which must not be too old. If this raises, nothing has changed."""
        steps = self._steps
        estimate = self._append(update) if update.stamp >= self.newest else self._insert(update)
        while steps[0].update.stamp < self.newest - self.window or len(steps) > MAX_STEPS:
            self._forgotten = steps.popleft().update.stamp
        return estimate

    def _insert(self, update: Update) -> Estimate:
        steps = self._steps
        kept, state, newest, latest = list(steps), self._localizer.snapshot(), self.newest, self.estimate
        later: deque[_Step] = deque()
        while steps and steps[-1].update.stamp > update.stamp:
            later.appendleft(steps.pop())
        self._localizer.rewind(later[0].snapshot)
        self.newest = later[0].previous
        try:
            estimate = self._append(update)
            for step in later:
                self._append(step.update)
        except Exception:
            self._localizer.rewind(state)
            steps.clear()
            steps.extend(kept)
            self.newest, self.estimate = newest, latest
            raise
        return estimate

    def _append(self, update: Update) -> Estimate:
        localizer, previous = self._localizer, self.newest
        snapshot = localizer.snapshot()
        try:
            self._follow_waypoints(previous, update.stamp)
            seconds, odom = update.stamp / SECOND, update.odom and self._flatten(update.odom)
            if update.only_motion:
                estimate = localizer.follow(seconds, update.measurement, update.source)
            else:
                estimate = localizer.update(seconds, odom, update.measurement, update.source)
        except Exception as error:
            localizer.rewind(snapshot)
            if update.on_error is None:
                raise
            # If this raises too, the user's model was not to blame.
            estimate = self._append(update._replace(measurement=None, on_error=None))
            update.on_error(error)
            return estimate
        self._steps.append(_Step(update, snapshot, previous))
        self.newest, self.estimate, self.coasted = update.stamp, estimate, None
        return estimate

    def coast(self, stamp: int, odom: Rigid) -> Estimate:
        """The estimate by odometry alone, beyond the newest update. It has no effect on later updates."""
        localizer, state = self._localizer, self._localizer.snapshot()
        try:
            if self.coasted:
                localizer.rewind(self._coasting)
            self._follow_waypoints(self.coasted_to if self.coasted else self.newest, stamp)
            estimate = localizer.update(stamp / SECOND, self._flatten(odom), None, "")
            self.coasted, self.coasted_to, self._coasting = estimate, stamp, localizer.snapshot()
        finally:
            localizer.rewind(state)
        return estimate

    def _follow_waypoints(self, previous: int, stamp: int) -> None:
        if self._waypoints and (since := max(previous, self._sealed)) >= 0:
            for waypoint in self._waypoints.between(since, stamp):
                self._localizer.update(waypoint.stamp / SECOND, self._flatten(waypoint.odom), None, "")

    def set_pose(self, pose: Pose, covariance: Floats, odom: Rigid | None) -> None:
        """As `Localizer.set_pose`."""
        self._localizer.set_pose(pose, covariance, odom and self._flatten(odom))
        self.seal()

    def seal(self, stamp: int = -1) -> None:
        """Call after any command to the Localizer: refuses what precedes the latest update, or `stamp`.

        Fusing it would rewind to before the command, or apply the two in the wrong order.
        """
        self._sealed, self.coasted = max(self._sealed, self.newest, stamp), None

    def restart(self) -> None:
        """Forget every stamp."""
        self._steps.clear()
        self.newest = self._sealed = self._forgotten = self.coasted_to = -1
        self.coasted = None
        self._localizer.restart_clock()
