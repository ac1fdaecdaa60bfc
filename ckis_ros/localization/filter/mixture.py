"""The posterior's hypotheses, in flat arrays, so that each step is one compiled call over all of them."""

from typing import NamedTuple

import numpy as np

from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled

#: Particles become a density by Liu and West's (2001) kernel smoothing: they shrink towards their mean by
#: this factor, and each carries a Gaussian that makes up the rest of the covariance.
SHRINK = 0.85

MAX_HYPOTHESES = 256


class Mixture(NamedTuple):
    """h hypotheses over d state columns, with p particles in all. Their masses are kept by `trust`.

    A hypothesis is one mode of the posterior: a few weighted particles, with the mean and covariance that
    they stand for. Its angles are unwrapped about its mean. The arrays are never changed once it is made.
    """

    points: Floats  #: (p, d). Hypothesis i owns the rows from starts[i] up to starts[i + 1].
    weights: Floats  #: (p,), summing to 1 within each hypothesis.
    starts: Array  #: (h + 1,)
    means: Floats  #: (h, d)
    covariances: Floats  #: (h, d, d): at least that of the particles.

    @property
    def size(self) -> int:
        """The number of hypotheses."""
        return len(self.means)


class Prior(NamedTuple):
    """Hypotheses that have moved, and await a measurement. Each is a row of `mixture` plus motion noise."""

    mixture: Mixture
    noises: Floats  #: (r, k, dof, dof): a row's pose noise is a mixture of k Gaussians, the widest last.
    noise_shares: Floats  #: (k,)
    parents: Array  #: (r,): the hypothesis that each row descends from.
    log_shares: Floats  #: (r,): its share of that hypothesis's mass.

    def select(self, rows: Array) -> "Prior":
        return Prior(
            take(self.mixture, rows),
            self.noises[rows],
            self.noise_shares,
            self.parents[rows],
            self.log_shares[rows],
        )

    def followed_by(self, other: "Prior") -> "Prior":
        """The rows of both, which must have the same kinds of noise."""
        return Prior(
            join(self.mixture, other.mixture),
            np.concatenate([self.noises, other.noises]),
            self.noise_shares,
            np.concatenate([self.parents, other.parents]),
            np.concatenate([self.log_shares, other.log_shares]),
        )

    def mean_noises(self) -> Floats:
        """(r, dof, dof): the covariance of each row's noise."""
        return np.einsum("k,rkab->rab", self.noise_shares, self.noises)

    def total_covariances(self) -> Floats:
        """(r, d, d), with the noise."""
        dof, total = self.noises.shape[-1], self.mixture.covariances.copy()
        total[:, :dof, :dof] += self.mean_noises()
        return total


def gaussians(means: Floats, covariances: Floats) -> Mixture:
    """Hypotheses of one particle each."""
    return Mixture(means.copy(), np.ones(len(means)), np.arange(len(means) + 1), means, covariances)


def join(first: Mixture, second: Mixture) -> Mixture:
    return Mixture(
        np.concatenate([first.points, second.points]),
        np.concatenate([first.weights, second.weights]),
        np.concatenate([first.starts, second.starts[1:] + first.starts[-1]]),
        np.concatenate([first.means, second.means]),
        np.concatenate([first.covariances, second.covariances]),
    )


def take(mixture: Mixture, rows: Array) -> Mixture:
    """The hypotheses with these indices, in that order."""
    particles, starts = _particles_of(mixture.starts, rows)
    return Mixture(
        mixture.points[particles],
        mixture.weights[particles],
        starts,
        mixture.means[rows],
        mixture.covariances[rows],
    )


@compiled
def _particles_of(starts: Array, rows: Array) -> tuple[Array, Array]:
    new_starts = np.zeros(len(rows) + 1, np.int64)
    for i in range(len(rows)):
        new_starts[i + 1] = new_starts[i] + starts[rows[i] + 1] - starts[rows[i]]
    particles = np.empty(new_starts[len(rows)], np.int64)
    for i in range(len(rows)):
        for j in range(new_starts[i + 1] - new_starts[i]):
            particles[new_starts[i] + j] = starts[rows[i]] + j
    return particles, new_starts
