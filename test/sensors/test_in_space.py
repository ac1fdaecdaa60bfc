"""Ranges, landmarks, GNSS, pose fixes and a user's own sensors, in a point-cloud map."""

import heapq
import itertools
import math
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from ckis_ros.files.clouds import write_pcd
from ckis_ros.geometry import rigid, se3
from ckis_ros.geometry.space import SPACE
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.sensors.base import Measurement
from ckis_ros.localization.sensors.error_model import ErrorModel
from ckis_ros.localization.sensors.gnss import Fix
from ckis_ros.localization.sensors.landmarks import Sightings
from ckis_ros.localization.sensors.pose import PoseFix
from ckis_ros.localization.sensors.ranging import Range
from ckis_ros.localization.settings import Settings
from ckis_ros.pipeline.inputs.adapter import Move
from ckis_ros.pipeline.inputs.landmarks import LandmarkAdapter
from ckis_ros.pipeline.inputs.pose import PoseAdapter
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.simulation import messages
from ckis_ros.simulation.beacons import DATUM, Detector, PoseSource, Radio, Receiver
from ckis_ros.simulation.spatial.beacons import Mounted
from ckis_ros.simulation.spatial.lidar import Lidar, Spinning
from ckis_ros.simulation.spatial.scenarios import SCENARIOS
from ckis_ros.simulation.trace import against_truth, feed

LIDAR = Lidar(pattern=Spinning(firings=360))
MOUNT = (0.4, -0.2, 1.2, 0.9, 0.3, -0.4)
BASE = (3.0, -2.0, 2.5, 7.0, -0.5, 0.6)
KINDS = ["range", "landmark", "gnss", "pose"]

_folder = cache(tempfile.TemporaryDirectory)


# Exact answers


def test_a_range_is_the_slant_distance_from_a_tilted_tag():
    tag, state = (se3.matrix(BASE) @ se3.matrix(MOUNT))[:3, 3], np.array([[*BASE, 1.0, 0.0]])
    lever = tuple(se3.matrix(MOUNT)[:3, 3].tolist())
    slant = Range("r", (6, 7), (9.0, 1.0, 12.0), lever, 5.0, 1.0)
    assert slant.errors(state).item() == pytest.approx(math.dist(tag, (9, 1, 12)) - 5)
    level = Range("r", (6, 7), (9.0, 1.0, None), lever, 5.0, 1.0)
    assert level.errors(state).item() == pytest.approx(math.dist(tag[:2], (9, 1)) - 5)


def test_an_antenna_swings_out_as_the_base_tilts():
    fix = Fix("g", (6, 7), (1.0, 2.0), (1.0, 0.0, 1.0), (0.3, 0.1, 2.0))
    antenna = se3.matrix(BASE) @ (0.3, 0.1, 2.0, 1.0)
    np.testing.assert_allclose(fix.errors(np.array([[*BASE, 0.0, 0.0]]))[0, 0], antenna[:2] - (1, 2))


@pytest.mark.parametrize("has_height", [True, False])
def test_a_landmark_tells_the_height_only_if_it_has_one(has_height):
    x, y, z, _ = se3.matrix(BASE) @ (2.0, 1.0, 3.0, 1.0)
    seen = Sightings("l", [(x, y, 2.0, 1.0, 0.5, 0.0, z if has_height else math.nan, 3.0, 1.0)])
    right, higher, aside = seen.errors(np.array(BASE) + np.eye(6)[[0, 3, 1]] * [[0], [1], [1]])[:, 0]
    assert np.abs(right).max() < 1e-12
    assert np.linalg.norm(aside) > 1
    assert np.linalg.norm(higher) == pytest.approx(np.linalg.norm(aside) * has_height, abs=1e-12)


class Mounts:
    def __init__(self, pose=se3.IDENTITY):
        self.mount = lambda frame: se3.matrix(pose)


def adapter():
    return PoseAdapter("pose0", Parameters(map_file="map.pcd", pose0="pose"))


def pose_message(pose, variances):
    """The variances are in ROS's order."""
    message = messages.initial_pose(0.0, (0.0, 0.0, 0.0)).message
    at, turn = message.pose.pose.position, message.pose.pose.orientation
    at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w = se3.to_rigid(pose)
    message.pose.covariance = np.diag(np.array(variances, float)).ravel()
    return message


def axes_of(fix):
    """Those that it has a say on."""
    fix.tune(fix.first_noise(), 1.0)
    return " ".join(axis for axis, variance in zip(SPACE.axes, fix.shared_error, strict=True) if variance)


def test_a_pose_fix_holds_any_subset_of_the_axes_whatever_the_others_say():
    for used in itertools.product([False, True], repeat=6):
        if any(used):
            pose = np.where(used, se3.compose(BASE, MOUNT), 0.7)
            variances = np.empty(6)
            variances[list(se3.FIXED_AXES)] = np.where(used, 0.01, 1e6)
            fix = adapter().convert(pose_message(pose, variances), Mounts(MOUNT))
            assert axes_of(fix).split() == list(itertools.compress(SPACE.axes, used))
            assert np.abs(fix.errors(np.array([BASE]))).max() < 1e-9


def test_a_pose_fix_has_its_covariance_about_the_maps_axes_even_if_it_looks_straight_down():
    down, sigmas = (0.0, 0.0, 0.0, 1.0, 0.0, math.pi / 2), np.array([0.1, 0.2, 0.3, 0.04, 0.05, 0.06])
    base = (1.0, 2.0, 1.0, 3.0, 0.0, 0.0)
    fix = adapter().convert(pose_message(se3.compose(base, down), sigmas**2), Mounts(down))
    camera = se3.to_rigid(se3.compose(base, down))
    for step in np.diag(sigmas):
        turn = (0.0, 0.0, 0.0, *np.sin(step[3:] / 2), math.cos(step[3:].sum() / 2))
        moved = (*(camera[:3] + step[:3]), *rigid.multiply(turn, camera)[3:])
        state = se3.compose(se3.from_rigid(moved), se3.inverse(down))
        assert np.linalg.norm(fix.errors(np.array([state]))) == pytest.approx(1.0)
    found = fix.search(StateLayout(SPACE), ())
    np.testing.assert_allclose(found.poses, [base], atol=1e-7)
    assert not len(fix.search(StateLayout(SPACE), (50, 50, 60, 60)).poses)


@pytest.mark.parametrize(
    ("pose", "variances", "axes"),
    [
        ((1, 2, 3, 0, 0, 0), (0.1, 0.1, 1e-6, 1e-6, 1e-6, 0.1), "x y yaw"),
        ((1, 2, 3, 0.1, 0.01, 0), (0.1, 0.1, 0, 0, 0, 0.1), "x y yaw"),
        ((1, 2, 3, 0.1, 0, 0), (0,) * 6, "x y yaw"),
        ((1, 2, 3, 0, 0.1, 0.1), (0.1,) * 6, "x y yaw roll pitch"),
        ((1, 2, 0, 4, 0, 0), (0.1, 0.1, 0.1, 0, 0, -1), "x y z"),
        (BASE, (0,) * 6, "x y yaw z roll pitch"),
    ],
    ids=["two_d_mode", "amcl", "level and unstated", "tilt from an IMU", "a total station", "motion capture"],
)
def test_a_planar_source_says_nothing_of_the_height(pose, variances, axes):
    assert axes_of(adapter().convert(pose_message(pose, variances), Mounts())) == axes


def test_a_pose_that_repeats_in_a_lift_is_frozen_only_if_it_has_a_height():
    ride = Move(se3.IDENTITY, (0.0, 0.0, 0.0, 3.0, 0.0, 0.0), True)
    assert adapter().expected_change(pose_message(BASE, (0.01,) * 6), ride, Mounts()) > 1
    assert adapter().expected_change(pose_message((1, 2, 3, 0, 0, 0), (0.01,) * 6), ride, Mounts()) == 0


def test_an_earlier_detection_is_moved_as_the_base_has_moved_since(tmp_path):
    (tmp_path / "tags.csv").write_text("early,4,1,9\nlate,0,-3,5\n")
    parameters = Parameters(map_file="map.pcd", landmark0="tags", landmark_map=tmp_path / "tags.csv")
    context, step = Mounts(MOUNT), (-0.3, 0.1, 0.2, -0.2, 0.1, -0.1)
    context.motion = lambda seconds: step
    transforms = []
    for time, name, (x, y, z), base in (
        (0.0, "early", (4, 1, 9), se3.compose(BASE, step)),
        (0.1, "late", (0, -3, 5), BASE),
    ):
        ahead, left, _, up, _, _ = se3.between(se3.compose(base, MOUNT), (x, y, 0, z, 0, 0))
        transforms.append(messages.transform(time, "camera", name, (ahead, left, 0.0), up))
    seen = LandmarkAdapter("landmark0", parameters).convert(messages.Message(transforms=transforms), context)
    np.testing.assert_allclose(seen.errors(np.array([BASE])), np.zeros((1, 2, 3)), atol=1e-9)


class OwnLikelihood(Measurement):
    shared_error = (0.01, 0.01, 0.0)

    def log_likelihood(self, states):
        return -3 * np.log1p(((states[:, :2] - (3.2, -2.1)) ** 2).sum(axis=1) / 0.1**2 / 4)


class OwnErrors(ErrorModel):
    scales, shared_error = np.ones(2), (0.01, 0.01, 0.0)

    def errors(self, states):
        return (states[:, None, :2] - (3.2, -2.1)) / 0.1


@pytest.mark.parametrize("own", [OwnLikelihood, OwnErrors])
def test_a_users_planar_sensor_moves_the_position_and_leaves_the_rest(own):
    localizer, sigmas = Localizer(Settings(space=SPACE), 0), np.array([0.3, 0.3, 0.1, 0.3, 0.05, 0.05])
    localizer.set_pose(BASE, np.diag(sigmas**2), None)
    compass = PoseFix("compass", BASE, [2], np.eye(1), se3.IDENTITY, True)
    before = localizer.update(0.0, se3.IDENTITY, compass, "compass").posterior.covariance
    for tick in range(1, 60):
        posterior = localizer.update(tick / 100, se3.IDENTITY, own(), "own").posterior
    np.testing.assert_allclose(posterior.mean[:2], (3.2, -2.1), atol=0.02)
    np.testing.assert_allclose(posterior.mean[3:], BASE[3:], atol=0.02)
    np.testing.assert_allclose(posterior.covariance.diagonal()[3:], before.diagonal()[3:], rtol=0.02)
    assert posterior.covariance[0, 0] > 0.01


def test_a_users_planar_likelihood_learns_nothing_of_an_unknown_height():
    localizer = Localizer(Settings(space=SPACE), 0)
    localizer.set_pose(BASE[:3], np.diag([0.1, 0.1, 0.01]), None)
    before = localizer.update(0.0, se3.IDENTITY, None, "").posterior.covariance
    for tick in range(300):
        posterior = localizer.update(tick / 10, se3.IDENTITY, OwnLikelihood(), "own").posterior
    assert abs(posterior.mean[3]) < 0.1
    assert posterior.covariance[3, 3] == pytest.approx(before[3, 3], rel=1e-3)


# Through a Pipeline


@cache
def scene(name, seed, duration):
    """A run, its messages, and a pipeline that has its map. No height on the map is near 0."""
    run = SCENARIOS[name](seed, duration, **({"differing": 0} if name == "two_floors" else {}))
    frame = rigid.from_planar((40.0, -30.0, 0.6 + 1.6 * seed), 12.0)
    run = replace(run, lidars=(LIDAR,), map_spacing=0.3 if name == "field" else 0.15, map_frame=frame)
    path = Path(_folder().name, f"{name}_{seed}_{duration}.pcd")
    write_pcd(path, run.map)
    return run, list(run.records()), Pipeline(Parameters(map_file=path))


def beside(run, count, reach):
    """Points on either side of the route, and above it."""
    rng, path = np.random.default_rng(run.seed), run.truth.table(np.linspace(0, run.truth.duration, count))
    turns = 2.4 * np.arange(count)
    offsets = np.column_stack([reach * np.cos(turns), reach * np.sin(turns), rng.uniform(0.3, 2.7, count)])
    return {f"point_{i}": tuple(point) for i, point in enumerate((path[:, :3] + offsets).tolist())}


def sensor(kind, run, **faults):
    mount = se3.to_rigid(MOUNT)
    if kind == "range":
        return Mounted(Radio(anchors=beside(run, 4, 4.0), **faults), mount)
    if kind == "landmark":
        return Mounted(Detector(landmarks=beside(run, 6, 2.0), rate=5, **faults), mount)
    if kind == "gnss":
        return Mounted(Receiver(noise=0.02, wander=0.05, **faults), mount)
    return (
        Mounted(PoseSource(**faults), mount, (0.1, 0.03, 0.03)) if kind == "pose" else Mounted(PoseSource())
    )


def localize(run, stream, mapped, kind=None, start=6, heights=True, **faults):
    """From so many axes of the true pose."""
    values, records = {"map_file": mapped.parameters.map_file, "cloud0": LIDAR.topic, "datum": DATUM}, ()
    if kind:
        mounted, name = sensor(kind, run, **faults), kind.split()[-1] + "0"
        values[name], records = (
            mounted.sensor.topic,
            mounted.records(run.truth, np.random.default_rng(run.seed)),
        )
        if name in ("range0", "pose0"):
            values[f"{name}_frame"] = mounted.sensor.frame
        if points := getattr(mounted.sensor, "anchors", None) or getattr(mounted.sensor, "landmarks", None):
            values["landmark_map"] = path = Path(_folder().name, "points.csv")
            path.write_text(
                "".join(",".join(map(str, (n, *at[: 2 + heights]))) + "\n" for n, at in points.items())
            )
    pipeline = Pipeline(Parameters(values), seed=run.seed, map_from=mapped)
    if start:
        pipeline.set_pose(se3.from_rigid(run.truth.at(0.0))[:start])
    return against_truth(run, feed(pipeline, heapq.merge(stream, records, key=lambda record: record.time)))


@pytest.mark.parametrize("name", ["tunnel", "field"])
@pytest.mark.parametrize(
    ("kind", "heights"), [*((kind, True) for kind in KINDS), ("planar pose", True), ("landmark", False)]
)
def test_each_holds_what_the_lidar_leaves_free(name, kind, heights):
    traces = [localize(*scene(name, seed, 8.0), kind, heights=heights).during(3) for seed in range(2)]
    assert np.mean([trace.in_ellipse.mean() for trace in traces]) > 0.85
    for trace in traces:
        assert trace.tracking.all()
        assert trace.rmse < 0.15
        assert np.median(trace.sigma) < 0.2


@pytest.mark.parametrize("name", ["tunnel", "field"])
def test_the_lidar_alone_does_not(name):
    assert np.median(localize(*scene(name, 0, 8.0)).during(3).sigma) > 0.3


@pytest.mark.parametrize("kind", ["range", "landmark", "pose"])
def test_a_height_tells_identical_floors_apart(kind):
    for seed, start in itertools.product(range(2), (0, 3)):
        assert localize(*scene("two_floors", seed, 6.0), kind, start).settles(0, within=0.5) < 5


def test_a_planar_pose_does_not():
    assert not localize(*scene("two_floors", 1, 6.0), "planar pose", start=0).published.any()


@pytest.mark.parametrize("kind", KINDS)
def test_a_broken_one_does_no_harm_beside_a_good_lidar(kind):
    for seed in range(2):
        trace = localize(*scene("slope", seed, 8.0), kind, bursts=((1, 99),)).during(0.5)
        assert trace.published.all()
        assert trace.error.max() < 0.1


@pytest.mark.parametrize("start", [0, 3])
@pytest.mark.parametrize("kind", [*KINDS, "planar pose"])
def test_with_the_lidar_silent_only_those_that_give_a_height_can_start(kind, start):
    for seed in range(2):
        run, stream, mapped = scene("slope", seed, 8.0)
        trace = localize(run, [one for one in stream if one.topic != LIDAR.topic], mapped, kind, start)
        if kind in ("landmark", "pose"):
            assert trace.settles(0, within=0.3) < 3
            assert trace[trace.published].in_ellipse.mean() > 0.85
        else:
            assert not trace.published.any()
