"""Tracking from a known pose: error, CPU and particles on real and simulated runs."""

from functools import partial

import numpy as np

from benchmarks.lidar.options import Options
from benchmarks.lidar.recordings import recording, scored
from benchmarks.page import verdict
from benchmarks.yardstick import yardstick_us
from ckis_ros.simulation import worlds
from ckis_ros.simulation.scenarios.lidar import OFFICE, WAREHOUSE, tour
from ckis_ros.simulation.trace import Trace, localize

#: Position RMSE in cm: the target, then as recorded for default nav2_amcl, tuned nav2_amcl and tuned Beluga.
FIGURES = {
    "intel": (3.2, 17.6, 4.9, 3.2),
    "fr079": (4.5, 75, 6.1, 4.6),
    "aces": (4.9, 17.8, 6.0, 4.9),
    "fr101": (4.0, "lost", 10.0, 9.0),
    "jarvis_complex": (4.5, 36, 8.5, 4.8),
    "office": (0.8, 14, 3.5, 0.9),
    "warehouse": (3.0, 20, 29, 29),
}
MAX_OFFICE_YAW, MAX_YARDSTICKS, MAX_PARTICLES = 0.1, 0.25, 50

SIMULATED = {
    "office": partial(tour, OFFICE),
    "office, 0.2 m/s": partial(tour, OFFICE, speed=0.2),
    "office, 1.5 m/s": partial(tour, OFFICE, speed=1.5),
    "office, 3 m/s": partial(tour, OFFICE, speed=3.0),
    "office, reversing": partial(tour, OFFICE, facing="backwards"),
    "office, reversing at 2 m/s": partial(tour, OFFICE, speed=2.0, facing="backwards"),
    "office, omnidirectional": partial(tour, OFFICE, facing="anywhere"),
    "warehouse": partial(tour, WAREHOUSE),
    "warehouse, with uprights": partial(tour, worlds.warehouse(uprights=True)),
    "warehouse, reversing at 2 m/s": partial(tour, WAREHOUSE, speed=2.0, facing="backwards"),
}


def run(name: str, seed: int, options: Options) -> Trace:
    """A recording or a simulation, by name."""
    parameters = options.parameters
    if name not in SIMULATED:
        return recording(name).localize(seed, parameters)
    if "omnidirectional" in name:
        parameters = parameters.updated({"robot_model_type": "nav2_amcl::OmniMotionModel"})
    return localize(SIMULATED[name](seed, options.duration(120)), parameters=parameters)


def accuracy_row(name: str, traces: list[Trace]) -> list:
    target, *peers = FIGURES[name.partition(",")[0]]
    judged = [scored(trace) for trace in traces]
    rmse = [100 * trace.rmse for trace in judged]
    yaw = np.median([trace.yaw_rmse_deg for trace in judged])
    lost = sum(int((trace.status == "lost").sum()) for trace in traces)
    withheld = sum(int((~trace.published).sum()) for trace in traces)
    jumps = sum(trace.jumps for trace in traces)
    met = np.median(rmse) <= target and (yaw <= MAX_OFFICE_YAW or "office" not in name)
    return [
        name,
        f"{np.median(rmse):.2f}",
        f"{max(rmse):.2f}",
        f"{100 * max(trace.error.max() for trace in judged):.1f}",
        f"{yaw:.3f}",
        f"{lost} / {withheld} / {jumps}",
        target,
        verdict(met and not (lost or withheld or jumps)),
        " / ".join(map(str, peers)) if name in FIGURES else "",
    ]


def cost_row(name: str, traces: list[Trace]) -> list:
    cpu_us = np.concatenate([trace.cpu_us for trace in traces])
    cpu = cpu_us / yardstick_us()
    particles = np.mean([trace.particles.mean() for trace in traces])
    return [
        name,
        *(f"{value:.3f}" for value in (np.median(cpu), cpu.mean(), np.percentile(cpu, 99))),
        f"{cpu.sum() / sum(np.ptp(trace.time) for trace in traces):.2f}",
        f"{np.median(cpu_us):.0f}",
        f"{particles:.1f}",
        f"{np.mean([trace.tracking.mean() for trace in traces]):.1%}",
        verdict(np.median(cpu) <= MAX_YARDSTICKS and particles <= MAX_PARTICLES),
    ]


def main() -> None:
    options = Options(__doc__)
    page = options.page("accuracy", "Lidar accuracy and cost", __doc__)
    accuracy, cost = [], []
    for name in options.recordings() + options.chosen(SIMULATED):
        traces = [run(name, seed, options) for seed in options.seeds]
        accuracy.append(accuracy_row(name, traces))
        cost.append(cost_row(name, traces))

    page.text(
        f"Default parameters, {len(options.seeds)} seeds, from messages through the pipeline that the node "
        "uses. Simulated runs last two minutes at 0.8 m/s unless they say otherwise, with 720 beams at 10 "
        "Hz, 1.5 cm of range noise, 5 cm cells, and odometry 2 to 4% off in scale."
    )
    page.heading("Error")
    page.text(
        "RMSE is the median over seeds. To meet its target a run must also never say `lost`, withhold TF or "
        "jump by a metre, counted here over all seeds, and in the office its yaw RMSE must be at most "
        f"{MAX_OFFICE_YAW}°. The last column was [recorded](../benchmarks.md#the-other-localizers-figures), "
        "not rerun."
    )
    header = ["Run", "RMSE (cm)", "Worst seed", "Largest error", "Yaw RMSE (°)", "Lost / withheld / jumps"]
    page.table([*header, "Target", "", "nav2 default / nav2 tuned / Beluga tuned"], accuracy)
    page.heading("Cost")
    page.text(
        "Thread CPU in yardsticks, from a decoded scan to its summarised posterior. Every scan is an "
        f"update, and the mean includes any searches. The targets are a median of at most {MAX_YARDSTICKS} "
        f"and at most {MAX_PARTICLES} particles on average. Recorded medians: default nav2_amcl 7.3 with "
        "1,888 particles, tuned nav2_amcl 2.4 with 658, tuned Beluga 1.1 with 970."
    )
    header = ["Run", "Median", "Mean", "99th percentile", "For a second of data", "Median (µs)", "Particles"]
    page.table([*header, "`tracking`", ""], cost)
    page.write()


if __name__ == "__main__":
    main()
