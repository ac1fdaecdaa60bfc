"""A pose from outside, or some axes of one: a compass, a position."""

import math

import numpy as np

from ckis_ros.geometry import se3
from ckis_ros.geometry.se2 import Pose, inverse
from ckis_ros.geometry.se3 import FIXED_AXES
from ckis_ros.geometry.space import PITCH, ROLL, YAW, Z
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.sensors.base import Candidates, SensorNoise
from ckis_ros.localization.sensors.error_model import ErrorModel
from ckis_ros.localization.sensors.places import BROAD, TILT, any_heading, cover, touches
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.matrices import apply, times, whitener
from ckis_ros.numerics.moments import wrapped
from ckis_ros.numerics.rotations import gap_between


class PoseFix(ErrorModel):
    """Each axis that it holds, up to three, makes a chance agreement ten times rarer."""

    def __init__(
        self, name: str, pose: Pose, axes: list[int], covariance: Floats, mount: Pose, stated: bool
    ) -> None:
        """`pose` is that of `mount`, a frame on the base. It holds on k `axes`, with `covariance` (k, k).

        The axes ascend. In space, a whole orientation's covariance is of turns about the map's axes, as ROS
        has it, and that of one or two angles is of those angles.
        """
        self.input, self.scales = name, np.ones(len(axes))
        self.noise_basis = "stated" if stated else "assumed"
        self.least_scale = 1.0 if stated else 0.02
        self._pose, self._axes, self._covariance, self._mount = pose, axes, covariance, mount
        self._whitener = _whitener(covariance, np.array(axes))
        self._placed = axes[:2] == [0, 1]
        self.chance_agreement = 0.1 ** min(len(axes), 3)
        self.reads_height, self._oriented = Z in axes, YAW in axes and ROLL in axes and PITCH in axes
        if not self._placed:
            self.reference_points = frozenset()

    def tune(self, noise: SensorNoise, wander: float) -> None:
        super().tune(noise, wander)
        # Another estimator's errors may well last, so a stream of them is not averaged down to nothing.
        shared = [0.0] * len(self._pose)
        for k, (axis, scale) in enumerate(zip(self._axes, noise.scales, strict=True)):
            shared[axis] = self._covariance.item(k, k) * scale**2 / 4
        self.shared_error = tuple(shared)
        if self._placed:
            self.tolerance = max(1.0, 4 * math.sqrt(shared[0] + shared[1]))

    def errors(self, states: Floats) -> Floats:
        return _errors(states, self._pose, self._mount, self._oriented, self._whitener)

    def height(self) -> tuple[float, float]:
        k = self._axes.index(Z)
        sigma = BROAD * self.scales[k] * math.sqrt(self._covariance[k, k])
        if self._oriented:
            return self._base()[Z], sigma
        return self._pose[Z] - self._mount[Z], math.hypot(sigma, *(TILT * part for part in self._mount[:2]))

    def _base(self) -> Pose:
        return se3.compose(self._pose, se3.inverse(self._mount))

    def search(self, layout: StateLayout, region: tuple[float, ...]) -> Candidates | None:
        if not self._placed:
            return None
        covariance = self._covariance * (BROAD * self.scales.max()) ** 2
        if len(self._axes) == 6:
            return self._whole(covariance, region)
        base = inverse(self._mount[:3])
        if YAW in self._axes:
            return cover([(self._pose[:3], covariance[:3, :3])], base, region)
        if len(self._pose) > Z and not self.reads_height:
            return None  # Every heading on every floor is for the lidar's search to try.
        return cover(any_heading(self._pose[:2], covariance[:2, :2]), base, region)

    def _whole(self, covariance: Floats, region: tuple[float, ...]) -> Candidates:
        """The one place that a fix on all six axes gives, however the base and the mount are tilted."""
        base, lever = self._base(), np.eye(6)
        lever[:3, 3:] = np.cross(np.eye(3), se3.matrix(base)[:3, 3] - se3.matrix(self._pose)[:3, 3]).T
        jacobian = (se3.from_fixed_axes(base) @ lever)[:, FIXED_AXES]
        covariance = jacobian @ covariance @ jacobian.T
        count = int(touches(base, 1.5 * np.sqrt(covariance.diagonal()), region))
        return Candidates(np.array([base])[:count], covariance[None][:count])


@compiled
def _whitener(covariance: Floats, axes: Array) -> Floats:
    """(k, 6): from an error in the pose to independent standard ones."""
    pick = np.zeros((len(axes), 6))
    for k in range(len(axes)):
        pick[k, axes[k]] = 1.0
    return times(whitener(covariance), pick)


@compiled
def _errors(states: Floats, pose: Pose, mount: Pose, oriented: bool, white: Floats) -> Floats:
    """The length of `pose` is part of its type, so only one space's branch is compiled."""
    errors = np.empty((len(states), 1, len(white)))
    if len(pose) > 3:
        _errors_in_space(states, pose, mount, oriented, white, errors)
        return errors
    for i in range(len(states)):
        c, s = math.cos(states[i, 2]), math.sin(states[i, 2])
        dx = states[i, 0] + c * mount[0] - s * mount[1] - pose[0]
        dy = states[i, 1] + s * mount[0] + c * mount[1] - pose[1]
        dt = wrapped(states[i, 2] + mount[2] - pose[2])
        for k in range(len(white)):
            errors[i, 0, k] = white[k, 0] * dx + white[k, 1] * dy + white[k, 2] * dt
    return errors


@subroutine
def _errors_in_space(
    states: Floats, pose: Pose, mount: Pose, oriented: bool, white: Floats, errors: Floats
) -> None:
    """A whole orientation errs by a rotation vector, which holds even for a frame that points straight up."""
    fix, on_base, miss = se3.matrix(pose), se3.matrix(mount), np.empty(6)
    for i in range(len(states)):
        frame = times(se3.matrix(states[i]), on_base)
        gap, own = gap_between(fix, frame), se3.from_matrix(frame)
        for a in range(6):
            miss[a] = gap[FIXED_AXES[a]] if oriented or FIXED_AXES[a] < 3 else wrapped(own[a] - pose[a])
        standard = apply(white, miss)
        for k in range(len(white)):
            errors[i, 0, k] = standard[k]
