"""Keeps compiled functions on disk, in place of Numba's own cache.

Numba's runs a damaged file as machine code, raises where it can't write, and misses a change to a callee in
another file. Here an entry is one file that starts with a checksum of its content and of the source that it
was compiled from. An entry that is damaged, half written, out of date or unreadable is compiled again.
"""

import hashlib
import inspect
import logging
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

from ckis_ros.numerics.fingerprint import PACKAGE, fingerprint

_VERSIONS = sys.implementation.cache_tag, numba.__version__, np.__version__
_CHECKSUM_BYTES = 32

#: The functions that this process did not find in the cache.
missed: list[str] = []
#: The cause, each time that this process could not save what it had compiled.
unsaved: list[str] = []

#: Set in processes that fill the cache side by side, so that no two compile the same function.
takes_turns = False

_fillers: list[Callable[[], None]] = []


@contextmanager
def filled_by(fill: Callable[[], None]) -> Iterator[None]:
    """Within this, the first function that is not in the cache calls `fill` and then looks again."""
    _fillers.append(fill)
    try:
        yield
    finally:
        _fillers.clear()


@contextmanager
def locked(file: str) -> Iterator[None]:
    """Waits until no other process is within this for the same file, which is only read."""
    import fcntl  # Only the node needs it, and Windows has none.

    with open(file, "rb") as lock:
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def turn_at(function: Callable[..., Any]) -> AbstractContextManager[None]:
    """Look a function up, and compile it, within this."""
    return locked(inspect.getfile(function)) if takes_turns else nullcontext()


def cache_folders() -> list[Path]:
    """Entries are read from any of these, and written to the first that takes them."""
    install = "kernels-" + hashlib.sha256(bytes(PACKAGE)).hexdigest()[:8]  # Installs may share a folder.
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, install)]
    folders = [PACKAGE / "__pycache__"]
    # A robot's home folder may be read-only too, but ROS needs ROS_HOME for its logs.
    ros_home = os.path.expanduser(os.environ.get("ROS_HOME") or "~/.ros")
    if os.path.isdir(ros_home):
        folders.append(Path(ros_home, "ckis_ros", install))
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [*folders, Path(user_cache, "ckis_ros", install)]


class CompileCache(NullCache):
    """One function's entries: one for each signature, processor and version of the compiler."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # Taken at import, since a process goes on running the code that it loaded.
        self._fingerprint = fingerprint(Path(inspect.getfile(function)))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        name = self._file_name(sig, target_context.codegen())
        content = self._read(name)
        if content is None:
            missed.append(self._function.__name__)
            if _fillers:
                _fillers.pop()()
                content = self._read(name)
        return content and CompileResult._rebuild(target_context, *pickle.loads(content))

    def _read(self, name: str) -> bytes | None:
        for folder in cache_folders():
            try:
                entry = (folder / name).read_bytes()
            except OSError:
                continue
            checksum, content = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
            if checksum == self._checksum(name, content):
                return content
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:
            raise TypeError(f"{self._function.__name__} can't be cached: it uses a pointer or a large global")
        name, content = self._file_name(sig, cres.codegen), serialize.dumps(cres._reduce())
        failures = []
        for folder in cache_folders():
            try:
                _replace(folder / name, self._checksum(name, content) + content)
                return
            except OSError as error:
                failures.append(f"{folder}: {error.strerror}")
        unsaved.append("; ".join(failures))
        if len(unsaved) == 1:
            logging.getLogger("ckis_ros").warning(
                f"Cannot save compiled code ({unsaved[0]}), so the next start will be slow too. "
                "NUMBA_CACHE_DIR names another folder."
            )

    def _file_name(self, sig: Any, codegen: Any) -> str:
        function = self._function
        argument_types = [str(one) for one in sigutils.normalize_signature(sig)[0]]
        closure = serialize.dumps([cell.cell_contents for cell in function.__closure__ or ()])
        variant = repr((function.__qualname__, argument_types, closure, codegen.magic_tuple(), _VERSIONS))
        digest = hashlib.sha256(variant.encode()).hexdigest()[:16]
        return f"{function.__module__}.{function.__name__}-{digest}.nbc"

    def _checksum(self, name: str, content: bytes) -> bytes:
        return hashlib.sha256(self._fingerprint + name.encode() + content).digest()


def _replace(path: Path, content: bytes) -> None:
    """Needs no temporary file, since half an entry fails its checksum. Raises OSError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    try:
        with suppress(FileExistsError), path.open("xb") as file:  # Another process may be writing the same.
            file.write(content)
    except OSError:
        path.unlink(missing_ok=True)
        raise
