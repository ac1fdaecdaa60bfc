"""Broad hypotheses that cover all the poses which one reading allows. The reading then narrows them."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from ckis_ros.geometry.se2 import Pose, compose, wrap
from ckis_ros.localization.filter.splitting import HEADING_SIGMA, HEADINGS
from ckis_ros.localization.sensors.base import Candidates
from ckis_ros.numerics.arrays import Floats

Place = tuple[Pose, Floats]  #: A pose and its (3, 3) covariance.

_RUNNERS_UP, _POOREST = 9, 0.0  # How many there are, and the lowest ratio that one counts as.
ARCS = 16  #: The parts of a ring.
TILT = 0.2  #: Radians by which a base of unknown tilt may lean.
BROAD = 2.5  #: A place is this many times wider than the reading's own error, which must not count twice.


def ring(centre: tuple[float, float], radius: float, sigma: float) -> Iterator[Place]:
    """Poses round a circle, facing outwards and turning with it. `sigma` is the radius's."""
    half = math.pi / ARCS
    for angle in np.arange(ARCS) * 2 * half:
        c, s = math.cos(angle), math.sin(angle)
        along = half * np.array([-radius * s, radius * c, 1.0])
        across = np.array([c, s, 0.0]) * math.hypot(BROAD * sigma, radius * half**2)
        blur = np.diag([1.0, 1.0, 1 / max(radius, 10 * sigma) ** 2]) * sigma**2
        covariance = np.outer(along, along) + np.outer(across, across) + blur
        yield (centre[0] + radius * c, centre[1] + radius * s, angle), covariance


def any_heading(position: tuple[float, ...], covariance: Floats) -> Iterator[Place]:
    """Poses at one position, with that (2, 2) covariance, facing every way."""
    full = np.diag([0.0, 0.0, HEADING_SIGMA**2])
    full[:2, :2] = covariance
    for heading in range(HEADINGS):
        yield (*position, heading * math.tau / HEADINGS), full


def shifted(place: Place, base: Pose) -> Place:
    """The robot's place, if `base` is its pose in the frame of that one."""
    origin, covariance = place
    pose = compose(origin, base)
    lever = np.array([[1, 0, origin[1] - pose[1]], [0, 1, pose[0] - origin[0]], [0, 0, 1]])
    return pose, lever @ covariance @ lever.T


def cover(places: Iterable[Place], base: Pose, region: tuple[float, ...]) -> Candidates:
    """`base` is the robot's pose in the frame of each place. Those outside the region are left out."""
    poses, covariances = [], []
    for pose, covariance in (shifted(place, base) for place in places):
        if touches(pose, 1.5 * np.sqrt(covariance.diagonal()), region):
            poses.append(pose)
            covariances.append(covariance)
    return Candidates(np.reshape(poses, (-1, 3)), np.reshape(covariances, (-1, 3, 3)))


def touches(pose: Pose, reach: Floats, region: tuple[float, ...]) -> bool:
    """Whether a pose is within `reach` (3,) of a search region."""
    if not region:
        return True
    if not all(region[a] - reach[a] <= pose[a] <= region[a + 2] + reach[a] for a in range(2)):
        return False
    if len(region) == 4 or region[5] - region[4] >= math.tau:
        return True
    half = (region[5] - region[4]) % math.tau / 2
    return bool(abs(wrap(pose[2] - region[4] - half)) <= half + reach[2])


def chance_level(ratios: Floats) -> float:
    """How well a scan fits by chance: the mean ratio of a search's runners-up, from all its ratios in order.

    A bare corridor fits many places well. Then a good fit proves little, even if it is the best.
    """
    runners_up = np.maximum(ratios[1 : 1 + _RUNNERS_UP], _POOREST)
    return float(runners_up.sum() + _POOREST * (_RUNNERS_UP - len(runners_up))) / _RUNNERS_UP
