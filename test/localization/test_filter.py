"""Predicting, weighing, compressing and summarising, against exact answers."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

from ckis_ros.geometry.se2 import IDENTITY, compose, wrap
from ckis_ros.localization.hypothesis import SHRINK, Hypothesis, gaussian, settle
from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.motion import MotionModel, Step
from ckis_ros.localization.odometry import Reading, steps_to
from ckis_ros.localization.sensors.base import Guide, Measurement
from ckis_ros.localization.settings import Extra, Settings
from ckis_ros.localization.summary import summarise
from ckis_ros.localization.update import Occasion, Updater

COVARIANCE = np.array([[0.04, 0.01, 0.001], [0.01, 0.02, -0.002], [0.001, -0.002, 0.003]])
STILL = Step(IDENTITY, 0.0)


class Fix(Measurement):
    """A Gaussian measurement of the pose, whose guide has `guided` times the right information."""

    def __init__(self, pose, information, guided=1.0):
        self.pose, self.information, self.guided = np.array(pose, float), information, guided

    def log_likelihood(self, states):
        offsets = states[:, :3] - self.pose
        return -np.einsum("ni,ij,nj->n", offsets, self.information, offsets) / 2

    def guides(self, prior, thorough):
        return [Guide(self.pose, np.zeros(3), self.guided * self.information)]


def absorb(updater, hypothesis, step, measurement, turn=0):
    return updater.absorb(hypothesis, [step], Occasion(measurement, turn))[0].hypothesis


@pytest.mark.parametrize("yaw", [0.0, math.pi])
def test_ten_thousand_steps_neither_shrink_nor_inflate_the_covariance(yaw):
    settings = Settings(extras=(Extra("bias", 0.5, 0.1, drift=0.01),))
    updater, step = Updater(settings, 0), Step(IDENTITY, 0.1)
    hypothesis = start = gaussian((5e5, -3.0, yaw), COVARIANCE, settings.extras)
    noise = MotionModel(settings).predict(start, step).total_covariance() - start.covariance
    assert noise[3, 3] == pytest.approx(0.01**2 * 0.1)
    for turn in range(10_000):
        hypothesis = absorb(updater, hypothesis, step, Fix(start.mean[:3], np.zeros((3, 3))), turn)
    exact = start.covariance + 10_000 * noise
    np.testing.assert_allclose(hypothesis.covariance, exact, rtol=1e-4, atol=1e-7)
    np.testing.assert_allclose(hypothesis.mean, start.mean, rtol=0, atol=1e-5)
    retained = np.cov(hypothesis.points[:, :3].T, aweights=hypothesis.weights, bias=True)
    np.testing.assert_allclose(retained, exact[:3, :3], rtol=1e-3, atol=1e-6)
    assert len(hypothesis.points) < 40


@pytest.mark.parametrize(("guided", "tolerance"), [(1.0, 1e-3), (0.7, 0.08)])
def test_a_gaussian_measurement_gives_the_kalman_answer(guided, tolerance):
    information, pose = np.diag([50.0, 10.0, 0.0]), np.array([0.2, -0.1, 0.0])
    after = absorb(
        Updater(Settings(), 0), gaussian(IDENTITY, COVARIANCE, ()), STILL, Fix(pose, information, guided)
    )
    covariance = np.linalg.inv(np.linalg.inv(COVARIANCE) + information)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    np.testing.assert_allclose(whiten @ (after.mean - covariance @ information @ pose), 0, atol=tolerance)
    np.testing.assert_allclose(whiten @ after.covariance @ whiten.T, np.eye(3), atol=tolerance)
    noise = stats.multivariate_normal(cov=np.diag([1 / 50, 1 / 10]))
    evidence = stats.multivariate_normal(cov=COVARIANCE[:2, :2] + noise.cov).logpdf(pose[:2]) - noise.logpdf(
        [0, 0]
    )
    assert after.log_mass == pytest.approx(evidence, abs=tolerance)


def test_the_budget_bounds_the_error_and_zero_keeps_every_sample():
    start, fix = gaussian(IDENTITY, COVARIANCE, ()), Fix(IDENTITY, np.eye(3))
    budgets = (0.0, 0.02, 0.08)
    kept = [absorb(Updater(Settings(compression_budget=budget), 0), start, STILL, fix) for budget in budgets]
    assert 64 == len(kept[0].points) > len(kept[1].points) > len(kept[2].points)
    assert all(one.error <= budget for one, budget in zip(kept, budgets, strict=True))


def test_dead_reckoning_with_an_unsure_heading_bends_the_cloud():
    start = absorb(
        Updater(Settings(), 0),
        gaussian(IDENTITY, np.diag([1e-6, 1e-6, 0.09]), ()),
        STILL,
        Fix(IDENTITY, np.zeros((3, 3))),
    )
    prior = MotionModel(Settings()).predict(start, Step((10.0, 0.0, 0.0), 1.0))
    np.testing.assert_allclose(np.hypot(*prior.points[:, :2].T), 10, atol=0.01)
    assert prior.mean[0] == pytest.approx(10 * math.exp(-0.09 / 2), abs=0.02)


def test_alphas_and_the_robot_model_scale_the_noise():
    def noise(**settings):
        start = gaussian(IDENTITY, np.zeros((3, 3)), ())
        return np.diag(MotionModel(Settings(**settings)).predict(start, Step((0.1, 0.0, 0.0), 0.0)).noises[0])

    assert noise(alphas=(0.2, 0.2, 0.8, 0.2, 0.2))[0] == pytest.approx(4 * noise()[0], rel=1e-3)
    assert noise(alphas=(0.2, 0.8, 0.2, 0.2, 0.2))[2] == pytest.approx(4 * noise()[2], rel=1e-3)
    assert noise(omnidirectional=True)[1] > 2 * noise()[1]


def test_quantiles_and_moments_are_those_of_the_mixture_across_the_yaw_seam():
    rng, hypotheses = np.random.default_rng(0), []
    for mean, log_mass in [((1, 2, 3.1), 0.0), ((6, 2.5, -3.0), -1.5)]:
        points, weights = rng.multivariate_normal(mean, COVARIANCE, 15), rng.dirichlet(np.ones(15))
        covariance = np.cov(points.T, aweights=weights, bias=True)
        hypotheses.append(Hypothesis(points, weights, weights @ points, covariance, log_mass))
    levels, shared = np.array([0.05, 0.5, 0.9]), (1e-4, 2e-4, 3e-4)
    posterior = summarise(hypotheses, shared, levels)

    turn = np.array([[0, 0, 0], [0, 0, math.tau]])
    centres = np.vstack(
        [h.mean + t + SHRINK * (h.points - h.mean) for h, t in zip(hypotheses, turn, strict=True)]
    )
    sigmas = np.repeat([np.sqrt((1 - SHRINK**2) * np.diag(h.covariance) + shared) for h in hypotheses], 15, 0)
    weights = np.concatenate([h.weights * math.exp(h.log_mass) for h in hypotheses]) / (1 + math.exp(-1.5))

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
    def at(pose, mass):
        return gaussian(pose, 0.01 * np.eye(3), ())._replace(log_mass=math.log(mass))

    merged, weak = settle(
        [at((9, 0, 0), 1e-3), at((0, 0, 3.13), 1), at((0.1, 0, -3.13), 1), at((5, 5, 0), 1e-12)]
    )
    np.testing.assert_allclose(merged.mean, [0.05, 0, math.pi], atol=1e-12)
    assert merged.covariance[0, 0] == pytest.approx(0.01 + 0.05**2)
    assert weak.log_mass == pytest.approx(math.log(5e-4))


def test_without_measurements_the_estimate_follows_odometry_round_the_seam():
    localizer = Localizer(Settings(), 0)
    start, odom = (1.0, 2.0, 3.0), IDENTITY
    localizer.set_pose(start, np.zeros((3, 3)), odom)
    spreads = []
    for tick in range(50):
        odom = compose(odom, (0.05, 0.0, 0.01))
        estimate = localizer.update(tick / 10, odom, None, "any")
        spreads.append(estimate.posterior.covariance.trace())
    np.testing.assert_allclose(estimate.posterior.pose, compose(start, odom), atol=1e-9)
    assert (np.diff(spreads) > 0).all()
    assert math.isnan(estimate.fit)


def test_a_leap_in_odometry_is_doubted_but_speed_is_not():
    last = Reading(10.0, (20.0, 0.0, 0.0), (15.0, 0.0, 0.0))
    (fast,), _ = steps_to(last, last.pose, 10.2, (23.1, 0.0, 0.0))
    assert fast.delta == pytest.approx((3.1, 0, 0))
    (coasted, leapt), _ = steps_to(last, last.pose, 10.2, IDENTITY)
    assert coasted.delta == pytest.approx((3, 0, 0))
    assert leapt.delta == pytest.approx((-20, 0, 0))
    assert leapt.log_share < coasted.log_share
