"""Runs one search at a time."""

from concurrent.futures import Executor, Future
from typing import NamedTuple

from ckis_ros.geometry.se2 import Pose
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.sensors.base import Candidates, Measurement


class Search(NamedTuple):
    candidates: Candidates
    stamp: float  #: Of the reading that was searched for,
    motion: Pose  #: and the motion source's pose then.
    in_background: bool


class Searcher:
    """With a `background` executor, searches of a map run on it. All others are quick, and run inline."""

    def __init__(self, background: Executor | None) -> None:
        self._background = background
        self._future: Future[Search | None] | None = None
        self.in_background = False  #: Whether the latest search is.
        self.collected: Search | None = None  #: The latest result.

    @property
    def busy(self) -> bool:
        return self._future is not None

    def start(
        self,
        measurement: Measurement,
        layout: StateLayout,
        region: tuple[float, ...],
        stamp: float,
        motion: Pose,
    ) -> None:
        background = self._background if measurement.searches_map else None

        self.in_background = background is not None

        def run() -> Search | None:
            candidates = measurement.search(layout, region)
            return candidates and Search(candidates, stamp, motion, background is not None)

        if background:
            self._future = background.submit(run)
        else:
            self._finish(run())

    def collect(self) -> Search | None:
        """The result, once, when there is one."""
        if self._future is None or not self._future.done():
            return None
        future, self._future = self._future, None
        self.collected = future.result()
        return self.collected

    def put_back(self, search: Search) -> None:
        """Have `collect` return a background search again. An inline one is simply run again."""
        if search.in_background:
            self.cancel()
            self._finish(search)
            self.in_background = True

    def cancel(self) -> None:
        if self._future:
            self._future.cancel()
        self._future = self.collected = None

    def _finish(self, search: Search | None) -> None:
        self._future = Future()
        self._future.set_result(search)
