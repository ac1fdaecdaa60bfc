"""Five state-space models, each with its exact filter or a very large one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from ckis_ros.numerics.arrays import Floats


class Belief(NamedTuple):
    """After one measurement: each axis's mean and variance, and the log evidence so far."""

    mean: Floats
    variance: Floats
    log_evidence: float


@dataclass(frozen=True)
class Model:
    """`move(x, rng, k)` and `log_likelihood(x, z)` are as `ParticleFilter` takes them."""

    name: str
    steps: int
    initial: list[Any]
    move: Callable[[Floats, Any, int], Floats]
    #: The random numbers that `move` draws for each state.
    noises: int
    measure: Callable[[Floats, np.random.Generator], Any]
    log_likelihood: Callable[[Floats, Any], Floats]
    #: None: there is no exact filter.
    exact: Callable[[list[Any]], Iterator[Belief]] | None

    def start(self, count: int, rng: np.random.Generator) -> Floats:
        return np.column_stack([axis.rvs(count, random_state=rng) for axis in self.initial]).astype(float)

    def simulate(self, seed: int) -> list[Any]:
        rng = np.random.default_rng(seed)
        state, measurements = self.start(1, rng), []
        for k in range(self.steps):
            state = self.move(state, rng, k)
            measurements.append(self.measure(state[0], rng))
        return measurements

    def reference(self, measurements: list[Any], size: int = 2_000_000) -> list[Belief]:
        if self.exact:
            return list(self.exact(measurements))
        return list(bootstrap(self, measurements, size, seed=2**31))


def bootstrap(model: Model, measurements: list[Any], size: int, seed: int) -> Iterator[Belief]:
    """A plain NumPy bootstrap filter, with systematic resampling at every step."""
    rng = np.random.default_rng(seed)
    x, log_evidence = model.start(size, rng), 0.0
    for k, z in enumerate(measurements):
        x = model.move(x, rng, k)
        logs = model.log_likelihood(x, z)
        weights = np.exp(logs - logs.max())
        log_evidence += logs.max() + np.log(weights.mean())
        weights /= weights.sum()
        mean = weights @ x
        yield Belief(mean, weights @ x**2 - mean**2, log_evidence)
        edges = np.floor(np.cumsum(weights) * size + rng.random()).astype(int)
        x = np.repeat(x, np.diff(edges, prepend=0), axis=0)


def _on_grid(
    states: Floats, mass: Floats, moved: Callable[[Floats, int], Floats], logs: Iterator[Floats]
) -> Iterator[Belief]:
    """The filter on a fine grid of `states` (n, d). `logs` gives each measurement's log-likelihood there."""
    mass, log_evidence = mass / mass.sum(), 0.0
    for k, log_likelihood in enumerate(logs):
        mass = moved(mass, k) * np.exp(log_likelihood)
        log_evidence += np.log(mass.sum())
        mass /= mass.sum()
        mean = mass @ states
        yield Belief(mean, mass @ (states - mean) ** 2, log_evidence)


def _spreading(grid: Floats, means: Floats, sigma: float) -> Floats:
    """(n, n): the chance of going from each point to each other, given its mean and Gaussian noise."""
    return np.exp(-0.5 * ((grid - means[:, None]) / sigma) ** 2) * (grid[1] - grid[0]) / sigma / _ROOT_TAU


def _log_normal(error: Floats, sigma: float) -> Floats:
    return -0.5 * (error / sigma) ** 2 - np.log(sigma * _ROOT_TAU)


_ROOT_TAU = np.sqrt(2 * np.pi)
#: Constant velocity in a plane. The state is x, its rate, y and its rate; the noise is an acceleration.
_COAST = np.kron(np.eye(2), [[1.0, 1.0], [0.0, 1.0]])
_PUSH = np.kron(np.eye(2), [[0.5], [1.0]])


def _coasting(sigma: float) -> Callable[[Floats, Any, int], Floats]:
    coast, push = _COAST.T.copy(), sigma * _PUSH.T.copy()
    return lambda x, rng, k: x @ coast + rng.standard_normal((len(x), 2)) @ push


def _kalman(measurements: list[Floats]) -> Iterator[Belief]:
    mean, covariance, log_evidence = np.zeros(4), 10 * np.eye(4), 0.0
    for z in measurements:
        mean, covariance = _COAST @ mean, _COAST @ covariance @ _COAST.T + 0.1 * _PUSH @ _PUSH.T
        innovation = covariance[::2, ::2] + np.eye(2)
        log_evidence += stats.multivariate_normal.logpdf(z, mean[::2], innovation)
        gain = covariance[:, ::2] @ np.linalg.inv(innovation)
        mean, covariance = mean + gain @ (z - mean[::2]), covariance - gain @ covariance[::2]
        yield Belief(mean, np.diag(covariance), log_evidence)


LINEAR = Model(
    "Linear-Gaussian, 4-D",
    steps=50,
    initial=[stats.norm(0, 10**0.5)] * 4,
    move=_coasting(0.1**0.5),
    noises=2,
    measure=lambda x, rng: x[::2] + rng.normal(size=2),
    log_likelihood=lambda x, z: _log_normal(x[:, 0] - z[0], 1) + _log_normal(x[:, 2] - z[1], 1),
    exact=_kalman,
)


def _grown(x: Floats, k: int) -> Floats:
    return x / 2 + 25 * x / (1 + x**2) + 8 * np.cos(1.2 * k)


def _exact_growth(measurements: list[float]) -> Iterator[Belief]:
    grid = np.linspace(-40, 40, 1601)
    return _on_grid(
        grid[:, None],
        stats.norm.pdf(grid, 0, 2),
        lambda mass, k: mass @ _spreading(grid, _grown(grid, k), 10**0.5),
        (GROWTH.log_likelihood(grid[:, None], z) for z in measurements),
    )


GROWTH = Model(
    "Growth, 1-D",
    steps=50,
    initial=[stats.norm(0, 2)],
    move=lambda x, rng, k: _grown(x, k) + 10**0.5 * rng.standard_normal(x.shape),
    noises=1,
    measure=lambda x, rng: x[0] ** 2 / 20 + rng.normal(),
    log_likelihood=lambda x, z: _log_normal(z - x[:, 0] ** 2 / 20, 1),
    exact=_exact_growth,
)


def _bearing_error(x: Floats, z: float) -> Floats:
    error = np.arctan2(x[:, 2], x[:, 0]) - z
    return error - 2 * np.pi * np.round(error / (2 * np.pi))


BEARINGS = Model(
    "Bearings only, 4-D",
    steps=30,
    initial=[stats.norm(-20, 3), stats.norm(1.5, 0.3), stats.norm(20, 3), stats.norm(0, 0.3)],
    move=_coasting(0.05),
    noises=2,
    measure=lambda x, rng: np.arctan2(x[2], x[0]) + rng.normal(0, 0.02),
    log_likelihood=lambda x, z: _log_normal(_bearing_error(x, z), 0.02),
    exact=None,
)

_PERSISTENCE, _SHOCK = 0.95, 0.25
_LOG_VARIANCE = stats.norm(0, _SHOCK / np.sqrt(1 - _PERSISTENCE**2))


def _volatility_likelihood(x: Floats, z: Floats) -> Floats:
    return -0.5 * (x @ np.ones(len(z)) + np.exp(-x) @ z**2) - len(z) * np.log(_ROOT_TAU)


def _exact_volatility(measurements: list[Floats]) -> Iterator[Belief]:
    grid = np.linspace(-7, 7, 401)
    spreading = _spreading(grid, _PERSISTENCE * grid, _SHOCK)
    axes = [
        _on_grid(
            grid[:, None],
            _LOG_VARIANCE.pdf(grid),
            lambda mass, k: mass @ spreading,
            (_volatility_likelihood(grid[:, None], z) for z in returns[:, None]),
        )
        for returns in np.transpose(measurements)
    ]
    for beliefs in zip(*axes, strict=True):
        means, variances, logs = zip(*beliefs, strict=True)
        yield Belief(np.concatenate(means), np.concatenate(variances), sum(logs))


VOLATILITY = Model(
    "Stochastic volatility, 10-D",
    steps=30,
    initial=[_LOG_VARIANCE] * 10,
    move=lambda x, rng, k: _PERSISTENCE * x + _SHOCK * rng.standard_normal(x.shape),
    noises=10,
    measure=lambda x, rng: np.exp(x / 2) * rng.normal(size=10),
    log_likelihood=_volatility_likelihood,
    exact=_exact_volatility,
)

_SWITCH, _DRIFTS, _SIGMAS = 0.05, np.array([-0.3, 0.5]), np.array([0.3, 1.0])


def _switching(x: Floats, rng: Any, k: int) -> Floats:
    regime = ((x[:, 1] == 1) ^ (rng.random(len(x)) < _SWITCH)).astype(int)
    level = 0.9 * x[:, 0] + _DRIFTS[regime] + _SIGMAS[regime] * rng.standard_normal(len(x))
    return np.column_stack([level, regime])


def _exact_regime(measurements: list[float]) -> Iterator[Belief]:
    grid = np.linspace(-15, 20, 701)
    states = np.column_stack([np.tile(grid, 2), np.repeat([0.0, 1.0], len(grid))])
    calm, wild = (_spreading(grid, 0.9 * grid + _DRIFTS[r], _SIGMAS[r]) for r in (0, 1))
    chances = np.block([[(1 - _SWITCH) * calm, _SWITCH * wild], [_SWITCH * calm, (1 - _SWITCH) * wild]])
    logs = (REGIME.log_likelihood(states, z) for z in measurements)
    return _on_grid(states, stats.norm.pdf(states[:, 0]), lambda mass, k: mass @ chances, logs)


REGIME = Model(
    "Switching regime, 2-D",
    steps=50,
    initial=[stats.norm(), stats.bernoulli(0.5)],
    move=_switching,
    noises=2,
    measure=lambda x, rng: x[0] + rng.normal(0, 0.5),
    log_likelihood=lambda x, z: _log_normal(x[:, 0] - z, 0.5),
    exact=_exact_regime,
)

MODELS = [GROWTH, REGIME, LINEAR, BEARINGS, VOLATILITY]
