"""sensor_msgs/NavSatFix."""

import math
from typing import Any

from ckis_ros.errors import InputError
from ckis_ros.localization.sensors.gnss import Fix, receiver_extras
from ckis_ros.pipeline.inputs.adapter import Adapter, Context
from ckis_ros.pipeline.spec import ParameterValues

NO_FIX = -1  #: Of NavSatStatus. -2 means only that the driver has not set it.
MAX_DISTANCE = 100e3  #: Metres from the datum. There the map's plane is 800 m off the ground.


class GnssAdapter(Adapter):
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
        frame = message.header.frame_id
        if not context.has_frame(frame):
            context.warn(
                f"TF has no frame {frame!r:.80}: taking the antenna of {self.name} to be at the base"
            )
            frame = ""
        mount = context.levelled_mount(frame)
        position, antenna = (float(east), float(north)), (mount.item(3), mount.item(7))
        return Fix(self.name, self.columns, position, _covariance(message), antenna)


def _covariance(message: Any) -> tuple[float, float, float] | None:
    """East-east, east-north and north-north, if they are stated."""
    xx, xy, _, _, yy = map(float, message.position_covariance[:5])
    if message.position_covariance_type == 0 or not (0.0 < xx < math.inf and 0.0 < yy < math.inf):
        return None
    return max(xx, 1e-6), xy if xy * xy < 0.999 * xx * yy else 0.0, max(yy, 1e-6)
