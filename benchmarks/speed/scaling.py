"""How CPU time and memory grow when one thing in the input is ten times its usual size."""

import time
import tracemalloc
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.node import measuring
from benchmarks.page import Page, arguments, verdict
from benchmarks.replay.commands import ckis
from benchmarks.speed import workloads
from benchmarks.speed.interfaces import Cost, through_node, through_pipeline, through_replay
from benchmarks.speed.workloads import AXES, Axis, Workload
from benchmarks.yardstick import yardstick_us
from ckis_ros import CKIS, ParticleFilter, compress
from ckis_ros.files.maps import read_map, write_map
from ckis_ros.localization.maps.distance_field import MapField
from ckis_ros.localization.warm_up import warm_up_others, warm_up_search, warm_up_tracking
from ckis_ros.replay.demo import save_run

SECONDS = 4.0  #: The length of each simulated run.
LINEAR = 12.0  #: The most that ten times the input may cost, with an allowance for caches and timing noise.

Case = tuple[str, int, Callable[[int], Cost]]  #: A name, the usual size, and what any size costs.


def call(function: Callable[[], object]) -> Cost:
    """Time is from a first call, and peak memory from a second, traced one."""
    start = time.thread_time()
    function()
    seconds = time.thread_time() - start
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Cost(seconds, peak / 1e6)


def compressing(dimensions: int) -> Cost:
    return call(partial(compress, np.random.default_rng(0).normal(size=(10_000, dimensions)), max_size=128))


def streaming(samples: int, dimensions: int) -> Cost:
    def stream() -> object:
        rng, sampler = np.random.default_rng(0), CKIS(max_size=128)
        for _ in range(samples // 1000):
            points = rng.normal(size=(1000, dimensions))
            sampler.update(points, -0.5 * points[:, 0] ** 2)
        return sampler.posterior

    return call(stream)


def filtering(samples: int, dimensions: int) -> Cost:
    def track() -> None:
        tracker = ParticleFilter(
            np.random.default_rng(0).normal(size=(samples, dimensions)),
            lambda x, rng: 0.9 * x + rng.normal(0, 0.4, x.shape),
            lambda x, z: -0.5 * (x[:, 0] - z) ** 2,
            samples=samples,
            seed=0,
        )
        for step in range(3):
            tracker.predict()
            tracker.update(0.1 * step)

    return call(track)


def loading(area: int) -> Cost:
    with TemporaryDirectory() as folder:
        write_map(path := Path(folder, "map.yaml"), workloads.factory_map(area))
        return call(lambda: MapField(read_map(path)))


def sweeping(trials: int) -> Cost:
    with TemporaryDirectory() as folder:
        save_run(run := Path(folder, "run"), workloads.beams(720, 20.0).simulation)
        return Cost(*ckis("sweep", run, "--seeds", trials, "--workers", 0, "--out", Path(folder, "out")))


def through(interface: Callable[[Workload, Path], Cost], axes: Iterable[Axis], seconds: float) -> list[Case]:
    def cost(axis: Axis, size: int) -> Cost:
        with TemporaryDirectory() as folder:
            return interface(axis.make(size, seconds), Path(folder))

    return [(axis.name, axis.usual, partial(cost, axis)) for axis in axes]


def writing_bag(seconds: int) -> Cost:
    with TemporaryDirectory() as folder:
        return through_replay(workloads.beams(720, seconds), Path(folder), "--write-bag")


LIBRARY: list[Case] = [
    ("Dimensions in `compress`, of 10,000 points", 3, compressing),
    ("Samples in `CKIS`, in 3-D", 20_000, partial(streaming, dimensions=3)),
    ("Dimensions in `CKIS`, of 20,000 samples", 3, partial(streaming, 20_000)),
    ("Samples in `ParticleFilter`, 3 steps in 3-D", 10_000, partial(filtering, dimensions=3)),
    ("Dimensions in `ParticleFilter`, 3 steps", 2, partial(filtering, 10_000)),
    ("Area (m²) of a map read and prepared", 12_000, loading),
]


def section(page: Page, title: str, method: str, cases: list[Case], outcome: str = "") -> None:
    rows = []
    for name, usual, cost in cases:
        small, large = cost(usual), cost(10 * usual)
        growth = large.seconds / small.seconds
        yardsticks = [f"{1e6 * one.seconds / yardstick_us():,.0f}" for one in (small, large)]
        row = [name, f"{usual:,} → {10 * usual:,}", " → ".join(yardsticks), f"{growth:.1f} ×"]
        if small.megabytes and large.megabytes:
            row.append(f"{small.megabytes:,.0f} → {large.megabytes:,.0f}")
            growth = max(growth, large.megabytes / small.megabytes)
        if outcome:
            row.append(" → ".join(dict.fromkeys([small.outcome, large.outcome])))
        rows.append(
            [*row, verdict(growth <= LINEAR) if small.complete and large.complete else "**input lost**"]
        )
    extras = ["Peak (MB)"] * bool(small.megabytes) + [outcome] * bool(outcome)
    page.heading(title)
    page.text(method)
    page.table(["What grows", "Size", "Yardsticks", "Growth", *extras, "Linear"], rows)


def library(page: Page, quick: bool) -> None:
    cases = LIBRARY[:1] if quick else LIBRARY
    for _, usual, cost in cases:  # Loads the kernels.
        cost(usual)
    method = (
        "Gaussian clouds. `compress` and `CKIS` keep 128 points. Memory is the peak of what the call "
        "allocates. [Compressors](compressors.md#time-against-size) has `compress` against its input's size."
    )
    section(page, "The library", method, cases)
    page.text(
        "A large map's arrays are fresh memory, which the system has to clear; a small one's are partly "
        "reused."
    )


def pipeline(page: Page, quick: bool) -> None:
    axes = AXES[:1] if quick else AXES
    for _, usual, cost in through(through_pipeline, axes, 0.6):  # Loads the kernels.
        cost(usual)
    method = (
        "From decoded messages to results, with the map already prepared. The status is the last one, "
        "with the mean number of hypotheses if there were several."
    )
    section(page, "The `Pipeline` class", method, through(through_pipeline, axes, SECONDS), "Status")


def commands(page: Page, quick: bool) -> None:
    axes = [axis for axis in AXES if axis.make not in (workloads.beams, workloads.frames)]
    cases = [
        *through(through_replay, axes, SECONDS),
        ("Seconds of bag, with `--write-bag`", 60, writing_bag),
        ("Trials in `ckis sweep`, of 20 s each", 4, sweeping),
    ]
    method = (
        "`ckis replay` as a whole process, with its imports, the map and the report. Memory is RSS. "
        "[The command line](commands.md#larger-inputs) has beams, TF frames and the length of a bag."
    )
    section(page, "`ckis`", method, cases[:1] if quick else cases)


def node(page: Page, quick: bool) -> None:
    method = (
        "In real time over Fast DDS on loopback UDP, with `map_file`. CPU is that of all its threads, in "
        "ticks of 10 ms, from the first message until it is idle again. Memory is RSS. Beside the last "
        "status is the share of measurements that gave particles; none does during the first search. "
        "A cloud has 16 bytes a point, and is [lost](../troubleshooting.md) if the socket's buffer "
        f"overflows: `net.core.rmem_max` was {int(Path('/proc/sys/net/core/rmem_max').read_text()):,}."
    )
    cases = through(through_node, AXES[:1], 1.0) if quick else through(through_node, AXES, SECONDS)
    with measuring.ros():
        section(page, "The node", method, cases, "Status")


def main() -> None:
    parts = {"library": library, "pipeline": pipeline, "ckis": commands, "node": node}
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=parts, help="one interface, printed only")
    args = parser.parse_args()
    page = Page("speed.scaling", "Ten times the input", __doc__, save=not (args.quick or args.only))
    page.text(
        "Each figure is from one run. Growth counts as linear if neither CPU time nor memory rises more than "
        f"{LINEAR:g} times, which allows for caches and timing noise. Robots are simulated for "
        f"{SECONDS:g} s, with 720 beams at 10 Hz unless the row says otherwise. Maps have 5 cm cells; "
        "120,000 m² is 600 × 200 m. The rows for a map's area, a wrong map, aisles and the corridor have no "
        "initial pose, so they include searching."
    )
    warm_up_tracking()
    warm_up_search()
    warm_up_others()
    for name, part in parts.items():
        if args.only in (None, name):
            part(page, args.quick)
    page.write()


if __name__ == "__main__":
    main()
