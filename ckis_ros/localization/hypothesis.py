"""One mode of the posterior, and how a list of them is kept short."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import Pose, wrap
from ckis_ros.localization.settings import Extra
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled
from ckis_ros.numerics.moments import wrapped

#: A dictionary becomes a density by shrinking its points towards their mean by this factor, and
#: putting a Gaussian kernel on each that makes up the rest of the covariance.
SHRINK = 0.85

MAX_HYPOTHESES = 256
PROVEN = 12.0  #: The `proof` that a search's winner needs.
NEGLIGIBLE = 20.0  #: A hypothesis dies this many nats below the leader.


class Hypothesis(NamedTuple):
    """A compressed dictionary. States are (x, y, yaw, *extras) on the map, yaw unwrapped about the mean."""

    points: Floats  #: (m, d)
    weights: Floats  #: (m,), summing to 1.
    mean: Floats  #: (d,)
    covariance: Floats  #: (d, d): at least that of the points.
    log_mass: float = 0.0
    support: float = 0.0  #: Nats by which measurements have fitted it better than a poor match would.
    proof: float = 0.0  #: Nats by which searches have found it better than the best other place.
    guess: bool = False  #: Given from outside and not yet measured: it may be further off than it claims.
    error: float = 0.0  #: The MMD that its last compression left.

    @property
    def pose(self) -> Pose:
        x, y, yaw = self.mean.tolist()[:3]
        return x, y, wrap(yaw)

    def unrivalled(self) -> "Hypothesis":
        """The same dictionary, with all the mass and nothing to prove."""
        return Hypothesis(
            self.points, self.weights, self.mean, self.covariance, 0.0, 0.0, 0.0, self.guess, self.error
        )

    @property
    def spread(self) -> float:
        """The root of the position's variance, in metres."""
        return math.sqrt(self.covariance.item(0, 0) + self.covariance.item(1, 1))


def gaussian(pose: Pose | Floats, covariance: Floats, extras: Sequence[Extra]) -> Hypothesis:
    """A hypothesis of one kernel: the pose with its (3, 3) covariance, and each extra at its prior."""
    mean = np.array([*pose, *(extra.mean for extra in extras)], np.float64)
    full = np.diag([0.0, 0.0, 0.0, *(extra.sigma**2 for extra in extras)])
    full[:3, :3] = covariance
    return Hypothesis(mean[None].copy(), np.ones(1), mean, full)


def is_rival(one: Hypothesis, leader: Hypothesis) -> bool:
    """Whether `one` is another place, rather than a shoulder of the leader."""
    (x, y, yaw), (leader_x, leader_y, leader_yaw) = one.pose, leader.pose
    reach = max(0.5, 2 * leader.spread)
    return math.hypot(x - leader_x, y - leader_y) > reach or math.cos(yaw - leader_yaw) < 0.95


def rival_mass(hypotheses: Sequence[Hypothesis]) -> float:
    """Of settled hypotheses, relative to the leader's."""
    return sum(math.exp(one.log_mass) for one in hypotheses[1:] if is_rival(one, hypotheses[0]))


@compiled
def overlapping(means: Floats, covariances: Floats, mean: Floats, covariance: Floats, reach: float) -> Array:
    """Which of n Gaussians lie within `reach` σ of another, or a hand's breadth: (n,) bool."""
    near = np.empty(len(means), np.bool_)
    for i in range(len(means)):
        x, y = means[i, 0] - mean[0], means[i, 1] - mean[1]
        t = wrapped(means[i, 2] - mean[2])
        xx = covariances[i, 0, 0] + covariance[0, 0] + 0.1**2
        xy, xt = covariances[i, 0, 1] + covariance[0, 1], covariances[i, 0, 2] + covariance[0, 2]
        # The Mahalanobis distance, by conditioning on x and then on y.
        yy = covariances[i, 1, 1] + covariance[1, 1] + 0.1**2 - xy * xy / xx
        yt = covariances[i, 1, 2] + covariance[1, 2] - xy * xt / xx
        tt = covariances[i, 2, 2] + covariance[2, 2] + 0.04**2 - xt * xt / xx - yt * yt / yy
        y -= x * xy / xx
        t -= x * xt / xx + y * yt / yy
        near[i] = x * x / xx + y * y / yy + t * t / tt < reach * reach
    return near


def merge(group: Sequence[Hypothesis]) -> Hypothesis:
    """One hypothesis with the mass, mean and covariance of all, the heaviest being first."""
    first = group[0]
    if len(group) == 1:
        return first
    shares = np.exp([other.log_mass - first.log_mass for other in group])
    log_mass = first.log_mass + math.log(shares.sum())
    shares /= shares.sum()
    turns = np.zeros((len(group), len(first.mean)))
    turns[:, 2] = [math.tau * round((first.mean[2] - other.mean[2]) / math.tau) for other in group]
    means = np.array([other.mean for other in group]) + turns
    mean = shares @ means
    covariance = np.tensordot(shares, [other.covariance for other in group], 1)
    covariance += (means - mean).T * shares @ (means - mean)
    points = np.concatenate([other.points + turn for other, turn in zip(group, turns, strict=True)])
    weights = np.concatenate([other.weights * share for other, share in zip(group, shares, strict=True)])
    return first._replace(points=points, weights=weights, mean=mean, covariance=covariance, log_mass=log_mass)


def settle(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Drop the negligible, merge those that coincide, and sort: the leader is first, with log mass 0."""
    ranked = sorted(hypotheses, key=lambda one: -one.log_mass)
    ranked = [one for one in ranked if one.log_mass > ranked[0].log_mass - NEGLIGIBLE]
    means, covariances = np.array([one.mean for one in ranked]), np.array([one.covariance for one in ranked])
    taken: set[int] = set()
    merged: list[Hypothesis] = []
    for index in range(len(ranked)):
        if index not in taken and len(merged) < MAX_HYPOTHESES:
            near = (
                overlapping(means, covariances, means[index], covariances[index], 1.0).nonzero()[0].tolist()
            )
            merged.append(merge([ranked[other] for other in near if other not in taken]))
            taken.update(near)
    merged.sort(key=lambda one: -one.log_mass)
    return [one._replace(log_mass=one.log_mass - merged[0].log_mass) for one in merged]
