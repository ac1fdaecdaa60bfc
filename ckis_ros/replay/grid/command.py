"""What `ckis grid` checks, writes and says."""

import math
from pathlib import Path

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.files.clouds import read_cloud
from ckis_ros.files.maps import RESOLUTIONS, write_map
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED
from ckis_ros.replay.grid.flatten import Flattened, Options, flatten
from ckis_ros.replay.interrupts import uninterrupted


def write_grid(cloud_path: Path, out: Path, options: Options, overwrite: bool) -> list[str]:
    """Write the YAML file `out` and its image, and return lines that describe them. Raises InputError."""
    out = out.expanduser()
    _check_options(options)
    if out.suffix.lower() not in (".yaml", ".yml") or out.is_dir():
        raise InputError(f"--out must name a YAML file, such as map.yaml, not {out}")
    image = out.with_suffix(".pgm")
    for path in (out, image):
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists: choose another --out, or add --overwrite")
    cloud = read_cloud(cloud_path)
    try:
        result = flatten(cloud, options)
    except InputError as error:
        raise InputError(f"map {cloud_path}: {error}") from None
    with uninterrupted():
        out.parent.mkdir(parents=True, exist_ok=True)
        write_map(out, result.grid)
    return [*_describe(result, options), f"Map: {out}  Image: {image}"]


def _check_options(options: Options) -> None:
    for name, value in options._asdict().items():
        if value is not None and not math.isfinite(value):
            raise InputError(f"--{name.replace('_', '-')} must be a number of metres, not {value}")
    low, high = RESOLUTIONS
    if options.resolution is not None and not low <= options.resolution <= high:
        raise InputError(f"--resolution must be {low:g} to {high:g} metres, not {options.resolution:g}")
    if options.max_height <= 0:
        raise InputError(
            f"--max-height counts from the floor, and must be over 0, not {options.max_height:g}"
        )
    if options.min_height is not None and not 0 < options.min_height < options.max_height:
        raise InputError(
            f"--min-height counts from the floor, and must be over 0 and under --max-height"
            f" ({options.max_height:g}), not {options.min_height:g}"
        )


def _describe(result: Flattened, options: Options) -> list[str]:
    cells, resolution = result.grid.cells, result.grid.resolution
    free, occupied = (np.count_nonzero(cells == value) * resolution**2 for value in (FREE, OCCUPIED))
    lines = [
        f"{cells.shape[1]:,} × {cells.shape[0]:,} cells of {resolution:g} m:"
        f" {free:,.0f} m² free, {occupied:,.0f} m² occupied.",
        f"Obstacles are from {result.min_height:g} to {options.max_height:g} m above the floor,"
        f" which is at about z = {result.storey.height:.1f} m.",
    ]
    if len(result.storeys) > 1:
        lines.append(f"There seem to be {len(result.storeys)} storeys:")
        lines += [
            f"  --floor-height {one.height:.1f}  {one.area:,.0f} m²{'  (drawn)' * (one == result.storey)}"
            for one in result.storeys
        ]
    return lines
