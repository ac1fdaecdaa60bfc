"""The positions of anchors and landmarks, as a CSV file of `name,x,y[,z]`."""

import csv
import io
import math
import re
from collections.abc import Iterator
from pathlib import Path

from ckis_ros.errors import InputError
from ckis_ros.files.documents import read_text, to_number

MAX_BYTES = 16 * 1024 * 1024

#: x, y and z in metres in the map frame. z is None where the file gives none.
Position = tuple[float, float, float | None]

_NAME_HEADINGS = ("name", "id", "anchor", "landmark", "tag", "label", "frame", "frame_id")
_METRES = re.compile(r"[\s_]*[(\[]?\s*\b(m|metres|meters)[)\]]?$|_m$")
_COORDINATE = re.compile(
    r"(?:(?:pos|position|coord|coordinate|map)[ _.-]?)?([xyz])(?:[ _.-]?(?:pos|coord)[a-z]*)?"
)
_HEIGHT = re.compile(r"(?<![a-z])(z|height|alt|altitude|elev|elevation)(?![a-z])")
_NOT_HEIGHT = re.compile(r"(?<![a-z])(yaw|theta|heading|angle|size|id|no|number)(?![a-z])")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

Row = tuple[int, list[str]]  # A line number and its cells.


def read_landmarks(path: str | Path) -> dict[str, Position]:
    """Positions by name. Raises InputError.

    Cells are separated by commas, semicolons or tabs. A header is optional; with one, columns may come in any
    order, among others, and below a title. Empty rows, comments and a total are skipped. A comment
    opens with `#`, but `#1,5,6` is a landmark: with a position in it, a comment needs a space after the `#`.
    """
    path = Path(path).expanduser()
    where = f"landmark map {path}"
    delimiter, columns, rows = _table(read_text(path, "landmark map", MAX_BYTES), where)
    numbers = [cells[i] for _, cells in rows for i in columns[1:] if i < len(cells)]
    decimal_comma = not any("." in text for text in numbers) and (
        delimiter == ";" or any("," in text and not _GROUPED.fullmatch(text) for text in numbers)
    )

    def number(line: int, axis: str, text: str) -> float:
        value = to_number(text.replace(",", ".") if decimal_comma else text)
        if not abs(value) < 1e8:
            raise InputError(
                f"{where}, line {line}: {axis} must be metres, written as 1234.5, not {text!r:.40}"
            )
        return value

    def is_total(name: str, x: str, y: str) -> bool:
        if name.lower() not in ("total", "sum"):
            return False
        sums = [sum(position[axis] or 0.0 for position in landmarks.values()) for axis in (0, 1)]
        stated = [to_number(text.replace(",", ".") if decimal_comma else text) for text in (x, y)]
        return not any(abs(a - b) > 0.5 for a, b in zip(sums, stated, strict=True))

    landmarks: dict[str, Position] = {}
    for line, cells in rows:
        name, x, y, z = [cells[i] if i < len(cells) else "" for i in columns] + [""] * (4 - len(columns))
        name = name.lstrip("/")
        if not landmarks and all(
            _METRES.fullmatch(unit) or (unit == "-" and name in "-") for unit in (x, y, z or x)
        ):
            continue  # A row of units.
        if line == rows[-1][0] and is_total(name, x, y):
            continue
        if not name:
            raise InputError(f"{where}, line {line}: the row {','.join(cells)!r:.60} has no name")
        position = (number(line, "x", x), number(line, "y", y), number(line, "z", z) if z else None)
        if landmarks.setdefault(name, position) != position:
            raise InputError(f"{where}, line {line}: {name!r} is listed twice, at different positions")
    if not landmarks:
        raise InputError(f"{where} lists no landmarks")
    return landmarks


def _rows(text: str, delimiter: str, where: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if any(re.search(rf"\n.*{delimiter} ?[-\d.,]+{delimiter} ?[-\d]", cell[:1000]) for cell in cells):
                raise InputError(
                    f"{where}: a quotation mark that is not closed hides rows up to line {reader.line_num}"
                )
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{where}, line {reader.line_num}: {error}") from None


def _is_number(cells: list[str], column: int) -> bool:
    return column < len(cells) and math.isfinite(to_number(cells[column].replace(",", ".")))


def _headings(cells: list[str]) -> list[str]:
    """In lower case and without the unit. A coordinate such as `pos_z` is its letter alone."""
    plain = (_METRES.sub("", cell[:40].lower().lstrip("# ")) for cell in cells)
    return [axis[1] if (axis := _COORDINATE.fullmatch(heading)) else heading for heading in plain]


def _header_columns(cells: list[str], where: str) -> list[int] | None:
    """The columns of name, x, y and perhaps z, if this row is a header."""
    headings = _headings(cells)
    if "x" not in headings or "y" not in headings:
        return None
    if twice := next((axis for axis in "xyz" if headings.count(axis) > 1), None):
        raise InputError(f"{where} has two columns for {twice}: rename the one that is not in the map frame")
    axes = [headings.index(axis) for axis in "xyz" if axis in headings]
    names = [headings.index(heading) for heading in _NAME_HEADINGS if heading in headings]
    names += [i for i, heading in enumerate(headings) if set(re.split(r"[ _]", heading)) & {*_NAME_HEADINGS}]
    names += [i for i, heading in enumerate(headings) if heading and i not in axes]
    return [names[0] if names else 0, *axes] if names or 0 not in axes else None


def _check_height(header: list[str], columns: list[int], data: list[Row], where: str) -> None:
    """With no z, refuse a column that may hold the height: by its name, or by numbers where z would be."""
    for i, heading in enumerate(_headings(header)):
        in_place = i == columns[2] + 1 and not _NOT_HEIGHT.search(heading)
        if i not in columns and (
            _HEIGHT.search(heading) or (in_place and any(_is_number(cells, i) for _, cells in data))
        ):
            raise InputError(
                f"{where} has a column {heading!r} but none named z: give the height in the map in metres"
                " under z, or add an empty column z"
            )


def _without_comments(rows: list[Row], columns: list[int], where: str) -> Iterator[Row]:
    for line, cells in rows:
        if not cells[0].startswith("#"):
            yield line, cells
        elif cells[0][1:2].strip() and any(_is_number(cells, i) for i in columns[1:3]):
            if columns[0] != 0:
                raise InputError(
                    f"{where}, line {line}: {cells[0]!r:.40} may open a comment or a landmark; put a space"
                    " after the # to leave the row out, or else remove the #"
                )
            yield line, cells


def _table(text: str, where: str) -> tuple[str, list[int], list[Row]]:
    """The delimiter, the columns of name, x, y and perhaps z, and the rows of data."""
    for headed in (True, False):
        for delimiter in ";\t,":
            if delimiter not in text:
                continue
            rows = list(_rows(text, delimiter, where))
            if headed:
                headers = ((line, cells, _header_columns(cells, where)) for line, cells in rows[:50])
                start, header, columns = next((row for row in headers if row[2]), (0, [], None))
            else:
                start, header, columns = 0, ["name", "x", "y", "z"], [0, 1, 2, 3]
            if columns is None:
                continue
            data = list(_without_comments([row for row in rows if row[1] != header], columns, where))
            if not headed and not (data and len(data[0][1]) > 2 and _is_number(data[0][1], 1)):
                continue
            for line, cells in data:
                if line < start and all(_is_number(cells, i) for i in columns[1:3]):
                    raise InputError(f"{where}, line {line}: a landmark is above the header, in line {start}")
                if line > start and len(cells) > len(header):
                    raise InputError(
                        f"{where}, line {line}: {len(cells)} cells under {len(header)} columns; "
                        "name every column, and write decimals with a point"
                    )
            data = [(line, cells) for line, cells in data if line > start]
            if len(columns) == 3:
                _check_height(header, columns, data, where)
            return delimiter, columns, data
    raise InputError(f"{where} needs the columns name,x,y and optionally z, in metres")
