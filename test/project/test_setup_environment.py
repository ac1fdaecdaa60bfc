"""When the Makefile sets an environment up, and when it leaves it alone."""

import subprocess
import sys

import pytest
from project.sources import ROOT


@pytest.fixture
def tool(monkeypatch, tmp_path):
    """Runs the set-up and returns the commands that it would have run; `fail` interrupts pip."""
    monkeypatch.syspath_prepend(ROOT / "tools")
    import setup_environment

    def set_up(*options, fail=False):
        commands = []

        def record(*command):
            commands.append(" ".join(map(str, command)))
            if fail and "pip" in command:
                raise KeyboardInterrupt

        monkeypatch.setattr(setup_environment, "_run", record)
        monkeypatch.setattr(setup_environment, "_check_prerequisites", lambda ros: None)
        monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "venv"), "--ros", "jazzy", *options])
        setup_environment.main()
        return "\n".join(commands)

    return set_up


def test_work_is_done_once_and_extras_are_added(tool):
    assert "-m venv" in tool()
    assert tool() == ""
    added = tool("--extra", "test")
    assert ".[test]" in added
    assert "-m venv" not in added
    assert tool() == ""
    assert "ros-kilted.txt" in tool("--ros", "kilted")


def test_an_interrupted_set_up_starts_afresh(tool, tmp_path):
    tool()
    with pytest.raises(KeyboardInterrupt):
        tool("--extra", "test", fail=True)
    (tmp_path / "venv" / "half-installed").touch()
    assert "-m venv" in tool()
    assert not (tmp_path / "venv" / "half-installed").exists()


def test_an_active_environment_can_be_made_afresh(tool, tmp_path, monkeypatch):
    tool()
    link = tmp_path / "venv" / "python3"
    link.symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(link))
    python = tool("--ros", "kilted").split(" -m venv")[0]
    assert subprocess.run([python, "-c", ""]).returncode == 0


def test_the_users_own_environment_is_never_deleted(tool, tmp_path):
    (tmp_path / "venv").mkdir()
    (tmp_path / "venv" / "theirs").touch()
    tool()
    tool("--ros", "kilted")
    assert (tmp_path / "venv" / "theirs").exists()


@pytest.mark.parametrize(("version", "expected"), [("", "jazzy"), ("1", "jazzy"), ("2", "sourced")])
def test_make_uses_a_sourced_ros_2(version, expected):
    command = ["make", "--dry-run", "demo"]
    environment = {"PATH": "/usr/bin:/bin", "ROS_VERSION": version}
    assert f"--ros {expected}" in subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
