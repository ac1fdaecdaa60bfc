"""Users' arguments as clean float64 arrays, or an error that names the cause."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ckis_ros.errors import InputError
from ckis_ros.numerics.arrays import Array, Floats

Integrand = Callable[[Floats], ArrayLike]


def as_floats(values: Any, name: str) -> Floats:
    """A copy, so that the caller may reuse their array."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biufO" and not np.ma.is_masked(values):
            return np.array(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers: {error}") from None
    found = "masked entries" if np.ma.is_masked(values) else f"values of type {array.dtype}"
    raise InputError(f"{name} must be real numbers, not {found}")


def _refuse(bad: Array, values: Floats, name: str, rule: str) -> None:
    if bad.any():
        index = tuple(np.argwhere(bad)[0])
        found = "NaN" if np.isnan(values[index]) else values[index]
        raise InputError(f"{name} must be {rule}, but row {index[0]} has {found}")


def as_points(points: ArrayLike, dimensions: int | None = None, name: str = "points") -> Floats:
    """(n, d). A flat array is n numbers on a line, or one point where `dimensions` says so."""
    array = as_floats(points, name)
    if array.size == 0 and array.shape[0] == 0:
        return np.empty((0, dimensions or 1))
    if array.ndim < 2:
        array = array.reshape(1, -1) if array.size == dimensions else array.reshape(-1, 1)
    if array.ndim > 2 or array.shape[1] == 0 or array.shape[1] != (dimensions or array.shape[1]):
        raise InputError(f"{name} must have shape (n, {dimensions or 'd'}), not {np.shape(points)}")
    _refuse(~np.isfinite(array), array, name, "finite")
    return array


def _one_each(values: Any, count: int, name: str) -> Floats:
    array = as_floats(values, name)
    if array.size != count or array.squeeze().ndim > 1:
        raise InputError(f"{name} must have shape ({count},), one for each point, not {array.shape}")
    return array.reshape(count)


def as_log_weights(log_weights: Any, count: int, name: str = "log_weights") -> Floats:
    """(count,). -inf is a weight of zero; None means equal weights."""
    if log_weights is None:
        return np.zeros(count)
    array = _one_each(log_weights, count, name)
    _refuse(~(array < np.inf), array, name, "finite or -inf")
    return array


def as_weights(weights: ArrayLike | None, count: int) -> Floats:
    """(count,), normalised. None means equal weights."""
    array = np.ones(count) if weights is None else _one_each(weights, count, "weights")
    _refuse(~np.isfinite(array), array, "weights", "finite")
    _refuse(array < 0, array, "weights", "non-negative (for logarithms, pass log_weights)")
    if not array.any():
        raise InputError("the weights are all zero")
    array /= array.max()
    return array / array.sum()


def normalise(log_weights: Floats) -> tuple[Floats, float]:
    """Weights that sum to 1, and the log of what they summed to."""
    peak = log_weights.max(initial=-np.inf)
    if peak == -np.inf:
        raise InputError("the weights are all zero: every log weight is -inf")
    weights = np.exp(log_weights - peak)
    total = weights.sum()
    return weights / total, float(peak + math.log(total))


def as_batch(points: ArrayLike, log_weights: Any, dimensions: int | None) -> tuple[Floats, Floats]:
    """Points (n, d) and log weights (n,) for a stream. A flat array with one log weight is one point."""
    array = as_floats(points, "points")
    if array.ndim == 1 and array.size and log_weights is not None and np.size(log_weights) == 1:
        array = array[None]
    array = as_points(array, dimensions)
    return array, as_log_weights(log_weights, len(array))


def as_budget(epsilon: Any) -> float:
    if not isinstance(epsilon, numbers.Real) or not 0 <= float(epsilon) < math.inf:
        raise InputError(f"epsilon must be a finite number, 0 or more, not {epsilon!r}")
    return float(epsilon)


def as_count(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, numbers.Real) or not float(value).is_integer() or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(float(value))


def as_integrands(integrands: Integrand | Sequence[Integrand] | None) -> tuple[Integrand, ...]:
    functions = (integrands,) if callable(integrands) else () if integrands is None else tuple(integrands)
    if not all(map(callable, functions)):
        raise InputError("integrands must be functions that map points (n, d) to values (n,)")
    return functions


def evaluate(function: Integrand, points: Floats, name: str) -> Floats:
    """A user's function at `points`: (n,) or (n, ...), finite."""
    values = as_floats(function(points.copy()), f"the values of {name}")
    if values.ndim == 0 and len(points) == 1:  # SciPy squeezes a batch of one.
        values = values.reshape(1)
    if values.shape[:1] != (len(points),):
        raise InputError(f"{name} must map points {points.shape} to ({len(points)},), not to {values.shape}")
    _refuse(~np.isfinite(values), values, f"the values of {name}", "finite")
    return values


def evaluate_all(integrands: Sequence[Integrand], points: Floats) -> Floats:
    """(n, k): a column for each value of each integrand."""
    if not integrands:
        return np.empty((len(points), 0))
    values = (evaluate(function, points, f"integrands[{i}]") for i, function in enumerate(integrands))
    return np.hstack([value.reshape(len(points), -1) for value in values])
