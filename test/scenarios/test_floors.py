"""A robot rides a lift, and is given the new floor's map and its pose there, in either order."""

from dataclasses import replace
from itertools import chain

import pytest

from ckis_ros.simulation import messages, worlds
from ckis_ros.simulation.motion import drive, park
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.scenarios.lidar import OFFICE, WAREHOUSE
from ckis_ros.simulation.trace import against_truth, simulated_results

ARRIVAL = 4.0
ROOM = worlds.symmetric_room()

#: The old floor, the new one, and how far along its route the robot arrives.
FLOORS = {
    "different floors": (OFFICE, worlds.factory(40, 30), 5),
    "one plan in another frame": (OFFICE, OFFICE.placed((7.3, -4.1, 0.5)), 0),
    "identical floors, the other lift of a symmetric room": (ROOM, ROOM, 22.8),
    "identical floors, the next aisle": (WAREHOUSE, WAREHOUSE, 30.6),
}


def ride(old, new, start, map_at, pose_at):
    upstairs = drive(new.route, 6, start=start)
    truth = drive(old.route, ARRIVAL - 1).then_park(1).then(park(upstairs.at(0), 4)).then(upstairs)
    before = Simulation(old, truth)
    after = replace(before, world=new, given_map=new.map(seed=1))
    news = [messages.occupancy_grid(ARRIVAL + map_at, after.map)]
    if pose_at is not None:
        news.append(messages.initial_pose(ARRIVAL + pose_at, upstairs.at(0)))
    records = chain(
        (record for record in before.records() if record.time < ARRIVAL),
        (record for record in after.records(*news) if record.time >= ARRIVAL),
    )
    return against_truth(before, simulated_results(before, records))


@pytest.mark.parametrize(
    ("map_at", "pose_at"),
    [(0.05, 0.06), (0.06, 0.05), (0.05, 3), (3, 0.05)],
    ids=["map, pose", "pose, map", "map, later pose", "pose, later map"],
)
@pytest.mark.parametrize("floors", FLOORS)
def test_the_given_pose_holds_on_the_new_floor(floors, map_at, pose_at):
    trace = ride(*FLOORS[floors], map_at, pose_at)
    assert trace.settles(ARRIVAL + max(map_at, pose_at), within=0.05) <= 2
    assert trace.tracking[-1]


def test_with_no_pose_the_robot_is_found_on_the_new_floor():
    trace = ride(OFFICE, worlds.factory(40, 30), start=20, map_at=0.05, pose_at=None)
    assert trace.leaves_tracking(ARRIVAL) <= 1
    assert trace.settles(ARRIVAL, within=0.05) <= 3
