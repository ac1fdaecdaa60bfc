"""Set up the virtual environment that the Makefile's targets run in. Quick when it is up to date."""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from build_interfaces import require_compiler

TOOLS = Path(__file__).resolve().parent
ROOT = TOOLS.parent


def _fingerprint(venv: Path, ros: str) -> str:
    """A hash of all that the environment is made from."""
    files = [ROOT / "setup.py", *TOOLS.glob("*.py"), *TOOLS.glob("*.txt"), *TOOLS.glob("interfaces/*/*/*")]
    facts = [sys.version, str(venv), ros, os.environ.get("ROS_DISTRO", "") if ros == "sourced" else ""]
    return hashlib.sha256(repr([facts, [file.read_bytes() for file in sorted(files)]]).encode()).hexdigest()


def _run(*command: object) -> None:
    if subprocess.run([str(word) for word in command], cwd=ROOT).returncode:
        sys.exit("The set-up failed, as shown above. It starts again the next time.")


def _check_prerequisites(ros: str) -> None:
    if sys.version_info < (3, 10):  # noqa: UP036 (this runs on whatever python3 is)
        sys.exit("ckis_ros needs Python 3.10 or later: make PYTHON=python3.12")
    if ros == "sourced":
        if subprocess.run([sys.executable, "-c", "import rclpy"], capture_output=True).returncode:
            sys.exit(
                f"ROS 2 is sourced, but {sys.executable} cannot import its rclpy. "
                "Name the Python that it was built for: make PYTHON=/usr/bin/python3"
            )
    elif sys.platform != "linux" or sys.version_info >= (3, 14):
        sys.exit("The ROS 2 wheels need Linux and Python 3.10 to 3.13. See docs/install.md for other ways.")
    else:
        require_compiler()


def _create(venv: Path, ros: str) -> None:
    """Make the environment afresh. One that the user made is added to, never deleted."""
    ours = venv / "made-by-ckis"
    python = Path(sys.executable).resolve()  # If it is active, the link is about to be deleted.
    if ours.exists():
        shutil.rmtree(venv)
    if not venv.exists():
        venv.mkdir(parents=True)
        ours.touch()
    _run(python, "-m", "venv", *(["--system-site-packages"] if ros == "sourced" else []), venv)


def _ros_requirements(ros: str) -> list[str]:
    if ros == "sourced":
        # Its messages are compiled against this NumPy. Numba fails to import beside an older coverage.
        return [f"numpy=={metadata.version('numpy')}", "coverage>=7.6.1", "ninja"]
    return ["-r", str(TOOLS / f"ros-{ros}.txt")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path)
    parser.add_argument("--ros", choices=["sourced", "jazzy", "kilted"], required=True)
    parser.add_argument("--extra", action="append", default=[], help="an extra of setup.py to install")
    options = parser.parse_args()
    venv = options.venv.resolve()

    # The record is absent while anything is being installed, so an interrupted set-up is redone.
    record = venv / "ready.json"
    fingerprint = _fingerprint(venv, options.ros)
    ready = json.loads(record.read_text()) if record.is_file() else {}
    current = ready.get("fingerprint") == fingerprint
    if current and set(options.extra) <= set(ready["extras"]):
        return
    _check_prerequisites(options.ros)
    record.unlink(missing_ok=True)

    print(f"Setting up {options.venv} (ROS 2: {options.ros}). This takes a few minutes, once.", flush=True)
    if not current:
        _create(venv, options.ros)
    extras = sorted({*options.extra, *(ready["extras"] if current else [])})
    project = f".[{','.join(extras)}]" if extras else "."
    python = venv / "bin" / "python"
    pip_install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    _run(*pip_install, "--editable", project, *_ros_requirements(options.ros))
    _run(python, TOOLS / "build_interfaces.py")

    draft = record.with_suffix(".tmp")
    draft.write_text(json.dumps({"fingerprint": fingerprint, "extras": extras}))
    draft.replace(record)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Interrupted. The set-up starts again the next time.")
