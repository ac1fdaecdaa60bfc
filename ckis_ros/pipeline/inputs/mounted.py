"""What the inputs that work in either pose space share."""

from ckis_ros.geometry.space import SPACE
from ckis_ros.localization.sensors.mounted import Point
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.inputs.adapter import Adapter, Context
from ckis_ros.pipeline.spec import ParameterValues


class MountedAdapter(Adapter):
    """The base of adapters whose sensor is somewhere on the robot."""

    def __init__(self, name: str, parameters: ParameterValues) -> None:
        super().__init__(name, parameters)
        self.in_space = parameters.space is SPACE

    def mount(self, frame: str, context: Context) -> Floats:
        """(4, 4). A planar state lacks the base's tilt, so there the mount is levelled by odometry's."""
        return context.mount(frame) if self.in_space else context.levelled_mount(frame)

    def lever(self, mount: Floats) -> Point:
        """A mount's position, as the sensor models take it."""
        x, y = mount.item(0, 3), mount.item(1, 3)
        return (x, y, mount.item(2, 3)) if self.in_space else (x, y)
