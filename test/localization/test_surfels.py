"""Surfels, and matching against them, against exact answers."""

import numba
import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from ckis_ros.errors import InputError
from ckis_ros.geometry import se3
from ckis_ros.localization.maps.cloud import Cloud
from ckis_ros.localization.maps.matching import match
from ckis_ros.localization.maps.surfels import FLAT, NORMAL, WEIGHT, build_levels, choose_cell, entry_at
from ckis_ros.localization.motion.inertial import ImuSamples
from ckis_ros.localization.motion.spatial.integration import NO_IMU, integrate, steady_rates
from ckis_ros.localization.sensors.lidar3d.model import CloudModel
from ckis_ros.localization.sensors.lidar3d.scan import MAX_POINTS, thin_cloud
from ckis_ros.numerics.rotations import gap_between

TURN = Rotation.from_rotvec((0.2, -0.1, 0.5)).as_matrix()


def plane(spacing, height=0.0, size=6.0):
    x, y = np.meshgrid(*[np.arange(-size / 2, size / 2, spacing)] * 2)
    return np.column_stack([x.ravel(), y.ravel(), np.full(x.size, height)])


def singles(points):
    return np.ascontiguousarray(points, np.float32)


def box(count, half_sides, seed):
    """Points on the walls of a box about the origin, less any that are over 9 m away."""
    beams = np.random.default_rng(seed).normal(size=(count, 3))
    points = beams / np.abs(beams / half_sides).max(axis=1, keepdims=True)
    return points[np.linalg.norm(points, axis=1) < 9]


def timed(points, times=0.0):
    return singles(np.vstack([points.T, np.broadcast_to(times, len(points))]))


@numba.njit
def entries(level, points):
    return [entry_at(level, x, y, z) for x, y, z in points]


@pytest.mark.parametrize("spacing", [0.1, 0.3, 1.0])
def test_the_cell_follows_the_spacing_of_the_points(spacing):
    assert 1.3 < choose_cell(singles(plane(spacing, size=100 * spacing) @ TURN.T)) / spacing < 2.2


def test_repeated_points_leave_the_cell_as_it_was():
    once = singles(plane(0.4, size=40.0) @ TURN.T)
    assert choose_cell(np.tile(once, (3, 1))) == choose_cell(once)


def test_a_tilted_plane_has_its_own_normal_on_every_level():
    for level in build_levels(singles(plane(0.05, size=12.0) @ TURN.T), 0.15):
        flat = level.surfels[level.surfels[:, WEIGHT] > FLAT]
        assert len(flat) > 0.9 * len(level.surfels)
        np.testing.assert_allclose(np.abs(flat[:, NORMAL : NORMAL + 3] @ TURN[:, 2]), 1, atol=1e-4)


def test_the_two_faces_of_a_slab_stay_apart():
    surfels = build_levels(singles(np.vstack([plane(0.1, 0.02), plane(0.1, 0.32)])), 0.175)[0].surfels[1:]
    assert np.mean((surfels[:, WEIGHT] > FLAT) & (np.abs(surfels[:, NORMAL + 2]) > 0.999)) > 0.95


def test_a_look_up_gives_a_cells_own_surfel_or_the_nearest_beside_it():
    rng, cell = np.random.default_rng(0), 0.25
    level = build_levels(singles(rng.uniform(-4, 4, (800, 3))), cell)[0]
    centroids, middles = level.surfels[1:, :3], (rng.integers(-18, 18, (4000, 3)) + 0.5) * cell
    occupied = cKDTree(np.floor(centroids / cell))
    beside = occupied.query_ball_point(np.floor(middles / cell), 1, p=np.inf)
    for middle, near, entry in zip(middles, beside, entries(level, middles), strict=True):
        own = [s for s in near if (np.floor(centroids[s] / cell) == np.floor(middle / cell)).all()]
        nearest = min(near, key=lambda s: np.linalg.norm(centroids[s] - middle), default=-1)
        assert entry == (own[0] + 1 if own else -nearest - 1)


def test_a_match_finds_the_pose_and_the_motion_during_the_sweep():
    levels, rng = build_levels(singles(box(100_000, (4, 3, 1.5), 0)), 0.15), np.random.default_rng(1)
    for _ in range(10):
        truth = se3.matrix(rng.uniform(-1, 1, 6) * (0.4, 0.4, 0.1, 0.2, 0.05, 0.05))
        twist, seen = rng.uniform(-1, 1, 6) * (1, 1, 0.3, 0.2, 0.2, 0.5), box(1500, (4, 3, 1.5), 2)
        times, arms = rng.uniform(-0.05, 0.05, len(seen)), seen - truth[:3, 3]
        skewed = (arms - times[:, None] * (twist[:3] + np.cross(twist[3:], arms))) @ truth[:3, :3]
        found = match(levels, timed(skewed, times), np.eye(4), 1e-3 * np.eye(12), np.zeros(12), 2, 0, 0.0)
        np.testing.assert_allclose(gap_between(truth, found.pose), 0, atol=5e-3)
        np.testing.assert_allclose(found.correction[6:], twist, atol=0.1)
        assert found.fit.score > 0.95


def test_a_noisy_tunnel_holds_nothing_along_it():
    rng = np.random.default_rng(0)
    walls = box(400_000, (99, 2, 1.5), 0)
    levels = build_levels(singles(walls + rng.normal(0, 0.01, walls.shape)), 0.2)
    seen = box(3000, (99, 2, 1.5), 1)
    seen = seen[np.abs(seen[:, 0]) < 5]
    found = match(levels, timed(seen), se3.matrix((0.3, 0.1, 0, 0, 0, 0)), np.eye(6), np.zeros(6), 1, 0, 0.0)
    assert found.pose[:3, 3] == pytest.approx((0.3, 0, 0), abs=0.01)
    assert found.information[0, 0] < 1e-4 * found.information[1, 1]


def test_thinning_keeps_real_returns_that_are_spread_over_the_scene():
    cloud = singles(
        np.vstack([box(20_000, (6, 5, 2), 0), box(60_000, (0.5, 0.5, 0.5), 1), np.zeros((20_000, 3))])
    )
    cloud[::7] = np.nan
    cloud.flags.writeable = False
    mount = se3.matrix((0.2, 0.1, 0.5, 1.0, 0.1, 0.2))
    points, chosen = thin_cloud(*cloud.T, mount, 0.0, 100.0)
    np.testing.assert_allclose(points.T, cloud[chosen] @ mount[:3, :3].T + mount[:3, 3], atol=1e-5)
    assert 500 < len(set(chosen)) == len(chosen) <= MAX_POINTS
    assert chosen.max() < len(cloud) - 20_000
    assert np.mean(chosen[:100] < 20_000) == pytest.approx(np.mean(chosen < 20_000), abs=0.1)


@pytest.mark.parametrize("points", [np.zeros((1, 3)), np.ones((5000, 3)), plane(1.0, size=3.0)])
def test_a_cloud_that_shows_nothing_is_refused(points):
    with pytest.raises(InputError, match="too few, or too far apart"):
        CloudModel(Cloud(singles(points), np.zeros(3)))


def test_steady_rates_drive_a_circle():
    rates = np.array([2.0, 0, 0, 0, 0, 0.5, *np.zeros(6)])
    end = integrate(np.eye(4), rates, 0.0, np.array([np.pi]), NO_IMU, False)[0][0]
    np.testing.assert_allclose(end, se3.matrix((4, 4, np.pi / 2, 0, 0, 0)), atol=1e-3)
    np.testing.assert_allclose(steady_rates(np.eye(4), end, np.pi), rates[:6], atol=1e-3)


def test_an_imu_on_an_arm_shows_the_base_to_spin_on_the_spot():
    times, spin, arm = np.linspace(0, 1, 201), 3.0, 0.5
    forces = np.tile((-arm * spin**2, 0.0, 9.81), (201, 1))
    imu = ImuSamples(times, np.tile((0.0, 0.0, spin), (201, 1)), forces, np.array([arm, 0.0, 0.0]))
    rates = np.array([0.0, arm * spin, *np.zeros(9), -9.81])
    poses, after = integrate(np.eye(4), rates, 0.0, np.array([0.5, 1.0]), imu, True)
    np.testing.assert_allclose(poses[1], se3.matrix((0, 0, spin, 0, 0, 0)), atol=1e-3)
    np.testing.assert_allclose(after, rates, atol=1e-3)
