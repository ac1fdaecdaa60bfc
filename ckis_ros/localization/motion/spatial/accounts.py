"""Accounts of the motion from one sweep to the next: a Kalman filter for each mix of odometry and IMU.

All of them foretell each sweep, and all learn from its match. The one that has lately foretold best is
followed, so a source that is wrong does no harm. This is multiple-model estimation (Magill, 1965).

An account's state is what its sources leave unexplained: with no source, the base's velocity and spin; with a
gyro, minus its bias; with an accelerometer, its bias and gravity too.
"""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.localization.motion.inertial import ImuSamples
from ckis_ros.localization.motion.spatial.integration import (
    FORCE_BIAS,
    GRAVITY,
    NO_IMU,
    SIZE,
    SPIN,
    VELOCITY,
    integrate,
)
from ckis_ros.localization.motion.spatial.sweep import KNOTS
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled
from ckis_ros.numerics.matrices import apply, assign, dot, identity, inverse, plus, sandwich, times, whitener
from ckis_ros.numerics.rotations import gap_between, rotated

G = 9.81


class Mix(NamedTuple):
    """The sources that an account draws on. Odometry outranks the accelerometer, and the gyro odometry."""

    odometry: bool
    imu: bool


MOMENTUM = Mix(odometry=False, imu=False)


class Noise(NamedTuple):
    """Standard deviations along, or about, the base's x, y and z."""

    first: tuple[float, float, float]  #: Of the rate, before any sweep.
    walk: tuple[float, float, float]  #: Of the rate's change in a second,
    memory: tuple[float, float, float]  #: and the seconds in which it is forgotten.
    floor: float  #: Of a step, however small,
    share: float  #: and for each metre or radian of it.


_FOR_EVER = (math.inf, math.inf, math.inf)
_MOMENTUM = Noise((3.0, 1.5, 0.3), (0.35, 0.25, 0.15), (math.inf, math.inf, 0.5), 0.005, 0.0)
_TURNING = Noise((0.2, 0.2, 0.5), (0.15, 0.15, 0.5), (2.0, 2.0, 2.0), 0.001, 0.0)
_ROLLING = Noise((0.02, 0.02, 0.05), (0.01, 0.02, 0.05), (0.3, 0.3, 0.3), 0.003, 0.03)
_STEERING = Noise((0.1, 0.1, 0.05), (0.1, 0.1, 0.05), (0.3, 0.3, 0.3), 0.001, 0.03)
_ACCELEROMETER = Noise(_MOMENTUM.first, (0.05, 0.05, 0.05), _FOR_EVER, 0.005, 0.0)
_GYRO = Noise((0.02, 0.02, 0.02), (2e-4, 2e-4, 2e-4), _FOR_EVER, 0.001, 0.01)

#: Of the force's bias and of gravity: standard deviations at first, and of their change in a second. Gravity
#: seems to change as the frame drifts.
_FIRST_BIAS, _FIRST_GRAVITY, _BIAS_WALK, _GRAVITY_WALK = 0.15, 3.0, 0.002, 0.02
_ABRUPT = np.diag(np.square([1.5, 1.0, 0.5, 0.5, 0.5, 1.0, *[0.0] * 6]))  # Of the rates.
_LATELY = 0.2  # The share of the agitation that one sweep decides.
_MOST_AGITATION = 30.0, 1000.0
_FADING, _MOST_EVIDENCE = (
    0.9,
    30.0,
)  # What is left of the evidence after a sweep, and the most nats one gives.
_PREFERENCE = 8.0  # Nats for each source. Where the scene shows little, the sources are all there is.


class Account(NamedTuple):
    rates: Floats  #: (SIZE,): see `integration`.
    covariance: Floats  #: (SIZE, SIZE)
    agitation: Floats  #: (6,): learned factors on the variances of moving and of turning.
    evidence: float = 0.0  #: Nats by which it has lately foretold worse than the best.

    def standing(self, mix: Mix) -> float:
        return self.evidence + _PREFERENCE * sum(mix)

    def coasted(self, foresight: "Foresight") -> "Account":
        """After a sweep that taught it nothing."""
        return self._replace(rates=foresight.rates, covariance=foresight.covariance[6:, 6:].copy())


class Sources(NamedTuple):
    """What is known of the motion up to a sweep. Times are seconds from its stamp."""

    start: float  #: The middle of the sweep before.
    middle: float
    half: float
    odometry: (
        Floats | None
    )  #: (2, 6): the velocity and spin that it gives up to the middle, and in the sweep.
    imu: ImuSamples | None  #: With forces in m/s².
    accelerometer: bool  #: Whether those are of use,
    in_g: bool  #: and whether they came in g.

    def mixes(self) -> list[Mix]:
        odometries = (False, True) if self.odometry is not None else (False,)
        return [Mix(one, other) for one in odometries for other in ((False, True) if self.imu else (False,))]


class Foresight(NamedTuple):
    """One account at the middle of a sweep."""

    pose: Floats  #: (4, 4)
    rates: Floats
    #: (6 + SIZE, 6 + SIZE): over a correction to the pose, as `matching` has it, and the rates.
    covariance: Floats
    knots: Floats  #: (KNOTS + 1, 4, 4): the base's poses through the sweep and at the stamp, from `pose`.
    twist: Floats  #: (6,): the mean velocity and spin in the sweep, in the base's axes.


def _noises(mix: Mix, sources: Sources) -> tuple[Noise, Noise]:
    moving = _ROLLING if mix.odometry else _ACCELEROMETER if _accelerates(mix, sources) else _MOMENTUM
    return moving, _GYRO if mix.imu else _STEERING if mix.odometry else _TURNING


def _accelerates(mix: Mix, sources: Sources) -> bool:
    return mix.imu and sources.accelerometer and not mix.odometry


def first_account(mix: Mix, sources: Sources, pose: Floats, evidence: float = 0.0) -> Account:
    moving, turning = _noises(mix, sources)
    rates, inertial = np.zeros(SIZE), _accelerates(mix, sources)
    if inertial and sources.imu:
        force = pose[:3, :3] @ sources.imu.forces[np.abs(sources.imu.times - sources.start).argmin()]
        rates[GRAVITY:] = -G * force / (np.linalg.norm(force) + 1e-9)
    sigmas = [*moving.first, *turning.first, *[_FIRST_BIAS] * 3, *[_FIRST_GRAVITY] * 3]
    return Account(rates, np.diag(np.square(sigmas)), np.ones(6), evidence)


def foresee(account: Account, mix: Mix, sources: Sources, pose: Floats) -> Foresight:
    """From the base's `pose` at the middle of the sweep before."""
    seconds, imu, accelerates = sources.middle - sources.start, _imu(mix, sources), _accelerates(mix, sources)
    aid, noises = _aid(mix, sources, 0), _noises(mix, sources)
    poses, rates = integrate(
        pose, account.rates + aid, sources.start, np.array([sources.middle]), imu, accelerates
    )
    rates -= aid
    covariance = _spread(account, rates, pose, poses[0], seconds, noises, accelerates)
    return Foresight(poses[0], rates, covariance, *path_through(mix, sources, poses[0], rates))


def unforetold(momentum: Account, sources: Sources, pose: Floats) -> Foresight:
    """Momentum's foresight, allowing for the base's having braked hard or swerved."""
    covariance = momentum.covariance + _ABRUPT
    return foresee(momentum._replace(covariance=covariance), MOMENTUM, sources, pose)


def path_through(mix: Mix, sources: Sources, pose: Floats, rates: Floats) -> tuple[Floats, Floats]:
    """A Foresight's `knots` and `twist`."""
    rates, accelerates = rates + _aid(mix, sources, 1), _accelerates(mix, sources)
    return _path(pose, rates, sources.middle, sources.half, _imu(mix, sources), accelerates)


def _imu(mix: Mix, sources: Sources) -> ImuSamples:
    return sources.imu if mix.imu and sources.imu else NO_IMU


def _aid(mix: Mix, sources: Sources, part: int) -> Floats:
    """What odometry adds to the rates."""
    aid, axes = np.zeros(SIZE), SPIN if mix.imu else FORCE_BIAS
    if mix.odometry and sources.odometry is not None:
        aid[:axes] = sources.odometry[part, :axes]
    return aid


@compiled
def _path(
    pose: Floats, rates: Floats, middle: float, half: float, imu: ImuSamples, accelerates: bool
) -> tuple[Floats, Floats]:
    moments, own = np.zeros(KNOTS + 1), np.empty(SIZE)
    for k in range(KNOTS):
        moments[k] = middle + half * (2 * k / (KNOTS - 1) - 1)
    for a in range(SIZE):
        own[a] = rates[a]
    for a in range(3):
        own[GRAVITY + a] = pose[0, a] * rates[9] + pose[1, a] * rates[10] + pose[2, a] * rates[11]
    knots = integrate(identity(4), own, middle, moments, imu, accelerates)[0]
    twist = gap_between(knots[0], knots[KNOTS - 1])
    for a in range(6):
        twist[a] = twist[a] / (2 * half) if half > 0 else rates[a]
    return knots, twist


@compiled
def _spread(
    account: Account,
    rates: Floats,
    start: Floats,
    end: Floats,
    seconds: float,
    noises: tuple[Noise, Noise],
    accelerates: bool,
) -> Floats:
    """A Foresight's covariance. `rates` fade in place."""
    jacobian, noise, gap = np.zeros((6 + SIZE, SIZE)), np.zeros((6 + SIZE, 6 + SIZE)), gap_between(start, end)
    lasting = abs(seconds)
    for a in range(FORCE_BIAS, SIZE):
        jacobian[6 + a, a] = 1.0
        noise[6 + a, 6 + a] = (_BIAS_WALK if a < GRAVITY else _GRAVITY_WALK) ** 2 * lasting
    for part in range(2):
        first, own = 3 * part, noises[part]
        length = math.sqrt(dot(gap[first : first + 3], gap[first : first + 3]))
        for b in range(3):
            agitation, kept = account.agitation[first + b], math.exp(-lasting / own.memory[b])
            rate, walk = 6 + first + b, own.walk[b] ** 2 * lasting * agitation
            rates[first + b] *= kept
            jacobian[rate, first + b], noise[rate, rate] = kept, walk
            white = (own.floor**2 + (own.share * length) ** 2) * agitation
            for a in range(3):  # The integral of a random walk.
                axis = (start[a, b] + end[a, b]) / 2 * seconds
                jacobian[first + a, first + b] = axis
                noise[first + a, rate] = noise[rate, first + a] = walk * axis / 2
                for c in range(3):
                    noise[first + a, first + c] += walk * axis * (start[c, b] + end[c, b]) / 2 * seconds / 3
                    noise[first + a, first + c] += white * end[a, b] * end[c, b]
    for a in range(3 if accelerates else 0):
        jacobian[a, GRAVITY + a], jacobian[6 + VELOCITY + a, FORCE_BIAS + a] = seconds**2 / 2, -seconds
        for b in range(3):
            jacobian[a, VELOCITY + b], jacobian[a, FORCE_BIAS + b] = (
                start[a, b] * seconds,
                -start[a, b] * seconds**2 / 2,
            )
            jacobian[6 + VELOCITY + a, GRAVITY + b] = end[b, a] * seconds
            jacobian[6 + VELOCITY + a, VELOCITY + b] = dot(end[:3, a], start[:3, b])
    return plus(sandwich(jacobian, account.covariance), 1.0, noise)


@compiled
def to_correction(foresight: Foresight, frame: Floats) -> Floats:
    """(12, 6 + SIZE): from a Foresight's state to a match's correction, for surfels in whose frame the
    foresight's own is at `frame` (4, 4)."""
    jacobian, base = np.zeros((12, 6 + SIZE)), times(frame, foresight.pose)
    for first in range(0, 12, 3):
        assign(jacobian[first : first + 3, first : first + 3], frame if first < 6 else base)
    return jacobian


@compiled
def precision_of(foresight: Foresight, frame: Floats) -> Floats:
    """(12, 12), of the correction."""
    return inverse(sandwich(to_correction(foresight, frame), foresight.covariance))


class Likelihood(NamedTuple):
    """A match's log-likelihood as a quadratic over a correction, in the surfels' frame."""

    pose: Floats  #: (4, 4): its centre,
    twist: Floats  #: (6,) and the velocity and spin there, in that frame's axes.
    gradient: Floats  #: (12,)
    information: Floats  #: (12, 12)


class Learned(NamedTuple):
    rates: Floats
    covariance: Floats  #: As a Foresight's.
    agitation: Floats
    log_evidence: float


@compiled
def learn(account: Account, foresight: Foresight, frame: Floats, seen: Likelihood) -> Learned:
    """The Kalman update."""
    jacobian, placed, offset = to_correction(foresight, frame), times(frame, foresight.pose), np.empty(12)
    gap, twist = gap_between(placed, seen.pose), in_parent(placed, foresight.twist)
    for a in range(6):
        offset[a], offset[6 + a] = gap[a], seen.twist[a] - twist[a]
    slope = apply(seen.information, offset)
    log_evidence = -dot(seen.gradient, offset) - dot(slope, offset) / 2
    for a in range(12):
        slope[a] += seen.gradient[a]

    prior, back = whitener(foresight.covariance), np.ascontiguousarray(jacobian.T)
    precision = plus(times(np.ascontiguousarray(prior.T), prior), 1.0, sandwich(back, seen.information))
    posterior, pull = whitener(precision), apply(back, slope)
    covariance = times(np.ascontiguousarray(posterior.T), posterior)
    change, rates, agitation = apply(covariance, pull), np.empty(SIZE), np.empty(6)
    log_evidence += dot(pull, change) / 2
    for a in range(6 + SIZE):
        log_evidence += math.log(prior[a, a] * posterior[a, a])
    for a in range(SIZE):
        rates[a] = foresight.rates[a] + change[6 + a]
    for a in range(6):
        first, moved, variance = 3 * (a // 3), 0.0, 0.0
        for b in range(first, first + 3):  # Along or about one of the base's axes.
            axis = foresight.pose[b - first, a - first]
            moved += axis * change[b]
            for c in range(first, first + 3):
                variance += axis * foresight.covariance[b, c] * foresight.pose[c - first, a - first]
        factor = 1 - _LATELY + _LATELY * min(1.5 * moved**2 / variance, 25.0)
        agitation[a] = min(max(account.agitation[a] * factor, 1.0), _MOST_AGITATION[a // 3])
    return Learned(rates, covariance, agitation, log_evidence)


@compiled
def in_parent(pose: Floats, twist: Floats) -> Floats:
    turned = np.empty(6)
    turned[0], turned[1], turned[2] = rotated(pose, twist[0], twist[1], twist[2])
    turned[3], turned[4], turned[5] = rotated(pose, twist[3], twist[4], twist[5])
    return turned


def after_sweep(
    accounts: dict[Mix, Account],
    foresights: dict[Mix, Foresight],
    sources: Sources,
    frame: Floats,
    seen: Likelihood,
) -> tuple[dict[Mix, Account], dict[Mix, Floats]]:
    """The accounts that foresaw a sweep, once they have learned from it; and their Foresights'
    covariances."""
    learned = {mix: learn(accounts[mix], one, frame, seen) for mix, one in foresights.items()}
    best = max([one.log_evidence for one in learned.values()])
    after = {}
    for mix, one in learned.items():
        gap = max(one.log_evidence - best, -_MOST_EVIDENCE)
        evidence = _FADING * accounts[mix].evidence + gap
        after[mix] = Account(one.rates, one.covariance[6:, 6:].copy(), one.agitation, evidence)
        if gap == -_MOST_EVIDENCE and mix != MOMENTUM:  # Its source has failed, and would teach it nonsense.
            after[mix] = first_account(mix, sources, foresights[mix].pose, evidence)
    return after, {mix: one.covariance for mix, one in learned.items()}
