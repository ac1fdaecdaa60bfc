"""The filter of a bag's TF, in its own process over DDS."""

import subprocess
import sys
import time
from pathlib import Path

import rclpy
from geometry_msgs.msg import TransformStamped
from tf2_msgs.msg import TFMessage

from ckis_ros.demo.rig import PATIENCE, loopback_ros
from ckis_ros.ros.interfaces import qos

ROOT = Path(__file__).resolve().parents[2]


def tf_to(*children):
    return TFMessage(transforms=[TransformStamped(child_frame_id=child) for child in children])


def test_all_but_the_transform_to_odom_is_passed_on(tmp_path):
    command = [sys.executable, "-c", "from ckis_ros.ros.bringup.tf_filter import main; main()"]
    command += ["--ros-args", "-p", "odom_frame_id:=wheels"]
    with loopback_ros(tmp_path), subprocess.Popen(command, cwd=ROOT) as process:
        try:
            node = rclpy.create_node("player")
            heard = {}

            def listen(topic, profile):
                def keep(message):
                    heard[topic] = [item.child_frame_id for item in message.transforms]

                node.create_subscription(TFMessage, topic, keep, profile)

            listen("tf", qos(10))
            listen("tf_static", qos(1, latched=True))
            moving = node.create_publisher(TFMessage, "recorded/tf", qos(10))
            static = node.create_publisher(TFMessage, "recorded/tf_static", qos(10, latched=True))
            static.publish(tf_to("laser", "wheels"))
            static.publish(tf_to("camera"))
            deadline = time.monotonic() + PATIENCE
            while "tf" not in heard or "camera" not in heard.get("tf_static", []):
                assert time.monotonic() < deadline
                assert process.poll() is None
                moving.publish(tf_to("/wheels", "base_link"))
                for _ in range(4):
                    rclpy.spin_once(node, timeout_sec=0.05)
        finally:
            process.terminate()
    assert heard == {"tf": ["base_link"], "tf_static": ["laser", "camera"]}
    assert process.returncode == 0
