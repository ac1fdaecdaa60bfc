"""Runs in which the building, its changes, the crowd, the lidar and the driving are all drawn from a seed.

Fit only to seeds below FIRST_UNSEEN. The benchmarks judge on those from there up.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ckis_ros.simulation.floors import changed, random_floor
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.motion import drive
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.scenarios.trust import on_old_map, on_wrong_map

FIRST_UNSEEN = 1000
MOST_CHANGED = 0.7  #: The share of the furniture.
CROWDS = (0.0, 0.0, 0.15, 0.4)  #: Shares of the beams.


def random_run(seed: int, duration: float, change: float | None = None) -> Simulation:
    """A drive with one halt of up to a fifth of its time. `change` is the share of the furniture that is not
    as mapped: by default, anything up to MOST_CHANGED.
    """
    rng = np.random.default_rng([seed, 4])
    lidar = Lidar(
        beams=360,
        field_of_view=rng.choice([1.0, 1.5, 2.0, 2.0]) * math.pi,
        range_max=rng.choice([8.0, 12.0, 20.0, 30.0]),
        noise=rng.uniform(0.01, 0.03),
        crowd=rng.choice(CROWDS),
    )
    floor, share = random_floor(seed), rng.uniform(0, MOST_CHANGED)
    truth = drive(floor.route, duration, speed=rng.uniform(0.4, 1.3), start=rng.uniform(0, 1000))
    truth = truth.halted(rng.uniform(0.3, 0.8) * duration, rng.uniform(0.05, 0.2) * duration).until(duration)
    world = changed(floor, seed, share if change is None else change)
    return replace(Simulation(world, truth, (lidar,), seed=seed), given_map=floor.map(seed=seed))


def _on_wrong_map(seed: int, duration: float) -> Simulation:
    other = int(np.random.default_rng([seed, 5]).integers(2**30, 2**31))
    return on_wrong_map(random_run(seed, duration), random_floor(other))


#: Random runs, from a seed and a duration, by the state of their map. A wrong one may be of any style.
BY_MAP: dict[str, Callable[[int, float], Simulation]] = {
    "fresh": lambda seed, duration: random_run(seed, duration, 0.0),
    "changed": random_run,
    "moved60": lambda seed, duration: on_old_map(
        random_run(seed, duration, 0.0), "moved60", spare_start=False
    ),
    "wrong": _on_wrong_map,
}
