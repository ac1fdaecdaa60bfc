"""Ctrl-C, exceptions of ours and lack of memory each end a command, and leave earlier results alone."""

import resource
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from PIL import Image
from replay.commands import ckis, contents, refusal

from ckis_ros.localization.localizer import Localizer
from ckis_ros.replay import outputs
from ckis_ros.replay.job import Job
from ckis_ros.replay.run import localize


def swallowed():
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def disguised():
    """As by Numba, when the signal comes while it converts a result."""
    swallowed()
    raise SystemError("returned a result with an exception set")


def during_updates(monkeypatch, event):
    """Calls `event` in the fifth update, and returns a list that grows with each."""
    update, calls = Localizer.update, []

    def counted(*args, **kwargs):
        calls.append(None)
        if len(calls) == 5:
            event()
        return update(*args, **kwargs)

    monkeypatch.setattr(Localizer, "update", counted)
    return calls


@pytest.fixture(autouse=True)
def as_in_a_terminal():
    """A test run that was started in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("ctrl_c", [swallowed, disguised])
def test_ctrl_c_stops_a_replay_at_once(run, options, baseline, tmp_path, monkeypatch, ctrl_c):
    earlier = shutil.copytree(baseline, tmp_path / "earlier")
    calls = during_updates(monkeypatch, ctrl_c)
    assert refusal(run / "bag", earlier, *options, "--overwrite", "--seed", 1).strip() == "Aborted!"
    assert len(calls) < 10

    calls.clear()
    with pytest.raises(KeyboardInterrupt):
        localize(Job(run / "bag", run / "map.yaml"))
    assert localize(Job(run / "bag", run / "map.yaml")).summary  # It is not remembered.


def test_ctrl_c_while_the_report_is_written_keeps_the_earlier_result(
    run, options, baseline, tmp_path, monkeypatch
):
    earlier = shutil.copytree(baseline, tmp_path / "earlier")
    monkeypatch.setattr(outputs, "write_report", lambda path, _: (path.touch(), swallowed()))
    assert "Aborted!" in refusal(run / "bag", earlier, *options, "--overwrite", "--seed", 1)


def test_ctrl_c_while_results_are_moved_in_leaves_a_whole_result(run, options, tmp_path, monkeypatch):
    replace = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: (signal.raise_signal(signal.SIGINT), replace(*paths)))
    assert ckis("replay", run / "bag", "--out", tmp_path, *options)[0] != 0
    assert set(contents(tmp_path)) == set(outputs.FILES)


def test_ctrl_c_keeps_an_earlier_sweep_and_an_earlier_demo(run, tmp_path, monkeypatch):
    (tmp_path / "demo_input").mkdir()
    for name in ("ranking.csv", "summary.json", "demo_input/reference.tum"):
        (tmp_path / name).write_text("earlier")
    before, calls = contents(tmp_path), during_updates(monkeypatch, disguised)
    for command in (("sweep", run, "--workers", 0), ("demo",)):
        calls.clear()
        code, output = ckis(*command, "--out", tmp_path, "--overwrite")
        assert code != 0
        assert "Aborted!" in output
        assert len(calls) < 10
        assert before.items() <= contents(tmp_path).items()


def test_an_exception_of_ours_is_blamed_on_nothing_else(run, options, tmp_path, monkeypatch):
    calls = during_updates(monkeypatch, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ckis("replay", run / "bag", "--out", tmp_path / "replay", *options)
    assert not (tmp_path / "replay").exists()

    calls.clear()
    code, output = ckis("sweep", run, "--out", tmp_path / "sweep", "--workers", 0, "--seeds", 2)
    assert code == 1
    assert "internal error: ZeroDivisionError" in output


def test_a_map_at_the_limit_with_too_little_memory_gets_a_message(run, baseline, tmp_path):
    Image.new("1", (12_000, 12_000), 1).save(tmp_path / "map.pgm", "PNG", compress_level=1)
    shutil.copy(run / "map.yaml", tmp_path)
    command = [
        "-m",
        "ckis_ros",
        "replay",
        run / "bag",
        "--map",
        tmp_path / "map.yaml",
        "--out",
        tmp_path / "out",
    ]
    result = subprocess.run(
        [sys.executable, *command],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1_200_000_000,) * 2),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "not enough memory" in result.stderr
    assert "Traceback" not in result.stderr
