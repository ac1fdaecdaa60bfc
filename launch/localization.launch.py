"""Takes the place of Nav2's localization_launch.py, with the same arguments and params file."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch_ros.actions import LoadComposableNodes
from launch_ros.descriptions import ComposableNode

from ckis_ros.ros.bringup import params_file
from ckis_ros.ros.bringup.actions import TF_REMAPPINGS, Bringup, declare, installed

RVIZ_CONFIG = Path(__file__).parent.parent / "config" / "localization.rviz"
MANAGER = "lifecycle_manager_localization"


def nav2_servers(bringup, clock, respawn):
    """Nav2's map server and lifecycle manager, as processes or in a running container.

    A point cloud with no grid beside it needs no map server.
    """
    maps = bringup.maps()
    servers = []
    if maps.grid or not maps.cloud:
        values = bringup.parameters("map_server") | clock | {"yaml_filename": maps.grid}
        servers.append(("nav2_map_server", "map_server", "MapServer", "map_server", values, respawn))
    manager = bringup.parameters(MANAGER) | clock
    manager |= {
        "autostart": bringup.flag("autostart"),
        "node_names": ["map_server"] * len(servers) + ["amcl"],
    }
    servers.append(("nav2_lifecycle_manager", "lifecycle_manager", "LifecycleManager", MANAGER, manager, {}))
    if not bringup.flag("use_composition"):
        return [
            bringup.node(package, executable, name, values, **options)
            for package, executable, _, name, values, options in servers
        ]
    components = [
        ComposableNode(
            package=package,
            plugin=f"{package}::{plugin}",
            name=name,
            namespace=bringup.namespace or "/",
            parameters=[params_file.write(values)],
            remappings=TF_REMAPPINGS,
        )
        for package, _, plugin, name, values, _ in servers
    ]
    container = f"{bringup.namespace}/{bringup.text('container_name')}"
    return [LoadComposableNodes(target_container=container, composable_node_descriptions=components)]


def start(context):
    bringup = Bringup(context)
    clock = {"use_sim_time": bringup.flag("use_sim_time")}
    # The lifecycle manager waits for ever if a server is not back within its bond_timeout, by default 4 s.
    respawn = {"respawn": bringup.flag("use_respawn"), "respawn_delay": 0.5}
    rviz = bringup.rviz(RVIZ_CONFIG, **clock)
    if bringup.flag("standalone", auto=not installed("nav2_map_server", "nav2_lifecycle_manager")):
        return [
            LogInfo(msg="Running stand-alone, without Nav2's map server and lifecycle manager"),
            bringup.standalone_localizer(clock | {"autostart_node": bringup.flag("autostart")}, **respawn),
            *rviz,
        ]
    maps = bringup.maps()
    overrides = clock | {"autostart_node": False} | ({"map_file": maps.cloud} if any(maps) else {})
    return [bringup.localizer(overrides, **respawn), *nav2_servers(bringup, clock, respawn), *rviz]


def generate_launch_description():
    arguments = [
        ("use_sim_time", "false", "Take the time from /clock"),
        ("autostart", "true", "Configure and activate the nodes"),
        ("use_composition", "False", "Load Nav2's two servers into a running container"),
        ("container_name", "nav2_container", "That container"),
        ("use_respawn", "False", "Restart the localizer or the map server if it dies"),
        ("standalone", "auto", "Do without Nav2's two servers; auto does where they are not installed"),
    ]
    return LaunchDescription(
        [
            *declare("namespace", "map", "grid", "params_file", "log_level", "rviz", "rviz_config"),
            *(
                DeclareLaunchArgument(name, default_value=value, description=text)
                for name, value, text in arguments
            ),
            OpaqueFunction(function=start),
        ]
    )
