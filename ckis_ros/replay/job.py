"""What to replay."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ckis_ros.errors import InputError
from ckis_ros.geometry.se2 import Pose

Mount = tuple[str, float, float, float, float, float, float]  #: Frame; x, y, z, roll, pitch, yaw on the base.


@dataclass(frozen=True)
class Job:
    """The options of `ckis replay` that decide its result."""

    bag: Path
    map: Path | None = None  #: By default the `map_file` parameter, or else the bag's own map.
    params: Path | None = None
    overrides: tuple[str, ...] = ()  #: Each NAME:=VALUE.
    initial_pose: Pose | None = None  #: x, y and yaw.
    start: float = 0.0  #: Seconds from the bag's first message.
    duration: float | None = None
    reference: str | None = None  #: A TUM file, or a topic in the bag.
    seed: int | None = None  #: By default the `random_seed` parameter, or else 0.
    namespace: str = ""
    mounts: tuple[Mount, ...] = ()
    ignore_initialpose: bool = False
    #: In place of `initial_pose`: x, y, z, and roll, pitch and yaw about fixed axes, as in a URDF.
    initial_pose_3d: tuple[float, float, float, float, float, float] | None = None

    @property
    def has_initial_pose(self) -> bool:
        return bool(self.initial_pose or self.initial_pose_3d)

    def __post_init__(self) -> None:
        if not 0 <= self.start < 1e9:
            raise InputError(f"--start must be a number of seconds from the bag's start, not {self.start}")
        if self.duration is not None and not self.duration > 0:
            raise InputError(f"--duration must be a positive number of seconds, not {self.duration}")
        if self.seed is not None and not 0 <= self.seed < 2**63:
            raise InputError(f"--seed must be a whole number from 0 to 2^63 - 1, not {self.seed}")
        if self.initial_pose and not _are_finite(self.initial_pose, 3):
            raise InputError(f"--initial-pose must be three finite numbers, not {self.initial_pose}")
        if self.initial_pose_3d and not _are_finite(self.initial_pose_3d, 6):
            raise InputError(f"--initial-pose-3d must be six finite numbers, not {self.initial_pose_3d}")
        if self.initial_pose and self.initial_pose_3d:
            raise InputError("give --initial-pose or --initial-pose-3d, not both")
        for frame, *numbers in self.mounts:
            if not _are_finite(numbers, 6):
                raise InputError(f"--mount {frame} must be six finite numbers, not {numbers}")


def _are_finite(numbers: Sequence[float], count: int) -> bool:
    return len(numbers) == count and all(map(math.isfinite, numbers))
