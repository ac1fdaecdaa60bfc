"""Drives the Pipeline from a bag."""

import heapq
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import count
from types import SimpleNamespace
from typing import Any

from tqdm import tqdm

from ckis_ros.errors import InputError
from ckis_ros.geometry.space import PLANE
from ckis_ros.localization.estimate import Estimate, Status
from ckis_ros.localization.sensors.lidar2d.model import ScanOnMap
from ckis_ros.numerics.arrays import Array
from ckis_ros.pipeline.parameters.values import Parameters, spec_for
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.pipeline.results import IMU, SECOND, Input, Result
from ckis_ros.replay.bags.bag import Bag, Message
from ckis_ros.replay.incidents import Incidents
from ckis_ros.replay.interrupts import interruptible, stop_if_interrupted
from ckis_ros.replay.job import Job
from ckis_ros.replay.mapping.changes import find_changes
from ckis_ros.replay.mapping.keyframes import Keyframes
from ckis_ros.replay.outcome import CloudSample, Outcome
from ckis_ros.replay.reference import References
from ckis_ros.replay.sources import params_warnings
from ckis_ros.replay.survey import frame_name
from ckis_ros.replay.track import Track
from ckis_ros.replay.wiring import wire

#: How long a measurement waits for odometry that was recorded late, as over a wireless link, in ns.
PATIENCE = 5 * SECOND

#: Motion is read from this long before the window, in ns, so that its first scans have odometry.
MARGIN = 2 * SECOND

_MOST_MAP_POINTS = 2_000_000  # For the report.
_BATCH = 128  # Rows are recorded this many at a time, which keeps the filter in the CPU's caches in between.
_LOG = logging.getLogger(__name__)
_LOG.addHandler(logging.NullHandler())  # The summary holds the warnings.

Handler = Callable[[Any], list[Result] | None]


class Observer:
    """Sees a run as it goes. Each method does nothing unless overridden."""

    def on_input(self, topic: str, message: Any) -> None:
        """A measurement, odometry or TF on its way to the pipeline."""

    def on_result(self, result: Result) -> None:
        """A result as the node would have it."""

    def on_row(self, result: Result, values: list[float]) -> None:
        """The final result for a stamp, in order of time, with its `posterior_values`."""


@interruptible()
def localize(job: Job, progress: bool = False) -> Outcome:
    """Replay a bag and write nothing. Raises InputError."""
    with Bag(job.bag) as bag:
        return Run(job, bag, for_report=False).play([], progress)


class Run:
    """The constructor checks all the inputs that can be checked; `play` does the work, once."""

    def __init__(self, job: Job, bag: Bag, for_report: bool = True) -> None:
        """`for_report` keeps the scans, for the report's player and for the changes to the map."""
        self.job, self.bag = job, bag
        self.wiring = wiring = wire(job, bag)
        self._references = References(job.reference, bag, wiring)
        parameters = wiring.parameters
        seed = max(parameters.random_seed, 0) if job.seed is None else job.seed
        self.pipeline = pipeline = Pipeline(parameters, seed=seed, log=_LOG, max_wait=PATIENCE)
        if wiring.first_map is not None:
            pipeline.on_map(wiring.first_map)
            if pipeline.map is None and pipeline.needs_map:
                raise InputError(f"cannot use {wiring.map[0]}: the localizer needs {pipeline.missing()[0]}")
        self.track = Track(parameters.quantile_levels, for_report, pipeline.space)
        self._keyframes = Keyframes() if for_report and pipeline.space is PLANE else None
        self.now = max(wiring.start - MARGIN, bag.start)  #: The record time of the message in hand.
        self._observers: list[Observer] = []
        self._incidents = Incidents([source.topic for source in pipeline.inputs], wiring.start)
        self._waiting: list[tuple[int, int, int, Result]] = []  # Epoch, stamp, arrival.
        self._arrivals = count()
        self._has_lidar = False  # Until a scan is used, `Result.motion` is only the wheels'.
        self._late = round(parameters.late_window * SECOND)

    def play(self, observers: list[Observer], progress: bool = False) -> Outcome:
        self._observers = observers
        wiring, pipeline, routes = self.wiring, self.pipeline, self._routes()
        self.bag.undecodable.clear()  # Those met while looking around are about to be met again.
        self._on_tf("/tf_static", (), SimpleNamespace(transforms=wiring.static))
        motion = {
            *wiring.tf,
            wiring.parameters.odom_topic,
            wiring.parameters.imu_topic,
            self._references.topic,
        }
        messages = self.bag.read(routes, wiring.start - MARGIN, wiring.stop + PATIENCE)
        for self.now, topic, message in self._with_bar(messages) if progress else messages:  # noqa: B020
            stop_if_interrupted()
            if wiring.start <= self.now < wiring.stop or topic in motion:
                for handler in routes[topic]:
                    if results := handler(message):
                        self._collect(results)
        self._collect(pipeline.flush(wiring.stop - wiring.lag))
        self._release(None)
        if not len(self.track) or (not pipeline.updates and "no_pose" not in pipeline.dropped):
            causes = pipeline.warnings or [f"It needs {lack}" for lack in pipeline.missing()]
            raise InputError(". ".join(["no measurement could be used", *causes]))
        return self._outcome()

    def _with_bar(self, messages: Iterator[Message]) -> Iterator[Message]:
        """Shows a bar on a terminal, and nothing in a log."""
        start, seconds = self.wiring.start, math.ceil((self.wiring.stop - self.wiring.start) / SECOND)
        layout = "{l_bar}{bar}| {n_fmt}/{total_fmt} s of the bag [{elapsed}<{remaining}]"
        opening = "Starting (the very first run compiles, which takes a while)"
        with tqdm(desc=opening, total=seconds, bar_format=layout, leave=False, disable=None) as bar:
            shown = 0
            for message in messages:
                yield message
                if shown < (second := (message[0] - start) // SECOND) <= seconds and self.pipeline.updates:
                    bar.set_description("Replaying", refresh=False)
                    bar.update(second - shown)
                    shown = second

    def _routes(self) -> dict[str, list[Handler]]:
        wiring, pipeline = self.wiring, self.pipeline
        routes: dict[str, list[Handler]] = defaultdict(list)
        for source in pipeline.inputs:
            if source.topic not in wiring.tf:
                routes[source.topic].append(partial(pipeline.on_measurement, source.name))
        if wiring.parameters.odom_topic:
            routes[wiring.parameters.odom_topic].append(pipeline.on_odometry)
        if pipeline.uses_imu:
            routes[wiring.parameters.imu_topic].append(pipeline.on_imu)
        for topic, handlers in routes.items():
            handlers.insert(0, partial(self._on_input, topic))
        for topic in wiring.map:
            routes[topic].append(self._on_map)
        for topic in wiring.initialpose:
            routes[topic].append(self._on_initial_pose)
        mounted = {frame_name(mount[0]) for mount in self.job.mounts}
        for topics, name in ((wiring.tf, "/tf"), (wiring.tf_static, "/tf_static")):
            for topic in topics:
                routes[topic].append(partial(self._on_tf, name, mounted))
        for source in pipeline.inputs:
            if source.topic in wiring.tf:
                routes[source.topic].append(partial(self._on_detections, source))
        if self._references.topic:
            routes[self._references.topic].append(self._references.poses.add)
        return routes

    def _on_input(self, topic: str, message: Any) -> None:
        if heartbeat := self._incidents.heartbeats.get(topic):
            heartbeat.beat(self.now)
        for observer in self._observers:
            observer.on_input(topic, message)

    def _on_detections(self, source: Input, message: Any) -> list[Result] | None:
        """Take a message on /tf, after `_on_tf` has, for an input whose detections may be in it."""
        if not (
            self.wiring.start <= self.now < self.wiring.stop and self.pipeline.is_for(source.name, message)
        ):
            return None
        self._incidents.heartbeats[source.topic].beat(self.now)
        return self.pipeline.on_measurement(source.name, message)

    def _on_map(self, message: Any) -> None:
        before = self.pipeline.map
        self.pipeline.on_map(message)
        if self.pipeline.map is not before:
            self._incidents.map_changes += 1
            if self._keyframes and self._waiting:
                newest = max(self._waiting)[-1]
                self._keyframes.forget_before(newest.epoch, newest.stamp)

    def _on_initial_pose(self, message: Any) -> None:
        if self.job.has_initial_pose and not self.pipeline.updates:
            return  # --initial-pose holds at the first measurement.
        self._incidents.given_poses += self.pipeline.on_initial_pose(message)

    def _on_tf(self, topic: str, replaced: Collection[str], message: Any) -> list[Result]:
        """Set another localizer's transforms aside, second parents, and those that --mount has `replaced`."""
        rivals, parameters = self.wiring.rivals, self.wiring.parameters
        message.transforms = [
            stamped
            for stamped in message.transforms
            if (child := stamped.child_frame_id.lstrip("/")) not in replaced
            and not self._references.takes(child, stamped)
            and not (rivals and (frame_name(stamped.header.frame_id), child) in rivals)
            and (parameters.use_odometry or frame_name(stamped.header.frame_id) != parameters.odom_frame_id)
        ]
        for observer in self._observers:
            observer.on_input(topic, message)
        return self.pipeline.on_tf(message, topic == "/tf_static")

    def _collect(self, results: list[Result]) -> None:
        """Results wait here until no late measurement can precede them."""
        for result in results:
            self._incidents.used[result.source] += result.measurement is not None
            for observer in self._observers:
                observer.on_result(result)
            heapq.heappush(self._waiting, (result.epoch, result.stamp_ns, next(self._arrivals), result))
            if len(self._waiting) % _BATCH == 0:
                self._release((result.epoch, result.stamp_ns - self._late))

    def _release(self, before: tuple[int, int] | None) -> None:
        waiting = self._waiting
        while waiting and (before is None or waiting[0][:2] < before):
            epoch, stamp, _, result = heapq.heappop(waiting)
            is_last = not waiting or waiting[0][:2] != (epoch, stamp)
            if is_last:  # Of equal stamps, the last includes the rest.
                self._record(result)

    def _record(self, result: Result) -> None:
        published, cpu_us = result.pose is not None, result.cpu_us or math.nan
        estimate = Estimate(result.status, result.posterior, published, result.fit, 0)
        space, points = self.track.space, self._points(result.measurement)
        self._has_lidar |= points is not None
        self._incidents.empty_scans += points is not None and not len(points)
        self._incidents.clock_jumps = result.epoch
        odom = result.odom and space.from_rigid(result.odom)
        values = self.track.add(
            result.stamp,
            estimate,
            published,
            points,
            odom,
            cpu_us,
            result.pose,
            epoch=result.epoch,
            motion=space.from_rigid(result.motion) if result.motion and self._has_lidar else None,
            sightings=result.sightings,
        )
        if self._keyframes and points is not None:
            self._keyframes.add(result)
        for observer in self._observers:
            observer.on_row(result, values)

    def _points(self, measurement: Any) -> Array | None:
        """A lidar's returns in the base's frame: (n, 2), or in space (n, 3). None for any other sensor."""
        if self.track.space is PLANE:
            return measurement.points[:2].T if isinstance(measurement, ScanOnMap) else None
        from ckis_ros.localization.sensors.lidar3d.model import CloudOnMap

        return measurement.points.T if isinstance(measurement, CloudOnMap) else None

    def _was_starved(self) -> bool:
        """Whether it never tracked, and may have lacked something. If it judged the last scans, it didn't."""
        track = self.track
        return not (track.has_status(Status.TRACKING).any() or track.has_status(Status.LOST)[-1])

    def _cloud_sample(self) -> CloudSample | None:
        model = self.pipeline.cloud_map
        if model is None or self.track.snapshots is None:
            return None
        points = model.thinned(_MOST_MAP_POINTS)
        is_sparse = len(points) > _MOST_MAP_POINTS / 2  # So large a map may have had most cells left out.
        return CloudSample(points, model.cell * (3 if is_sparse else 1))

    def _outcome(self) -> Outcome:
        job, bag, wiring, pipeline = self.job, self.bag, self.wiring, self.pipeline
        for topic in bag.undecodable.elements():
            pipeline.count_drop("undecodable", f"a message on {topic}", "it cannot be decoded")
        reference, recorded = self._references.trajectories(self.track)
        parameters = wiring.parameters
        lacks = pipeline.missing() if self._was_starved() else []
        changes = None
        if self._keyframes and pipeline.map and any(source.needs_map for source in pipeline.inputs):
            changes = find_changes(pipeline.map, self._keyframes, pipeline.events)
        odometry = [parameters.odom_topic] if parameters.odom_topic else wiring.tf + wiring.tf_static
        return Outcome(
            title=str(job.bag),
            track=self.track,
            seed=pipeline.seed,
            time_zero=(bag.start - wiring.lag) / SECOND,
            grid=pipeline.map,
            cloud=self._cloud_sample(),
            changes=changes,
            events=pipeline.events,
            calibration=pipeline.calibration,
            miscalibrations=pipeline.miscalibrations,
            pose_given=bool(parameters.set_initial_pose or self._incidents.given_poses),
            has_odometry=parameters.use_odometry,
            landmarks=pipeline.landmarks,
            reference=reference,
            recorded=recorded,
            dropped=pipeline.dropped,
            dropped_inputs=self._incidents.dropped_inputs(pipeline, bag.undecodable),
            warnings=[
                *bag.damage,
                *(f"At the end, the localizer was waiting for {lack}." for lack in lacks),
                *params_warnings(job),
                *wiring.warnings,
                *self._references.warnings,
                *self._incidents.warnings(bag.start, wiring.stop),
                *(text.rstrip(".") + "." for text in pipeline.warnings),
            ],
            notes=[*_unused(job, parameters), *wiring.notes, *self._incidents.notes()],
            inputs={
                "bag": str(job.bag),
                "map": parameters.map_file or next(iter(wiring.map), None),
                **{source.name: source.topic for source in pipeline.inputs},
                **({IMU: parameters.imu_topic} if pipeline.uses_imu else {}),
                "odometry": next(iter(odometry), None) if parameters.use_odometry else None,
                "frames": [parameters[f"{name}_frame_id"] for name in ("global", "odom", "base")],
                **{f"mount {frame}": numbers for frame, *numbers in job.mounts},
                "start_s": job.start,
                "end_s": round((wiring.stop - bag.start) / SECOND, 3),
            },
            parameters=_changed(parameters),
        )


def _unused(job: Job, parameters: Parameters) -> Iterator[str]:
    if job.initial_pose_3d and parameters.space is PLANE:
        yield "The map is not a point cloud, so only X, Y and YAW of --initial-pose-3d were used."
    if names := parameters.superseded():
        yield f"These AMCL parameters are superseded and have no effect: {', '.join(names)}."


def _changed(parameters: Parameters) -> dict[str, Any]:
    """The values that differ from the defaults and have an effect, other than those listed as inputs."""
    listed = {"map_file", "scan_topic", "imu_topic", *(given.name for given in parameters.input_topics())}
    return {
        name: str(value) if value in (math.inf, -math.inf) else value  # JSON has no infinity.
        for name, value in parameters.given.items()
        if name not in listed and (spec := spec_for(name)) and not spec.superseded and value != spec.default
    }
