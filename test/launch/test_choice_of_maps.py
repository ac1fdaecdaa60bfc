"""Which map the launch files give to the localizer, and which to Nav2's map server."""

import pytest

from ckis_ros.ros.bringup.maps import choose_maps


@pytest.mark.parametrize(
    ("map_argument", "grid_argument", "map_file", "yaml_filename", "expected"),
    [
        ("a.yaml", "", "", "b.yaml", ("", "a.yaml")),
        ("", "", "", "b.yaml", ("", "b.yaml")),
        ("a.pcd", "", "c.ply", "", ("a.pcd", "")),
        ("a.PCD", "", "", "b.yaml", ("a.PCD", "b.yaml")),
        ("a.las", "g.yaml", "", "b.yaml", ("a.las", "g.yaml")),
        ("a.yaml", "", "c.ply", "", ("c.ply", "a.yaml")),
    ],
)
def test_a_cloud_never_goes_to_the_map_server(map_argument, grid_argument, map_file, yaml_filename, expected):
    assert choose_maps(map_argument, grid_argument, map_file, yaml_filename) == expected
