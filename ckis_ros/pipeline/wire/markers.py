"""The posterior as a visualization_msgs/MarkerArray."""

import math
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ckis_ros.files.landmarks import Position
from ckis_ros.geometry.rigid import from_planar
from ckis_ros.geometry.se2 import transform
from ckis_ros.localization.estimate import Mode, Posterior, Status
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.wire.cdr import Writer

LINE_LIST, SPHERE_LIST, TEXT, TRIANGLE_LIST = 5, 7, 9, 11
ADD, DELETE = 0, 2

Colour = tuple[float, float, float, float]

STATUS_COLOURS: dict[Status, Colour] = {
    Status.WAITING: (0.45, 0.45, 0.5, 1.0),
    Status.SEARCHING: (0.1, 0.45, 0.95, 1.0),
    Status.AMBIGUOUS: (0.95, 0.6, 0.0, 1.0),
    Status.TRACKING: (0.0, 0.65, 0.3, 1.0),
    Status.LOST: (0.9, 0.1, 0.1, 1.0),
}
PARTICLE_COLOUR: Colour = (0.55, 0.2, 0.85, 0.6)
LANDMARK_COLOUR: Colour = (0.0, 0.55, 0.7, 1.0)

RADIUS_95 = math.sqrt(-2 * math.log(0.05))  #: Of a planar Gaussian's 95% ellipse, in sigmas.
MAX_LABELS = 200  #: RViz draws text slowly, so a larger landmark map is shown without names.

_DART = np.array([[1.0, 0.0], [-0.3, 0.25], [-0.3, -0.25]])  # Anticlockwise, to face up.
_ANGLES = np.repeat(np.linspace(0.0, math.tau, 33), 2)[1:-1]  # Both ends of each segment.
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_NO_POINTS = np.empty((0, 3))


class _Marker(NamedTuple):
    """The fields of a visualization_msgs/Marker that vary."""

    namespace: str
    kind: int
    size: float
    colour: Colour
    origin: Sequence[float]  #: x, y. RViz holds points as float32, so they are relative to this.
    points: Floats = _NO_POINTS
    text: str = ""
    number: int = 0


def marker_array(
    stamp: int,
    frame: str,
    status: Status,
    posterior: Posterior | None,
    landmarks: Mapping[str, Position] | None = None,
) -> bytes:
    """Particles with an area that follows their weight, each hypothesis's 95% region, and the status.

    `landmarks` maps the name of each anchor or landmark to its position in `frame`.
    """
    colour = STATUS_COLOURS[status]
    origin, label, darts, rings = (0.0, 0.0), status.value, _NO_POINTS, _NO_POINTS
    if posterior is not None:
        origin = posterior.pose[0], posterior.pose[1]
        darts = _raised(_darts(posterior) - origin, 0.02)
        rings = _raised(np.concatenate([_ring(mode) for mode in posterior.modes]) - origin, 0.04)
        if len(posterior.modes) > 1:
            label += f"\n{len(posterior.modes)} hypotheses"
    markers = [
        _Marker("particles", TRIANGLE_LIST, 1.0, PARTICLE_COLOUR, origin, darts),
        _Marker("credible_regions", LINE_LIST, 0.015, colour, origin, rings),
        _Marker("status", TEXT, 0.35, colour, (origin[0], origin[1] + 0.7), text=label),
        *_landmark_markers(landmarks or {}),
    ]
    writer = Writer().count(len(markers))
    for marker in markers:
        _write(writer, stamp, frame, marker)
    return writer.finish()


def _darts(posterior: Posterior) -> Floats:
    """Three corners (3n, 2) for each particle, pointing along its yaw."""
    x, y, yaw = posterior.particles.T
    length = np.maximum(0.8 * np.sqrt(posterior.weights), 0.02)
    corners = (x + 1j * y)[:, None] + (length * np.exp(1j * yaw))[:, None] * (_DART @ [1, 1j])
    return corners.reshape(-1, 1).view(np.float64)


def _ring(mode: Mode) -> Floats:
    """The ends (2n, 2) of the segments of an ellipse."""
    (xx, xy), (_, yy) = mode.covariance[:2, :2].tolist()
    middle, gap = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    radii = RADIUS_95 * np.sqrt([middle + gap, max(middle - gap, 0.0)])
    return transform((mode.pose[0], mode.pose[1], math.atan2(2 * xy, xx - yy) / 2), _CIRCLE * radii)


def _raised(points: Floats, height: float) -> Floats:
    """Points (n, 2) as (n, 3), clear of the map that RViz draws at z = 0."""
    return np.column_stack([points, np.full(len(points), height)])


def _landmark_markers(landmarks: Mapping[str, Position]) -> list[_Marker]:
    if not landmarks:
        return []
    places = np.array([(x, y, z or 0.0) for x, y, z in landmarks.values()], dtype=np.float64)
    x, y, _ = places[0]
    markers = [_Marker("landmarks", SPHERE_LIST, 0.2, LANDMARK_COLOUR, (x, y), places - (x, y, 0.0))]
    if len(landmarks) <= MAX_LABELS:
        for number, (name, (x, y, _)) in enumerate(zip(landmarks, places, strict=True)):
            place = x, y + 0.3
            markers.append(
                _Marker("landmark_names", TEXT, 0.25, LANDMARK_COLOUR, place, text=name, number=number)
            )
    return markers


def _write(writer: Writer, stamp: int, frame: str, marker: _Marker) -> None:
    action = ADD if marker.text or len(marker.points) else DELETE
    # RViz warns of a scale on an axis that the marker's type doesn't use.
    used = {LINE_LIST: (1, 0, 0), TEXT: (0, 0, 1)}.get(marker.kind, (1, 1, 1))
    writer.header(stamp, frame).text(marker.namespace)
    writer.count(marker.number).count(marker.kind).count(action)
    writer.doubles(
        *from_planar((marker.origin[0], marker.origin[1], 0.0)), *(marker.size * axis for axis in used)
    )
    writer.put(4, struct.pack("<4fiI?", *marker.colour, 0, 0, False))  # color, lifetime, frame_locked
    writer.rows(marker.points).count(0)  # points, colors
    writer.text("").header(0, "").text("").count(0).count(0)  # texture_resource, texture, uv_coordinates
    writer.text(marker.text)
    writer.text("").text("").count(0).put(1, b"\0")  # mesh_resource, mesh_file, mesh_use_embedded_materials
