"""Occupancy maps as a YAML file and an image, read as Nav2's map server reads them on Jazzy."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ckis_ros.errors import InputError
from ckis_ros.files.documents import Warn, ignore, read_yaml, to_bool, to_number
from ckis_ros.localization.maps.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap

MAX_CELLS = 150_000_000  #: 600 × 600 m at 5 cm is 144 million.
RESOLUTIONS = (0.001, 10.0)  #: Metres a cell.

_MODES = ("trinary", "scale", "raw")
_REQUIRED = ("image", "resolution", "origin", "negate", "occupied_thresh", "free_thresh")
_STRIP_CELLS = 1 << 22  # Images are converted in strips, to hold one copy and not five.


def check_geometry(columns: int, rows: int, resolution: float, where: str) -> None:
    """Raise InputError unless a map of this size is within the limits."""
    if columns * rows > MAX_CELLS:
        raise InputError(
            f"{where} has {columns:,} × {rows:,} cells, over the limit of {MAX_CELLS:,}: crop or coarsen it"
        )
    if columns <= 0 or rows <= 0:
        raise InputError(f"{where} has no cells")
    if not RESOLUTIONS[0] <= resolution <= RESOLUTIONS[1]:
        low, high = RESOLUTIONS
        raise InputError(f"{where}: resolution must be {low:g} to {high:g} metres a cell, not {resolution:g}")


def read_map(path: str | Path, warn: Warn = ignore) -> OccupancyMap:
    """The map that a map server would publish for this YAML file. Raises InputError."""
    path = Path(path).expanduser()
    where = f"map {path}"
    if path.suffix.lower() in (".pgm", ".png", ".bmp", ".jpg"):
        raise InputError(f"{where} is an image: give the YAML file that describes it")
    document = read_yaml(path, "map", first_wins=True, warn=warn)
    if missing := [key for key in _REQUIRED if document.get(key, "") == ""]:
        raise InputError(f"{where} lacks {', '.join(missing)}")
    if unread := [key for key in document if key not in (*_REQUIRED, "mode")]:
        warn(f"The {where} has keys that a map server ignores, as we do: {', '.join(unread):.200}.")

    def number(key: str, value: Any) -> float:
        if not math.isfinite(result := to_number(value)):
            raise InputError(f"{where}: {key} must be a number such as 0.05, not {value!r:.60}")
        return result

    origin = document["origin"]
    if not isinstance(origin, list) or len(origin) != 3:
        raise InputError(f"{where}: origin must be [x, y, yaw], not {origin!r:.60}")
    # ROS 1's map_saver wrote "-nan" for the yaw of an unset quaternion.
    yaw = 0.0 if str(origin[2]).lower().lstrip("+-.") == "nan" else number("origin yaw", origin[2])
    pose = (number("origin x", origin[0]), number("origin y", origin[1]), yaw)
    mode = str(document.get("mode", "trinary")).strip().lower()
    if mode not in _MODES:
        raise InputError(f"{where}: mode must be one of {', '.join(_MODES)}, not {mode!r:.60}")
    negate = to_bool(document["negate"])
    if negate is None:
        negate = number("negate", document["negate"]) != 0
    resolution, free, occupied = (
        number(key, document[key]) for key in ("resolution", "free_thresh", "occupied_thresh")
    )
    if mode != "raw" and (free > occupied or free >= 1 or occupied > 1):
        raise InputError(
            f"{where}: free_thresh ({free:g}) must be below occupied_thresh ({occupied:g}), both from 0 to 1"
        )

    image_path = path.parent / str(document["image"])
    try:
        with warnings.catch_warnings():
            # Pillow warns from 89 million pixels, and refuses from 179. MAX_CELLS lies between.
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            with Image.open(image_path) as image:
                check_geometry(*image.size, resolution, where)
                cells = _cells(image, _occupancy_table(mode, negate, free, occupied), mode != "raw")
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{where} is over the limit of {MAX_CELLS:,} cells: crop or coarsen it") from None
    except MemoryError:
        raise InputError(f"{where}: there is not enough memory for its image; crop or coarsen it") from None
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or not an image ({error})"
        raise InputError(f"{where}: cannot read its image {image_path}: {cause}") from None
    return OccupancyMap(cells, resolution, pose)


def _occupancy_table(mode: str, negate: bool, free: float, occupied: float) -> NDArray[np.int8]:
    """The cell value (256,) for each shade of grey. Single precision decides ties, as it does in Nav2."""
    shade = np.arange(256)
    if mode == "raw":
        return np.where(shade <= OCCUPIED, shade, UNKNOWN).astype(np.int8)
    level = shade.astype(np.float32) / np.float32(255)
    if not negate:
        level = np.float32(1) - level
    table = np.full(256, UNKNOWN, np.int8)
    if mode == "scale" and occupied > free:
        scaled = (level - np.float32(free)) / np.float32(occupied - free) * np.float32(100)
        table[:] = np.floor(np.clip(scaled, 0, 100) + 0.5)
    table[level >= np.float32(occupied)] = OCCUPIED
    table[level <= np.float32(free)] = FREE
    return table


def _cells(image: Image.Image, table: NDArray[np.int8], use_alpha: bool) -> NDArray[np.int8]:
    columns, rows = image.size
    use_alpha = use_alpha and ("A" in image.getbands() or "transparency" in image.info)
    cells = np.empty((rows, columns), np.int8)
    top_down = cells[::-1]
    step = max(1, _STRIP_CELLS // columns)
    for top in range(0, rows, step):
        strip = image.crop((0, top, columns, min(top + step, rows)))
        if strip.mode.startswith("I"):  # 16 bits, which Pillow's own conversion would clip.
            values = table[np.clip(np.asarray(strip) // 257, 0, 255)]
        elif use_alpha:
            grey_alpha = np.asarray(strip.convert("RGBA").convert("LA"))
            values = np.where(grey_alpha[..., 1] == 255, table[grey_alpha[..., 0]], UNKNOWN)
        else:
            values = np.asarray(strip.convert("L").point(table.view(np.uint8).tolist())).view(np.int8)
        top_down[top : top + step] = values
    return cells


def write_map(path: str | Path, grid: OccupancyMap) -> None:
    """Write the YAML file `path` and a PGM image beside it: trinary, or raw if cells have other values."""
    path = Path(path)
    shades = np.full(256, 205, np.uint8)
    shades[FREE], shades[OCCUPIED] = 254, 0
    mode = "trinary"
    if ((grid.cells > FREE) & (grid.cells < OCCUPIED)).any():
        mode, shades = "raw", np.arange(256, dtype=np.uint8)
    image = path.with_suffix(".pgm")
    Image.fromarray(shades[grid.cells[::-1].view(np.uint8)]).save(image)
    path.write_text(
        f"image: {json.dumps(image.name)}\nmode: {mode}\nresolution: {float(grid.resolution)}\n"
        f"origin: {[float(value) for value in grid.origin]}\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
