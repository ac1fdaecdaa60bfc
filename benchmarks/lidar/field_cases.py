"""Situations that robots meet in the field: restocked halls, lifts, forklifts and sensors at fault."""

from functools import partial

import numpy as np

from benchmarks.lidar.options import Options, in_parallel
from benchmarks.page import trials, verdict
from ckis_ros.simulation.figures import AT_LEAST, Figures
from ckis_ros.simulation.scenarios.cases import CASES


def figures_of(name: str, options: Options, seed: int) -> Figures:
    _, figures = CASES[name].run(seed, options.parameters)
    return figures


def worst(runs: list[Figures], figure: str) -> float:
    return (np.min if figure in AT_LEAST else np.max)([getattr(run, figure) for run in runs])


def row(name: str, options: Options) -> list:
    case = CASES[name]
    runs = in_parallel(partial(figures_of, name, options), options.seeds)
    failed = [bool(run.shortfalls(case.expected)) for run in runs]
    limits = [
        f"`{figure}` {worst(runs, figure):.3g} ({'≥' if figure in AT_LEAST else '≤'} {limit:g})"
        for figure, limit in case.expected.items()
    ]
    rmse = f"{100 * np.median([run.rmse_m for run in runs]):.1f}"
    return [f"`{name}`", ", ".join(limits), rmse, trials(failed), verdict(not any(failed))]


def main() -> None:
    options = Options(__doc__, seeds=20)
    page = options.page("field_cases", "Field cases", __doc__)
    names = options.chosen(CASES)
    page.text(
        f"Simulated, on {len(options.seeds)} seeds each, all of which must keep the case's limits. "
        "`published` is the share of scans for which TF is sent, and the other figures are taken over those "
        "scans. `confidently_wrong` counts poses that are over 0.5 m off and beyond 3σ, where σ is √(cov_xx "
        "+ cov_yy). `worst_m` is the largest error, and `base_z_m` the base's largest height in the map."
    )
    header = ["Case", "Worst seed (limit)", "Median RMSE (cm)", "Failed", ""]
    page.table(header, [row(name, options) for name in names])
    page.heading("The cases")
    stories = [[f"`{name}`", CASES[name].story, f"{CASES[name].from_s:g}"] for name in names]
    page.table(["Case", "What happens", "Scored from (s)"], stories)
    page.write()


if __name__ == "__main__":
    main()
