"""A sweep from its trials to its folder."""

import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from ckis_ros.errors import InputError
from ckis_ros.replay.folder import check_folder, staged
from ckis_ros.replay.interrupts import stop_if_interrupted
from ckis_ros.replay.outcome import SUMMARY_VERSION
from ckis_ros.replay.sweep import ranking
from ckis_ros.replay.sweep.plan import Trial
from ckis_ros.replay.sweep.trial import Result, failure, trial_key
from ckis_ros.replay.sweep.workers import require, run_trials

RESULTS = "ckis_trials"  #: The folder of each trial's summary. It marks a sweep that can be resumed.
FILES = ("trials.csv", "ranking.png", "ranking.csv")


def sweep(
    trials: Sequence[Trial],
    out: Path,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> tuple[ranking.Results, int]:
    """Each trial with its result, and how many of those were reused. Failed trials are never reused."""
    require("matplotlib", "a sweep's plot")
    check_folder(out, FILES, overwrite or (out / RESULTS).is_dir())
    keys, results = [], {}
    for index, trial in enumerate(trials):
        try:
            keys.append(trial_key(trial.job))
        except (InputError, OSError) as error:
            keys.append(str(index))
            results[keys[-1]] = failure(error)
    if len(results) == len(trials):
        raise InputError(results[keys[0]]["failure"])
    reused = {key: result for key in keys if (result := _stored(out / RESULTS / f"{key}.json"))}
    results |= reused
    (out / RESULTS).mkdir(parents=True, exist_ok=True)

    waiting = {key: trial.job for key, trial in zip(keys, trials, strict=True) if key not in results}
    bar = tqdm(total=len(trials), initial=len(results), unit="trial", disable=None if progress else True)
    with bar, closing(run_trials(waiting, workers, scheduler)) as finished:
        for key, result in finished:
            stop_if_interrupted()
            results[key] = result
            if "failure" not in result:
                (out / RESULTS / f"{key}.json").write_text(json.dumps(result, indent=2))
            bar.update()

    paired = [(trial, results[key]) for trial, key in zip(trials, keys, strict=True)]
    with staged(out, FILES) as staging:
        rows, trial_rows = ranking.rank(paired), ranking.trial_rows(paired)
        ranking.write_csv(staging / "trials.csv", trial_rows)
        ranking.plot(staging / "ranking.png", rows, trial_rows)
        ranking.write_csv(staging / "ranking.csv", rows)
    return paired, len(reused)


def _stored(path: Path) -> Result | None:
    """None also for a file that was cut short, which is never valid JSON."""
    try:
        result = json.loads(path.read_bytes())
        return result if result["version"] == SUMMARY_VERSION else None
    except (OSError, ValueError, LookupError, TypeError):
        return None
