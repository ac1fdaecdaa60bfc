"""The configured inputs, and whether each is alive."""

from collections import deque

from ckis_ros.errors import InputError
from ckis_ros.geometry.space import SPACE, PoseSpace
from ckis_ros.localization.filter.layout import StateLayout
from ckis_ros.localization.motion.calibration import ODOMETRY
from ckis_ros.localization.settings import Extra
from ckis_ros.pipeline.channels.repeats import Reading, RepeatDetector
from ckis_ros.pipeline.inputs.adapter import Adapter
from ckis_ros.pipeline.inputs.custom import CustomAdapter, load_model
from ckis_ros.pipeline.inputs.registry import KINDS
from ckis_ros.pipeline.parameters.table import TABLE
from ckis_ros.pipeline.parameters.values import Parameters
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import SECOND, Input

PERIODS_OF_GRACE = 3
MAX_GRACE = 60.0  #: Seconds.


def _adapter_class(name: str, kind: str, parameters: Parameters) -> type[Adapter]:
    if KINDS[kind] is CustomAdapter:
        return load_model(name, parameters.get(f"{name}_model", ""))
    return KINDS[kind]


def list_inputs(parameters: Parameters) -> tuple[Input, ...]:
    """The topics of measurements that these parameters ask for. Raises InputError if there are none."""
    topics = parameters.input_topics()
    if parameters.space is SPACE and not any(KINDS[given.kind].needs_map for given in topics):
        raise InputError(
            "map_file is a point cloud, so a 3-D lidar is needed: set cloud0 or livox0 to its topic"
        )
    if not topics:
        raise InputError("there is no input: set scan_topic, or one of " + ", ".join(f"{k}0" for k in KINDS))
    others = [given.kind for given in topics if given.kind != "scan"]
    scan_is_spare = bool(others) if parameters.use_odometry else any(KINDS[k].needs_map for k in others)
    inputs = []
    for given in topics:
        adapter = _adapter_class(given.name, given.kind, parameters)
        optional = scan_is_spare and given.name == "scan0" and given.topic == TABLE["scan_topic"].default
        inputs.append(
            Input(given.name, given.kind, given.topic, adapter.message_type, adapter.needs_map, optional)
        )
    if not (parameters.use_odometry or any(source.needs_map for source in inputs)):
        raise InputError(
            "use_odometry is false, so a lidar has to supply the motion, but there is none: "
            "set scan_topic or cloud0, or give the robot odometry"
        )
    return tuple(inputs)


class Channel:
    """One input at run time: its adapter, and whether it is alive. Stamps are nanoseconds."""

    def __init__(self, source: Input, parameters: Parameters, drops: DropLog) -> None:
        self.input, self.name = source, source.name
        self.adapter = _adapter_class(source.name, source.kind, parameters)(source.name, parameters)
        self.is_custom = KINDS[source.kind] is CustomAdapter  #: Whether it runs the user's own code.
        self.label = f"{source.name} ({source.topic})"
        self.heard = False  #: Whether any message has come.
        self.lack = ""  #: What its last message lacked, in words that follow "waiting for".
        self.used: int | None = None  #: The stamp of its newest usable measurement.
        self.repeats = RepeatDetector(parameters.space)
        self._drops = drops
        self._arrived = 0  # When it last showed life, by the clock: a sensor that lags is not silent.
        self._last_source = ""  # Which of its sensors did so.
        self._intervals: deque[int] = deque(maxlen=8)

    def mark_alive(self, source: str, stamp: int, now: int, reading: Reading) -> None:
        """One of its sensors works. Only new values tell how often it measures."""
        self._arrived, self._last_source = now if now > stamp else stamp, source
        if self.used is None:
            self.used = stamp
        elif stamp > self.used and reading is not Reading.OUTDATED:
            if reading is Reading.NEW:
                self._intervals.append(stamp - self.used)
            self.used = stamp

    def mark_frozen(self, source: str) -> None:
        """One of its sensors has frozen, so that sensor's repeats were no sign of life after all."""
        if source == self._last_source and self.used is not None:
            self._arrived = self.used
        why = "repeats the same values under fresh stamps"
        if self.adapter.parameters.use_odometry:
            why += " while odometry says that the robot moves"
        self.lack = f"new values on {self.label}, which has frozen: it {why}"
        self.drop("frozen", f"its sensor {source.partition(':')[2]!r:.80} has frozen: it {why}")

    def normal_silence(self, timeout: float) -> float:
        """In seconds. One long gap is an outage; two are the sensor's habit."""
        habit = sorted(self._intervals)[-2:][0] / SECOND if self._intervals else 0.0
        return max(timeout, min(PERIODS_OF_GRACE * habit, MAX_GRACE))

    def is_alive(self, now: int, timeout: float, since: int | None = None) -> bool:
        """Whether a usable measurement came recently. One that has given none is timed from `since`."""
        last = since if self.used is None else self._arrived
        if last is None:
            return False
        age = (now - last) / SECOND
        return age <= timeout or age <= self.normal_silence(timeout)

    def has_other_sensor(self, source: str, now: int, timeout: float) -> bool:
        """Whether it is alive through another sensor on its topic, such as another anchor."""
        return source != self._last_source and self.is_alive(now, timeout)

    def drop(self, cause: str, why: str) -> None:
        self._drops.drop(cause, f"a message on {self.label}", why, self.name)

    def reject(self, error: Exception) -> None:
        """Count a message that is malformed (an InputError), or on which the user's own code raised."""
        why = str(error) if isinstance(error, InputError) else repr(error)
        self.lack = f"usable messages on {self.label}: {why}"
        self.drop("malformed" if isinstance(error, InputError) else "error", why)

    def restart(self) -> None:
        """Forget every stamp."""
        self.used, self.lack = None, ""
        self.repeats.clear()


def share_extras(channels: list[Channel], space: PoseSpace, use_odometry: bool) -> tuple[Extra, ...]:
    """The state's dimensions beyond the pose. Tells each adapter its columns."""
    extras = {extra.name: extra for channel in channels for extra in channel.adapter.extras}
    layout = StateLayout(space, tuple(extras.values()))
    for channel in channels:
        channel.adapter.columns = layout.columns(channel.adapter.extras)
    calibrates = use_odometry and space is not SPACE and not all(one.input.needs_map for one in channels)
    return (*extras.values(), *(ODOMETRY if calibrates else ()))
