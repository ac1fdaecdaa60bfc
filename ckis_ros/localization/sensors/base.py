"""What the filter asks of a sensor. A sensor of your own needs only `Measurement.log_likelihood`."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.filter.mixture import Prior
from ckis_ros.localization.filter.proposal import Guides
from ckis_ros.localization.filter.update import Proposal
from ckis_ros.localization.sensors.peaks import find_peaks
from ckis_ros.numerics.arrays import Floats


class MapModel(Protocol):
    """A map, with all that a sensor needs to match readings against it and to search it."""

    def observe(self, reading: Any, velocity: Pose | None) -> "Measurement":
        """The reading as a measurement on this map. `velocity` is the base's, if it is known."""

    def has_room(self, region: tuple[float, ...]) -> bool:
        """Whether there is anywhere to search for the robot."""


class SensorNoise(NamedTuple):
    """What has been learned of a sensor's scatter, in the units of its errors."""

    scales: tuple[float, ...]  #: A standard deviation for each component of an error.
    readings: int = 0
    misfit: float = 0.0  #: The share of the last few readings that were outliers.


class Approximation(NamedTuple):
    """What a measurement makes of a prior: how to sample it, and how well it suits each of the q guides."""

    proposal: Proposal
    fits: Floats  #: (q,), from 0 to 1, as published.
    #: (q,): log p(reading | here) - log p(reading | elsewhere), from a sensor whose readings repeat
    #: themselves until the robot moves. Without them, readings are independent, and `proposal.log_evidence`
    #: compares places.
    view_ratios: Floats | None = None
    #: (q,): the chance that it doesn't contradict the pose; by default `fits`.
    agreements: Floats | None = None
    slack: float = 0.0  #: Nats by which it may favour one place over another, the same way at every reading.
    #: (q, c): squared errors in units of the noise; NaN if they teach nothing.
    scatters: Floats | None = None
    judged: float = 1.0  #: The share of a view on which the map has anything to say.
    exhaustive: bool = True  #: False if the leader's prior was too wide for all its peaks to be found.


class Unusable(NamedTuple):
    """A reading that says nothing of the pose."""

    fault: str = ""  #: What is wrong with the sensor, if anything is.
    #: Whether a working sensor would say nothing here, as a lidar does in an empty hall.
    expected: bool = False


class Candidates(NamedTuple):
    """The h places at which one reading alone could put the robot."""

    poses: Floats  #: (h, dof)
    covariances: Floats  #: (h, dof, dof). Make them broad: the same reading then narrows them.
    #: For a search of a map: the nats against each place (h,), and the view ratio at which a place is as
    #: likely to be right as not. Without them, the places together cover every pose that the reading allows.
    handicaps: Floats | None = None
    baseline: float = 0.0
    omitted: float = -math.inf  #: The best view ratio that a place which had to be left out may have.
    effort: float = 0.0  #: Roughly the seconds of CPU that such a search takes.


class Measurement:
    """One reading of one sensor."""

    #: Readings from one input share a learned noise.
    input = ""

    #: Readings of one kind are believed or doubted together. By default each input, or class, is a kind.
    kind = ""

    #: The columns of the state, beyond the pose, that the likelihood reads.
    columns: tuple[int, ...] = ()

    #: A log-likelihood this low, at the best state nearby, is as likely to be a contradiction as not.
    poor_fit = -4.0

    #: How often a reading agrees with a wrong pose by chance.
    chance_agreement = 0.05

    #: Seconds that a burst of wild readings usually lasts. Contradictions for eight times as long mean
    #: `lost`.
    fault_duration = 0.25

    #: The known points that it measures from, if it does. The robot could be anywhere on a circle round one,
    #: so it takes two to confirm a pose. A sensor that never tells the position has none.
    reference_points: frozenset[tuple[float, float]] | None = None

    #: Variances of the pose's axes that every reading shares, such as the map's own error. No number of
    #: readings averages them away, so they are added to what is published.
    shared_error: tuple[float, ...] | None = None

    #: Metres. With a wider spread than this, a robot that has this sensor isn't `tracking`.
    tolerance = math.inf

    #: Whether it holds no values. Seeing nothing again and again is not a frozen sensor.
    is_blank = False

    #: What it shows of the surroundings, for the motion source to match against what went before.
    view: Any = None

    #: Whether its `search` is of a map. That takes long, so it runs on another thread, and it can check a
    #: pose.
    searches_map = False

    #: For such a sensor: the view ratio of a perfect match, and the log
    #: odds that each nat of it gives a place over the other places that the same view might be of.
    best_ratio, sharpness = 0.0, 0.0

    #: For such a sensor too: its `fits` where the map is as good as a real one gets.
    usual_fit = 1.0

    #: And the least share of a search's odds that counts against a trusted pose at which the map is blank.
    against_blank = 1.0

    #: The least that learning may make of its noise, and of the variance of its extras that have a memory.
    least_scale, least_wander = 1.0, 0.0

    #: Where the unit of its errors comes from. When that changes, its noise is learned afresh.
    noise_basis = "assumed"

    def log_likelihood(self, states: Floats) -> Floats:
        """(n,) for states (n, d) of (x, y, yaw, *extras); 0 is a perfect match. Give it heavy tails."""
        raise NotImplementedError

    def off_map(self, velocity: Pose | None) -> "Measurement":
        """As `on_map`, for while there is no map. Only the `view` of what this returns is used."""
        return self

    def on_map(self, model: MapModel | None, velocity: Pose | None) -> "Measurement":
        """The measurement to use in its place, if it needs a map."""
        return self

    def followed(self, odometer: Any) -> "Measurement":
        """The measurement to use in its place, once the motion source has taken in its `view`."""
        return self

    def first_noise(self) -> SensorNoise | None:
        """Where learning starts, for a sensor whose approximations have `scatters`."""
        return None

    def tune(self, noise: SensorNoise, wander: float) -> None:
        """Take on what has been learned. Called before each use."""

    def approximate(self, prior: Prior, log_masses: Floats, novelty: float) -> Approximation | Unusable:
        """A guide for each peak that the measurement leaves of each row of the prior.

        `log_masses` are those of the rows' parents. `novelty`, up to 1, is how much of the `view` is new.
        """
        dof, means = prior.noises.shape[-1], prior.mixture.means
        read = np.array([*range(dof), *self.columns])
        rows, peaks = [], []
        for row, covariance in enumerate(prior.total_covariances()):
            found = find_peaks(self.log_likelihood, means[row], covariance, read)
            rows += [row] * len(found)
            peaks += found
        values = self.log_likelihood(np.array([peak.state for peak in peaks]))
        if np.isnan(values).all():
            return Unusable()
        fits = 1 / (1 + np.exp(np.minimum(self.poor_fit - np.nan_to_num(values, nan=-np.inf), 50.0)))
        pulls = fits > 0.4  # A reading that contradicts a hypothesis is taken for an outlier.
        guides = Guides(
            np.array(rows),
            means[rows],
            np.array([peak.gradient for peak in peaks]) * pulls[:, None],
            np.array([peak.information for peak in peaks]) * pulls[:, None, None],
            np.zeros((len(rows), dof)),
        )
        log_evidence = np.array([peak.log_evidence for peak in peaks])
        return Approximation(Proposal(prior, guides, self.log_likelihood, log_evidence), fits)

    def search(self, layout: StateLayout, region: tuple[float, ...]) -> Candidates | None:
        """Start from nothing, within `search_region` if it is set. None if this sensor or reading can't."""
        return None


def kind_of(measurement: Measurement) -> str:
    return measurement.kind or measurement.input or type(measurement).__name__
