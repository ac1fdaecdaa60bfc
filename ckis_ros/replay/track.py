"""What is remembered of a run, for scoring and the report: a few numbers for each update."""

import math
import weakref
from array import array
from collections.abc import Sequence
from tempfile import TemporaryFile

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.estimate import Estimate, Status
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.pipeline.results import Sighting
from ckis_ros.replay.snapshots import Snapshots

STATUSES = tuple(Status)

#: `stamp` is in seconds, `status` indexes STATUSES, and `sent_*` is the published pose. Unknowns are NaN.
COLUMNS = (
    *("stamp", "status", "published", "fit", "cpu_us", "epoch"),
    *("sent_x", "sent_y", "sent_yaw", "odom_x", "odom_y", "odom_yaw"),
    *("motion_x", "motion_y", "motion_yaw"),
    *("x", "y", "yaw", "cov_xx", "cov_xy", "cov_yy", "cov_yawyaw", "particles", "hypotheses"),
    "compression_error",
)
NOWHERE: Pose = (math.nan, math.nan, math.nan)

_BLOCK_ROWS = 2048


def quantile_columns(levels: Sequence[float]) -> list[str]:
    return [f"{axis}_q{level}" for axis in ("x", "y", "yaw") for level in levels]


def posterior_values(estimate: Estimate, levels: int) -> list[float]:
    """COLUMNS from `x` on, then the quantiles of each axis."""
    posterior = estimate.posterior
    if posterior is None:
        return [math.nan] * 7 + [0, 0] + [math.nan] * (1 + 3 * levels)
    (xx, xy, _), (_, yy, _), (_, _, yawyaw) = posterior.covariance.tolist()
    sizes = len(posterior.weights), len(posterior.modes)
    quantiles = posterior.quantiles.T.ravel().tolist()
    return [*posterior.pose, xx, xy, yy, yawyaw, *sizes, posterior.compression_error, *quantiles]


class Track:
    """Every update's numbers, and for a report its scan and cloud, on disk."""

    def __init__(self, levels: Sequence[float], for_report: bool = True) -> None:
        self.levels = tuple(levels)
        self.snapshots = Snapshots() if for_report else None
        self._names = (*COLUMNS, *quantile_columns(levels))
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

        points: The scan (n, 2), in the base frame.
        pose: What was published, if that may differ from the posterior's pose.
        motion: The base by lidar odometry, in a frame of its own.
        """
        row = len(self)
        if self.snapshots is not None:
            self.snapshots.add(estimate.posterior, points, sightings)
        values = posterior_values(estimate, len(self.levels))
        sent = (pose or values[:3]) if published else NOWHERE
        state = (STATUSES.index(estimate.status), published, estimate.fit, cpu_us, epoch)
        self._values.fromlist([stamp, *state, *sent, *(odom or NOWHERE), *(motion or NOWHERE), *values])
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

    def has_status(self, status: Status) -> Array:
        return self["status"] == STATUSES.index(status)
