"""KOMP on any number of points, in about linear time.

One solve is quadratic, so a large cloud is first thinned in blocks of neighbours. The blocks' errors add up
to a bound on the whole by the triangle inequality.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ckis_ros.core.bandwidths import ladder_norms
from ckis_ros.core.kernels import GaussianKernel, as_table, kernel_norm
from ckis_ros.core.komp.features import moment_count
from ckis_ros.core.komp.solver import komp
from ckis_ros.errors import InputError
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.vector_loops import AXES

#: Up to this many points are solved at once, and the error is then exact.
DIRECT = 4096
BLOCK = 1024
#: Up to this many, it is worth measuring the error where the triangle inequality is slack.
_GROUP = 32768
#: About the least error that a solve can resolve, so more points than this takes would add nothing.
_RESOLUTION = 3e-6
#: Each feature takes a particle, and a solve is cubic in them.
_DEFAULT_FEATURES = 500
_MAX_FEATURES = 2000


def choose_order(moments: int | None, periods: Floats, integrands: int, max_size: int | None) -> int:
    """The order of moments to keep, given each axis's period. By default features get 3/4 of the room."""
    circular = 2 * int(np.count_nonzero(periods))
    needed = [moment_count(len(periods), order) + circular * (order > 0) + integrands for order in range(3)]
    if moments is None:
        room = min(0.75 * (max_size or math.inf), _DEFAULT_FEATURES + integrands)
        moments = next((order for order in (2, 1) if needed[order] <= room), 0)
    elif moments not in (0, 1, 2):
        raise InputError(f"moments must be 0 (mass), 1 (mean), 2 (covariance) or None, not {moments!r}")
    count = needed[int(moments)]
    if count > min(max_size or math.inf, _MAX_FEATURES):
        limit = f"the limit is {_MAX_FEATURES}" if count > _MAX_FEATURES else f"max_size is {max_size}"
        raise InputError(
            f"keeping moments of order {moments} in {len(periods)} dimensions and {integrands} integrands "
            f"takes {count} particles, but {limit}"
        )
    return int(moments)


@dataclass(frozen=True)
class Subset:
    """Rows of a cloud with positive weights, and a bound on their distance from what they replace."""

    rows: Array
    weights: Floats
    error: float = 0.0
    #: The same bound under each kernel of the ladder in bandwidths.py, if the cloud measures those.
    ladder: Floats | float = 0.0

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, which: Array | slice) -> "Subset":
        return Subset(self.rows[which], self.weights[which])


def join(parts: list[Subset]) -> Subset:
    rows, weights = np.concatenate([p.rows for p in parts]), np.concatenate([p.weights for p in parts])
    return Subset(rows, weights, sum(p.error for p in parts), sum(p.ladder for p in parts))


def _rescaled(table: Floats) -> Floats:
    """Rows no larger than 1, so that their fourth powers stay in range."""
    table /= np.abs(table).max(axis=1, keepdims=True) + 1e-300
    return table


class Cloud:
    """Points (n, d), their normalised weights (n,), and the integrands' values (n, k) at them.

    Errors and budgets are absolute: a subset with a tenth of the mass has a tenth of the error.
    """

    def __init__(
        self,
        points: Floats,
        weights: Floats,
        values: Floats,
        kernel: GaussianKernel,
        moments: int | None,
        max_size: int | None,
        measure_ladder: bool = False,
    ) -> None:
        self._measure_ladder = measure_ladder
        self._offsets = kernel.offsets(points, kernel.mean(points, weights))
        self._coordinates = kernel.embed(self._offsets)
        harmonics = kernel.harmonics(points)  # These carry the circular mean.
        self.order = choose_order(moments, kernel.periods(points.shape[1]), values.shape[1], max_size)
        # Of an axis that wraps, the kernel's coordinates are the harmonics, whose mean alone is kept.
        self._embedded_order = min(self.order, 1) if harmonics.size else self.order
        self._values = np.hstack([values, harmonics]) if self.order > 0 else values
        self._features = moment_count(points.shape[1], self.order) + self._values.shape[1]
        self._block = max(BLOCK, 8 * self._features)
        self._all = Subset(np.flatnonzero(weights), weights[weights > 0])

    def reduce(self, epsilon: float, max_size: int | None, warm: int = 0) -> Subset:
        """Few points within `epsilon`, or the best `max_size`. The first `warm` are an earlier result."""
        whole = self._all
        if epsilon == 0 and len(whole) <= (max_size or len(whole)):
            return whole
        warm = int(np.searchsorted(whole.rows, warm)) if warm <= 2 * BLOCK else 0
        old, new = whole.part(slice(warm)), whole.part(slice(warm, None))

        # Without a size limit, a solve stops at the budget. With a large one it would be slow: use blocks.
        by_blocks = max_size is not None and BLOCK < max_size < len(whole) and epsilon == 0
        enough = max(DIRECT, self._block)
        if by_blocks and max_size is not None:
            old, new, enough = whole.part(slice(0)), whole, max_size
        target = enough if by_blocks else min(enough, max(BLOCK, 8 * (max_size or enough)))
        spent, stuck = 0.0, False
        ladder: Floats | float = 0.0
        while len(new) > enough and not stuck:
            budget = max(epsilon - spent, 0.0)
            thinned = self._thin(new, budget / 2, max(target / len(new), 1 / 16), max_size)
            stuck = len(thinned) > 0.7 * len(new) and len(thinned) > enough and not by_blocks
            new, spent, ladder = thinned, spent + thinned.error, ladder + thinned.ladder

        survivors, budget = join([old, new]), max(epsilon - spent, 0.0)
        if epsilon == 0 and warm == 0:
            budget = _RESOLUTION
        if stuck:  # The budget is too tight for this kernel to spare many.
            kept = self._solve_blocks(survivors, budget, min(1.0, (max_size or math.inf) / len(survivors)))
        else:
            kept = self._solve(survivors, budget, max_size or len(survivors), len(old))
        error = spent + kept.error
        if spent > max(kept.error, 1e-3) and error > epsilon and len(whole) <= _GROUP:
            error = self._distance(whole, kept)
        order = np.argsort(kept.rows)
        return Subset(kept.rows[order], kept.weights[order] / kept.weights.sum(), error, ladder + kept.ladder)

    def _thin(self, subset: Subset, budget: float, fraction: float, max_size: int | None) -> Subset:
        """About `fraction` of the points, or more where `budget` demands it and `max_size` could use them."""
        if budget == 0:  # Blocks need only be far more accurate than max_size points can be.
            return self._solve_blocks(subset, 0.01 / (max_size or 1), fraction)
        groups, thinned = self._partition(subset, _GROUP), []
        for group, allowed in zip(groups, budget * _shares(groups), strict=True):
            share = fraction
            while True:
                result = self._solve_blocks(group, allowed * (0.4 if share < 1 else 1.0), share)
                if result.error > allowed:
                    result = replace(result, error=self._distance(group, result))
                if result.error <= allowed or share >= 1 or share * len(subset) > 4 * (max_size or math.inf):
                    break
                share = min(4 * share, 1.0)
            thinned.append(result)
        return join(thinned)

    def _solve_blocks(self, subset: Subset, budget: float, fraction: float) -> Subset:
        """Solve each block of neighbours, with its share of the budget and of the room."""
        blocks = self._partition(subset, self._block)
        spare = max(fraction * len(subset) - self._features * len(blocks), 0)
        solved = []
        for block, share in zip(blocks, _shares(blocks), strict=True):
            size = len(block) if fraction >= 1 else self._features + int(spare * share)
            solved.append(self._solve(block, budget * share, size))
        return join(solved)

    def _partition(self, subset: Subset, size: int) -> list[Subset]:
        """Halve along the widest axis until each part has at most `size` points."""
        if len(subset) <= size:
            return [subset]
        sample = np.sort(self._coordinates[subset.rows[:: len(subset) // 128]], axis=0)
        axis = np.argmax(sample[-8] - sample[7])
        half = len(subset) // 2
        order = np.argpartition(self._coordinates[subset.rows, axis], half)
        low, high = subset.part(order[:half]), subset.part(order[half:])
        return self._partition(low, size) + self._partition(high, size)

    def _solve(self, subset: Subset, budget: float, max_size: int, warm: int = 0) -> Subset:
        mass = subset.weights.sum()
        weights = subset.weights / mass
        offsets, values = self._offsets[subset.rows], self._values[subset.rows]
        coordinates, padded = as_table(self._coordinates[subset.rows], AXES), as_table(weights[:, None])[0]
        kept, error = komp(
            coordinates,
            _rescaled(as_table(offsets - weights @ offsets)),
            offsets.shape[1],
            self.order,
            _rescaled(as_table(values - weights @ values)),
            padded,
            warm,
            float(budget / max(mass, budget / 2)),  # No MMD exceeds 2.
            min(max_size, max(len(subset), self._features)),
        )
        ladder: Floats | float = 0.0
        if self._measure_ladder and error:
            ladder = mass * ladder_norms(coordinates, padded - kept, self._embedded_order)
        kept = kept * mass
        chosen = np.flatnonzero(kept)
        return Subset(subset.rows[chosen], kept[chosen], float(error * mass), ladder)

    def _distance(self, first: Subset, second: Subset) -> float:
        rows = np.concatenate([first.rows, second.rows])
        return kernel_norm(self._coordinates[rows], np.concatenate([first.weights, -second.weights]))


def _shares(parts: list[Subset]) -> Floats:
    """How parts divide a budget: half by their mass and half equally."""
    masses = np.array([part.weights.sum() for part in parts])
    return (masses / masses.sum() + 1 / len(parts)) / 2
