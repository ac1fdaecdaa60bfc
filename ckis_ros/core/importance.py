"""Importance sampling from scipy.stats distributions, into a sampler."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ckis_ros.core.checks import as_count, as_log_weights
from ckis_ros.core.distributions import draw, log_density
from ckis_ros.core.streaming import CKIS
from ckis_ros.numerics.arrays import Floats

_BATCH = 2048


def sample_direct(
    target: Any, proposal: Any, size: int, sampler: Any = None, seed: int | np.random.Generator | None = None
) -> Any:
    """Draw `size` samples from `proposal`, weight them by `target`, and return the sampler that took them.

    Args:
        target: a scipy.stats distribution, a list of them for independent axes, or a function from points
            (n, d) to a log density (n,), which need not be normalised.
        proposal: a distribution or such a list. It must cover the target.
        sampler: a `CKIS` or `PublishedCKIS` to add to. By default, a new `CKIS()`.
    """
    sampler = CKIS() if sampler is None else sampler
    size, rng = as_count(size, "size", 0), np.random.default_rng(seed)
    for start in range(0, size, _BATCH):
        points = draw(proposal, min(_BATCH, size - start), rng, "the proposal")
        proposed = log_density(proposal, points, "the proposal")
        sampler.update(points, log_density(target, points, "the target") - proposed)
    return sampler


def sample_indirect(
    prior: Any,
    log_likelihood: Callable[[Floats, Any], ArrayLike],
    observations: Iterable[Any],
    size: int,
    sampler: Any = None,
    seed: int | np.random.Generator | None = None,
    *,
    proposal: Any = None,
) -> Any:
    """As `sample_direct`, with the target that Bayes' rule gives. `log_evidence` is then log p(observations).

    `log_likelihood(points, y)` maps points (n, d) and one of the independent `observations` to (n,). It is
    not asked about points outside the prior's support. The proposal is the prior unless one is given.
    """
    observed = list(observations)

    def log_posterior(points: Floats) -> Floats:
        total = log_density(prior, points, "the prior")
        possible = total > -np.inf
        inside = points[possible]
        for y in observed if len(inside) else ():
            total[possible] += as_log_weights(log_likelihood(inside.copy(), y), len(inside), "log_likelihood")
        return total

    return sample_direct(log_posterior, prior if proposal is None else proposal, size, sampler, seed)
