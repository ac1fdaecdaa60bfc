"""Ranges, landmarks, GNSS and pose fixes: real runs beside two other filters, and simulated ones."""

import math

import numpy as np

from benchmarks.lidar.recordings import data_folder
from benchmarks.page import Page, arguments, verdict
from benchmarks.sensors.baselines import PARTICLES, PROCESS_NOISES, Bootstrap, Kalman, Problem
from benchmarks.sensors.recordings import TARGETS, recording
from benchmarks.yardstick import yardstick_us
from ckis_ros.simulation.beacons import Detector, PoseSource, Radio, Receiver
from ckis_ros.simulation.odometry import Odometry
from ckis_ros.simulation.scenarios import sensors as scenarios
from ckis_ros.simulation.scenarios.sensors import anchors, landmarks, lap, outdoors

COVERAGE, YARDSTICKS = 0.85, 0.5

_CAR = Odometry(yaw_drift=(0.0002, 0.0005), noise=0.003)

#: A sensor, the robot's speed, the yard's scale, and its odometry.
SIMULATED = {
    "UWB, 10 cm, 10 Hz, 3% long": (Radio(anchors=anchors(), scale=1.03, bias=0.1), 0.8, 1, Odometry()),
    "UWB, 2 cm, 40 Hz, 3 m overhead": (
        Radio(anchors=anchors(height=3), noise=0.02, rate=40, mount=(0.3, 0, 0)), 0.8, 1, Odometry(),
    ),
    "UWB, 10 cm, 20% outliers": (Radio(anchors=anchors(), outliers=0.2), 0.8, 1, Odometry()),
    "UWB, 10 cm, ten times the odometry noise": (Radio(anchors=anchors()), 0.8, 1, Odometry(noise=0.1)),
    "Radio, 1.5 m, 2 Hz, 7% long, 3 m/s": (
        Radio(anchors=anchors(8), noise=1.5, rate=2, scale=1.07), 3, 8, Odometry(),
    ),
    "20 landmarks, all round": (Detector(landmarks=landmarks()), 0.8, 1, Odometry()),
    "8 tags, 70° view": (Detector(landmarks=landmarks(8), field_of_view=1.2, reach=5), 0.8, 1, Odometry()),
    "RTK, 2 cm": (Receiver(noise=0.01, wander=0.02, mount=(0.4, 0.2, 0)), 0.8, 1, Odometry()),
    "GNSS, 1.5 m": (Receiver(), 1.5, 3, Odometry()),
    "GNSS, 5 m, 1 Hz, no covariance, 8 m/s": (
        Receiver(noise=1, wander=5, rate=1, states_noise=False), 8, 30, _CAR,
    ),
    "Poses, 10 cm, 2 Hz": (PoseSource(), 0.8, 1, Odometry()),
}  # fmt: skip


def cm(metres: float) -> str:
    return f"{100 * metres:,.0f}" if metres >= 1 else f"{100 * metres:.1f}"


def real_runs(page: Page, seconds: float) -> None:
    rows, peers, searches = [], [], []
    for name, target in TARGETS.items():
        run = recording(name)
        results = [result for result in run.results(0, seconds=seconds) if result.measurement]
        trace = run.trace(results)
        inside, cost = trace.in_ellipse.mean(), np.median(trace.cpu_us) / yardstick_us()
        met = verdict(trace.rmse <= target and inside >= COVERAGE and cost <= YARDSTICKS)
        rows.append([name, run.kind, cm(trace.rmse), cm(target), f"{inside:.0%}", f"{cost:.2f}", met])

        problem = Problem(results, trace.truth, run.initial_pose, run.kind == "range")
        kalman, noise = min((problem.score(Kalman(problem, noise)), noise) for noise in PROCESS_NOISES)
        for label, score in ("EKF", kalman), ("Bootstrap", problem.score(Bootstrap(problem, noise))):
            cost = score.cpu_us / yardstick_us()
            peers.append([name, label, noise, cm(score.rmse), f"{score.in_ellipse:.0%}", f"{cost:.2f}"])

        trace = run.localize(0, given_pose=False, seconds=seconds)
        found = trace[trace.published]
        met = (
            ""
            if run.kind == "gnss"
            else verdict(found.rmse <= target and found.in_ellipse.mean() >= COVERAGE)
        )
        driven = trace.driven[trace.published][0]
        searches.append(
            [
                name,
                f"{found.time[0]:.1f}",
                f"{driven:.1f}",
                cm(found.rmse),
                f"{found.in_ellipse.mean():.0%}",
                met,
            ]
        )

    page.heading("Real runs")
    page.text(
        "Each run's `params.yaml` as it is, from its initial pose, with one seed. The error is that of the "
        "position that a TF consumer sees, at each reading. CPU is the median from a decoded message to its "
        f"posterior. The targets are that RMSE, {COVERAGE:.0%} in the ellipse and {YARDSTICKS} yardsticks. "
        "The defaults were chosen with these runs in view, so they are not a held-out test."
    )
    page.table(["Run", "Input", "RMSE (cm)", "Target", "In the 95% ellipse", "Yardsticks", ""], rows)
    page.text(
        f"The peers, in the same run: FilterPy's EKF, and a bootstrap filter of {PARTICLES:,} particles with "
        "FilterPy's resampler. Both estimate a radio's scale and bias, and are given the sensor's noise as "
        f"measured against the reference. Both get the process noise, of {PROCESS_NOISES} m/√m and rad/√m, "
        "that suits the EKF best on that run. Their CPU leaves out messages, TF and quantiles."
    )
    page.table(["Run", "Filter", "Process noise", "RMSE (cm)", "In the 95% ellipse", "Yardsticks"], peers)
    page.heading("With no initial pose")
    page.text("Scored from the first TF. Ranges and GNSS show the heading only once the robot has moved.")
    page.table(["Run", "First TF (s)", "Driven (m)", "RMSE (cm)", "In the 95% ellipse", ""], searches)


def simulated_runs(page: Page, seconds: float, seeds: int) -> None:
    rows = []
    for name, (sensor, speed, size, odometry) in SIMULATED.items():
        truth = lap(seconds, speed, size)
        traces = [
            scenarios.localize(outdoors(truth, sensor, odometry=odometry, seed=seed), start=None)
            for seed in range(seeds)
        ]
        found = [trace[trace.published] for trace in traces]
        if not all(map(len, found)):
            rows.append([name, "never", "", "", "", verdict(False)])
            continue
        rmse = math.sqrt(np.mean([trace.rmse**2 for trace in found]))
        inside = np.mean([trace.in_ellipse.mean() for trace in found])
        cost = np.median([np.median(trace.cpu_us) for trace in found]) / yardstick_us()
        first = np.median([trace.time[0] for trace in found])
        met = verdict(inside >= COVERAGE and cost <= YARDSTICKS)
        rows.append([name, f"{first:.1f}", cm(rmse), f"{inside:.0%}", f"{cost:.2f}", met])
    page.heading("Simulated runs")
    page.text(
        f"{seconds:.0f} s with no initial pose, {seeds} seeds, odometry 2-4% off in scale, "
        "scored from the first TF."
    )
    page.table(["Sensor", "First TF (s)", "RMSE (cm)", "In the 95% ellipse", "Yardsticks", ""], rows)


def main() -> None:
    args = arguments(__doc__).parse_args()
    summary = "Accuracy, honesty and CPU with ranges, landmarks, GNSS and pose fixes, beside an EKF."
    page = Page(
        "sensors.other_sensors", "Other sensors", summary, save=not args.quick and bool(data_folder())
    )
    if data_folder():
        real_runs(page, 70 if args.quick else math.inf)
    else:
        page.text("CKIS_DATA is not set, so the real runs are left out and the page is not saved.")
    simulated_runs(page, *((30, 1) if args.quick else (180, 4)))
    page.write()


if __name__ == "__main__":
    main()
