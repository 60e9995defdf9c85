"""The walk finds the same things whether `_core` or Python lists the folders."""

import os
import random
from unittest import mock

import pytest

from abicheck.binary import native
from abicheck.binary.walk import walk, walk_ahead

NAMES = ("a.so", "B.DLL", "c.so.1.2", "d.so.x", "e.py", "f.h", "build.ninja", "é.so", "\udcff.so")
NAMES += ("__pycache__", ".git", ".abicheck", ".py", "g" * 252 + ".so", "plain")

pytestmark = pytest.mark.skipif(native.core is None, reason="abicheck._core is not in use")


def walk_in_python(roots):
    with mock.patch.object(native, "core", None):
        return walk(roots)


def grow(root, rng):
    """Fill a folder with files, FIFOs, folders, and links that lead anywhere or nowhere."""
    folders, everything = [root], [root, root / "absent"]
    for _ in range(60):
        path = rng.choice(folders) / rng.choice(NAMES)
        if os.path.lexists(path) or len(str(path)) > 1000:
            continue
        kind = rng.choice(("file", "file", "folder", "folder", "link", "fifo"))
        everything.append(path)
        if kind == "folder":
            path.mkdir()
            folders.append(path)
        elif kind == "link":
            path.symlink_to(rng.choice(everything))
        elif kind == "fifo":
            os.mkfifo(path)
        else:
            path.touch()
    return folders


@pytest.mark.parametrize("seed", range(25))
def test_both_walks_agree_on_random_trees(tmp_path, seed):
    rng = random.Random(seed)
    folders = grow(tmp_path, rng)
    assert native.Inspector().listing(str(tmp_path), (), ()) is not None
    for roots in ([str(tmp_path)], [f"{rng.choice(folders)}/", str(rng.choice(folders))]):
        assert walk(roots) == walk_in_python(roots)


def test_a_folder_too_large_for_one_call_is_listed_whole(tmp_path):
    paths = [tmp_path / f"{number:0200}.so" for number in range(500)]
    for path in paths:
        path.touch()
    assert walk([str(tmp_path)]).binaries == list(map(str, paths))


def test_what_is_no_folder_gets_pythons_reason(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    roots = [str(tmp_path / "fifo"), str(tmp_path / "absent")]
    reasons = ["Not a directory", "No such file or directory"]
    assert walk(roots).unreadable == sorted(zip(roots, reasons, strict=True))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("threads", [0, 1, 4])
def test_a_walk_that_was_begun_ahead_finds_the_same(tmp_path, seed, threads):
    rng = random.Random(seed)
    roots = [str(rng.choice(grow(tmp_path, rng))), str(tmp_path)]
    inspector = native.Inspector()
    for root in roots:
        walk_ahead(root, inspector)
    inspector.work_ahead(threads)
    if seed % 2:
        inspector.stop()
    assert walk(roots, inspector) == walk_in_python(roots)


def test_a_root_inside_another_is_entered_once(tmp_path):
    (tmp_path / "inner" / "deep").mkdir(parents=True)
    binaries = [
        tmp_path / "a.so",
        tmp_path / "inner" / "b.so",
        tmp_path / "inner" / "deep" / "c.so",
    ]
    for path in binaries:
        path.touch()
    found = walk([str(tmp_path / "inner"), str(tmp_path)])
    assert found.binaries == list(map(str, binaries))
    assert found.folders == found.binary_folders == [str(path.parent) for path in binaries]


def test_our_own_folders_are_left_out_however_deep_they_lie(tmp_path):
    key = "0123456789abcdef"
    for folder in (f"x/abicheck/repairs/{key}", "x/y/.abicheck-1000", f"x/other/{key}", "x/.libs"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "a.so").touch()
    found = walk([str(tmp_path)])
    assert found.binaries == [f"{tmp_path}/x/.libs/a.so", f"{tmp_path}/x/other/{key}/a.so"]
    assert found.with_own_folder == [f"{tmp_path}/x/abicheck/repairs", f"{tmp_path}/x/y"]


def test_no_thread_is_left_after_a_stop_so_that_a_fork_is_safe(tmp_path):
    grow(tmp_path, random.Random(1))
    before = set(os.listdir("/proc/self/task"))
    for _ in range(200):
        inspector = native.Inspector()
        walk_ahead(str(tmp_path), inspector)
        inspector.work_ahead(4)
        inspector.stop()
        assert set(os.listdir("/proc/self/task")) <= before
