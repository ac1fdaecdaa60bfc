"""ParticleFilter beside a plain bootstrap filter and the `particles` package, on five models."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from scipy import stats

from benchmarks.library.models import MODELS, Belief, Model, bootstrap
from benchmarks.library.rivals import package_filter
from benchmarks.page import Page, arguments, verdict
from benchmarks.yardstick import yardstick_us
from ckis_ros import ParticleFilter

Filter = Callable[[Model, list[Any], int, int], Iterator[Belief]]

USUAL = 10_000
COSTLY_US = 10.0  #: What a costly likelihood takes for each state.
OURS, PLAIN, SQMC = "ParticleFilter", "NumPy bootstrap", "particles, SQMC"


def ours(model: Model, measurements: list[Any], size: int, seed: int) -> Iterator[Belief]:
    tracker = ParticleFilter(model.initial, model.move, model.log_likelihood, samples=size, seed=seed)
    for k, z in enumerate(measurements):
        tracker.predict(k)
        tracker.update(z)
        yield Belief(tracker.x, tracker.P.diagonal(), tracker.log_evidence)


#: Each filter, its sizes, and its runs on each set of measurements.
FILTERS: dict[str, tuple[Filter, list[int], int]] = {
    OURS: (ours, [1000, 2000, 4000, USUAL], 6),
    PLAIN: (bootstrap, [1000, USUAL, 30_000], 6),
    "particles, bootstrap": (partial(package_filter, qmc=False), [1000, USUAL], 3),
    SQMC: (partial(package_filter, qmc=True), [1024, 8192], 2),
}


@dataclass(frozen=True)
class Score:
    """Means over all runs of one filter at one size. `calls` and `yardsticks` are for one step."""

    error: float
    calls: float
    yardsticks: float
    #: For each run, its log evidence less the reference's.
    evidence: list[float]

    @property
    def costly_yardsticks(self) -> float:
        return self.yardsticks + self.calls * COSTLY_US / yardstick_us()


def score(
    model: Model, cases: list[tuple[list[Any], list[Belief]]], run: Filter, size: int, runs: int
) -> Score:
    calls, squares, evidence, seconds = [], [], [], 0.0

    def counted(x: Any, z: Any) -> Any:
        calls.append(len(x))
        return model.log_likelihood(x, z)

    list(run(model, cases[0][0][:2], size, 0))  # Compiles, or loads what was compiled.
    for seed, (measurements, exact) in enumerate(cases * runs):
        started = time.thread_time()
        beliefs = list(run(replace(model, log_likelihood=counted), measurements, size, 1000 + seed))
        seconds += time.thread_time() - started
        squares += [(a.mean - b.mean) ** 2 / b.variance for a, b in zip(beliefs, exact, strict=True)]
        evidence.append(beliefs[-1].log_evidence - exact[-1].log_evidence)
    steps = len(squares)
    return Score(
        np.sqrt(np.mean(squares)), sum(calls) / steps, 1e6 * seconds / steps / yardstick_us(), evidence
    )


Scores = dict[str, dict[str, dict[int, Score]]]  #: By model, filter and size.


def defaults(page: Page, scores: Scores) -> None:
    page.heading("At the defaults")
    page.text(
        "The target, in up to 4 dimensions, is at most 8 yardsticks a step with no more error than the NumPy "
        "filter. Each cell is the error, then the yardsticks a step. SQMC has 8,192 particles, and the "
        "bootstrap filters 10,000."
    )
    rows = []
    for model in MODELS:
        found = scores[model.name]
        usual = {name: sizes.get(USUAL) or sizes[max(sizes)] for name, sizes in found.items()}
        met = usual[OURS].yardsticks <= 8 and usual[OURS].error <= usual[PLAIN].error
        cells = [f"{one.error:.3f}, {one.yardsticks:.1f}" for one in usual.values()]
        rows.append([model.name, *cells, verdict(met) if len(model.initial) <= 4 else ""])
    page.table(["Model", *FILTERS, "Target"], rows)


def cost_to_reach(error: float, curve: list[Score]) -> float:
    """Yardsticks with a costly likelihood, interpolated between the sizes on either side of `error`."""
    first = next((i for i, one in enumerate(curve) if one.error <= error), None)
    if not first:
        return np.inf if first is None else curve[0].costly_yardsticks
    logs = np.log([[one.error, one.costly_yardsticks] for one in (curve[first], curve[first - 1])])
    return float(np.exp(np.interp(np.log(error), *logs.T)))


def efficiency(page: Page, scores: Scores) -> None:
    page.heading("For each call of the likelihood")
    page.text(
        "Calls are states weighed in a step, on average, with pilots and replays. The NumPy filter's error "
        "at the same number is scaled from 10,000 by the root of their ratio. The speed-up adds 10 µs for "
        "each call to the measured CPU time. It is at the 10,000-particle filter's error, read from the "
        "curve of `ParticleFilter`, or at its smallest size if that is already better. "
        "The last column is for the likelihoods as they are: "
        "the NumPy filter's time to reach the error of the defaults, scaled likewise, over their time."
    )
    rows = []
    for name, found in scores.items():
        default, plain = found[OURS][USUAL], found[PLAIN][USUAL]
        ratio = default.error / (plain.error * np.sqrt(plain.calls / default.calls))
        speed_up = plain.costly_yardsticks / cost_to_reach(plain.error, list(found[OURS].values()))
        cheap = plain.yardsticks * (plain.error / default.error) ** 2 / default.yardsticks
        met = verdict(ratio <= 0.5), verdict(speed_up >= 2)
        rows.append(
            [
                name,
                f"{default.calls:,.0f}",
                f"{ratio:.2f}",
                met[0],
                f"{speed_up:.1f} ×",
                met[1],
                f"{cheap:.1f} ×",
            ]
        )
    header = [
        "Model",
        "Calls",
        "Error ÷ NumPy's",
        "≤ 0.5",
        "Speed-up at 10 µs",
        "≥ 2",
        "As they are",
    ]
    page.table(header, rows)


def evidence(page: Page, scores: Scores) -> None:
    page.heading("The evidence")
    page.text(
        "The final `log_evidence` less the reference's: its mean ± its standard deviation over the runs. The "
        "log of an unbiased estimate is low by about half its variance."
    )
    rows = []
    for name, found in scores.items():
        errors = [found[each][USUAL].evidence for each in (OURS, PLAIN)]
        cells = [f"{np.mean(each):+.3f} ± {np.std(each):.3f}" for each in errors]
        rows.append([name, *cells, verdict(abs(np.mean(errors[0])) <= np.std(errors[0]))])
    page.table(["Model", OURS, PLAIN, "Within the spread"], rows)


def dimensions(page: Page, steps: int) -> None:
    page.heading("Dimensions")
    page.text(
        "x′ = 0.9 x + N(0, 0.4²) on each axis, with the first axis measured. Median yardsticks a step, at "
        "the defaults. The target is that 20 dimensions cost at most 12 times what 2 do."
    )
    costs = {}
    for d in (2, 4, 10, 20):
        tracker = ParticleFilter(
            [stats.norm()] * d,
            lambda x, rng: 0.9 * x + rng.normal(0, 0.4, x.shape),
            lambda x, z: -0.5 * (x[:, 0] - z) ** 2,
            seed=0,
        )
        times = []
        for step in range(steps):
            started = time.thread_time()
            tracker.predict()
            tracker.update(np.sin(step))
            stepped = time.thread_time()
            len(tracker.posterior)
            times.append([stepped - started, time.thread_time() - started])
        costs[d] = 1e6 * np.median(times, axis=0) / yardstick_us()
    rows = [
        [name, *(f"{cost[i]:.1f}" for cost in costs.values()), f"{growth:.1f} ×", verdict(growth <= 12)]
        for i, (name, growth) in enumerate(
            zip(["`predict` and `update`", "With `posterior` read too"], costs[20] / costs[2], strict=True)
        )
    ]
    page.table(["", *(f"{d}-D" for d in costs), "20 ÷ 2", "≤ 12"], rows)


def plot(scores: Scores, cost: str, label: str) -> Figure:
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    *panels, spare = figure.subplots(2, 3).flat
    for panel, (model, found) in zip(panels, scores.items(), strict=True):
        for (name, sizes), marker in zip(found.items(), "os^d", strict=True):
            points = [(getattr(one, cost), one.error) for one in sizes.values()]
            panel.loglog(*zip(*points, strict=True), marker=marker, label=name)
        panel.set(title=model, xlabel=label, ylabel="Error of the mean (σ)")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 3)))
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter("")
        panel.grid(alpha=0.3)
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    spare.set_axis_off()
    return figure


def main() -> None:
    quick = arguments(__doc__).parse_args().quick
    datasets, reference_size = (1, 20_000) if quick else (8, 2_000_000)
    summary = "`ParticleFilter` beside a NumPy bootstrap filter and the `particles` package, on five models."
    page = Page("library.filters", "Filters side by side", summary, save=not quick)
    page.text(
        f"The models are in `benchmarks/library/models.py`. Each has {datasets} sets of 30 or 50 simulated "
        "measurements, and each filter runs 2 to 6 times on each set. The error is the RMS distance of the "
        "mean from the reference's, in the reference's standard deviations, over all steps and axes. The "
        f"reference is a Kalman filter or a fine grid, or for bearings a bootstrap filter of "
        f"{reference_size:,}. "
        "A few surprising measurements make up much of each error, so other sets move it by tens of percent. "
        "CPU is thread time, with the model's functions, the start, and reading the mean and variance."
    )
    yardstick_us()
    scores: Scores = {}
    for model in MODELS:
        simulated = [model.simulate(100 + seed)[: 3 if quick else None] for seed in range(datasets)]
        cases = [(measurements, model.reference(measurements, reference_size)) for measurements in simulated]
        scores[model.name] = {
            name: {size: score(model, cases, run, size, runs) for size in sizes}
            for name, (run, sizes, runs) in FILTERS.items()
        }
    defaults(page, scores)
    page.figure(plot(scores, "yardsticks", "Yardsticks a step"), "cpu", "Error against CPU time")
    efficiency(page, scores)
    page.text(
        "With few `samples`, replays are common, and may cost more than the ordinary steps do. On bearings "
        "the range is forgotten slowly, so the error is set by how many lines of descent survive, which a "
        "better choice of calls in one step helps little."
    )
    page.figure(plot(scores, "calls", "Likelihood calls a step"), "calls", "Error against likelihood calls")
    evidence(page, scores)
    dimensions(page, 3 if quick else 30)
    page.write()


if __name__ == "__main__":
    main()
