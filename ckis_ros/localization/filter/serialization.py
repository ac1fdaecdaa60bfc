"""Hypotheses as plain JSON values, and back."""

from functools import reduce
from typing import Any

import numpy as np

from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.filter.mixture import MAX_HYPOTHESES, Mixture, join
from ckis_ros.numerics.arrays import Floats


def export(mixture: Mixture, log_masses: Floats, layout: StateLayout) -> dict[str, Any]:
    entries = [
        {
            "log_mass": float(log_masses[row]),
            "points": mixture.points[first:end].tolist(),
            "weights": mixture.weights[first:end].tolist(),
            "mean": mixture.means[row].tolist(),
            "covariance": mixture.covariances[row].tolist(),
        }
        for row, (first, end) in enumerate(zip(mixture.starts[:-1], mixture.starts[1:], strict=True))
    ]
    return {"extras": layout.names, "hypotheses": entries}


def restore(exported: Any, layout: StateLayout) -> tuple[Mixture, Floats]:
    """The hypotheses and their log masses. Raises KeyError, TypeError or ValueError if it is malformed.

    If the sensors' extras have changed since, they start afresh and each pose stays.
    """
    dof, entries = layout.space.dof, exported["hypotheses"]
    if not 0 < len(entries) <= MAX_HYPOTHESES:
        raise ValueError(f"{len(entries)} hypotheses")
    mixture = reduce(join, [_hypothesis(entry, dof + len(exported["extras"])) for entry in entries])
    log_masses = np.array([float(entry["log_mass"]) for entry in entries])
    if not np.isfinite(log_masses).all():
        raise ValueError("a mass that is not finite")
    if exported["extras"] != layout.names:
        mixture = layout.hypotheses(mixture.means[:, :dof], mixture.covariances[:, :dof, :dof])
    return mixture, log_masses


def _hypothesis(entry: Any, size: int) -> Mixture:
    arrays = [np.array(entry[name], np.float64) for name in ("points", "weights", "mean", "covariance")]
    points, weights, mean, covariance = arrays
    if [array.shape for array in arrays] != [(weights.size, size), (weights.size,), (size,), (size, size)]:
        raise ValueError("arrays of the wrong shape")
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("a value that is not finite")
    if (weights < 0).any() or abs(weights.sum() - 1) > 1e-6:
        raise ValueError("weights that don't sum to 1")
    scatter = (points - mean).T * weights @ (points - mean)
    if np.linalg.eigvalsh(covariance - 0.9 * scatter).min() < -1e-9:
        raise ValueError("a covariance smaller than that of its points")
    return Mixture(points, weights, np.array([0, len(weights)]), mean[None], covariance[None])
