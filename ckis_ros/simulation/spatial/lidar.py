"""Lidars that see in three dimensions. Each ray is cast from where the lidar is at that ray's own time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ckis_ros.geometry.rigid import Rigid
from ckis_ros.numerics.arrays import Array, Floats, Singles
from ckis_ros.simulation.spatial.people import People
from ckis_ros.simulation.spatial.scene import Scene, cast_bundles, shade
from ckis_ros.simulation.spatial.trajectory import Trajectory

#: Whose messages a lidar sends. "plain" is a PointCloud2 of x, y and z alone.
Driver = Literal["velodyne", "ouster", "hesai", "robosense", "livox", "livox_custom", "plain"]


def _unit_vectors(azimuth: Floats, elevation: Floats) -> Floats:
    level = np.cos(elevation)
    parts = np.broadcast_arrays(level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation))
    return np.stack(parts, axis=-1)


@dataclass(frozen=True)
class Spinning:
    """A fan of rings that turns clockwise, from facing backwards. The default is like a VLP-16."""

    rings: int = 16
    firings: int = 900  #: In a sweep. All the rings fire at once.
    lowest: float = math.radians(-15)
    highest: float = math.radians(15)

    def directions(self, sweep: int) -> Floats:
        """Unit vectors (firings, rings, 3) in the lidar's frame, for the sweep of that number."""
        return self._fan

    @cached_property
    def _fan(self) -> Floats:
        azimuth = math.pi - math.tau * np.arange(self.firings) / self.firings
        return _unit_vectors(azimuth[:, None], np.linspace(self.lowest, self.highest, self.rings))


@dataclass(frozen=True)
class NonRepeating:
    """A few beams that circle and nod at unrelated rates. The default has a Mid-360's view and point rate."""

    rings: int = 4
    firings: int = 5000
    lowest: float = math.radians(-7)
    highest: float = math.radians(52)

    def directions(self, sweep: int) -> Floats:
        """As for `Spinning`."""
        sweeps = (sweep + np.arange(self.firings) / self.firings)[:, None]
        nod = 0.5 + 0.5 * np.sin(math.tau * math.sqrt(2) * sweeps)
        share = 0.92 * nod + 0.08 * np.linspace(0, 1, self.rings)
        return _unit_vectors(
            math.tau * math.sqrt(331) * sweeps, self.lowest + share * (self.highest - self.lowest)
        )


DENSE = Spinning(128, 1024, math.radians(-22.5), math.radians(22.5))  #: Like an OS1-128.


class Sweep(NamedTuple):
    """The returns of one sweep, in the order of their firing."""

    time: float  #: When it is complete, in seconds of the simulation.
    stamp: float  #: Of the first firing.
    points: Singles  #: (n, 3), each in the lidar's frame as that was at the point's own time.
    times: Floats  #: (n,): seconds from the stamp.
    rays: Array  #: (n,): firing × rings + ring.
    lidar: "Lidar"


@dataclass(frozen=True)
class Lidar:
    topic: str = "/points"
    frame: str = "lidar"
    mount: Rigid = (0.15, 0.0, 0.6, 0.0, 0.0, 0.0, 1.0)  #: On the base.
    pattern: Spinning | NonRepeating = Spinning()
    driver: Driver = "velodyne"
    rate: float = 10.0  #: Hz
    phase: float = 0.013  #: Seconds to the first sweep, which keeps sweeps out of step with other sensors.
    skewed: bool = True  #: False casts a whole sweep at its stamp, as if it had been de-skewed already.
    latency: float = 0.01  #: Seconds from the end of a sweep until its message arrives.
    range_min: float = 0.3
    range_max: float = 100.0
    noise: float = 0.02  #: Standard deviation of a range.

    @cached_property
    def firing_times(self) -> Floats:
        """(firings,): seconds from the stamp."""
        return np.linspace(0, self.skewed / self.rate, self.pattern.firings, endpoint=False)

    def sweeps(
        self, scene: Scene, motion: Trajectory, rng: np.random.Generator, people: People | None = None
    ) -> Iterator[Sweep]:
        """`people` move between sweeps, and not during one."""
        period = 1 / self.rate
        for number, stamp in enumerate(np.arange(self.phase, motion.duration - period, period).tolist()):
            aims = self.pattern.directions(number)
            origins, rotations = motion.sample(stamp + self.firing_times).of(self.mount)
            directions = aims @ rotations.transpose(0, 2, 1)
            ranges = cast_bundles(scene, origins, directions, self.range_max)
            if people:
                shade(ranges, origins, directions, people.at(stamp))
            rays = np.flatnonzero((ranges >= self.range_min) & (ranges <= self.range_max))
            read = ranges.take(rays) + rng.normal(0, self.noise, len(rays))
            points = (aims.reshape(-1, 3).take(rays, axis=0) * read[:, None]).astype(np.float32)
            times = self.firing_times[rays // self.pattern.rings]
            yield Sweep(stamp + period * self.skewed, stamp, points, times, rays, self)
