"""How soon a wrong pose is noticed and mended: kidnapping, odometry faults, a blackout, the wrong map."""

import math
from dataclasses import replace

import numpy as np

from benchmarks.lidar.options import Options
from benchmarks.page import trials, verdict
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.scenarios.lidar import (
    FAULT_AT,
    FAULTS,
    OFFICE,
    WAREHOUSE,
    WRONG_MAPS,
    kidnapping,
    on_map,
    tour,
)
from ckis_ros.simulation.trace import Trace, localize

WITHIN, DEADLINE, NOTICE = 0.2, 3.0, 1.0

# A kidnapping from one identical aisle to another leaves nothing to notice.
CASES = {f"office, {fault}": (OFFICE, fault) for fault in FAULTS}
CASES |= {f"warehouse, {fault}": (WAREHOUSE, fault) for fault in FAULTS if fault != "kidnapping"}

POOR_VIEWS = {
    "office, kidnapping in a crowd": Lidar(crowd=0.4),
    "office, kidnapping with 180 beams over 180°": Lidar(field_of_view=math.pi, beams=180),
    "office, kidnapping with a 5.5 m lidar": Lidar(range_max=5.5),
}


def run(name: str, seed: int, options: Options) -> tuple[Trace, float]:
    """And the second at which the fault is over."""
    if name in POOR_VIEWS:
        simulation, over = replace(kidnapping(seed), sensors=(POOR_VIEWS[name],)), FAULT_AT
    else:
        world, fault = CASES[name]
        scenario, over = FAULTS[fault]
        simulation = scenario(seed, world=world)
    return localize(simulation, parameters=options.parameters), over


def fault_row(name: str, options: Options) -> list:
    runs = [run(name, seed, options) for seed in options.seeds]
    back = np.array([trace.settles(over, WITHIN) for trace, over in runs])
    noticed = np.array([trace.leaves_tracking(over) if "kidnapping" in name else 0 for trace, over in runs])
    failed = (back > DEADLINE) | (noticed > NOTICE)
    return [
        name,
        f"{np.median(back):.1f} ({back.max():.1f})",
        f"{np.median(noticed):.1f} ({noticed.max():.1f})" if "kidnapping" in name else "",
        max(int(trace.misleading.sum()) for trace, _ in runs),
        trials(failed),
        verdict(not failed.any()),
    ]


def wrong_map_row(name: str, options: Options) -> list:
    simulations = [on_map(tour(OFFICE, seed, 8), WRONG_MAPS[name]) for seed in options.seeds[:3]]
    given, searching = (
        [localize(one, parameters=options.parameters, given_pose=given_pose) for one in simulations]
        for given_pose in (True, False)
    )
    sent = [max(trace.published.sum() / Lidar.rate for trace in traces) for traces in (given, searching)]
    lost = sum(trace.status[-1] == "lost" for trace in given + searching)
    count = 2 * len(simulations)
    return [
        name,
        f"{sent[0]:.1f}",
        f"{sent[1]:.1f}",
        f"{lost} of {count}",
        verdict(lost == count and not sent[1]),
    ]


def main() -> None:
    options = Options(__doc__, seeds=20)
    page = options.page("recovery", "Recovery", __doc__)
    page.text(
        f"Simulated at 10 Hz and 0.8 m/s, at {len(options.seeds)} places along each route. The pose is back "
        f"once TF is being sent, and stays within {100 * WITHIN:.0f} cm of the truth for the rest of the 8 s "
        f"that follow the fault; `inf` means that it was not. Every trial must be back in {DEADLINE:g} s, "
        f"and a kidnapping must leave `tracking` in {NOTICE:g} s. After a kidnapping the time includes the "
        "wait for the last transform to expire. Times are the median, with the worst in brackets. False "
        "alarms on real runs are counted with [accuracy](accuracy.md)."
    )
    header = ["Fault", "Back after (s)", "Leaves `tracking` (s)", "Most scans sent 1 m wrong", "Failed", ""]
    page.table(header, [fault_row(name, options) for name in options.chosen([*CASES, *POOR_VIEWS])])
    page.text(
        "A 5.5 m lidar that is carried along a corridor may see the same walls as before. Nothing can be "
        "noticed until the view differs."
    )
    page.heading("The wrong map")
    page.text("The robot drives in the office for 8 s, with a map of somewhere else. It must end `lost`.")
    header = ["Map", "Longest that TF is sent, given a pose (s)", "Given none", "Ends `lost`", ""]
    page.table(header, [wrong_map_row(name, options) for name in options.chosen(WRONG_MAPS)])
    page.write()


if __name__ == "__main__":
    main()
