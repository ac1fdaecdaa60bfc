"""The TF buffer, against SciPy's rotations."""

import logging
import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from ckis_ros.geometry import rigid
from ckis_ros.pipeline.reporting.drops import DropLog
from ckis_ros.pipeline.results import SECOND
from ckis_ros.pipeline.tf.buffer import MAX_FRAMES, PROBATION, Transform, TransformBuffer
from ckis_ros.pipeline.tf.history import KEPT_SAMPLES

TICK = SECOND // 10


@pytest.fixture
def drops():
    return DropLog(logging.getLogger("test"))


@pytest.fixture
def tf(drops):
    return TransformBuffer("map", "odom", drops)


def shift(x):
    return (float(x), 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


def random_rigid(rng):
    quaternion = rng.normal(size=4)
    return (*rng.uniform(-0.5, 0.5, 3).tolist(), *(quaternion / np.linalg.norm(quaternion)).tolist())


def exact(before, after, share):
    matrix = np.eye(4)
    matrix[:3, :3] = Slerp([0, 1], Rotation.from_quat([before[3:], after[3:]]))(share).as_matrix()
    matrix[:3, 3] = np.add(before[:3], share * np.subtract(after[:3], before[:3]))
    return matrix


@pytest.mark.parametrize("seed", range(10))
def test_lookups_in_a_random_tree_are_exact(tf, seed):
    rng = np.random.default_rng(seed)
    in_root, samples = [np.eye(4)], []
    for child in range(1, 12):
        parent, static = int(rng.integers(child)), rng.random() < 0.5
        before = random_rigid(rng)
        after = before if static else random_rigid(rng)
        names = f"/f{parent}", "/" * (child % 2) + f"f{child}"
        samples += [(*names, 0, before, static), (*names, TICK, after, static)]
        in_root.append(in_root[parent] @ exact(before, after, 0.3))
    for index in rng.permutation(len(samples)):
        tf.add(*samples[index])
    for a, b in rng.integers(12, size=(20, 2)):
        found = rigid.matrix(tf.lookup(f"f{a}", f"/f{b}", 3 * TICK // 10))
        np.testing.assert_allclose(found, np.linalg.inv(in_root[a]) @ in_root[b], atol=1e-9)


def test_yaw_interpolates_across_pi(tf):
    for stamp, yaw in [(0, 3.0), (TICK, -3.1)]:
        tf.add("odom", "base", stamp, (0, 0, 0, 0, 0, math.sin(yaw / 2), math.cos(yaw / 2)))
    assert rigid.planar(tf.lookup("odom", "base", TICK // 2))[2] == pytest.approx(3.0 + (math.tau - 6.1) / 2)


def test_odometry_is_never_extrapolated_even_when_parked(tf):
    for stamp in (0, TICK):
        tf.add("odom", "base", stamp, shift(1))
    assert tf.lookup("odom", "base", TICK) == shift(1)
    assert tf.lookup("odom", "base", TICK + 1) is None


def test_a_mount_repeated_on_tf_is_static_until_it_moves(tf):
    tf.add("base", "laser", 5 * TICK, shift(1))
    assert tf.lookup("base", "laser", 0) == tf.lookup("base", "laser", 100 * SECOND) == shift(1)
    tf.add("base", "laser", 7 * TICK, shift(2))
    assert tf.lookup("base", "laser", 6 * TICK) == shift(1.5)
    assert tf.lookup("base", "laser", 8 * TICK) is None


def test_a_static_transform_can_be_corrected_and_reparented(tf):
    tf.add("base", "mast", 0, shift(10), static=True)
    for parent, x, expected in [("base", 1, 1), ("base", 2, 2), ("mast", 2, 12)]:
        tf.add(parent, "laser", 0, shift(x), static=True)
        assert tf.lookup("base", "laser", 0) == shift(expected)


def test_other_parents_cannot_take_the_base_from_odometry(tf, drops):
    for step in range(5):
        for parent, child in [("odom", "base"), ("map", "odom"), ("/map", "base"), ("world", "base")]:
            tf.add(parent, child, step * TICK, shift(step if parent == "odom" else 99))
    assert tf.lookup("odom", "base", 5 * TICK // 2) == shift(2.5)
    assert tf.lookup("map", "base", TICK) is None
    assert drops.dropped == {"second_parent": 5}


def test_loops_and_nonsense_are_dropped(tf, drops):
    tf.add("a", "b", 0, shift(1), static=True)
    tf.add("b", "c", 0, shift(1), static=True)
    tf.add("c", "a", 0, shift(1), static=True)
    for bad in [shift(math.nan), shift(1e256), (0,) * 7, (0, 0, 0, 0, 0, math.nan, 1)]:
        tf.add("b", "c", 0, bad, static=True)
    tf.add("c", "c", 0, shift(1))
    assert tf.lookup("a", "c", 0) == shift(2)
    assert drops.dropped == {"transform_loop": 1, "invalid_transform": 5}


def test_unused_frames_are_ignored_until_they_are_asked_for(tf):
    for step in range(PROBATION + 1):
        tf.add_all([Transform("base", "/wheel", step * TICK, shift(step / 100))])
    assert tf.ignored == {"/wheel"}
    assert tf.lookup("base", "wheel", 100 * TICK) is None
    tf.add_all([Transform("base", "/wheel", 100 * TICK, shift(1))])
    assert tf.lookup("base", "wheel", 100 * TICK) == shift(1)


def test_memory_is_bounded(tf):
    tf.add("odom", "base", 0, shift(0))
    ((link, _),) = tf.chain("odom", "base")
    for step in range(1, 3 * MAX_FRAMES):
        tf.add("odom", "base", step * TICK, shift(step / 100))
        tf.add("base", f"detection{step}", step * TICK, shift(1))
    assert KEPT_SAMPLES <= len(link.stamps) <= 2 * KEPT_SAMPLES
    assert len(tf.frames()) <= MAX_FRAMES + 1
    assert tf.lookup("odom", "base", step * TICK) == shift(step / 100)
