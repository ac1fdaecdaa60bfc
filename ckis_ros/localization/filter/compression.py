"""From weighted samples to the few particles that KOMP keeps.

KOMP sees the pose alone. Given the pose, the extras are linear and Gaussian, so they follow it by regression
(Rao-Blackwellisation; Schön, Gustafsson and Nordlund, 2005) and add neither particles nor sampling noise.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.core.step import compress_weighted
from ckis_ros.localization.filter.degeneracy import restore
from ckis_ros.localization.filter.mixture import Mixture, Prior
from ckis_ros.localization.filter.proposal import Guides, Samples
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.matrices import assign, plus, sandwich
from ckis_ros.numerics.moments import impose_moments, regression, weighted_moments

BANDWIDTH = 1.0  #: Of KOMP's kernel, in standard deviations of the hypothesis.


class Compressed(NamedTuple):
    mixture: Mixture  #: A hypothesis for each guide.
    log_evidence: Floats  #: (q,): the log of each one's total weight.
    error: float  #: The largest MMD that KOMP left.


@compiled
def compress(
    samples: Samples, log_likelihoods: Floats, prior: Prior, guides: Guides, budget: float, exact: bool
) -> Compressed:
    """Weigh each guide's samples by likelihood × prior / proposal, and compress them. `samples` is used up.

    If the guides are `exact`, the proposal already has the posterior's mean and covariance, in closed form.
    They then serve as control variates: the weights give the particles their shape, and the sampling noise
    in those two moments is taken out. It would otherwise add up over thousands of weak measurements.
    """
    hypotheses, size, dof = len(guides.rows), samples.states.shape[1], guides.free.shape[1]
    count = len(samples.states) // hypotheses
    points, weights = np.empty((hypotheses * count, size)), np.empty(hypotheses * count)
    starts, log_evidence = np.zeros(hypotheses + 1, np.int64), np.empty(hypotheses)
    means, covariances = np.empty((hypotheses, size)), np.empty((hypotheses, size, size))
    poses, floor, worst = np.empty((count, dof)), np.empty(dof), 0.0
    for a in range(dof):
        floor[a] = 1e-14
    for q in range(hypotheses):
        states = samples.states[q * count : (q + 1) * count]
        log_weights = samples.log_weights[q * count : (q + 1) * count]
        for i in range(count):
            log_weights[i] += log_likelihoods[q * count + i]
        if exact:
            _truncate(log_weights)
        restore(states, log_weights, prior, guides, q)
        assign(poses, states)
        kept, kept_weights, mean, covariance, log_evidence[q], _, error = compress_weighted(
            poses, log_weights, floor, BANDWIDTH, budget, count
        )
        worst = max(worst, error)
        first = starts[q]
        starts[q + 1] = first + len(kept)
        for j in range(len(kept)):
            weights[first + j] = kept_weights[j]
        if exact or size > dof:
            mean, covariance = _with_extras(states, kept, kept_weights, mean, covariance, exact)
            kept = _regress_extras(kept, mean, covariance)
        assign(points[first : starts[q + 1]], kept)
        assign(covariances[q], covariance)
        for a in range(size):
            means[q, a] = mean[a]
    total = starts[hypotheses]
    return Compressed(
        Mixture(points[:total], weights[:total], starts, means, covariances), log_evidence, worst
    )


@subroutine
def _truncate(log_weights: Floats) -> None:
    """Keep each weight within a factor √n of the typical one, after Ionides (2008), so that enough samples
    are left to carry a covariance."""
    total = count = 0.0
    for i in range(len(log_weights)):
        if log_weights[i] > -np.inf:
            total += log_weights[i]
            count += 1
    typical, reach = total / max(count, 1.0), math.log(len(log_weights)) / 2
    for i in range(len(log_weights)):
        low = not log_weights[i] > typical - 2 * reach
        log_weights[i] = typical - 2 * reach if low else min(log_weights[i], typical + reach)


@subroutine
def _with_extras(
    states: Floats, kept: Floats, weights: Floats, pose_mean: Floats, pose_covariance: Floats, exact: bool
) -> tuple[Floats, Floats]:
    """The state's mean and covariance. If `exact`, they are the proposal's, and `kept` takes them on."""
    dof, equal = len(pose_mean), np.empty(len(states))
    for i in range(len(states)):
        equal[i] = 1 / len(states)
    mean, covariance = weighted_moments(states, equal)
    slopes, proposed = regression(covariance, np.arange(dof))
    if exact:
        impose_moments(kept, weights, mean, proposed)
        return mean, covariance
    for a in range(len(mean) - 1, dof - 1, -1):
        for b in range(dof):
            mean[a] += slopes[a, b] * (pose_mean[b] - mean[b])
    for a in range(dof):
        mean[a] = pose_mean[a]
    return mean, plus(covariance, 1.0, sandwich(slopes, plus(pose_covariance, -1.0, proposed)))


@subroutine
def _regress_extras(poses: Floats, mean: Floats, covariance: Floats) -> Floats:
    """Whole states (m, d) for `poses` (m, dof), with each extra at its mean given the pose."""
    slopes, _ = regression(covariance, np.arange(poses.shape[1]))
    points = np.empty((len(poses), len(mean)))
    for j in range(len(poses)):
        for a in range(len(mean)):
            points[j, a] = mean[a]
            for b in range(poses.shape[1]):
                points[j, a] += slopes[a, b] * (poses[j, b] - mean[b])
    return points


@compiled
def add_noise(prior: Prior) -> Mixture:
    """The prior itself, for a step with no measurement. Every row needs more particles than a pose has axes.

    Nothing is drawn. The particles spread out to carry the noise, as in a square-root ensemble filter, so
    each keeps its heading's error and dead reckoning bends the cloud.
    """
    moved, dof = prior.mixture, prior.noises.shape[2]
    points, covariances = np.empty(moved.points.shape), np.empty(moved.covariances.shape)
    for row in range(len(moved.means)):
        covariance = moved.covariances[row]
        for k in range(len(prior.noise_shares)):
            covariance = plus(covariance, prior.noise_shares[k], prior.noises[row, k])
        assign(covariances[row], covariance)
        first, end = moved.starts[row], moved.starts[row + 1]
        poses, pose_covariance = np.empty((end - first, dof)), np.empty((dof, dof))
        assign(poses, moved.points[first:end])
        assign(pose_covariance, covariance)
        impose_moments(poses, moved.weights[first:end], moved.means[row], pose_covariance)
        assign(points[first:end], _regress_extras(poses, moved.means[row], covariance))
    return Mixture(points, moved.weights, moved.starts, moved.means, covariances)
