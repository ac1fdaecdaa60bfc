"""Checks maps and prepares them for the Localizer, off the caller's thread if it can."""

import hashlib
import os
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.files.clouds import CLOUD_SUFFIXES, Cloud, is_cloud, read_cloud
from ckis_ros.files.maps import check_geometry, read_map
from ckis_ros.geometry import rigid
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.localization.sensors.lidar2d.model import LidarModel
from ckis_ros.pipeline.inputs.adapter import Adapter
from ckis_ros.pipeline.reporting.drops import DropLog

if TYPE_CHECKING:
    from ckis_ros.localization.sensors.lidar3d.model import CloudModel

Model: TypeAlias = "LidarModel | CloudModel"
MapSource = OccupancyMap | Cloud | str  #: A map, or its file.

_KEY_POINTS = 1 << 16


def grid_from_message(message: Any) -> OccupancyMap:
    """From a nav_msgs/OccupancyGrid, sharing its data. Raises InputError."""
    info = message.info
    check_geometry(info.width, info.height, info.resolution, "the map")
    if len(message.data) != info.width * info.height:
        raise InputError(f"the map is {info.width} × {info.height} but holds {len(message.data):,} cells")
    raw = rigid.from_fields(info.origin.position, info.origin.orientation)
    if not any(abs(part) > 0 for part in raw[3:]) or np.isnan(raw[3:]).any():  # Unset, and meant as upright.
        raw = (raw[0], raw[1], raw[2], 0.0, 0.0, 0.0, 1.0)
    if (origin := rigid.validated(raw)) is None:
        raise InputError("the map's origin is not a valid pose")
    data = message.data
    cells = np.frombuffer(data, np.int8) if isinstance(data, bytes) else np.asarray(data, np.int8)
    # The message has single precision: 0.05 arrives as 0.0500000007.
    resolution = float(f"{info.resolution:.7g}")
    return OccupancyMap(cells.reshape(info.height, info.width), resolution, rigid.planar(origin))


def map_key(grid: OccupancyMap) -> str:
    """A short name that is the same for a map whether it came from a file or a topic."""
    geometry = [round(value, 5) + 0.0 for value in (grid.resolution, *grid.origin)]
    digest = hashlib.sha256(repr((grid.cells.shape, geometry)).encode())
    digest.update(np.ascontiguousarray(grid.cells).data)
    return digest.hexdigest()[:16]


def check_cloud_file(file: str) -> None:
    """Raise now what `read_cloud` would raise at once: for a file that is missing, or of another format."""
    path = Path(file).expanduser()
    if not (path.suffix.lower() in CLOUD_SUFFIXES and os.path.isfile(path) and os.access(path, os.R_OK)):
        read_cloud(path)


def cloud_key(cloud: Cloud) -> str:
    """As `map_key`, from the number of points and an even sample of them."""
    points = cloud.points
    digest = hashlib.sha256(repr(("cloud", len(points), cloud.origin.tolist())).encode())
    digest.update(points[:: len(points) // _KEY_POINTS + 1].tobytes())
    return digest.hexdigest()[:16]


class MapKeeper:
    """Holds the map in use, and the next one while it is being prepared."""

    def __init__(
        self, users: list[Adapter], required: bool, background: Executor | None, drops: DropLog
    ) -> None:
        """`users` are the adapters that need a map, and `required` says whether any is not optional."""
        self.required = required
        self.model: Model | None = None  #: The map in use.
        self.key = ""  #: Its `map_key` or `cloud_key`.
        self.problem = ""  #: Why the last map was refused.
        self.job: Future[tuple[str, Model | None]] | None = None  #: The newest map, until it is collected.
        self._users, self._background, self._drops = users, background, drops

    @property
    def lacking(self) -> bool:
        return self.required and self.model is None

    def submit(self, source: MapSource) -> None:
        """Start preparing a map, or a map file. It replaces any that is still being prepared."""
        if self.job:
            self.job.cancel()
        if self._background:
            self.job = self._background.submit(_prepare, source, self.key, self._users, self._drops)
        else:
            self._finish(*_prepare(source, self.key, self._users, self._drops))

    def share(self, other: "MapKeeper") -> bool:
        """Take another's map, if it has one or is preparing one, as if that had been submitted here."""
        if other.job:
            self.job = other.job
        elif other.model:
            self._finish(other.key, other.model)
        return self.job is not None

    def _finish(self, key: str, model: "Model | None") -> None:
        self.job = Future()
        self.job.set_result((key, model))

    def collect(self) -> "Model | None":
        """The new map, once, when it is ready. None too if it was refused or is the one in use."""
        if self.job is None or not self.job.done():
            return None
        job, self.job = self.job, None
        try:
            key, model = job.result()
        except InputError as error:
            self.refuse(str(error))
            return None
        if model is None:
            return None
        self.model, self.key, self.problem = model, key, ""
        if not isinstance(model, LidarModel):
            self._drops.log.info(f"Using a map of {model.size:,} points, in cells of {model.cell:.2g} m")
            return model
        grid = model.grid
        rows, columns = grid.cells.shape
        self._drops.log.info(f"Using a map of {columns} × {rows} cells of {grid.resolution:g} m")
        if abs(grid.origin[2]) > 1e-6:
            self._drops.warn(
                f"The map's origin is rotated by {grid.origin[2]:.3f} rad. Localization honours that, "
                "but Nav2's costmaps may ignore the yaw"
            )
        return model

    def refuse(self, why: str) -> None:
        self.problem = why
        self._drops.dropped["invalid_map"] += 1
        self._drops.log.error(f"Dropped a map: {why}")


def _prepare(
    source: MapSource, current_key: str, users: list[Adapter], drops: DropLog
) -> "tuple[str, Model | None]":
    """A cloud that is read here is freed on return: its model is far smaller."""
    if isinstance(source, str):
        source = read_cloud(source) if is_cloud(source) else read_map(source, drops.warn)
    for adapter in users:
        adapter.warm_up()
    return (
        _prepare_cloud(source, current_key)
        if isinstance(source, Cloud)
        else _prepare_grid(source, current_key)
    )


def _prepare_grid(grid: OccupancyMap, current_key: str) -> tuple[str, LidarModel | None]:
    rows, columns = grid.cells.shape
    check_geometry(columns, rows, grid.resolution, "the map")
    try:
        key = map_key(grid)
        return key, None if key == current_key else LidarModel(grid)
    except MemoryError:
        raise InputError(
            f"there is not enough memory for a map of {columns} × {rows} cells; crop it, or use larger cells"
        ) from None


def _prepare_cloud(cloud: Cloud, current_key: str) -> "tuple[str, CloudModel | None]":
    from ckis_ros.localization.sensors.lidar3d.model import CloudModel

    try:
        if (key := cloud_key(cloud)) == current_key:
            return key, None
        model = CloudModel(cloud)
        model.has_room(())  # That finds its floors, which the first update would otherwise have to.
        return key, model
    except MemoryError:
        raise InputError(
            f"there is not enough memory for a map of {len(cloud.points):,} points; thin or crop it"
        ) from None
