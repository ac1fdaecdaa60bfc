"""From particles back to a continuous distribution, with the same mean and covariance.

Adding kernel noise inflates the variance, and shrinking towards the mean to make up for it smears separate
modes together. Here each particle shares its weight among its neighbours, and becomes the Gaussian with the
moments of what it receives. No weight is lost or moved, so the moments are kept, mode by mode.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from ckis_ros.core.kernels import GaussianKernel
from ckis_ros.numerics.arrays import Array, Floats

#: Past this many particles there is no gap to fill, and draws are plain resampling.
_DENSE = 2048
#: How far weight is shared, as a part of the reach. Wider blurs a ring; narrower leaves holes.
_WIDTH = 0.85


def systematic(weights: Floats, count: int, start: float) -> Array:
    """How many of `count` evenly spaced draws fall to each weight, for a `start` in [0, 1)."""
    edges = np.cumsum(weights)
    return np.diff(np.floor(edges / edges[-1] * count + start).astype(int), prepend=0)


def whitened(offsets: Floats, weights: Floats) -> Floats:
    """`offsets` (n, d) from the mean, turned and scaled to unit covariance. Flat directions become 0."""
    spreads = np.sqrt(weights @ offsets**2)
    scaled = offsets / np.where(spreads > 0, spreads, 1.0)
    variances, axes = np.linalg.eigh((scaled.T * weights) @ scaled)
    return scaled @ (axes / np.sqrt(np.where(variances > 1e-12, variances, np.inf)))


def transport(source: Floats, target: Floats) -> Floats:
    """A map (d, d), near the identity, that takes offsets of covariance `source` to covariance `target`."""
    spreads = np.sqrt(target.diagonal()) + 1e-150

    def root(covariance: Floats, power: float) -> Floats:
        variances, axes = np.linalg.eigh(covariance / np.outer(spreads, spreads))
        return axes * np.where(variances > 1e-12, np.maximum(variances, 1e-12) ** power, 0.0) @ axes.T

    return root(source, -0.5) @ root(target, 0.5) * (spreads / spreads[:, None])


def _neighbours(points: Floats, least: int = 0) -> tuple[Floats, Array, Floats]:
    """Distances (m, m), each point's d + 2 nearest and itself (m, k), and the radius (m,) of those."""
    distances, rank = cdist(points, points), min(max(points.shape[1] + 2, least), len(points) - 1)
    nearest = np.argpartition(distances, rank, axis=1)[:, : rank + 1]
    return distances, nearest, distances[np.arange(len(points)), nearest[:, rank]] + 1e-100


def _rounding(offsets: Floats, least: float) -> Floats:
    """A map (d, d) that stretches `offsets` (n, d) until they are round, but by no more than 1 / `least`."""
    variances, axes = np.linalg.eigh(offsets.T @ offsets)
    return axes / np.sqrt(np.maximum(variances / (variances[-1] or 1.0), least**2))


def local_metric(white: Floats) -> tuple[Floats, Floats, Floats]:
    """A map (d, d) that makes the modes of points (m, d) round; under it, each point's reach (m,), and the
    centres (k, d) of the modes that hold a tenth of the points, largest first.

    Whitening leaves even the furthest modes two units apart, and flattens them. This undoes that.
    """
    transform = np.eye(white.shape[1])
    for _ in range(2):  # Round out neighbourhoods, which opens any gaps.
        mapped = white @ transform
        _, nearest, reach = _neighbours(mapped)
        steps = (mapped[nearest] - mapped[:, None]) / reach[:, None, None]
        transform = transform @ _rounding(steps.reshape(-1, white.shape[1]), 0.1)
    distances, _, reach = _neighbours(white @ transform, len(white) // 20)  # Or a line would fall to pieces.
    count, labels = connected_components(distances <= 2 * np.minimum.outer(reach, reach), directed=False)
    centres = np.array([white[labels == label].mean(axis=0) for label in range(count)])
    transform = _rounding(white - centres[labels], 1e-6)
    sizes = np.bincount(labels)
    largest = np.argsort(-sizes)[: np.count_nonzero(sizes >= len(white) / 10)]
    return transform, _neighbours(white @ transform)[2], centres[largest] @ transform


def _sharing(points: Floats, weights: Floats, kernel: GaussianKernel) -> Floats:
    """(m, m): the weight that particle i receives from particle j. Column j sums to weights[j]."""
    white = whitened(kernel.offsets(points, kernel.mean(points, weights)), weights)
    transform, reach, _ = local_metric(white)
    squares = cdist(white @ transform, white @ transform, "sqeuclidean")
    affinity = np.exp(-np.minimum(squares / np.outer(reach, reach) / _WIDTH**2, 200.0))
    scale = np.sqrt(weights)
    for _ in range(10):  # Sinkhorn's iteration, so that each receives about as much as it gives.
        scale = np.sqrt(scale) * np.sqrt(weights / (affinity @ scale))
    return scale[:, None] * affinity * (weights / (affinity @ scale))


def _mixture(points: Floats, weights: Floats, kernel: GaussianKernel) -> tuple[Floats, Floats, Floats]:
    """Masses (m,), means (m, d), and roots R (m, k, d) of the covariances RᵀR."""
    if len(points) > _DENSE:
        return weights, points, np.empty((len(points), 0, points.shape[1]))
    sharing = _sharing(points, weights, kernel)
    masses = sharing.sum(axis=1)
    means, roots = [], []
    for point, received, mass in zip(points, sharing, masses, strict=True):
        shares, offsets = received / (mass or 1.0), kernel.offsets(points, point)
        shift = shares @ offsets
        means.append(point + shift)
        roots.append(np.linalg.qr(np.sqrt(shares)[:, None] * (offsets - shift), mode="r"))
    return masses, np.array(means), np.array(roots)


def draw_smoothed(
    points: Floats, weights: Floats, kernel: GaussianKernel, count: int, rng: np.random.Generator
) -> Floats:
    """(count, d) equally weighted draws, stratified over the components, in random order."""
    masses, means, roots = _mixture(points, weights, kernel)
    sizes = systematic(masses, count, rng.random())
    noise = [rng.standard_normal((size, len(root))) @ root for size, root in zip(sizes, roots, strict=True)]
    return rng.permutation(np.repeat(means, sizes, axis=0) + np.vstack(noise))
