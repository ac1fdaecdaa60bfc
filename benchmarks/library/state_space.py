"""ParticleFilter at its defaults, against a Kalman filter and a bootstrap filter."""

import time

import numpy as np
from filterpy.kalman import KalmanFilter
from filterpy.monte_carlo import systematic_resample
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.page import Page, arguments, verdict
from ckis_ros import ParticleFilter

LEVELS = np.array([0.05, 0.5, 0.95])


def constant_velocity(axes, steps):
    """Errors (steps, 4, d) of the mean and quantiles in Kalman's σ, and the most particles kept."""
    rng, d = np.random.default_rng(axes), 2 * axes
    push = np.kron(np.eye(axes), [[0.5], [1.0]]) * np.sqrt(0.1)
    kalman = KalmanFilter(d, axes)
    kalman.F, kalman.H = np.kron(np.eye(axes), [[1.0, 1.0], [0.0, 1.0]]), np.kron(np.eye(axes), [[1.0, 0.0]])
    kalman.Q, kalman.P, kalman.x = push @ push.T, 10 * np.eye(d), np.zeros(d)

    def move(x, rng):
        return x @ kalman.F.T + rng.normal(size=(len(x), axes)) @ push.T

    prior = stats.multivariate_normal(kalman.x, kalman.P)
    ours = ParticleFilter(prior, move, lambda x, z: -0.5 * ((x @ kalman.H.T - z) ** 2).sum(axis=1), seed=0)
    truth, errors, most = prior.rvs(random_state=rng)[None], [], 0
    for _ in range(steps):
        truth = move(truth, rng)
        z = kalman.H @ truth[0] + rng.normal(size=axes)
        for each in (kalman, ours):
            each.predict()
            each.update(z)
        scores = (np.vstack([ours.x, ours.posterior.quantile(LEVELS)]) - kalman.x) / np.sqrt(
            np.diag(kalman.P)
        )
        errors.append(scores - stats.norm.ppf([0.5, *LEVELS])[:, None])
        most = max(most, len(ours.posterior))
    return np.array(errors), most


def grow(x, rng, k):
    return x / 2 + 25 * x / (1 + x**2) + 8 * np.cos(1.2 * k) + rng.normal(0, np.sqrt(10), x.shape)


def growth_likelihood(x, z):
    return -0.5 * (z - x[:, 0] ** 2 / 20) ** 2


def bootstrap(measurements, size, rng):
    x = rng.normal(0, 2, (size, 1))
    for k, z in enumerate(measurements):
        x = grow(x, rng, k)
        logs = growth_likelihood(x, z)
        weights = np.exp(logs - logs.max())
        weights /= weights.sum()
        yield weights @ x[:, 0], size
        x = x[systematic_resample(weights)]


def compressed(measurements, rng):
    ours = ParticleFilter(stats.norm(0, 2), grow, growth_likelihood, seed=rng)
    for k, z in enumerate(measurements):
        ours.predict(k)
        ours.update(z)
        yield ours.x[0], len(ours.posterior)


def growth(runs, steps):
    """The truth (runs, steps), and for each filter its (mean, particles) at each step and its CPU seconds."""
    np.random.seed(0)  # noqa: NPY002  FilterPy draws from the global generator.
    rng = np.random.default_rng(0)
    truth = [rng.normal(0, 2, runs)]
    for k in range(steps):
        truth.append(grow(truth[-1], rng, k))
    truth = np.transpose(truth[1:])
    measured = truth**2 / 20 + rng.normal(size=truth.shape)
    filters = {
        "ParticleFilter": lambda z: compressed(z, rng),
        "Bootstrap, 10,000": lambda z: bootstrap(z, 10_000, rng),
        "Bootstrap, 100": lambda z: bootstrap(z, 100, rng),
    }
    results = {}
    for name, run in filters.items():
        started = time.thread_time()
        results[name] = np.array([list(run(z)) for z in measured]), time.thread_time() - started
    return truth, results


def main():
    quick = arguments(__doc__).parse_args().quick
    steps, runs, growth_steps = (10, 2, 10) if quick else (1000, 30, 100)
    summary = (
        "`ParticleFilter` at its defaults, against a Kalman filter and a 10,000-particle bootstrap filter."
    )
    page = Page("library.state_space", "State-space models", summary, save=not quick)
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    plots = figure.subplot_mosaic("12\ngg")
    ParticleFilter(stats.norm(), grow, growth_likelihood).update(0.0)  # Compile before timing.

    rows = []
    for axes in (1, 2):
        started = time.thread_time()
        errors, most = constant_velocity(axes, steps)
        cost, rms = (time.thread_time() - started) / steps, np.sqrt((errors**2).mean(axis=0)).max(axis=1)
        rows.append(
            [2 * axes, *(f"{e:.3f}" for e in rms), most, f"{cost * 1000:.0f}", verdict(rms.max() <= 0.1)]
        )
        plot = plots[str(axes)]
        plot.plot(errors[:, 1, 0], linewidth=0.5, label="5% quantile")
        plot.plot(errors[:, 0, 0], linewidth=0.5, label="Mean")
        plot.set(title=f"Constant velocity, {2 * axes}-D", xlabel="Step", ylabel="Position less Kalman's (σ)")
        plot.legend()
    page.heading("Constant velocity")
    page.text(
        f"{steps:,} steps, with acceleration variance 0.1 and position measured with variance 1. Figures "
        "are the RMS difference from FilterPy's Kalman filter, in its standard deviations, on the worst "
        "axis."
    )
    page.table(["d", "Mean", "5%", "50%", "95%", "Most particles", "ms a step", "≤ 0.1"], rows)

    truth, results = growth(runs, growth_steps)
    rmse = {name: np.sqrt(((result[..., 0] - truth) ** 2).mean()) for name, (result, _) in results.items()}
    rows = []
    for name, (result, seconds) in results.items():
        most = result[..., 1].max()
        met = verdict(rmse[name] <= 1.02 * rmse["Bootstrap, 10,000"] and most <= 100)
        goal = ["Within 2% of 10,000, with ≤ 100", met] if name == "ParticleFilter" else ["", ""]
        rows.append([name, f"{rmse[name]:.3f}", f"{most:,.0f}", f"{seconds / truth.size * 1000:.1f}", *goal])
    page.heading("The bimodal growth model")
    page.text(
        "x′ = x/2 + 25x/(1 + x²) + 8 cos 1.2k + N(0, 10), measured as x²/20 + N(0, 1), which hides its "
        f"sign. RMSE of the mean against the truth, over {runs} runs of {growth_steps} steps. Particles "
        "are those of `posterior`, and times include reading it at every step."
    )
    page.table(["Filter", "RMSE", "Most particles", "ms a step", "Target", ""], rows)
    plots["g"].plot(truth[0], "k.", label="Truth")
    plots["g"].plot(
        results["Bootstrap, 10,000"][0][0, :, 0], color="0.75", linewidth=4, label="Bootstrap, 10,000"
    )
    plots["g"].plot(results["ParticleFilter"][0][0, :, 0], linewidth=1, label="ParticleFilter")
    plots["g"].set(title="Growth model: the posterior mean", xlabel="Step", ylabel="x", ymargin=0.2)
    plots["g"].legend(ncols=3, loc="upper center")
    page.figure(figure, "errors", "Errors against the Kalman filter, and estimates on the growth model")
    page.write()


if __name__ == "__main__":
    main()
