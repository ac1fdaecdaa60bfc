"""The figures by which a run is judged, and the limits on them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ckis_ros.simulation.trace import Trace

DRIVABLE, FOUND = 0.25, 0.5  #: Metres from the truth.


class Figures(NamedTuple):
    """All but the first two are taken over the published poses, and are NaN if there is none."""

    published: float  #: The share of scans that have a pose.
    drivable: float  #: The share of scans that have one within DRIVABLE.
    confidently_wrong: float = math.nan  #: How many are over 0.5 m off, and beyond 3σ.
    in_ellipse: float = math.nan  #: The share that have the truth inside their 95% ellipse.
    worst_m: float = math.nan
    rmse_m: float = math.nan
    yaw_rmse_deg: float = math.nan
    base_z_m: float = math.nan  #: The base's largest height in the map, by TF.

    def shortfalls(self, expected: Mapping[str, float]) -> dict[str, float]:
        """The figures that miss their limits: the least for those in AT_LEAST, and the most for the rest."""
        figures = self._asdict()
        return {
            name: figures[name]
            for name, limit in expected.items()
            if not (figures[name] >= limit if name in AT_LEAST else figures[name] <= limit)
        }


AT_LEAST = ("published", "drivable", "in_ellipse")


def measure(trace: Trace, scans: int | None = None) -> Figures:
    """`scans` is how many should have a pose, since one that was dropped has no row. By default, the rows."""
    _, from_the_end = np.unique(trace.time[::-1], return_index=True)
    rows = trace[len(trace) - 1 - from_the_end]  # A late measurement may have revised a stamp's first result.
    sent, scans = rows[rows.published], scans or len(rows)
    if not len(sent):
        return Figures(0.0, 0.0)
    return Figures(
        published=len(sent) / scans,
        drivable=int(np.sum(sent.error < DRIVABLE)) / scans,
        confidently_wrong=int(sent.confidently_wrong.sum()),
        in_ellipse=float(sent.in_ellipse.mean()),
        worst_m=float(sent.error.max()),
        rmse_m=sent.rmse,
        yaw_rmse_deg=sent.yaw_rmse_deg,
        base_z_m=float(np.abs(sent.base_z).max()),
    )


def found_after(trace: Trace) -> float:
    """Metres driven until it first said `tracking`; infinite unless it was right then, and at the end."""
    first = int(np.argmax(trace.tracking))
    right = trace.tracking[[first, -1]].all() and trace.error[[first, -1]].max() <= FOUND
    return float(trace.driven[first]) if right else math.inf
