"""Compiles for the node in other processes. In its own, that would hold the GIL and keep 150 MB for good."""

import gc
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from ckis_ros.numerics import compile_cache
from ckis_ros.pipeline.startup import compiling


def compile_elsewhere(*warm_ups: Callable[[], None]) -> None:
    """Run each of these functions of `compiling` in a process of its own, to fill the cache.

    Only the first is needed. The others share its work, and are left out where there is no core for them.
    A failure is not reported: the caller then compiles what is missing, and meets it too.
    """
    warm_ups = warm_ups[: len(os.sched_getaffinity(0))]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with suppress(OSError), compile_cache.locked(__file__):  # Of robots that start together, one compiles.
        commands = [[sys.executable, "-m", __name__, one.__name__, str(os.getpid())] for one in warm_ups]
        for child in [subprocess.Popen(c, env=environment, stderr=subprocess.DEVNULL) for c in commands]:
            child.wait()


def _exit_when_useless(node: int) -> None:
    while os.getppid() == node and not compile_cache.unsaved:
        time.sleep(0.1)
    os._exit(1)


if __name__ == "__main__":
    _, warm_up, node = sys.argv
    threading.Thread(target=_exit_when_useless, args=[int(node)], daemon=True).start()
    compile_cache.takes_turns = True
    gc.set_threshold(100_000)  # At the default, collecting takes a tenth of the time.
    getattr(compiling, warm_up)()
    os._exit(0)  # Tearing Numba down would keep the node waiting.
