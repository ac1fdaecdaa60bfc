"""Runs the real node against a simulated robot over ROS 2, prints the error, and writes a report."""

import argparse
import math
import sys
import tempfile
import time
from bisect import bisect_right
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ckis_ros.demo.rig import Rig, loopback_ros
from ckis_ros.geometry.se2 import Pose, transform, wrap
from ckis_ros.localization.estimate import Estimate, Mode, Posterior, Status
from ckis_ros.localization.settings import Settings
from ckis_ros.pipeline.results import SECOND, nanoseconds
from ckis_ros.replay.outcome import Outcome, ReferencePoses
from ckis_ros.replay.report.page import write_report
from ckis_ros.replay.track import Track
from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.motion import drive
from ckis_ros.simulation.run import SimulatedScan, Simulation

_PER_SCAN = ("amcl_pose", "posterior_mean", "pose_quantiles", "particle_cloud")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="a folder for report.html (default: a new temporary one)")
    parser.add_argument("--duration", type=float, default=20.0, help="seconds to drive (default: 20)")
    options = parser.parse_args()
    if not 1 <= options.duration <= 3600:
        parser.error("--duration must be from 1 to 3600")
    report = (options.out or Path(tempfile.mkdtemp(prefix="ckis-demo-"))) / "report.html"
    if report.exists():
        parser.error(f"{report} exists already: remove it, or choose another --out")

    world = worlds.office()
    simulation = Simulation(world, drive(world.route, duration=options.duration))
    try:
        report.parent.mkdir(parents=True, exist_ok=True)
        outcome = _run(simulation)
        write_report(report, outcome)
    except (RuntimeError, OSError) as error:
        sys.exit(f"The demo failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    errors = outcome.summary["errors"]
    print(f"Position RMSE: {100 * errors['position_rmse_m']:.2f} cm over {len(outcome.published)} poses")
    print(f"Particles kept: {outcome.track['particles'].mean():.0f} on average")
    print(f"Report: {report.resolve()}")


def _run(simulation: Simulation) -> Outcome:
    with (
        tempfile.TemporaryDirectory() as home,
        loopback_ros(Path(home)),
        Rig("demo", listen=(*_PER_SCAN, "localization_status", "/diagnostics")) as rig,
    ):
        print("Starting the node. The first run compiles its kernels, which takes up to half a minute.")
        rig.start({"autostart_node": True})
        rig.connect("/tf", "/scan", "/initialpose")
        rig.wait_for_log("Ready to localize")
        records = list(simulation.records(messages.initial_pose(0.0, simulation.truth.at(0.0))))
        rig.play(tqdm(records, "Driving", bar_format="{l_bar}{bar}| {elapsed}", disable=None))
        rig.spin_until(time.monotonic() + 1.3)  # For the last diagnostics.
        if not rig.heard["amcl_pose"]:
            raise RuntimeError(f"The node published no pose. Its log:\n{rig.log}")
        track = _track(rig, simulation)
        values = _diagnostics(rig.last("/diagnostics"))
    dropped = {
        key.removeprefix("dropped_"): int(n) for key, n in values.items() if key.startswith("dropped_")
    }
    truth = [(messages.EPOCH + step.time, *step.truth) for step in simulation.steps()]
    reference = ReferencePoses("the simulated truth", np.array(truth))
    note = "Recorded from the node's topics. Fit and compression error are from /diagnostics, once a second."
    return Outcome(
        "The node over ROS 2",
        track,
        int(values["seed"]),
        grid=simulation.map,
        reference=reference,
        dropped=dropped,
        notes=[note],
    )


def _track(rig: Rig, simulation: Simulation) -> Track:
    """The run as a subscriber saw it."""
    by_stamp = [{nanoseconds(m.header.stamp): m for m in rig.messages(topic)} for topic in _PER_SCAN]
    arrivals = {
        stamp: when for stamp, (when, _) in zip(by_stamp[1], rig.heard["posterior_mean"], strict=False)
    }
    status_at, diagnostics_at = _latest(rig, "localization_status"), _latest(rig, "/diagnostics")
    track = Track(Settings().quantile_levels)
    for step in simulation.steps():
        stamp = messages.nanoseconds(step.time)
        pose, mean, quantiles, cloud = (topic.get(stamp) for topic in by_stamp)
        if mean and quantiles and cloud:
            when = arrivals[stamp] + 0.05  # The status follows the pose.
            values = _diagnostics(diagnostics_at(when))
            posterior = _posterior(
                pose or mean, mean, quantiles, cloud, float(values.get("compression_error", "nan"))
            )
            estimate = Estimate(
                Status(status_at(when).data), posterior, bool(pose), float(values.get("fit", "nan")), 0
            )
            cpu_us = float(values.get("update_cpu_us", "nan"))
            track.add(stamp / SECOND, estimate, bool(pose), _points(step), step.odom, cpu_us)
    return track


def _latest(rig: Rig, topic: str) -> Callable[[float], Any]:
    times, heard = [when for when, _ in rig.heard[topic]], rig.messages(topic)
    return lambda when: heard[max(0, bisect_right(times, when) - 1)]


def _diagnostics(message: Any) -> dict[str, str]:
    return {pair.key: pair.value for pair in message.status[0].values}


def _posterior(pose: Any, mean: Any, quantiles: Any, cloud: Any, compression_error: float) -> Posterior:
    leader, centre = _planar(pose.pose.pose), _planar(mean.pose.pose)
    covariance = mean.pose.covariance.reshape(6, 6)[np.ix_([0, 1, 5], [0, 1, 5])]
    levels = np.array([_planar(quantile) for quantile in quantiles.poses])
    levels[:, 2] = [centre[2] + wrap(yaw - centre[2]) for yaw in levels[:, 2]]
    particles = np.array([_planar(particle.pose) for particle in cloud.particles])
    weights = np.array([particle.weight for particle in cloud.particles])
    modes = (Mode(1.0, leader, covariance),)
    return Posterior(leader, centre, covariance, levels, particles, weights, modes, compression_error)


def _planar(pose: Any) -> Pose:
    return pose.position.x, pose.position.y, wrap(2 * math.atan2(pose.orientation.z, pose.orientation.w))


def _points(step: SimulatedScan) -> Any:
    """The scan's returns (n, 2), in the base frame."""
    beams = np.flatnonzero(np.isfinite(step.ranges))
    angles = step.lidar.angle_min + step.lidar.angle_increment * beams
    return transform(
        step.lidar.pose, step.ranges[beams, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    )


if __name__ == "__main__":
    main()
