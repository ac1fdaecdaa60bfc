"""Maps, poses, services and sensors, in any order and any state."""

import itertools
import struct
from dataclasses import replace

import numpy as np
from nav2_msgs.srv import SetInitialPose
from nav_msgs.msg import OccupancyGrid
from ros.robot import office, pose_of, seconds

from ckis_ros.files.maps import write_map
from ckis_ros.localization.maps.occupancy import OCCUPIED, UNKNOWN
from ckis_ros.ros.interfaces import qos
from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.motion import drive
from ckis_ros.simulation.run import Simulation


def test_pose_map_and_scans_may_come_in_any_order(new_robot):
    for order in itertools.permutations(("pose", "map", "scans")):
        robot = new_robot()
        robot.launch({"auto_relocalize": False})
        robot.join()
        for arrival in order:
            if arrival == "scans":
                robot.drive(0.3)
            else:
                getattr(robot, f"send_{arrival}")()
        robot.drive_until_tracking()
        assert robot.stop() == 0


def test_it_says_what_it_waits_for(robot):
    robot.launch()
    robot.join()
    missing = robot.diagnostics()[1]["missing"]
    assert all(words in missing for words in ("a map on map", "odom → base_footprint", "scan0 (scan)"))
    unlatched = robot.node.create_publisher(OccupancyGrid, "map", 1)
    robot.drive(0.3, without=["/tf_static"])
    robot.wait_for_log(f"publishes /{robot.namespace}/map with incompatible QoS")
    robot.node.destroy_publisher(unlatched)
    robot.send_map()
    robot.drive(1.5)
    robot.wait_for_log("the transform base_footprint → laser")


def test_an_initial_pose_is_taken_once_from_any_kind_of_publisher(robot):
    robot.launch()
    robot.join()
    pose = robot.transmitter.convert(robot.true_pose())
    profiles = qos(1), qos(1, latched=True), qos(1, reliable=False)
    publishers = [robot.node.create_publisher(type(pose), "initialpose", profile) for profile in profiles]

    def taken():
        return robot.log.count("Setting the pose")

    def send(publisher):
        before = taken()
        robot.wait_for(lambda: publisher.get_subscription_count() == 2, "both subscriptions")
        publisher.publish(pose)
        robot.wait_for(lambda: taken() > before, "the pose to be taken")

    for publisher in publishers[:2] * 2:
        send(publisher)
    robot.diagnostics()
    robot.diagnostics()  # By now any copies have come.
    assert taken() == 4
    robot.wait_for(lambda: publishers[2].publish(pose) or taken() > 4, "a best-effort pose to be taken")
    assert "incompatible" not in robot.log


def test_a_larger_map_is_swapped_in_unless_only_the_first_counts(robot):
    def grown(cells):
        grid = robot.simulation.map
        origin = grid.origin[0] - cells * grid.resolution, grid.origin[1] - cells * grid.resolution, 0.0
        return replace(grid, cells=np.pad(grid.cells, cells, constant_values=UNKNOWN), origin=origin)

    robot.localize()
    robot.send_map(grown(100))
    robot.drive(2)
    assert robot.set(first_map_only=True).successful
    robot.send_map(worlds.hall().map(), wait=False)
    robot.drive(3)
    assert robot.log.count("Using a map") == 2
    assert robot.statuses() == ["waiting", "tracking"]
    assert robot.error() < 0.03


def test_global_localization_needs_free_space_and_uses_the_newest_map(new_robot):
    elsewhere = worlds.office().placed((200.0, 100.0, 0.0))
    robot = new_robot(Simulation(elsewhere, drive(elsewhere.route, duration=60)), listen=["particle_poses"])
    robot.launch({"auto_relocalize": False})
    robot.join()
    robot.call("reinitialize_global_localization")
    assert "there is no map" in robot.log
    old = office().map
    robot.send_map(replace(old, cells=np.full_like(old.cells, OCCUPIED)))
    robot.call("reinitialize_global_localization")
    assert "no free cell" in robot.log

    robot.send_map(old)
    robot.send_map()
    robot.call("reinitialize_global_localization")
    robot.drive_until_tracking()
    assert min(pose.position.x for array in robot.messages("particle_poses") for pose in array.poses) > 150


def test_a_kidnapping_withholds_the_transform_until_a_pose_is_set(new_robot):
    world = worlds.office()
    truth = drive(world.route, duration=3).then(drive(world.route, duration=60, start=25))
    robot = new_robot(Simulation(world, truth))
    robot.localize({"auto_relocalize": False})
    robot.drive_until(lambda: robot.status == "lost")
    lost = robot.time
    robot.drive(1)
    entry, _ = robot.diagnostics()
    assert entry.level == entry.ERROR
    assert seconds(robot.last("amcl_pose")) <= lost < 5
    assert seconds(robot.corrections()[-1]) <= lost + 1.0

    robot.call("request_nomotion_update")
    pose = robot.transmitter.convert(robot.true_pose())
    pose.header.frame_id = "odom"
    robot.call("set_initial_pose", SetInitialPose, pose=pose)
    assert "Dropped an initial pose" in robot.log
    pose.header.frame_id = "map"
    robot.call("set_initial_pose", SetInitialPose, pose=pose)
    robot.drive_until_tracking()


def test_silence_and_bad_messages(robot):
    robot.localize({"sensor_timeout": 0.5})
    robot.drive_until(lambda: robot.status == "waiting", without=["/scan"])
    assert "scan0" in robot.diagnostics()[1]["missing"]
    robot.drive_until_tracking()

    robot.set_clock(robot.time + 0.1)  # Now everything stops but the clock.
    robot.diagnostics()
    robot.set_clock(robot.time + 5)
    robot.wait_for(lambda: robot.status == "waiting", "the status")
    robot.drive_until_tracking()

    robot.transmitter.publisher("/tf", "").publish(b"\x00\x01\x00\x00\xff\xff\xff\x7f")
    wild = messages.transform(robot.time + 0.001, "odom", "base_footprint", (float("nan"), 1e256, 0.0))
    robot.transmitter.send(
        messages.Record(0.0, "/tf", messages.TF_MESSAGE, messages.Message(transforms=[wild]))
    )
    robot.transmitter.publisher("/initialpose", "").publish(b"\x00\x01\x00\x00\x00\x00\x00\x00")
    big_endian = b"\0\0\0\0" + struct.pack(">IiII4sI4s4x7d", 1, 0, 0, 4, b"arm\0", 4, b"tip\0", *[0] * 6, 1)
    robot.transmitter.publisher("/tf", "").publish(big_endian)  # Rare, but not bad.
    robot.drive_until_tracking()
    values = robot.diagnostics()[1]
    assert (values["dropped_malformed"], values["dropped_invalid_transform"]) == ("2", "1")


def test_a_looped_recording_tracks_again(robot):
    robot.localize()
    robot.drive(12)
    robot.rewind()
    count = len(robot.heard["amcl_pose"])
    robot.drive(5)
    second_pass = [pose for pose in robot.messages("amcl_pose", count) if seconds(pose) < 6]
    assert "Time jumped back" in robot.log
    assert len(second_pass) > 40
    assert max(map(robot.error, second_pass)) < 0.05


def test_map_file_and_odometry_topic(new_robot, tmp_path):
    robot = new_robot(listen=["map"])
    write_map(tmp_path / "office.yaml", robot.simulation.map)
    (tmp_path / "params.yaml").write_text("/**:\n  ros__parameters:\n    map_file: office.yaml\n")
    robot.rewind(odom_topic=True)
    robot.launch({"odom_topic": "odom"}, ["--params-file", str(tmp_path / "params.yaml")])
    robot.join()
    robot.connect("/odom")
    robot.drive_until(lambda: robot.status == "tracking" and robot.heard["amcl_pose"], without=["/tf"])
    assert robot.error() < 0.05  # Found by a search.
    published, expected = robot.last("map"), robot.simulation.map
    assert np.array_equal(np.reshape(published.data, (published.info.height, -1)), expected.cells)
    assert (published.info.origin.position.x, published.info.origin.position.y) == expected.origin[:2]


def test_two_robots_keep_apart(new_robot):
    world = worlds.office()
    robots = [new_robot(Simulation(world, drive(world.route, duration=30, start=start))) for start in (0, 20)]
    for robot in robots:
        robot.launch()
    for robot in robots:
        robot.join()
        robot.send_map()
        robot.send_pose()
    for robot in robots * 2:
        robot.drive_until_tracking()
    first, second = (pose_of(robot.last("amcl_pose")) for robot in robots)
    assert np.hypot(first[0] - second[0], first[1] - second[1]) > 3
    assert len({robot.diagnostics()[0].name for robot in robots}) == 2
