"""What the node's benchmarks share."""

import os
import signal
import struct
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, cycle
from pathlib import Path
from typing import Any

from rclpy.serialization import serialize_message

from ckis_ros.demo.rig import Rig, loopback_ros
from ckis_ros.geometry.rigid import from_planar
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.wire.poses import transform
from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.motion import drive
from ckis_ros.simulation.run import Simulation

SUBSCRIBED = ("amcl_pose", "pose_quantiles", "particle_cloud", "/tf")


@contextmanager
def ros() -> Iterator[Path]:
    """ROS 2 on loopback, and its temporary ROS_HOME."""
    with tempfile.TemporaryDirectory() as home, loopback_ros(Path(home)):
        yield Path(home)


def office(duration: float | None, lidar: Lidar | None = None, **options: Any) -> Simulation:
    world = worlds.office()
    return Simulation(world, drive(world.route, duration=duration), (lidar or Lidar(),), **options)


def start_pose(simulation: Simulation) -> dict[str, Any]:
    """Parameters that start the node by itself, where the robot is."""
    pose = {
        f"initial_pose.{axis}": v for axis, v in zip(("x", "y", "yaw"), simulation.truth.at(0), strict=True)
    }
    return {"autostart_node": True, "set_initial_pose": True, **pose}


def send_mounts_and_map(rig: Rig, simulation: Simulation) -> None:
    for record, _ in zip(simulation.records(), range(2), strict=False):
        rig.transmitter.send(record)


def bring_up(rig: Rig, simulation: Simulation, **parameters: Any) -> None:
    """Returns when the node lacks only odometry and scans."""
    rig.start({**start_pose(simulation), **parameters})
    send_mounts_and_map(rig, simulation)
    rig.connect("/tf", "/scan")
    rig.wait_for_log("Using a map")


#: A `wrapper` that gives the node and its children one core, and a process group for `slowed`.
ONE_CORE = ("setsid", "taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))


@contextmanager
def slowed(rig: Rig, share: float) -> Iterator[None]:
    """Lets a node that was started with ONE_CORE run for only this share of every 0.1 s."""
    done = threading.Event()

    def send(number: signal.Signals) -> None:
        with suppress(ProcessLookupError):  # The group is not made yet, or has gone.
            os.killpg(rig.process.pid, number)

    def throttle() -> None:
        while not done.wait(0.1 * share):
            send(signal.SIGSTOP)
            time.sleep(0.1 * (1 - share))
            send(signal.SIGCONT)

    thread = threading.Thread(target=throttle)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def cpu_seconds(rig: Rig) -> float:
    """Of all the node's threads, in user and kernel mode."""
    fields = Path(f"/proc/{rig.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(rig: Rig, field: str = "VmRSS") -> float:
    """The node's resident memory; its peak with "VmHWM"."""
    status = Path(f"/proc/{rig.process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def load_note() -> str:
    return (
        f"Other work slows all of this. The machine's five-minute load average was {os.getloadavg()[1]:.1f}."
    )


def stamp_of(data: bytes) -> int:
    """Of a serialized message that starts with a header."""
    seconds, nanoseconds = struct.unpack_from("<iI", data, 4)
    return seconds * SECOND + nanoseconds


class Laps:
    """Round the office and back in reverse, without end. Serialized beforehand, to outrun the node."""

    def __init__(self, rig: Rig) -> None:
        self.simulation = simulation = office(None, Lidar(phase=0.0))
        scans = [record for record in simulation.records(with_map=False) if record.topic == "/scan"]
        self._scans = [serialize_message(rig.transmitter.convert(scan)) for scan in scans]
        self._odom = [from_planar(simulation.odom.at(index / 10)) for index in range(len(scans))]
        self._tf = rig.transmitter.publisher("/tf", messages.TF_MESSAGE)
        self._scan = rig.transmitter.publisher("/scan", scans[0].type)

    def send(self) -> Iterator[int]:
        """Each step sends odometry and a scan, 0.1 s of the robot's time later, and gives their stamp."""
        lap = list(zip(self._scans, self._odom, strict=True))
        stamps = count(messages.nanoseconds(0), SECOND // 10)
        for (scan, odom), stamp in zip(cycle(lap + lap[::-1]), stamps, strict=False):
            self._tf.publish(transform(stamp, messages.ODOM_FRAME, messages.BASE_FRAME, odom))
            self._scan.publish(scan[:4] + struct.pack("<iI", *divmod(stamp, SECOND)) + scan[12:])
            yield stamp
