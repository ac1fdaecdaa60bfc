"""Predicting, weighing, compressing and summarising, against exact answers."""

import math

import numpy as np
import pytest
from scipy import linalg, optimize, stats

from ckis_ros.geometry.se2 import IDENTITY, wrap
from ckis_ros.geometry.space import PLANE, SPACE
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.filter.merging import prune_and_merge
from ckis_ros.localization.filter.mixture import SHRINK, Mixture, gaussians
from ckis_ros.localization.filter.proposal import Guides
from ckis_ros.localization.filter.summary import summarise
from ckis_ros.localization.filter.update import Proposal, Sampler
from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.motion.base import NoiseScales, Step
from ckis_ros.localization.motion.wheels import WheelReading, noise_rates, read_wheels, wheel_noises
from ckis_ros.localization.parts import Parts
from ckis_ros.localization.sensors.base import Measurement
from ckis_ros.localization.settings import Extra, Settings

COVARIANCE = np.array([[0.04, 0.01, 0.001], [0.01, 0.02, -0.002], [0.001, -0.002, 0.003]])
SPATIAL_COVARIANCE = linalg.block_diag(COVARIANCE, COVARIANCE / 10)


@pytest.fixture(params=[PLANE, SPACE], ids=["plane", "space"])
def space(request):
    return request.param


def covariance_in(space):
    return SPATIAL_COVARIANCE[: space.dof, : space.dof]


def padded(values, space, others=(0.0, 0.0, 0.0)):
    """Values for x, y and yaw, followed in space by those for z, roll and pitch."""
    return np.array([*values, *others][: space.dof], float)


def predict(mixture, layout, seconds=0.0):
    source = Parts(Settings(extras=layout.extras, space=layout.space), 0).motion
    return source.predict(mixture, source.reckon(layout.space.identity, seconds), NoiseScales()).prior


def gaussian_fix(prior, pose, information, guided=1.0):
    """A Gaussian measurement of the pose, whose guide has `guided` times the right information."""

    def log_likelihood(states):
        offsets = states[:, : len(pose)] - pose
        return -np.einsum("ni,ij,nj->n", offsets, information, offsets) / 2

    zeros = np.zeros((1, len(pose)))
    guides = Guides(np.arange(1), np.array([pose], float), zeros, guided * information[None], zeros)
    return Proposal(prior, guides, log_likelihood)


def update(sampler, proposal, count):
    return sampler.compress(sampler.weigh(proposal, count))


def at_origin(space):
    layout = StateLayout(space)
    return predict(layout.hypotheses(np.zeros((1, space.dof)), covariance_in(space)[None]), layout)


def retained_covariance(points, weights):
    return np.cov(points.T, aweights=weights, bias=True)


@pytest.mark.parametrize("yaw", [0.0, math.pi])
def test_thousands_of_steps_neither_shrink_nor_inflate_the_covariance(space, yaw):
    layout, dof, steps = (
        StateLayout(space, (Extra("bias", 0.5, 0.1, drift=0.01),)),
        space.dof,
        10_000 if space is PLANE else 3000,
    )
    sampler, source = (
        Sampler(layout, Settings().compression_budget, 0),
        Parts(Settings(extras=layout.extras, space=space), 0).motion,
    )
    pose = padded((5e5, -3.0, yaw), space, (400.0, math.pi, 0.3))
    mixture = start = layout.hypotheses(pose[None], covariance_in(space)[None])
    noise = predict(start, layout, 0.1).total_covariances() - start.covariances
    assert noise[0, dof, dof] == pytest.approx(0.01**2 * 0.1)
    for count in range(steps):
        prior = source.predict(mixture, source.reckon(space.identity, 0.1), NoiseScales()).prior
        mixture = update(sampler, gaussian_fix(prior, pose, np.zeros((dof, dof))), count).mixture
    exact = start.covariances + steps * noise
    np.testing.assert_allclose(mixture.covariances, exact, rtol=1e-4, atol=1e-7)
    np.testing.assert_allclose(mixture.means, start.means, rtol=0, atol=1e-5)
    retained = retained_covariance(mixture.points[:, :dof], mixture.weights)
    np.testing.assert_allclose(retained, exact[0, :dof, :dof], rtol=1e-3, atol=1e-6)
    assert len(mixture.points) < 13 * dof


@pytest.mark.parametrize(("guided", "tolerance"), [(1.0, 1e-3), (0.7, 0.12)])
def test_a_gaussian_measurement_gives_the_kalman_answer(space, guided, tolerance):
    information, pose = (
        np.diag(padded((50, 10, 0), space, (300, 0, 0))),
        padded((0.2, -0.1, 0), space, (0.05, 0, 0)),
    )
    fix = gaussian_fix(at_origin(space), pose, information, guided)
    after = update(Sampler(StateLayout(space), 0.05, 0), fix, 0)
    covariance = np.linalg.inv(np.linalg.inv(covariance_in(space)) + information)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    shift = after.mixture.means[0] - covariance @ information @ pose
    np.testing.assert_allclose(whiten @ shift, 0, atol=tolerance)
    np.testing.assert_allclose(
        whiten @ after.mixture.covariances[0] @ whiten.T, np.eye(space.dof), atol=tolerance
    )
    seen = np.flatnonzero(information.diagonal())
    noise = stats.multivariate_normal(cov=np.diag(1 / information.diagonal()[seen]))
    innovation = stats.multivariate_normal(cov=covariance_in(space)[np.ix_(seen, seen)] + noise.cov)
    evidence = innovation.logpdf(pose[seen]) - noise.logpdf(0 * seen)
    assert after.log_evidence[0] == pytest.approx(evidence, abs=tolerance)


def test_the_budget_bounds_the_error_and_zero_keeps_every_sample(space):
    fix, budgets = gaussian_fix(at_origin(space), np.zeros(space.dof), np.eye(space.dof)), (0.0, 0.02, 0.08)
    kept = [update(Sampler(StateLayout(space), budget, 0), fix, 0) for budget in budgets]
    counts = [len(one.mixture.points) for one in kept]
    assert {PLANE: 64, SPACE: 192}[space] == counts[0] > counts[1] > counts[2]
    assert all(one.error <= budget for one, budget in zip(kept, budgets, strict=True))


def test_a_step_moves_the_mean_and_the_covariance_as_it_moves_samples(space):
    rng, layout = np.random.default_rng(0), StateLayout(space)
    pose, covariance = padded((3, -2, 2.9), space, (1, 2.5, 0.8)), covariance_in(space) / 25
    step = tuple(padded((2, 0.5, 0.6), space, (-0.4, 0.7, -0.5)))
    source = Parts(Settings(space=space), 0).motion
    control = source.reckon(step, 0.0)._replace(scale_error=0.0)
    control = control._replace(steps=(Step(step, np.tile(covariance, (3, 1, 1))),))
    prior = source.predict(layout.hypotheses(pose[None], covariance[None]), control, NoiseScales()).prior
    starts, slips = rng.multivariate_normal(0 * pose, covariance, (2, 4000))
    # A slip is along and about the base's axes at the start.
    ends = []
    for start, slip in zip(pose + starts, slips, strict=True):
        turn, move = np.where(space.is_angle, slip, 0), np.where(space.is_angle, 0, np.add(step, slip))
        end = space.compose(
            space.compose(space.compose(start, move), turn), np.where(space.is_angle, step, 0)
        )
        ends.append(
            np.where(space.is_angle, wrap(end - prior.mixture.means[0]), end - prior.mixture.means[0])
        )
    white = np.array(ends) @ np.linalg.inv(np.linalg.cholesky(prior.total_covariances()[0])).T
    np.testing.assert_allclose(white.mean(axis=0), 0, atol=0.06)
    np.testing.assert_allclose(np.cov(white.T), np.eye(space.dof), atol=0.08)


def test_an_extra_forgets_itself_with_or_without_wheels(space):
    layout = StateLayout(space, (Extra("slow", 1.0, 2.0, memory=10.0),))
    start = layout.hypotheses(np.zeros((1, space.dof)), covariance_in(space)[None])
    start.points[0, -1] = start.means[0, -1] = 4.0
    start.covariances[0, -1, -1] = 0.01
    moved = predict(start, layout, 10.0).mixture
    assert moved.means[0, -1] == pytest.approx(1 + 3 / math.e)
    assert moved.covariances[0, -1, -1] == pytest.approx(4 + (0.01 - 4) / math.e**2)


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
def test_quantiles_after_a_users_sensor_are_those_of_a_dense_grid(space, of_x):
    levels = (0.05, 0.25, 0.9, 0.95)
    localizer = Localizer(Settings(quantile_levels=levels, space=space), 0)
    localizer.set_pose(space.identity, np.diag(padded((1.0, 0.01, 0.01), space, [0.01] * 3)), None)
    posterior = localizer.update(0.0, space.identity, AlongX(of_x), "mine").posterior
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


def test_hypotheses_merge_across_the_seam_and_a_weak_one_survives(space):
    poses = np.array([padded(pose, space) for pose in [(9, 0, 0), (0, 0, 3.13), (0.1, 0, -3.13), (5, 5, 0)]])
    mixture = gaussians(poses, np.tile(0.01 * np.eye(space.dof), (4, 1, 1)))
    merged = prune_and_merge(mixture, np.log([1e-3, 1, 1, 1e-12]), space.is_angle)
    np.testing.assert_allclose(merged.mixture.means[:, :3], [[0.05, 0, math.pi], [9, 0, 0]], atol=1e-12)
    assert merged.mixture.covariances[0, 0, 0] == pytest.approx(0.01 + 0.05**2)
    np.testing.assert_allclose(merged.log_masses, np.log([2, 1e-3]))


def test_without_measurements_the_estimate_follows_odometry_round_the_seam(space):
    localizer = Localizer(Settings(space=space), 0)
    start, odom = tuple(padded((1.0, 2.0, 3.0), space, (4.0, 0.2, -0.3))), space.identity
    localizer.set_pose(start, np.zeros((space.dof, space.dof)), odom)
    spreads = []
    for tick in range(50):
        odom = space.compose(odom, tuple(padded((0.05, 0.0, 0.01), space, (0.01, 0.002, 0.004))))
        estimate = localizer.update(tick / 10, odom, None, "any")
        spreads.append(estimate.posterior.covariance.trace())
    end = space.compose(start, odom)
    np.testing.assert_allclose(
        estimate.posterior.pose, end, atol=3e-3 if space is PLANE else 1e-2
    )  # The arc cuts in.
    assert (np.diff(spreads) > 0).all()
    assert math.isnan(estimate.fit)


def test_a_leap_in_odometry_is_doubted_but_speed_is_not():
    last = WheelReading(10.0, (20.0, 0.0, 0.0), (15.0, 0.0, 0.0))
    fast, reset = read_wheels(last, 10.2, (23.1, 0.0, 0.0)), read_wheels(last, 10.2, IDENTITY)
    assert (fast.delta, fast.leap) == (pytest.approx((3.1, 0, 0)), None)
    assert reset.delta == pytest.approx((3, 0, 0))
    assert reset.leap == pytest.approx((-20, 0, 0))
