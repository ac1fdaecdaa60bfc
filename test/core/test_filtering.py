import numpy as np
import pytest
from scipy import stats

from benchmarks.library import models
from ckis_ros import InputError, ParticleFilter


def walk(x, rng, drift=0.0):
    return x + drift + rng.normal(0, 0.1, x.shape)


def near(x, z):
    return stats.norm.logpdf(x[:, 0], z, 0.5)


@pytest.mark.parametrize(("axes", "prior_variance"), [(1, 10), (2, 10), (2, 1e6)])
def test_follows_the_kalman_filter(axes, prior_variance):
    rng, d = np.random.default_rng(0), 2 * axes
    push = np.kron(np.eye(axes), [[0.15], [0.3]])
    kalman = pytest.importorskip("filterpy.kalman").KalmanFilter(d, axes)
    kalman.F, kalman.H = np.kron(np.eye(axes), [[1, 1], [0, 1]]), np.kron(np.eye(axes), [[1, 0]])
    kalman.Q, kalman.P, kalman.x = push @ push.T, prior_variance * np.eye(d), np.zeros(d)

    def move(x, rng):
        return x @ kalman.F.T + rng.normal(size=(len(x), axes)) @ push.T

    ours = ParticleFilter(
        stats.multivariate_normal(kalman.x, kalman.P),
        move,
        lambda x, z: stats.norm.logpdf(z, x @ kalman.H.T).sum(axis=1),
        seed=0,
    )
    truth, errors, evidence = np.ones((1, d)), [], 0
    for step in range(40):
        truth = move(truth, rng)
        z = None if step % 10 == 5 else kalman.H @ truth[0] + rng.normal(size=axes)
        for each in (kalman, ours):
            each.predict()
            each.update(z)
        evidence += 0 if z is None else kalman.log_likelihood
        sigma = np.sqrt(np.diag(kalman.P))
        scores = (np.vstack([ours.x, ours.posterior.quantile([0.05, 0.95])]) - kalman.x) / sigma
        errors.append(scores - stats.norm.ppf([[0.5], [0.05], [0.95]]))
        np.testing.assert_allclose((ours.P - kalman.P) / np.outer(sigma, sigma), 0, atol=0.25)
        assert len(ours.posterior) <= 100
    assert np.sqrt(np.mean(np.square(errors), axis=0)).max() < 0.1
    assert ours.log_evidence == pytest.approx(evidence, abs=1)


def test_two_modes_stay_apart_until_the_data_choose():
    ours = ParticleFilter(stats.norm(0, 10), walk, lambda x, z, f=abs: near(f(x), z), samples=4000, seed=0)
    for _ in range(30):
        ours.predict()
        ours.update(10)
    posterior = ours.posterior
    assert posterior.expect(lambda x: x[:, 0] > 0) == pytest.approx(0.5, abs=0.1)
    assert posterior.expect(lambda x: (abs(x[:, 0]) - 10) ** 2) == pytest.approx(0.045, rel=0.2)
    ours.update(-10, f=np.positive)
    assert ours.x == pytest.approx(-10, abs=0.05)


@pytest.mark.parametrize("d", [2, 4])
def test_far_modes_each_keep_their_own_shape(d):
    initial = np.random.default_rng(0).normal(size=(4000, d))
    initial[:1000] = initial[:1000] / 2 + 1000
    ours = ParticleFilter(initial, lambda x, rng: x, lambda x, z: np.zeros(len(x)), samples=4000, seed=0)
    for _ in range(15):
        ours.update(0)
    draws = ours.posterior.sample(20_000, seed=0)
    far = draws[:, 0] > 500
    assert far.mean() == pytest.approx(0.25, abs=0.02)
    np.testing.assert_allclose(draws[far].std(axis=0), 0.5, rtol=0.2)
    np.testing.assert_allclose(draws[~far].std(axis=0), 1, rtol=0.2)


def test_uninformative_steps_neither_shrink_nor_inflate():
    initial = np.random.default_rng(0).normal(size=(500, 3)) * [1e-4, 1e4, 0]
    ours = ParticleFilter(initial, lambda x, rng: x, lambda x, z: np.zeros(len(x)), samples=500, seed=0)
    for _ in range(50):
        ours.predict()
        ours.update(0)
    np.testing.assert_allclose(np.diag(ours.P), initial.var(axis=0), rtol=0.1)


def test_an_angle_crosses_the_cut():
    def turn(x, rng):
        return (walk(x, rng, 0.2) + np.pi) % (2 * np.pi) - np.pi

    ours = ParticleFilter(
        stats.uniform(-np.pi, 2 * np.pi),
        turn,
        lambda x, z: 25 * np.cos(x - z),
        period=2 * np.pi,
        samples=2000,
        seed=0,
    )
    for angle in np.arange(2, 5, 0.2):
        ours.predict()
        ours.update(angle)
        assert abs(np.angle(np.exp(1j * (ours.x[0] - angle)))) < 0.03
        assert ours.P[0, 0] < 0.05


def test_a_known_start_and_arguments_to_predict():
    ours = ParticleFilter([[1.0, 2.0]], walk, near, seed=0)
    assert ours.x.tolist() == [1, 2]
    ours.predict(drift=3)
    ours.predict(1)
    np.testing.assert_allclose(ours.x, [5, 6], atol=0.01)
    np.testing.assert_allclose(ours.P, 0.02 * np.eye(2), atol=0.002)


def test_a_seed_repeats_whether_or_not_the_belief_is_read():
    results = []
    for read in (False, True):
        ours = ParticleFilter(stats.norm(), walk, near, samples=500, seed=3)
        for z in (0.2, 0.4):
            ours.predict()
            assert not read or ours.P[0, 0] > 0
            ours.update(z)
        results.append(ours.x)
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda x, _: None, "must return"),
        (lambda x, _: x[:5, 0], "shape"),
        (lambda x, _: x * np.nan, "NaN"),
        (lambda x, _: x - np.inf, "impossible|finite"),
    ],
)
def test_a_faulty_model_leaves_the_belief_alone(model, cause):
    ours = ParticleFilter(stats.norm(), model, model, samples=200, seed=0)
    before = ours.x
    with pytest.raises(InputError, match=cause):
        ours.predict()
    with pytest.raises(InputError, match=cause):
        ours.update(0)
    assert ours.x == before


@pytest.mark.parametrize("d", [1, 4, 20, 60])
def test_the_posterior_is_small_and_has_the_moments_of_the_belief(d):
    mixing = np.random.default_rng(0).normal(size=(d, d)) / d**0.5
    ours = ParticleFilter([stats.t(8)] * d, lambda x, rng: walk(x @ mixing, rng), near, samples=3000, seed=0)
    for step in (ours.predict, lambda: ours.update(1.0)):
        step()
        posterior = ours.posterior
        assert len(posterior) <= max(100, 3 * d)
        np.testing.assert_allclose(posterior.weights @ posterior.points, ours.x, atol=1e-7)
        np.testing.assert_allclose(posterior.covariance, ours.P, atol=1e-7)
        variances = posterior.expect(lambda x: (x - ours.x) ** 2)
        np.testing.assert_allclose(variances, np.diag(ours.P), rtol=1e-6)
    np.testing.assert_allclose(np.cov(posterior.sample(30_000, seed=0).T), ours.P.squeeze(), atol=0.08)


def filtered(model, measurements, seed, **options):
    ours = ParticleFilter(model.initial, model.move, model.log_likelihood, seed=seed, **options)
    for k, z in enumerate(measurements):
        ours.predict(k)
        ours.update(z)
        yield models.Belief(ours.x, np.diag(ours.P), ours.log_evidence)


@pytest.mark.parametrize("model", [models.REGIME, models.LINEAR, models.VOLATILITY], ids=lambda m: m.name)
def test_beats_a_bootstrap_filter_and_its_evidence_is_unbiased(model):
    measurements = model.simulate(0)[:15]
    exact, seeds = model.reference(measurements), range(16)
    ours = [list(filtered(model, measurements, seed, samples=2500)) for seed in seeds]
    plain = [list(models.bootstrap(model, measurements, 2500, seed)) for seed in seeds]

    def error(runs):
        return np.sqrt(
            np.mean(
                [
                    [(a.mean - b.mean) ** 2 / b.variance for a, b in zip(run, exact, strict=True)]
                    for run in runs
                ]
            )
        )

    assert error(ours) < 0.75 * error(plain)
    ratios = np.exp([run[-1].log_evidence - exact[-1].log_evidence for run in ours])
    assert abs(ratios.mean() - 1) < 3.5 * stats.sem(ratios)


def test_an_ordinary_update_calls_the_likelihood_for_about_samples_states():
    calls = []
    ours = ParticleFilter(stats.norm(), walk, lambda x, z: calls.append(len(x)) or near(x, z), seed=0)
    ours.predict()
    ours.update(0.5)
    assert 9_800 <= sum(calls) <= 10_002
