"""Plays a bag to the localizer in sim time. `ckis replay` is the faster way to a result on disk."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessIO

from ckis_ros.ros.bringup.actions import NO_SAVED_POSE, Bringup, declare
from ckis_ros.ros.bringup.bag_play import play_command

RVIZ_CONFIG = Path(__file__).parent.parent / "config" / "localization.rviz"

#: The localizer logs this when its kernels are compiled. A bag started sooner would be partly missed.
READY = b"Ready to localize"


def start(context):
    bringup = Bringup(context)
    amcl = bringup.parameters("amcl")
    maps = bringup.maps()
    own_map = not maps.cloud and (maps.grid or amcl.get("map_file"))
    command = play_command(
        bringup.path("bag"),
        bringup.namespace,
        rate=bringup.text("rate"),
        loop=bringup.flag("loop"),
        replaced=[amcl.get("map_topic", "map")] if own_map else [],
    )
    rviz = bringup.rviz(RVIZ_CONFIG, use_sim_time=True)
    # With RViz open, the last pose stays on screen after the bag ends.
    unstarted = [
        ExecuteProcess(cmd=command, name="bag", output="screen", on_exit=None if rviz else Shutdown())
    ]

    def play_once_ready(output):
        return unstarted.pop() if unstarted and READY in output.text else None

    localizer = bringup.standalone_localizer({"use_sim_time": True} | NO_SAVED_POSE, on_exit=Shutdown())
    odom_frame = {"odom_frame_id": amcl.get("odom_frame_id", "odom")}
    return [
        *bringup.isolation(),
        RegisterEventHandler(
            OnProcessIO(target_action=localizer, on_stdout=play_once_ready, on_stderr=play_once_ready)
        ),
        localizer,
        bringup.node("ckis_ros", "ckis_tf_filter", "recorded_tf_filter", odom_frame),
        *rviz,
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A rosbag2 folder or storage file"),
            DeclareLaunchArgument("rate", default_value="1.0", description="Speed of playback"),
            DeclareLaunchArgument("loop", default_value="false", description="Play it over and over"),
            *declare("namespace", "map", "params_file", "rviz", "rviz_config", "isolated"),
            OpaqueFunction(function=start),
        ]
    )
