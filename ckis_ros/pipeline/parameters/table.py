"""Every parameter. Declaration, validation, config/ckis.yaml and docs/parameters.md all come from here.

The options of numbered inputs stand with their adapters, in `inputs/`.
"""

from ckis_ros.localization.settings import Settings
from ckis_ros.pipeline.spec import Spec

_FILTER = Settings()


def _frame(name: str) -> str | None:
    return None if name.strip("/") else "a frame's name"


def _motion_model(name: str) -> str | None:
    if any(part in name.lower() for part in ("diff", "omni", "::")):
        return None
    return "nav2_amcl::DifferentialMotionModel or nav2_amcl::OmniMotionModel"


def _levels(levels: tuple[float, ...]) -> str | None:
    if 0 < len(levels) <= 99 and all(0 < level < 1 for level in levels) and len(set(levels)) == len(levels):
        return None
    return "1 to 99 different levels, each above 0 and below 1"


def _region(box: tuple[float, ...]) -> str | None:
    if not box or (len(box) in (4, 6) and box[0] < box[2] and box[1] < box[3]):
        return None
    return "[x_min, y_min, x_max, y_max], optionally with yaw_min, yaw_max, and each min below its max"


def _datum(datum: tuple[float, ...]) -> str | None:
    if not datum or (len(datum) == 3 and abs(datum[0]) <= 90 and abs(datum[1]) <= 180):
        return None
    return "[latitude, longitude, altitude] in degrees and metres"


_ALPHAS = (
    "Rotation noise from rotation.",
    "Rotation noise from translation.",
    "Translation noise from translation.",
    "Translation noise from rotation.",
    "Sideways noise from translation, for an omnidirectional robot.",
)

# fmt: off
GROUPS: dict[str, tuple[Spec, ...]] = {
    "Frames and topics": (
        Spec("global_frame_id", "map", "The map's frame.", restart=True, rule=_frame),
        Spec("odom_frame_id", "odom", "The odometry frame.", restart=True, rule=_frame),
        Spec("base_frame_id", "base_footprint", "The robot's frame.", restart=True, rule=_frame),
        Spec("scan_topic", "scan", "The first lidar, also called `scan0`. Empty for none.", restart=True),
        Spec("use_odometry", True, "With false, the lidar supplies the motion, and the node publishes "
             "odom→base and the topic `odom`.", restart=True),
        Spec("odom_topic", "", "Take odometry from this nav_msgs/Odometry topic instead of TF.",
             restart=True),
        Spec("imu_topic", "", "A sensor_msgs/Imu topic, which helps to follow fast motion in a point-cloud "
             "map.", restart=True),
        Spec("initial_pose_topic", "initialpose", "Where initial poses come from.", restart=True),
        Spec("map_topic", "map", "Where the occupancy map comes from. Unused in a point-cloud map.",
             restart=True),
        Spec("map_file", "", "Read this map YAML directly, without a map server. With a `.pcd`, `.ply` or "
             "`.las` point cloud, poses have six degrees of freedom.", restart=True),
        Spec("first_map_only", False, "Ignore every map after the first."),
        Spec("landmark_map", "", "CSV of `name,x,y[,z]` for anchors and landmarks.", restart=True),
        Spec("datum", (), "`[latitude, longitude, altitude]` of the map's origin, in degrees and metres.",
             restart=True, rule=_datum),
        Spec("datum_heading", 0.0, "The direction of the map's x axis, in radians counter-clockwise from "
             "east: the third value of robot_localization's `datum`.", -6.2832, 6.2832, restart=True),
    ),
    "The robot": (
        Spec("robot_model_type", "nav2_amcl::DifferentialMotionModel", "Or `nav2_amcl::OmniMotionModel`.",
             rule=_motion_model),
        *(Spec(f"alpha{i + 1}", _FILTER.alphas[i], text, minimum=0) for i, text in enumerate(_ALPHAS)),
        Spec("laser_min_range", -1.0, "If positive, ignore lidar returns nearer than this (m)."),
        Spec("laser_max_range", 100.0, "If positive, ignore lidar returns farther than this (m)."),
        Spec("sensor_timeout", 2.0, "Seconds without a usable measurement until the status is `waiting`. "
             "A slow sensor gets three of its own periods.", 0.01, 3600),
        Spec("late_window", 1.0, "Seconds by which a measurement may trail the newest and still be fused.",
             0, 10),
    ),
    "Starting and recovering": (
        Spec("set_initial_pose", False, "Start at `initial_pose`. Wins over a saved posterior.",
             restart=True),
        Spec("initial_pose.x", 0.0, "Metres.", -1e8, 1e8, restart=True),
        Spec("initial_pose.y", 0.0, "Metres.", -1e8, 1e8, restart=True),
        Spec("initial_pose.yaw", 0.0, "Radians.", restart=True),
        Spec("initial_pose.z", 0.0, "Metres. Unused on an occupancy map, as are roll and pitch.",
             restart=True),
        Spec("initial_pose.roll", 0.0, "Radians about the fixed x axis.", restart=True),
        Spec("initial_pose.pitch", 0.0, "Radians about the fixed y axis.", restart=True),
        Spec("initial_pose.is_3d", False, "Take z, roll and pitch as given even if all three are 0. "
             "Otherwise three zeros mean that they are to be found.", restart=True),
        *(Spec(f"initial_pose.covariance_{axis}", 0.0, f"The variance of {axis}. 0 for {usual}.",
               minimum=0, restart=True)
          for axis, usual in (("x", "0.0625"), ("y", "0.0625"), ("yaw", "0.0225"))),
        *(Spec(f"initial_pose.covariance_{a}{b}", 0.0, f"The covariance of {a} and {b}.", restart=True)
          for a, b in (("x", "y"), ("x", "yaw"), ("y", "yaw"))),
        Spec("always_reset_initial_pose", False,
             "After a reset or restart, forget the last pose and wait to be given one."),
        Spec("initialize_at_saved_pose", True, "Start from the saved posterior, if the sensors confirm it.",
             restart=True),
        Spec("save_pose_rate", 0.5, "How often the posterior is saved (Hz); 0 or less for never.",
             restart=True),
        Spec("saved_pose_filepath", "", "Where it is saved. Empty for a file for each map and namespace in "
             "`$ROS_HOME/ckis_ros`.", restart=True),
        Spec("auto_relocalize", _FILTER.auto_relocalize,
             "Search when there is no initial pose, and when lost."),
        Spec("search_region", (), "`[x_min, y_min, x_max, y_max]`, optionally with `yaw_min, yaw_max`: "
             "limits every search.", rule=_region),
    ),
    "Output": (
        Spec("tf_broadcast", True, "Send map→odom, and odom→base if `use_odometry` is false."),
        Spec("transform_tolerance", 1.0, "Seconds by which map→odom is post-dated.", 0, 3600),
        Spec("publish_when_lost", False, "Keep sending the last good map→odom, and `amcl_pose`, while lost."),
        Spec("max_position_sigma", _FILTER.max_position_sigma, "Metres. A pose less sure than this is "
             "`lost`, "
             "unless the finest sensor at work is itself that coarse.", 0.01, 1e6),
        Spec("quantile_levels", _FILTER.quantile_levels, "The levels of `pose_quantiles`.", rule=_levels),
        Spec("compression_budget", _FILTER.compression_budget, "KOMP's ε for each update: the MMD allowed "
             "between a hypothesis before and after compression. 0 keeps every sample.", 0, 1),
        Spec("random_seed", -1, "If negative, the node draws a seed and logs it.", restart=True),
    ),
    "Lifecycle": (
        Spec("autostart_node", False, "Configure and activate without a lifecycle manager.", restart=True),
        Spec("bond_heartbeat_period", 0.1, "Seconds between heartbeats to the lifecycle manager; 0 or less "
             "for no bond.", restart=True),
    ),
}

_SUPERSEDED: dict[str, dict[str, object]] = {
    "`compression_budget` decides how many particles are kept.":
        {"min_particles": 500, "max_particles": 2000, "pf_err": 0.05, "pf_z": 0.99,
         "spatial_resolution_x": 0.5, "spatial_resolution_y": 0.5, "spatial_resolution_theta": 0.1745},
    "Compression takes the place of resampling.": {"resample_interval": 1, "selective_resampling": False},
    "Every measurement is an update, and a parked robot does not grow overconfident.":
        {"update_min_d": 0.25, "update_min_a": 0.2},
    "Recovery is a search, governed by `auto_relocalize`.":
        {"recovery_alpha_slow": 0.0, "recovery_alpha_fast": 0.0, "freespace_downsampling": False},
    "There is one lidar model, which chooses its own beams and widths.":
        {"laser_model_type": "likelihood_field", "max_beams": 60, "laser_likelihood_max_dist": 2.0,
         "sigma_hit": 0.2, "z_hit": 0.5, "z_rand": 0.5, "z_short": 0.05, "z_max": 0.05, "lambda_short": 0.1,
         "model_unknown_space": False, "only_obstacle_boundaries": True},
    "The lidar model discounts clutter by itself.":
        {"do_beamskip": False, "beam_skip_distance": 0.5, "beam_skip_threshold": 0.3,
         "beam_skip_error_threshold": 0.9},
    "An update runs on one thread.": {"execution_policy": "seq"},
    "Belongs to Nav2's C++ node base.":
        {"introspection_mode": "disabled", "allow_parameter_qos_overrides": True},
}
# fmt: on

SUPERSEDED = tuple(
    Spec(name, default, why, superseded=True)
    for why, defaults in _SUPERSEDED.items()
    for name, default in defaults.items()
)

#: Names from Beluga's params files that do have an effect there, and what to do here instead.
BELUGA_HINTS = {
    "autostart": "use autostart_node",
    "autostart_delay": "autostart_node starts at once",
    "bond_timeout": "set it on the lifecycle manager",
    "debug": "posterior_markers and /diagnostics are always published",
    "map_path": "map_file reads a map YAML or a point cloud, and Beluga's NDT maps cannot be used",
    "point_cloud_topic": "use cloud0",
}

#: Every parameter with a fixed name.
TABLE: dict[str, Spec] = {spec.name: spec for group in (*GROUPS.values(), SUPERSEDED) for spec in group}
