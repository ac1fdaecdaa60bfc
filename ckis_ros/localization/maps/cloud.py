"""A point-cloud map."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Cloud(NamedTuple):
    """Point i lies at `origin + points[i]` in the map frame. Single precision then suffices in UTM too."""

    points: NDArray[np.float32]  #: (n, 3) metres from `origin`; C-contiguous and finite.
    origin: NDArray[np.float64]  #: (3,) whole metres, near the middle of the cloud.
