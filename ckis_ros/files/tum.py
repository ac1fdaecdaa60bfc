"""Trajectories in the TUM format: a line of `stamp x y z qx qy qz qw` for each pose."""

import math
import re
from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.files.documents import read_text, to_number
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import PLANE, PoseSpace, space_of
from ckis_ros.numerics.arrays import Floats

MAX_BYTES = 512 * 1024 * 1024

_LAYOUT = "stamp x y z qx qy qz qw"
_QUATERNION_PART = re.compile(r"\b(?:q\w*?|\w*(?:orientation|rotation)[._])([xyzw])\b")
_AXIS = re.compile(r"\b(?:[tp]_?|pos_|\w*(?:position|translation)_)?([xyz])\b")
_STAMP = re.compile(r"\bt\b|time|stamp")


class StampedPoses(NamedTuple):
    stamps: Floats  #: (n,) seconds, ascending.
    poses: Floats  #: (n, dof): x, y and yaw, then in space z, roll and pitch.


def read_tum(path: str | Path, space: PoseSpace = PLANE) -> StampedPoses:
    """The poses of a TUM file in order of time, less what the `space` lacks. Raises InputError.

    Spaces, tabs, commas or semicolons separate the numbers. A header row and `#` comments are skipped.
    """
    path = Path(path).expanduser()
    numbers = array("d")
    for index, line in enumerate(read_text(path, "trajectory", MAX_BYTES).splitlines(), 1):
        fields, where = _fields(line), f"trajectory {path}, line {index}"
        row = _numbers(fields)
        if not numbers and all(map(math.isnan, row)):  # A header, perhaps as a comment.
            if _names_another_order(line[:1000].lower()):
                raise InputError(f"{where}: the columns must be in the order {_LAYOUT}")
            continue
        if not fields:
            continue
        if len(row) != 8 or not math.isfinite(sum(row)):
            raise InputError(f"{where}: expected 8 finite numbers ({_LAYOUT}), not {line.strip()!r:.120}")
        if not 0.9 < math.hypot(*row[4:]) < 1.1:
            raise InputError(f"{where}: qx qy qz qw is not a unit quaternion")
        if abs(row[0]) > 1e11:
            raise InputError(f"{where}: the stamp {fields[0]} is too large to be in seconds")
        stamp, x, y, z, qx, qy, qz, qw = row
        numbers.extend((stamp, *space.from_rigid((x, y, z, qx, qy, qz, qw))))
    if not numbers:
        raise InputError(f"trajectory {path} holds no poses ({_LAYOUT})")
    table = np.frombuffer(numbers).reshape(-1, 1 + space.dof)
    order = np.argsort(table[:, 0], kind="stable")
    stamps, poses = table[order, 0], table[order, 1:]
    if 2 * np.count_nonzero(np.diff(stamps)) + 2 < np.count_nonzero(
        np.diff(poses[:, :2], axis=0).sum(axis=1)
    ):
        raise InputError(
            f"trajectory {path} gives many different poses the same stamp: were the stamps rounded,"
            " as a spreadsheet does? Save them with all their decimals"
        )
    return StampedPoses(stamps, poses)


def _names_another_order(header: str) -> bool:
    parts, axes = _QUATERNION_PART.findall(header), list(_AXIS.finditer(header))
    if len(parts) == 4 and parts != list("xyzw"):
        return True
    if len(axes) != 3 or len(parts) != 4:
        return False
    stamp, quaternion = _STAMP.search(header), next(_QUATERNION_PART.finditer(header))
    places = [
        match.start() for match in (stamp, *sorted(axes, key=lambda axis: axis[1]), quaternion) if match
    ]
    return places != sorted(places)


def _fields(line: str) -> list[str]:
    line = line.partition("#")[0].replace('"', "").replace(";", " ")
    fields = [field.strip(",") for field in line.split()]
    if len(fields) == 8 and "." not in line:  # Any commas left are decimal.
        return [field.replace(",", ".") for field in fields]
    return line.replace(",", " ").split()


def _numbers(fields: list[str]) -> list[float]:
    try:
        return list(map(float, fields))
    except ValueError:
        return list(map(to_number, fields))


def tum_line(stamp_ns: int, pose: Pose) -> str:
    """One line, with its newline."""
    seconds, nanoseconds = divmod(stamp_ns, 1_000_000_000)
    space = space_of(pose)
    x, y, z, qx, qy, qz, qw = space.to_rigid(pose)
    out_of_plane = "0 0 0" if space is PLANE else f"{z:.6f} {qx:.9f} {qy:.9f}"
    return f"{seconds}.{nanoseconds:09d} {x:.6f} {y:.6f} {out_of_plane} {qz:.9f} {qw:.9f}\n"


def write_tum(path: str | Path, stamps: Floats, poses: Floats) -> None:
    """Write stamps (n,) in seconds, to the microsecond, and poses (n, dof)."""
    with Path(path).open("w") as file:
        for stamp, pose in zip(stamps, poses, strict=True):
            file.write(tum_line(round(float(stamp) * 1e6) * 1000, tuple(pose)))
