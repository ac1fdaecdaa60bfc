"""The filter's belief as a few particles: thinned with its moments kept, then compressed by KOMP."""

import numpy as np
from scipy.spatial.distance import cdist

from ckis_ros.core.filtering.moments import calibration, quadratic_sums, quadratic_terms
from ckis_ros.core.filtering.samples import Samples, inclusion_chances, systematic_rows, tail_preference
from ckis_ros.core.kernels import GaussianKernel
from ckis_ros.core.komp.blocks import Cloud, Subset, choose_order, join
from ckis_ros.core.komp.features import moment_count
from ckis_ros.core.marginals import digests
from ckis_ros.core.particles import Particles
from ckis_ros.core.smoothing import local_metric, whitened
from ckis_ros.numerics.arrays import Floats

#: KOMP chooses among this many times the particles that it may keep.
_CANDIDATES = 4


def summarise(belief: Samples, geometry: GaussianKernel, epsilon: float, max_size: int) -> Particles:
    """At most `max_size` of the states. The result's mean, covariance and quantiles are those of them all."""
    belief = belief.ordered(geometry)
    states, weights = belief.states, belief.weights
    offsets = geometry.offsets(states, geometry.mean(states, weights))
    order = choose_order(None, geometry.periods(states.shape[1]), 0, max_size)
    harmonics = geometry.harmonics(states) if order else states[:, :0]

    columns = np.ascontiguousarray(offsets.T)
    covariance = (columns * weights) @ offsets
    columns /= np.sqrt(covariance.diagonal())[:, None] + 1e-300
    thinned = _thinned(columns, harmonics, weights, _CANDIDATES * max(max_size, 100), order == 2)

    values = harmonics[thinned.rows]
    if (
        order == 1 and 1 + 2 * len(columns) + values.shape[1] <= 0.75 * max_size
    ):  # There is room for the variances.
        values = np.hstack([values, offsets[thinned.rows] ** 2])
    kept = _compressed(offsets[thinned.rows], thinned.weights, values, order, epsilon, max_size)
    points = states[thinned.rows[kept.rows]]
    kernel, marginals = geometry.fitted(points, kept.weights), digests(states, weights)
    known = (covariance + covariance.T) / 2 if order < 2 else None
    return Particles(points, kept.weights, kernel, kept.error, order, None, marginals, known)


def _thinned(scores: Floats, harmonics: Floats, weights: Floats, size: int, crossed: bool) -> Subset:
    """About `size` of ordered points (d, n), or as many more as it takes to keep their moments exactly."""
    sums = np.append(quadratic_sums(scores, weights, crossed), weights @ harmonics)
    sizes = weights * tail_preference(scores)
    while size < len(weights):
        chances = inclusion_chances(sizes, size)
        rows = systematic_rows(chances, 0.5)
        terms = np.vstack([quadratic_terms(scores[:, rows], crossed), harmonics[rows].T])
        kept = weights[rows] / chances[rows]
        kept *= calibration(terms, kept, 1 - chances[rows], sums, 1e-13)
        if kept.min() > 0 and np.allclose(terms @ kept, sums, rtol=0, atol=1e-9):
            return Subset(rows, kept / kept.sum())
        size *= 3
    return Subset(np.arange(len(weights)), weights)


def _compressed(
    offsets: Floats, weights: Floats, values: Floats, order: int, epsilon: float, max_size: int
) -> Subset:
    """KOMP under a kernel with the modes' shape, and the spacing at which `max_size` points cover them."""
    white = whitened(offsets - weights @ offsets, weights)
    typical = np.unique(white[systematic_rows(weights * 80, 0.5)], axis=0)
    transform, reach, modes = local_metric(typical)
    spacing = np.median(reach) * (40 / min(max_size, 250)) ** (1 / white.shape[1])
    kernel = GaussianKernel(1.5 * spacing if len(typical) > 1 else 1.0)
    mapped = white @ transform

    # Each mode keeps its own moments. Together, they would trade their widths for their masses.
    least = int(1.3 * (moment_count(white.shape[1], order) + values.shape[1])) + 4
    modes = modes[: max_size // least]
    labels = cdist(mapped, modes).argmin(axis=1) if len(modes) > 1 else np.zeros(len(weights))
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    parts = []
    for rows in groups:
        share = weights[rows].sum()
        size = least + int((max_size - least * len(groups)) * share) if len(groups) > 1 else max_size
        kept = Cloud(mapped[rows], weights[rows] / share, values[rows], kernel, order, size).reduce(
            epsilon, size
        )
        parts.append(Subset(rows[kept.rows], share * kept.weights, share * kept.error))
    return join(parts)
