"""With no ld.so.cache and no /proc, the loader still searches the folders that are built in."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from abicheck.sources.live import interpreter
from abicheck.sources.live.read import read_runtime, runtime_from
from support import library
from support.scenes import scene_with


@pytest.fixture
def without_proc():
    runtime = runtime_from({**interpreter.ask(sys.executable), "loaded": []})
    return replace(runtime, search=runtime.search._replace(cache={}))


def test_the_loader_is_asked_all_the_same(without_proc):
    assert without_proc.search == read_runtime(sys.executable).search._replace(cache={})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can enter a chroot")
def test_the_model_finds_what_the_loader_finds_in_a_chroot(tmp_path, without_proc):
    path, scene = library(tmp_path / "op.so", needs=["-lm"]), scene_with(without_proc)
    resolution = scene.process.resolve(str(path))
    loader = scene.files.read(without_proc.python.image).interpreter
    found = [loaded.path for loaded in resolution.closure[1:]]
    for file in (loader, *found):
        copy = tmp_path / file.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    command = ["chroot", tmp_path, loader, "--list", "/op.so"]
    done = subprocess.run(command, capture_output=True, text=True)
    if "chroot:" in done.stderr:
        pytest.skip("chroot is not permitted here")
    assert (resolution.loads, done.returncode) == (True, 0)
    assert set(re.findall(r"lib[cm]\.so\.6 => (\S+)", done.stdout)) == {
        file for file in found if "ld-linux" not in file
    }
