"""`ckis replay --write-map`, and the changes that the report draws."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from replay.bag_making import save
from replay.commands import contents, refusal, replay
from replay.test_detections import options_for
from replay.test_report import embedded, unpacked

from ckis_ros.files.maps import read_map, write_map
from ckis_ros.geometry.se2 import transform
from ckis_ros.localization.estimate import Status
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from ckis_ros.pipeline.results import SECOND, Event, Result
from ckis_ros.replay.demo import save_run
from ckis_ros.replay.mapping import changes
from ckis_ros.replay.mapping.keyframes import Keyframes
from ckis_ros.simulation.beacons import Radio
from ckis_ros.simulation.geometry import distance_to
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.scenarios import lidar as scenarios
from ckis_ros.simulation.scenarios.sensors import anchors, lap, outdoors


def centres(grid, mask):
    return transform(grid.origin, (np.argwhere(mask)[:, ::-1] + 0.5) * grid.resolution)


def updated(simulation, folder):
    """The given map, and where the written one has gained and lost occupied cells."""
    save_run(folder, simulation)
    options = ("--map", folder / "map.yaml", "--initial-pose", *simulation.truth.at(0), "--write-map")
    replay(folder / "bag", folder / "out", *options)
    given, written = simulation.map, read_map(folder / "out" / "map.yaml")
    assert (written.origin, written.resolution) == (given.origin, given.resolution)
    before, after = given.cells == OCCUPIED, written.cells == OCCUPIED
    return centres(given, after & ~before), centres(given, before & ~after)


@pytest.mark.parametrize("options", [{}, {"resolution": 0.025, "yaw": 0.5}], ids=["plain", "fine and turned"])
def test_moved_furniture_is_moved_on_the_map_and_in_the_report(tmp_path, options):
    world = scenarios.OFFICE.rearranged(seed=1)
    simulation = scenarios.on_map(scenarios.tour(world, 1, 40), scenarios.OFFICE, **options)
    appeared, gone = updated(simulation, tmp_path)
    assert min(len(appeared), len(gone)) > 100
    assert np.percentile(distance_to(world.segments, appeared), 99) < 0.08
    assert np.mean(distance_to(world.segments, gone) > 0.03) > 0.98
    data = embedded((tmp_path / "out" / "report.html").read_text(encoding="utf-8"))
    for name, cells in (("appeared", appeared), ("gone", gone)):
        drawn = unpacked(data["changes"][name]).reshape(-1, 2) + data["origin"]
        assert drawn == pytest.approx(cells, abs=1e-3)


def test_a_crowd_leaves_almost_no_mark(tmp_path):
    appeared, gone = updated(scenarios.tour(scenarios.OFFICE, 0, 40, Lidar(crowd=0.2)), tmp_path)
    assert len(appeared) + len(gone) <= 12  # One person's outline is about 25 cells.


def test_a_kidnapping_leaves_no_mark(tmp_path):
    appeared, gone = updated(scenarios.kidnapping(0, after=5), tmp_path)
    assert len(appeared) + len(gone) == 0


def test_the_input_map_and_any_other_of_the_users_are_never_replaced(run, options, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    flags = ("--write-map", "--overwrite", "--duration", 1)
    assert "is an input" in refusal(run / "bag", folder, "--map", folder / "map.yaml", *flags)
    assert "not written by ckis" in refusal(run / "bag", folder, *options, *flags)
    (folder / "map.yaml").rename(folder / "office.yaml")
    assert "map.pgm is an input" in refusal(run / "bag", folder, "--map", folder / "office.yaml", *flags)
    assert "map.pgm was not written by ckis" in refusal(run / "bag", folder, *options, *flags)

    out = tmp_path / "out"
    for _ in range(2):
        replay(run / "bag", out, *options, *flags)
    assert "is an input" in refusal(run / "bag", out, "--map", out / "map.yaml", *flags)
    written = contents(out)["map.pgm"]
    replay(run / "bag", out, "--map", out / "map.yaml", *flags[1:])
    assert contents(out)["map.pgm"] == written


def test_a_run_with_no_trusted_pose_writes_the_given_map_and_warns(run, tmp_path):
    cells = np.full((60, 60), FREE, np.int8)
    cells[0], cells[5], cells[9] = OCCUPIED, UNKNOWN, 40
    write_map(tmp_path / "other.yaml", OccupancyMap(cells, 0.05, (100.0, 0.0, 0.0)))
    summary = replay(run / "bag", tmp_path / "out", "--map", tmp_path / "other.yaml", "--write-map")
    assert any("given map unchanged" in text for text in summary["warnings"])
    assert np.array_equal(read_map(tmp_path / "out" / "map.yaml").cells, cells)


def test_a_run_without_a_lidar_is_refused(tmp_path):
    bag = save(tmp_path / "bag", list(outdoors(lap(2), Radio(anchors=anchors())).records(with_map=False)))
    assert "has no lidar" in refusal(bag, tmp_path / "out", *options_for(tmp_path, anchors()), "--write-map")


def parked_before_a_wall(distances, status=Status.TRACKING):
    """A scan every 2 s from (1, 3), of a wall at each of these distances ahead. At 3.02 m it is 2 m long."""
    keyframes, posterior = Keyframes(), SimpleNamespace(covariance=np.eye(3) * 1e-4)
    for number, distance in enumerate(distances):
        scan = SimpleNamespace(
            points=np.array([[distance] * 80, np.linspace(-0.328, 0.328, 80) * distance]), origin=(0, 0)
        )
        keyframes.add(Result(2 * number * SECOND, "scan0", status, posterior, 1, (1, 3, 0), measurement=scan))
    return keyframes


def new_columns(keyframes, events=()):
    found = changes.find_changes(
        OccupancyMap(np.zeros((120, 120), np.int8), 0.05, (0, 0, 0)), keyframes, events
    )
    return sorted(set(found.appeared % 120)), len(found.appeared)


@pytest.mark.parametrize("tile", [1024, 27])
def test_exactly_the_cells_of_a_new_wall_appear_however_the_map_is_tiled(monkeypatch, tile):
    monkeypatch.setattr(changes, "_TILE", tile)
    assert new_columns(parked_before_a_wall([3.02] * 9)) == ([80], 40)


def test_what_passed_is_left_out_and_what_came_to_stay_is_not():
    assert new_columns(parked_before_a_wall([3.02] * 10 + [1.02] * 10))[0] == [80]
    assert 40 in new_columns(parked_before_a_wall([3.02] * 100 + [1.02] * 100))[0]
    assert new_columns(parked_before_a_wall([1.02] * 100 + [3.02] * 20))[0] == [80]


def test_only_trusted_poses_count():
    assert new_columns(parked_before_a_wall([3.02] * 9, Status.AMBIGUOUS)) == ([], 0)
    assert new_columns(parked_before_a_wall([3.02] * 9), [Event(17 * SECOND, 0, "lost", "", {})]) == ([], 0)


def test_a_pose_that_the_map_disproves_writes_nothing(tmp_path):
    simulation = scenarios.tour(scenarios.OFFICE, 2, 30, Lidar(beams=360))
    gained, lost = updated(scenarios.on_map(simulation, scenarios.WRONG_MAPS["map of a hall"]), tmp_path)
    assert (len(gained), len(lost)) == (0, 0)
