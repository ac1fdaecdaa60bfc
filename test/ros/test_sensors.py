"""Every kind of input, through the node."""

from itertools import takewhile

import numpy as np
import pytest
from ros.robot import seconds
from sensor_msgs.msg import PointField

from ckis_ros.simulation import worlds
from ckis_ros.simulation.beacons import DATUM, Detector, PoseSource, Radio, Receiver
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.messages import Message
from ckis_ros.simulation.motion import drive
from ckis_ros.simulation.run import Simulation

WORLD = worlds.office()
TRUTH = drive(WORLD.route, duration=60)
X, Y, _ = TRUTH.at(0)
POINTS = {"a": (X - 2, Y - 3, 1.0), "b": (X + 4, Y - 2, 2.0), "c": (X + 2, Y + 3, 1.5)}


def play_until_all_are_used(robot, records):
    """In real time, until the node tracks and misses none of its inputs. Gives its diagnostics."""
    robot.wait_for_log("Ready to localize")

    def ours():
        entries = [array.status[0] for array in robot.messages("/diagnostics", -1)]
        return {pair.key: pair.value for entry in entries for pair in entry.values}

    def until_settled():
        for record in records:
            if record.time > 3 and ours().get("status") == "tracking" and not ours()["missing"]:
                return
            yield record
        pytest.fail(f"The simulation ran out. The node's log:\n{robot.log}")

    robot.play(until_settled())
    return ours()


def test_ranges_landmarks_gnss_and_poses_localize_with_no_map(new_robot, tmp_path):
    sensors = (
        Radio(anchors=POINTS, delay=0.2),
        Detector(landmarks=POINTS, reach=50),
        Receiver(),
        PoseSource(),
    )
    robot = new_robot(Simulation(WORLD, TRUTH, sensors))
    rows = (",".join(map(str, (name, *position))) for name, position in POINTS.items())
    (tmp_path / "points.csv").write_text("\n".join(rows))
    inputs = {"range0": "ranges", "landmark0": "detections", "gnss0": "fix", "pose0": "pose"}
    site = {"landmark_map": tmp_path / "points.csv", "datum": DATUM, "pose0_frame": "marker"}
    robot.launch({**inputs, **site, "use_sim_time": False})
    values = play_until_all_are_used(robot, robot.simulation.records(with_map=False))
    assert robot.error() < 0.2
    assert "dropped_malformed" not in values


def test_detections_on_tf_localize_and_nothing_else_there_is_dropped(new_robot, tmp_path):
    robot = new_robot(Simulation(WORLD, TRUTH, (Detector(landmarks=POINTS, reach=50, topic="/tf"),)))
    rows = (",".join(map(str, (name, *position))) for name, position in POINTS.items())
    (tmp_path / "points.csv").write_text("\n".join(rows))
    robot.launch({"landmark0": "/tf", "landmark_map": tmp_path / "points.csv", "use_sim_time": False})
    values = play_until_all_are_used(robot, robot.simulation.records(with_map=False))
    assert robot.error() < 0.2
    assert {name for name in values if name.startswith("dropped_")} <= {"dropped_starting"}


def test_the_transform_stays_valid_while_no_tag_is_in_view_until_the_pose_is_unsure(new_robot, tmp_path):
    robot = new_robot(Simulation(WORLD, TRUTH, (Detector(landmarks=POINTS, reach=50),)))
    rows = (",".join(map(str, (name, *position))) for name, position in POINTS.items())
    (tmp_path / "points.csv").write_text("\n".join(rows))
    robot.launch({"landmark0": "detections", "landmark_map": tmp_path / "points.csv", "use_sim_time": False})
    records = robot.simulation.records(with_map=False)
    play_until_all_are_used(robot, records)

    def drive_blind(duration):
        """Gives the time until which map→odom is valid, less the time now."""
        odometry = (record for record in records if record.topic == "/tf")
        end = next(odometry).time + duration
        robot.play(takewhile(lambda record: record.time < end, odometry))
        heard = [link for message in robot.messages("/tf") for link in message.transforms]
        newest = {link.header.frame_id: seconds(link) for link in heard}
        return newest["map"] - newest["odom"]

    assert drive_blind(3) > 0
    assert robot.set(alpha3=1e5).successful  # Wheels that are good for nothing.
    assert drive_blind(2) < 0
    robot.wait_for(lambda: robot.status == "lost", "the status lost")
    assert "Event lost at" in robot.log
    assert "max_position_sigma" in robot.diagnostics()[1]["event_1"]


def as_cloud(record):
    scan = record.message
    beams = np.flatnonzero(np.isfinite(scan.ranges))
    flat = scan.ranges[beams] * np.exp(1j * (scan.angle_min + scan.angle_increment * beams))
    points = np.column_stack([flat.real, flat.imag, np.zeros(len(beams))]).astype("<f4")
    fields = [
        Message(name=n, offset=4 * i, datatype=PointField.FLOAT32, count=1) for i, n in enumerate("xyz")
    ]
    layout = {"height": 1, "width": len(points), "point_step": 12, "row_step": points.nbytes}
    data = points.view(np.uint8).ravel()
    cloud = Message(header=scan.header, fields=fields, is_bigendian=False, is_dense=True, data=data, **layout)
    return record._replace(type="sensor_msgs/msg/PointCloud2", message=cloud)


def test_a_cloud_and_a_scan_track_together(new_robot):
    rear = Lidar(topic="/points", frame="rear", pose=(-0.2, 0.0, 3.0), phase=0.06)
    robot = new_robot(Simulation(WORLD, TRUTH, (Lidar(), rear)))
    robot.launch({"cloud0": "points", "use_sim_time": False})
    records = (
        as_cloud(record) if record.topic == "/points" else record for record in robot.simulation.records()
    )
    values = play_until_all_are_used(robot, records)
    assert robot.error() < 0.05
    assert "dropped_malformed" not in values
