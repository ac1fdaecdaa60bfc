"""Sensors that read a few numbers which the state predicts: ranges, landmarks, fixes."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.space import YAW, Z
from ckis_ros.localization.filter.layout import UNPLACED
from ckis_ros.localization.filter.mixture import Prior, gaussians
from ckis_ros.localization.filter.proposal import Guides
from ckis_ros.localization.filter.splitting import PARTS, WIDEST_YAW, split
from ckis_ros.localization.filter.update import Proposal
from ckis_ros.localization.sensors.base import Approximation, Measurement, SensorNoise, Unusable
from ckis_ros.localization.sensors.sigma_points import Matched, log_likelihoods, match_moments, sigma_points
from ckis_ros.numerics.arrays import Array, Floats

_WORTH_A_TRY = 1.0  # Nats by which a slip may be less likely than an outlier, and get a hypothesis.
_TOO_CURVED = 0.5  # The variance that curvature adds to an error, in units of the sensor's.
_MOST_PARTS = 130  # Splitting stops at this many hypotheses,
_WORTH_SPLITTING = -7.0  # and leaves those with a lower log mass whole.


class Alternative(NamedTuple):
    """Another account of a reading that looks like an outlier to some rows of the prior."""

    rows: Array
    prior: Prior  #: Those rows, as this account has them.
    matched: Matched  #: Its `log_evidence` includes the account's own chance.


class ErrorModel(Measurement):
    """Subclasses give `errors`. Heavy tails, guides, splitting and the size of the noise follow from them.

    The posterior's moments are found in closed form, and make the proposal.
    """

    #: Standard deviations (c,) of the errors: a pessimistic guess, which learning replaces.
    scales: Floats

    #: With a smaller share of its groups right, a reading is ignored.
    least_fit = 0.05

    #: Whether the errors depend on the base's height, as only those in space can.
    reads_height = False

    def height(self) -> tuple[float, float] | None:
        """The base's height by this reading alone, with a broad standard deviation. None if it can't tell."""
        return None

    def errors(self, states: Floats) -> Floats:
        """(n, groups, c): prediction less reading. Each group is an outlier, or not, as a whole."""
        raise NotImplementedError

    def first_noise(self) -> SensorNoise:
        return SensorNoise((1.0,) * len(self.scales))

    def tune(self, noise: SensorNoise, wander: float) -> None:
        self.scales = np.array(noise.scales)

    def log_likelihood(self, states: Floats) -> Floats:
        return log_likelihoods(self.errors(states), self.scales)

    def approximate(self, prior: Prior, log_masses: Floats, novelty: float) -> Approximation | Unusable:
        if self.reads_height and (unplaced := prior.mixture.covariances[:, Z, Z] > UNPLACED**2).any():
            if (height := self.height()) is None:
                return Unusable(expected=True)  # Until another sensor has found the floor.
            prior = _at_height(prior, unplaced, *height)
        matched = self._match(prior, prior.mean_noises())
        for _ in range(3):
            parts = self._split(prior, matched, log_masses)
            if parts is None:
                break
            prior, matched = parts, self._match(parts, parts.mean_noises())
        if matched.fits.min() < 0.5:
            for other in self.alternatives(prior, matched):
                if len(other.rows):
                    matched.scatters[other.rows] = other.matched.scatters[:] = np.nan
                    prior = prior.followed_by(other.prior)
                    matched = Matched(*map(np.concatenate, zip(matched, other.matched, strict=True)))
        agreements, rows = self.agreements(prior, matched), prior.mixture.size
        free = np.zeros((rows, prior.noises.shape[-1]))
        guides = Guides(np.arange(rows), prior.mixture.means, matched.gradients, matched.informations, free)
        proposal = Proposal(prior, guides, self.log_likelihood, matched.log_evidence)
        slack = min(math.log1p(matched.bends.max()), 0.7)
        return Approximation(proposal, matched.fits, None, agreements, slack, matched.scatters)

    def agreements(self, prior: Prior, matched: Matched) -> Floats:
        """For each row, the chance that the reading doesn't contradict it."""
        return matched.fits

    def alternatives(self, prior: Prior, matched: Matched) -> list[Alternative]:
        """By default, that the widest motion noise struck: the wheels slipped, or the pose was a guess."""
        rows = np.flatnonzero(matched.fits < 0.5)
        doubted = prior.select(rows)
        wider = self._match(doubted, np.ascontiguousarray(doubted.noises[:, -1]))
        wider.log_evidence[:] += math.log(prior.noise_shares[-1])
        helps = (wider.log_evidence > matched.log_evidence[rows] - _WORTH_A_TRY) & (
            wider.fits >= self.least_fit
        )
        return [_where(helps, Alternative(rows, doubted, wider))]

    def after_leap(
        self, prior: Prior, rows: Array, columns: tuple[int, ...], variances: Floats | float, chance: float
    ) -> Alternative:
        """That those columns have leapt, for the rows in which that would explain the reading."""
        leapt = prior.select(rows)
        leapt.mixture.covariances[:, columns, columns] += variances
        matched = self._match(leapt, leapt.mean_noises())
        matched.log_evidence[:] += math.log(chance)
        return _where(matched.fits >= 0.5, Alternative(rows, leapt, matched))

    def _match(self, prior: Prior, noises: Floats) -> Matched:
        read = _columns_read(noises.shape[-1], self.columns)
        points = sigma_points(prior.mixture.means, prior.mixture.covariances, noises, read)
        return match_moments(points, self.errors(points.states), self.scales, self.least_fit)

    def _split(self, prior: Prior, matched: Matched, log_masses: Floats) -> Prior | None:
        """With each row in parts that is too wide for one quadratic. None if none is, or there is no room."""
        covariances = prior.mixture.covariances
        if covariances[:, YAW, YAW].max() <= WIDEST_YAW**2 and matched.bends.max() <= _TOO_CURVED:
            return None
        unheaded = covariances[:, YAW, YAW] > WIDEST_YAW**2
        weighty = log_masses[prior.parents] > _WORTH_SPLITTING
        wide = weighty & (unheaded | ((matched.bends > _TOO_CURVED) & (matched.fits >= self.least_fit)))
        if not wide.any() or prior.mixture.size + (PARTS - 1) * wide.sum() > _MOST_PARTS:
            return None
        headings = covariances[:, YAW] / np.sqrt(covariances[:, YAW, YAW : YAW + 1] + 1e-300)
        axes = np.where(unheaded[:, None], headings, matched.bent_axes)
        return split(prior, np.flatnonzero(wide), axes[wide]).followed_by(prior.select(np.flatnonzero(~wide)))


def _at_height(prior: Prior, rows: Array, height: float, sigma: float) -> Prior:
    """With that height in the chosen rows. From any height, every reading would look like an outlier."""
    means, covariances = prior.mixture.means.copy(), prior.mixture.covariances.copy()
    covariances[rows, Z] = covariances[rows, :, Z] = 0.0
    means[rows, Z], covariances[rows, Z, Z] = height, sigma**2
    return prior._replace(mixture=gaussians(means, covariances))


def _where(chosen: Array, alternative: Alternative) -> Alternative:
    prior = alternative.prior.select(np.flatnonzero(chosen))
    return Alternative(
        alternative.rows[chosen], prior, Matched(*(part[chosen] for part in alternative.matched))
    )


@cache
def _columns_read(dof: int, extras: tuple[int, ...]) -> Array:
    return np.array([*range(dof), *extras], np.int64)
