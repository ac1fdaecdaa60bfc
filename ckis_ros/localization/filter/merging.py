"""Keeps the list of hypotheses short, and says which of them are at the same place."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.localization.filter.mixture import MAX_HYPOTHESES, Mixture, Prior
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.linalg import cholesky
from ckis_ros.numerics.matrices import apply, dot, whitener
from ckis_ros.numerics.moments import wrapped

NEGLIGIBLE = 20.0  #: A hypothesis dies when its log mass is this far below the heaviest's.

#: Metres and radians that are added to two hypotheses' standard deviations before they are compared. To a
#: robot, poses that differ by less are the same, however sharp each is.
_GRAIN, _ANGLE_GRAIN = 0.1, 0.04
#: Mahalanobis distances: hypotheses within the first are merged, and within the second are the same place.
_COINCIDENT, _SAME_PLACE = 1.0, 4.0


class Merged(NamedTuple):
    mixture: Mixture
    log_masses: Floats  #: (h,), descending.
    heads: Array  #: (h,): the heaviest of the old hypotheses that went into each.
    into: Array  #: For each of the old hypotheses, the new one that it went into, or -1.


@subroutine
def _offset(mixture: Mixture, row: int, origin: int, a: int, is_angle: Array) -> float:
    difference = mixture.means[row, a] - mixture.means[origin, a]
    return wrapped(difference) if a < len(is_angle) and is_angle[a] else difference


@subroutine
def _are_within(mixture: Mixture, one: int, other: int, reach: float, is_angle: Array) -> bool:
    dof, covariances = len(is_angle), mixture.covariances
    for a in range(dof):  # Most pairs are told apart by one axis.
        variance = covariances[one, a, a] + covariances[other, a, a] + _GRAIN**2
        if _offset(mixture, one, other, a, is_angle) ** 2 > reach**2 * variance:
            return False
    offset, covariance = np.empty(dof), np.empty((dof, dof))
    for a in range(dof):
        offset[a] = _offset(mixture, one, other, a, is_angle)
        for b in range(dof):
            covariance[a, b] = covariances[one, a, b] + covariances[other, a, b]
        covariance[a, a] += (_ANGLE_GRAIN if is_angle[a] else _GRAIN) ** 2
    white = apply(whitener(covariance), offset)
    return dot(white, white) < reach**2


@compiled
def same_place(mixture: Mixture, row: int, is_angle: Array) -> Array:
    """Which hypotheses are that one or its shoulders, as opposed to its rivals: (h,) bool."""
    same = np.empty(len(mixture.means), np.bool_)
    for other in range(len(same)):
        same[other] = _are_within(mixture, other, row, _SAME_PLACE, is_angle)
    return same


def prune_and_merge(mixture: Mixture, log_masses: Floats, is_angle: Array) -> Merged:
    """Drop the negligible, and merge those that coincide, keeping their mass, mean and covariance."""
    order = np.argsort(-log_masses, kind="stable")
    into, heads, totals = _group(mixture, log_masses, order, is_angle)
    rank = np.argsort(-totals, kind="stable")
    into = np.append(np.argsort(rank), -1)[into]
    heads, totals = heads[rank], totals[rank]
    return Merged(_pool(mixture, log_masses, into, heads, totals, is_angle), totals, heads, into)


@compiled
def _group(
    mixture: Mixture, log_masses: Floats, order: Array, is_angle: Array
) -> tuple[Array, Array, Floats]:
    """Each hypothesis's group or -1; and each group's heaviest member and log mass."""
    into, heads, totals = np.empty(len(order), np.int64), np.empty(len(order), np.int64), np.empty(len(order))
    groups = 0
    for row in order:
        into[row] = -1
        if row != order[0] and not log_masses[row] > log_masses[order[0]] - NEGLIGIBLE:
            continue
        for group in range(groups):
            if _are_within(mixture, row, heads[group], _COINCIDENT, is_angle):
                into[row] = group
                totals[group] += math.log1p(math.exp(log_masses[row] - totals[group]))
                break
        if into[row] < 0 and groups < MAX_HYPOTHESES:
            into[row], heads[groups], totals[groups] = groups, row, log_masses[row]
            groups += 1
    return into, heads[:groups], totals[:groups]


@compiled
def _pool(
    mixture: Mixture, log_masses: Floats, into: Array, heads: Array, totals: Floats, is_angle: Array
) -> Mixture:
    size = mixture.means.shape[1]
    points, weights = np.empty(mixture.points.shape), np.empty(len(mixture.weights))
    starts, offset = np.zeros(len(heads) + 1, np.int64), np.empty(size)
    means, covariances = np.zeros((len(heads), size)), np.zeros((len(heads), size, size))
    count = 0
    for group in range(len(heads)):
        head = heads[group]
        for row in range(len(into)):
            if into[row] != group:
                continue
            share = math.exp(log_masses[row] - totals[group])
            for a in range(size):
                offset[a] = _offset(mixture, row, head, a, is_angle)
                means[group, a] += share * offset[a]
            for a in range(size):
                for b in range(size):
                    covariances[group, a, b] += share * (
                        mixture.covariances[row, a, b] + offset[a] * offset[b]
                    )
            for j in range(mixture.starts[row], mixture.starts[row + 1]):
                weights[count] = share * mixture.weights[j]
                for a in range(size):
                    points[count, a] = mixture.points[j, a] - mixture.means[row, a]
                    points[count, a] += mixture.means[head, a] + offset[a]
                count += 1
        starts[group + 1] = count
        for a in range(size):
            for b in range(size):
                covariances[group, a, b] -= means[group, a] * means[group, b]
        for a in range(size):
            means[group, a] += mixture.means[head, a]
    return Mixture(points[:count], weights[:count], starts, means, covariances)


class Spread(NamedTuple):
    """The roots of summed variances."""

    position: float  #: Metres.
    angle: float  #: Radians.


@compiled
def spread_about(mixture: Mixture, log_masses: Floats, chosen: Array, row: int, is_angle: Array) -> Spread:
    """How far the `chosen` hypotheses (h,) spread about the mean of one."""
    total = position = angle = 0.0
    for other in range(len(chosen)):
        if chosen[other]:
            mass = math.exp(log_masses[other] - log_masses[row])
            total += mass
            for a in range(len(is_angle)):
                square = mixture.covariances[other, a, a] + _offset(mixture, other, row, a, is_angle) ** 2
                if is_angle[a]:
                    angle += mass * square
                else:
                    position += mass * square
    return Spread(math.sqrt(position / total), math.sqrt(angle / total))


@compiled
def narrowing(prior: Prior, row: int, posterior: Mixture, child: int, is_angle: Array) -> float:
    """The log of how many distinct places in a row of the prior an update chose among: its Occam factor."""
    dof, total = len(is_angle), 0.0
    before, after = np.empty((dof, dof)), np.empty((dof, dof))
    for a in range(dof):
        for b in range(dof):
            before[a, b] = prior.mixture.covariances[row, a, b] + prior.noises[row, 0, a, b]
            after[a, b] = posterior.covariances[child, a, b]
        basin = (_SAME_PLACE * (_ANGLE_GRAIN if is_angle[a] else _GRAIN)) ** 2
        before[a, a] += basin
        after[a, a] += basin
    wide, narrow = cholesky(before), cholesky(after)
    for a in range(dof):
        total += math.log(wide[a, a] / narrow[a, a])
    return max(total, 0.0)
