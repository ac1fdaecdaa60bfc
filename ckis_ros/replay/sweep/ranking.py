"""The table and the plot of a sweep."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

from ckis_ros.replay.sweep.plan import Trial
from ckis_ros.replay.sweep.trial import Result

Row = dict[str, Any]
Results = Sequence[tuple[Trial, Result]]

_PER_RUN = "rmse_m "
_MOST_PLOTTED = 40


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _figures(result: Result) -> Row:
    errors = result.get("errors", {})
    return {
        "rmse_m": errors.get("position_rmse_m"),
        "coverage": errors.get("ellipsoid_95_coverage", errors.get("ellipse_95_coverage")),
        "tracking": result.get("status_share", {}).get("tracking"),
        "fit": result.get("median_fit"),
        "particles": result.get("mean_particles"),
        "cpu_us": result.get("update_cpu_us_median"),
    }


def _label(trial: Trial) -> str:
    return " ".join(trial.setting) or "as given"


def trial_rows(results: Results) -> list[Row]:
    return [
        {"run": trial.run, "setting": _label(trial), "seed": trial.job.seed}
        | _figures(result)
        | {"verdict": result.get("verdict"), "failure": result.get("failure")}
        for trial, result in results
    ]


def rank(results: Results) -> list[Row]:
    """A row for each setting, the best first.

    Settings with fewer failed, bad or fair trials win, since a run that was mostly lost can have a small
    error in the rest. Then the lower RMSE wins: the geometric mean over runs, so that each counts alike.
    """
    by_setting = defaultdict(list)
    for trial, result in results:
        by_setting[_label(trial)].append((trial.run, result))
    runs = list(dict.fromkeys(trial.run for trial, _ in results))
    rows = [_row(setting, trials, runs) for setting, trials in by_setting.items()]
    scored = [row for row in rows if row["rmse_m"] is not None]
    shared = [run for run in runs if all(row[_PER_RUN + run] is not None for row in scored)]
    for row in scored if shared else ():
        row["rmse_m"] = geometric_mean(max(row[_PER_RUN + run], 1e-9) for run in shared)
    rows.sort(
        key=lambda row: (
            row["failed"] + row["bad"],
            row["fair"],
            math.inf if row["rmse_m"] is None else row["rmse_m"],
            -(row["tracking"] or 0),
            -(row["fit"] or 0),
        )
    )
    return [{"rank": place, **row} for place, row in enumerate(rows, 1)]


def _row(setting: str, trials: Sequence[tuple[str, Result]], runs: Sequence[str]) -> Row:
    grades = [result.get("grade", "failed") for _, result in trials]
    figures = [(run, _figures(result)) for run, result in trials]
    return {
        "setting": setting,
        **{grade: grades.count(grade) for grade in ("good", "fair", "bad", "failed")},
        **{name: _mean(values[name] for _, values in figures) for name in figures[0][1]},
        **{_PER_RUN + run: _mean(values["rmse_m"] for of, values in figures if of == run) for run in runs},
    }


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    def cell(value: Any) -> Any:  # A spreadsheet would take such text for a formula.
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        csv.writer(file).writerows([list(rows[0]), *(map(cell, row.values()) for row in rows)])


def as_text(rows: Sequence[Row]) -> str:
    """The table without its columns for single runs."""

    def cell(value: Any) -> str:
        return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

    names = [name for name in rows[0] if not name.startswith(_PER_RUN)]
    lines = [names, *([cell(row[name]) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def plot(path: Path, rows: Sequence[Row], trials: Sequence[Row]) -> None:
    """Every trial of the best settings, one colour a run."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import FormatStrFormatter

    places = {row["setting"]: row["rank"] for row in rows[:_MOST_PLOTTED]}
    scored = [trial["rmse_m"] for trial in trials if trial["rmse_m"]]
    panels = {"rmse_m": "Position RMSE (m)"} if scored else {"fit": "Median fit"}
    panels |= {"tracking": "Share tracking", "particles": "Particles kept", "cpu_us": "CPU an update (µs)"}
    figure = Figure(figsize=(13, 1.8 + 0.36 * len(places)), constrained_layout=True)
    axes = figure.subplots(1, len(panels), sharey=True, gridspec_kw={"width_ratios": [2, 1, 1, 1]})
    runs = list(dict.fromkeys(trial["run"] for trial in trials))
    for axis, (name, title) in zip(axes, panels.items(), strict=True):
        for index, run in enumerate(runs):
            shown = [t for t in trials if t["run"] == run and t["setting"] in places and t[name] is not None]
            heights = [places[t["setting"]] + 0.6 * ((index + 0.5) / len(runs) - 0.5) for t in shown]
            axis.plot([t[name] for t in shown], heights, "o", markersize=5, alpha=0.7)
        axis.set_xlabel(title)
        axis.grid(color="0.92")
    axes[1].set_xlim(-0.05, 1.05)
    if scored and max(scored) > 10 * min(scored):
        axes[0].set_xscale("log")
        axes[0].xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes[0].set_yticks(list(places.values()), [_plain(f"{n}. {setting}") for setting, n in places.items()])
    axes[0].set_ylim(len(places) + 0.5, 0.5)
    axes[-1].legend(axes[-1].lines, map(_plain, runs), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path, dpi=110, format="png")


def _plain(text: str) -> str:
    return text[:80].replace("$", r"\$")
