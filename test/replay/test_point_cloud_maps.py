"""`ckis replay` and `ckis sweep` with six degrees of freedom."""

import json
import re
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from replay.bag_making import save, typestore
from replay.commands import LIDAR, building, ckis, refusal, replay, rows, trajectory
from replay.test_browser import browse
from replay.test_report import embedded, unpacked
from rosbags.highlevel import AnyReader
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from ckis_ros.geometry import rigid, se3
from ckis_ros.replay.bags import codec
from ckis_ros.replay.bags.bag import Bag
from ckis_ros.replay.job import Job
from ckis_ros.replay.report import pictures
from ckis_ros.replay.wiring import wire
from ckis_ros.simulation import messages
from ckis_ros.simulation.messages import EPOCH, Message, Record
from ckis_ros.simulation.spatial import drivers, worlds
from ckis_ros.simulation.spatial.lidar import Lidar, NonRepeating

LIVOX = Lidar("/livox/lidar", "livox_frame", pattern=NonRepeating(firings=500), driver="livox_custom")


@cache
def records():
    return list(building().records())


def start(mount=rigid.IDENTITY):
    x, y, yaw, z, roll, pitch = se3.from_rigid(rigid.multiply(building().truth.at(0), mount))
    return x, y, z, roll, pitch, yaw


def errors(out, mount=rigid.IDENTITY):
    """Of trajectory.tum from the true frame at `mount`: offsets (n, 3), and angles (n,) in degrees."""
    poses = trajectory(out)
    truth = np.array([rigid.multiply(building().truth.at(stamp - EPOCH), mount) for stamp in poses[:, 0]])
    turns = Rotation.from_quat(poses[:, 4:]) * Rotation.from_quat(truth[:, 3:]).inv()
    return poses[:, 1:4] - truth[:, :3], np.degrees(turns.magnitude())


def assert_tracks(out, mount=rigid.IDENTITY, least=15):
    offsets, angles = errors(out, mount)
    assert len(angles) >= least
    assert np.linalg.norm(offsets, axis=1).max() < 0.15
    assert angles.max() < 1.5


def copied(topic, to, frame=None):
    """The records of a topic, on another."""
    copies = [deepcopy(record)._replace(topic=to) for record in records() if record.topic == topic]
    for record in copies if frame else ():
        record.message.header.frame_id = frame
    return copies


def bag_of(folder, *streams, kind="mcap"):
    return save(folder / "bag", sorted((r for stream in streams for r in stream), key=lambda r: r.time), kind)


def wired(bag, *overrides, **options):
    """What is found in a bag. The map is not read for that."""
    with Bag(bag) as opened:
        return wire(Job(bag, bag / "map.pcd", overrides=overrides, **options), opened)


def read_topics(path):
    topics = {}
    with AnyReader([path]) as reader:
        for connection, _, raw in reader.messages():
            topics.setdefault(connection.topic, []).append(reader.deserialize(raw, connection.msgtype))
    return topics


@pytest.fixture(scope="module")
def result(site, tmp_path_factory):
    out = tmp_path_factory.mktemp("result")
    options = "--map", site / "map.pcd", "--reference", site / "reference.tum", "--write-bag"
    replay(site / "bag", out, *options, "--initial-pose-3d", *start())
    return out


def test_the_tables_hold_the_full_pose(result):
    assert_tracks(result)
    for line in (result / "trajectory.tum").read_text().splitlines():
        assert re.fullmatch(r"\d+\.\d{9}( -?\d+\.\d{6}){3}( -?[01]\.\d{9}){4}", line)
    table, poses = rows(result / "posterior.csv"), trajectory(result)
    levels = [name.removeprefix("x_q") for name in table[0] if name.startswith("x_q")]
    assert ",".join(table[0]) == ",".join(
        [
            "stamp,x,y,yaw,cov_xx,cov_xy,cov_yy,cov_yawyaw,particles,hypotheses,compression_error,fit,status",
            *(f"{axis}_q{level}" for axis in ("x", "y", "yaw") for level in levels),
            "z,roll,pitch,cov_xz,cov_yz,cov_zz,cov_rollroll,cov_pitchpitch",
            *(f"{axis}_q{level}" for axis in ("z", "roll", "pitch") for level in levels),
        ]
    )
    last = {name: float(value) for name, value in table[-1].items() if name != "status"}
    assert [last[name] for name in ("stamp", "x", "y", "z")] == pytest.approx(poses[-1, :4], abs=2e-6)
    angles = Rotation.from_quat(poses[-1, 4:]).as_euler("xyz")
    assert [last[name] for name in ("roll", "pitch", "yaw")] == pytest.approx(angles, abs=2e-6)
    for axis in ("x", "y", "z", "roll", "pitch", "yaw"):
        low, high = (last[f"{axis}_q{level}"] for level in (levels[0], levels[-1]))
        assert low < last[axis] < high
        assert 1 < (high - low) / last[f"cov_{axis}{axis}"] ** 0.5 < 6


def test_the_summary_scores_what_the_tables_hold(result):
    summary, (offsets, angles) = json.loads((result / "summary.json").read_text()), errors(result)
    names = [f"cov_{min(row, column)}{max(row, column)}" for row in "xyz" for column in "xyz"]
    table = rows(result / "posterior.csv")[-len(angles) :]
    covariances = np.array([[float(row[name]) for name in names] for row in table]).reshape(-1, 3, 3)
    inside = np.einsum("ni,nij,nj->n", offsets, np.linalg.inv(covariances), offsets) < 7.8147
    scores = summary["errors"]
    assert scores["position_rmse_m"] == pytest.approx(np.sqrt(np.mean(offsets**2) * 3), abs=1e-5)
    assert scores["rotation_rmse_deg"] == pytest.approx(np.sqrt(np.mean(angles**2)), abs=1e-4)
    assert scores["ellipsoid_95_coverage"] == inside.mean()
    assert (summary["grade"], summary["degrees_of_freedom"], summary["warnings"]) == ("good", 6, [])
    assert f"rotation RMSE {scores['rotation_rmse_deg']:.2f}°" in summary["detail"]
    assert {name: summary["inputs"][name] for name in ("cloud0", "imu", "odometry")} == {
        "cloud0": "/points",
        "imu": "/imu",
        "odometry": "/tf",
    }
    assert summary["calibration"]["imu"]["acceleration_in_g"] == 0


def test_the_output_bag_has_the_map_and_can_be_replayed(site, result, tmp_path):
    topics = read_topics(result / "bag")
    (cloud,) = topics["/map_cloud"]
    points = np.frombuffer(cloud.data, np.float32).reshape(cloud.width, 3)
    assert (cloud.header.frame_id, "/map" in topics, len(topics["/imu"])) == ("map", False, 401)
    assert cKDTree(building().map).query(points[::100])[0].max() < 0.5  # Single precision, in UTM.
    pose, written = topics["/amcl_pose"][-1].pose, trajectory(result)[-1]
    assert rigid.from_fields(pose.pose.position, pose.pose.orientation) == pytest.approx(
        written[1:], abs=1e-6
    )
    row = rows(result / "posterior.csv")[-1]
    assert pose.covariance[[2, 8, 14]] == pytest.approx([float(row[f"cov_{a}z"]) for a in "xyz"], rel=1e-5)

    # Its own map is no lidar, and its map → odom and poses are references with six degrees of freedom.
    options = "--map", site / "map.pcd", "--initial-pose-3d", *start(), "--reference", "/amcl_pose"
    again = replay(result / "bag", tmp_path, *options, "-p", "transform_tolerance:=0")
    assert again["errors"]["position_max_m"] < 1e-6
    assert again["errors"]["rotation_rmse_deg"] < 1e-4
    assert again["recorded_localizer"]["position_max_m"] < 0.2
    assert again["recorded_localizer"]["rotation_rmse_deg"] < 1.5


def test_the_report_draws_the_scan_on_the_map(result):
    data = embedded((result / "report.html").read_text())
    x, y, yaw, z = (float(unpacked(data["rows"][name])[-1]) for name in ("x", "y", "yaw", "z"))
    assert [x + data["origin"][0], y + data["origin"][1], z] == pytest.approx(
        trajectory(result)[-1, 1:4], abs=1e-4
    )
    ends = unpacked(data["frames"]["scan_end"], np.int32)
    drawn = unpacked(data["frames"]["scans"], np.int16).reshape(-1, 2)[ends[-2] :] / 100 @ [1, 1j]
    drawn = complex(x, y) + complex(*data["origin"]) + drawn * np.exp(1j * yaw)
    sweep = list(building().sweeps())[-1]
    lidar = building().truth.sample(sweep.stamp + sweep.times).of(LIDAR.mount)
    seen = lidar.positions + np.einsum("nij,nj->ni", lidar.rotations, sweep.points)
    gaps, _ = cKDTree(seen[:, :2]).query(np.column_stack([drawn.real, drawn.imag]))
    assert len(gaps) > 100
    assert np.median(gaps) < 0.03


def test_the_report_in_a_browser(result, tmp_path):
    script = "stopAt(1e9); return [charts.map((chart) => chart.title), state().readout];"
    (titles, readout), _ = browse(result / "report.html", tmp_path, script)
    assert titles[:4] == ["Height", "Tilt", "Position error", "Rotation error"]
    assert f"z{trajectory(result)[-1, 3]:.1f}" in re.sub(
        r"(z[\d.]+) m", lambda z: f"z{float(z[1][1:]):.1f}", readout
    )


def test_the_picture_shows_the_walls_of_the_robots_storey():
    def block(*ranges):
        return np.reshape(np.meshgrid(*(np.arange(*ends) for ends in ranges)), (3, -1)).T

    slabs = [block((0, 40), (0, 40), (z, z + 2)) for z in (0, 12, 24)]
    walls = [block((10, 11), (0, 40), (2, 12)), block((20, 21), (0, 40), (14, 24))]
    points = np.vstack([*slabs, *walls, [(4e4, 0, 0)]]) * 0.25 + (691_000, 5_334_000, 500)
    for height, dark, faint in ((0.3, 10, 20), (2.0, 10, 20), (3.3, 20, 10)):
        picture = pictures.of_cloud(points, 0.25, np.array([[691_003.75, 5_334_005, 500 + height]]))
        expected = np.full((40, 40), pictures.OPEN)
        expected[:, dark], expected[:, faint] = pictures.WALL, pictures.FAINT
        assert np.array_equal(picture.shades, expected)
        assert picture[1:] == (0.25, (691_000, 5_334_000, 0))


def test_a_planar_start(site, tmp_path):
    x, y, *_, yaw = start()
    replay(site / "bag", tmp_path, "--map", site / "map.pcd", "--initial-pose", x, y, yaw)
    assert_tracks(tmp_path)


def test_with_no_start_it_searches(site, tmp_path):
    x, y, *_ = start()
    corner = f"search_region:=[{x - 8},{y - 8},{x + 8},{y + 8}]"  # The other corners look the same.
    replay(site / "bag", tmp_path, "--map", site / "map.pcd", "-p", corner)
    last = rows(tmp_path / "posterior.csv")[-1]
    truth = building().truth.at(float(last["stamp"]) - EPOCH)
    assert [float(last[axis]) for axis in "xyz"] == pytest.approx(truth[:3], abs=0.15)


def test_a_bag_with_no_tf(site, tmp_path):
    bag = bag_of(tmp_path, copied("/points", "/points"), copied("/imu", "/imu"))
    summary = replay(
        bag, tmp_path / "out", "--map", site / "map.pcd", "--initial-pose-3d", *start(LIDAR.mount)
    )
    assert_tracks(tmp_path / "out", LIDAR.mount)
    assert summary["inputs"]["frames"] == ["map", "odom", "lidar"]
    assert any("lidar's frame" in note for note in summary["notes"])
    assert any("no transform lidar → imu" in warning for warning in summary["warnings"])
    assert "base_link to lidar" in refusal(
        bag, tmp_path / "no", "--map", "a.pcd", "-p", "base_frame_id:=base_link"
    )
    mounted = wired(bag, mounts=(("lidar", 0, 0, 1, 0, 0, 0), ("imu", 0, 0, 0, 0, 0, 1)))
    assert mounted.parameters.base_frame_id == "base_footprint"
    assert [stamped.child_frame_id for stamped in mounted.static] == ["lidar", "imu"]


def test_a_livox_beside_another_lidar(site, tmp_path):
    both = replace(building(), lidars=(LIDAR, replace(LIVOX, phase=0.05)))
    bag, options = bag_of(tmp_path, both.records(), kind="sqlite3"), ("--map", site / "map.pcd")
    assert "/livox/lidar, /points. Choose one with -p cloud0:=TOPIC or -p livox0" in refusal(
        bag, tmp_path / "out", *options
    )
    lidars = "-p", "cloud0:=/points", "-p", "livox0:=/livox/lidar"
    replay(bag, tmp_path / "out", *options, *lidars, "--initial-pose-3d", *start(), "--write-bag")
    assert_tracks(tmp_path / "out", least=35)
    written = read_topics(tmp_path / "out" / "bag")["/livox/lidar"][0]
    sent = next(record.message for record in both.records() if record.topic == LIVOX.topic)
    assert [field.name for field in written.fields] == ["offset_time", "x", "y", "z"]
    values = np.frombuffer(written.data, "<u4,<f4,<f4,<f4").tolist()
    assert values == [(point.offset_time, point.x, point.y, point.z) for point in sent.points]


@pytest.mark.parametrize("kind", ["mcap", "ros1"])
@pytest.mark.parametrize("package", ["livox_ros_driver2", "livox_ros_driver"])
def test_livox_messages_are_read_exactly(tmp_path, kind, package):
    record = drivers.record_of(next(replace(building(), lidars=(LIVOX,)).sweeps()))
    record = record._replace(type=f"{package}/msg/CustomMsg")
    sent = []
    for length in range(9):  # Each alignment of what follows the frame.
        header = messages.header(length / 10, "livox_frame"[:length])
        fields = {"header": header, "lidar_id": length, "points": record.message.points[: length**2]}
        sent.append(record._replace(time=length / 10, message=Message(**vars(record.message) | fields)))
    with Bag(save(tmp_path / "bag", sent, kind)) as bag:
        assert bag.of_type(codec.LIVOX) == [LIVOX.topic]
        for (_, _, read), (*_, message) in zip(bag.read([LIVOX.topic]), sent, strict=True):
            assert read.header == (tuple(vars(message.header.stamp).values()), message.header.frame_id)
            assert read.lidar_id == message.lidar_id
            assert read.points.tolist() == [(p.offset_time, p.x, p.y, p.z) for p in message.points]
    data = bytes(typestore().serialize_cdr(sent[2].message, record.type))
    data = bytes(typestore().cdr_to_ros1(data, record.type)) if kind == "ros1" else data
    for size in range(len(data) - 3):
        with pytest.raises(codec.UNDECODABLE):
            codec.decode(typestore(), data[:size], codec.LIVOX, kind == "ros1")


def test_which_lidar_and_imu_are_used(tmp_path):
    scan = Record(0.1, "/scan", codec.SCAN, b"never decoded")
    others = [scan], copied("/points", "/cloud_registered", "camera_init"), copied("/imu", "/camera/imu")
    own = copied("/points", "/ouster/points"), copied("/imu", "/ouster/imu")
    bag = bag_of(tmp_path, [r for r in records() if r.topic.startswith("/tf")], *others, *own)
    found = wired(bag)
    assert [given.topic for given in found.parameters.input_topics()] == ["/ouster/points"]
    assert found.parameters.imu_topic == "/ouster/imu"
    assert [note.split(". ")[0] for note in found.notes] == [
        "Left out /scan: a LaserScan is not used in a point-cloud map.",
        "Used /ouster/points and not /cloud_registered",
        "Used the IMU /ouster/imu and not /camera/imu",
    ]
    assert wired(bag, "imu_topic:=/camera/imu").parameters.imu_topic == "/camera/imu"
    assert wired(bag, "imu_topic:=").parameters.imu_topic == ""
    (tmp_path / "params.yaml").write_text("/**: {ros__parameters: {cloud0: points, imu_topic: gone}}")
    found = wired(bag, params=tmp_path / "params.yaml")
    assert (found.parameters["cloud0"], found.parameters.imu_topic) == ("/ouster/points", "")
    assert "gone (parameter imu_topic) has no messages" in found.warnings[0]
    assert "Imu topics: /camera/imu, /ouster/imu" in refusal(
        bag, tmp_path / "out", "--map", "a.pcd", "-p", "imu_topic:=gone"
    )


def test_refusals(site, run, tmp_path):
    out, cloud = tmp_path / "out", ("--map", site / "map.pcd")
    two = bag_of(tmp_path, copied("/points", "/points"), copied("/imu", "/a/imu"), copied("/imu", "/b/imu"))
    assert "several Imu topics: /a/imu, /b/imu. Choose one with -p imu_topic" in refusal(two, out, *cloud)
    assert "needs a 3-D lidar" in refusal(run / "bag", out, *cloud)
    assert "unread.pcd is a point cloud" in refusal(site / "bag", out, "--map", "unread.pcd", "--write-map")
    assert "not both" in refusal(two, out, *cloud, "--initial-pose", 0, 0, 0, "--initial-pose-3d", *start())
    assert "six finite numbers" in refusal(two, out, *cloud, "--initial-pose-3d", *[0] * 5, "nan")


def test_a_full_pose_serves_on_a_grid(run, options, baseline, tmp_path):
    x, y, yaw = options[3:6]
    summary = replay(run / "bag", tmp_path, *options[:2], "--initial-pose-3d", x, y, 0.3, 0.1, 0.2, yaw)
    assert (tmp_path / "posterior.csv").read_bytes() == (baseline / "posterior.csv").read_bytes()
    assert "only X, Y and YAW" in summary["notes"][0]


def test_a_sweep_finds_the_cloud_and_the_start_in_a_folder(site, result, tmp_path):
    code, output = ckis("sweep", site, "--seeds", 1, "--workers", 0, "--out", tmp_path)
    assert code == 0, output
    (trial,), scores = (
        rows(tmp_path / "trials.csv"),
        json.loads((result / "summary.json").read_text())["errors"],
    )
    assert float(trial["rmse_m"]) == pytest.approx(scores["position_rmse_m"], rel=1e-3)
    assert float(trial["coverage"]) == pytest.approx(scores["ellipsoid_95_coverage"], rel=1e-3)


def test_the_demo_replaces_a_planar_one(tmp_path):
    (tmp_path / "demo_input").mkdir()
    (tmp_path / "demo_input" / "map.yaml").write_text("of an earlier demo, which a sweep would prefer")
    code, output = ckis("demo", "--3d", "--out", tmp_path, "--overwrite")
    assert code == 0, output
    assert sorted(path.name for path in (tmp_path / "demo_input").iterdir()) == [
        "bag",
        "map.pcd",
        "reference.tum",
    ]
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["grade"] == "good"
    assert summary["errors"]["position_rmse_m"] < 0.05
    assert np.ptp(trajectory(tmp_path)[:, 3]) == pytest.approx(worlds.STOREY, abs=0.1)
