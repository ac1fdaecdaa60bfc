"""Distributions as functions of points (n, d), whatever shapes they prefer themselves.

A distribution is any object with `rvs(size, random_state)` and `logpdf` or `logpmf`, as in scipy.stats, or a
list of those for independent axes. SciPy's other names for `rvs`, `sample` and `resample`, also serve.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ckis_ros.core.checks import as_floats, as_log_weights, as_points
from ckis_ros.errors import InputError
from ckis_ros.numerics.arrays import Floats


def _parts(distribution: Any) -> list[Any]:
    return list(distribution) if isinstance(distribution, list | tuple) else [distribution]


def _is_single(part: Any) -> bool:
    return hasattr(part, "rvs") or (
        hasattr(part, "logpdf") and (hasattr(part, "sample") or hasattr(part, "resample"))
    )


def is_distribution(candidate: Any) -> bool:
    parts = _parts(candidate)
    return bool(parts) and all(map(_is_single, parts))


def _draw_part(part: Any, count: int, rng: np.random.Generator) -> Floats:
    if hasattr(part, "resample"):  # gaussian_kde.
        return part.resample(count, rng).T
    if not hasattr(part, "rvs"):  # SciPy's newer classes, such as Normal.
        return np.reshape(part.sample(count, rng=rng), (count, -1))
    axes = np.shape(part.support()[0]) if hasattr(part, "support") else ()
    return np.reshape(part.rvs(size=(count, *axes) if axes else count, random_state=rng), (count, -1))


def draw(distribution: Any, count: int, rng: np.random.Generator, name: str) -> Floats:
    """(count, d) samples."""
    if not is_distribution(distribution):
        raise InputError(f"{name} must be a scipy.stats distribution, or a list with one for each axis")
    samples = np.hstack([_draw_part(part, count, rng) for part in _parts(distribution)])
    return as_points(samples, name=f"samples of {name}")


def _takes_rows(function: Callable[[Floats], Any], example: Floats) -> bool:
    """Whether `function` takes a point in each row. A Dirichlet and a density estimate take columns."""
    rows = np.tile(example, (example.size + 2, 1))
    try:
        return np.shape(function(rows))[:1] == (len(rows),)
    except ValueError:
        return False


def _log_density_of_part(part: Any, example: Floats, points: Floats, name: str) -> Floats:
    """`example` (1, d) is a draw from `part`."""
    # In older SciPy every frozen distribution has a logpmf; its family tells.
    is_discrete = hasattr(part, "rvs") and hasattr(getattr(part, "dist", part), "logpmf")
    try:
        function = part.logpmf if is_discrete else part.logpdf
        logs = function(points if _takes_rows(function, example) else points.T)
    except (AttributeError, ValueError) as error:
        raise InputError(f"{name} gives no log density for points {points.shape}: {error}") from None
    return as_floats(logs, f"the log density of {name}")


def log_density(distribution: Any, points: Floats, name: str) -> Floats:
    """(n,), from a distribution or from a function of points (n, d) that gives a log density."""
    if not is_distribution(distribution):
        if not callable(distribution):
            raise InputError(
                f"{name} must be a scipy.stats distribution or a function giving its log density"
            )
        return as_log_weights(distribution(points.copy()), len(points), f"the log density of {name}")
    parts = _parts(distribution)
    examples = [_draw_part(part, 1, np.random.default_rng(0)) for part in parts]
    sizes = [example.size for example in examples]
    if sum(sizes) != points.shape[1]:
        raise InputError(f"{name} is {sum(sizes)}-D, but the samples are {points.shape[1]}-D")
    total = np.zeros(len(points))
    blocks = np.split(points, np.cumsum(sizes)[:-1], axis=1)
    for part, example, columns in zip(parts, examples, blocks, strict=True):
        total += _log_density_of_part(part, example, columns, name).reshape(len(points), -1).sum(axis=1)
    return as_log_weights(total, len(points), f"the log density of {name}")
