"""Tracking real runs in a point-cloud map: error, CPU and coverage, beside small_gicp."""

import math
from importlib.metadata import version
from typing import NamedTuple

import numpy as np

from benchmarks.clouds import gicp
from benchmarks.clouds.options import Options
from benchmarks.clouds.recordings import DEVELOPED_ON, prepared, recording
from benchmarks.page import Page, verdict
from benchmarks.yardstick import yardstick_us
from ckis_ros.simulation.trace import Trace

MAX_RMSE_CM = {"balm-walk": 3.5, "kitti-streets": 10.0, "orchard-mid360": 5.1}
MAX_YARDSTICKS, MIN_COVERAGE, MAX_SIGMA_RATIO = 2.5, 0.88, 2.0
FAR = 0.5  #: Metres.
PLAYS = {"at half the rate": slice(None, None, 2), "backwards": slice(None, None, -1)}


class Outcome(NamedTuple):
    name: str
    ours: Trace
    theirs: gicp.Track
    max_rmse_cm: float


def rms(values: np.ndarray) -> float:
    return math.sqrt(np.mean(np.square(values))) if len(values) else math.inf


def measure(options: Options, name: str, play: str = "") -> Outcome:
    run = recording(name)[PLAYS.get(play, slice(None))]
    ours, theirs = run.localize(options.parameters, 0, run.initial_pose), gicp.track(run)
    if play:
        return Outcome(f"{name}, {play}", ours, theirs, 100 * rms(theirs.errors))
    return Outcome(name, ours, theirs, MAX_RMSE_CM[name])


def error_row(outcome: Outcome) -> list:
    name, ours, theirs, most = outcome
    rmse, wrong = 100 * rms(ours.error[np.isfinite(ours.error)]), ours.confidently_wrong.sum()
    return [
        name,
        f"{ours.published.sum()} of {len(ours)}",
        wrong,
        f"{rmse:,.1f}",
        f"≤ {most:,.1f}",
        verdict(rmse <= most and not wrong),
        f"{100 * rms(theirs.errors):,.1f}",
        np.sum(theirs.errors > FAR),
        f"{100 * rms(theirs.errors[theirs.errors <= FAR]):.1f}",
    ]


def cpu_row(outcome: Outcome) -> list:
    ours, theirs = outcome.ours.cpu_us / yardstick_us(), outcome.theirs.cpu_us / yardstick_us()
    return [
        outcome.name,
        f"{np.median(ours):.2f}",
        f"{ours.mean():.2f}",
        f"≤ {MAX_YARDSTICKS:g}",
        verdict(ours.mean() <= MAX_YARDSTICKS),
        f"{np.median(theirs):.0f}",
        f"{theirs.mean():.0f}",
    ]


def coverage_row(outcome: Outcome) -> list:
    sent = outcome.ours[outcome.ours.published]
    coverage, ratio = sent.in_ellipse.mean(), rms(sent.sigma) / rms(sent.error)
    return [
        outcome.name,
        f"{coverage:.1%}",
        f"≥ {MIN_COVERAGE:.0%}",
        verdict(coverage >= MIN_COVERAGE),
        f"{ratio:.2f}",
        f"≤ {MAX_SIGMA_RATIO:g}",
        verdict(ratio <= MAX_SIGMA_RATIO),
    ]


def add_maps(page: Page, names: list[str]) -> None:
    page.heading("Preparing the map")
    page.text("CPU seconds from the file to a map that is ready to use.")
    rows = []
    for name in names:
        ours, theirs = prepared(recording(name).map_file), gicp.target(recording(name).map_file)
        rows.append(
            [name, f"{ours.pipeline.cloud_map.size:,}", f"{ours.seconds:.1f}", f"{theirs.seconds:.1f}"]
        )
    page.table(["Map", "Points", "Seconds", "small_gicp"], rows)


def main() -> None:
    options = Options(__doc__)
    page = options.page("cloud_accuracy", "Accuracy and cost in a point cloud", __doc__)
    names = options.recordings()
    outcomes = [measure(options, name) for name in names]
    outcomes += [measure(options, name, play) for name in names for play in PLAYS if not options.quick]

    page.text(
        "Each [recording](../benchmarks.md#recordings) goes through the pipeline once, with the default "
        f"parameters, from its initial pose. {DEVELOPED_ON} Only kitti-streets has a reference that is "
        "independent of the lidar, so differences under 3 cm mean little."
    )
    page.text(
        "The targets were set for the runs as recorded. The rows with every second scan, and those played "
        "backwards, are further trials: they are held to small_gicp's error, and to the same other targets."
    )
    page.text(
        f"small_gicp {version('small_gicp')} runs in the same process: GICP on one thread, from constant "
        f"velocity, with voxels of {gicp.VOXEL:g} m in the scan and {gicp.MAP_VOXEL:g} m in the map, "
        f"{gicp.NEIGHBOURS} neighbours and up to {gicp.ITERATIONS} iterations, pairing points within "
        f"{gicp.REACHES[0]:g} m and then {gicp.REACHES[1]:g} m. It has no way to recover, so when it is over "
        f"{gicp.LOST:g} m wrong it is given the reference's pose and velocity. Its figures are sensitive to "
        "these settings: the set-up from which the targets came needed no such help, and had 23.8, 14.5 and "
        "5.1 cm on the three runs. A few bad scans make most of its RMSE, so that is also given without them."
    )
    page.heading("Error")
    page.text(
        "The error of the position counts at every scan for which TF gives one, even if map→odom is "
        f"withheld then. A pose is wrong if it is published over {FAR:g} m and 3σ from the "
        "reference; one such pose misses the target."
    )
    header = [
        "Run",
        "Published",
        "Wrong",
        "RMSE (cm)",
        "Target",
        "",
        "small_gicp",
        f"Its scans over {FAR:g} m",
        "Without them",
    ]
    page.table(header, map(error_row, outcomes))
    page.heading("CPU")
    page.text("Yardsticks a scan, from the decoded message to the result, with all threads and searches.")
    header = ["Run", "Median", "Mean", "Target", "", "small_gicp's median", "Its mean"]
    page.table(header, map(cpu_row, outcomes))
    page.heading("Uncertainty")
    page.text(
        "Of the published poses: how often the position's 95% ellipsoid holds the reference, and the root "
        "mean square of σ over the RMSE. σ is the root of the sum of the three variances."
    )
    page.table(["Run", "Inside", "Target", "", "σ / RMSE", "Target", ""], map(coverage_row, outcomes))
    add_maps(page, names)
    page.write()


if __name__ == "__main__":
    main()
