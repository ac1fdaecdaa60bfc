"""Answers an adapter's questions about the robot."""

from ckis_ros.geometry import rigid
from ckis_ros.geometry.se2 import IDENTITY, Pose
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.tf.buffer import MAX_CHAINS, TransformBuffer
from ckis_ros.pipeline.tf.odometry import Odometry


class MissingMountError(Exception):
    """TF cannot place a sensor yet. The message follows "waiting for"."""


class RobotContext:
    """The `Context` of `inputs/adapter.py`. Set `stamp`, `odom` and `stretch` before each conversion."""

    def __init__(self, base: str, transforms: TransformBuffer, odometry: Odometry, drops: DropLog) -> None:
        self.stamp, self.odom, self.stretch = 0, IDENTITY, 0
        self.source = ""  #: The name of the input whose message is being converted.
        self._base, self._transforms, self._odometry, self._drops = base, transforms, odometry, drops
        self._fixed_mounts: dict[str, tuple[int, Floats]] = {}  # With the buffer's version.

    def mount(self, frame: str) -> Floats:
        transforms, cached = self._transforms, self._fixed_mounts.get(frame)
        if cached and cached[0] == transforms.version:
            return cached[1]
        value = transforms.lookup(self._base, frame or self._base, self.stamp, self.stretch)
        if value is None:
            raise MissingMountError(f"the transform {self._base} → {frame.lstrip('/')}")
        mount = rigid.matrix(value)
        if transforms.is_fixed(self._base, frame or self._base):
            if len(self._fixed_mounts) >= MAX_CHAINS:
                self._fixed_mounts.clear()
            self._fixed_mounts[frame] = transforms.version, mount
        return mount

    def levelled_mount(self, frame: str) -> Floats:
        tilt = rigid.tilt(self._odometry.rigid_at(self.stamp, self.stretch) or rigid.IDENTITY)
        return self.mount(frame) if tilt is rigid.IDENTITY else rigid.matrix(tilt) @ self.mount(frame)

    def has_frame(self, frame: str) -> bool:
        return self._transforms.chain(self._base, frame or self._base) is not None

    def motion(self, seconds: float) -> Pose:
        return self._odometry.motion(self.stamp, self.odom, int(seconds * SECOND))

    def warn(self, message: str) -> None:
        self._drops.warn(message)

    def drop(self, cause: str, why: str) -> None:
        self._drops.count(cause, why, self.source)
        self._drops.warn(why)
