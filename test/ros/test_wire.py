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
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Imu, LaserScan, PointCloud2, PointField
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from ckis_ros.geometry.rigid import from_fields, from_planar
from ckis_ros.localization.estimate import Mode, Posterior, Status
from ckis_ros.pipeline.results import OdometryOutput
from ckis_ros.pipeline.wire import decode, maps, markers, poses, status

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
    cloud = PointCloud2(height=2, width=3, point_step=7, row_step=23, is_bigendian=True, data=rng.bytes(46))
    cloud.fields = [PointField(name=name, offset=i, datatype=7, count=1) for i, name in enumerate(FRAMES)]
    for message in (scan, odometry, cloud, *tf.transforms):
        message.header.frame_id, message.header.stamp.sec, message.header.stamp.nanosec = frame, 12, 34
    places = [(t.transform.translation, t.transform.rotation) for t in tf.transforms]
    for position, rotation in [*places, (odometry.pose.pose.position, odometry.pose.pose.orientation)]:
        position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w = rng.random(
            7
        ).tolist()
    return [
        (decode.laser_scan, scan),
        (decode.tf_message, tf),
        (decode.odometry, odometry),
        (decode.point_cloud, cloud),
    ]


@pytest.mark.parametrize("frame", FRAMES)
def test_decoders_agree_with_rclpy(frame):
    for decoder, message in inputs(frame):
        assert_same(decoder(serialize_message(message)), message)


def test_decoders_refuse_bytes_that_are_cut_short():
    for decoder, message in inputs("laser"):
        for length in range(0, 70):
            with pytest.raises((struct.error, ValueError)):
                decoder(serialize_message(message)[:length])


@pytest.mark.parametrize("frame", FRAMES)
def test_an_imu_is_decoded(frame):
    message = Imu()
    message.header.frame_id, message.header.stamp.sec = frame, 12
    rate, force = message.angular_velocity, message.linear_acceleration
    rate.x, rate.y, rate.z, force.x, force.y, force.z = 1.0, 2.0, 3.0, 4.0, 5.0, 6.0
    message.angular_velocity_covariance[0], message.linear_acceleration_covariance[0] = 7.0, -1.0
    assert decode.imu(serialize_message(message)) == (((12, 0), frame), (1, 2, 3), (7,), (4, 5, 6), (-1,))


@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_livox_cloud_is_decoded_in_place(count):
    typesys = pytest.importorskip("rosbags.typesys")
    from ckis_ros.simulation.spatial.drivers import DEFINITIONS, LIVOX_CUSTOM

    store = typesys.get_typestore(typesys.Stores.ROS2_JAZZY)
    for name, definition in DEFINITIONS.items():
        store.register(typesys.get_types_from_msg(definition, name))
    types, values = store.types, [(1000 * i, i + 0.5, -i, 2.0) for i in range(count)]
    points = [types["livox_ros_driver2/msg/CustomPoint"](*point, 9, 8, 7) for point in values]
    for frame in FRAMES:
        header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](12, 34), frame)
        message = types[LIVOX_CUSTOM](header, 2**60, count, 3, np.ones(3, np.uint8), points)
        data = bytes(store.serialize_cdr(message, LIVOX_CUSTOM))
        ours = decode.DECODERS[LIVOX_CUSTOM](data)
        assert (ours.header, ours.lidar_id, ours.points.tolist()) == (((12, 34), frame), 3, values)
        assert ours.points.base is data
        with pytest.raises((struct.error, ValueError)):
            decode.livox_cloud(data[:-4])


def attitude(pose):
    return Rotation.from_euler("xyz", np.asarray(pose)[..., [4, 5, 2]])


def test_poses_in_space_read_back_with_covariances_about_fixed_axes():
    rng = np.random.default_rng(0)
    pose, root = np.array([1.0, -2.0, 2.5, 3.0, -0.4, 0.7]), rng.normal(0, 1e-3, (6, 6))
    samples = pose + rng.normal(size=(500, 6)) @ root
    data = poses.pose_with_covariance(STAMP, "map", tuple(pose), np.cov(samples.T))
    message = deserialize_message(data, PoseWithCovarianceStamped).pose
    sent = from_fields(message.pose.position, message.pose.orientation)
    assert sent[:3] == (1, -2, 3)
    assert (Rotation.from_quat(sent[3:]) * attitude(pose).inv()).magnitude() < 1e-12
    errors = np.hstack([samples[:, [0, 1, 3]], (attitude(samples) * attitude(pose).inv()).as_rotvec()])
    assert message.covariance.reshape(6, 6) == pytest.approx(np.cov(errors.T), abs=2e-8)

    many = rng.uniform(-3, 3, (20, 6))
    array = deserialize_message(poses.pose_array(STAMP, "map", many), PoseArray)
    rows = np.array([from_fields(one.position, one.orientation) for one in array.poses])
    assert np.array_equal(rows[:, :3], many[:, [0, 1, 3]])
    assert (Rotation.from_quat(rows[:, 3:]) * attitude(many).inv()).magnitude().max() < 1e-12


def test_odometry_in_space_has_the_axes_in_the_order_of_ros():
    ours = (1.0, 2.0, 6.0, 3.0, 4.0, 5.0)
    output = OdometryOutput(np.diag(ours), ours, 2 * np.diag(ours))
    message = deserialize_message(
        poses.odometry(STAMP, "odom", "base", from_planar((0, 0, 0)), output), Odometry
    )
    linear, angular = message.twist.twist.linear, message.twist.twist.angular
    assert (linear.x, linear.y, linear.z, angular.x, angular.y, angular.z) == (1, 2, 3, 4, 5, 6)
    assert np.array_equal(message.pose.covariance.reshape(6, 6), np.diag([1, 2, 3, 4, 5, 6]))
    assert np.array_equal(message.twist.covariance, 2 * message.pose.covariance)


def test_markers_in_space_lie_on_the_ellipsoid_and_point_along_the_particle():
    pose, root = (1.0, 2.0, 0.5, 7.0, 0.3, -0.4), np.random.default_rng(0).normal(size=(6, 6))
    covariance, particles = root @ root.T, np.array([pose])
    posterior = Posterior(
        pose, pose, covariance, particles, particles, np.ones(1), (Mode(1, pose, covariance),), 0
    )
    data = markers.marker_array(STAMP, "map", Status.TRACKING, posterior)
    darts, rings, label = deserialize_message(data, MarkerArray).markers
    assert label.pose.position.z == darts.pose.position.z == rings.pose.position.z == 7
    corners = np.array([(p.x, p.y, p.z - 0.02) for p in darts.points])
    assert attitude(pose).inv().apply(corners) == pytest.approx(
        0.8 * np.array([[1, 0, 0], [-0.3, 0.25, 0], [-0.3, -0.25, 0]])
    )
    ends = np.array([(p.x, p.y, p.z - 0.04) for p in rings.points])
    information = np.linalg.inv(covariance[np.ix_([0, 1, 3], [0, 1, 3])])
    assert np.linalg.matrix_rank(ends) == 3
    assert ((ends @ information) * ends).sum(axis=1) == pytest.approx(7.8147, abs=1e-4)  # χ² of 3 at 95%.


@pytest.mark.parametrize("frame", FRAMES)
def test_a_map_cloud_reads_back(frame):
    points = np.arange(12.0).reshape(4, 3)
    cloud = deserialize_message(maps.point_cloud(STAMP, frame, points), PointCloud2)
    assert_header(cloud.header, frame)
    assert cloud.fields == [
        PointField(name=n, offset=4 * i, datatype=7, count=1) for i, n in enumerate("xyz")
    ]
    assert (cloud.height, cloud.width, cloud.point_step, cloud.row_step, cloud.is_dense) == (
        1,
        4,
        12,
        48,
        True,
    )
    assert np.frombuffer(cloud.data, "<f4").tolist() == points.ravel().tolist()
