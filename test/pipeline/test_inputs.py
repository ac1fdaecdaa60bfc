"""Scans, clouds, and a user's own sensor."""

import copy
import math
from dataclasses import replace
from types import SimpleNamespace as Message

import numpy as np
import pytest
from pipeline.driving import LIDAR, errors, feed, make, on, rmse, simulate, with_start

from ckis_ros.errors import InputError
from ckis_ros.pipeline.inputs.cloud import BEARINGS, nearest_returns
from ckis_ros.simulation import messages


@pytest.mark.parametrize(
    "oddity",
    [
        {},
        {"upside_down": True},
        {"clockwise": True},
        {"upside_down": True, "clockwise": True, "pose": (-0.3, 0.1, 2.5)},
        {"no_return": 0.0, "dropout": 0.3},
    ],
    ids=str,
)
def test_any_mount_is_as_accurate(oddity):
    simulation = simulate(6, (replace(LIDAR, **oddity),))
    assert rmse(simulation, feed(make(), with_start(simulation))) < 0.015


@pytest.mark.parametrize("latency", [0.01, -0.07], ids=["sent after the scan", "before odometry covers it"])
def test_motion_during_a_scan_is_taken_out(latency):
    simulation = simulate(12, (replace(LIDAR, scan_duration=0.075, latency=latency),), speed=1.5)
    records = with_start(simulation)
    corrected = rmse(simulation, feed(make(), records))
    for record in on("/scan", records):
        record.message.time_increment = 0.0
    assert corrected < 0.02 < rmse(simulation, feed(make(), records)) / 2


@pytest.mark.parametrize("phase", [LIDAR.phase, 0.06], ids=["same stamps", "staggered"])
def test_two_scanners_share_a_topic(phase):
    front = replace(LIDAR, field_of_view=3.0)
    simulation = simulate(6, (front, replace(front, frame="rear", pose=(-0.4, 0, math.pi), phase=phase)))
    pipeline = make()
    results = feed(pipeline, with_start(simulation))
    assert len(errors(simulation, results)) == 120
    assert rmse(simulation, results) < 0.02
    assert pipeline.dropped == {}


def test_a_corrected_mount_applies_to_the_next_scan():
    simulation = simulate(2)
    moved = messages.transform(1, messages.BASE_FRAME, "laser", (0.15, 0, 0))
    correction = messages.Record(1.0, "/tf_static", messages.TF_MESSAGE, Message(transforms=[moved]))
    results = feed(make(), simulation.records(messages.initial_pose(0, simulation.truth.at(0)), correction))
    assert [result.measurement.origin[0] for result in results] == [0.12] * 10 + [0.15] * 10


def test_invalid_ranges_leave_the_output_finite():
    simulation = simulate()
    records, rng = with_start(simulation), np.random.default_rng(0)
    for index, record in enumerate(on("/scan", records)):
        spoilt = rng.random(LIDAR.beams) < (1.0 if index % 5 == 4 else 0.3)
        record.message.ranges[spoilt] = rng.choice([math.nan, math.inf, -math.inf, 0.0], spoilt.sum())
    results = feed(make(), records)
    assert all(np.isfinite(result.posterior.covariance).all() for result in results)
    assert [math.isnan(result.fit) for result in results] == [i % 5 == 4 for i in range(60)]
    assert rmse(simulation, results) < 0.02


@pytest.mark.parametrize(
    ("field", "value", "named"),
    [
        ("range_max", 0.0, "range_max 0"),
        ("angle_increment", math.nan, "angle_increment nan"),
        ("ranges", np.ones(100_001, np.float32), "limit of 100,000"),
    ],
)
def test_a_malformed_scan_is_counted_and_has_its_row(field, value, named):
    simulation = simulate(2)
    records = with_start(simulation)
    setattr(on("/scan", records)[10].message, field, value)
    pipeline = make()
    assert len(errors(simulation, feed(pipeline, records))) == 20
    assert pipeline.dropped == {"malformed": 1}
    assert named in pipeline.warnings[0]


def test_laser_range_limits_tighten_the_scans():
    records = with_start(simulate(1))

    def ranges(values):
        scan = feed(make(values), records)[0].measurement
        return np.hypot(scan.points[0] - scan.origin[0], scan.points[1] - scan.origin[1])

    assert ranges({}).min() < 2 < 4 < ranges({}).max()
    limited = ranges({"laser_min_range": 2, "laser_max_range": 4})
    assert 1.95 < limited.min() < limited.max() < 4.01


def as_cloud(record, layout, rows=1, padding=0):
    """A scan as walls in three layers, with a floor below the band and a lamp above it."""
    scan = record.message
    angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
    layers = [
        (scan.ranges, 0.0),
        (scan.ranges + 0.5, 0.3),
        (scan.ranges * 0.4, -0.2),
        (scan.ranges * 0.6, 2.0),
    ]
    points = np.zeros((len(layers), len(angles)), layout)
    with np.errstate(invalid="ignore"):
        for layer, (ranges, z) in zip(points, layers, strict=True):
            layer["x"], layer["y"], layer["z"] = ranges * np.cos(angles), ranges * np.sin(angles), z
    data = np.pad(points.view(np.uint8).reshape(rows, -1), ((0, 0), (0, padding)))
    fields = [
        Message(name=name, offset=offset, datatype={1: 2, 4: 7, 8: 8}[kind.itemsize], count=1)
        for name, (kind, offset) in points.dtype.fields.items()
    ]
    cloud = Message(
        header=scan.header, height=rows, width=points.size // rows, fields=fields, data=data.ravel(),
        is_bigendian=points.dtype["x"].byteorder == ">", point_step=points.itemsize, row_step=data.shape[1],
    )  # fmt: skip
    return record._replace(topic="/points", message=cloud)


XYZ = [("x", "<f4"), ("y", "<f4"), ("z", "<f4")]


@pytest.mark.parametrize(
    "shape",
    [(XYZ,), (XYZ, 4, 6), ([("ring", "u1"), ("z", ">f8"), ("x", ">f8"), ("y", ">f8")],)],
    ids=["plain", "padded rows", "odd layout"],
)
def test_a_cloud_tracks_like_the_scan_in_it(shape):
    simulation = simulate(3, (replace(LIDAR, pose=(0.2, -0.1, 1.0)),))
    pipeline = make({"cloud0": "points"})
    results = feed(
        pipeline, [as_cloud(r, *shape) if r.topic == "/scan" else r for r in with_start(simulation)]
    )
    assert rmse(simulation, results) < 0.015
    assert min(result.fit for result in results[1:]) > 0.9
    assert (pipeline.missing(), pipeline.dropped) == ([], {})


def test_the_band_is_measured_in_the_base_frame():
    rolled = np.array([[1.0, 0, 0, 0.5], [0, -1, 0, 0], [0, 0, -1, 1], [0, 0, 0, 1]])
    x, y, z = np.array([[3, 2, 1, 0, math.nan], [0, 0, 0, 4, 0], [0, 0.5, 0.95, 0, 0]], np.float32)
    assert nearest_returns(x, y, z, rolled, 0.1, 1.5, 0.01, 50.0)[0].tolist() == [[0.5, -4], [2.5, 0]]


def test_a_cloud_keeps_the_nearest_point_of_every_bearing():
    x, y = np.random.default_rng(0).normal(0, 5, (2, 20_000)).astype(np.float32)
    x[:5], y[:5] = [0.02, -0.02, -0.03, 0, 0], [0, 0, -0.0, 0.02, -0.02]
    points = np.column_stack([x, y]).astype(float)
    points = points[np.argsort(np.hypot(*points.T))]
    bearings = np.rint((np.arctan2(points[:, 1], points[:, 0]) / math.tau + 0.5) * BEARINGS) % BEARINGS
    nearest = points[np.unique(bearings, return_index=True)[1]]
    found, chosen = nearest_returns(x, y, np.ones_like(x), np.eye(4), 0.1, 1.5, 0.001, 50.0)
    assert np.array_equal(found, nearest)
    assert np.array_equal(found, np.column_stack([x, y])[chosen])


@pytest.mark.parametrize(("field", "named"), [("data", "shorter"), ("fields", "x, y and z")])
def test_a_malformed_cloud_is_named(field, named):
    records = [as_cloud(r, XYZ) if r.topic == "/scan" else r for r in with_start(simulate(1))]
    cloud = on("/points", records)[3].message
    setattr(cloud, field, getattr(cloud, field)[:-1])
    pipeline = make({"cloud0": "points"})
    feed(pipeline, records)
    assert pipeline.dropped == {"malformed": 1}
    assert named in pipeline.warnings[0]


USERS_SENSOR = """
import numpy as np
from ckis_ros.localization.sensors.base import Measurement
from ckis_ros.localization.settings import Extra
from ckis_ros.pipeline.inputs.adapter import Adapter
from ckis_ros.pipeline.spec import Spec

class Position(Measurement):
    def __init__(self, point, sigma):
        self.point, self.sigma = (point.x, point.y), sigma

    def log_likelihood(self, states):
        return -0.5 * (((states[:, :2] - self.point) / self.sigma) ** 2).sum(axis=1)

class Overhead(Adapter):
    message_type = "geometry_msgs/msg/PointStamped"
    options = (Spec("sigma", 10.0, "Metres.", minimum=0.001),)
    extras = (Extra("unused", 0.0, 1.0),)

    def convert(self, message, context):
        assert self.columns == (3,)
        return Position(message.point, self.option("sigma"))
"""


@pytest.fixture
def users_sensor(tmp_path, monkeypatch):
    (tmp_path / "overhead_camera.py").write_text(USERS_SENSOR)
    monkeypatch.syspath_prepend(tmp_path)
    return {"sensor0": "seen", "sensor0_model": "overhead_camera:Overhead", "sensor0_sigma": "0.05"}


def sightings(simulation):
    for time in np.arange(0.02, simulation.truth.duration, 0.1):
        point = Message(
            header=messages.header(time, "map"), point=messages.vector(*simulation.truth.at(time)[:2])
        )
        yield messages.Record(time, "/seen", "geometry_msgs/msg/PointStamped", point)


def test_a_users_sensor_needs_no_scan_and_no_map(users_sensor):
    simulation = simulate(15, sensors=())
    start = messages.initial_pose(0, simulation.truth.at(0), (0.1, 0.1, 0.05))
    pipeline = make(users_sensor)
    results = feed(pipeline, simulation.records(start, *sightings(simulation), with_map=False))
    assert (pipeline.needs_map, pipeline.missing(), pipeline.dropped) == (False, [], {})
    assert {result.status for result in results} == {"tracking"}
    assert errors(simulation, results).max() < 0.1


def test_a_users_sensor_that_raises_does_not_stop_the_lidar(users_sensor):
    simulation = simulate(3)
    broken = copy.deepcopy(list(sightings(simulation)))
    for record in broken:
        record.message.point.x = "far"
    pipeline = make(users_sensor)
    results = feed(pipeline, simulation.records(messages.initial_pose(0, simulation.truth.at(0)), *broken))
    assert pipeline.dropped == {"error": 30}
    assert rmse(simulation, results) < 0.02


@pytest.mark.parametrize(
    ("model", "named"),
    [("", "my_package.module:Class"), ("no_such_module:X", "no_such_module"), ("math:pi", "must subclass")],
)
def test_a_model_that_cannot_be_loaded_is_named(model, named):
    with pytest.raises(InputError, match=f"sensor0_model.*{named}"):
        make({"sensor0": "seen", "sensor0_model": model})
