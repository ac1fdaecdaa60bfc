"""Compile what the sensors other than lidars need in space, before a robot waits on it."""

import numpy as np

from ckis_ros.geometry.space import SPACE
from ckis_ros.localization.localizer import Localizer
from ckis_ros.localization.sensors.gnss import Fix, receiver_extras
from ckis_ros.localization.sensors.landmarks import Sightings
from ckis_ros.localization.sensors.pose import PoseFix
from ckis_ros.localization.sensors.ranging import Range, radio_extras
from ckis_ros.localization.settings import Settings


def warm_up_others_in_space() -> None:
    """Take one reading from each."""
    localizer = Localizer(Settings(space=SPACE, extras=(*radio_extras("r"), *receiver_extras("g"))), seed=0)
    here, lever = SPACE.identity, (0.0, 0.0, 0.0)
    localizer.set_pose(here, np.eye(6) * 1e-4, None)
    for reading in (
        Range("r", (6, 7), (5.0, 0.0, 0.0), lever, 5.0, None),
        Fix("g", (8, 9), (0.0, 0.0), None, lever),
        Sightings("l", [(1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)]),
        PoseFix("p", here, [*range(6)], np.eye(6), here, True),
    ):
        localizer.update(0.0, here, reading, reading.input)
    localizer.update(0.1, here, None, "")
