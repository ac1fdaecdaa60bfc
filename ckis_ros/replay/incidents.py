"""What a reader should know of a recording, beyond what the pipeline drops."""

from collections import Counter
from collections.abc import Iterator, Mapping

from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.pipeline.results import SECOND
from ckis_ros.replay.verdict import DroppedInput, duration, times

#: A topic is silent after this many of its mean periods, if that is more than MIN_SILENCE ns.
SILENT_PERIODS = 10
MIN_SILENCE = 2 * SECOND


class Heartbeat:
    """The longest silence of one topic. Times are record times in ns."""

    def __init__(self, start: int) -> None:
        self._start = self._last = start
        self.beats = 0
        self._longest = (0, start)  # Length and beginning.

    def beat(self, time: int) -> None:
        if time - self._last > self._longest[0]:
            self._longest = (time - self._last, self._last)
        self._last, self.beats = time, self.beats + 1

    def silence(self, stop: int) -> tuple[int, int] | None:
        """Length and beginning, if it is unusually long."""
        length, since = max(self._longest, (stop - self._last, self._last))
        period = (stop - self._start - length) / max(self.beats, 1)
        return (length, since) if length > max(MIN_SILENCE, SILENT_PERIODS * period) else None


class Incidents:
    def __init__(self, topics: list[str], start: int) -> None:
        self.heartbeats = {topic: Heartbeat(start) for topic in topics}
        self.empty_scans = self.clock_jumps = self.map_changes = self.given_poses = 0
        self.used: Counter[str] = Counter()  #: Messages that gave a measurement, by the name of their input.

    def dropped_inputs(self, pipeline: Pipeline, undecodable: Mapping[str, int]) -> list[DroppedInput]:
        """The inputs that had more messages dropped than used."""
        found = []
        for source in pipeline.inputs:
            drops, unread = pipeline.drops_of(source.name), undecodable.get(source.topic, 0)
            used, received = self.used[source.name], self.heartbeats[source.topic].beats
            # A message of several detections may count several drops, and still be used.
            dropped = min(sum(drops.values()), received - used) + unread
            if dropped > used:
                why, _ = Counter({**drops, "it cannot be decoded": unread}).most_common(1)[0]
                found.append(DroppedInput(source.topic, dropped, used, why))
        return found

    def warnings(self, zero: int, stop: int) -> Iterator[str]:
        """`zero` is the bag's first record time, and `stop` the end of the replay."""
        for topic, heartbeat in self.heartbeats.items():
            if silence := heartbeat.silence(stop):
                length, since = silence[0] / SECOND, (silence[1] - zero) / SECOND
                yield f"{topic} was silent for {duration(length)} from {since:.1f} s."
        if self.empty_scans:
            yield f"{self.empty_scans:,} scan{'s' * (self.empty_scans > 1)} had no return within range."
        if self.clock_jumps:
            yield f"The stamps jump back {times(self.clock_jumps)}; rows are in the order recorded."

    def notes(self) -> Iterator[str]:
        if self.given_poses:
            yield (
                f"The bag's initialpose topic set the pose {times(self.given_poses)}, as in the node;"
                " --ignore-initialpose prevents that."
            )
        if self.map_changes:
            yield f"The bag's map changed {times(self.map_changes)}; the report draws the last."
