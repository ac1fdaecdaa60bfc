"""The pipeline in a point-cloud map."""

import math
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from pipeline import driving
from pipeline.driving import feed
from pipeline.in_space import LIDAR, error, make, map_file, on_a_slope, true_pose
from project.sources import ROOT
from scipy.spatial.transform import Rotation

from ckis_ros.errors import InputError
from ckis_ros.files.clouds import read_cloud
from ckis_ros.geometry import rigid, se3
from ckis_ros.geometry.space import PLANE, SPACE
from ckis_ros.localization.estimate import Estimate, Status
from ckis_ros.pipeline.channels.channel import list_inputs
from ckis_ros.pipeline.inputs.registry import KINDS
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.pipeline.reporting.wheel_watch import WheelWatch
from ckis_ros.pipeline.results import SECOND, Result
from ckis_ros.pipeline.startup import maps
from ckis_ros.pipeline.startup.initial_pose import pose_from_message
from ckis_ros.pipeline.tf.own_odometry import OwnOdometry
from ckis_ros.simulation import messages
from ckis_ros.simulation.spatial import drivers
from ckis_ros.simulation.spatial.imu import Imu
from ckis_ros.simulation.spatial.lidar import NonRepeating


def started(simulation, values=None, **options):
    pipeline = make({"use_odometry": bool(simulation.odometry), **(values or {})}, **options)
    pipeline.set_pose(true_pose(simulation))
    return pipeline


def worst(simulation, results):
    """Metres and degrees, of the base as a consumer of TF places it."""
    placed = [(r.stamp_ns, rigid.multiply(r.map_to_odom, r.odom)) for r in results if r.pose]
    return np.max([error(simulation, *one) for one in placed], axis=0)


# Parameters


@pytest.mark.parametrize(
    ("values", "inputs", "warning"),
    [
        ({}, {"cloud0": "points"}, ""),
        ({"scan_topic": "/scan", "cloud1": "a", "livox0": "b"}, {"cloud1": "a", "livox0": "b"}, ""),
        ({"scan_topic": "front"}, {"cloud0": "points"}, "Ignoring scan0 (front): a LaserScan cannot"),
        ({"cloud0": "a", "cloud0_max_height": 2}, {"cloud0": "a"}, "Ignoring cloud0_max_height"),
        ({"pose0": "mocap"}, {"cloud0": "points", "pose0": "mocap"}, ""),
    ],
)
def test_a_cloud_map_takes_clouds_and_no_scans(values, inputs, warning):
    parameters = Parameters(values, map_file="site.PCD")
    assert parameters.space is SPACE
    assert {source.name: source.topic for source in list_inputs(parameters)} == inputs
    assert [text[: len(warning)] for text in parameters.warnings()] == [warning] * bool(warning)


def test_the_shipped_params_file_suits_a_cloud_map():
    parameters = Parameters.load(ROOT / "config" / "cloud.yaml", ["map_file:=site.pcd"])
    assert [source.topic for source in list_inputs(parameters)] == ["points"]
    assert not parameters.warnings()
    assert not parameters.use_odometry


def test_what_cannot_work_is_named():
    with pytest.raises(InputError, match="a 3-D lidar is needed: set cloud0"):
        list_inputs(Parameters(map_file="site.pcd", cloud0="", pose0="mocap"))
    planar = driving.make({"imu_topic": "imu"})
    assert planar.warnings == ["Ignoring imu_topic: an IMU is used only in a point-cloud map"]
    with pytest.raises(InputError, match="z, roll and pitch need a point-cloud map"):
        planar.set_pose(SPACE.identity)
    with pytest.raises(InputError, match="cannot replace each other"):
        planar.set_map("site.pcd")
    with pytest.raises(InputError, match="not finite"):
        make().set_pose((0, 0, 0, 0, math.nan, 0))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"z": 0.0}, (1, 0, 0.5)),
        ({"is_3d": True}, (1, 0, 0.5, 0, 0, 0)),
        ({"z": 3.0, "pitch": 0.1}, (1, 0, 0.5, 3, 0, 0.1)),
    ],
)
def test_amcls_zero_is_no_height(values, expected):
    values = {f"initial_pose.{name}": value for name, value in {"x": 1, "yaw": 0.5, **values}.items()}
    assert Parameters(values, map_file="site.pcd").initial_pose() == expected
    assert Parameters(values).initial_pose() == expected[:3]


# Given poses


def pose_message(pose, variances):
    message = messages.initial_pose(0, pose[:3]).message
    position, rotation = message.pose.pose.position, message.pose.pose.orientation
    position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w = se3.to_rigid(pose)
    message.pose.covariance = np.diag(variances).ravel()
    return message


def test_a_message_is_a_full_pose_only_if_it_states_all_its_variances():
    pose = (1.0, 2.0, math.pi / 2, 3.0, 0.1, 0.0)
    for others in ((0, 0, 0), (0.1, 0, 0), (1e6, 1e6, 1e6), (-1, -1, -1)):
        given = pose_from_message(pose_message(pose, (0.1, 0.2, *others, 0.06)), "map", SPACE)
        assert given.pose == pytest.approx(pose[:3])
        assert given.covariance.diagonal().tolist() == [0.1, 0.2, 0.06]
    full = pose_message(pose, (0.1, 0.2, 0.3, 0.04, 0.05, 0.06))
    given = pose_from_message(full, "map", SPACE)
    assert given.pose == pytest.approx(pose)
    # Facing along y, a roll is a turn about the map's y, and a pitch is one about its x.
    assert given.covariance == pytest.approx(np.diag([0.1, 0.2, 0.06, 0.3, 0.05, 0.04]))
    assert len(pose_from_message(full, "map", PLANE).pose) == 3


def test_only_a_full_pose_places_the_robot_before_a_cloud_has():
    simulation = on_a_slope()
    pipeline, pose = make(), true_pose(simulation)
    feed(pipeline, [r for r in simulation.records() if r.time < 0.1])
    pipeline.on_initial_pose(pose_message(pose, [0.01] * 6))
    odom = rigid.from_planar(simulation.odom.at(0))
    assert (
        error(simulation, messages.nanoseconds(0), rigid.multiply(pipeline.given_transform().value, odom))[0]
        < 1e-3
    )
    pipeline.on_initial_pose(messages.initial_pose(0, pose[:3]).message)
    assert pipeline.given_transform() is None
    assert pipeline.coast() is None


@pytest.mark.parametrize(("blind_at_first", "max_position_sigma"), [(False, 3), (True, 3), (True, 1e6)])
def test_a_2d_pose_estimate_is_enough_on_a_slope(blind_at_first, max_position_sigma):
    simulation = on_a_slope()
    x, y, yaw, _, roll, pitch = true_pose(simulation)
    assert math.hypot(roll, pitch) > 0.1
    records = list(simulation.records(messages.initial_pose(0, (x + 0.3, y - 0.2, yaw + 0.1))))
    for record in driving.on("/points", records)[: 3 * blind_at_first]:
        record.message.data = np.zeros_like(record.message.data)
    pipeline = make({"publish_when_lost": True, "max_position_sigma": max_position_sigma})
    results = feed(pipeline, records)
    assert sum(r.status is Status.TRACKING for r in results) >= len(results) - 8
    assert (worst(simulation, results) < (0.1, 1)).all()
    assert results[-1].posterior.covariance.shape == (6, 6)
    assert (pipeline.events, pipeline.dropped) == ([], {})


# Inputs


class Mounted:
    """The Context of a lidar on a robot that has nothing else."""

    def mount(self, frame):
        return rigid.matrix(LIDAR.mount)

    def imu(self, frame, sweep_end):
        return None


@pytest.mark.parametrize("driver", drivers.LAYOUTS)
def test_every_drivers_points_get_their_own_times(driver):
    lidar = replace(
        LIDAR, driver=driver, **({"pattern": NonRepeating(firings=900)} if "livox" in driver else {})
    )
    sweep = next(on_a_slope(lidars=(lidar,)).sweeps())
    message, kind = drivers.record_of(sweep).message, "livox" if driver == "livox_custom" else "cloud"
    adapter = KINDS[kind](f"{kind}0", Parameters(map_file="site.pcd", use_odometry=False))
    scan = adapter.convert(message, Mounted())
    stamp = (adapter.stamp(message) - messages.nanoseconds(0)) / SECOND
    seen = scan.points.T - LIDAR.mount[:3]
    nearest = [np.abs(sweep.points - point).sum(axis=1).argmin() for point in seen[:200]]
    assert len(nearest) == 200
    assert np.abs(sweep.points[nearest] - seen[:200]).max() < 1e-5
    assert stamp + scan.view.middle + scan.view.points[3, :200] == pytest.approx(
        sweep.stamp + sweep.times[nearest], abs=1e-6
    )


def test_a_livox_serves_on_an_occupancy_map_too():
    class Level(Mounted):
        levelled_mount = Mounted.mount

    sweep = next(on_a_slope(lidars=(replace(LIDAR, pattern=NonRepeating()),)).sweeps())
    scans = [
        KINDS[kind](f"{kind}0", Parameters(use_odometry=False)).convert(
            drivers.record_of(sweep._replace(lidar=replace(sweep.lidar, driver=driver))).message, Level()
        )
        for kind, driver in (("cloud", "livox"), ("livox", "livox_custom"))
    ]
    assert scans[0].points.shape[1] > 30
    assert scans[1].points == pytest.approx(scans[0].points, abs=1e-4)
    assert 0.01 < scans[1].sweep.duration == pytest.approx(scans[0].sweep.duration, abs=1e-6)


def test_two_lidars_work_together_and_a_grid_changes_nothing():
    tilted = (-0.3, 0.1, 0.9, *Rotation.from_euler("xyz", (0.1, 0.3, 3.0)).as_quat().tolist())
    rear = replace(LIDAR, topic="/rear", frame="rear", mount=tilted, driver="hesai", phase=0.05)
    simulation = on_a_slope(lidars=(LIDAR, rear))
    pipeline = started(simulation, {"cloud0": "points", "cloud1": "rear"})
    results = feed(pipeline, simulation.records(messages.occupancy_grid(1.0, driving.office_map())))
    for name in ("cloud0", "cloud1"):
        assert sum(r.source == name and r.status is Status.TRACKING for r in results) >= 26
    assert (worst(simulation, results) < (0.1, 1)).all()
    assert not any(r.fresh for r in results if r.source == "cloud1")  # So each of them rewinds the filter.
    assert pipeline.map is None
    assert (pipeline.events, pipeline.dropped) == ([], {"too_old": 1})  # One precedes the given pose.


@pytest.mark.parametrize("use_odometry", [True, False])
def test_a_recording_may_start_over(use_odometry):
    simulation = on_a_slope(imu=Imu())
    pipeline = started(simulation, {"imu_topic": "imu", "use_odometry": use_odometry})
    results = feed(pipeline, [*simulation.records()] * 2)
    again = [r for r in results if r.epoch == 1]
    assert len(again) >= 28
    assert again[-1].status is Status.TRACKING
    assert (worst(simulation, results) < (0.1, 1)).all()
    assert not pipeline.drops_of("imu")
    assert not pipeline.miscalibrations
    assert pipeline.calibration["imu"]["acceleration_in_g"] == 0


def test_a_frozen_lidar_is_named():
    simulation = on_a_slope(4)
    records = list(simulation.records())
    clouds = driving.on("/points", records)
    for record in clouds[10:]:
        record.message.data = clouds[9].message.data
    pipeline = started(simulation)
    results = feed(pipeline, records)
    assert "has frozen" in pipeline.events[0].cause
    assert results[-1].status is Status.WAITING


# Odometry


@pytest.mark.parametrize("frozen", [False, True])
def test_wheels_that_know_nothing_of_a_ramp_are_not_at_fault(frozen):
    class Events(list):
        def add_fault(self, kind, cause, *_):
            self.append(cause)

    events, scans = Events(), (1.0, 2.0, 0.5, 0.0, 0.0, 0.0)
    watch = WheelWatch(events, SPACE)
    for step in range(100):  # Onto a ramp of 30°, and up it.
        scans = se3.compose(scans, (0.1, 0.0, 0.0, 0.0, 0.0, -math.radians(10) * (30 <= step < 33)))
        wheels = rigid.from_planar((0.1 * (min(step, 50) if frozen else step), 0.0, 0.0))
        watch.on_result(
            Result(step * SECOND // 10, "", Status.TRACKING, odom=wheels, motion=se3.to_rigid(scans))
        )
    assert {cause[:19] for cause in events} == ({"Odometry has frozen"} if frozen else set())


def test_without_odometry_the_frame_that_we_make_has_six_degrees_of_freedom():
    simulation = replace(on_a_slope(), odometry=None)
    results = [r for r in feed(started(simulation), simulation.records()) if r.own_odometry and r.pose]
    assert len(results) >= 25
    assert (worst(simulation, results) < (0.1, 1)).all()
    first, last = (simulation.truth.at(driving.time_of(r)) for r in (results[0], results[-1]))
    moved = rigid.multiply(first, rigid.multiply(rigid.invert(results[0].odom), results[-1].odom))
    assert math.dist(moved[:3], last[:3]) < 0.15 < math.dist(first[:3], last[:3]) / 10
    output = results[-1].own_odometry
    rates = simulation.motion.rates(np.array([driving.time_of(results[-1])]))
    assert output.velocity[0] == pytest.approx(rates.velocity[0, 0], abs=0.3)
    assert output.pose_covariance.shape == output.velocity_covariance.shape == (6, 6)


def test_its_covariance_is_that_of_its_steps_errors():
    rng, step = np.random.default_rng(0), (1.0, 0.2, 0.3, -0.4, 0.5, -0.2)
    sigmas, pipeline = np.array([1, 2, 3, 4, 5, 6]) * 1e-4, make()
    own = OwnOdometry(pipeline.parameters, pipeline.transforms, None)
    motion, noisy = SPACE.identity, [SPACE.identity] * 400
    for i in range(4):
        estimate = Estimate(Status.WAITING, None, False, 0, 0, motion=motion, scanned=i / 10)
        output = own.follow(
            i * SECOND // 10,
            estimate._replace(step_covariance=np.diag(sigmas**2), velocity_covariance=np.eye(6)),
        )
        if i < 3:  # Each error moves and turns the step's end, along and about the axes at its start.
            motion, turn = se3.compose(motion, step), Rotation.from_quat(se3.to_rigid(step)[3:])
            for k, (x, y, about_z, z, about_x, about_y) in enumerate(rng.normal(0, sigmas, (400, 6))):
                turned = (Rotation.from_rotvec((about_x, about_y, about_z)) * turn).as_quat()
                wrong = (step[0] + x, step[1] + y, step[3] + z, *turned)
                noisy[k] = se3.compose(noisy[k], se3.from_rigid(wrong))
    order = [0, 1, 5, 2, 3, 4]
    errors = (np.subtract(noisy, motion) @ se3.to_fixed_axes(motion).T)[:, order]
    whitened = errors @ np.linalg.inv(np.linalg.cholesky(output.pose_covariance)).T
    assert np.cov(whitened.T) == pytest.approx(np.eye(6), abs=0.25)


# Maps and saved posteriors


def test_the_cloud_is_freed_once_it_is_prepared_and_has_one_key(monkeypatch):
    clouds = []

    def remembered(path):
        cloud = read_cloud(path)
        clouds.append(weakref.ref(cloud.points if cloud.points.base is None else cloud.points.base))
        return cloud

    monkeypatch.setattr(maps, "read_cloud", remembered)
    pipeline = Pipeline(Parameters(map_file=map_file()))
    assert pipeline.cloud_map.size > 100_000
    assert clouds[0]() is None
    cloud = read_cloud(map_file())
    others = cloud._replace(points=cloud.points[:-1]), cloud._replace(origin=cloud.origin + 1)
    assert len({maps.cloud_key(one) for one in (cloud, read_cloud(map_file()), *others)}) == 3


@pytest.mark.parametrize("use_odometry", [True, False])
@pytest.mark.parametrize("axes", [3, 6])
def test_a_given_pose_follows_the_robot_while_the_map_is_prepared(use_odometry, axes):
    simulation, may_start = on_a_slope(4), threading.Event()
    records = list(simulation.records())
    with ThreadPoolExecutor(1) as background:
        background.submit(may_start.wait, 60)
        values = {"map_file": map_file(), "use_odometry": use_odometry, "auto_relocalize": False}
        pipeline = Pipeline(Parameters(values), seed=0, background=background)
        pipeline.set_pose(true_pose(simulation)[:axes])
        before = feed(pipeline, [r for r in records if r.time < 2.5], flush=False)
        missing = pipeline.missing()
        may_start.set()
        background.submit(int).result()
        results = feed(pipeline, [r for r in records if r.time >= 2.5])
    assert missing == ["the map to be prepared"]
    assert {r.status for r in before} == {Status.WAITING}
    assert sum(r.status is Status.TRACKING for r in results) >= len(results) - 2
    assert (worst(simulation, results) < (0.1, 1)).all()


def test_a_saved_posterior_serves_again_but_never_in_the_other_space(tmp_path):
    values, simulation = {"saved_pose_filepath": str(tmp_path / "pose.json")}, on_a_slope(4)
    records = list(simulation.records())
    first = started(simulation, values, namespace="")
    feed(first, [r for r in records if r.time < 0.4])
    first.save(wait=True)
    second = make({**values, "auto_relocalize": False}, namespace="")
    results = feed(second, records)
    assert results[-1].status is Status.TRACKING
    assert (worst(simulation, results) < (0.1, 1)).all()

    planar = driving.make(values, namespace="")
    feed(planar, driving.simulate(1).records())
    assert "belongs to another map" in planar.warnings[0]
    with pytest.raises(InputError, match="it has 6 degrees of freedom, and poses on this map have 3"):
        planar.resume(first.export())
    feed(planar := driving.make(), driving.with_start(driving.simulate(1)))
    with pytest.raises(InputError, match="it has 3 degrees of freedom"):
        second.resume(planar.export())


def test_a_planar_pipeline_imports_nothing_of_the_3d_lidar():
    script = """
import sys
from pipeline import driving
import ckis_ros.pipeline.startup.compiling, ckis_ros.pipeline.wire.decode, ckis_ros.pipeline.wire.topics
pipeline = driving.make({"cloud0": "points", "livox0": "livox", "imu_topic": "imu"})
assert driving.feed(pipeline, driving.with_start(driving.simulate(1)))[-1].pose
pipeline.diagnostics()
print(*sys.modules)
"""
    command = [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path!r}\n{script}"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "ckis_ros.localization.sensors.lidar2d.model" in modules
    assert not [
        name for name in modules if any(part in name for part in ("lidar3d", "motion.spatial", "surfels"))
    ]
