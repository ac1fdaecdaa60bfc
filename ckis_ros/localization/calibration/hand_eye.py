"""Hand-eye calibration: the same stretches of motion by a lidar and by the wheels, and what sets them apart.

A stretch is a chord, in the frame of the heading halfway, and a turn. With chords as complex numbers,

    lidar's chord = c · wheels' chord + 2i · sin(turn / 2) · h

where c holds the wheels' scale and the mount's yaw, and h the mount's offset. An offset between the clocks
adds the change in velocity from end to end. All of that is linear, and is fitted by robust regression.
"""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import Pose, between, wrap
from ckis_ros.numerics.arrays import Floats

# The unknowns. The last four only keep the others unbiased.
_OFFSET, _SCALE, _SKEW, _AHEAD, _TURN_SCALE, _LEFT, _SIDEWAYS_SCALE, _DRIFT = range(8)
_PRIOR_SIGMAS = np.array([0.3, 0.3, 0.5, 0.5, 0.3, 0.3, 0.3, 0.1])
#: Columns of a stretch's equations, after the unknowns' coefficients.
_VALUE, _WEIGHT = 8, 9
_TURN = 2  # The row for it. The others are the chord's.

#: m/s and rad/s. A smaller change of velocity may be the wheels' noise, which seems to confirm any offset.
_STEADY = 0.1
_NOISE = np.array([0.01, 0.01, 0.01])  # Metres and radians, presumed of a stretch of weight 1,
_PRESUMED_STRETCHES = 3.0  # as firmly as if this many had shown it.
_TAILS = 3.0  # Degrees of freedom of Student's t. Wheels slip and stall.
_ITERATIONS = 6


class Estimated(NamedTuple):
    value: float
    sigma: float


class Waypoint(NamedTuple):
    """The base halfway through one sweep."""

    lidar: Pose  #: By lidar odometry.
    wheels: Pose  #: By odometry, supposing `offset`.
    velocity: Pose  #: By odometry, in the base's frame.
    offset: float  #: Seconds that were added to the scan's stamp.
    #: Whether the scan fixed the position forwards, and sideways. If not, `lidar` follows the wheels.
    holds: tuple[bool, bool]


class Fit(NamedTuple):
    """`yaw` and `ahead` are the error that TF's mount has, as a move of it in the base's frame."""

    offset: Estimated  #: Seconds to add to the lidar's stamps.
    yaw: Estimated  #: Radians.
    ahead: Estimated  #: Metres.
    scale: Estimated  #: The distance that the wheels count for each metre,
    turn_scale: Estimated  #: and the angle for each radian.
    unknowns: Floats  #: Where the next fit starts.


def chord(start: Pose, end: Pose) -> tuple[complex, float]:
    """The move in the frame of the heading halfway, and the turn."""
    x, y, turn = between(start, end)
    return complex(x, y) * cmath.exp(-0.5j * turn), turn


def equations(start: Waypoint, end: Waypoint) -> Floats:
    """(3, 10): for the stretch's move forwards, its move sideways and its turn."""
    seen, seen_turn = chord(start.lidar, end.lidar)
    rolled, turn = chord(start.wheels, end.wheels)
    # How the wheels' chord changes if each end is read a second later.
    half = cmath.exp(0.5j * turn)
    by_start = -complex(*start.velocity[:2]) / half - 0.5j * rolled * start.velocity[2]
    by_end = complex(*end.velocity[:2]) * half - 0.5j * rolled * end.velocity[2]
    starts, ends = (
        (by_start.real, by_start.imag, -start.velocity[2]),
        (by_end.real, by_end.imag, end.velocity[2]),
    )
    misses, changes = [(seen - rolled).real, (seen - rolled).imag, wrap(seen_turn - turn)], [0.0] * 3
    for row in range(3):
        if abs(starts[row] + ends[row]) > _STEADY:
            changes[row] = starts[row] + ends[row]
            misses[row] += starts[row] * start.offset + ends[row] * end.offset
    swing, weight = 2 * math.sin(seen_turn / 2), 1 / math.sqrt(0.5 + abs(seen) + abs(seen_turn))
    forwards, sideways = (weight * (one and other) for one, other in zip(start.holds, end.holds, strict=True))
    return np.array(
        [
            [changes[0], rolled.real, -rolled.imag, 0, 0, -swing, 0, 0, misses[0], forwards],
            [changes[1], 0, rolled.real, swing, 0, 0, rolled.imag, 0, misses[1], sideways],
            [changes[2], 0, 0, 0, -seen_turn, 0, 0, rolled.real, misses[2], weight],
        ]
    )


def only_turn(stretch: Floats) -> Floats:
    """The equations that still hold after the mount has changed."""
    kept = np.zeros_like(stretch)
    kept[_TURN] = stretch[_TURN]
    return kept


def fit(stretches: Sequence[Floats], last: Fit | None) -> Fit:
    """Iteratively reweighted least squares. The noise of each kind of equation is estimated too."""
    table = np.array(stretches)
    used = table[..., _WEIGHT] > 0
    design = (table[..., :_VALUE] * table[..., _WEIGHT:]).reshape(-1, _VALUE)
    values = table[..., _VALUE] * table[..., _WEIGHT]
    prior, counts = np.diag(_PRIOR_SIGMAS**-2), used.sum(axis=0) + _PRESUMED_STRETCHES
    unknowns = last.unknowns if last else np.zeros(_VALUE)
    residuals = values - (design @ unknowns).reshape(-1, 3)
    variances = _NOISE**2
    for _ in range(_ITERATIONS):
        squares = residuals**2
        weights = (_TAILS + 1) / (_TAILS * variances + squares)
        weighted = design * weights.reshape(-1, 1)
        covariance = np.linalg.inv(weighted.T @ design + prior)
        unknowns = covariance @ (values.ravel() @ weighted)
        residuals = values - (design @ unknowns).reshape(-1, 3)
        variances = (
            variances * (weights * residuals**2).sum(axis=0) + _PRESUMED_STRETCHES * _NOISE**2
        ) / counts

    # The jackknife: what rests on one stretch alone is as good as unknown, however well it fits.
    influence = weighted @ covariance
    leverage = np.einsum("ij,ij->i", influence, design)
    shifts = influence * (residuals.ravel() / (1 - leverage))[:, None]
    sigmas = np.sqrt(
        np.maximum(2 * covariance.diagonal(), 2 * np.einsum("ij,ij->j", shifts, shifts))
    ).tolist()

    found = unknowns.tolist()
    factor = complex(1 + found[_SCALE], found[_SKEW])
    size = max(abs(factor), 1e-3)
    ahead = -(complex(found[_AHEAD], found[_LEFT]) * cmath.exp(-1j * cmath.phase(factor))).real
    return Fit(
        Estimated(found[_OFFSET], sigmas[_OFFSET]),
        Estimated(cmath.phase(factor), sigmas[_SKEW] / size),
        Estimated(ahead, sigmas[_AHEAD]),
        Estimated(1 / size, sigmas[_SCALE] / size**2),
        Estimated(1 + found[_TURN_SCALE], sigmas[_TURN_SCALE]),
        unknowns,
    )
