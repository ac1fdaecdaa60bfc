"""What an IMU gives, and what becomes known of it."""

from typing import NamedTuple

from ckis_ros.numerics.arrays import Floats

Vector = tuple[float, ...]  #: Along or about the base's x, y and z.


class ImuSamples(NamedTuple):
    """An IMU's readings from about a second before a scan to the end of its sweep, in the base's axes."""

    times: Floats  #: (n,): seconds from the scan's stamp, ascending.
    rates: Floats  #: (n, 3): rad/s.
    forces: Floats  #: (n, 3): specific force in m/s² or in g. Zeros if it has no accelerometer.
    lever: Floats  #: (3,): its position on the base.


class ImuFindings(NamedTuple):
    in_use: bool  #: Whether it foretells the motion better than the lidar does alone.
    in_g: bool  #: Whether its accelerations are in g, as Livox's are.
    gyro_bias: Vector  #: rad/s.
    force_bias: Vector  #: m/s².
    mount_error_deg: float | None  #: The angle by which TF has it turned, once the motion has shown that,
    mount_axis: Vector  #: and about what.
    time_offset_s: float | None  #: To add to its stamps to match the lidar's.
    fault: str  #: A sentence that says what is wrong with it, if anything is.
