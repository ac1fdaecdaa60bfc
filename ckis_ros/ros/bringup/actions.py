"""The arguments and actions that the launch files are made of."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ament_index_python import get_packages_with_prefixes
from launch import Action, LaunchContext
from launch.actions import DeclareLaunchArgument, LogInfo, SetEnvironmentVariable, UnsetEnvironmentVariable
from launch.frontend.parse_substitution import parse_substitution
from launch.logging import get_logger
from launch.utilities import perform_substitutions
from launch_ros.actions import Node

from ckis_ros.errors import InputError
from ckis_ros.ros.bringup import params_file
from ckis_ros.ros.bringup.maps import Maps, choose_maps
from ckis_ros.ros.loopback import loopback_environment

#: As in Nav2, each namespace has a TF tree of its own.
TF_REMAPPINGS = [("/tf", "tf"), ("/tf_static", "tf_static")]

#: For a run that is not the robot's own, and must neither read nor replace its saved pose.
NO_SAVED_POSE = {"save_pose_rate": 0.0, "initialize_at_saved_pose": False}

_ARGUMENTS = {
    "namespace": ("", "Namespace of the nodes, their topics and their TF"),
    "map": ("", "Map YAML file, or a .pcd, .ply or .las point cloud"),
    "grid": ("", "Beside a point cloud, the map YAML file that Nav2's map server serves"),
    "params_file": ("", "ROS 2 params file, such as your Nav2 one; by default, none"),
    "log_level": ("info", "Log level of the nodes"),
    "rviz": ("false", "Start RViz"),
    "rviz_config": ("", "RViz config file; by default, the package's"),
    "isolated": ("true", "Stay on 127.0.0.1 in a DDS domain of its own, where no robot can hear it"),
}


def declare(*names: str, **defaults: str) -> list[Action]:
    """Declare arguments that several launch files take; a keyword gives another default."""
    chosen = {name: _ARGUMENTS[name][0] for name in names} | defaults
    return [
        DeclareLaunchArgument(name, default_value=default, description=_ARGUMENTS[name][1])
        for name, default in chosen.items()
    ]


def installed(*packages: str) -> bool:
    return set(packages) <= set(get_packages_with_prefixes())


@dataclass
class Bringup:
    """Reads the launch arguments, and makes nodes from them."""

    context: LaunchContext

    def text(self, name: str) -> str:
        return self.context.launch_configurations.get(name, "")

    def flag(self, name: str, auto: bool | None = None) -> bool:
        """A true-or-false argument. If `auto` is given, the argument may also be "auto", to mean that."""
        meanings = {"true": True, "1": True, "false": False, "0": False, "auto": auto}
        value = meanings.get(self.text(name).lower())
        if value is None:
            raise InputError(f"{name} should be true or false, not '{self.text(name)}'")
        return value

    def path(self, name: str) -> Path | None:
        """An argument that names something on disk, or is empty."""
        if not self.text(name):
            return None
        path = Path(self.text(name)).expanduser().absolute()  # No shell expands the ~ in name:=~/file.
        if not path.exists():
            raise InputError(f"{name}:={self.text(name)} does not exist")
        return path

    @property
    def namespace(self) -> str:
        return params_file.full_namespace(self.text("ros_namespace"), self.text("namespace"))

    def parameters(self, node: str) -> dict[str, Any]:
        """What params_file gives a node, with substitutions such as $(find-pkg-share NAME) made."""
        path = self.path("params_file")
        return params_file.read(path, node, self.namespace, self._substitute) if path else {}

    def _substitute(self, text: str) -> str:
        return perform_substitutions(self.context, parse_substitution(text))

    def maps(self) -> Maps:
        """Those that the arguments name, or else params_file."""
        return choose_maps(
            str(self.path("map") or ""),
            str(self.path("grid") or ""),
            self.parameters("amcl").get("map_file") or "",
            self.parameters("map_server").get("yaml_filename") or "",
        )

    def node(
        self, package: str, executable: str, name: str | None, values: dict[str, Any], **options: Any
    ) -> Node:
        options.setdefault("remappings", TF_REMAPPINGS)
        return Node(
            package=package,
            executable=executable,
            name=name,
            namespace=self.namespace or "/",
            parameters=[params_file.write(values)],
            ros_arguments=["--log-level", self.text("log_level") or "info"],
            output="screen",
            **options,
        )

    def localizer(self, overrides: dict[str, Any], **options: Any) -> Node:
        given = self.parameters("amcl")
        if self.text("params_file") and not given:
            get_logger("ckis_ros").warning(
                f"params_file has nothing for {self.namespace}/amcl: using the defaults"
            )
        return self.node("ckis_ros", "ckis_localizer", "amcl", given | overrides, **options)

    def standalone_localizer(self, overrides: dict[str, Any], **options: Any) -> Node:
        """The localizer with no lifecycle manager or map server."""
        maps = self.maps()
        own_map = {"map_file": maps.cloud or maps.grid} if any(maps) else {}
        return self.localizer({"autostart_node": True} | own_map | overrides, **options)

    def rviz(self, default_config: Path, use_sim_time: bool) -> list[Action]:
        """RViz, if it is asked for, looking at the localizer's own map, lidar and frame."""
        if not self.flag("rviz", auto=installed("rviz2")):
            return []
        if not installed("rviz2"):
            raise InputError("rviz:=true needs the package rviz2, which is not installed")
        amcl = self.parameters("amcl")
        if self.maps().cloud:
            default_config = default_config.with_name("localization_3d.rviz")
        arguments = ["-d", str(self.path("rviz_config") or default_config)]
        if "global_frame_id" in amcl:
            arguments += ["-f", amcl["global_frame_id"].lstrip("/")]
        topics = {"scan": amcl.get("scan0") or amcl.get("scan_topic"), "map": amcl.get("map_topic")}
        topics["points"] = amcl.get("cloud0")
        remappings = TF_REMAPPINGS + [(name, topic) for name, topic in topics.items() if topic]
        values = {"use_sim_time": use_sim_time}
        # RViz runs several nodes, so it is given no name: they would all take it.
        return [self.node("rviz2", "rviz2", None, values, arguments=arguments, remappings=remappings)]

    def isolation(self) -> list[Action]:
        """Unless isolated:=false, keep the processes that follow away from any robot."""
        if not self.flag("isolated"):
            return []
        wanted = loopback_environment()
        changed = {name: value for name, value in wanted.items() if os.environ.get(name) != value}
        exports = " ".join(f"{name}={value}" for name, value in changed.items())
        return [
            *(UnsetEnvironmentVariable(name) for name in os.environ if name not in wanted),
            *(SetEnvironmentVariable(name, value) for name, value in changed.items()),
            LogInfo(msg=f"Running on loopback only. To join from another shell: export {exports}"),
        ]
