"""What a Localizer can be told."""

import math
from dataclasses import dataclass

from ckis_ros.geometry.space import PLANE, PoseSpace


@dataclass(frozen=True)
class Extra:
    """A state dimension beyond the pose, such as a radio's range bias."""

    name: str
    mean: float  #: Before any measurement.
    sigma: float  #: Before any measurement.
    drift: float = 0.0  #: Random walk, in units per √s.
    memory: float = math.inf  #: Seconds in which it forgets itself and returns to `mean` ± `sigma`.


@dataclass(frozen=True)
class Settings:
    """All but `extras` and `space` may change while the localizer runs."""

    compression_budget: float = 0.08  #: KOMP's ε. 0 keeps every sample.
    quantile_levels: tuple[float, ...] = (0.05, 0.5, 0.95)
    omnidirectional: bool = False
    alphas: tuple[float, ...] = (0.2, 0.2, 0.2, 0.2, 0.2)  #: AMCL's alpha1 to alpha5.
    max_position_sigma: float = 3.0  #: Metres. A pose less sure than this is `lost`.
    auto_relocalize: bool = True
    search_region: tuple[float, ...] = ()  #: x_min, y_min, x_max, y_max[, yaw_min, yaw_max]
    extras: tuple[Extra, ...] = ()  #: The state's columns after the pose.
    space: PoseSpace = PLANE  #: PLANE on an occupancy map, and SPACE in a point cloud.
