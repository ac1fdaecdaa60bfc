"""Tracking among crowds, parked, in a dock, with furniture moved and with the lidar covered."""

import numpy as np

from benchmarks.lidar.options import Options
from benchmarks.page import verdict
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.scenarios import lidar as scenarios
from ckis_ros.simulation.trace import localize

CROWD = Lidar(crowd=0.4)

#: Each case's scenario, its seconds, and its limits in cm on the RMSE and on the largest error.
CASES = {
    "driving in a crowd": (
        lambda seed, time: scenarios.tour(scenarios.OFFICE, seed, time, CROWD),
        3600,
        1.2,
        None,
    ),
    "parked in a crowd": (lambda seed, time: scenarios.parked(seed, time, CROWD), 600, 1.1, None),
    "parked alone": (scenarios.parked, 120, None, None),
    "docking": (scenarios.docking, 60, None, 2.0),
    "half the furniture moved": (scenarios.moved_furniture, 120, None, None),
    "parked, 80% covered": (lambda seed, time: scenarios.covered(seed, time, 0.8), 30, None, None),
    "parked, wholly covered": (scenarios.covered, 30, None, None),
}


def row(name: str, options: Options) -> list:
    scenario, seconds, max_rmse, max_error = CASES[name]
    seeds = options.seeds[:1] if seconds >= 3600 else options.seeds
    traces = [
        localize(scenario(seed, options.duration(seconds)), parameters=options.parameters) for seed in seeds
    ]
    rmse = [100 * trace.rmse for trace in traces]
    largest = [100 * trace.error.max() for trace in traces]
    tracking = min(trace.tracking.mean() for trace in traces)
    target, met = "", ""
    if max_rmse:
        target, met = f"RMSE ≤ {max_rmse}", verdict(np.median(rmse) <= max_rmse and tracking == 1)
    if max_error:
        target, met = f"largest ≤ {max_error}", verdict(np.median(largest) <= max_error and tracking == 1)
    return [
        name,
        f"{len(seeds)} × {traces[0].time[-1]:.0f} s",
        f"{np.median(rmse):.2f} ({max(rmse):.2f})",
        f"{np.median(largest):.2f} ({max(largest):.2f})",
        f"{100 * np.median([trace.sigma[-1] for trace in traces]):.2f}",
        f"{min(trace.in_ellipse.mean() for trace in traces):.0%}",
        f"{tracking:.2%}",
        target,
        met,
    ]


def main() -> None:
    options = Options(__doc__)
    page = options.page("clutter", "Clutter", __doc__)
    page.text(
        "Simulated. A crowd is people 0.55 to 4 m from the lidar, standing or walking, who block 40% of its "
        "beams. A parked robot's odometry jitters by 1 mm and 1 mrad. The dock is not on the map, and hides "
        "80% of the beams once the robot is in. A cover is 20 cm from the lidar. Errors are in cm: the "
        "median over seeds, which is what a target judges, and the worst seed in brackets. A target also "
        "needs `tracking` throughout. σ is √(cov_xx + cov_yy), and the two shares are those of the worst "
        "seed."
    )
    header = [
        "Case",
        "Runs",
        "RMSE",
        "Largest error",
        "Final σ",
        "In the 95% ellipse",
        "`tracking`",
        "Target",
        "",
    ]
    page.table(header, [row(name, options) for name in options.chosen(CASES)])
    page.write()


if __name__ == "__main__":
    main()
