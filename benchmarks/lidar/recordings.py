"""Real lidar runs, from the folder that CKIS_DATA names."""

import json
import os
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

import numpy as np

from ckis_ros.files.maps import read_map
from ckis_ros.files.tum import read_tum
from ckis_ros.geometry.se2 import Pose, between, compose
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.results import Result
from ckis_ros.replay.scoring import MATCH_SECONDS, nearest
from ckis_ros.simulation.messages import Record
from ckis_ros.simulation.old_maps import OLD_MAPS
from ckis_ros.simulation.stream_faults import StreamEdit
from ckis_ros.simulation.trace import DEFAULTS, Trace, collect, feed, new_pipeline

NAMES = ("intel", "fr079", "aces", "fr101", "jarvis_complex")


def data_folder() -> Path | None:
    return Path(os.environ["CKIS_DATA"]) if "CKIS_DATA" in os.environ else None


@dataclass(frozen=True, eq=False)
class Recording:
    """Times are in seconds from `zero_ns`."""

    map: OccupancyMap
    initial_pose: Pose
    zero_ns: int
    static: list[Record]
    records: list[Record]  #: Of /tf and /scan.
    reference: Floats  #: (n, 3)
    reference_times: Floats

    @classmethod
    def read(cls, folder: Path) -> "Recording":
        from ckis_ros.replay.bags.bag import Bag  # Here, so that simulated tests run without rosbags.

        with Bag(folder / "bag") as bag:
            zero_ns = bag.start
            static = [Record(0.0, topic, "", message) for _, topic, message in bag.read(["/tf_static"])]
            records = [
                Record((time - zero_ns) / 1e9, topic, "", message)
                for time, topic, message in bag.read(["/tf", "/scan"])
            ]
        pose = tuple(json.loads((folder / "info.json").read_text())["initial_pose"])
        stamps, reference = read_tum(folder / "reference.tum")
        grid = read_map(folder / "map.yaml")
        return cls(grid, pose, zero_ns, static, records, reference, stamps - zero_ns / 1e9)

    def until(self, time: float) -> "Recording":
        kept = self.reference_times < time - 1
        records = [record for record in self.records if record.time < time]
        return replace(
            self, records=records, reference=self.reference[kept], reference_times=self.reference_times[kept]
        )

    def on_old_map(self, kind: str, seed: int, spare_start: bool = True) -> "Recording":
        return replace(self, map=OLD_MAPS[kind](self.map, self.reference[:, :2], seed, spare_start))

    def edited(self, edit: StreamEdit) -> "Recording":
        return replace(self, static=list(edit(self.static)), records=list(edit(self.records)))

    def results(
        self, seed: int, parameters: Parameters = DEFAULTS, start: float | None = None
    ) -> Iterator[Result]:
        """From the initial pose; or from `start` seconds in, with no pose."""
        pipeline = new_pipeline(parameters, seed)
        pipeline.set_map(self.map)
        if start is None:
            pipeline.set_pose(self.initial_pose)
        first = bisect_left(self.records, start or 0, key=lambda record: record.time)
        return feed(pipeline, chain(self.static, islice(self.records, first, None)))

    def localize(self, seed: int, parameters: Parameters = DEFAULTS) -> Trace:
        """The whole run. The truth is known only in the rows that `scored` keeps."""
        return self.with_reference(collect(self.results(seed, parameters), self.zero_ns, parameters))

    def with_reference(self, trace: Trace) -> Trace:
        rows = nearest(trace.time, self.reference_times)
        matched = np.abs(trace.time[rows] - self.reference_times) <= MATCH_SECONDS
        truth = trace.truth.copy()
        truth[rows[matched]] = self.reference[matched]
        return replace(trace, truth=truth)


def scored(trace: Trace) -> Trace:
    return trace[np.isfinite(trace.truth[:, 0])]


def with_carried_truth(trace: Trace) -> Trace:
    """Rows between reference poses take the nearest one, carried by odometry: good to a few decimetres."""
    known = np.flatnonzero(np.isfinite(trace.truth[:, 0]))
    sources = known[nearest(trace.time[known], trace.time)]
    truth = [
        compose(trace.truth[source], between(trace.odom[source], odom))
        for source, odom in zip(sources, trace.odom, strict=True)
    ]
    return replace(trace, truth=np.array(truth))


@lru_cache(maxsize=1)
def recording(name: str) -> Recording:
    return Recording.read(data_folder() / "runs" / name)
