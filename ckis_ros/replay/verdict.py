"""A run's result in plain words."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ckis_ros.pipeline.results import IMU, Miscalibration

#: Kinds of event, the most serious first. A loss that never ends comes before all, and other kinds after.
_SERIOUS = ("relocated", "lost", "sensor_fault", "odometry_fault", "map_mismatch")

Described = Mapping[str, Any]  #: An event as summary.json has it.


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


def moment(seconds: float) -> str:
    """A time in the recording: in seconds, as --start takes it, and in minutes too where that helps."""
    minutes, rest = divmod(int(seconds), 60)
    return f"{round(seconds, 1) + 0.0:.1f} s" + (f" ({minutes}:{rest:02})" if seconds >= 120 else "")


def percent(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(1000 * share + 1e-9) / 10:g}%"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def title(event: Described) -> str:
    """Such as "Lost at 12.3 s"."""
    what = event["kind"].replace("_", " ").capitalize()
    if event["kind"] == "relocated" and isinstance(distance := event.get("distance_m"), int | float):
        what = f"The pose jumped {length(distance)}"
    return f"{what} at {moment(event['time_s'])}"


def by_seriousness(events: Sequence[Described]) -> list[int]:
    """Their indices, the most serious first. Of one kind, the longest jump leads, or else the earliest."""
    last_found = max((index for index, event in enumerate(events) if event["kind"] == "found"), default=-1)

    def rank(index: int) -> tuple[int, float]:
        kind, distance = events[index]["kind"], events[index].get("distance_m")
        if kind == "lost" and index > last_found:
            return -1, 0.0
        place = _SERIOUS.index(kind) if kind in _SERIOUS else len(_SERIOUS) + (kind == "found")
        return place, -distance if kind == "relocated" and isinstance(distance, int | float) else 0.0

    return sorted(range(len(events)), key=rank)


def verdict(
    figures: Mapping[str, Any],
    dropped: Sequence[DroppedInput] = (),
    pose_given: bool = False,
    miscalibrations: Sequence[Miscalibration] = (),
) -> Verdict:
    """From the figures of summary.json. What explains the rest comes first: drops, then the worst event."""
    overall = _overall(figures, pose_given)
    if miscalibrations:
        mounts = [one.problem for one in miscalibrations if one.kind == "mount"]  # They bias every pose.
        others = [f"{one.problem} {one.remedy}" for one in miscalibrations if one.kind != "mount"]
        remedies = [one.remedy for one in miscalibrations if one.kind == "mount"]
        overall = Verdict(
            overall.grade,
            " ".join([overall.verdict, *mounts]),
            " ".join([overall.detail, *remedies, *others]),
        )
    if events := figures["events"]:
        worst = events[by_seriousness(events)[0]]
        lead = f"{title(worst)}. {worst['cause'].rstrip('.')}." if worst["cause"] else f"{title(worst)}."
        grade = "fair" if overall.grade == "good" and worst["kind"] == "lost" else overall.grade
        overall = Verdict(grade, f"{lead} {overall.verdict}", overall.detail)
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


def _advice(shares: Mapping[str, float], pose_given: bool) -> str:
    """For a run that was mostly not tracking, by what it did instead."""
    mostly = max((status for status in shares if status != "tracking"), key=shares.__getitem__)
    if mostly == "waiting":
        return "Most of the time an input was missing or unusable; see the warnings."
    if mostly == "ambiguous":
        narrow = "narrow the search with -p search_region:=[X_MIN,Y_MIN,X_MAX,Y_MAX]"
        step = "Check that the map is of this place, or" if pose_given else "Pass --initial-pose X Y YAW, or"
        return f"Several places explain the measurements equally well. {step} {narrow}."
    if mostly == "searching" and not pose_given:
        return "No pose stood out. Check that the map is of this place, or pass --initial-pose X Y YAW."
    if shares["tracking"] > 0.05:  # So the map and the mount are right at least somewhere.
        return "Check that the map covers the rest of the route, and is up to date there."
    pose = ", that the initial pose is right" if pose_given else ""
    return f"Check that the map is of this place{pose}, and that TF has the sensor where it is."


def _overall(figures: Mapping[str, Any], pose_given: bool) -> Verdict:
    shares, errors = figures["status_share"], figures.get("errors", {})
    if not shares["tracking"]:
        return Verdict("bad", "Never localized.", _advice(shares, pose_given))
    if figures["median_fit"] is None:
        return Verdict("bad", "Never localized.", "No measurement was usable: the poses are odometry alone.")
    detail = (
        f"Tracking in {percent(shares['tracking'])} of {figures['updates']:,} updates,"
        f" over {duration(figures['duration_s'])} and {length(figures['distance_m'])} of odometry."
    )
    if errors.get("poses"):
        turn = (
            f", and rotation RMSE {errors['rotation_rmse_deg']:.2f}°" if "rotation_rmse_deg" in errors else ""
        )
        detail += f" Position RMSE against the reference is {length(errors['position_rmse_m'])}{turn}."
    if wrong := errors.get("confidently_wrong"):
        detail += (
            f" {wrong:,} of {errors['poses']:,} scored poses are over 1 m from it and far outside their"
            " uncertainty: either they are wrong, or the reference is"
        )
        detail += ", or it is in another frame." if wrong > errors["poses"] / 2 else "."
        if wrong > 0.01 * errors["poses"]:
            return Verdict("bad", "Disagrees with the reference.", detail)
    grade, course = _course(figures)
    if shares["tracking"] < 0.5 and grade == "bad":
        detail += " " + _advice(shares, pose_given)
    return Verdict(grade, course, detail)


def _course(figures: Mapping[str, Any]) -> tuple[str, str]:
    """Grade and headline of a run that tracked at some time."""
    shares, final = figures["status_share"], figures["final_status"]
    ended_badly = final not in ("tracking", "waiting")
    if shares["tracking"] < 0.5 and (ended_badly or shares["lost"] >= 0.5):
        return "bad", f"Localized for only {percent(shares['tracking'])} of the run; {final} at the end."
    if ended_badly:
        grade = "fair" if final == "ambiguous" else "bad"
        return grade, f"Localized until {moment(figures['last_tracking_s'])}; {final} at the end."
    if figures["times_lost"]:
        return "fair", f"Localized, but lost {times(figures['times_lost'])} on the way."
    if any(event["kind"] == "relocated" for event in figures["events"]):
        return "fair", "Localized, but the path is not continuous."
    faulty = {event.get("input") for event in figures["events"] if event["kind"] == "sensor_fault"}
    if faulty - {IMU}:
        return "fair", f"Localized while its sensors worked, last at {moment(figures['last_tracking_s'])}."
    delay = figures["first_tracking_s"] - figures["first_update_s"]
    if shares["tracking"] < 0.9 * (1 - delay / max(figures["duration_s"], 1e-9)):
        return "fair", "Localized for part of the run."
    if faulty:
        return "fair", "Localized in spite of the IMU."
    if delay > 1:
        return "good" if shares["tracking"] > 0.5 else "fair", f"Localized after {duration(delay)}."
    return "good", "Localized throughout." if shares["tracking"] > 0.99 else "Localized nearly throughout."
