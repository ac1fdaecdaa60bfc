"""The node in a point-cloud map: dense clouds over DDS, and the start with a very large map."""

import math
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rclpy.serialization import deserialize_message, serialize_message

from benchmarks.node import measuring
from benchmarks.node.measuring import SUBSCRIBED, stamp_of
from benchmarks.page import Page, arguments, verdict
from ckis_ros.demo.rig import Rig
from ckis_ros.files.clouds import write_pcd
from ckis_ros.geometry import rigid
from ckis_ros.geometry.space import SPACE
from ckis_ros.pipeline.results import SECOND
from ckis_ros.ros.interfaces import load as load_type
from ckis_ros.ros.loopback import PROFILE
from ckis_ros.simulation import messages
from ckis_ros.simulation.spatial import scenarios, worlds
from ckis_ros.simulation.spatial.imu import Imu
from ckis_ros.simulation.spatial.lidar import DENSE, Driver
from ckis_ros.simulation.spatial.run import Simulation

SETTLING = 3.0  #: Seconds that are left out at the start.
STOCK_BUFFER = 212_992  #: Bytes: Linux's default net.core.rmem_max.
YARD = 80.0  #: Metres. The large map is made of such squares.


class Load(NamedTuple):
    name: str
    driver: Driver
    imu: bool = False
    stock_buffer: bool = False


class Running(NamedTuple):
    cpu_percent: float
    median_ms: float
    slow_ms: float  #: The 99th percentile.
    megabytes: float
    answered_percent: float
    rmse_cm: float


class Starting(NamedTuple):
    seconds: float
    peak_megabytes: float
    megabytes: float  #: Once it is ready.
    longest_silence: float  #: Seconds between two beats of the bond.


LOADS = (
    Load("Velodyne's layout (2.9 MB)", "velodyne"),
    Load("Ouster's layout (6.3 MB)", "ouster"),
    Load("Ouster's, with an IMU at 200 Hz", "ouster", imu=True),
    Load("The same, with Linux's default socket buffer", "ouster", imu=True, stock_buffer=True),
)


def _parameters(simulation: Simulation, map_file: Path) -> dict[str, Any]:
    pose = SPACE.from_rigid(simulation.truth.at(0))
    return {
        "autostart_node": True,
        "map_file": map_file,
        "use_odometry": False,
        "set_initial_pose": True,
        **{f"initial_pose.{axis}": value for axis, value in zip(SPACE.axes, pose, strict=True)},
        **({"imu_topic": "imu"} if simulation.imu else {}),
    }


def _stock_buffer(home: Path) -> dict[str, str]:
    """The environment for a node that is still on loopback, with a smaller buffer."""
    profile = home / "stock-buffer.xml"
    head, _, rest = PROFILE.read_text().partition("<receiveBufferSize>")
    profile.write_text(f"{head}<receiveBufferSize>{STOCK_BUFFER}{rest.lstrip('0123456789')}")
    return {name: str(profile) for name, value in os.environ.items() if value == str(PROFILE)}


def run(namespace: str, home: Path, load: Load, duration: float) -> Running:
    lidar = replace(scenarios.HAND_HELD, pattern=DENSE, driver=load.driver)
    simulation = replace(
        scenarios.steady(0, SETTLING + duration), lidars=(lidar,), imu=Imu() if load.imu else None
    )
    write_pcd(home / "building.pcd", simulation.map)
    with Rig(namespace, SUBSCRIBED) as rig:
        script = [
            (record._replace(message=None), serialize_message(rig.transmitter.convert(record)))
            for record in simulation.records()
        ]
        environment = _stock_buffer(home) if load.stock_buffer else {}
        rig.start(_parameters(simulation, home / "building.pcd"), environment=environment)
        rig.connect("/points", *["/imu"] * load.imu)
        rig.wait_for_log("Using a map")
        rig.wait_for_log("Ready to localize")
        sent, start, settled = {}, time.monotonic(), None
        for record, data in script:
            rig.spin_until(start + record.time)
            now = time.monotonic()
            rig.transmitter.publisher(record.topic, record.type).publish(data)
            if settled is None and record.time >= SETTLING:
                settled = measuring.cpu_seconds(rig), now
            if record.topic == lidar.topic and settled:
                sent[stamp_of(data)] = now
        assert settled
        cpu = (measuring.cpu_seconds(rig) - settled[0]) / (time.monotonic() - settled[1])
        rig.spin_until(time.monotonic() + 0.5)
        answers = [(when, data) for when, data in rig.heard["amcl_pose"] if stamp_of(data) in sent]
        delays = [1e3 * (when - sent[stamp_of(data)]) for when, data in answers]
        errors = [_error(simulation, data) for _, data in answers]
        median, slow = np.percentile(delays, [50, 99])
        megabytes, rmse = measuring.megabytes(rig, "VmHWM"), math.sqrt(np.mean(np.square(errors)))
        return Running(100 * cpu, median, slow, megabytes, 100 * len(answers) / len(sent), 100 * rmse)


def _error(simulation: Simulation, data: bytes) -> float:
    pose = deserialize_message(data, load_type("geometry_msgs/msg/PoseWithCovarianceStamped")).pose.pose
    truth = simulation.truth.at((stamp_of(data) - messages.nanoseconds(0)) / SECOND)
    return math.dist(rigid.from_fields(pose.position, pose.orientation)[:3], truth[:3])


def write_large_map(path: Path, points: int) -> float:
    """A square of yards, with a point every 10 cm. Returns its side in metres."""
    yard = worlds.yard(0, YARD, slope=0.0).map().astype(np.float32)
    count = -(-points // len(yard))
    side = math.ceil(math.sqrt(count))
    tiles = [yard + np.float32((YARD * (i % side), YARD * (i // side), 0.0)) for i in range(count)]
    write_pcd(path, np.concatenate(tiles)[:points])
    return side * YARD


def start(map_file: Path) -> Starting:
    with Rig("large", ["bond", "map_cloud"]) as rig:
        began = time.monotonic()
        rig.start({"autostart_node": True, "map_file": map_file})
        rig.wait_for_log("Using a map")
        ready = time.monotonic()
        rig.wait_for(lambda: rig.heard["map_cloud"], "the thinned map")
        rig.wait_for_log("Ready to localize")
        beats = [when for when, _ in rig.heard["bond"]] + [time.monotonic()]
        peak, now = measuring.megabytes(rig, "VmHWM"), measuring.megabytes(rig)
        return Starting(ready - began, peak, now, float(np.diff(beats).max()))


def main() -> None:
    quick = arguments(__doc__).parse_args().quick
    duration, points = (3.0, 2_000_000) if quick else (15.0, 20_000_000)
    page = Page("node.node_3d", "The node in a point cloud", __doc__, save=not quick)
    page.text(
        "A simulated lidar of 128 rings is carried through a building, and sends 131,072 points at 10 Hz "
        f"for {duration:g} s, reliably, over Fast DDS on loopback UDP. There is no odometry. The node runs "
        "in its own process with a full compile cache. `amcl_pose`, `pose_quantiles`, `particle_cloud` and "
        "TF are subscribed. CPU is that of all its threads, DDS's included. Latency runs from the sending of "
        "a cloud until another process has `amcl_pose`."
    )
    with measuring.ros() as home:
        results = {load: run(f"load{i}", home, load, duration) for i, load in enumerate(LOADS)}
        side = write_large_map(home / "large.pcd", points)
        large = start(home / "large.pcd")
    page.table(
        [
            "Clouds",
            "CPU (% of a core)",
            "Median latency (ms)",
            "99th percentile",
            "Peak RSS (MB)",
            "Answered",
            "RMSE (cm)",
        ],
        [
            [load.name, *(f"{v:.1f}" for v in one[:3]), f"{one[3]:.0f}", f"{one[4]:.1f}%", f"{one[5]:.1f}"]
            for load, one in results.items()
        ],
    )
    page.text(
        f"The large map is a binary PCD of {points:,} points, 10 cm apart: copies of a simulated yard that "
        f"fill most of a square of {side:g} m. The time runs from the start of the process."
    )
    page.table(
        ["Ready after (s)", "Peak RSS (MB)", "RSS once ready (MB)", "Longest silence of the bond (s)"],
        [[f"{large[0]:.1f}", f"{large[1]:.0f}", f"{large[2]:.0f}", f"{large[3]:.2f}"]],
    )
    page.table(
        ["Target", ""],
        [
            ["Every cloud is answered", verdict(all(r.answered_percent == 100 for r in results.values()))],
            ["At most 10% of a core", verdict(all(r.cpu_percent <= 10 for r in results.values()))],
            ["The large map is ready in 20 s", verdict(large.seconds <= 20)],
            ["That takes at most 1.5 GB", verdict(large.peak_megabytes <= 1500)],
            ["The bond is never silent for its timeout of 4 s", verdict(large.longest_silence < 4)],
        ],
    )
    page.text(measuring.load_note())
    page.write()


if __name__ == "__main__":
    main()
