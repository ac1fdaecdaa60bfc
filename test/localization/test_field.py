"""The distance field and the scan's points, against exact geometry."""

import math

import numpy as np
import pytest
from scipy import ndimage

from ckis_ros.geometry.se2 import compose, transform
from ckis_ros.localization.maps.distance_field import BORDER, FARTHEST, METRES_PER_LEVEL, MapField
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from ckis_ros.localization.sensors.lidar2d import rays
from ckis_ros.localization.sensors.lidar2d.beams import MAX_POINTS, deskew
from ckis_ros.localization.sensors.lidar2d.scan import Scan, Sweep
from ckis_ros.localization.sensors.lidar2d.score import log_likelihood, log_likelihoods


def levels(field):
    border = int(field.geometry[BORDER])
    return (field.table & 255)[border:-border, border:-border]


@pytest.mark.parametrize("resolution", [0.01, 0.025, 0.05, 0.2])
def test_distances_equal_scipys(resolution):
    occupied = np.random.default_rng(0).random((150, 211)) < 0.002
    field = MapField(OccupancyMap(np.where(occupied, OCCUPIED, FREE).astype(np.int8), resolution, (0, 0, 0)))
    exact = ndimage.distance_transform_edt(~occupied) * resolution / field.geometry[METRES_PER_LEVEL]
    np.testing.assert_allclose(levels(field), np.minimum(exact, FARTHEST), atol=0.51)


def test_solids_are_hollow_but_a_blurred_surface_is_whole():
    cells = np.full((40, 40), FREE, np.int8)
    cells[10:30, 10:30] = OCCUPIED
    cells[:, 2:5] = cells[:, 35:38] = OCCUPIED
    cells[:, 38:] = UNKNOWN
    wall = levels(MapField(OccupancyMap(cells, 0.05, (0, 0, 0)))) == 0
    assert np.flatnonzero(wall[20]).tolist() == [2, 4, 10, 29, 35, 36, 37]


@pytest.mark.parametrize("origin", [(0.0, 0.0, 0.0), (-3.0, 7.0, 1.0), (5e5, 6e6, -2.5)])
def test_a_point_scores_best_at_the_centre_of_its_cell(origin):
    cells = np.full((30, 40), UNKNOWN, np.int8)
    cells[11, 23], cells[5, 6] = OCCUPIED, FREE
    field = MapField(OccupancyMap(cells, 0.05, origin))
    poses = np.array(
        [compose(origin, (23.5 * 0.05 - 2 + short, 11.5 * 0.05, 0.0)) for short in (0, 0.08, -0.04)]
    )
    values = log_likelihoods(field.table, field.geometry, np.float32([[2], [0], [1]]), 1.0, poses)
    exact = [log_likelihood.py_func(score) for score in (1, 1 / 2, 4 / 5)]
    np.testing.assert_allclose(values, exact, atol=1e-3)
    places = transform(origin, np.array([[6.5, 5.5], [7.5, 5.5], [-50, 5.5]]) * 0.05)
    assert field.is_free(places).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("point", "kind"),
    [
        ((4.0, 0.5), rays.ON),
        ((4.0, 0.0), rays.ON),
        ((3.9, 0.5), rays.NEAR),
        ((6.0, 0.3), rays.PIERCED),
        ((3.0, 0.4), rays.HIDING),
        ((0.6, 0.0), rays.TOO_CLOSE),
        ((5.0, 0.0), rays.JUST_BEYOND),
        ((7.0, 1.0), rays.FAR_BEYOND),
        ((30.0, 1.0), rays.FAR_BEYOND),
        ((-3.0, 0.0), rays.UNJUDGED),
    ],
)
def test_points_are_hits_or_short_of_a_wall_or_beyond_one(point, kind):
    cells = np.full((100, 200), FREE, np.int8)
    cells[:, 80] = cells[:, 120] = OCCUPIED
    cells[50, 40] = OCCUPIED  # A chair leg stops no beam.
    field = MapField(OccupancyMap(cells, 0.05, (-0.025, -2.525, 0.0)))
    points = Scan.from_points(np.array([point]), (0, 0)).points
    counts = rays.classify(
        field.table, field.geometry, field.cells, points, (0.0, 0.0), 40.0, np.zeros((1, 3)), 9
    )
    assert counts[0].tolist() == np.eye(8)[kind].tolist()


def test_ranges_are_cleaned_mounted_and_deskewed():
    ranges = np.array([2, np.nan, 0, np.inf, 3, -np.inf, 10, 0.1, 4], np.float32)
    upside_down = np.array([[1, 0, 0, 0.5], [0, -1, 0, 0], [0, 0, -1, 0.2], [0, 0, 0, 1.0]])
    scan = Scan.from_ranges(ranges, 0.0, math.pi / 8, 0.0, 10.0, upside_down, Sweep(0.0, 0.1))
    exact = [
        compose((0.2 * share, 0, 0.1 * share), (x, y, 0))[:2]
        for share, x, y in [(0, 2.5, 0), (0.5, 0.5, -3), (1, -3.5, 0)]
    ]
    points, _ = deskew(scan.points, *scan.ends(1, (2.0, 0.0, 1.0)), scan.origin)
    np.testing.assert_allclose(points[:2].T, exact, atol=1e-6)
    assert scan.origin == (0.5, 0.0)


def test_any_number_of_beams_becomes_a_bounded_number_of_points():
    ranges = np.full(20_000, 8, np.float32)
    scan = Scan.from_ranges(ranges, 0.0, math.tau / len(ranges), 0.0, 10.0, np.eye(4))
    assert scan.points.shape[1] == MAX_POINTS
    np.testing.assert_allclose(np.hypot(*scan.points[:2]), 8, atol=1e-3)
