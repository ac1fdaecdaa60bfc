"""What --write-map writes, and where it may not."""

from pathlib import Path

from ckis_ros.errors import InputError
from ckis_ros.files.clouds import is_cloud
from ckis_ros.files.maps import write_map
from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.replay.outcome import Outcome

IMAGE, DESCRIPTION = FILES = ("map.pgm", "map.yaml")

_MARK = b"# Written by ckis replay --write-map.\n"
_NEEDS = "--write-map needs an occupancy grid and a lidar, and this run has no"


def check_replaceable(folder: Path) -> None:
    """Raise InputError if the folder holds a map that is not an earlier result. These are common names."""
    description = folder / DESCRIPTION
    if description.is_file():
        with description.open("rb") as file:
            if file.read(len(_MARK)) == _MARK:
                return
    for path in (description, folder / IMAGE):
        if path.exists():
            raise InputError(f"{path} was not written by ckis, and is never replaced; choose another --out")


def check_map_file(map_file: str) -> None:
    """Raise InputError for a point cloud, before it is read."""
    if is_cloud(map_file):
        raise InputError(
            f"--write-map updates an occupancy grid, and {map_file} is a point cloud. Leave the option out;"
            " to make a grid from a cloud, use `ckis grid`"
        )


def check_inputs(pipeline: Pipeline) -> None:
    """Raise InputError, before the run, unless it can give a map."""
    if not any(source.needs_map for source in pipeline.inputs):
        raise InputError(f"{_NEEDS} lidar")
    if pipeline.map is None:
        raise InputError(f"{_NEEDS} grid")


def write(folder: Path, outcome: Outcome) -> None:
    """Also adds a line on the map to the outcome's notes or warnings."""
    if (changes := outcome.changes) is None:
        raise InputError(f"{_NEEDS} grid")
    description = folder / DESCRIPTION
    write_map(description, changes.updated())
    description.write_bytes(_MARK + description.read_bytes())
    if changes.scans:
        outcome.notes.append(
            f"{DESCRIPTION} is the given map, updated from {changes.scans:,} scans:"
            f" {len(changes.appeared):,} cells are newly occupied, and {len(changes.gone):,} no longer are."
        )
    else:
        outcome.warnings.append(f"{DESCRIPTION} is the given map unchanged, as no scan had a trusted pose.")
