"""Needless stops, wrong poses and claimed probabilities, over hours in random buildings."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.lidar.options import Options, in_parallel
from benchmarks.page import Page, verdict
from ckis_ros.localization.estimate import RELOCATION
from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation.floors import STYLES, style_of
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.scenarios.random_runs import BY_MAP, FIRST_UNSEEN, MOST_CHANGED, random_run
from ckis_ros.simulation.scenarios.trust import far_away
from ckis_ros.simulation.trace import localize, localize_from

RUN_SECONDS, START_SECONDS = 300.0, 15.0
RUNS_PER_START = 12  #: Long runs for each short one of a kind.
RIGHT = 0.5  #: Metres. A stop is needless if the last pose sent was this near.
MAX_STOPS = 0.1  #: An hour.
STARTS = {"no pose": lambda simulation: None, "a wrong pose": far_away}
BINS = (0.0, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999, 1.0)
EDGE = 1e-4  #: The plot's axes end this far from 0 and 1.


class Tally(NamedTuple):
    """Of one long run."""

    seed: int
    hours: float
    needless_stops: int
    other_stops: int
    withheld_s: float
    wrong_s: float
    rmse: float


class Claims(NamedTuple):
    """A row for each scan at which there was a leader."""

    claimed: Floats
    right: Floats  #: 0 or 1.
    seed: Floats

    def bins(self) -> list["Claims"]:
        index = np.digitize(self.claimed, BINS[1:-1])
        return [Claims(*(column[index == i] for column in self)) for i in range(len(BINS) - 1)]


def long_run(options: Options, seed: int) -> Tally:
    seconds = options.duration(RUN_SECONDS)
    trace = localize(random_run(seed, seconds), parameters=options.parameters)
    needless = int(np.sum(trace.error[trace.stops - 1] <= RIGHT))
    return Tally(
        seed=seed,
        hours=seconds / 3600,
        needless_stops=needless + (not trace.published[0]),  # It was given its true pose.
        other_stops=len(trace.stops) - needless,
        withheld_s=np.sum(~trace.published) / Lidar.rate,
        wrong_s=trace.confidently_wrong.sum() / Lidar.rate,
        rmse=trace[trace.published].rmse if trace.published.any() else np.inf,
    )


def tally_row(name: str, runs: list[Tally]) -> list:
    hours = sum(run.hours for run in runs)
    stops, others, withheld, wrong = (
        sum(getattr(run, figure) for run in runs) / hours
        for figure in ("needless_stops", "other_stops", "withheld_s", "wrong_s")
    )
    rmse = 100 * np.median([run.rmse for run in runs])
    figures = (
        f"{hours:.3g}",
        f"{stops:.2f}",
        f"{others:.2f}",
        f"{withheld:.1f}",
        f"{wrong:.1f}",
        f"{rmse:.1f}",
    )
    return [name, *figures, verdict(stops <= MAX_STOPS and not wrong)]


def add_hours(page: Page, options: Options, seeds: list[int]) -> None:
    runs = in_parallel(partial(long_run, options), seeds)
    page.heading("Stops and wrong poses")
    page.text(
        f"{len(runs)} runs of {options.duration(RUN_SECONDS):g} s, each from its true pose. A stop is any "
        f"time that TF ceases, and is needless if the last pose sent was within {RIGHT} m. A pose is "
        f"confidently wrong if it is sent while over 0.5 m off and beyond 3σ. Targets: at most {MAX_STOPS} "
        "needless stops an hour, and no confidently wrong pose."
    )
    groups = {style: [run for run in runs if style_of(run.seed) == style] for style in STYLES} | {"all": runs}
    header = ["Floors", "Hours", "Needless stops/h", "Other stops/h", "Withheld s/h", "Confidently wrong s/h"]
    page.table([*header, "Median RMSE (cm)", ""], [tally_row(*group) for group in groups.items() if group[1]])
    stopped, wrong = (
        [run.seed for run in runs if run.needless_stops],
        [run.seed for run in runs if run.wrong_s],
    )
    page.text(f"Seeds with a needless stop: {stopped or 'none'}. With a wrong pose: {wrong or 'none'}.")


def short_run(options: Options, start: str, state: str, seed: int) -> Claims:
    simulation = BY_MAP[state](seed, START_SECONDS)
    trace = localize_from(simulation, STARTS[start](simulation), options.parameters)
    trace = trace[np.isfinite(trace.confidence + trace.leader[:, 0])]
    near = np.hypot(*(trace.leader - trace.truth)[:, :2].T) <= RELOCATION
    return Claims(trace.confidence, 1.0 * (near & (state != "wrong")), np.full(len(trace), seed))


def pooled(parts: list[Claims]) -> Claims:
    return Claims(*map(np.concatenate, zip(*parts, strict=True)))


def claims_row(start: str, state: str, claims: Claims) -> list:
    cells = [
        f"{part.right.mean():.1%} of {len(part.right):,} ({len(set(part.seed))})" if len(part.right) else ""
        for part in claims.bins()
    ]
    return [start, state, *cells]


def reliability_plot(curves: dict[str, Claims]) -> Figure:
    figure = Figure(figsize=(5.5, 5))
    axes = figure.subplots()
    axes.plot([EDGE, 1 - EDGE], [EDGE, 1 - EDGE], color="0.7")
    for start, claims in curves.items():
        points = [(part.claimed.mean(), part.right.mean()) for part in claims.bins() if len(part.right)]
        axes.plot(*np.clip(points, EDGE, 1 - EDGE).reshape(-1, 2).T, "o-", label=f"given {start}")
    axes.set(xscale="logit", yscale="logit", xlabel="Claimed probability", ylabel="Share that was right")
    ticks = [EDGE, *BINS[1:-1], 1 - EDGE]
    labels = ["0", *(f"{tick:g}" for tick in BINS[1:-1]), "1"]
    axes.set_xticks(ticks, labels)
    axes.set_yticks(ticks, labels)
    axes.minorticks_off()
    axes.legend()
    return figure


def add_claims(page: Page, options: Options, seeds: list[int]) -> None:
    page.heading("Claimed probability")
    page.text(
        f"{len(seeds)} runs of {START_SECONDS:g} s for each start and state of the map. At each scan the "
        f"localizer claims a probability that its leader's place is right: within {RELOCATION:g} m, and "
        "never on another building's map. A cell gives how often it was, of how many scans, and from how "
        "many runs. The scans of one run are far from independent. A given pose is here always wrong, and a "
        "quarter of the maps are, which is much more often than the localizer supposes."
    )
    rows, curves = [], {}
    for start in STARTS:
        claims = {
            state: pooled(in_parallel(partial(short_run, options, start, state), seeds)) for state in BY_MAP
        }
        rows += [claims_row(start, state, part) for state, part in claims.items()]
        curves[start] = pooled(list(claims.values()))
    page.table(["Given", "Map", *(f"{low:g} to {high:g}" for low, high in pairwise(BINS))], rows)
    page.figure(reliability_plot(curves), "claims", "Claims on all maps together; the diagonal is exact")


def main() -> None:
    options = Options(__doc__, seeds=240)
    page = options.page("soak", "Soak", __doc__)
    page.text(
        f"Simulated on seeds from {FIRST_UNSEEN} up, to which nothing is fitted. Each seed draws a building: "
        f"rooms, a hall, racks or pallets. Up to {MOST_CHANGED:.0%} of its furniture has moved or gone since "
        "it was mapped, and as much has come as has gone. In half of the runs, people block 15% or 40% of "
        "the beams. The lidar has 360 beams over 180° to 360°, a range of 8 to 30 m and 1 to 3 cm of noise. "
        "The robot drives at 0.4 to 1.3 m/s, and halts once."
    )
    seeds = [FIRST_UNSEEN + seed for seed in options.seeds]
    if chosen := [seed for seed in seeds if options.wants(f"hours {style_of(seed)}")]:
        add_hours(page, options, chosen)
    if options.wants("claims"):
        add_claims(page, options, seeds[: max(1, len(seeds) // RUNS_PER_START)])
    page.write()


if __name__ == "__main__":
    main()
