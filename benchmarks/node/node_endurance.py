"""The node's memory over a million updates."""

import time
from functools import partial

from benchmarks.node import measuring
from benchmarks.node.measuring import SUBSCRIBED, stamp_of
from benchmarks.page import Page, arguments, verdict
from ckis_ros.demo.rig import Rig
from ckis_ros.pipeline.results import SECOND

IN_FLIGHT = 6 * SECOND // 10  #: Fewer scans than the node queues, so that none is dropped.
FLAT = 5.0  #: MB


def _has_answered(rig: Rig, stamp: int) -> bool:
    poses = rig.heard["amcl_pose"]
    return bool(poses) and stamp_of(poses[-1][1]) >= stamp


def measure(updates: int) -> list[tuple[int, float]]:
    """The poses received and the RSS in MB, after each tenth of the run."""
    samples, received = [], 0
    with measuring.ros(), Rig("enduring", SUBSCRIBED) as rig:
        laps = measuring.Laps(rig)
        measuring.bring_up(rig, laps.simulation)
        for sent, stamp in enumerate(laps.send(), 1):
            if sent % 4 == 0:
                rig.spin_until(time.monotonic() + 0.5, partial(_has_answered, rig, stamp - IN_FLIGHT // 2))
            if sent % 100 == 0:
                assert rig.process.poll() is None, rig.log
                received += len(rig.heard["amcl_pose"][:-1])
                for heard in rig.heard.values():
                    del heard[:-1]
                if received >= (len(samples) + 1) * updates // 10:
                    samples.append((received, measuring.megabytes(rig)))
                    print(f"{received:,} updates: {samples[-1][1]:.1f} MB", flush=True)
            if len(samples) == 10:
                break
    return samples


def main() -> None:
    quick = arguments(__doc__).parse_args().quick
    samples = measure(5_000 if quick else 1_000_000)
    page = Page("node.node_endurance", "The node's endurance", __doc__, save=not quick)
    page.text(
        "The node runs in its own process with default parameters. The simulated robot laps the office, and "
        "sends 720-beam scans over DDS as fast as the node answers. A million updates are 28 hours at 10 Hz, "
        "and take about a quarter of an hour."
    )
    page.table(["Poses received", "RSS (MB)"], [[f"{count:,}", f"{memory:.1f}"] for count, memory in samples])
    growth = max(memory for _, memory in samples) - samples[0][1]
    page.table(
        ["Growth after the first tenth", "Target", ""],
        [[f"{growth:.1f} MB", f"flat: ≤ {FLAT:g} MB", verdict(growth <= FLAT)]],
    )
    page.write()


if __name__ == "__main__":
    main()
