"""`ckis compile`."""

import subprocess
import sys

from replay.commands import ckis

from ckis_ros.numerics import compile_cache


def test_it_covers_all_that_a_replay_runs(run, site, tmp_path):
    """Another process says which functions the replay has to load after compiling: there must be none."""
    code = f"""
import sys
from ckis_ros.cli import main
from ckis_ros.numerics.compile_cache import CompileCache

main(["compile", "--planar"], standalone_mode=False)
assert not any("lidar3d" in name for name in sys.modules)
main(["compile"], standalone_mode=False)
load = CompileCache.load_overload
CompileCache.load_overload = lambda self, *rest: print("Not covered:", self._function) or load(self, *rest)
main(["replay", r"{run}/bag", "--map", r"{run}/map.yaml", "--out", r"{tmp_path}/2d"], standalone_mode=False)
main(["replay", r"{site}/bag", "--map", r"{site}/map.pcd", "--out", r"{tmp_path}/3d"])
"""
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.count("Report:") == 2
    assert "Not covered" not in output


def test_it_fails_if_the_cache_cannot_be_written(monkeypatch):
    monkeypatch.setattr(compile_cache, "unsaved", ["No space left on device"])
    code, output = ckis("compile")
    assert code == 1
    assert "cannot be written" in output
