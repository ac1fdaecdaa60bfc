"""Importance sampling from prior × guide.

The prior is a short Gaussian mixture and the guide is a quadratic, so their product can be sampled
exactly, and the weight likelihood × prior / proposal is just likelihood / guide. The samples match the
product's mean and covariance exactly: sampling noise enters only as far as the guide is wrong, and a
direction that a sensor says nothing about passes through any number of updates unchanged.
"""

import math
from statistics import NormalDist

import numpy as np

from ckis_ros.localization.motion import SHARES
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.linalg import cholesky
from ckis_ros.numerics.moments import add_scatter


def normal_tables(seed: int, pairs: int, size: int, tables: int = 61) -> list[Floats]:
    """Latin hypercubes (pairs, size) of standard normals, each to be used with its mirror image."""
    rng = np.random.default_rng(seed)
    levels = [NormalDist().inv_cdf(0.5 + (rank + 0.5) / pairs / 2) for rank in range(pairs)]
    columns = rng.permuted(np.tile(levels, (tables, size, 1)), axis=2) * rng.choice(
        [-1, 1], (tables, size, pairs)
    )
    return [np.ascontiguousarray(table.T) for table in columns]


@compiled
def draw(
    points: Floats,
    weights: Floats,
    mean: Floats,
    covariance: Floats,
    noises: Floats,
    centre: Floats,
    gradient: Floats,
    information: Floats,
    normals: Floats,
    shrink: float,
) -> tuple[Floats, Floats]:
    """States (n, d), and log(prior / proposal / n) at each. Arguments are a Prior's and a Guide's."""
    count, size = points.shape
    kernel_covariance, origin = np.empty((size, size)), np.empty(size)
    for a in range(size):
        origin[a] = centre[a] if a < len(centre) else mean[a]
        for b in range(size):
            kernel_covariance[a, b] = covariance[a, b]
    add_scatter(kernel_covariance, points, weights, mean, -(shrink**2))
    kernels = np.empty((count, size))
    for j in range(count):
        for a in range(size):
            kernels[j, a] = mean[a] - origin[a] + shrink * (points[j, a] - mean[a])

    # The product has a component for each kind of noise and each kernel.
    roots = np.empty((len(noises), size, size))
    centres, masses = np.empty((len(noises) * count, size)), np.empty(len(noises) * count)
    for k in range(len(noises)):
        log_volume = _product_root(kernel_covariance, noises[k], information, roots[k])
        _product_centres(kernels, roots[k], gradient, information, log_volume, k * count, centres, masses)
    peak = -np.inf
    for i in range(len(masses)):
        peak = max(peak, masses[i])
    total = 0.0
    for i in range(len(masses)):
        masses[i] = SHARES[i // count] * weights[i % count] * math.exp(masses[i] - peak)
        total += masses[i]
    for i in range(len(masses)):
        masses[i] /= total

    states = _sample(centres, masses, roots, normals)
    log_ratios = np.empty(len(states))
    level = peak + math.log(total / len(states))
    for i in range(len(states)):
        log_ratios[i] = level - _guide(gradient, information, states, i)
        for a in range(size):
            states[i, a] += origin[a]
    return states, log_ratios


@subroutine
def _guide(gradient: Floats, information: Floats, offsets: Floats, row: int) -> float:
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
            root[a, b] = kernel_covariance[a, b] + (noise[a, b] if a < 3 and b < 3 else 0.0)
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
        log_mass = log_volume + _guide(gradient, information, kernels, j)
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
def _sample(centres: Floats, masses: Floats, roots: Floats, normals: Floats) -> Floats:
    """Mirrored pairs from a mixture, picked systematically, then given its exact mean and covariance."""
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

    states, equal = np.empty((2 * pairs, size)), np.empty(2 * pairs)
    drawn_mean, drawn_covariance = np.zeros(size), np.zeros((size, size))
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
            states[2 * i, a], states[2 * i + 1, a] = (
                centres[component, a] + offset,
                centres[component, a] - offset,
            )
            drawn_mean[a] += centres[component, a] / pairs
        equal[2 * i] = equal[2 * i + 1] = 0.5 / pairs
    add_scatter(drawn_covariance, states, equal, drawn_mean, 1.0)

    wanted, drawn = cholesky(covariance), cholesky(drawn_covariance)
    for a in range(size):  # Whiten in place, a column at a time.
        for i in range(2 * pairs):
            white = states[i, a] - drawn_mean[a]
            for b in range(a):
                white -= drawn[a, b] * states[i, b]
            states[i, a] = white / drawn[a, a]
    for a in range(size - 1, -1, -1):
        for i in range(2 * pairs):
            value = mean[a]
            for b in range(a + 1):
                value += wanted[a, b] * states[i, b]
            states[i, a] = value
    return states
