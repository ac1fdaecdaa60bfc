"""Compresses a prediction to the states that are worth a call of the likelihood.

A small pilot sample is weighed first, and a quadratic is fitted to its log-likelihood. States are then kept
with chances in proportion to weight × that fit, and their weights are divided by those chances. This is
two-phase sampling with Horvitz-Thompson weights: a poor fit costs precision, and adds no bias.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ckis_ros.core.filtering.moments import MAX_CROSSED, calibration, pairs, quadratic_sums, quadratic_terms
from ckis_ros.core.filtering.samples import (
    Samples,
    hilbert_order,
    inclusion_chances,
    systematic_rows,
    tail_preference,
)
from ckis_ros.core.filtering.tempering import power_leaving
from ckis_ros.core.kernels import GaussianKernel
from ckis_ros.numerics.arrays import Array, Floats, Singles

LogLikelihood = Callable[[Floats], Floats]

_PILOT_SHARE = 1 / 20
_LARGEST_PILOT = 1000
#: The share of the states that are chosen by weight alone is whichever of these suits the pilot best.
_UNGUIDED = np.array([0.15, 0.4, 1.0], np.float32)


class Screened(NamedTuple):
    #: In order along the Hilbert curve.
    samples: Samples
    #: The log of what their weights summed to. The sum is 1 on average, and the evidence needs it.
    log_mass: float


def screen(
    prediction: Samples,
    likelihood: LogLikelihood,
    calls: int,
    geometry: GaussianKernel,
    rng: np.random.Generator,
) -> Screened:
    """States that stand for `prediction`. With the pilot, they number about `calls`."""
    if len(prediction) <= calls:
        return Screened(prediction, 0.0)
    scores = prediction.standardised(geometry)
    order = hilbert_order(scores)

    guessed = prediction.weights.astype(np.float32) + np.float32(1e-30)  # The posterior, as the pilot has it.
    pilot_size = min(int(_PILOT_SHARE * calls), _LARGEST_PILOT)
    if pilot_size >= 4 * (2 * len(scores) + 1):
        pilot = order[systematic_rows(prediction.weights.take(order) * pilot_size, rng.random())]
        guessed *= _guide(scores, guessed, pilot, likelihood(prediction.states[pilot]))
        calls -= len(pilot)

    chances = inclusion_chances((guessed * tail_preference(scores)).take(order).astype(float), calls)
    chosen = systematic_rows(chances, rng.random())
    rows, chances = order[chosen], chances[chosen]
    weights = prediction.weights[rows] / chances

    crossed = len(scores) <= MAX_CROSSED
    terms = quadratic_terms(scores.take(rows, axis=1), crossed)
    if len(rows) >= 30 * len(terms):  # Calibration has a bias of the order of their ratio.
        sums, singles = quadratic_sums(scores, guessed, crossed), chances.astype(np.float32)
        weights *= np.clip(calibration(terms, guessed[rows] / singles, 1 - singles, sums, 1e-4), 0.3, 3.0)
    return Screened(prediction.take(rows, weights, True), float(np.log(weights.sum())))


def _guide(scores: Singles, weights: Singles, pilot: Array, logs: Floats) -> Singles:
    """A positive stand-in (n,) for the likelihood, of mean 1, given its `logs` at the rows `pilot`."""
    possible = logs > -np.inf
    if np.count_nonzero(possible) < len(pilot) / 4:
        return np.ones_like(weights)
    pilot, logs = pilot[possible], np.maximum(logs[possible] - logs.max(), -1e12)
    fit = np.exp(np.clip(_fitted_quadratic(scores[:, pilot].astype(float), logs, scores), -30, 2))
    fit /= weights @ fit
    # The variance of an importance sampler goes as the mean of likelihood² / proposal.
    guides = np.outer(1 - _UNGUIDED, fit[pilot]) + _UNGUIDED[:, None]
    unguided = _UNGUIDED[np.argmin((1 / guides) @ np.exp(2 * logs))]
    return (1 - unguided) * fit + unguided


def _fitted_quadratic(points: Floats, logs: Floats, at: Singles) -> Singles:
    """A least-squares fit to `logs` at `points` (d, m), best where they are high, evaluated `at` (d, n)."""
    axes, count = points.shape
    crossed = 3 * (axes + 1) * (axes + 2) <= count
    terms = quadratic_terms(points, crossed)
    weighted = terms * np.exp(power_leaving(0.3, logs, 1.0) * logs)
    gram = weighted @ terms.T
    gram[np.diag_indices(len(gram))] += 1e-9 * gram.diagonal() + 1e-6
    coefficients = np.linalg.solve(gram, weighted @ logs).astype(np.float32)

    curvature = np.zeros((axes, axes), np.float32)
    curvature[pairs(axes, crossed)] = coefficients[axes + 1 :]
    slopes = curvature @ at if axes > 1 else curvature * at
    slopes += coefficients[1 : axes + 1, None]
    return np.einsum("an,an->n", slopes, at) + coefficients[0]
