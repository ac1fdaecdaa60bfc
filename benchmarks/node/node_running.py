"""CPU, latency and memory of the running node, and what it does when overloaded."""

import bisect
import heapq
import time
from typing import NamedTuple

import numpy as np
from rclpy.serialization import serialize_message

from benchmarks.node import measuring
from benchmarks.node.measuring import SUBSCRIBED, stamp_of
from benchmarks.page import Page, arguments, verdict
from ckis_ros.demo.rig import Rig, clock_record
from ckis_ros.simulation import messages
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.odometry import Odometry

SETTLING = 2.0  #: Seconds that are left out at the start.
EVERYTHING = (*SUBSCRIBED, "posterior_mean", "particle_poses", "posterior_markers", "/diagnostics", "bond")


class Load(NamedTuple):
    name: str
    beams: int = 720
    scan_rate: float = 10.0
    tf_rate: float = 30.0
    clock_rate: float = 0.0
    subscribed: tuple[str, ...] = SUBSCRIBED


class Figures(NamedTuple):
    cpu_percent: float
    median_ms: float
    slow_ms: float  #: The 99th percentile.
    megabytes: float
    answered_percent: float


USUAL = Load("720 beams at 10 Hz, TF at 30 Hz")
FAST = Load("1,080 beams at 40 Hz, TF at 200 Hz", 1080, 40.0, 200.0)
OTHERS = (
    Load("As the first, with every output and the bond subscribed", subscribed=EVERYTHING),
    Load("As the first, with /clock at 1 kHz", clock_rate=1000.0),
)


def measure(namespace: str, load: Load, duration: float) -> Figures:
    lidar = Lidar(beams=load.beams, rate=load.scan_rate)
    simulation = measuring.office(SETTLING + duration, lidar, odometry=Odometry(rate=load.tf_rate))
    ticks = np.arange(0, SETTLING + duration, 1 / load.clock_rate).tolist() if load.clock_rate else []
    records = heapq.merge(simulation.records(with_map=False), map(clock_record, ticks), key=lambda r: r.time)
    with Rig(namespace, load.subscribed) as rig:
        script = [(record, serialize_message(rig.transmitter.convert(record))) for record in records]
        measuring.bring_up(rig, simulation, use_sim_time=bool(load.clock_rate))
        scans, tf_times, tf_sent = {}, [], []
        start, settled = time.monotonic(), None
        for record, data in script:
            rig.spin_until(start + record.time)
            now = time.monotonic()
            rig.transmitter.publisher(record.topic, record.type).publish(data)
            if settled is None and record.time >= SETTLING:
                settled = measuring.cpu_seconds(rig), now
            if record.topic == "/scan" and settled:
                scans[stamp_of(data)] = now
            elif record.topic == "/tf":
                tf_times.append(messages.nanoseconds(record.time))
                tf_sent.append(now)
        assert settled
        cpu = (measuring.cpu_seconds(rig) - settled[0]) / (time.monotonic() - settled[1])
        rig.spin_until(time.monotonic() + 0.3)
        poses = {stamp_of(data): when for when, data in rig.heard["amcl_pose"]}
        usable = {
            s: max(t, tf_sent[bisect.bisect_left(tf_times, s)]) for s, t in scans.items() if s <= tf_times[-1]
        }
        delays = [1e3 * (poses[stamp] - when) for stamp, when in usable.items() if stamp in poses]
        median, slow = np.percentile(delays, [50, 99])
        return Figures(
            100 * cpu, median, slow, measuring.megabytes(rig, "VmHWM"), 100 * len(delays) / len(usable)
        )


def overload(duration: float) -> tuple[float, float, float, float]:
    """Scans and poses a second, and the median latency in ms over the first and the last third."""
    with Rig("overloaded", ["amcl_pose"]) as rig:
        laps = measuring.Laps(rig)
        # Keeping nearly every sample makes an update several times slower than sending a scan.
        measuring.bring_up(rig, laps.simulation, compression_budget=0.001)
        sent, end = {}, time.monotonic() + duration
        for stamp in laps.send():
            sent[stamp] = now = time.monotonic()
            rig.spin_until(now)
            if now > end:
                break
        delays = [1e3 * (when - sent[stamp_of(data)]) for when, data in rig.heard["amcl_pose"]]
    first, _, last = (float(np.median(third)) for third in np.array_split(delays, 3))
    return len(sent) / duration, len(delays) / duration, first, last


def main() -> None:
    quick = arguments(__doc__).parse_args().quick
    duration = 4.0 if quick else 30.0
    page = Page("node.node_running", "The running node", __doc__, save=not quick)
    page.text(
        "The node runs in its own process with default parameters, and tracks the simulated robot in real "
        f"time for {duration:g} s, over Fast DDS on loopback UDP. `amcl_pose`, `pose_quantiles`, "
        "`particle_cloud` and TF are subscribed. CPU is that of all its threads, DDS's included. Each scan "
        "arrives before the odometry that covers its stamp, and latency runs from the sending of that "
        "odometry until another process has `amcl_pose`."
    )
    with measuring.ros():
        results = {load: measure(f"load{i}", load, duration) for i, load in enumerate((USUAL, FAST, *OTHERS))}
        offered, answered, first, last = overload(duration / 5)
    page.table(
        [
            "Load",
            "CPU (% of a core)",
            "Median latency (ms)",
            "99th percentile",
            "Peak RSS (MB)",
            "Scans answered",
        ],
        [
            [load.name, *(f"{value:.2f}" for value in result[:3]), f"{result[3]:.0f}", f"{result[4]:.1f}%"]
            for load, result in results.items()
        ],
    )
    page.text(
        f"Flooded with {offered:,.0f} scans a second, and slowed by `compression_budget: 0.001`, it answered "
        f"{answered:,.0f} a second. Median latency was {first:.0f} ms in the first third of the flood and "
        f"{last:.0f} ms in the last."
    )
    usual = results[USUAL]
    page.table(
        ["Target", ""],
        [
            ["First load: at most 2% of a core", verdict(usual.cpu_percent <= 2)],
            ["First load: median latency at most 3 ms", verdict(usual.median_ms <= 3)],
            ["First load: RSS at most 250 MB", verdict(usual.megabytes <= 250)],
            [
                "Second load: keeps up, answering 99% of the scans",
                verdict(results[FAST].answered_percent >= 99),
            ],
            [
                "Flooded: drops scans, and stays within 200 ms",
                verdict(answered < 0.9 * offered and last <= 200),
            ],
        ],
    )
    page.text(measuring.load_note())
    page.write()


if __name__ == "__main__":
    main()
