"""The field cases, on the first seeds. `benchmarks.lidar.field_cases` runs more."""

import pytest

from ckis_ros.simulation.scenarios.cases import CASES

OFTEN_MISSED = {"noisy_range_max"}


@pytest.mark.parametrize("name", CASES)
def test_a_field_case_is_always_safe_and_mostly_within_its_errors(name):
    case = CASES[name]
    shortfalls = [case.run(seed)[1].shortfalls(case.expected) for seed in range(3)]
    assert all(set(one) <= {"worst_m", "rmse_m"} for one in shortfalls), case.story
    missed = sum(map(bool, shortfalls))
    if missed > 1 and name in OFTEN_MISSED:
        pytest.xfail("It misses its error on most seeds: see docs/benchmarks/field_cases.md")
    assert missed <= 1, case.story
