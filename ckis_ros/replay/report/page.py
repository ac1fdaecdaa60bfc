"""Fills the page's template. Everything that came from the user is escaped here."""

import json
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from ckis_ros.replay.outcome import Outcome
from ckis_ros.replay.report.data import page_data
from ckis_ros.replay.report.moments import LABELS, MOST_EVENTS
from ckis_ros.replay.verdict import duration, length, percent

_SCRIPTS = ("common.js", "map.js", "charts.js", "player.js", "gestures.js", "controls.js")


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def write_report(path: Path, outcome: Outcome) -> None:
    """The page holds no timing, so the same seed gives the same bytes."""
    summary = outcome.summary
    page = Template(_source("page.html")).substitute(
        title=escape(outcome.title),
        grade=summary["grade"],
        headline=escape(summary["verdict"]),
        detail=escape(summary["detail"]),
        warnings=_items(summary, "warning"),
        notes=_items(summary, "note"),
        events_heading=_events_heading(len(summary["events"])),
        tiles="".join(f'<div class="tile"><b>{a}</b><span>{b}</span></div>' for a, b in _tiles(summary)),
        tables="".join(_table(title, rows) for title, rows in _tables(summary) if rows),
        data=json.dumps(page_data(outcome), allow_nan=False).replace("<", "\\u003c"),
        style=_source("page.css"),
        script="\n".join(map(_source, _SCRIPTS)),
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def remarks(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """What follows the verdict, as "warning" or "note" and a sentence."""
    yield from (("warning", text) for text in summary["warnings"])
    for cause, count in summary["dropped"].items():
        yield "warning", f"Dropped {count:,} message{'s' * (count != 1)}: {cause.replace('_', ' ')}."
    if not summary["dropped"]:
        yield "note", "No message was dropped."
    yield from (("note", text) for text in summary["notes"])


def _items(summary: Mapping[str, Any], wanted: str) -> str:
    return "".join(
        f'<li class="{kind}">{escape(text)}</li>' for kind, text in remarks(summary) if kind == wanted
    )


def _events_heading(count: int) -> str:
    if count > MOST_EVENTS:
        return f"The {MOST_EVENTS} most serious of {count:,} events; summary.json has all"
    return {0: "No events", 1: "1 event"}.get(count, f"{count} events")


def _tiles(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield percent(summary["status_share"]["tracking"]), "of updates tracking"
    if (errors := summary.get("errors", {})).get("poses"):
        yield length(errors["position_rmse_m"]), "position RMSE"
        turn, region = ("rotation", "ellipsoid") if "rotation_rmse_deg" in errors else ("yaw", "ellipse")
        yield f"{errors[f'{turn}_rmse_deg']:.2f}°", f"{turn} RMSE"
        yield percent(errors[f"{region}_95_coverage"]), f"in the 95% {region}"
    elif (recorded := summary.get("recorded_localizer", {})).get("poses"):
        yield length(recorded["position_rmse_m"]), "RMS from the recorded localizer"
    if summary["median_tracking_fit"] is not None:
        yield f"{summary['median_tracking_fit']:.2f}", "median fit while tracking"
    yield f"{summary['mean_particles']:.0f}", "mean particles kept"
    yield duration(summary["duration_s"]), f"{summary['updates']:,} updates"


def _tables(summary: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for key, label in LABELS.items():
        if (errors := summary.get(key, {})).get("poses"):
            spread = (length(errors[f"position_{name}_m"]) for name in ("rmse", "median", "p95", "max"))
            rows = {
                "Source": errors["reference"],
                "Poses compared": f"{errors['poses']:,} ({errors['matching']} stamps)",
                "RMSE, median, 95%, largest": ", ".join(spread),
                "Yaw RMSE": f"{errors['yaw_rmse_deg']:.2f}°",
                "Inside the 95% ellipse": percent(errors["ellipse_95_coverage"]),
            }
            if "rotation_rmse_deg" in errors:
                rows |= {
                    "Inside the 95% ellipsoid": percent(errors["ellipsoid_95_coverage"]),
                    "Horizontal RMSE": length(errors["horizontal_rmse_m"]),
                    "Height RMSE": length(errors["height_rmse_m"]),
                    "Rotation RMSE": f"{errors['rotation_rmse_deg']:.2f}°",
                    "Median √(cov_xx + cov_yy + cov_zz)": length(errors["median_sigma_m"]),
                }
            else:
                rows["Median √(cov_xx + cov_yy)"] = length(errors["median_sigma_m"])
            yield f"Against the {label}", rows
    for name, values in summary["calibration"].items():
        yield (
            f"Calibration of {name}",
            {
                key: "not shown by this motion" if value is None else f"{value:.4g}"
                for key, value in values.items()
            },
        )
    if changes := summary.get("map_changes"):
        yield (
            "Changes to the map",
            {
                "Scans used": f"{changes['scans']:,}",
                "Cells where something has appeared": f"{changes['appeared_cells']:,}",
                "Cells where something has gone": f"{changes['gone_cells']:,}",
                "Unknown cells found free": f"{changes['explored_cells']:,}",
            },
        )
    yield "Inputs", {**summary["inputs"], "seed": summary["seed"]}
    yield "Parameters that differ from the defaults", summary["parameters"]


def _plain(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value))
    if isinstance(value, float):
        return f"{value + 0.0:.12g}"
    return str(value).lower() if isinstance(value, bool) or value is None else str(value)


def _table(title: str, rows: Mapping[str, Any]) -> str:
    cells = (
        f"<tr><th>{escape(name)}</th><td>{escape(_plain(value))}</td></tr>" for name, value in rows.items()
    )
    return f"<div><h2>{escape(title)}</h2><table>{''.join(cells)}</table></div>"
