"""The posterior with one anchor and with two, against a dense grid."""

from typing import NamedTuple

import numpy as np
from scipy.stats import multivariate_normal, norm

from benchmarks.page import Page, arguments, verdict
from ckis_ros.localization.estimate import Posterior
from ckis_ros.localization.sensors.ranging import radio_extras
from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation.beacons import Radio
from ckis_ros.simulation.motion import park
from ckis_ros.simulation.scenarios import sensors as scenarios

ROBOT, NOISE, RATE = (3.0, 4.0, 1.0), 0.1, 4.0
ONE, TWO = {"a": (0.0, 0.0, 0.0)}, {"a": (0.0, 0.0, 0.0), "b": (8.0, 0.0, 0.0)}
AXIS = np.arange(-7.975, 8, 0.05)
GRID = np.stack(np.meshgrid(AXIS, AXIS), axis=-1)
MOST_DISTANCE = 0.25  #: In total variation.


class Case(NamedTuple):
    anchors: dict
    readings: int
    start: tuple[tuple[float, float], float] | None = None  #: A given position, and its standard deviation.


CASES = {
    "One anchor, 1 range": Case(ONE, 1),
    "One anchor, 200 ranges": Case(ONE, 200),
    "Two anchors, 12 ranges": Case(TWO, 12),
    "Two anchors, 200 ranges": Case(TWO, 200),
    "Given to ± 3 m, 8 ranges": Case(ONE, 8, ((2.0, 2.0), 3.0)),
    "Given to ± 3 m, 200 ranges": Case(ONE, 200, ((2.0, 2.0), 3.0)),
}


def solve(case: Case) -> tuple[Posterior, Floats, Floats]:
    """The filter's posterior for a parked robot, its mass in each cell of GRID, and the exact masses."""
    radio = Radio(anchors=case.anchors, noise=NOISE, rate=RATE, states_noise=True)
    simulation = scenarios.outdoors(park(ROBOT, case.readings / RATE), radio)
    pipeline = scenarios.pipeline_for(simulation)
    log_exact = np.zeros(GRID.shape[:2])
    if case.start:
        position, sigma = case.start
        pipeline.set_pose((*position, ROBOT[2]), np.diag([sigma**2, sigma**2, 0.01]))
        log_exact += norm(position, sigma).logpdf(GRID).sum(axis=-1)
    posterior = list(scenarios.results(simulation, pipeline))[-1].posterior
    ours = sum(
        mode.mass * multivariate_normal(mode.pose[:2], mode.covariance[:2, :2]).pdf(GRID)
        for mode in posterior.modes
    )

    # Each anchor's mean range is normal, with the radio's scale and bias integrated out.
    ranges = [record.message for record in simulation.records(with_map=False) if record.topic == radio.topic]
    means = [np.mean([one.range for one in ranges if one.header.frame_id == name]) for name in case.anchors]
    distances = np.stack(
        [np.linalg.norm(GRID - place[:2], axis=-1) for place in case.anchors.values()], axis=-1
    )
    scale, bias = radio_extras("")
    covariance = scale.sigma**2 * distances[..., None] * distances[..., None, :] + bias.sigma**2
    covariance += np.eye(len(means)) * NOISE**2 * len(means) / len(ranges)
    errors = distances - means
    log_exact -= (errors * np.linalg.solve(covariance, errors[..., None])[..., 0]).sum(axis=-1) / 2
    exact = np.exp(log_exact - log_exact.max()) / np.sqrt(np.linalg.det(covariance))
    return posterior, ours / ours.sum(), exact / exact.sum()


def distance(ours: Floats, exact: Floats) -> float:
    """Total variation: the share of the mass that is in the wrong cell."""
    return float(np.abs(ours - exact).sum() / 2)


def main() -> None:
    from matplotlib.figure import Figure

    args = arguments(__doc__).parse_args()
    summary = "A ring round one anchor, and mirror poses between two, against a dense grid."
    page = Page("sensors.shapes", "The posterior's shape", summary, save=not args.quick)
    page.text(
        f"A parked robot reads ranges with {100 * NOISE:.0f} cm of noise. The exact posterior is computed "
        "on a 5 cm grid, with the radio's scale and bias integrated out. Ours is the mixture of the "
        "hypotheses' published Gaussians. Total variation is the share of the mass that is in the wrong "
        f"cell; the limit is {MOST_DISTANCE}."
    )
    figure, rows = Figure(figsize=(13, 4.6), layout="tight"), []
    columns = figure.subplots(2, len(CASES), sharex=True, sharey=True).T
    for (name, case), column in zip(CASES.items(), columns, strict=True):
        posterior, ours, exact = solve(case)
        above = [f"{masses[AXIS > 0].sum():.2f}" for masses in (ours, exact)]
        variation = distance(ours, exact)
        rows.append(
            [name, len(posterior.modes), *above, f"{variation:.2f}", verdict(variation <= MOST_DISTANCE)]
        )
        for axes, masses in zip(column, (exact, ours), strict=True):
            axes.imshow(masses, cmap="Blues", origin="lower", extent=(-8, 8, -8, 8), vmax=exact.max())
            axes.plot(*np.transpose(list(case.anchors.values()))[:2], "r^", clip_on=False)
        column[0].set_title(name, fontsize=9)
    columns[0][0].set_ylabel("Exact (m)")
    columns[0][1].set_ylabel("Ours (m)")
    page.table(["Case", "Hypotheses", "Mass at y > 0", "Exact", "Total variation", ""], rows)
    page.text(
        "The last two cases have one anchor and a wide initial pose. The exact posterior takes the noise "
        "to be independent. Ours allows for a part that no number of ranges averages away, so it stays "
        "wider than the exact ridge between two anchors. On a ring that was split from a wide pose the parts "
        "differ in width, and over hundreds of ranges their masses drift apart."
    )
    page.figure(figure, "grids", "The exact posteriors, and ours")
    page.write()


if __name__ == "__main__":
    main()
