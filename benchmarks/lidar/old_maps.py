"""Real runs on maps that are out of date, and with odometry that is poor or absent."""

import math

import numpy as np

from benchmarks.lidar.options import Options
from benchmarks.lidar.recordings import Recording, data_folder, recording, scored
from benchmarks.page import verdict
from benchmarks.yardstick import yardstick_us
from ckis_ros.geometry.se2 import compose, inverse
from ckis_ros.simulation.figures import measure
from ckis_ros.simulation.old_maps import OLD_MAPS
from ckis_ros.simulation.stream_faults import STREAM_FAULTS
from ckis_ros.simulation.trace import Trace

RUNS = ("intel", "fr079", "aces")
KINDS = {
    "fresh": "Nothing is changed.",
    "moved30": "In 30% of the map's 3 m squares, everything is drawn 0.3 to 1 m from its place.",
    "moved60": "The same in 60%.",
    "added70": "70% of the squares are drawn empty.",
    "gone50": "Half of the squares show two pallets that are not there.",
    "unmapped": "A disc of 12 m radius on the path is unknown.",
    "stalls": "Every 15 s, odometry stands still for 0.8 s and then catches up.",
    "no_odometry": "There is no odometry, and `use_odometry` is false.",
    "late_odometry": "Odometry is stamped 120 ms late.",
    "bad_mount": "TF has the lidar 6 cm and 3° off. The pose is then biased, so it need only be sent.",
}
EXPECTED = {"drivable": 0.98, "confidently_wrong": 0, "rmse_m": 0.08, "in_ellipse": 0.85}
MAX_YARDSTICKS = {"fresh": 0.11, "moved60": 0.35, "added70": 0.35, "no_odometry": 0.35}
GAP = ("aces", "no_odometry")  #: Nothing tells how the robot moved during 3 s without scans.


def expected(name: str, kind: str) -> dict[str, float]:
    if (name, kind) == GAP:
        return {**EXPECTED, "drivable": 0.95, "rmse_m": math.inf}
    return {"stalls": {**EXPECTED, "drivable": 0.99}, "bad_mount": {"published": 1.0}}.get(kind, EXPECTED)


def localize(run: Recording, kind: str, seed: int, options: Options) -> Trace:
    parameters = options.parameters
    if kind in OLD_MAPS:
        run = run.on_old_map(kind, seed)
    elif kind in STREAM_FAULTS:
        run = run.edited(STREAM_FAULTS[kind])
    if kind == "no_odometry":
        parameters = parameters.updated({"use_odometry": False})
    return run.localize(seed, parameters)


def row(name: str, kind: str, options: Options) -> list:
    run = recording(name).until(options.duration(math.inf))
    traces = [localize(run, kind, seed, options) for seed in options.seeds]
    runs = [measure(scored(trace), len(run.reference)) for trace in traces]
    stops = max(len(trace.stops) for trace in traces)
    costs = np.concatenate([trace.cpu_us[trace.cpu_us > 0] for trace in traces]) / yardstick_us()
    cost = np.median(costs) if len(costs) else math.nan
    held = not any(one.shortfalls(expected(name, kind)) for one in runs) and stops <= ((name, kind) == GAP)
    return [
        name,
        f"`{kind}`",
        " / ".join(f"{100 * one.drivable:.1f}" for one in runs),
        np.max([one.confidently_wrong for one in runs]),
        stops,
        f"{100 * np.max([one.rmse_m for one in runs]):.1f}",
        f"{np.min([one.in_ellipse for one in runs]):.0%}",
        verdict(held),
        f"{cost:.2f}",
        f"≤ {MAX_YARDSTICKS[kind]}: {verdict(cost <= MAX_YARDSTICKS[kind])}"
        if kind in MAX_YARDSTICKS
        else "",
    ]


def parked_row(seed: int, options: Options) -> list:
    trace = recording("jarvis_complex").localize(seed, options.parameters).during(1.0)
    trace = trace[trace.published]
    parked = np.abs(np.diff(trace.odom, axis=0)).max(axis=1) < 1e-4
    origins = np.array(
        [compose(seen, inverse(odom)) for seen, odom in zip(trace.seen, trace.odom, strict=True)]
    )
    steps = trace.corrections[parked], np.hypot(*np.diff(origins[:, :2], axis=0).T)[parked]
    return [seed, parked.sum(), *(f"{1000 * step.max():.1f}" for step in steps)]


def main() -> None:
    options = Options(__doc__, seeds=3)
    page = options.page("old_maps", "Old maps and poor odometry", __doc__)
    if data_folder() is None:
        page.text("Skipped: this needs the real recordings that CKIS_DATA names.")
        return
    page.text(
        "The scans are real. A building that has changed is imitated by editing its map, so the reference "
        "still holds. Squares within 5 m of the start are left as they are."
    )
    page.table(["Kind", "What is changed"], [[f"`{kind}`", story] for kind, story in KINDS.items()])
    page.text(
        f"Each row has {len(options.seeds)} seeds of the map's edit and the filter. *Drivable* is the share "
        "of reference poses for which TF is sent and is within 25 cm, for each seed. The next four columns "
        "give the worst seed. A pose is confidently wrong if it is over 0.5 m off and beyond 3σ. A stop is "
        "any time that TF ceases. CPU is the median update, in yardsticks."
    )
    page.text(
        "Targets: 98% drivable, and 99% with `stalls`; no pose confidently wrong; no stop; an RMSE of at "
        "most 8 cm; and the truth in the 95% ellipse 85% of the time. aces lacks 3 s of scans, so without "
        "odometry it needs 95%, may stop once, and has no limit on its RMSE."
    )
    header = ["Run", "Kind", "Drivable (%)", "Confidently wrong", "Stops", "RMSE (cm)", "In the ellipse", ""]
    chosen = [(name, kind) for name in RUNS for kind in KINDS if options.wants(f"{name} {kind}")]
    page.table([*header, "CPU", "CPU target"], [row(name, kind, options) for name, kind in chosen])
    if options.wants("jarvis_complex parked"):
        page.heading("Parked")
        page.text(
            "The largest step of map→odom from one scan to the next on jarvis_complex, after the first "
            "second, while odometry moves by under 0.1 mm and 0.1 mrad. It is measured at the base, and at "
            "the odom frame's origin, where a small turn counts for more."
        )
        header = ["Seed", "Scans parked", "At the base (mm)", "At the origin (mm)"]
        page.table(header, [parked_row(seed, options) for seed in options.seeds])
    page.write()


if __name__ == "__main__":
    main()
