"""The parts of the recovery page that try given poses: wrong ones, wrong maps, and deadlocks."""

from functools import partial

import numpy as np

from benchmarks.lidar.options import Options, in_parallel
from benchmarks.page import Page, trials, verdict
from ckis_ros.simulation.floors import STYLES, random_floor
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.scenarios.cases import CASES
from ckis_ros.simulation.scenarios.halting import DRILL, DRIVES_ON, PATIENCE, Journey, journey
from ckis_ros.simulation.scenarios.lidar import OFFICE, WRONG_MAPS, kidnapping, on_map, tour
from ckis_ros.simulation.scenarios.random_runs import FIRST_UNSEEN, random_run
from ckis_ros.simulation.scenarios.trust import WRONG_POSES, on_old_map, on_wrong_map
from ckis_ros.simulation.trace import Trace, localize, localize_from

WITHIN, DEADLINE, NOTICE = 0.2, 3.0, 1.0  #: Metres, seconds and seconds.
MAX_DRIVEN = 10.0  #: Metres, on a wrong map.

#: How many seeds on the other building is, by its name. Seeds take the styles in turn.
OTHER_FLOORS = {"map of a floor of another style": 1, "map of a floor of the same style": len(STYLES)}

PLANS = {
    "office, moved60": lambda seed: on_old_map(tour(OFFICE, seed, 45), "moved60", spare_start=False),
    "office, added70": lambda seed: on_old_map(tour(OFFICE, seed, 45), "added70", spare_start=False),
    "office, unmapped": lambda seed: on_old_map(tour(OFFICE, seed, 45), "unmapped", spare_start=False),
    "office, moved60 and a kidnapping": lambda seed: on_old_map(kidnapping(seed, 30), "moved60"),
    **{name: CASES[name].simulation for name in ("new_pallets", "restocked", "shifted_pallets", "open_hall")},
    "random floors": lambda seed: random_run(FIRST_UNSEEN + seed, 45),
}


def wrong_pose_trace(pose: str, old_map: str | None, options: Options, seed: int) -> Trace:
    simulation = tour(OFFICE, seed, 8)
    if old_map:
        simulation = on_old_map(simulation, old_map, spare_start=False)
    return localize_from(simulation, WRONG_POSES[pose](simulation), options.parameters)


def add_wrong_poses(page: Page, options: Options) -> None:
    page.heading("A wrong initial pose")
    page.text(
        "In the office, with the default covariance. The true place stands out there, so TF must not be sent "
        f"over 1 m wrong after {NOTICE:g} s, and the pose must be back in {DEADLINE:g} s."
    )
    rows = []
    for pose, old_map in ((pose, old_map) for old_map in (None, "moved30") for pose in WRONG_POSES):
        if options.wants(name := f"pose {pose}, {old_map or 'fresh'} map"):
            traces = in_parallel(partial(wrong_pose_trace, pose, old_map, options), options.seeds)
            misled = np.array([trace.time[trace.misleading].max(initial=0) for trace in traces])
            back = np.array([trace.settles(0, WITHIN) for trace in traces])
            failed = (misled > NOTICE) | (back > DEADLINE)
            rows.append([name, spread(misled), spread(back), trials(failed), verdict(not failed.any())])
    page.table(["Given", "Wrong until (s)", "Back after (s)", "Failed", ""], rows)


def spread(values) -> str:
    return f"{np.median(values):.1f} ({np.max(values):.1f})"


def lost_in(name: str, seed: int) -> Simulation:
    if name in WRONG_MAPS:
        return on_map(tour(OFFICE, seed, 22), WRONG_MAPS[name])
    seed += FIRST_UNSEEN
    simulation = tour(random_floor(seed), seed, 22, Lidar(beams=360))
    return on_wrong_map(simulation, random_floor(seed + OTHER_FLOORS[name]))


def wrong_map_trace(name: str, options: Options, seed: int) -> Trace:
    return localize(lost_in(name, seed), parameters=options.parameters)


def add_wrong_maps(page: Page, options: Options) -> None:
    page.heading("The wrong map")
    page.text(
        "The robot drives for 22 s in the office or on a random floor, with a map of somewhere else, and is "
        f"given a pose on that map. TF must cease for good within {MAX_DRIVEN:g} m. Starts with no pose are "
        "with [global localization](global_search.md)."
    )
    rows = []
    for name in options.chosen([*WRONG_MAPS, *OTHER_FLOORS]):
        traces = in_parallel(partial(wrong_map_trace, name, options), options.seeds)
        driven = np.array([trace.driven[trace.published].max(initial=0) for trace in traces])
        lost = sum(trace.status[-1] == "lost" for trace in traces)
        failed = driven > MAX_DRIVEN
        rows.append(
            [name, spread(driven), f"{lost} of {len(traces)}", trials(failed), verdict(not failed.any())]
        )
    page.table(["Map", "TF is sent until (m)", "Ends `lost`", "Failed", ""], rows)


def planned_journey(name: str, options: Options, seed: int) -> Journey:
    return journey(PLANS[name](seed), options.parameters)


def add_deadlocks(page: Page, options: Options) -> None:
    page.heading("A robot that halts")
    page.text(
        f"The simulated robot halts whenever TF is withheld. After {PATIENCE:g} s it is rescued: given its "
        f"true pose, with RViz's covariance. After {DRILL:g} s of driving without help, its pose is wiped "
        f"and given again anyway. It is a deadlock if it needs a rescue within {DRIVES_ON:g} m of any given "
        "pose."
    )
    rows = []
    for name in PLANS:
        if options.wants(f"halting, {name}"):
            runs = in_parallel(partial(planned_journey, name, options), options.seeds)
            given, rescues = sum(run.poses_given for run in runs), sum(run.rescues for run in runs)
            stuck = [not run.arrived for run in runs]
            stood = spread([run.stood_s for run in runs])
            rows.append([name, given, rescues, stood, trials(stuck), verdict(not any(stuck))])
    page.table(["Where", "Poses given", "Rescues", "Stood (s)", "Deadlocks", ""], rows)
