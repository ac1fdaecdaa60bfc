"""Runs the real node against a simulated robot over ROS 2, prints the error, and writes a report."""

import argparse
import sys
import tempfile
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from ckis_ros.demo.rig import Rig, loopback_ros
from ckis_ros.files.clouds import write_pcd
from ckis_ros.geometry import rigid, se3
from ckis_ros.geometry.se2 import Pose, transform, wrap
from ckis_ros.geometry.space import PLANE, SPACE, PoseSpace
from ckis_ros.localization.estimate import Estimate, Mode, Posterior, Status
from ckis_ros.localization.settings import Settings
from ckis_ros.numerics.arrays import Array
from ckis_ros.pipeline.results import SECOND, nanoseconds
from ckis_ros.replay.demo import up_a_ramp
from ckis_ros.replay.outcome import CloudSample, Outcome, ReferencePoses
from ckis_ros.replay.report.page import write_report
from ckis_ros.replay.track import Track
from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.messages import Record
from ckis_ros.simulation.motion import drive
from ckis_ros.simulation.run import Simulation

_PER_SCAN = ("amcl_pose", "posterior_mean", "pose_quantiles", "particle_cloud")


class Scan(NamedTuple):
    """What the report needs to know of one simulated scan."""

    stamp: int
    truth: Pose
    odom: Pose
    points: Array  #: As `Track.add` takes them.


class Scene(NamedTuple):
    """A simulated drive, in the plane or in space."""

    space: PoseSpace
    parameters: dict[str, Any]  #: For the node.
    topics: tuple[str, ...]  #: Those that the node must be listening to before the drive.
    records: list[Record]
    scans: list[Scan]
    shown_map: dict[str, Any]  #: The field of an Outcome.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="a folder for report.html (default: a new temporary one)")
    parser.add_argument("--duration", type=float, default=20.0, help="seconds to drive (default: 20)")
    parser.add_argument(
        "--3d", dest="in_space", action="store_true", help="a 3-D lidar and an IMU, in a point cloud"
    )
    options = parser.parse_args()
    if not 1 <= options.duration <= (longest := 600 if options.in_space else 3600):
        parser.error(f"--duration must be from 1 to {longest}")
    report = (options.out or Path(tempfile.mkdtemp(prefix="ckis-demo-"))) / "report.html"
    if report.exists():
        parser.error(f"{report} exists already: remove it, or choose another --out")

    try:
        report.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as home:
            scene = _ramp(options.duration, Path(home)) if options.in_space else _office(options.duration)
            outcome = _run(scene, Path(home))
        write_report(report, outcome)
    except (RuntimeError, OSError) as error:
        sys.exit(f"The demo failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    errors = outcome.summary["errors"]
    print(f"Position RMSE: {100 * errors['position_rmse_m']:.2f} cm over {len(outcome.published)} poses")
    print(f"Particles kept: {outcome.track['particles'].mean():.0f} on average")
    print(f"Report: {report.resolve()}")


def _office(duration: float) -> Scene:
    world = worlds.office()
    simulation = Simulation(world, drive(world.route, duration=duration))

    def scans() -> Iterator[Scan]:
        for step in simulation.steps():
            beams = np.flatnonzero(np.isfinite(step.ranges))
            angles = step.lidar.angle_min + step.lidar.angle_increment * beams
            points = step.ranges[beams, None] * np.column_stack([np.cos(angles), np.sin(angles)])
            yield Scan(
                messages.nanoseconds(step.time), step.truth, step.odom, transform(step.lidar.pose, points)
            )

    records = list(simulation.records(messages.initial_pose(0.0, simulation.truth.at(0.0))))
    return Scene(PLANE, {}, ("/scan",), records, list(scans()), {"grid": simulation.map})


def _ramp(duration: float, home: Path) -> Scene:
    """The start is given with its height, since the floor above looks alike. Writes the map into `home`."""
    simulation = up_a_ramp(0, duration)
    write_pcd(home / "map.pcd", simulation.map)
    records = list(simulation.records())
    stamps = (nanoseconds(record.message.header.stamp) for record in records if record.topic == "/points")

    def scans() -> Iterator[Scan]:
        assert simulation.odom
        for stamp, sweep in zip(stamps, simulation.sweeps(), strict=True):
            time, mount = (stamp - messages.nanoseconds(0)) / SECOND, rigid.matrix(sweep.lidar.mount)
            truth, odom = simulation.truth.at(time), rigid.from_planar(simulation.odom.at(time))
            points = sweep.points[::17] @ mount[:3, :3].T + mount[:3, 3]
            yield Scan(stamp, se3.from_rigid(truth), se3.from_rigid(odom), points)

    start = zip(SPACE.axes, se3.from_rigid(simulation.truth.at(0.0)), strict=True)
    parameters = {"map_file": home / "map.pcd", "imu_topic": "imu", "set_initial_pose": True}
    parameters |= {"initial_pose.is_3d": True, **{f"initial_pose.{name}": value for name, value in start}}
    cloud = CloudSample(simulation.map, 2 * simulation.map_spacing)
    return Scene(SPACE, parameters, ("/points", "/imu"), records, list(scans()), {"cloud": cloud})


def _run(scene: Scene, home: Path) -> Outcome:
    with (
        loopback_ros(home),
        Rig("demo", listen=(*_PER_SCAN, "localization_status", "/diagnostics")) as rig,
    ):
        print("Starting the node. The first run compiles its kernels, which takes about a minute.")
        rig.start({"autostart_node": True, **scene.parameters})
        rig.connect("/tf", *scene.topics, "/initialpose")
        rig.wait_for_log("Ready to localize")
        rig.play(tqdm(scene.records, "Driving", bar_format="{l_bar}{bar}| {elapsed}", disable=None))
        rig.spin_until(time.monotonic() + 1.3)  # For the last diagnostics.
        if not rig.heard["amcl_pose"]:
            raise RuntimeError(f"The node published no pose. Its log:\n{rig.log}")
        track = _track(rig, scene)
        values = _diagnostics(rig.last("/diagnostics"))
    dropped = {
        key.removeprefix("dropped_"): int(n) for key, n in values.items() if key.startswith("dropped_")
    }
    truth = [(scan.stamp / SECOND, *scan.truth) for scan in scene.scans]
    reference = ReferencePoses("the simulated truth", np.array(truth))
    note = "Recorded from the node's topics. Fit and compression error are from /diagnostics, once a second."
    return Outcome(
        "The node over ROS 2",
        track,
        int(values["seed"]),
        reference=reference,
        dropped=dropped,
        notes=[note],
        **scene.shown_map,
    )


def _track(rig: Rig, scene: Scene) -> Track:
    """The run as a subscriber saw it."""
    by_stamp = [{nanoseconds(m.header.stamp): m for m in rig.messages(topic)} for topic in _PER_SCAN]
    arrivals = {
        stamp: when for stamp, (when, _) in zip(by_stamp[1], rig.heard["posterior_mean"], strict=False)
    }
    status_at, diagnostics_at = _latest(rig, "localization_status"), _latest(rig, "/diagnostics")
    track = Track(Settings().quantile_levels, space=scene.space)
    for stamp, _, odom, points in scene.scans:
        pose, mean, quantiles, cloud = (topic.get(stamp) for topic in by_stamp)
        if mean and quantiles and cloud:
            when = arrivals[stamp] + 0.05  # The status follows the pose.
            values = _diagnostics(diagnostics_at(when))
            posterior = _posterior(
                scene.space,
                pose or mean,
                mean,
                quantiles,
                cloud,
                float(values.get("compression_error", "nan")),
            )
            estimate = Estimate(
                Status(status_at(when).data), posterior, bool(pose), float(values.get("fit", "nan")), 0
            )
            cpu_us = float(values.get("update_cpu_us", "nan"))
            track.add(stamp / SECOND, estimate, bool(pose), points, odom, cpu_us)
    return track


def _latest(rig: Rig, topic: str) -> Callable[[float], Any]:
    times, heard = [when for when, _ in rig.heard[topic]], rig.messages(topic)
    return lambda when: heard[max(0, bisect_right(times, when) - 1)]


def _diagnostics(message: Any) -> dict[str, str]:
    return {pair.key: pair.value for pair in message.status[0].values}


def _posterior(
    space: PoseSpace, pose: Any, mean: Any, quantiles: Any, cloud: Any, compression_error: float
) -> Posterior:
    def coordinates(message: Any) -> Pose:
        return space.from_rigid(rigid.from_fields(message.position, message.orientation))

    leader, centre = coordinates(pose.pose.pose), coordinates(mean.pose.pose)
    from_ros = np.linalg.inv(se3.to_fixed_axes(se3.from_rigid(space.to_rigid(centre))))[: space.dof]
    covariance = from_ros @ mean.pose.covariance.reshape(6, 6) @ from_ros.T
    levels = np.array([coordinates(quantile) for quantile in quantiles.poses])
    levels = np.where(space.is_angle, centre + wrap(levels - centre), levels)
    particles = np.array([coordinates(particle.pose) for particle in cloud.particles])
    weights = np.array([particle.weight for particle in cloud.particles])
    modes = (Mode(1.0, leader, covariance),)
    return Posterior(leader, centre, covariance, levels, particles, weights, modes, compression_error)


if __name__ == "__main__":
    main()
