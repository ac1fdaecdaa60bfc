"""The trials of a sweep."""

import difflib
import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

from ckis_ros.errors import InputError
from ckis_ros.files.clouds import CLOUD_SUFFIXES
from ckis_ros.files.documents import parse_yaml, read_bytes, to_number
from ckis_ros.pipeline.parameters.values import parse_assignment, spec_for
from ckis_ros.replay.job import Job

MAX_TRIALS = 100_000
MAX_INFO_BYTES = 16 * 1024 * 1024

_MAPS = (
    "map.yaml",
    *(f"map{suffix}" for suffix in CLOUD_SUFFIXES),
)  # A run's folder uses the first that it has.


class Trial(NamedTuple):
    run: str
    setting: tuple[str, ...]  #: NAME:=VALUE for each varied parameter.
    job: Job


def plan(runs: Sequence[Job], varied: Sequence[str], seeds: int) -> list[Trial]:
    """Every combination. Each of `varied` is NAME:=VALUE,VALUE,..."""
    axes = [_axis(text) for text in varied]
    for assignment in chain(*axes):
        parse_assignment(assignment)
    if len({text.partition(":=")[0] for text in varied}) < len(varied):
        raise InputError("--vary names one parameter twice; list all its values at once")
    if (count := len(runs) * seeds * math.prod(map(len, axes))) > MAX_TRIALS:
        raise InputError(f"the sweep has {count:,} trials; the limit is {MAX_TRIALS:,}")
    labels, jobs = _labels([run.bag for run in runs]), [_completed(run) for run in runs]
    for name in (text.partition(":=")[0].strip() for text in varied):
        if (spec := spec_for(name)) and spec.superseded:
            raise InputError(f"--vary {name} would have no effect: it is one of AMCL's superseded parameters")
        if option := next(filter(None, (_overruling(name, job) for job in jobs)), None):
            raise InputError(f"--vary {name} would have no effect, since {option} decides it")
    return [
        Trial(label, setting, replace(job, overrides=job.overrides + setting, seed=seed))
        for seed in range(seeds)
        for label, job in zip(labels, jobs, strict=True)
        for setting in product(*axes)
    ]


def _overruling(parameter: str, job: Job) -> str | None:
    """The option that wins over a parameter, if any."""
    if parameter == "map_file" and job.map:
        return "--map or the run's own map"
    if parameter.startswith(("initial_pose.", "set_initial_pose")) and job.has_initial_pose:
        return "--initial-pose or the run's info.json"
    return "--seeds" if parameter == "random_seed" else None


def _axis(text: str) -> list[str]:
    name, separator, listed = text.partition(":=")
    values = parse_yaml(f"[{listed}]", f"--vary {text}")
    if not name or not separator or not values:
        raise InputError(f"--vary takes NAME:=VALUE,VALUE,... and not {text!r}")
    return list(dict.fromkeys(f"{name}:={_spelled(value)}" for value in values))


def _spelled(value: Any) -> str:
    """A value as YAML again: as it was typed, unless it needs quotes."""
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    return value if isinstance(value, str) and re.fullmatch(r"[\w./+-]+", value) else json.dumps(value)


def _labels(paths: Sequence[Path]) -> list[str]:
    """The runs' own names, or their paths where names repeat."""
    resolved = [path.resolve() for path in paths]
    if len(set(resolved)) < len(paths):
        raise InputError("a run is named twice")
    names = [path.name for path in resolved]
    return names if len(set(names)) == len(names) else [str(path) for path in paths]


def _completed(job: Job) -> Job:
    """The job with absolute paths and, if it names a run folder, what that holds. Options given win."""
    folder = job.bag
    if (folder / "bag").is_dir():
        found = {name: folder / name for name in (*_MAPS, "params.yaml", "reference.tum", "info.json")}
        found = {name: path for name, path in found.items() if path.is_file()}
        job = replace(
            job,
            bag=folder / "bag",
            map=job.map or next((found[name] for name in _MAPS if name in found), None),
            params=job.params or found.get("params.yaml"),
            reference=job.reference or (str(found["reference.tum"]) if "reference.tum" in found else None),
            **({} if job.has_initial_pose or job.start else _initial_pose(found.get("info.json"))),
        )
    is_file = job.reference is not None and Path(job.reference).is_file()
    return replace(
        job,
        bag=job.bag.absolute(),
        map=job.map and job.map.absolute(),
        params=job.params and job.params.absolute(),
        reference=str(Path(str(job.reference)).absolute()) if is_file else job.reference,
    )


def _initial_pose(info: Path | None) -> dict[str, Any]:
    """As a field of a Job. Other keys are the user's own notes, unless one looks like a misspelling."""
    if info is None:
        return {}
    layout = (
        f'{info} must be JSON such as {{"initial_pose": [X, Y, YAW]}}, or with [X, Y, Z, ROLL, PITCH, YAW]'
    )
    content = read_bytes(info, "run description", MAX_INFO_BYTES)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{layout}: {error}") from None
    if not isinstance(document, dict):
        raise InputError(layout)
    if "initial_pose" not in document:
        for key in document:
            if difflib.get_close_matches(key[:40].lower(), ["initial_pose", "start_pose"], cutoff=0.8):
                raise InputError(f"{layout}: rename {key!r}")
    if (pose := document.get("initial_pose")) is None:
        return {}
    numbers = list(map(to_number, pose)) if isinstance(pose, list) else []
    if len(numbers) not in (3, 6) or not all(map(math.isfinite, numbers)):
        raise InputError(f"{layout}, not {pose!r:.60}")
    return {"initial_pose" if len(numbers) == 3 else "initial_pose_3d": tuple(numbers)}
