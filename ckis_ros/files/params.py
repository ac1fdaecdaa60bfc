"""ROS 2 parameter files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ckis_ros.errors import InputError
from ckis_ros.files.documents import Warn, ignore, read_yaml

#: Parameters that hold a path, which is relative to the file that gives it.
PATH_PARAMETERS = ("landmark_map", "map_file")

_MARKER = "ros__parameters"
_WILDCARDS = {"*", "**"}

Name = tuple[str, ...]  # A node's full name, split at its slashes.


def read_params(
    path: str | Path,
    node: str = "amcl",
    namespace: str | None = None,
    required: bool = True,
    warn: Warn = ignore,
) -> dict[str, Any]:
    """The parameters that a file gives to a node, by dotted name. Scalars are text, for `Parameters` to type.

    A section that names the node overrides a wildcard. A section with no namespace applies in every
    namespace, as it does under Nav2's launch files. With `namespace` None, the file's only one is taken.
    A file with no section for the node is an error if `required`.
    """
    path = Path(path).expanduser()
    where = f"params file {path}"
    document = read_yaml(path, "params file", warn=warn)
    sections = list(_sections(document, (), where))
    if not sections:
        raise InputError(f"{where} has no `{_MARKER}:` (two underscores) indented under `{node}:`")
    _check_indentation(document, sections, node, where)
    ours = [(name, values) for name, values in sections if name and name[-1] in (node, *_WILDCARDS)]
    space = _split(namespace) if namespace is not None else _only_namespace([n for n, _ in ours], node, where)
    ours = [(name, values) for name, values in ours if name == (node,) or _matches(name, (*space, node))]
    if required and not ours:
        found = ", ".join("/".join(name) or "no node name" for name, _ in sections)
        raise InputError(
            f"{where} has no section for `{'/'.join((*space, node))}` or `/**`, only {found:.300}"
        )
    used = {name for name, _ in ours}
    unused = ["/".join(name) or "a nameless one" for name, _ in sections if name not in used]
    if used and unused and all(name[-1] != node for name in used):
        warn(f"The {where} has no `{node}:`, so its wildcards were used and not {', '.join(unused):.200}.")
    elif namespace is None and (twins := [name for name in unused if name.endswith(f"/{node}")]):
        warn(f"The {where} also has {', '.join(twins):.200}, which applies only in its own namespace.")

    parameters: dict[str, Any] = {}
    for _, values in sorted(ours, key=lambda section: sum(part not in _WILDCARDS for part in section[0])):
        parameters.update(_flatten(values, ""))
    for key in PATH_PARAMETERS:
        if (value := parameters.get(key)) and isinstance(value, str) and not value.startswith("$("):
            parameters[key] = str(path.absolute().parent / Path(value).expanduser())
    return parameters


def _split(name: str) -> Name:
    return tuple(part for part in name.split("/") if part)


def _sections(tree: dict[str, Any], name: Name, where: str) -> Iterator[tuple[Name, dict[str, Any]]]:
    for key, value in tree.items():
        if key == _MARKER:
            if value and not isinstance(value, dict):
                raise InputError(f"{where}: `{_MARKER}` of {'/'.join(name)} must hold `name: value` lines")
            if not value and len(tree) > 1:
                raise InputError(f"{where}: indent the parameters of {'/'.join(name)} under `{_MARKER}:`")
            yield name, value or {}
        elif isinstance(value, dict):
            yield from _sections(value, name + _split(key), where)


def _check_indentation(
    document: dict[str, Any], sections: list[tuple[Name, dict[str, Any]]], node: str, where: str
) -> None:
    """Refuse values that may be meant for the node, and would not reach it."""
    given = {(key, str(value)) for _, values in sections for key, value in _flatten(values, "")}
    for key, _ in given:
        if f".{node}.{_MARKER}." in f".{key}":
            raise InputError(f"{where}: `{node}:` is indented under another node's `{_MARKER}:`")
    others = {name for name, _ in sections if name and name[-1] not in (node, *_WILDCARDS)}
    for name, key, value in _outside_sections(document, ()):
        # A block that only holds an anchor is in use if an alias has copied it into a section.
        is_copied = isinstance(value, dict) and all((k, str(v)) in given for k, v in _flatten(value, ""))
        if value and name not in others and not is_copied:
            place = f" of {'/'.join(name)}" if name else ""
            raise InputError(f"{where}: `{key}`{place} is outside `{_MARKER}:`; indent it under that")


def _outside_sections(tree: dict[str, Any], name: Name) -> Iterator[tuple[Name, str, Any]]:
    """Each key that neither is in a section nor leads to one: the name above it, the key and its value."""
    for key, value in tree.items():
        if isinstance(value, dict) and key != _MARKER and any(_sections(value, (), "")):
            yield from _outside_sections(value, name + _split(key))
        elif key != _MARKER:
            yield name, key, value


def _only_namespace(names: list[Name], node: str, where: str) -> Name:
    spaces = {name[:-1] for name in names if not _WILDCARDS & set(name[:-1]) and name != ("**",)}
    if len(spaces) > 1 and () not in spaces:
        listed = ", ".join(sorted("/" + "/".join(space) for space in spaces))
        raise InputError(f"{where} has `{node}` in several namespaces ({listed}): choose one")
    if not spaces and ("*", node) in names:
        return ("*",)
    return min(spaces, default=())


def _matches(pattern: Name, name: Name) -> bool:
    """ROS 2's wildcards: `*` is one part of a name, and `**` any number."""
    reached = {0}
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached, default=len(name) + 1), len(name) + 1))
        else:
            reached = {i + 1 for i in reached if i < len(name) and part in ("*", name[i])}
    return len(name) in reached


def _flatten(tree: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
