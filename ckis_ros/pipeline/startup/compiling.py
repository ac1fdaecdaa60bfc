"""The steps that fill the compile cache."""

from collections.abc import Callable

import numpy as np

from ckis_ros.core.step import compress_weighted
from ckis_ros.localization.warm_up import warm_up_others, warm_up_search, warm_up_tracking
from ckis_ros.pipeline.inputs.registry import KINDS
from ckis_ros.pipeline.parameters.values import Parameters


def warm_up_compression() -> None:
    """A third of the work of any first update, which reaches it last. A second core can start here."""
    compress_weighted(np.eye(3), np.zeros(3), np.ones(3), 1.0, 0.1, 3)


def _warm_up_adapters() -> None:
    for kind, adapter in KINDS.items():
        if adapter.needs_map:
            adapter(f"{kind}0", Parameters({f"{kind}0": kind})).warm_up()


#: What `ckis compile` runs, by what each step is for.
STEPS: dict[str, Callable[[], None]] = {
    "tracking with a lidar": warm_up_tracking,
    "the global search": warm_up_search,
    "the readers of scans and clouds": _warm_up_adapters,
    "the other sensors": warm_up_others,
}
