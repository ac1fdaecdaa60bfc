"""geometry_msgs/PoseWithCovarianceStamped, on the map."""

import math
from typing import Any

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry import rigid
from ckis_ros.localization.sensors.pose import PoseFix
from ckis_ros.pipeline.inputs.adapter import Adapter, Context, Move
from ckis_ros.pipeline.spec import ParameterValues, Spec

#: Variances of x, y and yaw for a pose that comes with none: nobody places a robot exactly.
DEFAULT_VARIANCES = (0.25**2, 0.25**2, 0.15**2)
HUGE = (999.0, 999.0, 3.0)  #: Variances of x, y and yaw from which an axis is left out.
_ROWS = (0, 1, 5)  # Of x, y and yaw in the message's covariance.


class PoseAdapter(Adapter):
    """The input `poseN`: motion capture, a compass, or another localizer."""

    message_type = "geometry_msgs/msg/PoseWithCovarianceStamped"
    description = "Poses in the map frame. An axis with a huge variance is left out."
    options = (Spec("frame", "", "The frame on the robot whose pose it is. Empty for the base."),)

    def __init__(self, name: str, parameters: ParameterValues) -> None:
        super().__init__(name, parameters)
        self._frame = self.option("frame")

    def payload(self, message: Any) -> Any:
        pose = message.pose.pose
        return np.array(rigid.from_fields(pose.position, pose.orientation), np.float64)

    def expected_change(self, message: Any, move: Move, context: Context) -> float:
        """On the axes that it measures. It may miss two standard deviations, 0.25 m or 0.125 rad."""
        moved = move.of(context.levelled_mount(self._frame))
        variances = [float(message.pose.covariance[7 * row]) for row in _ROWS]
        if move.on_map:
            changes = abs(moved.end[0] - moved.start[0]), abs(moved.end[1] - moved.start[1]), move.turn
        else:
            changes = moved.distance, moved.distance, move.turn
        return max(
            change / max(least, 2 * math.sqrt(variance))
            for change, least, variance, huge in zip(
                changes, (0.25, 0.25, 0.125), variances, HUGE, strict=True
            )
            if 0.0 <= variance < huge
        )

    def convert(self, message: Any, context: Context) -> PoseFix | None:
        frame, expected = message.header.frame_id.lstrip("/"), self.parameters.global_frame_id
        if frame != expected:
            raise InputError(f"it is in the frame {frame!r:.80}, not the global frame {expected!r}")
        entries = np.asarray(message.pose.covariance, np.float64).tolist()
        variances = [entries[7 * row] for row in _ROWS]
        if any(map(math.isnan, variances)):
            raise InputError("its covariance is not a number")
        axes = [axis for axis in range(3) if 0.0 <= variances[axis] < HUGE[axis]]  # -1 means unknown.
        if not axes:
            context.drop("no_information", f"Ignoring poses on {self.name} whose variances are all huge")
            return None
        covariance = np.array([[entries[6 * _ROWS[a] + _ROWS[b]] for b in axes] for a in axes])
        for k, axis in enumerate(axes):
            covariance[k, k] = max(variances[axis] or DEFAULT_VARIANCES[axis], 1e-8)
        if not (np.isfinite(covariance).all() and np.linalg.eigvalsh(covariance)[0] > 0.0):
            raise InputError("its covariance is not positive definite")

        # An axis that is left out may hold anything.
        x, y, _, *quaternion = rigid.from_fields(message.pose.pose.position, message.pose.pose.orientation)
        qx, qy, qz, qw = quaternion if 2 in axes else rigid.IDENTITY[3:]
        value = rigid.validated((x if 0 in axes else 0.0, y if 1 in axes else 0.0, 0.0, qx, qy, qz, qw))
        if value is None:
            raise InputError("its pose is not finite, is absurdly far, or has no unit quaternion")
        mount = context.levelled_mount(self._frame)
        planar = mount.item(3), mount.item(7), math.atan2(mount.item(4), mount.item(0))
        stated = all(variances[axis] for axis in axes)
        return PoseFix(self.name, rigid.planar(value), axes, covariance, planar, stated)
