"""Odometry with height, roll and pitch, and at speed."""

import logging

import numpy as np
import pytest
from pipeline.driving import feed, make, on, simulate, with_start
from scipy.spatial.transform import Rotation

from ckis_ros.geometry import rigid
from ckis_ros.pipeline.channels.context import RobotContext
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.tf.buffer import TransformBuffer
from ckis_ros.pipeline.tf.odometry import Odometry
from ckis_ros.simulation.messages import Message


def quaternion(yaw, pitch, roll):
    return Rotation.from_euler("ZYX", [yaw, pitch, roll]).as_quat().tolist()


@pytest.fixture
def robot():
    drops = DropLog(logging.getLogger("test"))
    tf = TransformBuffer("map", "odom", drops)
    return tf, RobotContext("base_footprint", tf, Odometry(Parameters(), tf, drops), drops)


def test_the_base_stays_on_the_floor_and_keeps_its_tilt():
    records = with_start(simulate(3))
    for record in on("/tf", records):
        placement = record.message.transforms[0].transform
        yaw = 2 * np.arctan2(placement.rotation.z, placement.rotation.w)
        placement.translation.z = 2 - 0.3 * record.time
        placement.rotation = Message(**dict(zip("xyzw", quaternion(yaw, 0.01, -0.02), strict=True)))
    results = feed(make(), records)
    assert len(results) == 30
    for result in results:
        base = rigid.multiply(result.map_to_odom, result.odom)
        assert base[:3] == pytest.approx((*result.pose[:2], 0))
        assert Rotation.from_quat(base[3:]).as_euler("ZYX") == pytest.approx(
            (result.pose[2], 0.01, -0.02), abs=1e-6
        )


@pytest.mark.parametrize(("pitch", "roll"), [(0, 0), (0.2, 0), (-0.3, 0.4)])
def test_the_levelled_mount_is_exact(robot, pitch, roll):
    tf, context = robot
    mount = (0.3, 0.1, 0.5, *quaternion(0.7, 0.1, 0.0))
    tf.add("base_footprint", "laser", 0, mount, static=True)
    context.move_to("scan0", 0, (5.0, 6.0, 7.0, *quaternion(2.0, pitch, roll)), 0)
    tilt = np.eye(4)
    tilt[:3, :3] = Rotation.from_quat(quaternion(0, pitch, roll)).as_matrix()
    np.testing.assert_allclose(context.levelled_mount("laser"), tilt @ rigid.matrix(mount), atol=1e-12)


@pytest.mark.parametrize("ahead", [0, 10])
@pytest.mark.parametrize(
    ("speed", "reset", "expected"),
    [(1, (0, 0), 0.1), (40, (0, 0), 4.0), (1, (3, 0), 0.0), (1, (0, 2), 0.0)],
)
def test_the_motion_during_a_sweep_holds_at_any_speed_but_not_across_a_reset(
    robot, speed, reset, expected, ahead
):
    """With `ahead` samples of odometry past the stamp. The reset falls in the stretch that is used."""
    tf, context = robot
    shift, turn = reset
    for step in range(51 + ahead):
        after = step >= 48 + ahead // 2
        pose = speed * step / 50 + shift * after, 0.0, turn * after
        tf.add("odom", "base_footprint", step * SECOND // 50, rigid.from_planar(pose))
    context.move_to("scan0", SECOND, tf.lookup("odom", "base_footprint", SECOND), 0)
    assert context.motion(0.1) == pytest.approx((expected, 0, 0))
