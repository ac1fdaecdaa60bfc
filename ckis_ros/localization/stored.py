"""What outlives a restart, as plain JSON values."""

from typing import Any, NamedTuple

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.localization.belief import Belief, tracked_belief
from ckis_ros.localization.filter import serialization
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.numerics.arrays import Singles

_MOST_POINTS = 4000


class Stored(NamedTuple):
    belief: Belief
    view: Singles | None  #: The last scans, which can show that the robot hasn't been moved since.


def export(stored: Stored, layout: StateLayout) -> dict[str, Any]:
    exported = serialization.export(stored.belief.mixture, stored.belief.standing.log_masses, layout)
    if stored.view is not None:
        exported["view"] = stored.view[:, :_MOST_POINTS].astype(float).round(3).tolist()
    return exported


def restore(exported: Any, layout: StateLayout) -> Stored:
    """Raises InputError."""
    try:
        belief = tracked_belief(*serialization.restore(exported, layout))
        view = np.array(exported["view"], np.float32) if "view" in exported else None
        if view is not None and not (view.shape == (4, view.size // 4) and np.abs(view).max() < 1e4):
            raise ValueError("a scan that is not finite, or of the wrong shape")
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the saved posterior is malformed ({type(error).__name__}: {error})") from error
    return Stored(belief, None if view is None else np.ascontiguousarray(view[:, :_MOST_POINTS]))
