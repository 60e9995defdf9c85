"""What the user has edited, installed since, or is running, is never harmed without a word."""

import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from abicheck.repair.packages import journal, transaction
from abicheck.system.errors import AbicheckError
from support.changing import (
    as_plain_python,
    at_step,
    carry_out,
    change_to,
    die,
    in_child,
    install_by_hand,
    made_for,
    replay_the_installer,
    scene_of,
    state_of,
)
from support.compiler import EXT_SUFFIX, extension, library
from support.index import build_wheel
from support.scenes import scene_with

pytestmark = pytest.mark.slow


class Example:
    """A real installer has put in app 1.0, and the repair takes it to 2.0."""

    def __init__(self, folder, tool="uv", *, is_plain=False):
        self.folder, self.tool = folder, tool
        self.venv = made_for(tool, folder / "env")
        self.site = (as_plain_python(self.venv) if is_plain else self.venv).site
        self.wheels = {version: self.wheel(version) for version in ("1.0", "2.0", "7.0")}
        self.by_hand(self.wheels["1.0"])
        self.runtime = scene_of(self.venv).runtime
        self.said = []

    def wheel(self, version):
        files = {"app/__init__.py": f"version = {version}", f"app/only{version[0]}.py": ""}
        return build_wheel(self.folder, "app", version, {**files, "app/data.so": version})

    def by_hand(self, wheel):
        install_by_hand(self.venv, wheel, tool=self.tool)

    def repair(self, version="2.0", **options):
        return carry_out(
            scene_with(self.runtime), [change_to(self.wheels[version], "1.0")], **options
        )

    def undo(self, dry_run=False):
        return transaction.undo(scene_with(self.runtime), dry_run, self.said.append)

    def state(self):
        return state_of(self.venv.root)

    def assert_undo_stops(self, reason):
        before = self.state()
        for dry_run in (True, False):
            with pytest.raises(AbicheckError, match=f"{reason}.*nothing was changed"):
                self.undo(dry_run)
        assert self.state() == before


@pytest.fixture
def example(tmp_path):
    return Example(tmp_path)


@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_files_as_an_installer_left_them_need_no_word(tmp_path, tool):
    example = Example(tmp_path, tool)
    assert example.repair() == []
    assert example.repair("7.0") == []


def test_an_edited_or_added_file_is_saved_for_good(example, monkeypatch):
    (example.site / "app/__init__.py").write_text("version = 9.9")
    (example.site / "app/only2.py").write_text("added")
    (example.site / "app/notes.txt").write_text("not in the way")
    [finding] = example.repair()
    monkeypatch.setattr(journal, "MOST_RECORDS", 1)
    example.repair("7.0")
    assert (finding.code, finding.severity) == ("packaging/file-changed", "warning")
    assert all(word in finding.message for word in ("__init__.py", "only2.py", finding.path))
    copies = {path.name: path.read_text() for path in Path(finding.path).rglob("*.*y")}
    assert copies == {"__init__.py": "version = 9.9", "only2.py": "added"}
    assert (example.site / "app/notes.txt").exists()


def test_an_edit_is_seen_where_the_list_has_no_hashes(example):
    example.venv.install("app", files={"app/__init__.py": ""})
    later = (example.site / "app-1.0.dist-info/RECORD").stat().st_mtime + 60
    os.utime(example.site / "app/__init__.py", (later, later))
    assert [Path(finding.path).name for finding in example.repair()] == ["__init__.py"]


def test_a_damaged_binary_is_still_reinstalled(example):
    (example.site / "app/data.so").write_text("\0\0\0")
    [finding] = example.repair("1.0")
    assert (example.site / "app/data.so").read_text() == "1.0"
    assert (finding.severity, Path(finding.path).read_text()) == ("note", "\0\0\0")


def test_what_the_user_installs_after_a_kill_at_any_step_stays(example, tmp_path, monkeypatch):
    replay_the_installer(monkeypatch, tmp_path / "replay")
    example.repair()
    example.undo()
    versions, mended = itertools.cycle(example.wheels), 0
    shutil.copytree(example.venv.root, tmp_path / "start", symlinks=True)
    for step in itertools.count():
        shutil.rmtree(example.venv.root)
        shutil.copytree(tmp_path / "start", example.venv.root, symlinks=True)
        if not at_step(step, die, lambda: (example.repair(), example.undo())):
            break
        if not transaction.is_interrupted(example.runtime):
            continue
        example.by_hand(example.wheels[version := next(versions)])
        listing = (example.site / f"app-{version}.dist-info/RECORD").read_text().splitlines()
        now = state_of(example.site)
        theirs = {row.partition(",")[0]: now[row.split(",")[0]] for row in listing}
        assert [row.result for row in example.undo()] == ["skipped"], step
        files = {path: what for path, what in state_of(example.site).items() if what != "folder"}
        assert files == theirs, step
        assert [path.name for path in example.site.glob("app-*")] == [f"app-{version}.dist-info"]
        mended += 1
    assert mended > 30


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_what_the_user_mends_with_pip_after_a_kill_stays(tmp_path, version):
    example = Example(tmp_path, "pip")
    in_child(lambda: example.repair(verify=die))
    example.by_hand(example.wheels[version])
    mended = example.state()
    assert "installed since stays" in example.undo()[0].detail
    assert "installed since stays" in example.said[-1]
    assert example.state() == mended


def test_pip_can_take_over_once_the_old_metadata_is_gone(tmp_path, monkeypatch):
    example, unlink = Example(tmp_path, "pip"), os.unlink

    def run():
        monkeypatch.setattr(os, "unlink", lambda p: die() if "only1" in p else unlink(p))
        example.repair()

    assert in_child(run) == -signal.SIGKILL
    example.by_hand(example.wheels["7.0"])
    assert [row.result for row in example.undo()] == ["skipped"]
    assert sorted(path.name for path in example.site.glob("app/*.py")) == [
        "__init__.py",
        "only7.py",
    ]


def test_files_that_the_user_writes_after_a_kill_are_not_lost(example):
    in_child(lambda: example.repair(verify=die))
    for name in ("~notes", "app/~draft.py", "app/__init__.py"):
        (example.site / name).write_text("mine")
    done, moved = example.undo()
    assert (done.result, (example.site / "app/__init__.py").read_text()) == (
        "done",
        "version = 1.0",
    )
    assert [path.read_text() for path in Path(moved.path).rglob("__init__.py")] == ["mine"]
    assert [(example.site / name).read_text() for name in ("~notes", "app/~draft.py")] == [
        "mine"
    ] * 2


def test_a_killed_change_that_a_newer_package_rests_on_stays(example, tmp_path):
    in_child(lambda: example.repair(verify=die))
    example.by_hand(build_wheel(tmp_path, "newer", requires=["app>=2"]))
    assert [row.result for row in (*example.undo(dry_run=True), *example.undo())] == ["skipped"] * 2
    assert not transaction.is_interrupted(example.runtime)
    example.assert_undo_stops("newer 1.0 requires app>=2")


@pytest.mark.parametrize("is_plain", [False, True])
def test_undo_stops_at_a_newer_package_that_declares_nothing(tmp_path, is_plain):
    example = Example(tmp_path, is_plain=is_plain)
    example.repair()
    example.by_hand(build_wheel(tmp_path, "newer", files={"newer.py": "import app.only2"}))
    example.assert_undo_stops("newer would no longer import.*only2")


def test_undo_stops_at_a_package_that_was_reinstalled_since(example, tmp_path):
    example.by_hand(build_wheel(tmp_path, "user", files={"user.py": ""}))
    carry_out(scene_with(example.runtime), [change_to(build_wheel(tmp_path, "added"))])
    example.by_hand(build_wheel(tmp_path, "user", files={"user.py": "import added"}))
    example.assert_undo_stops("user would no longer import.*added")


def test_undo_stops_at_a_binary_that_would_no_longer_load(example, tmp_path):
    core = library(tmp_path / "libcore.so")
    files = {"app/__init__.py": "", "app/libcore.so": core}
    example.wheels["3.0"] = build_wheel(tmp_path, "app", "3.0", files)
    example.repair("3.0")
    extension(example.site / f"newer/ops{EXT_SUFFIX}", needs=[core], runpath="$ORIGIN/../app")
    example.venv.install("newer", files={"newer/__init__.py": "def run():\n from . import ops"})
    example.assert_undo_stops("newer would no longer .*libcore")


def test_undo_goes_on_past_newer_packages_that_it_does_not_break(example, tmp_path):
    example.by_hand(build_wheel(tmp_path, "older", requires=["app>=2"]))
    example.repair()
    example.by_hand(
        build_wheel(tmp_path, "fine", files={"fine.py": "import app"}, requires=["app"])
    )
    example.by_hand(build_wheel(tmp_path, "broken", files={"broken.py": "import absent"}))
    assert [row.result for row in example.undo()] == ["done"]


@pytest.mark.parametrize("by_name", [False, True])
def test_the_processes_that_use_the_environment_are_named(example, by_name):
    assert transaction.users_of(example.runtime) == []
    variables = {**os.environ, "PATH": str(example.venv.root / "bin")}
    command = ["python" if by_name else example.venv.python, "-c", "print(); input()", "s3cret"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([command[0], "-u", *command[1:]], env=variables, **pipes) as job:
        job.stdout.readline()
        assert transaction.users_of(example.runtime) == [f"python (pid {job.pid})"]
        transaction.apply(scene_with(example.runtime), [], list, lambda: None, example.said.append)
        example.undo()
    assert sum(f"python (pid {job.pid})" in line for line in example.said) == 2
    assert "s3cret" not in "".join(example.said)
