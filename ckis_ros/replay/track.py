"""What is remembered of a run, for scoring and the report: a few numbers for each update."""

import math
import weakref
from array import array
from collections.abc import Sequence
from tempfile import TemporaryFile

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import PITCH, PLANE, ROLL, YAW, PoseSpace, Z
from ckis_ros.localization.estimate import Estimate, Status
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.pipeline.results import Sighting
from ckis_ros.replay.snapshots import Snapshots

STATUSES = tuple(Status)

#: A track's columns are these, then `sent_x` and so on for the published pose, `odom_x`, `motion_x`, and the
#: `posterior_columns`. `stamp` is in seconds, and `status` indexes STATUSES. Unknowns are NaN.
_STATE = ("stamp", "status", "published", "fit", "cpu_us", "epoch")
_PLANAR = (
    *("x", "y", "yaw", "cov_xx", "cov_xy", "cov_yy", "cov_yawyaw"),
    *("particles", "hypotheses", "compression_error"),
)
_SPATIAL = ("z", "roll", "pitch", "cov_xz", "cov_yz", "cov_zz", "cov_rollroll", "cov_pitchpitch")

_BLOCK_ROWS = 2048


def quantile_columns(levels: Sequence[float], axes: Sequence[str]) -> list[str]:
    return [f"{axis}_q{level}" for axis in axes for level in levels]


def posterior_columns(levels: Sequence[float], space: PoseSpace) -> list[str]:
    """What is kept of a posterior. In space, further columns follow all those of the plane."""
    names = [*_PLANAR, *quantile_columns(levels, PLANE.axes)]
    return names if space is PLANE else [*names, *_SPATIAL, *quantile_columns(levels, space.axes[Z:])]


def posterior_values(estimate: Estimate, levels: int, space: PoseSpace) -> list[float]:
    """In the order of `posterior_columns`."""
    posterior = estimate.posterior
    if posterior is None:
        unknown = 1 + space.dof * levels + len(_SPATIAL) * (space is not PLANE)
        return [math.nan] * 7 + [0, 0] + [math.nan] * unknown
    pose, cov = posterior.pose, posterior.covariance.tolist()
    sizes = len(posterior.weights), len(posterior.modes)
    quantiles = posterior.quantiles.T.ravel().tolist()
    values = [*pose[:Z], cov[0][0], cov[0][1], cov[1][1], cov[YAW][YAW], *sizes, posterior.compression_error]
    values += quantiles[: Z * levels]
    if space is not PLANE:
        values += [*pose[Z:], cov[0][Z], cov[1][Z], cov[Z][Z], cov[ROLL][ROLL], cov[PITCH][PITCH]]
        values += quantiles[Z * levels :]
    return values


class Track:
    """Every update's numbers, and for a report its scan and cloud, on disk."""

    def __init__(self, levels: Sequence[float], for_report: bool = True, space: PoseSpace = PLANE) -> None:
        self.levels, self.space = tuple(levels), space
        self.snapshots = Snapshots() if for_report else None
        poses = (f"{source}_{axis}" for source in ("sent", "odom", "motion") for axis in space.axes)
        self._names = (*_STATE, *poses, *posterior_columns(levels, space))
        self._values = array("d")  # The rows after those in the file.
        self._file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._blocks = 0  # In the file, each of _BLOCK_ROWS rows and stored column by column.

    def __len__(self) -> int:
        return self._blocks * _BLOCK_ROWS + len(self._values) // len(self._names)

    def add(
        self,
        stamp: float,
        estimate: Estimate,
        published: bool,
        points: Array | None = None,
        odom: Pose | None = None,
        cpu_us: float = math.nan,
        pose: Pose | None = None,
        *,
        epoch: int = 0,
        motion: Pose | None = None,
        sightings: Sequence[Sighting] = (),
    ) -> list[float]:
        """Record an update, and return its posterior_values().

        points: The scan (n, 2), or (n, 3) in space, in the base frame.
        pose: What was published, if that may differ from the posterior's pose.
        motion: The base by lidar odometry, in a frame of its own.
        """
        row = len(self)
        if self.snapshots is not None:
            self.snapshots.add(estimate.posterior, points, sightings)
        values = posterior_values(estimate, len(self.levels), self.space)
        nowhere = (math.nan,) * self.space.dof
        sent = (pose or estimate.posterior.pose) if published and estimate.posterior else nowhere
        state = (STATUSES.index(estimate.status), published, estimate.fit, cpu_us, epoch)
        self._values.fromlist([stamp, *state, *sent, *(odom or nowhere), *(motion or nowhere), *values])
        if (row + 1) % _BLOCK_ROWS == 0:
            self._file.seek(0, 2)
            self._file.write(np.reshape(self._values, (_BLOCK_ROWS, -1)).T.tobytes())
            self._values, self._blocks = array("d"), self._blocks + 1
        return values

    def __getitem__(self, name: str) -> Floats:
        """A column (n,), read afresh each time."""
        index, width, size = self._names.index(name), len(self._names), 8 * _BLOCK_ROWS
        column = bytearray()
        for block in range(self._blocks):
            self._file.seek((block * width + index) * size)
            column += self._file.read(size)
        column += self._values[index::width].tobytes()
        return np.frombuffer(column)

    def columns(self, *names: str) -> Floats:
        return np.column_stack([self[name] for name in names])

    def poses(self, source: str = "") -> Floats:
        """(n, dof): the "sent", "odom" or "motion" poses, or by default the posterior's."""
        return self.columns(*(f"{source}_{axis}".lstrip("_") for axis in self.space.axes))

    def position_covariances(self) -> Floats:
        """(n, 2, 2) over x and y, or in space (n, 3, 3)."""
        axes = "xy" if self.space is PLANE else "xyz"
        names = (f"cov_{min(row, column)}{max(row, column)}" for row in axes for column in axes)
        return self.columns(*names).reshape(-1, len(axes), len(axes))

    def has_status(self, status: Status) -> Array:
        return self["status"] == STATUSES.index(status)
