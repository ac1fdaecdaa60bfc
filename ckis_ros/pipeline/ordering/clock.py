"""The pipeline's own time, told by the stamps of its inputs. Stamps are nanoseconds."""

from collections.abc import Hashable

from ckis_ros.pipeline.results import SECOND

CLOCK_JUMP = SECOND  #: A stamp further than this behind the newest is not merely out of order.
JUMP_SAMPLES = 3  #: So many such stamps in a row mean that the clock has jumped back.


class Clock:
    """Says what time it is, and notices when time starts over, as when a bag loops or a simulator resets.

    Any input feeds it: measurements, and motion, which is whatever measurements wait for (odometry).
    Where there is motion it alone can show a jump, because a sensor's old stamps may be only a backlog.
    """

    def __init__(self) -> None:
        self.epoch = 0  #: How often time has jumped back.
        self.jumped_to: int | None = None  #: Set from when a jump is noticed until `start_epoch`.
        self._motion: int | None = None  # Trails by a sample, as the newest may be wild.
        self._measured = -1
        self._newest: dict[Hashable, int] = {}  # By input.
        self._behind = 0  # Measurements in a row that were far behind their own input's newest.

    @property
    def now(self) -> int:
        """The time by which silence is judged, or -1."""
        motion = self._motion
        return motion if motion is not None and motion > self._measured else self._measured

    def on_motion(self, newest: int, previous: int, started_over: bool) -> None:
        """Take the last two stamps of motion.

        `started_over`: whether its history has just begun afresh, after JUMP_SAMPLES old stamps.
        """
        self._motion = previous
        if newest < self._measured - (0 if started_over else CLOCK_JUMP):
            self.jumped_to = newest

    def on_measurement(self, source: Hashable, stamp: int) -> None:
        """Take the stamp of a measurement that no longer waits for motion."""
        if stamp > self._newest.get(source, -1):
            self._newest[source] = stamp
        if stamp >= self._measured:
            self._measured, self._behind = stamp, 0

    def on_too_old(self, source: Hashable, stamp: int) -> None:
        """Take the stamp of a measurement that came too late to use."""
        if self._motion is None and stamp < self._newest.get(source, -1) - CLOCK_JUMP:
            self._behind += 1
            if self._behind >= JUMP_SAMPLES:
                self.jumped_to = stamp

    def start_epoch(self) -> None:
        """After a jump: forget the measurements' stamps."""
        self.epoch += 1
        self.jumped_to, self._measured, self._behind = None, -1, 0
        self._newest.clear()
