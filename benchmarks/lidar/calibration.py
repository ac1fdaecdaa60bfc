"""How soon and how well a lidar's sweep, clock and mount are learned."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, product

import numpy as np

from benchmarks.lidar.options import Options
from benchmarks.lidar.recordings import Recording, data_folder, recording
from benchmarks.page import Page, verdict
from ckis_ros.geometry.se2 import wrap
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.messages import Record
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.scenarios.lidar import OFFICE, tour
from ckis_ros.simulation.stream_faults import MOUNT_ERROR, bad_mount, late_odometry
from ckis_ros.simulation.trace import against_truth, collect, feed, localize, new_pipeline

LEARNING, DRIVING = 15.0, 120.0  # Seconds.
MAX_RMSE, MAX_YAW_RMSE = 2.0, 0.5  # cm and degrees
DELAY = 0.12  # Seconds.

#: For each figure: its name, the factor to that unit, what the fault adds to it, and the target.
FIGURES = {
    "time_offset_s": ("Time (ms)", 1000, DELAY, 20),
    "mount_yaw_error_deg": ("Yaw (°)", 1, math.degrees(MOUNT_ERROR[2]), 0.5),
    "mount_x_error_m": ("Forward (cm)", 100, MOUNT_ERROR[0], 3),
}


def uncorrected(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        if record.topic == "/scan":
            record.message.time_increment = 0.0
        yield record


def sweep_row(rate: float, reverse: bool, at_end: bool, options: Options) -> list:
    lidar = Lidar(
        beams=360, rate=rate, scan_duration=0.99 / rate, reversed_sweep=reverse, stamp_at_end=at_end
    )
    known, early, plain, late, yaw, alarms = [], [], [], [], [], 0
    for seed in options.seeds:
        simulation, pipeline = tour(OFFICE, seed, 40, lidar), new_pipeline(options.parameters, seed)
        pipeline.set_pose(simulation.truth.at(0))
        results, is_right, alarmed = [], [], False
        for result in feed(pipeline, simulation.records()):
            results.append(result)
            is_right.append(pipeline.calibration["scan0"]["sweep_direction"] == (-1 if reverse else 1))
            alarmed |= bool(pipeline.miscalibrations)
        trace = against_truth(simulation, results)
        known.append(trace.time[~np.array(is_right)].max())
        early.append(100 * trace.during(0, LEARNING).rmse)
        late.append(100 * trace.during(LEARNING).rmse)
        yaw.append(trace.during(LEARNING).yaw_rmse_deg)
        alarms += alarmed
        short = Simulation(
            simulation.world, simulation.truth.until(LEARNING), (lidar,), seed=seed, edits=(uncorrected,)
        )
        plain.append(100 * localize(short, parameters=options.parameters).rmse)
    met = (
        max(late) <= MAX_RMSE and max(yaw) <= MAX_YAW_RMSE and np.mean(early) < np.mean(plain) and not alarms
    )
    return [
        f"{rate:g} Hz, {'reversed' if reverse else 'forwards'}, {'end' if at_end else 'start'}",
        f"{np.median(known):.1f}",
        f"{np.mean(early):.1f}",
        f"{np.mean(plain):.1f}",
        f"{max(late):.1f}",
        f"{max(yaw):.2f}",
        alarms,
        verdict(met),
    ]


def calibration_of(run: Recording, options: Options) -> dict:
    pipeline = new_pipeline(options.parameters, 0)
    pipeline.set_map(run.map)
    pipeline.set_pose(run.initial_pose)
    for _ in feed(pipeline, chain(run.static, run.records)):
        pass
    return pipeline.calibration["scan0"]


def real_row(name: str, options: Options) -> list:
    run = recording(name).until(DRIVING)
    found = calibration_of(run, options)
    late, moved = (calibration_of(run.edited(fault), options) for fault in (late_odometry, bad_mount))
    as_recorded, misses, met = [], [], True
    for key, (_, factor, added, target) in FIGURES.items():
        before, after, digits = found[key], (late if key == "time_offset_s" else moved)[key], factor < 1000
        sigma = found[f"{key}_sigma"]
        as_recorded.append(
            "-" if before is None else f"{factor * before:.{digits:d}f} ± {factor * sigma:.{digits:d}f}"
        )
        miss = math.nan if before is None or after is None else factor * (after - before - added)
        misses.append("-" if math.isnan(miss) else f"{round(miss, digits) + 0.0:+.{digits:d}f}")
        met &= abs(miss) <= target
    return [name, *as_recorded, *misses, verdict(met)]


def turtlebot(page: Page, options: Options) -> None:
    from ckis_ros.replay.bags.bag import Bag

    folder = data_folder() / "wild" / "bags" / "turtlebot4"
    with Bag(folder / "bag") as bag:
        zero_ns, messages = bag.start, [*bag.read(["/tf_static"]), *bag.read(["/tf", "/scan"])]
    records, rows = [Record(0.0, topic, "", message) for _, topic, message in messages], []
    for name, edit in (("Learned", iter), ("No correction", uncorrected)):
        pipeline = new_pipeline(options.parameters.updated({"base_frame_id": "base_link"}), 0)
        pipeline.set_map(str(folder / "mac_1st_floor_final.yaml"))
        trace = collect(feed(pipeline, edit(records)), zero_ns, options.parameters)
        spin, trace = np.abs(wrap(np.diff(trace.odom[:, 2]))) / np.diff(trace.time), trace[1:]
        rows.append(
            [name, *(f"{trace.fit[trace.tracking & kept].mean():.3f}" for kept in (spin > 0.3, spin < 0.1))]
        )
    page.heading("A TurtleBot 4")
    page.text(
        "A real RPLIDAR, for 46 s with no initial pose, from the repository comprobo22/robot_localization. "
        "The mean fit while `tracking`, when turning at over 0.3 rad/s and at under 0.1 rad/s."
    )
    page.table(["", "In turns", "Straight"], rows)


def main() -> None:
    options = Options(__doc__, seeds=3)
    page = options.page("calibration", "Calibration", __doc__)
    page.heading("Sweeps")
    page.text(
        f"40 s in the simulated office at 0.8 m/s, with nothing saved, over {len(options.seeds)} seeds. "
        f"A sweep takes a whole period. In the first {LEARNING:g} s the mean RMSE must beat that of no "
        f"correction. From then on the worst seed must be within {MAX_RMSE:g} cm and {MAX_YAW_RMSE:g}°. "
        "The mount is right, so any advice at any moment is a false alarm."
    )
    header = [
        "Sweep, and what is stamped",
        "Direction known (s)",
        "At first (cm)",
        "Uncorrected",
        "Then (cm)",
    ]
    cases = product((7.0,) if options.quick else (5.0, 10.0, 15.0), (False, True), (False, True))
    page.table([*header, "Then (°)", "False alarms", ""], [sweep_row(*case, options) for case in cases])

    if names := [name for name in options.recordings() if name != "fr101"]:
        page.heading("Clocks and mounts on real runs")
        page.text(
            f"What is reported after the first {DRIVING:g} s of each run. The robots' true values are not "
            "known, and are not zero. So each run is repeated with odometry stamped 120 ms later, and with "
            "TF's mount turned by 3° and moved 6 cm forward. The miss is the change in the report, less the "
            "change that was made. The targets are 20 ms, 0.5° and 3 cm. fr101 is left out: it has a scan "
            "only every 2.5 s."
        )
        titles = [title for title, *_ in FIGURES.values()]
        header = ["Run", *titles, *(f"Miss: {title.lower()}" for title in titles), ""]
        page.table(header, [real_row(name, options) for name in names])
        turtlebot(page, options)
    page.write()


if __name__ == "__main__":
    main()
