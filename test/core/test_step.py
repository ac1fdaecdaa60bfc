import numba
import numpy as np
import pytest
from core.core_oracles import KINDS, awkward_cloud, mmd, moments
from scipy import special

from ckis_ros.core.quantiles import mixture_quantiles
from ckis_ros.core.step import compress_weighted
from ckis_ros.numerics.fastmath import exp
from ckis_ros.numerics.linalg import cholesky


@pytest.mark.parametrize("kind", KINDS)
def test_reported_error_is_the_true_mmd_and_moments_are_kept(kind):
    rng = np.random.default_rng(1)
    for _ in range(60):
        n, d, epsilon = rng.choice([2, 9, 64, 130]), rng.integers(1, 8), rng.choice([0.3, 0.08, 0.01, 1e-5])
        points, logs = awkward_cloud(kind, rng, n, d)
        floor = np.full(d, 1e-4)
        kept, weights, mean, covariance, log_total, effective, error = compress_weighted(
            points, logs, floor, 0.8, epsilon, 1000
        )
        given = special.softmax(logs)
        true_mean, true_covariance = moments(points, given)
        assert log_total == pytest.approx(special.logsumexp(logs))
        assert effective == pytest.approx(1 / (given @ given))
        np.testing.assert_allclose(mean, true_mean, atol=1e-7, rtol=0)
        np.testing.assert_allclose(covariance, true_covariance + np.diag(floor), atol=1e-9)

        whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
        before, after = (points - mean) @ whiten, (kept - mean) @ whiten
        assert error == pytest.approx(mmd(before, given, after, weights, 0.8), abs=2e-7)
        assert error <= epsilon
        assert weights.min() > 0
        assert weights.sum() == pytest.approx(1)
        for ours, theirs in zip(moments(after, weights), moments(before, given), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-7)
        if n == 130 and epsilon >= 0.08:
            assert len(kept) < 110


@pytest.mark.parametrize("max_size", [1, 2, 4, 9, 10, 11, 25])
def test_max_size_outranks_the_budget(max_size):
    points, logs = awkward_cloud("plain", np.random.default_rng(max_size), 100, 3)
    kept, weights, mean, covariance, *_, error = compress_weighted(
        points, logs, np.zeros(3), 1.0, 0.0, max_size
    )
    whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
    assert len(kept) <= max_size
    assert error == pytest.approx(mmd(points @ whiten, np.exp(logs), kept @ whiten, weights))
    assert np.allclose(weights @ kept, mean) == (max_size >= 4)
    assert np.allclose(moments(kept, weights)[1], covariance) == (max_size >= 10)


def test_zero_budget_keeps_all_that_has_weight():
    points, logs = awkward_cloud("plain", np.random.default_rng(0), 50, 3)
    logs[:2], points[0] = (-np.inf, np.nan), np.nan
    kept, weights, *_, error = compress_weighted(points, logs, np.zeros(3), 1.0, 0.0, 50)
    np.testing.assert_array_equal(kept, points[2:])
    np.testing.assert_allclose(weights, special.softmax(logs[2:]))
    assert error == 0


def test_impossible_samples_count_equally():
    points = np.random.default_rng(0).normal(size=(40, 2))
    _, _, mean, _, log_total, *_ = compress_weighted(points, np.full(40, -np.inf), np.zeros(2), 1.0, 0.1, 40)
    np.testing.assert_allclose(mean, points.mean(axis=0))
    assert log_total == -np.inf


def test_ten_thousand_compressions_keep_the_covariance():
    rng = np.random.default_rng(0)
    points, weights, step = rng.normal(size=(20, 3)), np.full(20, 0.05), 0.05
    exact = moments(points, weights)[1]
    for _ in range(10_000):
        kicks = np.linalg.qr(rng.normal(size=(3, 3)))[0] * step * np.sqrt(3)
        spread = (points[:, None] + np.vstack([kicks, -kicks])).reshape(-1, 3)
        logs = np.log(np.repeat(weights, 6))
        points, weights, *_ = compress_weighted(spread, logs, np.zeros(3), 1.0, 0.08, 30)
    np.testing.assert_allclose(moments(points, weights)[1], exact + 10_000 * step**2 * np.eye(3), atol=1e-5)


@pytest.mark.parametrize("separation", [1, 30, 1e5])
def test_mixture_quantiles_invert_the_cdf(separation):
    rng = np.random.default_rng(0)
    for _ in range(300):
        m = rng.integers(1, 40)
        centres, sigmas, weights = rng.normal(0, separation, m), rng.lognormal(0, 1.5, m), rng.random(m) ** 4
        levels = np.array([1e-6, *rng.random(3), 1 - 1e-6])
        found = mixture_quantiles(centres, sigmas, weights, levels)
        cdf = special.ndtr((found[:, None] - centres) / sigmas) @ weights / weights.sum()
        np.testing.assert_allclose(cdf, levels, atol=1e-7)


def test_quantiles_of_point_masses():
    levels = np.array([0.1, 0.4, 0.9])
    found = mixture_quantiles(np.array([5.0, -1.0]), np.zeros(2), np.array([0.7, 0.3]), levels)
    np.testing.assert_allclose(found, [-1, 5, 5])
    np.testing.assert_allclose(mixture_quantiles(np.array([3.0]), np.zeros(1), np.ones(1), levels), 3)


def test_fast_exponential():
    fast = numba.njit(lambda x: exp(x))
    x = np.linspace(-80, 80, 2001)
    np.testing.assert_allclose([fast(value) for value in x], np.exp(x), rtol=1e-13)
    assert fast(-np.inf) == fast(-1e30) == 0


def test_small_factorisations():
    root = np.random.default_rng(0).normal(size=(5, 5))
    lower = cholesky(root @ root.T)
    np.testing.assert_allclose(lower, np.linalg.cholesky(root @ root.T))
    assert (np.diag(cholesky(np.ones((3, 3)))) > 0).all()
