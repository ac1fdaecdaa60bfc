"""Which map goes to the localizer, and which to Nav2's map server."""

from typing import NamedTuple

from ckis_ros.files.clouds import is_cloud


class Maps(NamedTuple):
    """Files, or "" for none."""

    cloud: str  #: If there is one, the localizer uses it, and the grid is for Nav2's costmaps alone.
    grid: str


def choose_maps(map_argument: str, grid_argument: str, map_file: str, yaml_filename: str) -> Maps:
    """From the launch arguments, which win, and from the parameters of the localizer and the map server."""
    clouds = [file for file in (map_argument, map_file) if is_cloud(file)]
    grids = [file for file in (map_argument, grid_argument, yaml_filename) if file and not is_cloud(file)]
    return Maps(next(iter(clouds), ""), next(iter(grids), ""))
