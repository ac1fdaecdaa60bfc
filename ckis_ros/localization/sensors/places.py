"""Broad hypotheses that cover all the poses which one reading allows. The reading then narrows them."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ckis_ros.geometry.se2 import Pose, compose, wrap
from ckis_ros.localization.hypothesis import Hypothesis, gaussian, settle
from ckis_ros.localization.sensors.base import Found
from ckis_ros.localization.settings import Settings
from ckis_ros.localization.splitting import HEADING_SIGMA, HEADINGS
from ckis_ros.numerics.arrays import Floats

Place = tuple[Pose, Floats]  #: A pose and its (3, 3) covariance.

ARCS = 16  #: The parts of a ring.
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


def any_heading(position: tuple[float, float], covariance: Floats) -> Iterator[Place]:
    """Poses at one position, with that (2, 2) covariance, facing every way."""
    full = np.diag([0.0, 0.0, HEADING_SIGMA**2])
    full[:2, :2] = covariance
    for heading in range(HEADINGS):
        yield (*position, heading * math.tau / HEADINGS), full


def found(places: Iterable[Place], base: Pose, settings: Settings) -> Found:
    """`base` is the robot's pose in the frame of each place. Those outside `search_region` are left out."""
    hypotheses = []
    for place, covariance in places:
        pose = compose(place, base)
        lever = np.array([[1, 0, place[1] - pose[1]], [0, 1, pose[0] - place[0]], [0, 0, 1]])
        covariance = lever @ covariance @ lever.T
        if _touches(pose, 1.5 * np.sqrt(covariance.diagonal()), settings.search_region):
            hypotheses.append(gaussian(pose, covariance, settings.extras))
    return Found(hypotheses, complete=True)


def within(hypotheses: Sequence[Hypothesis], region: tuple[float, ...], moved: float) -> Sequence[Hypothesis]:
    """Those that may have been in the region when the robot was `moved` metres away. All, if none may."""
    kept = [
        one
        for one in hypotheses
        if _touches(one.pose, moved + 3 * np.sqrt(one.covariance.diagonal()), region[:4])
    ]
    return settle(kept) if 0 < len(kept) < len(hypotheses) else hypotheses


def _touches(pose: Pose, reach: Floats, region: tuple[float, ...]) -> bool:
    if not region:
        return True
    if not all(region[a] - reach[a] <= pose[a] <= region[a + 2] + reach[a] for a in range(2)):
        return False
    if len(region) == 4 or region[5] - region[4] >= math.tau:
        return True
    half = (region[5] - region[4]) % math.tau / 2
    return bool(abs(wrap(pose[2] - region[4] - half)) <= half + reach[2])
