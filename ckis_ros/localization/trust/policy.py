"""Every number that decides whether a pose is trusted. Odds are natural logarithms, in nats."""

import math
from typing import NamedTuple


def _odds(probability: float) -> float:
    return math.log(probability / (1 - probability))


class TrustPolicy(NamedTuple):
    # When to act.
    accept: float = 0.999  #: A place this probable is driven on.
    reject: float = 0.25  #: A trusted pose less probable than this is given up.
    sure: float = 0.95  #: A trusted pose less probable than this is `ambiguous`.
    widest_heading: float = 0.3  #: Radians of standard deviation, for `tracking`.
    coarse_metres: float = 1.0  #: A sensor with a wider tolerance may exceed `max_position_sigma`.
    fault_timeout: float = 4.0  #: Seconds of driving on with nothing but faulty sensors.

    # How likely things are beforehand.
    kidnappings_per_second: float = 1e-4
    unseen_kidnapping: float = -16.0  #: That one has lately taken the robot to a place that looks the same.
    faults_per_second: float = 0.1  #: Bursts of one sensor's readings that have nothing to do with the pose.
    wild_readings: float = 0.15  #: The share of a working sensor's readings that contradict the true pose.
    wrong_given_pose: float = _odds(0.002)
    wrong_new_map: float = _odds(0.02)  #: That a trusted pose means nothing on the map that replaces its own.
    wrong_heading: float = -10.0  #: That a given pose faces one particular other way.
    outside_cover: float = _odds(0.1)  #: That the robot is at none of the poses which one reading allows.
    moved_while_off: float = _odds(0.01)
    #: That the robot is elsewhere, if its first scan after a restart differs from its last before. At these
    #: odds the saved pose is no better than any other place that fits as well.
    unproven_restart: float = 6.0
    #: Odds of having been carried away, below which a scan is taken to continue the last.
    unbroken: float = _odds(0.002)
    unlikely_motion: float = _odds(0.02)  #: That a match which took a wild motion is of the wrong place.
    #: However wholly a scene changes, it may be a door, a lift or lidar odometry's own failure.
    most_carried: float = _odds(0.6)

    # How far evidence goes.
    certain: float = 25.0  #: Odds never fall below minus this, so that old success can't hide new failure.
    broken_sensor: float = 16.0  #: The most that a sensor can hold against a pose which a finer one supports.
    contesting_place: float = -4.0  #: The odds that a place which looks the same is then given.
    look_alike: float = 3.0  #: The most that one view can say for a pose, since other places may share it.
    #: The most that each new view adds against a pose, since one change to a room spoils many views of it.
    changed_room: float = 1.5
    placed_by_eye: float = 3.0  #: The ratio that a given pose may get from the wrong map.
    unproven_view: float = 1.1  #: The most that falling short of that adds against it.
    view_metres: float = 1.0  #: So much driving makes a new view.
    search_metres: float = 2.0  #: So much driving makes a search independent of the last.
    left_out: float = 3.0  #: By how much the best place must lead any that a search had no room for.
    explained: float = 6.0  #: A view with this ratio is explained by the place, whether or not by others too.
    confirming_metres: float = 2.0  #: A coarser sensor can't confirm a pose while a finer one is at work.
    silent_seconds: float = 3.0  #: After this long a sensor has no say, unless it is always that slow.
    faintest_rival: float = _odds(0.001)  #: A place with lower odds against a trusted pose is forgotten.
    faintest_branch: float = -13.0  #: Likewise for a branch of its own track.
    pinned_metres: float = 0.1  #: A given pose this sure is never traded for a better fit nearby,
    nearby_metres: float = 2.0  #: which means within this distance
    nearby_radians: float = 0.2  #: and facing the same way.

    worth_a_search: float = -3.0  #: The odds that a perfect match elsewhere must be able to reach.

    # Seconds between searches. The pause doubles while they change nothing.
    shortest_pause: float = 0.15
    longest_pause: float = 1.5
    longest_trusted_pause: float = 10.0


POLICY = TrustPolicy()
