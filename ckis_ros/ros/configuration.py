"""Between ROS 2's parameters and the pipeline's."""

import contextlib
import sys
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from ckis_ros.errors import InputError
from ckis_ros.files.params import PATH_PARAMETERS, read_params
from ckis_ros.pipeline.parameters.table import TABLE
from ckis_ros.pipeline.parameters.values import Parameters, is_known, spec_for, unknown_parameter


def declare_parameters(node: Node) -> Parameters:
    """Declares ours on the node, with the values that it was started with. Raises InputError."""
    given = {name: override.value for name, override in node._parameter_overrides.items()}
    given = {name: value for name, value in given.items() if value is not None}
    parameters = Parameters({**given, **_paths_beside_params_files(node, given)})
    declarations = []
    for name in dict.fromkeys([*TABLE, *parameters]):
        if not node.has_parameter(name) and not name.startswith(("/", "qos_overrides")):
            spec, value = spec_for(name), parameters[name]
            # Dynamic typing, so that a whole number serves as a float.
            descriptor = ParameterDescriptor(
                description=spec.description if spec else "", dynamic_typing=True
            )
            declarations.append((name, list(value) if isinstance(value, tuple) else value, descriptor))
    node.declare_parameters("", declarations, ignore_override=True)
    return parameters


def _paths_beside_params_files(node: Node, given: dict[str, Any]) -> dict[str, str]:
    """A relative path in a params file means one beside that file, if there is one, as it does in replay."""
    found = {}
    for flag, file in zip(sys.argv, sys.argv[1:], strict=False):
        if flag != "--params-file" or given.keys().isdisjoint(PATH_PARAMETERS):
            continue
        with contextlib.suppress(InputError):  # The file may be for other nodes only.
            values = read_params(file, node.get_name(), node.get_namespace())
            for name in given.keys() & values.keys() & set(PATH_PARAMETERS):
                path = Path(file).absolute().parent / str(given[name])
                if values[name] == str(path) and path.is_file():
                    found[name] = str(path)
    return found


def requested_changes(requests: list[Parameter]) -> dict[str, Any]:
    """The new values by name. Raises InputError for a name that isn't ours."""
    for request in requests:
        if not is_known(request.name):
            raise InputError(unknown_parameter(request.name))
        if request.value is None:
            raise InputError(f"parameter {request.name} can be changed, but not deleted")
    return {request.name: request.value for request in requests}
