"""Configuration, odd and bad messages, and users' own sensors."""

import copy
import itertools
import math
import re
from pathlib import Path

import numpy as np
import pytest
from pipeline.driving import LIDAR, simulate
from pymap3d import enu2geodetic, geodetic2enu

from ckis_ros.errors import InputError
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.simulation import messages
from ckis_ros.simulation.beacons import DATUM, Detector, PoseSource, Radio, Receiver
from ckis_ros.simulation.messages import Message, Record
from ckis_ros.simulation.scenarios.sensors import anchors, landmarks, lap, localize, outdoors, pipeline_for
from ckis_ros.simulation.trace import against_truth, feed, new_pipeline

ROOT = Path(__file__).parents[2]
RADIO, DETECTOR = Radio(anchors=anchors()), Detector(landmarks=landmarks())


def run_edited(sensor, edit, every=1):
    """With `edit` applied to some of the sensor's messages. Returns the trace and the pipeline."""
    simulation = outdoors(lap(10), sensor)
    records = list(simulation.records(with_map=False))
    for record in [record for record in records if record.topic == sensor.topic][::every]:
        edit(record.message)
    pipeline = pipeline_for(simulation)
    pipeline.set_pose(simulation.truth.at(0))
    return against_truth(simulation, feed(pipeline, records)), pipeline


def assign(path, value):
    def edit(message):
        *parents, last = [int(part) if part.isdigit() else part for part in path.split(".")]
        for part in parents:
            message = message[part] if isinstance(part, int) else getattr(message, part)
        if isinstance(last, int):
            message[last] = value
        else:
            setattr(message, last, value)

    return edit


@pytest.mark.parametrize(
    ("name", "missing"), [("range0", "landmark_map"), ("landmark1", "landmark_map"), ("gnss0", "datum")]
)
def test_a_missing_parameter_is_named(name, missing):
    with pytest.raises(InputError, match=f"{name} needs .*{missing}"):
        new_pipeline(Parameters({name: "topic"}), 0)


@pytest.mark.parametrize(
    ("sensor", "path", "value", "cause"),
    [
        (RADIO, "range", math.nan, "out_of_range"),
        (RADIO, "range", math.inf, "out_of_range"),
        (RADIO, "range", 0.0, "out_of_range"),
        (RADIO, "range", 2000.0, "out_of_range"),
        (DETECTOR, "transforms.0.transform.translation.x", math.nan, "bad_detection"),
        (DETECTOR, "transforms.0.child_frame_id", "stranger", "unknown_landmark"),
        (Receiver(), "status.status", -1, "no_fix"),
        (Receiver(), "latitude", math.nan, "malformed"),
        (Receiver(), "latitude", 0.0, "malformed"),
        (PoseSource(rate=5), "header.frame_id", "odom", "malformed"),
        (PoseSource(rate=5), "pose.pose.position.x", math.inf, "malformed"),
        (PoseSource(rate=5), "pose.covariance.7", math.nan, "malformed"),
        (PoseSource(rate=5), "pose.covariance.6", 5.0, "malformed"),
    ],
)
def test_a_bad_message_is_counted_and_does_no_harm(sensor, path, value, cause):
    trace, pipeline = run_edited(sensor, assign(path, value), every=5)
    assert pipeline.dropped == {cause: 2 * sensor.rate}
    assert len(pipeline.warnings) == 1
    assert trace.published.all()
    assert trace.in_ellipse.mean() > 0.9


@pytest.mark.parametrize(
    ("sensor", "path", "value"),
    [
        (RADIO, "max_range", 0.0),
        (RADIO, "variance", math.nan),
        (Receiver(), "altitude", math.nan),
        (Receiver(), "status.status", -2),
        (Receiver(), "position_covariance.0", 0.0),
        (Receiver(), "header.frame_id", "not_in_tf"),
        (PoseSource(), "pose.covariance", np.zeros(36)),
        (PoseSource(sigmas=(0.1, 0.1, 1e3)), "pose.pose.orientation.w", math.nan),
        (PoseSource(sigmas=(1e3, 1e3, 0.1)), "pose.pose.position.x", math.nan),
    ],
)
def test_fields_that_drivers_leave_unset_are_done_without(sensor, path, value):
    trace, pipeline = run_edited(sensor, assign(path, value))
    assert pipeline.dropped == {}
    assert trace.tracking.all()
    assert np.median(trace.fit) > 0.9


def test_an_unknown_anchor_is_named_once():
    simulation = outdoors(lap(20), RADIO)
    pipeline = pipeline_for(simulation, points=anchors(count=3))
    trace = localize(simulation, start=None, pipeline=pipeline)
    assert trace.settles(0, within=0.5) < 10
    assert pipeline.dropped == {"unknown_anchor": 50}
    assert ["anchor_3" in warning for warning in pipeline.warnings] == [True]


def test_a_camera_reports_in_its_optical_frame():
    class Camera(Detector):
        def static_transforms(self):
            (mount,) = super().static_transforms()
            mount.transform.rotation = Message(x=-0.5, y=0.5, z=-0.5, w=0.5)
            return [mount]

        def records(self, *arguments):
            for record in super().records(*arguments):
                for seen in record.message.transforms:
                    at = seen.transform.translation
                    at.x, at.y, at.z = -at.y, -at.z, at.x
                yield record

    pipeline = pipeline_for(outdoors(lap(15), DETECTOR))
    camera = Camera(landmarks=landmarks(), mount=(0.2, 0.0, 0.0), height=0.4)
    assert localize(outdoors(lap(15), camera), pipeline=pipeline).during(3).rmse < 0.02


@pytest.mark.parametrize(
    ("name", "sensor"),
    [("uwb", Radio(anchors=anchors(height=2), topic="/uwb/ranges")), ("gnss", Receiver(topic="/gps/fix"))],
)
def test_the_example_configurations_work(name, sensor):
    pipeline = new_pipeline(Parameters.load(ROOT / "config" / f"{name}.yaml"), 0)
    trace = localize(outdoors(lap(20), sensor), start=None, pipeline=pipeline)
    assert trace.tracking[-1]
    assert trace.in_ellipse[-1]
    assert pipeline.warnings == []


def write_the_manuals_files(folder, monkeypatch):
    manual = (ROOT / "docs/sensors.md").read_text()
    for name, text in re.findall(r"# file: (\S+)\n(.*?)```", manual, re.DOTALL):
        (folder / name).write_text(text)
    monkeypatch.syspath_prepend(folder)


@pytest.mark.parametrize("kidnapped", [False, True])
def test_the_manuals_own_sensor(tmp_path, monkeypatch, kidnapped):
    write_the_manuals_files(tmp_path, monkeypatch)
    pipeline = new_pipeline(Parameters.load(tmp_path / "ceiling_camera.yaml"), 0)
    simulation = outdoors(lap(40).then(lap(5, start=5)) if kidnapped else lap(40))
    rng, sightings = np.random.default_rng(0), []
    for time in np.arange(0.01, simulation.truth.duration, 0.1):
        position = simulation.truth.at(time)[:2] + rng.normal(0, 3 if rng.random() < 0.05 else 0.05, 2)
        message = Message(header=messages.header(time, "map"), point=messages.vector(*position))
        sightings.append(Record(time, "/ceiling/robot", "geometry_msgs/msg/PointStamped", message))
    trace = localize(simulation, *sightings, pipeline=pipeline)
    assert trace.during(0, 40).tracking.all()
    assert trace.during(2, 40).rmse < 0.05
    assert trace.during(0, 40).in_ellipse.mean() >= 0.85
    assert trace.status[-1] == ("lost" if kidnapped else "tracking")


@pytest.mark.parametrize("axis", ["latitude", "longitude"])
@pytest.mark.parametrize("degrees", [5 / 111_000, -5 / 111_000])
def test_a_leap_within_the_stated_error_is_multipath_and_no_kidnapping(axis, degrees):
    def leap(message):
        if message.header.stamp.sec >= messages.EPOCH + 2:
            setattr(message, axis, getattr(message, axis) + degrees)

    trace, _ = run_edited(Receiver(noise=0.1), leap)
    assert trace.tracking.all()
    assert trace.error.max() < 1.5


ODD_NUMBERS = (math.nan, math.inf, -math.inf, 0.0, -1.0, 1e-300, 1e30, 1e300)


def numbers_in(message, path=""):
    """The path of each floating-point field."""
    if isinstance(message, float):
        yield path[1:]
    elif isinstance(message, Message):
        for name, part in vars(message).items():
            yield from numbers_in(part, f"{path}.{name}")
    elif isinstance(message, list | np.ndarray):
        for index in sorted({0, 1, 4, 6, 35} & set(range(len(message)))):
            yield from numbers_in(message[index], f"{path}.{index}")


@pytest.mark.parametrize("sensor", [RADIO, DETECTOR, Receiver(), PoseSource(), LIDAR], ids=lambda s: s.topic)
def test_no_number_in_a_message_raises_or_spoils_the_posterior(sensor):
    simulation = simulate(1, (sensor,)) if sensor is LIDAR else outdoors(lap(1), sensor)
    records = list(simulation.records(with_map=sensor is LIDAR))
    first, second, *_ = (record for record in records if record.topic == sensor.topic)
    pipeline = pipeline_for(simulation)
    list(feed(pipeline, [record for record in records if record.topic != sensor.topic]))
    for count, (path, value) in enumerate(itertools.product(numbers_in(first.message), ODD_NUMBERS)):
        odd = copy.deepcopy(second if count % 2 else first)
        assign(path, value)(odd.message)
        for stamped in getattr(odd.message, "transforms", [odd.message]):
            stamped.header.stamp = messages.header(count / 1000, "").stamp
        pipeline.set_pose(simulation.truth.at(0))
        (result,) = feed(pipeline, [odd])
        assert np.isfinite(result.posterior.covariance).all(), (path, value)
    assert "error" not in pipeline.dropped


@pytest.mark.parametrize("heading", [0.7, -2.0])
def test_gnss_on_a_map_that_is_not_east_north(heading):
    """A receiver that is sure along the map's x axis and unsure across it, in east and north."""
    turn = np.array([[math.cos(heading), -math.sin(heading)], [math.sin(heading), math.cos(heading)]])
    simulation = outdoors(lap(3), Receiver())
    traces = []
    for rotation, values in [(np.eye(2), {}), (turn, {"datum_heading": heading})]:
        records = list(simulation.records(with_map=False))
        for fix in (record.message for record in records if record.topic == "/fix"):
            east, north = rotation @ geodetic2enu(fix.latitude, fix.longitude, fix.altitude, *DATUM)[:2]
            fix.latitude, fix.longitude, fix.altitude = enu2geodetic(east, north, 0, *DATUM)
            fix.position_covariance[[0, 1, 3, 4]] = (rotation @ np.diag([1.0, 9.0]) @ rotation.T).ravel()
        pipeline = pipeline_for(simulation, **values)
        pipeline.set_pose(simulation.truth.at(0), np.diag([4.0, 4.0, 0.01]))
        traces.append(against_truth(simulation, feed(pipeline, records)))
    np.testing.assert_allclose(traces[1].leader, traces[0].leader, atol=0.01)
    np.testing.assert_allclose(traces[1].covariance, traces[0].covariance, atol=0.02)


def test_the_manuals_adapter_for_a_uwb_driver(tmp_path, monkeypatch):
    write_the_manuals_files(tmp_path, monkeypatch)
    places = {str(number): place for number, place in enumerate(anchors().values())}
    simulation, rng, frames = outdoors(lap(8)), np.random.default_rng(0), []
    for time in np.arange(0.01, 8, 0.2):
        tag = *simulation.truth.at(time)[:2], 0
        nodes = [Message(id=int(n), dis=math.dist(at, tag) + rng.normal(0, 0.1)) for n, at in places.items()]
        message = Message(header=messages.header(time, ""), nodes=nodes)
        frames.append(Record(time, "/nlink_linktrack_nodeframe3", "", message))
    values = Parameters.load(tmp_path / "linktrack.yaml").given
    pipeline = pipeline_for(simulation, places, **{k: v for k, v in values.items() if k != "landmark_map"})
    trace = localize(simulation, *frames, pipeline=pipeline)
    assert (pipeline.updates, pipeline.dropped) == (4 * len(frames), {})
    assert trace.during(3).tracking.all()
    assert trace.during(3).rmse < 0.15
