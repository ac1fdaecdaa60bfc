"""Errors of a trajectory against a reference, with no alignment."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ckis_ros.geometry import rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.geometry.space import PLANE, SPACE, YAW, PoseSpace, Z
from ckis_ros.numerics.arrays import Array, Floats

#: Stamps this close, in seconds, are the same instant. It is evo's default.
MATCH_SECONDS = 0.01

#: The share of poses that must match so, or else one trajectory is interpolated at the other's stamps.
MIN_MATCHED_SHARE = 0.1

#: Squared Mahalanobis distance that holds 95% of a 2-D Gaussian, and of a 3-D one.
CHI2_95 = 5.991464547107979
CHI2_95_3D = 7.814727903251179


class Comparison(NamedTuple):
    """Pairs of an estimate and the reference at one instant."""

    rows: Array  #: (n,) index of each pair's estimate; the nearest one where it was interpolated.
    errors: Floats  #: (n, dof), estimate minus reference, in metres and radians.
    matching: str  #: "nearest" or "interpolated".
    turns: Floats  #: (n,) radians of the rotation that takes one to the other.

    @property
    def distances(self) -> Floats:
        return np.linalg.norm(positions(self.errors), axis=1)


def positions(poses: Floats) -> Floats:
    """Of poses (n, dof): x and y, and in space z."""
    return poses[:, ~_space(poses.shape[1]).is_angle]


def table(rows: Iterable[Sequence[float]], width: int) -> Floats:
    """(n, width), without holding the rows meanwhile."""
    return np.fromiter(chain.from_iterable(rows), float).reshape(-1, width)


def _space(dof: int) -> PoseSpace:
    return PLANE if dof == PLANE.dof else SPACE


def nearest(stamps: Floats, wanted: Floats) -> Array:
    """For each wanted stamp, the index of the closest of the ascending `stamps`."""
    after = np.searchsorted(stamps, wanted).clip(0, len(stamps) - 1)
    before = (after - 1).clip(0)
    return np.where(np.abs(wanted - stamps[before]) <= np.abs(stamps[after] - wanted), before, after)


def interpolate(poses: Floats, stamps: Floats) -> Floats:
    """The poses (m, dof) at `stamps`, along a trajectory (n, 1 + dof) of ascending stamps and poses."""
    space = _space(poses.shape[1] - 1)
    places = np.interp(stamps, poses[:, 0], np.arange(len(poses)))

    def at(place: float) -> Pose:
        ends = poses[int(place) : int(place) + 2, 1:].tolist()
        return space.from_rigid(
            rigid.interpolate(space.to_rigid(ends[0]), space.to_rigid(ends[-1]), place % 1)
        )

    return table(map(at, map(float, places)), space.dof)


def _covered(times: Floats, stamps: Floats) -> Array:
    """Which `stamps` lie within the ascending `times`, and in no gap of them."""
    covered = np.abs(times[nearest(times, stamps)] - stamps) <= MATCH_SECONDS
    if len(times) > 1:
        periods = np.diff(times)
        gap = periods[(np.searchsorted(times, stamps) - 1).clip(0, len(periods) - 1)]
        covered |= (stamps >= times[0]) & (stamps <= times[-1]) & (gap <= 3 * np.percentile(periods, 75))
    return covered


def compare(estimate: Floats, reference: Floats) -> Comparison:
    """Pair two trajectories (n, 1 + dof) of stamps and poses.

    As in evo, each pose of the shorter one takes the nearest of the longer, if within MATCH_SECONDS.
    """
    space = _space(estimate.shape[1] - 1)
    if not len(estimate) or not len(reference):
        return Comparison(np.zeros(0, int), np.zeros((0, space.dof)), "nearest", np.zeros(0))
    order = np.argsort(estimate[:, 0], kind="stable")
    estimate, reference = estimate[order], reference[np.argsort(reference[:, 0], kind="stable")]
    by_estimate = len(estimate) < len(reference)
    short, long = (estimate, reference) if by_estimate else (reference, estimate)
    partner = nearest(long[:, 0], short[:, 0])
    paired, covered = (
        np.abs(long[partner, 0] - short[:, 0]) <= MATCH_SECONDS,
        _covered(long[:, 0], short[:, 0]),
    )
    if paired.sum() < MIN_MATCHED_SHARE * covered.sum():
        paired, others, matching = covered, interpolate(long, short[covered, 0]), "interpolated"
    else:
        others, matching = long[partner[paired], 1:], "nearest"
    errors = (short[paired, 1:] - others) * (1 if by_estimate else -1)
    errors[:, space.is_angle] = (errors[:, space.is_angle] + np.pi) % (2 * np.pi) - np.pi
    turns = np.abs(errors[:, YAW]) if space is PLANE else _turns(short[paired, 1:], others)
    return Comparison(
        order[np.flatnonzero(paired) if by_estimate else partner[paired]], errors, matching, turns
    )


def _turns(first: Floats, second: Floats) -> Floats:
    """The angles (n,) between poses (n, 6), from their quaternions."""
    a, b = (table(map(SPACE.to_rigid, poses), 7)[:, 3:] for poses in (first, second))
    chords = np.minimum(np.linalg.norm(a - b, axis=1), np.linalg.norm(a + b, axis=1))
    return 4 * np.arcsin(chords / 2)


def _mahalanobis2(offsets: Floats, covariances: Floats) -> Floats:
    """Squared distances (n,). A covariance may be singular."""
    variances, axes = np.linalg.eigh(covariances)
    return np.sum(np.einsum("nij,ni->nj", axes, offsets) ** 2 / np.maximum(variances, 1e-100), axis=1)


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def statistics(comparison: Comparison, covariances: Floats) -> dict[str, Any]:
    """Figures for a comparison with at least one pair. `covariances` are those of its positions."""
    errors, distances = comparison.errors, comparison.distances
    in_space = errors.shape[1] == SPACE.dof
    in_ellipse = _mahalanobis2(errors[:, :2], covariances[:, :2, :2]) / CHI2_95  # At most 1 if it is.
    in_region = _mahalanobis2(positions(errors), covariances) / CHI2_95_3D if in_space else in_ellipse
    figures = {
        "poses": len(distances),
        "matching": comparison.matching,
        "position_rmse_m": _rms(distances),
        "position_median_m": float(np.median(distances)),
        "position_p95_m": float(np.percentile(distances, 95)),
        "position_max_m": float(distances.max()),
        "yaw_rmse_deg": _rms(np.degrees(errors[:, YAW])),
        "ellipse_95_coverage": float(np.mean(in_ellipse <= 1)),
        "confidently_wrong": int(np.sum((distances > 1.0) & (in_region > 4))),
        "median_sigma_m": float(np.median(np.sqrt(np.trace(covariances, axis1=1, axis2=2)))),
    }
    if in_space:
        figures |= {
            "horizontal_rmse_m": _rms(np.hypot(errors[:, 0], errors[:, 1])),
            "height_rmse_m": _rms(errors[:, Z]),
            "rotation_rmse_deg": _rms(np.degrees(comparison.turns)),
            "ellipsoid_95_coverage": float(np.mean(in_region <= 1)),
        }
    return figures
