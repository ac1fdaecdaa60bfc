"""Each lidar's sweep, clock and mount, learned from the motion."""

import json
import math
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from pipeline.driving import by_arrival, feed, make, on, parked, rmse, simulate, time_of, with_start

from ckis_ros.geometry import rigid
from ckis_ros.pipeline.results import Level
from ckis_ros.simulation import messages
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.messages import Message
from ckis_ros.simulation.motion import park
from ckis_ros.simulation.odometry import Odometry
from ckis_ros.simulation.stream_faults import bad_mount, late_odometry, no_odometry, stalls


def sweeping(rate=7.0, direction=1, at_end=False, **more):
    return Lidar(
        beams=240,
        rate=rate,
        scan_duration=0.99 / rate,
        reversed_sweep=direction < 0,
        stamp_at_end=at_end,
        **more,
    )


def run(simulation, values=None, records=None):
    pipeline = make(values)
    return pipeline, feed(pipeline, records or with_start(simulation))


def after(time, results):
    return [result for result in results if time_of(result) > time]


def without_times(records):
    for record in on("/scan", records):
        record.message.time_increment = 0.0
    return records


@pytest.mark.parametrize("rate", [5.0, 15.0])
@pytest.mark.parametrize("at_end", [False, True], ids=["stamped at the start", "at the end"])
@pytest.mark.parametrize("direction", [1, -1])
def test_the_sweep_is_learned_and_meanwhile_does_no_harm(direction, at_end, rate):
    simulation = simulate(30, (sweeping(rate, direction, at_end),), speed=1.2)
    records = with_start(simulation)
    pipeline, results = run(simulation, records=records)
    found = pipeline.calibration["scan0"]
    assert found["sweep_direction"] == direction
    assert found["time_offset_s"] == pytest.approx(-0.99 / rate * at_end, abs=0.02)
    assert [result.stamp_ns for result in results] == [
        messages.nanoseconds(step.time + step.lidar.scan_duration * at_end) for step in simulation.steps()
    ]
    assert all(result.status == "tracking" for result in results)
    assert rmse(simulation, after(20, results)) < 0.015
    assert pipeline.miscalibrations == []
    _, uncorrected = run(simulation, records=without_times([r for r in records if r.time < 10]))
    assert rmse(simulation, results[: len(uncorrected)]) < rmse(simulation, uncorrected)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_robot_that_starts_by_spinning_fast_is_not_lost(direction, at_end):
    start = simulate(1).truth.at(0)
    simulation = simulate(
        sensors=(sweeping(5.0, direction, at_end),), truth=park(start, 1).then(park(start, 8, 2.0))
    )
    pipeline, results = run(simulation)
    assert pipeline.calibration["scan0"]["sweep_direction"] == direction
    assert all(result.pose for result in results)
    assert results[-1].fit > 0.9


def test_a_driver_that_claims_a_sweep_it_does_not_make_is_not_believed():
    simulation = simulate(12, speed=1.2)
    records = with_start(simulation)
    for record in on("/scan", records):
        record.message.time_increment = 0.1 / 360
    pipeline, results = run(simulation, records=records)
    assert pipeline.calibration["scan0"]["sweep_direction"] is None
    assert rmse(simulation, results) < 0.015


def test_a_sweep_gives_the_pose_at_its_stamp_on_the_clock_of_odometry():
    simulation = simulate(30, (sweeping(),), speed=1.2, edits=(late_odometry,))
    pipeline, results = run(simulation)
    assert pipeline.calibration["scan0"]["time_offset_s"] == pytest.approx(0.12, abs=0.015)
    misses = [math.dist(r.pose[:2], simulation.truth.at(time_of(r) - 0.12)[:2]) for r in after(20, results)]
    assert np.mean(misses) < 0.02
    assert pipeline.miscalibrations == []


def test_the_offset_of_a_scan_without_times_is_only_reported():
    simulation = simulate(30, speed=1.2, edits=(late_odometry,))
    pipeline, results = run(simulation)
    assert pipeline.calibration["scan0"]["time_offset_s"] == pytest.approx(0.12, abs=0.015)
    assert rmse(simulation, results) < 0.02
    assert [(one.kind, "earlier" in one.problem) for one in pipeline.miscalibrations] == [("clock", True)]


def test_without_wheels_only_the_direction_is_learned():
    simulation = simulate(15, (sweeping(direction=-1),), edits=(no_odometry,))
    pipeline, _ = run(simulation, {"use_odometry": False})
    known = {key: value for key, value in pipeline.calibration["scan0"].items() if value is not None}
    assert known == {"sweep_direction": -1}


def test_a_late_sweep_leaves_the_same_belief_and_calibration_as_a_punctual_one():
    simulation = simulate(12, (sweeping(direction=-1, at_end=True, latency=0.15),), speed=1.2)
    records = with_start(simulation)
    punctual, results = run(simulation, records=records)
    late = {id(record) for record in on("/scan", records)[3:-5:3]}
    delayed = by_arrival(r._replace(time=r.time + 0.35) if id(r) in late else r for r in records)
    pipeline, found = run(simulation, records=delayed)
    assert sum(not result.fresh for result in found) == len(late)
    assert found[-1].pose == results[-1].pose
    assert pipeline.calibration == punctual.calibration


def test_nothing_is_said_until_the_motion_has_shown_it():
    still = replace(parked(20), sensors=(sweeping(),), odometry=Odometry(jitter=0.002), edits=(bad_mount,))
    pipeline, _ = run(still)
    assert set(pipeline.calibration["scan0"].values()) == {None}
    assert not any(key.startswith("scan0") for key in pipeline.diagnostics().values)

    x, y, _ = still.truth.at(0)
    spinning, _ = run(replace(still, truth=park((x, y, 0.0), 15, 0.5)))
    found = spinning.calibration["scan0"]
    assert (found["mount_yaw_error_deg"], found["time_offset_s"], found["odometry_scale"]) == (None,) * 3


@pytest.mark.parametrize("seed", range(3))
def test_wheels_that_stall_raise_no_alarm(seed):
    pipeline = make()
    for record in with_start(simulate(40, (sweeping(5.0),), seed=seed, edits=(partial(stalls, period=7.0),))):
        feed(pipeline, [record], flush=False)
        assert record.topic != "/scan" or pipeline.miscalibrations == []
    assert pipeline.calibration["scan0"]["mount_yaw_error_deg"] == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize(
    "mount", [{}, {"pose": (0.5, -0.4, 2.0), "upside_down": True}], ids=["plain", "upside down in a corner"]
)
def test_a_wrong_mount_is_measured_and_its_correction_mends_it(mount, caplog):
    lidar = sweeping(5.0, **mount)
    simulation = simulate(45, (lidar,), speed=1.2, edits=(bad_mount,))
    records, pipeline = with_start(simulation), make()
    feed(pipeline, [record for record in records if record.time < 43], flush=False)
    found = pipeline.calibration["scan0"]
    assert found["mount_yaw_error_deg"] == pytest.approx(3, abs=0.4)
    assert found["mount_x_error_m"] == pytest.approx(0.06, abs=0.015)
    counted, driven = (
        np.hypot(*np.diff(path.poses[:2])).sum() for path in (simulation.odom, simulation.truth)
    )
    assert found["odometry_scale"] == pytest.approx(counted / driven, abs=0.01)

    (advice,) = pipeline.miscalibrations
    assert re.search(r"scan0 turned .* too far left and .* cm too far forward", advice.problem)
    assert f"--frame-id {messages.BASE_FRAME} --child-frame-id laser" in advice.remedy
    pasted = {name: float(value) for name, value in re.findall(r"--(\w+) (-?\d\S*)", advice.remedy)}
    assert [pasted[axis] for axis in ("x", "y", "yaw")] == pytest.approx(lidar.pose, abs=0.015)
    assert (abs(pasted["roll"]), pasted["pitch"]) == pytest.approx((math.pi * lidar.upside_down, 0), abs=1e-4)
    diagnostics = pipeline.diagnostics()
    assert diagnostics.level is Level.WARN
    assert advice.remedy in diagnostics.values["scan0_mount_advice"]
    pipeline.tick(0.0)
    pipeline.tick(0.1)
    assert caplog.text.count(advice.remedy) == 1

    pipeline.on_tf(Message(transforms=lidar.static_transforms()), static=True)
    feed(pipeline, [record for record in records if record.time >= 43])
    assert pipeline.miscalibrations == []


def test_the_correction_is_given_from_the_parent_of_the_lidar():
    lidar = sweeping(5.0)
    simulation, mast = simulate(30, (lidar,), speed=1.2), rigid.from_planar((0.0, 0.0, math.pi / 2), 0.1)
    links = [
        messages.placed(messages.transform(0, messages.BASE_FRAME, "mast", (0, 0, 0)), mast),
        messages.transform(0, "mast", "laser", (0.0, -0.12, -math.pi / 2 - 0.05), 0.1),
    ]
    records = [
        r._replace(message=Message(transforms=links)) if r.topic == "/tf_static" else r
        for r in with_start(simulation)
    ]
    (advice,) = run(simulation, records=records)[0].miscalibrations
    xyz, rpy = re.search(r'mast → laser is <origin xyz="(.*)" rpy="(.*)"/>', advice.remedy).groups()
    assert list(map(float, f"{xyz} {rpy}".split())) == pytest.approx(
        [0, -0.12, 0.1, 0, 0, -math.pi / 2], abs=0.015
    )


def test_wheels_of_the_wrong_size_are_named():
    pipeline, _ = run(simulate(20, odometry=Odometry(scale_error=(0.1, 0.1))))
    assert [one.kind for one in pipeline.miscalibrations] == ["scale"]
    assert abs(pipeline.calibration["scan0"]["odometry_scale"] - 1) == pytest.approx(0.1, abs=0.01)


def test_lidars_on_one_topic_are_learned_apart():
    lidars = sweeping(frame="front"), sweeping(direction=-1, at_end=True, frame="rear", phase=0.06)
    pipeline, _ = run(simulate(15, lidars, speed=1.2))
    directions = {name: found["sweep_direction"] for name, found in pipeline.calibration.items()}
    assert directions == {"scan0:front": 1, "scan0:rear": -1}


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """The file of a robot whose lidar sweeps in reverse, and stamps the end."""
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    pipeline = make(namespace="/")
    feed(pipeline, with_start(simulate(25, (sweeping(5.0, -1, True),), speed=1.2)))
    pipeline.save(wait=True)
    (path,) = (tmp_path / "ckis_ros").iterdir()
    return path


def test_timing_outlives_a_restart_from_a_given_pose(saved):
    simulation, pipeline = simulate(3, (sweeping(5.0, -1, True),), speed=1.2, seed=1), make(namespace="/")
    assert (
        rmse(simulation, feed(pipeline, with_start(simulation))) < 0.02 < rmse(simulation, run(simulation)[1])
    )
    assert pipeline.calibration["scan0"]["time_offset_s"] == pytest.approx(-0.198, abs=0.02)
    assert pipeline.calibration["scan0"]["mount_yaw_error_deg"] is None
    assert json.loads(saved.read_text())["version"] == 1


def test_saved_timing_yields_to_a_new_driver(saved):
    simulation, pipeline = simulate(30, (sweeping(5.0),), speed=1.2), make(namespace="/")
    results = feed(pipeline, with_start(simulation))
    assert pipeline.calibration["scan0"]["sweep_direction"] == 1
    assert all(result.pose for result in results)
    assert rmse(simulation, after(20, results)) < 0.015


#: A field's name and type, whether the stamp is the sweep's end, and its value for seconds from the stamp.
DRIVERS = {
    "Velodyne": ("time", "<f4", True, lambda stamp, seconds: seconds),
    "Ouster": ("t", "<u4", False, lambda stamp, seconds: seconds * 1e9),
    "Hesai": ("timestamp", "<f8", False, lambda stamp, seconds: stamp + seconds),
    "RoboSense": ("timestamp", "<f8", True, lambda stamp, seconds: stamp + seconds),
    "Livox": ("timestamp", "<f8", False, lambda stamp, seconds: (stamp + seconds) * 1e9),
    "a clock of its own": ("timestamp", "<f8", False, lambda stamp, seconds: stamp % 3600 + 7 + seconds),
}


def clouds(name, kind, at_end, value):
    """A run, and its records with each scan as a cloud whose points are shuffled."""
    lidar = sweeping(10.0, -1, at_end)
    simulation, rng = simulate(4, (lidar,), speed=1.5), np.random.default_rng(0)
    angles = lidar.angle_min + lidar.angle_increment * np.arange(lidar.beams)
    seconds = (np.linspace(1, 0, lidar.beams) - at_end) * lidar.scan_duration

    def as_cloud(record):
        header, ranges = record.message.header, np.nan_to_num(record.message.ranges, posinf=0.0)
        points = np.zeros(
            lidar.beams, [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("ring", "<u2"), (name, kind)]
        )
        points["x"], points["y"] = ranges * np.cos(angles), ranges * np.sin(angles)
        points[name] = value(header.stamp.sec + header.stamp.nanosec / 1e9, seconds)
        fields = [
            Message(
                name=name, offset=offset, datatype={"<u2": 4, "<u4": 6, "<f4": 7, "<f8": 8}[kind.str], count=1
            )
            for name, (kind, offset) in points.dtype.fields.items()
        ]
        cloud = Message(
            header=header, height=2, width=lidar.beams // 2, fields=fields, is_bigendian=False,
            data=rng.permutation(points).tobytes(), point_step=points.itemsize, row_step=points.nbytes // 2,
        )  # fmt: skip
        return record._replace(topic="/points", message=cloud)

    return simulation, [as_cloud(r) if r.topic == "/scan" else r for r in with_start(simulation)]


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_cloud_is_deskewed_by_its_times_from_the_first(driver):
    simulation, records = clouds(*DRIVERS[driver])
    pipeline, results = run(simulation, {"cloud0": "points"}, records)
    assert rmse(simulation, results) < 0.015
    assert pipeline.warnings == []


@pytest.mark.parametrize(("factor", "warned"), [(0.0, False), (1000.0, True), (math.nan, True)])
def test_times_that_make_no_sweep_are_passed_over(factor, warned):
    simulation, records = clouds("time", "<f4", False, lambda stamp, seconds: seconds * factor)
    pipeline, results = run(simulation, {"cloud0": "points"}, records)
    assert 0.03 < rmse(simulation, results) < 0.15
    assert ["not de-skewed" in warning for warning in pipeline.warnings] == [True] * warned
