"""What the inputs that measure to named points share."""

from ckis_ros.errors import InputError
from ckis_ros.files.landmarks import Position, read_landmarks
from ckis_ros.pipeline.inputs.adapter import Context
from ckis_ros.pipeline.inputs.mounted import MountedAdapter
from ckis_ros.pipeline.spec import ParameterValues


class KnownPointsAdapter(MountedAdapter):
    """The base of adapters that need `landmark_map`."""

    def __init__(self, name: str, parameters: ParameterValues) -> None:
        super().__init__(name, parameters)
        if not parameters.landmark_map:
            raise InputError(f"{name} needs landmark_map: a CSV file of name,x,y[,z] in the map frame")
        self._points = read_landmarks(parameters.landmark_map)

    def look_up(self, noun: str, frame: str, context: Context) -> Position | None:
        """Where a point is. One that is unknown is counted, and named once."""
        name = frame.lstrip("/")
        position = self._points.get(name)
        if position is None:
            context.drop(f"unknown_{noun}", f"Ignoring the {noun} {name!r:.80}, which is not in landmark_map")
        return position
