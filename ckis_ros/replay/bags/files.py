"""Which files make up a bag, and which reader each one needs."""

import re
from collections.abc import Iterable
from pathlib import Path

from ckis_ros.errors import InputError
from ckis_ros.files.documents import parse_yaml, read_bytes
from ckis_ros.replay.bags import mcap, ros1, sqlite
from ckis_ros.replay.bags.storage import Storage
from ckis_ros.replay.bags.unpacking import MIB, ZSTD_MAGIC, unpack_file

_STORAGE_NAME = re.compile(r"(?!\.)(.*?)((?:_?\d{4}(?:-\d\d){5})?_\d+)?\.(db3|mcap|bag)(\.zstd|\.active)?")

# As rosbag2 names its files after Kilted: 0_name_2026_01_31-12_00_00.mcap, each with its own time.
_COUNTER_FIRST = re.compile(
    r"(?P<counter>\d+)_(?P<name>.*)_\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d\.(?P<format>db3|mcap)"
)


def storage_files(path: Path) -> tuple[list[Path], list[str]]:
    """The files of the bag at `path`, and what is wrong with the set, in sentences."""
    if not path.exists():
        raise InputError(f"the bag {path} does not exist")
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.is_dir():
        return [path], []
    present = {file.name: file for file in sorted(path.iterdir()) if _STORAGE_NAME.fullmatch(file.name)}
    # rosbag2 leaves the plain file beside the compressed one while it compresses, and after it has played.
    present = {name.removesuffix(".zstd"): file for name, file in reversed(present.items())}
    listed = [Path(name).name.removesuffix(".zstd") for name in _listed_files(path / "metadata.yaml")]
    if any(name in present for name in listed):
        missing = [name for name in listed if name not in present]
        problems = [f"{name} is listed in metadata.yaml but missing." for name in missing]
        recordings = {_recording(name) for name in listed}
        unlisted = sorted(name for name in present.keys() - set(listed) if _recording(name) in recordings)
        if _starts_twice(listed + unlisted):
            problems += [f"{name} is not listed in metadata.yaml, and was left out." for name in unlisted]
            unlisted = []
        problems += [f"{name} is not listed in metadata.yaml, and was read too." for name in unlisted]
        return [present[name] for name in listed + unlisted if name in present], problems
    if not present:
        inner = sorted(file.parent for file in path.glob("*/metadata.yaml"))
        hint = f"; did you mean {' or '.join(map(str, inner[:5]))}?" if inner else ""
        raise InputError(f"{path} holds no .mcap, .db3 or .bag file{hint}")
    if len(set(map(_recording, present))) > 1 or _starts_twice(present):
        raise InputError(f"{path} holds several bags; name one of them: {', '.join(sorted(present))}")
    files = sorted(present.values(), key=lambda file: (len(file.name), file.name))
    if listed or ".bag" in files[0].suffixes:
        return files, []
    return files, ["metadata.yaml is missing or unreadable, as after a recording that was cut short."]


def _recording(name: str) -> str:
    """What the names of one split bag's files have in common."""
    if parts := _COUNTER_FIRST.match(name):
        return f"N_{parts['name']}_TIME.{parts['format']}"
    return _STORAGE_NAME.sub(r"\1.\3", name)


def _starts_twice(names: Iterable[str]) -> bool:
    """Whether a counter repeats, which alone tells two recordings of one name apart."""
    counters = [parts["counter"] for name in names if (parts := _COUNTER_FIRST.match(name))]
    return len(set(counters)) < len(counters)


def _listed_files(metadata: Path) -> list[str]:
    try:
        document = parse_yaml(read_bytes(metadata, "metadata", 16 * MIB), metadata.name)
        return [str(name) for name in document["rosbag2_bagfile_information"]["relative_file_paths"]]
    except (InputError, LookupError, TypeError):
        return []


def open_storage(path: Path, scratch: Path) -> Storage:
    """The reader for a file, by its content. A compressed file is unpacked into `scratch`."""
    with path.open("rb") as file:
        magic = file.read(32)
    if magic.startswith(ros1.MAGIC):
        return ros1.Ros1Storage(path)
    if magic.startswith(mcap.MAGIC):
        return mcap.McapStorage(path)
    if magic.startswith(sqlite.MAGIC):
        return sqlite.open_sqlite(path, scratch)
    if magic.startswith(ZSTD_MAGIC) and path.parent != scratch:
        return open_storage(unpack_file(path, scratch / path.stem), scratch)
    if magic.startswith((b"#ROSRECORD V", b"#ROSLOG V")):
        version = magic.splitlines()[0].decode(errors="replace")
        raise InputError(f"its format, {version}, is obsolete; convert it with ROS 1's `rosbag fix`")
    raise InputError("it is not a ROS 1 bag, an MCAP file or a sqlite3 file" if magic else "it is empty")
