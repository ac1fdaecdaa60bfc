"""Situations that robots meet in the field, each with the figures that it must give on every seed."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from ckis_ros.geometry.se2 import Pose, compose
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.results import nanoseconds
from ckis_ros.simulation import messages, stream_faults, worlds
from ckis_ros.simulation.figures import Figures, measure
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.lidar_faults import Blindness, Escort, Freeze, Garble, cabin
from ckis_ros.simulation.motion import Pitch, drive
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.scenarios.lidar import OFFICE, entry, on_map, tour
from ckis_ros.simulation.trace import DEFAULTS, Trace, against_truth, feed, new_pipeline
from ckis_ros.simulation.warehouses import open_hall, pallet_hall, put_back

LIDAR = Lidar(beams=360, range_max=12.0)
SHORT = replace(LIDAR, range_max=8.0)
SAFETY_SCANNER = Lidar(beams=360, field_of_view=1.5 * math.pi)


def _true_start(simulation: Simulation) -> Pose:
    return simulation.truth.at(0)


@dataclass(frozen=True)
class Case:
    story: str
    simulation: Callable[[int], Simulation]  #: From a seed.
    expected: Mapping[str, float]  #: Limits on `Figures`, by name.
    from_s: float = 0.0  #: Scoring starts here.
    initial_pose: Callable[[Simulation], Pose] = _true_start

    def run(self, seed: int, parameters: Parameters = DEFAULTS) -> tuple[Trace, Figures]:
        simulation = self.simulation(seed)
        records = list(simulation.records())
        pipeline = new_pipeline(parameters, seed)
        pipeline.set_pose(self.initial_pose(simulation))
        trace = against_truth(simulation, feed(pipeline, records), parameters)
        stamps = [nanoseconds(record.message.header.stamp) for record in records if record.topic == "/scan"]
        scans = sum(stamp >= messages.nanoseconds(self.from_s) for stamp in stamps)
        return trace, measure(trace.during(self.from_s), scans)


# Buildings that have changed, or that show little


def _corridor_end(seed: int) -> Simulation:
    world = worlds.passage()
    return Simulation(world, drive(world.route[:2], speed=1.0, loop=False), (SHORT,), seed=seed)


def _new_pallets(seed: int) -> Simulation:
    return on_map(tour(pallet_hall(seed, 0.3), seed, 45, Lidar(beams=360)), pallet_hall(fill=0))


def _restocked(seed: int, duration: float = 50.0) -> Simulation:
    now, then = pallet_hall(2 * seed, 0.6), pallet_hall(2 * seed + 1, 0.7)
    return on_map(tour(now, seed, duration, SAFETY_SCANNER, speed=1.0), then)


def _shifted_pallets(seed: int) -> Simulation:
    world = pallet_hall(fill=1.0)
    return on_map(tour(put_back(world, seed), seed, 50, SAFETY_SCANNER, speed=1.0), world)


def _docked(seed: int) -> Simulation:
    simulation = _restocked(seed)
    truth = drive(simulation.world.route, 5, speed=1.0, start=8 + entry(seed) % 20)  # Deep in an aisle.
    pose = messages.initial_pose(0.005, compose(truth.at(0), (0.012, -0.008, 0.003)), (0.02, 0.02, 0.01))
    return replace(simulation, truth=truth, edits=(partial(stream_faults.inserted, extra=pose),))


def _open_hall(seed: int) -> Simulation:
    world = open_hall(seed)
    return Simulation(world, drive(world.route, 60, speed=1.0, start=1), (SHORT,), seed=seed)


def _depth_camera(seed: int) -> Simulation:
    camera = Lidar(beams=160, field_of_view=math.radians(57), range_min=0.45, range_max=4.0)
    return tour(worlds.atrium(), seed, 80, camera, speed=0.45)


# Things in the way


def _lift(seed: int) -> Simulation:
    world = worlds.atrium()
    ride = drive(world.route, 30, start=entry(seed)).halted(8, 20)
    return Simulation(world, ride.until(36), (replace(LIDAR, faults=(cabin(8.5, 19),)),), seed=seed)


def _forklift_office(seed: int) -> Simulation:
    return tour(OFFICE, seed, 30, replace(SAFETY_SCANNER, faults=(Escort(4, 22),)))


def _forklift_corridor(seed: int) -> Simulation:
    return replace(_corridor_end(seed), sensors=(replace(SHORT, faults=(Escort(6, 54),)),))


def _dense_crowd(seed: int) -> Simulation:
    return tour(OFFICE, seed, 25, replace(LIDAR, crowd=0.65))


# Sensors, odometry and messages at fault


def _in_office(duration: float, lidar: Lidar) -> Callable[[int], Simulation]:
    return lambda seed: tour(OFFICE, seed, duration, lidar)


def _blind_lidar(seed: int) -> Simulation:
    return tour(worlds.atrium(), seed, 150, replace(LIDAR, rate=5.0, faults=(Blindness(10, math.inf),)))


def _noisy_range_max(seed: int) -> Simulation:
    return tour(
        OFFICE, seed, 35, replace(LIDAR, range_max=3.5, saturation="noisy" if seed % 2 else "clipped")
    )


def _nose_down(seed: int) -> Simulation:
    simulation = tour(worlds.atrium(), seed, 25, replace(LIDAR, field_of_view=math.pi))
    pitch = Pitch(8, 10, told_by="mount" if seed % 2 else "odometry")
    return replace(simulation, truth=replace(simulation.truth, pitch=pitch))


def _height_drift(seed: int) -> Simulation:
    return replace(tour(OFFICE, seed, 20, LIDAR), edits=(stream_faults.height_drift,))


def _late_scan(seed: int) -> Simulation:
    simulation = tour(worlds.symmetric_room(), seed, 8, LIDAR)
    pose = messages.initial_pose(3.05, simulation.truth.at(3.05), (0.25, 0.25, 0.125))
    edits = partial(stream_faults.inserted, extra=pose), partial(stream_faults.late_scan, at=2.9, delay=0.4)
    return replace(simulation, edits=edits)


def _mirrored_start(simulation: Simulation) -> Pose:
    return compose((0.0, 0.0, math.pi), simulation.truth.at(0))


_SAFE = {"confidently_wrong": 0.0}
_DRIVES = {"published": 1.0, **_SAFE}
_NEAR, _VERY_NEAR = {**_DRIVES, "worst_m": 0.25}, {**_DRIVES, "worst_m": 0.15}

CASES = {
    "corridor_end": Case("The end of a bare corridor corrects 60 m of odometry.", _corridor_end, _DRIVES),
    "new_pallets": Case("A hall was mapped empty, and 30% of its slots are now full.", _new_pallets, _NEAR),
    "restocked": Case("The pallets stand in other slots than on the map.", _restocked, _NEAR),
    "shifted_pallets": Case(
        "In a full hall, 80% of the pallets are some 20 cm off each way.", _shifted_pallets, _NEAR
    ),
    "docked": Case("In the restocked hall, a dock gives a pose that is good to 2 cm.", _docked, _NEAR),
    "open_hall": Case("For 24 m, nothing but unmapped pallets is in range.", _open_hall, _DRIVES),
    "depth_camera": Case(
        "The scan spans 57° and 4 m, in wide halls.", _depth_camera, {"published": 0.7, **_SAFE}
    ),
    "lift": Case("An unmapped cabin closes round the parked robot for 19 s.", _lift, _VERY_NEAR),
    "forklift_office": Case("A forklift keeps pace, 1 m ahead, in the office.", _forklift_office, _VERY_NEAR),
    "forklift_corridor": Case(
        "A forklift keeps pace all down the bare corridor.", _forklift_corridor, _DRIVES
    ),
    "dense_crowd": Case("People block 65% of the beams.", _dense_crowd, _VERY_NEAR),
    "garbled": Case(
        "The ranges are random for 1.3 s.",
        _in_office(16, replace(LIDAR, faults=(Garble(8, 1.3),))),
        _VERY_NEAR,
    ),
    "frozen_lidar": Case(
        "After 12 s the ranges no longer change, though the stamps do.",
        _in_office(37, replace(LIDAR, faults=(Freeze(12, math.inf),))),
        {**_SAFE, "worst_m": 1.0},
    ),
    "blind_lidar": Case(
        "After 10 s no beam returns, and the robot goes on.", _blind_lidar, {**_SAFE, "worst_m": 2.0}
    ),
    "noisy_range_max": Case(
        "A 3.5 m lidar gives its limit plus noise for no return, clipped on even seeds.",
        _noisy_range_max,
        {**_DRIVES, "rmse_m": 0.03},
    ),
    "nose_down": Case(
        "Beams strike the floor for 10 s. Odometry tells of the pitch, or on odd seeds the mount does.",
        _nose_down,
        _VERY_NEAR,
    ),
    "reversed_sweep": Case(
        "A 7 Hz lidar lists its last beam first.",
        _in_office(40, replace(LIDAR, rate=7.0, scan_duration=0.142, reversed_sweep=True)),
        {**_DRIVES, "rmse_m": 0.02, "yaw_rmse_deg": 0.5},
        from_s=15.0,
    ),
    "height_drift": Case("Odometry climbs at 5 cm/s.", _height_drift, {**_DRIVES, "base_z_m": 0.01}),
    "late_scan": Case(
        "A scan from before the user corrected the pose arrives after it.",
        _late_scan,
        {"published": 1.0, "worst_m": 0.1},
        from_s=3.2,
        initial_pose=_mirrored_start,
    ),
}
