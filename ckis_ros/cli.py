"""The `ckis` command. Each subcommand imports what it needs, so that --help answers at once."""

import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ckis_ros.errors import InputError
from ckis_ros.replay.interrupts import interruptible, stop_if_interrupted

if TYPE_CHECKING:
    from ckis_ros.replay.outcome import Outcome

PATH = click.Path(path_type=Path)
OVERWRITE = click.option(
    "--overwrite", is_flag=True, help="Replace earlier results in DIR, and nothing else."
)
QUIET = click.option("-q", "--quiet", is_flag=True, help="Show no progress bar.")
WRITE_BAG = click.option("--write-bag", is_flag=True, help="Also write DIR/bag, to play in RViz or Foxglove.")

#: Named as the fields of a Job.
JOB_OPTIONS = (
    click.option(
        "--map",
        type=PATH,
        metavar="MAP",
        help="A map YAML, or for 6-DoF a .pcd, .ply or .las cloud. Default: the bag's map.",
    ),
    click.option("--params", type=PATH, metavar="FILE.yaml", help="A ROS 2 params file, such as Nav2's."),
    click.option("-p", "--param", "overrides", multiple=True, metavar="NAME:=VALUE", help="Set a parameter."),
    click.option(
        "--initial-pose",
        type=(float, float, float),
        metavar="X Y YAW",
        help="The base in the map at the first measurement, in metres and radians. Default: search.",
    ),
    click.option(
        "--initial-pose-3d",
        type=(float,) * 6,
        metavar="X Y Z ROLL PITCH YAW",
        help="The same in full, for a point-cloud map. The angles are about fixed axes, as in a URDF.",
    ),
    click.option("--start", default=0.0, metavar="S", help="Skip this many seconds of the bag."),
    click.option("--duration", type=float, metavar="S", help="Stop this many seconds after --start."),
    click.option(
        "--reference",
        metavar="FILE.tum|TOPIC",
        help="Score against a TUM file, a pose topic, or /tf for the localizer recorded in the bag.",
    ),
    click.option("--namespace", default="", metavar="NAME", help="The robot, in a bag that holds several."),
    click.option(
        "--mount",
        "mounts",
        type=(str, float, float, float, float, float, float),
        multiple=True,
        metavar="FRAME X Y Z ROLL PITCH YAW",
        help="Where a sensor sits on the base, if the bag lacks that transform or has it wrong.",
    ),
    click.option("--ignore-initialpose", is_flag=True, help="Leave out the poses on the bag's /initialpose."),
)


def job_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(JOB_OPTIONS):
        command = option(command)
    return command


class Commands(click.Group):
    """Turns what the user can fix into a message, and SIGTERM into as clean an exit as Ctrl-C."""

    def invoke(self, ctx: click.Context) -> Any:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads only spin on matrices this small.
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with interruptible():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from None
        except MemoryError:
            raise click.ClickException("there is not enough memory for this map and recording") from None
        except ModuleNotFoundError as error:  # A colcon build brings only what the node needs.
            raise click.ClickException(f"this command needs the Python package {error.name}") from None
        finally:
            signal.signal(signal.SIGTERM, previous)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="ckis_ros")
def main() -> None:
    """Localize recorded robots with a compressed particle filter. Needs no ROS."""


@main.command()
@click.argument("bag", type=PATH)
@click.option("--out", type=PATH, required=True, metavar="DIR", help="A new or empty folder for the results.")
@job_options
@click.option("--seed", type=int, metavar="N", help="The same seed gives the same output. Default: 0.")
@WRITE_BAG
@click.option("--write-map", is_flag=True, help="Also write DIR/map.yaml, updated with what the run saw.")
@OVERWRITE
@QUIET
def replay(out: Path, write_bag: bool, write_map: bool, overwrite: bool, quiet: bool, **options: Any) -> None:
    """Localize a recording and write a report.

    BAG is a rosbag2 folder, an .mcap or .db3 file, or a ROS 1 .bag. Topics and frames are found in it
    where only one choice exists; otherwise name them, as in -p scan_topic:=/front/scan.
    """
    from ckis_ros.replay import outputs
    from ckis_ros.replay.job import Job

    outcome = outputs.replay(
        Job(**options), out, write_bag=write_bag, write_map=write_map, overwrite=overwrite, progress=not quiet
    )
    _show(outcome, out)


@main.command()
@click.option("--out", type=PATH, metavar="DIR", help="Default: ckis_demo, numbered if that is taken.")
@click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), default=0, metavar="N", help="Of simulation and filter."
)
@click.option(
    "--3d", "in_space", is_flag=True, help="A 3-D lidar and an IMU, in a point cloud of two floors."
)
@WRITE_BAG
@OVERWRITE
@QUIET
def demo(out: Path | None, seed: int, in_space: bool, write_bag: bool, overwrite: bool, quiet: bool) -> None:
    """Simulate a robot into a bag, and replay it."""
    from ckis_ros.replay import outputs
    from ckis_ros.replay.demo import default_folder, recorded_demo

    out = out or default_folder(overwrite)
    with recorded_demo(out, seed, overwrite, in_space) as job:
        where = "up a ramp between two floors" if in_space else "through a busy office"
        click.echo(f"Replaying a simulated drive {where}, saved in {job.bag.parent}")
        outcome = outputs.replay(job, out, write_bag=write_bag, overwrite=True, progress=not quiet)
    _show(outcome, out)


@main.command()
@click.argument("runs", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, required=True, metavar="DIR", help="New, empty, or a sweep to resume.")
@click.option("--vary", multiple=True, metavar="NAME:=A,B,...", help="Values to try. Repeat it for a grid.")
@click.option(
    "--seeds", type=click.IntRange(1), default=3, metavar="N", help="Try seeds 0 to N-1. Default: 3."
)
@job_options
@click.option(
    "--workers",
    type=click.IntRange(0),
    metavar="N",
    help="Local Dask processes. Default: one a core. With 0, trials run one by one without Dask.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, such as tcp://host:8786.")
@OVERWRITE
@QUIET
def sweep(
    runs: tuple[Path, ...],
    out: Path,
    vary: tuple[str, ...],
    seeds: int,
    workers: int | None,
    scheduler: str | None,
    overwrite: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Rank parameter values over many runs and seeds.

    Each of RUNS is a bag, or a folder with bag/ and any of map.yaml or map.pcd, params.yaml,
    reference.tum and info.json. Run the same command again to resume.
    """
    from ckis_ros.replay.job import Job
    from ckis_ros.replay.sweep import ranking, run
    from ckis_ros.replay.sweep.plan import plan

    trials = plan([Job(bag, **options) for bag in runs], vary, seeds)
    results, reused = run.sweep(
        trials, out, overwrite=overwrite, workers=workers, scheduler=scheduler, progress=not quiet
    )
    click.echo(ranking.as_text(ranking.rank(results)))
    click.echo(
        f"{len(results)} trials, {reused} reused. Table: {out / 'ranking.csv'}  Plot: {out / 'ranking.png'}"
    )
    if failures := [
        f"  {trial.run}: {result['failure']}" for trial, result in results if "failure" in result
    ]:
        raise InputError("\n".join([f"{len(failures)} trials failed:", *dict.fromkeys(failures)]))


@main.command()
@click.argument("cloud", type=PATH)
@click.option("--out", type=PATH, required=True, metavar="MAP.yaml", help="Its image is written beside it.")
@click.option(
    "--resolution", type=float, metavar="M", help="A cell's side. Default: 0.05, or more if sparse."
)
@click.option(
    "--min-height", type=float, metavar="M", help="Lower points are floor. Default: 0.15, or more if rough."
)
@click.option("--max-height", default=1.5, metavar="M", help="The robot passes under the rest. Default: 1.5.")
@click.option(
    "--floor-height", type=float, metavar="Z", help="Draw the storey whose floor is at about this z."
)
@click.option("--overwrite", is_flag=True, help="Replace MAP.yaml and its image.")
def grid(cloud: Path, out: Path, overwrite: bool, **options: Any) -> None:
    """Make an occupancy grid for Nav2 from a point-cloud map.

    CLOUD is a .pcd, .ply or .las file. The grid is in the cloud's frame. Lengths are in metres, and the
    heights of obstacles count from the local floor.
    """
    from ckis_ros.replay.grid.command import write_grid
    from ckis_ros.replay.grid.flatten import Options

    click.echo("\n".join(write_grid(cloud, out, Options(**options), overwrite)))


@main.command("compile")
@click.option("--planar", is_flag=True, help="Leave out what only a point-cloud map needs.")
def compile_code(planar: bool) -> None:
    """Fill the compile cache, so that the first start is quick.

    Run it after each install or upgrade, on the computer that will run the node.
    """
    from ckis_ros.numerics import compile_cache
    from ckis_ros.pipeline.startup.compiling import STEPS, STEPS_3D
    from ckis_ros.replay.mapping import tally

    steps = {**STEPS, "the update of a map in replay": tally.warm_up, **({} if planar else STEPS_3D)}
    for purpose, step in steps.items():
        click.echo(f"Compiling {purpose}")
        step()
        stop_if_interrupted()
        if compile_cache.unsaved:
            raise InputError("the compile cache cannot be written")
    click.echo("The compile cache is complete")


def _show(outcome: "Outcome", out: Path) -> None:
    from ckis_ros.replay.report.page import remarks

    summary = outcome.summary
    colour = {"good": "green", "fair": "yellow", "bad": "red"}[summary["grade"]]
    click.echo(f"{click.style(summary['verdict'], fg=colour, bold=True)} {summary['detail']}")
    for kind, text in remarks(summary):
        click.echo(f"  {'!' if kind == 'warning' else '-'} {text}")
    click.echo(f"Report: {out / 'report.html'}")
