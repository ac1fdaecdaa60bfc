"""An output folder whose files appear together, and only once all are complete."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from ckis_ros.errors import InputError
from ckis_ros.replay.interrupts import uninterrupted

_STAGING = ".incomplete-"


def is_vacant(folder: Path) -> bool:
    """Whether a folder is new or empty, apart from what a killed run left."""
    return not folder.exists() or all(entry.name.startswith(_STAGING) for entry in folder.iterdir())


def check_folder(folder: Path, names: Sequence[str], overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Raise InputError unless the files `names` may be written in `folder`."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"the output folder {folder} is a file")
    for path in (folder / name for name in names):
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a result would go; choose another --out")
        if is_among(path, inputs):
            raise InputError(f"{path} is an input, and a result would replace it; choose another --out")
    if not overwrite and not is_vacant(folder):
        raise InputError(f"the output folder {folder} is not empty; choose another, or pass --overwrite")


def is_among(path: Path, others: Collection[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


@contextmanager
def staged(folder: Path, names: Sequence[str], stale: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a hidden folder to write `names` in, then move them into `folder` in that order.

    The last name marks a complete result: its old copy goes first, and its new one arrives last. The
    `stale` files of an earlier result are removed. On any error, or Ctrl-C, `folder` is left as it was.
    """
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    staging = Path(mkdtemp(prefix=_STAGING, dir=folder))
    try:
        yield staging
        with uninterrupted():
            for name in (*reversed(names), *stale):
                (folder / name).unlink(missing_ok=True)
            for parent in {Path(name).parent for name in stale} - {Path()}:
                with suppress(OSError):
                    (folder / parent).rmdir()
            for name in names:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).replace(folder / name)
        for leftover in folder.glob(_STAGING + "*"):
            shutil.rmtree(leftover, ignore_errors=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                folder.rmdir()
