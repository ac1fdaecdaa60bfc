"""What a tracking node publishes. One drive serves every check."""

import subprocess
import sys

import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from ros.robot import POSE_SIGMAS, Robot, office, planar, pose_of, seconds

from ckis_ros.geometry.se2 import between, compose
from ckis_ros.simulation.messages import EPOCH, initial_pose

OPTIONAL = ("pose_quantiles", "particle_cloud", "particle_poses", "posterior_markers")
STAMPED = ("amcl_pose", "pose_quantiles", "particle_cloud", "particle_poses")


@pytest.fixture(scope="module")
def driven(ros_home):
    with Robot("driven", office(12), listen=OPTIONAL) as robot:
        robot.localize({"random_seed": 7, "transform_tolerance": 2})
        robot.drive(10 - robot.time)
        # One update's messages arrive one by one, and the checks compare them with each other.
        newest = seconds(robot.last("posterior_mean"))
        assert newest > 9.9
        robot.wait_for(
            lambda: all(seconds(robot.last(topic)) == newest for topic in STAMPED), "the last outputs"
        )
        yield robot


def test_it_tracks_the_simulated_robot(driven):
    errors = [driven.error(pose) for pose in driven.messages("amcl_pose")]
    assert len(errors) >= 90
    assert np.sqrt(np.mean(np.square(errors))) < 0.015
    assert driven.statuses() == ["waiting", "tracking"]


def test_it_agrees_with_replay(driven, tmp_path):
    pytest.importorskip("rosbags")
    from ckis_ros.replay.demo import save_run

    simulation = driven.simulation
    start = initial_pose(0.0, simulation.truth.at(0.0), POSE_SIGMAS)
    save_run(tmp_path, simulation, simulation.records(start))
    command = [sys.executable, "-m", "ckis_ros", "replay", tmp_path / "bag", "--out", tmp_path / "out"]
    subprocess.run([*command, "--seed", "7"], check=True, capture_output=True)
    rows = np.loadtxt(tmp_path / "out" / "trajectory.tum")
    replayed = {round(row[0] - EPOCH, 3): row[1:3] for row in rows}
    gaps = [
        np.hypot(*(replayed[round(seconds(p), 3)] - pose_of(p)[:2])) for p in driven.messages("amcl_pose")
    ]
    assert np.median(gaps) < 0.002  # Equal, unless DDS lost a scan and so changed the samples.
    assert max(gaps) < 0.02


def test_the_transform_is_post_dated_and_leads_to_the_pose(driven):
    poses = {round(seconds(pose), 3): pose for pose in driven.messages("amcl_pose")}
    corrections = driven.corrections()
    assert len(corrections) >= len(poses) - 2
    for correction in corrections[2:]:
        stamp = round(seconds(correction) - 2.0, 3)
        assert correction.child_frame_id == "odom"
        to_odom = planar(correction.transform.translation, correction.transform.rotation)
        seen = compose(to_odom, driven.simulation.odom.at(stamp))
        assert between(seen, pose_of(poses[stamp])) == pytest.approx((0, 0, 0), abs=1e-4)


def test_the_other_outputs_describe_the_same_posterior(driven):
    mean, cloud, poses = (
        driven.last(topic) for topic in ("posterior_mean", "particle_cloud", "particle_poses")
    )
    assert [particle.pose for particle in cloud.particles] == poses.poses
    weights = [particle.weight for particle in cloud.particles]
    assert sum(weights) == pytest.approx(1)
    assert np.dot(weights, [pose.position.x for pose in poses.poses]) == pytest.approx(
        pose_of(mean)[0], abs=1e-3
    )
    low, median, high = (pose.position.x for pose in driven.last("pose_quantiles").poses)
    assert low < median < high
    assert high - low == pytest.approx(2 * 1.645 * mean.pose.covariance[0] ** 0.5, rel=0.2)
    assert {marker.ns for marker in driven.last("posterior_markers").markers} == {
        "particles",
        "credible_regions",
        "status",
    }


def test_diagnostics(driven):
    entry, values = driven.diagnostics()
    assert (entry.level, entry.name, values["status"]) == (entry.OK, "driven/amcl: localization", "tracking")
    assert float(values["fit"]) > 0.8
    assert 0 < int(values["particles"]) <= 60
    assert values["seed"] == "7"


@pytest.mark.parametrize(
    ("direction", "topic", "reliable", "latched"),
    [
        ("subscriptions", "scan", False, False),
        ("subscriptions", "map", True, True),
        ("subscriptions", "tf", True, False),
        ("subscriptions", "tf_static", True, True),
        ("subscriptions", "bond", True, False),
        ("publishers", "amcl_pose", True, True),
        ("publishers", "particle_cloud", False, False),
        ("publishers", "tf", True, False),
        ("publishers", "bond", True, False),
        ("publishers", "localization_status", True, True),
    ],
)
def test_qos_is_that_of_amcl(driven, direction, topic, reliable, latched):
    endpoints = getattr(driven.node, f"get_{direction}_info_by_topic")(f"/driven/{topic}")
    (profile,) = [endpoint.qos_profile for endpoint in endpoints if endpoint.node_name == "amcl"]
    assert (profile.reliability == ReliabilityPolicy.RELIABLE) == reliable
    assert (profile.durability == DurabilityPolicy.TRANSIENT_LOCAL) == latched


def test_a_late_subscriber_gets_the_newest_pose(driven):
    count, newest = len(driven.heard["amcl_pose"]), driven.last("amcl_pose")
    driven.listen("amcl_pose")
    driven.wait_for(lambda: len(driven.heard["amcl_pose"]) > count, "the latched pose")
    assert driven.last("amcl_pose") == newest
