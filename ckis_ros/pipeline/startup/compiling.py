"""The steps that fill the compile cache."""

from collections.abc import Callable

import numpy as np

from ckis_ros.geometry.se2 import IDENTITY
from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.sensors.pose import PoseFix
from ckis_ros.localization.settings import Settings
from ckis_ros.localization.warm_up import warm_up_others, warm_up_search, warm_up_tracking
from ckis_ros.pipeline.inputs.registry import KINDS
from ckis_ros.pipeline.parameters.values import Parameters


def warm_up_filter() -> None:
    """What every sensor needs: half the work of a lidar's first update. A second core can start here."""
    localizer = Localizer(Settings(), seed=0)
    localizer.set_pose(IDENTITY, np.eye(3) * 1e-4, None)
    localizer.update(0.0, IDENTITY, PoseFix("p", IDENTITY, [0, 1, 2], np.eye(3), IDENTITY, True), "p")
    localizer.update(0.1, IDENTITY, None, "")


def _warm_up_adapters(map_file: str = "") -> None:
    KINDS["cloud"]("cloud0", Parameters(map_file=map_file)).warm_up()


def warm_up_3d() -> None:
    """All that a lidar needs in a point-cloud map. Planar users import none of it.

    The search can't come later, as it does in the plane: it also finds the floor of a planar given pose.
    """
    from ckis_ros.files.clouds import lzf
    from ckis_ros.localization.sensors.lidar3d import warm_up

    lzf.warm_up()
    warm_up.warm_up_tracking()
    warm_up.warm_up_search()
    _warm_up_adapters("any.pcd")


def warm_up_others_3d() -> None:
    from ckis_ros.localization.sensors.warm_up import warm_up_others_in_space

    warm_up_others_in_space()


#: What `ckis compile` runs, by what each step is for.
STEPS: dict[str, Callable[[], None]] = {
    "tracking with a lidar": warm_up_tracking,
    "the global search": warm_up_search,
    "the readers of scans and clouds": _warm_up_adapters,
    "the other sensors": warm_up_others,
}

#: What a point-cloud map needs besides.
STEPS_3D: dict[str, Callable[[], None]] = {
    "tracking and searching in a point cloud": warm_up_3d,
    "the other sensors in space": warm_up_others_3d,
}
