"""One CKIS update of every hypothesis: propose, weigh, compress."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.space import YAW
from ckis_ros.localization.filter.compression import Compressed, add_noise, compress
from ckis_ros.localization.filter.degeneracy import project_out
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.filter.mixture import SHRINK, Prior
from ckis_ros.localization.filter.proposal import Guides, Samples, flat_guides, normal_tables, propose
from ckis_ros.localization.filter.splitting import WIDEST_YAW
from ckis_ros.numerics.arrays import Floats

_COARSE = 0.08  # With a budget this large or larger, fewer samples do.
_SHRINKS = np.full(8192, SHRINK)


class Proposal(NamedTuple):
    """How a measurement is to be sampled."""

    prior: Prior  #: The sensor may have split some rows, or added others.
    guides: Guides
    log_likelihood: Callable[[Floats], Floats]  #: (n,) for states (n, d).
    #: (q,): the log of ∫ prior × likelihood under each guide, where the sensor has it in closed form. The
    #: guides must then give the posterior's exact mean and covariance too.
    log_evidence: Floats | None = None


class Weighted(NamedTuple):
    """A sample's weight is its likelihood times its own prior / proposal."""

    proposal: Proposal
    samples: Samples
    log_likelihoods: Floats


class Sampler:
    """Importance sampling followed by KOMP, with quasi-random numbers that a seed fixes."""

    def __init__(self, layout: StateLayout, budget: float, seed: int) -> None:
        self._budget = float(budget)
        moments = (layout.space.dof + 1) * (layout.space.dof + 2) // 2
        # Samples follow the guide closely, so few suffice unless the budget asks for finer detail.
        samples = 16 * -(-3 * moments // 16)
        samples = max(2 * samples if budget < _COARSE else samples, 4 * layout.size)
        self._normals = normal_tables(seed, samples // 2, layout.size)

    def weigh(self, proposal: Proposal, count: int) -> Weighted:
        """Draw samples, and ask the sensor for their likelihoods. `count` picks the quasi-random numbers."""
        prior, guides, exact = proposal.prior, proposal.guides, proposal.log_evidence is not None
        samples = propose(prior, guides, self._normals[count % len(self._normals)], _shrinks(prior, exact))
        return Weighted(proposal, samples, proposal.log_likelihood(project_out(samples.states, guides)))

    def compress(self, weighted: Weighted) -> Compressed:
        """The posterior, with a hypothesis for each guide."""
        proposal, samples, log_likelihoods = weighted
        evidence = proposal.log_evidence
        posterior = compress(
            samples, log_likelihoods, proposal.prior, proposal.guides, self._budget, evidence is not None
        )
        return posterior if evidence is None else Compressed(posterior.mixture, evidence, posterior.error)

    def coast(self, prior: Prior, count: int) -> Compressed:
        """Dead reckoning: the posterior is the prior."""
        rows = prior.mixture.size
        if np.diff(prior.mixture.starts).min() > 2 * prior.noises.shape[-1]:
            return Compressed(add_noise(prior), np.zeros(rows), 0.0)
        return self.compress(self.weigh(Proposal(prior, flat_guides(prior), _nothing, np.zeros(rows)), count))


def _nothing(states: Floats) -> Floats:
    return np.zeros(len(states))


def _shrinks(prior: Prior, exact: bool) -> Floats:
    """How much of each row's shape the proposal keeps.

    Exact guides suppose a Gaussian prior, and their sensors build on thousands of updates, in which the
    chance skew of a few particles would add up. Real skew comes from doubt about the heading, so for them a
    row is smoothed as far as it has none.
    """
    if not exact:
        return _SHRINKS
    return SHRINK * np.minimum(prior.mixture.covariances[:, YAW, YAW] / WIDEST_YAW**2, 1.0)
