"""The motion model: a hypothesis and a step of odometry give the prior."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.extras import ODOMETRY, couple
from ckis_ros.localization.hypothesis import Hypothesis
from ckis_ros.localization.settings import Settings
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.moments import add_scatter, major_axis

# Odometry noise is a mixture. Plain wide noise would let repeating shelves drag the pose along, and plain
# narrow noise loses the robot at the first slip. No tail adds much more variance than the usual case.
USUAL, ROUGH, FAULTY, GUESSED = range(4)
SHARES = np.array([0.948, 0.05, 0.002, 0.05])
_ROUGHNESS = 4.0**2
_GUESS_METRES, _GUESS_RADIANS = 0.6, 0.35
_SCALE_ERROR = 0.03  # Wheel radii are off by this much, the same way all day.
_HELD = 0.1  # Metres. With a wider spread than this no sensor is holding the pose, so there is none to lag.
_USUAL_ALPHA = 0.2
_ODOMETRY_COLUMNS = len(ODOMETRY)
_JOLT = 0.03**2  # Variance in m² and rad² of a fault, beyond what grows with the step.
_SMALL_WHEELS = 1.0  # m/s. Faster vehicles are wider, and veer less in a metre.


class Levels(NamedTuple):
    """Factors on the variances of process noise."""

    travel: float = 1.0
    yaw: float = 1.0
    wander: float = 1.0  #: Of the sensors' extras that have a memory.
    revision: float = 1.0  #: The factor by which `wander` has changed since the hypotheses were made.


USUAL_LEVELS = Levels()


class Step(NamedTuple):
    """One reading of how the base moved."""

    delta: Pose  #: In the frame of the base where it started.
    seconds: float
    log_share: float = 0.0  #: How far this reading is believed, where there is another.
    suspect: bool = False  #: The delta is extrapolated, not measured.


class Prior(NamedTuple):
    """A hypothesis that has moved, before a measurement. Its density is the dictionary's, plus `noises`."""

    points: Floats  #: (m, d)
    weights: Floats  #: (m,)
    mean: Floats  #: (d,)
    covariance: Floats  #: (d, d), without the noise.
    noises: Floats  #: (k, 3, 3): pose noise is Gaussian with the k-th covariance, with probability SHARES[k].
    travel: Floats  #: (2,): how far the mean moved, in the map frame.
    #: With ODOMETRY in the state: the step's Jacobian (d, d), the mean noise (3, 3), and the covariance
    #: (3, d, d) that each of the Levels answers for.
    linear: tuple[Floats, Floats, Floats] | None = None

    def total_covariance(self) -> Floats:
        """(d, d), with the odometry's noise."""
        total = self.covariance.copy()
        total[:3, :3] += np.tensordot(SHARES[:GUESSED], self.noises[:GUESSED], 1)
        return total


class MotionModel:
    def __init__(self, settings: Settings) -> None:
        a1, a2, a3, a4, a5 = (alpha / _USUAL_ALPHA for alpha in settings.alphas)
        # Variances grow with distance, not its square, so the sensors' rate doesn't change them.
        self._rates = np.array(
            [  # Per metre, per radian, per second.
                [a3 * 0.035**2, a4 * 0.014**2, 0.002**2],  # Along the way.
                [a5 * 0.035**2 if settings.omnidirectional else 0.018**2, a4 * 0.014**2, 0.002**2],  # Across.
                [a2 * 0.02**2, a1 * 0.035**2, 0.0015**2],  # Yaw.
            ]
        )
        self._drifts = np.array([extra.drift for extra in settings.extras], np.float64)
        self._fading = np.array(
            [(1 / extra.memory, extra.mean, extra.sigma**2) for extra in settings.extras], np.float64
        )
        self._calibrates = settings.extras[-_ODOMETRY_COLUMNS:] == ODOMETRY

    def predict(
        self, hypothesis: Hypothesis, step: Step, tempering: float = 1.0, levels: Levels = USUAL_LEVELS
    ) -> Prior:
        """`tempering` multiplies the variance of the odometry's noise."""
        guess = hypothesis.guess or step.suspect
        if self._calibrates:
            return self._predict_calibrated(hypothesis, step, tempering, levels, guess)
        noise = (tempering, 1.0, 1.0, _JOLT, _JOLT, _SCALE_ERROR)
        moved = _predict(*hypothesis[:4], *step.delta, step.seconds, self._rates, self._drifts, noise, guess)
        return Prior(moved[0], hypothesis.weights, *moved[1:])

    def _predict_calibrated(
        self, hypothesis: Hypothesis, step: Step, tempering: float, levels: Levels, guess: bool
    ) -> Prior:
        (dx, dy, turn), seconds = step[:2]
        scale, turn_scale, veer, crab = hypothesis.mean.tolist()[-_ODOMETRY_COLUMNS:]
        rolled = math.copysign(min(abs(dx), _SMALL_WHEELS * seconds), dx)
        extra_turn = turn_scale * turn + veer * rolled
        c, s = (1 + scale) * math.cos(crab + extra_turn / 2), (1 + scale) * math.sin(crab + extra_turn / 2)
        delta = c * dx - s * dy, s * dx + c * dy, turn + extra_turn

        # These sensors may not see the heading, so it must not fade while the wheels stand still.
        moving = min((math.hypot(dx, dy) + abs(turn)) / 0.1, 1.0)
        speed = max(math.hypot(dx, dy) / max(seconds, 1e-3), _SMALL_WHEELS)
        yaw_level = levels.yaw * (_SMALL_WHEELS / speed) ** 2
        noise = (
            tempering,
            levels.travel,
            yaw_level,
            _JOLT * min(5 * seconds, 1.0),
            _JOLT * moving * yaw_level,
            0.0,
        )
        rates = self._rates if moving else self._rates * [[1], [1], [0]]
        points, mean, covariance, noises, travel = _predict(
            *hypothesis[:4], *delta, seconds, rates, self._drifts, noise, guess
        )
        covariance, jacobian, renewed = couple(
            points, mean, covariance, travel, turn, rolled, seconds, self._fading, *levels[2:]
        )
        linear = jacobian, *_sources(noises, renewed)
        return Prior(points, hypothesis.weights, mean, covariance, noises, travel, linear)


@compiled
def _sources(noises: Floats, renewed: Floats) -> tuple[Floats, Floats]:
    """The last two parts of Prior.linear."""
    total, sources = np.zeros((3, 3)), np.zeros((3, len(renewed), len(renewed)))
    usual, share = noises[USUAL], SHARES[USUAL] + _ROUGHNESS * (SHARES[ROUGH] + SHARES[FAULTY])
    for a in range(3):
        for b in range(3):
            for k in range(GUESSED):
                total[a, b] += SHARES[k] * noises[k, a, b]
            sources[1, a, b] = share * usual[a, 2] * usual[b, 2] / usual[2, 2]
            sources[0, a, b] = share * usual[a, b] - sources[1, a, b]
    for a in range(len(renewed) - _ODOMETRY_COLUMNS):
        sources[2, a, a] = renewed[a]
    return total, sources


@compiled
def _predict(
    points: Floats,
    weights: Floats,
    mean: Floats,
    covariance: Floats,
    dx: float,
    dy: float,
    turn: float,
    seconds: float,
    rates: Floats,
    drifts: Floats,
    noise: tuple[float, float, float, float, float, float],
    guess: bool,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    tempering, travel_level, yaw_level, jolt, yaw_jolt, scale_error = noise
    count, size = points.shape
    moved, new_mean = np.empty((count, size)), np.zeros(size)
    for j in range(count):
        c, s = math.cos(points[j, 2]), math.sin(points[j, 2])
        for a in range(size):
            moved[j, a] = points[j, a]
        moved[j, 0] += c * dx - s * dy
        moved[j, 1] += s * dx + c * dy
        moved[j, 2] += turn
        for a in range(size):
            new_mean[a] += weights[j] * moved[j, a]

    # The points carry their share of the covariance exactly, and the rest moves linearly.
    c, s = math.cos(mean[2]), math.sin(mean[2])
    travel = np.empty(2)
    travel[0], travel[1] = c * dx - s * dy, s * dx + c * dy
    spread = np.empty((size, size))
    for a in range(size):
        for b in range(size):
            spread[a, b] = covariance[a, b]
    add_scatter(spread, points, weights, mean, -1.0)
    for a in range(size):
        spread[0, a] -= travel[1] * spread[2, a]
        spread[1, a] += travel[0] * spread[2, a]
    for a in range(size):
        spread[a, 0] -= travel[1] * spread[a, 2]
        spread[a, 1] += travel[0] * spread[a, 2]
    add_scatter(spread, moved, weights, new_mean, 1.0)
    for a in range(3, size):
        spread[a, a] += drifts[a - 3] ** 2 * seconds
    _add_scale_error(spread, travel, scale_error)

    distance = math.hypot(dx, dy)
    along = rates[0, 0] * distance + rates[0, 1] * abs(turn) + rates[0, 2] * seconds + 1e-10
    across = rates[1, 0] * distance + rates[1, 1] * abs(turn) + rates[1, 2] * seconds + 1e-10
    yaw = rates[2, 0] * distance + rates[2, 1] * abs(turn) + rates[2, 2] * seconds + 1e-10
    along, across, yaw = along * travel_level, across * travel_level * tempering, yaw * yaw_level * tempering
    along *= 1 + (tempering - 1) * min(1.0, _HELD**2 / (spread[0, 0] + spread[1, 1] + 1e-12))
    noises = np.empty((4 if guess else 3, 3, 3))
    _fill_noise(noises[USUAL], travel, along, across, yaw)
    along, across, yaw = along * _ROUGHNESS, across * _ROUGHNESS, yaw * _ROUGHNESS
    _fill_noise(noises[ROUGH], travel, along, across, yaw)
    # Wide enough for wheels that spin on the spot, or report the wrong direction.
    along, across, yaw = along + distance**2 + jolt, across + jolt, yaw + (0.5 * turn) ** 2 + yaw_jolt
    _fill_noise(noises[FAULTY], travel, along, across, yaw)
    if guess:
        wide = _GUESS_METRES**2
        _fill_noise(noises[GUESSED], travel, along + wide, across + wide, yaw + _GUESS_RADIANS**2)
    return moved, new_mean, spread, noises, travel


@subroutine
def _add_scale_error(covariance: Floats, travel: Floats, scale_error: float) -> None:
    """Where no sensor has been correcting a direction, its error grows with distance, not with its root."""
    middle = (covariance[0, 0] + covariance[1, 1]) / 2
    half_gap = math.hypot((covariance[0, 0] - covariance[1, 1]) / 2, covariance[0, 1])
    excess = math.sqrt(middle + half_gap) - math.sqrt(max(middle - half_gap, 0.0))
    angle = major_axis(covariance)
    c, s = math.cos(angle), math.sin(angle)
    variance = 2 * excess * scale_error * abs(c * travel[0] + s * travel[1])
    covariance[0, 0] += variance * c * c
    covariance[0, 1] += variance * c * s
    covariance[1, 0] += variance * c * s
    covariance[1, 1] += variance * s * s


@subroutine
def _fill_noise(noise: Floats, travel: Floats, along: float, across: float, yaw: float) -> None:
    """Variances about the direction of travel, in the map frame. A yaw error acts from halfway."""
    distance = math.hypot(travel[0], travel[1])
    c, s = (travel[0] / distance, travel[1] / distance) if distance > 0 else (1.0, 0.0)
    lever = distance / 2
    across += yaw * lever**2
    noise[0, 0] = along * c * c + across * s * s
    noise[1, 1] = along * s * s + across * c * c
    noise[2, 2] = yaw
    noise[0, 1] = noise[1, 0] = (along - across) * c * s
    noise[0, 2] = noise[2, 0] = -yaw * lever * s
    noise[1, 2] = noise[2, 1] = yaw * lever * c
