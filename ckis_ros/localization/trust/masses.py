"""How a measurement shifts mass between the hypotheses."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.numerics.arrays import Array, Floats
from ckis_ros.numerics.jit import compiled


class Standing(NamedTuple):
    """Of h hypotheses."""

    log_masses: Floats  #: (h,), whose masses sum to 1: they suppose that one of the hypotheses is right.
    #: (h,): the log-likelihood ratio of the present view. It is part of the mass, and is replaced when the
    #: view changes, so a parked robot counts its view once.
    views: Floats
    tracked: Array  #: (h,) bool: whether it descends from a given, saved or accepted pose.

    def select(self, rows: Array) -> "Standing":
        log_masses = self.log_masses[rows]
        return Standing(log_masses - np.logaddexp.reduce(log_masses), self.views[rows], self.tracked[rows])


def tracked_standing(log_masses: Floats) -> Standing:
    count = len(log_masses)
    return Standing(log_masses - np.logaddexp.reduce(log_masses), np.zeros(count), np.ones(count, bool))


class Reweighted(NamedTuple):
    standing: Standing  #: Of the q new hypotheses.
    leader: int
    agreement: float  #: The chance that the reading doesn't contradict the true one among them.


@compiled
def beyond_slack(gap: float, slack: float) -> float:
    """What a gap between two places' ratios counts for in one view: nothing if small, and all of it if
    large."""
    return min(gap, 2 * max(gap - slack, 0.0))


@compiled
def reweight(
    old: Standing,
    parents: Array,
    log_evidence: Floats,
    view_ratios: Floats,
    agreements: Floats,
    slack: float,
    follow: float,
    weight: float,
) -> Reweighted:
    """Each hypothesis's mass goes to its children, in proportion to their `log_evidence` (q,).

    If there are no `view_ratios`, the reading is independent of the last, and the children's total evidence
    is their parent's likelihood. Otherwise its view moves by the share `follow` to its best child's ratio,
    and counts for `weight` of a new view besides. Differences within `slack` count for nothing.
    """
    count, independent = len(old.log_masses), len(view_ratios) == 0
    totals, best = np.empty(count), np.empty(count, np.int64)
    for parent in range(count):
        totals[parent], best[parent] = 0.0, -1
    for q in range(len(parents)):
        if best[parents[q]] < 0 or log_evidence[q] > log_evidence[best[parents[q]]]:
            best[parents[q]] = q
    for q in range(len(parents)):
        totals[parents[q]] += math.exp(log_evidence[q] - log_evidence[best[parents[q]]])
    ratios, highest = np.empty(count), -np.inf
    for parent in range(count):
        totals[parent] = log_evidence[best[parent]] + math.log(totals[parent])
        ratios[parent] = totals[parent] if independent else view_ratios[best[parent]]
        highest = max(highest, ratios[parent])

    new = Standing(np.empty(len(parents)), np.empty(len(parents)), np.empty(len(parents), np.bool_))
    leader = 0
    for q in range(len(parents)):
        parent = parents[q]
        ratio, view = min(ratios[parent] + slack, highest), old.views[parent]
        gain = ratio - highest
        if not independent:
            view += follow * (highest - beyond_slack(highest - ratios[parent], slack) - view)
            gain = view - old.views[parent] + weight * ratio
            view += view_ratios[q] - ratios[parent]
        new.log_masses[q] = old.log_masses[parent] + gain + log_evidence[q] - totals[parent]
        new.views[q], new.tracked[q] = view, old.tracked[parent]
        leader = q if new.log_masses[q] > new.log_masses[leader] else leader
    peak, total, agreement = new.log_masses[leader], 0.0, 0.0
    for q in range(len(parents)):
        mass = math.exp(new.log_masses[q] - peak)
        total += mass
        agreement += mass * agreements[q]
    for q in range(len(parents)):
        new.log_masses[q] -= peak + math.log(total)
    return Reweighted(new, leader, agreement / total)
