"""The Localizer, and everything but measurements that changes its mind: maps, poses, saved posteriors."""

import math
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

from ckis_ros.errors import InputError
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.space import PLANE, PoseSpace
from ckis_ros.localization.localizer import Localizer
from ckis_ros.pipeline.inputs.adapter import Move
from ckis_ros.pipeline.ordering.rewind import RewindBuffer
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.reporting.gate import PublishGate
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.startup.initial_pose import GivenPose
from ckis_ros.pipeline.startup.maps import MapKeeper
from ckis_ros.pipeline.startup.saved import PosteriorStore
from ckis_ros.pipeline.tf.own_odometry import OwnOdometry

#: A clock and odometry that return this near to where a pose was given are a recording starting over.
LOOP_TIME, LOOP_DISTANCE = 10 * SECOND, 3.0
#: Metres and radians of odometry, beyond which a resumed posterior or a given pose has to be confirmed.
STILL_DISTANCE, STILL_TURN = 0.25, 0.15


class Lack(Enum):
    """What an update cannot do without."""

    MAP = "no_map", "a map"
    POSE = "no_pose", "an initial pose"

    def __init__(self, cause: str, words: str) -> None:
        self.cause = cause  #: Under which the message is counted as dropped.
        self.words = words  #: To follow "waiting for".


class _Resumed(NamedTuple):
    """A posterior that is trusted only if the robot has not moved since."""

    exported: dict[str, Any]
    odom: Rigid  #: When it held.


class Initializer:
    """Gives the Localizer its commands: a pose, a map, a search, a saved posterior or new settings.

    Each command seals the history, so that no late measurement can undo it.
    """

    def __init__(
        self,
        localizer: Localizer,
        history: RewindBuffer,
        parameters: Parameters,
        maps: MapKeeper,
        store: PosteriorStore | None,
        drops: DropLog,
        own_odometry: OwnOdometry | None,
    ) -> None:
        self.localizer, self.parameters, self.store = localizer, parameters, store
        self.history, self.own_odometry = history, own_odometry
        self.gate = PublishGate(parameters)
        self.maps = maps
        self.told = False  #: Whether the user has given a pose, or asked for a search.
        self._drops = drops
        self._given: GivenPose | None = None
        self._deferred = False  # Whether `_given` is waiting for the map that is being prepared.
        self._map_is_stale = False  # Whether a search is waiting for it.
        self._demands_pose: bool = parameters.always_reset_initial_pose
        self._restored_for: str | None = None
        self._recalled_for: str | None = None
        self._resumed: _Resumed | None = None  # Until an update.

    def configure(self, parameters: Parameters) -> None:
        settings = parameters.settings(self.localizer.settings.extras)
        if settings != self.localizer.settings:
            self.localizer.settings = settings
            self.history.seal()
        self.parameters = parameters
        self.history.window = round(parameters.late_window * SECOND)
        self.gate.configure(parameters)
        if self.own_odometry:
            self.own_odometry.timeout = parameters.sensor_timeout

    def lacks_map(self, needs_map: bool) -> bool:
        return needs_map and (self.maps.model is None or self._map_is_stale)

    def lacks_pose(self) -> bool:
        return self._demands_pose and not self.told

    def prepare(self, stamp: int, odom: Rigid, needs_map: bool) -> Lack | None:
        """Get ready for an update. Returns what is lacking for one, if anything."""
        self.pin(stamp, odom)
        if self.maps.job:
            self.collect_map()
        if self.lacks_map(needs_map):
            return Lack.MAP
        if self.store and self._recalled_for != self.maps.key and not self.maps.lacking:
            self._recall_timing(self.store)
        if self._resumed:
            resumed, self._resumed = self._resumed, None
            if _has_moved(self.parameters.space, resumed.odom, odom):
                self.resume(resumed.exported, trusted=False)
                self.history.seal(stamp)
        if not self.told:
            if self.lacks_pose():
                return Lack.POSE
            if self.store and self._restored_for != self.maps.key and not self.maps.lacking:
                self._restore(self.store)
        return None

    def pin(self, stamp: int, odom: Rigid) -> None:
        """From here on odometry carries a given pose, even if the first update is a long time coming."""
        if self._given and self._given.odom is None and not self.own_odometry:
            self.give(self._given._replace(odom=odom, stamp=stamp))

    def note_update(self, stamp: int, odom: Rigid) -> None:
        """In place of `pin` where the lidar supplies the motion, which is known only after the update."""
        if self._given and self._given.odom is None:
            self._given = self._given._replace(odom=odom, stamp=stamp)

    def is_where_given(self, odom: Rigid) -> bool:
        """Whether the robot still stands where the user said that it was."""
        given = self._given
        return bool(given and given.odom and not _has_moved(self.parameters.space, given.odom, odom))

    def collect_map(self) -> None:
        """Put a newly prepared map to use."""
        if model := self.maps.collect():
            self.localizer.set_map(model)
            self.history.seal()
        if not self.maps.job:
            self._map_is_stale = False
            if self._deferred and self._given:
                self.give(self._given)

    def give(self, given: GivenPose) -> None:
        """Take the user's pose. One that follows a new map waits for it: it means nothing on the old one."""
        self._given, self._resumed, self.told = given, None, True
        self._deferred = self.maps.job is not None and self.maps.model is not None
        if not self._deferred:
            own, odom = self.own_odometry, given.odom
            self.history.set_pose(given.pose, given.covariance, own.as_motion(odom) if own and odom else odom)
            self.history.seal(given.stamp or -1)
            self.gate.accept(given.pose, given.odom)

    def relocalize(self) -> None:
        self.localizer.relocalize()
        self.history.seal()
        self.gate.forget()
        self._map_is_stale = self.maps.job is not None
        self._given, self._resumed, self.told = None, None, True

    def resume(self, exported: dict[str, Any], trusted: bool, odom: Rigid | None = None) -> None:
        if self.own_odometry and odom:  # Only the scans can tell whether the robot has moved since.
            trusted, odom = False, None
        self._load(exported, trusted)
        self._resumed = odom and _Resumed(exported, odom)
        self._given, self.told = None, True

    def export(self) -> dict[str, Any] | None:
        """As `Localizer.export`. It names its degrees of freedom, unless it is planar."""
        exported, space = self.localizer.export(), self.parameters.space
        return exported if exported is None or space is PLANE else {**exported, "dof": space.dof}

    def _load(self, exported: dict[str, Any], trusted: bool) -> None:
        dof = self.parameters.space.dof
        if isinstance(exported, dict) and (saved := exported.get("dof", PLANE.dof)) != dof:
            raise InputError(f"it has {saved!r:.20} degrees of freedom, and poses on this map have {dof}")
        self.localizer.resume(exported, trusted)
        self.history.seal()
        if self.own_odometry:
            self.own_odometry.detach()

    def _recall_timing(self, store: PosteriorStore) -> None:
        """The lidars' timing holds wherever the robot starts. Without it, it is soon learned again."""
        self._recalled_for = self.maps.key
        with suppress(InputError):
            if saved := store.load(self.maps.key):
                self.localizer.recall_timing(saved)
                self.history.seal()

    def _restore(self, store: PosteriorStore) -> None:
        key = self._restored_for = self.maps.key
        estimate = self.history.estimate
        if not self.parameters.initialize_at_saved_pose or (estimate and estimate.drivable):
            return
        try:
            if saved := store.load(key):
                self._load(saved, False)
                self._drops.log.info(f"Checking the saved posterior {store.path(key)} against the sensors")
        except InputError as error:
            self._drops.warn(f"Not using the saved pose: {error}")

    def restart(self, now: int, odom: Rigid | None) -> None:
        """After the clock has jumped back. If a recording has started over, so does its initial pose."""
        self.history.restart()
        self.gate.restart()
        if self.own_odometry:  # It can't show whether the robot is back at the start.
            self.own_odometry.restart(now)
            return
        given = self._given
        if given is None or given.odom is None or given.stamp is None or odom is None:
            return
        if abs(now - given.stamp) < LOOP_TIME and math.dist(odom[:2], given.odom[:2]) < LOOP_DISTANCE:
            self.give(given._replace(stamp=None))  # Its stamp may lie ahead, and nothing need wait for it.
            self._given = given


def _has_moved(space: PoseSpace, then: Rigid, now: Rigid) -> bool:
    move = Move(space.from_rigid(then), space.from_rigid(now), on_map=False)
    return move.distance > STILL_DISTANCE or move.rotation > STILL_TURN
