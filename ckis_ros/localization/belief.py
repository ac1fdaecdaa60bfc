"""The hypotheses with their masses, and how that list grows and shrinks."""

import math
from typing import NamedTuple

import numpy as np

from ckis_ros.geometry.space import YAW, Z
from ckis_ros.localization.filter.merging import prune_and_merge, same_place, spread_about
from ckis_ros.localization.filter.mixture import Mixture, join, take
from ckis_ros.localization.trust.masses import Standing, tracked_standing
from ckis_ros.localization.trust.monitor import TrustMonitor
from ckis_ros.localization.trust.phase import Assessment, Phase
from ckis_ros.localization.trust.policy import POLICY
from ckis_ros.numerics.arrays import Array, Floats

_ALL = np.ones(1, bool)


class Belief(NamedTuple):
    """At least one hypothesis. The first is the leader."""

    mixture: Mixture
    standing: Standing

    def select(self, rows: Array) -> "Belief":
        return Belief(take(self.mixture, rows), self.standing.select(rows))

    def track(self) -> "Belief":
        """Those that descend from a given, saved or accepted pose. There must be one."""
        return self.select(np.flatnonzero(self.standing.tracked))

    def joined(self, places: Mixture, log_masses: Floats, views: Floats) -> "Belief":
        """With places that a search found. The masses are left to be normalised."""
        found = Standing(log_masses, views, np.zeros(len(views), bool))
        standing = Standing(*map(np.concatenate, zip(self.standing, found, strict=True)))
        return Belief(join(self.mixture, places), standing)

    def settled(self, trust: TrustMonitor, is_angle: Array) -> "Belief":
        """Without the hypotheses that are not worth following, merged, and with the leader first.

        While a pose is trusted, the leader is the heaviest on its track.
        """
        if self.mixture.size == 1:
            return self
        merged = prune_and_merge(self.mixture, self.standing.log_masses, is_angle)
        tracked = np.zeros(len(merged.heads) + 1, bool)
        tracked[merged.into[self.standing.tracked]] = True
        belief = Belief(
            merged.mixture, Standing(merged.log_masses, self.standing.views[merged.heads], tracked[:-1])
        )
        trusted = trust.phase is Phase.TRUSTED
        least = POLICY.faintest_rival + (0.0 if trusted else min(trust.elsewhere, 0.0) - 3)
        kept = merged.log_masses > np.where(
            belief.standing.tracked, min(least, POLICY.faintest_branch), least
        )
        kept[np.argmax(belief.standing.tracked)] = True
        kept[0] = True
        if kept.all() and (tracked[0] or not trusted):
            return belief
        rows = np.flatnonzero(kept)
        return belief.select(rows[np.argsort(~tracked[rows], kind="stable")] if trusted else rows)

    def accepted(self, is_angle: Array) -> "Belief":
        """The leader's place alone, as the track."""
        place = self.select(np.flatnonzero(same_place(self.mixture, 0, is_angle)))
        return Belief(place.mixture, place.standing._replace(tracked=np.ones(place.mixture.size, bool)))

    def assess(
        self, trust: TrustMonitor, is_angle: Array, may_search: bool, widest: float, shared: float
    ) -> Assessment:
        """`widest` is `max_position_sigma`; `shared` is the position variance that publishing adds."""
        mixture, log_masses, tracked = self.mixture, self.standing.log_masses, self.standing.tracked
        anywhere = leader = 1 / (1 + math.exp(trust.elsewhere))
        place, track = _ALL, anywhere * tracked.item(0)
        if len(log_masses) > 1:
            place, masses = same_place(mixture, 0, is_angle), anywhere * np.exp(log_masses)
            leader, track = float(masses @ place), float(masses @ tracked)
        spread = whole = spread_about(mixture, log_masses, place, 0, is_angle)
        if len(log_masses) > 1 and trust.phase is Phase.TRUSTED:
            whole = spread_about(mixture, log_masses, place | tracked, 0, is_angle)
        tolerance = trust.tolerance
        limit = max(widest, tolerance if POLICY.coarse_metres < tolerance < math.inf else 0.0)
        return Assessment(
            elsewhere=1 - anywhere,
            explained=self.standing.views.item(0) >= POLICY.explained if trust.viewed else anywhere > 0.5,
            leader=leader,
            track=track,
            narrow=spread.position <= tolerance and spread.angle <= POLICY.widest_heading,
            too_unsure=whole.position**2 + shared > limit**2,
            eligible=tracked.item(0) or (may_search and trust.covered),
        )

    def are_near(self, poses: Floats, metres: float, is_spatial: bool) -> Array:
        """Which of n poses are near which of the h hypotheses, and face as they do: (n, h) bool."""
        offsets = poses[:, None, : YAW + 1] - self.mixture.means[:, : YAW + 1]
        near = np.hypot(offsets[..., 0], offsets[..., 1]) < metres
        if is_spatial:
            near &= np.abs(poses[:, None, Z] - self.mixture.means[:, Z]) < metres
        return np.asarray(near & (np.cos(offsets[..., YAW]) > math.cos(POLICY.nearby_radians)))

    def within(self, region: tuple[float, ...], moved: float) -> "Belief":
        """Those that may have been in a search region `moved` metres ago. All, if none may."""
        positions = self.mixture.means[:, :2]
        reach = moved + 3 * np.sqrt(self.mixture.covariances[:, (0, 1), (0, 1)])
        inside = ((positions + reach >= region[:2]) & (positions - reach <= region[2:4])).all(axis=1)
        return self.select(np.flatnonzero(inside)) if inside.any() and not inside.all() else self


def tracked_belief(mixture: Mixture, log_masses: Floats) -> Belief:
    """For hypotheses that come from outside."""
    return Belief(mixture, tracked_standing(log_masses))
