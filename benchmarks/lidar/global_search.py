"""Finding the robot with no initial pose, on real runs and among identical aisles."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from benchmarks.lidar.options import Options
from benchmarks.lidar.recordings import Recording, recording, with_carried_truth
from benchmarks.page import trials, verdict
from benchmarks.yardstick import yardstick_us
from ckis_ros.localization.estimate import Status
from ckis_ros.localization.maps.occupancy import FREE, OccupancyMap
from ckis_ros.pipeline.results import Result
from ckis_ros.simulation import worlds
from ckis_ros.simulation.scenarios import lidar as scenarios
from ckis_ros.simulation.trace import Trace, collect, localize

RIGHT = 0.5  #: Metres from the truth.
PATIENCE, CONFIRMATION = 25.0, 3.0  #: Metres of driving before a trial fails, and after it has found a pose.
MIN_SUCCESS, MAX_DRIVEN, MAX_YARDSTICKS = 0.98, 1.0, 200

SIMULATED = {"office": scenarios.OFFICE, "factory, 100 × 60 m": worlds.factory()}
AISLES = {"identical aisles": False, "identical aisles and one machine": True}


def until_decided(results: Iterable[Result]) -> Iterator[Result]:
    driven, limit, last = 0.0, PATIENCE, None
    for result in results:
        if result.odom is None:  # Its odometry was recorded before the start.
            continue
        yield result
        driven, last = driven + math.dist((last or result.odom)[:2], result.odom[:2]), result.odom
        if result.status is Status.TRACKING:
            limit = min(limit, driven + CONFIRMATION)
        if driven > limit:
            return


def real_trials(run: Recording, options: Options) -> Iterator[Trace]:
    """From reference poses spread evenly over the first nine tenths of the path."""
    along = np.append(0, np.cumsum(np.hypot(*np.diff(run.reference[:, :2], axis=0).T)))
    starts = run.reference_times[np.searchsorted(along, np.linspace(0, 0.9 * along[-1], len(options.seeds)))]
    for seed, start in enumerate(starts):
        results = until_decided(run.results(seed, options.parameters, start - 0.05))
        yield with_carried_truth(run.with_reference(collect(results, run.zero_ns, options.parameters)))


def found_after(trace: Trace) -> float:
    """Metres driven until it first said `tracking`; infinite unless it was right then, and at the end."""
    first = np.argmax(trace.tracking)
    right = trace.tracking[[first, -1]].all() and trace.error[[first, -1]].max() <= RIGHT
    return trace.driven[first] if right else math.inf


def search_row(name: str, traces: list[Trace], grid: OccupancyMap) -> list:
    driven = np.array([found_after(trace) for trace in traces])
    misled = [trace.misleading.any() for trace in traces]
    area = np.count_nonzero(grid.cells == FREE) * grid.resolution**2
    cost = np.median([trace.cpu_us[0] for trace in traces]) / yardstick_us() / (area / 1000)
    met = np.isfinite(driven).mean() >= MIN_SUCCESS and np.median(driven) <= MAX_DRIVEN
    return [
        name,
        f"{area:,.0f}",
        trials(np.isinf(driven)),
        f"{np.median(driven):.2f}",
        f"{driven.max():.2f}",
        trials(misled),
        f"{cost:.0f}",
        verdict(met and not any(misled) and cost <= MAX_YARDSTICKS),
    ]


def aisles_row(name: str, options: Options) -> list:
    distinctive = AISLES[name]
    simulations = (scenarios.identical_aisles(seed, 35, distinctive) for seed in options.seeds[:10])
    traces = [localize(one, parameters=options.parameters, given_pose=False) for one in simulations]
    found = sum(math.isfinite(found_after(trace)) for trace in traces)
    claimed = sum(bool((trace.tracking | trace.published).any()) for trace in traces)
    misled = [trace.misleading.any() for trace in traces]
    return [
        name,
        f"{claimed} of {len(traces)}",
        found,
        trials(misled),
        f"{np.median([trace.hypotheses[:50].mean() for trace in traces]):.0f}",
        f"{np.mean([trace.cpu_us.mean() for trace in traces]) / yardstick_us():.1f}",
        verdict(not any(misled) and found == claimed == (len(traces) if distinctive else 0)),
    ]


def main() -> None:
    options = Options(__doc__, seeds=20)
    page = options.page("global_search", "Global localization", __doc__)
    rows = [
        search_row(name, list(real_trials(recording(name), options)), recording(name).map)
        for name in options.recordings()
    ]
    for name in options.chosen(SIMULATED):
        simulations = [scenarios.tour(SIMULATED[name], seed, 8) for seed in options.seeds]
        traces = [localize(one, parameters=options.parameters, given_pose=False) for one in simulations]
        rows.append(search_row(f"simulated {name}", traces, simulations[0].map))

    page.text(
        f"{len(options.seeds)} starts spread along each run. A trial succeeds if it says `tracking` within "
        f"{PATIENCE:g} m of driving, and is within {RIGHT} m of the truth both then and {CONFIRMATION:g} m "
        "later. It misleads if it ever says `tracking`, or sends TF, more than 1 m from the truth. Between "
        "a recording's reference poses, the truth is the nearest one carried by odometry. The first search "
        "includes preparing the coarse map, and its cost is the median in yardsticks for each 1,000 m² of "
        "free space."
    )
    page.text(
        f"Targets: at least {MIN_SUCCESS:.0%} succeed, after a median of at most {MAX_DRIVEN:g} m; none "
        f"misleads; at most {MAX_YARDSTICKS} yardsticks. Beluga with 50,000 particles was "
        "[recorded](../benchmarks.md#the-other-localizers-figures) at 82% and 8 m, and nav2_amcl with 2,000 "
        "at 40%."
    )
    header = ["Run", "Free (m²)", "Failed", "Driven, median (m)", "Worst", "Misled", "First search", ""]
    page.table(header, rows)
    page.heading("Identical aisles")
    page.text(
        "The robot starts deep in one of six aisles, and drives for 35 s: to its end and into the next. The "
        "bare building looks the same turned half round, so no trial may claim a pose. With one machine in "
        "the cross aisle, every trial must find the right one."
    )
    header = [
        "Warehouse",
        "Claimed a pose",
        "Right",
        "Misled",
        "Hypotheses at first",
        "Mean yardsticks a scan",
        "",
    ]
    page.table(header, [aisles_row(name, options) for name in options.chosen(AISLES)])
    page.write()


if __name__ == "__main__":
    main()
