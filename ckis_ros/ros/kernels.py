"""Gets the compiled kernels into the node. Run as a module, it compiles them into Numba's cache."""

import contextlib
import fcntl
import os
import subprocess
import sys
import threading
from collections.abc import Callable

from numba.core import event

from ckis_ros.localization.warm_up import warm_up_others, warm_up_search, warm_up_tracking
from ckis_ros.numerics import jit


def _lidar() -> None:
    warm_up_tracking()
    warm_up_search()


_SETS: dict[str, Callable[[], None]] = {"lidar": _lidar, "others": warm_up_others}


class _NotCachedError(Exception):
    pass


class _RefuseToCompile(event.Listener):
    """On the thread that made it: Numba tells a listener of every thread's events."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def on_start(self, _: object) -> None:
        if threading.current_thread() is self._thread:
            raise _NotCachedError

    def on_end(self, _: object) -> None:
        pass


def load_kernels(sensors: str = "lidar") -> None:
    """Takes a moment if they are cached, and many seconds if not.

    Compiling is left to another process: here it would hold the GIL, and keep 100 MB for good.
    """
    try:
        with event.install_listener("numba:compile", _RefuseToCompile()):
            _SETS[sensors]()
    except _NotCachedError:
        command = [sys.executable, "-m", __name__, sensors]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, env=environment, start_new_session=True
        ) as child:
            child.wait()
        _SETS[sensors]()


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def _compile() -> None:
    # Robots that start together take turns, so that one compiles and the others read its cache.
    with open(jit.__file__, "rb") as lock:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(lock, fcntl.LOCK_EX)
        is_helper = os.fork() == 0  # A second core takes nearly half of the work.
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        (warm_up_tracking if is_helper else _SETS[sys.argv[1]])()
    os._exit(0)  # Tearing Numba down would keep the node waiting.


if __name__ == "__main__":
    _compile()
