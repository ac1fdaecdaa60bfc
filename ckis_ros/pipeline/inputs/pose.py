"""geometry_msgs/PoseWithCovarianceStamped, on the map."""

import math
from typing import Any

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.geometry import rigid, se3
from ckis_ros.geometry.se3 import FIXED_AXES
from ckis_ros.geometry.space import PITCH, ROLL, YAW, Z
from ckis_ros.localization.sensors.pose import PoseFix
from ckis_ros.pipeline.inputs.adapter import Context, Move
from ckis_ros.pipeline.inputs.mounted import MountedAdapter
from ckis_ros.pipeline.spec import ParameterValues, Spec

#: Variances of x, y, yaw, z, roll and pitch for a pose that comes with none: nobody places a robot exactly.
DEFAULT_VARIANCES = (0.25**2, 0.25**2, 0.15**2, 0.25**2, 0.1**2, 0.1**2)
HUGE = (999.0, 999.0, 3.0, 999.0, 3.0, 3.0)  #: Variances from which an axis is left out.
_MISSED = (0.25, 0.25, 0.125, 0.25, 0.125, 0.125)  # Changes that a working source might miss.
_NOTHING = 1e-9  # A height, or a quaternion's x or y, this small was never measured.


class PoseAdapter(MountedAdapter):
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
        moved = move.of(self.mount(self._frame, context))
        variances = self._variances(message.pose.covariance)
        changes = [abs(end - start) for start, end in zip(moved.start, moved.end, strict=True)]
        changes[YAW] = move.turn
        if not move.on_map:
            changes[0] = changes[1] = math.hypot(changes[0], changes[1])
        if self.in_space:
            changes[ROLL] = abs(math.remainder(changes[ROLL], math.tau))
        axes = self._axes(message, variances)
        return max([changes[a] / max(_MISSED[a], 2 * math.sqrt(variances[a])) for a in axes], default=0.0)

    def convert(self, message: Any, context: Context) -> PoseFix | None:
        frame, expected = message.header.frame_id.lstrip("/"), self.parameters.global_frame_id
        if frame != expected:
            raise InputError(f"it is in the frame {frame!r:.80}, not the global frame {expected!r}")
        entries = np.asarray(message.pose.covariance, np.float64).tolist()
        variances = self._variances(entries)
        if any(map(math.isnan, variances[:Z])):
            raise InputError("its covariance is not a number")
        axes = self._axes(message, variances)
        if not axes:
            context.drop("no_information", f"Ignoring poses on {self.name} whose variances are all huge")
            return None
        covariance = np.array([[entries[6 * FIXED_AXES[a] + FIXED_AXES[b]] for b in axes] for a in axes])
        for k, axis in enumerate(axes):
            covariance[k, k] = max(variances[axis] or DEFAULT_VARIANCES[axis], 1e-8)
        if not (np.isfinite(covariance).all() and np.linalg.eigvalsh(covariance)[0] > 0.0):
            raise InputError("its covariance is not positive definite")

        # An axis that is left out may hold anything.
        x, y, z, *quaternion = rigid.from_fields(message.pose.pose.position, message.pose.pose.orientation)
        qx, qy, qz, qw = quaternion if YAW in axes or axes[-1] >= ROLL else rigid.IDENTITY[3:]
        x, y, z = x if 0 in axes else 0.0, y if 1 in axes else 0.0, z if Z in axes else 0.0
        value = rigid.validated((x, y, z, qx, qy, qz, qw))
        if value is None:
            raise InputError("its pose is not finite, is absurdly far, or has no unit quaternion")
        mount, stated = self.mount(self._frame, context), all(variances[axis] for axis in axes)
        if self.in_space:
            return PoseFix(self.name, se3.from_rigid(value), axes, covariance, se3.from_matrix(mount), stated)
        planar = mount.item(3), mount.item(7), math.atan2(mount.item(4), mount.item(0))
        return PoseFix(self.name, rigid.planar(value), axes, covariance, planar, stated)

    def _variances(self, entries: Any) -> list[float]:
        """Of the state's axes, from a message's covariance."""
        return [float(entries[7 * row]) for row in FIXED_AXES[: 6 if self.in_space else 3]]

    def _axes(self, message: Any, variances: list[float]) -> list[int]:
        """Those that a message measures. A variance of -1 means unknown.

        A planar source sends a height and a tilt of exactly 0, which robot_localization's `two_d_mode` even
        states to a millimetre. Others, such as amcl, state variances for only the planar axes.
        """
        axes = [axis for axis, variance in enumerate(variances) if 0.0 <= variance < HUGE[axis]]
        if not self.in_space:
            return axes
        z, turn = message.pose.pose.position.z, message.pose.pose.orientation
        tilted, unstated = math.hypot(turn.x, turn.y) > _NOTHING, not any(variances)
        given = {Z: abs(z) > _NOTHING, ROLL: tilted, PITCH: tilted}
        return [
            axis for axis in axes if axis < Z or (given[axis] and (variances[axis] or (unstated and tilted)))
        ]
