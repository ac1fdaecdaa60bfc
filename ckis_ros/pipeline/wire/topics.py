"""The topics that carry a result. The node publishes them, and replay records them."""

from collections.abc import Callable
from typing import NamedTuple

from ckis_ros.pipeline.pipeline import Pipeline
from ckis_ros.pipeline.results import SECOND, Result
from ckis_ros.pipeline.wire import markers, poses


class Topic(NamedTuple):
    """One output: its name, its quality of service, and how a result becomes its bytes."""

    name: str
    message_type: str
    encode: Callable[[Result, Pipeline], bytes | None]  #: None if the result has nothing for this topic.
    depth: int = 5
    reliable: bool = True
    latched: bool = False  #: Transient-local.


def _transform(result: Result, pipeline: Pipeline) -> bytes | None:
    parameters = pipeline.parameters
    if result.map_to_odom is None or not parameters.tf_broadcast:
        return None
    stamp = result.stamp_ns + round(parameters.transform_tolerance * SECOND)
    earlier = result.stamp_ns if result.ends_gap and stamp > result.stamp_ns else None
    return poses.transform(
        stamp, parameters.global_frame_id, parameters.odom_frame_id, result.map_to_odom, earlier
    )


def _odometry_transform(result: Result, pipeline: Pipeline) -> bytes | None:
    parameters = pipeline.parameters
    if not (result.own_odometry and result.odom and parameters.tf_broadcast):
        return None
    return poses.transform(result.stamp_ns, parameters.odom_frame_id, parameters.base_frame_id, result.odom)


def _odometry(result: Result, pipeline: Pipeline) -> bytes | None:
    if not (result.own_odometry and result.odom):
        return None
    parent, child = pipeline.parameters.odom_frame_id, pipeline.parameters.base_frame_id
    return poses.odometry(result.stamp_ns, parent, child, result.odom, result.own_odometry)


def _pose(result: Result, pipeline: Pipeline) -> bytes | None:
    if result.pose is None or result.posterior is None:
        return None
    return poses.pose_with_covariance(*_header(result, pipeline), result.pose, result.posterior.covariance)


def _mean(result: Result, pipeline: Pipeline) -> bytes | None:
    posterior = result.posterior
    return posterior and poses.pose_with_covariance(
        *_header(result, pipeline), posterior.mean, posterior.covariance
    )


def _quantiles(result: Result, pipeline: Pipeline) -> bytes | None:
    posterior = result.posterior
    return posterior and poses.pose_array(*_header(result, pipeline), posterior.quantiles)


def _cloud(result: Result, pipeline: Pipeline) -> bytes | None:
    posterior = result.posterior
    return posterior and poses.particle_cloud(
        *_header(result, pipeline), posterior.particles, posterior.weights
    )


def _particles(result: Result, pipeline: Pipeline) -> bytes | None:
    posterior = result.posterior
    return posterior and poses.pose_array(*_header(result, pipeline), posterior.particles)


def _markers(result: Result, pipeline: Pipeline) -> bytes:
    return markers.marker_array(
        *_header(result, pipeline), result.status, result.posterior, pipeline.landmarks
    )


def _header(result: Result, pipeline: Pipeline) -> tuple[int, str]:
    return result.stamp_ns, pipeline.parameters.global_frame_id


TF = Topic("/tf", "tf2_msgs/msg/TFMessage", _transform, depth=100)
MARKERS = Topic("posterior_markers", "visualization_msgs/msg/MarkerArray", _markers)

#: The most urgent first.
TOPICS = (
    TF,
    Topic("amcl_pose", "geometry_msgs/msg/PoseWithCovarianceStamped", _pose, depth=1, latched=True),
    Topic("posterior_mean", "geometry_msgs/msg/PoseWithCovarianceStamped", _mean),
    Topic("pose_quantiles", "geometry_msgs/msg/PoseArray", _quantiles),
    Topic("particle_cloud", "nav2_msgs/msg/ParticleCloud", _cloud, reliable=False),
    Topic("particle_poses", "geometry_msgs/msg/PoseArray", _particles),
    MARKERS,
)

#: Published too, and first, if `use_odometry` is false.
ODOMETRY_TOPICS = (TF._replace(encode=_odometry_transform), Topic("odom", "nav_msgs/msg/Odometry", _odometry))


def topics_of(pipeline: Pipeline) -> tuple[Topic, ...]:
    return TOPICS if pipeline.parameters.use_odometry else (*ODOMETRY_TOPICS, *TOPICS)
