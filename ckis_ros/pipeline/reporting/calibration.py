"""What the motion has shown of each lidar and of the IMU, as figures and as advice."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ckis_ros.geometry import rigid
from ckis_ros.localization.calibration.hand_eye import Estimated
from ckis_ros.localization.calibration.lidars import LidarCalibration
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.reporting.imu_watch import ImuWatch
from ckis_ros.pipeline.reporting.mounts import corrected_transform
from ckis_ros.pipeline.results import IMU, Diagnostics, Level, Miscalibration
from ckis_ros.pipeline.startup.initializer import Initializer
from ckis_ros.pipeline.tf.buffer import TransformBuffer

#: An error is worth mending if it exceeds these by two standard deviations.
MOUNT_DEGREES, MOUNT_METRES, SCALE_SHARE, OFFSET_SECONDS = 0.75, 0.035, 0.05, 0.05


class _Lidar(NamedTuple):
    """One lidar's figures. The mount's errors are TF's value less the true one."""

    name: str
    frame: str
    mount: Floats | None  #: (4, 4), as TF has it.
    direction: int | None  #: 1 if the points were measured in the order in which they are listed, or timed.
    offset: Estimated | None
    is_offset_applied: bool
    yaw_error_deg: Estimated | None
    x_error: Estimated | None
    scale: Estimated | None
    turn_scale: Estimated | None


class CalibrationReport:
    """Reads the Localizer's calibration for the user."""

    def __init__(
        self, initializer: Initializer, transforms: TransformBuffer, drops: DropLog, imu: ImuWatch | None
    ) -> None:
        self._imu = imu
        self._initializer, self._transforms, self._log = initializer, transforms, drops.log
        self._logged: set[tuple[str, str]] = set()

    def _lidars(self) -> Iterator[_Lidar]:
        """Each is named for its input, and for its frame too if it shares the input."""
        heard = {
            source: lidar
            for source, lidar in self._initializer.localizer.calibration.lidars.items()
            if lidar.timing
        }
        inputs = [source.partition(":")[0] for source in heard]
        for source in sorted(heard):
            name, _, frame = source.partition(":")
            yield _describe(name if inputs.count(name) == 1 else source, frame.lstrip("/"), heard[source])

    def figures(self) -> dict[str, dict[str, float | None]]:
        figures: dict[str, dict[str, float | None]] = {}
        for lidar in self._lidars():
            values = figures[lidar.name] = {"sweep_direction": lidar.direction}
            for key, found in (
                ("time_offset_s", lidar.offset),
                ("mount_yaw_error_deg", lidar.yaw_error_deg),
                ("mount_x_error_m", lidar.x_error),
                ("odometry_scale", lidar.scale),
                ("odometry_turn_scale", lidar.turn_scale),
            ):
                values[key], values[f"{key}_sigma"] = found or (None, None)
        if self._imu:
            figures[IMU] = self._imu.figures()
        return figures

    def miscalibrations(self) -> list[Miscalibration]:
        found = []
        for lidar in self._lidars():
            if _exceeds(lidar.yaw_error_deg, MOUNT_DEGREES) or _exceeds(lidar.x_error, MOUNT_METRES):
                found.append(self._bad_mount(lidar))
            if (offset := _exceeds(lidar.offset, OFFSET_SECONDS)) and not lidar.is_offset_applied:
                found.append(_bad_clock(lidar.name, offset))
            if scale := _exceeds(lidar.scale, SCALE_SHARE, 1.0):
                found.append(_bad_scale(lidar.name, scale))
        return found + (self._imu.miscalibrations() if self._imu else [])

    def log_new(self) -> None:
        """Warn of each miscalibration once."""
        for one in self.miscalibrations():
            if (one.input, one.kind) not in self._logged:
                self._logged.add((one.input, one.kind))
                self._log.warning(f"{one.problem} {one.remedy}")

    def added_to(self, diagnostics: Diagnostics) -> Diagnostics:
        """With the figures that are known. A wrong mount, or any fault of an IMU, is a warning too."""
        level, message, values = diagnostics.level, diagnostics.message, dict(diagnostics.values)
        for name, figures in self.figures().items():
            values.update(
                (f"{name}_{key}", f"{value:.4g}") for key, value in figures.items() if value is not None
            )
        for one in self.miscalibrations():
            values[f"{one.input}_{one.kind}_advice"] = f"{one.problem} {one.remedy}"
            if one.kind == "mount" or one.input == IMU:
                level, message = max(level, Level.WARN), f"{message}; {one.problem.rstrip('.')}"
        return Diagnostics(level, message, values)

    def _bad_mount(self, lidar: _Lidar) -> Miscalibration:
        errors = []
        if yaw := _exceeds(lidar.yaw_error_deg, 0.0):
            side = "left" if yaw.value > 0 else "right"
            errors.append(f"turned {abs(yaw.value):.1f}° ± {yaw.sigma:.1f}° too far {side}")
        if x := _exceeds(lidar.x_error, 0.0):
            side = "forward" if x.value > 0 else "back"
            errors.append(f"{100 * abs(x.value):.1f} ± {100 * x.sigma:.1f} cm too far {side}")
        problem = f"By the wheels, TF has the lidar of {lidar.name} {' and '.join(errors)}."
        remedy = self._corrected(lidar, math.radians(yaw.value) if yaw else 0.0, x.value if x else 0.0)
        return Miscalibration(lidar.name, "mount", problem, remedy or "Correct its transform by that much.")

    def _corrected(self, lidar: _Lidar, yaw_error: float, x_error: float) -> str:
        if (mount := lidar.mount) is None:
            return ""
        true_mount = rigid.matrix(rigid.from_planar((0.0, 0.0, -yaw_error))) @ mount
        true_mount[:3, 3] = mount[:3, 3] - (x_error, 0.0, 0.0)
        return corrected_transform(self._transforms, lidar.frame, mount, true_mount)


def _describe(name: str, frame: str, lidar: LidarCalibration) -> _Lidar:
    found, mount, direction = lidar.comparison.findings, lidar.comparison.mount, lidar.direction.leader
    yaw, x_error = found.yaw, found.ahead
    if (
        x_error and lidar.comparison.fit and mount is not None
    ):  # The error turns the mount about the base too.
        turn = (yaw or lidar.comparison.fit.yaw).value
        swing = mount.item(0, 3) * (1 - math.cos(turn)) - mount.item(1, 3) * math.sin(turn)
        x_error = x_error._replace(value=x_error.value + swing)
    return _Lidar(
        name,
        frame,
        mount,
        (direction if lidar.sweep.duration > 0 else -direction)
        if direction and lidar.sweep.duration
        else None,
        found.offset,
        bool(lidar.sweep.duration),
        yaw and Estimated(math.degrees(yaw.value), math.degrees(yaw.sigma)),
        x_error,
        found.scale,
        found.turn_scale,
    )


def _exceeds(found: Estimated | None, limit: float, right: float = 0.0) -> Estimated | None:
    """`found`, if it is surely further than `limit` from the right value."""
    return found if found and abs(found.value - right) > limit + 2 * found.sigma else None


def _bad_clock(name: str, offset: Estimated) -> Miscalibration:
    side = "earlier" if offset.value > 0 else "later"
    problem = (
        f"For the same moment, the stamps of {name} are {1000 * abs(offset.value):.0f}"
        f" ± {1000 * offset.sigma:.0f} ms {side} than odometry's."
    )
    return Miscalibration(
        name, "clock", problem, "Synchronise the two, or have the driver give its beams' times."
    )


def _bad_scale(name: str, scale: Estimated) -> Miscalibration:
    problem = f"By {name}, odometry counts {scale.value:.3f} ± {scale.sigma:.3f} m for each metre."
    return Miscalibration(name, "scale", problem, f"Divide the wheels' radius by {scale.value:.3f}.")
