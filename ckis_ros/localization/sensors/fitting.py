"""A guide for a sensor that gives only its log-likelihood, by adaptive quadrature."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ckis_ros.numerics.arrays import Array, Floats

_ROUNDS = 8
_ENOUGH = 0.5  # The effective share of the nodes.


@cache
def _nodes(size: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite nodes (n, size) and their weights. Random ones would invent information."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(max(int(700 ** (1 / size)), 3))
    indices = np.indices((len(nodes),) * size).reshape(size, -1).T
    return nodes[indices], (weights / weights.sum())[indices].prod(axis=1)


def fit_guide(
    log_likelihood: Callable[[Floats], Floats], mean: Floats, covariance: Floats, read: Array
) -> tuple[Floats, Floats, Floats, float]:
    """The Gaussian factor that takes a Gaussian prior to the posterior's moments in the columns `read`.

    Returns the posterior's mean (d,), the factor's gradient (d,) and information (d, d) about the prior's
    mean, and the log evidence.
    """
    to_axes = np.zeros((len(read), len(mean)))
    to_axes[:, read] = np.linalg.inv(np.linalg.cholesky(covariance[np.ix_(read, read)]))
    axes, (normals, shares) = to_axes @ covariance, _nodes(len(read))
    centre, turn, variances = np.zeros(len(read)), np.eye(len(read)), np.ones(len(read))
    for _ in range(_ROUNDS):
        samples = centre + normals * np.sqrt(variances) @ turn.T
        log_weights = np.nan_to_num(log_likelihood(mean + samples @ axes), nan=-1e9, neginf=-1e9)
        log_weights += ((normals**2).sum(1) - (samples**2).sum(1) + np.log(variances).sum()) / 2
        weights = shares * np.exp(log_weights - log_weights.max())
        evidence = log_weights.max() + math.log(weights.sum())
        weights /= weights.sum()
        enough = 1 / (weights**2 / shares).sum() > _ENOUGH
        centre, proposed = weights @ samples, turn * variances @ turn.T
        scatter = (samples - centre).T * weights @ (samples - centre)
        # A few heavy nodes understate the spread, so until there are enough it shrinks by steps.
        variances, turn = np.linalg.eigh(scatter if enough else scatter + proposed / 8)
        if enough:
            break
    information = turn * np.maximum(1 / variances - 1, 0.0) @ turn.T
    gradient = to_axes.T @ (centre + information @ centre)
    return mean + centre @ axes, gradient, to_axes.T @ information @ to_axes, evidence
