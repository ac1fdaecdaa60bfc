"""Predicting, weighing, compressing and summarising, against exact answers."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

from ckis_ros.geometry.se2 import IDENTITY, compose, wrap
from ckis_ros.geometry.space import PLANE
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.filter.merging import prune_and_merge
from ckis_ros.localization.filter.mixture import SHRINK, Mixture, gaussians
from ckis_ros.localization.filter.proposal import Guides
from ckis_ros.localization.filter.summary import summarise
from ckis_ros.localization.filter.update import Proposal, Sampler
from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.motion.base import NoiseScales
from ckis_ros.localization.motion.lidar_odometry import LidarOdometry
from ckis_ros.localization.motion.wheels import WheelReading, noise_rates, read_wheels, wheel_noises
from ckis_ros.localization.sensors.base import Measurement
from ckis_ros.localization.settings import Extra, Settings

COVARIANCE = np.array([[0.04, 0.01, 0.001], [0.01, 0.02, -0.002], [0.001, -0.002, 0.003]])
LAYOUT = StateLayout(PLANE)


def predict(mixture, seconds=0.0, layout=LAYOUT):
    source = LidarOdometry(Settings(extras=layout.extras), layout)
    return source.predict(mixture, source.reckon(IDENTITY, seconds), NoiseScales()).prior


def gaussian_fix(prior, pose, information, guided=1.0):
    """A Gaussian measurement of the pose, whose guide has `guided` times the right information."""

    def log_likelihood(states):
        offsets = states[:, :3] - pose
        return -np.einsum("ni,ij,nj->n", offsets, information, offsets) / 2

    zeros = np.zeros((1, 3))
    guides = Guides(np.arange(1), np.array([pose], float), zeros, guided * information[None], zeros)
    return Proposal(prior, guides, log_likelihood)


def update(sampler, proposal, count):
    return sampler.compress(sampler.weigh(proposal, count))


def at_origin():
    return predict(LAYOUT.hypotheses(np.zeros((1, 3)), COVARIANCE[None]))


def retained_covariance(points, weights):
    return np.cov(points[:, :3].T, aweights=weights, bias=True)


@pytest.mark.parametrize("yaw", [0.0, math.pi])
def test_ten_thousand_steps_neither_shrink_nor_inflate_the_covariance(yaw):
    layout = StateLayout(PLANE, (Extra("bias", 0.5, 0.1, drift=0.01),))
    sampler = Sampler(layout, Settings().compression_budget, 0)
    mixture = start = layout.hypotheses(np.array([(5e5, -3.0, yaw)]), COVARIANCE[None])
    noise = predict(start, 0.1, layout).total_covariances() - start.covariances
    assert noise[0, 3, 3] == pytest.approx(0.01**2 * 0.1)
    for count in range(10_000):
        silent = gaussian_fix(predict(mixture, 0.1, layout), start.means[0, :3], np.zeros((3, 3)))
        mixture = update(sampler, silent, count).mixture
    exact = start.covariances + 10_000 * noise
    np.testing.assert_allclose(mixture.covariances, exact, rtol=1e-4, atol=1e-7)
    np.testing.assert_allclose(mixture.means, start.means, rtol=0, atol=1e-5)
    retained = retained_covariance(mixture.points, mixture.weights)
    np.testing.assert_allclose(retained, exact[0, :3, :3], rtol=1e-3, atol=1e-6)
    assert len(mixture.points) < 40


@pytest.mark.parametrize(("guided", "tolerance"), [(1.0, 1e-3), (0.7, 0.12)])
def test_a_gaussian_measurement_gives_the_kalman_answer(guided, tolerance):
    information, pose = np.diag([50.0, 10.0, 0.0]), np.array([0.2, -0.1, 0.0])
    after = update(Sampler(LAYOUT, 0.05, 0), gaussian_fix(at_origin(), pose, information, guided), 0)
    covariance = np.linalg.inv(np.linalg.inv(COVARIANCE) + information)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    shift = after.mixture.means[0] - covariance @ information @ pose
    np.testing.assert_allclose(whiten @ shift, 0, atol=tolerance)
    np.testing.assert_allclose(whiten @ after.mixture.covariances[0] @ whiten.T, np.eye(3), atol=tolerance)
    noise = stats.multivariate_normal(cov=np.diag([1 / 50, 1 / 10]))
    innovation = stats.multivariate_normal(cov=COVARIANCE[:2, :2] + noise.cov)
    evidence = innovation.logpdf(pose[:2]) - noise.logpdf([0, 0])
    assert after.log_evidence[0] == pytest.approx(evidence, abs=tolerance)


def test_the_budget_bounds_the_error_and_zero_keeps_every_sample():
    fix, budgets = gaussian_fix(at_origin(), IDENTITY, np.eye(3)), (0.0, 0.02, 0.08)
    kept = [update(Sampler(LAYOUT, budget, 0), fix, 0) for budget in budgets]
    counts = [len(one.mixture.points) for one in kept]
    assert 64 == counts[0] > counts[1] > counts[2]
    assert all(one.error <= budget for one, budget in zip(kept, budgets, strict=True))


class AlongX(Measurement):
    """A user's sensor: it gives a log-likelihood of x, and nothing else."""

    def __init__(self, of_x):
        self.of_x = of_x

    def log_likelihood(self, states):
        return self.of_x(states[:, 0])


@pytest.mark.parametrize(
    "of_x",
    [
        lambda x: -((x - 0.7) ** 2) / 2 / 3.0**2,
        lambda x: -((x - 0.7) ** 2) / 2 / 0.02**2,
        lambda x: -((abs(x - 0.1) - 1) ** 2) / 2 / 0.1**2,
        lambda x: np.logaddexp(-((x + 0.8) ** 2) / 2 / 0.2**2, -((x - 1.2) ** 2) / 2 / 0.1**2),
    ],
    ids=["broad", "sharp", "two equal peaks", "two unequal peaks"],
)
def test_quantiles_after_a_users_sensor_are_those_of_a_dense_grid(of_x):
    levels = (0.05, 0.25, 0.9, 0.95)
    localizer = Localizer(Settings(quantile_levels=levels), 0)
    localizer.set_pose(IDENTITY, np.diag([1.0, 0.01, 0.01]), None)
    posterior = localizer.update(0.0, IDENTITY, AlongX(of_x), "mine").posterior
    grid = np.linspace(-6, 6, 24_001)
    density = np.exp(of_x(grid) - grid**2 / 2)
    exact = np.interp(levels, density.cumsum() / density.sum(), grid)
    np.testing.assert_allclose(posterior.quantiles[:, 0], exact, atol=0.03 * (exact[-1] - exact[0]))


def test_dead_reckoning_with_an_unsure_heading_makes_a_banana():
    localizer = Localizer(Settings(), 0)
    localizer.set_pose(IDENTITY, np.diag([1e-6, 1e-6, 0.09]), None)
    for tick in range(101):
        posterior = localizer.update(tick / 10, (tick / 10, 0.0, 0.0), None, "any").posterior
    particles, weights = posterior.particles, posterior.weights
    assert np.sqrt(weights @ (np.hypot(*particles[:, :2].T) - 10) ** 2) < 0.5
    assert np.sqrt(weights @ particles[:, 1] ** 2) == pytest.approx(2.9, abs=0.3)
    assert np.corrcoef(particles[:, 0], particles[:, 1] ** 2)[0, 1] < -0.7
    np.testing.assert_allclose(retained_covariance(particles, weights), posterior.covariance, atol=1e-3)


def test_alphas_and_the_robot_model_scale_the_noise():
    def noise(**settings):
        return np.diag(
            wheel_noises((0.1, 0.0, 0.0), 0.0, noise_rates(Settings(**settings)), NoiseScales())[0]
        )

    assert noise(alphas=(0.2, 0.2, 0.8, 0.2, 0.2))[0] == pytest.approx(4 * noise()[0], rel=1e-3)
    assert noise(alphas=(0.2, 0.8, 0.2, 0.2, 0.2))[2] == pytest.approx(4 * noise()[2], rel=1e-3)
    assert noise(omnidirectional=True)[1] > 2 * noise()[1]


def test_quantiles_and_moments_are_those_of_the_mixture_across_the_yaw_seam():
    rng, log_masses = np.random.default_rng(0), np.array([0.0, -1.5])
    points = np.array([rng.multivariate_normal(mean, COVARIANCE, 15) for mean in [(1, 2, 3.1), (6, 2.5, -3)]])
    weights = rng.dirichlet(np.ones(15), 2)
    means = np.einsum("hp,hpa->ha", weights, points)
    covariances = np.array(list(map(retained_covariance, points, weights)))
    mixture = Mixture(points.reshape(-1, 3), weights.ravel(), np.array([0, 15, 30]), means, covariances)
    levels, shared = np.array([0.05, 0.5, 0.9]), np.array([1e-4, 2e-4, 3e-4])
    posterior = summarise(mixture, log_masses, shared, levels, PLANE.is_angle, 0.0)

    turned = means + np.diag([0, 0, math.tau])[1:]
    centres = (turned[:, None] + SHRINK * (points - means[:, None])).reshape(-1, 3)
    sigmas = np.repeat(np.sqrt((1 - SHRINK**2) * covariances.diagonal(0, 1, 2) + shared), 15, 0)
    weights = (weights * np.exp(log_masses)[:, None]).ravel() / (1 + math.exp(-1.5))

    def quantile(axis, level):
        return optimize.brentq(
            lambda x: weights @ stats.norm.cdf(x, centres[:, axis], sigmas[:, axis]) - level, -9, 9
        )

    exact = [[quantile(axis, level) for axis in range(3)] for level in levels]
    np.testing.assert_allclose(wrap(posterior.quantiles - exact), 0, atol=1e-5)
    np.testing.assert_allclose(wrap(posterior.mean - weights @ centres), 0, atol=1e-3)
    variances = weights @ ((centres - weights @ centres) ** 2 + sigmas**2)
    np.testing.assert_allclose(np.diag(posterior.covariance), variances, rtol=1e-3)
    np.testing.assert_allclose(posterior.weights, weights)
    assert abs(posterior.particles[:, 2]).max() <= math.pi


def test_hypotheses_merge_across_the_seam_and_a_weak_one_survives():
    poses = np.array([(9, 0, 0), (0, 0, 3.13), (0.1, 0, -3.13), (5, 5, 0)])
    mixture = gaussians(poses, np.tile(0.01 * np.eye(3), (4, 1, 1)))
    merged = prune_and_merge(mixture, np.log([1e-3, 1, 1, 1e-12]), PLANE.is_angle)
    np.testing.assert_allclose(merged.mixture.means, [[0.05, 0, math.pi], [9, 0, 0]], atol=1e-12)
    assert merged.mixture.covariances[0, 0, 0] == pytest.approx(0.01 + 0.05**2)
    np.testing.assert_allclose(merged.log_masses, np.log([2, 1e-3]))


def test_without_measurements_the_estimate_follows_odometry_round_the_seam():
    localizer = Localizer(Settings(), 0)
    start, odom = (1.0, 2.0, 3.0), IDENTITY
    localizer.set_pose(start, np.zeros((3, 3)), odom)
    spreads = []
    for tick in range(50):
        odom = compose(odom, (0.05, 0.0, 0.01))
        estimate = localizer.update(tick / 10, odom, None, "any")
        spreads.append(estimate.posterior.covariance.trace())
    np.testing.assert_allclose(estimate.posterior.pose, compose(start, odom), atol=3e-3)  # The arc cuts in.
    assert (np.diff(spreads) > 0).all()
    assert math.isnan(estimate.fit)


def test_a_leap_in_odometry_is_doubted_but_speed_is_not():
    last = WheelReading(10.0, (20.0, 0.0, 0.0), (15.0, 0.0, 0.0))
    fast, reset = read_wheels(last, 10.2, (23.1, 0.0, 0.0)), read_wheels(last, 10.2, IDENTITY)
    assert (fast.delta, fast.leap) == (pytest.approx((3.1, 0, 0)), None)
    assert reset.delta == pytest.approx((3, 0, 0))
    assert reset.leap == pytest.approx((-20, 0, 0))
