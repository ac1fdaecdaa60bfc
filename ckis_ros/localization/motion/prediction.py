"""Moves hypotheses."""

import math
from functools import reduce

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.filter.mixture import Mixture, Prior
from ckis_ros.localization.motion.base import (
    GUESS_SHARES,
    NOISE_SHARES,
    Control,
    Linearised,
    NoiseScales,
    Prediction,
    Step,
)
from ckis_ros.localization.motion.calibration import ODOMETRY, ODOMETRY_COLUMNS, propagate_calibration
from ckis_ros.localization.motion.steps import step_in_plane, step_in_space
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, subroutine
from ckis_ros.numerics.matrices import assign
from ckis_ros.numerics.moments import add_scatter, major_axis

SMALL_WHEELS = 1.0  #: m/s. Faster vehicles are wider, and veer less in a metre.


class Predictor:
    """Particles move exactly. The part of a covariance that they don't carry moves linearly."""

    def __init__(self, layout: StateLayout) -> None:
        self._drifts = np.array([extra.drift for extra in layout.extras], np.float64)
        self._decay = np.array(
            [(1 / one.memory, one.mean, one.sigma**2) for one in layout.extras], np.float64
        )
        self._forgets = any(extra.memory < math.inf for extra in layout.extras)
        self._identity = layout.space.identity
        self.calibrates = layout.extras[-ODOMETRY_COLUMNS:] == ODOMETRY

    def predict(self, mixture: Mixture, control: Control, scales: NoiseScales) -> Prediction:
        first = self._predict(mixture, control.steps[0], control, scales)
        if len(control.steps) == 1:
            return first
        others = [self._predict(mixture, step, control, scales).prior for step in control.steps[1:]]
        return Prediction(reduce(Prior.followed_by, others, first.prior), first.linear)

    def _predict(self, mixture: Mixture, step: Step, control: Control, scales: NoiseScales) -> Prediction:
        if control.guessed:
            step = step.with_guess()
        if self.calibrates:
            return self._calibrated(mixture, step, control, scales)
        shares, deltas = GUESS_SHARES if control.guessed else NOISE_SHARES, np.array([step.delta])
        prior = self._moved(mixture, deltas, step, shares, control.seconds, control.scale_error)
        if self._forgets:
            _forget(prior.mixture, self._decay, control.seconds)
        return Prediction(prior, None)

    def _calibrated(self, mixture: Mixture, step: Step, control: Control, scales: NoiseScales) -> Prediction:
        delta, seconds, applies = step.delta, control.seconds, float(control.by_wheels)
        rolled = applies * math.copysign(min(abs(delta[0]), SMALL_WHEELS * seconds), delta[0])
        deltas = _corrected(mixture.means, delta, rolled, applies)
        shares = NOISE_SHARES if len(step.noises) == len(NOISE_SHARES) else GUESS_SHARES
        scale_error = 0.0 if applies else control.scale_error
        prior = self._moved(mixture, deltas, step, shares, seconds, scale_error)
        linear = _propagate(
            prior.mixture, mixture.means, applies, applies * delta[2], rolled, seconds, self._decay, scales
        )
        return Prediction(prior, linear)

    def _moved(
        self, mixture: Mixture, deltas: Floats, step: Step, shares: Floats, seconds: float, scale_error: float
    ) -> Prior:
        drifts, identity = self._drifts, self._identity
        return _move(
            mixture, deltas, step.noises, shares, step.log_share, drifts, seconds, scale_error, identity
        )


@compiled
def _corrected(means: Floats, delta: Pose, rolled: float, applies: float) -> Floats:
    """The step (h, 3) that each hypothesis takes the wheels to mean."""
    deltas, first = np.empty((len(means), 3)), means.shape[1] - ODOMETRY_COLUMNS
    for row in range(len(means)):
        scale, crab = 1 + applies * means[row, first], applies * means[row, first + 3]
        extra_turn = applies * means[row, first + 1] * delta[2] + means[row, first + 2] * rolled
        c, s = scale * math.cos(crab + extra_turn / 2), scale * math.sin(crab + extra_turn / 2)
        deltas[row, 0], deltas[row, 1] = c * delta[0] - s * delta[1], s * delta[0] + c * delta[1]
        deltas[row, 2] = delta[2] + extra_turn
    return deltas


@compiled
def _propagate(
    moved: Mixture,
    old_means: Floats,
    applies: float,
    turn: float,
    rolled: float,
    seconds: float,
    decay: Floats,
    scales: NoiseScales,
) -> Linearised:
    """Finish `moved`, in place, for the doubt about the calibration and the extras' decay."""
    travel = np.empty(2)
    for row in range(len(old_means) - 1, -1, -1):
        for a in range(2):
            travel[a] = moved.means[row, a] - old_means[row, a]
        points = moved.points[moved.starts[row] : moved.starts[row + 1]]
        covariance, jacobian, renewed = propagate_calibration(
            points,
            moved.means[row],
            moved.covariances[row],
            travel,
            applies,
            turn,
            rolled,
            seconds,
            decay,
            scales.wander,
            scales.revision,
        )
        assign(moved.covariances[row], covariance)
    return Linearised(jacobian, renewed)


@compiled
def _forget(moved: Mixture, decay: Floats, seconds: float) -> None:
    """Let the extras that have a memory return to their priors, in place."""
    size = moved.means.shape[1]
    for extra in range(len(decay)):
        a, kept, rest = size - len(decay) + extra, math.exp(-seconds * decay[extra, 0]), decay[extra, 1]
        for j in range(len(moved.points)):
            moved.points[j, a] = rest + kept * (moved.points[j, a] - rest)
        for row in range(len(moved.means)):
            moved.means[row, a] = rest + kept * (moved.means[row, a] - rest)
            for b in range(size):
                moved.covariances[row, a, b] *= kept
                moved.covariances[row, b, a] *= kept
            moved.covariances[row, a, a] += decay[extra, 2] * (1 - kept**2)


@compiled
def _move(
    mixture: Mixture,
    deltas: Floats,
    noises: Floats,
    shares: Floats,
    log_share: float,
    drifts: Floats,
    seconds: float,
    scale_error: float,
    identity: Pose,
) -> Prior:
    """`deltas` holds a step for each hypothesis, or one for all.

    The length of `identity` is part of its type, so only one space's step is compiled.
    """
    (count, size), dof = mixture.means.shape, len(identity)
    points, means = np.empty(mixture.points.shape), np.zeros((count, size))
    covariances, turned = np.empty((count, size, size)), np.empty((count, len(noises), dof, dof))
    log_shares = np.empty(count)
    assign(points, mixture.points)
    for row in range(count):
        delta, first, end = deltas[row % len(deltas)], mixture.starts[row], mixture.starts[row + 1]
        covariance, weights, mean = covariances[row], mixture.weights[first:end], mixture.means[row]
        assign(covariance, mixture.covariances[row])
        add_scatter(covariance, points[first:end], weights, mean, -1.0)
        if len(identity) == 3:
            east, north = step_in_plane(points[first:end], mean, covariance, delta, noises, turned[row])
        else:
            east, north = step_in_space(points[first:end], mean, covariance, delta, noises, turned[row])
        for j in range(first, end):
            for a in range(size):
                means[row, a] += mixture.weights[j] * points[j, a]
        add_scatter(covariance, points[first:end], weights, means[row], 1.0)
        for a in range(dof, size):
            covariance[a, a] += drifts[a - dof] ** 2 * seconds
        _add_scale_error(covariance, east, north, scale_error)
        log_shares[row] = log_share
    moved = Mixture(points, mixture.weights, mixture.starts, means, covariances)
    return Prior(moved, turned, shares, np.arange(count), log_shares)


@subroutine
def _add_scale_error(covariance: Floats, east: float, north: float, scale_error: float) -> None:
    """Where no sensor has been correcting a direction, its error grows with distance, not with its root."""
    middle = (covariance[0, 0] + covariance[1, 1]) / 2
    half_gap = math.hypot((covariance[0, 0] - covariance[1, 1]) / 2, covariance[0, 1])
    excess = math.sqrt(middle + half_gap) - math.sqrt(max(middle - half_gap, 0.0))
    angle = major_axis(covariance)
    c, s = math.cos(angle), math.sin(angle)
    variance = 2 * excess * scale_error * abs(c * east + s * north)
    covariance[0, 0] += variance * c * c
    covariance[0, 1] += variance * c * s
    covariance[1, 0] += variance * c * s
    covariance[1, 1] += variance * s * s
