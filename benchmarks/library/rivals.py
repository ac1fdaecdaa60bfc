"""The `particles` package's bootstrap filter and SQMC, on the models of models.py."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import particles
from scipy.special import ndtri

from benchmarks.library.models import Belief, Model
from ckis_ros.numerics.arrays import Floats


def _rows(values: Floats) -> Floats:
    """(n, d). The package wants one-dimensional states flat."""
    return values.reshape(len(values), -1)


class _Uniforms:
    """Stands in for a generator, handing out the columns of SQMC's points in turn."""

    def __init__(self, points: Floats) -> None:
        self._left = _rows(points)

    def random(self, size: Any) -> Floats:
        drawn, self._left = np.split(self._left, [np.prod(size) // len(self._left)], axis=1)
        return drawn.reshape(size)

    def standard_normal(self, size: Any) -> Floats:
        return ndtri(self.random(size))


class _FeynmanKac(particles.FeynmanKac):
    """Time 0 is the state before the first step, of which nothing is measured."""

    def __init__(self, model: Model, measurements: list[Any], rng: np.random.Generator) -> None:
        super().__init__(T=len(measurements) + 1)
        self._model, self._measurements, self._rng = model, measurements, rng
        self.du = len(model.initial)

    def M0(self, N: int) -> Floats:
        return self._model.start(N, self._rng).squeeze()

    def M(self, t: int, xp: Floats) -> Floats:
        return self._model.move(_rows(xp), self._rng, t - 1).squeeze()

    def Gamma0(self, u: Floats) -> Floats:
        columns = _rows(u).T
        self.du = self._model.noises
        return np.column_stack(
            [axis.ppf(column) for axis, column in zip(self._model.initial, columns, strict=True)]
        ).squeeze()

    def Gamma(self, t: int, xp: Floats, u: Floats) -> Floats:
        return self._model.move(_rows(xp), _Uniforms(u), t - 1).squeeze()

    def logG(self, t: int, xp: Floats, x: Floats) -> Floats:
        return self._model.log_likelihood(_rows(x), self._measurements[t - 1]) if t else np.zeros(len(x))


def package_filter(
    model: Model, measurements: list[Any], size: int, seed: int, qmc: bool
) -> Iterator[Belief]:
    """At the package's defaults. Its Sobol' points can't be seeded, so SQMC's figures vary a little."""
    np.random.seed(seed)  # noqa: NPY002  The package resamples with the global generator.
    feynman_kac = _FeynmanKac(model, measurements, np.random.default_rng(seed))
    smc = particles.SMC(fk=feynman_kac, N=size, qmc=qmc, collect="off")
    next(smc)
    for _ in measurements:
        next(smc)
        states = _rows(smc.X)
        mean = smc.W @ states
        yield Belief(mean, smc.W @ states**2 - mean**2, smc.logLt)
