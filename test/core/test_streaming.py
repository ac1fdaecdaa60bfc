import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from core.core_oracles import KINDS, awkward_cloud, moments
from scipy import special, stats

from ckis_ros import CKIS, GaussianKernel, InputError, sample_direct, sample_indirect
from ckis_ros.core.bandwidths import ErrorBounds
from ckis_ros.core.komp.blocks import Cloud

KERNEL = GaussianKernel(1.0)


def phi(x):
    return np.sin(7 * x[:, 0])


def assert_stands_for(sampler, points, logs, epsilon):
    posterior, weights = sampler.posterior, special.softmax(logs)
    true_error = posterior.kernel.mmd(points, weights, posterior.points, posterior.weights)
    assert true_error - 1e-7 <= sampler.error_bound <= epsilon
    assert posterior.weights.min() > 0
    assert sampler.count == len(points)
    assert sampler.log_evidence == pytest.approx(special.logsumexp(logs) - np.log(len(logs)))
    assert sampler.effective_size == pytest.approx(1 / (weights @ weights))
    assert posterior.expect(phi) == pytest.approx(weights @ phi(points), abs=1e-8)
    mean, covariance = moments(points, weights)
    np.testing.assert_allclose(posterior.mean, mean, atol=1e-6, rtol=0)
    np.testing.assert_allclose(posterior.covariance, covariance, atol=1e-7 * (1 + covariance.max()))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kernel", [KERNEL, None])
def test_batches_of_any_size(kind, kernel):
    points, logs = awkward_cloud(kind, np.random.default_rng(0), 12_000, 2)
    sampler, cuts = (
        CKIS(kernel, 0.02, integrands=[phi]),
        [0, 1, 2, 2, 700, 1500, 7000, 8100, 9200, 10_300, 11_990],
    )
    for batch in zip(np.split(points, cuts), np.split(logs, cuts), strict=True):
        sampler.update(*batch)
    assert_stands_for(sampler, points, logs, 0.02)
    assert sampler.model_order < 400


@pytest.mark.parametrize("drift", [-2000, -20, 20, 2000])
def test_a_stream_whose_weights_and_place_drift(drift):
    points, logs = awkward_cloud("plain", np.random.default_rng(0), 10_000, 2)
    points, logs = points + np.linspace(0, 20, 10_000)[:, None], logs + np.linspace(0, drift, 10_000)
    sampler = CKIS(KERNEL, 0.02, integrands=phi)
    for batch in zip(np.split(points, 20), np.split(logs, 20), strict=True):
        sampler.update(*batch)
    assert_stands_for(sampler, points, logs, 0.02)
    assert sampler.model_order < 60


def test_one_at_a_time_and_reading_changes_nothing():
    points, logs = awkward_cloud("plain", np.random.default_rng(0), 2500, 2)
    logs[:3] = -np.inf
    quiet, watched, reused = CKIS(integrands=[phi]), CKIS(integrands=[phi]), np.empty(2)
    for index, (point, log) in enumerate(zip(points, logs, strict=True)):
        reused[:] = point
        quiet.update(reused, log)
        watched.update([list(point)], [log])
        if index % 100 == 3:
            assert watched.error_bound <= 0.01
    assert_stands_for(quiet, points, logs, 0.01)
    np.testing.assert_array_equal(quiet.posterior.points, watched.posterior.points)


def test_model_order_and_quantiles_hold_over_a_long_stream():
    sampler = sample_direct([stats.norm()] * 2, [stats.norm(0, 1.5)] * 2, 400_000, CKIS(KERNEL, 0.02), seed=0)
    early = max(order for count, order in sampler.history if count < 20_000)
    assert sampler.history[-1][1] <= 1.25 * early
    assert len(pickle.dumps(sampler)) < 60_000
    levels = np.array([0.01, 0.3, 0.95])
    np.testing.assert_allclose(sampler.posterior.quantile(levels)[:, 0], stats.norm.ppf(levels), atol=0.02)


@pytest.mark.parametrize("limits", [{"max_size": 12}, {"max_size": 12, "epsilon": 1e-3}, {"epsilon": 0}])
def test_other_limits(limits):
    points, logs = awkward_cloud("plain", np.random.default_rng(0), 6000, 2)
    sampler = CKIS(KERNEL, integrands=[phi], **limits)
    for batch in zip(np.split(points, 12), np.split(logs, 12), strict=True):
        sampler.update(*batch)
    assert_stands_for(sampler, points, logs, 0.2 if "max_size" in limits else 0)
    assert sampler.model_order == limits.get("max_size", 6000)


def test_defaults_stay_small_in_ten_dimensions():
    sampler = CKIS()
    for batch in np.random.default_rng(0).normal(size=(12, 1000, 10)):
        sampler.update(batch)
    assert sampler.history[-1][1] < 1200
    assert sampler.error_bound <= 0.01


def test_a_scheduled_budget():
    sampler = CKIS(GaussianKernel(0.3), lambda n: n**-0.5)
    orders = []
    for seed, size in enumerate([300, 3000, 100_000]):
        sample_direct(stats.norm(), stats.t(3), size, sampler, seed)
        assert sampler.error_bound <= sampler.count**-0.5
        orders.append(sampler.model_order)
    assert orders[0] < orders[1] < orders[2] < 40


@pytest.mark.parametrize("kernel", [KERNEL, None])
@pytest.mark.parametrize("tree", [False, True])
@pytest.mark.skipif(pytest.__version__.startswith("6."), reason="pytest 6 cannot pickle a test's functions")
def test_pickled_shards_merge(kernel, tree):
    points, logs = awkward_cloud("plain", np.random.default_rng(0), 20_000, 2)
    shards = [CKIS(kernel, 0.02, integrands=[phi]) for _ in range(18)]
    for shard, rows in zip(shards[1:], np.array_split(np.arange(20_000), 17), strict=True):
        shard.update(points[rows[:1100]], logs[rows[:1100]])
        shard.update(points[rows[1100:]], logs[rows[1100:]])
    shards = [pickle.loads(pickle.dumps(shard)) for shard in shards]
    while len(shards) > 1:
        first, second, *rest = shards
        shards = [*rest, first.merge(second)] if tree else [first.merge(second), *rest]
    assert_stands_for(shards[0], points, logs, 0.02)
    assert shards[0].model_order < 80
    assert shards[0].history[-1][1] < 160


def test_mismatched_shards_are_refused():
    def shard(points=((0, 1), (2, 3)), **settings):
        sampler = CKIS(**{"kernel": KERNEL, **settings})
        sampler.update(points)
        return sampler

    ours = shard(integrands=[phi])
    for other, cause in [
        (shard([1, 2, 3], integrands=[phi]), "1-D"),
        (shard(kernel=GaussianKernel(2), integrands=[phi]), "kernels"),
        (shard(), "integrands"),
        (shard(integrands=[lambda x: x[:, 1]]), "integrands"),
        (shard(integrands=[phi], moments=1), "order 1"),
        (ours.posterior, "another CKIS"),
    ]:
        with pytest.raises(InputError, match=cause):
            ours.merge(other)
    assert ours.count == 2


def test_bad_batches_lose_nothing():
    sampler = CKIS()
    with pytest.raises(InputError, match="no samples"):
        _ = sampler.posterior
    sampler.update([], [])
    sampler.update([[5, 5]], [-np.inf])
    with pytest.raises(InputError, match="zero weight"):
        _ = sampler.posterior
    sampler.update([[0, 0], [2, 4]])
    for points, logs in [([[1, 2, 3]], [0]), ([[1, np.inf]], [0]), ([[1, 2]], [np.inf]), ([[1, 2]], [0, 0])]:
        with pytest.raises(InputError):
            sampler.update(points, logs)
    np.testing.assert_allclose(sampler.posterior.mean, [1, 2])
    assert sampler.log_evidence == pytest.approx(np.log(2 / 3))


class UnitSquare:
    """A distribution that is not SciPy's."""

    def rvs(self, size, random_state):
        return random_state.random((size, 2))

    def logpdf(self, x):
        return np.zeros(len(x))


@pytest.mark.parametrize(
    ("target", "proposal", "mean", "variance"),
    [
        (stats.norm(1, 1), stats.t(3), [1], [1]),
        (stats.t(10, 2), stats.t(3, 2), [2], [1.25]),
        (stats.uniform(0, 3), stats.norm(1, 2), [1.5], [0.75]),
        (stats.poisson(2), stats.poisson(3), [2], [2]),
        (stats.multivariate_normal([1, 0], [1, 2]), stats.multivariate_t([0, 0], 2, df=4), [1, 0], [1, 2]),
        ([stats.norm(1), stats.uniform()], stats.norm([1, 0.5], [1.5, 0.5]), [1, 0.5], [1, 1 / 12]),
        (stats.dirichlet([2, 3]), stats.dirichlet([1, 1]), [0.4, 0.6], [0.04, 0.04]),
        (stats.gaussian_kde([0, 2], 0.5**0.5), stats.gaussian_kde([0, 2], 1.0), [1], [2]),
        ([stats.beta(2, 3), stats.uniform()], UnitSquare(), [0.4, 0.5], [0.04, 1 / 12]),
        (lambda x: stats.norm.logpdf(x), stats.uniform(-6, 12), [0], [1]),
    ],
)
def test_direct_sampling(target, proposal, mean, variance):
    sampler = sample_direct(target, proposal, 20 * 2048 + 1, seed=0)
    np.testing.assert_allclose(sampler.posterior.mean, mean, atol=0.04)
    np.testing.assert_allclose(np.diag(sampler.posterior.covariance), variance, rtol=0.06)
    assert sampler.log_evidence == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize("proposal", [None, stats.t(4, 1)])
def test_indirect_sampling_matches_the_conjugate_answer(proposal):
    observed = np.array([1.2, 0.4, 1.9, 0.8])
    sampler = sample_indirect(
        stats.norm(0, 2), lambda x, y: stats.norm.logpdf(y, x), observed, 40_000, seed=0, proposal=proposal
    )
    assert sampler.posterior.mean == pytest.approx(observed.sum() / 4.25, abs=0.01)
    assert sampler.posterior.covariance[0] == pytest.approx(1 / 4.25, rel=0.03)
    evidence = stats.multivariate_normal(np.zeros(4), 4 + np.eye(4)).logpdf(observed)
    assert sampler.log_evidence == pytest.approx(evidence, abs=0.03)


def test_the_likelihood_is_not_asked_outside_the_prior():
    def coin(p, heads):
        return np.log(p if heads else 1 - p)

    sampler = sample_indirect(stats.uniform(), coin, [1, 1, 0], 20_000, seed=0, proposal=stats.norm(0.5, 0.5))
    assert sampler.posterior.mean == pytest.approx(0.6, abs=0.01)


def test_a_distribution_over_matrices_is_refused():
    with pytest.raises(InputError, match="the proposal gives no log density"):
        sample_direct(stats.wishart(3, np.eye(2)), stats.wishart(4, np.eye(2)), 100, seed=0)


TIME = np.linspace(0, 1, 16_000)[:, None]
STREAMS = {
    "starts narrow": (np.where(TIME < 0.125, 0.1, 1), 0, 0),
    "starts at a point": (np.where(TIME < 0.125, 1e-6, 1), 0, 0),
    "starts narrow on one axis": (np.where(TIME < 0.125, [1e-3, 1, 1], 1), 0, 0),
    "widens late": (np.where(TIME < 0.8, 0.01, 1), 0, 0),
    "widens all along": (1e4**TIME, 0, 0),
    "drifts": (1, TIME * [300, 0, 0], 0),
    "widens with little weight": (np.where(TIME < 0.3, 0.01, 1), 0, np.where(TIME < 0.3, 0, -6)),
}


@pytest.mark.parametrize("stream", STREAMS)
def test_the_default_kernel_follows_the_stream(stream):
    scale, shift, logs = STREAMS[stream]
    points = np.random.default_rng(0).normal(size=(len(TIME), 3)) * scale + shift
    logs, sampler = (logs + 0 * TIME)[:, 0], CKIS()
    for batch in zip(np.split(points, 32), np.split(logs, 32), strict=True):
        sampler.update(*batch)
    posterior = sampler.posterior
    true_error = posterior.kernel.mmd(points, special.softmax(logs), posterior.points, posterior.weights)
    assert true_error <= sampler.error_bound <= 0.01
    assert max(order for _, order in sampler.history) < 400
    assert sampler.model_order < 150


def test_the_default_kernel_narrows_once_the_wide_samples_are_outweighed():
    rng, sampler = np.random.default_rng(0), CKIS()
    sampler.update(rng.normal(0, 100, (3000, 2)))
    sampler.update(rng.normal(0, 1, (3000, 2)), np.full(3000, 20))
    np.testing.assert_allclose(sampler.posterior.kernel.bandwidth, 0.75, rtol=0.1)


@pytest.mark.parametrize("period", [None, [None, 8.0]])
@pytest.mark.parametrize("moments", [0, 1, 2])
def test_bounds_hold_under_any_other_kernel(period, moments):
    rng, kernel = np.random.default_rng(0), GaussianKernel([0.5, 0.5], period)
    points, weights = rng.standard_t(3, (500, 2)), np.full(500, 1 / 500)
    kept = Cloud(points, weights, points[:, :0], kernel, moments, None, measure_ladder=True).reduce(
        0.02, None
    )
    for factors in 10 ** rng.uniform(-1, 4, (30, 2)):
        other = GaussianKernel(kernel.bandwidth * factors, period)
        true_error = other.mmd(points, weights, points[kept.rows], kept.weights)
        assert true_error - 1e-7 <= ErrorBounds(kept.ladder, 1.0).under(other, kernel).ladder[0]


def test_shards_of_very_different_widths_merge_within_the_budget():
    points = np.random.default_rng(0).normal(size=(2, 3000, 2)) * [[[0.01]], [[1.0]]]
    narrow, wide = CKIS(integrands=phi), CKIS(integrands=phi)
    narrow.update(points[0])
    wide.update(points[1])
    assert_stands_for(narrow.merge(wide), np.vstack(points), np.zeros(6000), 0.01)


def test_threads_may_share_a_sampler():
    points = np.random.default_rng(0).normal(size=(80, 200, 2)) + np.arange(80)[:, None, None] % 4
    sampler = CKIS(KERNEL, 0.02, integrands=phi)

    def add(batch):
        sampler.update(batch)
        return sampler.effective_size

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, points))
    assert_stands_for(sampler, np.vstack(points), np.zeros(16_000), 0.02)
