import numpy as np
import pytest
from PIL import Image

from ckis_ros.errors import InputError
from ckis_ros.files.maps import read_map, write_map
from ckis_ros.localization.maps.occupancy import OccupancyMap

SHADES = np.array([[0, 51, 89, 90, 128, 204, 205, 206, 255]], np.uint8)
TRINARY = [100, 100, 100, -1, -1, -1, -1, 0, 0]
KEYS = {"resolution": 0.05, "origin": "[1, 2, 0]", "negate": 0, "occupied_thresh": 0.65, "free_thresh": 0.196}


@pytest.fixture
def load(tmp_path):
    def load(picture=None, name="map.png", **keys):
        (Image.fromarray(SHADES) if picture is None else picture).save(tmp_path / name)
        lines = [f"{key}: {value}\n" for key, value in ({"image": name} | KEYS | keys).items()]
        (tmp_path / "map.yaml").write_text("".join(lines))
        return read_map(tmp_path / "map.yaml")

    return load


@pytest.mark.parametrize(
    ("keys", "cells"),
    [
        ({}, TRINARY),
        ({"free_thresh": 0.25}, [100, 100, 100, -1, -1, 0, 0, 0, 0]),
        ({"negate": "true"}, [0, -1, -1, -1, -1, 100, 100, 100, 100]),
        ({"negate": 1, "free_thresh": 0.2, "occupied_thresh": 0.8}, [0, 0, -1, -1, -1, 100, 100, 100, 100]),
        ({"mode": "Scale", "free_thresh": 0, "occupied_thresh": 1}, [100, 80, 65, 65, 50, 20, 20, 19, 0]),
        ({"mode": "raw", "negate": 1}, [0, 51, 89, 90, -1, -1, -1, -1, -1]),
    ],
    ids=str,
)
def test_modes_and_thresholds(load, keys, cells):
    assert load(**keys).cells.tolist() == [cells]


@pytest.mark.parametrize(
    ("mode", "name"),
    [("L", "a.pgm"), ("L", "a.bmp"), ("RGB", "a.ppm"), ("RGBA", "a.png"), ("LA", "a.png"), ("P", "a.png")],
)
def test_image_types(load, mode, name):
    assert load(Image.fromarray(SHADES).convert(mode), name).cells.tolist() == [TRINARY]


def test_sixteen_bits_one_bit_colour_and_transparency(load):
    assert load(Image.fromarray(SHADES.astype(np.uint16) * 257)).cells.tolist() == [TRINARY]
    assert load(Image.fromarray(np.array([[False, True]]))).cells.tolist() == [[100, 0]]
    # Luminance, not the channels' mean, by which pure green would be occupied.
    pixels = np.array([[[0, 255, 0, 255], [255, 0, 0, 255], [0, 0, 0, 254], [255, 255, 255, 0]]], np.uint8)
    assert load(Image.fromarray(pixels)).cells.tolist() == [[-1, 100, -1, -1]]


def test_the_images_top_row_is_the_maps_last_across_strips(load):
    shades = np.full((3000, 2000), 254, np.uint8)
    shades[0, 1] = shades[2500, 7] = 0
    assert np.argwhere(load(Image.fromarray(shades), "a.pgm").cells == 100).tolist() == [[499, 7], [2999, 1]]


def test_numbers_as_yaml_cpp_reads_them(load):
    grid = load(origin="[0.05e0, -5e-2, -nan]", resolution="'2e-2'")
    assert (grid.origin, grid.resolution) == ((0.05, -0.05, 0.0), 0.02)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"resolution": "0,05"}, "resolution"),
        ({"resolution": 0}, "resolution"),
        ({"resolution": ""}, "lacks resolution"),
        ({"origin": "[1, 2]"}, "origin"),
        ({"origin": "[.nan, 2, 0]"}, "origin x"),
        ({"origin": "[1, 2"}, "line 4"),
        ({"mode": "binary"}, "mode"),
        ({"occupied_thresh": 65}, "occupied_thresh"),
        ({"image": "gone.pgm"}, "gone.pgm: No such file"),
        ({"image": "map.yaml"}, "not an image"),
    ],
    ids=str,
)
def test_faults_are_named(load, keys, named):
    with pytest.raises(InputError, match=named):
        load(**keys)


@pytest.mark.parametrize(("size", "named"), [(b"90000 90000", "over the limit"), (b"90 90", "damaged")])
def test_a_huge_or_truncated_image(load, tmp_path, size, named):
    (tmp_path / "bad.pgm").write_bytes(b"P5\n" + size + b"\n255\n\0\0")
    with pytest.raises(InputError, match=named):
        load(image="bad.pgm")


def test_the_size_limit_is_ours_and_pillows_is_left_alone(load, tmp_path, recwarn):
    assert Image.MAX_IMAGE_PIXELS
    for size, named in ((b"12000 12000", "damaged"), (b"13000 13000", "over the limit")):
        (tmp_path / "big.pgm").write_bytes(b"P5\n" + size + b"\n255\n\0\0")
        with pytest.raises(InputError, match=named):
            load(image="big.pgm")
    assert not recwarn


def test_keys_without_effect_are_named(load, tmp_path):
    load(Mode="raw")
    with (tmp_path / "map.yaml").open("a") as file:
        file.write("resolution: 0.1\n")
    warnings = []
    assert read_map(tmp_path / "map.yaml", warnings.append).resolution == 0.05
    assert "gives resolution two values: the first" in warnings[0]
    assert warnings[1].endswith(": Mode.")


def test_what_is_written_reads_back(tmp_path):
    cells = np.random.default_rng(0).choice(np.array([-1, 0, 100], np.int8), (7, 5))
    write_map(tmp_path / "a #1.yaml", OccupancyMap(cells, 0.025, (500_000.123456, -1e-7, 1.0)))
    grid = read_map(tmp_path / "a #1.yaml")
    assert (grid.cells == cells).all()
    assert (grid.resolution, grid.origin) == (0.025, (500_000.123456, -1e-7, 1.0))


def test_other_peoples_maps(data):
    grids = {path.parent.name: read_map(path) for path in (data / "wild/maps").glob("*/*.yaml")}
    assert len(grids) >= 9
    assert all(grids[name].cells.max() == 100 for name in ("ascii_pgm", "berlin_rgb", "rgba", "negate"))
    assert set(np.unique(grids["depot"].cells)) == {0, 100}
    assert grids["nan_yaw"].origin == (-3.62, -4.14, 0.0)
    assert grids["rotated"].origin[2] == pytest.approx(-1.505, abs=1e-3)
