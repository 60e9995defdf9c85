"""A runtime answers for its own machine, whichever one abicheck runs on."""

import sys
from dataclasses import replace

import pytest
from packaging.tags import sys_tags

from abicheck.kinds.platforms.windows.platform import bare_windows
from abicheck.machine.runtime import Host
from abicheck.scanning import pipeline
from abicheck.sources.live.read import read_runtime
from support import library
from support.scenes import scene_with


def test_this_machines_tags_are_those_that_packaging_finds():
    assert set(read_runtime(sys.executable).tags()) == set(sys_tags())


def test_another_machine_has_its_own_tags():
    windows = list(map(str, bare_windows("win_amd64", "3.12").tags()))
    assert windows[0] == "cp312-cp312-win_amd64"
    assert {tag.rpartition("-")[2] for tag in windows} == {"win_amd64", "any"}
    old = Host("linux", "aarch64", "2.17").tags()
    assert old == ["linux_aarch64", "manylinux_2_17_aarch64", "manylinux2014_aarch64"]


@pytest.mark.parametrize(("system", "named"), [("darwin", "macOS"), ("linux", "musl")])
def test_a_system_without_glibc_is_unknown(tmp_path, system, named):
    runtime = replace(read_runtime(sys.executable), platform=Host(system, "x86_64", None))
    report = pipeline.judge([str(library(tmp_path / "op.so"))], scene_with(runtime))
    assert [binary.status for binary in report.binaries] == ["unknown"]
    assert named in report.not_checked[0]
    assert {tag.platform for tag in runtime.tags()} == {"any"}


def test_a_live_machine_knows_its_installers(tmp_path, monkeypatch):
    (tmp_path / "mamba").touch(0o755)
    (tmp_path / "uv").touch(0o644)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert read_runtime(sys.executable).installers == ("mamba",)
