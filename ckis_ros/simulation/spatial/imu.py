"""A gyroscope and an accelerometer. The defaults are those of a cheap MEMS part."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.rigid import Rigid, matrix
from ckis_ros.numerics.arrays import Floats
from ckis_ros.simulation import messages
from ckis_ros.simulation.messages import Message, Record
from ckis_ros.simulation.spatial.trajectory import Trajectory

GRAVITY = 9.80665  #: m/s²


class ImuSample(NamedTuple):
    """The vectors are (3,), along the IMU's axes, and hold at one instant."""

    time: float  #: When it was really measured, in seconds of the simulation.
    stamp: float  #: By the IMU's clock.
    angular_velocity: Floats  #: rad/s
    acceleration: Floats  #: Specific force, so it points up at rest. In m/s², or in g.
    gyro_bias: Floats  #: The truth, in rad/s.
    accelerometer_bias: Floats  #: The truth, in m/s².


@dataclass(frozen=True)
class Errors:
    """Standard deviations along each axis, in the sensor's unit u."""

    noise: float = 0.0  #: White, in u/√Hz.
    bias: float = 0.0  #: When it is switched on.
    bias_walk: float = 0.0  #: u/√s

    def draw(self, count: int, rate: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The bias and the noise (count, 3) of successive samples."""
        first = rng.normal(0, self.bias, 3)
        walk = np.cumsum(rng.normal(0, self.bias_walk / math.sqrt(rate), (count, 3)), axis=0)
        return first + walk, rng.normal(0, self.noise * math.sqrt(rate), (count, 3))


@dataclass(frozen=True)
class Imu:
    topic: str = "/imu"
    frame: str = "imu"
    mount: Rigid = (0.05, -0.03, 0.08, 0.0, 0.0, math.sqrt(0.5), math.sqrt(0.5))  #: On the base.
    told_mount: Rigid | None = None  #: What TF says in its place, if TF is wrong.
    rate: float = 200.0  #: Hz
    gyro: Errors = Errors(noise=2.5e-4, bias=0.01, bias_walk=5e-5)
    accelerometer: Errors = Errors(noise=2e-3, bias=0.1, bias_walk=1e-3)
    in_g: bool = False  #: Whether accelerations are in g, as Livox's are.
    clock_offset: float = 0.0  #: Seconds by which its stamps are ahead.

    def perfect(self) -> "Imu":
        """With no noise and no bias."""
        return replace(self, gyro=Errors(), accelerometer=Errors())

    def samples(self, motion: Trajectory, rng: np.random.Generator) -> Iterator[ImuSample]:
        """`motion` is in the world's frame."""
        times = np.arange(int(motion.duration * self.rate) + 1) / self.rate
        rates, lever, axes = motion.rates(times), self.mount[:3], matrix(self.mount)[:3, :3]
        force = (
            rates.acceleration
            + np.cross(rates.angular_acceleration, lever)
            + np.cross(rates.angular_velocity, np.cross(rates.angular_velocity, lever))
            + GRAVITY * motion.sample(times).rotations[:, 2]
        )
        gyro_bias, gyro_noise = self.gyro.draw(len(times), self.rate, rng)
        force_bias, force_noise = self.accelerometer.draw(len(times), self.rate, rng)
        turning = rates.angular_velocity @ axes + gyro_bias + gyro_noise
        force = (force @ axes + force_bias + force_noise) / (GRAVITY if self.in_g else 1.0)
        stamps = times + self.clock_offset
        return map(ImuSample, times.tolist(), stamps.tolist(), turning, force, gyro_bias, force_bias)

    def record_of(self, sample: ImuSample) -> Record:
        unknown = np.zeros(9)
        message = Message(
            header=messages.header(sample.stamp, self.frame),
            orientation=messages.quaternion(0.0),
            orientation_covariance=np.append(-1.0, unknown[1:]),  # It has no orientation to give.
            angular_velocity=messages.vector(*sample.angular_velocity),
            angular_velocity_covariance=unknown,
            linear_acceleration=messages.vector(*sample.acceleration),
            linear_acceleration_covariance=unknown,
        )
        return Record(sample.time, self.topic, "sensor_msgs/msg/Imu", message)
