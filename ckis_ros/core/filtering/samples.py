"""Weighted states, and how they are ordered, copied and thinned without changing any of them."""

from dataclasses import dataclass, replace

import numpy as np

from ckis_ros.core.kernels import GaussianKernel
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.numerics.jit import compiled

#: States get copies in proportion to this power of their weight, so that the tails get more than their share.
_FLATTENING = 0.7
_TAIL_PREFERENCE = 0.13
_KEY_BITS = 32


@dataclass(frozen=True)
class Samples:
    """States (n, d) and their positive weights (n,), which sum to 1."""

    states: Floats
    weights: Floats
    #: Whether neighbours in the list are neighbours in space.
    is_ordered: bool = False
    #: (n,): a number that the descendants of one earlier state share. None: each is a draw in its own right.
    families: Array | None = None

    def __len__(self) -> int:
        return len(self.weights)

    @staticmethod
    def equal(states: Floats) -> "Samples":
        return Samples(states, np.full(len(states), 1 / len(states)))

    def take(self, rows: Array, weights: Floats, is_ordered: bool) -> "Samples":
        """Those rows, with new `weights` in any scale."""
        families = None if self.families is None else self.families.take(rows)
        return Samples(self.states.take(rows, axis=0), weights / weights.sum(), is_ordered, families)

    def as_founders(self) -> "Samples":
        """With each state at the head of a family of its own."""
        return replace(self, families=np.arange(len(self)))

    def reweighted(self, weights: Floats) -> "Samples":
        """With new `weights`, which sum to 1. States of no weight are left out."""
        rows = np.flatnonzero(weights > 1e-100)
        if len(rows) == len(self):
            return replace(self, weights=weights)
        return self.take(rows, weights[rows], self.is_ordered)

    def ordered(self, geometry: GaussianKernel) -> "Samples":
        if self.is_ordered:
            return self
        order = hilbert_order(self.standardised(geometry))
        return self.take(order, self.weights[order], True)

    def copied(self, count: int, start: float) -> "Samples":
        """`count` states by systematic resampling from a uniform `start`, weighted so that it is unbiased."""
        expected = self.weights**_FLATTENING
        expected *= count / expected.sum()
        rows = systematic_rows(expected, start)
        return self.take(rows, (self.weights / expected)[rows], self.is_ordered)

    def standardised(self, geometry: GaussianKernel) -> Singles:
        """(d, n), with about zero mean and unit covariance: both are taken from a few hundred states."""
        few = self.states[systematic_rows(self.weights * (200 + 20 * self.states.shape[1]), 0.5)]
        mean = geometry.mean(few, np.full(len(few), 1 / len(few)))
        offsets = geometry.offsets(few, mean)
        spreads = np.sqrt(np.mean(offsets**2, axis=0))
        spreads[spreads == 0] = 1.0
        correlation = (offsets / spreads).T @ (offsets / spreads) / len(few)
        unmixing = np.linalg.inv(np.linalg.cholesky(correlation + 1e-6 * np.eye(len(mean))))
        scores = np.empty(self.states.shape[::-1], np.float32)
        _scores(self.states, mean, geometry.periods(len(mean)), 1 / spreads, scores)
        return unmixing.astype(np.float32) @ scores if len(mean) > 1 else scores


@compiled
def _scores(states: Floats, mean: Floats, periods: Floats, scales: Floats, out: Singles) -> None:
    for start in range(0, len(states), 256):
        for axis in range(len(mean)):
            column, scores = states[start : start + 256, axis], out[axis, start : start + 256]
            centre, period, scale = mean[axis], periods[axis], scales[axis]
            turns = 1.0 / period if period else 0.0
            for i in range(len(scores)):
                offset = column[i] - centre
                score = (offset - period * np.rint(offset * turns)) * scale
                scores[i] = -1e4 if score < -1e4 else 1e4 if score > 1e4 else score


@compiled
def systematic_rows(expected: Floats, start: float) -> Array:
    """Row numbers in rising order, each as often as `expected` says on average over a `start` in [0, 1)."""
    size = int(expected.sum() + start)
    rows = np.zeros(size + 1, np.int64)
    edge = start
    for i in range(len(expected) - 1):  # Mark where each row's run ends, and fill in the runs.
        edge += expected[i]
        rows[min(int(edge), size)] = i + 1
    last = 0
    for i in range(size):
        last = max(last, rows[i])
        rows[i] = last
    return rows[:size]


def inclusion_chances(sizes: Floats, count: int) -> Floats:
    """Chances in proportion to `sizes` but at most 1, that sum to about `count`.

    Keeping states with these chances is the optimal resampling of Fearnhead and Clifford (2003).
    """
    scale = count / sizes.sum()
    for _ in range(20):
        chances = np.minimum(scale * sizes, 1.0)
        total, certain = chances.sum(), np.count_nonzero(chances == 1)
        if total > 0.99 * count or total - certain < 1e-9:
            break
        scale *= (count - certain) / (total - certain)
    return chances


def tail_preference(scores: Array) -> Array:
    """(n,): how much more than its weight each standardised point (d, n) is worth keeping.

    A later measurement may favour the outskirts, and most of a filter's error comes from those that do.
    """
    rim = len(scores) + 4 * (2 * len(scores)) ** 0.5  # Few of a Gaussian's squared radii are larger.
    return np.exp(_TAIL_PREFERENCE * np.minimum(np.einsum("an,an->n", scores, scores), min(rim, 400.0)))


def hilbert_order(scores: Singles) -> Array:
    """The order in which a Hilbert curve passes standardised points (d, n)."""
    keys = _hilbert_keys(scores[: _KEY_BITS // 2])
    keys.sort()
    keys &= 2**31 - 1
    return keys


@compiled
def _hilbert_keys(scores: Singles) -> Array:
    """Each point's place on the curve by Skilling's method (2004), with its own index in the low 31 bits."""
    axes, count = scores.shape
    bits = min(_KEY_BITS // axes, 22)
    keys = np.empty(count, np.int64)
    cells, places = np.empty((axes, 512), np.uint32), np.empty(512, np.uint32)
    half, one = np.float32(2 ** (bits - 1) - 0.25), np.float32(1.0)
    for start in range(0, count, 512):
        size = min(512, count - start)
        for axis in range(axes):
            row = scores[axis, start : start + size]
            for i in range(size):  # Squashed into the unit cube, where a Gaussian is about uniform.
                cells[axis, i] = np.int32(half + half * row[i] / np.sqrt(one + row[i] * row[i]))
        places[:] = 0
        for bit in range(bits - 1, -1, -1):
            flag, below = np.uint32(1 << bit), np.uint32((1 << bit) - 1)
            for i in range(size):
                is_set = np.uint32(cells[0, i] & flag) != 0
                places[i] = places[i] + places[i] + is_set
                cells[0, i] ^= below if is_set else np.uint32(0)
            for axis in range(1, axes):
                first, other = cells[0], cells[axis]
                for i in range(size):  # Reflect the first axis, or swap it with this one.
                    is_set = np.uint32(other[i] & flag) != 0
                    places[i] = places[i] + places[i] + is_set
                    swap = np.uint32((first[i] ^ other[i]) & below)
                    first[i] ^= below if is_set else swap
                    other[i] ^= np.uint32(0) if is_set else swap
        block = keys[start : start + size]
        for i in range(size):
            place = np.int64(places[i])
            for shift in (1, 2, 4, 8, 16):  # From the Gray code.
                place ^= place >> shift
            block[i] = (place << 31) | (start + i)
    return keys
