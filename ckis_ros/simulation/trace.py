"""Drive a Pipeline with messages, and set what it reports beside the truth."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from ckis_ros.geometry.rigid import multiply, planar
from ckis_ros.geometry.se2 import Pose, compose, wrap
from ckis_ros.localization.estimate import RELOCATION
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.pipeline.results import Result
from ckis_ros.simulation import messages
from ckis_ros.simulation.messages import Message, Record
from ckis_ros.simulation.run import Simulation

DEFAULTS = Parameters()
NOWHERE = (math.nan, math.nan, math.nan)

_QUIET = logging.Logger("quiet", logging.ERROR)


@dataclass(frozen=True)
class Trace:
    """A row for each measurement. Unknowns are NaN."""

    time: Floats  #: Seconds from the start of the run.
    status: Array  #: Strings.
    published: Array  #: Whether map→odom was sent.
    seen: Floats  #: (n, 3): the last map→odom sent, composed with odometry, as a TF consumer has it.
    leader: Floats  #: (n, 3): the leading hypothesis, published or not.
    odom: Floats  #: (n, 3)
    covariance: Floats  #: (n, 3, 3)
    quantiles: Floats  #: (n, levels, 3)
    fit: Floats
    particles: Floats
    hypotheses: Floats
    cpu_us: Floats
    confidence: Floats  #: The claimed probability that the leader's place is right.
    base_z: Floats  #: The base's height in the map, by the TF that was sent.
    truth: Floats  #: (n, 3)

    def __getitem__(self, rows: Array | slice) -> "Trace":
        return Trace(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __len__(self) -> int:
        return len(self.time)

    def during(self, start: float, stop: float = math.inf) -> "Trace":
        return self[(self.time >= start) & (self.time < stop)]

    @property
    def error(self) -> Floats:
        """Metres from the truth to what a TF consumer sees; infinite until it has seen something."""
        return np.nan_to_num(np.hypot(*(self.seen - self.truth)[:, :2].T), nan=math.inf)

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean(self.error**2)))

    @property
    def yaw_rmse_deg(self) -> float:
        return math.degrees(np.sqrt(np.mean(wrap(self.seen[:, 2] - self.truth[:, 2]) ** 2)))

    @property
    def tracking(self) -> Array:
        return self.status == "tracking"

    @property
    def misleading(self) -> Array:
        """Rows that say `tracking`, or send TF, while more than a metre wrong."""
        return (self.tracking | self.published) & (self.error > RELOCATION)

    @property
    def confidently_wrong(self) -> Array:
        """Rows that send TF while over half a metre wrong, and beyond 3σ."""
        return self.published & (self.error > 0.5) & ~(self.error < 3 * self.sigma)

    @property
    def stops(self) -> Array:
        """The indices of the rows at which TF ceased to be sent."""
        return np.flatnonzero(self.published[:-1] & ~self.published[1:]) + 1

    @property
    def jumps(self) -> int:
        """How often the pose moved more than a metre from where odometry led."""
        return int(np.sum(self.corrections > RELOCATION))

    @property
    def corrections(self) -> Floats:
        """(n - 1,): metres by which each change of map→odom moved the base."""
        turn = self.seen[:-1, 2] - self.odom[:-1, 2]
        rolled = np.diff(self.odom[:, 0] + 1j * self.odom[:, 1]) * np.exp(1j * turn)
        return np.abs(np.diff(self.seen[:, 0] + 1j * self.seen[:, 1]) - rolled)

    @property
    def driven(self) -> Floats:
        """Metres since the first row, by odometry."""
        return np.append(0, np.cumsum(np.hypot(*np.diff(self.odom[:, :2], axis=0).T)))

    @property
    def sigma(self) -> Floats:
        """√(cov_xx + cov_yy)"""
        return np.sqrt(self.covariance[:, 0, 0] + self.covariance[:, 1, 1])

    @property
    def in_ellipse(self) -> Array:
        """Whether the 95% ellipse about the leader holds the truth."""
        dx, dy, _ = (self.leader - self.truth).T
        xx, xy, yy = self.covariance[:, 0, 0], self.covariance[:, 0, 1], self.covariance[:, 1, 1]
        return yy * dx**2 - 2 * xy * dx * dy + xx * dy**2 <= -2 * math.log(0.05) * (xx * yy - xy**2)

    @property
    def below_quantiles(self) -> Array:
        """(n, levels, 3): whether the truth is below each quantile."""
        excess = self.quantiles - self.truth[:, None]
        excess[..., 2] = wrap(excess[..., 2])
        return excess > 0

    def settles(self, after: float, within: float) -> float:
        """Seconds from `after` until TF is sent and stays `within` so many metres; or infinity."""
        later = self.during(after)
        bad = np.flatnonzero(~later.published | (later.error > within))
        first_good = bad[-1] + 1 if len(bad) else 0
        return float(later.time[first_good] - after) if first_good < len(later) else math.inf

    def leaves_tracking(self, after: float) -> float:
        """Seconds from `after` until the status is something else; or infinity."""
        later = self.during(after)
        return float(np.min(later.time[~later.tracking], initial=math.inf) - after)


def command(time: float, action: Callable[[Pipeline], object]) -> Record:
    """Something to do to the pipeline between messages, as a service call would."""
    return Record(time, "command", "", Message(action=action))


def feed(pipeline: Pipeline, records: Iterable[Record]) -> Iterator[Result]:
    inputs = {"/" + source.topic.lstrip("/"): source.name for source in pipeline.inputs}
    for _, topic, _, message in records:
        if topic in inputs:
            yield from pipeline.on_measurement(inputs[topic], message)
        elif topic in ("/tf", "/tf_static"):
            yield from pipeline.on_tf(message, static=topic == "/tf_static")
        elif topic == "/map":
            pipeline.on_map(message)
        elif topic == "/initialpose":
            pipeline.on_initial_pose(message)
        elif topic == "command":
            message.action(pipeline)
    yield from pipeline.flush()


def new_pipeline(parameters: Parameters, seed: int) -> Pipeline:
    return Pipeline(parameters, seed=seed, log=_QUIET)


def collect(results: Iterable[Result], zero_ns: int, parameters: Parameters) -> Trace:
    """With the truth left unknown."""
    rows = []
    correction: Pose = NOWHERE
    unknown = np.full((3, 3), math.nan), np.full((len(parameters.quantile_levels), 3), math.nan)
    for result in results:
        correction, odom, posterior = (
            planar(result.map_to_odom) if result.map_to_odom else correction,
            planar(result.odom) if result.odom else NOWHERE,
            result.posterior,
        )
        rows.append(
            (
                (result.stamp_ns - zero_ns) / 1e9,
                result.status.value,
                result.map_to_odom is not None,
                compose(correction, odom),
                posterior.pose if posterior else NOWHERE,
                odom,
                *((posterior.covariance, posterior.quantiles) if posterior else unknown),
                result.fit,
                *((len(posterior.weights), len(posterior.modes)) if posterior else (0, 0)),
                result.cpu_us,
                result.confidence,
                multiply(result.map_to_odom, result.odom)[2]
                if result.map_to_odom and result.odom
                else math.nan,
                NOWHERE,
            )
        )
    return Trace(*map(np.array, zip(*rows, strict=True)))


def simulated_results(
    simulation: Simulation,
    records: Iterable[Record],
    parameters: Parameters = DEFAULTS,
    given_pose: bool = True,
) -> Iterator[Result]:
    pipeline = new_pipeline(parameters, simulation.seed)
    if given_pose:
        pipeline.set_pose(simulation.truth.at(0))
    return feed(pipeline, records)


def against_truth(
    simulation: Simulation, results: Iterable[Result], parameters: Parameters = DEFAULTS
) -> Trace:
    trace = collect(results, messages.nanoseconds(0), parameters)
    return replace(trace, truth=simulation.truth.sample(trace.time).T)


def localize(
    simulation: Simulation, *extra: Record, parameters: Parameters = DEFAULTS, given_pose: bool = True
) -> Trace:
    """Run a simulation, with `extra` records among its own."""
    results = simulated_results(simulation, simulation.records(*extra), parameters, given_pose)
    return against_truth(simulation, results, parameters)


def localize_from(simulation: Simulation, pose: Pose | None, parameters: Parameters = DEFAULTS) -> Trace:
    """Run a simulation from any initial pose, or from none."""
    given = [command(0.0, lambda pipeline: pipeline.set_pose(pose))] if pose else []
    return localize(simulation, *given, parameters=parameters, given_pose=False)
