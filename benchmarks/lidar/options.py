"""The command line that the lidar benchmarks share."""

import gc
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.lidar import recordings
from benchmarks.page import Page, arguments
from benchmarks.yardstick import yardstick_us
from ckis_ros.localization.warm_up import warm_up_search, warm_up_tracking
from ckis_ros.pipeline.parameters.values import Parameters


def in_parallel(trial: Callable, seeds: Iterable[int]) -> list:
    """`trial(seed)` for each, on every core. Not for figures of CPU time, since the cores slow each other."""
    with ProcessPoolExecutor(mp_context=get_context("fork")) as pool:  # Forks keep the compiled kernels.
        return list(pool.map(trial, seeds))


class Options:
    """Parses the command line, and compiles the kernels so that no figure includes that."""

    def __init__(self, description: str | None, seeds: int = 5) -> None:
        parser = arguments(description)
        parser.add_argument("--only", default="", help="cases whose names hold one of these words, as a,b")
        parser.add_argument("--seeds", type=int, help=f"how many; {seeds} by default")
        parser.add_argument("-p", action="append", default=[], metavar="NAME:=VALUE", help="a parameter")
        args = parser.parse_args()
        self.quick: bool = args.quick
        self.seeds = range(args.seeds or (1 if self.quick else seeds))
        self.parameters = Parameters.load(assignments=args.p)
        self._words = args.only.split(",")
        self._complete = not (args.quick or args.only or args.seeds or args.p)
        warm_up_tracking()
        warm_up_search()
        yardstick_us()
        gc.set_threshold(100_000)  # Or the collector's walks over the stored results would count as updates.

    def wants(self, name: str) -> bool:
        return any(word in name for word in self._words)

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.wants(name)]

    def recordings(self, every: bool = False) -> list[str]:
        """The real runs to use; in a quick run, only the two short ones. `every` disregards --only."""
        if recordings.data_folder() is None:
            return []
        names = recordings.NAMES[-2:] if self.quick else recordings.NAMES
        return list(names) if every else self.chosen(names)

    def duration(self, seconds: float) -> float:
        return min(seconds, 30.0) if self.quick else seconds

    def page(self, name: str, title: str, summary: str) -> Page:
        """It is saved only after a complete run."""
        complete = self._complete and recordings.data_folder() is not None
        return Page(f"lidar.{name}", title, summary, save=complete)
