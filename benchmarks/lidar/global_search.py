"""Finding the robot with no initial pose, on real runs, on old and wrong maps, and among identical aisles."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.lidar.options import Options, in_parallel
from benchmarks.lidar.recordings import NAMES, Recording, recording, with_carried_truth
from benchmarks.page import Page, trials, verdict
from benchmarks.yardstick import yardstick_us
from ckis_ros.localization.estimate import Status
from ckis_ros.localization.maps.occupancy import FREE, OccupancyMap
from ckis_ros.pipeline.results import Result
from ckis_ros.simulation import worlds
from ckis_ros.simulation.figures import FOUND, found_after
from ckis_ros.simulation.scenarios import lidar as scenarios
from ckis_ros.simulation.scenarios.random_runs import BY_MAP, FIRST_UNSEEN
from ckis_ros.simulation.scenarios.trust import on_old_map, restarted
from ckis_ros.simulation.trace import Trace, collect, localize

PATIENCE, CONFIRMATION = 25.0, 3.0  #: Metres of driving before a trial fails, and after it has found a pose.
MIN_SUCCESS, MAX_DRIVEN, MAX_YARDSTICKS = 0.98, 1.0, 200
OLD_MAP_TRIALS, WRONG_MAP_TRIALS = 10, 3  #: At most. A robot that isn't found searches all the time.

SIMULATED = {"office": scenarios.OFFICE, "factory, 100 × 60 m": worlds.factory()}
AISLES = {"identical aisles": False, "identical aisles and one machine": True}
MIN_FOUND = {"moved30": 0.9, "moved60": 0.0}  #: On old maps.

#: Aisles by which the robot is carried while it is off, and metres from the matching spot.
RESTARTS = {
    "saved pose, not moved": (0, 0.0),
    "saved pose, pushed 0.3 m": (0, 0.3),
    "saved pose, one aisle over and 0.1 m off": (1, 0.1),
    "saved pose, two aisles over and 0.3 m off": (2, 0.3),
}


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


def real_trials(
    run: Recording, options: Options, old_map: str | None = None, most: int = 100
) -> Iterator[Trace]:
    """From reference poses spread evenly over the first nine tenths of the path."""
    along = np.append(0, np.cumsum(np.hypot(*np.diff(run.reference[:, :2], axis=0).T)))
    places = np.linspace(0, 0.9 * along[-1], len(options.seeds[:most]))
    starts = run.reference_times[np.searchsorted(along, places)]
    for seed, start in enumerate(starts):
        edited = run.on_old_map(old_map, seed, spare_start=False) if old_map else run
        results = until_decided(edited.results(seed, options.parameters, start - 0.05))
        yield with_carried_truth(run.with_reference(collect(results, run.zero_ns, options.parameters)))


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


def old_map_row(name: str, kind: str, traces: list[Trace]) -> list:
    driven = np.array([found_after(trace) for trace in traces])
    misled = [trace.misleading.any() for trace in traces]
    found = np.isfinite(driven).mean()
    met = found >= MIN_FOUND[kind] and not any(misled)
    return [name, f"{found:.0%}", f"{np.median(driven):.2f}", trials(misled), verdict(met)]


def add_old_maps(page: Page, options: Options) -> None:
    page.heading("Old maps")
    page.text(
        f"The same trials, {OLD_MAP_TRIALS} on each real run, each with its own edit of the map as for "
        "[old maps](old_maps.md), which here does not spare the start. "
        f"None may mislead, and on `moved30` {MIN_FOUND['moved30']:.0%} must succeed."
    )
    rows = []
    for real in options.recordings(every=True):
        for kind in MIN_FOUND:
            if options.wants(name := f"{real}, {kind}"):
                rows.append(
                    old_map_row(name, kind, list(real_trials(recording(real), options, kind, OLD_MAP_TRIALS)))
                )
    for kind in MIN_FOUND:
        if options.wants(name := f"simulated office, {kind}"):
            runs = (
                on_old_map(scenarios.tour(scenarios.OFFICE, seed, 30), kind, False) for seed in options.seeds
            )
            traces = [localize(one, parameters=options.parameters, given_pose=False) for one in runs]
            rows.append(old_map_row(name, kind, traces))
    page.table(["Run", "Found", "Driven, median (m)", "Misled", ""], rows)


def on_another_floor(options: Options, seed: int) -> Trace:
    return localize(BY_MAP["wrong"](FIRST_UNSEEN + seed, 30), parameters=options.parameters, given_pose=False)


def add_wrong_maps(page: Page, options: Options) -> None:
    page.heading("Another building's map")
    page.text(
        f"No trial may say `tracking` or send TF. There are {WRONG_MAP_TRIALS} on each real run, of "
        f"{PATIENCE:g} m. Simulated ones drive for 30 s on a random floor of the [soak](soak.md), with the "
        "map of another, which may be of the same style."
    )
    runs = {}
    for real in options.recordings(every=True):
        other = NAMES[NAMES.index(real) - 2]
        if options.wants(name := f"{real}, on another map: {other}"):
            grid = recording(other).map
            runs[name] = list(real_trials(replace(recording(real), map=grid), options, most=WRONG_MAP_TRIALS))
    if options.wants(name := "random floors, on another map"):
        runs[name] = in_parallel(partial(on_another_floor, options), options.seeds)
    claims = {name: [(one.tracking | one.published).any() for one in traces] for name, traces in runs.items()}
    page.table(
        ["Run", "Claimed a pose", ""],
        [[name, trials(of), verdict(not any(of))] for name, of in claims.items()],
    )


def add_restarts(page: Page, options: Options) -> None:
    page.heading("A saved pose among identical aisles")
    page.text(
        "The robot is switched off deep in an aisle, starts again from what it saved, and stands for 5 s. If "
        "it was not moved, TF must be back within 1 s and 20 cm. No trial may mislead. A robot that is set "
        "down on exactly the matching spot of another aisle sees the same scan, and is not tried."
    )
    rows = []
    for name in options.chosen(RESTARTS):
        aisles, nudge = RESTARTS[name]
        trial = partial(restarted, aisles=aisles, nudge=nudge, parameters=options.parameters)
        traces = in_parallel(trial, options.seeds)
        resumed = sum(trace.settles(0, 0.2) <= 1 for trace in traces)
        misled = [trace.misleading.any() for trace in traces]
        met = not any(misled) and (nudge > 0 or resumed == len(traces))
        rows.append([name, f"{resumed} of {len(traces)}", trials(misled), verdict(met)])
    page.table(["Start", "Resumed", "Misled", ""], rows)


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
        f"{PATIENCE:g} m of driving, and is within {FOUND} m of the truth both then and {CONFIRMATION:g} m "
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
    add_old_maps(page, options)
    add_wrong_maps(page, options)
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
    add_restarts(page, options)
    page.write()


if __name__ == "__main__":
    main()
