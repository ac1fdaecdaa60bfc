import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ckis_ros.geometry import se3


def poses(count, pitch=1.5):
    rng = np.random.default_rng(0)
    return [tuple(row) for row in rng.uniform(-1, 1, (count, 6)) * (9, 9, 3.1, 9, 3.1, pitch)]


def test_the_angles_are_about_fixed_axes():
    for pose in poses(50):
        x, y, yaw, z, roll, pitch = pose
        matrix = se3.matrix(pose)
        assert matrix[:3, :3] == pytest.approx(Rotation.from_euler("xyz", (roll, pitch, yaw)).as_matrix())
        assert matrix[:3, 3] == pytest.approx((x, y, z))
        assert se3.from_matrix(matrix) == pytest.approx(pose)
        assert se3.from_rigid(se3.to_rigid(pose)) == pytest.approx(pose)


@pytest.mark.parametrize("pitch", [np.pi / 2, -np.pi / 2])
def test_a_pose_that_looks_straight_up_or_down_survives(pitch):
    for pose in poses(20):
        matrix = se3.matrix((*pose[:5], pitch))
        assert se3.matrix(se3.from_matrix(matrix)) == pytest.approx(matrix, abs=1e-9)
        again = se3.from_rigid(se3.to_rigid((*pose[:5], pitch)))
        assert se3.matrix(again) == pytest.approx(matrix, abs=1e-9)


def test_poses_compose_as_matrices_do():
    for a, b in zip(poses(40)[:20], poses(40)[20:], strict=True):
        assert se3.matrix(se3.compose(a, b)) == pytest.approx(se3.matrix(a) @ se3.matrix(b))
        assert se3.between(a, se3.compose(a, b)) == pytest.approx(b)
        assert se3.compose(a, se3.inverse(a)) == pytest.approx(se3.IDENTITY, abs=1e-9)


def test_small_changes_become_moves_and_turns_about_the_parents_axes():
    for pose in poses(10):
        for axis, change in enumerate(1e-6 * np.eye(6)):
            before, after = se3.matrix(pose), se3.matrix(tuple(pose + change))
            turn = Rotation.from_matrix(after[:3, :3] @ before[:3, :3].T).as_rotvec()
            found = np.concatenate([after[:3, 3] - before[:3, 3], turn]) / 1e-6
            assert se3.to_fixed_axes(pose)[:, axis] == pytest.approx(found, abs=1e-5)
