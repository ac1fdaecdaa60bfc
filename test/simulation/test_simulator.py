"""The simulator against exact geometry: everything else is judged by it."""

import math
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ckis_ros.geometry.se2 import between, inverse, transform, wrap
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, UNKNOWN
from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.geometry import box, cast, distance_to, shade, sides
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.lidar_faults import Blackout, Cover
from ckis_ros.simulation.motion import drive, park
from ckis_ros.simulation.odometry import Odometry, Slip
from ckis_ros.simulation.run import Simulation

OFFICE = worlds.office()
PERFECT = Odometry(scale_error=(0, 0), yaw_drift=(0, 0), noise=0)


def fan(x, y, angles):
    return np.array([np.full_like(angles, x), np.full_like(angles, y), np.cos(angles), np.sin(angles)])


def cells_at(grid, points):
    column, row = (transform(inverse(grid.origin), points) / grid.resolution).astype(int).T
    return grid.cells[row, column]


def test_rays_in_a_square_room_have_their_exact_lengths_even_into_corners():
    angles = np.radians(np.arange(360.0))
    exact = 2 / np.maximum(abs(np.cos(angles)), abs(np.sin(angles)))
    room, rays = sides([box(1, -3, 4, 4)]), fan(1, -3, angles)
    assert cast(room, rays, 10.0) == pytest.approx(exact, abs=1e-12)
    assert np.array_equal(np.isinf(cast(room, rays, 2.5)), exact > 2.5)


def test_a_disc_hides_only_what_is_behind_it():
    rays = fan(0, 0, np.array([0, math.asin(0.09), math.asin(0.11), math.pi, 0]))
    shaded = shade(np.array([9.0, 9, 9, 9, 1]), rays, np.array([[5.0, 0.0]]), 0.5)
    assert shaded == pytest.approx([4.5, 5 * math.sqrt(1 - 0.09**2) - math.sqrt(0.25 - 0.45**2), 9, 9, 1])


@pytest.mark.parametrize(
    "lidar",
    [
        Lidar(),
        Lidar(pose=(0.4, -0.2, 0.7), upside_down=True, field_of_view=4.0),
        Lidar(pose=(-0.3, 0, math.pi), clockwise=True),
        Lidar(scan_duration=0.075, upside_down=True, clockwise=True),
    ],
)
def test_messages_read_by_ros_conventions_put_every_return_on_a_wall(lidar):
    truth = drive(OFFICE.route, 4, speed=1.5, start=3)
    records = list(Simulation(OFFICE, truth, (replace(lidar, noise=0),)).records())
    mount = records[0].message.transforms[0].transform
    scan = [record.message for record in records if record.topic == "/scan"][25]

    beam = np.flatnonzero(np.isfinite(scan.ranges))
    angles = scan.angle_min + beam * scan.angle_increment
    local = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) * scan.ranges[beam, None]
    turn = Rotation.from_quat([getattr(mount.rotation, axis) for axis in "xyzw"])
    on_base = turn.apply(local)[:, :2] + (mount.translation.x, mount.translation.y)
    start = scan.header.stamp.sec - messages.EPOCH + scan.header.stamp.nanosec * 1e-9
    poses = [truth.at(start + i * scan.time_increment) for i in beam]
    points = np.array([transform(pose, point) for pose, point in zip(poses, on_base, strict=True)])

    assert len(points) > 600
    assert distance_to(OFFICE.segments, points).max() < 1e-5
    assert lidar.mount[:3, :3] == pytest.approx(turn.as_matrix())


@pytest.mark.parametrize(("origin", "yaw"), [((0, 0, 0), 0), ((0, 0, 0), 1), ((5e5, 5.4e6, -2), -2)])
def test_the_map_is_the_world_to_half_a_cell(origin, yaw):
    world = worlds.symmetric_room().placed(origin)
    grid = world.map(yaw=yaw)
    centres = transform(grid.origin, (np.argwhere(grid.cells == OCCUPIED)[:, ::-1] + 0.5) * grid.resolution)
    offsets = distance_to(world.segments, centres)

    assert 0.005 < offsets.mean() < offsets.max() <= grid.resolution / math.sqrt(2)
    assert np.count_nonzero(grid.cells == FREE) * grid.resolution**2 == pytest.approx(97.6, rel=0.03)
    probes = transform(origin, np.array([(2, -2), (4.9, 3.1), (6.5, 0)]))
    assert list(cells_at(grid, probes)) == [FREE, UNKNOWN, UNKNOWN]


@pytest.mark.parametrize(
    "world",
    [
        OFFICE,
        OFFICE.rearranged(share=1),
        worlds.warehouse(distinctive=True, uprights=True),
        worlds.corridor(30, angle=0.4),
        worlds.symmetric_room(),
        worlds.hall(),
        worlds.factory(50, 40),
    ],
)
def test_routes_keep_clear_of_everything(world):
    path = drive(world.route).poses[:2, ::10].T
    assert distance_to(world.segments, path).min() > 0.4
    assert (cells_at(world.map(), path) == FREE).all()


@pytest.mark.parametrize("facing", ["forwards", "backwards", "anywhere"])
def test_the_robot_reaches_its_speed_the_way_it_faces(facing):
    truth = drive(OFFICE.route, 60, speed=2, facing=facing)
    steps = np.array([between(truth.at(t), truth.at(t + 0.01)) for t in np.arange(0, 59, 0.05)]) / 0.01
    assert truth.duration == 60
    assert np.hypot(steps[:, 0], steps[:, 1]).max() == pytest.approx(2, abs=0.01)
    assert (steps[:, 0] > 0).any() == (facing != "backwards")
    assert (steps[:, 0] < 0).any() == (facing != "forwards")
    assert (abs(steps[:, 1]).max() > 0.1) == (facing == "anywhere")


def test_perfect_odometry_is_the_truth_and_default_odometry_is_not():
    truth = drive(OFFICE.route, 60)
    exact = between(truth.at(0), truth.at(60))
    assert Simulation(OFFICE, truth, odometry=PERFECT).odom.at(60) == pytest.approx(exact, abs=1e-6)
    for seed in range(5):
        odom = Simulation(OFFICE, truth, seed=seed).odom
        lengths = [np.hypot(*np.diff(path.poses[:2])).sum() for path in (odom, truth)]
        assert 0.015 < abs(lengths[0] / lengths[1] - 1) < 0.045


def test_wheels_miss_a_kidnapping_count_a_slip_and_restart_at_a_reset():
    truth = park((12, 8, 3), 2).then(park((25, 4, -3), 4))
    odom = Simulation(OFFICE, truth, odometry=replace(PERFECT, slips=(Slip(3),), resets=(5,))).odom
    assert truth.at(2.01) == pytest.approx((25, 4, -3))
    assert np.array([odom.at(t) for t in (2.9, 4, 5.1)]) == pytest.approx(np.diag([0, 1, 0])[:, [1, 0, 2]])


def blocked_shares(world, truth, lidar):
    lidar = replace(lidar, noise=0)
    seen = Simulation(world, truth, (lidar,)).steps()
    clear = Simulation(replace(world, unmapped=()), truth, (Lidar(noise=0),)).steps()
    return np.array([np.mean(a.ranges < b.ranges) for a, b in zip(seen, clear, strict=True)])


def test_a_crowd_blocks_the_share_of_beams_asked_for():
    shares = blocked_shares(OFFICE, drive(OFFICE.route, 40), Lidar(crowd=0.4))
    assert shares.mean() == pytest.approx(0.4, abs=0.02)
    assert shares.min() > 0.3


def test_the_dock_hides_four_fifths_of_the_view():
    world = worlds.dock()
    shares = blocked_shares(world, drive(world.route[:2], loop=False), Lidar())
    assert shares[0] < 0.05
    assert shares[-1] == pytest.approx(0.8, abs=0.01)


def test_the_symmetric_room_looks_the_same_from_both_sides():
    room = worlds.symmetric_room()
    a, b = (
        next(Simulation(room, park(pose, 1), (Lidar(noise=0),)).steps()).ranges
        for pose in ((2, -2, 0.3), (-2, 2, wrap(0.3 + math.pi)))
    )
    assert a == pytest.approx(b)


def test_noise_covers_blackouts_and_no_returns():
    lidar = Lidar(range_max=5, no_return=0, faults=(Cover(1, 1), Blackout(2, 1)))
    steps = list(Simulation(OFFICE, park((12.5, 8.3, 0), 4), (lidar,)).steps())
    near = (steps[0].ranges > 0) & (steps[0].ranges < 4.9)
    assert [int(step.time) for step in steps] == [0] * 10 + [1] * 10 + [3] * 10
    assert np.std((steps[1].ranges - steps[0].ranges)[near]) == pytest.approx(0.015 * math.sqrt(2), rel=0.1)
    assert steps[0].ranges.min() == 0
    assert steps[0].ranges.max() <= 5
    assert steps[15].ranges.max() < 0.3


def test_one_seed_gives_one_run_as_arrays_and_as_messages():
    def simulation(seed):
        return Simulation(OFFICE, drive(OFFICE.route, 2), (Lidar(crowd=0.2),), seed=seed)

    arrays = [step.ranges for step in simulation(1).steps()]
    assert np.array_equal(arrays, [r.message.ranges for r in simulation(1).records() if r.topic == "/scan"])
    assert not np.array_equal(arrays, [step.ranges for step in simulation(2).steps()])


def test_every_message_serializes_as_its_real_type():
    typesys = pytest.importorskip("rosbags.typesys")
    store = typesys.get_typestore(typesys.Stores.ROS2_JAZZY)
    simulation = Simulation(OFFICE, drive(OFFICE.route, 1))
    records = list(islice(simulation.records(messages.initial_pose(0, (1, 2, 3)), odom_topic=True), 20))
    real = {r.topic: store.deserialize_cdr(store.serialize_cdr(r.message, r.type), r.type) for r in records}
    assert set(real) == {"/tf_static", "/map", "/tf", "/odom", "/initialpose", "/scan"}
    assert np.array_equal(real["/map"].data, simulation.map.cells.ravel())
    assert [r.time for r in records] == sorted(r.time for r in records)
