"""A measurement that few states explain gives the right answer or an error."""

import contextlib

import numpy as np
import pytest
from scipy import special, stats

from ckis_ros import InputError, ParticleFilter


def walk(x, rng):
    return x + rng.normal(0, 0.1, x.shape)


def near(x, z, sigma=0.5):
    return -0.5 * ((x[:, 0] - z) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))


def assert_matches_grid(ours, grid, log_prior, z, sigma):
    logs = log_prior + near(grid[:, None], z, sigma)
    weights = special.softmax(logs)
    mean = weights @ grid
    spread = np.sqrt(weights @ (grid - mean) ** 2)
    assert ours.x[0] == pytest.approx(mean, abs=0.3 * spread)
    assert np.sqrt(ours.P[0, 0]) == pytest.approx(spread, rel=0.25)
    assert ours.log_likelihood == pytest.approx(special.logsumexp(logs) + np.log(grid[1] - grid[0]), abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_forty_standard_deviations(seed):
    ours = ParticleFilter(stats.norm(), walk, near, seed=seed)
    ours.predict()
    ours.update(40)
    grid = np.linspace(25, 40, 1500)
    assert_matches_grid(ours, grid, stats.norm.logpdf(grid, 0, 1.01**0.5), 40, 0.5)


@pytest.mark.parametrize(
    ("prior", "z", "sigma"),
    [
        (stats.uniform(), 100, 0.5),
        (stats.gamma(400, scale=0.25), 65, 1),
        (stats.expon(), 30, 0.5),
        (stats.t(10), 12, 0.5),
        (stats.lognorm(0.1), 2, 0.02),
    ],
)
def test_each_tail_is_followed_as_the_model_has_it(prior, z, sigma):
    ours = ParticleFilter(prior, walk, near, samples=4000, seed=0)
    ours.update(z, sigma)
    grid = np.linspace(0, min(2 * z, prior.support()[1]), 20_001)
    assert_matches_grid(ours, grid, prior.logpdf(grid), z, sigma)


@pytest.mark.parametrize("surprises", [[0, 5], [0] * 40 + [7], [0] * 40 + [15], [0] * 10 + [2.5] * 8])
def test_surprises_during_tracking(surprises):
    kalman = pytest.importorskip("filterpy.kalman").KalmanFilter(2, 1)
    kalman.F, kalman.H, kalman.x = np.array([[1.0, 1], [0, 1]]), np.eye(1, 2), np.zeros(2)
    kalman.Q, kalman.R = 0.01 * np.eye(2), np.array([[0.25]])
    ours = ParticleFilter(
        [stats.norm(), stats.norm()], lambda x, rng: walk(x @ kalman.F.T, rng), near, seed=0
    )
    for surprise in surprises:
        kalman.predict()
        ours.predict()
        z = kalman.x[0] + surprise * np.sqrt(kalman.P[0, 0] + 0.25)
        kalman.update(z)
        ours.update(z)
    sigma = np.sqrt(np.diag(kalman.P))
    np.testing.assert_allclose((ours.x - kalman.x) / sigma, 0, atol=0.5)
    np.testing.assert_allclose(np.sqrt(np.diag(ours.P)), sigma, rtol=0.3)
    assert ours.log_likelihood == pytest.approx(kalman.log_likelihood, abs=1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("centres", "z"), [([0], 6), ([0], 40), ([-15, 15], 1)])
def test_a_measurement_that_given_points_cannot_reach_is_refused(centres, z, seed):
    rng = np.random.default_rng(seed)
    ours = ParticleFilter(
        rng.choice(centres, 2000) + rng.normal(size=2000), walk, near, samples=2000, seed=seed
    )
    ours.predict()
    before = ours.x
    with pytest.raises(InputError, match="tail"):
        ours.update(z)
    assert ours.x == before
    assert ours.log_evidence == 0


def test_a_transition_with_noise_of_its_own_is_not_replayed():
    own = np.random.default_rng(0)
    ours = ParticleFilter(stats.norm(), lambda x, rng: walk(x, own), near, samples=2000, seed=0)
    ours.predict()
    with pytest.warns(RuntimeWarning, match="only from `rng`"), pytest.raises(InputError, match="tail"):
        ours.update(40)


def test_a_replay_does_not_read_a_variable_that_has_changed():
    control = np.zeros(1)
    ours = ParticleFilter(stats.norm(), lambda x, rng: walk(x, rng) + control, near, seed=0)
    for step in (3.0, 0.0):
        control[0] = step
        ours.predict()
    with pytest.raises(InputError, match="tail"):
        ours.update(40)


def test_a_replay_has_the_arguments_as_they_were():
    control = np.zeros(1)
    ours = ParticleFilter(stats.norm(), lambda x, rng, u: walk(x, rng) + u, near, seed=0)
    for step in (3.0, 0.0):
        control[0] = step
        ours.predict(control)
    ours.update(20)
    grid = np.linspace(10, 25, 1500)
    assert_matches_grid(ours, grid, stats.norm.logpdf(grid, 3, 1.02**0.5), 20, 0.5)


@pytest.mark.parametrize("as_points", [False, True])
def test_a_vague_prior_finds_four_narrow_modes(as_points):
    initial = np.random.default_rng(0).normal(0, 100, (10_000, 2)) if as_points else [stats.norm(0, 100)] * 2
    ours = ParticleFilter(initial, walk, lambda x, z: -50 * ((abs(x) - z) ** 2).sum(1), seed=0)
    ours.update(50)
    assert ours.posterior.expect(lambda x: x > 0) == pytest.approx([0.5, 0.5], abs=0.3)
    assert ours.posterior.expect(lambda x: (abs(x) - 50) ** 2) == pytest.approx([0.01, 0.01], rel=0.25)


def test_a_gate_that_few_samples_pass():
    ours = ParticleFilter(stats.norm(), walk, lambda x, z: np.where(abs(x - z) < 1e-3, 0, -np.inf), seed=0)
    ours.update(0)
    assert abs(ours.posterior.points).max() < 1e-3
    assert ours.log_likelihood == pytest.approx(np.log(2e-3 * stats.norm.pdf(0)), abs=0.7)


@pytest.mark.parametrize("chance", [1e-3, 1e-6])
def test_a_rare_jump_is_found_or_the_measurement_refused(chance):
    def jump(x, rng):
        return walk(x, rng) + (rng.random(x.shape) < chance) * rng.normal(0, 10, x.shape)

    found = []
    for seed in range(4):
        ours = ParticleFilter(stats.norm(0, 0.3), jump, near, seed=seed)
        ours.predict()
        with contextlib.suppress(InputError):
            ours.update(12)
            found.append(ours.x[0])
    assert found
    np.testing.assert_allclose(found, 11.97, atol=0.25)  # Without the jump it would be 3.4.


def test_few_samples_are_no_excuse_for_a_wrong_tail():
    ours = ParticleFilter(np.random.default_rng(0).normal(size=300), walk, near, samples=300, seed=0)
    ours.predict()
    with pytest.raises(InputError, match="tail"):
        ours.update(40)
