"""Marginal quantiles that survive compression.

A few particles can carry a distribution's moments, but their own quantiles are coarse steps. So each axis
also keeps a digest: at most SIZE weighted centroids, finest in the tails, as in Dunning's t-digest.
"""

import numpy as np

from ckis_ros.numerics.arrays import Floats

SIZE = 256
#: The most mass over which a quantile passes from one value to the next. A centroid has less.
_WIDEST_RAMP = 0.01

#: Sorted values (k,) and their weights (k,).
Digest = tuple[Floats, Floats]


def digest(values: Floats, weights: Floats) -> Digest:
    """Summarise `values` (n,) with positive `weights` (n,) that sum to 1."""
    order = np.argsort(values)
    values, weights = values[order], weights[order]
    if len(values) <= SIZE:
        return values, weights
    edges = np.sin(np.linspace(0, np.pi / 2, SIZE, endpoint=False)) ** 2
    starts = np.unique(np.searchsorted(np.cumsum(weights) - weights / 2, edges))
    starts = starts[starts < len(values)]
    masses = np.add.reduceat(weights, starts)
    means = np.add.reduceat(weights * values, starts) / masses
    # Rounding must not move a run of equal values.
    return np.clip(means, values[starts], values[np.append(starts[1:], len(values)) - 1]), masses


def digests(points: Floats, weights: Floats) -> list[Digest]:
    return [digest(column, weights) for column in points.T]


def mix(first: list[Digest], second: list[Digest], shares: Floats) -> list[Digest]:
    """The digests of a mixture of two distributions, in proportions `shares` (2,)."""
    mixed = []
    for (values, weights), (more_values, more_weights) in zip(first, second, strict=True):
        masses = np.concatenate([shares[0] * weights, shares[1] * more_weights])
        mixed.append(digest(np.concatenate([values, more_values])[masses > 0], masses[masses > 0]))
    return mixed


def quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """Quantiles of weighted values. Light ones are interpolated; a heavy one holds for most of its mass."""
    order = np.argsort(values, kind="stable")
    values, weights = values[order], weights[order]
    steps = np.cumsum(weights)[:-1, None]
    ramps = np.clip(np.minimum(weights[:-1], weights[1:]), 0, _WIDEST_RAMP)[:, None]
    knots = np.maximum.accumulate(np.append(0, steps + ramps * [-0.5, 0.5]))  # Weights may be signed.
    return np.interp(levels, knots, np.repeat(values, 2)[:-1])
