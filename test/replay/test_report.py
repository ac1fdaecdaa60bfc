"""The verdict, the page's size, and the page in a real browser."""

import base64
import html
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from replay.commands import office

from ckis_ros.geometry.se2 import transform
from ckis_ros.localization.estimate import Estimate, Mode, Posterior, Status
from ckis_ros.localization.maps.occupancy import OccupancyMap
from ckis_ros.replay.outcome import Outcome, ReferencePoses
from ckis_ros.replay.report.page import write_report
from ckis_ros.replay.track import Track
from ckis_ros.simulation.geometry import distance_to

HOSTILE = "</script><b id=injected>$title</b><!--"
LETTERS = {status.value[0]: status for status in Status}


def track_of(statuses, particles=3, origin=(0.0, 0.0)):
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
        track.add(1.7e9 + row / 10, estimate, estimate.drivable, scan, (row / 10, 0.0, 0.0))
    return track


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
        ("s" * 5 + "a" * 30, "bad", "Never localized."),
    ],
)
def test_verdicts(statuses, grade, verdict):
    summary = Outcome("run", track_of(statuses)).summary
    assert (summary["grade"], summary["verdict"]) == (grade, verdict)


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


def rendered(page, tmp_path, script=""):
    """The document after its scripts have run in Chromium, which is given no network."""
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if browser is None:
        pytest.skip("needs Chromium")
    check = f"<script>{script}; draw(); document.body.append('drawn')</script>"
    (tmp_path / "page.html").write_bytes(page.read_bytes().replace(b"</body>", check.encode() + b"</body>"))
    offline = (
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--no-proxy-server",
    )
    options = (
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={tmp_path / 'profile'}",
        "--enable-logging=stderr",
    )
    command = [browser, *options, *offline, "--dump-dom", (tmp_path / "page.html").as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert "CONSOLE" not in result.stderr
    assert re.search(r"drawn\s*</body>", result.stdout)
    return result.stdout


def test_a_replays_page_draws_and_needs_no_other_file(baseline, tmp_path):
    assert not re.search(
        r"https?:|(src|href)=\"(?!data:)", (baseline / "report.html").read_text(encoding="utf-8")
    )
    document = rendered(baseline / "report.html", tmp_path, "seek(3)")
    assert '<output id="clock">3.0 s</output>' in document
    for chart in ("Position error", "Fit", "Quantiles of yaw", "Retained", "Compression error"):
        assert f"<h2>{chart}<" in document


def test_users_text_stays_text_on_a_utm_page_without_a_map(tmp_path):
    track = track_of("ss" + "t" * 20, origin=(500_000.123, 5_400_000.456))
    texts = {"warnings": [HOSTILE], "notes": [HOSTILE], "dropped": {HOSTILE: 1}, "inputs": {HOSTILE: HOSTILE}}
    reference = shifted(track, 0.01)._replace(source=HOSTILE)
    outcome = Outcome(HOSTILE, track, landmarks={HOSTILE: (500_001, 5_400_001)}, reference=reference, **texts)
    write_report(tmp_path / "report.html", outcome)
    document = rendered(tmp_path / "report.html", tmp_path, "seek(1)")
    assert 'id="injected"' not in document
    assert f'<li class="warning">{html.escape(HOSTILE)}</li>' in document
    assert "<dd>500001.123 m</dd><dt>y</dt><dd>5400000.456 m</dd>" in document


def test_a_page_with_one_update_and_no_pose(tmp_path):
    write_report(tmp_path / "report.html", Outcome("run", track_of("s")))
    assert "searching, no TF" in rendered(tmp_path / "report.html", tmp_path)
