"""`compression_budget` against particles, error and CPU, beside three other filters."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure

from benchmarks.lidar import bootstrap
from benchmarks.lidar.options import Options
from benchmarks.lidar.recordings import recording, scored
from benchmarks.yardstick import yardstick_us
from ckis_ros.geometry.rigid import planar
from ckis_ros.geometry.se2 import between
from ckis_ros.localization.filter.compression import compress
from ckis_ros.localization.filter.mixture import gaussians
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.results import Result
from ckis_ros.simulation.scenarios.lidar import OFFICE, WAREHOUSE, tour
from ckis_ros.simulation.trace import DEFAULTS, Trace, against_truth, collect, localize, simulated_results

BUDGETS = sorted({0.01, 0.02, 0.04, 0.08, 0.15, 0.3, DEFAULTS.compression_budget})
WORLDS = {"office": OFFICE, "warehouse": WAREHOUSE}
REAL = ("aces", "jarvis_complex")
OFF, GAUSSIAN, BOOTSTRAP = "compression off", "single Gaussian", "bootstrap filter"


class Figures(NamedTuple):
    particles: float
    yardsticks: float
    rmse: dict[str, float]  #: cm, by run.


def moments_only(samples, log_likelihoods, prior, guides, budget, exact):
    """In place of the filter's compression step: keep nothing but the mean and the covariance."""
    whole = compress(samples, log_likelihoods, prior, guides, 0.0, exact)
    return whole._replace(mixture=gaussians(whole.mixture.means, whole.mixture.covariances))


def run_ckis(name: str, seed: int, parameters: Parameters, seconds: float) -> Trace:
    if name in WORLDS:
        return localize(tour(WORLDS[name], seed, seconds), parameters=parameters)
    return recording(name).localize(seed, parameters)


def bootstrapped(results: Iterator[Result], filter_: bootstrap.Bootstrap, poses: list) -> Iterator[Result]:
    """Give the bootstrap filter the pipeline's own cleaned scans and odometry."""
    last = None
    for result in results:
        start = time.thread_time()
        odom = planar(result.odom)
        poses.append(filter_.update(between(last or odom, odom), result.measurement.points[:2]))
        last = odom
        yield result._replace(cpu_us=1e6 * (time.thread_time() - start))


def run_bootstrap(name: str, seed: int, seconds: float) -> Trace:
    poses: list = []
    if name in WORLDS:
        simulation = tour(WORLDS[name], seed, seconds)
        filter_ = bootstrap.Bootstrap(simulation.map, simulation.truth.at(0), seed)
        results = bootstrapped(simulated_results(simulation, simulation.records()), filter_, poses)
        trace = against_truth(simulation, results)
    else:
        run = recording(name)
        results = bootstrapped(run.results(seed), bootstrap.Bootstrap(run.map, run.initial_pose, seed), poses)
        trace = run.with_reference(collect(results, run.zero_ns, DEFAULTS))
    return replace(trace, seen=np.array(poses), particles=np.full(len(trace), bootstrap.PARTICLES))


def run(variant: str | float, name: str, seed: int, options: Options) -> Trace:
    seconds = options.duration(90)
    if variant == BOOTSTRAP:
        return run_bootstrap(name, seed, seconds)
    if variant == GAUSSIAN:
        with patch("ckis_ros.localization.filter.update.compress", moments_only):
            return run_ckis(name, seed, options.parameters, seconds)
    budget = 0.0 if variant == OFF else variant
    return run_ckis(name, seed, options.parameters.updated({"compression_budget": budget}), seconds)


def measure(names: list[str], options: Options) -> dict[str | float, Figures]:
    variants = [OFF, *BUDGETS, GAUSSIAN, BOOTSTRAP]
    figures = np.empty((len(variants), len(names), len(options.seeds), 3))
    for column, name in enumerate(names):
        for seed in options.seeds:
            for row, variant in enumerate(variants):
                trace = run(variant, name, seed, options)
                cpu = np.median(trace.cpu_us) / yardstick_us()
                figures[row, column, seed] = trace.particles.mean(), cpu, 100 * scored(trace).rmse
    return {
        variant: Figures(*np.median(runs[:, :2], axis=0), dict(zip(names, runs[:, 2], strict=True)))
        for variant, runs in zip(variants, np.median(figures, axis=2), strict=True)
    }


def plot(figures: dict[str | float, Figures], name: str) -> Figure:
    figure = Figure(figsize=(11, 3.4), layout="tight")
    measures = {
        "Particles kept": lambda one: one.particles,
        f"RMSE, {name} (cm)": lambda one: one.rmse[name],
        "Yardsticks an update": lambda one: one.yardsticks,
    }
    for axes, (title, value) in zip(figure.subplots(1, 3), measures.items(), strict=True):
        axes.plot(BUDGETS, [value(figures[budget]) for budget in BUDGETS], "o-", label="CKIS")
        for variant, colour, style in ((OFF, "C1", "--"), (GAUSSIAN, "C2", ":"), (BOOTSTRAP, "C3", "-.")):
            axes.axhline(value(figures[variant]), color=colour, linestyle=style, label=variant)
        axes.set(title=title, xlabel="compression_budget", xscale="log")
        axes.set_xticks(BUDGETS, map(str, BUDGETS))
        axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    figure.axes[0].set_yscale("log")
    for axes in figure.axes[1:]:
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    figure.axes[1].legend(loc="lower left", fontsize=8)
    return figure


def label(variant: str | float) -> str:
    if isinstance(variant, str):
        return variant
    return f"budget {variant:g}" + (" (default)" if variant == DEFAULTS.compression_budget else "")


def summary(figures: dict[str | float, Figures]) -> str:
    default = figures[DEFAULTS.compression_budget]
    off, gaussian = (
        np.ceil(100 * max(abs(cm - default.rmse[name]) for name, cm in figures[variant].rmse.items())) / 10
        for variant in (OFF, GAUSSIAN)
    )
    return (
        f"The default keeps {default.particles / figures[OFF].particles:.0%} of the samples, for "
        f"{default.yardsticks / figures[OFF].yardsticks:.2f} times the CPU of keeping all. Its RMSE is "
        f"within {off:.1f} mm of that with compression off, and within {gaussian:.1f} mm of the single "
        "Gaussian's. So in lidar tracking, compression earns a small state; the accuracy and the speed "
        "come from fitting the proposal to the scan."
    )


def main() -> None:
    options = Options(__doc__)
    page = options.page("compression", "What compression earns", __doc__)
    names = options.chosen(WORLDS) + [name for name in options.recordings() if name in REAL]
    figures = measure(names, options)
    page.text(
        f"Tracking from a known pose; medians over {len(options.seeds)} seeds, and for particles and CPU "
        "over the runs too. With compression off, every sample of an update is kept. The single Gaussian is "
        "the same filter, keeping only each hypothesis's mean and covariance. The bootstrap filter is plain "
        f"NumPy: {bootstrap.PARTICLES:,} particles moved by odometry, weighted by {bootstrap.BEAMS} beams of "
        "the same scans and resampled at every one. Its CPU leaves out message handling, which the others' "
        "includes."
    )
    page.table(
        ["Filter", "Particles", "Yardsticks an update", *(f"RMSE, {name} (cm)" for name in names)],
        [
            [label(variant), f"{one.particles:,.0f}", f"{one.yardsticks:.3f}"]
            + [f"{rmse:.2f}" for rmse in one.rmse.values()]
            for variant, one in figures.items()
        ],
    )
    page.text(summary(figures))
    page.figure(plot(figures, names[0]), "budget", "Particles, error and CPU against the budget")
    page.write()


if __name__ == "__main__":
    main()
