"""Whether the published covariance and quantiles hold the truth, and are no wider than they need be."""

import math

import numpy as np
from matplotlib.figure import Figure

from benchmarks.lidar import accuracy
from benchmarks.lidar.options import Options
from benchmarks.lidar.recordings import scored
from benchmarks.page import verdict
from ckis_ros.simulation.scenarios import lidar as scenarios
from ckis_ros.simulation.trace import Trace, localize

LEVELS = (0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975)
LOW, HIGH = LEVELS.index(0.05), LEVELS.index(0.95)
MIN_COVERAGE, MAX_WIDTH, MAX_EXACT_WIDTH = 0.88, 2.0, 3.0
CORRIDORS = {f"corridor at {degrees}°": math.radians(degrees) for degrees in (0, 3, 30, 45, 90)}


def in_interval(trace: Trace) -> np.ndarray:
    """(n, 3): whether each axis of the truth lies between the 5% and 95% quantiles."""
    below = trace.below_quantiles
    return below[:, HIGH] & ~below[:, LOW]


def coverage_row(name: str, traces: list[Trace]) -> list:
    coverage = np.median([trace.in_ellipse.mean() for trace in traces])
    sigma = np.median([np.median(trace.sigma) for trace in traces])
    rmse = np.median([trace.rmse for trace in traces])
    intervals = np.mean([in_interval(trace).mean(axis=0) for trace in traces], axis=0)
    widest = MAX_EXACT_WIDTH if name in accuracy.SIMULATED else MAX_WIDTH
    met = verdict(coverage >= MIN_COVERAGE and sigma <= widest * rmse)
    return [
        name,
        f"{coverage:.1%}",
        f"{100 * sigma:.2f}",
        f"{sigma / rmse:.2f}",
        " / ".join(f"{share:.0%}" for share in intervals),
        met,
    ]


def coverage_plot(shares: dict[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(11, 3.6), layout="tight")
    for axis, plot in enumerate(figure.subplots(1, 3, sharey=True)):
        plot.plot((0, 1), (0, 1), color="0.7", linewidth=1)
        for name, share in shares.items():
            plot.plot(LEVELS, share[:, axis], ".--" if name in accuracy.SIMULATED else ".-", label=name)
        plot.set(title=("x", "y", "yaw")[axis], xlabel="Quantile level")
    figure.axes[0].set_ylabel("Share of truths below it")
    figure.axes[0].legend(fontsize=8)
    return figure


def along(trace: Trace, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """The error along a corridor, and the standard deviation reported that way."""
    direction = np.array([math.cos(angle), math.sin(angle), 0])
    return (trace.leader - trace.truth) @ direction, np.sqrt(trace.covariance @ direction @ direction)


def corridor_row(name: str, traces: list[Trace]) -> list:
    angle = CORRIDORS[name]
    blind = [trace[(trace.driven > 8) & (trace.driven < 62)] for trace in traces]
    errors, sigmas = zip(*(along(trace, angle) for trace in blind), strict=True)
    held = min(in_interval(trace)[:, int(angle > math.pi / 4)].mean() for trace in blind)
    final = max(trace.error[-1] for trace in traces)
    return [
        name,
        f"{np.median([sigma[0] for sigma in sigmas]):.2f}",
        f"{np.median([sigma[-1] for sigma in sigmas]):.2f}",
        f"{max(abs(error[-1]) for error in errors):.2f}",
        f"{held:.0%}",
        f"{min(trace.published.mean() for trace in traces):.0%}",
        f"{100 * final:.1f}",
        verdict(held >= MIN_COVERAGE and final < 0.1 and all(sigma[-1] > 2 * sigma[0] for sigma in sigmas)),
    ]


def corridor_plot(traces: list[Trace]) -> Figure:
    """For a corridor along x."""
    figure = Figure(figsize=(7, 3.4), layout="tight")
    plot = figure.subplots()
    traces = [trace[trace.published] for trace in traces]
    first = traces[0]
    low, high = (first.quantiles[:, level, 0] - first.leader[:, 0] for level in (LOW, HIGH))
    plot.fill_between(first.truth[:, 0], low, high, alpha=0.25, label="5% to 95% quantiles, first seed")
    for seed, trace in enumerate(traces):
        label = None if seed else "Truth, each seed, while TF is sent"
        plot.plot(trace.truth[:, 0], trace.truth[:, 0] - trace.leader[:, 0], "k", linewidth=0.8, label=label)
    plot.set(xlabel="Along the corridor (m)", ylabel="From the estimate (m)")
    plot.legend(loc="upper left")
    return figure


def main() -> None:
    options = Options(__doc__)
    options.parameters = options.parameters.updated({"quantile_levels": list(LEVELS)})
    page = options.page("uncertainty", "Uncertainty", __doc__)
    rows, shares = [], {}
    for name in options.recordings() + options.chosen(["office", "warehouse"]):
        traces = [scored(accuracy.run(name, seed, options)) for seed in options.seeds]
        rows.append(coverage_row(name, traces))
        shares[name] = np.mean([trace.below_quantiles.mean(axis=0) for trace in traces], axis=0)
    page.text(
        f"The runs of [accuracy](accuracy.md), {len(options.seeds)} seeds. On every run the 95% ellipse "
        f"must hold the reference at least {MIN_COVERAGE:.0%} of the time, with a median σ = √(cov_xx + "
        f"cov_yy) of at most {MAX_WIDTH:g} times the RMSE, or {MAX_EXACT_WIDTH:g} times on a simulation's "
        "exact map. A real run's error includes its reference's own."
    )
    header = [
        "Run",
        "In the 95% ellipse",
        "σ (cm)",
        "σ / RMSE",
        "Between the 5% and 95% quantiles: x / y / yaw",
        "",
    ]
    page.table(header, rows)
    if shares:
        page.figure(
            coverage_plot(shares), "coverage", "Coverage of the published quantiles; the diagonal is exact"
        )

    page.heading("A featureless corridor")
    corridors = {
        name: [
            localize(scenarios.corridor(s, CORRIDORS[name]), parameters=options.parameters)
            for s in options.seeds
        ]
        for name in options.chosen(CORRIDORS)
    }
    page.text(
        "Simulated: 80 m of bare walls at an angle to the map's grid, and a lidar that reaches 8 m. Figures "
        "are along the corridor, from 8 to 62 m of driving, where neither end is in sight. In every seed σ "
        f"must at least double, and the 5% to 95% interval must hold the truth {MIN_COVERAGE:.0%} of the "
        "time. At the far wall, the worst seed must be back within 10 cm of the truth."
    )
    header = ["Corridor", "First σ (m)", "Last σ", "Worst last error", "Interval holds", "TF sent"]
    page.table([*header, "At the far wall (cm)", ""], [corridor_row(*case) for case in corridors.items()])
    if traces := corridors.get("corridor at 0°"):
        page.figure(
            corridor_plot(traces), "corridor", "The interval grows until the far wall comes into view"
        )
    page.write()


if __name__ == "__main__":
    main()
