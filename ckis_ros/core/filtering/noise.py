"""The generators that a user's `transition` is given, through which the filter chooses its noise.

They are NumPy generators, and each state's draws have the distribution that was asked for. A draw is taken
over only if it has a row (or a column) for each state and is of a common kind. Any other is NumPy's own.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from ckis_ros.core.filtering import sobol
from ckis_ros.numerics.arrays import Floats


class _Steered(np.random.Generator):
    """Builds the common distributions on `_columns`, for a batch of `count` states."""

    def __init__(self, seed: int, count: int) -> None:
        super().__init__(np.random.PCG64(seed))
        self._count = count
        #: How many numbers each state has drawn through `_columns`.
        self.used = 0

    def _columns(self, width: int, normal: bool) -> Floats | None:
        """(count, width) standard normal or uniform numbers, or None to leave the draw to NumPy."""
        raise NotImplementedError

    def _draw(self, normal: bool, size: Any, *parameters: Any) -> Any:
        """Numbers in the shape that NumPy would give, or None."""
        shapes = [np.shape(parameter) for parameter in parameters]
        shape = np.broadcast_shapes(*shapes) if size is None else tuple(np.atleast_1d(size).tolist())
        if self._count not in shape[:1] + shape[-1:] or np.broadcast_shapes(shape, *shapes) != shape:
            return None
        width = math.prod(shape) // self._count
        columns = self._columns(width, normal) if width else None
        if columns is None:
            return None
        self.used += width
        return np.ascontiguousarray(columns if shape[0] == self._count else columns.T).reshape(shape)

    def spawn(self, n_children: int) -> list[np.random.Generator]:
        return np.random.Generator(self.bit_generator).spawn(n_children)

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        drawn = self._draw(False, size) if dtype is np.float64 and out is None else None
        return super().random(size, dtype, out) if drawn is None else drawn

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        drawn = self._draw(True, size) if dtype is np.float64 and out is None else None
        return super().standard_normal(size, dtype, out) if drawn is None else drawn

    def standard_exponential(self, size: Any = None, *args: Any, **kwargs: Any) -> Any:
        drawn = None if args or kwargs else self._draw(False, size)
        return super().standard_exponential(size, *args, **kwargs) if drawn is None else -np.log(drawn)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        drawn = self._draw(False, size, low, high)
        return (
            super().uniform(low, high, size) if drawn is None else _scaled(drawn, low, np.subtract(high, low))
        )

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        drawn = self._draw(True, size, loc, scale)
        return super().normal(loc, scale, size) if drawn is None else _scaled(drawn, loc, scale)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        drawn = self._draw(True, size, mean, sigma)
        return super().lognormal(mean, sigma, size) if drawn is None else np.exp(_scaled(drawn, mean, sigma))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        drawn = self._draw(False, size, scale)
        return super().exponential(scale, size) if drawn is None else _scaled(-np.log(drawn), 0.0, scale)


def _scaled(drawn: Floats, offset: Any, scale: Any) -> Floats:
    if np.any(np.less(scale, 0)):
        raise ValueError("scale < 0")
    drawn *= np.asarray(scale)
    if np.any(offset):
        drawn += np.asarray(offset)
    return drawn


class EvenNoise(_Steered):
    """Neighbouring states get noise that is spread evenly, so most of its sampling error cancels.

    With states in Hilbert order, this is sequential quasi-Monte Carlo (Gerber and Chopin, 2015).
    """

    def _columns(self, width: int, normal: bool) -> Floats | None:
        if self.used + width > sobol.AXES:
            return None
        seeds = self.integers(2**32, size=(width, 33), dtype=np.uint32)
        return sobol.sobol(self._count, self.used, width, normal, seeds)


class GivenNoise(_Steered):
    """Makes a transition a function of `scores` (n, k), standard normal numbers that are used in turn.

    It also takes over distributions whose quantiles are too slow to compute at every step.
    """

    def __init__(self, seed: int, scores: Floats) -> None:
        super().__init__(seed, len(scores))
        self._scores = scores

    def _columns(self, width: int, normal: bool) -> Floats | None:
        scores = self._scores[:, self.used : self.used + width]
        if scores.shape[1] < width:
            return None
        return scores.copy() if normal else np.clip(special.ndtr(scores), 1e-300, 1 - 2.0**-53)

    def _by_quantile(self, family: Any, plain: Callable[..., Any], size: Any, *parameters: Any) -> Any:
        drawn = self._draw(False, size, *parameters)
        if drawn is None:
            return plain(*parameters, size)
        values = family.ppf(drawn, *parameters)
        return values.astype(int) if isinstance(family, stats.rv_discrete) else values

    def standard_t(self, df: Any, size: Any = None) -> Any:
        return self._by_quantile(stats.t, super().standard_t, size, df)

    def standard_gamma(self, shape: Any, size: Any = None, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs or not np.all(shape):  # SciPy has no quantiles for a shape of 0.
            return super().standard_gamma(shape, size, *args, **kwargs)
        return self._by_quantile(stats.gamma, super().standard_gamma, size, shape)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return self.standard_gamma(np.broadcast_arrays(shape, scale)[0], size) * np.asarray(scale)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return self._by_quantile(stats.beta, super().beta, size, a, b)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return self._by_quantile(stats.poisson, super().poisson, size, lam)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._by_quantile(stats.binom, super().binomial, size, n, p)
