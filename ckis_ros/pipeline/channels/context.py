"""Answers an adapter's questions about the robot."""

from collections.abc import Callable

from ckis_ros.geometry import rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.motion.inertial import ImuSamples
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.tf.buffer import MAX_CHAINS, TransformBuffer
from ckis_ros.pipeline.tf.imu import ImuBuffer
from ckis_ros.pipeline.tf.odometry import Odometry


class MissingMountError(Exception):
    """TF cannot place a sensor yet. The message follows "waiting for"."""


class RobotContext:
    """The `Context` of `inputs/adapter.py`. Call `move_to` before each conversion."""

    def __init__(
        self,
        base: str,
        transforms: TransformBuffer,
        odometry: Odometry,
        drops: DropLog,
        imu: ImuBuffer | None = None,
    ) -> None:
        self.imu_mount: Floats | None = None  #: (4, 4), as last used.
        self._imu = imu
        self._imu_host: str | None = None  # The lidar's frame that stands in for an IMU's that TF lacks.
        self._source, self._stamp, self._odom, self._stretch = "", 0, rigid.IDENTITY, 0
        self._base, self._transforms, self._odometry, self._drops = base, transforms, odometry, drops
        self._fixed_mounts: dict[str, Floats] = {}
        self._version = -1  # The buffer's, when those were looked up.

    def move_to(self, source: str, stamp: int, odom: rigid.Rigid, stretch: int) -> None:
        """`source` names the input. A moving mount's newest sample stands for `stretch` ns more."""
        self._source, self._stamp, self._odom, self._stretch = source, stamp, odom, stretch

    def mount(self, frame: str) -> Floats:
        transforms = self._transforms
        if self._version != transforms.version:
            self._version = transforms.version
            self._fixed_mounts.clear()
        elif (fixed := self._fixed_mounts.get(frame)) is not None:
            return fixed
        value = transforms.lookup(self._base, frame or self._base, self._stamp, self._stretch)
        if value is None:
            raise MissingMountError(f"the transform {self._base} → {frame.lstrip('/')}")
        mount = rigid.matrix(value)
        if transforms.is_fixed(self._base, frame or self._base):
            if len(self._fixed_mounts) >= MAX_CHAINS:
                self._fixed_mounts.clear()
            self._fixed_mounts[frame] = mount
        return mount

    def levelled_mount(self, frame: str) -> Floats:
        tilt = rigid.tilt(self._odom)
        return self.mount(frame) if tilt is rigid.IDENTITY else rigid.matrix(tilt) @ self.mount(frame)

    def has_frame(self, frame: str) -> bool:
        return self._transforms.chain(self._base, frame or self._base) is not None

    def motion(self, seconds: float) -> Pose:
        return self._odometry.motion(self._stamp, self._odom, int(seconds * SECOND))

    def path(self) -> Callable[[float], Pose]:
        motion, stamp, odom = self._odometry.motion, self._stamp, self._odom
        return lambda seconds: motion(stamp, odom, int(seconds * SECOND))

    def imu(self, lidar_frame: str, sweep_end: float) -> ImuSamples | None:
        imu = self._imu
        if imu is None or imu.newest is None:
            return None
        frame = imu.frame
        if not self.has_frame(frame):
            if self._imu_host is None:
                self._imu_host = lidar_frame
                self.warn(
                    f"TF has no transform {self._base} → {frame.lstrip('/'):.80}, so {imu.label} is taken "
                    f"to be built into the lidar, with the axes of {lidar_frame.lstrip('/') or self._base}"
                )
            frame = self._imu_host
        try:
            self.imu_mount = self.mount(frame)
        except MissingMountError:  # It is on a joint whose transform is late, and no cloud waits for that.
            return None
        return imu.samples(self._stamp, sweep_end, self.imu_mount)

    def warn(self, message: str) -> None:
        self._drops.warn(message)

    def drop(self, cause: str, why: str) -> None:
        self._drops.count(cause, why, self._source)
        self._drops.warn(why)
