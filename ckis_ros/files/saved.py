"""The posterior on disk, so that it survives a restart."""

import json
import os
import re
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ckis_ros.errors import InputError
from ckis_ros.files.documents import read_bytes, write_atomically

FORMAT, VERSION = "ckis_ros posterior", 1
MAX_BYTES = 32 * 1024 * 1024


def default_path(namespace: str, map_key: str) -> Path:
    """A file of its own for each namespace and map, under ROS_HOME."""
    home = Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser()
    robot = quote(namespace.strip("/").replace("/", "."), safe="")
    return home / "ckis_ros" / ("-".join(filter(None, ("posterior", robot, map_key))) + ".json")


def _checksum(posterior: Any) -> int:
    return zlib.crc32(json.dumps(posterior, sort_keys=True).encode())


def write_posterior(path: Path, namespace: str, map_key: str, posterior: dict[str, Any]) -> None:
    """Save what `Localizer.export` gave. Raises OSError."""
    document = {
        "format": FORMAT,
        "version": VERSION,
        "namespace": namespace.strip("/"),
        "map": map_key,
        "checksum": _checksum(posterior),
        "posterior": posterior,
    }
    write_atomically(path, json.dumps(document).encode())
    _clear_leftovers(path)


@cache
def _clear_leftovers(path: Path) -> None:
    """Once for each file: remove the temporary files of earlier processes that were killed while saving."""
    temporary = re.compile(re.escape(f".{path.name}.") + r"[a-z0-9_]{8}")  # As mkstemp names them.
    with suppress(OSError):
        for other in path.parent.iterdir():
            if temporary.fullmatch(other.name):
                other.unlink()


def read_posterior(path: Path, namespace: str, map_key: str) -> dict[str, Any] | None:
    """What was saved, or None if there is no file. Raises InputError if it is damaged or someone else's."""
    if not os.path.exists(path):
        return None
    where = f"saved posterior {path}"
    content = read_bytes(path, "saved posterior", MAX_BYTES)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        raise InputError(f"{where} is damaged, or was written by another program") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{where} was written by another program")
    if document.get("version") != VERSION:
        raise InputError(f"{where} has format version {document.get('version')}, not {VERSION}")
    posterior = document.get("posterior")
    if not isinstance(posterior, dict) or document.get("checksum") != _checksum(posterior):
        raise InputError(f"{where} is damaged: its checksum is wrong")
    if document.get("namespace") != namespace.strip("/"):
        raise InputError(f"{where} belongs to another namespace")
    if document.get("map") != map_key:
        raise InputError(f"{where} belongs to another map")
    return posterior
