"""Real runs without a lidar, from the folder that CKIS_DATA names."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.lidar.recordings import data_folder
from ckis_ros.files.tum import read_tum
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.results import Result
from ckis_ros.simulation.messages import Record
from ckis_ros.simulation.trace import Trace, collect, feed, new_pipeline

#: The position RMSE to reach, in metres.
TARGETS = {"plaza1": 0.35, "labyrinth_uwb": 0.065, "woods": 0.03, "berlin_gnss": 28.0}


class Recording:
    def __init__(self, name: str) -> None:
        folder = data_folder() / "runs" / name
        self.parameters = Parameters.load(folder / "params.yaml")
        self.initial_pose = tuple(json.loads((folder / "info.json").read_text())["initial_pose"])
        _, self.kind, self.topic = self.parameters.input_topics()[-1]
        from ckis_ros.replay.bags.bag import Bag  # Here, so that simulated tests run without rosbags.

        with Bag(folder / "bag") as bag:
            self.zero_ns = bag.start
            self.records = [
                Record((time - bag.start) / 1e9, topic, "", message)
                for time, topic, message in bag.read(["/tf_static", "/tf", self.topic])
            ]
        stamps, self._reference = read_tum(folder / "reference.tum")
        self._reference[:, 2] = np.unwrap(self._reference[:, 2])
        self._times = stamps - self.zero_ns / 1e9

    def truth(self, times):
        """(n, 3), at seconds from the start."""
        return np.column_stack([np.interp(times, self._times, axis) for axis in self._reference.T])

    def results(self, seed: int, given_pose: bool = True, seconds: float = np.inf) -> Iterator[Result]:
        pipeline = new_pipeline(self.parameters, seed)
        if given_pose:
            pipeline.set_pose(self.initial_pose)
        return feed(pipeline, (record for record in self.records if record.time < seconds))

    def trace(self, results: Iterable[Result]) -> Trace:
        trace = collect(results, self.zero_ns, self.parameters)
        return replace(trace, truth=self.truth(trace.time))

    def localize(self, seed: int, given_pose: bool = True, seconds: float = np.inf) -> Trace:
        return self.trace(self.results(seed, given_pose, seconds))


recording = cache(Recording)
