"""Lidars mounted every which way, unusual maps, and motion during a scan."""

import numpy as np

from benchmarks.lidar.options import Options
from benchmarks.page import verdict
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.scenarios.lidar import MAPS, MOUNTS, OFFICE, SLOW_SCANS, odd_map, scan_topics, tour
from ckis_ros.simulation.trace import localize

MAX_RMSE, MAX_SLOW_SCAN_RMSE = 1.2, 2.0  # cm


def scenario(name: str, seed: int, duration: float) -> Simulation:
    if name in MAPS:
        return odd_map(name, seed, duration)
    if name in SLOW_SCANS:
        return tour(OFFICE, seed, duration, SLOW_SCANS[name], speed=1.5)
    return tour(OFFICE, seed, duration, *MOUNTS[name])


def row(name: str, options: Options) -> list:
    simulations = [scenario(name, seed, options.duration(110)) for seed in options.seeds]
    traces = [localize(one, parameters=options.parameters.updated(scan_topics(one))) for one in simulations]
    rmse = [100 * trace.rmse for trace in traces]
    tracking = min(trace.tracking.mean() for trace in traces)
    target = MAX_SLOW_SCAN_RMSE if name in SLOW_SCANS else MAX_RMSE
    yaw = np.median([trace.yaw_rmse_deg for trace in traces])
    met = verdict(max(rmse) <= target and tracking == 1)
    return [name, f"{np.median(rmse):.2f}", f"{max(rmse):.2f}", f"{yaw:.3f}", f"{tracking:.1%}", target, met]


def main() -> None:
    options = Options(__doc__)
    page = options.page("oddities", "Odd mounts, maps and slow scans", __doc__)
    page.text(
        f"A lap of the simulated office, {len(options.seeds)} seeds. The worst seed must meet the target, "
        "and stay `tracking`. Lidars that give zeros or NaN reach 8 m and lose a tenth of their beams. With "
        "a 75 ms scan, tuned Beluga was [recorded](../benchmarks.md#the-other-localizers-figures) at 5.9 "
        "cm."
    )
    header = ["Case", "Median RMSE (cm)", "Worst seed", "Yaw RMSE (°)", "`tracking`", "Target", ""]
    page.table(header, [row(name, options) for name in options.chosen([*MOUNTS, *MAPS, *SLOW_SCANS])])
    page.write()


if __name__ == "__main__":
    main()
