"""How soon a wrong pose is noticed and mended: kidnapping, odometry faults, a wrong start or map."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.lidar.beliefs import (
    DEADLINE,
    NOTICE,
    WITHIN,
    add_deadlocks,
    add_wrong_maps,
    add_wrong_poses,
    spread,
)
from benchmarks.lidar.options import Options, in_parallel
from benchmarks.lidar.recordings import data_folder, recording
from benchmarks.lidar.splices import AFTER, BEFORE, spliced
from benchmarks.page import Page, trials, verdict
from ckis_ros.localization.estimate import RELOCATION
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.scenarios.lidar import (
    FAULT_AT,
    FAULTS,
    OFFICE,
    WAREHOUSE,
    kidnapping,
)
from ckis_ros.simulation.scenarios.trust import on_old_map
from ckis_ros.simulation.trace import Trace, localize

# A kidnapping from one identical aisle to another leaves nothing to notice.
CASES = {f"office, {fault}": (OFFICE, fault) for fault in FAULTS}
CASES |= {f"warehouse, {fault}": (WAREHOUSE, fault) for fault in FAULTS if fault != "kidnapping"}

POOR_VIEWS = {
    "office, kidnapping in a crowd": Lidar(crowd=0.4),
    "office, kidnapping with 180 beams over 180°": Lidar(field_of_view=math.pi, beams=180),
    "office, kidnapping with a 5.5 m lidar": Lidar(range_max=5.5),
}


SPLICES = 5  #: For each real run and map.
HEADER = ["Fault", "Back after (s)", "Leaves `tracking` (s)", "Most scans sent 1 m wrong", "Failed", ""]
OLD = ("moved30", "moved60", "gone50")
SPLICED = ("intel", "fr079", "aces")


def run(name: str, options: Options, seed: int) -> tuple[Trace, float]:
    """And the second at which the fault is over."""
    if name in POOR_VIEWS:
        simulation, over = replace(kidnapping(seed), sensors=(POOR_VIEWS[name],)), FAULT_AT
    else:
        world, fault = CASES[name]
        scenario, over = FAULTS[fault]
        simulation = scenario(seed, world=world)
    return localize(simulation, parameters=options.parameters), over


def run_on_old_map(kind: str, options: Options, seed: int) -> tuple[Trace, float]:
    return localize(on_old_map(kidnapping(seed), kind), parameters=options.parameters), FAULT_AT


def fault_row(name: str, runs: list[tuple[Trace, float]], within: float = WITHIN) -> list:
    back = np.array([trace.settles(over, within) for trace, over in runs])
    noticed = np.array([trace.leaves_tracking(over) if "kidnapping" in name else 0 for trace, over in runs])
    failed = (back > DEADLINE) | (noticed > NOTICE)
    return [
        name,
        spread(back),
        spread(noticed) if "kidnapping" in name else "",
        max(int(trace.misleading.sum()) for trace, _ in runs),
        trials(failed),
        verdict(not failed.any()),
    ]


def add_old_maps(page: Page, options: Options) -> None:
    page.heading("Kidnapping on old maps and real runs")
    page.text(
        f"The maps are edited as for [old maps](old_maps.md). On a real run, {BEFORE:g} s from one moment "
        f"are followed by {AFTER:g} s from another, with odometry that shows nothing of the move. The truth "
        "there is the nearest reference pose carried by odometry, so the pose is back once it stays within "
        f"{RELOCATION:g} m. There are {SPLICES} of each, and the deadlines are the same."
    )
    rows = []
    for kind in OLD:
        if options.wants(name := f"office, kidnapping on {kind}"):
            rows.append(fault_row(name, in_parallel(partial(run_on_old_map, kind, options), options.seeds)))
    for real in SPLICED if data_folder() else ():
        for kind in (None, *OLD):
            if options.wants(name := f"{real}, spliced kidnapping on {kind or 'the fresh map'}"):
                runs = [
                    spliced(recording(real), seed, kind, options.parameters)
                    for seed in options.seeds[:SPLICES]
                ]
                rows.append(fault_row(name, runs, RELOCATION))
    page.table(HEADER, rows)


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
    names = options.chosen([*CASES, *POOR_VIEWS])
    page.table(
        HEADER, [fault_row(name, in_parallel(partial(run, name, options), options.seeds)) for name in names]
    )
    page.text(
        "A 5.5 m lidar that is carried along a corridor may see the same walls as before. Nothing can be "
        "noticed until the view differs."
    )
    add_old_maps(page, options)
    add_wrong_poses(page, options)
    add_wrong_maps(page, options)
    add_deadlocks(page, options)
    page.write()


if __name__ == "__main__":
    main()
