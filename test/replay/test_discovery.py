"""One drive, recorded as different robots would have it, gives one result or says what to pass."""

import copy
import math

import numpy as np
import pytest
from replay.bag_making import FORMATS, save, storage_file
from replay.commands import office, refusal, replay, trajectory
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ckis_ros.geometry.se2 import compose, inverse
from ckis_ros.replay.bags.writer import BagWriter
from ckis_ros.simulation import messages
from ckis_ros.simulation.messages import EPOCH, TF_MESSAGE, Message, Record

NAV2_PARAMS = """
amcl:
  ros__parameters: {base_frame_id: base_footprint, odom_frame_id: odom, scan_topic: scan, max_beams: 60}
"""

ACME_SENSOR = """
from ckis_ros.pipeline.inputs.adapter import Adapter

class Notes(Adapter):
    message_type = "acme/msg/Note"

    def convert(self, message, context):
        context.warn(message.text)
"""


def recorded(topics=None, frames=None, **options):
    """The drive, with topics renamed or, if to None, left out, and frames renamed by a function."""
    records = []
    for record in office().records(**{"with_map": False, **options}):
        if topic := (topics or {}).get(record.topic, record.topic):
            message = copy.deepcopy(record.message)
            for stamped in getattr(message, "transforms", [message]) if frames else ():
                stamped.header.frame_id = frames(stamped.header.frame_id)
                if hasattr(stamped, "child_frame_id"):
                    stamped.child_frame_id = frames(stamped.child_frame_id)
            records.append(record._replace(topic=topic, message=message))
    return records


def spaced(name):
    return {topic: f"/{name}{topic}" for topic in ("/scan", "/tf", "/tf_static", "/odom", "/map")}


def mounts_on_tf():
    mounts = office().sensors[0].static_transforms()
    return recorded({"/tf_static": None}) + [
        Record(t, "/tf", TF_MESSAGE, Message(transforms=mounts)) for t in (2, 5)
    ]


def static_tf_and_map_late():
    return [r._replace(time=2.0) if r.topic in ("/tf_static", "/map") else r for r in recorded(with_map=True)]


def link(time, topic, parent, child, pose=(0.0, 0.0, 0.0)):
    transforms = [messages.transform(time, parent, child, pose)]
    return Record(time, topic, TF_MESSAGE, Message(transforms=transforms))


def motion_capture_on_tf(others, frame="world"):
    times = [step.time - 0.1 for step in office().steps()]
    return [link(t, "/tf", frame, "base_footprint", office().truth.at(t)) for t in times] + others


def two_parents():
    records = recorded(frames=lambda frame: frame.replace("footprint", "link"))
    return [*records, link(1.0, "/tf_static", "base_footprint", "base_link", (0.1, 0.0, 0.0))]


ROBOTS = {
    "motion capture and a topic": lambda: motion_capture_on_tf(recorded({"/tf": None}, odom_topic=True)),
    "motion capture as a second parent": lambda: motion_capture_on_tf(recorded()),
    "map as a second parent": lambda: motion_capture_on_tf(recorded(), "map"),
    "odometry recorded late": lambda: [r._replace(time=r.time + 3 * (r.topic == "/tf")) for r in recorded()],
    "two parents": two_parents,
    "static stand-in for odometry": lambda: [
        link(0.0, "/tf_static", "odom", "base_footprint"),
        *recorded({"/tf": None}, odom_topic=True),
    ],
    "namespaced": lambda: recorded(spaced("r1"), lambda frame: "r1/" + frame),
    "leading slashes": lambda: recorded(frames=lambda frame: "/" + frame),
    "base_link": lambda: recorded({"/scan": "/lidar/points"}, lambda f: f.replace("footprint", "link")),
    "own names": lambda: recorded(frames=lambda f: {"odom": "wheels", "base_footprint": "chassis"}.get(f, f)),
    "odometry topic": lambda: recorded({"/tf": None, "/odom": "/base/odometry"}, odom_topic=True),
    "mounts on /tf": mounts_on_tf,
    "static TF recorded late": static_tf_and_map_late,
}


@pytest.fixture
def check(options, baseline, tmp_path):
    def same_as_baseline(bag, *more, options=options):
        summary = replay(bag, tmp_path / "out", *options, *more, "--overwrite")
        assert np.allclose(trajectory(tmp_path / "out"), trajectory(baseline), rtol=0, atol=1e-3)
        assert not summary["dropped"]
        return summary

    return same_as_baseline


@pytest.mark.parametrize("kind", FORMATS)
def test_formats(check, tmp_path, kind):
    check(save(tmp_path / "bag", recorded(), kind))


@pytest.mark.parametrize("robot", ROBOTS)
def test_robots_with_nav2s_stock_names_in_the_params_file(check, tmp_path, robot):
    (tmp_path / "nav2.yaml").write_text(NAV2_PARAMS)
    check(save(tmp_path / "bag", ROBOTS[robot]()), "--params", tmp_path / "nav2.yaml")


@pytest.mark.parametrize("stand_in", [False, True])
def test_without_odometry_the_lidar_supplies_the_motion(options, baseline, tmp_path, stand_in):
    static = Message(transforms=[messages.transform(0, "odom", messages.BASE_FRAME, (0, 0, 0))])
    records = recorded({"/tf": None}) + [Record(0.0, "/tf_static", TF_MESSAGE, static)] * stand_in
    out = tmp_path / "out"
    summary = replay(save(tmp_path / "bag", records), out, *options, "--write-bag")
    assert any("no odometry" in note for note in summary["notes"])
    assert summary["inputs"]["odometry"] is None
    assert np.allclose(trajectory(out), trajectory(baseline), rtol=0, atol=0.03)
    assert "/odom" in (out / "bag" / "metadata.yaml").read_text()


def test_stamps_in_simulated_time(check, tmp_path):
    assert check(save(tmp_path / "bag", recorded(), late=1e8))["first_update_s"] < 0.2


def test_a_lidar_whose_clock_may_differ_is_warned_of(check, tmp_path):
    records = [r._replace(time=r.time + 2 * (r.topic == "/scan")) for r in recorded()]
    assert "/scan is stamped 2.0 s behind" in check(save(tmp_path / "bag", records))["warnings"][0]


def test_the_map_in_the_bag_beside_a_costmap(check, options, tmp_path):
    records = static_tf_and_map_late()
    grid = next(record for record in records if record.topic == "/map")
    records = [r._replace(topic="/floor") if r is grid else r for r in records]
    bag = save(tmp_path / "bag", [*records, grid._replace(topic="/global_costmap/costmap")])
    assert check(bag, options=options[2:])["inputs"]["map"] == "/floor"


@pytest.mark.parametrize("mount_topic", ["/tf_static", "/tf"])
def test_the_mount_and_the_map_from_before_the_start_apply(run, tmp_path, mount_topic):
    records = recorded({"/tf_static": mount_topic}, with_map=True)
    bag, pose = save(tmp_path / "bag", records, late=50), office().truth.at(3)
    window = ("--start", 2.95, "--duration", 2, "--reference", run / "reference.tum")
    summary = replay(bag, tmp_path / "out", "--initial-pose", *pose, *window)
    assert trajectory(tmp_path / "out")[:, 0] - EPOCH == pytest.approx(np.arange(30, 50) / 10, abs=0.05)
    assert summary["errors"]["position_rmse_m"] < 0.02
    assert summary["first_update_s"] == pytest.approx(3, abs=0.06)


def test_a_point_cloud_serves_where_there_is_no_scan(options, tmp_path):
    def as_cloud(record):
        scan = record.message
        angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        points = np.column_stack([scan.ranges * np.cos(angles), scan.ranges * np.sin(angles), 0 * angles])
        fields = [Message(name=axis, offset=4 * i, datatype=7, count=1) for i, axis in enumerate("xyz")]
        cloud = Message(header=scan.header, fields=fields, data=points.astype("<f4").view(np.uint8).ravel())
        vars(cloud).update(height=1, width=len(points), point_step=12, row_step=12 * len(points))
        cloud.is_bigendian = cloud.is_dense = False
        return Record(record.time, "/velodyne/points", "sensor_msgs/msg/PointCloud2", cloud)

    records = [as_cloud(record) if record.topic == "/scan" else record for record in recorded()]
    summary = replay(save(tmp_path / "bag", records, "ros1"), tmp_path / "out", *options, "--write-bag")
    assert summary["inputs"]["cloud0"] == "/velodyne/points"
    assert summary["errors"]["position_rmse_m"] < 0.02


def test_two_robots_need_a_namespace(check, options, tmp_path):
    other = [record for record in recorded(spaced("r2")) if record.time > 3 or "static" in record.topic]
    bag = save(tmp_path / "bag", recorded(spaced("r1")) + other)
    message = refusal(bag, tmp_path / "out", *options)
    assert "/r1/scan, /r2/scan" in message
    assert "-p scan_topic:=" in message
    assert "It has: r1, r2" in refusal(bag, tmp_path / "out", *options, "--namespace", "r3")
    check(bag, "--namespace", "r1")
    check(bag, "-p", "scan_topic:=/r1/scan")


def test_two_robots_on_one_tf_topic(check, tmp_path):
    robots = [recorded({"/scan": f"/{name}/scan"}, lambda f, name=name: f"{name}/{f}") for name in ("a", "b")]
    joins = [messages.transform(0, "map", f"{name}/odom", (0, 0, 0)) for name in "ab"]
    bag = save(
        tmp_path / "bag",
        [Record(0, "/tf_static", TF_MESSAGE, Message(transforms=joins)), *robots[0], *robots[1]],
    )
    assert check(bag, "--namespace", "b")["inputs"]["frames"] == ["map", "b/odom", "b/base_footprint"]


def test_a_missing_mount_can_be_given(check, options, tmp_path):
    bag = save(tmp_path / "bag", recorded({"/tf_static": None}))
    assert "--mount laser X Y Z" in refusal(bag, tmp_path / "out", *options)
    (mount,) = office().sensors[0].static_transforms()
    place, turn = mount.transform.translation, mount.transform.rotation
    yaw = 2 * math.atan2(turn.z, turn.w)
    check(bag, "--mount", "laser", place.x, place.y, place.z, 0, 0, yaw)
    assert "Those are: laser" in refusal(
        save(tmp_path / "whole", recorded()),
        tmp_path / "out",
        *options,
        "--overwrite",
        "--mount",
        "lazer",
        *[0] * 6,
    )
    # Rolled and pitched over is the same as turned about.
    check(bag, "--mount", "laser", place.x, place.y, place.z, math.pi, math.pi, yaw + math.pi)


def test_a_recorded_localizer_is_compared_with_and_not_used(check, tmp_path):
    def correction(time):
        x, y, yaw = office().truth.at(time)
        pose = compose((x + 0.3, y + 0.4, yaw), inverse(office().odom.at(time)))
        return Record(
            time, "/tf", TF_MESSAGE, Message(transforms=[messages.transform(time, "map", "odom", pose)])
        )

    bag = save(tmp_path / "bag", recorded() + [correction(step.time) for step in office().steps()])
    assert check(bag)["recorded_localizer"]["position_rmse_m"] == pytest.approx(0.5, abs=0.02)
    assert check(bag, "--reference", "/tf")["errors"]["position_rmse_m"] == pytest.approx(0.5, abs=0.02)


def test_a_pose_topic_as_the_reference(check, tmp_path):
    def truth(time):
        pose = Message(
            header=messages.header(time, "map"), pose=messages.planar_pose(office().truth.at(time))
        )
        return Record(time, "/mocap", "geometry_msgs/msg/PoseStamped", pose)

    bag = save(tmp_path / "bag", recorded() + [truth(step.time) for step in office().steps()])
    by_file, by_topic = check(bag)["errors"], check(bag, "--reference", "mocap")["errors"]
    assert by_topic["position_rmse_m"] == pytest.approx(by_file["position_rmse_m"], abs=1e-5)


def test_a_reference_in_a_frame_that_static_tf_places(check, tmp_path):
    map_in_world, mocap_in_world = (3.0, -2.0, 0.7), (-1.0, 4.0, 2.0)
    links = [
        messages.transform(0, "world", "map", map_in_world),
        messages.transform(0, "world", "mocap", mocap_in_world),
    ]
    records = [Record(0, "/tf_static", TF_MESSAGE, Message(transforms=links)), *recorded()]
    for step in office().steps():
        seen = compose(inverse(mocap_in_world), compose(map_in_world, office().truth.at(step.time)))
        pose = Message(header=messages.header(step.time, "mocap"), pose=messages.planar_pose(seen))
        records.append(Record(step.time, "/mocap", "geometry_msgs/msg/PoseStamped", pose))
    bag = save(tmp_path / "bag", records)
    by_file, by_topic = check(bag), check(bag, "--reference", "mocap")
    assert by_topic["errors"]["position_rmse_m"] == pytest.approx(
        by_file["errors"]["position_rmse_m"], abs=1e-5
    )
    assert not by_topic["warnings"]


def test_an_initial_pose_in_the_bag(run, tmp_path):
    bag = save(tmp_path / "bag", [*recorded(), messages.initial_pose(2.0, office().truth.at(2.0))])
    options = ("--map", run / "map.yaml", "-p", "auto_relocalize:=false")
    replay(bag, tmp_path / "a", *options)
    assert trajectory(tmp_path / "a")[0, :3] == pytest.approx(
        (EPOCH + 2, *office().truth.at(2)[:2]), rel=0, abs=0.15
    )
    assert replay(bag, tmp_path / "b", *options, "--ignore-initialpose")["published_poses"] == 0


def test_the_option_wins_over_an_initial_pose_from_before_the_first_measurement(check, tmp_path):
    check(save(tmp_path / "bag", [messages.initial_pose(-0.5, (3.0, 3.0, 1.0)), *recorded()]))


@pytest.mark.parametrize("given", [True, False])
def test_a_blind_lidar_never_localizes(options, tmp_path, given):
    records = recorded()
    for record in records:
        if record.topic == "/scan":
            record.message.ranges[:] = math.inf
    summary = replay(save(tmp_path / "bag", records), tmp_path / "out", *(options if given else options[:2]))
    assert summary["verdict"].endswith("Never localized.")
    assert ("it sees nothing" in summary["verdict"], summary["final_status"]) == (given, "waiting")
    assert "odometry alone" in summary["detail"] if given else "blind" in summary["warnings"][0]


@pytest.mark.parametrize("kind", ["sqlite3", "mcap", "ros1"])
def test_a_bag_cut_short_replays_as_far_as_it_goes_and_says_so(options, baseline, tmp_path, kind):
    file = storage_file(save(tmp_path / "bag", recorded(), kind))
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    summary = replay(file, tmp_path / "out", *options)
    poses = trajectory(tmp_path / "out")[:-1]
    assert len(poses) > 20
    assert np.array_equal(poses, trajectory(baseline)[: len(poses)])
    assert "cut short" in summary["warnings"][0]
    assert "cut short" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-p scan_topic:=/front", "LaserScan topics: /scan"),
        ("-p scan_topic:=/tf", "holds tf2_msgs/msg/TFMessage"),
        ("-p scan1:=/rear", "/rear (parameter scan1) has no messages"),
        ("-p odom_topic:=/wheels", "/wheels (parameter odom_topic) has no messages"),
        ("-p base_frame_id:=body", "frames: base_footprint, laser, odom"),
        ("-p odom_frame_id:=wheels", "wheels (parameter odom_frame_id)"),
        ("-p compresion_budget:=0.1", "did you mean compression_budget"),
        ("-p compression_budget:=high", "compression_budget must be"),
        ("--params nowhere.yaml", "nowhere.yaml"),
        ("--reference nowhere.tum", "nowhere.tum is neither a file"),
        ("--start 100", "past the end"),
        ("--start nan", "--start"),
        ("--start 1.03 --duration 0.0001", "no message on /scan"),
        ("--duration -1", "--duration"),
        ("--seed -1", "--seed"),
        ("--initial-pose 0 nan 0", "--initial-pose"),
    ],
)
def test_bad_options_name_the_cause(run, options, tmp_path, arguments, cause):
    assert cause in refusal(run / "bag", tmp_path / "out", *options, *arguments.split())


def test_what_a_bag_lacks_is_named(run, options, tmp_path):
    out = tmp_path / "out"
    assert "--map MAP.yaml" in refusal(run / "bag", out)
    wheelless = save(tmp_path / "a", recorded({"/tf": None}))
    assert "no odometry" in refusal(wheelless, out, *options, "-p", "use_odometry:=true")
    assert "no lidar" in refusal(save(tmp_path / "b", recorded({"/scan": None})), out, *options)
    records = recorded()
    for record in records:
        if record.topic == "/scan":
            record.message.header.stamp.sec += 3600
    assert "ahead of" in refusal(save(tmp_path / "c", records), out, *options)


def test_a_silent_lidar_and_a_clock_that_jumps_back_are_reported(options, tmp_path):
    first = [record for record in recorded() if record.topic != "/scan" or not 1.05 < record.time < 4.95]
    again = [record._replace(time=record.time + 6.1) for record in recorded()]
    summary = replay(save(tmp_path / "bag", first + again), tmp_path / "out", *options)
    assert "/scan was silent for 4.0 s from 1.0 s." in summary["warnings"]
    assert any("jump back once" in warning for warning in summary["warnings"])
    assert summary["errors"]["position_rmse_m"] < 0.02


def test_a_users_own_sensor_with_a_type_that_only_the_bag_defines(options, tmp_path, monkeypatch):
    (tmp_path / "acme_sensor.py").write_text(ACME_SENSOR)
    monkeypatch.syspath_prepend(tmp_path)
    store = get_typestore(Stores.ROS2_JAZZY)
    store.register(get_types_from_msg("std_msgs/Header header\nstring text", "acme/msg/Note"))
    note = store.serialize_cdr(Message(header=messages.header(1.234, ""), text="hello"), "acme/msg/Note")
    with BagWriter(tmp_path / "bag") as bag:
        bag.write("/notes", "acme/msg/Note", messages.nanoseconds(1.234), note, store=store)
        for time, topic, kind, message in recorded():
            bag.write(topic, kind, messages.nanoseconds(time), store.serialize_cdr(message, kind))
    sensor = ("-p", "sensor0:=/notes", "-p", "sensor0_model:=acme_sensor:Notes", "--write-bag")
    assert replay(tmp_path / "bag", tmp_path / "out", *options, *sensor)["warnings"] == ["hello."]


def test_belugas_initial_pose_topic(tmp_path):
    given = messages.initial_pose(0, office().truth.at(0))._replace(topic="/start")
    bag = save(tmp_path / "bag", [given, *recorded(with_map=True)])
    options = "-p", "initial_pose_topic:=start", "-p", "auto_relocalize:=false"
    assert replay(bag, tmp_path / "out", *options)["first_tracking_s"] < 0.2
