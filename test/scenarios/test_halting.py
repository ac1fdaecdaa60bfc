"""The robot that halts without TF: it gets through when it can, and a deadlock is seen when it can't."""

from ckis_ros.simulation.scenarios.halting import journey
from ckis_ros.simulation.scenarios.lidar import OFFICE, tour
from ckis_ros.simulation.trace import DEFAULTS


def test_a_robot_whose_pose_is_wiped_and_given_again_drives_on():
    for seed in range(3):
        run = journey(tour(OFFICE, seed, 25))
        assert (run.arrived, run.poses_given, run.rescues) == (True, 2, 0)
        assert run.stood_s < 1


def test_a_robot_that_is_never_sent_tf_is_in_a_deadlock():
    assert not journey(tour(OFFICE, 0, 25), DEFAULTS.updated({"odom_frame_id": "absent"})).arrived
