"""Where the base is in the odometry frame, from TF or from a topic."""

from collections.abc import Hashable
from typing import Any

from ckis_ros.geometry import rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import PoseSpace
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import SECOND, nanoseconds
from ckis_ros.pipeline.spec import ParameterValues
from ckis_ros.pipeline.tf.buffer import TransformBuffer
from ckis_ros.pipeline.tf.history import HOLD, TransformHistory


class Odometry:
    """The base's pose in the odometry frame over time, in 3-D. Stamps are nanoseconds."""

    def __init__(self, parameters: ParameterValues, transforms: TransformBuffer, drops: DropLog) -> None:
        self._space: PoseSpace = parameters.space
        self._topic = parameters.odom_topic
        self._frame, self._base = parameters.odom_frame_id, parameters.base_frame_id
        self._transforms, self._drops = transforms, drops
        self._link = TransformHistory(self._frame, self._base, drops) if self._topic else None
        self._child = self._base
        self._version = -1

    def add_message(self, message: Any) -> None:
        """Take a nav_msgs/Odometry."""
        if not self._topic or self._link is None:
            return
        pose = message.pose.pose
        value = rigid.validated(rigid.from_fields(pose.position, pose.orientation))
        if value is None:
            why = "its pose is not finite, is absurdly far, or has no valid quaternion"
            self._drops.drop("invalid_odometry", f"a message on {self._topic}", why)
            return
        if (frame := message.header.frame_id.lstrip("/")) and frame != self._frame:
            self._drops.warn(f"{self._topic} is in the frame {frame}, but odom_frame_id is {self._frame}")
        self._child = message.child_frame_id.lstrip("/") or self._base
        self._link.add(nanoseconds(message.header.stamp), value)

    def hear(self, lidar: Hashable, stamp: int) -> None:
        """Take a scan's stamp, which matters only where the lidars stand in for odometry."""

    def link(self) -> TransformHistory | None:
        """The transform that moves as the robot does. None if there is none yet, or odometry is static."""
        if not self._topic and self._version != self._transforms.version:
            chain = self._transforms.chain(self._frame, self._base) or []
            self._link = next((factor for factor, _ in chain if isinstance(factor, TransformHistory)), None)
            self._version = self._transforms.version
        return self._link

    def newest(self) -> int | None:
        link = self.link()
        return link.stamps[-1] if link and link.stamps else None

    def has_passed(self, stamp: int) -> bool:
        """Whether a stamp is from before the history, so that waiting won't help."""
        link = self.link()
        return bool(link and link.stamps and stamp < link.stamps[0] - HOLD)

    def at(self, stamp: int, stretch: int = 0) -> rigid.Rigid | None:
        """The base's pose, or None. The newest sample stands for `stretch` nanoseconds more."""
        if not self._topic:
            value = self._transforms.lookup(self._frame, self._base, stamp, stretch)
        elif (value := self._link.at(stamp, stretch) if self._link else None) and self._child != self._base:
            if offset := self._transforms.lookup(self._child, self._base, stamp, HOLD):
                value = rigid.multiply(value, offset)
            else:
                self._drops.warn(f"No transform {self._child} → {self._base} yet: taking them to coincide")
        return value

    def latest(self) -> rigid.Rigid | None:
        newest = self.newest()
        return None if newest is None else self.at(newest, HOLD)

    def motion(self, stamp: int, start: rigid.Rigid, duration: int) -> Pose:
        """How the base moves in `duration` from `stamp`, when it is at `start`.

        Nothing waits for this: where odometry ends sooner, the last stretch of that length stands in.
        """
        begin, end, first = stamp, stamp + duration, start
        last = self.at(end)
        if last is None and duration > 0:
            end = self.newest() or stamp
            begin = end - duration
            first, last = self.at(begin) or start, start if end == stamp else self.at(end)
        link, space = self.link(), self._space
        if last is None or (link and link.leapt_between(min(begin, end), max(begin, end))):
            return space.identity
        return space.between(space.from_rigid(first), space.from_rigid(last))

    def lack(self, stamp: int | None) -> str:
        """Why there is no pose at a stamp, in words that follow "waiting for"."""
        what = f"odometry on {self._topic}" if self._topic else f"the transform {self._frame} → {self._base}"
        newest = self.newest()
        if newest is None:
            frames = self._transforms.frames()
            if self._topic or not frames:
                return what
            return f"{what} (TF has {', '.join(frames[:12])}{', …' if frames[12:] else ''})"
        if stamp is None:
            return what
        lead = (stamp - newest) / SECOND
        side = "ahead of" if lead > 0 else "behind"
        return f"{what} at the measurements' stamps, which are {abs(lead):.2f} s {side} its newest"
