"""The retained hypotheses, summarised for publishing."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.core.quantiles import mixture_quantiles
from ckis_ros.localization.estimate import Mode, Posterior
from ckis_ros.localization.filter.mixture import SHRINK, Mixture
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.matrices import assign
from ckis_ros.numerics.moments import impose_moments, wrapped


class _Summary(NamedTuple):
    """The first h rows of `poses` and `covariances` are the hypotheses', and the last is the whole's."""

    masses: Floats
    poses: Floats
    covariances: Floats
    quantiles: Floats
    particles: Floats
    weights: Floats


def summarise(
    mixture: Mixture, log_masses: Floats, shared_error: Floats, levels: Floats, is_angle: Array, error: float
) -> Posterior:
    """The first hypothesis is the leader. `shared_error` (dof,) holds variances to add to every one."""
    summary = _summarise(mixture, log_masses, shared_error, levels, is_angle)
    poses, covariances = summary.poses.tolist(), summary.covariances
    modes = tuple(
        [Mode(mass, tuple(poses[i]), covariances[i]) for i, mass in enumerate(summary.masses.tolist())]
    )
    return Posterior(
        pose=modes[0].pose,
        mean=tuple(poses[-1]),
        covariance=covariances[-1],
        quantiles=summary.quantiles,
        particles=summary.particles,
        weights=summary.weights,
        modes=modes,
        compression_error=error,
    )


@compiled
def _summarise(
    mixture: Mixture, log_masses: Floats, shared_error: Floats, levels: Floats, is_angle: Array
) -> _Summary:
    count, dof = len(log_masses), len(is_angle)
    masses, poses, covariances = np.empty(count), np.empty((count + 1, dof)), np.zeros((count + 1, dof, dof))
    total = 0.0
    for row in range(count):
        masses[row] = math.exp(log_masses[row] - log_masses[0])
        total += masses[row]
    for row in range(count):
        masses[row] /= total
        assign(covariances[row], mixture.covariances[row])
        for a in range(dof):
            poses[row, a] = wrapped(mixture.means[row, a]) if is_angle[a] else mixture.means[row, a]
            covariances[row, a, a] += shared_error[a]
    offsets = _pool(masses, poses, covariances, is_angle)

    # The quantiles are those of the smoothed density, which has a Gaussian on each particle.
    particles, weights = np.empty((len(mixture.weights), dof)), np.empty(len(mixture.weights))
    centres, sigmas, quantiles = np.empty(len(weights)), np.empty(len(weights)), np.empty((len(levels), dof))
    for a in range(dof):
        for row in range(count):
            variance = covariances[row, a, a]
            for j in range(mixture.starts[row], mixture.starts[row + 1]):
                shrunk = SHRINK * (mixture.points[j, a] - mixture.means[row, a])
                variance -= mixture.weights[j] * shrunk**2
                centres[j], weights[j] = offsets[row, a] + shrunk, masses[row] * mixture.weights[j]
            for j in range(mixture.starts[row], mixture.starts[row + 1]):
                sigmas[j] = math.sqrt(variance)
        column = mixture_quantiles(centres, sigmas, weights, levels)
        for k in range(len(levels)):
            quantiles[k, a] = poses[count, a] + column[k]

    # The cloud shows the spread that is published, shared error included.
    assign(particles, mixture.points)
    for row in range(count):
        first, end = mixture.starts[row], mixture.starts[row + 1]
        if end - first > dof:
            impose_moments(particles[first:end], mixture.weights[first:end], poses[row], covariances[row])
    for a in range(dof):
        if is_angle[a]:
            for j in range(len(particles)):
                particles[j, a] = wrapped(particles[j, a])
    return _Summary(masses, poses, covariances, quantiles, particles, weights)


@subroutine
def _pool(masses: Floats, poses: Floats, covariances: Floats, is_angle: Array) -> Floats:
    """Fill in the last row of `poses` and `covariances`; return each hypothesis's offset from that mean."""
    count, dof = len(masses), len(is_angle)
    offsets = np.empty((count, dof))
    for a in range(dof):
        along = across = 0.0
        for row in range(count):
            offset = poses[row, a] - poses[0, a]
            along += masses[row] * (math.cos(offset) if is_angle[a] else offset)
            across += masses[row] * math.sin(offset) if is_angle[a] else 0.0
        mean = poses[0, a] + (math.atan2(across, along) if is_angle[a] else along)
        poses[count, a] = wrapped(mean) if is_angle[a] and count > 1 else mean
        for row in range(count):
            offsets[row, a] = wrapped(poses[row, a] - mean) if is_angle[a] else poses[row, a] - mean
    for row in range(count):
        for a in range(dof):
            for b in range(dof):
                spread = covariances[row, a, b] + offsets[row, a] * offsets[row, b]
                covariances[count, a, b] += masses[row] * spread
    return offsets
