"""The point cloud that SLAM would make of a scene: the surfaces that are in view from somewhere."""

import math

import numpy as np

from ckis_ros.numerics.arrays import Floats
from ckis_ros.numerics.jit import compiled, in_place
from ckis_ros.simulation.spatial.scene import Scene, trace_ray
from ckis_ros.simulation.spatial.solids import AXES, BALL, BOX, CENTRE, CYLINDER, HALF, KIND, Vector

REACH = 50.0  #: Metres from a viewpoint to the farthest point that it adds.
JITTER = 0.6  #: A point lies anywhere within this share of its square on the surface.
TILE = 8  #: Points along the side of a tile. Neighbours are mostly seen from the same viewpoint.
SEARCHES = 3  #: Once so many points of a tile are seen from nowhere, the rest try the last viewpoint only.
CURVED = 6  #: Faces 0 to 5 are flat: the low and the high one along x, y and z. This one is round.
CLEARANCE = 1e-6  #: Metres from a surface at which a line of sight starts.

_FACES = {BOX: range(6), CYLINDER: (4, 5, CURVED), BALL: (CURVED,)}


def visible_surfaces(
    scene: Scene, viewpoints: Floats, spacing: float, noise: float, rng: np.random.Generator
) -> Floats:
    """Points (n, 3) about `spacing` metres apart, each in view from one of `viewpoints` (m, 3).

    `noise` is the standard deviation along each axis.
    """
    faces = []
    for index, solid in enumerate(scene.solids):
        half, axes = solid[HALF:AXES], solid[AXES:].reshape(3, 3)
        offsets = (viewpoints - solid[CENTRE:HALF]) @ axes.T
        near = np.linalg.norm(np.maximum(np.abs(offsets) - half, 0), axis=1) < REACH
        for face in _FACES[int(solid[KIND])]:
            if face == CURVED:
                size, facing = (math.tau * half[0], 2 * half[2]), near
            else:
                axis = face // 2
                size = 2 * half[(axis + 1) % 3], 2 * half[(axis + 2) % 3]
                facing = near & (offsets[:, axis] * (face % 2 * 2 - 1) > half[axis])
            if facing.any():
                rows, columns = (max(1, round(side / spacing)) for side in size)
                faces.append((index, face, rows, columns, viewpoints[facing]))
    points, count = np.empty((sum(rows * columns for _, _, rows, columns, _ in faces), 3)), 0
    for index, face, rows, columns, eyes in faces:
        count += _sample_face(scene, index, face, rows, columns, eyes, noise, rng, points[count:])
    points.resize((count, 3), refcheck=False)
    return points


@in_place
def _on_face(solids: Floats, i: int, face: int, u: float, v: float) -> tuple[Vector, Vector]:
    """A point and its normal in the solid's own frame. Evenly spread `u` and `v` in ±1 give even points."""
    a, b, c = solids[i, HALF], solids[i, HALF + 1], solids[i, HALF + 2]
    if face == CURVED:
        rise = v if solids[i, KIND] == BALL else 0.0
        ring = math.sqrt(1.0 - rise * rise)
        x, y = ring * math.cos(math.pi * u), ring * math.sin(math.pi * u)
        return (a * x, b * y, c * v), (x, y, rise)
    side = face % 2 * 2.0 - 1.0
    if face < 2:
        return (a * side, b * u, c * v), (side, 0.0, 0.0)
    if face < 4:
        return (a * v, b * side, c * u), (0.0, side, 0.0)
    return (a * u, b * v, c * side), (0.0, 0.0, side)


@in_place
def _in_world(solids: Floats, i: int, vector: Vector) -> Vector:
    x, y, z = vector
    return (
        solids[i, AXES] * x + solids[i, AXES + 3] * y + solids[i, AXES + 6] * z,
        solids[i, AXES + 1] * x + solids[i, AXES + 4] * y + solids[i, AXES + 7] * z,
        solids[i, AXES + 2] * x + solids[i, AXES + 5] * y + solids[i, AXES + 8] * z,
    )


@in_place
def _seen_from(scene: Scene, point: Vector, normal: Vector, eyes: Floats, first: int, tries: int) -> int:
    """Which of `tries` eyes, counted round from `first`, sees a point; -1 if none, and -2 if it is buried."""
    for turn in range(first, first + tries):
        eye = turn if turn < len(eyes) else turn - len(eyes)
        x, y, z = eyes[eye, 0] - point[0], eyes[eye, 1] - point[1], eyes[eye, 2] - point[2]
        square = x * x + y * y + z * z
        if square < REACH * REACH and x * normal[0] + y * normal[1] + z * normal[2] > 0.0:
            distance = math.sqrt(square)
            blocked = trace_ray(scene, point, (x / distance, y / distance, z / distance), distance)
            if blocked == math.inf:
                return eye
            if blocked == 0.0:
                return -2
    return -1


@in_place
def _nearest(eyes: Floats, point: Vector) -> int:
    best, least = 0, math.inf
    for eye in range(len(eyes)):
        square = (eyes[eye, 0] - point[0]) ** 2 + (eyes[eye, 1] - point[1]) ** 2
        square += (eyes[eye, 2] - point[2]) ** 2
        if square < least:
            best, least = eye, square
    return best


@compiled
def _sample_face(
    scene: Scene,
    i: int,
    face: int,
    rows: int,
    columns: int,
    eyes: Floats,
    noise: float,
    rng: np.random.Generator,
    out: Floats,
) -> int:
    """Put the visible points of a face at the start of `out`, and return their number."""
    solids, count = scene.solids, 0
    is_disc = solids[i, KIND] == CYLINDER and face != CURVED
    for top in range(0, rows, TILE):
        for left in range(0, columns, TILE):
            eye, searches = -1, SEARCHES
            for row in range(top, min(top + TILE, rows)):
                for column in range(left, min(left + TILE, columns)):
                    u = 2.0 * (row + 0.5 + JITTER * (rng.random() - 0.5)) / rows - 1.0
                    v = 2.0 * (column + 0.5 + JITTER * (rng.random() - 0.5)) / columns - 1.0
                    if is_disc and u * u + v * v > 1.0:
                        continue
                    offset, normal = _on_face(solids, i, face, u, v)
                    offset, normal = _in_world(solids, i, offset), _in_world(solids, i, normal)
                    x = solids[i, CENTRE] + offset[0]
                    y = solids[i, CENTRE + 1] + offset[1]
                    z = solids[i, CENTRE + 2] + offset[2]
                    off = x + CLEARANCE * normal[0], y + CLEARANCE * normal[1], z + CLEARANCE * normal[2]
                    if eye < 0:
                        eye = _nearest(eyes, off)
                    found = _seen_from(scene, off, normal, eyes, eye, len(eyes) if searches else 1)
                    if found >= 0:
                        eye = found
                        out[count, 0] = x + noise * rng.standard_normal()
                        out[count, 1] = y + noise * rng.standard_normal()
                        out[count, 2] = z + noise * rng.standard_normal()
                        count += 1
                    elif found == -1 and searches:
                        searches -= 1
    return count
