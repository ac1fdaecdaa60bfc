"""What goes wrong with a lidar for a while."""

from dataclasses import dataclass

from ckis_ros.geometry.se2 import Pose


@dataclass(frozen=True)
class Spell:
    """From `at` seconds, for `duration` seconds."""

    at: float
    duration: float

    def holds(self, time: float) -> bool:
        return self.at <= time < self.at + self.duration


class Blackout(Spell):
    """The lidar sends nothing."""


class Blindness(Spell):
    """No beam finds anything."""


class Freeze(Spell):
    """The driver repeats its last ranges under fresh stamps."""


class Garble(Spell):
    """Every range is noise, uniform between the lidar's limits."""


@dataclass(frozen=True)
class Cover(Spell):
    """Something `distance` metres from the lidar hides the first `share` of its beams."""

    share: float = 1.0
    distance: float = 0.2


@dataclass(frozen=True)
class Escort(Spell):
    """A box keeps its place beside the robot. By default it is a forklift that drives just ahead."""

    pose: Pose = (2.1, 0.0, 0.0)  #: Of its centre, on the base.
    length: float = 2.3
    width: float = 1.2


def cabin(at: float, duration: float) -> Escort:
    """A lift's walls close round a robot that is parked."""
    return Escort(at, duration, (0.13, -0.06, 0.0), 2.1, 1.7)
