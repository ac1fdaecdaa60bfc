import math
from dataclasses import fields, replace

import numpy as np
import pytest

from ckis_ros.simulation.figures import measure
from ckis_ros.simulation.trace import Trace


def trace_of(times, errors, sigmas, published):
    """Off along x, with the same standard deviation on each axis."""
    poses = np.outer(errors, (1, 0, 0))
    return replace(
        Trace(*(np.zeros(len(times)) for _ in fields(Trace))),
        time=np.array(times, float),
        published=np.array(published, bool),
        seen=poses,
        leader=poses,
        truth=np.zeros_like(poses),
        covariance=np.square(sigmas)[:, None, None] * np.eye(3),
    )


def test_figures_count_dropped_scans_and_only_the_last_result_of_a_stamp():
    trace = trace_of([0, 1, 2, 3, 0], [9, 0.6, 0.6, 7, 0.1], [0.1, 0.1, 0.3, 0.1, 0.1], [1, 1, 1, 0, 1])
    figures = measure(trace, scans=5)
    assert figures == pytest.approx((0.6, 0.2, 1, 2 / 3, 0.6, math.sqrt(0.73 / 3), 0, 0))
    limits = {"published": 0.6, "drivable": 0.3, "worst_m": 0.7, "confidently_wrong": 0}
    assert figures.shortfalls(limits) == {"drivable": 0.2, "confidently_wrong": 1}


def test_a_run_that_publishes_nothing_meets_no_limit():
    limits = {"published": 0.1, "worst_m": 1.0, "confidently_wrong": 0}
    assert measure(trace_of([0], [0], [1], [0])).shortfalls(limits).keys() == limits.keys()


def test_a_stop_is_the_first_row_of_each_spell_without_tf():
    assert trace_of(range(7), [0] * 7, [1] * 7, [0, 1, 0, 0, 1, 1, 0]).stops.tolist() == [2, 6]
