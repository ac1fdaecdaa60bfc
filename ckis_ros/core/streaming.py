"""Compressed kernelized importance sampling: a stream of weighted samples in bounded memory."""

import copy
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from ckis_ros.core.bandwidths import ErrorBounds
from ckis_ros.core.checks import (
    Integrand,
    as_batch,
    as_budget,
    as_count,
    as_integrands,
    evaluate_all,
    normalise,
)
from ckis_ros.core.compression import DEFAULT_EPSILON
from ckis_ros.core.kernels import GaussianKernel, as_kernel
from ckis_ros.core.komp.blocks import BLOCK, Cloud, choose_order
from ckis_ros.core.marginals import digests
from ckis_ros.core.particles import Particles
from ckis_ros.core.stream_summary import Summary, rescaled
from ckis_ros.errors import InputError
from ckis_ros.numerics.arrays import Floats

#: A constant, or a function of the number of samples so far.
Budget = float | Callable[[int], float]

_HISTORY = 64

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _locked(method: _Method) -> _Method:
    @wraps(method)
    def with_lock(self: "CKIS", *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return method(self, *args, **kwargs)

    return cast(_Method, with_lock)


class Sampler:
    """What the two samplers have in common: the count, the budget and the record of model order."""

    def __init__(self, epsilon: Budget) -> None:
        self.epsilon = epsilon if callable(epsilon) else as_budget(epsilon)
        #: Samples so far, including those of weight zero.
        self.count = 0
        #: Pairs of (samples so far, particles in the dictionary), at most 64, evenly spread in log count.
        self.history: list[tuple[int, int]] = []
        self._dimensions: int | None = None

    def _budget(self) -> float:
        return as_budget(self.epsilon(self.count) if callable(self.epsilon) else self.epsilon)

    def _record(self, order: int) -> None:
        history = self.history
        history.append((self.count, order))
        if len(history) > _HISTORY:
            del history[min(range(1, _HISTORY), key=lambda i: history[i + 1][0] / history[i - 1][0])]

    def _no_posterior(self) -> InputError:
        cause = f"all {self.count} samples have zero weight" if self.count else "there are no samples yet"
        return InputError(f"there is no posterior: {cause}")


class CKIS(Sampler):
    """Self-normalised importance sampling that keeps a small dictionary in place of the samples.

    Args:
        kernel: measures the error. By default its bandwidth follows the spread of the samples.
        epsilon: the MMD allowed between `posterior` and the uncompressed estimate, over the whole stream:
            0.01 if there is no `max_size`. It may be a function of the number of samples so far.
        max_size, integrands, moments: as for `compress`.

    The dictionary spends half of the budget. The rest is left for merging shards, and for a last pruning
    when `posterior` is read. Reading changes nothing. A sampler pickles if its functions do.
    Threads may share one: they take turns.
    """

    def __init__(
        self,
        kernel: GaussianKernel | None = None,
        epsilon: Budget | None = None,
        max_size: int | None = None,
        *,
        integrands: Integrand | Sequence[Integrand] = (),
        moments: int | None = None,
    ) -> None:
        super().__init__((0.0 if max_size else DEFAULT_EPSILON) if epsilon is None else epsilon)
        self.kernel = as_kernel(kernel)
        self.max_size = None if max_size is None else as_count(max_size, "max_size")
        self.integrands = as_integrands(integrands)
        self.moments = moments
        self._dictionary: Summary | None = None
        self._buffer: list[tuple[Floats, Floats, Floats]] = []
        self._buffered = 0
        self._view: Particles | None = None
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {**vars(self), "_lock": None, "_buffer": list(self._buffer), "history": list(self.history)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @_locked
    def update(self, points: ArrayLike, log_weights: ArrayLike | None = None) -> None:
        """Add samples (n, d) with log weights (n,): log target - log proposal. A bad batch adds nothing."""
        batch, logs = as_batch(points, log_weights, self._dimensions)
        count, live = len(logs), logs > -np.inf
        if not live.all():
            batch, logs = batch[live], logs[live]
        if len(logs):
            values = evaluate_all(self.integrands, batch)
            if self._dimensions is None:
                self._settle(batch.shape[1], values.shape[1])
            self._buffer.append((batch, logs, values))
            self._buffered += len(logs)
            self._view = None
        self.count += count
        self._absorb_if_full()

    def merge(self, other: "CKIS") -> "CKIS":
        """Add the samples of a shard with the same kernel, integrands and target. Returns this sampler."""
        if not isinstance(other, CKIS):
            raise InputError(f"can only merge another CKIS, not {type(other).__name__}")
        return self._merge(copy.copy(other))  # A snapshot, so that no thread holds two locks.

    @_locked
    def _merge(self, other: "CKIS") -> "CKIS":
        self._check_mergeable(other)
        theirs, ours, buffer, count = other._dictionary, self._dictionary, other._buffer, other.count
        if self._dimensions is None and (theirs or buffer):
            values = theirs.values if theirs else buffer[0][2]
            self._settle(other._dimensions or 0, values.shape[1])
        self.count += count
        if ours and theirs:
            if self.kernel.bandwidth is None:  # Each chose its own.
                wider = np.maximum(ours.kernel.bandwidth, theirs.kernel.bandwidth)
                ours, theirs = rescaled([ours, theirs], wider, self._budget())
            lighter, heavier = sorted([ours, theirs], key=lambda summary: summary.log_mass)
            both = self._following(heavier.joined(lighter))
            # Spending in proportion to the newcomer leaves room for any number of further merges.
            room = max(self._budget() - both.error, 0.1 * self._budget())
            budget = room * math.exp(lighter.log_mass - both.log_mass) / 2
            self._keep(both, min(budget, self._headroom(both)), len(heavier.weights))
        else:
            self._dictionary = ours or theirs
        self._buffer += buffer
        self._buffered += sum(len(logs) for _, logs, _ in buffer)
        self._view = None
        self._absorb_if_full()
        return self

    @property
    @_locked
    def posterior(self) -> Particles:
        """The compressed estimate of the target."""
        if self._view is None:
            everything = self._followed()
            kept = self._reduced(everything, self._headroom(everything), self.max_size, 0, False)
            marginals = kept.marginals if len(kept.weights) < self.count else None
            self._view = Particles(
                kept.points, kept.weights, kept.kernel, kept.error, self._order, marginals=marginals
            )
        return self._view

    @property
    @_locked
    def error_bound(self) -> float:
        """A bound on the MMD between `posterior` and the uncompressed estimate."""
        return self.posterior.error if self._dimensions else 0.0

    @property
    @_locked
    def model_order(self) -> int:
        """The number of particles in `posterior`."""
        return len(self.posterior) if self._dimensions else 0

    @property
    @_locked
    def log_evidence(self) -> float:
        """The log of the mean weight, before compression: an estimate of the normalising constant."""
        if not self.count:
            raise self._no_posterior()
        return self._everything().log_mass - math.log(self.count) if self._dimensions else -math.inf

    @property
    @_locked
    def effective_size(self) -> float:
        """Kish's effective number of samples, (Σw)² / Σw², before compression."""
        return 1 / self._everything().squares if self._dimensions else 0.0

    def _settle(self, dimensions: int, integrands: int) -> None:
        """Fix the shape of the stream, refusing settings that can't suit it."""
        if self.kernel.bandwidth is not None:
            self.kernel.bandwidths(dimensions)
        self._order = choose_order(self.moments, self.kernel.periods(dimensions), integrands, self.max_size)
        self._dimensions = dimensions

    def _check_mergeable(self, other: "CKIS") -> None:
        dimensions = other._dimensions
        if dimensions is None:
            return
        if self._dimensions not in (None, dimensions):
            raise InputError(f"cannot merge {dimensions}-D samples into {self._dimensions}-D ones")
        shapes = [
            (k.bandwidth is None or k.bandwidths(dimensions).tolist(), k.periods(dimensions).tolist())
            for k in (self.kernel, other.kernel)
        ]
        if shapes[0] != shapes[1]:
            raise InputError(f"cannot merge samplers with different kernels: {self.kernel}, {other.kernel}")
        # Functions lose their identity in a pickle, so compare what they give.
        theirs = other._everything()
        values = evaluate_all(self.integrands, theirs.points)
        if values.shape != theirs.values.shape or not np.allclose(values, theirs.values, 1e-6, 1e-12):
            raise InputError("cannot merge samplers with different integrands")
        order = choose_order(self.moments, self.kernel.periods(dimensions), values.shape[1], self.max_size)
        if other._order < order:
            raise InputError(f"cannot merge a shard that kept moments of order {other._order}, not {order}")

    def _everything(self) -> Summary:
        """The dictionary and the buffered samples, with no further compression."""
        if not self._buffer:
            if self._dictionary is None:
                raise self._no_posterior()
            return self._dictionary
        points, logs, values = (np.concatenate(parts) for parts in zip(*self._buffer, strict=True))
        self._buffer = [(points, logs, values)]
        weights, log_mass = normalise(logs)
        kernel = self._dictionary.kernel if self._dictionary else self.kernel.fitted(points, weights)
        live = weights > 0
        points, weights, values = points[live], weights[live], values[live]
        marginals = digests(points, weights)
        squares, exact = float(weights @ weights), ErrorBounds.exact()
        fresh = Summary(points, weights, values, log_mass, squares, marginals, exact, kernel)
        return self._dictionary.joined(fresh) if self._dictionary else fresh

    def _followed(self) -> Summary:
        """Everything, under a kernel that suits it."""
        everything = self._everything()
        held = len(self._dictionary.weights) if self._dictionary else 0
        return self._following(everything, len(everything.weights) - held)

    def _headroom(self, summary: Summary) -> float:
        """What is left of the budget, or a part of it where `max_size` or a schedule has overrun it."""
        epsilon = self._budget()
        return (epsilon - summary.error) * (1 - 1e-12) if summary.error < epsilon else epsilon / 4

    def _absorb_if_full(self) -> None:
        held = len(self._dictionary.weights) if self._dictionary else 0
        if self._buffered < max(BLOCK, 8 * held):  # A larger block is less noisy, so easier to match.
            return
        everything, half = self._followed(), self._budget() / 2
        share = -math.expm1(self._dictionary.log_mass - everything.log_mass) if self._dictionary else 1.0
        budget = max(half - everything.error, half * max(share, 1e-9) / 2)
        self._keep(everything, min(budget, self._headroom(everything)), held)
        self._buffer, self._buffered = [], 0

    def _following(self, summary: Summary, newest: int = 0) -> Summary:
        """`summary`, whose last `newest` points are new, with a default kernel fitted again."""
        if self.kernel.bandwidth is not None or not summary.bounds.compressed:
            return summary
        return rescaled([summary], summary.suitable_bandwidths(newest, self.count), self._budget())[0]

    def _keep(self, summary: Summary, budget: float, warm: int) -> None:
        is_default, max_size = self.kernel.bandwidth is None, self.max_size and 2 * self.max_size
        kept = self._reduced(summary, budget, max_size, warm, is_default)
        if is_default and 0 < summary.settled_size < (len(kept.weights) - 100) / 2:
            # Samples too light to move the spread may still be so scattered that each needs a particle.
            equal = np.full(len(kept.weights), 1 / len(kept.weights))
            present, fitted = kept.kernel.bandwidth, self.kernel.fitted(kept.points, equal).bandwidth
            if np.any(fitted > 3 * present):
                wider = np.where(fitted > 3 * present, fitted / 1.5, present)
                (summary,) = rescaled([summary], wider, self._budget())
                kept = self._reduced(summary, min(budget, self._headroom(summary)), max_size, 0, True)
        self._dictionary = replace(kept, settled_size=kept.settled_size or len(kept.weights))
        self._record(len(kept.weights))

    def _reduced(
        self, summary: Summary, budget: float, max_size: int | None, warm: int, measure_ladder: bool
    ) -> Summary:
        points, values = summary.points, summary.values
        cloud = Cloud(points, summary.weights, values, summary.kernel, self._order, max_size, measure_ladder)
        kept = cloud.reduce(budget, max_size, warm)
        ladder = summary.bounds.ladder + kept.ladder  # The wider rungs matter only if the kernel may change.
        ladder[0] = summary.error + kept.error
        bounds = ErrorBounds(ladder, 1.0 if len(kept) < len(points) else summary.bounds.compressed)
        return replace(
            summary, points=points[kept.rows], weights=kept.weights, values=values[kept.rows], bounds=bounds
        )
