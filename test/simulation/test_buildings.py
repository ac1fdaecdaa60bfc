"""Random floors, what changes in them, and maps that are out of date."""

import numpy as np
import pytest

from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from ckis_ros.simulation import worlds
from ckis_ros.simulation.floors import changed, random_floor
from ckis_ros.simulation.geometry import distance_to
from ckis_ros.simulation.motion import drive
from ckis_ros.simulation.old_maps import OLD_MAPS
from ckis_ros.simulation.warehouses import open_hall, pallet_hall, put_back

#: 90 × 90 m, with a post in the middle of each 3 m square.
POSTS = OccupancyMap(np.zeros((900, 900), np.int8), 0.1, (100.0, 50.0, 0.0))
POSTS.cells[15::30, 15::30] = OCCUPIED
PATH = np.linspace((115, 65), (175, 125), 50)


def clearance(world):
    return distance_to(world.segments, drive(world.route).poses[:2, ::40].T).min()


def kept(before, after):
    return len({one.tobytes() for one in before.furniture} & {one.tobytes() for one in after.furniture})


def test_every_route_can_be_driven_before_and_after_a_change():
    floors = [random_floor(seed) for seed in range(32)]
    later = [changed(floor, seed, 0.6) for seed, floor in enumerate(floors)]
    fixed = [worlds.atrium(), worlds.passage(), open_hall(), put_back(pallet_hall(), 0)]
    assert min(map(clearance, floors + later + fixed)) > 0.3
    pieces = sum(len(floor.furniture) for floor in floors)
    assert sum(map(kept, floors, later)) / pieces == pytest.approx(0.4, abs=0.05)
    assert sum(len(floor.furniture) for floor in later) / pieces == pytest.approx(1, abs=0.05)
    assert np.array_equal(random_floor(5).segments, floors[5].segments)


def test_a_restocked_hall_has_the_same_slots():
    first, second, full = pallet_hall(0, 0.5), pallet_hall(1, 0.5), pallet_hall(fill=1)
    assert kept(first, full) == len(first.furniture)
    assert kept(first, second) / len(full.furniture) == pytest.approx(0.25, abs=0.1)
    assert not pallet_hall(fill=0).furniture


@pytest.mark.parametrize(("kind", "left"), [("moved30", 0.7), ("moved60", 0.4), ("added70", 0.3)])
def test_an_old_map_changes_its_share(kind, left):
    old = OLD_MAPS[kind](POSTS, PATH, 0)
    assert np.mean(old.cells[15::30, 15::30] == OCCUPIED) == pytest.approx(left, abs=0.05)
    strays = np.argwhere((old.cells == OCCUPIED) & (POSTS.cells == FREE))
    assert len(strays) / 900 == pytest.approx(0 if kind == "added70" else 1 - left, abs=0.05)
    assert np.hypot(*(strays % 30 - 15).T) * 0.1 == pytest.approx(np.full(len(strays), 0.65), abs=0.43)


def test_pallets_that_are_gone_and_an_unmapped_disc_have_their_areas():
    assert np.mean(OLD_MAPS["gone50"](POSTS, PATH, 0).cells != FREE) == pytest.approx(0.96 / 9, rel=0.15)
    unknown = OLD_MAPS["unmapped"](POSTS, PATH, 0).cells == UNKNOWN
    assert unknown.sum() * 0.01 == pytest.approx(np.pi * 12**2, rel=0.01)


@pytest.mark.parametrize("kind", OLD_MAPS)
def test_the_start_is_spared_unless_asked(kind):
    def touched(spare):
        maps = (OLD_MAPS[kind](POSTS, PATH, seed, spare) for seed in range(6))
        return any((old.cells != POSTS.cells)[133:167, 133:167].any() for old in maps)

    assert touched(False)
    assert not touched(True)
    assert np.count_nonzero(POSTS.cells) == 900
