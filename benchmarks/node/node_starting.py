"""How soon the node gives its first pose, takes a very large map, and exits."""

import os
import shutil
import signal
import stat
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path

import numpy as np
import rclpy
from lifecycle_msgs.srv import ChangeState, GetState
from rclpy.executors import SingleThreadedExecutor

import ckis_ros
from benchmarks.node import measuring
from benchmarks.page import Page, arguments, verdict
from ckis_ros.demo.rig import Rig
from ckis_ros.pipeline.wire.decode import flat_transforms
from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.motion import drive, park
from ckis_ros.simulation.run import Simulation

#: Root may write anywhere, so it gives that up to try a read-only install.
UNPRIVILEGED = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()

Row = tuple[str, float, str, float]  #: What, its value, its unit and its limit.


def first_pose(
    name: str, environment: Mapping[str, str], robots: int = 1, wrapper: tuple[str, ...] = ()
) -> tuple[float, float]:
    """Seconds from starting the processes until every robot has a pose, and the largest peak RSS in MB."""
    world = worlds.office()
    simulation = Simulation(world, park(drive(world.route, duration=1).at(0), 180))
    with ExitStack() as stack:
        rigs = [stack.enter_context(Rig(f"{name}{i}", ["amcl_pose"])) for i in range(robots)]
        for rig in rigs:
            measuring.send_mounts_and_map(rig, simulation)
        start = time.monotonic()
        for rig in rigs:
            rig.start(measuring.start_pose(simulation), environment=environment, wrapper=wrapper)
        for record in simulation.records(with_map=False):
            for rig in rigs:
                rig.spin_until(start + record.time)
                rig.transmitter.send(record)
                assert rig.process.poll() is None, rig.log
            if all(rig.heard["amcl_pose"] for rig in rigs):
                seconds = max(rig.heard["amcl_pose"][0][0] for rig in rigs) - start
                return seconds, max(measuring.megabytes(rig, "VmHWM") for rig in rigs)
        raise RuntimeError(f"No pose came:\n{rigs[0].log}")


def compilers_cpu(rig: Rig) -> float:
    """Seconds taken by the node's child processes that have ended."""
    fields = Path(f"/proc/{rig.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def slow_computer(home: Path) -> list[Row]:
    """A cold start on a fifth of a core."""
    world = worlds.office()
    simulation = Simulation(world, park(drive(world.route, duration=1).at(0), 600))
    seen: dict[str, float] = {}
    with Rig("slow", ["amcl_pose", "/tf"]) as rig:
        measuring.send_mounts_and_map(rig, simulation)
        client = rig.node.create_client(ChangeState, "amcl/change_state")
        start, cold = time.monotonic(), {"NUMBA_CACHE_DIR": str(home / "slow")}
        rig.start(measuring.start_pose(simulation), environment=cold, wrapper=measuring.ONE_CORE)
        with measuring.slowed(rig, 0.2):
            for record in simulation.records(with_map=False):
                rig.spin_until(start + record.time)
                rig.transmitter.send(record)
                if client.service_is_ready():
                    seen.setdefault("services", time.monotonic() - start)
                if rig.heard["amcl_pose"]:
                    break
        sent = (when for when, data in rig.heard["/tf"] if flat_transforms(data)[0][0] == "map")
        what = "On a fifth of a core, cold cache"
        return [
            (f"{what}: lifecycle services discovered", seen["services"], "s", 4),
            (f"{what}: first map→odom, from the given pose alone", next(sent) - start, "s", 45),
            (f"{what}: first pose from a scan", rig.heard["amcl_pose"][0][0] - start, "s", 45),
            (f"{what}: CPU time until then", measuring.cpu_seconds(rig) + compilers_cpu(rig), "s", 9),
        ]


def service_calls(count: int) -> list[Row]:
    """While tracking, at moments that have nothing to do with the scans."""
    simulation, waits = measuring.office(600), []
    caller = rclpy.create_node("caller", namespace="called")
    client, executor = caller.create_client(GetState, "amcl/get_state"), SingleThreadedExecutor()

    def call() -> None:
        client.wait_for_service()
        for pause in np.random.default_rng(0).uniform(0.05, 0.25, count):
            time.sleep(pause)
            start = time.monotonic()
            rclpy.spin_until_future_complete(caller, client.call_async(GetState.Request()), executor, 5.0)
            waits.append(time.monotonic() - start)

    with Rig("called", ["amcl_pose"]) as rig:
        measuring.bring_up(rig, simulation)
        thread = threading.Thread(target=call, daemon=True)
        thread.start()
        rig.play(takewhile(lambda _: thread.is_alive(), simulation.records(with_map=False)))
    caller.destroy_node()
    return [(f"The slowest of {count} service calls while tracking", 1000 * max(waits), "ms", 50)]


def read_only_install(home: Path) -> list[Row]:
    site = home / "site"
    shutil.copytree(Path(ckis_ros.__file__).parent, site / "ckis_ros", ignore=shutil.ignore_patterns("*.nbc"))
    for path in [site, *site.rglob("*")]:
        path.chmod(path.stat().st_mode & ~(stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))
    environment = {"PYTHONPATH": os.pathsep.join([str(site), *sys.path]), "HOME": str(site)}
    cold, _ = first_pose("frozen", environment, wrapper=UNPRIVILEGED)
    warm, _ = first_pose("thawed", environment, wrapper=UNPRIVILEGED)
    assert not any(site.rglob("*.nbc")), "the install was written to"
    return [
        ("First pose, read-only install and home, cold cache", cold, "s", 30),
        ("First pose, read-only install and home, warm cache", warm, "s", 3),
    ]


def large_map(length: float, width: float) -> list[Row]:
    world = worlds.factory(length, width)
    simulation = Simulation(world, drive(world.route, duration=60))
    with Rig("large", ["amcl_pose", "bond"]) as rig:
        rig.start(measuring.start_pose(simulation))
        rig.connect("/tf", "/scan")
        rig.wait_for_log("Ready to localize")
        record = messages.occupancy_grid(0.0, simulation.map)
        publisher, grid = (
            rig.transmitter.publisher(record.topic, record.type),
            rig.transmitter.convert(record),
        )
        start = time.monotonic()
        publisher.publish(grid)
        for record in simulation.records(with_map=False):
            rig.spin_until(start + record.time)
            rig.transmitter.send(record)
            if rig.heard["amcl_pose"]:
                break
        ready = rig.heard["amcl_pose"][0][0] - start
        rig.spin_until(time.monotonic() + 1.5)
        beats = [when for when, _ in rig.heard["bond"] if when > start]
        what = f"{width:g} × {length:g} m map at 5 cm"
        return [
            (f"{what}: from publishing it to the first pose", ready, "s", 5),
            (f"{what}: peak RSS", measuring.megabytes(rig, "VmHWM"), "MB", 1000),
            (
                f"{what}: longest gap between heartbeats",
                float(np.diff([start, *beats, time.monotonic()]).max()),
                "s",
                1,
            ),
        ]


def exit_time(name: str, number: signal.Signals, cache: Path | None) -> float:
    """Infinite unless the exit code is 0."""
    simulation = measuring.office(2)
    with Rig(name, ["amcl_pose"]) as rig:
        if cache:
            rig.start(measuring.start_pose(simulation), environment={"NUMBA_CACHE_DIR": str(cache)})
            rig.wait_for_log("to be compiled")
        else:
            measuring.bring_up(rig, simulation)
            rig.play(simulation.records(with_map=False))
        start = time.monotonic()
        code = rig.stop(number)
        return time.monotonic() - start if code == 0 else np.inf


def main() -> None:
    quick = arguments(__doc__).parse_args().quick
    page = Page("node.node_starting", "Starting and stopping the node", __doc__, save=not quick)
    page.text(
        "Wall-clock times, one run each, over Fast DDS on loopback UDP. A first pose is timed from the start "
        "of the process, with the map latched, the initial pose in the parameters and scans at 10 Hz. "
        "They include DDS discovery, for which the loopback profile has each process announce itself every "
        "0.5 s; at Fast DDS's default of 3 s, discovery alone sometimes takes that long. "
        "With a cold cache other processes compile and exit; their memory is not in the RSS. "
        "For a fifth of a core, its processes share one core and are stopped for 80 ms in every 100. "
        "Any other job on that core makes the share smaller still, which the CPU time shows."
    )
    rows: list[Row] = []
    with measuring.ros() as home:
        first_pose("priming", {})
        rows.append(("First pose, warm cache", first_pose("warm", {})[0], "s", 3))
        if not quick:
            seconds, memory = first_pose("cold", {"NUMBA_CACHE_DIR": str(home / "cold")})
            rows += [("First pose, cold cache", seconds, "s", 30), ("Peak RSS after that", memory, "MB", 250)]
            seconds, _ = first_pose("pair", {"NUMBA_CACHE_DIR": str(home / "pair")}, robots=2)
            rows += [
                ("First pose of two robots that start together, cold cache", seconds, "s", 30),
                *read_only_install(home),
                *slow_computer(home),
            ]
        rows += service_calls(10 if quick else 100)
        rows += large_map(*((100, 60) if quick else (600, 200)))
        for number in (signal.SIGINT, signal.SIGTERM):
            for doing, cache in (("tracking", None), ("compiling", home / number.name)):
                seconds = exit_time(f"{doing}{number.name}", number, cache)
                rows.append((f"{number.name} to exit code 0, while {doing}", seconds, "s", 1))
    page.table(
        ["", "Measured", "Target", ""],
        [
            [what, f"{value:.3g} {unit}", f"≤ {limit:,g} {unit}", verdict(value <= limit)]
            for what, value, unit, limit in rows
        ],
    )
    page.text(measuring.load_note())
    page.write()


if __name__ == "__main__":
    main()
