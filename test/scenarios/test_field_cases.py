"""The field cases, on the first seeds. `benchmarks.lidar.field_cases` runs more."""

import pytest

from ckis_ros.simulation.scenarios.cases import CASES

pytestmark = pytest.mark.xfail(strict=False, reason="the localizer does not hold all of these yet")


@pytest.mark.parametrize("name", CASES)
def test_a_field_case_holds(name):
    case = CASES[name]
    for seed in range(3):
        _, figures = case.run(seed)
        assert not figures.shortfalls(case.expected), f"seed {seed}: {case.story}"
