"""When each point of a cloud was measured. Drivers agree on no name, unit or origin for it."""

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.pipeline.inputs.scan import MAX_DURATION, MIN_DURATION
from ckis_ros.pipeline.results import SECOND

#: Velodyne's is in seconds from the stamp, and Ouster's in nanoseconds. The third is the time itself: in
#: seconds from Hesai and RoboSense, and in nanoseconds from Livox.
TIME_FIELDS = ("time", "t", "timestamp", "time_stamp", "offset_time")


def seconds_from_stamp(field: Array, chosen: Array, stamp: int) -> Floats | None:
    """For the `chosen` of a time field's flat indices. None if they are all the same. Raises InputError.

    A sweep lasts between a millisecond and half a second, which tells the unit.
    """
    times = field.flat[chosen].astype(np.float64)
    first, last = float(times.min()), float(times.max())
    if first == last:
        return None
    unit = next((unit for unit in (1, SECOND) if MIN_DURATION < (last - first) / unit <= MAX_DURATION), None)
    if unit is None:
        raise InputError(
            f"span no sweep of {MIN_DURATION:g} to {MAX_DURATION:g} s, in seconds or in nanoseconds"
        )
    middle = (first + last) / 2 / unit
    zero = min(0.0, stamp / SECOND, key=lambda zero: abs(middle - zero))
    if (
        abs(middle - zero) > MAX_DURATION
    ):  # The lidar has a clock of its own. The stamp is taken for the start.
        zero = float(field[field > first - MAX_DURATION * unit].min()) / unit
    return times / unit - zero
