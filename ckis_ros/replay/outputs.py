"""A replay's folder of results."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from ckis_ros.errors import InputError
from ckis_ros.files.tum import tum_line
from ckis_ros.pipeline.results import SECOND, Result
from ckis_ros.replay import output_bag
from ckis_ros.replay.bags.bag import Bag
from ckis_ros.replay.folder import check_folder, is_among, staged
from ckis_ros.replay.interrupts import interruptible
from ckis_ros.replay.job import Job
from ckis_ros.replay.mapping import output_map
from ckis_ros.replay.outcome import Outcome
from ckis_ros.replay.report.page import write_report
from ckis_ros.replay.run import Observer, Run
from ckis_ros.replay.sources import input_files, job_parameters
from ckis_ros.replay.track import Track, posterior_columns

FILES = ("trajectory.tum", "posterior.csv", "report.html", "summary.json")

_BEFORE_FIT = 10  # Of the posterior's columns, those that precede `fit` and `status`.
_FORMATS = {"particles": "%d", "hypotheses": "%d", "compression_error": "%.4g", "fit": "%.4f", "status": "%s"}


class Tables(Observer):
    """Writes trajectory.tum and posterior.csv as the rows come."""

    def __init__(self, trajectory: TextIO, posterior: TextIO, track: Track) -> None:
        self._trajectory, self._posterior = trajectory, posterior
        names = posterior_columns(track.levels, track.space)
        names[_BEFORE_FIT:_BEFORE_FIT] = "fit", "status"
        formats = (_FORMATS.get(name, "%.6g" if name.startswith("cov_") else "%.6f") for name in names)
        self._format = ",".join(["%d.%09d", *formats]) + "\n"
        posterior.write(",".join(["stamp", *names]) + "\n")

    def on_row(self, result: Result, values: list[float]) -> None:
        if result.pose is not None:
            self._trajectory.write(tum_line(result.stamp_ns, result.pose))
        row = (*values[:_BEFORE_FIT], result.fit, result.status.value, *values[_BEFORE_FIT:])
        self._posterior.write(self._format % (*divmod(result.stamp_ns, SECOND), *row))


@interruptible()
def replay(
    job: Job,
    out: Path,
    *,
    write_bag: bool = False,
    write_map: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Outcome:
    """What `ckis replay` does. Raises InputError. `out` changes only if the whole run succeeds."""
    inputs = input_files(job)
    names: tuple[str, ...] = (*output_bag.FILES, *FILES) if write_bag else FILES
    if write_map:
        output_map.check_map_file(job_parameters(job).map_file)
        names = (*output_map.FILES, *names)
    check_folder(out, names, overwrite, inputs)
    if write_map:
        output_map.check_replaceable(out)
    is_ours = output_bag.is_output_bag(out / "bag")
    if write_bag and not is_ours and any((out / "bag").glob("*")):
        raise InputError(
            f"{out / 'bag'} was not written by ckis, and is never replaced; choose another --out"
        )
    is_input = any(is_among(out / name, inputs) for name in output_bag.FILES)
    stale = output_bag.FILES if is_ours and not is_input else ()

    with Bag(job.bag) as bag:
        run = Run(job, bag)
        if write_map:
            output_map.check_inputs(run.pipeline)
        with staged(out, names, stale) as staging:
            with ExitStack() as stack:
                files = [stack.enter_context((staging / name).open("w", newline="")) for name in FILES[:2]]
                observers: list[Observer] = [Tables(files[0], files[1], run.track)]
                if write_bag:
                    observers.append(stack.enter_context(output_bag.OutputBag(staging / "bag", run)))
                outcome = run.play(observers, progress)
            if write_map:
                output_map.write(staging, outcome)
            write_report(staging / "report.html", outcome)
            (staging / "summary.json").write_text(json.dumps(outcome.summary, indent=2) + "\n")
    return outcome
