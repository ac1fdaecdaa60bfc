"""The vertices of a PLY file, whether it holds a cloud or a mesh."""

import os
from collections import deque
from dataclasses import dataclass, field
from itertools import islice
from typing import BinaryIO, Literal

import numpy as np

from ckis_ros.errors import InputError
from ckis_ros.files.clouds import records
from ckis_ros.files.clouds.records import Field, Points

_BYTE_ORDERS = {"ascii": "<", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"float": "f4", "double": "f8", "float32": "f4", "float64": "f8"},
    **{f"{kind}{8 * size}": f"{kind[0]}{size}" for kind in ("int", "uint") for size in (1, 2, 4, 8)},
}


@dataclass
class _Element:
    name: str
    total: int
    fields: list[Field] = field(default_factory=list)  #: Of a list, the field is its length.
    item_sizes: dict[int, int] = field(default_factory=dict)  #: Of each list, by its index among the fields.


def read(file: BinaryIO) -> Points:
    encoding, elements = _header(file)
    names = [element.name for element in elements]
    if "vertex" not in names:
        raise InputError("it has no points: its header has no `element vertex`")
    *earlier, vertices = elements[: names.index("vertex") + 1]
    records.check_total(vertices.total)
    last_axis = max(records.find_xyz(vertices.fields))
    if any(encoding != "ascii" or index <= last_axis for index in vertices.item_sizes):
        raise InputError("its vertices have a list property: save it again without, as CloudCompare does")
    if encoding == "ascii":
        lines = sum(element.total for element in earlier if element.fields)
        deque(islice(records.data_lines(file), min(lines, records.bytes_left(file))), maxlen=0)
        return records.text_points(file, vertices.total, vertices.fields)
    for element in earlier:
        _skip_binary(file, element, "big" if encoding == "binary_big_endian" else "little")
    return records.binary_points(file, vertices.total, vertices.fields)


def _header(file: BinaryIO) -> tuple[str, list[_Element]]:
    lines = records.header_lines(file)
    if next(lines, [""])[0].lower() != "ply":
        raise InputError("it is not a PLY file")
    encoding = ""
    elements: list[_Element] = []
    for words in lines:
        match [word.lower() for word in words]:
            case ["format", name, *_] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, total] if encoding:
                elements.append(_Element(name, records.whole_number(total, f"the count of {name:.40}")))
            case ["property", "list", length, item, name] if elements and {length, item} <= _TYPES.keys():
                element = elements[-1]
                element.item_sizes[len(element.fields)] = np.dtype(_TYPES[item]).itemsize
                element.fields.append(Field(f"list of {name}", np.dtype(_TYPES[length])))
            case ["property", kind, name, *_] if elements and kind in _TYPES:
                elements[-1].fields.append(Field(name, np.dtype(_BYTE_ORDERS[encoding] + _TYPES[kind])))
            case ["format" | "element" | "property", *_]:
                raise InputError(f"its header is damaged at the line {' '.join(words)!r:.80}")
            case ["end_header"]:
                return encoding, elements
    raise InputError("its header is cut short: it has no end_header line")


def _skip_binary(file: BinaryIO, element: _Element, order: Literal["little", "big"]) -> None:
    cut_short = InputError(f"it is cut short within its element {element.name:.40}")
    end = file.tell() + records.bytes_left(file)
    least = element.total * sum(field.size for field in element.fields)
    if file.tell() + least > end:
        raise cut_short
    if not element.item_sizes:
        file.seek(least, os.SEEK_CUR)
        return
    for _ in range(element.total):
        for index, one in enumerate(element.fields):
            size = int.from_bytes(file.read(one.size), order) * element.item_sizes.get(index, 0)
            if file.tell() + size >= end:
                raise cut_short
            file.seek(size, os.SEEK_CUR)
