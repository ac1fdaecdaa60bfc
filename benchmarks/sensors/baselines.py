"""FilterPy's EKF and a bootstrap particle filter, on the same readings and measurement functions as ours.

Their state is the pose and a radio's scale and bias. Both are told the sensor's true noise.
"""

import math
import time
from typing import NamedTuple

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter
from filterpy.monte_carlo import systematic_resample

from ckis_ros.geometry.rigid import planar
from ckis_ros.geometry.se2 import Pose, between
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.results import Result
from ckis_ros.replay.scoring import CHI2_95

PROCESS_NOISES = (0.01, 0.03, 0.1)  #: m/√m and rad/√(m + rad).
PARTICLES = 2000


class Score(NamedTuple):
    rmse: float
    in_ellipse: float
    cpu_us: float


class Problem:
    """`results` are the pipeline's, for their odometry and readings; `truth` (n, 3) is at their stamps."""

    def __init__(self, results: list[Result], truth: Floats, start: Pose, radio: bool) -> None:
        self.truth, self.readings = truth, [result.measurement for result in results]
        odoms = [planar(result.odom) for result in results]
        self.steps = [between(a, b) for a, b in zip([odoms[0], *odoms], odoms, strict=False)]
        self.mean = np.array([*start, float(radio), 0.0])
        self.sigmas = np.array([0.25, 0.25, 0.15, 0.05 * radio, 0.2 * radio])
        # The noise is what is left at the true poses, after the best scale and bias.
        extras = np.array([(0, 0), (1, 0), (0, 1)])
        errors = np.concatenate(
            [
                reading.errors(np.column_stack([[pose] * 3, extras]))
                for reading, pose in zip(self.readings, truth, strict=True)
            ],
            axis=1,
        )
        residuals = errors[0]
        if radio:
            slopes = (errors[1:] - errors[0])[..., 0].T
            residuals = residuals - slopes @ np.linalg.lstsq(slopes, residuals, rcond=None)[0]
        self.noise = np.sqrt(np.mean(residuals**2, axis=0))

    def score(self, estimator) -> Score:
        rows = []
        for step, reading, truth in zip(self.steps, self.readings, self.truth, strict=True):
            began = time.thread_time_ns()
            position, covariance = estimator.update(
                step,
                lambda states, reading=reading: (reading.errors(states) / self.noise).reshape(
                    len(states), -1
                ),
            )
            cpu_us = (time.thread_time_ns() - began) / 1000
            miss = position - truth[:2]
            inside = miss @ np.linalg.solve(covariance + 1e-12 * np.eye(2), miss) <= CHI2_95
            rows.append((miss @ miss, inside, cpu_us))
        squares, inside, cpu_us = np.transpose(rows)
        return Score(math.sqrt(squares.mean()), inside.mean(), np.median(cpu_us))


def _sigmas(step: Pose, noise: float) -> Floats:
    distance = math.hypot(step[0], step[1])
    return noise * np.sqrt([distance + 1e-3, distance + 1e-3, distance + abs(step[2]) + 1e-3])


class Kalman:
    _PROBES = np.vstack([np.zeros(5), 1e-6 * np.eye(5)])

    def __init__(self, problem: Problem, noise: float) -> None:
        self._filter, self._noise = ExtendedKalmanFilter(5, 1), noise
        self._filter.x, self._filter.P = problem.mean.copy(), np.diag(problem.sigmas**2)

    def update(self, step: Pose, errors) -> tuple[Floats, Floats]:
        ekf = self._filter
        c, s = math.cos(ekf.x[2]), math.sin(ekf.x[2])
        dx, dy = c * step[0] - s * step[1], s * step[0] + c * step[1]
        ekf.x[:3] += dx, dy, step[2]
        ekf.F[:2, 2] = -dy, dx
        ekf.P = ekf.F @ ekf.P @ ekf.F.T + np.diag([*_sigmas(step, self._noise) ** 2, 0, 0])
        values = errors(ekf.x + self._PROBES)
        size = values.shape[1]
        ekf.update(
            np.zeros(size), lambda _: (values[1:] - values[0]).T / 1e-6, lambda _: values[0], np.eye(size)
        )
        return ekf.x[:2], ekf.P[:2, :2]


class Bootstrap:
    """Resamples when half of the particles are spent, and jitters scale and bias so that they live on."""

    def __init__(self, problem: Problem, noise: float) -> None:
        self._rng, self._noise = np.random.default_rng(0), noise
        np.random.seed(0)  # noqa: NPY002 (FilterPy draws from the global generator)
        self._states = self._rng.normal(problem.mean, problem.sigmas, (PARTICLES, 5))
        self._log_weights = np.zeros(PARTICLES)
        self._jitter = problem.sigmas[3:] / 50

    def update(self, step: Pose, errors) -> tuple[Floats, Floats]:
        states = self._states
        dx, dy, turn = (step + _sigmas(step, self._noise) * self._rng.standard_normal((PARTICLES, 3))).T
        c, s = np.cos(states[:, 2]), np.sin(states[:, 2])
        states[:, :3] += np.column_stack([c * dx - s * dy, s * dx + c * dy, turn])
        self._log_weights -= (errors(states) ** 2).sum(axis=1) / 2
        weights = np.exp(self._log_weights - self._log_weights.max())
        weights /= weights.sum()
        mean = weights @ states[:, :2]
        offsets = states[:, :2] - mean
        if weights @ weights > 2 / PARTICLES:
            self._states, self._log_weights = states[systematic_resample(weights)], np.zeros(PARTICLES)
            self._states[:, 3:] += self._jitter * self._rng.standard_normal((PARTICLES, 2))
        return mean, offsets.T * weights @ offsets
