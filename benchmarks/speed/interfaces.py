"""What one workload costs through the Pipeline class, through `ckis replay`, and through the node."""

import json
import time
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from rclpy.serialization import serialize_message

from benchmarks.node import measuring
from benchmarks.replay.commands import ckis
from benchmarks.speed.workloads import Workload
from ckis_ros.demo.rig import Rig
from ckis_ros.files.maps import write_map
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.replay.demo import save_run
from ckis_ros.simulation import messages
from ckis_ros.simulation.trace import feed, new_pipeline


class Cost(NamedTuple):
    seconds: float  #: Of CPU.
    megabytes: float | None = None  #: Peak RSS.
    outcome: str = ""
    complete: bool = True  #: False if input was lost, which makes the cost too low.


def through_pipeline(workload: Workload, folder: Path) -> Cost:
    simulation, records = workload.simulation, list(workload.records())
    pipeline = new_pipeline(Parameters(workload.values(folder)), simulation.seed)
    if workload.needs_map:
        pipeline.on_map(messages.occupancy_grid(0.0, simulation.map).message)
    if workload.given_pose:
        pipeline.set_pose(simulation.truth.at(0))
    start = time.thread_time()
    results = list(feed(pipeline, records))
    seconds = time.thread_time() - start
    modes = sum(len(result.posterior.modes) for result in results if result.posterior) / len(results)
    return Cost(seconds, None, results[-1].status.value + (f" ({modes:.0f})" if modes >= 1.5 else ""))


def through_replay(workload: Workload, folder: Path, *options: object) -> Cost:
    save_run(folder, workload.simulation, workload.records())
    words = ["replay", folder / "bag", "--reference", folder / "reference.tum", "--out", folder / "out"]
    for name, value in workload.values(folder).items():
        words += ["-p", f"{name}:={json.dumps(value)}"]
    if workload.needs_map:
        words += ["--map", folder / "map.yaml"]
    if workload.given_pose:
        words += ["--initial-pose", *workload.simulation.truth.at(0)]
    return Cost(*ckis(*words, *options))


def through_node(workload: Workload, folder: Path) -> Cost:
    """Call inside `measuring.ros()`, with the kernels already compiled."""
    simulation, values = workload.simulation, {"autostart_node": True, **workload.values(folder)}
    if workload.needs_map:
        write_map(folder / "map.yaml", simulation.map)
        values["map_file"] = folder / "map.yaml"
    if workload.given_pose:
        values.update(measuring.start_pose(simulation))
    with Rig(f"robot_{uuid4().hex}", (*measuring.SUBSCRIBED, "localization_status")) as rig:
        send, records = rig.transmitter, list(workload.records())
        script = [
            (record.time, send.publisher(record.topic, record.type), serialize_message(send.convert(record)))
            for record in records
        ]
        rig.start(values)
        rig.connect("/tf")
        for sensor in simulation.sensors:
            rig.wait_for(lambda: rig.node.count_subscribers(sensor.topic[1:]), sensor.topic)  # noqa: B023
        if workload.needs_map:
            rig.wait_for_log("Using a map")
        _wait_until_idle(rig)
        before, start = measuring.cpu_seconds(rig), time.monotonic()
        for due, publisher, data in script:
            rig.spin_until(start + due)
            publisher.publish(data)
        _wait_until_idle(rig)
        seconds, status = measuring.cpu_seconds(rig) - before, rig.last("localization_status").data
        sent = sum(record.topic == simulation.sensors[0].topic for record in records)
        answered = len(rig.heard["particle_cloud"]) / sent
        complete = answered >= 0.9 or not workload.given_pose
        return Cost(seconds, measuring.megabytes(rig, "VmHWM"), f"{status}, {answered:.0%}", complete)


def _wait_until_idle(rig: Rig) -> None:
    """Until the node has loaded its kernels and its map, or finished a search."""
    used = -1.0
    while (now := measuring.cpu_seconds(rig)) > used + 0.015:
        used = now
        rig.spin_until(time.monotonic() + 0.4)
