"""Says what is wrong with the IMU, and what the motion has shown of it. Stamps are nanoseconds."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ckis_ros.geometry import rigid, se3
from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.motion.inertial import ImuFindings
from ckis_ros.pipeline.channels.context import RobotContext
from ckis_ros.pipeline.reporting.events import EventLog
from ckis_ros.pipeline.reporting.mounts import corrected_transform
from ckis_ros.pipeline.results import IMU, SECOND, Miscalibration
from ckis_ros.pipeline.tf.buffer import TransformBuffer
from ckis_ros.pipeline.tf.imu import ImuBuffer

MOUNT_DEGREES, OFFSET_SECONDS = 3.0, 0.015  #: Of an IMU that is at fault, larger errors are named as causes.
_PATIENCE = SECOND  # For which clouds may go without samples before that is reported.


class ImuWatch:
    """Raises `sensor_fault` for an IMU that falls silent, or whose readings no mount or clock explains."""

    def __init__(
        self,
        buffer: ImuBuffer,
        localizer: Localizer,
        context: RobotContext,
        transforms: TransformBuffer,
        events: EventLog,
    ) -> None:
        self._buffer, self._localizer, self._context = buffer, localizer, context
        self._transforms, self._events = transforms, events
        self._accepted = 0  # The buffer's count at the last cloud.
        self._heard: int | None = None  # The stamp of the last cloud before which that count rose,
        self._served: int | None = None  # and of the last that had samples, or else of the first.
        self._checked = -1  # The stamp of the last cloud at which the findings were read.
        self._is_silent = False
        self._lag: float | None = None  # Seconds behind the clouds, if that keeps it from being used.

    def restart(self) -> None:
        self._heard = self._served = self._lag = None
        self._is_silent, self._checked = False, -1

    def on_cloud(self, stamp: int) -> None:
        """Take the stamp of a lidar's fresh result."""
        buffer = self._buffer
        is_arriving, self._accepted = buffer.accepted > self._accepted, buffer.accepted
        if is_arriving or self._heard is None:
            self._heard = stamp
        if self._served is None or buffer.has_samples(stamp):
            self._served, self._lag = stamp, None
        elif is_arriving and buffer.newest is not None and stamp > self._served + _PATIENCE:
            self._lag = (stamp - buffer.newest) / SECOND
        self._is_silent = stamp > self._heard + _PATIENCE
        label = buffer.label
        if self._is_silent and buffer.accepted:
            what = f"is at fault: {buffer.problem}" if buffer.problem else "fell silent"
            self._events.add_fault("sensor_fault", f"The sensor {label} {what}.", self._heard, stamp, IMU)
        elif stamp > self._checked + _PATIENCE:
            self._checked, found = stamp, self._localizer.imu
            if found and found.fault and not self._explain(found):
                cause = f"The sensor {label} is at fault. {found.fault}"
                self._events.add_fault("sensor_fault", cause, stamp, stamp, IMU)

    def missing(self) -> list[str]:
        """In words that follow "waiting for". Localization goes on meanwhile."""
        buffer = self._buffer
        if not self._is_silent:
            return []
        why = f": {buffer.problem}" if buffer.problem else ""
        return [f"{'usable ' if why else ''}messages on {buffer.label}{why}, and doing without them"]

    def figures(self) -> dict[str, float | None]:
        """Biases are in the base's axes."""
        found = self._localizer.imu
        in_use = bool(found and found.in_use and not self._is_silent and self._lag is None)
        figures: dict[str, float | None] = {
            "in_use": int(in_use),
            "acceleration_in_g": int(found.in_g) if found else None,
            "time_offset_s": self._time_offset(found),
            "mount_error_deg": found.mount_error_deg if found else None,
        }
        for i, axis in enumerate("xyz"):
            figures[f"gyro_bias_{axis}_rad_s"] = float(found.gyro_bias[i]) if found else None
            figures[f"acceleration_bias_{axis}_m_s2"] = float(found.force_bias[i]) if found else None
        return figures

    def _time_offset(self, found: ImuFindings | None) -> float | None:
        return found.time_offset_s if found and self._lag is None else self._lag

    def miscalibrations(self) -> list[Miscalibration]:
        found = self._localizer.imu
        return self._explain(found if found and found.fault else None)

    def _explain(self, found: ImuFindings | None) -> list[Miscalibration]:
        offset, label = self._time_offset(found), self._buffer.label
        wrong = []
        if found and found.mount_error_deg and found.mount_error_deg > MOUNT_DEGREES:
            wrong.append(self._bad_mount(found.mount_error_deg, found.mount_axis))
        if offset and abs(offset) > OFFSET_SECONDS:
            side = "earlier" if offset > 0 else "later"
            amount = f"{1000 * abs(offset):.0f} ms" if abs(offset) < 1 else f"{abs(offset):.1f} s"
            problem = f"The stamps of {label} are {amount} {side} than the lidar's"
            problem += ", for the same moment." if self._lag is None else ", so it cannot be used."
            wrong.append(Miscalibration(IMU, "clock", problem, "Have both drivers stamp by one clock."))
        return wrong

    def _bad_mount(self, degrees: float, axis: ArrayLike) -> Miscalibration:
        frame, mount = self._buffer.frame.lstrip("/"), self._context.imu_mount
        unit = np.asarray(axis, float)
        about = ", ".join(f"{round(part, 2) + 0.0:g}" for part in unit.tolist())
        problem = (
            f"By the lidar, {self._buffer.label} is taken to be turned {degrees:.0f}° from its true mount, "
            f"about the base's axis ({about})."
        )
        remedy = "Correct its transform by that much."
        if mount is not None:
            half = math.radians(degrees) / 2
            x, y, z = (-math.sin(half) * unit).tolist()
            true_mount = rigid.matrix((0.0, 0.0, 0.0, x, y, z, math.cos(half))) @ mount
            true_mount[:3, 3] = mount[:3, 3]
            _, _, yaw, _, roll, pitch = se3.from_matrix(true_mount)
            remedy = corrected_transform(self._transforms, frame, mount, true_mount) or (
                f"Give TF the frame {frame} with roll {roll:.3f}, pitch {pitch:.3f} and yaw {yaw:.3f} "
                "on the base."
            )
        return Miscalibration(IMU, "mount", problem, remedy)
