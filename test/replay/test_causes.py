"""The report's first screen names what went wrong, and when."""

import html
import re
from dataclasses import replace
from functools import partial

import pytest
from replay.commands import replay

from ckis_ros.replay.demo import save_run
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.lidar_faults import Freeze
from ckis_ros.simulation.old_maps import OLD_MAPS
from ckis_ros.simulation.scenarios import lidar as scenarios
from ckis_ros.simulation.scenarios.lidar import FAULT_AT, OFFICE, tour
from ckis_ros.simulation.stream_faults import stalls

LIDAR = Lidar(beams=360)


def frozen_odometry(seed):
    return replace(
        tour(OFFICE, seed, 10, LIDAR), edits=(partial(stalls, period=11.0, duration=11 - FAULT_AT),)
    )


def frozen_lidar(seed):
    return tour(OFFICE, seed, 10, replace(LIDAR, faults=(Freeze(FAULT_AT, 10),)))


def old_map(seed):
    run = tour(OFFICE, seed, 25, LIDAR)
    return replace(run, given_map=OLD_MAPS["moved60"](run.map, run.truth.poses[:2].T, seed))


def wrong_map(seed):
    return scenarios.on_map(tour(OFFICE, seed, 14, LIDAR), scenarios.WRONG_MAPS["map of the warehouse"])


#: The run, words of the verdict, and the earliest and latest second that it may name.
CASES = {
    "kidnapping": (partial(scenarios.kidnapping, after=4), "carried away", FAULT_AT, FAULT_AT + 3),
    "frozen odometry": (frozen_odometry, "Odometry has frozen", FAULT_AT - 0.5, FAULT_AT + 0.5),
    "frozen lidar": (frozen_lidar, "(/scan) has frozen", FAULT_AT - 0.2, FAULT_AT + 0.2),
    "old map": (old_map, "the building has changed", 1, 25),
    "wrong map": (wrong_map, "the map is not of this place", 0, 12.5),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("case", CASES)
def test_the_verdict_names_the_cause_and_its_time(tmp_path, case, seed):
    make, words, earliest, latest = CASES[case]
    simulation = make(seed)
    save_run(tmp_path, simulation, simulation.records())
    start = ("--initial-pose", *simulation.truth.at(0))
    verdict = replay(tmp_path / "bag", tmp_path / "out", *start)["verdict"]
    assert words in verdict
    assert earliest <= float(re.search(r" at ([\d.]+) s", verdict)[1]) <= latest
    assert verdict in html.unescape((tmp_path / "out" / "report.html").read_text())


def test_a_lidar_that_dies_is_no_good_run(tmp_path):
    simulation = tour(OFFICE, 0, 12, LIDAR)
    save_run(
        tmp_path, simulation, [one for one in simulation.records() if one.topic != "/scan" or one.time < 4]
    )
    summary = replay(tmp_path / "bag", tmp_path / "out", "--initial-pose", *simulation.truth.at(0))
    assert summary["grade"] == "fair"
    assert "while its sensors worked, last at 3.9 s" in summary["verdict"]
