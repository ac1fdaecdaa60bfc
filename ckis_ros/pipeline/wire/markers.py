"""The posterior as a visualization_msgs/MarkerArray."""

import math
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ckis_ros.files.landmarks import Position
from ckis_ros.geometry.space import PITCH, PLANE, ROLL, Z, position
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

#: By dimension: the radius of a Gaussian's 95% region, in sigmas.
RADIUS_95 = {2: math.sqrt(-2 * math.log(0.05)), 3: 2.7954835}
MAX_LABELS = 200  #: RViz draws text slowly, so a larger landmark map is shown without names.

_DART = np.array([[1.0, 0.0], [-0.3, 0.25], [-0.3, -0.25]])  # Anticlockwise, to face up.
_ANGLES = np.repeat(np.linspace(0.0, math.tau, 33), 2)[1:-1]  # Both ends of each segment.
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_CIRCLES = {2: _CIRCLE, 3: np.vstack([np.insert(_CIRCLE, axis, 0.0, axis=1) for axis in range(3)])}
_NO_POINTS = np.empty((0, 3))


class _Marker(NamedTuple):
    """The fields of a visualization_msgs/Marker that vary."""

    namespace: str
    kind: int
    size: float
    colour: Colour
    origin: Sequence[float]  #: x, y, z. RViz holds points as float32, so they are relative to this.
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
    (x, y, z), label, darts, rings = (0.0, 0.0, 0.0), status.value, _NO_POINTS, _NO_POINTS
    if posterior is not None:
        x, y, z = position(posterior.pose)
        # They are raised clear of the map that RViz draws at z = 0, or of the floor.
        darts = _darts(posterior) - (x, y, z - 0.02)
        rings = _rings(posterior.modes) - (x, y, z - 0.04)
        if len(posterior.modes) > 1:
            label += f"\n{len(posterior.modes)} hypotheses"
    markers = [
        _Marker("particles", TRIANGLE_LIST, 1.0, PARTICLE_COLOUR, (x, y, z), darts),
        _Marker("credible_regions", LINE_LIST, 0.015, colour, (x, y, z), rings),
        _Marker("status", TEXT, 0.35, colour, (x, y + 0.7, z), text=label),
        *_landmark_markers(landmarks or {}),
    ]
    writer = Writer().count(len(markers))
    for marker in markers:
        _write(writer, stamp, frame, marker)
    return writer.finish()


def _darts(posterior: Posterior) -> Floats:
    """Three corners (3n, 3) for each particle, pointing along its x axis."""
    particles = posterior.particles
    length = np.maximum(0.8 * np.sqrt(posterior.weights), 0.02)[:, None]
    ahead, left, up = length * _DART[:, 0], length * _DART[:, 1], np.zeros((len(particles), 3))
    if particles.shape[1] > Z:
        roll, pitch = particles[:, ROLL, None], particles[:, PITCH, None]
        left, up = left * np.cos(roll), left * np.sin(roll)
        ahead, up = ahead * np.cos(pitch) + up * np.sin(pitch), up * np.cos(pitch) - ahead * np.sin(pitch)
        up += particles[:, Z, None]
    x, y, yaw = particles[:, :3].T
    corners = (x + 1j * y)[:, None] + np.exp(1j * yaw)[:, None] * (ahead + 1j * left)
    return np.column_stack([corners.reshape(-1, 1).view(np.float64), up.ravel()])


def _rings(modes: Sequence[Mode]) -> Floats:
    """The ends (2n, 3) of the segments of each mode's ellipse, or of the three round its ellipsoid's axes."""
    axes = [0, 1] if len(modes[0].pose) == PLANE.dof else [0, 1, Z]
    variances, directions = np.linalg.eigh(np.array([mode.covariance for mode in modes])[:, axes][:, :, axes])
    lengths = RADIUS_95[len(axes)] * np.sqrt(np.maximum(variances, 0.0))
    radii = np.zeros((len(modes), len(axes), 3))
    radii[..., : len(axes)] = lengths[..., None] * directions.transpose(0, 2, 1)
    return (_CIRCLES[len(axes)] @ radii + np.array([[position(mode.pose)] for mode in modes])).reshape(-1, 3)


def _landmark_markers(landmarks: Mapping[str, Position]) -> list[_Marker]:
    if not landmarks:
        return []
    places = np.array([(x, y, z or 0.0) for x, y, z in landmarks.values()], dtype=np.float64)
    x, y, _ = places[0]
    markers = [_Marker("landmarks", SPHERE_LIST, 0.2, LANDMARK_COLOUR, (x, y, 0.0), places - (x, y, 0.0))]
    if len(landmarks) <= MAX_LABELS:
        for number, (name, (x, y, z)) in enumerate(zip(landmarks, places, strict=True)):
            place = x, y + 0.3, z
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
    writer.doubles(*marker.origin, 0.0, 0.0, 0.0, 1.0, *(marker.size * axis for axis in used))
    writer.put(4, struct.pack("<4fiI?", *marker.colour, 0, 0, False))  # color, lifetime, frame_locked
    writer.rows(marker.points).count(0)  # points, colors
    writer.text("").header(0, "").text("").count(0).count(0)  # texture_resource, texture, uv_coordinates
    writer.text(marker.text)
    writer.text("").text("").count(0).put(1, b"\0")  # mesh_resource, mesh_file, mesh_use_embedded_materials
