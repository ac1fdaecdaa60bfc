"""Real runs of a 3-D lidar, from the folder that CKIS_DATA names."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.lidar.recordings import data_folder
from ckis_ros.files.tum import read_tum
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import SPACE
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.pipeline.results import SECOND, Result, nanoseconds
from ckis_ros.replay.bags.bag import Bag
from ckis_ros.replay.scoring import nearest
from ckis_ros.simulation import messages
from ckis_ros.simulation.messages import Record
from ckis_ros.simulation.trace import Trace, collect, feed, new_pipeline

NAMES = ("balm-walk", "kitti-streets", "orchard-mid360")
_ROBOT = {"base_frame_id": "base_link", "use_odometry": False}
DEVELOPED_ON = (
    "**The design was developed on these three runs**, so expect other recordings to do somewhat worse. "
    "They hold a lidar alone: no odometry, IMU or point times."
)


class PreparedMap(NamedTuple):
    pipeline: Pipeline  #: Which others share it with.
    seconds: float  #: Of CPU, to read and prepare it.


@cache
def prepared(map_file: Path) -> PreparedMap:
    start = time.process_time()
    pipeline = new_pipeline(Parameters(map_file=str(map_file)), 0)
    return PreparedMap(pipeline, time.process_time() - start)


@dataclass(frozen=True, eq=False)
class Recording:
    """Scans in the order in which they are played, each with its time and reference pose."""

    map_file: Path
    initial_pose: Pose
    static: list[Record]
    clouds: list[Any]  #: PointCloud2 messages, whose own stamps are not used.
    times: Floats  #: (n,) seconds.
    reference: Floats  #: (n, 6)

    @classmethod
    def read(cls, folder: Path) -> "Recording":
        with Bag(folder / "bag") as bag:
            static = [Record(0.0, topic, "", message) for _, topic, message in bag.read(["/tf_static"])]
            clouds = [message for _, _, message in bag.read(["/points"])]
        x, y, z, roll, pitch, yaw = json.loads((folder / "info.json").read_text())["initial_pose"]
        stamps = np.array([nanoseconds(cloud.header.stamp) for cloud in clouds])
        known = read_tum(folder / "reference.tum", SPACE)
        reference = known.poses[nearest(known.stamps, stamps / SECOND)]
        times = (stamps - stamps[0]) / SECOND
        return cls(folder / "map.pcd", (x, y, yaw, z, roll, pitch), static, clouds, times, reference)

    def __len__(self) -> int:
        return len(self.clouds)

    def __getitem__(self, scans: slice) -> "Recording":
        """Those scans, as far apart as they were. Any but the first starts from its reference pose."""
        times, reference = self.times[scans], self.reference[scans]
        return replace(
            self,
            initial_pose=self.initial_pose if times[0] == 0 else tuple(reference[0].tolist()),
            clouds=self.clouds[scans],
            times=np.abs(times - times[0]),
            reference=reference,
        )

    def localize(self, parameters: Parameters, seed: int, pose: Pose | None, *first: Record) -> Trace:
        """From a pose or from none, with any records `first`. `cpu_us` is that of the whole process."""
        parameters = parameters.updated({"map_file": str(self.map_file), **_ROBOT})
        pipeline = new_pipeline(parameters, seed, prepared(self.map_file).pipeline)
        if pose:
            pipeline.set_pose(pose)
        scans = [
            Record(when, "/points", "", replace(cloud, header=messages.header(when, cloud.header.frame_id)))
            for when, cloud in zip(self.times.tolist(), self.clouds, strict=True)
        ]
        results = _timed(feed(pipeline, [*self.static, *first, *scans]))
        trace = collect(results, messages.nanoseconds(0), parameters, SPACE)
        if len(trace) != len(self) or not pipeline.updates:
            raise RuntimeError(f"the scans were not all answered: {pipeline.diagnostics()}")
        return replace(trace, truth=self.reference)


def _timed(results: Iterable[Result]) -> list[Result]:
    """Where one message releases two results, the second is charged with its own update."""
    timed, start = list[Result](), time.process_time()
    for result in results:
        spent = 1e6 * (time.process_time() - start)
        if timed and (earlier := result.cpu_us - spent) > 0:
            timed[-1], spent = timed[-1]._replace(cpu_us=timed[-1].cpu_us - earlier), result.cpu_us
        timed.append(result._replace(cpu_us=spent))
        start = time.process_time()
    return timed


@cache
def recording(name: str) -> Recording:
    return Recording.read(data_folder() / "runs_3d" / name)
