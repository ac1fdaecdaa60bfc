"""Whatever state the compile cache is in, the right code runs."""

import os
import resource
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from ckis_ros.numerics import compile_cache, fingerprint
from ckis_ros.numerics.jit import compiled, subroutine


def sum_of_squares(values):
    total = 0.0
    for value in values:
        total += value * value
    return total


def is_loaded_from_the_cache(dtype=float):
    """Runs the function as a new process would, and checks its answer."""
    function = compiled(sum_of_squares)
    assert function(np.arange(4, dtype=dtype)) == 14
    return bool(function.stats.cache_hits)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A folder that does not exist yet."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(compile_cache, "unsaved", [])
    return tmp_path / "cache"


DAMAGE = {
    "emptied": lambda data: b"",
    "halved": lambda data: data[: len(data) // 2],
    "start zeroed": lambda data: bytes(4096) + data[4096:],
    "middle zeroed": lambda data: data[:500] + bytes(4096) + data[4596:],
    "one bit": lambda data: data[:-200] + bytes([data[-200] ^ 1]) + data[-199:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt(cache, damage):
    assert not is_loaded_from_the_cache()
    (entry,) = cache.rglob("*.nbc")
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert [is_loaded_from_the_cache() for _ in range(2)] == [False, True]


def test_each_signature_has_its_own_entry_and_takes_no_other(cache):
    assert [is_loaded_from_the_cache(dtype) for dtype in (float, int, float, int)] == [
        False,
        False,
        True,
        True,
    ]
    first, second = cache.rglob("*.nbc")
    first.write_bytes(second.read_bytes())
    assert sorted(is_loaded_from_the_cache(dtype) for dtype in (float, int)) == [False, True]


def test_with_nowhere_to_write_it_compiles_in_memory_and_says_so_once(cache, caplog):
    cache.write_text("a file, since root can write to any folder")
    assert [is_loaded_from_the_cache() for _ in range(2)] == [False, False]
    assert caplog.text.count("Cannot save compiled code") == 1


def test_a_read_only_install_is_cached_under_ros_home(cache, tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    monkeypatch.setattr(compile_cache, "PACKAGE", Path(__file__))  # Nothing can be made under a file.
    assert [is_loaded_from_the_cache() for _ in range(2)] == [False, True]
    assert list((tmp_path / "ckis_ros").rglob("*.nbc"))


def test_a_full_disk_leaves_no_half_entry(cache):
    code = "from numerics.test_compile_cache import *; assert not is_loaded_from_the_cache()"
    result = subprocess.run(
        [sys.executable, "-B", "-c", code],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert "Cannot save compiled code" in result.stderr
    assert not list(cache.rglob("*.nbc"))


def test_an_entry_from_other_source_is_replaced(cache, monkeypatch):
    assert not is_loaded_from_the_cache()
    monkeypatch.setattr(compile_cache, "fingerprint", lambda _: b"after an upgrade")
    assert [is_loaded_from_the_cache() for _ in range(2)] == [False, True]
    assert len(list(cache.rglob("*.nbc"))) == 1


@pytest.mark.parametrize(
    "statement",
    [
        "from ckis_ros.x.middle import name",
        "from ckis_ros.x import middle",
        "from ckis_ros.x import name, middle as other",
        "from ckis_ros.x import (\n    name,  # (a remark)\n    middle,\n)",
        "from ckis_ros.x.middle import (\n    name,\n)",
        "from ckis_ros.y import name",
        "import ckis_ros.x.middle",
        "from .x import middle",
    ],
)
def test_the_fingerprint_follows_every_form_of_import(tmp_path, monkeypatch, statement):
    def taken(folder, **changed):
        package = tmp_path / folder / "ckis_ros"
        sources = {
            "top": statement,
            "x/__init__": "",
            "x/middle": "from ckis_ros import callee",
            "y/__init__": "from ..x.middle import name",
            "callee": "from ckis_ros import top",
            "unrelated": "",
        }
        for name, source in sources.items():
            (package / name).parent.mkdir(parents=True, exist_ok=True)
            (package / f"{name}.py").write_text(source + "\n" + changed.get(name, ""))
        monkeypatch.setattr(fingerprint, "PACKAGE", package)
        return fingerprint.fingerprint(package / "top.py")

    assert taken("a") == taken("b", unrelated="x = 1") != taken("c", callee="x = 1")


def test_a_miss_can_be_filled_from_elsewhere(cache):
    with compile_cache.filled_by(is_loaded_from_the_cache):
        assert is_loaded_from_the_cache()


@subroutine
def halved(value):
    return value / 2


compiled_sum_of_squares = compiled(sum_of_squares)


def energy(speeds):
    return halved(compiled_sum_of_squares(speeds))


def test_only_what_python_calls_becomes_machine_code(cache):
    assert compiled(energy)(np.arange(4.0)) == 7
    (entry,) = cache.rglob("*.nbc")
    assert "energy" in entry.name
    with pytest.raises(TypeError, match="halved is a subroutine"):
        halved(1.0)
    assert compiled_sum_of_squares(np.arange(4.0)) == 14


def test_a_process_that_takes_turns_waits_for_another_and_uses_its_work(cache, monkeypatch):
    loaded = []
    waiting = threading.Thread(target=lambda: loaded.append(is_loaded_from_the_cache()))
    with compile_cache.locked(__file__):
        monkeypatch.setattr(compile_cache, "takes_turns", True)
        waiting.start()
        waiting.join(1.0)
        monkeypatch.setattr(compile_cache, "takes_turns", False)
        assert not is_loaded_from_the_cache()
    waiting.join()
    assert loaded == [True]
