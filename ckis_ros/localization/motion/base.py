"""What the filter asks of a source of motion."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import PoseSpace
from ckis_ros.localization.filter.mixture import Mixture, Prior
from ckis_ros.localization.motion.inertial import ImuFindings
from ckis_ros.numerics.arrays import Floats, Singles

# Motion noise is a mixture of Gaussians. Plain wide noise would let repeating shelves drag the pose along,
# and plain narrow noise loses the robot at the first slip. No tail adds much more variance than the usual
# case.
USUAL, ROUGH, FAULTY, GUESSED = range(4)
NOISE_SHARES = np.array([0.948, 0.05, 0.002])
#: With a fourth, for a pose or a step that was guessed and not measured.
GUESS_SHARES = np.array([0.9, 0.048, 0.002, 0.05])
_GUESS = np.diag([0.6, 0.6, 0.35, 0.2, 0.1, 0.1]) ** 2
_HELD = 0.02  # Metres.


class NoiseScales(NamedTuple):
    """Learned factors on the variances of process noise."""

    travel: float = 1.0
    yaw: float = 1.0
    wander: float = 1.0  #: Of the sensors' extras that have a memory.
    revision: float = 1.0  #: The factor by which `wander` has changed since the hypotheses were made.


class Step(NamedTuple):
    """One account of how the base moved, in the frame of the base where it started."""

    delta: Pose
    noises: Floats  #: (3, dof, dof): the covariances of its usual, rough and faulty noise.
    log_share: float = 0.0  #: How far it is believed, where there is another.

    def with_guess(self) -> "Step":
        dof = len(self.delta)
        return self._replace(noises=np.concatenate([self.noises, self.noises[FAULTY:] + _GUESS[:dof, :dof]]))


class Control(NamedTuple):
    """The motion from one update to the next."""

    steps: tuple[Step, ...]  #: The likeliest first.
    seconds: float
    #: The log odds that the robot was carried away meanwhile, so that no step holds.
    carried: float = -np.inf
    guessed: bool = False  #: Whether the steps may be further off than their noises say.
    by_wheels: bool = False  #: Whether they are the wheels' alone, so that their calibration applies.
    #: The share of the distance that may be wrong the same way at every step.
    scale_error: float = 0.0
    fault: str = ""  #: Why the reading is no view of the world, if it isn't.


def at_rest(control: Control) -> Control:
    """For a robot that its scans show to be parked. They all match the same surfaces, so their errors don't
    add up, however long it stands. A step that they left free in some direction keeps its noise."""
    step = control.steps[0]
    if len(control.steps) > 1 or step.noises[USUAL].trace() > _HELD**2:
        return control
    return control._replace(steps=(Step(step.delta, 1e-6 * step.noises),), scale_error=0.0)


class Linearised(NamedTuple):
    """The first hypothesis's step, as a linear one."""

    jacobian: Floats  #: (d, d)
    renewed: Floats  #: (d,): the variance that each extra gained as it decayed.


class Prediction(NamedTuple):
    prior: Prior
    linear: Linearised | None  #: Only for a state that holds odometry's calibration.


class Odometer(Protocol):
    """A motion source's state. It is never changed in place, so that a snapshot can share it."""

    @property
    def stamp(self) -> float:
        """Of the last update, or NaN."""

    @property
    def pose(self) -> Pose:
        """The base in the source's own frame, in which it moves smoothly and drifts."""

    @property
    def velocity(self) -> Pose | None:
        """In the base's frame, if it is known."""

    @property
    def velocity_covariance(self) -> Floats: ...

    @property
    def last_scan(self) -> float:
        """The stamp of the last scan that `pose` follows."""

    @property
    def unconfirmed(self) -> object:
        """Something, if the last scan didn't continue the one before."""

    @property
    def imu(self) -> ImuFindings | None: ...

    def last_view(self) -> Singles | None:
        """(4, n): what the lidars saw last, about the present pose."""

    def without_scene(self) -> "Odometer":
        """For a pose from outside. Whatever became of the robot before it no longer matters."""

    def holding_at(self, odom: Pose | None) -> "Odometer":
        """For hypotheses that held when odometry read `odom`, or that hold at the next update."""

    def after_offset(self, offset: Pose) -> "Odometer":
        """For hypotheses that have yet to make this move."""


class MotionSource(Protocol):
    """Follows the base from update to update, and moves hypotheses likewise."""

    @property
    def calibrates(self) -> bool:
        """Whether the state holds odometry's steady errors."""

    def start(self) -> Odometer:
        """Before the first update."""

    def interrupted(self, view: Singles | None) -> Odometer:
        """For after a restart, from the `last_view` before it."""

    def advance(
        self, odometer: Any, stamp: float, odom: Pose | None, view: Any, source: str, scales: NoiseScales
    ) -> tuple[Control, Odometer]:
        """Take in odometry, if the robot has any, and the `view` of a reading that shows the surroundings."""

    def placed(self, odometer: Any, mean: Floats | None, fit: float) -> Odometer:
        """Take in the mean of the hypothesis that a view has suited best, and how well the map fitted
        there."""

    def reckon(self, delta: Pose, seconds: float) -> Control:
        """The control for a move of which only the end is known."""

    def predict(self, mixture: Mixture, control: Control, scales: NoiseScales) -> Prediction:
        """Each hypothesis after each of the control's steps."""


def with_offset(control: Control, offset: Pose | None, source: MotionSource, space: PoseSpace) -> Control:
    """For hypotheses that have yet to make the move `offset`; or, with None, that hold after the control."""
    if offset is None:
        return control._replace(steps=source.reckon(space.identity, 0.0).steps, seconds=0.0)
    if not any(offset):
        return control
    noises = source.reckon(offset, 0.0).steps[0].noises
    steps = [
        Step(space.compose(offset, one.delta), one.noises + noises, one.log_share) for one in control.steps
    ]
    return control._replace(steps=tuple(steps))
