"""What is known of each kind of sensor: whether it is at work, and whether it is at fault."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ckis_ros.localization.sensors.base import Measurement
from ckis_ros.localization.trust.policy import POLICY


class SensorRecord(NamedTuple):
    stamp: float = -math.inf  #: Of its last reading.
    until: float = -math.inf  #: When it counts as silent.
    tolerance: float = math.inf
    shared_error: tuple[float, ...] | None = None
    #: The probability that it is in a burst of wild readings, if the leading hypotheses are right.
    fault: float = 0.0
    faulty_since: float = math.inf  #: When its readings themselves began to show a fault.
    objection: float = 0.0  #: The nats that it has put against the pose, and not taken back.
    reference_points: frozenset[tuple[float, float]] = (
        frozenset()
    )  #: Those it has measured from; two are enough.

    def heard(self, measurement: Measurement, stamp: float) -> "SensorRecord":
        """After a reading of a working sensor."""
        seconds = stamp - self.stamp if math.isfinite(self.stamp) else 0.0
        points = self.reference_points
        if measurement.reference_points and len(points) < 2:
            points |= measurement.reference_points
        until = max(stamp + max(POLICY.silent_seconds, 3 * seconds), self.until if not seconds else 0.0)
        tolerance, error = measurement.tolerance, measurement.shared_error
        return SensorRecord(stamp, until, tolerance, error, self.fault, math.inf, self.objection, points)

    def failed(self, stamp: float) -> "SensorRecord":
        """After a reading that shows a fault. The sensor has no say meanwhile."""
        return SensorRecord(
            stamp, stamp + POLICY.silent_seconds, fault=1.0, faulty_since=min(self.faulty_since, stamp)
        )


class FaultUpdate(NamedTuple):
    fault: float
    log_ratio: float  #: log p(reading | a hypothesis is right) - log p(reading | elsewhere)


def weigh_agreement(
    record: SensorRecord, measurement: Measurement, stamp: float, agreement: float
) -> FaultUpdate:
    """What an independent reading says, allowing for faults, which come and go as a two-state Markov chain.

    A faulty sensor says the same of every pose. So contradictions first make a fault likely, and count
    against the pose only as that fault becomes unusually long.
    """
    seconds = min(stamp - record.stamp, 1e3)
    onset, lasting = (
        POLICY.faults_per_second * measurement.fault_duration,
        math.exp(-seconds / measurement.fault_duration),
    )
    fault = onset + (record.fault - onset) * lasting
    wild, chance = POLICY.wild_readings, measurement.chance_agreement
    working = ((1 - wild) / chance) ** agreement * (wild / (1 - chance)) ** (1 - agreement)
    ratio = (1 - fault) * working + fault
    return FaultUpdate(fault / ratio, math.log(ratio))


def shared_error(records: Mapping[str, SensorRecord], dof: int) -> tuple[float, ...] | None:
    """For each axis of the pose, the variance that no sensor at work can average away."""
    given = [one.shared_error for one in records.values() if one.shared_error]
    errors = [(*error, 0.0, 0.0, 0.0)[:dof] for error in given]  # A sensor may be written for either space.
    if len(errors) < 2:
        return errors[0] if errors else None
    return tuple(min(filter(None, axis), default=0.0) for axis in zip(*errors, strict=True))
