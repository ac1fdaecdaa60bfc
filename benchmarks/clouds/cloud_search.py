"""Finding the robot in a real point-cloud map: from no pose, a rough one, a wrong one, and on a wrong map."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from benchmarks.clouds.options import Options
from benchmarks.clouds.recordings import DEVELOPED_ON, Recording, recording
from benchmarks.page import Page, trials, verdict
from ckis_ros.geometry.se2 import Pose
from ckis_ros.simulation import messages
from ckis_ros.simulation.messages import Record
from ckis_ros.simulation.trace import Trace

SCANS = 15  #: In a trial.
RIGHT = 0.5  #: Metres.
MIN_FOUND, MAX_SEARCH_SECONDS = 0.95, 0.5
ROUGH_METRES, ROUGH_RADIANS = 0.5, 0.15
GRACE = 5.0  #: Seconds for which a wrong given pose may be believed: as long as a kidnapping may last.
WRONG_POSE_TRIALS, WRONG_MAP_TRIALS = 10, 3  #: At most. A robot that isn't found searches again and again.
LOOKS_ALIKE = "orchard-mid360"  #: Where it is right to stay `ambiguous`.


def stretches(run: Recording, count: int) -> list[Recording]:
    """Each has a scan to spare: one that follows a gap of over 1 s is answered only when the next comes."""
    scans = SCANS + 1
    return [run[first : first + scans] for first in np.linspace(0, len(run) - scans, count).astype(int)]


def trial(options: Options, part: Recording, seed: int, pose: Pose | None = None, *first: Record) -> Trace:
    return part.localize(options.parameters, seed, pose, *first)[:SCANS]


def wrong(trace: Trace) -> np.ndarray:
    return trace.published & (trace.error > RIGHT)


def scans_to_find(trace: Trace) -> float:
    """Until a right pose is published, if the last scan's is too; or infinity."""
    right = trace.published & ~wrong(trace)
    return np.argmax(right) + 1 if right[-1] else math.inf


def found_cells(traces: list[Trace]) -> list:
    needed = np.array([scans_to_find(trace) for trace in traces])
    found = needed[np.isfinite(needed)]
    return [
        f"{len(found)} of {len(traces)}",
        f"{np.median(found):g} / {found.max():g}" if len(found) else "",
        trials(np.isinf(needed)),
    ]


def start_row(name: str, traces: list[Trace]) -> list:
    misled = [wrong(trace).any() for trace in traces]
    fine = [
        math.isfinite(scans_to_find(trace)) or (name == LOOKS_ALIKE and trace.status[-1] == "ambiguous")
        for trace in traces
    ]
    slowest = np.array([trace.cpu_us.max() for trace in traces]) / 1e6
    return [
        name,
        *found_cells(traces),
        sum(trace.status[-1] == "ambiguous" for trace in traces),
        trials(misled),
        verdict(np.mean(fine) >= MIN_FOUND and not any(misled)),
        f"{np.median(slowest):.2f} / {slowest.max():.2f}",
        verdict(slowest.max() <= MAX_SEARCH_SECONDS),
    ]


def from_rviz(options: Options, part: Recording, seed: int) -> Trace:
    rng = np.random.default_rng(seed)
    x, y, yaw = part.initial_pose[:3]
    bearing, turn = rng.uniform(0, math.tau), rng.choice((-1, 1)) * ROUGH_RADIANS
    pose = x + ROUGH_METRES * math.cos(bearing), y + ROUGH_METRES * math.sin(bearing), yaw + turn
    return trial(options, part, seed, None, messages.initial_pose(0.0, pose))


def add_starts(page: Page, options: Options, start: Callable[[Options, Recording, int], Trace]) -> None:
    rows = []
    for name in options.recordings():
        parts = stretches(recording(name), len(options.seeds))
        rows.append(start_row(name, [start(options, part, seed) for seed, part in enumerate(parts)]))
    header = ["Run", "Found", "Scans, median / most", "Not found", "Ambiguous", "Wrong pose", ""]
    page.table([*header, "CPU (s), median / most", ""], rows)


def elsewhere(run: Recording, pose: Pose, seed: int) -> Pose:
    """A reference pose at least 10 m away."""
    far = run.reference[np.hypot(*(run.reference[:, :2] - pose[:2]).T) >= 10]
    return tuple(np.random.default_rng(seed).choice(far).tolist())


def believed_for(traces: Iterable[Trace]) -> float:
    """The latest time at which any of them published a wrong pose; or zero."""
    return max(trace.time[wrong(trace)].max(initial=0.0) for trace in traces)


def add_wrong_poses(page: Page, options: Options) -> None:
    page.heading("A wrong initial pose")
    page.text(
        f"{WRONG_POSE_TRIALS} starts, each given the full pose of another part of the run, at least 10 m "
        f"away. No wrong pose may be published after {GRACE:g} s, the time allowed for a kidnapping."
    )
    rows = []
    for name in options.recordings():
        run = recording(name)
        traces = [
            trial(options, part, seed, elsewhere(run, part.initial_pose, seed))
            for seed, part in enumerate(stretches(run, len(options.seeds[:WRONG_POSE_TRIALS])))
        ]
        count, latest = sum(wrong(trace).sum() for trace in traces), believed_for(traces)
        misled = trials(wrong(trace).any() for trace in traces)
        rows.append([name, *found_cells(traces), misled, count, f"{latest:.1f}", verdict(latest <= GRACE)])
    header = [
        "Run",
        "Found",
        "Scans, median / most",
        "Not found",
        "Wrong pose",
        "Such poses",
        "Latest (s)",
        "",
    ]
    page.table(header, rows)


def add_wrong_maps(page: Page, options: Options) -> None:
    page.heading("Another run's map")
    page.text(
        f"{WRONG_MAP_TRIALS} starts with no pose, in which nothing may be published, and "
        f"{WRONG_MAP_TRIALS} from a pose of the map's own run, in which nothing may be after {GRACE:g} s."
    )
    rows = []
    for name in options.recordings():
        for other in (other for other in options.recordings(every=True) if other != name):
            run, count = replace(recording(name), map_file=recording(other).map_file), WRONG_MAP_TRIALS
            parts = list(enumerate(stretches(run, len(options.seeds[:count]))))
            poses = [part.initial_pose for part in stretches(recording(other), count)]
            claimed = [trial(options, part, seed).published.any() for seed, part in parts]
            given = [trial(options, part, seed, poses[seed]) for seed, part in parts]
            sent = np.concatenate([trace.time[trace.published] for trace in given])
            latest = sent.max(initial=0.0)
            met = not any(claimed) and latest <= GRACE
            rows.append([name, other, trials(claimed), len(sent), f"{latest:.1f}", verdict(met)])
    page.table(["Run", "Map", "No pose: published", "Given one: poses published", "Latest (s)", ""], rows)


def main() -> None:
    options = Options(__doc__, seeds=20)
    page = options.page("cloud_search", "Global localization in a point cloud", __doc__)
    page.text(
        f"A trial is {SCANS} scans of a [recording](../benchmarks.md#recordings), with the default "
        "parameters. The starts are spread evenly along the run, and numbered by their seed. A published "
        f"pose is right within {RIGHT:g} m of the reference, and otherwise wrong. The robot is found if the "
        f"last scan's pose is published and right; the scans are counted to the first such. {DEVELOPED_ON}"
    )
    page.heading("No initial pose")
    page.text(
        f"{len(options.seeds)} starts. Targets: at least {MIN_FOUND:.0%} are found, though among the "
        "orchard's rows it is also right to be `ambiguous` still; no wrong pose is ever published; a search "
        f"takes at most {MAX_SEARCH_SECONDS:g} s. The CPU time is that of each trial's slowest update, which "
        "holds a whole search."
    )
    add_starts(page, options, trial)
    page.heading("RViz's 2D Pose Estimate")
    page.text(
        f"The same starts and targets, with a planar pose on `/initialpose` that is {ROUGH_METRES:g} m and "
        f"{ROUGH_RADIANS:g} rad wrong, and has RViz's covariance. Height and tilt are not given."
    )
    add_starts(page, options, from_rviz)
    add_wrong_poses(page, options)
    add_wrong_maps(page, options)
    page.write()


if __name__ == "__main__":
    main()
