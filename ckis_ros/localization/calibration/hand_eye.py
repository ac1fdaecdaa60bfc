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

# The unknowns. The last four only keep the others unbiased. Lidar odometry leans on the wheels for its
# position, far more than for its heading, so chords hide the share _LEAN of an offset that isn't applied.
_OFFSET, _SCALE, _SKEW, _AHEAD, _TURN_SCALE, _LEFT, _SIDEWAYS_SCALE, _DRIFT, _LEAN = range(9)
_PRIOR_SIGMAS = np.array([0.3, 0.3, 0.5, 0.5, 0.3, 0.3, 0.3, 0.1, 0.5])
#: Columns of a stretch's equations, after the unknowns' coefficients.
_VALUE, _WEIGHT = 9, 10
_TURN = 2  # The row for it. The others are the chord's.

#: m/s and rad/s. A smaller change of velocity may be the wheels' noise, which seems to confirm any offset.
_STEADY = 0.1
#: The share of its term by which an equation is wrong, since the velocity changes within a wrong offset.
_CURVED = 0.3
_NOISE = 0.01  # Metres and radians, presumed of a stretch of weight 1,
_PRESUMED_STRETCHES = 3.0  # as firmly as if this many had shown it.
_TAILS = 3.0  # Degrees of freedom of Student's t. Wheels slip and stall.
_ITERATIONS = 6

MAX_OFFSET, _OFFSET_STEP = 0.5, 0.02  #: Seconds.
_OFFSETS = np.arange(-MAX_OFFSET, MAX_OFFSET + _OFFSET_STEP / 2, _OFFSET_STEP)


class Estimated(NamedTuple):
    value: float
    sigma: float


class Waypoint(NamedTuple):
    """The base halfway through one sweep."""

    lidar: Pose  #: By lidar odometry.
    wheels: Pose  #: By odometry, supposing `offset`.
    velocity: Pose  #: By odometry, in the base's frame.
    offset: Estimated  #: Seconds that were added to the scan's stamp.
    unapplied: float  #: Those of them that lidar odometry went without.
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
    """(3, 11): for the stretch's move forwards, its move sideways and its turn."""
    seen, seen_turn = chord(start.lidar, end.lidar)
    rolled, turn = chord(start.wheels, end.wheels)
    # How the wheels' chord changes if each end is read a second later.
    half = cmath.exp(0.5j * turn)
    by_start = -complex(*start.velocity[:2]) / half - 0.5j * rolled * start.velocity[2]
    by_end = complex(*end.velocity[:2]) * half - 0.5j * rolled * end.velocity[2]
    at_start = by_start.real, by_start.imag, -start.velocity[2]
    at_end = by_end.real, by_end.imag, end.velocity[2]
    misses = [(seen - rolled).real, (seen - rolled).imag, wrap(seen_turn - turn)]
    changes, variances = [0.0] * 3, [0.5 + abs(seen) + abs(seen_turn)] * 3
    for row in range(3):
        if abs(change := at_start[row] + at_end[row]) > _STEADY:
            changes[row] = change
            misses[row] += at_start[row] * start.offset.value + at_end[row] * end.offset.value
            variances[row] += (_CURVED * change * start.offset.sigma / _NOISE) ** 2
    held = [start.holds[axis] and end.holds[axis] for axis in range(2)] + [True]
    weights = [held[row] / math.sqrt(variances[row]) for row in range(3)]
    swing, lean = 2 * math.sin(seen_turn / 2), -end.unapplied
    return np.array(
        [
            [
                changes[0],
                rolled.real,
                -rolled.imag,
                0,
                0,
                -swing,
                0,
                0,
                lean * changes[0],
                misses[0],
                weights[0],
            ],
            [
                changes[1],
                0,
                rolled.real,
                swing,
                0,
                0,
                rolled.imag,
                0,
                lean * changes[1],
                misses[1],
                weights[1],
            ],
            [changes[2], 0, 0, 0, -seen_turn, 0, 0, rolled.real, 0, misses[2], weights[2]],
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
    unknowns = last.unknowns.copy() if last else np.zeros(_VALUE)
    unknowns[_OFFSET] = 0.0
    variances = np.full(3, _NOISE**2)
    offsets = _offset_posterior(design[:, _OFFSET], values.ravel() - design @ unknowns)
    unknowns[_OFFSET] = _OFFSETS[offsets.argmax()]
    residuals = values - (design @ unknowns).reshape(-1, 3)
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
    rivals = np.abs(_OFFSETS - found[_OFFSET]) > 3 * sigmas[_OFFSET] + _OFFSET_STEP
    sigmas[_OFFSET] = math.sqrt(sigmas[_OFFSET] ** 2 + (rivals * offsets) @ (_OFFSETS - found[_OFFSET]) ** 2)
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


def _offset_posterior(changes: Floats, misses: Floats) -> Floats:
    """The probability of each of _OFFSETS, if the other unknowns are right.

    Few stretches show the offset, so the fit could settle on one of them and take the rest for outliers.
    """
    telling = changes != 0
    squares = (misses[telling] - np.outer(_OFFSETS, changes[telling])) ** 2
    log_densities = -(_TAILS + 1) / 2 * np.log(_TAILS * _NOISE**2 + squares).sum(axis=1)
    densities = np.exp(log_densities - log_densities.max() - (_OFFSETS / _PRIOR_SIGMAS[_OFFSET]) ** 2 / 2)
    return densities / densities.sum()
