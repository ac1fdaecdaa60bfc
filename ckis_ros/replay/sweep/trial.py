"""One trial, and the key under which its result may be reused."""

import hashlib
import json
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import ckis_ros
from ckis_ros.errors import InputError
from ckis_ros.replay.job import Job
from ckis_ros.replay.run import localize
from ckis_ros.replay.sources import input_files

Result = dict[str, Any]  #: A summary, or {"failure": the cause}.


@cache
def _digest(path: Path, *_state: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _content(path: Path) -> str:
    stat = path.stat()
    return _digest(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@cache
def _code() -> list[str]:
    """Taken once, since a process goes on running the code that it loaded."""
    return [_content(path) for path in sorted(Path(ckis_ros.__file__).parent.rglob("*.py"))]


def trial_key(job: Job) -> str:
    """A hash of all that decides the result: the options, every input's bytes, and this package's source."""
    parts = [asdict(job), [_content(path) for path in input_files(job)], _code()]
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:32]


def run_trial(job: Job, key: str) -> Result:
    """Runs on a worker, which may be another machine."""
    try:
        _code()
        summary = localize(job).summary
        if trial_key(job) != key:
            raise InputError("the inputs or the code of ckis changed during the sweep, or differ on a worker")
    except Exception as error:  # Whatever went wrong, the other trials go on.
        return failure(error)
    return summary


def failure(error: BaseException) -> Result:
    if isinstance(error, InputError | OSError):
        return {"failure": str(error)}
    return {"failure": f"internal error: {type(error).__name__}: {error}"}
