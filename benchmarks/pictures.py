"""Draw the manual's pictures into docs/pictures/, from simulated runs through the Pipeline.

Each is seed 0 of a scenario that the tests use, with the default parameters.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.page import DOCS
from ckis_ros.geometry import rigid, se2
from ckis_ros.geometry.space import SPACE, Z
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.results import Result
from ckis_ros.simulation.run import Simulation
from ckis_ros.simulation.scenarios import lidar
from ckis_ros.simulation.scenarios.cases import CASES
from ckis_ros.simulation.spatial import scenarios as spatial
from ckis_ros.simulation.spatial.run import Simulation as SpatialSimulation
from ckis_ros.simulation.spatial.worlds import STOREY
from ckis_ros.simulation.trace import Trace, against_truth, simulated_results
from ckis_ros.simulation.warehouses import pallet_hall

FOLDER = DOCS / "pictures"
MAP, SCAN, POSE, NEW = "#59636e", "#d1242f", "#0969da", "#f2c078"
STATUS_COLOURS = {"tracking": "#1a7f37", "ambiguous": "#bf8700", "lost": SCAN}
SCANS_PER_FRAME, FRAME_MS = 5, 100  # Five times as fast as a 10 Hz lidar.


class Run(NamedTuple):
    results: list[Result]
    trace: Trace  #: A row for each result.


def run(simulation: Simulation | SpatialSimulation, given_pose: bool = True) -> Run:
    results = list(simulated_results(simulation, simulation.records(), given_pose=given_pose))
    return Run(results, against_truth(simulation, results))


def bare_axes(figure: Figure, box: tuple[float, float, float, float]) -> Axes:
    axes = figure.add_axes(box, aspect="equal")
    axes.set_axis_off()
    return axes


def draw_shapes(axes: Axes, polygons: list[Floats], face: str, edge: str, label: str = "") -> None:
    axes.add_collection(PolyCollection(polygons, facecolors=face, edgecolors=edge, lw=0.8, label=label))
    axes.autoscale_view()


def animate(name: str, axes: Axes, trace: Trace, scan_at: Callable[[int], Floats], path: Floats) -> None:
    """Over the map in `axes`, draw `path` (n, 2) as it grows, and the points (m, 2) of each row's scan."""
    figure = axes.figure
    (scan,) = axes.plot([], [], ".", color=SCAN, ms=3.5, mew=0, label="scan")
    (driven,) = axes.plot([], [], color=POSE, lw=1.5, marker="o", markevery=[-1], label="published pose")
    figure.legend(loc="lower center", ncols=5, frameon=False, fontsize=8, columnspacing=1, handlelength=1.2)
    caption = figure.text(0.03, 0.87, "", family="monospace")
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    background, frames = canvas.copy_from_bbox(figure.bbox), []
    for row in range(SCANS_PER_FRAME, len(trace), SCANS_PER_FRAME):
        scan.set_data(*scan_at(row).T)
        driven.set_data(*path[: row + 1].T)
        text = f"{trace.time[row]:2.0f} s  {trace.status[row]}  error {100 * trace.error[row]:4.1f} cm"
        caption.set_text(text + (f"  height {trace.seen[row, Z]:5.2f} m" if trace.space is SPACE else ""))
        canvas.restore_region(background)
        for artist in (scan, driven, caption):
            figure.draw_artist(artist)
        frames.append(Image.fromarray(np.array(canvas.buffer_rgba())[..., :3]))
    palette = frames[-1].quantize(64, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(FOLDER / name, save_all=True, append_images=rest, duration=FRAME_MS, loop=0)


def titled_axes(title: str) -> Axes:
    figure = Figure(figsize=(5.2, 4.0), dpi=100)
    figure.text(0.03, 0.935, title, size=12, weight="bold")
    return bare_axes(figure, (0.0, 0.07, 1.0, 0.79))


def changed_building() -> None:
    simulation = CASES["restocked"].simulation(0)
    results, trace = run(simulation)
    mapped, present = pallet_hall(1, 0.7).furniture, simulation.world.furniture  # As that case has them.
    then, now = ({piece.tobytes(): piece for piece in pieces} for pieces in (mapped, present))
    axes = titled_axes("A warehouse, restocked since it was mapped")
    draw_shapes(axes, simulation.world.structure, "none", MAP)
    draw_shapes(axes, [now[key] for key in now if key in then], "#afb8c1", MAP, "as mapped")
    draw_shapes(axes, [then[key] for key in then if key not in now], "white", "#afb8c1", "gone")
    draw_shapes(axes, [now[key] for key in now if key not in then], NEW, NEW, "new")

    def scan_at(row: int) -> Floats:
        return se2.transform(trace.seen[row], results[row].measurement.points[:2].T)

    animate("changed-building.gif", axes, trace, scan_at, trace.seen[:, :2])


def oblique(points: Floats) -> Floats:
    """(n, 2): points (n, 3) as seen from the south, with depth drawn up and to the right."""
    x, y, z = points.T
    return np.column_stack([x + 0.4 * y, 1.6 * z + 0.6 * y])  # Heights are stretched, to show the ramp.


def point_cloud() -> None:
    simulation = spatial.ramp(0)
    results, trace = run(simulation)
    axes = titled_axes("A ramp between two floors of a point cloud")
    cloud = np.random.default_rng(0).permutation(simulation.map)[::3]
    _, y, z = cloud.T
    cloud = cloud[(z < STOREY + 0.9) & (y > -2.8)]  # No roof, and no front wall.
    cloud = cloud[np.argsort(cloud[:, 2])]
    shade = np.interp(cloud[:, 2], [0, STOREY - 0.4, STOREY, STOREY + 0.9], [0.25, 0.55, 0.2, 0.8])
    axes.scatter(*oblique(cloud).T, s=1.5, c=shade, cmap="Greys", vmin=0, vmax=1, lw=0)

    def scan_at(row: int) -> Floats:
        base = rigid.matrix(SPACE.to_rigid(trace.seen[row]))
        return oblique(results[row].measurement.view.points[:3].T @ base[:3, :3].T + base[:3, 3])

    animate("point-cloud.gif", axes, trace, scan_at, oblique(trace.seen[:, [0, 1, Z]]))


def searching() -> None:
    simulation = lidar.identical_aisles(0, 40, distinctive=True)
    results, trace = run(simulation, given_pose=False)
    figure = Figure(figsize=(9, 3), dpi=90)
    first, found = np.argmax(trace.hypotheses > 0), np.argmax(trace.tracking)
    for column, row in enumerate([first, (first + found) // 2, found]):
        axes = bare_axes(figure, (column / 3, 0.1, 1 / 3, 0.8))
        draw_shapes(axes, simulation.world.structure + simulation.world.furniture, "none", MAP)
        modes = results[row].posterior.modes
        x, y, _ = np.array([mode.pose for mode in modes]).T
        axes.scatter(x, y, s=[6 + 120 * mode.mass for mode in modes], color=POSE, label="hypothesis")
        axes.plot(*trace.truth[: row + 1, :2].T, color=SCAN, lw=1, marker="+", markevery=[-1], label="truth")
        axes.set_title(f"{trace.time[row]:.0f} s: {trace.status[row]}", size=11)
    figure.legend(*axes.get_legend_handles_labels(), loc="lower center", ncols=2, frameon=False)
    figure.savefig(FOLDER / "searching.png")


def kidnapping() -> None:
    trace = run(lidar.kidnapping(0)).trace.during(lidar.FAULT_AT - 1, lidar.FAULT_AT + 3)
    figure = Figure(figsize=(8, 1.7), dpi=90, layout="constrained")
    axes, seconds = figure.subplots(), trace.time - lidar.FAULT_AT
    for status, colour in STATUS_COLOURS.items():
        if (shown := trace.status == status).any():
            axes.plot(seconds[shown], np.ones(shown.sum()), "s", ms=9, color=colour, label=status)
    axes.plot(seconds[trace.published], np.zeros(trace.published.sum()), "o", color=POSE, label="sent")
    axes.set(xlabel="Seconds since the robot was carried away", ylim=(-0.6, 1.6))
    axes.set_yticks([0, 1], ["map→odom", "Status"])
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(FOLDER / "kidnapping.png")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for draw in (changed_building, point_cloud, searching, kidnapping):
        draw()
