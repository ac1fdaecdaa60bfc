"""The last resort where the model's own noise can't keep states varied: add a little that changes no moment.

This is the kernel shrinkage of Liu and West (2001), applied within clusters so that modes stay apart. It
moves only continuous axes, and keeps each within the range that the model has produced.
"""

from collections.abc import Iterator

import numpy as np

from ckis_ros.core.checks import normalise
from ckis_ros.core.filtering.samples import Samples, systematic_rows
from ckis_ros.core.filtering.screening import LogLikelihood
from ckis_ros.core.filtering.support import Support, distinct_values
from ckis_ros.core.filtering.tempering import Tempered, power_leaving
from ckis_ros.core.kernels import GaussianKernel
from ckis_ros.core.smoothing import whitened
from ckis_ros.numerics.arrays import Array, Floats

#: An axis is starved when it has fewer distinct values than this share of the states.
_STARVED = 0.25
#: The noise, as a part of a cluster's spread.
_JITTER = 0.6
_MAX_STAGES = 100
_MAX_DEPTH = 10


def refreshed(
    belief: Samples, support: Support, geometry: GaussianKernel, rng: np.random.Generator
) -> Samples:
    """`belief`, with new values on any axis that has no process noise and is running out of them."""
    axes = support.is_continuous & ~support.is_noisy
    if not axes.any() or distinct_values(belief.states[:, axes]).min() >= _STARVED * len(belief):
        return belief
    low, high = _bounds(belief.states, support)
    return _jittered(belief, axes, low, high, geometry, rng)


def progressive_correction(
    prediction: Samples,
    likelihood: LogLikelihood,
    count: int,
    support: Support,
    geometry: GaussianKernel,
    rng: np.random.Generator,
) -> Tempered | None:
    """Apply a sharp likelihood in stages, with jitter between them (Musso, Oudjane and Le Gland, 2001).

    Returns None if the result is not among the predicted states, since nothing is known beyond them.
    """
    low, high = _bounds(prediction.states, support)
    belief, remaining, log_likelihood = prediction, 1.0, 0.0
    for stage in range(1, _MAX_STAGES + 1):
        logs = likelihood(belief.states)
        if logs.max() == -np.inf:
            break
        power = power_leaving(0.4, logs, remaining)
        weights, log_total = normalise(power * logs + np.log(belief.weights))
        log_likelihood, remaining = log_likelihood + log_total, remaining - power
        belief = Samples.equal(belief.states[systematic_rows(weights * count, rng.random())])
        is_inside = remaining == 0 and _is_surrounded(belief.states, prediction, geometry)
        belief = _jittered(belief, support.is_continuous, low, high, geometry, rng)
        if remaining == 0:
            possible = likelihood(belief.states) > -np.inf
            return Tempered(belief.states[possible], log_likelihood, stage) if is_inside else None
    return None


def _bounds(states: Floats, support: Support) -> tuple[Floats, Floats]:
    return np.minimum(support.low, states.min(axis=0)), np.maximum(support.high, states.max(axis=0))


def _jittered(
    belief: Samples,
    axes: Array,
    low: Floats,
    high: Floats,
    geometry: GaussianKernel,
    rng: np.random.Generator,
) -> Samples:
    """Redraw part of what the other axes leave unexplained of `axes`, a mask."""
    states = belief.states.copy()
    offsets = geometry.offsets(states, geometry.mean(states, belief.weights))
    for rows in _clusters(offsets, belief.weights, np.arange(len(states)), axes):
        roots = np.sqrt(belief.weights[rows] / belief.weights[rows].sum())[:, None]
        centred = offsets[rows] - roots[:, 0] ** 2 @ offsets[rows]
        others = centred[:, ~axes] / (abs(centred[:, ~axes]).max(axis=0) + 1e-300)
        slopes = np.linalg.lstsq(roots * others, roots * centred[:, axes], rcond=1e-9)[0]
        residuals = centred[:, axes] - others @ slopes
        spread = np.linalg.qr(roots * residuals, mode="r")
        noise = rng.standard_normal((len(rows), len(spread))) @ spread
        noise -= roots[:, 0] ** 2 @ noise
        moved = states[rows][:, axes] + (np.sqrt(1 - _JITTER**2) - 1) * residuals + _JITTER * noise
        allowed = np.all((moved >= low[axes]) & (moved <= high[axes]), axis=1)
        states[np.ix_(rows[allowed], axes)] = moved[allowed]
    return Samples(states, belief.weights, families=belief.families)


def _clusters(offsets: Floats, weights: Floats, rows: Array, axes: Array, depth: int = 0) -> Iterator[Array]:
    """Split `rows` in two, again and again, along whichever axis has the clearest gap (Otsu's method)."""
    points, shares = offsets[rows], weights[rows] / weights[rows].sum()
    centred = (points - shares @ points).T
    order = np.argsort(centred)
    below = np.cumsum(shares[order], axis=1)[:, :-1]
    sums = np.cumsum(np.take_along_axis(centred * shares, order, axis=1), axis=1)[:, :-1]
    variances = np.where(np.ptp(centred, axis=1) > 0, centred**2 @ shares, np.inf)
    explained = sums**2 / (below * (1 - below) + 1e-9) / (variances[:, None] + 1e-300)
    # A cut explains 64% of a Gaussian's variance and 75% of a uniform's. More means separate modes.
    is_large = distinct_values(points[:, axes]).min(initial=len(rows)) > 200 * (len(centred) + 1)
    if len(rows) < 20 or depth == _MAX_DEPTH or explained.max() < (0.68 if is_large else 0.85):
        yield rows
        return
    axis, cut = np.unravel_index(np.argmax(explained), explained.shape)
    for part in np.split(rows[order[axis]], [cut + 1]):
        yield from _clusters(offsets, weights, part, axes, depth + 1)


def _is_surrounded(states: Floats, prediction: Samples, geometry: GaussianKernel) -> bool:
    """Whether most of `states` have several predicted families beyond them, seen from their neighbours."""
    known, tested = prediction.states, states[:: len(states) // 32 + 1]
    if prediction.families is not None:
        known = known[np.unique(prediction.families, return_index=True)[1]]
    offsets = geometry.offsets(
        np.vstack([tested, known]), geometry.mean(tested, np.full(len(tested), 1 / len(tested)))
    )
    offsets -= offsets[len(tested) :].mean(axis=0)
    white = whitened(offsets, np.append(np.zeros(len(tested)), np.full(len(known), 1 / len(known))))
    surrounded = 0
    for point in white[: len(tested)]:
        steps = white[len(tested) :] - point
        nearest = steps[np.argsort((steps**2).sum(axis=1))[: 50 * len(point)]]
        beyond = np.count_nonzero(nearest @ nearest.mean(axis=0) < 0)
        # In a gap between two modes, the nearest has all of its own neighbours much closer.
        closer = np.count_nonzero(((steps - nearest[0]) ** 2).sum(axis=1) < nearest[0] @ nearest[0])
        surrounded += bool(beyond >= 5 and closer < len(nearest))
    return surrounded >= 0.75 * len(tested)
