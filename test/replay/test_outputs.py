"""What `ckis replay` and `ckis demo` write, and what they leave alone."""

import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from replay.bag_making import save
from replay.commands import SECONDS, ckis, contents, office, refusal, replay, rows, trajectory
from rosbags.highlevel import AnyReader

from ckis_ros.files.maps import write_map
from ckis_ros.pipeline.wire.topics import TOPICS
from ckis_ros.replay import outputs
from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.messages import EPOCH, nanoseconds


def test_the_files(baseline, run):
    assert set(contents(baseline)) == {"trajectory.tum", "posterior.csv", "summary.json", "report.html"}
    summary, table = json.loads((baseline / "summary.json").read_text()), rows(baseline / "posterior.csv")
    times = [step.time for step in office().steps()]
    assert [int(row["stamp"].replace(".", "")) for row in table] == list(map(nanoseconds, times))
    assert ",".join(table[0]) == (
        "stamp,x,y,yaw,cov_xx,cov_xy,cov_yy,cov_yawyaw,particles,hypotheses,compression_error,fit,status,"
        "x_q0.05,x_q0.5,x_q0.95,y_q0.05,y_q0.5,y_q0.95,yaw_q0.05,yaw_q0.5,yaw_q0.95"
    )
    for axis in ("x", "y", "yaw"):
        assert all(float(r[f"{axis}_q0.05"]) < float(r[axis]) < float(r[f"{axis}_q0.95"]) for r in table)
    errors = trajectory(baseline)[:, 1:3] - [office().truth.at(time)[:2] for time in times]
    rmse = np.sqrt(np.mean(np.sum(errors**2, axis=1)))
    assert rmse < 0.02
    assert summary["errors"]["position_rmse_m"] == pytest.approx(rmse, abs=1e-5)
    assert summary["mean_particles"] == pytest.approx(np.mean([int(row["particles"]) for row in table]))
    assert (summary["version"], summary["updates"], summary["seed"]) == (1, len(times), 0)
    assert (summary["grade"], summary["dropped"], summary["warnings"]) == ("good", {}, [])
    assert summary["update_cpu_us_median"] > 0


def test_the_seed_decides_every_byte_but_the_cpu_time(run, tmp_path):
    results = []
    for name, seed in (("a", 7), ("b", 7), ("c", 8)):
        summary = replay(
            run / "bag", tmp_path / name, "--map", run / "map.yaml", "--seed", seed, "--write-bag"
        )
        results.append(contents(tmp_path / name) | {"summary.json": summary | {"update_cpu_us_median": 0}})
    assert results[0] == results[1]
    assert results[0]["trajectory.tum"] != results[2]["trajectory.tum"]


def test_no_later_measurement_is_used(run, options, baseline, tmp_path):
    replay(run / "bag", tmp_path, *options, "--duration", 3)
    assert np.array_equal(trajectory(tmp_path), trajectory(baseline)[trajectory(baseline)[:, 0] < EPOCH + 3])


def test_utm_sized_coordinates_keep_their_precision(run, baseline, tmp_path):
    shift, grid = np.array([500_000.0, 5_400_000.0, 0.0]), office().map
    write_map(tmp_path / "utm.yaml", replace(grid, origin=tuple(grid.origin + shift)))
    start = office().truth.at(0) + shift
    replay(run / "bag", tmp_path / "out", "--map", tmp_path / "utm.yaml", "--initial-pose", *start)
    assert np.abs(trajectory(tmp_path / "out")[:, 1:4] - shift - trajectory(baseline)[:, 1:4]).max() < 0.005


def test_a_late_second_lidar_gives_ordered_rows_and_one_for_each_stamp(options, tmp_path):
    first = list(office().records(with_map=False))
    rear = replace(office(), sensors=(Lidar(topic="/rear", rate=4),), seed=2).records(with_map=False)
    late = [record._replace(time=record.time + 0.3) for record in rear if record.topic == "/rear"]
    replay(save(tmp_path / "bag", first + late), tmp_path / "out", *options, "-p", "scan1:=/rear")
    headers = (record.message.header for record in first + late if record.topic in ("/scan", "/rear"))
    stamps = sorted({f"{header.stamp.sec}.{header.stamp.nanosec:09d}" for header in headers})
    assert [row["stamp"] for row in rows(tmp_path / "out" / "posterior.csv")] == stamps


def test_never_localizing_is_a_result(run, tmp_path):
    write_map(tmp_path / "other.yaml", worlds.symmetric_room().map())
    out = tmp_path / "out"
    summary = replay(run / "bag", out, "--map", tmp_path / "other.yaml", "--reference", run / "reference.tum")
    assert summary["verdict"].endswith("Never localized.")
    assert summary["errors"]["poses"] == 0
    assert not any("silent or blind" in text for text in summary["warnings"])
    assert len(rows(out / "posterior.csv")) == summary["updates"] >= 10 * SECONDS
    assert (out / "trajectory.tum").read_text() == ""


def test_overwriting_takes_the_option_and_spares_other_files(run, options, tmp_path):
    replay(run / "bag", tmp_path, *options, "--write-bag")
    (tmp_path / "notes.txt").write_text("mine")
    assert "--overwrite" in refusal(run / "bag", tmp_path, *options)
    assert "nowhere.yaml" in refusal(run / "bag", tmp_path, "--map", "nowhere.yaml", "--overwrite")
    assert replay(run / "bag", tmp_path, *options, "--overwrite", "--seed", 3)["seed"] == 3
    assert {path.name for path in tmp_path.iterdir()} == {*outputs.FILES, "notes.txt"}


def test_inputs_and_other_peoples_bags_are_never_replaced(run, options, baseline, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    assert "is an input" in refusal(folder / "bag", folder, *options, "--overwrite", "--write-bag")
    assert "never replaced" in refusal(run / "bag", folder, *options, "--overwrite", "--write-bag")
    replay(folder / "bag", folder, *options, "--overwrite")
    assert contents(folder / "bag") == contents(run / "bag")
    again = (*options, "--overwrite", "--reference", folder / "trajectory.tum")
    assert "is an input" in refusal(folder / "bag", folder, *again)


def test_a_full_disk_leaves_the_earlier_result(run, options, baseline, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(outputs, "write_report", fail)
    earlier = shutil.copytree(baseline, tmp_path / "earlier")
    assert "No space left" in refusal(run / "bag", earlier, *options, "--overwrite", "--seed", 1)
    assert "No space left" in refusal(run / "bag", tmp_path / "new", *options)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_result(run, options, tmp_path, stop):
    slow = ("-p", "compression_budget:=0.0001", "--map", run / "map.yaml", "--write-bag")
    command = [sys.executable, "-m", "ckis_ros", "replay", run / "bag", "--out", tmp_path, *slow]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not any(tmp_path.iterdir()) and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert not any((tmp_path / name).exists() for name in outputs.FILES)
    replay(run / "bag", tmp_path, *options)
    assert {path.name for path in tmp_path.iterdir()} == set(outputs.FILES)


def test_the_written_bag_holds_the_nodes_topics_in_stamp_time(options, baseline, tmp_path):
    wrong = messages.Message(transforms=[messages.transform(1, "/map", "/odom", (9, 9, 1))])
    records = office().records(messages.Record(1, "/tf", messages.TF_MESSAGE, wrong), with_map=False)
    replay(save(tmp_path / "in", records, "ros1", late=1000), tmp_path / "out", *options, "--write-bag")
    with AnyReader([tmp_path / "out" / "bag"]) as reader:
        written = [
            (c.topic, time, reader.deserialize(data, c.msgtype)) for c, time, data in reader.messages()
        ]
        latched = {c.topic for c in reader.connections if c.ext.offered_qos_profiles[0].durability.value == 1}
    inputs = {"/map", "/scan", "/tf_static", "/localization_status", "/diagnostics"}
    assert {topic for topic, _, _ in written} == inputs | {"/" + topic.name.lstrip("/") for topic in TOPICS}
    assert latched == {"/map", "/tf_static", "/amcl_pose", "/localization_status"}
    poses = [
        (time / 1e9, m.pose.pose.position.x, m.pose.pose.position.y)
        for t, time, m in written
        if t == "/amcl_pose"
    ]
    assert np.allclose(poses, trajectory(baseline)[:, :3], rtol=0, atol=[0.2, 1e-6, 1e-6])
    transforms = [stamped for topic, _, m in written if topic == "/tf" for stamped in m.transforms]
    assert sum(stamped.child_frame_id == "odom" for stamped in transforms) == len(poses)

    again = replay(tmp_path / "out" / "bag", tmp_path / "again", *options[2:])
    assert np.array_equal(trajectory(tmp_path / "again"), trajectory(baseline))
    assert again["recorded_localizer"]["position_rmse_m"] < 0.1


def test_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ckis_demo").mkdir()
    (tmp_path / "ckis_demo" / "report.html").write_text("mine")
    assert "--overwrite" in ckis("demo", "--out", "ckis_demo")[1]
    assert ckis("demo")[0] == 0
    assert contents(tmp_path / "ckis_demo") == {"report.html": b"mine"}
    summary = json.loads((tmp_path / "ckis_demo_2" / "summary.json").read_text())
    assert summary["grade"] == "good"
    assert summary["errors"]["position_rmse_m"] < 0.015


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ckis_ros", "replay", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--initial-pose" in result.stdout
    assert "numpy" not in result.stderr
