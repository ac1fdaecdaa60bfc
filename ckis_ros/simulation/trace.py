"""Drive a Pipeline with messages, and set what it reports beside the truth."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.special import chdtri

from ckis_ros.files.clouds import Cloud
from ckis_ros.geometry.rigid import invert, multiply
from ckis_ros.geometry.se2 import Pose, wrap
from ckis_ros.geometry.space import PLANE, SPACE, YAW, PoseSpace, Z
from ckis_ros.localization.estimate import RELOCATION
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.pipeline.results import Result
from ckis_ros.pipeline.startup.maps import MapSource
from ckis_ros.simulation import messages
from ckis_ros.simulation.messages import Message, Record
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.spatial.run import Simulation as SpatialSimulation

DEFAULTS = Parameters()

_QUIET = logging.Logger("quiet", logging.ERROR)
_SIMULATED_CLOUD = (
    "simulated.pcd"  # No such file is read: the suffix is what asks for six degrees of freedom.
)


@dataclass(frozen=True)
class Trace:
    """A row for each measurement. Unknowns are NaN. Poses have the coordinates of their PoseSpace."""

    time: Floats  #: Seconds from the start of the run.
    status: Array  #: Strings.
    published: Array  #: Whether map→odom was sent.
    seen: Floats  #: (n, dof): the last map→odom sent, composed with odometry, as a TF consumer has it.
    leader: Floats  #: (n, dof): the leading hypothesis, published or not.
    odom: Floats  #: (n, dof)
    covariance: Floats  #: (n, dof, dof)
    quantiles: Floats  #: (n, levels, dof)
    fit: Floats
    particles: Floats
    hypotheses: Floats
    cpu_us: Floats
    confidence: Floats  #: The claimed probability that the leader's place is right.
    base_z: Floats  #: The base's height in the map, by the TF that was sent.
    truth: Floats  #: (n, dof)

    def __getitem__(self, rows: Array | slice) -> "Trace":
        return Trace(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __len__(self) -> int:
        return len(self.time)

    def during(self, start: float, stop: float = math.inf) -> "Trace":
        return self[(self.time >= start) & (self.time < stop)]

    @property
    def space(self) -> PoseSpace:
        return PLANE if self.seen.shape[1] == PLANE.dof else SPACE

    @property
    def _position(self) -> list[int]:
        return [0, 1] if self.space is PLANE else [0, 1, Z]

    @property
    def error(self) -> Floats:
        """Metres from the truth to what a TF consumer sees; infinite until it has seen something."""
        return np.nan_to_num(
            np.linalg.norm((self.seen - self.truth)[:, self._position], axis=1), nan=math.inf
        )

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean(self.error**2)))

    @property
    def yaw_rmse_deg(self) -> float:
        return math.degrees(np.sqrt(np.mean(wrap(self.seen[:, YAW] - self.truth[:, YAW]) ** 2)))

    @property
    def rotation_rmse_deg(self) -> float:
        """Of the whole turn from the truth to what a TF consumer sees, about whatever axis."""
        turns = self._moves(self.truth, self.seen)[:, 3:6]
        return math.degrees(np.sqrt(np.mean((2 * np.arcsin(np.linalg.norm(turns, axis=1).clip(max=1))) ** 2)))

    def _moves(self, starts: Floats, ends: Floats) -> Floats:
        """(n, 7): each of the poses `ends` in the frame of its start, as a Rigid."""
        rigid = self.space.to_rigid
        pairs = zip(starts.tolist(), ends.tolist(), strict=True)
        return np.array([multiply(invert(rigid(start)), rigid(end)) for start, end in pairs]).reshape(-1, 7)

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
        seen, rolled = (self._moves(poses[:-1], poses[1:])[:, :3] for poses in (self.seen, self.odom))
        return np.linalg.norm(seen - rolled, axis=1)

    @property
    def driven(self) -> Floats:
        """Metres since the first row, by odometry."""
        return np.append(0, np.cumsum(np.linalg.norm(np.diff(self.odom[:, self._position], axis=0), axis=1)))

    @property
    def sigma(self) -> Floats:
        """The root of the sum of the position's variances."""
        return np.sqrt(self.covariance[:, self._position, self._position].sum(axis=1))

    @property
    def in_ellipse(self) -> Array:
        """Whether the 95% ellipse or ellipsoid about the leader's position holds the truth's."""
        axes = self._position
        miss, covariance = (self.leader - self.truth)[:, axes], self.covariance[:, axes][:, :, axes]
        # By the matrix determinant lemma this tests the Mahalanobis distance, with no inverse to fail.
        with np.errstate(invalid="ignore"):
            return np.linalg.det(chdtri(len(axes), 0.05) * covariance - miss[:, None] * miss[..., None]) >= 0

    @property
    def below_quantiles(self) -> Array:
        """(n, levels, dof): whether the truth is below each quantile."""
        excess = self.quantiles - self.truth[:, None]
        excess[..., self.space.is_angle] = wrap(excess[..., self.space.is_angle])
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
    imu = "/" + pipeline.parameters.imu_topic.lstrip("/")
    for _, topic, _, message in records:
        if topic in inputs:
            yield from pipeline.on_measurement(inputs[topic], message)
        elif topic in ("/tf", "/tf_static"):
            yield from pipeline.on_tf(message, static=topic == "/tf_static")
        elif topic == imu:
            yield from pipeline.on_imu(message)
        elif topic == "/map":
            pipeline.on_map(message)
        elif topic == "/initialpose":
            pipeline.on_initial_pose(message)
        elif topic == "command":
            message.action(pipeline)
    yield from pipeline.flush()


def new_pipeline(parameters: Parameters, seed: int, map_from: Pipeline | None = None) -> Pipeline:
    return Pipeline(parameters, seed=seed, log=_QUIET, map_from=map_from)


class _InSimulatedCloud(Pipeline):
    """Has the simulation's lidars, IMU and odometry, and its map in place of a file."""

    def __init__(self, simulation: SpatialSimulation, parameters: Parameters, map_from: Pipeline | None):
        self._simulation = simulation
        values: dict[str, object] = {
            "map_file": _SIMULATED_CLOUD,
            "use_odometry": simulation.odometry is not None,
        }
        for number, lidar in enumerate(simulation.lidars):
            values[f"{'livox' if lidar.driver == 'livox_custom' else 'cloud'}{number}"] = lidar.topic
        if simulation.imu:
            values["imu_topic"] = simulation.imu.topic
        parameters = Parameters({**values, **parameters.given})
        super().__init__(parameters, seed=simulation.seed, log=_QUIET, map_from=map_from)

    def set_map(self, source: MapSource) -> None:
        if isinstance(source, str) and source == _SIMULATED_CLOUD:
            points = self._simulation.map
            origin = np.round(np.median(points[::61], axis=0))
            source = Cloud(np.ascontiguousarray(points - origin, np.float32), origin)
        super().set_map(source)


def pipeline_for(
    simulation: Simulation | SpatialSimulation,
    parameters: Parameters = DEFAULTS,
    map_from: Pipeline | None = None,
) -> Pipeline:
    """A fresh one, to give to `localize` and look at afterwards. `map_from` has the same map, ready made."""
    if isinstance(simulation, SpatialSimulation):
        return _InSimulatedCloud(simulation, parameters, map_from)
    return new_pipeline(parameters, simulation.seed, map_from)


def true_pose(simulation: Simulation | SpatialSimulation, time: float = 0.0) -> Pose:
    if isinstance(simulation, SpatialSimulation):
        return SPACE.from_rigid(simulation.truth.at(time))
    return simulation.truth.at(time)


def collect(
    results: Iterable[Result], zero_ns: int, parameters: Parameters, space: PoseSpace = PLANE
) -> Trace:
    """With the truth left unknown."""
    rows = []
    correction = nowhere = (math.nan,) * space.dof
    unknown = np.tile(nowhere, (space.dof, 1)), np.tile(nowhere, (len(parameters.quantile_levels), 1))
    for result in results:
        correction, odom, posterior = (
            space.from_rigid(result.map_to_odom) if result.map_to_odom else correction,
            space.from_rigid(result.odom) if result.odom else nowhere,
            result.posterior,
        )
        rows.append(
            (
                (result.stamp_ns - zero_ns) / 1e9,
                result.status.value,
                result.map_to_odom is not None,
                space.compose(correction, odom),
                posterior.pose if posterior else nowhere,
                odom,
                *((posterior.covariance, posterior.quantiles) if posterior else unknown),
                result.fit,
                *((len(posterior.weights), len(posterior.modes)) if posterior else (0, 0)),
                result.cpu_us,
                result.confidence,
                multiply(result.map_to_odom, result.odom)[2]
                if result.map_to_odom and result.odom
                else math.nan,
                nowhere,
            )
        )
    return Trace(*map(np.array, zip(*rows, strict=True)))


def simulated_results(
    simulation: Simulation | SpatialSimulation,
    records: Iterable[Record],
    parameters: Parameters = DEFAULTS,
    given_pose: bool = True,
    pipeline: Pipeline | None = None,
) -> Iterator[Result]:
    pipeline = pipeline or pipeline_for(simulation, parameters)
    if given_pose:
        pipeline.set_pose(true_pose(simulation))
    return feed(pipeline, records)


def against_truth(
    simulation: Simulation | SpatialSimulation, results: Iterable[Result], parameters: Parameters = DEFAULTS
) -> Trace:
    if isinstance(simulation, SpatialSimulation):
        trace = collect(results, messages.nanoseconds(0), parameters, SPACE)
        return replace(trace, truth=np.array([*map(SPACE.from_rigid, simulation.truth.table(trace.time))]))
    trace = collect(results, messages.nanoseconds(0), parameters)
    return replace(trace, truth=simulation.truth.sample(trace.time).T)


def localize(
    simulation: Simulation | SpatialSimulation,
    *extra: Record,
    parameters: Parameters = DEFAULTS,
    given_pose: bool = True,
    pipeline: Pipeline | None = None,
) -> Trace:
    """Run a simulation, with `extra` records among its own. A `pipeline` brings its own parameters."""
    pipeline = pipeline or pipeline_for(simulation, parameters)
    results = simulated_results(
        simulation, simulation.records(*extra), given_pose=given_pose, pipeline=pipeline
    )
    return against_truth(simulation, results, pipeline.parameters)


def localize_from(
    simulation: Simulation | SpatialSimulation,
    pose: Pose | None,
    parameters: Parameters = DEFAULTS,
    *,
    covariance: Floats | None = None,
    pipeline: Pipeline | None = None,
) -> Trace:
    """Run a simulation from any initial pose, planar or full, or from none."""
    given = [command(0.0, lambda pipeline: pipeline.set_pose(pose, covariance))] if pose else []
    return localize(simulation, *given, parameters=parameters, given_pose=False, pipeline=pipeline)
