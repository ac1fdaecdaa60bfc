"""The verdict, and what the page holds."""

import base64
import json
import re

import numpy as np
import pytest
from replay.commands import office

from ckis_ros.geometry.se2 import transform
from ckis_ros.localization.estimate import Estimate, Mode, Posterior, Status
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.pipeline.results import SECOND, Event
from ckis_ros.replay.outcome import Outcome, ReferencePoses
from ckis_ros.replay.report.data import page_data
from ckis_ros.replay.report.page import write_report
from ckis_ros.replay.track import Track
from ckis_ros.simulation.geometry import distance_to

LETTERS = {status.value[0]: status for status in Status}


def track_of(statuses, particles=3, origin=(0.0, 0.0), lidar_speed=None):
    """An update every 0.1 s for each letter: t for tracking, and so on. The robot drives along x at 1 m/s."""
    rng, track = np.random.default_rng(0), Track((0.05, 0.5, 0.95))
    scan, spread, covariance = (
        rng.uniform(-9, 9, (720, 2)),
        rng.normal(0, 0.02, (particles, 3)),
        np.eye(3) * 4e-4,
    )
    quantiles, weights = np.outer([-1, 0, 1], [0.03] * 3), np.full(particles, 1 / particles)
    for row, letter in enumerate(statuses):
        pose = (origin[0] + row / 10, origin[1], 0.0)
        modes = (Mode(1.0, pose, covariance),)
        posterior = Posterior(pose, pose, covariance, quantiles + pose, spread + pose, weights, modes, 0.05)
        estimate = Estimate(LETTERS[letter], None if letter in "sw" else posterior, letter == "t", 0.9, 0)
        motion = lidar_speed and (0.0, lidar_speed * row / 10, np.pi / 2)
        track.add(1.7e9 + row / 10, estimate, estimate.drivable, scan, (row / 10, 0.0, 0.0), motion=motion)
    return track


def event(row, kind, cause="Because.", **details):
    return Event(1_700_000_000 * SECOND + row * SECOND // 10, 0, kind, cause, details)


def embedded(page):
    return json.loads(re.search('type="application/json">(.*?)</script>', page)[1])


def unpacked(text, dtype=np.float32):
    return np.frombuffer(base64.b64decode(text), dtype)


def shifted(track, metres):
    return ReferencePoses(
        "truth", np.nan_to_num(track.columns("stamp", "x", "y", "yaw")) + np.array([0, 0, metres, 0])
    )


@pytest.mark.parametrize(
    ("statuses", "grade", "verdict"),
    [
        ("t" * 50, "good", "Localized throughout."),
        ("s" * 10 + "l" * 10 + "t" * 50, "good", "Localized after 2.0 s."),
        ("t" * 20 + "llsslaa" + "t" * 20 + "l" + "t" * 20, "fair", "Localized, but lost twice on the way."),
        ("t" * 21 + "l" * 5, "bad", "Localized until 2.0 s; lost at the end."),
        ("t" * 10 + "a" * 30 + "t" * 10, "fair", "Localized for part of the run."),
        ("t" * 10 + "w" * 40, "fair", "Localized for part of the run."),
        ("t" + "l" * 97 + "aa", "bad", "Localized for only 1% of the run; ambiguous at the end."),
        ("s" * 5 + "a" * 30, "bad", "Never localized."),
    ],
)
def test_verdicts(statuses, grade, verdict):
    summary = Outcome("run", track_of(statuses)).summary
    assert (summary["grade"], summary["verdict"]) == (grade, verdict)


LOST, FOUND = event(20, "lost", "It slipped."), event(22, "found")
JUMPS = [event(5, "relocated", distance_m=2.0), event(22, "relocated", "It was moved.", distance_m=16.2)]


@pytest.mark.parametrize(
    ("events", "grade", "opening"),
    [
        ([event(3, "map_mismatch"), LOST, FOUND], "fair", "Lost at 2.0 s. It slipped. Localized"),
        ([JUMPS[0], LOST, JUMPS[1], FOUND], "fair", "The pose jumped 16 m at 2.2 s. It was moved. Localized"),
        ([LOST, JUMPS[1], FOUND, event(40, "lost", "It is dark")], "fair", "Lost at 4.0 s. It is dark. "),
        ([event(1, "new_kind"), event(7, "odometry_fault")], "good", "Odometry fault at 0.7 s. Because. "),
        ([event(1, "new_kind")], "good", "New kind at 0.1 s. Because. Localized throughout."),
    ],
)
def test_the_most_serious_event_leads_the_verdict(events, grade, opening):
    summary = Outcome("run", track_of("t" * 50), events=events).summary
    assert summary["grade"] == grade
    assert summary["verdict"].startswith(opening)


def test_events_and_calibration_are_strict_json():
    odd = event(15, "sensor_fault", input="scan0", kind_of=np.float32(0.5), rate_hz=np.nan, time_s=9.0)
    calibration = {"scan0": {"time_offset_s": np.float64(0.1), "mount_yaw_error_deg": None}}
    summary = Outcome("run", track_of("t" * 20), events=[odd], calibration=calibration).summary
    saved = json.loads(json.dumps(summary, allow_nan=False))
    details = {"input": "scan0", "kind_of": 0.5, "rate_hz": None}
    assert saved["events"] == [{"time_s": 1.5, "kind": "sensor_fault", "cause": "Because.", **details}]
    assert saved["calibration"] == calibration


@pytest.mark.parametrize("statuses", ["l" * 50, "t" + "l" * 49])
@pytest.mark.parametrize("pose_given", [False, True])
def test_advice_names_the_initial_pose_only_if_there_was_one(statuses, pose_given):
    detail = Outcome("run", track_of(statuses), pose_given=pose_given).summary["detail"]
    assert "the map is of this place" in detail
    assert ("initial pose" in detail) == pose_given


def test_no_line_bridges_an_unscored_gap():
    track = track_of("t" * 10 + "l" * 3 + "t" * 10)
    errors = page_data(Outcome("run", track, reference=shifted(track, 0.01)))["comparisons"][0]["errors"]
    assert unpacked(errors["t"])[unpacked(errors["gap"]) > 0] == pytest.approx([1.3])


def test_wheels_are_charted_against_the_lidar():
    motion = page_data(Outcome("run", track_of("t" * 20, lidar_speed=-0.5)))["motion"]
    assert motion["other"] == "lidar"
    for name, expected in (("wheel_speed", 1), ("other_speed", -0.5), ("other_turn", 0)):
        assert unpacked(motion["columns"][name])[2:] == pytest.approx(expected, abs=1e-4)


def test_tracking_far_from_the_reference_is_not_called_good():
    track = track_of("t" * 50)
    assert Outcome("run", track, reference=shifted(track, 0.05)).summary["grade"] == "good"
    assert (
        Outcome("run", track, reference=shifted(track, 3)).summary["verdict"]
        == "Disagrees with the reference."
    )


def test_a_reference_on_another_clock_is_named():
    summary = Outcome("run", track_of("t" * 50), reference=ReferencePoses("truth", np.zeros((2, 4)))).summary
    assert "match none" in summary["warnings"][0]


def test_an_hour_on_a_noisy_map_fits_in_10_mb_and_hides_no_fault(tmp_path):
    track = track_of("t" * 20_001 + "l" + "t" * 16_000, particles=500)
    cells = np.random.default_rng(0).choice(
        np.array([0, 100, -1], np.int8), (3000, 5000), p=[0.9, 0.05, 0.05]
    )
    others = {"reference": shifted(track, 0.01), "recorded": shifted(track, 0.2)}
    write_report(
        tmp_path / "report.html", Outcome("run", track, grid=OccupancyMap(cells, 0.05, (0, 0, 0)), **others)
    )
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(page) < 10**7
    data = embedded(page)
    assert data["statuses"].index("lost") in unpacked(data["rows"]["status"])


def test_the_drawn_scans_lie_on_the_walls(baseline):
    data = embedded((baseline / "report.html").read_text(encoding="utf-8"))
    frames, poses = (
        data["frames"],
        np.column_stack([unpacked(data["rows"][axis]) for axis in ("x", "y", "yaw")]),
    )
    scans = np.split(
        unpacked(frames["scans"], np.int16).reshape(-1, 2) / 100, unpacked(frames["scan_end"], np.int32)
    )
    for row, scan in list(zip(unpacked(frames["row"], np.int32), scans[:-1], strict=True))[::10]:
        placed = transform(tuple(poses[row]), scan) + data["origin"]
        assert len(placed) > 50
        assert np.percentile(distance_to(office().world.segments, placed), 95) < 0.06


def test_a_faulty_imu_does_not_end_a_run():
    summary = Outcome("run", track_of("t" * 20), events=[event(5, "sensor_fault", input="imu")]).summary
    assert summary["grade"] == "fair"
    assert summary["verdict"] == "Sensor fault at 0.5 s. Because. Localized in spite of the IMU."
