"""Boxes, cylinders and balls. A solid is a row of numbers, so that compiled code can take a table of them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ckis_ros.geometry.rigid import Rigid, matrix
from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import in_place

BOX, CYLINDER, BALL = 0, 1, 2
#: Where a row holds the kind, the centre, the half sizes along its own axes, and those three unit axes.
KIND, CENTRE, HALF, AXES, COLUMNS = 0, 1, 4, 7, 16

Vector = tuple[float, float, float]

_UPRIGHT = np.eye(3)


def _solid(kind: int, centre: ArrayLike, half: ArrayLike, axes: Floats = _UPRIGHT) -> Floats:
    return np.hstack([kind, centre, half, axes.ravel()])


def box(low: Vector, high: Vector) -> Floats:
    """Between two corners, along the axes."""
    return _solid(BOX, np.add(low, high) / 2, np.abs(np.subtract(high, low)) / 2)


def cylinder(radius: float, bottom: float, top: float, x: float = 0.0, y: float = 0.0) -> Floats:
    """Upright."""
    return _solid(CYLINDER, (x, y, (bottom + top) / 2), (radius, radius, (top - bottom) / 2))


def ball(radius: float, centre: Vector) -> Floats:
    return _solid(BALL, centre, (radius, radius, radius))


def ramp(start: Vector, end: Vector, width: float, thickness: float = 0.3) -> Floats:
    """A slab whose top has its middle line from `start` to `end`, and is level across."""
    length = math.dist(start, end)
    along = np.subtract(end, start) / length
    across = np.cross((0, 0, 1), along) / math.hypot(*along[:2])
    up = np.cross(along, across)
    centre = (np.add(start, end) - thickness * up) / 2
    return _solid(BOX, centre, (length / 2, width / 2, thickness / 2), np.array([along, across, up]))


def placed(solids: Floats, pose: Rigid) -> Floats:
    """`solids` (n, COLUMNS), given in the frame of `pose`, in the frame that `pose` is given in."""
    rotation, moved = matrix(pose)[:3, :3], solids.copy()
    moved[:, CENTRE:HALF] = solids[:, CENTRE:HALF] @ rotation.T + pose[:3]
    moved[:, AXES:] = (axes_of(solids) @ rotation.T).reshape(-1, 9)
    return moved


def axes_of(solids: Floats) -> Floats:
    """(n, 3, 3), with an axis in each row."""
    return solids[:, AXES:].reshape(-1, 3, 3)


def bounds(solids: Floats) -> tuple[Floats, Floats]:
    """The lowest and the highest corners (n, 3) of boxes along the axes that hold the solids."""
    reach = np.einsum("ni,nij->nj", solids[:, HALF:AXES], np.abs(axes_of(solids)))
    return solids[:, CENTRE:HALF] - reach, solids[:, CENTRE:HALF] + reach


@in_place
def _along_axes(solids: Floats, i: int, x: float, y: float, z: float) -> Vector:
    return (
        solids[i, AXES] * x + solids[i, AXES + 1] * y + solids[i, AXES + 2] * z,
        solids[i, AXES + 3] * x + solids[i, AXES + 4] * y + solids[i, AXES + 5] * z,
        solids[i, AXES + 6] * x + solids[i, AXES + 7] * y + solids[i, AXES + 8] * z,
    )


@in_place
def _between_planes(start: float, step: float, half: float) -> tuple[float, float]:
    """Where a ray enters and leaves the space within `half` of a plane."""
    if step == 0.0:
        return (-math.inf, math.inf) if abs(start) <= half else (math.inf, -math.inf)
    middle, reach = -start / step, half / abs(step)
    return middle - reach, middle + reach


@in_place
def _within_radius(a: float, b: float, c: float) -> tuple[float, float]:
    """Where a t² + 2 b t + c is negative."""
    if a == 0.0:
        return (-math.inf, math.inf) if c <= 0.0 else (math.inf, -math.inf)
    discriminant = b * b - a * c
    if discriminant < 0.0:
        return math.inf, -math.inf
    root = math.sqrt(discriminant)
    return (-b - root) / a, (root - b) / a


@in_place
def first_hit(solids: Floats, i: int, origin: Vector, direction: Vector) -> float:
    """Metres along a ray to solid `i`: zero from inside it, and infinity if the ray misses."""
    x, y, z = _along_axes(
        solids,
        i,
        origin[0] - solids[i, CENTRE],
        origin[1] - solids[i, CENTRE + 1],
        origin[2] - solids[i, CENTRE + 2],
    )
    u, v, w = _along_axes(solids, i, direction[0], direction[1], direction[2])
    half = solids[i, HALF]
    if solids[i, KIND] == BALL:
        enters, leaves = _within_radius(1.0, x * u + y * v + z * w, x * x + y * y + z * z - half * half)
    else:
        if solids[i, KIND] == CYLINDER:
            enters, leaves = _within_radius(u * u + v * v, x * u + y * v, x * x + y * y - half * half)
        else:
            enters, leaves = _between_planes(x, u, half)
            near, far = _between_planes(y, v, solids[i, HALF + 1])
            enters, leaves = max(enters, near), min(leaves, far)
        near, far = _between_planes(z, w, solids[i, HALF + 2])
        enters, leaves = max(enters, near), min(leaves, far)
    enters = max(enters, 0.0)
    return enters if enters <= leaves else math.inf
