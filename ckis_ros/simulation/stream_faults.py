"""Faults of odometry, mounts and timing, made by editing a stream of records, real or simulated.

The messages that go in are left as they were. Options are keywords, for `functools.partial`.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator

from ckis_ros.geometry import rigid
from ckis_ros.geometry.rigid import Rigid
from ckis_ros.geometry.se2 import Pose
from ckis_ros.simulation import messages
from ckis_ros.simulation.messages import ODOM_FRAME, Message, Record

StreamEdit = Callable[[Iterable[Record]], Iterator[Record]]

MOUNT_ERROR: Pose = (0.06, 0.0, math.radians(3))


def _is_odometry(link: Message) -> bool:
    return link.header.frame_id.lstrip("/") == ODOM_FRAME


def _edit_odometry(
    records: Iterable[Record], edit: Callable[[float, Message], Message | None]
) -> Iterator[Record]:
    """`edit` takes the time and odom→base, and gives what to send instead. The topic /odom is left out."""
    for record in records:
        if record.topic == "/tf":
            links = [
                edit(record.time, one) if _is_odometry(one) else one for one in record.message.transforms
            ]
            if kept := [link for link in links if link is not None]:
                yield record._replace(message=Message(transforms=kept))
        elif record.topic != "/odom":
            yield record


def no_odometry(records: Iterable[Record]) -> Iterator[Record]:
    return _edit_odometry(records, lambda time, link: None)


def stalls(records: Iterable[Record], *, period: float = 15.0, duration: float = 0.8) -> Iterator[Record]:
    """For the last `duration` seconds of each `period`, odometry repeats itself. Then it catches up."""
    held: Rigid | None = None

    def edit(time: float, link: Message) -> Message:
        nonlocal held
        if held is None or time % period < period - duration:
            held = messages.placement_of(link)
        return messages.placed(link, held)

    return _edit_odometry(records, edit)


def late_odometry(records: Iterable[Record], *, delay: float = 0.12) -> Iterator[Record]:
    """Odometry is stamped `delay` seconds after it held."""

    def edit(time: float, link: Message) -> Message:
        header = messages.delayed(link.header, delay)
        return Message(header=header, child_frame_id=link.child_frame_id, transform=link.transform)

    return _edit_odometry(records, edit)


def height_drift(records: Iterable[Record], *, speed: float = 0.05) -> Iterator[Record]:
    """Odometry's z climbs at `speed` m/s, as that of a filter in 3-D does with nothing to hold it."""

    def edit(time: float, link: Message) -> Message:
        lift = rigid.from_planar((0.0, 0.0, 0.0), speed * time)
        return messages.placed(link, rigid.multiply(lift, messages.placement_of(link)))

    return _edit_odometry(records, edit)


def bad_mount(records: Iterable[Record], *, error: Pose = MOUNT_ERROR) -> Iterator[Record]:
    """/tf_static gives each sensor's x, y and yaw as the true ones plus `error`."""

    def edit(link: Message) -> Message:
        x, y, z, qx, qy, qz, qw = messages.placement_of(link)
        shifted = rigid.from_planar((x + error[0], y + error[1], error[2]), z)
        return messages.placed(link, rigid.multiply(shifted, (0.0, 0.0, 0.0, qx, qy, qz, qw)))

    for record in records:
        if record.topic == "/tf_static":
            parents = {link.header.frame_id for link in record.message.transforms}
            links = [one if one.child_frame_id in parents else edit(one) for one in record.message.transforms]
            record = record._replace(message=Message(transforms=links))
        yield record


def inserted(records: Iterable[Record], *, extra: Record) -> Iterator[Record]:
    return heapq.merge(records, [extra], key=lambda record: record.time)


def late_scan(records: Iterable[Record], *, at: float, delay: float) -> Iterator[Record]:
    """The first scan that is due from `at` seconds arrives `delay` seconds late."""
    rest = iter(records)
    for record in rest:
        if record.topic == "/scan" and record.time >= at:
            yield from inserted(rest, extra=record._replace(time=record.time + delay))
            return
        yield record


#: The faults that are tried on whole real runs.
STREAM_FAULTS: dict[str, StreamEdit] = {
    "stalls": stalls,
    "no_odometry": no_odometry,
    "late_odometry": late_odometry,
    "bad_mount": bad_mount,
}
