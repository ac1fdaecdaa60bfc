"""Radios, landmark detectors, satellite receivers and outside pose estimates."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ckis_ros.geometry.se2 import IDENTITY, Pose, between, compose
from ckis_ros.simulation import messages
from ckis_ros.simulation.messages import BASE_FRAME, TF_MESSAGE, Message, Record
from ckis_ros.simulation.motion import Trajectory
from ckis_ros.simulation.world import World

Points = Mapping[str, tuple[float, float, float]]  #: By name, on the map.
Spans = tuple[tuple[float, float], ...]  #: From and until, in seconds.

DATUM = (48.0, 11.0, 500.0)


@dataclass(frozen=True, kw_only=True)
class _Sensor:
    topic: str
    frame: str
    rate: float  #: Hz
    mount: Pose = IDENTITY
    height: float = 0.0
    delay: float = 0.0  #: Seconds from the stamp until it arrives.
    outliers: float = 0.0  #: Their share.
    bursts: Spans = ()  #: When every reading is an outlier.
    outages: Spans = ()

    def static_transforms(self) -> list[Message]:
        return [messages.transform(0.0, BASE_FRAME, self.frame, self.mount, self.height)]

    def _readings(self, truth: Trajectory) -> Iterator[tuple[float, Pose]]:
        """When it reads, and its own pose then."""
        for time in np.arange(0.013, truth.duration, 1 / self.rate).tolist():
            if not _during(time, self.outages):
                yield time, compose(truth.at(time), self.mount)

    def _errs(self, time: float, rng: np.random.Generator) -> bool:
        return rng.random() < self.outliers or _during(time, self.bursts)


def _during(time: float, spans: Spans) -> bool:
    return any(start <= time < stop for start, stop in spans)


@dataclass(frozen=True, kw_only=True)
class Radio(_Sensor):
    """Ranges to each anchor in turn. Outliers read up to 5 m long, as reflections do."""

    anchors: Points
    topic: str = "/ranges"
    frame: str = "tag"
    rate: float = 10.0
    noise: float = 0.1
    scale: float = 1.0
    bias: float = 0.0
    states_noise: bool = False

    def records(self, world: World, truth: Trajectory, rng: np.random.Generator) -> Iterator[Record]:
        names = list(self.anchors)
        for turn, (time, (x, y, _)) in enumerate(self._readings(truth)):
            name = names[turn % len(names)]
            distance = self.scale * math.dist(self.anchors[name], (x, y, self.height)) + self.bias
            distance += rng.normal(0, self.noise) + self._errs(time, rng) * rng.uniform(0.3, 5)
            message = Message(
                header=messages.header(time, name),
                radiation_type=0,
                field_of_view=0.0,
                min_range=0.0,
                max_range=1000.0,
                range=distance,
                variance=self.noise**2 * self.states_noise,
            )
            yield Record(time + self.delay, self.topic, "sensor_msgs/msg/Range", message)


@dataclass(frozen=True, kw_only=True)
class Detector(_Sensor):
    """Sees the landmarks within its reach and field of view. An outlier is given another's name."""

    landmarks: Points
    topic: str = "/detections"
    frame: str = "camera"
    rate: float = 10.0
    reach: float = 6.0
    field_of_view: float = math.tau
    range_noise: float = 0.03
    bearing_noise: float = 0.01

    def records(self, world: World, truth: Trajectory, rng: np.random.Generator) -> Iterator[Record]:
        for time, pose in self._readings(truth):
            seen = []
            for name, (x, y, z) in self.landmarks.items():
                ahead, left, _ = between(pose, (x, y, 0.0))
                distance, bearing = math.hypot(ahead, left), math.atan2(left, ahead)
                if distance < self.reach and abs(bearing) <= self.field_of_view / 2:
                    distance += rng.normal(0, self.range_noise)
                    bearing += rng.normal(0, self.bearing_noise)
                    child = str(rng.choice(list(self.landmarks))) if self._errs(time, rng) else name
                    place = distance * math.cos(bearing), distance * math.sin(bearing), 0.0
                    seen.append(messages.transform(time, self.frame, child, place, z - self.height))
            yield Record(time + self.delay, self.topic, TF_MESSAGE, Message(transforms=seen))


@dataclass(frozen=True, kw_only=True)
class Receiver(_Sensor):
    """Fixes about DATUM, with white noise and a slow error. Outliers are up to 20 standard deviations off."""

    topic: str = "/fix"
    frame: str = "antenna"
    rate: float = 5.0
    noise: float = 0.3
    wander: float = 1.5  #: Metres on each axis,
    memory: float = 60.0  #: lasting this many seconds.
    states_noise: bool = True

    def records(self, world: World, truth: Trajectory, rng: np.random.Generator) -> Iterator[Record]:
        from pymap3d import enu2geodetic

        slow, kept = rng.normal(0, self.wander, 2), math.exp(-1 / self.rate / self.memory)
        sigma = math.hypot(self.noise, self.wander)
        for time, (x, y, _) in self._readings(truth):
            slow = kept * slow + rng.normal(0, self.wander * math.sqrt(1 - kept**2), 2)
            error = (
                slow + rng.normal(0, self.noise, 2) + self._errs(time, rng) * sigma * rng.uniform(-20, 20, 2)
            )
            latitude, longitude, altitude = enu2geodetic(x + error[0], y + error[1], self.height, *DATUM)
            message = Message(
                header=messages.header(time, self.frame),
                status=Message(status=0, service=1),
                latitude=float(latitude),
                longitude=float(longitude),
                altitude=float(altitude),
                position_covariance=np.eye(3).ravel() * sigma**2 * self.states_noise,
                position_covariance_type=2 if self.states_noise else 0,
            )
            yield Record(time + self.delay, self.topic, "sensor_msgs/msg/NavSatFix", message)


@dataclass(frozen=True, kw_only=True)
class PoseSource(_Sensor):
    """Poses on the map. With a huge sigma on some axes it is a compass, or gives only positions."""

    topic: str = "/pose"
    frame: str = "marker"
    rate: float = 2.0
    sigmas: tuple[float, float, float] = (0.1, 0.1, 0.05)

    def records(self, world: World, truth: Trajectory, rng: np.random.Generator) -> Iterator[Record]:
        for time, pose in self._readings(truth):
            x, y, yaw = pose + rng.normal(0, self.sigmas) + self._errs(time, rng) * rng.uniform(-3, 3, 3)
            record = messages.initial_pose(time, (float(x), float(y), float(yaw)), self.sigmas)
            yield record._replace(time=time + self.delay, topic=self.topic)
