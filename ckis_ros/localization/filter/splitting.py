"""A hypothesis that is too wide to stay nearly Gaussian through an update becomes several narrower ones.

This is Gaussian-sum splitting (Alspach and Sorenson, 1972).
"""

import math

import numpy as np

from ckis_ros.geometry.space import YAW
from ckis_ros.localization.filter.mixture import Mixture, Prior, gaussians
from ckis_ros.numerics.arrays import Array, Floats

HEADINGS = 8  #: This many hypotheses stand for an unknown heading,
HEADING_SIGMA = math.pi / HEADINGS  #: each this wide.
WIDEST_YAW = 0.55  #: A standard deviation. Driving would bend anything wider into a crescent.

_SHARES = np.array([1, 4, 6, 4, 1]) / 16
_NARROWING = 0.45  # A part's standard deviation along the axis, relative to the whole's.
PARTS = len(_SHARES)


def split(prior: Prior, rows: Array, axes: Floats) -> Prior:
    """The parts of those rows, which together keep their mean and covariance.

    Each is cut along its axis (d,), which is a column of a square root of its covariance.
    """
    means, covariances, log_shares, origins = [], [], [], []
    for row, axis, covariance in zip(rows, axes, prior.total_covariances()[rows], strict=True):
        mean = prior.mixture.means[row]
        if covariance[YAW, YAW] > (WIDEST_YAW / _NARROWING) ** 2:
            turns = (np.arange(HEADINGS) - HEADINGS // 2) * math.tau / HEADINGS
            windings = turns + math.tau * np.arange(-3, 4)[:, None]
            shares = np.exp(-(windings**2) / 2 / covariance[YAW, YAW]).sum(axis=0)
            parts = _turned(mean, covariance, turns)
        else:
            step, shares = axis * math.sqrt(1 - _NARROWING**2), _SHARES
            centres = mean + np.outer(np.arange(PARTS) - PARTS // 2, step)
            parts = gaussians(centres, np.tile(covariance - np.outer(step, step), (PARTS, 1, 1)))
        means.append(parts.means)
        covariances.append(parts.covariances)
        log_shares.append(prior.log_shares[row] + np.log(shares / shares.sum()))
        origins += [row] * len(shares)
    return Prior(
        gaussians(np.concatenate(means), np.concatenate(covariances)),
        np.zeros_like(prior.noises[origins]),
        prior.noise_shares,
        prior.parents[origins],
        np.concatenate(log_shares),
    )


def other_headings(given: Mixture) -> Mixture:
    """Hypotheses at the position of a given pose, facing the ways that it doesn't."""
    return _turned(given.means[0], given.covariances[0], np.arange(2, HEADINGS - 1) * math.tau / HEADINGS)


def _turned(mean: Floats, covariance: Floats, turns: Floats) -> Mixture:
    means, covariances = np.tile(mean, (len(turns), 1)), np.tile(covariance, (len(turns), 1, 1))
    means[:, YAW] += turns
    covariances[:, YAW, :] = covariances[:, :, YAW] = 0.0
    covariances[:, YAW, YAW] = HEADING_SIGMA**2
    return gaussians(means, covariances)
