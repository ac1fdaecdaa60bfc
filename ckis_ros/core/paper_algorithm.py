"""Algorithm 1 of Koppel, Bedi, Sadler and Elvira, as published. `CKIS` is the one to use for work."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve, cholesky, solve_triangular

from ckis_ros.core.checks import as_batch
from ckis_ros.core.kernels import GaussianKernel, as_kernel
from ckis_ros.core.particles import Particles
from ckis_ros.core.streaming import Budget, Sampler
from ckis_ros.errors import InputError
from ckis_ros.numerics.arrays import Array, Floats

_JITTER = 1e-12  # Lets a Gram matrix with repeated points be factorised.


def destructive_komp(gram: Floats, weights: Floats, epsilon: float) -> tuple[Array, Floats, float]:
    """Remove the cheapest point and refit the rest, while the distance from the input is within `epsilon`.

    Returns the indices kept, their signed weights, and that distance.
    """
    kept, fitted, error = np.arange(len(weights)), weights, 0.0
    embedding, regular = gram @ weights, gram + _JITTER * np.eye(len(weights))
    lower = cholesky(regular, lower=True, check_finite=False)
    while len(kept):
        # Removing j adds w_j² / P_jj to the squared error, where P is the inverse Gram matrix.
        inverse = solve_triangular(lower, np.eye(len(kept)), lower=True, check_finite=False)
        rest = np.delete(kept, np.argmin(fitted**2 / np.einsum("ij,ij->j", inverse, inverse)))
        refitted = np.empty(0)
        if len(rest):
            lower = cholesky(regular[np.ix_(rest, rest)], lower=True, check_finite=False)
            refitted = cho_solve((lower, True), embedding[rest], check_finite=False)
        change = weights.copy()
        change[rest] -= refitted
        distance = math.sqrt(max(float(change @ gram @ change), 0.0))
        if distance > epsilon:
            break
        kept, fitted, error = rest, refitted, distance
    return kept, fitted, error


class PublishedCKIS(Sampler):
    """One sample at a time, destructive KOMP after each, signed weights, and no constraint on moments.

    Args:
        kernel: must have a bandwidth, the papers' h.
        epsilon: the budget of each step, in the RKHS norm of the *unnormalised* estimate. So the scale of
            the weights matters, and a budget above them keeps nothing. It may be a function of the count.
        unit_mass: scale the kernel to integrate to 1, as the theorems assume. Otherwise its peak is 1.
    """

    def __init__(self, kernel: GaussianKernel, epsilon: Budget, *, unit_mass: bool = True) -> None:
        super().__init__(epsilon)
        self.kernel, self.unit_mass = as_kernel(kernel), unit_mass
        if self.kernel.bandwidth is None:
            raise InputError("PublishedCKIS needs a kernel with a bandwidth")
        #: The dictionary D (m, d) and its unnormalised weights g (m,).
        self.dictionary, self.weights = np.empty((0, 0)), np.empty(0)
        self._gram = np.empty((0, 0))
        self._mass = self._spent = 0.0

    def update(self, points: ArrayLike, log_weights: ArrayLike | None = None) -> None:
        """Add samples (n, d) with log weights (n,), compressing after each."""
        batch, logs = as_batch(points, log_weights, self._dimensions)
        if len(logs) == 0:
            return
        if logs.max() > 300:
            raise InputError(f"a log weight of {logs.max():g} overflows unnormalised weights: use CKIS")
        volume = self.kernel.volumes(batch.shape[1]).prod()
        self._dimensions = batch.shape[1]
        for point, weight in zip(batch, np.exp(logs), strict=True):
            self.count += 1
            dictionary = np.vstack([self.dictionary.reshape(-1, len(point)), point])
            gram = np.pad(self._gram, (0, 1))
            gram[-1] = gram[:, -1] = self.kernel(point[None], dictionary)[0]
            budget = self._budget() * (math.sqrt(volume) if self.unit_mass else 1.0)
            kept, self.weights, error = destructive_komp(gram, np.append(self.weights, weight), budget)
            self.dictionary, self._gram = dictionary[kept], gram[np.ix_(kept, kept)]
            self._mass += weight
            self._spent += error
            self._record(len(kept))

    @property
    def model_order(self) -> int:
        return len(self.weights)

    @property
    def log_evidence(self) -> float:
        """The log of the mean weight of all samples."""
        if not self.count:
            raise self._no_posterior()
        return math.log(self._mass / self.count) if self._mass else -math.inf

    @property
    def posterior(self) -> Particles:
        """The dictionary with its weights normalised. Some may be negative."""
        if not self._mass:
            raise self._no_posterior()
        total = self.weights.sum()
        if total <= 0:
            raise InputError("there is no posterior: epsilon is so large that the dictionary has no weight")
        weights = self.weights / total
        leaked = abs(self._mass - total) * math.sqrt(max(weights @ self._gram @ weights, 0.0))
        return Particles(self.dictionary, weights, self.kernel, (self._spent + leaked) / self._mass, 0)
