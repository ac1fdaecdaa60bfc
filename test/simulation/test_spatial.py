"""The simulator in three dimensions, against exact answers."""

import math
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ckis_ros.geometry.rigid import from_planar, invert, matrix, multiply
from ckis_ros.simulation.odometry import Odometry
from ckis_ros.simulation.spatial import scenarios, solids, worlds
from ckis_ros.simulation.spatial.imu import GRAVITY, Imu, ImuSample
from ckis_ros.simulation.spatial.lidar import DENSE, Lidar, NonRepeating, Spinning, Sweep
from ckis_ros.simulation.spatial.motion import Pace, carry, drive, swing
from ckis_ros.simulation.spatial.run import TILTED, UTM, OdometrySample, Simulation
from ckis_ros.simulation.spatial.scene import scene_of
from ckis_ros.simulation.spatial.solids import AXES, BALL, BOX, CENTRE, HALF, KIND

ASKEW = (0.2, -0.1, 0.3, *Rotation.from_euler("xyz", (2.9, 0.3, 1.0)).as_quat().tolist())
PERFECT_WHEELS = Odometry(scale_error=(0, 0), yaw_drift=(0, 0), noise=0)
building, two_floors, yard = cache(worlds.building), cache(worlds.two_floors), cache(worlds.yard)


def signed_distance(world, points):
    """To the nearest solid, and negative inside one. It shares no code with the ray caster."""
    nearest = np.full(len(points), np.inf)
    for solid in world.scene.solids:
        local, half = np.abs((points - solid[CENTRE:HALF]) @ solid[AXES:].reshape(3, 3).T), solid[HALF:AXES]
        if solid[KIND] == BOX:
            excess = local - half
        elif solid[KIND] == BALL:
            excess = np.linalg.norm(local, axis=1, keepdims=True) - half[0]
        else:
            excess = np.column_stack([np.hypot(local[:, 0], local[:, 1]), local[:, 2]]) - half[1:]
        outside = np.linalg.norm(np.maximum(excess, 0), axis=1)
        nearest = np.minimum(nearest, outside + np.minimum(excess.max(axis=1), 0))
    return nearest


def placed(truth, sweep, every=1, at_stamp=False):
    """A sweep's origins and returns in the frame of `truth`, by way of each Rigid that it gives."""
    poses = truth.table(sweep.stamp + sweep.times[::every] * (not at_stamp))
    turn, mount = Rotation.from_quat(poses[:, 3:]), matrix(sweep.lidar.mount)
    on_base = sweep.points[::every] @ mount[:3, :3].T + mount[:3, 3]
    return poses[:, :3] + turn.apply(mount[:3, 3]), poses[:, :3] + turn.apply(on_base)


def test_ranges_to_each_kind_of_solid():
    scene = scene_of(
        np.array(
            [
                solids.box((4, -1, -1), (5, 1, 1)),
                solids.cylinder(0.5, -1, 1, y=3),
                solids.ball(1, (0, 0.6, 9)),
                solids.ramp((-2, 0, -1), (-10, 0, 1), width=2),
            ]
        )
    )
    aims = [(1, 0, 0), (0, 1, 0), (0, 0, 1), (-1, 0, 0), (0, -1, 0)]
    assert scene.cast((0, 0, 0), aims) == pytest.approx([4, 2.5, 8.2, 6, math.inf])
    assert scene.cast((0, 0, 0), aims, reach=5) == pytest.approx([4, 2.5, math.inf, math.inf, math.inf])
    assert scene.cast([(0, 3, 50), (4.5, 0, 0)], (0, 0, -1)) == pytest.approx([49, 0])


@pytest.mark.parametrize("make", [building, two_floors, yard])
@pytest.mark.parametrize("pattern", [Spinning(), NonRepeating(), DENSE])
def test_returns_are_the_first_surfaces_that_rays_meet_at_their_own_times(make, pattern):
    world = make()
    lidar = Lidar(mount=ASKEW, pattern=pattern, noise=0, phase=1.0)
    simulation = Simulation(world, swing(world, 2, Pace(start=20, rest=None)), (lidar,))
    sweep = next(simulation.sweeps())
    every = len(sweep.points) // 300 | 1
    origins, returns = placed(simulation.truth, sweep, every)
    assert sweep.points.dtype == np.float32
    assert np.abs(signed_distance(world, returns)).max() < 2e-5
    on_the_way = origins + np.linspace(0, 0.999, 15)[:, None, None] * (returns - origins)
    assert signed_distance(world, on_the_way.reshape(-1, 3)).min() > -2e-5
    assert (
        np.abs(signed_distance(world, placed(simulation.truth, sweep, every, at_stamp=True)[1])).max() > 0.1
    )


def test_indoors_every_ray_returns_with_the_stated_noise():
    noisy = scenarios.steady(0, duration=1)
    exact = replace(noisy, lidars=(replace(noisy.lidars[0], noise=0),))
    first, second = (np.linalg.norm(next(run.sweeps()).points, axis=1) for run in (noisy, exact))
    assert len(first) == 16 * 900
    assert np.std(first - second) == pytest.approx(0.02, rel=0.05)


def test_only_the_non_repeating_pattern_fills_in_its_view():
    def cells(pattern, sweeps):
        aims = np.vstack([pattern.directions(sweep).reshape(-1, 3) for sweep in range(sweeps)])
        return len(np.unique(np.floor(aims * 100).astype(int) @ (1, 1000, 1000_000)))

    assert cells(Spinning(), 10) == cells(Spinning(), 1)
    assert cells(NonRepeating(), 10) > 3 * cells(NonRepeating(), 1)


@pytest.mark.parametrize("make", [building, two_floors, yard, worlds.tunnel])
def test_the_map_lies_on_the_surfaces_and_holds_what_the_lidar_sees(make):
    world = make()
    cloud = world.map(spacing=0.2, noise=0)
    assert np.abs(signed_distance(world, cloud[:: len(cloud) // 2000])).max() < 1e-9
    simulation = Simulation(world, drive(world, world.lap / 2, Pace(2.0)), (Lidar(rate=0.2, skewed=False),))
    returns = np.vstack([placed(simulation.truth, sweep, 37)[1] for sweep in simulation.sweeps()])
    assert np.mean(KDTree(cloud).query(returns)[0] < 0.25) > 0.99


def test_the_map_has_its_spacing_and_noise_and_no_hidden_side():
    ground = worlds.field(size=20).map(spacing=0.05)
    assert ground.shape == (400 * 400, 3)
    assert ground[:, 2].std() == pytest.approx(0.01, rel=0.02)
    cloud = building().map(noise=0)
    assert cloud.min(axis=0) == pytest.approx((worlds.WALL, worlds.WALL, 0))
    assert cloud.max(axis=0) == pytest.approx((worlds.LENGTH - 0.1, worlds.WIDTH - 0.1, worlds.CEILING))


@pytest.mark.parametrize("frame", [TILTED, UTM])
def test_the_truth_moves_with_the_map_frame_and_the_readings_do_not(frame):
    plain = scenarios.swung(0, duration=4)
    moved = replace(plain, map_frame=frame)
    assert matrix(moved.truth.at(3)) == pytest.approx(matrix(multiply(frame, plain.truth.at(3))), abs=1e-8)
    returns = placed(moved.truth, next(islice(moved.sweeps(), 30, None)), 11)[1]
    assert np.median(KDTree(moved.map).query(returns)[0]) < 0.06
    assert np.array_equal(*(list(run.imu_samples())[-1].acceleration for run in (plain, moved)))


@pytest.mark.parametrize("go", [drive, carry, swing])
@pytest.mark.parametrize("rest", [0.5, None])
def test_integrating_a_perfect_imu_gives_the_truth(go, rest):
    world, imu = two_floors(), Imu(mount=ASKEW, rate=1000).perfect()
    foot_of_ramp = np.argmax(world.path[:, 2] > 0.01) / 10
    motion = go(world, 7, Pace(start=foot_of_ramp - 4, rest=rest))
    samples = list(Simulation(world, motion, imu=imu).imu_samples())
    gyro, force = np.array([s.angular_velocity for s in samples]), np.array([s.acceleration for s in samples])

    def pose(time):
        return matrix(multiply(motion.at(time), imu.mount))

    turns = [pose(0)[:3, :3]]
    for step in Rotation.from_rotvec((gyro[1:] + gyro[:-1]) / 2 / imu.rate).as_matrix():
        turns.append(turns[-1] @ step)
    acceleration = np.einsum("nij,nj->ni", turns, force) - (0, 0, GRAVITY)
    gained = np.cumsum(acceleration[1:] + acceleration[:-1], axis=0) / 2 / imu.rate
    velocity = (pose(1e-6) - pose(0))[:3, 3] / 1e-6 + np.vstack([np.zeros(3), gained])
    position = pose(0)[:3, 3] + (velocity[1:] + velocity[:-1]).sum(axis=0) / 2 / imu.rate

    assert np.linalg.norm(velocity[0]) > 0.8 if rest is None else np.linalg.norm(velocity[0]) < 1e-6
    assert motion.at(7)[2] - motion.at(0)[2] > 0.05
    assert turns[-1] == pytest.approx(pose(7)[:3, :3], abs=2e-5)
    assert position == pytest.approx(pose(7)[:3, 3], abs=2e-3)


def test_an_imu_at_rest_shows_its_errors_its_unit_and_its_clock():
    world, imu = worlds.field(), Imu(in_g=True, clock_offset=0.03)
    samples = Simulation(world, drive(world, 10, Pace(rest=10)), imu=imu).imu_samples()
    time, stamp, gyro, force, gyro_bias, force_bias = map(np.array, zip(*samples, strict=True))
    assert stamp - time == pytest.approx(0.03)
    assert np.diff(time) == pytest.approx(1 / 200)
    for reading, bias, errors in (
        (gyro, gyro_bias, imu.gyro),
        ((force - (0, 0, 1)) * GRAVITY, force_bias, imu.accelerometer),
    ):
        assert np.sqrt(np.mean((reading - bias) ** 2)) == pytest.approx(errors.noise * 200**0.5, rel=0.05)
        assert 0.1 < np.linalg.norm(bias[0]) / errors.bias < 5


@pytest.mark.parametrize("seed", range(5))
def test_a_swing_peaks_at_its_rate_and_turns_about_every_axis(seed):
    truth, times = scenarios.swung(seed).truth, np.arange(0, 30, 0.01)
    turns = Rotation.from_quat(truth.table(times)[:, 3:])
    rates = (turns[:-1].inv() * turns[1:]).as_rotvec() / 0.01
    assert np.linalg.norm(rates, axis=1).max() == pytest.approx(3, rel=0.02)
    assert np.abs(rates).max(axis=0).min() > 1


@pytest.mark.parametrize("make", [worlds.building, worlds.two_floors, worlds.yard])
@pytest.mark.parametrize("seed", range(4))
def test_a_whole_lap_stays_on_the_ground_and_clear_of_everything(make, seed):
    world = make(seed).changed(moved=0.5, added=0.5, seed=seed)
    positions, rotations = drive(world, world.lap + 30).sample(np.arange(0, world.lap + 30, 0.25))
    assert np.abs(signed_distance(world, positions)).max() < 0.01
    assert signed_distance(world, positions + 0.5 * rotations[:, :, 2]).min() > 0.49
    assert signed_distance(world, positions + 1.5 * rotations[:, :, 2]).min() > 0.5


def test_wheels_count_the_length_of_the_ramp_and_none_of_its_height():
    simulation = replace(scenarios.ramp(0), odometry=PERFECT_WHEELS)
    odom = {round(sample.time, 6): sample.pose for sample in simulation.odometry_samples()}
    low, high = simulation.truth.at(15), simulation.truth.at(30)
    assert matrix(low)[2, 0] == pytest.approx(math.sin(math.atan(0.15)), abs=1e-3)
    assert math.dist(odom[15][:2], odom[30][:2]) == pytest.approx(math.dist(low[:3], high[:3]), abs=1e-3)
    assert {pose[2:5] for pose in odom.values()} == {(0, 0, 0)}
    assert simulation.truth.at(45)[2] == pytest.approx(worlds.STOREY)


@pytest.mark.parametrize("seed", range(3))
def test_neither_wheels_nor_imu_feel_a_kidnapping(seed):
    simulation = replace(scenarios.kidnapped(seed), imu=Imu().perfect(), odometry=PERFECT_WHEELS)
    before, after = scenarios.KIDNAPPED_AT - 0.02, scenarios.KIDNAPPED_AT + 0.02
    assert math.dist(simulation.truth.at(before)[:3], simulation.truth.at(after)[:3]) > 8
    assert simulation.odom.at(before) == pytest.approx(simulation.odom.at(after), abs=1e-4)
    for sample in simulation.imu_samples():
        if before <= sample.time <= after:
            assert (*sample.angular_velocity, *sample.acceleration) == pytest.approx(
                (0, 0, 0, 0, 0, GRAVITY), abs=0.01
            )


def test_floors_differ_in_the_stated_share_of_furniture_and_nothing_else():
    for differing in (0.0, 0.3):
        world = worlds.two_floors(0, differing)
        down = invert(from_planar((0, 0, 0), worlds.STOREY))
        lower = [thing.pose for thing in world.things if thing.pose[2] < 1]
        upper = [multiply(down, thing.pose) for thing in world.things if thing.pose[2] > 1]
        assert np.mean(KDTree(lower).query(upper)[0] > 1e-9) == pytest.approx(differing, abs=0.03)
    world, aims = worlds.two_floors(0, 0.0), Spinning().directions(0)
    below, above = (world.scene.cast((16, 13.7, z + 0.6), aims) for z in (0, worlds.STOREY))
    assert below == pytest.approx(above)
    heights = [scenarios.two_floors(seed).truth.at(15)[2] for seed in range(4)]
    assert heights == pytest.approx([0, worlds.STOREY] * 2, abs=1e-6)


def test_a_changed_world_keeps_its_old_map_and_an_unmapped_patch_is_empty():
    simulation = scenarios.changed(0, moved=0.4, added=0.2)
    old, new = ({thing.pose for thing in w.things} for w in (simulation.mapped_world, simulation.world))
    assert (len(old), len(old & new), len(new)) == (70, 42, 84)
    assert np.array_equal(simulation.map, building(0).map())
    simulation = scenarios.unmapped(0)
    assert np.hypot(*(simulation.map[:, :2] - simulation.truth.at(20)[:2]).T).min() == pytest.approx(
        6, abs=0.01
    )


def test_people_block_rays_and_move():
    world = building()
    empty = Simulation(world, drive(world, 4, Pace(rest=4)), (Lidar(noise=0, range_min=0, rate=1),))
    blocked = []
    for clear, busy in zip(empty.sweeps(), replace(empty, people=20).sweeps(), strict=True):
        shorter = np.linalg.norm(clear.points, axis=1) - np.linalg.norm(busy.points, axis=1)
        assert shorter.min() == 0
        blocked.append(np.count_nonzero(shorter))
    assert min(blocked) > 50
    assert len(set(blocked)) == len(blocked)


@pytest.mark.parametrize("name", scenarios.SCENARIOS)
def test_a_seed_gives_one_run(name):
    first, again, other = (next(scenarios.SCENARIOS[name](seed).sweeps()).points for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_steps_come_in_order_from_every_sensor():
    lidars = Lidar(), Lidar("/rear", "rear", ASKEW, NonRepeating(), phase=0.05)
    steps = list(replace(scenarios.tunnel(0, duration=1), lidars=lidars, imu=Imu()).steps())
    assert np.diff([step.time for step in steps]).min() >= 0
    assert {type(step) for step in steps} == {Sweep, ImuSample, OdometrySample}
    assert [step.lidar for step in steps if isinstance(step, Sweep)] == [*lidars] * 9
