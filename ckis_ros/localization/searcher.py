"""Runs one search at a time, and sets what it finds beside what was known."""

from collections.abc import Sequence
from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.se2 import between
from ckis_ros.localization.hypothesis import Hypothesis, overlapping, settle
from ckis_ros.localization.motion import Step
from ckis_ros.localization.odometry import Reading
from ckis_ros.localization.sensors.base import Found, Measurement, Verdict
from ckis_ros.localization.settings import Settings
from ckis_ros.localization.update import Occasion, Updater


class Search(NamedTuple):
    found: Found
    reading: Reading  #: Odometry at the measurement that was searched for.
    leader: Hypothesis | None  #: At that time.
    verdict: Verdict | None  #: What that measurement said of it.
    scanned: bool  #: The places are a lidar's matches, and not a cover of all that a reading allows.

    def places_at(self, now: Reading, updater: Updater, occasion: Occasion, shift: float) -> list[Hypothesis]:
        """The places found, moved by odometry since and updated, with `shift` added to their log masses."""
        steps = [Step(between(self.reading.pose, now.pose), max(now.stamp - self.reading.stamp, 0.0))]
        found = self.found.hypotheses
        places = [updater.absorb(place, steps, occasion)[0].hypothesis for place in found]
        if self.scanned:
            masses = [place.log_mass for place in found]
        else:  # A cover's places are told apart only by the update.
            best = max(one.log_mass for one in places)
            masses = [one.log_mass - best for one in places]
        return [one._replace(log_mass=mass + shift) for one, mass in zip(places, masses, strict=True)]


class Searcher:
    def __init__(self, background: Executor | None) -> None:
        self._background = background
        self._future: Future[Search | None] | None = None
        self.collected: Search | None = None  #: The latest result.

    @property
    def busy(self) -> bool:
        return self._future is not None

    def start(
        self, measurement: Measurement, settings: Settings, reading: Reading, leader: Hypothesis | None
    ) -> None:
        def run() -> Search | None:
            found = measurement.search(settings)
            verdict = measurement.judge(leader.mean) if found and leader else None
            return found and Search(found, reading, leader, verdict, measurement.repeats)

        if (
            self._background and measurement.repeats
        ):  # The others are quick, and must not keep a scan waiting.
            self._future = self._background.submit(run)
        else:
            self._future = Future()
            self._future.set_result(run())

    def collect(self) -> Search | None:
        """The result, once, when there is one."""
        if self._future is None or not self._future.done():
            return None
        future, self._future = self._future, None
        self.collected = future.result()
        return self.collected

    def put_back(self, search: Search) -> None:
        """Have `collect` return a background search again. An inline one is simply run again."""
        if self._background and search.scanned:
            self.cancel()
            self._future = Future()
            self._future.set_result(search)

    def cancel(self) -> None:
        if self._future:
            self._future.cancel()
        self._future = self.collected = None


def admit(
    known: Sequence[Hypothesis], places: Sequence[Hypothesis], worth: float, join: bool
) -> list[Hypothesis]:
    """Each place found proves a known hypothesis, counting for `worth`, or may `join` them."""
    means, covariances = np.array([one.mean for one in places]), np.array([one.covariance for one in places])
    new = np.full(len(places), join)
    hypotheses = []
    for one in known:
        same = np.flatnonzero(overlapping(means, covariances, one.mean, one.covariance, 2.0))
        if len(same):
            place, new[same] = places[same[0]], False
            proof = max(one.proof + worth * place.proof, place.proof, 0.0)
            hypotheses.append(one._replace(log_mass=max(one.log_mass, place.log_mass), proof=proof))
        else:
            hypotheses.append(one._replace(proof=0.0))
    return settle([*hypotheses, *(place for place, is_new in zip(places, new, strict=True) if is_new)])
