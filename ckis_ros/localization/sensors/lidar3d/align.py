"""The peaks of prior × scan likelihood, in the filter's coordinates, and that likelihood near each."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from ckis_ros.geometry import se3
from ckis_ros.localization.maps.matching import (
    DISTANCE,
    FEW_UPRIGHT,
    INDEPENDENT_POINTS,
    PAIR_WEIGHT,
    WIDTH,
    Fit,
    match,
)
from ckis_ros.localization.maps.surfels import SurfelMap
from ckis_ros.localization.sensors.lidar3d.evidence import Evidence, weigh_scan
from ckis_ros.numerics.arrays import Floats, Singles
from ckis_ros.numerics.jit import compiled
from ckis_ros.numerics.matrices import apply, assign, inverse, sandwich, times, transposed
from ckis_ros.numerics.moments import wrapped
from ckis_ros.numerics.rotations import gap_between

_CURVATURE = 0.7  # Gauss-Newton overstates the curvature of a bounded score.
#: With a lower score, what does fit may be things that have moved, and counts for less and less.
_AS_MAPPED, _LEAST_WORTH = 0.7, 1e-4


class Peak(NamedTuple):
    """The first three make a guide."""

    centre: Floats  #: (6,)
    gradient: Floats
    information: Floats
    fit: Fit
    evidence: Evidence
    pairs: Singles  #: As a Match's.
    to_correction: Floats  #: (6, 6): from an offset from `centre`, less its part along the free directions.
    worth: float  #: Nats for each unit of a point's score.


@compiled
def climb(
    surfels: SurfelMap,
    points: Singles,
    origin: Floats,
    mean: Floats,
    covariance: Floats,
    start: Floats,
    novelty: float,
) -> Peak:
    """The peak nearest to `start` (6,), for a Gaussian prior over the pose's coordinates."""
    centred, begun = se3.matrix(mean), se3.matrix(start)
    correction = gap_between(centred, begun)
    for a in range(3):
        centred[a, 3] -= surfels.origin[a]
    fixed = sandwich(se3.to_fixed_axes(mean), covariance)
    precision = inverse(fixed)
    for a in range(6):
        for b in range(6):
            precision[a, b] /= max(novelty, 1e-15)
    first = -1 if fixed[0, 0] + fixed[1, 1] + fixed[2, 2] < (WIDTH * surfels.levels[0].cell) ** 2 else 0
    found = match(surfels.levels, points, centred, precision, correction, first, 0, 0.0)
    evidence = weigh_scan(surfels, points, origin, found.pose, found.fit)

    for a in range(3):
        found.pose[a, 3] += surfels.origin[a]
    centre, coordinates = np.empty(6), se3.from_matrix(found.pose)
    for a in range(6):
        centre[a] = coordinates[a] if a in (0, 1, 3) else mean[a] + wrapped(coordinates[a] - mean[a])
    jacobian, held = se3.to_fixed_axes(centre), np.empty((6, 6))
    assign(held, found.held)
    fit = found.fit
    back, score = transposed(jacobian), 1 - (1 - evidence.score) * fit.upright / (fit.upright + FEW_UPRIGHT)
    worth = novelty * min(max((score / _AS_MAPPED) ** 6, _LEAST_WORTH), 1.0)
    gradient, information = apply(back, found.gradient), sandwich(back, found.information)
    for a in range(6):
        gradient[a] *= worth
        for b in range(6):
            information[a, b] *= worth * _CURVATURE
    worth *= min(INDEPENDENT_POINTS / points.shape[1], 1.0)
    to_correction = times(transposed(held), jacobian)
    return Peak(centre, gradient, information, found.fit, evidence, found.pairs, to_correction, worth)


@compiled
def log_likelihoods(peak: Peak, cell: float, states: Floats) -> Floats:
    """(n,) for states (n, d) near a peak, relative to its centre. Each point keeps its surfel."""
    values, offset, pairs = np.empty(len(states) + 1), np.zeros(6), peak.pairs
    sharpness = float32(1 / (WIDTH * cell) ** 2)
    for k in range(len(states), -1, -1):
        for a in range(6 if k < len(states) else 0):
            offset[a] = states[k, a] - peak.centre[a]
        moved = apply(peak.to_correction, offset)
        x, y, z = float32(moved[0]), float32(moved[1]), float32(moved[2])
        u, v, w, total = float32(moved[3]), float32(moved[4]), float32(moved[5]), float32(0)
        for i in range(pairs.shape[1]):
            distance = pairs[DISTANCE, i] + x * pairs[0, i] + y * pairs[1, i] + z * pairs[2, i]
            distance += u * pairs[3, i] + v * pairs[4, i] + w * pairs[5, i]
            total += pairs[PAIR_WEIGHT, i] / (float32(1) + sharpness * distance * distance)
        values[k] = peak.worth * total - (values[len(states)] if k < len(states) else 0.0)
    return values[: len(states)]
