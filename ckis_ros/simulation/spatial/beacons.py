"""The radios, detectors, receivers and pose sources of `simulation/beacons.py`, on a base in space."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ckis_ros.geometry import rigid
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.simulation import beacons, messages
from ckis_ros.simulation.messages import TF_MESSAGE, Message, Record
from ckis_ros.simulation.spatial.trajectory import Trajectory


class _FromAbove(NamedTuple):
    """A sensor's path, as a planar sensor asks for it."""

    truth: Trajectory
    mount: Rigid

    @property
    def duration(self) -> float:
        return self.truth.duration

    def pose(self, time: float) -> Rigid:
        return rigid.multiply(self.truth.at(time), self.mount)

    def at(self, time: float) -> Pose:
        return rigid.planar(self.pose(time))


@dataclass(frozen=True)
class Mounted:
    """A planar `sensor` with its rate, noise and faults, at a `mount` in space in place of its own.

    A receiver's altitude stays that of the datum, however high the base is.
    """

    sensor: beacons.Radio | beacons.Detector | beacons.Receiver | beacons.PoseSource
    mount: Rigid = rigid.IDENTITY
    #: A pose source's of z, roll and pitch. Without them it is like robot_localization in `two_d_mode`.
    sigmas: tuple[float, float, float] | None = None

    def records(self, truth: Trajectory, rng: np.random.Generator) -> Iterator[Record]:
        """With its mount on /tf_static first."""
        sensor, path = self.sensor, _FromAbove(truth, self.mount)
        yield Record(
            0.0, "/tf_static", TF_MESSAGE, Message(transforms=[messages.mount(sensor.frame, self.mount)])
        )
        for record in sensor.records(None, path, rng):  # type: ignore[arg-type]
            time, message = record.time - sensor.delay, record.message
            pose = path.pose(time)
            if isinstance(sensor, beacons.Radio):
                anchor = sensor.anchors[message.header.frame_id]
                level = math.dist(anchor, (*pose[:2], sensor.height))
                message.range += sensor.scale * (math.dist(anchor, pose[:3]) - level)
            elif isinstance(sensor, beacons.Detector):
                message.transforms = [_tilted(seen, pose, sensor, rng) for seen in message.transforms]
            elif isinstance(sensor, beacons.PoseSource):
                self._lift(message.pose, pose, rng)
            yield record

    def _lift(self, fix: Message, pose: Rigid, rng: np.random.Generator) -> None:
        """Give a planar fix the other three axes."""
        fix.covariance[[14, 21, 28]] = np.square(self.sigmas or 1e-3)
        if self.sigmas:
            (z, about_x, about_y), turn = rng.normal(0, self.sigmas), fix.pose.orientation
            about_z = math.remainder(2 * math.atan2(turn.z, turn.w) - rigid.planar(pose)[2], math.tau)
            noisy = Rotation.from_rotvec([about_x, about_y, about_z]) * Rotation.from_quat(pose[3:])
            fix.pose.position.z = pose[2] + z
            turn.x, turn.y, turn.z, turn.w = noisy.as_quat().tolist()


def _tilted(seen: Message, pose: Rigid, detector: beacons.Detector, rng: np.random.Generator) -> Message:
    """A level detection in the frame of a sensor at `pose`, with noise on its elevation too."""
    x, y, z = messages.placement_of(seen)[:3]
    z += detector.height + rng.normal(0, detector.bearing_noise * math.hypot(x, y))
    on_map = rigid.multiply(rigid.from_planar(rigid.planar(pose)), (x, y, z, *rigid.IDENTITY[3:]))
    return messages.placed(seen, rigid.multiply(rigid.invert(pose), on_map))
