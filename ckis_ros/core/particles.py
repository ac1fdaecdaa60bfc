"""A distribution as weighted points."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ckis_ros.core.checks import Integrand, as_count, as_floats, as_points, evaluate
from ckis_ros.core.kernels import GaussianKernel, kernel_sums
from ckis_ros.core.marginals import Digest, quantiles
from ckis_ros.core.smoothing import draw_smoothed, transport
from ckis_ros.errors import InputError
from ckis_ros.numerics.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class Particles:
    """What `compress` returns, and what samplers and filters hold as their `posterior`."""

    #: (m, d): some of the input's points, unmoved.
    points: Floats
    #: (m,), summing to 1. Positive, except from `PublishedCKIS`.
    weights: Floats
    kernel: GaussianKernel
    #: A bound on the MMD under `kernel` to the normalised input.
    error: float = 0.0
    #: The order of the input's moments that is kept exactly: 0 mass, 1 mean, 2 covariance.
    moments: int = 2
    #: (m,): where `points` stood in the input of `compress`.
    indices: Array | None = field(default=None, repr=False)
    #: The input's distribution along each axis, for `quantile`. None: that of the points themselves.
    marginals: list[Digest] | None = field(default=None, repr=False)
    #: The input's covariance, if it is known and the points are too few to carry it.
    known_covariance: Floats | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        return f"<Particles: {len(self)} in {self.points.shape[1]}-D, error {self.error:.3g}>"

    @property
    def mean(self) -> Floats:
        """(d,). Circular along an axis that wraps."""
        return self.kernel.mean(self.points, self.weights)

    @property
    def covariance(self) -> Floats:
        """(d, d), about `mean`, with no small-sample correction."""
        return self._own_covariance() if self.known_covariance is None else self.known_covariance.copy()

    def _own_covariance(self) -> Floats:
        offsets = self.kernel.offsets(self.points, self.mean)
        covariance = (offsets.T * self.weights) @ offsets
        return (covariance + covariance.T) / 2

    def expect(self, function: Integrand) -> Any:
        """The expectation of a function that maps points (m, d) to (m,), or to (m, ...) for an array."""
        return np.tensordot(self.weights, evaluate(function, self.points, "the function"), 1)[()]

    def quantile(self, q: ArrayLike) -> Floats:
        """Marginal quantiles: (d,) for one level in [0, 1], (k, d) for k levels.

        Along an axis that wraps they lie within half a period of `mean`, in rising order.
        """
        levels = as_floats(q, "quantile levels")
        if not np.all((levels >= 0) & (levels <= 1)):
            raise InputError(f"quantile levels must lie in [0, 1], not {q!r}")
        marginals = self.marginals or [(column, self.weights) for column in self.points.T]
        periods = self.kernel.periods(len(marginals))
        columns = []
        for (values, weights), centre, period in zip(marginals, self.mean, periods, strict=True):
            turns = np.round((values - centre) / period) if period else 0.0
            columns.append(quantiles(values - period * turns, weights, levels))
        return np.stack(columns, axis=-1)

    def density(self, at: ArrayLike) -> Floats:
        """The kernel density estimate (n,) at points (n, d), with `kernel` scaled to integrate to 1."""
        dimensions, origin = self.points.shape[1], self.points[0]
        where = self.kernel.embed(as_points(at, dimensions) - origin)
        sums = kernel_sums(self.kernel.embed(self.points - origin), self.weights, where)
        return sums / self.kernel.volumes(dimensions).prod()

    def sample(self, size: int, seed: int | np.random.Generator | None = None) -> Floats:
        """(size, d) new points from a smooth mixture that has this mean and covariance."""
        if self.weights.min() < 0:
            raise InputError("particles with negative weights cannot be sampled")
        rng = np.random.default_rng(seed)
        draws = draw_smoothed(self.points, self.weights, self.kernel, as_count(size, "size", 0), rng)
        if self.known_covariance is None:
            return draws
        recolouring = transport(self._own_covariance(), self.known_covariance)
        return self.mean + self.kernel.offsets(draws, self.mean) @ recolouring
