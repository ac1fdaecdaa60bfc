"""Simulated runs in a point cloud: swung sensors, faulty IMUs, ramps, poor maps, kidnapping and floors."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.clouds import simulated_cases as cases
from benchmarks.clouds.options import Options
from benchmarks.lidar.options import in_parallel
from benchmarks.page import Page, verdict
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.simulation.trace import Trace, localize_from, pipeline_for, true_pose

FIRST_SEED = 100  #: The localizer was developed on 0 to 9.
MAX_CM, MAX_DEGREES = 3.0, 0.3
POOR_MAP_CM, POOR_MAP_SHARE, NEAR = 8.0, 0.98, 0.25  #: As in the plane.
NO_WORSE = 1.05  #: Times the RMSE without an IMU.
MENDING_SECONDS = 5.0


class Trial(NamedTuple):
    seed: int
    trace: Trace
    named: set[str]  #: The kinds of its miscalibrations.

    @property
    def seen(self) -> Trace:
        """From the first published pose on."""
        return self.trace[self.trace.published.argmax() :]


Results = dict[str, list[Trial]]


def run_seed(options: Options, number: int) -> dict[str, Trial]:
    seed, results = FIRST_SEED + number, {}
    maps: dict[str, Pipeline] = {}
    for name in options.chosen(cases.CASES):
        case = cases.CASES[name]
        simulation = case.make(seed)
        pipeline = pipeline_for(simulation, options.parameters, maps.get(case.map))
        if case.map:
            maps[case.map] = pipeline
        pose = true_pose(simulation)
        pose = {"full": pose, "planar": pose[:3], "none": None}[case.start]
        trace = localize_from(simulation, pose, pipeline=pipeline)
        results[name] = Trial(seed, trace, {found.kind for found in pipeline.miscalibrations})
    return results


def seeds_where(trials: list[Trial], test: Callable[[Trial], object]) -> str:
    """How many pass the test, and their seeds."""
    seeds = [str(trial.seed) for trial in trials if test(trial)]
    return f"{len(seeds)} (seed {', '.join(seeds)})" if seeds else "0"


def was_wrong(trial: Trial) -> bool:
    return bool(trial.trace.confidently_wrong.any())


def stopped(trial: Trial) -> bool:
    return len(trial.trace.stops) > 0 or not trial.trace.published.any()


def mean_and_worst(values: list[float], digits: int) -> str:
    return f"{np.mean(values):.{digits}f} / {max(values):.{digits}f}"


def tracking_row(name: str, trials: list[Trial]) -> list:
    cm, degrees = [100 * one.seen.rmse for one in trials], [one.seen.rotation_rmse_deg for one in trials]
    met = not any(map(was_wrong, trials))
    if name in cases.TUNNEL:
        target = "no wrong pose"
    elif name in cases.POOR_MAPS:
        share = np.mean([np.mean(one.trace.published & (one.trace.error <= NEAR)) for one in trials])
        target = f"≤ {POOR_MAP_CM:g} cm"
        met &= max(cm) <= POOR_MAP_CM and share >= POOR_MAP_SHARE and not any(map(stopped, trials))
    else:
        target = f"≤ {MAX_CM:g} cm, {MAX_DEGREES:g}°"
        met &= max(cm) <= MAX_CM and max(degrees) <= MAX_DEGREES and not any(map(stopped, trials))
    return [
        name,
        mean_and_worst(cm, 1),
        mean_and_worst(degrees, 2),
        f"{np.mean([one.seen.in_ellipse.mean() for one in trials]):.0%}",
        seeds_where(trials, was_wrong),
        seeds_where(trials, stopped),
        target,
        verdict(met),
    ]


def add_tracking(page: Page, results: Results) -> None:
    page.heading("Tracking")
    page.text(
        "`steady` is carried through a building at 1.2 m/s, and `swung` turns at up to 3 rad/s; neither has "
        "odometry. The Livox has a Mid-360's pattern and sends `CustomMsg`. The other runs are on wheels, "
        "with odometry. `ramp` climbs from one floor to the next. `slope` is a yard that rises by 14%, with "
        "a map point every 15 cm, and is given only x, y and yaw. In `changed`, 60% of the furniture has "
        "moved, more was added and 8 people walk about. `unmapped` crosses a hole of 12 m in the map. The "
        "bare `tunnel` shows nothing of the distance along it, so there the error is odometry's."
    )
    page.text(
        f"The target of {MAX_CM:g} cm and {MAX_DEGREES:g}° was set for the first two rows; the next six are "
        "held to it too. Every seed must meet it, with no wrong pose and no stop. `changed` and `unmapped` "
        f"have the targets of [old maps](old_maps.md): also {POOR_MAP_SHARE:.0%} published within {NEAR:g} m."
    )
    names = [name for name in cases.TRACKING | cases.POOR_MAPS | cases.TUNNEL if name in results]
    header = ["Run", "RMSE (cm), mean / worst", "Degrees", "In the 95% ellipsoid", "Wrong", "Stopped"]
    page.table([*header, "Target", ""], [tracking_row(name, results[name]) for name in names])


def bad_imu_row(name: str, kind: str, trials: list[Trial], without: list[Trial]) -> list:
    bare = {trial.seed: trial for trial in without}

    def worse(trial: Trial) -> bool:
        other = bare[trial.seed]
        new_fault = any(fault(trial) and not fault(other) for fault in (was_wrong, stopped))
        return new_fault or trial.seen.rmse > NO_WORSE * other.seen.rmse

    named = sum(kind in trial.named for trial in trials)
    return [
        name,
        *(mean_and_worst([100 * trial.seen.rmse for trial in group], 1) for group in (trials, without)),
        *(seeds_where(group, was_wrong) for group in (trials, without)),
        seeds_where(trials, worse),
        verdict(not any(map(worse, trials))),
        f"{named} of {len(trials)}",
        verdict(named == len(trials)),
    ]


def add_bad_imus(page: Page, results: Results) -> None:
    page.heading("A faulty IMU")
    page.text(
        "TF has the IMU rolled by 90°, or its stamps are 50 ms ahead. No seed may do worse than with no IMU: "
        f"that is, have over {NO_WORSE:g} times the RMSE, or a wrong pose or a stop where that has none. The "
        "fault must be named, as a wrong mount or clock, by the end of the run."
    )
    rows = [
        bad_imu_row(name, kind, results[name], results[f"{motion}, no IMU"])
        for motion in cases.MOTIONS
        for fault, (_, kind) in cases.FAULTS.items()
        if (name := f"{motion}, IMU's {fault}") in results and f"{motion}, no IMU" in results
    ]
    header = [
        "Run",
        "RMSE (cm), mean / worst",
        "With no IMU",
        "Wrong",
        "With no IMU",
        "Worse",
        "",
        "Named",
        "",
    ]
    page.table(header, rows)


def kidnapping_row(name: str, trials: list[Trial]) -> list:
    seconds = [trial.trace.settles(cases.KIDNAPPED_AT, NEAR) for trial in trials]
    wrong = [int(trial.trace.confidently_wrong.sum()) for trial in trials]
    met = max(seconds) <= MENDING_SECONDS
    return [
        name,
        mean_and_worst(seconds, 1),
        mean_and_worst(wrong, 0),
        f"≤ {MENDING_SECONDS:g} s",
        verdict(met),
    ]


def floors_row(name: str, trials: list[Trial]) -> list:
    def misled(trial: Trial) -> bool:
        return bool(trial.trace.misleading.any())

    right = [trial.trace.published[-1] and trial.trace.error[-1] <= NEAR for trial in trials]
    unsure = [trial.trace.status[-1] == "ambiguous" and not trial.trace.published[-1] for trial in trials]
    met = np.logical_or(right, unsure).all() and not any(map(misled, trials))
    return [name, f"{sum(right)} of {len(trials)}", sum(unsure), seeds_where(trials, misled), verdict(met)]


def main() -> None:
    options = Options(__doc__, seeds=6)
    page = options.page("cloud_simulation", "Simulated runs in a point cloud", __doc__, real=False)
    by_seed = in_parallel(partial(run_seed, options), options.seeds)
    results = {name: [trials[name] for trials in by_seed] for name in by_seed[0]}

    page.text(
        f"Seeds {FIRST_SEED} to {FIRST_SEED + len(by_seed) - 1}, which draw the world, the start and the "
        "noise; the localizer was developed on 0 to 9. So few seeds show only faults that are common. The "
        "lidar has 16 rings, 10 sweeps a second and 2 cm of noise, and moves during a sweep. The parameters "
        f"are the defaults. Most runs last {cases.SECONDS:g} s and start from the true pose. A pose is wrong "
        "if it is published over 0.5 m and 3σ from the truth."
    )
    add_tracking(page, results)
    add_bad_imus(page, results)
    page.heading("Kidnapping")
    page.text(
        "A wheeled robot is put on the other side of the building, unseen by its odometry. It is mended once "
        f"poses are published, and stay within {NEAR:g} m."
    )
    page.table(
        ["Run", "Mended after (s), mean / worst", "Wrong poses meanwhile", "Target", ""],
        [kidnapping_row(name, results[name]) for name in options.chosen(cases.KIDNAPPING)],
    )
    page.heading("Two floors")
    page.text(
        "A robot starts with no pose, upstairs if the seed is odd, and drives for 6 s. The floors have the "
        "same walls; on similar ones, 30% of the furniture stands elsewhere. Each run must end right or "
        "`ambiguous`, and never say `tracking` or publish more than 1 m from the truth."
    )
    page.table(
        ["Run", "Right", "Ambiguous", "Misled", ""],
        [floors_row(name, results[name]) for name in options.chosen(cases.FLOORS)],
    )
    page.write()


if __name__ == "__main__":
    main()
