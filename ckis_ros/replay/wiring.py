"""A job fitted to its bag: the time window, the topics, the frames, and what holds from the start."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from types import SimpleNamespace
from typing import Any

from ckis_ros.errors import InputError
from ckis_ros.files.landmarks import read_landmarks
from ckis_ros.geometry import se3
from ckis_ros.geometry.space import SPACE
from ckis_ros.pipeline.inputs.landmarks import is_tf_topic
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.results import SECOND, Input, nanoseconds
from ckis_ros.replay.bags import codec
from ckis_ros.replay.bags.bag import Bag
from ckis_ros.replay.discovery import Discovery, last_part, listing
from ckis_ros.replay.frames import USUAL_BASES, FrameFinder, NoOdometryError
from ckis_ros.replay.job import Job, Mount
from ckis_ros.replay.sources import job_parameters, typed_names
from ckis_ros.replay.survey import SURVEY_SECONDS, FrameTree, detections, first_message, frame_name


@dataclass
class Wiring:
    parameters: Parameters
    start: int  #: Measurements recorded in [start, stop) ns are replayed.
    stop: int
    lag: int  #: The first measurement's record time less its stamp; years, if stamps are in simulated time.
    odometry_in_tf: bool
    tf: list[str]  #: These lists hold one topic or none.
    tf_static: list[str]
    initialpose: list[str]
    map: list[str]
    first_map: Any  #: The OccupancyGrid that holds at `start`, or else the first after it; or None.
    static: list[Any]  #: Likewise each static TransformStamped, and those of --mount.
    rivals: set[
        tuple[str, str]
    ]  #: Parent and child of links to leave out, since the child has another parent.
    notes: list[str]
    warnings: list[str]


def wire(job: Job, bag: Bag) -> Wiring:
    """Raises InputError, with the candidates and the option to pass where there is a choice."""
    start, stop = _window(job, bag)
    discovery = Discovery(bag, job_parameters(job), typed_names(job), job.namespace)
    inputs = discovery.inputs()
    firsts = {
        source: first
        for source in inputs
        if (first := _first_measurement(bag, source, discovery.parameters, start, stop))
    }
    if not firsts:
        topics = ", ".join(source.topic for source in inputs)
        where = "in the chosen --start and --duration" if job.start or job.duration else "that can be decoded"
        if any(is_tf_topic(source.topic) for source in inputs):
            where += " and has a child frame that is named in landmark_map"
        raise InputError(f"the bag has no message on {topics} {where}")
    tf, tf_static = (discovery.own_topic(name, codec.TRANSFORMS) for name in ("tf", "tf_static"))
    map_topic = discovery.map_topic()
    first_map = _first_map(bag, map_topic, start, discovery.parameters.first_map_only) if map_topic else None

    tree = FrameTree()
    tree.read_static(bag, tf_static, start)
    sensors = {source.topic: _sensor_frame(source, first[1]) for source, first in firsts.items()}
    mounted = [frame_name(mount[0]) for mount in job.mounts]
    finder = FrameFinder(discovery, tree, sensors, mounted)
    map_frame = frame_name(first_map.header.frame_id) if first_map else ""
    begin = max(time for time, _ in firsts.values())
    tree.read_moving(bag, tf, begin - SECOND, begin + SURVEY_SECONDS * SECOND)
    has_lidar = any(source.needs_map for source in inputs)
    try:
        frames = finder.find(map_frame, has_lidar)
    except InputError:  # Some frames may appear only later.
        tree.read_moving(bag, tf, bag.start, bag.end + 1)
        try:
            frames = finder.find(map_frame, has_lidar)
        except NoOdometryError:
            if not has_lidar or "use_odometry" in typed_names(job):
                raise
            discovery.set("use_odometry", False)
            discovery.notes.append(
                "The bag has no odometry, so the lidar supplied the motion (use_odometry: false)."
            )
            frames = finder.find(map_frame, has_lidar)
    parameters = discovery.parameters.updated(frames)
    if not parameters.map_file and first_map is None and has_lidar:
        raise InputError("there is no map: the bag holds none, so pass --map MAP.yaml, or a point cloud")

    base = parameters.base_frame_id
    if (
        parameters.space is SPACE
        and base in sensors.values()
        and last_part(base) not in (*USUAL_BASES, discovery.parameters.base_frame_id)
    ):
        discovery.notes.append(
            f"The poses are those of the lidar's frame, {base}, which was taken for the base."
        )
    on_board = [*sensors.values(), *_imu_frame(bag, parameters, start)]
    _check_mounts(mounted, base, tree, on_board, all(source.needs_map for source in inputs))
    robot = {frame for end in (base, *on_board) for frame in tree.chain(end)} - {parameters.odom_frame_id}
    rivals = {(parent, child) for parent, child in tree.rivals if child in robot}
    discovery.warnings += [
        f"{child} has two parents in TF: {tree.parents[child]} was used, and not {parent}."
        for parent, child in sorted(rivals)
        if parent != parameters.global_frame_id
    ]
    if parameters.use_odometry:
        discovery.warnings += _skews(bag, tf, parameters, firsts)
    static = tree.rare_mounts(base, on_board, start - SECOND, begin) | tree.static
    static |= {frame_name(mount[0]): _mount(base, mount) for mount in job.mounts}
    poses = (
        []
        if job.ignore_initialpose
        else discovery.own_topic(parameters.initial_pose_topic, codec.POSE_WITH_COVARIANCE)
    )
    return Wiring(
        parameters=parameters,
        start=start,
        stop=stop,
        lag=_lag(*min(firsts.values(), key=lambda first: first[0])),
        odometry_in_tf=tree.connected(parameters.odom_frame_id, parameters.base_frame_id),
        tf=tf,
        tf_static=tf_static,
        initialpose=poses,
        map=[map_topic] if map_topic else [],
        first_map=first_map,
        static=list(static.values()),
        rivals=rivals,
        notes=discovery.notes,
        warnings=discovery.warnings,
    )


def _first_measurement(
    bag: Bag, source: Input, parameters: Parameters, start: int, stop: int
) -> tuple[int, Any] | None:
    if source.kind == "landmark" and is_tf_topic(source.topic) and parameters.landmark_map:
        names = read_landmarks(parameters.landmark_map)
        with closing(detections(bag, source.topic, names, start, stop)) as found:
            return next(found, None)
    return first_message(bag, source.topic, start, stop)


def _check_mounts(
    mounted: list[str], base: str, tree: FrameTree, sensors: Iterable[str], all_known: bool
) -> None:
    """Refuse a --mount that would have no effect. `all_known`: whether `sensors` has every sensor's frame."""
    used = {frame for sensor in sensors for frame in takewhile(base.__ne__, tree.chain(sensor))}
    for frame in mounted:
        if frame == base or (all_known and frame not in used | set(tree.frames)):
            names = listing(sorted(used - {""}))
            raise InputError(f"--mount {frame} is not the frame of a sensor on {base}. Those are: {names}")


def _lag(time: int, message: Any) -> int:
    """Record time less stamp; 0 for a message with no stamp."""
    stamped = next(iter(getattr(message, "transforms", [message])), None)
    return time - nanoseconds(stamped.header.stamp) if stamped and hasattr(stamped, "header") else 0


def _skews(
    bag: Bag, tf: list[str], parameters: Parameters, firsts: dict[Input, tuple[int, Any]]
) -> Iterator[str]:
    """Warnings of sensors whose stamps and odometry's, recorded at one time, are over a second apart."""
    topics = [parameters.odom_topic] if parameters.odom_topic else tf
    for source, (time, message) in firsts.items():
        with closing(bag.read(topics, time, time + 2 * SECOND)) as nearby:
            lags = (
                _lag(recorded, stamped)
                for recorded, _, motion in nearby
                for stamped in getattr(motion, "transforms", [motion])
                if parameters.odom_topic or frame_name(stamped.header.frame_id) == parameters.odom_frame_id
            )
            own = _lag(time, message)
            skew = min(lags, default=own) - own  # The first few may be a backlog.
        if abs(skew) > SECOND and hasattr(message, "header"):
            yield (
                f"{source.topic} is stamped {abs(skew) / SECOND:.1f} s {'ahead of' if skew > 0 else 'behind'}"
                " the odometry recorded with it. That is harmless if one arrived late, but not if their"
                " clocks differ."
            )


def _window(job: Job, bag: Bag) -> tuple[int, int]:
    start, length = bag.start + round(job.start * SECOND), (bag.end - bag.start) / SECOND
    if start > bag.end:
        raise InputError(f"--start {job.start:g} is past the end of the bag, which lasts {length:.1f} s")
    if job.duration is None or job.duration > length:
        return start, bag.end + 1
    return start, min(start + round(job.duration * SECOND), bag.end + 1)


def _first_map(bag: Bag, topic: str, start: int, first_only: bool) -> Any:
    grid = None
    for _, _, message in () if first_only else bag.read([topic], stop=start):
        grid = message
    return grid or (first_message(bag, topic) or (0, None))[1]


def _sensor_frame(source: Input, message: Any) -> str:
    """The frame that TF must place, or nothing for a sensor that can do without."""
    if source.kind == "landmark" and message.transforms:
        return frame_name(message.transforms[0].header.frame_id)
    return frame_name(message.header.frame_id) if source.kind in ("scan", "cloud", "livox") else ""


def _imu_frame(bag: Bag, parameters: Parameters, start: int) -> list[str]:
    """One frame or none. TF need not place it."""
    is_used = parameters.space is SPACE and parameters.imu_topic
    first = first_message(bag, parameters.imu_topic, start) if is_used else None
    return [frame_name(first[1].header.frame_id)] if first else []


def _mount(base: str, mount: Mount) -> Any:
    """A geometry_msgs/TransformStamped."""
    frame, x, y, z, roll, pitch, yaw = mount
    value = se3.to_rigid((x, y, yaw, z, roll, pitch))
    rotation = SimpleNamespace(**dict(zip("xyzw", value[3:], strict=True)))
    return SimpleNamespace(
        header=SimpleNamespace(stamp=SimpleNamespace(sec=0, nanosec=0), frame_id=base),
        child_frame_id=frame_name(frame),
        transform=SimpleNamespace(translation=SimpleNamespace(x=x, y=y, z=z), rotation=rotation),
    )
