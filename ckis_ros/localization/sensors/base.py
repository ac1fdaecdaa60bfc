"""What the filter asks of a sensor. Only `log_likelihood` is required."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ckis_ros.localization.hypothesis import Hypothesis
from ckis_ros.localization.learning import SensorNoise
from ckis_ros.localization.motion import Prior
from ckis_ros.localization.sensors.fitting import fit_guide
from ckis_ros.localization.settings import Settings
from ckis_ros.numerics.arrays import Array, Floats

_POOR = -4.0  # A log-likelihood that fits only half.


class Verdict(NamedTuple):
    """What a measurement says of one pose."""

    fit: float  #: From 0 to 1.
    evidence: float  #: Log-likelihood for comparing places, blind to the small errors of a map.
    support: float  #: Nats by which it fits better than a poor match would.
    suspicious: bool = False  #: Somewhere else might explain it much better.
    contradicts: bool = False  #: The robot can't be here, unless this is a passing fault.
    scatter: Floats | None = None  #: What it shows of the sensor's noise: see SensorNoise.
    beyond: float = 0.0  #: The share of a scan that lies beyond the map's walls.
    slack: float = 0.0  #: Nats by which `evidence` may be off, the same way at every reading.


class Guide(NamedTuple):
    """A quadratic that follows the log-likelihood where the posterior will be. Samples are drawn by it.

    Over the first k state dimensions it is gradient·δ - δ·information·δ / 2, with δ = state - centre.
    It need only be rough: the importance weights correct it.
    """

    centre: Floats  #: (k,)
    gradient: Floats  #: (k,)
    information: Floats  #: (k, k), positive semi-definite.
    verdict: Verdict | None = None
    blind: Floats | None = None  #: A direction (2,) in the map about which the measurement says nothing.
    final: bool = False  #: It stands for the likelihood, and the verdict's evidence for its integral.
    split: Floats | None = None  #: An axis (d,) along which the prior is too wide for any one quadratic.
    jolt: Floats | None = None  #: A covariance (d, d) that it supposes, beyond the prior's.


class Found(NamedTuple):
    """Where one measurement alone puts the robot."""

    hypotheses: list[Hypothesis]  #: Each `log_mass` is on the scale of Verdict.evidence.
    complete: bool  #: False if places as good as the best had to be left out.
    effort: float = 0.0  #: Roughly the seconds of CPU that such a search takes.


class Measurement:
    """One reading of one sensor."""

    #: Readings from one input share a learned noise.
    input = ""

    #: Readings of one kind are believed or doubted together. By default each input, or class, is a kind.
    kind = ""

    #: The columns of the state, beyond the pose, that the likelihood reads.
    columns: tuple[int, ...] = ()

    #: The known points that it measures from, if it does. The robot could be anywhere on a circle
    #: round one, so it takes two to prove a pose. A sensor that never tells the position has none.
    pivots: frozenset[tuple[float, float]] | None = None

    #: The robot is lost when readings of this kind contradict it for this many seconds, and this many times.
    patience, witnesses = 2.0, 3

    #: The least that learning may make of its noise.
    least_scale = 1.0

    #: The least factor on the variance of the extras that have a memory.
    least_wander = 0.0

    #: Variances of x, y and yaw that every reading shares, such as the map's own error. No number of
    #: readings averages them away, so they are added to what is published.
    shared_error: tuple[float, float, float] | None = None

    #: Whether a parked robot reads the same errors again, so that a repeat is no new evidence.
    repeats = False

    #: How many times wider, in variance, the likelihood is than the sensor's own scatter. Odometry noise is
    #: widened alike, or the estimate would lean on odometry and lag.
    tempering = 1.0

    #: Metres. With a wider spread than this, a robot that has this sensor isn't `tracking`.
    tolerance = math.inf

    def log_likelihood(self, states: Floats) -> Floats:
        """(n,) for states (n, d) of (x, y, yaw, *extras); 0 is a perfect match. Give it heavy tails."""
        raise NotImplementedError

    def guides(self, prior: Prior, thorough: bool) -> Sequence[Guide]:
        """One guide for each mode that this measurement leaves of the prior, the best first."""
        mode, gradient, information, evidence = fit_guide(
            self.log_likelihood, prior.mean, prior.total_covariance(), columns_read(self.columns)
        )
        verdict = self.judge(mode)
        if verdict is None:
            return ()
        return [Guide(prior.mean, gradient, information, verdict._replace(evidence=evidence), final=True)]

    def judge(self, state: Floats) -> Verdict | None:
        """What this measurement says of one state (d,). None if nothing."""
        value = float(self.log_likelihood(state[None])[0])
        if math.isnan(value):
            return None
        fit = 1 / (1 + math.exp(min(_POOR - value, 50.0)))
        return Verdict(fit, max(value, -50.0), 3 * fit - 2, contradicts=fit < 0.4)

    def first_noise(self) -> SensorNoise | None:
        """Where learning starts, for a sensor whose verdicts have a `scatter`."""
        return None

    def tune(self, noise: SensorNoise, wander: float) -> None:
        """Take on what has been learned. Called before each use."""

    def search(self, settings: Settings) -> Found | None:
        """Start from nothing. None if this sensor can't. If it `repeats`, this may run on another thread."""
        return None


def kind_of(measurement: Measurement) -> str:
    return measurement.kind or measurement.input or type(measurement).__name__


@cache
def columns_read(extras: tuple[int, ...]) -> Array:
    return np.array([0, 1, 2, *extras], np.int64)


class Silence(Measurement):
    """A reading that says nothing."""

    def guides(self, prior: Prior, thorough: bool) -> Sequence[Guide]:
        return ()

    def judge(self, state: Floats) -> Verdict | None:
        return None
