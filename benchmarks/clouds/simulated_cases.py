"""The simulated runs of `cloud_simulation`, by name."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ckis_ros.geometry import rigid, se3
from ckis_ros.simulation.spatial import scenarios
from ckis_ros.simulation.spatial.imu import Imu
from ckis_ros.simulation.spatial.lidar import Lidar, NonRepeating, Spinning
from ckis_ros.simulation.spatial.run import TILTED, UTM, Simulation

SECONDS = 12.0  #: Of most runs.
KIDNAPPED_AT = 5.0


class Case(NamedTuple):
    make: Callable[[int], Simulation]  #: From a seed.
    map: str = ""  #: Cases that name the same one prepare it once for each seed.
    start: str = "full"  #: The given pose: "full", "planar" or "none".


def _varied(scenario: Callable[..., Simulation], **changes: object) -> Callable[[int], Simulation]:
    return lambda seed: replace(scenario(seed, SECONDS), **changes)


def _rolled(degrees: float) -> Imu:
    """TF has it turned about the base's x axis."""
    return Imu(told_mount=rigid.multiply(se3.to_rigid((0, 0, 0, 0, math.radians(degrees), 0)), Imu().mount))


_LIVOX = replace(scenarios.HAND_HELD, pattern=NonRepeating(), driver="livox_custom")
_TWO_LIDARS = (
    Lidar(pattern=Spinning(firings=450)),
    Lidar("/rear", "rear", se3.to_rigid((-0.3, 0, math.pi, 0.5, 0, 0.3)), Spinning(firings=450), phase=0.06),
)

STEADY, SWUNG = "steady, no IMU", "swung, with an IMU"
TRACKING = {
    STEADY: Case(_varied(scenarios.steady), "building"),
    SWUNG: Case(_varied(scenarios.swung), "building"),
    "swung, with an IMU in g": Case(_varied(scenarios.swung, imu=Imu(in_g=True)), "building"),
    "steady, two lidars": Case(_varied(scenarios.steady, lidars=_TWO_LIDARS), "building"),
    "steady, a Livox": Case(_varied(scenarios.steady, lidars=(_LIVOX,)), "building"),
    "ramp": Case(scenarios.ramp, "two floors"),
    "slope, in a tilted map": Case(
        _varied(scenarios.slope, map_frame=TILTED, map_spacing=0.15), "", "planar"
    ),
    "slope, in a UTM map": Case(_varied(scenarios.slope, map_frame=UTM, map_spacing=0.15), "", "planar"),
}
POOR_MAPS = {
    "changed": Case(_varied(scenarios.changed), "building"),
    "unmapped": Case(partial(scenarios.unmapped, duration=24.0)),
}
TUNNEL = {"tunnel": Case(_varied(scenarios.tunnel, map_spacing=0.15))}

#: With the kind of Miscalibration that names each.
FAULTS = {"mount 90° wrong": (_rolled(90), "mount"), "clock 50 ms wrong": (Imu(clock_offset=0.05), "clock")}
MOTIONS = {"steady": scenarios.steady, "swung": scenarios.swung}
BAD_IMUS = {
    "swung, no IMU": Case(_varied(scenarios.swung, imu=None), "building"),
    **{
        f"{motion}, IMU's {fault}": Case(_varied(scenario, imu=imu), "building")
        for motion, scenario in MOTIONS.items()
        for fault, (imu, _) in FAULTS.items()
    },
}
KIDNAPPING = {"kidnapped": Case(partial(scenarios.kidnapped, duration=13.0, at=KIDNAPPED_AT), "building")}
FLOORS = {
    "two similar floors": Case(partial(scenarios.two_floors, duration=6.0), "two floors", "none"),
    "two identical floors": Case(partial(scenarios.two_floors, duration=6.0, differing=0.0), "", "none"),
}
CASES = TRACKING | POOR_MAPS | TUNNEL | BAD_IMUS | KIDNAPPING | FLOORS
