"""What a stream keeps of its samples, and how that is carried over to another kernel."""

from dataclasses import dataclass, replace

import numpy as np

from ckis_ros.core.bandwidths import RUNGS, ErrorBounds
from ckis_ros.core.checks import normalise
from ckis_ros.core.kernels import GaussianKernel
from ckis_ros.core.marginals import Digest, mix
from ckis_ros.numerics.arrays import Floats


@dataclass(frozen=True)
class Summary:
    """Some of the stream: normalised particles, their integrands' values, and what they stand for."""

    points: Floats
    weights: Floats
    values: Floats
    log_mass: float
    #: Σ w² of the normalised samples, before any compression.
    squares: float
    marginals: list[Digest]
    bounds: ErrorBounds
    kernel: GaussianKernel
    #: The size of the first dictionary under this kernel, or 0.
    settled_size: int = 0

    @property
    def error(self) -> float:
        return float(self.bounds.ladder[0])

    def joined(self, other: "Summary") -> "Summary":
        shares, log_mass = normalise(np.array([self.log_mass, other.log_mass]))
        return Summary(
            np.vstack([self.points, other.points]),
            np.concatenate([shares[0] * self.weights, shares[1] * other.weights]),
            np.vstack([self.values, other.values]),
            log_mass,
            float(shares**2 @ [self.squares, other.squares]),
            mix(self.marginals, other.marginals, shares),
            self.bounds.mixed(other.bounds, shares),
            self.kernel,
            self.settled_size,
        )

    def under(self, bandwidths: Floats) -> "Summary":
        """The same particles, under a kernel with other `bandwidths`."""
        if np.array_equal(bandwidths, self.kernel.bandwidth):
            return self
        kernel = GaussianKernel(bandwidths, self.kernel.period)
        return replace(self, kernel=kernel, bounds=self.bounds.under(kernel, self.kernel), settled_size=0)

    def suitable_bandwidths(self, newest: int, count: int) -> Floats:
        """The kernel's bandwidths, fitted again on each axis where they have fallen out of step.

        The last `newest` points are the latest of `count` samples. If they are far more spread out than the
        others, and not far lighter, more like them are expected.
        """
        points, weights, present = self.points, self.weights, self.kernel.bandwidth
        default = GaussianKernel(None, self.kernel.period)
        fitted = default.fitted(points, weights).bandwidth
        if newest >= 20 and weights[-newest:].sum() > 0.1 * newest / count:
            recent = default.fitted(points[-newest:], weights[-newest:]).bandwidth
            is_spreading = (recent > 2 * present) & (np.ptp(points[-newest:], axis=0) > 0)
            fitted = np.maximum(fitted, np.where(is_spreading, recent, 0.0))
        is_off = ((fitted > 1.3 * present) | (fitted < present / 3)) & (np.ptp(points, axis=0) > 0)
        return np.where(is_off, fitted, present)


def rescaled(summaries: list[Summary], wanted: Floats, epsilon: float) -> list[Summary]:
    """`summaries` under one kernel, as near to the `wanted` bandwidths as the budget `epsilon` allows.

    A bound carries over best if every axis widens alike, so the least such widening that serves is taken.
    """
    shares, _ = normalise(np.array([summary.log_mass for summary in summaries]))

    def error_of(parts: list[Summary]) -> float:
        return float(shares @ [part.error for part in parts])

    error = error_of(summaries)
    allowed = max(0.8 * epsilon, error) if error < epsilon else 1.5 * error
    present = np.max([summary.kernel.bandwidth for summary in summaries], axis=0)
    for rung in (0.0, *RUNGS):
        candidates = [summary.under(np.maximum(wanted, rung * present)) for summary in summaries]
        if error_of(candidates) <= allowed:
            return candidates
    return [summary.under(present) for summary in summaries]
