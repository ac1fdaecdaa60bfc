"""Point-cloud maps: PCD, PLY and LAS. A format's code is imported only when a file needs it."""

from importlib import import_module
from pathlib import Path

from numpy.typing import ArrayLike

from ckis_ros.errors import InputError
from ckis_ros.localization.maps.cloud import Cloud

__all__ = ["CLOUD_SUFFIXES", "Cloud", "is_cloud", "read_cloud", "write_pcd"]

CLOUD_SUFFIXES = (".pcd", ".ply", ".las")  #: Those that can be read.

_BY_CLOUDCOMPARE = "open it in CloudCompare and save it as PLY or LAS"
#: How to convert the clouds that cannot be read.
_CONVERSIONS = {
    ".laz": "unpack it with `laszip -i map.laz -o map.las` or `pdal translate map.laz map.las`",
    **dict.fromkeys((".e57", ".xyz", ".pts", ".ptx", ".asc", ".obj", ".stl", ".vtk"), _BY_CLOUDCOMPARE),
}


def is_cloud(path: str | Path) -> bool:
    """Whether the suffix is a point cloud's. That includes formats which `read_cloud` says how to convert."""
    return Path(path).suffix.lower() in (*CLOUD_SUFFIXES, *_CONVERSIONS)


def read_cloud(path: str | Path) -> Cloud:
    """The file's points in its order, less those that are NaN or infinite. Raises InputError."""
    from ckis_ros.files.clouds.gathering import gather

    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    try:
        if suffix not in CLOUD_SUFFIXES:
            advice = _CONVERSIONS.get(suffix, f"if it is a point cloud, {_BY_CLOUDCOMPARE}")
            raise InputError(f"only .pcd, .ply and .las clouds can be read: {advice}")
        with path.open("rb") as file:
            if not file.peek(1):
                raise InputError("the file is empty")
            if file.peek(64).startswith(b"version https://git-lfs"):
                raise InputError("it is a Git LFS pointer: fetch the cloud with `git lfs pull`")
            return gather(import_module(__name__ + suffix).read(file))
    except InputError as error:
        raise InputError(f"map {path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read map {path}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"map {path}: there is not enough memory for it; thin or crop it") from None


def write_pcd(path: str | Path, points: ArrayLike) -> None:
    """Write points (n, 3) as binary PCD: in double precision if single would lose a millimetre."""
    from ckis_ros.files.clouds import pcd

    pcd.write(Path(path), points)
