"""Errors of a trajectory against a reference, in the plane and with no alignment."""

from typing import Any, NamedTuple

import numpy as np

from ckis_ros.numerics.arrays import Array, Floats

#: Stamps this close, in seconds, are the same instant. It is evo's default.
MATCH_SECONDS = 0.01

#: The share of poses that must match so, or else one trajectory is interpolated at the other's stamps.
MIN_MATCHED_SHARE = 0.1

#: Squared Mahalanobis distance that holds 95% of a 2-D Gaussian.
CHI2_95 = 5.991464547107979


class Comparison(NamedTuple):
    """Pairs of an estimate and the reference at one instant."""

    rows: Array  #: (n,) index of each pair's estimate; the nearest one where it was interpolated.
    errors: Floats  #: (n, 3), estimate minus reference: x and y in metres, yaw in radians.
    matching: str  #: "nearest" or "interpolated".


def nearest(stamps: Floats, wanted: Floats) -> Array:
    """For each wanted stamp, the index of the closest of the ascending `stamps`."""
    after = np.searchsorted(stamps, wanted).clip(0, len(stamps) - 1)
    before = (after - 1).clip(0)
    return np.where(np.abs(wanted - stamps[before]) <= np.abs(stamps[after] - wanted), before, after)


def interpolate(poses: Floats, stamps: Floats) -> tuple[Floats, Array]:
    """Poses (n, 4) of ascending stamp, x, y, yaw at `stamps`; and which of those lie in no gap."""
    times = poses[:, 0]
    columns = (poses[:, 1], poses[:, 2], np.unwrap(poses[:, 3]))
    values = np.column_stack([np.interp(stamps, times, column) for column in columns])
    covered = np.abs(times[nearest(times, stamps)] - stamps) <= MATCH_SECONDS
    if len(times) > 1:
        periods = np.diff(times)
        gap = periods[(np.searchsorted(times, stamps) - 1).clip(0, len(periods) - 1)]
        covered |= (stamps >= times[0]) & (stamps <= times[-1]) & (gap <= 3 * np.percentile(periods, 75))
    return values, covered


def compare(estimate: Floats, reference: Floats) -> Comparison:
    """Pair two trajectories (n, 4) of stamp, x, y, yaw.

    As in evo, each pose of the shorter one takes the nearest of the longer, if within MATCH_SECONDS.
    """
    if not len(estimate) or not len(reference):
        return Comparison(np.zeros(0, int), np.zeros((0, 3)), "nearest")
    order = np.argsort(estimate[:, 0], kind="stable")
    estimate, reference = estimate[order], reference[np.argsort(reference[:, 0], kind="stable")]
    by_estimate = len(estimate) < len(reference)
    short, long = (estimate, reference) if by_estimate else (reference, estimate)
    partner = nearest(long[:, 0], short[:, 0])
    paired, others = np.abs(long[partner, 0] - short[:, 0]) <= MATCH_SECONDS, long[partner, 1:]
    interpolated, covered = interpolate(long, short[:, 0])
    matching = "nearest"
    if paired.sum() < MIN_MATCHED_SHARE * covered.sum():
        paired, others, matching = covered, interpolated, "interpolated"
    errors = (short[:, 1:] - others)[paired] * (1 if by_estimate else -1)
    errors[:, 2] = (errors[:, 2] + np.pi) % (2 * np.pi) - np.pi
    return Comparison(order[np.flatnonzero(paired) if by_estimate else partner[paired]], errors, matching)


def statistics(comparison: Comparison, covariances: Floats) -> dict[str, Any]:
    """Figures for a comparison with at least one pair. `covariances` (n, 3) is xx, xy, yy for each pair."""
    dx, dy, yaw = comparison.errors.T
    xx, xy, yy = covariances.T
    distance = np.hypot(dx, dy)
    mahalanobis2 = (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / np.maximum(xx * yy - xy**2, 1e-100)
    return {
        "poses": len(distance),
        "matching": comparison.matching,
        "position_rmse_m": float(np.sqrt(np.mean(distance**2))),
        "position_median_m": float(np.median(distance)),
        "position_p95_m": float(np.percentile(distance, 95)),
        "position_max_m": float(distance.max()),
        "yaw_rmse_deg": float(np.degrees(np.sqrt(np.mean(yaw**2)))),
        "ellipse_95_coverage": float(np.mean(mahalanobis2 <= CHI2_95)),
        "confidently_wrong": int(np.sum((distance > 1.0) & (mahalanobis2 > 4 * CHI2_95))),
        "median_sigma_m": float(np.median(np.sqrt(xx + yy))),
    }
