"""A hash of all the source that can end up in a module's compiled code."""

import hashlib
import re
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]

# Imports at the top level, which are the only ones that compiled code can use. Parsing each file would
# slow every start down.
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_COMMENT = re.compile(r"#.*")


@cache
def fingerprint(file: Path) -> bytes:
    """Of a source file, and of every module of this package that it imports, directly or not."""
    reached = [file]
    for source in reached:
        reached += [other for other in _read(source)[1] if other not in reached]
    return hashlib.sha256(b"".join(_read(source)[0] for source in reached)).digest()


@cache
def _read(file: Path) -> tuple[bytes, list[Path]]:
    """A file's hash, and the files of this package that it imports."""
    source = file.read_bytes()
    imported = []
    for origin, names in _IMPORT.findall(_COMMENT.sub("", source.decode())):
        dots = len(origin) - len(origin.lstrip("."))
        root = file.parents[dots - 1] if dots else PACKAGE.parent
        # In `from x import y`, y is either a module or a name in x.
        for module in (origin, *(f"{origin}.{name}" for name in re.findall(r"[\w.]+", names))):
            parts = [part for part in module.split(".") if part]
            if dots or parts[:1] == [PACKAGE.name]:
                path = root.joinpath(*parts)
                imported += [one for one in (path.with_suffix(".py"), path / "__init__.py") if one.is_file()]
    return hashlib.sha256(source).digest(), imported
