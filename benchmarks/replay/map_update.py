"""The map from `ckis replay --write-map`, on real runs with an old map and in simulated crowds."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.lidar.recordings import data_folder
from benchmarks.page import Page, arguments, verdict
from ckis_ros.files.maps import read_map, write_map
from ckis_ros.files.tum import read_tum
from ckis_ros.replay.demo import save_run
from ckis_ros.replay.job import Job
from ckis_ros.replay.outputs import replay
from ckis_ros.replay.run import localize
from ckis_ros.simulation.lidar import Lidar
from ckis_ros.simulation.old_maps import OLD_MAPS
from ckis_ros.simulation.scenarios.lidar import OFFICE, tour

RUNS = ("fr079", "intel", "aces")
LEAST_FIT = 0.9
MOST_SHIFT = 0.04  #: Metres.


def old_map_rows(run: Path, seeds: range, folder: Path) -> Iterator[list[str]]:
    pose = tuple(json.loads((run / "info.json").read_text())["initial_pose"])

    def job(map_file: Path) -> Job:
        return Job(run / "bag", map_file, initial_pose=pose, reference=str(run / "reference.tum"))

    fresh = localize(job(run / "map.yaml"))
    grid, path = read_map(run / "map.yaml"), read_tum(run / "reference.tum")[1][:, :2]
    for seed in seeds:
        write_map(folder / "old.yaml", OLD_MAPS["moved60"](grid, path, seed))
        old = replay(job(folder / "old.yaml"), folder / "out", write_map=True, overwrite=True)
        new = localize(job(folder / "out" / "map.yaml"))
        apart = np.hypot(*(new.track.columns("sent_x", "sent_y") - fresh.track.columns("sent_x", "sent_y")).T)
        apart[np.isnan(apart)] = np.inf
        fit, shift = new.summary["median_fit"], np.median(apart)
        yield [
            f"{run.name}, seed {seed}",
            f"{old.summary['status_share']['tracking']:.0%}",
            *(f"{outcome.summary['median_fit']:.2f}" for outcome in (old, new, fresh)),
            f"{100 * shift:.1f}",
            f"{100 * np.percentile(apart, 95, method='higher'):.1f}",
            verdict(fit >= LEAST_FIT and shift <= MOST_SHIFT),
        ]


def crowd_row(share: float, seeds: range, folder: Path) -> list[str]:
    counts = []
    for seed in seeds:
        simulation, run = tour(OFFICE, seed, 120, Lidar(crowd=share)), folder / f"crowd_{share}_{seed}"
        save_run(run, simulation)
        job = Job(run / "bag", run / "map.yaml", initial_pose=simulation.truth.at(0))
        changes = replay(job, run / "out", write_map=True).summary["map_changes"]
        counts.append((changes["appeared_cells"], changes["gone_cells"]))
    return [f"{share:.0%}", *(f"{np.mean(each):.0f} ({max(each)})" for each in zip(*counts, strict=True))]


def main() -> None:
    args = arguments(__doc__).parse_args()
    summary = (
        "How well a map from `--write-map` fits, whether it keeps its frame, and what people leave in it."
    )
    page = Page("replay.map_update", "Updating a map", summary, save=not args.quick)
    seeds = range(1 if args.quick else 3)
    runs = RUNS[: 1 if args.quick else None]
    with TemporaryDirectory() as name:
        folder = Path(name)
        page.heading("Real runs on an old map")
        if data := data_folder():
            page.text(
                "In 60% of the floor's 3 m squares, all that the map shows is moved by 0.3 to 1 m. The run is"
                " replayed on that old map with `--write-map`, and then on the written map. The shift is"
                " the distance between its poses there and on the true map; a withheld pose counts as"
                f" infinitely far. The target is a median fit of {LEAST_FIT} and a median shift within"
                f" {100 * MOST_SHIFT:.0f} cm. The same scans write the map and judge it, which"
                " flatters the fit."
            )
            header = ["Run", "Tracking on the old map", "Fit: old", "Written", "True"]
            page.table(
                [*header, "Shift (cm): median", "95%", ""],
                [row for run in runs for row in old_map_rows(data / "runs" / run, seeds[:1], folder)],
            )
        else:
            page.text("Not measured: CKIS_DATA is not set.")
        page.heading("People")
        page.text(
            "Two minutes in the simulated office, on its exact map, so every change is false. Two in five"
            " people stand still, for a while. One person's outline is about 25 cells. The mean and the"
            f" largest of {len(seeds)} seeds."
        )
        page.table(
            ["Beams blocked", "Cells that appeared", "Cells that went"],
            [crowd_row(share, seeds, folder) for share in (0.15, 0.4)],
        )
    page.write()


if __name__ == "__main__":
    main()
