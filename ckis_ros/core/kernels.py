"""The kernel that measures compression error."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import i0e

from ckis_ros.core.checks import as_floats, as_points, as_weights
from ckis_ros.core.marginals import quantiles
from ckis_ros.errors import InputError
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled
from ckis_ros.numerics.vector_loops import AXES, LANES, add_kernel, zeros

_TILE = 1024  # Points whose coordinates stay in the processor's cache.


def as_table(columns: Floats, row_multiple: int = 1) -> Floats:
    """(n, k) transposed and padded with zeros, as the compiled loops want it."""
    count, rows = columns.shape
    table = np.zeros((rows + -rows % row_multiple, count + -count % LANES))
    table[:rows, :count] = columns.T
    return table


@compiled
def _sums(coordinates: Floats, width: int, weights: Floats) -> Floats:
    out, probe, scratch = zeros(width), zeros(width), zeros(width)
    for j in range(len(weights)):
        add_kernel(coordinates, width + j, weights[j], width, out, probe, scratch)
    return out


def kernel_sums(centres: Floats, weights: Floats, at: Floats) -> Floats:
    """Σ weights[j] exp(-|at[i] - centres[j]|² / 2) for each i."""
    sums, centre_table = np.empty(len(at)), as_table(centres, AXES)
    for start in range(0, len(at), _TILE):
        tile = at[start : start + _TILE]
        table = as_table(tile, AXES)
        sums[start : start + _TILE] = _sums(np.hstack([table, centre_table]), table.shape[1], weights)[
            : len(tile)
        ]
    return sums


def kernel_norm(coordinates: Floats, weights: Floats) -> float:
    """sqrt(weights @ K @ weights) for the unit Gaussian kernel, in O(n²) time and O(n) memory."""
    total = 0.0
    for start in range(0, len(weights), _TILE):
        stop = start + _TILE
        mirrored = np.concatenate([2 * weights[:start], weights[start:stop]])
        sums = kernel_sums(coordinates[:stop], mirrored, coordinates[start:stop])
        total += float(weights[start:stop] @ sums)
    return math.sqrt(max(total, 0.0))


class GaussianKernel:
    """k(x, y) = exp(-|x - y|² / (2·bandwidth²)).

    `bandwidth` is a number, one for each axis, or None to choose it from the data (see `fitted`).
    `period` is a number, or one for each axis with None for those that don't wrap. Along an axis that
    wraps, distance is the chord of a circle of that circumference.
    """

    def __init__(
        self, bandwidth: ArrayLike | None = None, period: float | Sequence[float | None] | None = None
    ) -> None:
        widths: Any = None if bandwidth is None else as_floats(bandwidth, "bandwidth")
        usable = widths is None or (
            widths.ndim < 2 and widths.size and np.all((widths > 0) & (widths < np.inf))
        )
        if not usable:
            raise InputError(f"bandwidth must be a positive number, or one for each axis: {bandwidth!r}")
        self.bandwidth: Any = widths if widths is None or widths.ndim else float(widths)
        periods = as_floats(period, "period")  # None becomes NaN.
        if periods.ndim > 1 or np.any(periods <= 0):
            raise InputError(f"period must be positive, or None for an axis that doesn't wrap: {period!r}")
        self.period = period
        self._periods = np.where(np.isfinite(periods), periods, 0.0)

    def __repr__(self) -> str:
        period = "" if self.period is None else f", period={self.period!r}"
        return f"GaussianKernel(bandwidth={np.asarray(self.bandwidth).tolist()!r}{period})"

    def __call__(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """The matrix (n, m) of k between `x` (n, d) and `y` (m, d)."""
        first = as_points(x, name="x")
        second = as_points(y, first.shape[1], "y")
        origin = first[:1].sum(axis=0)
        return np.exp(-0.5 * cdist(self.embed(first - origin), self.embed(second - origin), "sqeuclidean"))

    def mmd(
        self, x: ArrayLike, x_weights: ArrayLike | None, y: ArrayLike, y_weights: ArrayLike | None
    ) -> float:
        """The exact maximum mean discrepancy between two weighted sets, each normalised. Quadratic time."""
        first = as_points(x, name="x")
        second = as_points(y, first.shape[1], "y")
        signed = np.concatenate([as_weights(x_weights, len(first)), -as_weights(y_weights, len(second))])
        return kernel_norm(self.embed(np.vstack([first, second]) - second[0]), signed)

    def fitted(self, points: Floats, weights: Floats) -> "GaussianKernel":
        """This kernel, or if it has no bandwidth, one with (d + 1) / 4 times each axis's robust spread."""
        if self.bandwidth is not None:
            return self
        while weights.sum() ** 2 < min(20, len(weights) / 2) * (weights @ weights):
            weights = np.maximum(np.sqrt(weights), 1e-150)  # A few dominant points say nothing of the spread.
        weights = weights / weights.sum()
        widths = []
        for column in self.offsets(points, self.mean(points, weights)).T:
            low, high = quantiles(column, weights, np.array([0.16, 0.84]))
            widths.append((high - low) / 2 or np.ptp(column) / 2 or 1.0)
        return GaussianKernel(np.array(widths) * (len(widths) + 1) / 4, self.period)

    def bandwidths(self, dimensions: int) -> Floats:
        if self.bandwidth is None:
            raise InputError("this kernel has no bandwidth yet: give one, or use the kernel of a result")
        return _per_axis(np.asarray(self.bandwidth), dimensions, "bandwidth")

    def periods(self, dimensions: int) -> Floats:
        """(d,), with 0 for an axis that doesn't wrap."""
        return _per_axis(self._periods, dimensions, "period")

    def volumes(self, dimensions: int, widening: Floats | float = 1.0) -> Floats:
        """The integral of k along each axis (d,). Divided by their product, k is a density."""
        widths, periods = widening * self.bandwidths(dimensions), self.periods(dimensions)
        circle = periods * i0e((periods / (2 * np.pi * widths)) ** 2)
        return np.where(periods > 0, circle, math.sqrt(2 * math.pi) * widths)

    def embed(self, points: Floats) -> Floats:
        """Coordinates in which this is the unit Gaussian kernel. An axis that wraps takes two."""
        widths, periods = self.bandwidths(points.shape[1]), self.periods(points.shape[1])
        wraps = periods > 0
        if not wraps.any():
            return points / widths
        radii = np.tile(periods[wraps] / (2 * np.pi * widths[wraps]), 2)
        return np.hstack([points[:, ~wraps] / widths[~wraps], radii * self.harmonics(points)])

    def harmonics(self, points: Floats) -> Floats:
        """The cosines, then the sines, of the axes that wrap."""
        periods = self.periods(points.shape[1])
        angles = points[:, periods > 0] * (2 * np.pi / periods[periods > 0])
        return np.hstack([np.cos(angles), np.sin(angles)])

    def mean(self, points: Floats, weights: Floats) -> Floats:
        """The weighted mean (d,); along an axis that wraps, the circular mean, within half a period of 0."""
        origin = points[np.argmax(weights)]
        mean, periods = origin + weights @ (points - origin), self.periods(points.shape[1])
        if periods.any():
            cosines, sines = np.split(weights @ self.harmonics(points), 2)
            mean[periods > 0] = np.arctan2(sines, cosines) * periods[periods > 0] / (2 * np.pi)
        return mean

    def offsets(self, points: Floats, origin: Floats) -> Floats:
        """points - origin, the short way round on axes that wrap."""
        offsets, periods = points - origin, self.periods(points.shape[-1])
        for axis in np.flatnonzero(periods):
            offsets[..., axis] -= periods[axis] * np.round(offsets[..., axis] / periods[axis])
        return offsets


def _per_axis(values: Floats, dimensions: int, name: str) -> Floats:
    if values.ndim == 0:
        return np.full(dimensions, values)
    if len(values) != dimensions:
        raise InputError(f"the kernel's {name} has {len(values)} axes, but the points have {dimensions}")
    return values


def as_kernel(kernel: GaussianKernel | None) -> GaussianKernel:
    if kernel is not None and not isinstance(kernel, GaussianKernel):
        raise InputError(f"kernel must be a GaussianKernel or None, not {type(kernel).__name__}")
    return kernel or GaussianKernel()
