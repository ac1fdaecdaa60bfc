"""`ckis grid`, on clouds sampled from scenes whose plan is known."""

import numpy as np
import pytest
from replay.commands import ckis
from scipy.spatial.transform import Rotation

from ckis_ros.files.clouds import write_pcd
from ckis_ros.files.maps import read_map
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, UNKNOWN


class Scene:
    """Surfaces sampled at random, with a centimetre of noise."""

    def __init__(self, seed=0, spacing=0.07):
        self.rng, self.spacing, self.parts = np.random.default_rng(seed), spacing, []

    def face(self, corner, side, other):
        count = int(np.linalg.norm(np.cross(side, other)) / self.spacing**2)
        noise = self.rng.normal(0, 0.01, (count, 3))
        self.parts.append(corner + self.rng.random((count, 2)) @ [side, other] + noise)

    def level(self, x0, y0, x1, y1, z):
        self.face((x0, y0, z), (x1 - x0, 0, 0), (0, y1 - y0, 0))

    def wall(self, x0, y0, x1, y1, low, high):
        self.face((x0, y0, low), (x1 - x0, y1 - y0, 0), (0, 0, high - low))

    def walls(self, x0, y0, x1, y1, low, high):
        for ends in ((x0, y0, x1, y0), (x1, y0, x1, y1), (x1, y1, x0, y1), (x0, y1, x0, y0)):
            self.wall(*ends, low, high)

    def hide(self, x0, y0, x1, y1, low=-1, high=1):
        points = self.points
        self.parts = [points[~((points > (x0, y0, low)) & (points < (x1, y1, high))).all(axis=1)]]

    def box(self, x0, y0, x1, y1, top, base=0):
        self.hide(x0, y0, x1, y1, base - 0.1, top)
        self.walls(x0, y0, x1, y1, base, top)
        self.level(x0, y0, x1, y1, top)

    @property
    def points(self):
        return np.vstack(self.parts)


def area(x0, y0, x1, y1, z=0.0):
    """Places (n, 3) all over a rectangle, or along a line."""
    x, y = np.meshgrid(np.arange(x0, x1 + 0.01, 0.04), np.arange(y0, y1 + 0.01, 0.04))
    return np.column_stack([x.ravel(), y.ravel(), np.full(x.size, z)])


def cells_at(grid, places):
    column, row = np.floor((places[:, :2] - grid.origin[:2]) / grid.resolution).astype(int).T
    padded = np.pad(grid.cells, 1, constant_values=UNKNOWN)
    return padded[np.clip(row + 1, 0, len(padded) - 1), np.clip(column + 1, 0, padded.shape[1] - 1)]


def is_all(grid, value, places):
    return (cells_at(grid, places) == value).all()


def is_barred(grid, places, across):
    """Whether every short path across these places meets an occupied cell."""
    steps = np.linspace(-1, 1, 21)[:, None] * across
    return np.any([cells_at(grid, places + step) == OCCUPIED for step in steps], axis=0).all()


@pytest.fixture
def make(tmp_path):
    def grid_and_output(points, *options):
        write_pcd(tmp_path / "cloud.pcd", points)
        out = tmp_path / "maps" / "map.yaml"
        code, output = ckis("grid", tmp_path / "cloud.pcd", "--out", out, "--overwrite", *options)
        assert code == 0, output
        return read_map(out), output

    return grid_and_output


def room(seed=0):
    """14 × 8 m, with a wall and its door at x = 8, furniture, a pit, and the dirt of a real map."""
    scene = Scene(seed)
    scene.level(0, 0, 14, 8, 0)
    scene.level(0, 0, 14, 8, 2.6)
    scene.walls(0, 0, 14, 8, 0, 2.6)
    scene.wall(8, 0, 8, 6, 0, 2.6)
    scene.wall(8, 6, 8, 8, 2, 2.6)  # The lintel.
    scene.level(1, 1, 3, 2, 0.75)  # A table whose legs were missed.
    scene.box(5, 1, 6.2, 2.2, 0.25)  # A pallet.
    scene.box(9, 1, 12, 3, 0.8)  # A bench that hides the floor.
    scene.hide(10, 5, 12, 7)
    scene.level(1, 4, 3, 6, -0.8)  # A reflection in the floor.
    scene.parts.append(np.linspace((5, 5.02, 0), (5, 5.02, 1), 15))  # A thin pole.
    scene.parts.append(scene.rng.uniform((0, 0, -3), (14, 8, -0.2), (2000, 3)))
    scene.parts.append(scene.rng.uniform((0, 0, 0.3), (14, 8, 2), (60, 3)))
    scene.parts.append(np.array([[9e3, -7e3, 40], [3e6, 0, 0]]))
    return scene.points


@pytest.mark.parametrize(
    ("seed", "angles", "shift"),
    [(0, (0, 0, 0), 0), (1, (20, 0, 30), 0), (2, (-14, 14, 200), (634_762.3, 5_185_088.6, 300))],
)
def test_a_room_is_drawn_however_it_is_tilted_and_placed(make, seed, angles, shift):
    turn = Rotation.from_euler("xyz", angles, degrees=True)
    grid, output = make(turn.apply(room(seed)) + shift)
    for value, rectangles in {
        FREE: [(0.3, 2.3, 4.7, 7.7), (5.3, 6.3, 9.5, 7.7), (6.5, 0.3, 7.7, 7.7), (12.3, 0.3, 13.7, 7.7)],
        UNKNOWN: [(10.3, 5.3, 11.7, 6.7), (-2, 0, -0.3, 8), (0, 8.3, 14, 9)],
    }.items():
        for rectangle in rectangles:
            assert is_all(grid, value, turn.apply(area(*rectangle)) + shift), rectangle
    for rectangle in [(1.1, 1.1, 2.9, 1.9), (5.1, 1.1, 6.1, 2.1), (9.1, 1.1, 11.9, 2.9)]:
        assert np.mean(cells_at(grid, turn.apply(area(*rectangle)) + shift) == OCCUPIED) > 0.8, rectangle
    for line in [(0, 0, 0, 8), (8, 0, 8, 5.9), (14, 0, 14, 8), (5, 5.02, 5, 5.02)]:
        assert is_barred(grid, turn.apply(area(*line)) + shift, turn.apply((0.1, 0, 0))), line
    assert grid.resolution == 0.05
    assert "storeys" not in output


def test_the_band_and_the_resolution_can_be_set(make):
    grid, _ = make(room(), "--min-height", 0.35, "--max-height", 2.2, "--resolution", 0.02)
    assert grid.resolution == 0.02
    assert is_all(grid, FREE, area(5.1, 1.1, 6.1, 2.1))
    assert np.mean(cells_at(grid, area(8, 6, 8, 8)) == OCCUPIED) > 0.9
    assert is_barred(grid, area(8, 0, 8, 5.9), (0.1, 0, 0))


@pytest.mark.parametrize("seed", range(3))
def test_hills_are_free_and_so_is_the_ground_under_trees(make, seed):
    def on_hills(points):
        return points + np.outer(0.15 * points[:, 0] + 2 * np.sin(points[:, 1] / 8), (0, 0, 1))

    scene = Scene(seed, spacing=0.15)
    scene.level(0, 0, 60, 60, 0)
    trees = [(x, y) for x in (10, 30, 50) for y in (5, 25, 38, 50)]
    for x, y in trees:
        scene.walls(x - 0.3, y - 0.3, x + 0.3, y + 0.3, 0, 3)
        scene.parts.append(scene.rng.uniform((x - 3, y - 3, 2.2), (x + 3, y + 3, 6), (4000, 3)))
    grid, output = make(on_hills(scene.points))
    for x, y in trees:
        assert is_barred(grid, area(x, y, x, y), (0.5, 0, 0))
        assert is_all(grid, FREE, area(x + 0.6, y - 3, x + 8, y + 8))
        assert is_all(grid, FREE, area(x - 8, y - 3, x - 0.6, y + 8))
    assert "storeys" not in output


@pytest.mark.parametrize("seed", range(5))
def test_a_ramp_is_free_and_its_side_and_stairs_are_not(make, seed):
    scene = Scene(seed)
    scene.level(0, 0, 12, 12, 0)
    scene.hide(4, 0, 12, 3)
    scene.face((4, 0, 0), (8, 0, 2), (0, 3, 0))
    scene.level(12, 0, 20, 12, 2)  # The drop from it has no wall and no rail.
    scene.hide(8.4, 8, 12, 10)
    for step in range(12):
        scene.box(8.4 + 0.3 * step, 8, 8.7 + 0.3 * step, 10, (step + 1) / 6, step / 6)
    shift = 0.1 * seed  # So that the edges fall everywhere within a tile.
    grid, _ = make(scene.points + shift)
    for rectangle in [(0.3, 0.3, 19.7, 2), (13, 0.3, 19.7, 11.7), (0.3, 4, 10.8, 7)]:
        assert is_all(grid, FREE, area(*rectangle) + shift), rectangle
    assert is_barred(grid, area(6, 3, 11.5, 3) + shift, (0, 1, 0))
    assert is_barred(grid, area(12, 3.5, 12, 7.5) + shift, (1, 0, 0))
    assert is_barred(grid, area(10, 8.1, 10, 9.9) + shift, (1.5, 0, 0))


def test_floor_beyond_a_gap_is_found(make):
    scene = Scene()
    scene.level(0, 0, 10, 10, 0)
    scene.level(12, 0, 15, 3, 0.1)
    scene.level(12, 6, 14, 8, 0.75)  # A table, with no floor seen near it.
    scene.level(0, 13, 10, 19, 0.9)  # A terrace.
    grid, _ = make(scene.points)
    assert is_all(grid, FREE, area(12.3, 0.3, 14.7, 2.7))
    assert is_all(grid, FREE, area(0.3, 13.3, 9.7, 18.7))
    assert not (cells_at(grid, area(12, 6, 14, 8)) == FREE).any()


@pytest.mark.parametrize(("slab", "tilt"), [(0.3, 0), (0.3, 10), (0, 0)])
def test_a_storey_can_be_chosen_though_ramps_join_them(make, slab, tilt):
    scene = Scene(spacing=0.09)
    scene.walls(-10, -6, 10, 6, 0, 8.7)
    for storey in range(3):
        scene.level(-10, -6, 10, 3, 3 * storey)
        for x in (-10, 7):
            scene.level(x, 3, x + 3, 6, 3 * storey)
        if slab or storey == 2:
            scene.level(-10, -6, 10, 3, 3 * storey + 3 - slab)
        if storey < 2:
            scene.face((-7, 3, 3 * storey), (14, 0, 3), (0, 3, 0))
        scene.box(4 * storey - 5, -3, 4 * storey - 4, -2, 3 * storey + 1, 3 * storey)
    turn = Rotation.from_euler("y", tilt, degrees=True)
    for storey, options in enumerate([(), ("--floor-height", 2.7), ("--floor-height", 6.2)]):
        grid, output = make(turn.apply(scene.points), *options)
        assert "There seem to be 3 storeys" in output
        assert "(drawn)" in output.splitlines()[3 + storey]
        assert is_all(grid, FREE, turn.apply(area(-9.5, -1.5, 9.5, 2, 3 * storey)))
        for other in range(3):
            cells = cells_at(grid, turn.apply(area(4 * other - 4.9, -2.9, 4 * other - 4.1, -2.1, 3 * storey)))
            assert np.mean(cells == (OCCUPIED if other == storey else FREE)) > 0.8


def test_a_grid_past_the_limit_is_refused_with_a_resolution_that_fits(tmp_path):
    write_pcd(tmp_path / "a.pcd", np.vstack([area(0, 0, 3, 3), area(700, 700, 703, 703)]))
    code, output = ckis("grid", tmp_path / "a.pcd", "--out", tmp_path / "a.yaml", "--resolution", 0.05)
    assert code == 1
    assert "limit of 150,000,000 cells: use --resolution 0.1" in output


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--resolution", 0), "--resolution must be"),
        (("--max-height", "nan"), "--max-height must be a number"),
        (("--min-height", 2), "under --max-height"),
        (("--floor-height", 9), "no floor within 1 m of --floor-height 9; try"),
        (("--out", "a.pgm"), "must name a YAML file"),
        (("--out", "mine.yaml"), "mine.pgm exists"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    write_pcd("a.pcd", area(0, 0, 3, 3))
    (tmp_path / "mine.pgm").touch()
    code, output = ckis("grid", "a.pcd", "--out", "a.yaml", *options)
    assert code == 1
    assert cause in output
    assert {path.name for path in tmp_path.iterdir()} == {"a.pcd", "mine.pgm"}


@pytest.mark.parametrize("points", [np.zeros((500, 3)), area(0, 0, 3, 3)[:, ::-1], area(0, 0, 30, 0)])
def test_a_cloud_without_a_floor_is_refused(tmp_path, points):
    write_pcd(tmp_path / "a.pcd", points)
    code, output = ckis("grid", tmp_path / "a.pcd", "--out", tmp_path / "a.yaml")
    assert code == 1
    assert "a.pcd" in output
    assert "floor" in output.partition("a.pcd")[2]


@pytest.mark.parametrize("name", ["balm-walk", "kitti-streets", "orchard-mid360"])
def test_real_runs_pass_through_free_cells(data, tmp_path, name):
    """Not all of the way: the maps also hold traffic, and ground that was mapped twice."""
    run = data / "runs_3d" / name
    code, output = ckis("grid", run / "map.pcd", "--out", tmp_path / "map.yaml")
    assert code == 0
    assert "storeys" not in output
    grid = read_map(tmp_path / "map.yaml")
    assert np.mean(cells_at(grid, np.loadtxt(run / "reference.tum")[:, 1:4]) == FREE) > 0.95
    assert np.sum(grid.cells == OCCUPIED) > 0.05 * np.sum(grid.cells == FREE)
