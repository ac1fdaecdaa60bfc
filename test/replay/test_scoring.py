import numpy as np
import pytest

from ckis_ros.files.tum import read_tum, write_tum
from ckis_ros.geometry.space import SPACE
from ckis_ros.replay.scoring import compare, statistics


def circle(stamps):
    return np.column_stack(
        [1.7e9 + stamps, np.cos(stamps), np.sin(stamps), (stamps + np.pi) % (2 * np.pi) - np.pi]
    )


def score(estimate, reference, covariance=((1.0, 0.0), (0.0, 1.0))):
    comparison = compare(estimate, reference)
    return statistics(comparison, np.tile(covariance, (len(comparison.rows), 1, 1)))


@pytest.mark.parametrize("period", [0.003, 0.037, 0.1, 0.7])
def test_agrees_with_evo(tmp_path, period):
    pytest.importorskip("evo", reason="needs evo")
    from evo.core import metrics, sync
    from evo.tools.file_interface import read_tum_trajectory_file

    estimate, reference = circle(np.arange(0, 30, 0.1)), circle(np.arange(2.0003, 40, period))
    estimate[:, 1:] += np.random.default_rng(0).normal(0, 0.05, (300, 3))
    for name, poses in (("reference", reference), ("estimate", estimate)):
        write_tum(tmp_path / name, poses[:, 0], poses[:, 1:])
    pair = sync.associate_trajectories(
        *(read_tum_trajectory_file(tmp_path / n) for n in ("reference", "estimate"))
    )
    ours = score(estimate, reference)
    assert ours["poses"] == pair[0].num_poses
    for name, relation in (("position_rmse_m", "translation_part"), ("yaw_rmse_deg", "rotation_angle_deg")):
        ape = metrics.APE(metrics.PoseRelation[relation])
        ape.process_data(pair)
        assert ours[name] == pytest.approx(ape.get_statistic(metrics.StatisticsType.rmse), rel=1e-5)


def test_stamps_that_never_coincide_are_interpolated_but_not_across_a_gap():
    stamps = np.arange(0.025, 20, 0.05)
    estimate = circle(np.arange(0, 20, 0.25)) + np.array([0, 0.3, 0.4, 0.1])
    figures = score(estimate, circle(stamps[(stamps < 10) | (stamps > 15)]))
    assert (figures["matching"], figures["poses"]) == ("interpolated", 39 + 19)
    assert figures["position_rmse_m"] == pytest.approx(0.5, abs=1e-3)
    assert figures["yaw_rmse_deg"] == pytest.approx(np.degrees(0.1), abs=1e-3)


def test_coverage_of_a_correlated_gaussian():
    reference = circle(np.arange(20_000) / 10)
    estimate = reference.copy()
    estimate[:, 1:3] += np.random.default_rng(0).multivariate_normal([0, 0], [[4, 1.8], [1.8, 1]], 20_000)
    assert score(estimate, reference, [[4, 1.8], [1.8, 1]])["ellipse_95_coverage"] == pytest.approx(
        0.95, abs=0.005
    )
    assert score(estimate, reference, [[4, -1.8], [-1.8, 1]])["ellipse_95_coverage"] < 0.7


def tumbling(stamps):
    """Poses in space that pass close to a pitch of 90°."""
    return np.column_stack([circle(stamps), stamps / 3, 2 * np.sin(stamps), 1.57 * np.sin(0.7 * stamps)])


def test_agrees_with_evo_in_space(tmp_path):
    pytest.importorskip("evo", reason="needs evo")
    from evo.core import metrics
    from evo.tools.file_interface import read_tum_trajectory_file

    reference = tumbling(np.arange(0, 30, 0.1))
    estimate = reference + np.random.default_rng(0).normal(0, [0] + [0.2] * 6, reference.shape)
    paths = tmp_path / "estimate", tmp_path / "reference"
    for path, poses in zip(paths, (estimate, reference), strict=True):
        write_tum(path, poses[:, 0], poses[:, 1:])
    ours = score(*(np.column_stack(read_tum(path, SPACE)) for path in paths), np.eye(3))
    for name, relation in (
        ("position_rmse_m", "translation_part"),
        ("rotation_rmse_deg", "rotation_angle_deg"),
    ):
        ape = metrics.APE(metrics.PoseRelation[relation])
        ape.process_data(tuple(map(read_tum_trajectory_file, paths)))
        assert ours[name] == pytest.approx(ape.get_statistic(metrics.StatisticsType.rmse), rel=1e-5)


def test_rotations_are_interpolated_through_a_vertical_pitch():
    def looping(stamps):  # Pitches on past 90°, where roll and yaw each leap by half a turn.
        turns = ((0, 0, 0, 0, np.sin(stamp / 2), 0, np.cos(stamp / 2)) for stamp in stamps)
        return np.column_stack([stamps, list(map(SPACE.from_rigid, turns))])

    figures = score(looping(np.arange(0.1, 6, 0.4)), looping(np.arange(0, 6.5, 0.2)), np.eye(3))
    assert (figures["matching"], figures["poses"]) == ("interpolated", 15)
    assert figures["rotation_rmse_deg"] < 1e-6


def test_coverage_of_the_ellipsoid():
    covariance = np.array([[4, 1.5, -0.8], [1.5, 1, -0.3], [-0.8, -0.3, 0.25]])
    reference = tumbling(np.arange(20_000) / 10)
    estimate = reference.copy()
    estimate[:, [1, 2, 4]] += np.random.default_rng(0).multivariate_normal([0, 0, 0], covariance, 20_000)
    figures = score(estimate, reference, covariance)
    assert figures["ellipsoid_95_coverage"] == pytest.approx(0.95, abs=0.005)
    assert figures["ellipse_95_coverage"] == pytest.approx(0.95, abs=0.005)
    assert (figures["horizontal_rmse_m"], figures["height_rmse_m"]) == pytest.approx((5**0.5, 0.5), rel=0.02)
    assert figures["median_sigma_m"] == pytest.approx(5.25**0.5)
    estimate[:, 4] += 5  # The wrong floor.
    assert score(estimate, reference, covariance)["confidently_wrong"] == 20_000
