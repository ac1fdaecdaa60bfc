"""The report in a real browser."""

import html
import json
import math
import re
import shutil
import subprocess
from urllib.parse import unquote

import pytest
from replay.bag_making import save
from replay.commands import replay
from replay.test_detections import options_for
from replay.test_report import event, shifted, track_of

from ckis_ros.replay.demo import save_run
from ckis_ros.replay.outcome import Outcome
from ckis_ros.replay.report.page import write_report
from ckis_ros.simulation.beacons import Detector, Radio
from ckis_ros.simulation.scenarios import lidar as scenarios
from ckis_ros.simulation.scenarios.sensors import anchors, landmarks, lap, outdoors

HOSTILE = "</script><b id=injected>$title</b><!--"

HELPERS = """
const click = (id) => byId(id).click();
const onScreen = (id) => {
  const { top, bottom, right } = byId(id).getBoundingClientRect();
  return top >= 0 && bottom <= innerHeight && right <= innerWidth;
};
const state = () => ({
  time: FRAMES.t[frame], status: byId("status").textContent, banner: byId("banner").textContent,
  readout: byId("readout").textContent, paused: byId("play").textContent === "Play",
  offCentre: Math.hypot(overview.x - ROWS.x[FRAMES.row[frame]], overview.y - ROWS.y[FRAMES.row[frame]]),
  visible: onScreen("map") && onScreen("slider"),
});
/** Each button is pressed during playback, with the map and the page scrolled away. */
const pressAll = (group) => [...byId(group).children].map((button) => {
  click("play");
  panMap(1e5, 0);
  scrollTo(0, 1e4);
  button.click();
  const landed = state();
  click("previous");
  const earlier = state();
  click("next");
  click("next");
  return { label: button.textContent, earlier, landed, next: state() };
});
"""


def browse(page, tmp_path, script, size=(1366, 768), address=""):
    """What `script` returns in Chromium, which is given no network, and the document after it."""
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if browser is None:
        pytest.skip("needs Chromium")
    check = f"""<script>{HELPERS}
        document.body.dataset.result = encodeURIComponent(JSON.stringify((() => {{ {script} }})() ?? null));
    </script></body>"""
    (tmp_path / "page.html").write_bytes(page.read_bytes().replace(b"</body>", check.encode()))
    command = [
        *(browser, "--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'profile'}"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"),
        *("--enable-logging=stderr", "--window-size={},{}".format(*size)),
        *("--dump-dom", (tmp_path / "page.html").as_uri() + address),
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert "CONSOLE" not in result.stderr
    return json.loads(unquote(re.search('data-result="(.*?)"', result.stdout)[1])), result.stdout


def page_of(outcome, tmp_path):
    write_report(tmp_path / "report.html", outcome)
    return tmp_path / "report.html"


def check_event_button(pressed, time, period=0.1):
    """It pauses on the update before the event, with no update thinned away on either side."""
    times = [pressed[step]["time"] for step in ("earlier", "landed", "next")]
    assert times == pytest.approx([time - 2 * period, time - period, time], abs=1e-3)
    assert pressed["landed"]["paused"]
    assert pressed["landed"]["visible"]
    assert f" at {time:.1f} s" in pressed["label"]
    assert f" at {time:.1f} s" in pressed["landed"]["banner"].partition("Next: ")[2]
    assert pressed["next"]["banner"].startswith("Now: ")


@pytest.mark.parametrize("size", [(1366, 768), (500, 900)], ids=["laptop", "narrow"])
def test_a_kidnappings_buttons_land_on_its_events(tmp_path, size):
    simulation = scenarios.kidnapping(0, after=5)
    save_run(tmp_path, simulation)
    options = ("--map", tmp_path / "map.yaml", "--initial-pose", *simulation.truth.at(0))
    summary = replay(tmp_path / "bag", tmp_path / "out", *options)
    assert {"lost", "relocated", "found"} <= {each["kind"] for each in summary["events"]}
    assert summary["verdict"].startswith("The pose jumped")
    buttons, _ = browse(tmp_path / "out" / "report.html", tmp_path, 'return pressAll("events")', size)
    for pressed, each in zip(buttons, summary["events"], strict=True):
        check_event_button(pressed, each["time_s"])
        assert each["cause"] in pressed["label"]
        if each["kind"] == "lost":
            assert pressed["landed"]["offCentre"] == 0
            assert not pressed["landed"]["status"].startswith("lost")
            # A search may find places at once.
            assert pressed["next"]["status"] in ("lost, no TF", "ambiguous, no TF")
        if each["kind"] == "found":
            assert pressed["next"]["status"] == "tracking"


def test_buttons_land_in_a_thinned_run(tmp_path):
    track = track_of("t" * 5003 + "l" + "t" * 4000 + "aaa" + "t" * 3000)
    reference = shifted(track, 0.01)
    reference.poses[7777, 2] += 0.5
    rows = {5003: "lost", 5004: "found", 6001: "odometry_fault", 11_111: "new_kind"}
    events = [event(row, kind) for row, kind in rows.items()]
    page = page_of(Outcome("run", track, reference=reference, events=events), tmp_path)
    script = 'return [pressAll("events"), pressAll("moments"), byId("thinned").textContent]'
    (buttons, others, notice), _ = browse(page, tmp_path, script)
    assert re.match(r"This page is thinned: the player has [12],\d{3} of 12,007 updates", notice)
    for pressed, row in zip(buttons, rows, strict=True):
        check_event_button(pressed, row / 10)
        assert pressed["landed"]["offCentre"] == 0
    assert [buttons[0][step]["status"] for step in ("landed", "next")] == ["tracking", "lost, no TF"]
    assert [(pressed["label"], pressed["landed"]["status"]) for pressed in others] == [
        ("lost at 500.3 s (8:20) for 0.1 s", "lost, no TF"),
        ("ambiguous at 900.4 s (15:00) for 0.3 s", "ambiguous, no TF"),
        ("farthest from the reference: 51.0 cm", "tracking"),
    ]
    assert "reference51 cm off" in others[2]["landed"]["readout"]


def test_a_replays_page_needs_no_other_file_and_its_controls_work(baseline, tmp_path):
    page = baseline / "report.html"
    assert not re.search(r"https?:|(src|href)=\"(?!data:|#)", page.read_text(encoding="utf-8"))
    script = """
        const seen = { fits: onScreen("map") && onScreen("slider"), linked: byId("clock").value };
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", bubbles: true }));
        seen.stepped = byId("link").getAttribute("href");
        Object.assign(byId("clock"), { value: "0:04.5" }).dispatchEvent(new Event("change"));
        seen.typed = byId("clock").value;
        const speed = charts.find((chart) => chart.title === "Speed");
        seen.hover = speed.describe(speed.px(4));
        showTimes([1, 2]);
        click("whole");
        return { ...seen, whole: timeWindow[1] === SPAN[1], charts: charts.map((chart) => chart.title) };
    """
    seen, document = browse(page, tmp_path, script, address="#t=3")
    assert (seen["linked"], seen["stepped"][:6], seen["typed"]) == ("3.0 s", "#t=3.1", "4.5 s")
    assert seen["fits"]
    assert seen["whole"]
    assert re.fullmatch(
        r"4.00 s\n(lidar|published pose): 0.\d+ m/s\nwheel odometry: 0.\d+ m/s", seen["hover"]
    )
    assert {"Position error", "Turn rate", "Fit", "Quantiles of yaw", "Compression error"} <= set(
        seen["charts"]
    )
    assert "<h2>No events</h2>" in document


def test_a_chart_marks_what_it_clips_and_says_whose_fit_it_shows(tmp_path):
    track = track_of("t" * 200 + "ll" + "t" * 200)
    reference = shifted(track, 0.01)
    reference.poses[50, 2] += 40
    script = """
        const named = (title) => charts.find((chart) => chart.title === title);
        const fits = named("Fit").series.map(({ label, values }) => [label, values[201]]);
        return [named("Quantiles of y").clipped, fits];
    """
    (clipped, fits), _ = browse(
        page_of(Outcome("run", track, reference=reference), tmp_path), tmp_path, script
    )
    assert clipped == pytest.approx(40.01)
    assert fits == [
        ["of the published pose", None],
        ["of the best candidate, not published", pytest.approx(0.9)],
    ]


@pytest.mark.parametrize(
    ("sensor", "points", "words"),
    [
        (Radio(anchors=anchors()), anchors(), "Range to"),
        (Detector(landmarks=landmarks()), landmarks(), "Saw"),
    ],
    ids=["ranges", "landmarks"],
)
def test_the_player_shows_which_point_was_measured_and_how_far_off(tmp_path, sensor, points, words):
    simulation = outdoors(lap(4), sensor)
    bag = save(tmp_path / "bag", list(simulation.records(with_map=False)))
    replay(bag, tmp_path / "out", *options_for(tmp_path, points), "--initial-pose", *simulation.truth.at(0))
    _, document = browse(tmp_path / "out" / "report.html", tmp_path, "seek(3)")
    heard = re.findall(rf"<dt>{words} (\w+)</dt><dd>([\d.]+) m", document)
    assert heard
    for name, distance in heard:
        expected = math.dist(points[name][:2], simulation.truth.at(3)[:2])
        assert float(distance) == pytest.approx(expected, abs=0.6)


def test_users_text_stays_text_on_a_utm_page_without_a_map(tmp_path):
    track = track_of("ss" + "t" * 20, origin=(500_000.123, 5_400_000.456))
    texts = {"warnings": [HOSTILE], "notes": [HOSTILE], "dropped": {HOSTILE: 1}, "inputs": {HOSTILE: HOSTILE}}
    texts |= {
        "events": [event(11, HOSTILE, HOSTILE, name=HOSTILE)],
        "calibration": {HOSTILE: {HOSTILE: None}},
    }
    reference = shifted(track, 0.01)._replace(source=HOSTILE)
    outcome = Outcome(HOSTILE, track, landmarks={HOSTILE: (500_001, 5_400_001)}, reference=reference, **texts)
    _, document = browse(page_of(outcome, tmp_path), tmp_path, "seek(1)")
    assert 'id="injected"' not in document
    assert f'<li class="warning">{html.escape(HOSTILE)}</li>' in document
    assert f'<span class="cause">{html.escape(HOSTILE)}</span>' in document
    assert "<dd>500001.123 m</dd><dt>y</dt><dd>5400000.456 m</dd>" in document


def test_a_page_with_one_update_no_pose_and_events_at_and_after_it(tmp_path):
    outcome = Outcome("run", track_of("s"), events=[event(0, "map_mismatch"), event(30, "sensor_fault")])
    buttons, _ = browse(page_of(outcome, tmp_path), tmp_path, 'return pressAll("events")')
    assert [pressed["landed"]["status"] for pressed in buttons] == ["searching, no TF"] * 2
    assert buttons[1]["landed"]["banner"] == "Now: Map mismatch at 0.0 s. Next: Sensor fault at 3.0 s."
