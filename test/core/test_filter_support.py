"""States reach the user's functions only with values that the model could produce."""

import numpy as np
import pytest
from scipy import stats

from ckis_ros import ParticleFilter


def still(x, rng):
    return x


def drift(x, rng):
    return x + rng.normal(0, 0.1, x.shape)


def rotate(x, rng):
    turned = (x[:, 0] + 1j * x[:, 1]) * np.exp(1j * rng.normal(0, 0.1, len(x)))
    return np.column_stack([turned.real, turned.imag])


def switch(x, rng):
    regime = np.where(rng.random(len(x)) < 0.1, 1 - x[:, 1], x[:, 1])
    return np.column_stack([0.8 * x[:, 0] + regime + rng.normal(0, 0.2, len(x)), regime])


def is_whole(x):
    return (x == np.round(x)) & (x >= 0)


ANGLES = np.random.default_rng(0).uniform(0, 2 * np.pi, 3000)

#: An initial distribution, a transition, and what must hold of every state.
MODELS = {
    "a fixed rate": (stats.expon(), still, lambda x: x > 0),
    "a drifting rate": (stats.expon(), lambda x, rng: x * rng.lognormal(0, 0.2, x.shape), lambda x: x > 0),
    "a fixed chance": (stats.beta(0.5, 0.5), still, lambda x: (x >= 0) & (x <= 1)),
    "a clipped level": (
        stats.uniform(),
        lambda x, rng: np.clip(drift(x, rng) - 0.1, 0, 1),
        lambda x: (x >= 0) & (x <= 1),
    ),
    "a count": (stats.poisson(3), lambda x, rng: rng.poisson(0.8 * x + 0.5), is_whole),
    "steps of a half": (
        stats.uniform(),
        lambda x, rng: np.round(2 * abs(x + rng.normal(size=x.shape))) / 2,
        lambda x: is_whole(2 * x) | (x < 1),
    ),
    "a regime": ([stats.norm(), stats.bernoulli(0.5)], switch, lambda x: np.isin(x[:, 1], [0, 1])),
    "three hypotheses": ([0.1, 0.25, 0.7], still, lambda x: np.isin(x, [0.1, 0.25, 0.7])),
    "a label beside a parameter": (
        [stats.uniform(), stats.randint(0, 3)],
        still,
        lambda x: is_whole(x[:, 1]) & (x[:, 0] >= 0),
    ),
    "fixed shares": (
        stats.dirichlet([1, 1, 1]),
        still,
        lambda x: (x.min(axis=1) >= 0) & np.isclose(x.sum(axis=1), 1),
    ),
    "a unit vector": (
        np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]),
        rotate,
        lambda x: np.isclose((x**2).sum(axis=1), 1),
    ),
}


@pytest.mark.parametrize("sigma", [0.3, 0.01])
@pytest.mark.parametrize("name", MODELS)
def test_states_keep_their_support(name, sigma):
    initial, transition, is_possible = MODELS[name]
    rng = np.random.default_rng(1)

    def checked_transition(x, rng):
        assert is_possible(x).all()
        return transition(x, rng)

    def log_likelihood(x, z):
        assert is_possible(x).all()
        return -0.5 * ((x[:, 0] - z) / sigma) ** 2

    ours = ParticleFilter(initial, checked_transition, log_likelihood, samples=2000, seed=0)
    truth = ours.posterior.points[:1]
    for _ in range(30):
        truth = np.array(transition(truth, rng), float)
        ours.predict()
        ours.update(truth[0, 0] + rng.normal(0, sigma))
    assert is_possible(ours.posterior.points).all()
    assert abs(ours.x[0] - truth[0, 0]) < 4 * sigma


def test_a_poisson_rate_matches_the_conjugate_answer():
    counts = np.random.default_rng(0).poisson(0.05, 150)
    ours = ParticleFilter(stats.expon(), still, lambda x, z: z * np.log(x) - x, samples=2000, seed=0)
    for count in counts:
        ours.predict()
        ours.update(count)
    exact = stats.gamma(1 + counts.sum(), scale=1 / (1 + len(counts)))
    assert ours.x == pytest.approx(exact.mean(), abs=0.15 * exact.std())
    assert ours.P[0, 0] == pytest.approx(exact.var(), rel=0.25)


@pytest.mark.parametrize("noise", [0, 1e-6])
def test_parameters_with_next_to_no_noise_do_not_collapse(noise):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(150, 3))
    outputs = inputs @ [1, -2, 0.5] + rng.normal(size=150)
    ours = ParticleFilter(
        [stats.norm(0, 3)] * 3,
        lambda x, rng: x + rng.normal(0, noise, x.shape),
        lambda x, z, row: -0.5 * (x @ row - z) ** 2,
        seed=0,
    )
    for row, z in zip(inputs, outputs, strict=True):
        ours.predict()
        ours.update(z, row)
    covariance = np.linalg.inv(inputs.T @ inputs + np.eye(3) / 9)
    sigmas = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose((ours.x - covariance @ inputs.T @ outputs) / sigmas, 0, atol=0.5)
    np.testing.assert_allclose(np.sqrt(np.diag(ours.P)), sigmas, rtol=0.3)
