"""Draws samples from the proposal, which is the prior times a guide.

The prior is a short Gaussian mixture and the guide is a quadratic, so their product can be sampled
exactly, and the weight likelihood × prior / proposal is just likelihood / guide. The samples match the
product's mean and covariance exactly: sampling noise enters only as far as the guide is wrong, and a
direction that a sensor says nothing about passes through any number of updates unchanged.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ckis_ros.localization.filter.mixture import Prior
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.linalg import cholesky
from ckis_ros.numerics.matrices import assign
from ckis_ros.numerics.moments import add_scatter, impose_moments


class Guides(NamedTuple):
    """q quadratics, each of which follows the log-likelihood around one peak of the posterior.

    Over the first k state columns, a guide is gradient·δ - δ·information·δ / 2, with δ = state - centre.
    Each leads to one hypothesis, and every row of the prior has at least one.
    """

    rows: Array  #: (q,): the row of the prior that it is for.
    centres: Floats  #: (q, k)
    gradients: Floats  #: (q, k)
    informations: Floats  #: (q, k, k), positive semi-definite.
    free: Floats  #: (q, dof): a unit vector along which the measurement says nothing, or zeros.


class Samples(NamedTuple):
    """n states for each of q guides, one guide's after another's."""

    states: Floats  #: (q·n, d)
    log_weights: Floats  #: (q·n,): log(prior / proposal / n)


def flat_guides(prior: Prior) -> Guides:
    """For a measurement that says nothing."""
    rows, dof = prior.mixture.size, prior.noises.shape[-1]
    zeros = np.zeros((rows, dof))
    return Guides(
        np.arange(rows), prior.mixture.means[:, :dof].copy(), zeros, np.zeros((rows, dof, dof)), zeros
    )


def normal_tables(seed: int, pairs: int, size: int, tables: int = 61) -> list[Floats]:
    """Latin hypercubes (pairs, size) of standard normals, each to be used with its mirror image."""
    rng = np.random.default_rng(seed)
    levels = [NormalDist().inv_cdf(0.5 + (rank + 0.5) / pairs / 2) for rank in range(pairs)]
    columns = rng.permuted(np.tile(levels, (tables, size, 1)), axis=2) * rng.choice(
        [-1, 1], (tables, size, pairs)
    )
    return [np.ascontiguousarray(table.T) for table in columns]


@compiled
def propose(prior: Prior, guides: Guides, normals: Floats, shrinks: Floats) -> Samples:
    """Twice as many samples for each guide as `normals` has rows. `shrinks` (r,) smooth the prior's rows."""
    count, size = 2 * len(normals), normals.shape[1]
    states, log_weights = np.empty((len(guides.rows) * count, size)), np.empty(len(guides.rows) * count)
    for q in range(len(guides.rows)):
        row, centre = guides.rows[q], guides.centres[q]
        first, end = prior.mixture.starts[row], prior.mixture.starts[row + 1]
        points, weights = prior.mixture.points[first:end], prior.mixture.weights[first:end]
        mean, gradient, information = prior.mixture.means[row], guides.gradients[q], guides.informations[q]

        # The smoothed prior, about the guide's centre.
        kernel_covariance, origin = np.empty((size, size)), np.empty(size)
        assign(kernel_covariance, prior.mixture.covariances[row])
        add_scatter(kernel_covariance, points, weights, mean, -(shrinks[row] ** 2))
        kernels = np.empty((len(points), size))
        for a in range(size):
            origin[a] = centre[a] if a < len(centre) else mean[a]
            for j in range(len(points)):
                kernels[j, a] = mean[a] - origin[a] + shrinks[row] * (points[j, a] - mean[a])

        # Its product with the guide has a component for each kind of noise and each kernel.
        kinds = len(prior.noise_shares)
        roots = np.empty((kinds, size, size))
        centres, masses = np.empty((kinds * len(points), size)), np.empty(kinds * len(points))
        for k in range(kinds):
            volume = _product_root(kernel_covariance, prior.noises[row, k], information, roots[k])
            _product_centres(
                kernels, roots[k], gradient, information, volume, k * len(points), centres, masses
            )
        log_share = _normalise(masses, prior.noise_shares, weights) - math.log(count)

        drawn = states[q * count : (q + 1) * count]
        _sample(centres, masses, roots, normals, drawn)
        for i in range(count):
            log_weights[q * count + i] = log_share - _quadratic(gradient, information, drawn, i)
            for a in range(size):
                drawn[i, a] += origin[a]
    return Samples(states, log_weights)


@subroutine
def _quadratic(gradient: Floats, information: Floats, offsets: Floats, row: int) -> float:
    value = 0.0
    for a in range(len(gradient)):
        slope = gradient[a]
        for b in range(len(gradient)):
            slope -= information[a, b] * offsets[row, b] / 2
        value += slope * offsets[row, a]
    return value


@subroutine
def _product_root(kernel_covariance: Floats, noise: Floats, information: Floats, root: Floats) -> float:
    """Fill `root`, a square root of the covariance of kernel × guide; return the log of the volume kept."""
    size, guided = len(root), len(information)
    for a in range(size):
        for b in range(size):
            root[a, b] = kernel_covariance[a, b] + (noise[a, b] if a < len(noise) and b < len(noise) else 0.0)
    lower = cholesky(root)
    for a in range(size):
        for b in range(a + 1):
            entry = 1.0 if a == b else 0.0
            for i in range(a, guided):
                for j in range(b, guided):
                    entry += lower[i, a] * information[i, j] * lower[j, b]
            root[a, b] = root[b, a] = entry
    gain = cholesky(root)
    volume = 1.0
    for b in range(size):
        volume /= gain[b, b]
        for a in range(size):
            entry = lower[a, b]
            for i in range(b):
                entry -= root[a, i] * gain[b, i]
            root[a, b] = entry / gain[b, b]
    return math.log(volume)


@subroutine
def _product_centres(
    kernels: Floats,
    root: Floats,
    gradient: Floats,
    information: Floats,
    log_volume: float,
    first: int,
    centres: Floats,
    log_masses: Floats,
) -> None:
    """Fill in, from row `first`, where the guide pulls each kernel and the log mass that is left of it."""
    count, size = kernels.shape
    slope = np.empty(len(gradient))
    for j in range(count):
        log_mass = log_volume + _quadratic(gradient, information, kernels, j)
        for a in range(size):
            centres[first + j, a] = kernels[j, a]
        for a in range(len(gradient)):
            slope[a] = gradient[a]
            for b in range(len(gradient)):
                slope[a] -= information[a, b] * kernels[j, b]
        for b in range(size):
            pull = 0.0
            for a in range(len(gradient)):
                pull += root[a, b] * slope[a]
            log_mass += pull * pull / 2
            for a in range(size):
                centres[first + j, a] += root[a, b] * pull
        log_masses[first + j] = log_mass


@subroutine
def _normalise(masses: Floats, shares: Floats, weights: Floats) -> float:
    """Turn the components' log masses into probabilities, and return the log of their total."""
    peak = -np.inf
    for i in range(len(masses)):
        peak = max(peak, masses[i])
    total = 0.0
    for k in range(len(shares)):
        for j in range(len(weights)):
            i = k * len(weights) + j
            masses[i] = shares[k] * weights[j] * math.exp(masses[i] - peak)
            total += masses[i]
    for i in range(len(masses)):
        masses[i] /= total
    return peak + math.log(total)


@subroutine
def _sample(centres: Floats, masses: Floats, roots: Floats, normals: Floats, states: Floats) -> None:
    """Fill `states` with antithetic pairs from a mixture, picked by systematic sampling, and then give them
    its exact mean and covariance."""
    pairs, size = normals.shape
    count = len(masses) // len(roots)
    mean, covariance = np.zeros(size), np.zeros((size, size))
    for k in range(len(roots)):
        share = 0.0
        for i in range(k * count, (k + 1) * count):
            share += masses[i]
            for a in range(size):
                mean[a] += masses[i] * centres[i, a]
        for a in range(size):
            for b in range(a + 1):
                for i in range(size):
                    covariance[a, b] += share * roots[k, a, i] * roots[k, b, i]
    add_scatter(covariance, centres, masses, mean, 1.0)

    equal = np.empty(2 * pairs)
    component, reached = 0, masses[0]
    for i in range(pairs):
        while reached * pairs < i + 0.5 and component < len(masses) - 1:
            component += 1
            reached += masses[component]
        k = component // count
        for a in range(size):
            offset = 0.0
            for b in range(size):
                offset += roots[k, a, b] * normals[i, b]
            states[2 * i, a] = centres[component, a] + offset
            states[2 * i + 1, a] = centres[component, a] - offset
        equal[2 * i] = equal[2 * i + 1] = 0.5 / pairs
    impose_moments(states, equal, mean, covariance)
