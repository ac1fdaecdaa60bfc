"""Finds the peaks of a posterior whose sensor gives only a log-likelihood.

This is mixture population Monte Carlo (Cappé and others, 2008). Each round draws from a Gaussian mixture,
weighs the draws, and fits the next mixture to them, splitting any component that one Gaussian fits badly.
"""

import math
from collections.abc import Callable
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ckis_ros.numerics.arrays import Array, Floats

_PAIRS, _ROUNDS, _DEEPEST = 512, 10, 3
_FEWEST = 80  # Effective draws. With fewer, the weights are tempered and another round follows.
_PLANAR, _PROBES = 3, 32  # The columns that every state has, and the states at which the others are tried.
_NEARLY_GAUSSIAN = 0.04  # Nats of Kullback-Leibler divergence.


class Peak(NamedTuple):
    """One peak, and the quadratic about the prior's mean that turns the prior into it."""

    state: Floats  #: (d,): its mean.
    gradient: Floats  #: (d,)
    information: Floats  #: (d, d)
    log_evidence: float


class _Gaussian(NamedTuple):
    """In the units that whiten the prior."""

    mass: float
    mean: Floats
    covariance: Floats

    def log_density(self, points: Floats) -> Floats:
        """Less the constant that all Gaussians share."""
        root = np.linalg.cholesky(self.covariance)
        white = (points - self.mean) @ np.linalg.inv(root).T
        return -np.einsum("ni,ni->n", white, white) / 2 - np.log(root.diagonal()).sum()


def find_peaks(
    log_likelihood: Callable[[Floats], Floats], mean: Floats, covariance: Floats, read: Array
) -> list[Peak]:
    """For a Gaussian prior, and a likelihood that depends on no columns but those `read`."""
    if len(read) > _PLANAR:
        read = _heeded(log_likelihood, mean, covariance, read)
    to_axes = np.zeros((len(read), len(mean)))
    to_axes[:, read] = np.linalg.inv(np.linalg.cholesky(covariance[np.ix_(read, read)]))
    axes, normals = to_axes @ covariance, _normals(len(read))
    components = [_Gaussian(1.0, np.zeros(len(read)), np.eye(len(read)))]
    for _ in range(_ROUNDS):
        points = np.concatenate(
            [one.mean + normals @ np.linalg.cholesky(one.covariance).T for one in components]
        )
        log_proposal = np.logaddexp.reduce([one.log_density(points) for one in components])
        log_target = np.nan_to_num(log_likelihood(mean + points @ axes), nan=-1e9, neginf=-1e9)
        log_target -= np.einsum("ni,ni->n", points, points) / 2
        log_weights = log_target - log_proposal
        log_evidence = float(np.logaddexp.reduce(log_weights)) - math.log(len(normals))
        weights, power = _tempered(log_weights)
        whole = _fit(points, weights)
        divergence = weights @ (log_target - whole.log_density(points)) - log_evidence
        gaussian = power == 1.0 and divergence < _NEARLY_GAUSSIAN
        components = [whole] if gaussian else _bisect(points, weights, _DEEPEST)
        if power == 1.0 and 1 / (weights @ weights) > len(normals) / 2:
            break

    peaks = []
    for one in components:
        variances, turn = np.linalg.eigh(one.covariance)
        information = turn * np.maximum(1 / variances - 1, 0.0) @ turn.T
        gradient = to_axes.T @ (one.mean + information @ one.mean)
        log_mass = log_evidence + math.log(one.mass)
        peaks.append(Peak(mean + one.mean @ axes, gradient, to_axes.T @ information @ to_axes, log_mass))
    return peaks


def _heeded(
    log_likelihood: Callable[[Floats], Floats], mean: Floats, covariance: Floats, read: Array
) -> Array:
    """Without the columns that the likelihood ignores, as a planar sensor does the height and the tilt.

    The chance scatter of weighted draws would pass for information about them.
    """
    offsets = _normals(len(read))[:_PROBES] * np.sqrt(covariance[read, read])
    offsets[0, :_PLANAR] = 0.0
    states = np.tile(mean, (1 + len(read) - _PLANAR, _PROBES, 1))
    states[:, :, read[:_PLANAR]] += offsets[:, :_PLANAR]
    for k in range(_PLANAR, len(read)):
        states[1 + k - _PLANAR, :, read[k]] += offsets[:, k]
    values = log_likelihood(states.reshape(-1, len(mean))).reshape(-1, _PROBES)
    heeded = ~np.isclose(values[1:], values[0], rtol=1e-12, atol=0.0, equal_nan=True).all(axis=1)
    return np.append(read[:_PLANAR], read[_PLANAR:][heeded])


@cache
def _normals(size: int) -> Floats:
    """Antithetic quasi-random normals (n, size) with exactly the standard moments. Random ones would invent
    information. They come from Roberts's (2018) additive recurrence."""
    root = 2.0
    for _ in range(40):
        root = (1 + root) ** (1 / (size + 1))
    uniform = (0.5 + np.outer(np.arange(1, _PAIRS + 1), root ** -np.arange(1, size + 1))) % 1
    half = np.vectorize(NormalDist().inv_cdf)(uniform)
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / _PAIRS)).T
    return np.concatenate([half, -half])


def _tempered(log_weights: Floats) -> tuple[Floats, float]:
    """Weights that sum to 1, and the power to which they were raised to leave enough effective draws."""
    power = 1.0
    while True:
        weights = np.exp(power * (log_weights - log_weights.max()))
        weights /= weights.sum()
        if 1 / (weights @ weights) >= _FEWEST:
            return weights, power
        power /= 2


def _fit(points: Floats, weights: Floats) -> _Gaussian:
    mass = float(weights.sum()) + 1e-300
    mean = weights @ points / mass
    covariance = (points - mean).T * weights @ (points - mean) / mass
    return _Gaussian(mass, mean, covariance + (1e-12 + 1e-9 * covariance.trace()) * np.eye(len(mean)))


def _bisect(points: Floats, weights: Floats, depth: int) -> list[_Gaussian]:
    """One Gaussian, or those of two halves if they fit much better."""
    whole = _fit(points, weights)
    shares = weights / whole.mass
    effective = 1 / (shares @ shares)
    if depth == 0 or effective < _FEWEST / 2:
        return [whole]
    # Two peaks show as skew if they are unequal, and as a low kurtosis if they are equal.
    white = (points - whole.mean) @ np.linalg.inv(np.linalg.cholesky(whole.covariance)).T
    squares = shares * np.einsum("ni,ni->n", white, white)
    directions = squares @ white, np.linalg.eigh(white.T * squares @ white)[1][:, 0]
    bar = shares @ whole.log_density(points) + _NEARLY_GAUSSIAN + 2 * len(whole.mean) / effective
    best = None
    for direction in directions:
        belongs = (white @ direction > 0).astype(float)
        for _ in range(8):  # Expectation-maximisation.
            halves = _fit(points, shares * belongs), _fit(points, shares * (1 - belongs))
            first, second = (math.log(half.mass) + half.log_density(points) for half in halves)
            total = np.logaddexp(first, second)
            belongs = np.exp(first - total)
        parts = shares * belongs, shares * (1 - belongs)
        if shares @ total > bar and all(part.sum() ** 2 > 10 * (part @ part) for part in parts):
            bar, best = shares @ total, belongs
    if best is None:
        return [whole]
    return [*_bisect(points, weights * best, depth - 1), *_bisect(points, weights * (1 - best), depth - 1)]
