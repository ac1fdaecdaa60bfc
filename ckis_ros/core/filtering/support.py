"""Which axes of the state are continuous, and between what bounds, as far as the model's output shows."""

from dataclasses import dataclass

import numpy as np

from ckis_ros.core.filtering.model import Motion
from ckis_ros.numerics.arrays import Array, Floats

#: Fewer initial points than this are taken as the only possible ones.
FEW_POINTS = 100


def distinct_values(states: Floats) -> Array:
    """(d,): how many each axis has."""
    columns = np.sort(np.ascontiguousarray(states.T))
    return 1 + np.count_nonzero(columns[:, 1:] != columns[:, :-1], axis=1)


@dataclass(frozen=True)
class Support:
    """Each field is (d,)."""

    #: The model has not been seen to favour particular values, as a count, a label or a clipped value does.
    is_continuous: Array
    #: The last transition gave copies of a state different values.
    is_noisy: Array
    #: The range of the initial states, on axes that no transition has changed. On others it is empty.
    low: Floats
    high: Floats

    @staticmethod
    def of_initial(states: Floats) -> "Support":
        some = states[:: len(states) // 4000 + 1]
        is_varied = distinct_values(some) >= max(0.99 * len(some), FEW_POINTS)
        is_continuous = is_varied & (some != np.round(some)).any(axis=0)
        columns = np.ascontiguousarray(states.T)
        return Support(is_continuous, np.zeros_like(is_varied), columns.min(axis=1), columns.max(axis=1))

    def after(self, motion: Motion) -> "Support":
        """Judged from some pairs of neighbouring rows, many of which were copies of one state."""
        firsts = np.arange(0, len(motion.after) - 1, len(motion.after) // 256 + 2)
        rows = np.concatenate([firsts, firsts + 1])
        before, after = motion.before.states[rows], motion.after.states[rows]
        values = distinct_values(after)
        is_noisy = values == len(rows)
        # Clipping and rounding merge values, and noise on a lattice parts only some of the copies.
        is_one_to_one = values == distinct_values(before)
        is_fractional = (after != np.round(after)).any(axis=0)
        is_static = (before == after).all(axis=0)
        return Support(
            is_fractional & (is_noisy | self.is_continuous & is_one_to_one),
            is_noisy,
            np.where(is_static, self.low, np.inf),
            np.where(is_static, self.high, -np.inf),
        )
