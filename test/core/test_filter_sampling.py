"""The parts under ParticleFilter: its noise, its ordering and its resampling."""

import numpy as np
import pytest
from scipy import special, stats

from ckis_ros.core.filtering.noise import EvenNoise, GivenNoise
from ckis_ros.core.filtering.samples import hilbert_order, inclusion_chances, systematic_rows
from ckis_ros.core.filtering.sobol import sobol

N = 3000
ROWS = np.linspace(1, 2, N)

DRAWS = [
    lambda rng: rng.random(N),
    lambda rng: rng.random(N, dtype=np.float32),
    lambda rng: rng.uniform([0, 1], 3, (N, 2)),
    lambda rng: rng.standard_normal((3, N)),
    lambda rng: rng.standard_normal((N, 70)),
    lambda rng: rng.normal(ROWS, 0.5),
    lambda rng: rng.normal(1, [1, 2], size=[N, 2]),
    lambda rng: rng.normal(size=N - 1),
    lambda rng: rng.lognormal(0, 0.3, N),
    lambda rng: rng.exponential(ROWS),
    lambda rng: rng.multivariate_normal([0, 1], [[2, 1], [1, 1]], N),
    lambda rng: rng.choice(3, N, p=[0.2, 0.3, 0.5]),
    lambda rng: rng.gamma(2, ROWS),
    lambda rng: rng.beta(2, 3, N),
    lambda rng: rng.standard_t(5, N),
    lambda rng: rng.poisson(ROWS),
    lambda rng: rng.poisson(np.zeros(N)),
    lambda rng: rng.binomial(np.arange(N) % 4, 0.3),
    lambda rng: rng.binomial(3, np.arange(N) % 2),
    lambda rng: stats.expon(2).rvs(N, random_state=rng),
]


@pytest.mark.parametrize("draw", DRAWS)
def test_steered_generators_draw_as_numpy_does(draw):
    plain = draw(np.random.default_rng(0))
    for steered in (EvenNoise(1, N), GivenNoise(1, np.random.default_rng(2).normal(size=(N, 4)))):
        drawn = draw(steered)
        assert (drawn.shape, drawn.dtype) == (plain.shape, plain.dtype)
        assert stats.ks_2samp(drawn.ravel(), plain.ravel(), method="asymp").pvalue > 1e-3


def test_one_state_has_independent_uniform_noise():
    def first_rows(seed):
        rng = EvenNoise(seed, 300)
        return np.column_stack([rng.random(300), rng.random((300, 2))])[[0, 299]]

    for rows in np.transpose([first_rows(seed) for seed in range(1000)], (1, 2, 0)):
        assert min(stats.kstest(axis, "uniform").pvalue for axis in rows) > 1e-3
        np.testing.assert_allclose(np.corrcoef(rows), np.eye(3), atol=0.11)


def test_sobol_points_are_stratified_and_their_normal_scores_exact():
    seeds = np.random.default_rng(0).integers(2**32, size=(5, 33), dtype=np.uint32)
    uniform = sobol(4096, 0, 5, False, seeds)
    assert (np.arange(4096) == np.sort((4096 * uniform).astype(int), axis=0).T).all()
    assert (np.histogram2d(*uniform.T[:2], 64, [[0, 1]] * 2)[0] == 1).all()
    np.testing.assert_allclose(sobol(4096, 0, 5, True, seeds), special.ndtri(uniform), rtol=2e-9)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_hilbert_curve_steps_from_each_cell_to_a_neighbour(d):
    cells = np.random.default_rng(0).permutation(np.indices([8] * d).reshape(d, -1), axis=1)
    squashed = (cells + 0.5) / 4 - 1
    order = hilbert_order(np.ascontiguousarray(squashed / np.sqrt(1 - squashed**2), np.float32))
    assert (abs(np.diff(cells[:, order])).sum(axis=0) == 1).all()


def test_systematic_rows_are_unbiased():
    expected = np.array([0, 0.3, 2.5, 0, 1e-3, 1, 0.45, 0])
    counts = [
        np.bincount(systematic_rows(expected, start), minlength=8) for start in np.arange(0.5, 1000) / 1000
    ]
    np.testing.assert_allclose(np.mean(counts, axis=0), expected, atol=1e-3)


def test_inclusion_chances_fill_the_count():
    chances = inclusion_chances(np.exp(4 * np.random.default_rng(0).normal(size=5000)), 1000)
    assert chances.max() == 1
    assert 990 <= chances.sum() <= 1000.001
