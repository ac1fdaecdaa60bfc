"""sensor_msgs/NavSatFix."""

import math
from typing import Any

from ckis_ros.errors import InputError
from ckis_ros.localization.sensors.gnss import Fix, receiver_extras
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.inputs.adapter import Context, Move
from ckis_ros.pipeline.inputs.mounted import MountedAdapter
from ckis_ros.pipeline.spec import ParameterValues

NO_FIX = -1  #: Of NavSatStatus. -2 means only that the driver has not set it.
APPROXIMATED = 1  #: The type of a covariance that was worked out from the dilution of precision.
MAX_DISTANCE = 100e3  #: Metres from the datum. There the map's plane is 800 m off the ground.
MAX_VARIANCE = 1e12  #: Square metres. A larger one stands for "unknown".


class GnssAdapter(MountedAdapter):
    """The input `gnssN`: projects each fix onto the map's plane."""

    message_type = "sensor_msgs/msg/NavSatFix"
    description = "Satellite fixes. Needs `datum`."

    def __init__(self, name: str, parameters: ParameterValues) -> None:
        super().__init__(name, parameters)
        if not parameters.datum:
            raise InputError(
                f"{name} needs the parameter datum: [latitude, longitude, altitude] of the map's origin"
            )
        from pymap3d import geodetic2enu  # Robots without GNSS needn't load it.

        self._project = geodetic2enu  # On WGS 84.
        self.extras = receiver_extras(name)
        self._cos, self._sin = math.cos(parameters.datum_heading), math.sin(parameters.datum_heading)

    def payload(self, message: Any) -> Any:
        return message.latitude, message.longitude

    def expected_change(self, message: Any, move: Move, context: Context) -> float:
        """A receiver may round its fixes, or hold one, within a metre or two standard deviations."""
        xx, _, yy = _covariance(message) or (0.0, 0.0, 0.0)
        antenna = move.of(self._mount(message, context))
        return math.dist(antenna.start[:2], antenna.end[:2]) / max(1.0, 2 * math.sqrt(max(xx, yy)))

    def convert(self, message: Any, context: Context) -> Fix | None:
        latitude, longitude, datum = message.latitude, message.longitude, self.parameters.datum
        if message.status.status == NO_FIX:
            context.drop("no_fix", f"Ignoring messages on {self.name} whose status is NO_FIX")
            return None
        if not (abs(latitude) <= 90 and abs(longitude) <= 360):
            raise InputError("its latitude or longitude is not finite, or is out of range")
        altitude = message.altitude if abs(message.altitude) < 1e4 else datum[2]
        east, north, up = self._project(latitude, longitude, altitude, *datum)
        if math.hypot(east, north, up) > MAX_DISTANCE:
            raise InputError(f"it is over {MAX_DISTANCE / 1e3:.0f} km from the datum {list(datum)}")
        mount, c, s = self._mount(message, context), self._cos, self._sin
        position = float(c * east + s * north), float(c * north - s * east)
        if covariance := _covariance(message):
            ee, en, nn = covariance
            covariance = (
                c * c * ee + 2 * c * s * en + s * s * nn,
                c * s * (nn - ee) + (c * c - s * s) * en,
                s * s * ee - 2 * c * s * en + c * c * nn,
            )
        approximated = message.position_covariance_type == APPROXIMATED
        return Fix(self.name, self.columns, position, covariance, self.lever(mount), approximated)

    def _mount(self, message: Any, context: Context) -> Floats:
        frame = message.header.frame_id
        if not context.has_frame(frame):
            context.warn(
                f"TF has no frame {frame!r:.80}: taking the antenna of {self.name} to be at the base"
            )
            frame = ""
        return self.mount(frame, context)


def _covariance(message: Any) -> tuple[float, float, float] | None:
    """East-east, east-north and north-north, if they are stated."""
    xx, xy, _, _, yy = map(float, message.position_covariance[:5])
    if message.position_covariance_type == 0 or not (0.0 < xx < MAX_VARIANCE and 0.0 < yy < MAX_VARIANCE):
        return None
    least = 1e-6 * max(1.0, xx, yy)  # So that it stays positive when it is rotated.
    return max(xx, least), xy if xy * xy < 0.999 * xx * yy else 0.0, max(yy, least)
