"""Each lidar's calibration: how its scans are timed, given what is known so far."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ckis_ros.errors import InputError
from ckis_ros.localization.belief import Belief
from ckis_ros.localization.calibration.comparison import Comparison, Findings
from ckis_ros.localization.calibration.direction import DIRECTIONS, SweepDirection
from ckis_ros.localization.calibration.hand_eye import Estimated
from ckis_ros.localization.motion.odometer import Odometer
from ckis_ros.localization.sensors.base import Measurement
from ckis_ros.localization.sensors.lidar2d.model import ScanOnMap
from ckis_ros.localization.sensors.lidar2d.scan import Scan, Sweep, Timing

_SKEWED = 0.1  # Radians during a sweep, from which a scan that is left as it is looks like another scene.
_NEGLIGIBLE = 0.005  # Seconds. An offset this near to a usual one is taken to be that one.


class LidarCalibration(NamedTuple):
    direction: SweepDirection = SweepDirection()
    comparison: Comparison = Comparison()
    sweep: Sweep = Sweep()  #: As the message had it, when `timing` was chosen.
    timing: Timing | None = None  #: None until the first scan.

    def best_timing(self, scan: Scan) -> Timing:
        """With nothing known, every beam of a LaserScan is taken at its stamp, which is no correction at all.

        Most drivers stamp the start of the sweep or its end. The offset is a mean of those two, weighted by
        their likelihoods, until the motion contradicts both.
        """
        sweep, direction = scan.sweep, self.direction.leader
        if direction is None:
            direction = 1 if sweep.timed else 0
        usual = (0.0,) if sweep.timed else (0.0, 1.0)
        if self.direction.leader == 0 and sweep.duration:  # All points hold at the stamp.
            usual = (sweep.middle / sweep.duration,)
        if scan.path is None:  # There is no other clock. A message that is right so far is believed.
            return Timing(direction, 0.0 if direction == 1 else sum(usual) / len(usual))
        if not (offset := self.comparison.offset):
            return Timing(direction, sum(usual) / len(usual))
        misses = {phase: abs(offset.value + phase * sweep.duration) for phase in usual}
        weights = {
            phase: math.exp(-((miss / (offset.sigma + _NEGLIGIBLE)) ** 2) / 2)
            for phase, miss in misses.items()
            if miss < 3 * offset.sigma + _NEGLIGIBLE
        }
        if not weights:
            return Timing(direction, 0.0, offset.value)
        return Timing(
            direction, sum(phase * weight for phase, weight in weights.items()) / sum(weights.values())
        )


_UNKNOWN = LidarCalibration()


class Calibration(NamedTuple):
    """It is never changed: a scan that teaches something makes a new one."""

    lidars: Mapping[str, LidarCalibration] = {}  #: By source.

    def timed(self, reading: Measurement | None, source: str) -> Measurement | None:
        """The reading, with its lidar's timing if it is a sweep.

        A scan that gives no times for its beams is left as it is, and gives the pose at which it was taken.
        """
        if not (isinstance(reading, Scan) and reading.sweep.duration):
            return reading
        lidar = self.lidars.get(source, _UNKNOWN)
        return reading.with_timing(lidar.timing or lidar.best_timing(reading))

    def is_skewed(self, scan: Measurement | None, source: str) -> bool:
        """Whether the wheels turned far during a sweep whose direction is still unknown."""
        if not (isinstance(scan, ScanOnMap) and scan.scan.path and scan.scan.timing.direction == 0):
            return False
        first, last = scan.scan.ends(1, None)
        return (
            self.lidars.get(source, _UNKNOWN).direction.leader is None and abs(last[2] - first[2]) > _SKEWED
        )

    def after(
        self, scan: Measurement | None, source: str, odometer: object, belief: Belief | None
    ) -> "Calibration":
        """Learn from a usable measurement, which has led to `odometer` and `belief`."""
        if not (isinstance(scan, ScanOnMap) and isinstance(odometer, Odometer)):
            return self
        lidar, stamp = self.lidars.get(source, _UNKNOWN), odometer.stamp
        direction, comparison = lidar.direction, lidar.comparison
        if belief and stamp >= direction.due and scan.scan.sweep.duration:
            x, y, yaw = belief.mixture.means[0, :3].tolist()
            direction = direction.after(scan, (x, y, yaw), stamp)
        if odometer.wheels and comparison.is_due(stamp, odometer.pose):
            last = odometer.scans.get(source)
            if last and last.stamp == stamp and last.matched:
                comparison = comparison.after(scan, stamp, odometer.pose, odometer.wheels.pose)
        if direction is lidar.direction and comparison is lidar.comparison and lidar.timing:
            return self
        new = LidarCalibration(direction, comparison, scan.scan.sweep, lidar.timing)
        if (
            not new.timing
            or direction.leader != lidar.direction.leader
            or comparison.fit is not lidar.comparison.fit
        ):
            new = new._replace(timing=new.best_timing(scan.scan))
        return Calibration({**self.lidars, source: new})

    def restarted(self) -> "Calibration":
        """For when time starts afresh."""
        return Calibration(
            {
                source: lidar._replace(
                    direction=lidar.direction._replace(due=-math.inf),
                    comparison=lidar.comparison.restarted(),
                )
                for source, lidar in self.lidars.items()
            }
        )

    def export(self) -> dict[str, Any]:
        """Each lidar's timing, as plain JSON values. A mount is judged afresh: TF may have been mended."""
        exported = {}
        for source, lidar in self.lidars.items():
            direction, offset = lidar.direction.leader, lidar.comparison.findings.offset
            if direction is not None or offset:
                exported[source] = {"direction": direction, "offset": offset and list(offset)}
        return exported

    def recalling(self, exported: Any) -> "Calibration":
        """With the lidars of an `export` that have yet to be heard. Raises InputError."""
        try:
            recalled = {source: _recall(**values) for source, values in exported.items()}
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"the lidars' saved timing is malformed ({error})") from error
        return Calibration({**recalled, **self.lidars})


def _recall(direction: int | None, offset: list[float] | None) -> LidarCalibration:
    found = Estimated(*map(float, offset)) if offset else None
    if direction not in (None, *DIRECTIONS) or (
        found and not (abs(found.value) < 1e3 and 0 < found.sigma < 1)
    ):
        raise ValueError("a value is out of range")
    presumed = SweepDirection() if direction is None else SweepDirection.presumed(direction)
    return LidarCalibration(presumed, Comparison(Findings(found)))
