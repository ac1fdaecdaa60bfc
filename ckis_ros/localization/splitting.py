"""A hypothesis that is too wide to be nearly Gaussian after an update becomes several narrower ones."""

import math

import numpy as np

from ckis_ros.geometry.se2 import wrap
from ckis_ros.localization.hypothesis import Hypothesis
from ckis_ros.numerics.arrays import Floats

_MISTAKEN = -10.0  # The log chance that a given pose faces one other way.
HEADINGS = 8  #: This many hypotheses stand for an unknown heading,
HEADING_SIGMA = math.pi / HEADINGS  #: each this wide.
WIDEST_YAW = 0.55  #: A standard deviation. Driving would bend anything wider into a crescent.

_SHARES = np.array([1, 4, 6, 4, 1]) / 16
_NARROWING = 0.45
PARTS = len(_SHARES)


def split(whole: Hypothesis, axis: Floats) -> list[Hypothesis]:
    """Parts with the same mean and covariance in all. `axis` (d,) is a column of a root of the covariance.

    Each part's `log_mass` is its share.
    """
    if whole.covariance[2, 2] > (WIDEST_YAW / _NARROWING) ** 2:
        return _round_the_compass(whole)
    step = axis * math.sqrt(1 - _NARROWING**2)
    covariance = whole.covariance - np.outer(step, step)
    return [
        _part(whole, whole.mean + (k - PARTS // 2) * step, covariance, share)
        for k, share in enumerate(_SHARES)
    ]


def _round_the_compass(whole: Hypothesis) -> list[Hypothesis]:
    covariance = whole.covariance.copy()
    covariance[2, :] = covariance[:, 2] = 0.0
    covariance[2, 2] = HEADING_SIGMA**2
    turns = wrap(np.arange(HEADINGS) * math.tau / HEADINGS)
    shares = np.exp(-((turns + math.tau * np.arange(-3, 4)[:, None]) ** 2) / 2 / whole.covariance[2, 2]).sum(
        0
    )
    yaw = np.eye(len(covariance))[2]
    return [
        _part(whole, whole.mean + turn * yaw, covariance, share)
        for turn, share in zip(turns, shares / shares.sum(), strict=True)
    ]


def _part(whole: Hypothesis, mean: Floats, covariance: Floats, share: float) -> Hypothesis:
    return whole._replace(
        points=mean[None].copy(),
        weights=np.ones(1),
        mean=mean,
        covariance=covariance,
        log_mass=math.log(share),
    )


def other_headings(given: Hypothesis) -> list[Hypothesis]:
    """Faint rivals of a given pose, at its position, if sensors other than lidars are in use.

    A radio or a receiver sees a wrong heading only as an error that grows smoothly, which would be
    learned as noise. The rivals die, or one wins, within the first metres.
    """
    if len(given.mean) == 3:
        return []
    rivals = []
    for heading in range(2, HEADINGS - 1):
        mean, covariance = given.mean.copy(), given.covariance.copy()
        mean[2] += heading * math.tau / HEADINGS
        covariance[2, :] = covariance[:, 2] = 0.0
        covariance[2, 2] = HEADING_SIGMA**2
        rivals.append(Hypothesis(mean[None].copy(), np.ones(1), mean, covariance, _MISTAKEN, guess=True))
    return rivals
