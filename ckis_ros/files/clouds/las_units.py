"""The unit of a LAS file's coordinates, from its GeoTIFF keys or its well-known text. Many are in feet."""

import re

import numpy as np
from numpy.typing import NDArray

from ckis_ros.errors import InputError

_GEO_KEYS, _WELL_KNOWN_TEXT = 34735, 2112  # Numbers of records.
_MODEL_TYPE, _LINEAR_UNIT, _VERTICAL_UNIT = 1024, 3076, 4099  # GeoTIFF keys.
_GEOGRAPHIC = 2  # A model type.
_METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}  # EPSG's metre, foot and US survey foot.
_UNIT = re.compile(r'\b(?:LENGTH)?UNIT\s*\[\s*"([^"]{0,80})"\s*,\s*(\d+\.?\d*)')
_IN_DEGREES = "its coordinates are longitudes and latitudes: project them, to UTM say, as `las2las` can"


def metres_per_unit(projection: dict[int, bytes]) -> NDArray[np.float64]:
    """(3, 1) for x, y and z, from the projection records by number. The default is the metre."""
    if text := projection.get(_WELL_KNOWN_TEXT, b"").decode("latin-1").strip("\0 '\""):
        plane, *height = re.split(r"\bVERT_?(?:CS|CRS)\b", text, maxsplit=1)
        if re.search(r"\bGEOG(?:CS|CRS)\b", plane) and not re.search(r"\bPROJ(?:CS|CRS)\b", plane):
            raise InputError(_IN_DEGREES)
        horizontal = _last_unit(plane, 1.0)
        vertical = _last_unit("".join(height), horizontal)
    else:
        content = projection.get(_GEO_KEYS, b"")
        entries = np.frombuffer(content, "<u2", len(content) // 8 * 4).reshape(-1, 4)[1:]
        keys = {key: value for key, elsewhere, _, value in entries.tolist() if not elsewhere}
        if keys.get(_MODEL_TYPE) == _GEOGRAPHIC and _LINEAR_UNIT not in keys:
            raise InputError(_IN_DEGREES)
        horizontal = _METRES.get(keys.get(_LINEAR_UNIT, 0), 1.0)
        vertical = _METRES.get(keys.get(_VERTICAL_UNIT, 0), horizontal)
    return np.array([[horizontal], [horizontal], [vertical]])


def _last_unit(text: str, default: float) -> float:
    """The axes' unit comes after those of the ellipsoid and of the projection's parameters."""
    feet_or_metres = [
        float(factor) for name, factor in _UNIT.findall(text) if re.search("(?i)met|f[oe]*t|^m$", name)
    ]
    return feet_or_metres[-1] if feet_or_metres and feet_or_metres[-1] > 0 else default
