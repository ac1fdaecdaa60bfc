"""Reading and writing whole files, with errors that name the file and the line."""

import math
import os
import re
import tempfile
from collections.abc import Callable
from copy import deepcopy
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ckis_ros.errors import InputError

MAX_YAML_BYTES = 256 * 1024
MAX_YAML_VALUES = 100_000  #: With aliases expanded.
MAX_YAML_CHARACTERS = 10_000_000  #: Likewise.
MAX_YAML_DEPTH = 50
MAX_YAML_KEY = 256  #: Characters. A parameter's full name repeats every key above it.

Warn = Callable[[str], object]  #: Is told, in a sentence, of each part of a file that has no effect.


def ignore(warning: str) -> None:
    """The `Warn` of a caller with nobody to tell."""


def read_bytes(path: Path, what: str, limit: int) -> bytes:
    """The content of a file of at most `limit` bytes. `what` names its role in errors."""
    try:
        size = path.stat().st_size  # 0 for a pipe, whose length only reading tells.
        with path.open("rb") as file:
            content = file.read(-1 if size else limit + 1) if size <= limit else None
    except OSError as error:
        raise InputError(f"cannot read {what} {path}: {error.strerror}") from None
    if content is None or len(content) > limit:
        raise InputError(f"{what} {path} is over the limit of {limit // 1024:,} KiB")
    return content


def read_text(path: Path, what: str, limit: int) -> str:
    try:
        return read_bytes(path, what, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{what} {path}, line {line}, is not UTF-8 text: save it as UTF-8 (in Excel, as "CSV UTF-8")'
        ) from None


def read_yaml(path: Path, what: str, first_wins: bool = False, warn: Warn = ignore) -> dict[str, Any]:
    """A YAML file whose top level is a mapping, as `parse_yaml` gives it."""
    document = parse_yaml(read_bytes(path, what, MAX_YAML_BYTES), f"{what} {path}", first_wins, warn)
    if not isinstance(document, dict):
        raise InputError(f"{what} {path} " + ("has no `key: value` lines" if document else "is empty"))
    return document


def parse_yaml(source: bytes | str, where: str, first_wins: bool = False, warn: Warn = ignore) -> Any:
    """Nested dicts and lists whose scalars are all left as text.

    ROS's parsers convert a scalar to the type that is asked for, so `5e-2`, `-nan` and `on` mean what their
    key needs. Callers here do likewise. Repeated sections are merged. Of repeated keys the last wins, as in a
    params file, or the first, as in a map server, and `warn` is told.
    """
    try:
        roots = [root for root in _Builder(source, where, first_wins, warn).documents() if root != ""]
    except RecursionError:
        raise InputError(f"{where} is nested too deeply") from None
    except yaml.YAMLError as error:
        content = source if isinstance(source, bytes) else source.encode()
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it is not UTF-8 text"
        hint = " (indent with spaces, not tabs)" if re.search(rb"(?m)^ *\t", content) else ""
        if "\N{NO-BREAK SPACE}".encode() in content:
            hint += " (it holds no-break spaces, as pasted text does: retype them)"
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{where}{line} is not valid YAML: {problem}{hint}") from None
    if len(roots) > 1:
        raise InputError(f"{where} holds {len(roots)} YAML documents: remove the `---` between them")
    return roots[0] if roots else ""


class _Anchored(NamedTuple):
    """What an alias stands for, and how much that holds."""

    value: Any
    values: int
    characters: int


class _Builder:
    """Builds values from the events of libyaml, ROS 2's own parser, and stops at once at a limit."""

    def __init__(self, source: bytes | str, where: str, first_wins: bool, warn: Warn) -> None:
        self._events = yaml.parse(source, yaml.CBaseLoader)
        self._where, self._first_wins, self._warn = where, first_wins, warn
        self._values = self._characters = 0
        self._anchors: dict[str, _Anchored] = {}

    def documents(self) -> list[Any]:
        return [self._value(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]

    def _fault(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self._where}, line {event.start_mark.line + 1}: {problem}")

    def _value(self, event: Any, depth: int) -> Any:
        if depth > MAX_YAML_DEPTH:
            raise self._fault(event, f"it is nested too deeply; the limit is {MAX_YAML_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            if (anchored := self._anchors.get(event.anchor)) is None:
                raise self._fault(
                    event, f"the alias *{event.anchor} is not defined above, or refers to itself"
                )
            self._count(anchored.values, anchored.characters)
            return deepcopy(anchored.value)
        values, characters = self._values, self._characters
        self._count(1, len(getattr(event, "value", "")))
        if isinstance(event, yaml.ScalarEvent):
            value: Any = event.value
        else:
            inner = takewhile(lambda each: not isinstance(each, yaml.CollectionEndEvent), self._events)
            value = [self._value(each, depth + 1) for each in inner]
            if isinstance(event, yaml.MappingStartEvent):
                value = self._mapping(event, value)
        if event.anchor:
            held = (self._values - values, self._characters - characters)
            self._anchors[event.anchor] = _Anchored(deepcopy(value), *held)
        return value

    def _count(self, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_YAML_VALUES:
            raise InputError(f"{self._where} expands to over {MAX_YAML_VALUES:,} values, the limit")
        if self._characters > MAX_YAML_CHARACTERS:
            raise InputError(f"{self._where} expands to over {MAX_YAML_CHARACTERS:,} characters, the limit")

    def _mapping(self, event: Any, items: list[Any]) -> dict[str, Any]:
        """`items` are keys and values in turn."""
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        pairs = list(zip(items[::2], items[1::2], strict=True))
        for key, value in pairs[::-1] if self._first_wins else pairs:
            if not isinstance(key, str) or len(key) > MAX_YAML_KEY:
                raise self._fault(event, f"a key must be plain text of up to {MAX_YAML_KEY} characters")
            if key != "<<":
                for name in _merge(own, {key.strip(): value}):
                    winner = "first" if self._first_wins else "last"
                    self._warn(f"The {self._where} gives {name} two values: the {winner} was used.")
                continue
            for parent in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(parent, dict):
                    raise self._fault(event, "`<<` takes an alias of a section, such as *defaults")
                _merge(inherited, parent)
        _merge(inherited, own)
        return inherited


def _merge(target: dict[str, Any], source: dict[str, Any]) -> list[str]:
    """Returns the keys, at any depth, whose values were replaced by different ones."""
    replaced = []
    for key, value in source.items():
        if isinstance(value, dict) and isinstance(target.get(key), dict):
            replaced += _merge(target[key], value)
            continue
        if target.get(key, value) != value:
            replaced.append(key)
        target[key] = value
    return replaced


def to_number(value: Any) -> float:
    """A number, or the number that text spells; NaN for anything else."""
    if isinstance(value, str):
        value = value.replace("\N{MINUS SIGN}", "-").lower().replace(".inf", "inf")
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def to_bool(value: Any) -> bool | None:
    """The truth value that ROS's YAML parsers would read, or None."""
    text = str(value).strip().lower()
    if text in ("true", "yes", "y", "on", "1"):
        return True
    return False if text in ("false", "no", "n", "off", "0") else None


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file so that a crash or a power loss leaves either the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
