"""Compress a weighted cloud in one call."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ckis_ros.core.checks import (
    Integrand,
    as_budget,
    as_count,
    as_integrands,
    as_log_weights,
    as_points,
    as_weights,
    evaluate_all,
    normalise,
)
from ckis_ros.core.kernels import GaussianKernel, as_kernel
from ckis_ros.core.komp.blocks import Cloud
from ckis_ros.core.marginals import digests
from ckis_ros.core.particles import Particles
from ckis_ros.errors import InputError

DEFAULT_EPSILON = 0.01


def compress(
    points: ArrayLike,
    weights: ArrayLike | None = None,
    kernel: GaussianKernel | None = None,
    epsilon: float | None = None,
    max_size: int | None = None,
    *,
    log_weights: ArrayLike | None = None,
    integrands: Integrand | Sequence[Integrand] = (),
    moments: int | None = None,
) -> Particles:
    """A few of `points` (n, d), reweighted to stand for them all. The same input gives the same result.

    Args:
        weights: (n,), non-negative, in any scale. Or give `log_weights`; with neither they are equal.
        kernel: measures the error. By default its bandwidth is chosen from the data.
        epsilon: the MMD allowed: 0.01 if there is no `max_size`. 0 keeps every point that has weight.
        max_size: the most points to keep. It outranks `epsilon`; the result's `error` tells what was reached.
        integrands: functions from (n, d) to (n,) whose expectations are kept exactly.
        moments: 0 keeps the mass, 1 also the mean, 2 also the covariance. By default, the highest that fits.
    """
    cloud_points, kernel = as_points(points), as_kernel(kernel)
    if len(cloud_points) == 0:
        raise InputError("there are no points to compress")
    if log_weights is None:
        cloud_weights = as_weights(weights, len(cloud_points))
    elif weights is None:
        cloud_weights, _ = normalise(as_log_weights(log_weights, len(cloud_points)))
    else:
        raise InputError("give weights or log_weights, not both")
    max_size = None if max_size is None else as_count(max_size, "max_size")
    epsilon = (0.0 if max_size else DEFAULT_EPSILON) if epsilon is None else as_budget(epsilon)

    rows = np.flatnonzero(cloud_weights)
    cloud_points, cloud_weights = cloud_points[rows], cloud_weights[rows]
    kernel = kernel.fitted(cloud_points, cloud_weights)
    values = evaluate_all(as_integrands(integrands), cloud_points)
    cloud = Cloud(cloud_points, cloud_weights, values, kernel, moments, max_size)
    kept = cloud.reduce(epsilon, max_size)
    marginals = digests(cloud_points, cloud_weights) if len(kept) < len(rows) else None
    return Particles(
        cloud_points[kept.rows], kept.weights, kernel, kept.error, cloud.order, rows[kept.rows], marginals
    )
