"""The cache of builds, with a script that stands in for the compiler."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from odefuse import _build

COMPILER = """#!/bin/sh
case "$*" in *-dM*) echo "#define PROCESSOR $PROCESSOR"; exit ;; esac
for output; do :; done
echo built >>"$LOG"
printf first >"$output"
sleep "$PAUSE"
printf second >>"$output"
echo 'a complaint' >&2
exit "$CODE"
"""


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Counts the runs of the compiler."""
    script, log = tmp_path / "compiler", tmp_path / "log"
    script.write_text(COMPILER)
    script.chmod(0o700)
    log.touch()
    cache = tmp_path / "a cache; $(with) 'odd' characters"
    for name, value in {
        "CXX": script,
        "ODEFUSE_CACHE": cache,
        "LOG": log,
        "PAUSE": 0,
        "CODE": 0,
        "PROCESSOR": 1,
    }.items():
        monkeypatch.setenv(name, str(value))
    return lambda: len(log.read_text().split())


def test_a_build_depends_on_source_flags_and_processor(builds, monkeypatch, caplog):
    first = _build.build("a", "cpu")
    assert "compiling" in caplog.text
    caplog.clear()
    assert _build.build("a", "cpu") == first and builds() == 1 and not caplog.text
    _build.build("b", "cpu")
    monkeypatch.setenv("PROCESSOR", "2")
    _build._toolchain.cache_clear()
    _build.build("a", "cpu")
    monkeypatch.setenv("CXX", os.environ["CXX"] + " -O3")
    _build.build("a", "cpu")
    assert builds() == 4


def test_concurrent_callers_share_one_build(builds, monkeypatch):
    monkeypatch.setenv("PAUSE", "0.3")
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: _build.build("a", "cpu").read_text(), range(4))) == {"firstsecond"}
    assert builds() == 1


def test_a_kill_in_mid_build_leaves_nothing_behind(builds):
    code = "from odefuse import _build; _build.build('a', 'cpu')"
    environment = os.environ | {"PAUSE": "100", "PYTHONPATH": str(_build.PACKAGE.parent)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, process_group=0) as victim:
        while not any(_build.cache_folder().glob("*/*.so")):
            assert victim.poll() is None
            time.sleep(0.05)
        os.killpg(victim.pid, signal.SIGKILL)
    assert _build.build("a", "cpu").read_text() == "firstsecond"
    assert not any(path.is_dir() for path in _build.cache_folder().iterdir())


def test_a_failed_build_is_reported_and_not_kept(builds, monkeypatch):
    monkeypatch.setenv("CODE", "1")
    with pytest.raises(RuntimeError, match="a complaint"):
        _build.build("a", "cpu")
    assert not any(_build.cache_folder().glob("*.so"))


def test_a_missing_compiler_gives_the_command_that_installs_one(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(RuntimeError, match=r"no-such-compiler.*apt install g\+\+"):
        _build.build("a", "cpu")
