"""A run's result in plain words."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_WHY_NOT = {
    "waiting": "Most of the time an input was missing or unusable; see the warnings.",
    "searching": "No pose stood out. Check that the map is of this place, or pass --initial-pose X Y YAW.",
    "ambiguous": "Several places explain the measurements equally well. Pass --initial-pose X Y YAW,"
    " or narrow the search with -p search_region:=[X_MIN,Y_MIN,X_MAX,Y_MAX].",
    "lost": "The measurements contradict the map. Check the map, the initial pose and the sensor's mounting.",
}


class DroppedInput(NamedTuple):
    """An input most of whose messages were dropped."""

    topic: str
    dropped: int
    used: int
    why: str  #: Of the commonest cause, as the log explains it.


class Verdict(NamedTuple):
    """A run in three grades, a headline, and a few sentences."""

    grade: str  #: "good", "fair" or "bad".
    verdict: str
    detail: str


def length(metres: float) -> str:
    return f"{100 * metres:.1f} cm" if metres < 1 else f"{metres:,.{2 if metres < 10 else 0}f} m"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def percent(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(1000 * share + 1e-9) / 10:g}%"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def verdict(figures: Mapping[str, Any], dropped: Sequence[DroppedInput] = ()) -> Verdict:
    """From the figures of summary.json. What was `dropped` comes first, since it explains the rest."""
    overall = _overall(figures)
    if not dropped:
        return overall
    causes = [
        f"{'Most' if each.used else 'All'} messages on {each.topic} were dropped ({each.why.rstrip('.')})."
        for each in dropped
    ]
    counts = [f"{each.topic}: {each.dropped:,} dropped, {each.used:,} used." for each in dropped]
    # The advice for a run that never tracked assumes that its measurements were used.
    detail = [overall.detail] if figures["status_share"]["tracking"] else []
    return Verdict(overall.grade, " ".join([*causes, overall.verdict]), " ".join(counts + detail))


def _overall(figures: Mapping[str, Any]) -> Verdict:
    shares, errors = figures["status_share"], figures.get("errors", {})
    if not shares["tracking"]:
        return Verdict("bad", "Never localized.", _WHY_NOT[max(shares, key=shares.get)])
    if figures["median_fit"] is None:
        return Verdict("bad", "Never localized.", "No measurement was usable: the poses are odometry alone.")
    detail = (
        f"Tracking in {percent(shares['tracking'])} of {figures['updates']:,} updates,"
        f" over {duration(figures['duration_s'])} and {length(figures['distance_m'])} of odometry."
    )
    if errors.get("poses"):
        detail += f" Position RMSE against the reference is {length(errors['position_rmse_m'])}."
    if wrong := errors.get("confidently_wrong"):
        detail += (
            f" {wrong:,} of {errors['poses']:,} scored poses are over 1 m from it and far outside their"
            " uncertainty: either they are wrong, or the reference is, or it is in another frame."
        )
        if wrong > 0.01 * errors["poses"]:
            return Verdict("bad", "Disagrees with the reference.", detail)
    return Verdict(*_course(figures), detail)


def _course(figures: Mapping[str, Any]) -> tuple[str, str]:
    """Grade and headline of a run that tracked at some time."""
    shares, final = figures["status_share"], figures["final_status"]
    if final not in ("tracking", "waiting"):
        grade = "fair" if final == "ambiguous" else "bad"
        return grade, f"Localized until {figures['last_tracking_s']:.1f} s; {final} at the end."
    if figures["times_lost"]:
        return "fair", f"Localized, but lost {times(figures['times_lost'])} on the way."
    delay = figures["first_tracking_s"] - figures["first_update_s"]
    if shares["tracking"] < 0.9 * (1 - delay / max(figures["duration_s"], 1e-9)):
        return "fair", "Localized for part of the run."
    if delay > 1:
        return "good" if shares["tracking"] > 0.5 else "fair", f"Localized after {duration(delay)}."
    return "good", "Localized throughout." if shares["tracking"] > 0.99 else "Localized nearly throughout."
