"""Our CDR bytes against rclpy's own serializer, in both directions."""

import math
import struct

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseArray, PoseWithCovarianceStamped, TransformStamped
from nav2_msgs.msg import ParticleCloud
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import LaserScan
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from ckis_ros.geometry.rigid import from_planar
from ckis_ros.localization.estimate import Mode, Posterior, Status
from ckis_ros.pipeline.wire import decode, markers, poses, status

STAMP = 1_700_000_000_123_456_789
FRAMES = ["m" * length for length in range(9)] + ["kärta"]  # Every amount of padding.
COVARIANCE = np.array([[0.04, 0.01, 0.002], [0.01, 0.09, 0.003], [0.002, 0.003, 0.05]])
PARTICLES = np.array([[500_001.0, 2.0, 3.0], [500_001.5, 2.5, -3.0]])
WEIGHTS = np.array([0.8, 0.2])


def planar(position, rotation):
    return position.x, position.y, 2 * math.atan2(rotation.z, rotation.w)


def assert_header(header, frame):
    assert (header.stamp.sec, header.stamp.nanosec, header.frame_id) == (1_700_000_000, 123_456_789, frame)


@pytest.mark.parametrize("frame", FRAMES)
def test_poses_read_back(frame):
    data = poses.pose_with_covariance(STAMP, frame, (1.0, -2.0, 3.0), COVARIANCE)
    pose = deserialize_message(data, PoseWithCovarianceStamped)
    assert_header(pose.header, frame)
    assert planar(pose.pose.pose.position, pose.pose.pose.orientation) == pytest.approx((1, -2, 3))
    expected = np.zeros((6, 6))
    expected[np.ix_([0, 1, 5], [0, 1, 5])] = COVARIANCE
    assert np.array_equal(pose.pose.covariance.reshape(6, 6), expected)

    array = deserialize_message(poses.pose_array(STAMP, frame, PARTICLES), PoseArray)
    assert_header(array.header, frame)
    np.testing.assert_allclose([planar(p.position, p.orientation) for p in array.poses], PARTICLES)
    assert deserialize_message(poses.pose_array(STAMP, frame, PARTICLES[:0]), PoseArray).poses == []

    cloud = deserialize_message(poses.particle_cloud(STAMP, frame, PARTICLES, WEIGHTS), ParticleCloud)
    np.testing.assert_allclose(
        [planar(p.pose.position, p.pose.orientation) for p in cloud.particles], PARTICLES
    )
    assert [particle.weight for particle in cloud.particles] == [0.8, 0.2]

    (sent,) = deserialize_message(
        poses.transform(STAMP, frame, "odom", from_planar((1.0, 2.0, -0.5))), TFMessage
    ).transforms
    assert_header(sent.header, frame)
    assert sent.child_frame_id == "odom"
    assert planar(sent.transform.translation, sent.transform.rotation) == pytest.approx((1, 2, -0.5))


def test_status_and_diagnostics_read_back():
    assert deserialize_message(status.string("lost"), String).data == "lost"
    data = status.diagnostic_array(STAMP, "/left/amcl", 2, "lost", {"fit": "0.1", "particles": "30"})
    (entry,) = deserialize_message(data, DiagnosticArray).status
    assert (entry.level, entry.message) == (DiagnosticStatus.ERROR, "lost")
    assert (entry.name, entry.hardware_id) == ("left/amcl: localization", "/left/amcl")
    assert {pair.key: pair.value for pair in entry.values} == {"fit": "0.1", "particles": "30"}


def absolute(marker):
    origin = marker.pose.position
    return np.array([(point.x + origin.x, point.y + origin.y) for point in marker.points])


@pytest.mark.parametrize("frame", FRAMES)
def test_markers_show_weights_regions_status_and_landmarks(frame):
    modes = tuple(
        Mode(weight, tuple(pose), COVARIANCE) for weight, pose in zip(WEIGHTS, PARTICLES, strict=True)
    )
    posterior = Posterior(modes[0].pose, modes[0].pose, COVARIANCE, PARTICLES, PARTICLES, WEIGHTS, modes, 0.0)
    data = markers.marker_array(
        STAMP, frame, Status.AMBIGUOUS, posterior, {"a": (1, 2, None), "door": (3, 4, 2.5)}
    )
    darts, rings, label, spheres, *names = deserialize_message(data, MarkerArray).markers

    assert_header(names[-1].header, frame)
    assert [m.type for m in (darts, rings, label)] == [
        Marker.TRIANGLE_LIST,
        Marker.LINE_LIST,
        Marker.TEXT_VIEW_FACING,
    ]
    corners = absolute(darts).reshape(2, 3, 2)
    areas = np.linalg.det(corners[:, 1:] - corners[:, :1])
    assert areas.min() > 0
    np.testing.assert_allclose(areas / areas.sum(), WEIGHTS)
    offsets = absolute(rings).reshape(2, -1, 2) - PARTICLES[:, None, :2]
    distances = np.einsum("mni,ij,mnj->mn", offsets, np.linalg.inv(COVARIANCE[:2, :2]), offsets)
    np.testing.assert_allclose(distances, 5.991, atol=1e-3)
    assert label.text.split() == ["ambiguous", "2", "hypotheses"]
    np.testing.assert_allclose(absolute(spheres), [(1, 2), (3, 4)])
    assert [(name.id, name.text) for name in names] == [(0, "a"), (1, "door")]


def test_markers_without_a_posterior_remove_the_old_ones():
    shown = deserialize_message(markers.marker_array(STAMP, "map", Status.LOST, None), MarkerArray).markers
    actions = {marker.ns: marker.action for marker in shown}
    assert actions == {"particles": Marker.DELETE, "credible_regions": Marker.DELETE, "status": Marker.ADD}


def assert_same(ours, theirs):
    """Every field that a decoder gives equals the ROS message's."""
    if hasattr(ours, "_fields"):
        for name in ours._fields:
            assert_same(getattr(ours, name), getattr(theirs, name))
    elif isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(ours, theirs)


def inputs(frame):
    rng = np.random.default_rng(len(frame))
    scan = LaserScan(angle_min=-1.5, angle_max=1.5, angle_increment=0.75, time_increment=0.125, scan_time=0.5)
    scan.range_min, scan.range_max, scan.intensities = 0.25, 30.0, [7.0] * 5
    scan.ranges = [1.0, 2.5, 0.0, 4.0, 5.0]
    odometry, tf = Odometry(child_frame_id="base"), TFMessage()
    tf.transforms = [TransformStamped(child_frame_id=child) for child in FRAMES]
    for message in (scan, odometry, *tf.transforms):
        message.header.frame_id, message.header.stamp.sec, message.header.stamp.nanosec = frame, 12, 34
    places = [(t.transform.translation, t.transform.rotation) for t in tf.transforms]
    for position, rotation in [*places, (odometry.pose.pose.position, odometry.pose.pose.orientation)]:
        position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w = rng.random(
            7
        ).tolist()
    return [(decode.laser_scan, scan), (decode.tf_message, tf), (decode.odometry, odometry)]


@pytest.mark.parametrize("frame", FRAMES)
def test_decoders_agree_with_rclpy(frame):
    for decoder, message in inputs(frame):
        assert_same(decoder(serialize_message(message)), message)


def test_decoders_refuse_bytes_that_are_cut_short():
    for decoder, message in inputs("laser"):
        for length in range(0, 70):
            with pytest.raises((struct.error, ValueError)):
                decoder(serialize_message(message)[:length])
