"""Advice on a sensor's mount."""

import numpy as np

from ckis_ros.geometry import rigid, se3
from ckis_ros.numerics.arrays import Floats
from ckis_ros.pipeline.tf.buffer import TransformBuffer


def corrected_transform(transforms: TransformBuffer, frame: str, mount: Floats, true_mount: Floats) -> str:
    """The transform from a sensor's parent, in words to paste. Empty unless that transform is fixed."""
    parent = transforms.parent(frame)
    given = transforms.lookup(parent, frame, 0) if parent and transforms.is_fixed(parent, frame) else None
    if given is None:
        return ""
    corrected = se3.from_matrix(rigid.matrix(given) @ np.linalg.inv(mount) @ true_mount)
    x, y, yaw, z, roll, pitch = (f"{round(value, 4) + 0.0:g}" for value in corrected)
    return (
        f'Corrected, {parent} → {frame} is <origin xyz="{x} {y} {z}" rpy="{roll} {pitch} {yaw}"/>'
        f" in a URDF, or for static_transform_publisher: --x {x} --y {y} --z {z} --roll {roll}"
        f" --pitch {pitch} --yaw {yaw} --frame-id {parent} --child-frame-id {frame}"
    )
